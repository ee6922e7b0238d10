//! Argo CD Image Updater's `ImageUpdater` objects, and Applications with its annotations.

mod application;
mod commits;
mod job;
mod logins;
mod patch;
mod repositories;
mod routes;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use repin_plan::Severity;
use repin_run::watch::Worker;
use tokio::sync::Notify;

pub use self::commits::CommitSettings;
use self::job::Job;
use self::patch::Patcher;
use self::routes::{Load, Route, Sorted};
use self::status::Outcome;
use crate::{ApiError, Core, Key, Kind, Selection, Store};

/// That of the controller that repin stands in for.
pub const LEASE: &str = "c21b75f2.argoproj.io";
/// Where Argo CD is taken to run, if nothing names a namespace.
pub const HOME: &str = "argocd";

const FINALIZER: &str = "resources-finalizer.argocd-image-updater.argoproj.io";

/// Objects that are applied together are sorted together.
const SETTLE: Duration = Duration::from_millis(200);

/// What Image Updater's own flags say.
#[derive(Clone, Debug)]
pub struct ArgoSettings {
    /// Between two scans of an image.
    pub interval: Duration,
    /// Its `registries.conf`, which need not exist.
    pub registries: PathBuf,
    /// Argo CD's own. `None` for the controller's.
    pub namespace: Option<String>,
    /// The namespaces to serve, with an empty name for the controller's. `None` for all that it watches.
    pub watched: Option<Vec<String>>,
    pub commits: CommitSettings,
}

pub struct Argo {
    core: Arc<Core>,
    applications: Arc<Store>,
    /// `None` without Image Updater's CRD. Annotations need none.
    updaters: Option<Arc<Store>>,
    /// The namespaces to serve. `None` for all that are watched.
    watched: Option<Vec<String>>,
    namespaces: Mutex<BTreeMap<Arc<str>, Namespace>>,
    /// The namespaces in which an object has changed.
    unsorted: Mutex<BTreeSet<Arc<str>>>,
    changed: Notify,
}

#[derive(Default)]
struct Namespace {
    routes: BTreeMap<Route, Served>,
    /// As in [`Sorted`].
    faults: BTreeSet<(String, String)>,
}

/// One route at work. Dropping it ends that.
struct Served {
    job: Arc<Job>,
    runner: Runner,
    /// Of its last turn.
    outcome: Outcome,
    /// The version of the load that the turn had.
    checked: Option<u64>,
}

enum Runner {
    Git(Worker),
    Applications(Patcher),
}

impl Argo {
    /// The kinds of Applications and of `ImageUpdater`s, if Argo CD's CRDs are installed.
    pub async fn discover(core: &Core) -> Result<Option<(Kind, Option<Kind>)>, ApiError> {
        let application = core.cluster.discover("argoproj.io", "Application").await?;
        let updater =
            core.cluster.discover("argocd-image-updater.argoproj.io", "ImageUpdater").await?;
        Ok(application.map(|application| (application, updater)))
    }

    /// Serves until the process ends.
    pub async fn serve(core: Arc<Core>, (application, updater): (Kind, Option<Kind>)) {
        let named = |name: &String| if name.is_empty() { &core.home } else { name }.clone();
        let watched: Option<Vec<_>> =
            core.settings.argo.watched.as_ref().map(|names| names.iter().map(named).collect());
        let namespace = match watched.as_deref() {
            Some([one]) => Some(one.clone()),
            _ => core.selection().namespace,
        };
        // An object of another shard may claim an Application, or share its files.
        let everything = Selection { namespace, labels: None };
        let watch = |kind| Store::watch(&core.cluster, kind, &everything);
        let (applications, updaters) = (watch(application), updater.map(watch));
        let (namespaces, unsorted, changed) = Default::default();
        let argo =
            Arc::new(Self { core, applications, updaters, watched, namespaces, unsorted, changed });
        for store in std::iter::once(&argo.applications).chain(&argo.updaters) {
            store.listed().await;
            let listener = Arc::clone(&argo);
            store.on_change(move |key| listener.note(key));
            store.all().iter().for_each(|object| argo.note(&object.key));
        }
        if let Some(updaters) = argo.updaters.as_ref().filter(|_| !argo.core.settings.dry_run) {
            crate::finalizer::keep(&argo.core, updaters, FINALIZER);
        }
        loop {
            argo.changed.notified().await;
            tokio::time::sleep(SETTLE).await;
            let namespaces = std::mem::take(&mut *argo.unsorted.lock());
            for namespace in namespaces {
                argo.sort(namespace).await;
            }
        }
    }

    /// Argo CD's own namespace.
    fn home(&self) -> &str {
        self.core.settings.argo.namespace.as_deref().unwrap_or(&self.core.home)
    }

    fn note(&self, key: &Key) {
        if self.watched.as_ref().is_none_or(|all| all.iter().any(|one| **one == *key.namespace)) {
            self.unsorted.lock().insert(Arc::clone(&key.namespace));
            self.changed.notify_one();
        }
    }

    /// Starts, wakes and ends the namespace's routes.
    async fn sort(self: &Arc<Self>, namespace: Arc<str>) {
        let present = |store: &Arc<Store>| -> Vec<_> {
            store.in_namespace(&namespace).into_iter().filter(|one| !one.is_deleted).collect()
        };
        let applications = present(&self.applications);
        let updaters = self.updaters.as_ref().map_or_default(present);
        let (argo, claiming) = (Arc::clone(self), updaters.clone());
        let sorting = tokio::task::spawn_blocking(move || {
            routes::sort(&applications, &claiming, argo.home(), |one| argo.core.serves(one))
        });
        let Ok(Sorted { routes, faults }) = sorting.await else { return };
        let told = {
            let mut all = self.namespaces.lock();
            let mut old = all.remove(&namespace).unwrap_or_default();
            let routes = routes.into_iter().map(|(route, load)| {
                let served = match old.routes.remove(&route) {
                    Some(served) => served.with(load),
                    None => self.start(Job::new(self, &namespace, route.clone(), load)),
                };
                (route, served)
            });
            let new = Namespace { routes: routes.collect(), faults: faults.clone() };
            all.insert(Arc::clone(&namespace), new);
            old.faults
        };
        for updater in updaters.iter().filter(|updater| self.core.serves(updater)) {
            let own = faults.difference(&told).filter(|(name, _)| **name == *updater.key.name);
            own.for_each(|(_, text)| self.tell(updater, Severity::Error, text));
            self.publish(&updater.key, &[]).await;
        }
    }

    fn start(&self, job: Arc<Job>) -> Served {
        let runner = match job.route.git {
            Some(_) => Runner::Git(self.core.looping.spawn(&job.name(), job.task())),
            None => Runner::Applications(Patcher::spawn(Arc::clone(&job))),
        };
        Served { job, runner, outcome: Outcome::default(), checked: None }
    }
}

impl Served {
    fn with(self, load: Load) -> Self {
        if self.job.replace(load) {
            match &self.runner {
                Runner::Git(worker) => worker.force(),
                Runner::Applications(patcher) => patcher.wake(),
            }
        }
        self
    }
}
