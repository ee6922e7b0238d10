//! Flux's ImageRepository, ImagePolicy and ImageUpdateAutomation.

mod automation;
mod live;
mod login;
mod policy;
mod repository;
mod shipping;
pub mod source;
pub mod status;
mod subjects;
mod summary;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use repin_source::Diagnostic;

use self::automation::Automations;
use self::policy::Policies;
use self::repository::{Repositories, Scanned};
use crate::cluster::built_in;
use crate::{ApiError, Cluster, Core, Key, Kind, Links, Object, Selection, Store, Tasks};

const FINALIZER: &str = "finalizers.fluxcd.io";
const GROUP: &str = "image.toolkit.fluxcd.io";
const HOME: &str = "flux-system";

/// Those of the two controllers that repin stands in for.
pub const LEASES: [&str; 2] =
    ["image-reflector-controller-leader-election", "image-automation-controller-leader-election"];

/// The objects of one kind, and their tasks.
struct Served {
    store: Arc<Store>,
    tasks: Arc<Tasks>,
}

pub struct Flux {
    core: Arc<Core>,
    repositories: Served,
    policies: Served,
    automations: Served,
    sources: Arc<Store>,
    /// `None` where only one namespace is served.
    namespaces: Option<Arc<Store>>,
    /// The last scan of each ImageRepository.
    scanned: RwLock<HashMap<Key, Arc<Scanned>>>,
    repository_of_policy: Links,
    source_of_automation: Links,
    /// The Git repository that each automation has shown that it may write to.
    writers: Mutex<HashMap<Key, String>>,
}

impl Flux {
    /// The kinds, if all of their CRDs are installed.
    pub async fn discover(cluster: &Cluster) -> Result<Option<[Kind; 4]>, ApiError> {
        let mut kinds = Vec::new();
        for kind in ["ImageRepository", "ImagePolicy", "ImageUpdateAutomation"] {
            kinds.extend(cluster.discover(GROUP, kind).await?);
        }
        kinds.extend(cluster.discover("source.toolkit.fluxcd.io", "GitRepository").await?);
        Ok(kinds.try_into().ok())
    }

    /// The controller's own namespace, where nothing names one. Flux has its leases there.
    pub async fn usual_home(cluster: &Cluster) -> Result<Option<String>, ApiError> {
        match cluster.get(&namespace_kind(), &Key::new("", HOME)).await {
            Ok(found) => Ok(found.map(|_| HOME.into())),
            Err(error) if error.is(403) => Ok(Some(HOME.into())),
            Err(error) => Err(error),
        }
    }

    /// Lists the objects, and serves them from then on.
    pub async fn start(core: &Arc<Core>, [repository, policy, automation, source]: [Kind; 4]) {
        // An automation uses the policies and sources of every shard.
        let everything = Selection { labels: None, ..core.selection() };
        let watch = |kind| Store::watch(&core.cluster, kind, &everything);
        let served = |kind| Served { store: watch(kind), tasks: Arc::default() };
        let namespaces = || watch(namespace_kind());
        let flux = Self {
            core: Arc::clone(core),
            repositories: served(repository),
            policies: served(policy),
            automations: served(automation),
            sources: watch(source),
            namespaces: core.settings.all_namespaces.then(namespaces),
            scanned: RwLock::default(),
            repository_of_policy: Links::default(),
            source_of_automation: Links::default(),
            writers: Mutex::default(),
        };
        let served =
            [&flux.repositories, &flux.policies, &flux.automations].map(|served| &served.store);
        for store in served.into_iter().chain([&flux.sources]).chain(&flux.namespaces) {
            store.listed().await;
        }
        tracing::info!("serves the objects of {}", flux.repositories.store.kind.api_version);
        Arc::new(flux).serve();
    }

    fn serve(self: &Arc<Self>) {
        let Self { core, repositories, policies, automations, .. } = &**self;
        let react = |react: fn(&Self, &Key)| {
            let flux = Arc::clone(self);
            move |key: &Key| react(&flux, key)
        };
        repositories.store.on_change(react(|flux, key| {
            flux.wake_policies_of(key);
            flux.wake_automations_near(key);
        }));
        policies.store.on_change(react(Self::wake_automations_near));
        // Whether a pin is covered depends on the other automations too.
        automations.store.on_change(react(Self::wake_automations_near));
        policies.store.on_status(react(|flux, key| {
            flux.follow_other_shard(key);
            flux.automations.wake_namespace(&key.namespace);
        }));
        self.sources.on_change(react(|flux, key| {
            flux.source_of_automation
                .users(key)
                .iter()
                .for_each(|user| flux.automations.tasks.wake(user));
        }));
        if let Some(namespaces) = &self.namespaces {
            namespaces.on_change(react(|flux, key| {
                flux.policies.wake_namespace(&key.name);
                flux.automations.wake_namespace(&key.name);
            }));
        }
        if !core.settings.dry_run {
            for served in [repositories, policies, automations] {
                crate::finalizer::keep(core, &served.store, FINALIZER);
            }
        }
        repositories.tasks.start(core, &repositories.store, Repositories::new(self));
        policies.tasks.start(core, &policies.store, Policies(Arc::clone(self)));
        automations.tasks.start(core, &automations.store, Automations(Arc::clone(self)));
    }

    fn wake_policies_of(&self, repository: &Key) {
        self.repository_of_policy
            .users(repository)
            .iter()
            .for_each(|key| self.policies.tasks.wake(key));
    }

    /// Wakes the automations that usually see an object. One that sees it across namespaces finds the
    /// change at its interval.
    fn wake_automations_near(&self, key: &Key) {
        self.automations.wake_namespace(&key.namespace);
        self.automations.wake_namespace(&self.core.home);
    }

    /// The other tenants of a repository now see this one's policies, so they plan again.
    fn note_writer(&self, automation: &Key, repository: &str) {
        let mut writers = self.writers.lock();
        if writers.insert(automation.clone(), repository.into()).as_deref() != Some(repository) {
            let others = writers.iter().filter(|(key, of)| *of == repository && *key != automation);
            others.for_each(|(key, _)| self.automations.tasks.wake(key));
        }
    }

    /// Another shard's policy has news, so the automations of this one should look too.
    fn follow_other_shard(&self, policy: &Key) -> Option<usize> {
        let policy = self.policies.store.get(policy).filter(|policy| !self.core.serves(policy))?;
        let repository = self.repositories.store.get(&policy::repository_of(&policy))?;
        Some(self.core.looping.hint_images(&[repository::image_of(&repository)?]))
    }

    /// Whether an object is to be left alone: another shard's, or a deleted or suspended one.
    fn sets_aside(&self, object: &Object) -> bool {
        !self.core.serves(object) || object.is_deleted || is_suspended(object)
    }

    fn namespace(&self, name: &str) -> Option<Arc<Object>> {
        self.namespaces.as_ref()?.get(&Key::new("", name))
    }
}

impl Served {
    fn wake_namespace(&self, namespace: &str) {
        self.store.in_namespace(namespace).iter().for_each(|object| self.tasks.wake(&object.key));
    }
}

fn namespace_kind() -> Kind {
    built_in("", "Namespace", "namespaces")
}

fn is_suspended(object: &Object) -> bool {
    #[derive(serde::Deserialize)]
    struct Spec {
        suspend: bool,
    }
    object.spec::<Spec>().is_ok_and(|spec| spec.suspend)
}

/// An interval or a time-out. None is shorter than a second.
fn duration(text: &str) -> Result<Duration, repin_gosyntax::DurationError> {
    Ok(repin_gosyntax::parse_duration(text)?.max(Duration::from_secs(1)))
}

/// A fault in a live object, which has no lines to point at.
fn in_words(diagnostic: &Diagnostic) -> String {
    with_help(&diagnostic.message, diagnostic.help.as_deref())
}

fn with_help(message: &str, help: Option<&str>) -> String {
    help.map_or_else(|| message.to_owned(), |help| format!("{message}; {help}"))
}
