//! What became of each branch.

use std::fmt;

use repin_git::Oid;
use repin_net::forge::PullRequest;
use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Delivered {
    pub branches: Vec<Delivery>,
    /// Why the checkout was not fast-forwarded after a push.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkout: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Delivery {
    pub branch: String,
    pub state: State,
    /// The branch's tip.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// That commit's message, if this run pushed it.
    #[serde(skip)]
    pub message: Option<String>,
    #[serde(rename = "pullRequest", skip_serializing_if = "Option::is_none")]
    pub pull: Option<Pull>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// What could not be done. One branch's failure stops no other.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pull {
    pub number: u64,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Committed,
    Pushed,
    /// The branch, and its pull request if it has one, already say what the plan says.
    Unchanged,
    /// A push branch whose updates are no longer needed was put back on its base.
    Reset,
    Opened,
    Updated,
    /// Its pull request is no longer needed.
    Closed,
    /// A person closed a pull request for these tags, so no other is opened.
    Declined,
    Failed,
}

impl From<&PullRequest> for Pull {
    fn from(pull: &PullRequest) -> Self {
        Self { number: pull.number, url: pull.url.clone() }
    }
}

impl Delivered {
    /// Whether there was something to deliver, and none of it could be.
    pub fn has_failed(&self) -> bool {
        self.has_errors() && self.branches.iter().all(|delivery| delivery.state == State::Failed)
    }

    /// Whether this run put changes on any branch.
    pub fn has_written(&self) -> bool {
        let is_written = |state| {
            matches!(state, State::Committed | State::Pushed | State::Opened | State::Updated)
        };
        self.branches.iter().any(|delivery| is_written(delivery.state))
    }

    pub fn has_errors(&self) -> bool {
        self.branches.iter().any(|delivery| !delivery.errors.is_empty())
    }
}

impl Delivery {
    pub(super) fn new(branch: &str, state: State) -> Self {
        let (commit, message, pull, notes, errors) = Default::default();
        Self { branch: branch.into(), state, commit, message, pull, notes, errors }
    }

    pub(super) fn failed(branch: &str, error: impl ToString) -> Self {
        Self { errors: vec![error.to_string()], ..Self::new(branch, State::Failed) }
    }

    pub(super) fn at(self, commit: &Oid) -> Self {
        Self { commit: Some(commit.to_string()), ..self }
    }

    pub(super) fn of(self, pull: &PullRequest) -> Self {
        Self { pull: Some(pull.into()), ..self }
    }
}

/// One line, without the notes and errors.
impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let branch = &self.branch;
        let commit = self.commit.as_deref().and_then(|id| id.get(..7)).unwrap_or_default();
        let subject = self.pull.as_ref().map_or(branch, |pull| &pull.url);
        match self.state {
            State::Committed => write!(f, "Committed {commit} to {branch}"),
            State::Pushed => write!(f, "Pushed {commit} to {branch}"),
            State::Unchanged => write!(f, "{subject} is up to date"),
            State::Reset => {
                write!(f, "Reset {branch} to its base, since its updates are no longer needed")
            }
            State::Opened => write!(f, "Opened {subject}"),
            State::Updated => write!(f, "Updated {subject}"),
            State::Closed => write!(f, "Closed {subject}, which is no longer needed"),
            State::Declined => {
                write!(f, "Not proposed again: a person closed {subject} for the same tags")
            }
            State::Failed => write!(f, "Could not deliver to {branch}"),
        }
    }
}
