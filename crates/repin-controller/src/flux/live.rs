//! The cluster's objects that one automation's plan may see. What is left out here cannot reach its
//! commits, its status or its events.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use repin_plan::Automation;
use repin_source::Diagnostic;
use repin_yaml::Node;
use serde::Deserialize;

use super::source::Source;
use super::{Flux, policy};
use crate::{Key, Object, Reference};

pub fn source_of(automation: &Object) -> Key {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        source_ref: Reference,
    }
    automation.spec::<Spec>().unwrap_or_default().source_ref.seen_from(&automation.key)
}

pub struct Seen {
    pub object: Arc<Object>,
    /// Of another tenant's automation, it is known only that its namespace serves its own policies.
    pub is_mere_claim: bool,
}

impl Seen {
    pub fn node(&self) -> Result<Node, Diagnostic> {
        let mut node = self.object.node()?;
        if let Some(fields) = node.as_map_mut().filter(|_| self.is_mere_claim) {
            // No tree has this path, so it covers no file.
            fields.set("spec", repin_yaml::parse_one(&"{update: {path: .git}}".into())?);
        }
        Ok(node)
    }
}

impl Flux {
    /// `identity` is that of the automation's Git repository.
    pub(super) fn seen_by(&self, automation: &Arc<Object>, identity: &str) -> Vec<Seen> {
        let own = &automation.key.namespace;
        let may_cross = !self.core.settings.no_cross_namespace_refs;
        let (mut objects, mut claims) = (vec![Arc::clone(automation)], Vec::new());
        let mut namespaces = BTreeSet::from([own.clone()]);
        objects.extend(self.sources.get(&source_of(automation)));
        for other in self.automations.store.all() {
            let is_same = |source: &Arc<Object>| {
                Source::url_of(source).is_ok_and(|url| url.identity() == identity)
            };
            let source = self.sources.get(&source_of(&other)).filter(is_same);
            let Some(source) = source.filter(|_| other.key != automation.key && !other.is_deleted)
            else {
                continue;
            };
            // Anyone can name a repository. Only a tenant that may push to it has a say in it.
            let has_a_say = other.key.namespace == *own
                || (may_cross && source.key == source_of(automation))
                || self.writers.lock().get(&other.key).is_some_and(|written| written == identity);
            if has_a_say && other.node().is_ok_and(|node| Automation::read(&node, None).is_ok()) {
                namespaces.insert(other.key.namespace.clone());
                objects.extend([other, source]);
            } else {
                claims.push(Seen { object: other, is_mere_claim: true });
            }
        }

        let policies = match may_cross {
            true if **own == *self.core.home => self.policies.store.all(),
            true => self.lent_to(own),
            false => Vec::new(),
        };
        let of_members = namespaces.iter().flat_map(|name| self.policies.store.in_namespace(name));
        for one in policies.into_iter().chain(of_members).filter(|one| !one.is_deleted) {
            let repository = self.repositories.store.get(&policy::repository_of(&one));
            objects.extend(
                repository.filter(|found| may_cross || found.key.namespace == one.key.namespace),
            );
            objects.extend(self.namespace(&one.key.namespace));
            objects.push(one);
        }
        objects.extend(self.namespace(own));
        let distinct: BTreeMap<_, _> =
            objects.into_iter().map(|one| (one.uid.clone(), one)).collect();
        distinct
            .into_values()
            .map(|object| Seen { object, is_mere_claim: false })
            .chain(claims)
            .collect()
    }

    /// The policies whose ImageRepository admits a namespace.
    fn lent_to(&self, namespace: &str) -> Vec<Arc<Object>> {
        let lent =
            self.repositories.store.all().into_iter().filter(|one| self.admits(one, namespace));
        let users = lent.flat_map(|repository| self.repository_of_policy.users(&repository.key));
        users.filter_map(|key| self.policies.store.get(&key)).collect()
    }
}
