//! Pull requests on GitHub, GitLab, and Gitea or Forgejo.
//!
//! Gitea's API follows GitHub's, so the two share their code, and GitLab is the one that differs.

mod api;
mod app;
mod locate;
mod merge;
mod pulls;
mod review;

use std::fmt;
use std::str::FromStr;

use secrecy::{ExposeSecret, SecretString};

use self::api::Api;
pub use self::app::GitHubApp;
pub use self::locate::Location;
pub use self::merge::MergeMethod;
pub use self::pulls::{Proposal, PullRequest};
use crate::http::{self, Http};

/// The longest body that every forge takes. GitHub's limit is the lowest, and counts characters.
pub const MAX_BODY_BYTES: usize = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForgeKind {
    GitHub,
    GitLab,
    /// Also Forgejo.
    Gitea,
}

impl FromStr for ForgeKind {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_lowercase().as_str() {
            "github" => Ok(Self::GitHub),
            "gitlab" => Ok(Self::GitLab),
            "gitea" | "forgejo" => Ok(Self::Gitea),
            _ => Err("the forges are github, gitlab, gitea and forgejo"),
        }
    }
}

impl fmt::Display for ForgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// No variant holds a token or key.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ForgeError {
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error("cannot tell which forge hosts {remote}: {why}; name it with --forge and --forge-url")]
    Unknown { remote: String, why: String },
    #[error("{0} would carry the token unencrypted; use https://")]
    PlainHttp(String),
    #[error("pull requests on {host} need a token; set {variables}")]
    NoToken { host: String, variables: String },
    #[error("{0}; check that the token is valid, and may write this repository's pull requests")]
    Denied(http::Error),
    #[error("cannot log in as the GitHub App: {0}")]
    BadAppKey(#[from] crate::jwt::BadKey),
    #[error("{0}")]
    Refused(String),
}

impl ForgeError {
    /// Whether waiting may help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Http(error) if error.is_transient())
    }

    fn status(&self) -> Option<u16> {
        match self {
            Self::Http(error) | Self::Denied(error) => error.status().map(|status| status.as_u16()),
            _ => None,
        }
    }
}

/// One repository on a forge.
pub struct Forge {
    kind: ForgeKind,
    api: Api,
}

impl Forge {
    pub fn new(http: &Http, location: &Location, token: SecretString) -> Self {
        Self { kind: location.kind, api: Api::new(http, location, token) }
    }

    /// With the login that Git uses. Either of its parts can be a token, and Gitea also takes a password.
    pub fn with_login(
        http: &Http,
        location: &Location,
        user: String,
        password: SecretString,
    ) -> Self {
        if password.expose_secret().is_empty() {
            return Self::new(http, location, user.into());
        }
        let mut forge = Self::new(http, location, password);
        forge.api.user = (location.kind == ForgeKind::Gitea).then_some(user);
        forge
    }

    pub fn kind(&self) -> ForgeKind {
        self.kind
    }
}
