use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use rayon::prelude::*;
use tempfile::TempPath;

use crate::{Edit, Entry, EntryKind, MAX_FILE_BYTES, Store, TreePath};

/// How the name of a file starts that waits to take another's place.
const STAGED: &str = ".repin-staged-";

/// Each write under way holds a share of it.
static WRITING: RwLock<()> = RwLock::new(());

/// A work tree on disk.
#[derive(Clone)]
pub struct Folder {
    root: PathBuf,
    hidden: HashSet<TreePath>,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("cannot write {path}: {source}")]
    Io { path: TreePath, source: io::Error },
    #[error("{0} changed while repin was working, so nothing was written; run it again")]
    Changed(TreePath),
}

impl Folder {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), hidden: HashSet::new() }
    }

    /// Leaves out these files and folders, such as those that Git ignores.
    pub fn hiding(mut self, paths: impl IntoIterator<Item = TreePath>) -> Self {
        self.hidden.extend(paths);
        self
    }

    fn locate(&self, path: &TreePath) -> PathBuf {
        self.root.join(path.as_str())
    }

    /// Waits for the writes of this process to end, and holds back others while the result lives.
    pub fn pause_writing() -> impl Sized {
        WRITING.write()
    }

    /// Replaces files atomically. All new contents are on disk before the first one takes its place,
    /// so a full disk or a read-only folder changes nothing.
    pub fn write(&self, edits: &[Edit]) -> Result<(), WriteError> {
        if edits.is_empty() {
            return Ok(());
        }
        // Two runs take turns, so that neither overwrites the other. Some file systems have no locks.
        let turn = fs::File::open(&self.root).and_then(|root| root.lock().map(|()| root));
        let _writing = WRITING.read();
        if turn.is_ok() {
            self.sweep(edits);
        }
        let failed = |edit: &Edit, source| WriteError::Io { path: edit.new.path().clone(), source };
        let staged: Vec<TempPath> = edits
            .par_iter()
            .map(|edit| self.stage(edit).map_err(|error| failed(edit, error)))
            .collect::<Result<_, _>>()?;
        for edit in edits {
            let now = self.read(edit.new.path()).ok();
            if now.as_deref() != edit.old.as_ref().map(|old| old.bytes()) {
                return Err(WriteError::Changed(edit.new.path().clone()));
            }
        }
        for (edit, staged) in edits.iter().zip(staged) {
            staged
                .persist(self.locate(edit.new.path()))
                .map_err(|error| failed(edit, error.error))?;
        }
        Ok(())
    }

    /// Removes what a run that was killed has left beside these files.
    fn sweep(&self, edits: &[Edit]) {
        let folders: BTreeSet<_> =
            edits.iter().filter_map(|edit| edit.new.path().parent()).collect();
        let listings = folders.iter().filter_map(|folder| fs::read_dir(self.locate(folder)).ok());
        for entry in listings.flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(STAGED) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    fn stage(&self, edit: &Edit) -> io::Result<TempPath> {
        let target = self.locate(edit.new.path());
        let folder = target.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // `create_new` gives a new file the mode that the umask asks for, which a plain temporary file lacks.
        let mut file = tempfile::Builder::new()
            .prefix(STAGED)
            .make_in(folder, |path| fs::File::create_new(path))?;
        if edit.old.is_some() {
            let old = fs::metadata(&target)?;
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away; anyone else becomes its owner, as with an editor.
                let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            }
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file_mut().write_all(edit.new.bytes())?;
        file.as_file().sync_data()?;
        Ok(file.into_temp_path())
    }
}

impl Store for Folder {
    fn list(&self, folder: &TreePath) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(self.locate(folder))? {
            let entry = entry?;
            let kind = match entry.file_type()? {
                kind if kind.is_dir() => EntryKind::Folder,
                kind if kind.is_symlink() => EntryKind::Link,
                kind if kind.is_file() => EntryKind::File,
                // Git cannot hold a pipe or a device, and reading one could block for ever.
                _ => continue,
            };
            let name = entry.file_name().to_string_lossy().into_owned();
            if self.hidden.is_empty() || !self.hidden.contains(&folder.child(&name)) {
                entries.push(Entry { name, kind });
            }
        }
        Ok(entries)
    }

    fn read(&self, file: &TreePath) -> io::Result<Vec<u8>> {
        let file = fs::File::open(self.locate(file))?;
        let size = file.metadata()?.len();
        if size > MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::with_capacity(size as usize + 1);
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn read_link(&self, link: &TreePath) -> io::Result<String> {
        Ok(fs::read_link(self.locate(link))?.to_string_lossy().into_owned())
    }
}
