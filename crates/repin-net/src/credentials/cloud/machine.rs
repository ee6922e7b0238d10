//! What the three clouds' logins share: the machine's variables, files and metadata service.

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;

use super::provider::Ecr;
use super::{Provider, aws, azure, google};
use crate::Environment;
use crate::cache::Cache;
use crate::credentials::{Credential, Found};
use crate::http::{self, Fault, Http, Reply, Request, Url};

/// Off the cloud, nothing answers at the metadata address; public images must not wait long for that.
const PROBE: Duration = Duration::from_secs(1);
/// When to look again after finding no identity.
const RETRY: Duration = Duration::from_secs(30);
/// A login is renewed this long before it ends.
const MARGIN: Duration = Duration::from_secs(120);

pub(crate) struct Clouds {
    machine: Machine,
    /// By host, except that one Google token serves all.
    logins: Cache<String, Found, Infallible>,
    /// By region.
    aws_keys: Cache<String, Option<aws::Keys>, String>,
}

impl Clouds {
    pub fn new(http: Http, environment: Environment) -> Self {
        Self {
            machine: Machine { http, environment },
            logins: Cache::default(),
            aws_keys: Cache::default(),
        }
    }

    pub async fn login(&self, provider: Provider, host: &str) -> Found {
        let fetch = || async {
            let login = match provider {
                Provider::Aws => aws::login(&self.machine, host).await,
                Provider::Azure => azure::login(&self.machine, host).await,
                Provider::Gcp => google::login(&self.machine).await,
            };
            Ok(match login {
                Ok(Granted { credential, source, life }) => {
                    let source = format!("the {provider} identity ({source})");
                    (Found::some(credential, source), life.saturating_sub(MARGIN).max(life / 2))
                }
                Err(Failure::Absent) => {
                    (Found::none(format!("no {provider} identity was found")), RETRY)
                }
                Err(why) => (Found::none(format!("the {provider} login failed: {why}")), RETRY),
            })
        };
        let key = if provider == Provider::Gcp { "" } else { host };
        let Ok(found) = self.logins.get(key.to_owned(), fetch).await;
        found
    }

    /// When ECR got an image. `None` where no identity may ask; an outage is an error.
    pub async fn pushed(
        &self,
        host: &str,
        path: &str,
        digest: &str,
    ) -> Result<Option<Timestamp>, String> {
        let Some(at) = Ecr::parse(host) else { return Ok(None) };
        let fetch = || async {
            let keys = aws::keys(&self.machine, &at).await.map(|(keys, _)| Some(keys));
            Ok((keys.or_else(Failure::if_lasting)?, RETRY))
        };
        let Some(keys) = self.aws_keys.get(at.region.to_owned(), fetch).await? else {
            return Ok(None);
        };
        aws::pushed(&self.machine, (&keys, &at), path, digest).await.or_else(Failure::if_lasting)
    }
}

pub(super) struct Granted {
    pub credential: Credential,
    /// The kind of identity, for messages.
    pub source: &'static str,
    pub life: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("there is no identity")]
    Absent,
    #[error(transparent)]
    Http(#[from] http::Error),
    #[error("a configured address is no URL: {0}")]
    Url(#[from] url::ParseError),
    #[error("{0}")]
    Setting(String),
    #[error("the cloud's API asks for fewer requests")]
    Throttled,
}

impl Failure {
    /// Takes a failure that will not pass as the answer "none".
    fn if_lasting<T>(self) -> Result<Option<T>, String> {
        match &self {
            Self::Http(error) if error.is_transient() => Err(self.to_string()),
            Self::Throttled => Err(self.to_string()),
            _ => Ok(None),
        }
    }
}

/// An OAuth 2 token reply.
#[derive(Deserialize)]
pub(super) struct Token {
    pub access_token: SecretString,
    #[serde(default)]
    expires_in: Value,
}

impl Token {
    pub fn life(&self) -> Duration {
        Duration::from_secs(self.expires_in.as_u64().unwrap_or(600).min(3600))
    }
}

pub(super) struct Machine {
    http: Http,
    pub environment: Environment,
}

impl Machine {
    pub fn var(&self, name: &str) -> Option<String> {
        self.environment.text(name)
    }

    pub async fn fetch(&self, request: Request) -> Result<Reply, Failure> {
        Ok(self.send(request).await?.success()?)
    }

    pub async fn send(&self, request: Request) -> Result<Reply, Failure> {
        Ok(self.http.send(request.repeatable().max_size(1 << 20)).await?)
    }

    /// The first request to a metadata service, which may not be there at all.
    pub async fn probe(&self, request: Request) -> Result<Reply, Failure> {
        match self.http.send(request.direct().single().patience(PROBE).max_size(1 << 20)).await {
            Err(error)
                if !matches!(error.fault, Fault::Status { .. } | Fault::Throttled { .. }) =>
            {
                Err(Failure::Absent)
            }
            other => Ok(other?),
        }
    }
}

/// `path` under a configured address.
pub(super) fn under(base: &str, path: &str) -> Result<Url, Failure> {
    Ok(Url::parse(&format!("{}/{path}", base.trim_end_matches('/')))?)
}

/// A file that holds a secret, without its line end.
pub(super) fn read(path: impl AsRef<Path>) -> Result<SecretString, Failure> {
    let path = path.as_ref();
    let text = std::fs::read_to_string(path)
        .map_err(|error| Failure::Setting(format!("{} cannot be read: {error}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').trim().into())
}
