//! The repository that a pass works on: a folder, a checkout or a bare clone.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use repin_fleet::Checkout;
use repin_git::{GitError, Head, Oid, Remote, Repository};
use repin_plan::{CONFIG_FILE, Code, Finding, History, Revision, Severity, Survey};
use repin_source::{Diagnostic, File, Folder, Tree, TreeName, TreePath};

use crate::RunError;

pub struct Workspace {
    root: PathBuf,
    /// `None` for a folder that is not in Git.
    pub repository: Option<Repository>,
    pub head: Head,
    pub remotes: Vec<Remote>,
    /// A survey of a commit that was made ahead of need.
    pub(crate) ahead: Mutex<Option<(Oid, Survey)>>,
}

impl Workspace {
    /// The nearest folder from `start` upward that has `repin.yaml` or `.git`.
    pub fn root_above(start: &Path) -> Option<&Path> {
        start
            .ancestors()
            .find(|folder| folder.join(CONFIG_FILE).exists() || folder.join(".git").exists())
    }

    pub fn open(root: &Path) -> Result<Self, RunError> {
        let root = root
            .canonicalize()
            .and_then(|root| root.read_dir().map(|_| root))
            .map_err(|source| RunError::NoFolder { path: root.into(), source })?;
        let repository = Repository::discover(&root)?;
        let (head, remotes) = match &repository {
            Some(repository) => rayon::join(|| repository.head(), || repository.remotes()),
            None => (Ok(Head { branch: None, commit: None }), Ok(Vec::new())),
        };
        Ok(Self { root, repository, head: head?, remotes: remotes?, ahead: Mutex::default() })
    }

    /// A bare clone, whose plans are all for commits of `branch`.
    pub fn bare(repository: Repository, remote: Remote, branch: &str) -> Self {
        let head = Head { branch: Some(branch.into()), commit: None };
        Self {
            root: repository.top().into(),
            repository: Some(repository),
            head,
            remotes: vec![remote],
            ahead: Mutex::default(),
        }
    }

    /// Another checkout to read, from `DIR` or `DIR@REV`.
    pub fn other(written: &str) -> Result<Checkout, RunError> {
        match Self::open_other(written)? {
            (workspace, Some(revision)) => workspace.revision(revision, TreeName::other(written)),
            (workspace, None) => workspace.checkout(None, TreeName::other(written)),
        }
    }

    fn open_other(written: &str) -> Result<(Self, Option<&str>), RunError> {
        let at_revision =
            written.match_indices('@').map(|(at, _)| (&written[..at], &written[at + 1..]));
        let split = at_revision
            .filter(|_| !Path::new(written).is_dir())
            .find(|(folder, _)| Path::new(folder).is_dir());
        let (folder, revision) =
            split.map_or((written, None), |(folder, revision)| (folder, Some(revision)));
        Ok((Self::open(Path::new(folder))?, revision))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The repository, for what cannot be done without Git.
    pub fn git(&self) -> Result<&Repository, RunError> {
        self.repository.as_ref().ok_or_else(|| RunError::NotInGit(self.root.clone()))
    }

    /// The files of a commit, or those of the work tree that Git does not ignore.
    pub fn checkout(&self, commit: Option<&Oid>, name: TreeName) -> Result<Checkout, RunError> {
        let tree = match commit {
            Some(commit) => self.git()?.tree(commit, name)?,
            None => {
                let ignored = self.repository.as_ref().map(Repository::ignored).transpose()?;
                Tree::new(name, Folder::new(&self.root).hiding(ignored.unwrap_or_default()))
            }
        };
        Ok(Checkout {
            tree,
            remotes: self.remotes.iter().flat_map(Remote::urls).cloned().collect(),
            branch: self.head.branch.clone(),
        })
    }

    /// Warns of an edit to the checkout's `repin.yaml` that a plan from `commit` does not see.
    pub fn unseen_config(&self, commit: &Oid) -> Result<Option<Finding>, RunError> {
        let (git, path) = (self.git()?, TreePath::root().child(CONFIG_FILE));
        let Ok(own) = Tree::new(TreeName::here(), Folder::new(&self.root)).read(&path) else {
            return Ok(None);
        };
        let has_it = |commit: &Oid| -> Result<bool, GitError> {
            let theirs = git.tree(commit, TreeName::here())?.read(&path);
            Ok(theirs.is_ok_and(|theirs| theirs.text().lines().eq(own.text().lines())))
        };
        if has_it(commit)? {
            return Ok(None);
        }
        // A checkout that is merely behind has no edit of its own.
        if let Some(head) = &self.head.commit
            && let Some(base) = git.merge_base(head, commit)?
            && has_it(&base)?
        {
            return Ok(None);
        }
        let message = "this run goes by the commit that it plans from, which lacks your edit here";
        let diagnostic = Diagnostic::new(message)
            .at(own.span(0..0))
            .with_help(format!("commit {CONFIG_FILE}, and push it before --push or --pr"));
        Ok(Some(Finding { severity: Severity::Warning, ..Code::PassedOver.of(diagnostic) }))
    }

    /// The files of a branch, tag or commit. A branch that was never checked out is found on a remote.
    pub fn revision(&self, revision: &str, name: TreeName) -> Result<Checkout, RunError> {
        let tracking = self.remotes.iter().map(|remote| format!("{}/{revision}", remote.name()));
        let mut found = std::iter::once(revision.to_owned())
            .chain(tracking)
            .filter_map(|name| self.git().and_then(|git| Ok(git.resolve(&name)?)).transpose());
        let commit = found.next().ok_or_else(|| RunError::NoRevision(revision.into()))??;
        let local = self
            .remotes
            .iter()
            .find_map(|remote| revision.strip_prefix(remote.name())?.strip_prefix('/'));
        Ok(Checkout {
            branch: Some(local.unwrap_or(revision).into()),
            ..self.checkout(Some(&commit), name)?
        })
    }
}

/// A repository's commits, as the planner asks for them.
pub(crate) struct Commits<'a> {
    pub repository: &'a Repository,
    pub tip: &'a Oid,
    pub branch: Option<String>,
    /// Where a shallow clone gets more.
    pub remote: Option<&'a Remote>,
    /// The authors of the repository's automations.
    pub authors: Vec<&'a str>,
    pub tree: OnceLock<Option<Tree>>,
}

impl History for Commits<'_> {
    fn walk(
        &self,
        paths: &[TreePath],
        visit: &mut dyn FnMut(&Revision) -> ControlFlow<()>,
    ) -> Result<(), String> {
        let explain = |error: GitError| error.to_string();
        let history = self.repository.history(self.tip, paths.iter().cloned()).map_err(explain)?;
        let blobs = self.repository.blobs();
        for commit in history.deepening_from(self.remote.cloned()).of_branch(self.branch.clone()) {
            let commit = commit.map_err(explain)?;
            let before = |index: usize| {
                let file = &commit.files[index];
                file.old
                    .as_ref()
                    .map(|blob| blobs.file(blob, &file.path))
                    .transpose()
                    .map_err(explain)
            };
            let tree = OnceLock::new();
            let open = || self.repository.tree(commit.parents.first()?, TreeName::here()).ok();
            let name = format!("{:.7} (\"{}\")", commit.id.as_str(), commit.subject());
            let paths = commit.files.iter().map(|file| &file.path).collect();
            if visit(&Revision {
                name,
                time: commit.time,
                is_update: commit.is_update(&self.authors),
                paths,
                before: &before,
                tree_before: &|| tree.get_or_init(open).clone(),
            })
            .is_break()
            {
                break;
            }
        }
        Ok(())
    }

    fn committed(&self, path: &TreePath) -> Option<Arc<File>> {
        self.tree
            .get_or_init(|| self.repository.tree(self.tip, TreeName::here()).ok())
            .as_ref()?
            .read(path)
            .ok()
    }

    fn elsewhere(&self, file: &File, time: i64) -> Option<Arc<File>> {
        // A checkout's tree is named as it was written for `--with`.
        let written = file.tree().qualify(&TreePath::root());
        let (workspace, revision) = Workspace::open_other(&written).ok()?;
        let repository = workspace.repository?;
        let tip = repository.resolve(revision.unwrap_or("HEAD")).ok()??;
        let mut commits =
            repository.history(&tip, [file.path().clone()]).ok()?.map_while(Result::ok);
        let blob = commits.find(|commit| commit.time <= time)?.files.pop()?.new?;
        repository.blobs().file(&blob, file.path()).ok()
    }
}
