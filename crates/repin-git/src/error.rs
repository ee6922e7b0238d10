//! What can go wrong with Git.

use std::io;
use std::time::Duration;

use repin_source::{TreePath, UrlError, WriteError};

pub type Result<T, E = GitError> = std::result::Result<T, E>;

/// No variant holds a password, token or key.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run {program}: {source}; install it and put it on PATH")]
    Start { program: String, source: io::Error },
    #[error("{command} failed: {message}")]
    Failed { command: String, message: String },
    #[error("{command} did not finish within {limit:?}")]
    TimedOut { command: String, limit: Duration },
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
    #[error("git printed {0} in a form that repin does not know; it needs Git 2.31 or later")]
    Unexpected(&'static str),
    #[error("{0:?} cannot name a branch or tag; `git help check-ref-format` has the rules")]
    BadName(String),
    #[error(transparent)]
    BadUrl(#[from] UrlError),
    #[error("cannot use the Git credentials: {0}")]
    BadCredentials(&'static str),
    #[error("cannot sign the commit: {0}")]
    BadKey(&'static str),
    #[error("{url} has no {reference}")]
    Missing { url: String, reference: String },
    #[error("{0} is not the file that the commit holds, so repin will not replace it")]
    Stale(TreePath),
    #[error(
        "this clone is shallow, and lacks history that repin needs; run `git fetch --unshallow`"
    )]
    Shallow,
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl GitError {
    /// For `map_err`. `action` completes "cannot …".
    pub(crate) fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }
}
