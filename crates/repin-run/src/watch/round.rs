//! One round of a worker: fetch, make a pass unless nothing has moved, and tell of it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use repin_git::{Credentials, Oid, Repository};
use repin_plan::{Notice, Options, Severity, Survey};
use repin_policy::{Answer, Snapshot, Subject};
use repin_source::{Diagnostic, RemoteUrl, TreePath};

use super::board::{Place, Recent, View};
use super::lease::Lease;
use super::pause;
use super::worker::Bell;
use crate::deliver::{Delivered, Shipping, State};
use crate::{Job, Pass, Planned, RunError, Scanner, Workspace};

/// A render is trusted for no longer, since Helm may have failed for a passing reason.
const LONGEST_SKIP: Duration = Duration::from_secs(3600);
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

/// The caller's side of a worker. Its methods are called outside of any async task, and may block.
pub trait Task: Send + 'static {
    /// Asked before each round.
    fn settings(&mut self) -> Result<Settings, String>;

    fn report(&mut self, report: &Report);

    /// Called once a pass is on the board.
    fn published(&mut self) {}
}

/// Gives the store's subject for a plan's, or refuses it.
pub type Rename = Arc<dyn Fn(&Subject) -> Answer<Subject> + Send + Sync>;

#[derive(Clone)]
pub struct Settings {
    pub url: RemoteUrl,
    pub credentials: Credentials,
    /// `None` is the remote's default branch.
    pub branch: Option<String>,
    /// The folder that holds `repin.yaml` and all that is read.
    pub root: TreePath,
    /// Where the clone is kept. Each tenant needs a folder of its own.
    pub cache: PathBuf,
    pub options: Options,
    pub shipping: Shipping,
    pub dry_run: bool,
    pub interval: Duration,
    /// For each fetch and push.
    pub time_limit: Duration,
    /// Changes with less than this between them become one commit.
    pub settle: Duration,
    /// Whether the worker's interval also scans those of its subjects that have no timer.
    pub rescans: bool,
    /// Stands for all that can change a plan but the remote and the registries. With `None` no pass
    /// is skipped.
    pub version: Option<u64>,
    /// Whether the tip's render is kept between passes, which trades memory for a quicker commit.
    pub keeps_render: bool,
    pub subject: Option<Rename>,
    /// Answers in place of the registries.
    pub snapshot: Option<Arc<Snapshot>>,
}

impl Settings {
    pub fn new(url: RemoteUrl, cache: PathBuf, shipping: Shipping) -> Self {
        Self {
            url,
            credentials: Credentials::default(),
            branch: None,
            root: TreePath::root(),
            cache,
            options: Options::default(),
            shipping,
            dry_run: false,
            interval: DEFAULT_INTERVAL,
            time_limit: Duration::from_secs(600),
            settle: Duration::from_millis(10),
            rescans: true,
            version: None,
            keeps_render: false,
            subject: None,
            snapshot: None,
        }
    }
}

pub enum Report<'a> {
    /// Nothing has moved since the last pass.
    Skipped {
        tip: &'a Oid,
    },
    /// `tip` is the branch's afterwards.
    Passed {
        tip: &'a Oid,
        branch: &'a str,
        planned: &'a Planned,
        delivered: &'a Delivered,
    },
    Failed {
        error: &'a Failure,
        retry: Duration,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Settings(String),
    #[error(transparent)]
    Run(#[from] RunError),
}

/// When the next round is due.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub interval: Duration,
    pub settle: Duration,
    pub rescans: bool,
    /// After a failure.
    pub retry: Option<Duration>,
    /// When a tag that is too young comes of age.
    pub ripe: Option<Timestamp>,
}

impl Default for Timing {
    fn default() -> Self {
        let (settle, rescans, retry, ripe) = Default::default();
        Self { interval: DEFAULT_INTERVAL, settle, rescans, retry, ripe }
    }
}

/// What the last pass left.
struct Last {
    /// The remote, branch and version that it was for.
    key: (String, String, u64),
    tip: Oid,
    rendered: Instant,
    survey: Option<Survey>,
    /// Whether it has left nothing on another branch, where people and forges may act unseen.
    is_final: bool,
}

pub(super) struct Rounds {
    task: Box<dyn Task>,
    place: Place,
    lease: Arc<Lease>,
    bell: Arc<Bell>,
    timing: Timing,
    failures: u32,
    default_branch: Option<(String, String)>,
    last: Option<Last>,
    /// The findings and the dry run's changes that are in the log already.
    told: HashSet<String>,
}

impl Rounds {
    pub fn new(task: Box<dyn Task>, place: Place, lease: Arc<Lease>, bell: Arc<Bell>) -> Self {
        let (timing, failures, default_branch, last, told) = Default::default();
        Self { task, place, lease, bell, timing, failures, default_branch, last, told }
    }

    pub fn run(&mut self, is_stale: bool) -> Timing {
        let started = Instant::now();
        let settings = self.task.settings().map_err(Failure::Settings);
        let outcome = settings.and_then(|settings| Ok(self.pass(settings, is_stale)?));
        let trouble = match &outcome {
            Ok(refusal) => refusal.clone(),
            Err(error) => Some(describe(error)),
        };
        self.failures = if trouble.is_some() { self.failures.saturating_add(1) } else { 0 };
        let retry = pause(self.timing.interval, self.failures);
        self.timing.retry = trouble.as_ref().map(|_| retry);
        if let Some(error) = &trouble {
            let (name, retry) = (self.place.name(), format!("{retry:.1?}"));
            tracing::error!(name, error, retry, "the pass failed");
        }
        if let Err(error) = &outcome {
            (self.last, self.default_branch, self.timing.ripe) = (None, None, None);
            self.task.report(&Report::Failed { error, retry });
        }
        self.place.update(|card| {
            card.counts.seconds += started.elapsed().as_secs_f64();
            card.counts.failed += u64::from(trouble.is_some());
            card.checked = trouble.is_none().then(Timestamp::now).or(card.checked);
            card.error = trouble;
        });
        self.timing
    }

    fn open(&mut self, settings: &Settings) -> Result<(Workspace, String), RunError> {
        let (repository, remote) =
            Repository::bare(&settings.cache, &settings.url, settings.credentials.clone())?;
        let (remote, url) = (remote.with_time_limit(settings.time_limit), settings.url.to_string());
        let known = self.default_branch.clone().filter(|(of, _)| *of == url);
        let branch = match settings.branch.clone().or(known.map(|(_, branch)| branch)) {
            Some(branch) => branch,
            None => {
                let unnamed = Diagnostic::new(format!("{url} has no default branch"))
                    .with_help("push a first commit, or name the branch");
                let branch = repository.default_branch(&remote)?.ok_or(unnamed)?;
                self.default_branch.insert((url, branch)).1.clone()
            }
        };
        Ok((Workspace::bare(repository.with_root(&settings.root), remote, &branch), branch))
    }

    /// Returns what could not be delivered.
    fn pass(&mut self, settings: Settings, is_stale: bool) -> Result<Option<String>, RunError> {
        let Settings { interval, settle, rescans, dry_run, .. } = settings;
        self.timing = Timing { interval, settle, rescans, ..self.timing };
        self.bell.serve(settings.url.path(), settings.snapshot.is_some());
        let (workspace, branch) = self.open(&settings)?;
        let key =
            settings.version.map(|version| (settings.url.to_string(), branch.clone(), version));
        let last = self.last.take().filter(|last| {
            Some(&last.key) == key.as_ref() && last.rendered.elapsed() < LONGEST_SKIP
        });
        let lease = Arc::clone(&self.lease);
        let asker = lease.asker(settings.subject);
        let mut pass = Pass {
            workspace: &workspace,
            scanner: settings.snapshot.as_deref().map_or(&asker as &dyn Scanner, |tags| tags),
            options: Options { writes: !dry_run, ..settings.options },
            job: Job::Update,
            facts: Default::default(),
        };

        let is_ripe = self.timing.ripe.is_some_and(|at| at <= Timestamp::now());
        let may_skip = !is_stale && !is_ripe && last.as_ref().is_some_and(|last| last.is_final);
        let fetched = (may_skip || dry_run).then(|| pass.tip(&settings.shipping)).transpose()?;
        let mut rendered = Instant::now();
        if let Some(last) = last {
            if may_skip && fetched.as_ref() == Some(&last.tip) {
                self.place.update(|card| card.counts.skipped += 1);
                self.task.report(&Report::Skipped { tip: &last.tip });
                self.last = Some(last);
                return Ok(None);
            }
            if let Some(survey) = last.survey {
                rendered = last.rendered;
                workspace.remember(last.tip, survey);
            }
        }
        let (mut planned, delivered) = match fetched.filter(|_| dry_run) {
            Some(tip) => (pass.plan(Some(&tip))?, Delivered::default()),
            None => pass.push(&settings.shipping)?,
        };
        let (landed, others): (Vec<_>, Vec<_>) = (delivered.branches.iter().cloned())
            .partition(|delivery| delivery.branch == branch && delivery.state == State::Pushed);
        let landed = landed.iter().find_map(|delivery| Oid::parse(delivery.commit.as_ref()?));
        let unplanned = || RunError::NoRevision(branch.clone());
        let tip = landed.clone().or(planned.commit.clone()).ok_or_else(unplanned)?;
        self.announce(&planned, &delivered);
        let report =
            Report::Passed { tip: &tip, branch: &branch, planned: &planned, delivered: &delivered };
        self.task.report(&report);

        // The page shows what is in Git now, and the next pass starts from this render.
        if landed.is_some() {
            let notices: Vec<_> = planned.plan.findings.iter().map(Notice::from).collect();
            self.tell(&notices, None);
            drop(planned);
            rendered = Instant::now();
            planned = pass.plan(Some(&tip))?;
        }
        asker.release_others();
        let overview = planned.survey.overview(&pass.facts, Some(&planned.plan), Timestamp::now());
        self.timing.ripe = overview.ripe;
        self.tell(&overview.notices, dry_run.then_some(&planned));
        let is_final = others.is_empty() && (dry_run || planned.plan.changes.is_empty());
        let commits = Recent::read(workspace.git()?, &tip)?;
        let view = View { branch: Some(branch), overview, commits, deliveries: others };
        self.place.update(|card| {
            card.view = Some(Arc::new(view));
            card.counts.passed += u64::from(!delivered.has_errors());
        });
        self.task.published();
        let survey = settings.keeps_render.then_some(planned.survey);
        let is_final = is_final && !delivered.has_errors();
        self.last = key.map(|key| Last { key, tip, rendered, survey, is_final });

        let errors = delivered.branches.iter().flat_map(|delivery| {
            delivery.errors.iter().map(|error| format!("{}: {error}", delivery.branch))
        });
        Ok(errors.reduce(|all, error| format!("{all}\n{error}")))
    }

    fn announce(&self, planned: &Planned, delivered: &Delivered) {
        for delivery in &delivered.branches {
            if matches!(delivery.state, State::Pushed | State::Opened | State::Updated) {
                self.place
                    .update(|card| card.counts.commits += u64::from(delivery.message.is_some()));
                let (name, changes) = (self.place.name(), planned.plan.changes.len());
                tracing::info!(name, commit = delivery.commit, changes, "{delivery}");
            } else if matches!(delivery.state, State::Reset | State::Closed) {
                tracing::info!(name = self.place.name(), "{delivery}");
            }
        }
    }

    /// Logs each finding, and each update of a dry run, when it first appears.
    fn tell(&mut self, notices: &[Notice], dry_run: Option<&Planned>) {
        let (name, before) = (self.place.name(), std::mem::take(&mut self.told));
        let mut is_new = |line: String| self.told.insert(line.clone()) && !before.contains(&line);
        for Notice { code, severity, place, message, help } in notices {
            match severity {
                _ if !is_new(format!("{code} {place} {message}")) => {}
                Severity::Error => tracing::error!(name, %code, place, help, "{message}"),
                Severity::Warning => tracing::warn!(name, %code, place, help, "{message}"),
                Severity::Note => tracing::info!(name, %code, place, help, "{message}"),
            }
        }
        for update in dry_run.iter().flat_map(|planned| planned.plan.updates()) {
            let line = format!("would update {} to {}", update.image, update.to.tag);
            if is_new(line.clone()) {
                tracing::info!(name, "{line}");
            }
        }
    }
}

fn describe(failure: &Failure) -> String {
    match failure {
        Failure::Run(RunError::Input(fault)) if let Some(help) = &fault.help => {
            format!("{failure}; {help}")
        }
        _ => failure.to_string(),
    }
}
