//! What a repository deploys, in words that are free of Flux and Argo CD.

use std::fmt;
use std::sync::Arc;

use repin_kustomize::{Build, GapKind, ObjectId, Offer};
use repin_source::{Diagnostic, Reads, RemoteUrl, Splice, Text, Tree, TreeName, TreePath};
use repin_yaml::Node;

use crate::argo::source::SHARED_FILE;
use crate::role::Role;

/// A repository that is at hand.
#[derive(Clone)]
pub struct Checkout {
    pub tree: Tree,
    pub remotes: Vec<RemoteUrl>,
    /// The branch that the tree is of, where that is known.
    pub branch: Option<String>,
}

/// What `repin.yaml` says of one cluster.
#[derive(Clone, Debug)]
pub struct ClusterSettings {
    pub path: Text,
    /// Variables that live only in the cluster.
    pub vars: Vec<(Text, Text)>,
}

/// An entry folder, with every deployment that is reachable from it.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub tree: TreeName,
    pub folder: TreePath,
}

/// The name that users see and give to `--in`.
impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.tree.qualify(&self.folder))
    }
}

/// Something that is rendered and applied.
#[derive(Clone, Debug)]
pub struct Deployment {
    /// Unique in the fleet, the same after an edit, and accepted by `--in`: the folder of a plain
    /// kustomization, else `namespace/name`, after `CLUSTER:` where the fleet has several clusters.
    pub id: String,
    pub tool: Tool,
    /// Empty for a plain kustomization.
    pub name: String,
    pub namespace: String,
    /// An index into the fleet's clusters.
    pub cluster: Option<usize>,
    /// The index of the deployment that applies this one's declaration.
    pub parent: Option<usize>,
    /// The folder that it renders, where that is in this repository.
    pub folder: Option<TreePath>,
    /// The branch of this repository that it follows, where it names one.
    pub branch: Option<String>,
    /// The Flux Kustomization or Argo CD Application, as rendered.
    pub declaration: Option<Node>,
    /// Shared with the fleet before an edit when nothing that it depends on changed.
    pub render: Arc<Render>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Kustomize,
    Flux,
    ArgoCd,
}

impl Deployment {
    /// Where an Application's override files would be, the one that wins first.
    pub fn override_files(&self) -> impl Iterator<Item = TreePath> {
        let names = [format!(".argocd-source-{}.yaml", self.name), SHARED_FILE.to_owned()];
        let folder = self.folder.as_ref().filter(|_| self.tool == Tool::ArgoCd);
        names.into_iter().filter_map(move |name| Some(folder?.child(&name)))
    }

    /// The files that decide what it runs, or would if they were there.
    pub fn files(&self) -> impl Iterator<Item = TreePath> {
        let declared = self.declaration.as_ref().and_then(|node| node.get("spec")?.span());
        let read = self.render.reads.files().chain(&self.render.unseen).cloned();
        read.chain(declared.map(|span| span.path().clone())).chain(self.override_files())
    }
}

/// What rendering one deployment gave.
#[derive(Debug, Default)]
pub struct Render {
    /// What is applied, in order. Objects that a chart made are in their [`Release`].
    pub objects: Vec<Object>,
    pub releases: Vec<Release>,
    /// The files of this repository that it read, charts included.
    pub reads: Reads,
    /// More files that it would read if it could be rendered whole.
    pub unseen: Vec<TreePath>,
    /// What it was given besides those files: its declaration's spec, and the data of its variables.
    pub inputs: Vec<Node>,
    /// Parts that cannot be had here. What depends on them is unknown.
    pub gaps: Vec<Diagnostic>,
    /// Whether one of those may change any of the objects, as a plugin can.
    pub is_unfinished: bool,
    /// Why it fails here and would fail in the cluster. What could still be made of it is kept.
    pub failure: Option<Diagnostic>,
    /// Where it gave no object: those of its files that matter to a fleet, as they are written.
    pub remnants: Vec<Object>,
    /// Whether its remnants, or its objects, may differ in the cluster, since a render that would
    /// change them stopped.
    pub is_in_doubt: bool,
    /// Each image override and targeted patch that ran.
    pub offers: Vec<Offer>,
    pub(crate) notes: Notes,
}

/// What only this crate needs to know of a render.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    /// See [`Deployment::folder`].
    pub folder: Option<TreePath>,
    /// See [`Deployment::branch`].
    pub branch: Option<String>,
    /// The variables that its `postBuild` defines.
    pub defined: Vec<Text>,
    /// References that its `postBuild` met and has neither a value nor a default for.
    pub unset: Vec<UnsetVariable>,
    /// An Application's sources.
    pub sources: Vec<crate::argo::Source>,
}

#[derive(Clone, Debug)]
pub(crate) struct UnsetVariable {
    pub name: String,
    /// The whole `${…}`, with its origin.
    pub reference: Text,
    pub object: ObjectId,
    /// Whether it stands in a part of a Flux Kustomization that this one substitutes again.
    pub is_passed_on: bool,
    /// The failure that it causes in strict mode.
    pub failure: Option<Diagnostic>,
}

impl Render {
    /// What reaches the cluster from the deployment itself. A HelmRelease's manifests come from Helm.
    pub fn applied(&self) -> impl Iterator<Item = &Object> {
        let inflated = self.releases.iter().filter(|release| !release.is_applied);
        self.objects.iter().chain(inflated.flat_map(|release| release.manifests.iter().flatten()))
    }

    /// What the cluster has from it, as far as can be told.
    pub fn standing(&self) -> impl Iterator<Item = &Object> {
        self.applied().chain(&self.remnants)
    }

    /// Its failure, or else the first of its parts or charts that is not known.
    pub fn why_not_whole(&self) -> Option<&Diagnostic> {
        let charts = self.releases.iter().filter_map(|release| release.manifests.as_ref().err());
        self.failure.iter().chain(&self.gaps).chain(charts).next()
    }

    /// Keeps the first failure.
    pub(crate) fn fail(&mut self, failure: Diagnostic) {
        self.failure.get_or_insert(failure);
    }

    /// Takes in all that a build gave.
    pub(crate) fn absorb(&mut self, build: Build) {
        let first = self.releases.len();
        for (index, chart) in build.charts.iter().enumerate() {
            let is_repeat = build.charts[..index].iter().any(|other| other.name == chart.name);
            let name =
                if is_repeat { format!("{}#{index}", chart.name) } else { chart.name.clone() };
            self.releases.push(Release {
                awaits_version: false,
                post_renderers: Vec::new(),
                id: ObjectId { kind: "HelmChart".into(), name, ..ObjectId::default() },
                field: "values",
                is_applied: false,
                layers: vec![chart.values.clone()],
                values: chart.values.clone(),
                chart: None,
                manifests: Ok(Vec::new()),
                gaps: Vec::new(),
            });
        }
        for object in build.objects {
            let chart = object
                .chart
                .and_then(|own| build.charts.iter().position(|chart| Arc::ptr_eq(chart, &own)));
            let manifests = chart.and_then(|at| self.releases[first + at].manifests.as_mut().ok());
            manifests.unwrap_or(&mut self.objects).push(Object::new(object.id, object.node));
        }
        for Release { manifests, values, .. } in &mut self.releases[first..] {
            let nodes = manifests.iter_mut().flatten().map(|object| &mut object.node);
            crate::helm::regain(nodes, values, None, None);
        }
        self.reads.extend(&build.reads);
        self.is_unfinished |= build.gaps.iter().any(|gap| gap.kind == GapKind::Transformer);
        self.gaps.extend(build.gaps.into_iter().map(|gap| gap.diagnostic));
        self.offers.extend(build.offers);
        self.failure = self.failure.take().or(build.error);
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    /// The identity before name hashing, by which two renders are paired.
    pub id: ObjectId,
    pub node: Node,
    /// Fields, such as `spec` or `spec.values`, that only instruct a further deployment or release
    /// of this fleet. A value there has arrived nowhere yet.
    pub hands_on: &'static [&'static str],
    /// Variables whose values are not in Git. Each still stands in the node as `${name…}`.
    pub unknown: Vec<UnknownVariable>,
}

impl Object {
    pub fn new(id: ObjectId, node: Node) -> Self {
        let hands_on: &[&str] = match Role::of(&node) {
            Role::FluxKustomization | Role::Application => &["spec"],
            Role::HelmRelease => &["spec.values"],
            _ => &[],
        };
        Self { id, node, hands_on, unknown: Vec::new() }
    }
}

impl From<Node> for Object {
    fn from(node: Node) -> Self {
        Self::new(ObjectId::of(&node), node)
    }
}

#[derive(Clone, Debug)]
pub struct UnknownVariable {
    pub name: String,
    /// The whole `${…}`, with its origin.
    pub reference: Text,
    /// Where it may come from: "ConfigMap flux-system/settings".
    pub from: String,
}

/// A Helm chart with its values.
#[derive(Clone, Debug)]
pub struct Release {
    /// The HelmRelease, the Application or the `helmCharts` entry. Unique in its render.
    pub id: ObjectId,
    /// The field of that object under which to show the values, such as `spec.values`.
    pub field: &'static str,
    /// Whether the values are themselves applied, as a HelmRelease's are.
    pub is_applied: bool,
    /// Each source of values, lowest first, whether or not a later one hides it.
    pub layers: Vec<Node>,
    /// What the chart is given. A value that won over another has that one in its history.
    pub values: Node,
    /// The chart's own folder, where it is in this repository.
    pub chart: Option<TreePath>,
    /// Whether an edit of the chart's own files is deployed only with a new version of the chart.
    pub awaits_version: bool,
    /// The kustomizations that run over what Helm makes.
    pub post_renderers: Vec<Node>,
    /// What Helm made, or why proof ends at the values. Origins stop at Helm.
    pub manifests: Result<Vec<Object>, Diagnostic>,
    /// Subcharts that are not at hand: what only they read is unknown.
    pub gaps: Vec<Diagnostic>,
}

/// An image that a deployment runs.
#[derive(Clone, Debug)]
pub struct Image {
    pub object: ObjectId,
    /// Such as `spec.template.spec.containers[0].image`.
    pub field: String,
    /// `name[:tag][@digest]`, each part with its origin where it has one.
    pub reference: Text,
    /// The rendered values that it is made of, with their histories: one, or Helm's several.
    pub values: Vec<Text>,
    /// The index of the release that it is part of.
    pub release: Option<usize>,
}

/// Something wrong that rendering showed. One cause gives one problem, however many deployments it hits.
#[derive(Clone, Debug)]
pub struct Problem {
    pub kind: ProblemKind,
    pub diagnostic: Diagnostic,
    /// The deployments that it hits, by index.
    pub deployments: Vec<usize>,
    /// What `check --fix` writes; empty where the way out is not clear.
    pub fix: Vec<Splice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    RenderFailed,
    EmptySubstitution,
    DeadOverride,
}

/// Where a Flux source's files are.
#[derive(Clone, Debug, PartialEq)]
pub enum Whereabouts {
    Here,
    /// Another repository, at hand or not.
    Foreign,
    /// There is nothing to compare: it is this repository if the path in question exists here.
    Unknown,
}
