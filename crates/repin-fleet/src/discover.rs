//! Finds the clusters and the plain kustomizations, with no configuration.
//!
//! The surest entries are rendered first. Whatever they reach needs no entry of its own.

use std::collections::BTreeMap;

use rayon::prelude::*;
use repin_kustomize::{FILE_NAMES, ObjectId};
use repin_source::{Reads, TreePath};
use repin_yaml::Node;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::entry::{Entry, Holder, Start};
use crate::group::Group;
use crate::role::{Role, items, word};
use crate::scope::{Home, home_of};
use crate::survey::{folder_of, folders_of};
use crate::world::World;
use crate::{ClusterSettings, flux};

/// A folder of a checkout.
type Place = (usize, TreePath);

/// Declarations that no cluster has reached so far.
struct Site {
    entry: Entry,
    /// The files in which they stand.
    files: Vec<TreePath>,
    declarations: Vec<Node>,
}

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
            let folder =
                flux::folder(settings.path.strip_prefix(&prefix).unwrap_or(&settings.path));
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

    /// The kustomizations that hold declarations.
    fn listed_sites(&self, plain: &[(TreePath, Group)]) -> Vec<Site> {
        let sites = plain.iter().map(|(top, group)| {
            let objects = group.members.iter().flat_map(|member| member.render.applied());
            Site {
                entry: Entry { start: Start::Folder, ..Entry::clone(&group.entry) },
                files: vec![top.clone()],
                declarations: declarations(objects.map(|object| &object.node)),
            }
        });
        sites.filter(|site| !site.declarations.is_empty()).map(|site| self.examined(site)).collect()
    }

    /// The folders with declarations in files that no kustomization lists.
    fn loose_sites(&self, listed: &[Site]) -> Vec<Site> {
        let entries: FxHashSet<_> = self.clusters.iter().map(|group| place(&group.entry)).collect();
        let mut loose = Vec::new();
        for (checkout, survey) in self.world.surveys.iter().enumerate() {
            for manifest in survey.manifests.iter().filter(|manifest| !manifest.is_listed) {
                let found = declarations(&manifest.objects);
                // A cluster's own folder may hold files that it leaves out.
                let is_left_out = found.iter().all(|one| Role::of(one) != Role::Application)
                    && folders_of(&manifest.path)
                        .any(|folder| entries.contains(&(checkout, folder)));
                if !found.is_empty() && !is_left_out && !self.is_reached(checkout, &manifest.path) {
                    loose.push((checkout, &manifest.path, found));
                }
            }
        }
        let all = (loose.iter().map(|(checkout, _, found)| (*checkout, found)))
            .chain(listed.iter().map(|site| (site.entry.checkout, &site.declarations)));
        let targets: FxHashSet<Place> = all
            .flat_map(|(checkout, found)| {
                found.iter().flat_map(targets).map(move |to| (checkout, to))
            })
            .collect();
        let holding: FxHashSet<Place> =
            loose.iter().map(|(checkout, path, _)| (*checkout, folder_of(path))).collect();

        let mut sites = BTreeMap::<Place, (Vec<TreePath>, Vec<Node>)>::new();
        for (checkout, path, found) in loose {
            // A folder belongs to the highest one above it that holds declarations or is a cluster's.
            let mut top = folder_of(path);
            for folder in folders_of(&folder_of(path)).filter(|folder| !folder.is_root()) {
                let here = (checkout, folder.clone());
                if holding.contains(&here) || targets.contains(&here) || is_in_clusters(&folder) {
                    top = folder;
                }
                if targets.contains(&here) || is_in_clusters(&here.1) {
                    break;
                }
            }
            let site = sites.entry((checkout, top)).or_default();
            site.0.push(path.clone());
            site.1.extend(found);
        }
        let sites = sites.into_iter().map(|((checkout, folder), (files, declarations))| {
            let mut held = files.clone();
            let has_flux = declarations.iter().any(|one| Role::of(one) != Role::Application);
            self.add_neighbours(checkout, &folder, has_flux, &targets, &mut held);
            held.sort();
            held.dedup();
            let entry = Entry::new(checkout, folder, Holder::Files(held), Start::Folder);
            self.examined(Site { entry, files, declarations })
        });
        sites.collect()
    }

    /// Adds what is applied along with loose declarations. Flux takes the whole folder; beside
    /// Applications only the objects of Argo CD and its Image Updater are sure to be applied.
    fn add_neighbours(
        &self,
        checkout: usize,
        folder: &TreePath,
        has_flux: bool,
        targets: &FxHashSet<Place>,
        files: &mut Vec<TreePath>,
    ) {
        let (tree, survey) = (&self.world.checkouts[checkout].tree, &self.world.surveys[checkout]);
        let is_package =
            FILE_NAMES.iter().chain(&["Chart.yaml"]).any(|name| tree.is_file(&folder.child(name)));
        if is_package || targets.contains(&(checkout, folder.clone())) {
            return;
        }
        for entry in tree.list(folder).unwrap_or_default().iter() {
            let path = folder.child(&entry.name);
            if entry.kind == repin_source::EntryKind::Folder {
                if has_flux && !folder.is_root() {
                    self.add_neighbours(checkout, &path, has_flux, targets, files);
                }
            } else if path.is_yaml() && !self.is_reached(checkout, &path) {
                let is_notable =
                    || survey.manifests.binary_search_by(|one| one.path.cmp(&path)).is_ok();
                files.extend(
                    ((has_flux && !folder.is_root()) || is_notable()).then(|| path.clone()),
                );
            }
        }
    }

    /// Notes what a site's declarations say of the site itself.
    fn examined(&self, mut site: Site) -> Site {
        let Entry { checkout, folder, holder, .. } = &site.entry;
        let declared = site.declarations.iter().find_map(|object| {
            let file = object.span().map(|span| span.path().clone());
            let location = file.filter(|_| matches!(holder, Holder::Files(_)));
            self.declared(*checkout, holder, location.as_ref().unwrap_or(folder), object)
        });
        let own = site.declarations.iter().flat_map(argo_sources).find(|source| {
            let path = flux::folder(word(source, &["path"]));
            !path.is_root() && path == *folder
        });
        let url = own.map(|source| word(source, &["repoURL"]).to_owned());
        site.entry = declared.unwrap_or(Entry { url, ..site.entry });
        site
    }

    /// The folders that `repin.yaml` names.
    fn configured(&self, sites: &[Site]) -> Vec<Entry> {
        let entries = self.settings.iter().map(|settings| {
            let (checkout, folder) = self.named(settings);
            let mut found = sites.iter().map(|site| &site.entry);
            match found.find(|entry| place(entry) == (checkout, folder.clone())) {
                Some(entry) => entry.clone(),
                None => {
                    let holder = Holder::Named(folder.clone(), settings.path.clone());
                    Entry::new(checkout, folder, holder, Start::Folder)
                }
            }
        });
        entries.collect()
    }

    /// Renders sites in waves: one that another may apply waits to see whether it does.
    fn render_sites(&mut self, mut sites: Vec<Site>) {
        let entries = (self.clusters.iter().map(|group| &*group.entry))
            .chain(sites.iter().map(|site| &site.entry));
        let declared: Vec<Place> =
            entries.filter(|entry| matches!(entry.start, Start::Declared(_))).map(place).collect();
        // Where Flux's entries are known, a Kustomization that none reaches is switched off,
        // unless it stands where a cluster would.
        sites.retain(|Site { entry, declarations, .. }| {
            let mut known =
                declared.iter().filter(|(checkout, _)| *checkout == entry.checkout).peekable();
            let beside = entry.folder.parent().filter(|parent| !parent.is_root());
            entry.start != Start::Folder
                || known.peek().is_none()
                || declarations.iter().any(|one| Role::of(one) == Role::Application)
                || is_in_clusters(&entry.folder)
                || (beside.is_some() && known.any(|(_, folder)| folder.parent() == beside))
        });
        loop {
            sites.retain(|site| {
                !site.files.iter().all(|file| self.is_reached(site.entry.checkout, file))
            });
            let mut appliers = FxHashMap::<Place, Vec<usize>>::default();
            for (index, site) in sites.iter().enumerate() {
                for target in site.declarations.iter().flat_map(targets) {
                    appliers.entry((site.entry.checkout, target)).or_default().push(index);
                }
            }
            let waits = |(index, site): &(usize, Site)| {
                let mut above =
                    folders_of(&site.entry.folder).map(|folder| (site.entry.checkout, folder));
                above.any(|place| {
                    appliers.get(&place).is_some_and(|all| all.iter().any(|one| one != index))
                })
            };
            let (mut later, mut now): (Vec<_>, Vec<_>) =
                sites.into_iter().enumerate().partition(waits);
            if now.is_empty() {
                later.sort_by_key(|(_, site)| site.entry.start == Start::Folder);
                now.extend(later.drain(..later.len().min(1)));
            }
            if now.is_empty() {
                return;
            }
            self.render(now.into_iter().map(|(_, site)| site.entry).collect());
            sites = later.into_iter().map(|(_, site)| site).collect();
        }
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

/// A render that failed may have read a file and yet holds none of its objects.
fn strays(world: &World, groups: &[Group]) -> Vec<Node> {
    let mut reached = Reads::default();
    let members = groups.iter().flat_map(|group| &group.members);
    let whole = members
        .filter(|member| !member.render.objects.is_empty() || member.render.failure.is_none());
    whole.for_each(|member| reached.extend(&member.render.reads));
    let all = world.checkouts.iter().zip(world.surveys.iter()).flat_map(|(checkout, survey)| {
        let manifests = survey.manifests.iter();
        manifests.filter(|manifest| !reached.has(checkout.tree.name(), &manifest.path))
    });
    all.flat_map(|manifest| manifest.objects.iter().cloned()).collect()
}

fn place(entry: &Entry) -> Place {
    (entry.checkout, entry.folder.clone())
}

/// Whether a folder stands where Flux's guides put a cluster's.
fn is_in_clusters(folder: &TreePath) -> bool {
    folder.parent().is_some_and(|parent| parent.name() == "clusters")
}

fn declarations<'a>(objects: impl IntoIterator<Item = &'a Node>) -> Vec<Node> {
    let declares = |object: &&Node| Role::of(object).declares() || flux::is_bootstrap(object);
    objects.into_iter().filter(declares).cloned().collect()
}

fn argo_sources(application: &Node) -> impl Iterator<Item = &Node> {
    let spec = application.at(&["spec", "template", "spec"]).or(application.get("spec"));
    let spec = spec.filter(|_| Role::of(application) == Role::Application);
    spec.into_iter()
        .flat_map(|spec| spec.get("source").into_iter().chain(items(spec, &["sources"])))
}

/// The folders that a declaration names. The root says nothing, since every repository has one.
fn targets(declaration: &Node) -> impl Iterator<Item = TreePath> {
    let is_from_git = Role::of(declaration) == Role::FluxKustomization
        && word(declaration, &["spec", "sourceRef", "kind"]) == "GitRepository";
    let specs = argo_sources(declaration).chain(declaration.get("spec").filter(|_| is_from_git));
    specs.map(|spec| flux::folder(word(spec, &["path"]))).filter(|folder| !folder.is_root())
}
