use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use crate::{File, ReadError, TreePath};

/// Stores refuse a larger file, with [`io::ErrorKind::FileTooLarge`] and before they read it.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// Where a [`Tree`](crate::Tree) gets its bytes: a folder on disk, a commit, or memory.
///
/// A store follows no link and caches nothing; the tree does both. It is only asked for paths that
/// its own listings gave.
pub trait Store: Send + Sync {
    /// A folder's entries, in any order.
    fn list(&self, folder: &TreePath) -> io::Result<Vec<Entry>>;
    fn read(&self, file: &TreePath) -> io::Result<Vec<u8>>;
    fn read_link(&self, link: &TreePath) -> io::Result<String>;

    /// For a store that shows other trees' files: the file itself, which keeps its own tree and path.
    fn borrowed(&self, _file: &TreePath) -> Option<Result<Arc<File>, ReadError>> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    Link,
}

/// Files held in memory.
#[derive(Default)]
pub struct Memory(BTreeMap<TreePath, Vec<u8>>);

/// Paths that leave the root have no place in a tree, and are left out.
impl<P: AsRef<str>, B: Into<Vec<u8>>> FromIterator<(P, B)> for Memory {
    fn from_iter<I: IntoIterator<Item = (P, B)>>(files: I) -> Self {
        let placed = files
            .into_iter()
            .filter_map(|(path, bytes)| Some((TreePath::new(path.as_ref())?, bytes.into())));
        Self(placed.collect())
    }
}

impl Store for Memory {
    fn list(&self, folder: &TreePath) -> io::Result<Vec<Entry>> {
        let near = self.0.range(folder.clone()..).map(|(path, _)| path);
        let mut entries: Vec<_> = near
            .take_while(|path| path.as_str().starts_with(folder.as_str()))
            .filter_map(|path| Entry::towards(path, folder))
            .collect();
        entries.dedup();
        Ok(entries)
    }

    fn read(&self, file: &TreePath) -> io::Result<Vec<u8>> {
        self.0.get(file).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn read_link(&self, _: &TreePath) -> io::Result<String> {
        Err(io::ErrorKind::NotFound.into())
    }
}

impl Entry {
    /// The entry of `folder` that is `file` or leads to it.
    pub(crate) fn towards(file: &TreePath, folder: &TreePath) -> Option<Self> {
        let rest = file.relative_to(folder).filter(|rest| !rest.is_empty())?;
        Some(match rest.split_once('/') {
            Some((name, _)) => Self { name: name.into(), kind: EntryKind::Folder },
            None => Self { name: rest.into(), kind: EntryKind::File },
        })
    }
}
