//! A commit as a [`Tree`].

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use repin_source::{Entry, EntryKind, Store, Tree, TreeName, TreePath};
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::names::Oid;
use crate::objects::{Blobs, LINK, listed};
use crate::repository::Repository;

/// Who reads this many YAML files one by one is likely to read them all.
const READS_BEFORE_READING_AHEAD: usize = 32;
const LARGEST_READ_AHEAD: u64 = 256 << 10;

struct CommitStore {
    folders: FxHashMap<TreePath, Vec<Entry>>,
    /// In Git's order, which is near to that of its packs.
    files: Vec<(TreePath, Oid)>,
    index: FxHashMap<TreePath, usize>,
    blobs: Blobs,
    reads: AtomicUsize,
    /// A tree asks for each file once, so its bytes are handed over and not kept.
    ahead: OnceLock<Mutex<FxHashMap<TreePath, Vec<u8>>>>,
}

impl Repository {
    /// The files of a commit below the root, exactly as stored. Submodules are empty folders.
    pub fn tree(&self, commit: &Oid, name: TreeName) -> Result<Tree> {
        let root = (!self.prefix.is_empty()).then(|| format!(":(literal){}", self.prefix));
        let mut call = self.git.command("ls-tree");
        let listing = call.args(["-r", "-t", "-z", commit.as_str()]).args(root).bytes()?;
        let mut folders = FxHashMap::from_iter([(TreePath::root(), Vec::new())]);
        let mut files = Vec::new();
        for (path, object) in listed(&listing) {
            let Some(path) = self.within(path) else { continue };
            let Some(siblings) = path.parent().and_then(|folder| folders.get_mut(&folder)) else {
                continue;
            };
            let kind = match object.mode {
                LINK => EntryKind::Link,
                _ if object.is_folder() => EntryKind::Folder,
                _ => EntryKind::File,
            };
            siblings.push(Entry { name: path.name().into(), kind });
            if kind == EntryKind::Folder {
                folders.insert(path, Vec::new());
            } else {
                files.push((path, object.id));
            }
        }
        let index = files.iter().enumerate().map(|(at, (path, _))| (path.clone(), at)).collect();
        let (reads, ahead) = Default::default();
        Ok(Tree::new(
            name,
            CommitStore { folders, files, index, blobs: self.blobs(), reads, ahead },
        ))
    }
}

impl CommitStore {
    /// One exchange with Git for each file costs several times what the file does.
    fn read_ahead(&self) -> FxHashMap<TreePath, Vec<u8>> {
        let yaml = self.files.iter().filter(|(path, _)| path.is_yaml());
        let (paths, blobs): (Vec<_>, Vec<_>) = yaml.map(|(path, blob)| (path, blob)).unzip();
        // A failure shows again, with its path, when that file is read by itself.
        let contents = self.blobs.read_all(&blobs, LARGEST_READ_AHEAD).unwrap_or_default();
        let pairs = paths.into_iter().zip(contents);
        pairs.filter_map(|(path, bytes)| Some((path.clone(), bytes?))).collect()
    }
}

impl Store for CommitStore {
    fn list(&self, folder: &TreePath) -> io::Result<Vec<Entry>> {
        self.folders.get(folder).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn read(&self, file: &TreePath) -> io::Result<Vec<u8>> {
        if file.is_yaml()
            && self.reads.fetch_add(1, Ordering::Relaxed) >= READS_BEFORE_READING_AHEAD
        {
            let ahead = self.ahead.get_or_init(|| Mutex::new(self.read_ahead()));
            if let Some(bytes) = ahead.lock().remove(file) {
                return Ok(bytes);
            }
        }
        let &at = self.index.get(file).ok_or(io::ErrorKind::NotFound)?;
        self.blobs.read(&self.files[at].1)
    }

    fn read_link(&self, link: &TreePath) -> io::Result<String> {
        Ok(String::from_utf8_lossy_owned(self.read(link)?))
    }
}
