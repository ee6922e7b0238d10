//! All that one login has learnt. Nothing here is shared with another.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use parking_lot::Mutex;
use repin_policy::{Answer, Digest, ScanError, ScanErrorKind};
use secrecy::SecretString;
use tokio::sync::Semaphore;

use super::auth::Challenge;
use super::image::{Config, Outline};
use super::mirror::Address;
use crate::cache::Cache;
use crate::credentials::{Ambient, Clouds, Found, certs_d};
use crate::http::{self, Http};
use crate::{Environment, Login, Provider};

/// What belongs to the process, and to no login.
pub(super) struct Surroundings {
    pub http: Http,
    pub environment: Environment,
    pub clouds: Clouds,
}

pub(super) enum Identity {
    Ambient(Ambient),
    Login(Login),
}

pub(super) struct Session {
    pub name: Arc<str>,
    identity: Identity,
    http: Http,
    surroundings: Arc<Surroundings>,
    hosts: Mutex<HashMap<Address, Arc<Host>>>,
}

/// One registry, as one login knows it. The caches' keys start with a repository's name.
pub(super) struct Host {
    pub address: Address,
    pub http: Http,
    /// Needs wait here and not for a connection, so that no token grows old in a queue.
    pub turns: Semaphore,
    /// Held by the first request, so that the others can start with what it learns.
    pub greeting: tokio::sync::Mutex<()>,
    pub contact: Mutex<Contact>,
    /// It lists all tags at once, whatever is asked.
    pub unpaged: AtomicBool,
    /// Its lists carry Google's table of upload times.
    pub lists_uploads: AtomicBool,
    /// By realm too.
    pub tokens: Cache<(String, String), SecretString, http::Error>,
    pub outlines: Cache<(String, Digest), Arc<Outline>, ScanError>,
    pub configs: Cache<(String, Digest), Arc<Config>, ScanError>,
    /// By tag too.
    pub pushes: Cache<(String, String, Digest), Option<Timestamp>, ScanError>,
    /// By key too.
    pub signatures: Cache<(String, Digest, Arc<str>), bool, ScanError>,
}

#[derive(Clone, Default)]
pub(super) struct Contact {
    pub greeted: bool,
    /// The scheme that last worked.
    pub scheme: Option<&'static str>,
    pub challenge: Option<Arc<Challenge>>,
}

impl Session {
    pub fn new(name: Arc<str>, identity: Identity, http: Http, around: Arc<Surroundings>) -> Self {
        Self { name, identity, http, surroundings: around, hosts: Mutex::default() }
    }

    pub fn is_ambient(&self) -> bool {
        matches!(self.identity, Identity::Ambient(_))
    }

    pub fn host(&self, address: Address) -> Answer<Arc<Host>> {
        let mut hosts = self.hosts.lock();
        if let Some(host) = hosts.get(&address) {
            return Ok(host.clone());
        }
        let http = self.client(&address.host).map_err(|why| {
            ScanError::new(ScanErrorKind::Other, format!("certs.d/{}: {why}", address.host))
        })?;
        let host = Arc::new(Host {
            address: address.clone(),
            turns: Semaphore::new(http.limits().per_host.max(1)),
            http,
            greeting: Default::default(),
            contact: Default::default(),
            unpaged: Default::default(),
            lists_uploads: Default::default(),
            tokens: Default::default(),
            outlines: Default::default(),
            configs: Default::default(),
            pushes: Default::default(),
            signatures: Default::default(),
        });
        hosts.insert(address, host.clone());
        Ok(host)
    }

    fn client(&self, host: &str) -> Result<Http, String> {
        if !self.is_ambient() {
            return Ok(self.http.clone());
        }
        let transport = certs_d(host, &self.surroundings.environment)?;
        self.http.with(&transport).map_err(|error| error.to_string())
    }

    /// When ECR got an image, if this login may use the machine's AWS identity.
    pub async fn pushed_to_ecr(
        &self,
        host: &str,
        path: &str,
        digest: &Digest,
    ) -> Answer<Option<Timestamp>> {
        if matches!(&self.identity, Identity::Login(login) if login.provider != Some(Provider::Aws))
        {
            return Ok(None);
        }
        let pushed = self.surroundings.clouds.pushed(host, path, digest.as_str()).await;
        pushed.map_err(|why| ScanError::new(ScanErrorKind::Temporary, why))
    }

    /// The credential for a repository. `secure` says that the registry speaks HTTPS.
    pub async fn credential(&self, host: &str, path: &str, secure: bool) -> Found {
        let cloud = Provider::of(host).filter(|_| secure);
        let clouds = &self.surroundings.clouds;
        match &self.identity {
            Identity::Ambient(ambient) => match (ambient.find(host, path).await, cloud) {
                (Some(found), None) | (Some(found @ Found { credential: Some(_), .. }), _) => found,
                (None, None) => Found::none("Docker's configuration has none for it"),
                (failure, Some(provider)) => {
                    let found = clouds.login(provider, host).await;
                    failure.filter(|_| found.credential.is_none()).unwrap_or(found)
                }
            },
            Identity::Login(login) => match login.provider {
                None => login.find(host, path),
                Some(provider) if cloud == Some(provider) => clouds.login(provider, host).await,
                Some(provider) => Found::none(format!("it is no HTTPS registry of {provider}")),
            },
        }
    }
}
