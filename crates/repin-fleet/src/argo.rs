//! Argo CD: Applications and ApplicationSets as deployments, and Image Updater's settings as rules.

mod application;
mod chart;
mod directory;
pub(crate) mod edit;
mod environment;
mod kustomize;
mod set;
pub(crate) mod source;
mod unseen;
mod updater;
mod verdict;

use repin_source::{Diagnostic, Text, Tree};
use repin_yaml::Node;

pub(crate) use self::application::Source;
pub use self::updater::{Delivery, Method, SecretRef, UpdaterRule};
pub(crate) use self::verdict::problems;
use crate::Render;
use crate::scope::Scope;

/// Renders an Application, or an ApplicationSet, whose objects are its Applications.
pub(crate) fn render(scope: &Scope, declaration: &Node) -> Render {
    let mut render = match declaration.str_at(&["kind"]) {
        Some("ApplicationSet") => set::render(scope, declaration),
        _ => application::render(scope, declaration),
    };
    if render.why_not_whole().is_some() {
        render.unseen = unseen::named_files(scope, declaration);
        render.unseen.retain(|path| !render.reads.has_file(path));
    }
    render
}

/// The tree of a repository, or the gap that it leaves. `exists` decides where the URL cannot.
fn locate(
    scope: &Scope,
    url: &Text,
    revision: &str,
    exists: impl Fn(&Tree) -> bool,
) -> Result<Tree, Diagnostic> {
    scope.locate(url, named_revision(revision), exists).map_err(|gap| gap.at(url.span()))
}

/// `None` stands for the default branch.
fn named_revision(revision: &str) -> Option<&str> {
    Some(revision).filter(|revision| !matches!(*revision, "" | "HEAD"))
}
