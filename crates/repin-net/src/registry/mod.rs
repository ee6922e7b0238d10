//! Answers what choosing needs to know, from OCI registries.

mod auth;
mod error;
mod image;
mod manifest;
mod mirror;
mod pushed;
mod repository;
mod session;
mod signature;
mod tags;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::RwLock;
use repin_policy::{Answer, Digest, Fact, Need, ScanError, ScanErrorKind, Subject, Time, TimeKind};

pub use self::image::Labels;
pub use self::mirror::{Mirror, MirrorError};
use self::repository::Repository;
use self::session::{Identity, Session, Surroundings};
use crate::cache::Cache;
use crate::credentials::{Ambient, Clouds};
use crate::http::{Http, Transport};
use crate::{Environment, Login, LoginError};

#[derive(Clone, Debug)]
pub struct Options {
    pub mirrors: Vec<Mirror>,
    /// Whether a subject that names no login uses Docker's files, helpers and the cloud identity.
    /// Otherwise it is anonymous.
    pub ambient: bool,
    pub environment: Environment,
    /// The client to use, with its limits.
    pub http: Http,
}

impl Default for Options {
    fn default() -> Self {
        let (environment, http) = Default::default();
        Self { mirrors: Vec::new(), ambient: true, environment, http }
    }
}

/// Every registry. It keeps connections, tokens and what digests stand for, but never a tag's meaning.
pub struct Registries {
    mirrors: Vec<Mirror>,
    surroundings: Arc<Surroundings>,
    unnamed: Arc<Session>,
    named: RwLock<HashMap<Arc<str>, Arc<Session>>>,
}

impl Registries {
    /// Reads no file and opens no connection.
    pub fn new(options: Options) -> Self {
        let Options { mirrors, ambient, environment, http } = options;
        let identity = match ambient {
            true => Identity::Ambient(Ambient::new(environment.clone())),
            false => Identity::Login(Login::default()),
        };
        let clouds = Clouds::new(http.clone(), environment.clone());
        let surroundings = Arc::new(Surroundings { http: http.clone(), environment, clouds });
        let unnamed = Arc::new(Session::new(Arc::default(), identity, http, surroundings.clone()));
        Self { mirrors, surroundings, unnamed, named: RwLock::default() }
    }

    /// Makes `name` stand for `login` in [`repin_policy::Access`], and forgets all that the name learnt
    /// before. After an error the name stands for nothing.
    pub fn set_login(&self, name: &str, login: Login) -> Result<(), LoginError> {
        let http = match (&login.provider, &login.transport) {
            (Some(_), Transport { ca: Some(_), .. }) => Err(LoginError::ProviderWithCa),
            (_, transport) => self.surroundings.http.with(transport).map_err(LoginError::from),
        };
        let http = http.inspect_err(|_| self.remove_login(name))?;
        let (name, surroundings) = (Arc::<str>::from(name), self.surroundings.clone());
        let session = Session::new(name.clone(), Identity::Login(login), http, surroundings);
        self.named.write().insert(name, Arc::new(session));
        Ok(())
    }

    pub fn remove_login(&self, name: &str) {
        self.named.write().remove(name);
    }

    /// How many requests the client has sent, counting every attempt, redirect and token.
    pub fn requests(&self) -> u64 {
        self.surroundings.http.requests()
    }

    /// One fact for each different need, in their order. `progress` is called as each arrives.
    pub async fn answer(&self, mut needs: Vec<Need>, progress: impl Fn()) -> Vec<Fact> {
        let mut seen = HashSet::new();
        needs.retain(|need| seen.insert(need.clone()));
        drop(seen);
        let round = Round::default();
        let facts = needs.into_iter().map(|need| async {
            let fact = match self.repository(need.subject()) {
                Ok(repository) => repository.in_turn(|| round.answer(&repository, need)).await,
                Err(error) => need.failed(error),
            };
            progress();
            fact
        });
        join_all(facts).await
    }

    /// What the image says of its source, in its labels and annotations.
    pub async fn labels(&self, subject: &Subject, tag: &str) -> Answer<Labels> {
        let repository = self.repository(subject)?;
        let labels = || async { repository.labels(&repository.digest(tag).await?).await };
        repository.in_turn(labels).await
    }

    fn repository(&self, subject: &Subject) -> Answer<Repository> {
        let session = match &subject.access.login {
            None => self.unnamed.clone(),
            Some(name) => self.named.read().get(name).cloned().ok_or_else(|| {
                ScanError::new(ScanErrorKind::Denied, format!("there is no login named {name}"))
            })?,
        };
        let (address, path) = mirror::locate(&self.mirrors, subject);
        Ok(Repository { host: session.host(address)?, session, path })
    }
}

/// What the needs of one call share, so that all facts about a tag are about one image.
#[derive(Default)]
struct Round {
    digests: Cache<(Subject, Arc<str>), Digest, ScanError>,
    uploads: pushed::Uploads,
}

impl Round {
    /// Longer than any round.
    const LIFE: Duration = Duration::from_hours(24);

    async fn answer(&self, repository: &Repository, need: Need) -> Fact {
        match need {
            Need::Tags(subject) => Fact::Tags(subject, repository.tags().await),
            Need::Digest(subject, tag) => {
                let digest = self.digest(repository, &subject, &tag).await;
                Fact::Digest(subject, tag, digest)
            }
            Need::Time(subject, tag) => {
                let time = Box::pin(self.time(repository, &subject, &tag)).await;
                Fact::Time(subject, tag, time)
            }
            Need::Platforms(subject, tag) => {
                let platforms = match self.digest(repository, &subject, &tag).await {
                    Ok(digest) => repository.platforms(&digest).await,
                    Err(error) => Err(error),
                };
                Fact::Platforms(subject, tag, platforms)
            }
            Need::Signature(subject, digest, key) => {
                let signed = repository.is_signed(&digest, &key).await;
                Fact::Signature(subject, digest, key, signed)
            }
        }
    }

    async fn digest(&self, at: &Repository, subject: &Subject, tag: &Arc<str>) -> Answer<Digest> {
        let fetch = || async { Ok((at.digest(tag).await?, Self::LIFE)) };
        self.digests.get((subject.clone(), tag.clone()), fetch).await
    }

    async fn time(&self, at: &Repository, of: &Subject, tag: &Arc<str>) -> Answer<Option<Time>> {
        let digest = self.digest(at, of, tag).await?;
        Ok(match at.pushed(of, tag, &digest, &self.uploads).await? {
            Some(at) => Some(Time { at, kind: TimeKind::Pushed }),
            None => at.built(&digest).await?.map(|at| Time { at, kind: TimeKind::Built }),
        })
    }
}
