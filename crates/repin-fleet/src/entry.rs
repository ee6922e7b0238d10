//! Where rendering starts: a cluster's entry folder, or a plain kustomization.

use repin_kustomize::ObjectId;
use repin_source::{Diagnostic, Text, TreePath};
use repin_yaml::Node;

use crate::scope::Address;
use crate::survey::objects_in;
use crate::world::World;
use crate::{Object, Render, flux};

#[derive(Clone)]
pub(crate) struct Entry {
    pub checkout: usize,
    pub folder: TreePath,
    pub holder: Holder,
    pub start: Start,
    /// The Flux source that is this checkout, whatever its address says.
    pub source: Option<Address>,
    /// The address by which Argo CD knows this checkout.
    pub url: Option<String>,
    /// Variables that live only in the cluster.
    pub vars: Vec<(Text, Text)>,
}

/// What someone applies by hand.
#[derive(Clone)]
pub(crate) enum Holder {
    Files(Vec<TreePath>),
    Kustomization(TreePath),
    /// A folder that `repin.yaml` names, which is read as Flux would read it.
    Named(TreePath, Text),
}

#[derive(Clone, PartialEq)]
pub(crate) enum Start {
    /// This object of the holder applies the entry folder.
    Declared(ObjectId),
    /// Nothing applies the holder, so it is the cluster's first deployment.
    Folder,
    /// The holder has a cluster's live Applications, so whatever those apply is in it already.
    Live,
    /// The holder is a deployment of no cluster.
    Plain,
}

impl Entry {
    pub fn new(checkout: usize, folder: TreePath, holder: Holder, start: Start) -> Self {
        Self { checkout, folder, holder, start, source: None, url: None, vars: Vec::new() }
    }

    /// Renders the holder.
    pub fn held(&self, world: &World) -> Render {
        let tree = &world.checkouts[self.checkout].tree;
        let mut render = Render::default();
        match &self.holder {
            Holder::Files(paths) => {
                for file in paths.iter().filter_map(|path| tree.read(path).ok()) {
                    render.reads.add_file(&file);
                    render
                        .objects
                        .extend(objects_in(&file, &world.parsed).into_iter().map(Object::from));
                }
            }
            Holder::Kustomization(folder) => {
                let mut build = world.kustomize(tree).build(folder);
                let gap =
                    build.missing.as_ref().and_then(|path| elsewhere(world, self.checkout, path));
                render
                    .gaps
                    .extend(gap.and_then(|gap| Some(gap.at(build.error.take()?.span.clone()))));
                render.absorb(build);
            }
            Holder::Named(folder, name) => {
                let artifact = world.artifact(&flux::Recipe::whole(tree));
                let mut build = artifact.build(world, folder, &Node::null(), &|| true);
                build.error = build.error.map(|error| error.at(name.span()));
                render.absorb(build);
            }
        }
        render.notes.folder = tree.name().is_here().then(|| self.folder.clone());
        render
    }
}

/// Why a path that a checkout lacks may well be there when it is deployed.
pub(crate) fn elsewhere(world: &World, checkout: usize, path: &TreePath) -> Option<Diagnostic> {
    let submodules = &world.surveys.get(checkout)?.submodules;
    if let Some(folder) = submodules.iter().find(|folder| path.is_within(folder)) {
        return Some(Diagnostic::new(format!("{folder} is a Git submodule that is not at hand")));
    }
    let sources = world.surveys.iter().flat_map(|survey| survey.sources.values().flatten());
    let folder = sources
        .flat_map(flux::included_folders)
        .filter(|folder| !folder.is_root() && path.is_within(folder))
        .min()?;
    Some(Diagnostic::new(format!(
        "{folder} comes from another repository, by a GitRepository's `include`"
    )))
}
