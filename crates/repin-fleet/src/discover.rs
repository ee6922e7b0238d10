//! Finds the clusters and the plain kustomizations, with no configuration.
//!
//! The surest entries are rendered first. Whatever they reach needs no entry of its own.

mod sites;

use rayon::prelude::*;
use repin_kustomize::{FILE_NAMES, ObjectId};
use repin_source::{Reads, TreePath};
use repin_yaml::Node;
use rustc_hash::{FxHashMap, FxHashSet};

use self::sites::targets;
use crate::entry::{Entry, Holder, Start};
use crate::group::Group;
use crate::role::{Role, word};
use crate::scope::{Home, home_of};
use crate::survey::{folder_of, folders_of};
use crate::world::World;
use crate::{ClusterSettings, flux};

/// A folder of a checkout.
type Place = (usize, TreePath);

struct Search<'a> {
    world: &'a World,
    settings: &'a [ClusterSettings],
    clusters: Vec<Group>,
    reached: Reads,
}

/// The clusters and then the plain kustomizations, each in order of folder; and the strays.
pub(crate) fn discover(world: &World, settings: &[ClusterSettings]) -> (Vec<Group>, Vec<Node>) {
    let mut search = Search { world, settings, clusters: Vec::new(), reached: Reads::default() };
    search.render(search.bootstrapped());
    let plain = search.plain_kustomizations();
    let mut sites = search.listed_sites(&plain);
    sites.extend(search.loose_sites(&sites));
    search.render(search.configured(&sites));
    search.render_sites(sites);
    search.finish(plain)
}

impl Search<'_> {
    fn render(&mut self, mut entries: Vec<Entry>) {
        let mut taken: FxHashSet<Place> =
            self.clusters.iter().map(|group| place(&group.entry)).collect();
        entries.retain(|entry| taken.insert(place(entry)));
        let groups = entries.into_par_iter().map(|mut entry| {
            let own = self.settings.iter().filter(|one| self.named(one) == place(&entry));
            entry.vars = own.flat_map(|one| one.vars.iter().cloned()).collect();
            Group::render(self.world, entry)
        });
        for group in groups.collect::<Vec<_>>() {
            group.note_reads(&mut self.reached);
            self.clusters.push(group);
        }
    }

    fn is_reached(&self, checkout: usize, file: &TreePath) -> bool {
        self.reached.has(self.world.checkouts[checkout].tree.name(), file)
    }

    /// The folder that a cluster's settings are for: in the first checkout that has it.
    fn named(&self, settings: &ClusterSettings) -> Place {
        let mut checkouts = self.world.checkouts.iter().enumerate();
        let found = checkouts.find_map(|(index, checkout)| {
            let prefix = checkout.tree.name().qualify(&TreePath::root()) + "/";
            let folder = flux::folder(settings.path.trim_prefix(&prefix));
            checkout.tree.is_folder(&folder).then_some((index, folder))
        });
        found.unwrap_or_else(|| (0, flux::folder(&settings.path)))
    }

    /// The entries that `flux bootstrap` or the Flux Operator set up.
    fn bootstrapped(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (checkout, survey) in self.world.surveys.iter().enumerate() {
            for manifest in &survey.manifests {
                let holder = Holder::Files(vec![manifest.path.clone()]);
                let sure = manifest.objects.iter().filter(|object| flux::is_bootstrap(object));
                entries.extend(
                    sure.filter_map(|own| self.declared(checkout, &holder, &manifest.path, own)),
                );
            }
        }
        entries
    }

    /// The entry that `object`, which stands at `location`, declares.
    fn declared(
        &self,
        checkout: usize,
        holder: &Holder,
        location: &TreePath,
        object: &Node,
    ) -> Option<Entry> {
        let (folder, source) = flux::entry(object, location)?;
        let start = Start::Declared(ObjectId::of(object));
        (self.world.checkouts[checkout].tree.is_folder(&folder)).then(|| Entry {
            source: Some(source),
            ..Entry::new(checkout, folder, holder.clone(), start)
        })
    }

    fn plain_kustomizations(&self) -> Vec<(TreePath, Group)> {
        let tops = self.world.surveys.iter().enumerate().flat_map(|(checkout, survey)| {
            survey
                .tops
                .iter()
                .filter(move |top| !self.is_reached(checkout, top))
                .map(move |top| (checkout, top))
        });
        let groups = tops.collect::<Vec<_>>().into_par_iter().map(|(checkout, top)| {
            let holder = Holder::Kustomization(folder_of(top));
            let entry = Entry::new(checkout, folder_of(top), holder, Start::Plain);
            (top.clone(), Group::render(self.world, entry))
        });
        groups.collect()
    }

    fn finish(mut self, plain: Vec<(TreePath, Group)>) -> (Vec<Group>, Vec<Node>) {
        self.drop_applied_entries();
        let mut unreached = FxHashSet::<Place>::default();
        for (checkout, survey) in self.world.surveys.iter().enumerate() {
            let manifests =
                survey.manifests.iter().filter(|one| !self.is_reached(checkout, &one.path));
            let objects = manifests
                .flat_map(|one| &one.objects)
                .filter(|one| self.may_be_local(checkout, one));
            unreached.extend(objects.flat_map(targets).map(|target| (checkout, target)));
        }
        let is_deployment = |top: &TreePath, group: &Group| {
            let (checkout, folder) = place(&group.entry);
            let tree = &self.world.checkouts[checkout].tree;
            let is_declared = folders_of(&folder).any(|above| {
                let takes_subfolders =
                    || !FILE_NAMES.iter().any(|name| tree.is_file(&above.child(name)));
                unreached.contains(&(checkout, above.clone()))
                    && (above == folder || takes_subfolders())
            });
            // Another checkout is read for the sake of this one, so only its policies matter.
            let mut objects = group.members.iter().flat_map(|member| member.render.applied());
            !self.is_reached(checkout, top)
                && !is_declared
                && (checkout == 0 || objects.any(|object| Role::of(&object.node).is_notable()))
        };
        let mut plain: Vec<_> = plain
            .into_iter()
            .filter(|(top, group)| is_deployment(top, group))
            .map(|(_, group)| group)
            .collect();
        plain.sort_by_key(|group| place(&group.entry));
        self.clusters.sort_by_key(|group| place(&group.entry));
        let mut groups = self.clusters;
        groups.extend(plain);
        let strays = strays(self.world, &groups);
        (groups, strays)
    }

    /// Whether a declaration that is not rendered could mean a folder of its own checkout.
    fn may_be_local(&self, checkout: usize, declaration: &Node) -> bool {
        let name = word(declaration, &["spec", "sourceRef", "name"]);
        let sources = self.world.surveys[checkout].sources.get(name).into_iter().flatten();
        let mut urls = sources.filter_map(|source| source.str_at(&["spec", "url"])).peekable();
        name == flux::USUAL_NAME
            || urls.peek().is_none()
            || urls.any(|url| home_of(self.world, url, None, None) != Home::Foreign)
    }

    /// Drops each entry that turned out to be applied by another cluster, as by a chart or a generator.
    fn drop_applied_entries(&mut self) {
        let mut readers = FxHashMap::<&TreePath, Vec<usize>>::default();
        for (index, group) in self.clusters.iter().enumerate() {
            let declared = group.members.iter().filter(|member| member.job.declaration.is_some());
            for file in declared.flat_map(|member| member.render.reads.files()) {
                let readers = readers.entry(file).or_default();
                readers.extend((readers.last() != Some(&index)).then_some(index));
            }
        }
        let mut kept = vec![true; self.clusters.len()];
        for (index, group) in self.clusters.iter().enumerate() {
            let is_guess = group.entry.start == Start::Folder
                && group.entry.checkout == 0
                && self.settings.iter().all(|one| self.named(one) != place(&group.entry));
            let held = &group.members[0].render;
            let is_applied = |file| {
                readers
                    .get(file)
                    .is_some_and(|all| all.iter().any(|&one| one != index && kept[one]))
            };
            kept[index] = !(is_guess && held.reads.files().all(is_applied));
        }
        let mut kept = kept.into_iter();
        self.clusters.retain(|_| kept.next().unwrap_or(true));
    }
}

fn strays(world: &World, groups: &[Group]) -> Vec<Node> {
    let mut reached = Reads::default();
    groups.iter().for_each(|group| group.note_reads(&mut reached));
    let all = world.checkouts.iter().zip(world.surveys.iter()).flat_map(|(checkout, survey)| {
        let manifests = survey.manifests.iter();
        manifests.filter(|manifest| !reached.has(checkout.tree.name(), &manifest.path))
    });
    all.flat_map(|manifest| manifest.objects.iter().cloned()).collect()
}

fn place(entry: &Entry) -> Place {
    (entry.checkout, entry.folder.clone())
}
