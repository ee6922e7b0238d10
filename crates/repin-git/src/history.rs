//! Reading history: who changed which files, in one walk for all of them.

use std::io::{BufRead, BufReader};
use std::process::ChildStdout;

use repin_source::TreePath;
use rustc_hash::FxHashMap;

use crate::authorship::{self, CommitKind, Identity};
use crate::command::Running;
use crate::error::{GitError, Result};
use crate::names::Oid;
use crate::objects::Object;
use crate::remote::Remote;
use crate::repository::Repository;

/// How many commits a shallow clone gets at first. Each later step is four times the last.
const FIRST_DEEPENING: u32 = 64;
/// Each merge made by `git pull` costs two more processes, so only the latest are looked into.
const MAX_PULLS: usize = 50;

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: Oid,
    pub parents: Vec<Oid>,
    pub author: Identity,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
    pub message: String,
    /// What it changed below the root, compared with its first parent.
    pub files: Vec<FileChange>,
    /// The kind of a commit that repin made and that nobody has amended or reworded since.
    pub untouched: Option<CommitKind>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    /// In a [`History`], the path that was asked for, whatever the file was called at the time.
    pub path: TreePath,
    /// The blob before; `None` where the commit added the file.
    pub old: Option<Oid>,
    /// The blob after; `None` where the commit removed the file.
    pub new: Option<Oid>,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// Whether this is an update by repin, Flux or Argo CD Image Updater, or a squash of some, and not
    /// a person's change. `emails` are the authors that the repository's automations name.
    pub fn is_update(&self, emails: &[&str]) -> bool {
        authorship::is_update(&self.message, &self.author, emails)
    }
}

/// One line of Git's raw diff format. Paths start from the work tree's top.
#[derive(Clone, Debug)]
pub(crate) struct Difference {
    pub path: Vec<u8>,
    /// The path before a rename.
    pub source: Option<Vec<u8>>,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

/// The fields of `-z` output, read as they come.
pub(crate) struct Fields<R>(pub R);

impl<R: BufRead> Fields<R> {
    fn bytes(&mut self) -> Result<Vec<u8>> {
        let mut field = Vec::new();
        self.0.read_until(0, &mut field).map_err(GitError::io("read the history"))?;
        field.pop_if(|end| *end == 0).map(|_| field).ok_or(GitError::Unexpected("the history"))
    }

    fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy_owned(self.bytes()?))
    }

    fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.0.fill_buf().map_err(GitError::io("read the history"))?.first().copied())
    }

    /// The raw lines that come next: `:MODE MODE ID ID STATUS`, then one path or two.
    pub fn differences(&mut self) -> Result<Vec<Difference>> {
        let mut differences = Vec::new();
        while matches!(self.peek()?, Some(b'\n' | b':')) {
            let line = self.text()?;
            let fields: Vec<&str> = line.trim_start_matches(['\n', ':']).split(' ').collect();
            let [old_mode, new_mode, old, new, status] = fields[..] else {
                return Err(GitError::Unexpected("a difference"));
            };
            let source = if status.starts_with(['R', 'C']) { Some(self.bytes()?) } else { None };
            let (old, new) = (Object::parse(old_mode, old), Object::parse(new_mode, new));
            differences.push(Difference { path: self.bytes()?, source, old, new });
        }
        Ok(differences)
    }
}

/// A running `git log`.
struct Log {
    running: Running,
    fields: Fields<BufReader<ChildStdout>>,
}

impl Log {
    fn start(repository: &Repository, arguments: &[&str]) -> Result<Self> {
        let mut call = repository.git.command("log");
        // Each of these overrules a setting that the user may have.
        call.args(["--root", "--no-abbrev", "--no-relative", "--no-color", "--no-show-signature"]);
        call.args(["--no-notes", "--encoding=UTF-8", "--diff-merges=first-parent"]);
        call.args(["--ignore-submodules=none", "--raw", "-z"]);
        call.arg("--format=%H %P%x00%an%x00%ae%x00%ct%x00%B").args(arguments).arg("--");
        let (running, output) = call.env("GIT_FLUSH", "0").stream()?;
        Ok(Self { running, fields: Fields(BufReader::with_capacity(64 << 10, output)) })
    }

    /// The next commit, still without its `files`.
    fn next(&mut self) -> Result<Option<(Commit, Vec<Difference>)>> {
        if self.fields.peek()?.is_none() {
            return self.running.finish()?.success().map(|_| None);
        }
        let ids = self.fields.text()?;
        let (id, parents) = ids.split_once(' ').ok_or(GitError::Unexpected("a commit"))?;
        let commit = Commit {
            id: Oid::from_output(id)?,
            parents: parents.split(' ').filter_map(Oid::parse).collect(),
            author: Identity { name: self.fields.text()?, email: self.fields.text()? },
            time: self.fields.text()?.parse().unwrap_or_default(),
            message: self.fields.text()?,
            files: Vec::new(),
            untouched: None,
        };
        Ok(Some((commit, self.fields.differences()?)))
    }
}

fn untouched(commit: &Commit, differences: &[Difference]) -> Option<CommitKind> {
    let is_sealed =
        || commit.parents.len() == 1 && authorship::is_sealed(&commit.message, differences);
    CommitKind::of(&commit.message).filter(|_| is_sealed())
}

fn file_change(path: TreePath, difference: &Difference) -> FileChange {
    let blob =
        |side: &Option<Object>| side.as_ref().filter(|o| !o.is_folder()).map(|o| o.id.clone());
    FileChange { path, old: blob(&difference.old), new: blob(&difference.new) }
}

/// The commits that changed some files, newest first along first parents. Dropping it ends the walk.
pub struct History {
    repository: Repository,
    /// `None` after the end or an error.
    log: Option<Log>,
    /// Each file's name at this point of the walk, with the paths that it was asked for by.
    followed: FxHashMap<Vec<u8>, Vec<TreePath>>,
    remote: Option<Remote>,
    deepening: u32,
    branch: Option<String>,
    pulls: usize,
}

impl History {
    /// Fetches older commits when a shallow clone runs out. Without this, the walk then ends in
    /// [`GitError::Shallow`].
    pub fn deepening_from(self, remote: Option<Remote>) -> Self {
        Self { remote, ..self }
    }

    /// Where a person pulled this branch with a merge, goes on along what they pulled: its commits,
    /// a revert among them, are the branch's own though they are not on the first parent.
    pub fn of_branch(self, branch: Option<String>) -> Self {
        Self { branch, ..self }
    }

    /// The tip that a merge by `git pull` took in.
    fn pulled<'a>(&self, commit: &'a Commit) -> Option<&'a Oid> {
        let (tip, branch) = (commit.parents.get(1)?, self.branch.as_ref()?);
        let subject = commit.subject();
        let is_pull = subject.starts_with(&format!("Merge branch '{branch}' of "))
            || subject.starts_with(&format!("Merge remote-tracking branch 'origin/{branch}'"));
        (is_pull && self.pulls < MAX_PULLS).then_some(tip)
    }

    fn advance(&mut self) -> Result<Option<Commit>> {
        let Some(mut log) = self.log.take() else { return Ok(None) };
        while let Some((mut commit, mut differences)) = log.next()? {
            // A shallow clone's oldest commit seems to have added every file.
            if commit.parents.is_empty() && self.repository.is_cut(&commit.id)? {
                self.repository.deepen(self.remote.as_ref(), &commit.id, &mut self.deepening)?;
                log = walk(&self.repository, &commit.id)?;
                continue;
            }
            if let Some(tip) = self.pulled(&commit) {
                let mut diff = self.repository.git.command("diff-tree");
                diff.args(["-r", "-z", "--find-renames", tip.as_str(), commit.id.as_str()]);
                differences = Fields(&diff.output()?.success()?[..]).differences()?;
                log = walk(&self.repository, tip)?;
                self.pulls += 1;
            }
            commit.files = self.follow(&differences);
            if !commit.files.is_empty() {
                commit.untouched = untouched(&commit, &differences);
                self.log = Some(log);
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    fn follow(&mut self, differences: &[Difference]) -> Vec<FileChange> {
        let (mut files, mut renamed) = (Vec::new(), Vec::new());
        for difference in differences {
            let Some(paths) = self.followed.get(&difference.path) else { continue };
            files.extend(paths.iter().map(|path| file_change(path.clone(), difference)));
            if let Some(source) = &difference.source {
                renamed.push((source, self.followed.remove(&difference.path).unwrap_or_default()));
            }
        }
        for (source, paths) in renamed {
            self.followed.entry(source.clone()).or_default().extend(paths);
        }
        files
    }
}

impl Iterator for History {
    type Item = Result<Commit>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

/// Git is given no paths: it would test each against every entry, and could not follow renames.
fn walk(repository: &Repository, from: &Oid) -> Result<Log> {
    Log::start(repository, &["--first-parent", "--find-renames", from.as_str()])
}

impl Repository {
    /// The history of these files up to `from`. Renames are followed, and a merge shows all that it
    /// changed on its first parent.
    pub fn history(
        &self,
        from: &Oid,
        paths: impl IntoIterator<Item = TreePath>,
    ) -> Result<History> {
        Ok(History {
            repository: self.clone(),
            log: Some(walk(self, from)?),
            followed: paths.into_iter().map(|path| (self.locate(&path), vec![path])).collect(),
            remote: None,
            deepening: FIRST_DEEPENING,
            branch: None,
            pulls: 0,
        })
    }

    /// The last `count` commits along first parents, newest first and without their `files`.
    pub fn latest(&self, tip: &Oid, count: usize) -> Result<Vec<Commit>> {
        let count = format!("--max-count={count}");
        let mut log = Log::start(self, &["--first-parent", "--no-patch", &count, tip.as_str()])?;
        std::iter::from_fn(|| log.next().transpose()).map(|next| Ok(next?.0)).collect()
    }

    /// The commits that `tip` has and `base` lacks, newest first. A shallow clone is deepened from
    /// `remote` until the two meet.
    pub fn ahead(&self, tip: &Oid, base: &Oid, remote: Option<&Remote>) -> Result<Vec<Commit>> {
        let mut deepening = FIRST_DEEPENING;
        while self.is_shallow() && self.merge_base(tip, base)?.is_none() {
            let roots = ["--max-parents=0", tip.as_str(), base.as_str()];
            let roots = self.git.command("rev-list").args(roots).text()?;
            let mut cut = None;
            for root in roots.lines().filter_map(Oid::parse) {
                cut = if self.is_cut(&root)? { Some(root) } else { cut };
            }
            let Some(cut) = cut else { break };
            self.deepen(remote, &cut, &mut deepening)?;
        }
        let mut log =
            Log::start(self, &["--no-renames", "--topo-order", &format!("{base}..{tip}")])?;
        let mut commits = Vec::new();
        while let Some((mut commit, differences)) = log.next()? {
            let change = |difference: &Difference| {
                Some(file_change(self.within(&difference.path)?, difference))
            };
            commit.files = differences.iter().filter_map(change).collect();
            commit.untouched = untouched(&commit, &differences);
            commits.push(commit);
        }
        Ok(commits)
    }

    fn is_shallow(&self) -> bool {
        self.common_dir.join("shallow").exists()
    }

    /// Whether a commit that seems to have no parent has one that the clone lacks.
    fn is_cut(&self, root: &Oid) -> Result<bool> {
        let header = || self.git.command("cat-file").args(["commit", root.as_str()]).text();
        Ok(self.is_shallow()
            && header()?.lines().nth(1).is_some_and(|line| line.starts_with("parent ")))
    }

    /// Fetches `step` commits from before `cut`, and makes the next step longer.
    fn deepen(&self, remote: Option<&Remote>, cut: &Oid, step: &mut u32) -> Result<()> {
        let (remote, deepen) = (remote.ok_or(GitError::Shallow)?, format!("--deepen={step}"));
        self.maintained(|| self.fetch_refspecs(remote, &[&deepen], &[cut.to_string()]))?;
        *step = step.saturating_mul(4).min(1 << 30);
        // The remote can be shallow too.
        self.resolve(&format!("{cut}^"))?.map(drop).ok_or(GitError::Shallow)
    }
}
