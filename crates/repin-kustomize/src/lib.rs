//! `kustomize build`, with origins kept.
//!
//! The output is that of Kustomize 5.8.1, oddities included. Each scalar knows the bytes that it came
//! from and what it replaced. This crate reads only its [`Tree`], and asks [`Outside`] for the rest.

mod build;
mod convert;
mod cursor;
mod fields;
mod finish;
mod generate;
mod helm;
mod json_patch;
mod kustomization;
mod labels;
mod load;
mod merge;
mod objects;
mod outside;
mod path;
mod plugins;
mod provenance;
mod remote;
mod resource;
mod run;
mod schema;
mod scope;
mod selector;
mod stamp;
mod trail;
mod transform;

use std::sync::Arc;

use rayon::prelude::*;
use repin_source::{Diagnostic, Memo, Reads, Tree, TreePath};
use repin_yaml::{Mode, Node, ParseCache, emit};

pub use build::{Build, Chart, Gap, GapKind, Object, ObjectId, Offer, OfferKind};
pub use kustomization::{FILE_NAMES, Named, Role, kustomization_file, named_paths};
pub use labels::LabelSelector;
pub use load::load_objects;
pub use merge::merge;
pub use outside::{HelmJob, HelmParameter, Offline, Outside, OutsideError};
pub use schema::is_cluster_scoped;
pub use stamp::{merge_values, overwritten};

use run::{Base, BaseKey, Run};

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// What `kustomize build` takes as flags.
#[derive(Clone)]
pub struct Options {
    pub load_restrictor: LoadRestrictor,
    pub outside: Arc<dyn Outside>,
    /// The order where the top kustomization has no `sortOptions`.
    pub order: Order,
    /// Without it a `helmCharts` entry is an error.
    pub enable_helm: bool,
    pub helm_kube_version: Option<String>,
    pub helm_api_versions: Vec<String>,
    pub managed_by_label: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            load_restrictor: LoadRestrictor::RootOnly,
            outside: Arc::new(Offline),
            order: Order::Legacy,
            enable_helm: false,
            helm_kube_version: None,
            helm_api_versions: Vec::new(),
            managed_by_label: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadRestrictor {
    /// A kustomization reads only files in or below its folder.
    RootOnly,
    /// It reads any file of the tree.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// By type, namespace and name.
    Legacy,
    /// As the objects were gathered.
    Fifo,
}

/// Builds the folders of one tree. Builds share their bases, and may run on many threads at once.
pub struct Kustomize {
    tree: Tree,
    parsed: Arc<ParseCache>,
    options: Options,
    bases: Memo<BaseKey, Arc<Base>>,
}

impl Kustomize {
    pub fn new(tree: Tree, parsed: Arc<ParseCache>, options: Options) -> Self {
        Self { tree, parsed, options, bases: Memo::default() }
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn build(&self, folder: &TreePath) -> Build {
        Run::build(self, folder, None, Vec::new())
    }

    /// Builds with `kustomization` in the place of the folder's own file, which need not exist.
    pub fn build_with(&self, folder: &TreePath, kustomization: &Node, mode: Mode) -> Build {
        Run::build(self, folder, Some((kustomization, mode)), Vec::new())
    }

    /// The same for an edited tree, with each base that the edits do not touch.
    pub fn after(&self, edited: Tree, touched: &Reads) -> Self {
        let bases = self
            .bases
            .keeping(|_, base| !base.trail.all().iter().any(|trail| trail.reads.meets(touched)));
        Self { bases, ..Self::new(edited, Arc::clone(&self.parsed), self.options.clone()) }
    }
}

/// Runs a kustomization that names no files over the given objects, and keeps their order.
pub fn transform(objects: Vec<Object>, kustomization: &Node, mode: Mode) -> Build {
    let tree = Tree::in_memory::<&str, &str>([]);
    let kustomize =
        Kustomize::new(tree, Arc::default(), Options { order: Order::Fifo, ..Options::default() });
    Run::build(&kustomize, &TreePath::root(), Some((kustomization, mode)), objects)
}

/// The objects as `kustomize build` prints them.
pub fn print(objects: &[Object]) -> Result<String> {
    let document = |object: &Object| emit(&object.node);
    let documents: Result<Vec<_>> = match objects.len() < objects::MANY {
        true => objects.iter().map(document).collect(),
        false => objects.par_iter().map(document).collect(),
    };
    Ok(documents?.join("---\n"))
}
