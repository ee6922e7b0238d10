use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::{Edit, File, TreeName, TreePath};

/// What a render looked at in this repository, so that it is repeated only when that changes.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    files: FxHashSet<TreePath>,
    /// Folders whose listing mattered: a new file directly in one can change the result.
    folders: FxHashSet<TreePath>,
    /// Files of other trees, which no edit changes.
    foreign: FxHashSet<(TreeName, TreePath)>,
}

impl Reads {
    pub fn add_file(&mut self, file: &Arc<File>) {
        if file.tree().is_here() {
            self.files.insert(file.path().clone());
        } else {
            self.foreign.insert((file.tree().clone(), file.path().clone()));
        }
    }

    /// Notes a listing, or a look for a file that may not be there.
    pub fn add_folder(&mut self, folder: &TreePath) {
        self.folders.insert(folder.clone());
    }

    pub fn extend(&mut self, other: &Self) {
        self.files.extend(other.files.iter().cloned());
        self.folders.extend(other.folders.iter().cloned());
        self.foreign.extend(other.foreign.iter().cloned());
    }

    /// Whether it read this file of any tree.
    pub fn has(&self, tree: &TreeName, path: &TreePath) -> bool {
        if tree.is_here() {
            self.has_file(path)
        } else {
            self.foreign.contains(&(tree.clone(), path.clone()))
        }
    }

    pub fn has_file(&self, path: &TreePath) -> bool {
        self.files.contains(path)
    }

    pub fn files(&self) -> impl Iterator<Item = &TreePath> {
        self.files.iter()
    }

    /// The files that it read of any tree.
    pub fn files_of<'a>(&'a self, tree: &'a TreeName) -> impl Iterator<Item = &'a TreePath> {
        let foreign = self.foreign.iter().filter(move |(of, _)| of == tree).map(|(_, path)| path);
        tree.is_here().then(|| self.files()).into_iter().flatten().chain(foreign)
    }

    /// What these edits touch, for [`Reads::meets`].
    pub fn touched_by(edits: &[Edit]) -> Self {
        let mut touched = Self::default();
        for edit in edits {
            touched.add_file(&edit.new);
            if edit.old.is_none() {
                touched
                    .folders
                    .extend(std::iter::successors(edit.new.path().parent(), TreePath::parent));
            }
        }
        touched
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.files.is_disjoint(&other.files) || !self.folders.is_disjoint(&other.folders)
    }
}
