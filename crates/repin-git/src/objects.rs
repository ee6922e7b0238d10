//! Reading and writing blobs and trees, many to a process.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::ChildStdout;
use std::sync::Arc;

use parking_lot::Mutex;
use repin_source::{File, MAX_FILE_BYTES, TreeName, TreePath};

use crate::command::{Git, Running, records};
use crate::error::{GitError, Result};
use crate::names::Oid;
use crate::repository::Repository;

pub(crate) const FILE: u32 = 0o100_644;
pub(crate) const LINK: u32 = 0o120_000;

/// What a tree or the index holds at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Object {
    pub mode: u32,
    pub id: Oid,
}

impl Object {
    /// `None` for the zeros that stand for an absent entry.
    pub fn parse(mode: &str, id: &str) -> Option<Self> {
        Some(Self { mode: u32::from_str_radix(mode, 8).ok()?, id: Oid::parse(id)? })
    }

    pub fn is_file(&self) -> bool {
        self.mode & 0o170_000 == FILE & 0o170_000
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.mode, 0o040_000 | 0o160_000)
    }
}

/// The paths and objects that `git ls-tree -z` printed.
pub(crate) fn listed(listing: &[u8]) -> impl Iterator<Item = (&[u8], Object)> {
    records(listing).filter_map(|record| {
        let tab = record.iter().position(|&byte| byte == b'\t')?;
        let mut fields = str::from_utf8(&record[..tab]).ok()?.split(' ');
        Some((&record[tab + 1..], Object::parse(fields.next()?, fields.nth(1)?)?))
    })
}

/// Reads blobs through Git processes that last as long as it does, one for each thread that reads
/// at a time.
pub struct Blobs {
    git: Git,
    idle: Mutex<Vec<(Running, BufReader<ChildStdout>)>>,
}

impl Blobs {
    pub(crate) fn new(git: &Git) -> Self {
        Self { git: git.clone(), idle: Mutex::default() }
    }

    /// A blob, as the file of this repository that stood at `path`.
    pub fn file(&self, blob: &Oid, path: &TreePath) -> Result<Arc<File>> {
        let bytes = self.read(blob).map_err(GitError::io(format!("read an earlier {path}")))?;
        Ok(File::new(TreeName::here(), path.clone(), bytes))
    }

    pub(crate) fn read(&self, blob: &Oid) -> io::Result<Vec<u8>> {
        let idle = self.idle.lock().pop();
        let (mut running, mut output) = match idle {
            Some(reader) => reader,
            None => {
                let started = self.git.command("cat-file").arg("--batch").spawn();
                let (running, output) = started.map_err(io::Error::other)?;
                (running, BufReader::new(output))
            }
        };
        let input = running.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(format!("{blob}\n").as_bytes())?;
        // After any failure the process is out of step, and is dropped.
        let size = read_size(&mut output)?;
        if size > MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let bytes = read_content(&mut output, size)?;
        self.idle.lock().push((running, output));
        Ok(bytes)
    }

    /// Reads many blobs without waiting for each. Those above `largest` are passed over.
    pub(crate) fn read_all(
        &self,
        blobs: &[&Oid],
        largest: u64,
    ) -> io::Result<Vec<Option<Vec<u8>>>> {
        let input: String = blobs.iter().flat_map(|blob| [blob.as_str(), "\n"]).collect();
        let mut call = self.git.command("cat-file");
        let started = call.args(["--batch", "--buffer"]).input(input).stream();
        let (_running, output) = started.map_err(io::Error::other)?;
        let mut output = BufReader::with_capacity(64 << 10, output);
        let read = blobs.iter().map(|_| match read_size(&mut output)? {
            size if size <= largest => read_content(&mut output, size).map(Some),
            size => io::copy(&mut output.by_ref().take(size + 1), &mut io::sink()).map(|_| None),
        });
        read.collect()
    }
}

fn read_size(output: &mut impl BufRead) -> io::Result<u64> {
    let mut header = String::new();
    output.read_line(&mut header)?;
    let size = header.trim_end().split(' ').nth(2).and_then(|size| size.parse().ok());
    size.ok_or_else(|| io::Error::other("the repository lacks its content; run `git fsck`"))
}

fn read_content(output: &mut impl BufRead, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    output.read_exact(&mut bytes)?;
    output.read_exact(&mut [0])?;
    Ok(bytes)
}

/// Blobs and one tree to write, as a script for `git fast-import`: one process, no index, no filters.
#[derive(Default)]
pub(crate) struct Import {
    blobs: Vec<u8>,
    count: usize,
    changes: Vec<u8>,
}

/// What an [`Import`] wrote.
pub(crate) struct Imported {
    /// In the order in which they were added.
    pub blobs: Vec<Oid>,
    pub tree: Oid,
}

impl Import {
    /// Returns the blob's index in [`Imported::blobs`].
    pub fn blob(&mut self, bytes: &[u8]) -> usize {
        self.count += 1;
        self.blobs.extend(format!("blob\nmark :{}\ndata {}\n", self.count, bytes.len()).bytes());
        self.blobs.extend(bytes);
        self.blobs.extend(format!("\nget-mark :{}\n", self.count).bytes());
        self.count - 1
    }

    pub fn put_blob(&mut self, path: &[u8], mode: u32, index: usize) {
        self.change(&format!("M {mode:o} :{}", index + 1), path);
    }

    /// `None` removes the path.
    pub fn put(&mut self, path: &[u8], object: Option<&Object>) {
        match object {
            Some(Object { mode, id }) => self.change(&format!("M {mode:o} {id}"), path),
            None => self.change("D", path),
        }
    }

    fn change(&mut self, command: &str, path: &[u8]) {
        let escaped: String = path.iter().map(|byte| format!("\\{byte:03o}")).collect();
        self.changes.extend(format!("{command} \"{escaped}\"\n").bytes());
    }

    /// Writes the blobs, and the tree of `base` with the changes.
    pub fn write(self, repository: &Repository, base: &Oid) -> Result<Imported> {
        // A tree can only be built in a commit. The reset keeps its reference from being written.
        let start =
            format!("commit refs/repin/import\ncommitter <> 0 +0000\ndata 0\nfrom {base}\n");
        let end = b"ls \"\"\n\nreset refs/repin/import\n\ndone\n";
        let script = [&self.blobs[..], start.as_bytes(), &self.changes, end].concat();
        let mut call = repository.git.command("fast-import");
        // Paths are exact, even where the file system takes no notice of letter case.
        call.config("core.ignoreCase", "false").args(["--quiet", "--done"]);
        let output = call.input(script).text()?;
        let mut lines = output.lines();
        let blobs = lines.by_ref().take(self.count).map(Oid::from_output).collect::<Result<_>>()?;
        let tree = lines.next().and_then(|line| line.split(' ').nth(2)).unwrap_or_default();
        Ok(Imported { blobs, tree: Oid::from_output(tree)? })
    }
}

impl Repository {
    pub fn blobs(&self) -> Blobs {
        Blobs::new(&self.git)
    }
}
