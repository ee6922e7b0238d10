//! An ImagePolicy: the tag that it chooses from its repository's last scan.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use repin_plan::{PolicyReader, admits};
use repin_policy::{Current, DigestRule, Fact, Facts, Outcome, Policy, Verdict, Why, choose};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::repository::image_of;
use super::status::{Fault, Report, is_requested};
use super::{Flux, duration, in_words, is_suspended, with_help};
use crate::{Key, Next, Object, Reconciler, Reference};

/// How often a guard is asked again, and a digest where the policy names no interval.
const RECHECK: Duration = Duration::from_secs(600);
const DEPENDENCY: &str = "DependencyNotReady";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    image_repository_ref: Reference,
    interval: Option<String>,
}

/// A `latestRef`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latest {
    name: String,
    tag: String,
    digest: Option<String>,
}

pub fn repository_of(policy: &Object) -> Key {
    policy.spec::<Spec>().unwrap_or_default().image_repository_ref.seen_from(&policy.key)
}

#[derive(Default)]
pub struct Memory {
    /// The latest reference and the one before it. The watch may not have brought the last write back yet.
    refs: Option<(Option<Latest>, Option<Latest>)>,
}

pub struct Policies(pub Arc<Flux>);

impl Reconciler for Policies {
    type Memory = Memory;

    async fn reconcile(&self, object: &Arc<Object>, memory: &mut Memory) -> Next {
        let Self(flux) = self;
        flux.repository_of_policy.set(&object.key, vec![repository_of(object)]);
        if flux.sets_aside(object) {
            *memory = Memory::default();
            return Next::OnChange;
        }
        let (report, next) = match self.decide(object, memory).await {
            Ok(Some(decided)) => decided,
            Ok(None) => return Next::OnChange,
            Err(fault) => {
                let next = fault.next(RECHECK);
                (fault.into(), next)
            }
        };
        report.publish(&flux.core, &flux.policies.store.kind, object, next).await
    }

    fn forget(&self, key: &Key) {
        self.0.repository_of_policy.set(key, Vec::new());
    }
}

impl Policies {
    /// The policy's ImageRepository, if it may use it.
    fn repository(&self, object: &Object) -> Result<Arc<Object>, Fault> {
        let (Self(flux), key, own) = (self, repository_of(object), &*object.key.namespace);
        let denied = |why: &str| {
            Fault::retry("AccessDenied", format!("cannot use ImageRepository {key}: {why}"))
        };
        let is_foreign = *key.namespace != *own;
        if is_foreign && flux.core.settings.no_cross_namespace_refs {
            return Err(denied("references across namespaces are turned off"));
        }
        let missing = || Fault::retry(DEPENDENCY, format!("there is no ImageRepository {key}"));
        let repository = flux.repositories.store.get(&key).ok_or_else(missing)?;
        if is_foreign && !flux.admits(&repository, own) {
            return Err(denied(&format!("its `accessFrom` does not admit the namespace {own}")));
        }
        if !flux.core.serves(&repository) {
            return Err(Fault::retry(
                DEPENDENCY,
                format!("ImageRepository {key} is in another shard"),
            ));
        }
        Ok(repository)
    }

    /// `None` while there is nothing to say yet.
    async fn decide(
        &self,
        object: &Object,
        memory: &mut Memory,
    ) -> Result<Option<(Report, Next)>, Fault> {
        let (Self(flux), repository) = (self, self.repository(object)?);
        let not_ready = |why: &str| {
            Fault::retry(DEPENDENCY, format!("ImageRepository {} {why}", repository.key))
        };
        let named =
            object.node().and_then(|node| PolicyReader::new(None).read(&node, &repository.node()?));
        let named = named.map_err(|error| {
            let reason = image_of(&repository).map_or("ImageURLInvalid", |_| "InvalidPolicy");
            Fault::stall(reason, in_words(&error))
        })?;
        let Some(scanned) = flux.scanned(&repository) else {
            let is_new = object.status()["observedGeneration"] != object.generation;
            return if (is_new || is_requested(object)) && is_suspended(&repository) {
                Err(not_ready("is suspended"))
            } else {
                Ok(None)
            };
        };
        let (reached, tags) = scanned.listed.as_ref().ok_or_else(|| not_ready("is not ready"))?;
        let policy = Policy { subject: reached.subject.clone(), ..named.policy };

        let (latest, previous) = memory.refs.get_or_insert_with(|| {
            let status = object.status();
            let read = |field| Latest::deserialize(&status[field]).ok();
            (read("latestRef"), read("observedPreviousRef"))
        });
        let current = latest.as_ref().map(|latest| Current {
            tag: Some(&latest.tag),
            digest: latest.digest.as_deref(),
            same_image: latest.name == policy.name,
            wants_digest: false,
        });
        let mut facts = Facts::from_iter([Fact::Tags(reached.subject.clone(), Ok(tags.clone()))]);
        let outcome = loop {
            match choose(&policy, current, &facts, Timestamp::now()) {
                Ok(outcome) => break outcome,
                Err(needs) => facts.extend(
                    Box::pin(flux.core.looping.scans.registries().answer(needs, || ())).await,
                ),
            }
        };
        let note = note_on(&policy, &outcome)?;
        if let Some(choice) = outcome.choice() {
            let digest = choice.digest.as_ref().map(|digest| digest.as_str().to_owned());
            let new =
                Some(Latest { name: policy.name.clone(), tag: choice.tag.to_string(), digest });
            if new != *latest {
                // Automations choose from the store, which knows only the digests of its last scan.
                if latest.as_ref().is_some_and(|latest| *latest.tag == *choice.tag)
                    && !is_suspended(&repository)
                {
                    flux.core.looping.scans.watch(reached.subject.clone(), None, |_| ()).rescan();
                }
                *previous = std::mem::replace(latest, new);
            }
        }
        let next = next_for(object, &policy, &outcome);
        let report = match latest.as_ref().filter(|latest| latest.name == policy.name) {
            Some(latest) => Report {
                warns: matches!(outcome.verdict, Verdict::WouldDowngrade { .. }),
                ..Report::ready(
                    message(latest, previous.as_ref()) + &note,
                    fields(&flux.policies.store.kind.version, latest, previous.as_ref()),
                )
            },
            None => {
                Fault::retry("Failure", format!("no tag of {} can be taken yet{note}", policy.name))
                    .into()
            }
        };
        Ok(Some((report, next)))
    }
}

impl Flux {
    /// Whether an ImageRepository's `accessFrom` admits a namespace.
    pub(super) fn admits(&self, repository: &Object, namespace: &str) -> bool {
        repository.text().contains("accessFrom")
            && repository.node().is_ok_and(|repository| {
                let own = self.namespace(namespace).and_then(|own| own.node().ok());
                admits(
                    &repository,
                    namespace,
                    own.as_ref().and_then(|own| own.at(&["metadata", "labels"])),
                )
            })
    }
}

/// Words for the Ready message on what was not taken, or the fault where nothing could be chosen.
fn note_on(policy: &Policy, outcome: &Outcome) -> Result<String, Fault> {
    match &outcome.verdict {
        Verdict::Chosen(_) | Verdict::KeptBack => {
            let best = outcome.story.kept_back.first();
            Ok(best.map_or_default(|best| format!("; {} is kept back: {}", best.tag, best.why)))
        }
        Verdict::WouldDowngrade { best } => Ok(format!(
            "; it stays, though the best tag that the registry lists is {best}: if it was \
             withdrawn, narrow the policy"
        )),
        Verdict::ScanFailed(error) => {
            Err(Fault::retry("Failed", with_help(&error.message, error.help.as_deref())))
        }
        Verdict::NoMatchingTag | Verdict::NotAVersion => Err(Fault::retry(
            "Failure",
            format!("no tag of {} fits {}; it has {}", policy.name, policy.order, outcome.story),
        )),
    }
}

/// When the choice may change though the list of tags does not.
fn next_for(object: &Object, policy: &Policy, outcome: &Outcome) -> Next {
    let interval = object.spec::<Spec>().ok().and_then(|spec| spec.interval);
    let interval = interval.filter(|text| text != "0s").and_then(|text| duration(&text).ok());
    let digest = (policy.digest == DigestRule::Always).then(|| interval.unwrap_or(RECHECK));
    let guards = outcome.story.kept_back.iter().map(|kept| match kept.why {
        Why::TooYoung { until } => {
            Timestamp::now().duration_until(until).unsigned_abs().min(RECHECK)
        }
        _ => RECHECK,
    });
    guards.chain(digest).min().map_or(Next::OnChange, Next::After)
}

/// Before `v1`, the status also names the images in one text each, and `flux` reads those.
fn fields(version: &str, latest: &Latest, previous: Option<&Latest>) -> Value {
    let mut fields = json!({"latestRef": latest, "observedPreviousRef": previous});
    if version.starts_with("v1beta") {
        let image = |of: &Latest| format!("{}:{}", of.name, of.tag);
        fields["latestImage"] = image(latest).into();
        fields["observedPreviousImage"] = previous.map(image).into();
    }
    fields
}

fn message(latest: &Latest, previous: Option<&Latest>) -> String {
    let digest = |of: &Latest, lead: &str| {
        of.digest.as_ref().map_or_default(|digest| format!("{lead}{digest}"))
    };
    let previously =
        previous.map(|old| format!(" (previously {}:{}{})", old.name, old.tag, digest(old, "@")));
    let (Latest { name, tag, .. }, previously) = (latest, previously.unwrap_or_default());
    format!(
        "Latest image tag for {name} resolved to {tag}{}{previously}",
        digest(latest, " with digest ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_versions_before_v1_have_latest_image() {
        let at = |tag: &str| Latest { name: "acme/app".into(), tag: tag.into(), digest: None };
        let old = fields("v1beta2", &at("2"), Some(&at("1")));
        assert_eq!(
            [&old["latestImage"], &old["observedPreviousImage"]],
            ["acme/app:2", "acme/app:1"]
        );
        assert_eq!(fields("v1", &at("2"), None).get("latestImage"), None);
    }
}
