//! Results on disk, by a hash of all that went into them. Any file may be deleted at any time.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use sha2::{Digest, Sha256};

/// How long an entry is kept.
const LIFETIME: Duration = Duration::from_hours(30 * 24);

/// A hash of pieces, in which no two lists of them run together.
#[derive(Default)]
pub struct Key(Sha256);

impl Key {
    pub fn add(&mut self, piece: impl AsRef<[u8]>) -> &mut Self {
        self.0.update((piece.as_ref().len() as u64).to_le_bytes());
        self.0.update(piece);
        self
    }

    pub fn finish(&mut self) -> String {
        hex::encode(self.0.finalize_reset())
    }
}

pub struct Cache {
    folder: Option<PathBuf>,
    swept: Once,
}

impl Cache {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, swept: Once::new() }
    }

    /// An entry starts with a hash of the rest, so one that a crash cut short counts as missing.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let stored = fs::read(self.folder.as_ref()?.join(key)).ok()?;
        let (sum, content) = stored.split_at_checked(Sha256::output_size())?;
        (Sha256::digest(content)[..] == *sum).then(|| content.to_vec())
    }

    /// A cache that cannot be written only makes the next run slower.
    pub fn put(&self, key: &str, content: &[u8]) {
        let Some(folder) = &self.folder else { return };
        self.swept.call_once(|| sweep(folder));
        if let Err(error) = write(folder, key, content) {
            tracing::debug!(%error, folder = %folder.display(), "cannot write to the cache");
        }
    }
}

/// Rendered charts can hold secrets, so only this user may read them.
fn write(folder: &Path, key: &str, content: &[u8]) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(content))?;
    file.write_all(content)?;
    file.persist(folder.join(key)).map(drop).map_err(|error| error.error)
}

fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = entry
            .metadata()
            .and_then(|data| data.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > LIFETIME) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
