//! A set of credentials that the caller hands over, such as from a tenant's Secrets.

use std::sync::Arc;

use secrecy::SecretString;

use super::auths::{Auths, Config};
use super::{Credential, Found, Provider};
use crate::http::{Transport, TransportError};

/// Everything that one tenant asks registries with. An empty one is anonymous.
///
/// It never falls back to the process's own credentials, and never runs a program.
#[derive(Clone, Debug, Default)]
pub struct Login {
    /// With the name of each one's source. The first that covers a repository is used.
    auths: Vec<(Arc<str>, Auths)>,
    /// Logs in with the process's cloud identity, in place of any secret.
    pub provider: Option<Provider>,
    pub transport: Transport,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoginError {
    #[error("{name} cannot be read: {why}")]
    PullSecret { name: String, why: String },
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error(
        "a cloud provider cannot be combined with a CA, whose owner could read the cloud's token"
    )]
    ProviderWithCa,
}

impl Login {
    /// Adds a `.dockerconfigjson` or `.dockercfg`. Messages call it `source`: "Secret apps/pull".
    pub fn add_pull_secret(&mut self, source: &str, json: &[u8]) -> Result<(), LoginError> {
        let config = Config::parse(json)
            .map_err(|why| LoginError::PullSecret { name: source.to_owned(), why })?;
        self.auths.push((source.into(), config.auths));
        Ok(())
    }

    /// Adds a password for one registry, which is named as in a pull secret.
    pub fn add_password(&mut self, source: &str, host: &str, user: &str, password: SecretString) {
        let mut auths = Auths::default();
        auths.insert(host, Ok(Credential::Password { user: user.to_owned(), password }));
        self.auths.push((source.into(), auths));
    }

    pub(crate) fn find(&self, host: &str, path: &str) -> Found {
        for (source, auths) in &self.auths {
            match auths.find(host, path) {
                Some(Ok(credential)) => return Found::some(credential.clone(), source.clone()),
                Some(Err(why)) => {
                    return Found::none(format!("the entry in {source} is broken: {why}"));
                }
                None => {}
            }
        }
        let sources: Vec<&str> = self.auths.iter().map(|(source, _)| &**source).collect();
        if sources.is_empty() {
            return Found::none("none were given");
        }
        Found::none(format!("no entry in {} covers {host}/{path}", sources.join(" or ")))
    }
}
