//! An `ImageUpdater`'s status, and the events of its Applications.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use repin_fleet::Deployment;
use repin_plan::{Code, Deliver, Finding, Plan, Severity, Survey};
use repin_policy::Reference;
use serde_json::{Value, json};

use super::Argo;
use super::application::FILE_ENDING;
use super::job::Job;
use super::routes::Load;
use crate::flux::status::{condition, now};
use crate::{Key, Object};

/// An object is kept small, whatever the number of its images.
const RECENT_UPDATES: usize = 100;

/// What one route's last turn has to say.
#[derive(Clone, Default)]
pub struct Outcome(BTreeSet<Line>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    severity: Severity,
    text: String,
    /// The Applications that it is about. With none it is about all of the route's.
    about: Vec<String>,
}

impl Outcome {
    pub fn failed(why: impl Display) -> Self {
        let mut outcome = Self::default();
        outcome.fail(None, why.to_string());
        outcome
    }

    /// The findings, and what of each Application could not be rendered.
    pub fn of(survey: &Survey, plan: &Plan) -> Self {
        let all = survey.fleet.deployments.iter().enumerate();
        let served: Vec<_> =
            all.filter(|(index, _)| survey.is_selected(*index)).map(|(_, one)| one).collect();
        let mut outcome = Self(plan.findings.iter().map(|one| Line::of(one, &served)).collect());
        // A rule can also bind to an override or a value, with nothing rendered.
        let is_any_idle = plan.findings.iter().any(|one| one.code == Code::UnusedRule);
        for Deployment { render, name, .. } in served {
            let unrendered =
                render.releases.iter().filter_map(|release| release.manifests.as_ref().err());
            let Some(why) = render.failure.iter().chain(&render.gaps).chain(unrendered).next()
            else {
                continue;
            };
            let (about, why) = (Some(name.as_str()), &why.message);
            if is_any_idle && render.images().is_empty() {
                outcome.fail(about, format!("{name}: its images are unknown: {why}"));
            } else {
                outcome.note(about, format!("{name}: {why}"));
            }
        }
        outcome
    }

    pub fn fail(&mut self, application: Option<&str>, text: String) {
        self.add(Severity::Error, application, text);
    }

    pub fn note(&mut self, application: Option<&str>, text: String) {
        self.add(Severity::Note, application, text);
    }

    fn add(&mut self, severity: Severity, application: Option<&str>, text: String) {
        self.0.insert(Line { severity, text, about: Vec::from_iter(application.map(Into::into)) });
    }
}

impl Line {
    /// A finding is about the Applications that it names, stands in, or whose file it stands in.
    fn of(finding: &Finding, served: &[&Deployment]) -> Self {
        let (message, help) = (&finding.diagnostic.message, &finding.diagnostic.help);
        let span = finding.span();
        let file = span.map_or("", |span| span.path().as_str());
        let place = file.trim_suffix(FILE_ENDING);
        let words: BTreeSet<&str> = message.split([' ', ':', ',']).collect();
        let about = served.iter().filter(|one| {
            one.name == place
                || words.contains(one.id.as_str())
                || span.is_some_and(|span| one.render.reads.has(span.file().tree(), span.path()))
        });
        let start = if place.is_empty() { String::new() } else { format!("{place}: ") };
        let help = help.as_ref().map_or_default(|help| format!("; {help}"));
        Self {
            severity: finding.severity,
            text: format!("{start}{message}{help} [{}]", finding.code),
            about: about.map(|one| one.name.clone()).collect(),
        }
    }
}

/// An image of one Application that has just moved.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Moved {
    pub application: String,
    alias: String,
    pub image: String,
    pub old: String,
    pub version: String,
    pub is_proposed: bool,
}

pub fn updates(plan: &Plan) -> Vec<Moved> {
    let moved = plan.updates().filter_map(|update| {
        // A rule's name is `NAMESPACE/APPLICATION:ALIAS`.
        let rule = update.policy.as_ref()?;
        let (application, alias) = rule.name.split_once('/')?.1.split_once(':')?;
        let digest = update.to.digest.as_ref().map(|digest| digest.as_str());
        let version = Reference { name: &update.to.tag, tag: None, digest }.to_string();
        Some(Moved {
            application: application.into(),
            alias: alias.into(),
            image: update.image.clone(),
            old: update.from.clone().unwrap_or_default(),
            version,
            is_proposed: rule.deliver == Some(Deliver::Pr),
        })
    });
    BTreeSet::from_iter(moved).into_iter().collect()
}

/// An event's type and reason.
fn event(severity: Severity) -> (crate::Severity, &'static str) {
    match severity {
        Severity::Error => (crate::Severity::Error, "ImageUpdateFailed"),
        Severity::Warning => (crate::Severity::Error, "ImageUpdateNotice"),
        Severity::Note => (crate::Severity::Info, "ImageUpdateNotice"),
    }
}

impl Job {
    /// Tells of a turn that had this load. With no outcome the last one still holds.
    pub async fn conclude(&self, load: &Load, outcome: Option<Outcome>, moved: &[Moved]) {
        let argo = &self.argo;
        let emit = |about: &[String], (severity, reason), message: &str| {
            let all = load.applications.values().filter(|_| about.is_empty());
            for one in about.iter().filter_map(|name| load.applications.get(&**name)).chain(all) {
                argo.core.events.emit(
                    &argo.applications.kind,
                    &one.object,
                    severity,
                    reason,
                    message,
                );
            }
        };
        for Moved { application, image, version, .. } in moved {
            let message = format!("Updated {image} to {version}");
            emit(
                std::slice::from_ref(application),
                (crate::Severity::Info, "ImagesUpdated"),
                &message,
            );
        }
        if let Some(new) = outcome {
            let old = {
                let mut all = argo.namespaces.lock();
                let routes = all.get_mut(&self.namespace).map(|namespace| &mut namespace.routes);
                let Some(served) = routes.and_then(|routes| routes.get_mut(&self.route)) else {
                    return;
                };
                served.checked = Some(load.version);
                std::mem::replace(&mut served.outcome, new.clone())
            };
            for Line { severity, text, about } in new.0.difference(&old.0) {
                match &load.updater {
                    Some(updater) => argo.tell(updater, *severity, text),
                    // Then events are all the status there is.
                    None => emit(about, event(*severity), text),
                }
            }
        }
        if let Some(updater) = &load.updater {
            argo.publish(&updater.key, moved).await;
        }
    }
}

impl Argo {
    pub(super) fn tell(&self, updater: &Arc<Object>, severity: Severity, text: &str) {
        if let Some(store) = &self.updaters {
            let (severity, reason) = event(severity);
            self.core.events.emit(&store.kind, updater, severity, reason, text);
        }
    }

    /// Writes what all of an `ImageUpdater`'s routes say together.
    pub(super) async fn publish(&self, key: &Key, moved: &[Moved]) {
        let Some(store) = self.updaters.as_ref().filter(|_| !self.core.settings.dry_run) else {
            return;
        };
        let Some(updater) = store.get(key) else { return };
        let (mut applications, mut images, mut lines) = (0, 0, BTreeSet::new());
        let mut is_whole = true;
        if let Some(namespace) = self.namespaces.lock().get(&key.namespace) {
            let faults = namespace.faults.iter().filter(|(name, _)| **name == *key.name);
            lines.extend(faults.map(|(_, text)| (Severity::Error, text.clone())));
            let own = namespace.routes.iter();
            for (_, served) in own.filter(|(route, _)| route.updater.as_deref() == Some(&key.name))
            {
                let load = served.job.load();
                applications += load.applications.len();
                images += load.images;
                is_whole &= served.checked == Some(load.version)
                    && load.updater.as_ref().is_some_and(|seen| seen.asks_the_same(&updater));
                let said = served.outcome.0.iter();
                lines.extend(said.map(|line| (line.severity, line.text.clone())));
            }
        }
        let has_failed = lines.first().is_some_and(|(severity, _)| *severity == Severity::Error);
        let summary = format!(
            "Checked {} in {}",
            repin_plan::counted(images, "image"),
            repin_plan::counted(applications, "Application")
        );
        let message = crate::clipped(
            &lines.into_iter().fold(summary, |all, (_, text)| format!("{all}\n{text}")),
        );
        let reason = if has_failed { "ReconcileFailed" } else { "ReconcileSucceeded" };
        let status = |old: &Value| {
            let state = |kind: &str, holds: bool, reason: &str, message: &str| {
                let state = if holds { "True" } else { "False" };
                let since = condition(old, kind).filter(|old| old["status"] == state);
                let since = since.map_or_else(now, |old| old["lastTransitionTime"].clone());
                json!({
                    "type": kind,
                    "status": state,
                    "reason": reason,
                    "message": message,
                    "observedGeneration": updater.generation,
                    "lastTransitionTime": since,
                })
            };
            let mut status = json!({"applicationsMatched": applications, "imagesManaged": images});
            if is_whole {
                let error =
                    state("Error", has_failed, reason, if has_failed { &message } else { "" });
                status["conditions"] = json!([
                    state("Ready", !has_failed, reason, &message),
                    state("Reconciling", false, "Idle", ""),
                    error
                ]);
                (status["observedGeneration"], status["lastCheckedAt"]) =
                    (updater.generation.into(), now());
            }
            if !moved.is_empty() {
                (status["lastUpdatedAt"], status["recentUpdates"]) = (now(), recent(moved));
            }
            status
        };
        if let Err(error) = self.core.cluster.update_status(&store.kind, &updater, status).await {
            tracing::warn!(%error, "cannot write the status of ImageUpdater {key}");
        }
    }
}

fn recent(moved: &[Moved]) -> Value {
    let mut counts = BTreeMap::<_, (&str, usize)>::new();
    for Moved { alias, image, old, version, .. } in moved {
        counts.entry((alias, image, version)).or_insert((old, 0)).1 += 1;
    }
    let each =
        counts.into_iter().take(RECENT_UPDATES).map(|((alias, image, version), (old, count))| {
            json!({
                "alias": alias,
                "image": image,
                "newVersion": version,
                "applicationsUpdated": count,
                "updatedAt": now(),
                "message": format!("Updated from {old} to {version}."),
            })
        });
    each.collect()
}
