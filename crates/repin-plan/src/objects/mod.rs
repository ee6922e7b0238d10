//! Flux's image objects, as each cluster has them.

mod automation;
mod policy;
mod resolve;
mod unknown;

use std::sync::{Arc, OnceLock};

pub use automation::Automation;
pub(crate) use policy::{GuardSettings, located};
pub use policy::{Named, PolicyReader, admits};
use repin_fleet::{Fleet, UnknownVariable};
use repin_source::{Span, nearest};
use repin_yaml::Node;
pub(crate) use resolve::denied;
use rustc_hash::FxHashMap;

use crate::Finding;

pub(crate) const POLICY: &str = "ImagePolicy";
const REPOSITORY: &str = "ImageRepository";
const AUTOMATION: &str = "ImageUpdateAutomation";
const NAMESPACE: &str = "Namespace";
const SOURCE: &str = "GitRepository";

/// A cluster's own objects, which a controller passes in the place of the rendered ones.
#[derive(Clone, Debug)]
pub struct Live {
    /// Policies, repositories and Namespaces, and the automations for this repository with their sources.
    pub objects: Vec<Node>,
    /// The automation that is being run, as `NAMESPACE/NAME`.
    pub automation: String,
    /// The controller's own namespace.
    pub namespace: String,
    /// The login for the rules of `repin.yaml`. A policy's is `NAMESPACE/NAME` of its ImageRepository.
    pub rule_login: Arc<str>,
}

/// Which objects see each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Cluster(usize),
    /// A deployment that no cluster reaches.
    Deployment(usize),
    /// Read from files, or live.
    Loose,
}

impl Scope {
    pub(crate) fn of(fleet: &Fleet, deployment: usize) -> Self {
        fleet.deployments[deployment].cluster.map_or(Self::Deployment(deployment), Self::Cluster)
    }

    /// Whether both may be in one cluster.
    pub(crate) fn meets(self, other: Self) -> bool {
        self.cluster().zip(other.cluster()).is_none_or(|(a, b)| a == b)
    }

    fn cluster(self) -> Option<usize> {
        if let Self::Cluster(cluster) = self { Some(cluster) } else { None }
    }
}

pub(crate) struct Entry {
    pub scope: Scope,
    pub node: Node,
    unknown: Vec<UnknownVariable>,
    /// Whether no cluster has rendered it, so that it may still get a namespace.
    is_as_written: bool,
    /// The deployment that holds it, where that is in doubt.
    doubted: Option<usize>,
    policy: OnceLock<Result<Arc<Named>, Finding>>,
}

impl Entry {
    pub(crate) fn namespace(&self) -> &str {
        self.node.str_at(&["metadata", "namespace"]).unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.node.str_at(&["metadata", "name"]).unwrap_or_default()
    }

    pub(crate) fn span(&self) -> Option<Span> {
        self.node.at(&["metadata", "name"]).and_then(Node::span)
    }
}

pub(crate) struct Catalog<'a> {
    fleet: &'a Fleet,
    is_live: bool,
    /// By kind, then by name.
    entries: FxHashMap<&'static str, FxHashMap<String, Vec<Entry>>>,
    pub reader: PolicyReader<'a>,
}

impl<'a> Catalog<'a> {
    pub(crate) fn new(fleet: &'a Fleet, live: Option<&Live>) -> Self {
        let reader = PolicyReader::new(Some(fleet.tree()));
        let mut catalog =
            Self { fleet, is_live: live.is_some(), entries: FxHashMap::default(), reader };
        for node in live.map_or(&fleet.strays, |live| &live.objects) {
            catalog.add(None, node, &[]);
        }
        for (index, deployment) in fleet.deployments.iter().enumerate().filter(|_| live.is_none()) {
            let charts = deployment
                .render
                .releases
                .iter()
                .flat_map(|release| release.manifests.iter().flatten());
            for object in
                deployment.render.objects.iter().chain(charts).chain(&deployment.render.remnants)
            {
                catalog.add(Some(index), &object.node, &object.unknown);
            }
        }
        catalog
    }

    fn add(&mut self, deployment: Option<usize>, node: &Node, unknown: &[UnknownVariable]) {
        let Some(kind) = [POLICY, REPOSITORY, AUTOMATION, NAMESPACE, SOURCE]
            .into_iter()
            .find(|kind| node.str_at(&["kind"]) == Some(kind))
        else {
            return;
        };
        if kind == NAMESPACE
            || node
                .str_at(&["apiVersion"])
                .is_some_and(|version| version.contains(".toolkit.fluxcd.io/"))
        {
            let scope = deployment.map_or(Scope::Loose, |index| Scope::of(self.fleet, index));
            let render = |index: usize| &self.fleet.deployments[index].render;
            let is_remnant = deployment.is_some_and(|index| !render(index).remnants.is_empty());
            let entry = Entry {
                scope,
                is_as_written: is_remnant || scope.cluster().is_none(),
                doubted: deployment.filter(|&index| render(index).is_in_doubt),
                node: node.clone(),
                unknown: unknown.to_vec(),
                policy: OnceLock::new(),
            };
            self.entries
                .entry(kind)
                .or_default()
                .entry(entry.name().to_owned())
                .or_default()
                .push(entry);
        }
    }

    pub(crate) fn all(&self, kind: &str) -> impl Iterator<Item = &Entry> {
        self.entries.get(kind).into_iter().flat_map(|names| names.values().flatten())
    }

    /// The objects that a name means when seen from `scope`: its own, else those that no cluster reaches,
    /// else (but never from one cluster into another) any. With no `namespace`, all of that name.
    pub(crate) fn find(
        &self,
        kind: &str,
        scope: Option<Scope>,
        namespace: Option<&str>,
        name: &str,
    ) -> Vec<&Entry> {
        let distance = |entry: &Entry| {
            let is_clustered = entry.scope.cluster().is_some();
            let by_scope = match scope {
                None => 0,
                Some(scope) if scope == entry.scope => 0,
                Some(_) if !is_clustered => 1,
                Some(Scope::Cluster(_)) => return None,
                Some(_) => 2,
            };
            // An object with no namespace gets one from whatever applies it.
            let is_exact = namespace.is_none_or(|namespace| namespace == entry.namespace());
            (is_exact
                || (entry.namespace().is_empty()
                    && (entry.is_as_written || namespace == Some("default"))))
            .then_some((!is_exact, by_scope))
        };
        let named = self
            .entries
            .get(kind)
            .and_then(|names| names.get(name))
            .map_or(&[][..], |entries| entries);
        let least = named.iter().filter_map(distance).min();
        named.iter().filter(|entry| least.is_some() && distance(entry) == least).collect()
    }

    /// The names, as `NAMESPACE:NAME`, that `wanted` may be a slip for.
    pub(crate) fn suggest(&self, kind: &str, namespace: &str, name: &str) -> Option<String> {
        let full = |entry: &Entry| {
            format!(
                "{}:{}",
                if entry.namespace().is_empty() { namespace } else { entry.namespace() },
                entry.name()
            )
        };
        let names = self.entries.get(kind)?.keys();
        let longer = || names.clone().filter(|other| other.starts_with(name)).min();
        let near = nearest(name, names.clone()).or_else(longer)?;
        let entries = self.find(kind, None, None, near);
        entries
            .iter()
            .find(|entry| entry.namespace() == namespace)
            .or(entries.first())
            .map(|entry| full(entry))
    }

    pub(crate) fn namespace_labels(&self, scope: Scope, namespace: &str) -> Option<&Node> {
        self.find(NAMESPACE, Some(scope), None, namespace).first()?.node.at(&["metadata", "labels"])
    }
}

/// Where no cluster tells which of several objects is meant, the folders that each shares with `to` do.
pub(crate) fn keep_nearest(entries: &mut Vec<&Entry>, to: Option<&Span>) {
    let shared = |entry: &Entry| {
        let (own, to) = entry.span().zip(to).filter(|(own, to)| own.is_here() == to.is_here())?;
        let steps = own.path().as_str().split('/').zip(to.path().as_str().split('/'));
        Some(steps.take_while(|(a, b)| a == b).count())
    };
    if entries.len() > 1 {
        let most = entries.iter().filter_map(|entry| shared(entry)).max();
        entries.retain(|entry| shared(entry) == most);
    }
}
