//! Write-back to the Applications themselves. Each is planned as a file, so the proof is the same as for Git.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use repin_plan::{NoHistory, Options, Plan, Survey};
use repin_policy::{Fact, Facts, Need, Subject};
use repin_run::watch::Watch;
use repin_run::{Scanner, gather};
use repin_source::{Edit, Text, TreeName};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::job::{Job, Turn};
use super::logins::Logins;
use super::repositories::Keyring;
use super::routes::file_of;
use super::status::{Outcome, updates};
use crate::Object;

/// After a write that was refused, or that met a newer Application.
const RETRY: Duration = Duration::from_secs(5);

/// Dropping it ends the work.
pub struct Patcher {
    bell: Arc<Notify>,
    task: JoinHandle<()>,
}

impl Patcher {
    pub fn spawn(job: Arc<Job>) -> Self {
        let bell = Arc::new(Notify::new());
        let own = Arc::clone(&bell);
        let task = tokio::spawn(async move {
            let (mut keyring, mut _watching) = (Keyring::default(), None);
            let interval = job.argo.core.settings.argo.interval;
            loop {
                let wait = match job.turn(&mut keyring).await {
                    Ok(turn) => {
                        let (logins, bell) = (Arc::clone(&turn.logins), Arc::clone(&own));
                        let asker = Arc::new(Asker {
                            job: Arc::clone(&job),
                            logins,
                            bell,
                            runtime: Handle::current(),
                            watches: Mutex::default(),
                        });
                        let is_done = run(&job, turn, Arc::clone(&asker)).await;
                        _watching = Some(asker);
                        if is_done { interval } else { RETRY }
                    }
                    Err(why) => {
                        job.conclude(Some(Outcome::failed(why)), &[]).await;
                        RETRY
                    }
                };
                let _ = tokio::time::timeout(wait.min(interval), own.notified()).await;
            }
        });
        Self { bell, task }
    }

    pub fn wake(&self) {
        self.bell.notify_one();
    }
}

impl Drop for Patcher {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Returns whether all that was planned is written.
async fn run(job: &Job, Turn { load, options, .. }: Turn, asker: Arc<Asker>) -> bool {
    let within = load.applications.keys().map(|name| format!("{}/{name}", job.namespace)).collect();
    let (here, options) =
        (load.checkout(TreeName::here()), Options { applications: Some(0), within, ..options });
    let planning = tokio::task::spawn_blocking(move || {
        let survey = Survey::new(here, options).map_err(|error| error.to_string())?;
        let (mut draft, now) = (survey.draft(), Timestamp::now());
        let plan =
            gather(&*asker, &mut Facts::default(), |facts| draft.plan(facts, &NoHistory, now));
        Ok::<(Outcome, Plan), String>((Outcome::of(&survey, &plan), plan))
    });
    let (mut outcome, plan) = match planning.await.map_err(|error| error.to_string()).flatten() {
        Ok(planned) => planned,
        Err(why) => {
            job.conclude(Some(Outcome::failed(why)), &[]).await;
            return false;
        }
    };
    let edits: HashMap<&str, &Edit> =
        plan.edits.iter().map(|edit| (edit.new.path().as_str(), edit)).collect();
    let (mut made, mut is_done) = (updates(plan.updates()), true);
    for (name, application) in &load.applications {
        let Some(edit) = edits.get(file_of(application).as_str()) else { continue };
        match write(job, application, edit).await {
            Ok(true) => continue,
            Ok(false) => is_done &= job.argo.core.settings.dry_run,
            Err(why) => {
                outcome.fail(Some(name), format!("cannot change the Application {name}: {why}"));
                is_done = false;
            }
        }
        made.retain(|update| update.application != **name);
    }
    job.conclude(Some(outcome), &made).await;
    is_done
}

/// Changes only the sources. Returns false where the Application is no longer the one that was planned for.
async fn write(job: &Job, planned: &Object, edit: &Edit) -> Result<bool, String> {
    let (core, store) = (&job.argo.core, &job.argo.applications);
    let json =
        repin_yaml::parse_one(&Text::of(&edit.new)).and_then(|node| repin_yaml::to_json(&node));
    let new: Value = serde_json::from_str(&json.map_err(|error| error.to_string())?)
        .map_err(|error| error.to_string())?;
    let old = planned.value();
    let changed = new["spec"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| old["spec"][key] != **value);
    let spec: Value = changed.map(|(key, value)| (key.clone(), value.clone())).collect();
    if core.settings.dry_run {
        let (namespace, name) = (&*planned.key.namespace, &*planned.key.name);
        tracing::warn!(
            controllerKind = "Application",
            namespace,
            name,
            "dry run: would change its images"
        );
        return Ok(false);
    }
    // Argo CD writes the status all the time, so the version to build on is the latest.
    let Some(now) = store.get(&planned.key).filter(|now| now.asks_the_same(planned)) else {
        return Ok(false);
    };
    match core.cluster.patch(&store.kind, &now, json!({"spec": spec})).await {
        Ok(_) => Ok(true),
        Err(error) if error.is(409) || error.is(404) => Ok(false),
        Err(error) => Err(error.to_string()),
    }
}

/// Answers one turn's plan, and has its images scanned until it is dropped.
struct Asker {
    job: Arc<Job>,
    logins: Arc<Logins>,
    bell: Arc<Notify>,
    runtime: Handle,
    watches: Mutex<HashMap<Subject, Watch>>,
}

impl Scanner for Asker {
    fn answer(&self, needs: Vec<Need>) -> Vec<Fact> {
        let core = &self.job.argo.core;
        let each = needs.into_iter().map(async |need| {
            let asked = need.subject().clone();
            let real = match self.logins.rename(&asked) {
                Ok(real) => real,
                Err(error) => return vec![need.failed(error)],
            };
            self.watches.lock().entry(real.clone()).or_insert_with(|| {
                let bell = Arc::clone(&self.bell);
                let on_scan = move |has_changed: bool| _ = has_changed.then(|| bell.notify_one());
                core.looping.scans.watch(real.clone(), Some(core.settings.argo.interval), on_scan)
            });
            let facts = core.looping.scans.answer(vec![need.about(real)]).await;
            facts.into_iter().map(|fact| fact.about(asked.clone())).collect()
        });
        self.runtime.block_on(futures::future::join_all(each)).into_iter().flatten().collect()
    }
}
