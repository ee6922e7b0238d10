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
use crate::{ApiError, Core, Key, Kind, Links, Next, Object, Selection, Store, Tasks};

const GROUP: &str = "image.toolkit.fluxcd.io";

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
    pub async fn discover(core: &Core) -> Result<Option<[Kind; 4]>, ApiError> {
        let mut kinds = Vec::new();
        for kind in ["ImageRepository", "ImagePolicy", "ImageUpdateAutomation"] {
            kinds.extend(core.cluster.discover(GROUP, kind).await?);
        }
        kinds.extend(core.cluster.discover("source.toolkit.fluxcd.io", "GitRepository").await?);
        Ok(kinds.try_into().ok())
    }

    /// Lists the objects, and serves them from then on.
    pub async fn start(core: &Arc<Core>, [repository, policy, automation, source]: [Kind; 4]) {
        // An automation uses the policies and sources of every shard.
        let everything = Selection { labels: None, ..core.selection() };
        let watch = |kind| Store::watch(&core.cluster, kind, &everything);
        let served = |kind| Served { store: watch(kind), tasks: Arc::default() };
        let namespaces = || watch(built_in("", "Namespace", "namespaces"));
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
        if core.settings.shard.is_some() {
            policies.store.on_status(react(|flux, key| _ = flux.follow_other_shard(key)));
        }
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
        repositories.tasks.start(core, &repositories.store, Repositories(Arc::clone(self)));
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

    /// Another shard's policy has news, so the automations of this one should look too.
    fn follow_other_shard(&self, policy: &Key) -> Option<usize> {
        let policy = self.policies.store.get(policy).filter(|policy| !self.core.serves(policy))?;
        let repository = self.repositories.store.get(&policy::repository_of(&policy))?;
        Some(self.core.looping.hint_images(&[repository::image_of(&repository)?]))
    }

    /// What is next for an object that is not to be reconciled: another shard's, or a deleted or suspended one.
    async fn set_aside(&self, served: &Served, object: &Object) -> Option<Next> {
        if !self.core.serves(object) {
            Some(Next::OnChange)
        } else if object.is_deleted {
            Some(status::release(&self.core, &served.store.kind, object).await)
        } else {
            is_suspended(object).then_some(Next::OnChange)
        }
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
