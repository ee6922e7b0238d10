//! Flux's image objects, as each cluster has them.

mod automation;
mod policy;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

pub use automation::Automation;
pub(crate) use policy::{GuardSettings, located};
pub use policy::{Named, PolicyReader, admits};
use repin_fleet::{Fleet, UnknownVariable, Whereabouts};
use repin_source::{Diagnostic, Span, Text, TreePath, nearest};
use repin_yaml::Node;
use rustc_hash::FxHashMap;

use crate::{Code, Finding};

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
            catalog.add(Scope::Loose, node, &[]);
        }
        for (index, deployment) in fleet.deployments.iter().enumerate().filter(|_| live.is_none()) {
            let charts = deployment
                .render
                .releases
                .iter()
                .flat_map(|release| release.manifests.iter().flatten());
            for object in deployment.render.objects.iter().chain(charts) {
                catalog.add(Scope::of(fleet, index), &object.node, &object.unknown);
            }
        }
        catalog
    }

    fn add(&mut self, scope: Scope, node: &Node, unknown: &[UnknownVariable]) {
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
            let entry = Entry {
                scope,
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
            // Outside a cluster, an object with no namespace gets one from whatever applies it.
            let is_exact = namespace.is_none_or(|namespace| namespace == entry.namespace());
            (is_exact
                || (entry.namespace().is_empty()
                    && (!is_clustered || namespace == Some("default"))))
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

    /// `unknown-variable` for a policy that may be the one meant, once its variables are known.
    pub(crate) fn unnamed(&self, namespace: &str, name: &str) -> Option<Finding> {
        let may_be = |written: &str, wanted: &str| match written.split_once("${") {
            Some((start, _)) => {
                wanted.starts_with(start)
                    && wanted.ends_with(written.rsplit('}').next().unwrap_or_default())
            }
            None => written == wanted,
        };
        let open = self.all(POLICY).filter(|entry| {
            !entry.unknown.is_empty()
                && may_be(entry.name(), name)
                && (namespace == "." || may_be(entry.namespace(), namespace))
        });
        let entry = open.min_by_key(|entry| (entry.span(), entry.scope.cluster()))?;
        let mut names = ["name", "namespace"]
            .into_iter()
            .filter_map(|key| entry.node.text_at(&["metadata", key]));
        let reference = names.find(|text| text.contains("${"))?;
        let subject = format!("policy {}:{}", entry.namespace(), entry.name());
        Some(self.unknown_variable(entry, &subject, reference))
    }

    pub(crate) fn namespace_labels(&self, scope: Scope, namespace: &str) -> Option<&Node> {
        self.find(NAMESPACE, Some(scope), None, namespace).first()?.node.at(&["metadata", "labels"])
    }

    pub(crate) fn policy(&self, entry: &Entry) -> Result<Arc<Named>, Finding> {
        entry.policy.get_or_init(|| self.read_policy(entry).map(Arc::new)).clone()
    }

    fn read_policy(&self, entry: &Entry) -> Result<Named, Finding> {
        let subject = format!("policy {}:{}", entry.namespace(), entry.name());
        self.require_known(
            entry,
            &subject,
            &["imageRepositoryRef", "policy", "filterTags", "digestReflectionPolicy", "suspend"],
        )?;
        let name =
            entry.node.text_at(&["spec", "imageRepositoryRef", "name"]).ok_or_else(|| {
                Code::BadPolicy.at(
                    entry.span(),
                    format!("{subject} names no ImageRepository"),
                    "add `spec.imageRepositoryRef.name`",
                )
            })?;
        let namespace = entry
            .node
            .str_at(&["spec", "imageRepositoryRef", "namespace"])
            .unwrap_or(entry.namespace());
        let mut repositories = self.find(REPOSITORY, Some(entry.scope), Some(namespace), name);
        keep_nearest(&mut repositories, entry.span().as_ref());
        let Some(&repository) = repositories.first() else {
            let help = match self.suggest(REPOSITORY, namespace, name) {
                Some(near) => format!("the nearest is `{near}`"),
                None => "add it, or pass the checkout that has it with --with".into(),
            };
            return Err(Code::UnknownPolicy.at(
                name.span(),
                format!("no ImageRepository named `{namespace}:{name}`"),
                help,
            ));
        };
        self.require_known(repository, &subject, &["image", "exclusionList", "suspend"])?;

        let own = entry.namespace();
        if !own.is_empty()
            && own != namespace
            && !admits(&repository.node, own, self.namespace_labels(entry.scope, own))
        {
            let message = format!(
                "{subject} uses an ImageRepository of `{namespace}`, which does not admit `{own}`"
            );
            return Err(denied(name.span(), message, &repository.node, own));
        }
        let mut named = self
            .reader
            .read(&entry.node, &repository.node)
            .map_err(|error| Code::BadPolicy.of(error.at(entry.span())))?;
        if self.is_live {
            named.policy.subject.access.login = Some(format!("{namespace}/{name}").into());
        }
        Ok(named)
    }

    /// Refuses an object whose `fields` hang on a variable that is not in Git, or on a render that fails.
    fn require_known(&self, entry: &Entry, subject: &str, fields: &[&str]) -> Result<(), Finding> {
        let is_stray = entry.scope == Scope::Loose && !self.is_live;
        if let Some(failed) = is_stray.then(|| self.fleet.failure_over(&entry.node)).flatten() {
            let message = format!(
                "{subject} is not known, because {} cannot be rendered and may change it",
                failed.id
            );
            return Err(Code::PassedOver.at(
                entry.span(),
                message,
                "`repin images` says why; until that is mended its pins stay as they are",
            ));
        }
        let mut texts = Vec::new();
        for node in fields
            .iter()
            .filter_map(|field| entry.node.at(&["spec", field]))
            .filter(|_| !entry.unknown.is_empty())
        {
            repin_fleet::each_scalar(node, &mut |_, scalar| texts.push(scalar.text.clone()));
        }
        let used = entry
            .unknown
            .iter()
            .find(|variable| texts.iter().any(|text| text.contains(variable.reference.as_str())));
        used.map_or(Ok(()), |variable| {
            Err(self.unknown_variable(entry, subject, &variable.reference))
        })
    }

    fn unknown_variable(&self, entry: &Entry, subject: &str, reference: &Text) -> Finding {
        let variable =
            entry.unknown.iter().find(|variable| reference.contains(variable.reference.as_str()));
        let name = reference.split("${").nth(1).unwrap_or_default();
        let name =
            name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
        let Some((variable, cluster)) = variable.zip(entry.scope.cluster()) else {
            let help = "name the entry folder that applies it under `clusters:` in repin.yaml, with its `vars`";
            return Code::UnknownVariable.at(
                reference.span(),
                format!("{subject} depends on `${{{name}}}`, which nothing here substitutes"),
                help,
            );
        };
        // One finding stands for every cluster that has this object.
        let kind = entry.node.str_at(&["kind"]).unwrap_or_default();
        let lacking = self
            .find(kind, None, Some(entry.namespace()), entry.name())
            .into_iter()
            .filter(|other| other.unknown.iter().any(|other| other.name == variable.name));
        let clusters: BTreeSet<usize> =
            lacking.filter_map(|other| other.scope.cluster()).chain([cluster]).collect();
        let lines = clusters.iter().map(|&cluster| {
            format!(
                "\n  - {{path: {}, vars: {{{}: VALUE}}}}",
                self.fleet.clusters[cluster].folder, variable.name
            )
        });
        Code::UnknownVariable.at(
            reference.span(),
            format!(
                "{subject} depends on `${{{}}}`, whose value is not in Git: it may come from {}",
                variable.name, variable.from
            ),
            format!("add it to repin.yaml:\nclusters:{}", lines.collect::<String>()),
        )
    }

    /// The automations for this repository, and a finding for each that cannot work.
    pub(crate) fn automations(&self) -> (Vec<Arc<Automation>>, Vec<Finding>) {
        let (mut automations, mut findings) = (Vec::new(), Vec::new());
        for entry in self.all(AUTOMATION) {
            match self.read_automation(entry) {
                Ok(automation) => automations.extend(automation.map(Arc::new)),
                Err(finding) => findings.push(finding),
            }
        }
        let broken = self.fleet.broken().iter().filter_map(|error| error.span.as_ref());
        for span in broken.filter(|span| !self.is_live && span.file().text().contains(AUTOMATION)) {
            findings.push(Code::PassedOver.at(
                span.clone(),
                "an automation in this file cannot be read, so the pins that no other covers stay as they are",
                "mend the file",
            ));
        }
        automations.sort_by(|a, b| {
            (&a.span, a.id(), a.scope.cluster()).cmp(&(&b.span, b.id(), b.scope.cluster()))
        });
        (automations, findings)
    }

    fn read_automation(&self, entry: &Entry) -> Result<Option<Automation>, Finding> {
        let (namespace, name) = Automation::source_of(&entry.node);
        let (whereabouts, source) = if self.is_live {
            (
                Whereabouts::Here,
                self.find(SOURCE, None, Some(namespace), name)
                    .first()
                    .map(|source| source.node.clone()),
            )
        } else {
            self.fleet.source(entry.scope.cluster(), namespace, name)
        };
        if whereabouts == Whereabouts::Foreign {
            return Ok(None);
        }
        if let Some(text) =
            Automation::deciding(&entry.node, source.as_ref()).find(|text| text.contains("${"))
        {
            return Err(self.unknown_variable(
                entry,
                &format!("automation {}/{}", entry.namespace(), entry.name()),
                text,
            ));
        }
        let mut automation = Automation::read(&entry.node, source.as_ref())
            .map_err(|error| Code::BadPolicy.of(error.at(entry.span())))?;
        automation.scope = entry.scope;
        let exists = |path: &TreePath| self.fleet.tree().resolve(path).ok().map(|(real, _)| real);
        match exists(&automation.path) {
            Some(real) => automation.path = real,
            None if whereabouts == Whereabouts::Unknown => return Ok(None),
            None => {}
        }
        Ok(Some(automation))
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

/// `access-denied`, with the lines that would admit `namespace`.
pub(crate) fn denied(
    at: Option<Span>,
    message: String,
    repository: &Node,
    namespace: &str,
) -> Finding {
    let lines = format!(
        "accessFrom:\n  namespaceSelectors:\n    - matchLabels: {{kubernetes.io/metadata.name: {namespace}}}"
    );
    let diagnostic = Diagnostic::new(message)
        .at(at)
        .with_help(format!("to admit it, add this to the ImageRepository's spec:\n{lines}"));
    Code::AccessDenied
        .of(diagnostic)
        .related(repository.at(&["metadata", "name"]).and_then(Node::span), "the ImageRepository")
}
