//! Finds markers, and the bytes that each one stands for.

mod grammar;
mod lines;
mod yaml;

use std::collections::BTreeSet;
use std::sync::Arc;

use globset::GlobSet;
pub use grammar::{Marker, Part};
use rayon::prelude::*;
use repin_fleet::Fleet;
use repin_kustomize::{FILE_NAMES, Named, Role, named_paths};
use repin_source::{Diagnostic, File, ReadError, Span, Text, TreeName, TreePath};
use repin_yaml::{ParseCache, is_named_yaml, is_yaml};

use crate::{Code, Finding, Severity};

/// A value with a marker.
#[derive(Clone, Debug)]
pub struct Marked {
    pub marker: Marker,
    /// The policy's name within the comment.
    pub at: Span,
    /// The bytes that a change replaces.
    pub value: Span,
    pub object: Arc<Written>,
    /// Why writing the marker's part here would destroy the value.
    pub(crate) misfit: Option<Diagnostic>,
    /// The digest that stands in one map with a tag.
    pub(crate) digest: Option<Span>,
}

/// The identity of a document as its file gives it. Any part may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Written {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

/// What a marker stands for.
struct Subject<'a> {
    /// All of the scalar or assignment, and the part of it that is the value.
    whole: &'a str,
    value: Text,
    key: &'a str,
    digest: Option<Span>,
}

#[derive(Default)]
pub(crate) struct Found {
    pub marked: Vec<Marked>,
    pub findings: Vec<Finding>,
}

impl Found {
    /// Reads one file.
    pub(crate) fn in_file(file: &Arc<File>) -> Self {
        let mut found = Self::default();
        if !grammar::may_hold_marker(file.text()) {
            return found;
        }
        let text = Text::of(file);
        if !file.is_text() {
            let at = text.find(char::REPLACEMENT_CHARACTER).map(|at| file.span(at..at));
            found.unreadable(
                &text,
                Diagnostic::new("it is neither UTF-8 nor UTF-16")
                    .at(at)
                    .with_help("save it as UTF-8"),
            );
        } else if let Some(at) = lone_return(&text) {
            let error = Diagnostic::new("a line ends in a carriage return alone");
            let error = error.at(file.span(at..at + 1)).with_help("save it with LF or CRLF");
            found.unreadable(&text, error);
        } else if is_yaml(file) {
            yaml::search(&text, &mut found);
        } else {
            lines::search(&text, lines::Within::File, &Arc::default(), &mut found);
        }
        found
    }

    /// Reads the marker in `comment` and binds it to `subject`, or says why it cannot be.
    fn bind(
        &mut self,
        comment: &Text,
        subject: Result<Subject<'_>, Diagnostic>,
        object: &Arc<Written>,
    ) {
        let bound = Marker::parse(comment).and_then(|marker| {
            let Subject { whole, value, key, digest } = subject?;
            let misfit =
                marker.check_value(&value, key).err().map(|error| error.at(comment.span()));
            let is_alone = !value.contains(char::is_whitespace) && !has_several_values(whole);
            let exact = value.exact_span().filter(|_| is_alone);
            let value = exact.ok_or_else(|| {
                Diagnostic::new("the marked value holds more than an image, or holds escapes")
                    .with_help("give the image a value of its own, or write it as KEY=IMAGE")
            })?;
            let policy = marker.to_string();
            let name = comment
                .find(&policy)
                .map_or(comment.clone(), |at| comment.slice(at..at + policy.len()));
            Ok(Marked {
                marker,
                at: name.span().unwrap_or_else(|| value.clone()),
                value,
                object: Arc::clone(object),
                misfit,
                digest,
            })
        });
        match bound {
            Ok(marked) => self.marked.push(marked),
            Err(error) => self.findings.push(Code::BadMarker.of(error.at(comment.span()))),
        }
    }

    /// Kustomize takes all that follows the `=` of an env file's line as the value.
    fn warn_of_markers_in_values(&mut self) {
        for marked in self.marked.iter().filter(|one| one.at.line() == one.value.line()) {
            let finding = Code::BadMarker.at(
                marked.at.clone(),
                "Kustomize deploys this marker as a part of the value",
                "move it to a line of its own, right above",
            );
            self.findings.push(finding.with_severity(Severity::Warning));
        }
    }

    /// Reports text that cannot be read, if it has a marker that is not commented out.
    fn unreadable(&mut self, text: &Text, mut error: Diagnostic) {
        if let Some(marker) =
            text.split(['\n', '\r']).find_map(lines::split).map(|(_, comment)| text.sub(comment))
        {
            error.message = format!("the markers here cannot be served: {}", error.message);
            self.findings.push(
                Code::UnreadableFile.of(error.with_related(marker.span(), "this is never updated")),
            );
        }
    }
}

/// Where a line ends for YAML, and not for Git or for an `.env` file's reader.
fn lone_return(text: &str) -> Option<usize> {
    let mut returns = text.match_indices('\r').map(|(at, _)| at);
    returns.find(|at| !matches!(text.as_bytes().get(at + 1), None | Some(b'\r' | b'\n')))
}

/// Whether something that is meant as a marker, sound or not, follows `value` on its line.
pub(crate) fn has_marker(value: &Span) -> bool {
    value.file().text()[value.range().end..].lines().next().is_some_and(grammar::may_hold_marker)
}

/// Searches every YAML file, the other files that a kustomization reads, and those that `more` names.
pub(crate) fn search(fleet: &Fleet, parsed: &ParseCache, more: &GlobSet) -> Found {
    let listed = || fleet.files().iter().filter_map(|file| file.as_ref().ok());
    let mut paths: BTreeSet<TreePath> = listed()
        .filter(|path| is_named_yaml(path) || more.is_match(path.as_str()))
        .cloned()
        .collect();
    let mut env_files = BTreeSet::new();
    for kustomization in listed().filter(|path| FILE_NAMES.contains(&path.name())) {
        for (path, role) in named_files(fleet, parsed, kustomization) {
            env_files.extend(matches!(role, Role::EnvFile).then(|| path.clone()));
            paths.insert(path);
        }
    }

    let each = paths.par_iter().map(|path| {
        let mut found = Found::in_file(&fleet.tree().read(path)?);
        if env_files.contains(path) {
            found.warn_of_markers_in_values();
        }
        Ok(found)
    });
    let unlisted = fleet.files().iter().filter_map(|file| file.clone().err()).map(Err);
    let mut all = Found::default();
    for found in each.collect::<Vec<_>>().into_iter().chain(unlisted) {
        match found {
            Ok(found) => {
                all.marked.extend(found.marked);
                all.findings.extend(found.findings);
            }
            Err(error) => all.findings.push(unread(&error)),
        }
    }
    all
}

fn named_files(
    fleet: &Fleet,
    parsed: &ParseCache,
    kustomization: &TreePath,
) -> Vec<(TreePath, Role)> {
    let file = fleet.tree().read(kustomization).ok();
    let node = file.and_then(|file| parsed.parse(&file).first().ok());
    let named =
        node.map_or_default(|node| named_paths(&kustomization.parent().unwrap_or_default(), &node));
    // A manifest that is named as YAML is listed already, unless Git ignores it.
    let is_unlisted = |named: &Named| {
        matches!(named.role, Role::EnvFile | Role::GeneratorFile) || !named.path.is_yaml()
    };
    (named.into_iter().filter(is_unlisted))
        .filter_map(|named| Some((fleet.tree().read(&named.path).ok()?.path().clone(), named.role)))
        .collect()
}

fn unread(error: &ReadError) -> Finding {
    let place = File::new(TreeName::here(), error.path().clone(), Vec::new()).span(0..0);
    let help = "make it readable, or list it under `ignore:` in repin.yaml";
    Code::UnreadableFile.at(place, format!("markers may be missed: {error}"), help)
}

/// In `--flag=VALUE`, `KEY=VALUE` and `old=VALUE`, the VALUE without its quotes; else all of it.
pub(crate) fn value_of(text: &str) -> &str {
    let text = text.trim();
    // `${TAG:=1.0}` has no key.
    let keyed = text.find("${").map_or(text, |variable| &text[..variable]);
    let value = keyed.rfind('=').map_or(text, |at| text[at + 1..].trim_start());
    ['"', '\''].iter().find_map(|&quote| value.strip_circumfix(quote, quote)).unwrap_or(value)
}

/// In `a=1 b=2` and `a=1,b=2` nothing tells which value is meant. `--set=a=1` has one.
fn has_several_values(text: &str) -> bool {
    let after_key = text.split_once('=').map_or("", |(_, rest)| rest.trim_start());
    after_key.rsplit_once('=').is_some_and(|(between, _)| between.contains([' ', '\t', ',']))
}
