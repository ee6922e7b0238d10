//! An ImageUpdateAutomation: a worker of the loop, with its settings from the cluster.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use repin_plan::{Automation, Code, Live};
use repin_run::RunError;
use repin_run::watch::{self, Failure, Task, Worker};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::live::{Seen, source_of};
use super::shipping::{self, Annotations};
use super::source::{KnownApp, Source, invalid, unusable};
use super::status::{Fault, Report, is_requested, now};
use super::subjects::{RULE_LOGIN, Subjects};
use super::summary::selector_of;
use super::{Flux, duration, in_words, is_suspended, summary};
use crate::{Key, Next, Object, Reconciler, Severity};

/// Objects that are applied together, and scans that end together, make one commit.
const SETTLE: Duration = Duration::from_millis(50);
/// Up to this many automations keep their render between passes. Each may be of a whole monorepo.
const RENDERS_KEPT: usize = 8;
/// How long a reconcile request waits for its scans. Later answers make another pass.
const RESCAN_TIME: Duration = Duration::from_secs(10);
const STATUS_RETRY: Duration = Duration::from_secs(5);

pub struct Automations(pub Arc<Flux>);

impl Reconciler for Automations {
    type Memory = Option<Worker>;

    async fn reconcile(&self, object: &Arc<Object>, worker: &mut Option<Worker>) -> Next {
        let (Self(flux), key) = (self, &object.key);
        flux.source_of_automation.set(key, vec![source_of(object)]);
        if flux.sets_aside(object) {
            *worker = None;
            return Next::OnChange;
        }
        match worker {
            Some(worker) => worker.wake(),
            None => {
                *worker = Some(flux.core.looping.spawn(&key.to_string(), Rounds::new(flux, key)))
            }
        }
        Next::OnChange
    }

    fn forget(&self, key: &Key) {
        self.0.source_of_automation.set(key, Vec::new());
        self.0.writers.lock().remove(key);
    }
}

struct Rounds {
    flux: Arc<Flux>,
    key: Key,
    runtime: Handle,
    app: KnownApp,
    /// The object that this round is for, and why it cannot run.
    object: Option<Arc<Object>>,
    fault: Option<Fault>,
    /// Of this round's Git repository.
    identity: String,
    /// This round's, and the last pass's, whose logins the loop goes on scanning with.
    subjects: [Option<Arc<Subjects>>; 2],
    /// What the last pass said, which stands while nothing moves.
    report: Report,
    /// Whether an image could not be scanned. A mended Secret moves nothing that the loop watches.
    lacks_scan: bool,
}

impl Rounds {
    fn new(flux: &Arc<Flux>, key: &Key) -> Self {
        let (app, object, fault, identity, subjects, lacks_scan) = Default::default();
        let (flux, key, runtime) = (Arc::clone(flux), key.clone(), Handle::current());
        let report = Report::ready(String::new(), json!({}));
        Self { flux, key, runtime, app, object, fault, identity, subjects, report, lacks_scan }
    }

    async fn read(&mut self, object: &Arc<Object>) -> Result<watch::Settings, Fault> {
        let (flux, whole, source_key) = (&self.flux, object.value(), source_of(object));
        let (core, spec, namespace) = (&flux.core, &whole["spec"], &self.key.namespace);
        let is_lent = source_key.namespace != *namespace;
        if is_lent && core.settings.no_cross_namespace_refs {
            let message = format!(
                "cannot use GitRepository {source_key}: references across namespaces are turned \
                 off"
            );
            return Err(Fault::stall("AccessDenied", message));
        }
        if spec["git"].is_null() {
            return Err(invalid("`spec.git` is missing; give it at least `commit.author.email`"));
        }
        selector_of(object)
            .map_err(|error| Fault::stall("InvalidPolicySelector", in_words(&error)))?;
        let annotations = Annotations::of(&whole)?;
        let missing = || unusable(format!("there is no GitRepository {source_key}"));
        let repository = flux.sources.get(&source_key).ok_or_else(missing)?;
        let branch = branch_of(spec, &repository.value()["spec"])?;
        let read = object.node().and_then(|node| Automation::read(&node, None));
        let path = read.map_err(|error| invalid(in_words(&error)))?.path;
        let Source { url, credentials, timeout, http } =
            Source::read(core, &repository, &mut self.app).await?;
        let shipping = shipping::read(core, object, &annotations, http, is_lent).await?;

        // Rules have no ImageRepository that a user could ask to scan.
        if let Some(last) = self.subjects[1].as_ref().filter(|_| is_requested(object)) {
            _ = tokio::time::timeout(RESCAN_TIME, last.rescan_rules()).await;
        }

        self.identity = url.identity();
        let seen = flux.seen_by(object, &self.identity);
        let mut version = DefaultHasher::new();
        object.request.hash(&mut version);
        for Seen { object, is_mere_claim } in &seen {
            // The loop goes on scanning with the logins of the last pass, so new ones call for another.
            let rotations = flux.scanned.read().get(&object.key).map_or(0, |scan| scan.rotations);
            (object.text(), is_mere_claim, rotations).hash(&mut version);
        }
        let subjects =
            Arc::new(Subjects::new(flux, &self.key, annotations.list("repin/pull-secrets")));
        self.subjects[0] = Some(Arc::clone(&subjects));

        let mut settings = core.tenant(namespace, url, credentials, shipping);
        settings.options.paths = vec![path];
        settings.options.live = Some(Live {
            objects: seen.iter().map(Seen::node).collect::<Result<_, _>>().map_err(unusable)?,
            automation: self.key.to_string(),
            namespace: core.home.clone(),
            rule_login: RULE_LOGIN.into(),
        });
        Ok(watch::Settings {
            branch: Some(branch),
            interval: duration(spec["interval"].as_str().unwrap_or_default()).map_err(invalid)?,
            time_limit: timeout,
            settle: SETTLE,
            version: (!self.lacks_scan).then(|| version.finish()),
            keeps_render: flux.automations.store.all().len() <= RENDERS_KEPT,
            subject: Some(Arc::new(move |subject| subjects.stored(subject))),
            ..settings
        })
    }

    fn take(&mut self, object: &Arc<Object>, report: &watch::Report) {
        let (flux, fields) = (&self.flux, &mut self.report.fields);
        fields["lastAutomationRunTime"] = now();
        match *report {
            watch::Report::Skipped { .. } => {
                fields["observedPolicies"] = flux.observed_policies(object);
            }
            watch::Report::Failed { error, .. } => {
                self.report.readiness = Err(self.fault.take().unwrap_or_else(|| fault_of(error)));
            }
            watch::Report::Passed { tip, branch, planned, delivered } => {
                self.subjects[1] = self.subjects[0].take();
                let plan = &planned.plan;
                self.lacks_scan =
                    plan.findings.iter().any(|finding| finding.code == Code::ScanFailed);
                for (commit, message) in summary::pushes(delivered) {
                    (fields["lastPushCommit"], fields["lastPushTime"]) = (commit.into(), now());
                    flux.note_writer(&self.key, &self.identity);
                    let kind = &flux.automations.store.kind;
                    flux.core.events.emit(kind, object, Severity::Info, "Succeeded", &message);
                }
                fields["observedSourceRevision"] = format!("{branch}@sha1:{tip}").into();
                fields["observedPolicies"] = flux.observed_policies(object);
                self.report.readiness = summary::readiness(&self.key, planned, delivered);
                self.report.warns = summary::warns(plan);
            }
        }
    }
}

impl Task for Rounds {
    fn settings(&mut self) -> Result<watch::Settings, String> {
        let object = self.flux.automations.store.get(&self.key);
        self.object = object.filter(|object| !object.is_deleted && !is_suspended(object));
        let object = self.object.clone().ok_or("it has just been suspended or deleted")?;
        let read = self.runtime.clone().block_on(self.read(&object));
        self.fault = read.as_ref().err().cloned();
        read.map_err(|fault| fault.message)
    }

    fn report(&mut self, report: &watch::Report) {
        let Some(object) = self.object.take() else { return };
        self.take(&object, report);
        let Flux { core, automations, .. } = &*self.flux;
        let publish = self.report.publish(core, &automations.store.kind, &object, Next::OnChange);
        if self.runtime.block_on(publish) != Next::OnChange {
            let (tasks, key) = (Arc::clone(&automations.tasks), self.key.clone());
            self.runtime.spawn(async move {
                tokio::time::sleep(STATUS_RETRY).await;
                tasks.wake(&key);
            });
        }
    }
}

/// The branch that is checked out. The automation's own ref replaces its source's whole.
fn branch_of(automation: &Value, source: &Value) -> Result<String, Fault> {
    let reference = automation.pointer("/git/checkout/ref").unwrap_or(&source["ref"]);
    let field = |name: &str| reference[name].as_str().filter(|text| !text.is_empty());
    let branch = match field("name") {
        _ if field("commit").is_some() => None,
        Some(name) => name.strip_prefix("refs/heads/"),
        None if field("tag").or(field("semver")).is_some() => None,
        // Flux's default, whatever the remote's own is.
        None => field("branch").or(Some("master")),
    };
    let help = "repin updates branches, and this checks out a tag or a commit; set \
                `spec.git.checkout.ref.branch`";
    branch.map(Into::into).ok_or_else(|| invalid(help))
}

fn fault_of(failure: &Failure) -> Fault {
    match failure {
        Failure::Run(RunError::Input(diagnostic)) => Fault::retry(
            "UpdateFailed",
            super::with_help(&diagnostic.to_string(), diagnostic.help.as_deref()),
        ),
        other => Fault::retry("GitOperationFailed", other),
    }
}
