//! One pass of the flow: survey a tree, gather the facts, and plan.

use std::path::PathBuf;

use jiff::Timestamp;
use repin_git::{GitError, Oid};
use repin_plan::{History, NoHistory, Options, Plan, Survey};
use repin_policy::Facts;
use repin_source::{Diagnostic, Edit, Folder, TreeName, WriteError};

use crate::deliver::DeliveryError;
use crate::workspace::Commits;
use crate::{Scanner, Workspace, gather};

/// What keeps a pass from running at all. All else is a finding.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Input(#[from] Diagnostic),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Delivery(#[from] DeliveryError),
    #[error("cannot open the folder {path}: {source}")]
    NoFolder { path: PathBuf, source: std::io::Error },
    #[error(
        "{0} is not in a Git repository; run `git init`, or leave out the option that needs one"
    )]
    NotInGit(PathBuf),
    #[error("there is no branch, tag or commit `{0}` here; fetch it first")]
    NoRevision(String),
}

/// Which changes to make.
#[derive(Clone, Debug)]
pub enum Job {
    /// Those that the policies choose.
    Update,
    Set {
        images: Vec<String>,
        within: Vec<String>,
    },
    Promote {
        from: String,
        to: Vec<String>,
        images: Vec<String>,
    },
    PromoteFrom {
        revision: String,
        images: Vec<String>,
    },
}

impl Job {
    /// The word that its commit messages start with.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Update => "Update",
            Self::Set { .. } => "Set",
            Self::Promote { .. } | Self::PromoteFrom { .. } => "Promote",
        }
    }
}

pub struct Pass<'a> {
    pub workspace: &'a Workspace,
    pub scanner: &'a dyn Scanner,
    pub options: Options,
    pub job: Job,
    /// Kept from one plan to the next, so that planning again after a lost race asks no registry twice.
    pub facts: Facts,
}

pub struct Planned {
    pub survey: Survey,
    pub plan: Plan,
    /// What was planned from; `None` is the work tree.
    pub commit: Option<Oid>,
}

impl Workspace {
    /// Surveys a commit, or the work tree.
    pub fn survey(&self, commit: Option<&Oid>, options: Options) -> Result<Survey, RunError> {
        if let Some((_, survey)) = self.ahead.lock().take().filter(|(of, _)| Some(of) == commit) {
            return Ok(survey);
        }
        Ok(Survey::new(self.checkout(commit, TreeName::here())?, options)?)
    }

    /// Saves the next survey its work, if it is of this commit. Its options must be the same.
    pub(crate) fn remember(&self, commit: Oid, survey: Survey) {
        *self.ahead.lock() = Some((commit, survey));
    }

    /// Calls `read` with the history that leads to a commit, or to the work tree.
    pub fn with_history<T>(
        &self,
        survey: &Survey,
        commit: Option<&Oid>,
        read: impl FnOnce(&dyn History) -> T,
    ) -> T {
        let commits = self.repository.as_ref().zip(commit.or(self.head.commit.as_ref())).map(
            |(repository, tip)| Commits {
                repository,
                tip,
                branch: survey.branch.clone(),
                remote: self.remotes.iter().min_by_key(|remote| remote.name() != "origin"),
                authors: survey
                    .automations
                    .iter()
                    .filter_map(|automation| automation.author_email.as_deref())
                    .collect(),
                tree: Default::default(),
            },
        );
        let history = commits.as_ref().map_or(&NoHistory as &dyn History, |commits| commits);
        read(history)
    }

    /// Writes edits that were planned from the work tree.
    pub fn write(&self, edits: &[Edit]) -> Result<(), RunError> {
        Ok(Folder::new(self.root()).write(edits)?)
    }
}

impl Pass<'_> {
    /// Plans from a commit, or from the work tree.
    pub fn plan(&mut self, commit: Option<&Oid>) -> Result<Planned, RunError> {
        let (workspace, scanner) = (self.workspace, self.scanner);
        let survey = workspace.survey(commit, self.options.clone())?;
        let request = match &self.job {
            Job::Update => {
                let (mut draft, now) = (survey.draft(), Timestamp::now());
                let plan = workspace.with_history(&survey, commit, |history| {
                    gather(scanner, &mut self.facts, |facts| draft.plan(facts, history, now))
                });
                return Ok(Planned { survey, plan, commit: commit.cloned() });
            }
            Job::Set { images, within } => survey.set(images, within)?,
            Job::Promote { from, to, images } => survey.promote(from, to, images)?,
            Job::PromoteFrom { revision, images } => {
                let everything =
                    Options { paths: Vec::new(), within: Vec::new(), ..self.options.clone() };
                let other =
                    Survey::new(workspace.revision(revision, TreeName::here())?, everything);
                let other = other.map_err(|mut error| {
                    error.message = format!("on {revision}: {}", error.message);
                    error
                })?;
                survey.promote_from(&other, revision, images)?
            }
        };
        let plan = gather(scanner, &mut self.facts, |facts| request.plan(facts));
        Ok(Planned { survey, plan, commit: commit.cloned() })
    }
}
