//! The files that an Application would read if it could be rendered here.

use repin_kustomize::kustomization_file;
use repin_source::{Reads, Tree, TreePath};
use repin_yaml::Node;

use super::source::sources;
use crate::role::{items, word};
use crate::scope::{Home, Scope};
use crate::survey::note_unread;

/// Of an ApplicationSet, they are those that its template names in full.
pub fn named_files(scope: &Scope, declaration: &Node) -> Vec<TreePath> {
    let (tree, mut reads) = (scope.world.here(), Reads::default());
    let application = declaration.at(&["spec", "template"]).unwrap_or(declaration);
    for source in sources(application) {
        let home = scope.home_of(word(source, &["repoURL"]), None);
        let is_here = matches!(home, Home::Checkout(0) | Home::Unknown);
        let folder = source.str_at(&["path"]).filter(|_| is_here).and_then(TreePath::new);
        let values = items(source, &["helm", "valueFiles"]).iter().filter_map(|name| {
            let name = name.as_str()?;
            match name.split_once('/') {
                Some((first, rest)) if first.is_empty() || first.starts_with('$') => {
                    TreePath::new(rest)
                }
                _ => folder.as_ref()?.join(name),
            }
        });
        let paths = values.chain(folder.iter().flat_map(|folder| package(tree, folder)));
        paths.filter_map(|path| tree.read(&path).ok()).for_each(|file| reads.add_file(&file));
    }
    note_unread(tree, &scope.world.parsed, &mut reads);
    reads.files().cloned().collect()
}

/// What every Application of this folder reads, whatever else it is given.
fn package(tree: &Tree, folder: &TreePath) -> Vec<TreePath> {
    if tree.is_file(&folder.child("Chart.yaml")) {
        let below = ["templates", "charts"].iter().flat_map(|name| tree.walk(&folder.child(name)));
        return below
            .flatten()
            .chain(["Chart.yaml", "values.yaml"].map(|name| folder.child(name)))
            .collect();
    }
    match kustomization_file(tree, folder) {
        Ok(Some(file)) => vec![file],
        _ => tree
            .list(folder)
            .unwrap_or_default()
            .iter()
            .map(|entry| folder.child(&entry.name))
            .collect(),
    }
}
