//! Finding a repository, and what it says of itself without the network.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use repin_source::TreePath;
use secrecy::SecretString;

use crate::command::{Git, Place, records};
use crate::config::Config;
use crate::error::{GitError, Result};
use crate::names::Oid;
use crate::remote::Remote;

/// A user's checkout, or a bare clone of repin's own. Cloning is cheap.
///
/// Where the root is a folder below the work tree's top, every [`TreePath`] starts from the root.
#[derive(Clone)]
pub struct Repository {
    pub(crate) git: Git,
    /// Holds this work tree's `HEAD` and index.
    pub(crate) git_dir: PathBuf,
    /// Holds the objects and references that linked work trees share.
    pub(crate) common_dir: PathBuf,
    /// From the top to the root: empty, or ending in a slash.
    pub(crate) prefix: String,
    /// The one remote of a bare clone.
    pub(crate) origin: Option<Remote>,
    pub(crate) config: Arc<OnceLock<Config>>,
}

/// What is checked out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// `None` when `HEAD` is detached.
    pub branch: Option<String>,
    /// `None` before the branch's first commit.
    pub commit: Option<Oid>,
}

/// The remote branch that a local one follows.
#[derive(Clone, Debug)]
pub struct Upstream {
    pub remote: Remote,
    pub branch: String,
}

impl Repository {
    /// The checkout that `root` lies in, if any. Outside of one, Git need not be installed.
    pub fn discover(root: &Path) -> Result<Option<Self>> {
        let root = root.canonicalize().map_err(GitError::io(format!("open {}", root.display())))?;
        let is_top = |folder: &&Path| {
            let dot_git = folder.join(".git");
            dot_git.is_file() || dot_git.join("HEAD").exists()
        };
        let Some(top) = root.ancestors().find(is_top) else { return Ok(None) };
        let below = root.strip_prefix(top).unwrap_or(&root).iter();
        let prefix = below.map(|name| format!("{}/", name.to_string_lossy())).collect();
        let git = Git { folder: top.to_owned(), place: Place::Checkout, settings: Arc::default() };
        let dot_git = top.join(".git");
        let (git_dir, common_dir) = if dot_git.is_dir() {
            (dot_git.clone(), dot_git)
        } else {
            let folders =
                git.command("rev-parse").args(["--git-dir", "--git-common-dir"]).text()?;
            let (own, common) =
                folders.trim_end().split_once('\n').ok_or(GitError::Unexpected("its folders"))?;
            (top.join(own), top.join(common))
        };
        Ok(Some(Self { git, git_dir, common_dir, prefix, origin: None, config: Arc::default() }))
    }

    /// The work tree's top folder, or a bare clone's own.
    pub fn top(&self) -> &Path {
        &self.git.folder
    }

    /// The way from the work tree's top to the root.
    pub fn root(&self) -> TreePath {
        TreePath::new(&self.prefix).unwrap_or_default()
    }

    /// The same repository, with this folder as its root.
    pub fn with_root(self, root: &TreePath) -> Self {
        Self { prefix: if root.is_root() { String::new() } else { format!("{root}/") }, ..self }
    }

    pub fn is_bare(&self) -> bool {
        self.git.place != Place::Checkout
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.git.place == Place::Isolated
    }

    pub fn head(&self) -> Result<Head> {
        let branch = |name: &str| name.trim_end().strip_prefix("refs/heads/").map(str::to_owned);
        let both = ["HEAD", "--symbolic-full-name", "HEAD", "--"];
        let output = self.git.command("rev-parse").args(both).output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut lines = text.lines();
        if let (Some(commit), Some(name)) = (lines.next().and_then(Oid::parse), lines.next()) {
            return Ok(Head { branch: branch(name), commit: Some(commit) });
        }
        let name = self.git.command("symbolic-ref").arg("HEAD").text()?;
        Ok(Head { branch: branch(&name), commit: None })
    }

    /// The commit that a branch, tag or other revision names.
    pub fn resolve(&self, revision: &str) -> Result<Option<Oid>> {
        let mut call = self.git.command("rev-parse");
        call.args(["--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]);
        Ok(call.answer()?.and_then(|id| Oid::parse(&id)))
    }

    /// A commit counts as its own ancestor.
    pub fn is_ancestor(&self, ancestor: &Oid, descendant: &Oid) -> Result<bool> {
        let arguments = ["--is-ancestor", ancestor.as_str(), descendant.as_str()];
        Ok(ancestor == descendant
            || self.git.command("merge-base").args(arguments).answer()?.is_some())
    }

    pub fn merge_base(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let base = self.git.command("merge-base").args([one.as_str(), other.as_str()]).answer()?;
        base.map(|base| Oid::from_output(&base)).transpose()
    }

    /// The files and folders that Git ignores. A tracked file is never among them, nor in one.
    pub fn ignored(&self) -> Result<Vec<TreePath>> {
        let mut call = self.git.command("ls-files");
        call.args(["-z", "--others", "--ignored", "--exclude-standard", "--directory", "--"]);
        // Git fails when it is asked for a path below a folder that it ignores.
        let outermost = self.prefix.split_once('/').map(|(name, _)| format!(":(literal){name}/"));
        let listing = call.args(outermost).bytes()?;
        Ok(records(&listing)
            .filter_map(|path| self.within(path))
            .filter(|path| !path.is_root())
            .collect())
    }

    pub fn remotes(&self) -> Result<Vec<Remote>> {
        if let Some(origin) = &self.origin {
            return Ok(vec![origin.clone()]);
        }
        let config = self.config()?;
        let mut remotes: Vec<Remote> = Vec::new();
        for (name, _) in config.subjects("remote", "url") {
            if remotes.iter().all(|remote| remote.name() != name) {
                remotes.push(Remote::configured(name, config));
            }
        }
        Ok(remotes)
    }

    /// What a clone needs of this checkout's own configuration to commit, and to reach `remote`, as it does.
    pub fn own_settings(&self, remote: &Remote) -> Result<Vec<(String, SecretString)>> {
        const SHARED: [&str; 6] =
            ["commit.gpgsign", "core.sshcommand", "credential.", "gpg.", "http.", "user."];
        let push_url = format!("remote.{}.pushurl", remote.name());
        let Config(own) = Config::list(&self.git, &["--local", "--includes"])?;
        let shared = own.into_iter().filter_map(|(key, value)| {
            let is_shared = SHARED.iter().any(|start| key.starts_with(start));
            let renamed = (key == push_url).then(|| "remote.origin.pushurl".to_owned());
            // Git runs in the clone, from where a relative path leads elsewhere.
            let names_path =
                ["key", "cert", "file", "cainfo", "pushurl"].iter().any(|end| key.ends_with(end));
            let path = Some(self.top().join(&value)).filter(|path| names_path && path.exists());
            let value = path.map_or(value, |path| path.to_string_lossy().into_owned());
            Some((renamed.or(is_shared.then_some(key))?, value.into()))
        });
        Ok(shared.collect())
    }

    /// Where `branch` is fetched from and pushed to: what it tracks, or else the branch of that name on
    /// `origin` or on the only remote.
    ///
    /// A branch that tracks one of another name, as after `git switch -c topic origin/main`, is not
    /// that branch, and goes by its own name.
    pub fn upstream(&self, branch: &str) -> Result<Option<Upstream>> {
        let remotes = self.remotes()?;
        let named = |name: &str| remotes.iter().find(|remote| remote.name() == name);
        let only = remotes.first().filter(|_| remotes.len() == 1);
        let setting = |name: &str| -> Result<Option<&str>> {
            Ok(if self.is_bare() { None } else { self.config()?.get(name) })
        };
        let tracked = setting(&format!("branch.{branch}.remote"))?.and_then(named);
        let follows = matches!(setting("push.default")?, Some("upstream" | "tracking"));
        let merged =
            setting(&format!("branch.{branch}.merge"))?.filter(|_| follows && tracked.is_some());
        let branch = merged.and_then(|name| name.strip_prefix("refs/heads/")).unwrap_or(branch);
        let remote = tracked.or_else(|| named("origin")).or(only);
        Ok(remote.map(|remote| Upstream { remote: remote.clone(), branch: branch.to_owned() }))
    }

    /// The remote's default branch as the clone last learnt it.
    pub fn known_default_branch(&self, remote: &Remote) -> Result<Option<String>> {
        let tracking = remote.tracking("");
        let mut call = self.git.command("symbolic-ref");
        let target = call.args(["--quiet", &remote.tracking("HEAD")]).answer()?;
        Ok(target.and_then(|target| target.strip_prefix(&tracking).map(str::to_owned)))
    }

    pub(crate) fn config(&self) -> Result<&Config> {
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let config = Config::read(&self.git)?;
        Ok(self.config.get_or_init(|| config))
    }

    /// One of Git's paths as a path from the root, if it lies there.
    pub(crate) fn within(&self, path: &[u8]) -> Option<TreePath> {
        let path = String::from_utf8_lossy(path.strip_prefix(self.prefix.as_bytes())?);
        // A hand-made tree can hold names such as `..`, which no checkout would.
        TreePath::new(&path).filter(|clean| clean.as_str() == path.trim_end_matches('/'))
    }

    /// A path from the root as Git knows it.
    pub(crate) fn locate(&self, path: &TreePath) -> Vec<u8> {
        [self.prefix.as_bytes(), path.as_str().as_bytes()].concat()
    }
}
