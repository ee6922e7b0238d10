//! Argo CD Image Updater's `ImageUpdater` objects, and Applications with its annotations.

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
use repin_run::watch::Worker;
use tokio::sync::Notify;

use self::job::Job;
use self::patch::Patcher;
use self::routes::Route;
use self::status::Outcome;
use crate::{ApiError, Core, Key, Kind, Object, Selection, Store};

/// That of the controller that repin stands in for.
pub const LEASE: &str = "c21b75f2.argoproj.io";

/// Objects that are applied together are sorted together.
const SETTLE: Duration = Duration::from_millis(200);

/// What Image Updater's own flags say.
#[derive(Clone, Debug)]
pub struct ArgoSettings {
    /// Between two scans of an image.
    pub interval: Duration,
    /// Its `registries.conf`, which need not exist.
    pub registries: PathBuf,
}

pub struct Argo {
    core: Arc<Core>,
    applications: Arc<Store>,
    /// `None` without Image Updater's CRD. Annotations need none.
    updaters: Option<Arc<Store>>,
    /// The routes of each namespace.
    served: Mutex<BTreeMap<Arc<str>, BTreeMap<Route, Served>>>,
    /// The namespaces in which an object has changed.
    unsorted: Mutex<BTreeSet<Arc<str>>>,
    changed: Notify,
}

/// One route at work. Dropping it ends that.
struct Served {
    job: Arc<Job>,
    runner: Runner,
    /// `None` until it has had a turn with its present objects.
    outcome: Option<Outcome>,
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
        // An object of another shard may claim an Application, or share its files.
        let everything = Selection { labels: None, ..core.selection() };
        let watch = |kind| Store::watch(&core.cluster, kind, &everything);
        let (applications, updaters) = (watch(application), updater.map(watch));
        let (served, unsorted, changed) = Default::default();
        let argo = Arc::new(Self { core, applications, updaters, served, unsorted, changed });
        for store in std::iter::once(&argo.applications).chain(&argo.updaters) {
            store.listed().await;
            let listener = Arc::clone(&argo);
            store.on_change(move |key| listener.note(key));
            store.all().iter().for_each(|object| argo.note(&object.key));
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

    fn note(&self, key: &Key) {
        self.unsorted.lock().insert(Arc::clone(&key.namespace));
        self.changed.notify_one();
    }

    /// Starts, wakes and ends the namespace's routes.
    async fn sort(self: &Arc<Self>, namespace: Arc<str>) {
        let present = |store: &Arc<Store>| {
            store
                .in_namespace(&namespace)
                .into_iter()
                .filter(|one| !one.is_deleted)
                .collect::<Vec<Arc<Object>>>()
        };
        let (applications, updaters) =
            (present(&self.applications), self.updaters.as_ref().map(present).unwrap_or_default());
        let claiming = updaters.clone();
        let Ok(mut loads) =
            tokio::task::spawn_blocking(move || routes::sort(&applications, &claiming)).await
        else {
            return;
        };
        loads.retain(|_, load| match &load.updater {
            Some(updater) => self.core.serves(updater),
            None => load.keep(|application| self.core.serves(application)),
        });
        {
            let mut all = self.served.lock();
            let mut old = all.remove(&namespace).unwrap_or_default();
            let new = loads.into_iter().map(|(route, load)| {
                let served = match old.remove(&route) {
                    Some(served) => served.with(load),
                    None => self.start(Job::new(self, &namespace, route.clone(), load)),
                };
                (route, served)
            });
            all.insert(Arc::clone(&namespace), new.collect());
        }
        for updater in updaters.iter().filter(|updater| self.core.serves(updater)) {
            self.publish(&updater.key, &[]).await;
        }
    }

    fn start(&self, job: Arc<Job>) -> Served {
        let runner = match job.route.git {
            Some(_) => Runner::Git(self.core.looping.spawn(&job.name(), job.task())),
            None => Runner::Applications(Patcher::spawn(Arc::clone(&job))),
        };
        Served { job, runner, outcome: None }
    }
}

impl Served {
    fn with(mut self, load: routes::Load) -> Self {
        if self.job.replace(load) {
            self.outcome = None;
            match &self.runner {
                Runner::Git(worker) => worker.force(),
                Runner::Applications(patcher) => patcher.wake(),
            }
        }
        self
    }
}
