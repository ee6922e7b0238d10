//! Write-back to the Applications themselves. Each is planned as a file, so the proof is the same as for Git.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use repin_plan::{Code, NoHistory, Options, Plan, Survey};
use repin_policy::{Fact, Facts, Need, Subject};
use repin_run::watch::{Place, View, Watch};
use repin_run::{Scanner, gather};
use repin_source::{Diagnostic, Edit, Text, TreeName};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::application::Application;
use super::job::{Job, Turn};
use super::logins::Logins;
use super::repositories::Keyring;
use super::routes::Load;
use super::status::{Moved, Outcome, updates};
use crate::Object;

/// After a write, whether it was made, was refused or met a newer Application.
const RETRY: Duration = Duration::from_secs(5);

/// Dropping it ends the work.
pub struct Patcher {
    bell: Arc<Notify>,
    task: JoinHandle<()>,
}

impl Patcher {
    pub fn spawn(job: Arc<Job>) -> Self {
        let bell = Arc::new(Notify::new());
        let place = job.argo.core.looping.board.place(&job.name());
        let (keyring, written) = Default::default();
        let turns = Turns { job, bell: Arc::clone(&bell), place, keyring, written, _asker: None };
        let task = tokio::spawn(turns.repeat());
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

/// What lasts from one turn to the next.
struct Turns {
    job: Arc<Job>,
    bell: Arc<Notify>,
    place: Place,
    keyring: Keyring,
    /// What was written to each Application within the last interval.
    written: HashMap<Arc<str>, Written>,
    /// Of the last turn, so that its images go on being scanned.
    _asker: Option<Arc<Asker>>,
}

struct Written {
    spec: Value,
    generation: i64,
    at: Instant,
}

enum Write {
    Done,
    /// The Application is no longer the one that was planned for.
    Stale,
    /// The same was written a moment ago, and is gone again.
    Undone,
}

impl Turns {
    async fn repeat(mut self) {
        let interval = self.job.argo.core.settings.argo.interval;
        loop {
            let (load, started) = (self.job.load(), Instant::now());
            self.written.retain(|_, last| last.at.elapsed() < interval);
            let (outcome, moved, is_done, error) = match self.plan(&load).await {
                Ok((mut outcome, plan)) => {
                    let (moved, is_done) = self.write_all(&load, &plan, &mut outcome).await;
                    (outcome, moved, is_done, None)
                }
                Err(why) => (Outcome::failed(&why), Vec::new(), false, Some(why)),
            };
            self.place.update(|card| {
                card.counts.seconds += started.elapsed().as_secs_f64();
                card.counts.passed += u64::from(error.is_none());
                card.counts.failed += u64::from(error.is_some());
                card.checked = error.is_none().then(Timestamp::now).or(card.checked);
                card.error = error;
            });
            self.job.conclude(&load, Some(outcome), &moved).await;
            let wait = if is_done { interval } else { RETRY.min(interval) };
            let _ = tokio::time::timeout(wait, self.bell.notified()).await;
        }
    }

    async fn plan(&mut self, load: &Load) -> Result<(Outcome, Plan), String> {
        let Turn { options, logins, .. } = self.job.turn(load, &mut self.keyring).await?;
        let asker = Arc::new(Asker {
            job: Arc::clone(&self.job),
            logins,
            bell: Arc::clone(&self.bell),
            runtime: Handle::current(),
            watches: Mutex::default(),
        });
        let (here, own) = (load.checkout(TreeName::here()), Arc::clone(&asker));
        let planning = tokio::task::spawn_blocking(move || {
            let survey = Survey::new(here, Options { applications: Some(0), ..options })?;
            let (mut draft, mut facts, now) = (survey.draft(), Facts::default(), Timestamp::now());
            let mut plan = gather(&*own, &mut facts, |facts| draft.plan(facts, &NoHistory, now));
            for finding in plan.findings.iter_mut().filter(|one| one.code == Code::NoPlace) {
                let help =
                    "no change to the Application reaches it; use the write-back method `git`";
                finding.diagnostic = finding.diagnostic.clone().with_help(help);
            }
            let overview = survey.overview(&facts, Some(&plan), now);
            Ok::<_, Diagnostic>((Outcome::of(&survey, &plan), plan, overview))
        });
        let planned = planning.await.map_err(|error| error.to_string())?;
        let (outcome, plan, overview) = planned.map_err(|error| error.to_string())?;
        self._asker = Some(asker);
        self.place.update(|card| card.view = Some(Arc::new(View { overview, ..View::default() })));
        Ok((outcome, plan))
    }

    /// Returns what has moved, and whether nothing is left to try again soon.
    async fn write_all(
        &mut self,
        load: &Load,
        plan: &Plan,
        outcome: &mut Outcome,
    ) -> (Vec<Moved>, bool) {
        let (mut moved, mut is_done) = (updates(plan), true);
        if self.job.argo.core.settings.dry_run {
            for Moved { application, image, version, .. } in moved {
                let text = format!("{application}: would update {image} to {version}");
                outcome.note(Some(&application), text);
            }
            return (Vec::new(), true);
        }
        let edits: HashMap<&str, &Edit> =
            plan.edits.iter().map(|edit| (edit.new.path().as_str(), edit)).collect();
        for (name, application) in &load.applications {
            let Some(edit) = edits.get(application.file().as_str()) else { continue };
            match self.write(application, edit).await {
                // If it is undone at once, the Application looks unchanged and wakes nobody.
                Ok(Write::Done) => {
                    is_done = false;
                    continue;
                }
                Ok(Write::Stale) => is_done = false,
                Ok(Write::Undone) => outcome.fail(
                    Some(name),
                    format!(
                        "{name}: its update was undone, as by an ApplicationSet or a parent \
                         Application; use the write-back method `git`"
                    ),
                ),
                Err(why) => {
                    outcome.fail(Some(name), format!("{name}: it cannot be changed: {why}"));
                    is_done = false;
                }
            }
            moved.retain(|update| update.application != **name);
        }
        (moved, is_done)
    }

    async fn write(&mut self, planned: &Application, edit: &Edit) -> Result<Write, String> {
        let (argo, name) = (&self.job.argo, planned.name());
        let (store, spec) = (&argo.applications, changed_fields(planned, edit)?);
        // Argo CD writes the status all the time, so the version to build on is the latest.
        let Some(now) = store.get(&planned.object.key).filter(|now| {
            now.uid == planned.object.uid && Application::new(now, argo.home()).text == planned.text
        }) else {
            return Ok(Write::Stale);
        };
        // Writing again at once would be an endless race with whatever undid it.
        if let Some(last) = self.written.get(name).filter(|last| last.spec == spec) {
            return Ok(if now.generation > last.generation { Write::Undone } else { Write::Stale });
        }
        match argo.core.cluster.patch(&store.kind, &now, json!({"spec": spec})).await {
            Ok(Object { generation, .. }) => {
                self.written
                    .insert(Arc::clone(name), Written { spec, generation, at: Instant::now() });
                Ok(Write::Done)
            }
            Err(error) if error.is(409) || error.is(404) => Ok(Write::Stale),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// The fields of the spec that an edit of the Application's file changes.
fn changed_fields(planned: &Application, edit: &Edit) -> Result<Value, String> {
    let json =
        repin_yaml::parse_one(&Text::of(&edit.new)).and_then(|node| repin_yaml::to_json(&node));
    let new: Value = serde_json::from_str(&json.map_err(|error| error.to_string())?)
        .map_err(|error| error.to_string())?;
    let (old, fields) = (planned.object.value(), new["spec"].as_object().into_iter().flatten());
    let changed = fields.filter(|(key, value)| old["spec"][key] != **value);
    Ok(changed.map(|(key, value)| (key.clone(), value.clone())).collect())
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
