//! Whose pin it is: which automations serve a marker, and by which policies.

use std::sync::Arc;

use repin_fleet::Fleet;

use crate::finding::listed;
use crate::markers::Marked;
use crate::objects::{
    Automation, Catalog, Entry, Named, POLICY, Scope, admits, denied, keep_nearest,
};
use crate::trace::Trace;
use crate::{Code, Finding, Options};

#[derive(Clone, Debug)]
pub struct Owner {
    pub policy: Arc<Named>,
    pub automation: Option<Arc<Automation>>,
}

impl Owner {
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.policy, &other.policy)
            && self.automation.as_ref().map(Arc::as_ptr)
                == other.automation.as_ref().map(Arc::as_ptr)
    }
}

#[derive(Default)]
pub(crate) struct Ownership {
    /// Empty where the pin is not served.
    pub owners: Vec<Owner>,
    /// The policy that the marker names, served or not.
    pub policy: Option<Arc<Named>>,
    pub findings: Vec<Finding>,
}

pub(crate) struct Owners<'a> {
    pub fleet: &'a Fleet,
    pub catalog: &'a Catalog<'a>,
    pub options: &'a Options,
    pub automations: &'a [Arc<Automation>],
    /// Whether some automation could not be read, so that nobody knows what it covers.
    pub any_unknown: bool,
    pub branch: Option<&'a str>,
    pub is_deployed: bool,
}

impl Owners<'_> {
    pub(crate) fn of(&self, pin: &Marked, trace: &Trace) -> Ownership {
        let mut ownership = Ownership::default();
        let anywhere = self.named(pin, trace, None, &pin.marker.namespace);
        ownership.policy = anywhere.iter().find_map(|entry| self.catalog.policy(entry).ok());

        let covering = match self.covering(pin) {
            _ if self.automations.is_empty() && !self.any_unknown => vec![None],
            Ok(covering) => covering.into_iter().map(Some).collect(),
            Err(_) if anywhere.is_empty() => {
                return Ownership {
                    findings: vec![self.unknown(pin, &pin.marker.namespace)],
                    ..ownership
                };
            }
            Err(finding) => {
                return Ownership {
                    findings: Vec::from_iter((!self.any_unknown).then_some(finding)),
                    ..ownership
                };
            }
        };

        // What one automation cannot serve is no fault when another does.
        let mut refusals = Vec::new();
        for automation in covering {
            let namespace = match automation {
                Some(automation) if pin.marker.namespace == "." => &automation.namespace,
                _ => &pin.marker.namespace,
            };
            let entries = self.named(pin, trace, automation.map(AsRef::as_ref), namespace);
            if entries.is_empty() {
                let is_lost = automation.is_some_and(|one| self.has_unreadable_policy(one.scope));
                let list = if is_lost { &mut ownership.findings } else { &mut refusals };
                list.push(self.unknown(pin, namespace));
            }
            for entry in entries {
                match self.catalog.policy(entry) {
                    Ok(policy) => match automation.map_or(Ok(()), |automation| {
                        self.admit(automation, entry, &policy, pin, trace)
                    }) {
                        Ok(()) => {
                            ownership.owners.push(Owner { policy, automation: automation.cloned() })
                        }
                        Err(refusal) => refusals.push(refusal),
                    },
                    Err(broken) => ownership.findings.push(broken),
                }
            }
        }
        // A suspended automation changes nothing, and keeps no other from its work.
        let is_active =
            |owner: &Owner| owner.automation.as_ref().is_none_or(|one| !one.is_suspended);
        if ownership.owners.iter().any(is_active) {
            ownership.owners.retain(is_active);
        }
        if !ownership.findings.is_empty() {
            // An owner that cannot choose might want another value than the others.
            ownership.owners.clear();
        } else if ownership.owners.is_empty() {
            ownership.findings.extend(
                refusals.into_iter().min_by_key(|refusal| refusal.code == Code::UnknownPolicy),
            );
        }
        ownership.policy =
            ownership.owners.first().map(|owner| Arc::clone(&owner.policy)).or(ownership.policy);
        ownership
    }

    fn has_unreadable_policy(&self, scope: Scope) -> bool {
        let broken =
            self.fleet.broken().iter().filter_map(|error| Some(error.span.as_ref()?.file()));
        broken.filter(|file| file.text().contains(POLICY)).any(|file| {
            self.fleet.deployments.iter().enumerate().any(|(index, one)| {
                Scope::of(self.fleet, index) == scope
                    && one.render.reads.has(file.tree(), file.path())
            })
        })
    }

    /// The policies of that name; of several, those of the clusters that read the pin, and of its namespace.
    fn named(
        &self,
        pin: &Marked,
        trace: &Trace,
        automation: Option<&Automation>,
        namespace: &str,
    ) -> Vec<&Entry> {
        let namespace = Some(namespace).filter(|namespace| !["", "."].contains(namespace));
        let scope = automation.map(|automation| automation.scope);
        let mut entries = self.catalog.find(POLICY, scope, namespace, &pin.marker.name);
        let reads = |entry: &&Entry| {
            trace.readers.iter().any(|&reader| Scope::of(self.fleet, reader) == entry.scope)
        };
        let is_clustered = |entry: &&Entry| matches!(entry.scope, Scope::Cluster(_));
        let is_neighbour = |entry: &&Entry| is_in_namespace(pin, trace, entry.namespace());
        for preferred in [&reads as &dyn Fn(&&Entry) -> bool, &is_clustered, &is_neighbour] {
            if entries.len() > 1 && entries.iter().any(preferred) {
                entries.retain(preferred);
            }
        }
        if !entries.iter().any(|entry| reads(entry) || is_clustered(entry)) {
            let own = automation.and_then(|automation| automation.span.as_ref());
            keep_nearest(&mut entries, own.or(Some(&pin.value)));
        }
        entries
    }

    fn covering(&self, pin: &Marked) -> Result<Vec<&Arc<Automation>>, Finding> {
        let uncovered =
            |message: String, help: &str| Code::UncoveredPin.at(pin.at.clone(), message, help);
        let by_path: Vec<_> = self
            .automations
            .iter()
            .filter(|automation| pin.value.path().is_within(&automation.path))
            .collect();
        if by_path.is_empty() {
            let paths: std::collections::BTreeSet<_> =
                self.automations.iter().map(|automation| &automation.path).collect();
            let message = format!("no automation covers this file; they update {}", listed(paths));
            return Err(uncovered(
                message,
                "widen an automation's `update.path`, or remove the marker",
            ));
        }
        let on = |branch: Option<&str>| -> Vec<_> {
            by_path
                .iter()
                .copied()
                .filter(|automation| {
                    automation.branch.is_none() || automation.branch.as_deref() == branch
                })
                .collect()
        };
        let own = on(self.branch);
        if !own.is_empty() {
            return Ok(own);
        }

        let theirs = by_path.iter().filter_map(|automation| automation.branch.as_deref());
        let theirs = theirs.min_by_key(|branch| (!["main", "master"].contains(branch), *branch));
        let (here, there) = (self.branch.unwrap_or_default(), theirs.unwrap_or_default());
        let is_named =
            self.automations.iter().any(|automation| automation.branch.as_deref() == Some(here));
        if is_named || (self.is_deployed && self.options.writes) {
            let message = format!(
                "this file's automation updates the branch `{there}`, and this is `{here}`"
            );
            return Err(uncovered(
                message,
                &format!("bring its updates here with `repin promote --from-ref {there}`"),
            ));
        }
        Ok(on(theirs))
    }

    fn admit(
        &self,
        automation: &Automation,
        entry: &Entry,
        policy: &Named,
        pin: &Marked,
        trace: &Trace,
    ) -> Result<(), Finding> {
        let (own, other) = (automation.namespace.as_str(), entry.namespace());
        let refusal = |code: Code, why: &str, help: &str| {
            let message = format!("automation {} {why} policy `{}`", automation.id(), policy.name);
            code.at(pin.at.clone(), message, help)
                .related(automation.span.clone(), "the automation")
        };
        if !automation.selector.matches(entry.node.at(&["metadata", "labels"])) {
            return Err(refusal(
                Code::UncoveredPin,
                "does not select",
                "give the policy the labels of its `policySelector`",
            ));
        }
        if own == other || own.is_empty() || other.is_empty() {
            return Ok(());
        }
        if self.options.no_cross_namespace_refs {
            return Err(refusal(
                Code::AccessDenied,
                "may not, under --no-cross-namespace-refs, use",
                &format!("move the policy to `{own}`"),
            ));
        }
        if self
            .automations
            .iter()
            .any(|rival| rival.namespace == other && rival.scope.meets(automation.scope))
        {
            let help = format!(
                "`{other}` has an automation of its own for this repository; make that one cover \
                 this file"
            );
            return Err(refusal(Code::AccessDenied, "may not use", &help));
        }

        let home = self.options.live.as_ref().map_or("flux-system", |live| &live.namespace);
        let is_theirs = is_in_namespace(pin, trace, other);
        let labels = self.catalog.namespace_labels(automation.scope, own);
        match &policy.repository {
            Some(repository) if !(own == home && is_theirs || admits(repository, own, labels)) => {
                let message = format!(
                    "automation {} may not use policy `{}` of another namespace",
                    automation.id(),
                    policy.name
                );
                Err(denied(Some(pin.at.clone()), message, repository, own))
            }
            _ => Ok(()),
        }
    }

    fn unknown(&self, pin: &Marked, namespace: &str) -> Finding {
        let name = &pin.marker.name;
        if let Some(finding) = self.catalog.unnamed(namespace, name) {
            return finding;
        }
        let help = match self.catalog.suggest(POLICY, namespace, name) {
            _ if pin.marker.policy().contains("${") => {
                "variables are not substituted in comments; write the policy's real name".into()
            }
            Some(near) if near == format!("{namespace}:{name}") => {
                "it exists, but not in the cluster whose automation covers this file".into()
            }
            Some(near) => format!("change it to `{near}`"),
            None => "add that ImagePolicy, or pass the checkout that has it with --with".into(),
        };
        Code::UnknownPolicy.at(
            pin.at.clone(),
            format!("no policy named `{namespace}:{name}`"),
            help,
        )
    }
}

/// Whether the pin stands in, or reaches, an object of that namespace.
fn is_in_namespace(pin: &Marked, trace: &Trace, namespace: &str) -> bool {
    let mut arrivals = trace.arrivals.iter().chain(&trace.overwritten);
    !namespace.is_empty()
        && (pin.object.namespace == namespace
            || arrivals.any(|one| *one.object.namespace == *namespace))
}
