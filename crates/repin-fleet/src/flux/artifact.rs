//! A repository as Flux's source controller hands it on: filtered, and with others' files put in.

use std::hash::{Hash, Hasher};
use std::io;
use std::sync::Arc;

use repin_kustomize::{Build, Kustomize, Options, Order};
use repin_source::{Entry, EntryKind, File, Memo, ReadError, Store, Tree, TreePath};
use repin_yaml::Node;

use super::generate;
use super::ignore::Ignore;
use crate::world::World;

/// All that decides an artifact's files.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub tree: Tree,
    /// The source's own rules, after those of each `.sourceignore`.
    pub ignore: Option<String>,
    /// The only folders that are checked out, if any are given.
    pub sparse: Vec<TreePath>,
    pub mounts: Vec<Mount>,
}

/// A folder of another artifact, and where it is put.
#[derive(Clone)]
pub(crate) struct Mount {
    pub tree: Tree,
    pub from: TreePath,
    pub to: TreePath,
}

impl Recipe {
    pub fn whole(tree: &Tree) -> Self {
        Self { tree: tree.clone(), ignore: None, sparse: Vec::new(), mounts: Vec::new() }
    }

    fn key(&self) -> impl Hash + Eq {
        let mounts =
            self.mounts.iter().map(|mount| (mount.tree.identity(), &mount.from, &mount.to));
        (self.tree.identity(), &self.ignore, &self.sparse, mounts.collect::<Vec<_>>())
    }
}

impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Recipe {}

impl Hash for Recipe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

pub(crate) struct Artifact {
    kustomize: Kustomize,
    ignore: Arc<Ignore>,
    /// Folders of this repository that stand elsewhere in it, where listings do not show them.
    mounted: Vec<TreePath>,
    /// Builds that no spec adds to, which many clusters share.
    builds: Memo<TreePath, Arc<Build>>,
}

impl Artifact {
    /// `earlier` is the same artifact before the edit that led to `world`.
    pub fn new(world: &World, recipe: &Recipe, earlier: Option<&Self>) -> Self {
        let ignore = earlier
            .map_or_else(|| Arc::new(Ignore::of(world, recipe)), |old| Arc::clone(&old.ignore));
        let view = View { recipe: recipe.clone(), ignore: Arc::clone(&ignore) };
        let tree = Tree::new(recipe.tree.name().clone(), view);
        let own = recipe.mounts.iter().filter(|mount| mount.tree.name().is_here());
        let mounted = own.map(|mount| mount.from.clone()).collect();
        let (kustomize, builds) = match earlier {
            Some(old) => (
                old.kustomize.after(tree, &world.touched),
                old.builds.keeping(|_, build| !build.reads.meets(&world.touched)),
            ),
            None => {
                let options = Options { order: Order::Fifo, ..world.options() };
                (Kustomize::new(tree, Arc::clone(&world.parsed), options), Memo::default())
            }
        };
        Self { kustomize, ignore, mounted, builds }
    }

    pub fn tree(&self) -> &Tree {
        self.kustomize.tree()
    }

    /// Builds a folder with a Flux Kustomization's spec merged in.
    pub fn build(
        &self,
        world: &World,
        folder: &TreePath,
        spec: &Node,
        merges_images: &dyn Fn() -> bool,
    ) -> Build {
        let build = || {
            let mut build =
                generate::build(&self.kustomize, &world.parsed, folder, spec, merges_images);
            self.mounted.iter().for_each(|folder| build.reads.add_folder(folder));
            build
        };
        if generate::adds_to_build(spec) {
            build()
        } else {
            Build::clone(&self.builds.get_or(folder, || Arc::new(build())))
        }
    }
}

/// An artifact's files, each of which stays a file of its own tree.
struct View {
    recipe: Recipe,
    ignore: Arc<Ignore>,
}

impl View {
    /// Each tree that may have something at `path`, with its own path for it. The first one wins.
    fn layers(&self, path: &TreePath) -> impl Iterator<Item = (&Tree, TreePath)> {
        let mounted = self.recipe.mounts.iter().rev().filter_map(|mount| {
            Some((&mount.tree, mount.from.join(path.relative_to(&mount.to)?)?))
        });
        mounted.chain([(&self.recipe.tree, path.clone())])
    }

    fn unfiltered(&self, folder: &TreePath) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (tree, path) in self.layers(folder) {
            entries.extend(tree.list(&path).unwrap_or_default().iter().cloned());
        }
        for mount in &self.recipe.mounts {
            let Some(rest) = mount.to.relative_to(folder).filter(|rest| !rest.is_empty()) else {
                continue;
            };
            let (name, kind) = match rest.split_once('/') {
                Some((name, _)) => (name, EntryKind::Folder),
                None if mount.tree.is_file(&mount.from) => (rest, EntryKind::File),
                None => (rest, EntryKind::Folder),
            };
            entries.push(Entry { name: name.into(), kind });
        }
        entries
    }

    fn shows(&self, folder: &TreePath, entry: &Entry) -> bool {
        let path = folder.child(&entry.name);
        let sparse = &self.recipe.sparse;
        let mut kept = sparse.iter().chain(self.recipe.mounts.iter().map(|mount| &mount.to));
        if !sparse.is_empty() && !kept.any(|kept| path.is_within(kept) || kept.is_within(&path)) {
            return false;
        }
        match entry.kind {
            EntryKind::Link => false,
            EntryKind::File => !self.ignore.excludes(&path, false),
            // Unlike in Git, a later rule can take back a file from an excluded folder.
            EntryKind::Folder => {
                !self.ignore.excludes(&path, true)
                    || (self.ignore.has_exceptions()
                        && entry.name != ".git"
                        && self.unfiltered(&path).iter().any(|entry| self.shows(&path, entry)))
            }
        }
    }
}

impl Store for View {
    fn list(&self, folder: &TreePath) -> io::Result<Vec<Entry>> {
        let mut entries = self.unfiltered(folder);
        entries.retain(|entry| self.shows(folder, entry));
        Ok(entries)
    }

    fn borrowed(&self, file: &TreePath) -> Option<Result<Arc<File>, ReadError>> {
        self.layers(file)
            .map(|(tree, path)| tree.read(&path))
            .find(|file| !matches!(file, Err(ReadError::Missing(_))))
    }

    fn read(&self, _: &TreePath) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn read_link(&self, _: &TreePath) -> io::Result<String> {
        Err(io::ErrorKind::NotFound.into())
    }
}
