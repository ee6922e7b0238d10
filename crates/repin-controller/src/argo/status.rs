//! An `ImageUpdater`'s status, and the events of its Applications.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use repin_plan::{Plan, Survey, Update};
use repin_policy::Reference;
use serde_json::{Value, json};

use super::Argo;
use super::job::Job;
use crate::flux::status::{condition, now};
use crate::{Key, Severity};

/// What one route's last turn has to say: whether it is an error, the Application that it is about, and the text.
#[derive(Clone, Default)]
pub struct Outcome(BTreeSet<(bool, Option<String>, String)>);

impl Outcome {
    pub fn failed(why: impl Display) -> Self {
        let mut outcome = Self::default();
        outcome.fail(None, why.to_string());
        outcome
    }

    /// The findings, and why an Application shows no image at all.
    pub fn of(survey: &Survey, plan: &Plan) -> Self {
        let mut outcome = Self::default();
        for finding in &plan.findings {
            let file = finding.span().map(|span| span.path().as_str());
            let application = file.and_then(|file| file.strip_suffix(".application.yaml"));
            let place = application.or(file).map(|place| format!("{place}: ")).unwrap_or_default();
            let text = format!("{place}{} [{}]", finding.diagnostic.message, finding.code);
            outcome.0.insert((
                finding.severity == repin_plan::Severity::Error,
                application.map(Into::into),
                text,
            ));
        }
        let served = survey
            .fleet
            .deployments
            .iter()
            .enumerate()
            .filter(|(index, _)| survey.is_selected(*index));
        for (_, deployment) in
            served.filter(|(_, deployment)| deployment.render.images().is_empty())
        {
            let (render, name) = (&deployment.render, &deployment.name);
            let unrendered =
                render.releases.iter().filter_map(|release| release.manifests.as_ref().err());
            if let Some(why) = render.failure.iter().chain(&render.gaps).chain(unrendered).next() {
                outcome
                    .fail(Some(name), format!("{name}: its images are unknown: {}", why.message));
            }
        }
        outcome
    }

    pub fn fail(&mut self, application: Option<&str>, text: String) {
        self.0.insert((true, application.map(Into::into), text));
    }

    pub fn note(&mut self, application: Option<&str>, text: String) {
        self.0.insert((false, application.map(Into::into), text));
    }
}

/// An image of one Application that has just moved.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Moved {
    pub application: String,
    alias: String,
    image: String,
    version: String,
}

pub fn updates<'a>(updates: impl Iterator<Item = &'a Update>) -> Vec<Moved> {
    let moved = updates.filter_map(|update| {
        // A rule's name is `NAMESPACE/APPLICATION:ALIAS`.
        let (application, alias) =
            update.policy.as_ref()?.name.split_once('/')?.1.split_once(':')?;
        let digest = update.to.digest.as_ref().map(|digest| digest.as_str());
        let version = Reference { name: &update.to.tag, tag: None, digest }.to_string();
        Some(Moved {
            application: application.into(),
            alias: alias.into(),
            image: update.image.clone(),
            version,
        })
    });
    BTreeSet::from_iter(moved).into_iter().collect()
}

impl Job {
    /// Tells of a turn. With no outcome the last one still holds.
    pub async fn conclude(&self, outcome: Option<Outcome>, moved: &[Moved]) {
        let (argo, load) = (&self.argo, self.load());
        let emit = |name: Option<&str>, severity, reason, message: &str| {
            let about =
                load.applications.iter().filter(|(own, _)| name.is_none_or(|name| name == &***own));
            about.for_each(|(_, one)| {
                argo.core.events.emit(&argo.applications.kind, one, severity, reason, message)
            });
        };
        for Moved { application, image, version, .. } in moved {
            emit(
                Some(application),
                Severity::Info,
                "ImagesUpdated",
                &format!("Updated {image} to {version}"),
            );
        }
        if let Some(new) = outcome {
            let old = {
                let mut all = argo.served.lock();
                let Some(served) =
                    all.get_mut(&self.namespace).and_then(|routes| routes.get_mut(&self.route))
                else {
                    return;
                };
                served.outcome.replace(new.clone()).unwrap_or_default()
            };
            // Without an `ImageUpdater` events are all the status there is.
            for (is_error, application, text) in
                new.0.difference(&old.0).filter(|_| load.updater.is_none())
            {
                let (severity, reason) = if *is_error {
                    (Severity::Error, "ImageUpdateFailed")
                } else {
                    (Severity::Info, "ImageUpdateNotice")
                };
                emit(application.as_deref(), severity, reason, text);
            }
        }
        if let Some(updater) = &load.updater {
            argo.publish(&updater.key, moved).await;
        }
    }
}

impl Argo {
    /// Writes what all of an `ImageUpdater`'s routes say together.
    pub(super) async fn publish(&self, key: &Key, moved: &[Moved]) {
        let Some((store, updater)) =
            self.updaters.as_ref().and_then(|store| Some((store, store.get(key)?)))
        else {
            return;
        };
        let (mut applications, mut images, mut is_whole, mut lines) = (0, 0, true, BTreeSet::new());
        for (route, served) in self.served.lock().get(&key.namespace).into_iter().flatten() {
            if route.updater.as_deref() == Some(&key.name) {
                let load = served.job.load();
                (applications, images) =
                    (applications + load.applications.len(), images + load.images);
                is_whole &= served.outcome.is_some();
                lines.extend(
                    served
                        .outcome
                        .iter()
                        .flat_map(|outcome| &outcome.0)
                        .map(|(is_error, _, text)| (!is_error, text.clone())),
                );
            }
        }
        let has_failed = lines.first().is_some_and(|(is_fine, _)| !is_fine);
        let summary = format!(
            "Checked {} in {}",
            repin_plan::counted(images, "image"),
            repin_plan::counted(applications, "Application")
        );
        let message = crate::clipped(
            &lines.into_iter().fold(summary, |all, (_, text)| format!("{all}; {text}")),
        );
        if self.core.settings.dry_run {
            let (namespace, name) = (&*key.namespace, &*key.name);
            return tracing::debug!(controllerKind = "ImageUpdater", namespace, name, "{message}");
        }
        let reason = if has_failed { "ReconcileFailed" } else { "ReconcileSucceeded" };
        let status = |old: &Value| {
            let state = |kind: &str, holds: bool, reason: &str, message: &str| {
                let state = if holds { "True" } else { "False" };
                let since = condition(old, kind).filter(|old| old["status"] == state);
                let since = since.map_or_else(now, |old| old["lastTransitionTime"].clone());
                json!({"type": kind, "status": state, "reason": reason, "message": message, "observedGeneration": updater.generation, "lastTransitionTime": since})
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
        match self.core.cluster.update_status(&store.kind, &updater, status).await {
            Ok(Some(old))
                if is_whole
                    && has_failed
                    && condition(&old, "Ready").is_none_or(|old| old["message"] != message) =>
            {
                self.core.events.emit(&store.kind, &updater, Severity::Error, reason, &message);
            }
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "cannot write the status of ImageUpdater {key}"),
        }
    }
}

fn recent(moved: &[Moved]) -> Value {
    let mut counts = BTreeMap::<_, usize>::new();
    moved
        .iter()
        .for_each(|one| *counts.entry((&one.alias, &one.image, &one.version)).or_default() += 1);
    let each = counts.into_iter().map(|((alias, image, version), count)| {
        json!({"alias": alias, "image": image, "newVersion": version, "applicationsUpdated": count, "updatedAt": now()})
    });
    each.collect()
}
