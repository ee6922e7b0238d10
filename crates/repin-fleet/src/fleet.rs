//! A repository's clusters and deployments, before and after an edit.

use std::sync::Arc;

use rayon::prelude::*;
use repin_kustomize::Outside;
use repin_source::{ReadError, Tree, TreePath};
use repin_yaml::{Node, ParseCache};
use rustc_hash::FxHashMap;

use crate::discover::discover;
use crate::entry::{Entry, Holder, Start};
use crate::group::Group;
use crate::role::{Role, word};
use crate::scope::{Address, Home, Scope, home_of};
use crate::world::World;
use crate::{Checkout, Cluster, ClusterSettings, Deployment, Tool, Whereabouts, flux};

pub struct Settings {
    /// Other checkouts, which are read and never written.
    pub with: Vec<Checkout>,
    pub clusters: Vec<ClusterSettings>,
    pub outside: Arc<dyn Outside>,
    pub parsed: Arc<ParseCache>,
}

pub struct Fleet {
    pub clusters: Vec<Cluster>,
    /// Cluster by cluster, each after its parent; then the plain kustomizations.
    pub deployments: Vec<Deployment>,
    /// Namespaces and the objects of Flux, Argo CD and Image Updater that no deployment reaches,
    /// as their files had them before any edit.
    pub strays: Vec<Node>,
    pub(crate) world: Arc<World>,
    /// The clusters' first, under the same indexes.
    groups: Vec<Arc<Group>>,
}

impl Fleet {
    pub fn render(here: Checkout, settings: Settings) -> Self {
        let checkouts = std::iter::once(here).chain(settings.with).collect();
        let world = World::new(checkouts, settings.parsed, settings.outside);
        let (groups, strays) = discover(&world, &settings.clusters);
        Self::of(world, groups.into_iter().map(Arc::new).collect(), strays)
    }

    /// Only the live Applications that the files of one checkout hold: 0 is `here`, and 1 the first other.
    pub fn of_applications(here: Checkout, settings: Settings, checkout: usize) -> Self {
        let checkouts = std::iter::once(here).chain(settings.with).collect();
        let world = World::new(checkouts, settings.parsed, settings.outside);
        let group = world.surveys.get(checkout).map(|survey| {
            let holder = Holder::Files(survey.files.iter().flatten().cloned().collect());
            let entry = Entry::new(checkout, TreePath::root(), holder, Start::Live);
            Arc::new(Group::render(&world, entry))
        });
        Self::of(world, Vec::from_iter(group), Vec::new())
    }

    /// Whether it holds a cluster's live Applications.
    pub(crate) fn is_live(&self) -> bool {
        self.groups.iter().any(|group| group.entry.start == Start::Live)
    }

    /// The same clusters in an edited copy of the tree. A deployment whose inputs are as they were
    /// keeps its very [`Render`](crate::Render).
    pub fn after(&self, edited: Tree) -> Self {
        let world = self.world.after(edited);
        let groups = self.groups.par_iter().map(|group| group.after(&world)).collect();
        Self::of(world, groups, self.strays.clone())
    }

    fn of(world: World, groups: Vec<Arc<Group>>, strays: Vec<Node>) -> Self {
        let cluster_of = |group: &Arc<Group>| Cluster {
            tree: world.checkouts[group.entry.checkout].tree.name().clone(),
            folder: group.entry.folder.clone(),
        };
        let clusters: Vec<_> = groups
            .iter()
            .filter(|group| group.entry.start != Start::Plain)
            .map(cluster_of)
            .collect();
        let (mut deployments, mut taken) = (Vec::new(), FxHashMap::<String, usize>::default());
        for (index, group) in groups.iter().enumerate() {
            let (first, folder) = (deployments.len(), cluster_of(group).to_string());
            let prefix = if clusters.len() > 1 { format!("{folder}:") } else { String::new() };
            for member in &group.members {
                let declaration = member.job.declaration.as_ref().map(|own| own.node.clone());
                let own =
                    |key| declaration.as_ref().map_or("", |node| word(node, &["metadata", key]));
                let (name, namespace) = (own("name").to_owned(), own("namespace").to_owned());
                let (tool, id) = match declaration.as_ref().map(Role::of) {
                    None => (Tool::Kustomize, folder.clone()),
                    Some(role) => (
                        if role == Role::Application { Tool::ArgoCd } else { Tool::Flux },
                        format!("{prefix}{}", full_name(&namespace, &name)),
                    ),
                };
                let count = taken.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
                deployments.push(Deployment {
                    id: if *count > 1 { format!("{id}#{count}") } else { id },
                    tool,
                    name,
                    namespace,
                    cluster: (index < clusters.len()).then_some(index),
                    parent: member.job.parent.map(|parent| first + parent),
                    folder: member.render.notes.folder.clone(),
                    branch: member.render.notes.branch.clone(),
                    declaration,
                    render: Arc::clone(&member.render),
                });
            }
        }
        Self { clusters, deployments, strays, world: Arc::new(world), groups }
    }

    pub fn tree(&self) -> &Tree {
        self.world.here()
    }

    /// This repository, then the others.
    pub fn checkouts(&self) -> &[Checkout] {
        &self.world.checkouts
    }

    /// Every file of this repository before any edit, as [`Tree::walk`] gives them.
    pub fn files(&self) -> &[Result<TreePath, ReadError>] {
        &self.world.surveys[0].files
    }

    /// A GitRepository as a cluster has it, or else as any file does, and whose repository it is.
    pub fn source(
        &self,
        cluster: Option<usize>,
        namespace: &str,
        name: &str,
    ) -> (Whereabouts, Option<Node>) {
        let address = Address::new("GitRepository", namespace, name);
        let (home, source) = match cluster.and_then(|index| self.groups.get(index)) {
            Some(group) => {
                flux::source(&Scope::new(&self.world, &group.entry, &group.applied), &address)
            }
            None => self.source_of_no_cluster(&address),
        };
        let whereabouts = match home {
            Home::Checkout(0) => Whereabouts::Here,
            Home::Checkout(_) | Home::Foreign => Whereabouts::Foreign,
            Home::Unknown => Whereabouts::Unknown,
        };
        (whereabouts, source)
    }

    fn source_of_no_cluster(&self, address: &Address) -> (Home, Option<Node>) {
        let rendered = self.groups.iter().filter(|group| group.applied.get(address).is_some());
        let answers = rendered.map(|group| {
            flux::source(&Scope::new(&self.world, &group.entry, &group.applied), address)
        });
        let answers: Vec<_> = answers.collect();
        let Some((home, source)) = answers.first() else {
            let source = flux::source_in_files(&self.world, 0, address);
            let url = source.as_ref().map_or("", |source| word(source, &["spec", "url"]));
            return (home_of(&self.world, url, None, None), source);
        };
        // Clusters often give one name to different branches, and then none can be assumed.
        let all = |same: &dyn Fn(&Home, &Option<Node>) -> bool| {
            answers.iter().all(|(home, source)| same(home, source))
        };
        let spec =
            |source: &Option<Node>| source.as_ref().and_then(|source| source.get("spec").cloned());
        (
            if all(&|other, _| other == home) { *home } else { Home::Unknown },
            source.clone().filter(|_| all(&|_, other| spec(other) == spec(source))),
        )
    }
}

/// `namespace/name`, or the name alone where there is no namespace.
pub(crate) fn full_name(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") }
}
