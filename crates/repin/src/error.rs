//! What keeps a command from running.

use repin_run::RunError;
use repin_source::Diagnostic;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] Diagnostic),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("nothing could be delivered; the output above says why")]
    Undelivered,
}

pub type Result<T = crate::Status> = std::result::Result<T, Error>;

impl Error {
    pub fn new(message: impl std::fmt::Display, help: impl std::fmt::Display) -> Self {
        Diagnostic::new(message).with_help(help).into()
    }

    pub fn into_diagnostic(self) -> Diagnostic {
        match self {
            Self::Input(diagnostic) | Self::Run(RunError::Input(diagnostic)) => diagnostic,
            other => Diagnostic::new(other),
        }
    }
}
