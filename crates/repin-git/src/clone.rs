//! repin's own bare clones: one for each repository that it writes without a checkout, and shallow
//! ones for remote bases and sources. Any of them may be deleted at any time.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt, fs, io};

use repin_source::{RemoteUrl, Scheme, UrlError};
use sha2::{Digest, Sha256};

use crate::command::{Git, Place};
use crate::credentials::Credentials;
use crate::error::{GitError, Result};
use crate::names::{Oid, branch_ref, check_name};
use crate::remote::Remote;
use crate::repository::Repository;

/// Which commit of a remote repository to read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    /// The remote's default branch.
    Default,
    Branch(String),
    Tag(String),
    /// Whatever Git makes of it: a tag, a branch, a full name, or a commit's id or the start of one.
    Any(String),
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default branch"),
            Self::Branch(name) => write!(f, "branch {name}"),
            Self::Tag(name) => write!(f, "tag {name}"),
            Self::Any(name) => write!(f, "branch, tag or commit {name}"),
        }
    }
}

/// `$XDG_CACHE_HOME/repin`, or `~/.cache/repin`.
pub fn user_cache() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    Some(base?.join("repin"))
}

impl Repository {
    /// The bare clone of `url` under `cache`, and its remote. Nothing is fetched yet, and opening it
    /// again with other credentials is cheap.
    ///
    /// Whoever shares `cache` shares what was fetched, so each tenant needs a folder of its own.
    pub fn bare(cache: &Path, url: &RemoteUrl, credentials: Credentials) -> Result<(Self, Remote)> {
        Self::open(&cache.join("clones"), url, credentials)
    }

    /// Fetches one commit of `url`, without its history, into a clone under `cache`. A commit that is
    /// named by its whole id is fetched only once.
    pub fn cached(
        cache: &Path,
        url: &RemoteUrl,
        credentials: Credentials,
        reference: &Reference,
    ) -> Result<(Self, Oid)> {
        let (clone, remote) = Self::open(&cache.join("checkouts"), url, credentials)?;
        let commit = clone.maintained(|| clone.fetch_reference(&remote, reference))?;
        let missing =
            || GitError::Missing { url: url.to_string(), reference: reference.to_string() };
        Ok((clone, commit.ok_or_else(missing)?))
    }

    fn open(folder: &Path, url: &RemoteUrl, credentials: Credentials) -> Result<(Self, Remote)> {
        let mut url = url.clone();
        if url.scheme() == Scheme::Local {
            if credentials.isolated {
                let reason = "only a repository on the network may be used here";
                return Err(UrlError { url: url.to_string(), reason }.into());
            }
            // Git runs in the clone, from where a relative path leads elsewhere.
            if !url.without_password().starts_with("file://") {
                url = RemoteUrl::parse(
                    &absolute(Path::new(url.without_password()))?.to_string_lossy(),
                )?;
            }
        }
        let folder = absolute(&folder.join(format!("{}.git", key(&url.to_string()))))?;
        let place = if credentials.isolated { Place::Isolated } else { Place::Clone };
        let settings = credentials.settings.as_slice().into();
        let remote = Remote::origin(&url, credentials);
        let clone = Self {
            git: Git { folder: folder.clone(), place, settings },
            git_dir: folder.clone(),
            common_dir: folder,
            prefix: String::new(),
            origin: Some(remote.clone()),
            config: Arc::default(),
        };
        clone.create_if_missing()?;
        Ok((clone, remote))
    }

    fn fetch_reference(&self, remote: &Remote, reference: &Reference) -> Result<Option<Oid>> {
        let source = match reference {
            Reference::Default => "HEAD".into(),
            Reference::Branch(name) => branch_ref(name)?,
            Reference::Tag(name) => format!("refs/tags/{}", check_name(name)?),
            Reference::Any(name) => check_name(name)?.into(),
        };
        // The reference is written last, so it vouches for a whole fetch.
        let local = format!("refs/repin/{}", key(&source));
        let is_whole_id = Oid::parse(&source).is_some();
        if is_whole_id && let Some(commit) = self.resolve(&local)? {
            return Ok(Some(commit));
        }
        let Err(error) =
            self.fetch_refspecs(remote, &["--depth=1"], &[format!("+{source}:{local}")])
        else {
            return self.resolve(&local);
        };
        if matches!(error, GitError::TimedOut { .. })
            || !self.list_remote(remote, &[], &[&source])?.is_empty()
        {
            return Err(error);
        }
        if source.len() < 4 || !source.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        // No server resolves the start of an id, and some give no commit that is not a tip.
        let everything = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];
        self.fetch_refspecs(
            remote,
            &[&format!("--depth={}", i32::MAX)],
            &everything.map(String::from),
        )?;
        self.resolve(&source)
    }

    /// Runs a fetch. In a clone of repin's it has the clone to itself, and starts over with an empty
    /// one if it fails because the clone is damaged.
    pub(crate) fn maintained<T>(&self, fetch: impl Fn() -> Result<T>) -> Result<T> {
        let Some(_lock) = self.lock()? else { return fetch() };
        self.create()?;
        remove_stale_locks(&self.git_dir);
        match fetch() {
            Err(GitError::Failed { .. }) if self.is_damaged()? => {
                fs::remove_dir_all(&self.git_dir).map_err(self.cache_error())?;
                self.create()?;
                fetch()
            }
            result => result,
        }
    }

    fn is_damaged(&self) -> Result<bool> {
        let mut call = self.git.command("rev-list");
        Ok(!call
            .args(["--all", "--objects", "--quiet", "--max-count=100"])
            .output()?
            .status
            .success())
    }

    /// Keeps other threads and processes from writing a clone of repin's. The system releases the lock
    /// however its holder ends.
    pub(crate) fn lock(&self) -> Result<Option<fs::File>> {
        let Some(folder) = self.git_dir.parent().filter(|_| self.is_bare()) else {
            return Ok(None);
        };
        let lock = || {
            let mut builder = fs::DirBuilder::new();
            // The clones may be of private repositories.
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(folder)?;
            let file = fs::File::create(self.git_dir.with_extension("lock"))?;
            file.lock().map(|()| Some(file))
        };
        lock().map_err(self.cache_error())
    }

    pub(crate) fn create_if_missing(&self) -> Result<()> {
        if !self.is_bare() || self.exists() {
            return Ok(());
        }
        let _lock = self.lock()?;
        self.create()
    }

    fn exists(&self) -> bool {
        ["HEAD", "config", "objects", "refs"].iter().all(|part| self.git_dir.join(part).exists())
    }

    fn create(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        let _ = fs::remove_dir_all(&self.git_dir);
        fs::create_dir(&self.git_dir).map_err(self.cache_error())?;
        self.git.command("init").args(["--quiet", "--bare", "--template="]).bytes().map(drop)
    }

    fn cache_error(&self) -> impl FnOnce(io::Error) -> GitError {
        GitError::io(format!("use the cache {}", self.git_dir.display()))
    }
}

/// Whoever holds the clone's own lock knows that Git's were left by a process that was killed.
fn remove_stale_locks(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if path.extension().is_some_and(|extension| extension == "lock") {
            let _ = fs::remove_file(path);
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && entry.file_name() != "objects"
        {
            remove_stale_locks(&path);
        }
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(GitError::io(format!("find {}", path.display())))
}

fn key(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
