//! Which credential a registry gets, and where it came from.

mod ambient;
mod auths;
mod certs;
mod cloud;
mod helper;
mod login;

use std::sync::Arc;

use secrecy::SecretString;

pub(crate) use self::ambient::Ambient;
pub(crate) use self::certs::certs_d;
pub(crate) use self::cloud::Clouds;
pub use self::cloud::Provider;
pub use self::login::{Login, LoginError};

/// The name that Docker Hub's credentials are kept under, once its other names are folded into it.
const DOCKER_HUB: &str = "docker.io";

#[derive(Clone, Debug)]
pub(crate) enum Credential {
    Password {
        user: String,
        password: SecretString,
    },
    /// An OAuth refresh token, which the registry's token service takes in exchange.
    Identity(SecretString),
    /// A token that the registry itself takes.
    Bearer(SecretString),
}

impl Credential {
    pub fn secret(&self) -> &SecretString {
        match self {
            Self::Password { password: secret, .. }
            | Self::Identity(secret)
            | Self::Bearer(secret) => secret,
        }
    }
}

/// The outcome of looking for a credential. A source that fails gives none, since a public image needs none.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub credential: Option<Credential>,
    /// Where the credential came from, or why there is none.
    pub story: Arc<str>,
}

impl Found {
    fn some(credential: Credential, source: impl Into<Arc<str>>) -> Self {
        Self { credential: Some(credential), story: source.into() }
    }

    pub fn none(why: impl Into<Arc<str>>) -> Self {
        Self { credential: None, story: why.into() }
    }
}

/// The one spelling of a host under which credentials are compared.
fn canonical(host: &str) -> String {
    let host = host.trim_suffix(":443").to_ascii_lowercase();
    match host.as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        _ => host,
    }
}
