//! What the Flux half and the Argo CD half share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use repin_git::Credentials;
use repin_net::http::Http;
use repin_net::{Login, LoginError};
use repin_plan::Options;
use repin_run::deliver::Shipping;
use repin_run::outside::{Host, Reach};
use repin_run::watch::{self, Loop};
use repin_source::RemoteUrl;

use crate::{Cluster, Events, Object, Selection, Settings};

pub struct Core {
    pub settings: Settings,
    pub cluster: Cluster,
    /// The controller's own namespace.
    pub home: String,
    pub events: Events,
    pub looping: Loop,
    pub http: Http,
    /// By namespace and recipe.
    logins: Mutex<HashMap<String, Weak<NamedLogin>>>,
    logins_made: AtomicU64,
}

/// A login that the registries know by its name, until the last holder drops it.
pub struct NamedLogin {
    core: Arc<Core>,
    key: String,
    name: Arc<str>,
}

impl NamedLogin {
    pub fn name(&self) -> Arc<str> {
        Arc::clone(&self.name)
    }
}

impl Drop for NamedLogin {
    fn drop(&mut self) {
        self.core.looping.scans.registries().remove_login(&self.name);
        let mut logins = self.core.logins.lock();
        if logins.get(&self.key).is_some_and(|login| login.strong_count() == 0) {
            logins.remove(&self.key);
        }
    }
}

impl Core {
    pub(crate) fn new(settings: Settings, cluster: Cluster, looping: Loop) -> Arc<Self> {
        let home = settings.namespace.as_deref().unwrap_or(cluster.default_namespace()).to_owned();
        let events = Events::start(&cluster, settings.events_addr.clone(), settings.dry_run);
        let (http, logins, logins_made) = Default::default();
        Arc::new(Self { settings, cluster, home, events, looping, http, logins, logins_made })
    }

    /// The objects that this process serves.
    pub fn selection(&self) -> Selection {
        Selection {
            namespace: (!self.settings.all_namespaces).then(|| self.home.clone()),
            labels: self.settings.shard.as_ref().map(|shard| shard.text.clone()),
        }
    }

    /// Whether the object is in this process's shard.
    pub fn serves(&self, object: &Object) -> bool {
        self.settings.shard.as_ref().is_none_or(|shard| {
            object.node().is_ok_and(|node| shard.selector.matches(node.at(&["metadata", "labels"])))
        })
    }

    /// Names a login. `recipe` stands for all that it is made of, such as its Secrets' revisions. Equal
    /// recipes share their scans within a namespace, and never beyond it.
    pub fn login(
        self: &Arc<Self>,
        namespace: &str,
        recipe: &str,
        login: Login,
    ) -> Result<Arc<NamedLogin>, LoginError> {
        let (key, mut logins) = (format!("{namespace} {recipe}"), self.logins.lock());
        if let Some(known) = logins.get(&key).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let name = format!("{namespace}#{}", self.logins_made.fetch_add(1, Ordering::Relaxed));
        self.looping.scans.registries().set_login(&name, login)?;
        let named =
            Arc::new(NamedLogin { core: Arc::clone(self), key: key.clone(), name: name.into() });
        logins.insert(key, Arc::downgrade(&named));
        Ok(named)
    }

    /// The folder that holds all that is fetched for a namespace.
    pub fn cache_of(&self, namespace: &str) -> PathBuf {
        self.settings.cache.join(namespace)
    }

    /// What a tenant's render may reach. It remembers its answers, so each pass needs a new one.
    pub fn outside(&self, namespace: &str) -> Arc<Host> {
        let (helm, cache) = (self.settings.helm, Some(self.cache_of(namespace)));
        Arc::new(Host::new(Reach {
            remote: false,
            helm,
            ambient: false,
            cache,
            ..Reach::default()
        }))
    }

    /// A worker's settings for a tenant's repository. Git gets nothing of this machine's and stops with
    /// the lease, and a render fetches nothing.
    pub fn tenant(
        &self,
        namespace: &str,
        url: RemoteUrl,
        credentials: Credentials,
        shipping: Shipping,
    ) -> watch::Settings {
        let Settings { dry_run, no_cross_namespace_refs, .. } = self.settings;
        let cache = self.cache_of(namespace);
        let fence = (!dry_run).then(|| Arc::new(self.cluster.term.clone()) as _);
        watch::Settings {
            credentials: Credentials {
                isolated: true,
                fence,
                ssh_kex_algorithms: self.settings.ssh_kex_algorithms.clone(),
                ssh_host_key_algorithms: self.settings.ssh_host_key_algorithms.clone(),
                ..credentials
            },
            options: Options {
                outside: self.outside(namespace),
                no_cross_namespace_refs,
                ..Options::default()
            },
            dry_run,
            ..watch::Settings::new(url, cache, shipping)
        }
    }
}
