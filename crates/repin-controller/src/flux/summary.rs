//! A pass in the words of an automation's status and events.

use repin_kustomize::LabelSelector;
use repin_plan::{Finding, Plan, Severity, counted};
use repin_run::Planned;
use repin_run::deliver::{Delivered, Delivery, State};
use repin_source::Diagnostic;
use serde_json::{Value, json};

use super::status::{Fault, Readiness};
use super::{Flux, with_help};
use crate::{Key, Object};

/// The log and the page have all of them.
const FINDINGS_SHOWN: usize = 5;

/// Each commit that was pushed, with its event's message.
pub fn pushes(delivered: &Delivered) -> impl Iterator<Item = (&str, String)> {
    delivered.branches.iter().filter_map(|Delivery { branch, commit, message, pull, .. }| {
        let (commit, message) = commit.as_deref().zip(message.as_deref())?;
        let pull = pull.as_ref().map_or_default(|pull| format!(" for {}", pull.url));
        Some((commit, format!("pushed commit '{commit:.7}' to branch '{branch}'{pull}\n{message}")))
    })
}

pub fn warns(plan: &Plan) -> bool {
    plan.findings.iter().any(|finding| finding.severity != Severity::Note)
}

/// Findings leave an automation ready, since it has done all that it can. But it is then not up to date.
pub fn readiness(key: &Key, planned: &Planned, delivered: &Delivered) -> Readiness {
    let Planned { survey, plan, .. } = planned;
    let failures = delivered.branches.iter().flat_map(|delivery| {
        delivery.errors.iter().map(|error| format!("branch '{}': {error}", delivery.branch))
    });
    if let Some(failures) = failures.reduce(|all, one| format!("{all}\n{one}")) {
        return Err(Fault::retry("GitOperationFailed", failures));
    }
    let unusable = |why: String| Fault::retry("UpdateFailed", why);
    let own = survey.automations.iter().find(|automation| automation.id() == key.to_string());
    let own = own.ok_or_else(|| {
        unusable("its path or branch holds a `${…}` that was never substituted".into())
    })?;
    if survey.fleet.tree().resolve(&own.path).is_err() {
        return Err(unusable(format!(
            "the repository has no {}, which `update.path` names",
            own.path
        )));
    }

    let waiting =
        delivered.branches.iter().filter_map(|delivery| match (delivery.state, &delivery.pull) {
            (State::Reset | State::Closed, _) => None,
            (State::Declined, _) => Some(delivery.to_string()),
            (_, Some(pull)) => Some(format!("updates wait in {}", pull.url)),
            (_, None) => (survey.branch.as_ref() != Some(&delivery.branch))
                .then(|| format!("updates are on branch '{}'", delivery.branch)),
        });
    let mut lines: Vec<String> = waiting.collect();
    if !plan.findings.is_empty() {
        let told =
            |finding: &Finding| with_help(&finding.to_string(), finding.diagnostic.help.as_deref());
        let shown: Vec<_> = plan.findings.iter().take(FINDINGS_SHOWN).map(told).collect();
        lines.push(format!("{}: {}", counted(plan.findings.len(), "finding"), shown.join("\n")));
    }
    Ok(if lines.is_empty() { "repository up-to-date".into() } else { lines.join("; ") })
}

pub fn selector_of(automation: &Object) -> Result<Option<LabelSelector>, Diagnostic> {
    automation.node()?.at(&["spec", "policySelector"]).map(LabelSelector::from_node).transpose()
}

impl Flux {
    /// The merge patch for `observedPolicies`: each selected policy's latest reference.
    pub(super) fn observed_policies(&self, automation: &Object) -> Value {
        let (namespace, status) = (&*automation.key.namespace, automation.status());
        let before = status["observedPolicies"].as_object().into_iter().flatten();
        let mut observed: Value = before.map(|(name, _)| (name.clone(), Value::Null)).collect();
        let selector = selector_of(automation).ok().flatten();
        let is_selected = |policy: &Object| {
            let matches = |selector: &LabelSelector| {
                policy.node().is_ok_and(|node| selector.matches(node.at(&["metadata", "labels"])))
            };
            selector.as_ref().is_none_or(matches)
        };
        for policy in
            self.policies.store.in_namespace(namespace).iter().filter(|one| is_selected(one))
        {
            if let Some(latest) = policy.status().get("latestRef") {
                let [name, tag, digest] = ["name", "tag", "digest"].map(|key| &latest[key]);
                observed[&*policy.key.name] = json!({"name": name, "tag": tag, "digest": digest});
            }
        }
        observed
    }
}
