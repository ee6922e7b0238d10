use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use rayon::prelude::*;

use crate::{
    Edit, Entry, EntryKind, File, MAX_FILE_BYTES, Memo, Memory, Span, Splice, SpliceError, Store,
    TreePath, splice,
};

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

/// Which tree a file belongs to: the repository that repin may write, or another that it only reads.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreeName(Option<Arc<str>>);

impl TreeName {
    pub fn here() -> Self {
        Self(None)
    }

    /// `name` is what users know it by: a `--with` folder, a URL.
    pub fn other(name: &str) -> Self {
        Self(Some(name.trim_end_matches('/').into()))
    }

    /// For the files of a submodule, or of any other repository within this one.
    pub fn nested() -> Self {
        Self::other(".")
    }

    pub fn is_here(&self) -> bool {
        self.0.is_none()
    }

    /// How to show a path of this tree.
    pub fn qualify(&self, path: &TreePath) -> String {
        match &self.0 {
            None => path.to_string(),
            Some(name) if path.is_root() => name.to_string(),
            Some(name) => format!("{name}/{path}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("{0} does not exist")]
    Missing(TreePath),
    #[error("{0} is a folder, not a file")]
    NotAFile(TreePath),
    #[error("{0} is a file, not a folder")]
    NotAFolder(TreePath),
    #[error("{0} is a link that leads out of the repository")]
    LinkLeaves(TreePath),
    #[error("{0} is a link that never reaches a file")]
    LinkLoop(TreePath),
    #[error("{0} is larger than the limit of {limit} MiB", limit = MAX_FILE_BYTES >> 20)]
    TooLarge(TreePath),
    #[error("cannot read {0}: {1}")]
    Io(TreePath, String),
}

impl ReadError {
    fn from_io(path: &TreePath, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing(path.clone()),
            io::ErrorKind::FileTooLarge => Self::TooLarge(path.clone()),
            _ => Self::Io(path.clone(), error.to_string()),
        }
    }

    pub fn path(&self) -> &TreePath {
        match self {
            Self::Missing(path)
            | Self::NotAFile(path)
            | Self::NotAFolder(path)
            | Self::LinkLeaves(path)
            | Self::LinkLoop(path)
            | Self::TooLarge(path)
            | Self::Io(path, _) => path,
        }
    }
}

/// The files of a repository at one moment: a work tree, a commit, or either with edits.
///
/// Each file is read once and then shared, also with the trees that [`Tree::edited`] makes. Links are
/// followed, but never out of the tree. Cloning is cheap.
#[derive(Clone)]
pub struct Tree {
    base: Arc<Base>,
    edited: Arc<BTreeMap<TreePath, Edit>>,
    /// Links may not lead out of this folder.
    fence: TreePath,
}

struct Base {
    name: TreeName,
    store: Box<dyn Store>,
    listings: Memo<TreePath, Result<Arc<[Entry]>, ReadError>>,
    files: Memo<TreePath, Result<Arc<File>, ReadError>>,
}

impl Tree {
    pub fn new(name: TreeName, store: impl Store + 'static) -> Self {
        let base = Base {
            name,
            store: Box::new(store),
            listings: Memo::default(),
            files: Memo::default(),
        };
        Self { base: Arc::new(base), edited: Arc::default(), fence: TreePath::root() }
    }

    /// This repository, made of the given paths and contents.
    pub fn in_memory<P: AsRef<str>, B: Into<Vec<u8>>>(
        files: impl IntoIterator<Item = (P, B)>,
    ) -> Self {
        Self::new(TreeName::here(), files.into_iter().collect::<Memory>())
    }

    /// Keeps links within `folder`, for a tree whose root is wider than the repository.
    pub fn fenced(self, folder: TreePath) -> Self {
        Self { fence: folder, ..self }
    }

    pub fn name(&self) -> &TreeName {
        &self.base.name
    }

    /// A key for caches: the same for this tree's clones and edited copies, for as long as one lives.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.base) as usize
    }

    /// Follows links to the real path, and says whether that is a file or a folder.
    pub fn resolve(&self, path: &TreePath) -> Result<(TreePath, EntryKind), ReadError> {
        let mut links = 0;
        self.follow(path, &mut links)
    }

    fn follow(
        &self,
        path: &TreePath,
        links: &mut usize,
    ) -> Result<(TreePath, EntryKind), ReadError> {
        // Only real folders are ever listed, so a listed parent needs no second look.
        let (mut at, rest) = match self.base.listings.get(path.folder()) {
            Some(Ok(_)) if !path.is_root() => (path.parent().unwrap_or_default(), path.name()),
            _ => (TreePath::root(), path.as_str()),
        };
        let mut kind = EntryKind::Folder;
        for name in rest.split('/').filter(|name| !name.is_empty()) {
            let entries =
                if kind == EntryKind::Folder { self.entries(&at)? } else { Arc::default() };
            let found = entries.binary_search_by(|entry| entry.name.as_str().cmp(name));
            kind = entries[found.map_err(|_| ReadError::Missing(path.clone()))?].kind;
            let next = at.child(name);
            if kind != EntryKind::Link {
                at = next;
                continue;
            }
            *links += 1;
            if *links > MAX_LINKS {
                return Err(ReadError::LinkLoop(next));
            }
            let target = self
                .base
                .store
                .read_link(&next)
                .map_err(|error| ReadError::from_io(&next, &error))?;
            let inside =
                at.join(&target).filter(|to| !target.starts_with('/') && to.is_within(&self.fence));
            (at, kind) = self.follow(&inside.ok_or(ReadError::LinkLeaves(next))?, links)?;
        }
        Ok((at, kind))
    }

    pub fn is_file(&self, path: &TreePath) -> bool {
        matches!(self.resolve(path), Ok((_, EntryKind::File)))
    }

    pub fn is_folder(&self, path: &TreePath) -> bool {
        matches!(self.resolve(path), Ok((_, EntryKind::Folder)))
    }

    /// A folder's entries, sorted by name. Links show as links.
    pub fn list(&self, folder: &TreePath) -> Result<Arc<[Entry]>, ReadError> {
        match self.resolve(folder)? {
            (real, EntryKind::Folder) => self.entries(&real),
            _ => Err(ReadError::NotAFolder(folder.clone())),
        }
    }

    fn entries(&self, folder: &TreePath) -> Result<Arc<[Entry]>, ReadError> {
        let stored = self.base.listings.get_or(folder, || {
            self.base
                .store
                .list(folder)
                .map(sorted)
                .map_err(|error| ReadError::from_io(folder, &error))
        });
        let near = self
            .edited
            .range(folder.clone()..)
            .take_while(|(path, _)| path.as_str().starts_with(folder.as_str()));
        let created: Vec<Entry> = near
            .filter(|(_, edit)| edit.old.is_none())
            .filter_map(|(path, _)| Entry::towards(path, folder))
            .collect();
        if created.is_empty() {
            return stored;
        }
        Ok(sorted(stored.unwrap_or_default().iter().cloned().chain(created).collect()))
    }

    /// A file's content. Its [`File::path`] is the real one, after links.
    pub fn read(&self, path: &TreePath) -> Result<Arc<File>, ReadError> {
        let (real, EntryKind::File) = self.resolve(path)? else {
            return Err(ReadError::NotAFile(path.clone()));
        };
        if let Some(edit) = self.edited.get(&real) {
            return Ok(Arc::clone(&edit.new));
        }
        if let Some(file) = self.base.store.borrowed(&real) {
            return file;
        }
        self.base.files.get_or(&real, || {
            let bytes =
                self.base.store.read(&real).map_err(|error| ReadError::from_io(&real, &error))?;
            Ok(File::new(self.owner(&real), real.clone(), bytes))
        })
    }

    /// Whose file a path is. No commit of this repository can hold a change to another within it.
    fn owner(&self, file: &TreePath) -> TreeName {
        let mut folders = std::iter::successors(file.parent(), TreePath::parent)
            .take_while(|folder| *folder != self.fence && !folder.is_root());
        let is_top = |folder| self.entries(&folder).is_ok_and(|entries| has_git(&entries));
        if self.name().is_here() && folders.any(is_top) {
            TreeName::nested()
        } else {
            self.name().clone()
        }
    }

    /// Every file below `folder` in order of name, and an error for each folder that cannot be listed.
    /// Links are left out, since what they lead to is listed under its own name. So are `.git` and
    /// repositories within this one.
    pub fn walk(&self, folder: &TreePath) -> Vec<Result<TreePath, ReadError>> {
        let entries = match self.list(folder) {
            Ok(entries) => entries,
            Err(error) => return vec![Err(error)],
        };
        if !folder.is_root() && has_git(&entries) {
            return Vec::new();
        }
        let below =
            entries.par_iter().filter(|entry| entry.name != ".git").flat_map_iter(|entry| {
                match entry.kind {
                    EntryKind::File => vec![Ok(folder.child(&entry.name))],
                    EntryKind::Folder => self.walk(&folder.child(&entry.name)),
                    EntryKind::Link => Vec::new(),
                }
            });
        below.collect()
    }

    /// This tree with the splices applied, and where each splice's text stands in it.
    /// Inserts at one place keep their order.
    pub fn edited(&self, splices: &[Splice]) -> Result<(Self, Vec<Span>), SpliceError> {
        let mut order: Vec<usize> = (0..splices.len()).collect();
        order.sort_by_key(|&index| {
            (&splices[index].path, splices[index].range.start, splices[index].range.end)
        });
        let mut edited = BTreeMap::clone(&self.edited);
        let mut placed = Vec::with_capacity(splices.len());
        for indexes in order.chunk_by(|&a, &b| splices[a].path == splices[b].path) {
            let path = &splices[indexes[0]].path;
            let old = match self.read(path) {
                Err(ReadError::Missing(_)) => None,
                file => Some(file?),
            };
            let file = old
                .clone()
                .unwrap_or_else(|| File::new(self.owner(path), path.clone(), Vec::new()));
            if *file.tree() == TreeName::nested() {
                return Err(SpliceError::Nested(path.clone()));
            }
            let (new, spans) = splice::apply(&file, indexes.iter().map(|&index| &splices[index]))?;
            placed.extend(indexes.iter().zip(spans));
            let old = self.edited.get(new.path()).map_or(old, |earlier| earlier.old.clone());
            edited.insert(new.path().clone(), Edit { old, new });
        }
        placed.sort_by_key(|(index, _)| *index);
        Ok((
            Self { edited: Arc::new(edited), ..self.clone() },
            placed.into_iter().map(|(_, span)| span).collect(),
        ))
    }

    /// The files in which this tree differs from its store, in order of path.
    pub fn edits(&self) -> Vec<Edit> {
        self.edited.values().cloned().collect()
    }
}

fn has_git(sorted: &[Entry]) -> bool {
    sorted.binary_search_by(|entry| entry.name.as_str().cmp(".git")).is_ok()
}

fn sorted(mut entries: Vec<Entry>) -> Arc<[Entry]> {
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    entries.dedup_by(|a, b| a.name == b.name);
    entries.into()
}
