//! Entries that no bootstrap declares: folders of Kustomizations or Applications that nothing applies.

use std::collections::BTreeMap;

use repin_kustomize::FILE_NAMES;
use repin_source::TreePath;
use repin_yaml::Node;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Place, Search, place};
use crate::entry::{Entry, Holder, Start};
use crate::flux;
use crate::group::Group;
use crate::role::{Role, items, word};
use crate::survey::{folder_of, folders_of};

/// Declarations that no cluster has reached so far.
pub(super) struct Site {
    entry: Entry,
    /// The files in which they stand.
    files: Vec<TreePath>,
    declarations: Vec<Node>,
}

impl Search<'_> {
    /// The kustomizations that hold declarations.
    pub(super) fn listed_sites(&self, plain: &[(TreePath, Group)]) -> Vec<Site> {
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
    pub(super) fn loose_sites(&self, listed: &[Site]) -> Vec<Site> {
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
    pub(super) fn configured(&self, sites: &[Site]) -> Vec<Entry> {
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
    pub(super) fn render_sites(&mut self, mut sites: Vec<Site>) {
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
pub(super) fn targets(declaration: &Node) -> impl Iterator<Item = TreePath> {
    let is_from_git = Role::of(declaration) == Role::FluxKustomization
        && word(declaration, &["spec", "sourceRef", "kind"]) == "GitRepository";
    let specs = argo_sources(declaration).chain(declaration.get("spec").filter(|_| is_from_git));
    specs.map(|spec| flux::folder(word(spec, &["path"]))).filter(|folder| !folder.is_root())
}
