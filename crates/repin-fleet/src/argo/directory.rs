//! A source that is a plain folder of manifests.

use globset::{GlobBuilder, GlobMatcher};
use repin_source::{Diagnostic, EntryKind, ReadError, Reads, Text, Tree, TreePath};
use repin_yaml::{Node, ParseCache};

use super::source::DirectoryBlock;
use crate::Render;

const SKIP: &str = "+argocd:skip-file-rendering";

/// A glob with `{a,b}`, in which `*` also matches `/` unless `within_folders` is set.
pub fn glob(pattern: &Text, within_folders: bool) -> Result<GlobMatcher, Diagnostic> {
    let built =
        GlobBuilder::new(pattern).literal_separator(within_folders).empty_alternates(true).build();
    built.map(|glob| glob.compile_matcher()).map_err(|error| {
        Diagnostic::new(format!("`{pattern}` is no glob: {}", error.kind())).at(pattern.span())
    })
}

/// The folder's objects, in order of path.
pub fn read(
    (tree, folder): (&Tree, &TreePath),
    block: &DirectoryBlock,
    parsed: &ParseCache,
    render: &mut Render,
) -> Result<Vec<Node>, Diagnostic> {
    let given = |pattern: &Text| (!pattern.is_empty()).then(|| glob(pattern, false)).transpose();
    let (include, exclude) = (given(&block.include)?, given(&block.exclude)?);
    let mut paths = Vec::new();
    let depth = if block.recurse { usize::MAX } else { 1 };
    list(tree, folder, depth, &mut paths, &mut render.reads).map_err(Diagnostic::new)?;
    let mut objects = Vec::new();
    for path in paths {
        let relative = path.relative_to(folder).unwrap_or_default();
        let extension = path.name().rsplit_once('.').map_or("", |(_, end)| end);
        let is_wanted = (block.disable_extension_filter
            || matches!(extension, "yaml" | "yml" | "json" | "jsonnet"))
            && include.as_ref().is_none_or(|glob| glob.is_match(relative))
            && !exclude.as_ref().is_some_and(|glob| glob.is_match(relative));
        if !is_wanted || tree.is_folder(&path) {
            continue;
        }
        let file = match tree.read(&path) {
            Err(ReadError::Missing(_)) => continue,
            file => file.map_err(Diagnostic::new)?,
        };
        if file.text().contains(SKIP) {
            continue;
        }
        if extension == "jsonnet" {
            render.gaps.push(Diagnostic::new("repin does not run Jsonnet").at(file.span(0..0)));
            continue;
        }
        let documents = parsed.parse(&file);
        let mut found = documents.documents.iter().filter(|document| !document.is_null());
        let before = objects.len();
        let fault = found.find_map(|document| {
            let is_object = document.str_at(&["kind"]).is_some_and(|kind| !kind.is_empty());
            objects.extend(is_object.then(|| document.clone()));
            (!is_object).then(|| Diagnostic::new("this document has no `kind`").at(document.span()))
        });
        let fault = fault.or_else(|| documents.error.clone());
        // Argo CD passes over a file that does not look meant for it, such as Helm values.
        let looks_meant = objects.len() > before
            || ["apiVersion:", "kind:", "metadata:"].iter().all(|key| file.text().contains(key));
        if looks_meant || fault.is_none() {
            render.reads.add_file(&file);
            fault.map_or(Ok(()), Err)?;
        }
    }
    Ok(objects)
}

/// The part of a pattern before its first wildcard, in whole names.
pub fn start(pattern: &str) -> TreePath {
    let literal = match pattern.find(['*', '?', '[', '\\']) {
        Some(at) => pattern[..at].rsplit_once('/').map_or("", |(folder, _)| folder),
        None => pattern,
    };
    TreePath::new(literal).unwrap_or_default()
}

/// The files and folders that a pattern could match, if it matches no path of more than `names` names.
pub fn candidates(tree: &Tree, pattern: &str, names: usize, reads: &mut Reads) -> Vec<TreePath> {
    let start = start(pattern);
    let mut found = vec![start.clone()];
    let depth = names.saturating_sub(start.as_str().split_terminator('/').count());
    // What cannot be listed, such as a file or a folder that is not there, has nothing to match.
    let _ = list(tree, &start, depth, &mut found, reads);
    found
}

/// Adds what is below `folder`, down to `depth` names. Links to folders are not followed.
fn list(
    tree: &Tree,
    folder: &TreePath,
    depth: usize,
    paths: &mut Vec<TreePath>,
    reads: &mut Reads,
) -> Result<(), ReadError> {
    if depth == 0 {
        return Ok(());
    }
    if tree.name().is_here() {
        reads.add_folder(folder);
    }
    for entry in tree.list(folder)?.iter().filter(|entry| entry.name != ".git") {
        let path = folder.child(&entry.name);
        paths.push(path.clone());
        if entry.kind == EntryKind::Folder {
            list(tree, &path, depth - 1, paths, reads)?;
        }
    }
    Ok(())
}
