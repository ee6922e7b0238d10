//! The one look at all files of a checkout, before anything is rendered.

use std::sync::Arc;

use rayon::prelude::*;
use repin_kustomize::{FILE_NAMES, kustomization_file, named_paths};
use repin_source::{Diagnostic, File, ReadError, Reads, Tree, TreePath};
use repin_yaml::{Node, ParseCache};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::role::{Role, items, word};

pub(crate) struct Survey {
    pub files: Vec<Result<TreePath, ReadError>>,
    /// The file of each kustomization that is no Component, and that no other names.
    pub tops: Vec<TreePath>,
    /// Files with notable objects, which are no patches.
    pub manifests: Vec<Manifest>,
    /// Why files that would declare deployments or policies cannot be parsed.
    pub broken: Vec<Diagnostic>,
    /// The notable objects that are sources, by name.
    pub sources: FxHashMap<String, Vec<Node>>,
    /// Folders whose files Git keeps in another repository.
    pub submodules: Vec<TreePath>,
}

pub(crate) struct Manifest {
    pub path: TreePath,
    pub objects: Vec<Node>,
    /// Whether a kustomization lists it.
    pub is_listed: bool,
}

/// What one kustomization file says of other paths.
struct Mentions {
    path: TreePath,
    is_component: bool,
    included: Vec<TreePath>,
    /// Patches and the like, which are no objects of their own.
    fragments: Vec<TreePath>,
}

impl Survey {
    pub fn of(tree: &Tree, parsed: &ParseCache) -> Self {
        let files = tree.walk(&TreePath::root());
        let paths = || files.iter().flatten();
        let templates: FxHashSet<TreePath> = paths()
            .filter(|path| path.name() == "Chart.yaml")
            .filter_map(|path| Some(path.parent()?.child("templates")))
            .collect();
        let is_template = |path: &TreePath| {
            !templates.is_empty() && folders_of(path).any(|folder| templates.contains(&folder))
        };
        let (kustomizations, others): (Vec<_>, Vec<_>) = paths()
            .filter(|path| {
                (path.is_yaml() || FILE_NAMES.contains(&path.name())) && !is_template(path)
            })
            .partition(|path| FILE_NAMES.contains(&path.name()));
        let read = |path: &&TreePath| tree.read(path).ok();
        // Flux's own objects are often kept in a file of that name.
        let (misnamed, kustomizations): (Vec<_>, Vec<_>) = kustomizations
            .par_iter()
            .filter_map(read)
            .partition(|file| !notable_objects(file, parsed).is_empty());
        let mentions: Vec<_> =
            kustomizations.par_iter().map(|file| Mentions::of(tree, file, parsed)).collect();
        let included: FxHashSet<_> = mentions.iter().flat_map(|one| &one.included).collect();
        let fragments: FxHashSet<_> = mentions.iter().flat_map(|one| &one.fragments).collect();

        let likely: Vec<_> = (others.par_iter().filter_map(read))
            .chain(misnamed)
            .filter(|file| included.contains(file.path()) || !fragments.contains(file.path()))
            .filter(|file| Role::may_be_notable(file.text()))
            .collect();
        let mut manifests: Vec<_> = (likely.par_iter())
            .map(|file| Manifest {
                objects: notable_objects(file, parsed),
                is_listed: included.contains(file.path()),
                path: file.path().clone(),
            })
            .filter(|manifest| !manifest.objects.is_empty())
            .collect();
        manifests.sort_by(|a, b| a.path.cmp(&b.path));
        let mut sources = FxHashMap::<_, Vec<_>>::default();
        let objects = manifests.iter().flat_map(|manifest| &manifest.objects);
        for source in objects.filter(|object| Role::of(object) == Role::Source) {
            sources
                .entry(word(source, &["metadata", "name"]).into())
                .or_default()
                .push(source.clone());
        }
        let mut tops: Vec<_> = (mentions.iter())
            .filter(|one| !one.is_component && !included.contains(&folder_of(&one.path)))
            .map(|one| one.path.clone())
            .collect();
        tops.dedup_by_key(|path| folder_of(path));
        let broken = likely.iter().filter_map(|file| broken(file, parsed)).collect();
        Self { tops, manifests, broken, sources, submodules: submodules(tree), files }
    }
}

impl Mentions {
    fn of(tree: &Tree, file: &Arc<File>, parsed: &ParseCache) -> Self {
        use repin_kustomize::Role::{Component, Resource};
        let kustomization = parsed.parse(file).first().unwrap_or_else(|_| Node::null());
        let folder = folder_of(file.path());
        let (mut included, mut fragments) = (Vec::new(), Vec::new());
        for named in named_paths(&folder, &kustomization) {
            let list = if matches!(named.role, Resource | Component) {
                &mut included
            } else {
                &mut fragments
            };
            list.extend(
                tree.resolve(&named.path).ok().map(|(real, _)| real).filter(|real| *real != folder),
            );
        }
        let is_component = word(&kustomization, &["kind"]) == "Component";
        Self { path: file.path().clone(), is_component, included, fragments }
    }
}

fn notable_objects(file: &Arc<File>, parsed: &ParseCache) -> Vec<Node> {
    if !Role::may_be_notable(file.text()) {
        return Vec::new();
    }
    let mut objects = objects_in(file, parsed);
    objects.retain(|object| Role::of(object).is_notable());
    objects
}

/// A template is not meant to be parsed as it stands.
fn broken(file: &Arc<File>, parsed: &ParseCache) -> Option<Diagnostic> {
    const GROUPS: [&str; 3] =
        ["kustomize.toolkit.fluxcd.io/", "image.toolkit.fluxcd.io/", "argoproj.io/"];
    let error = parsed.parse(file).error.clone()?;
    let declares = |line: &str| {
        line.starts_with("apiVersion:") && GROUPS.iter().any(|group| line.contains(group))
    };
    // An automation's commit message has such signs too.
    let is_template = ["{{", "{%", "%{", "<%"].iter().any(|sign| file.text().contains(sign))
        && (!file.text().contains("messageTemplate:")
            || file.path().as_str().contains("templates/"));
    (!is_template && file.text().lines().any(declares)).then_some(error)
}

/// The objects of a file that no tool has vouched for. What is no object is passed over.
pub(crate) fn objects_in(file: &Arc<File>, parsed: &ParseCache) -> Vec<Node> {
    let documents = parsed.parse(file);
    let listed = documents.documents.iter().flat_map(|document| {
        let is_list = word(document, &["kind"]).ends_with("List");
        if is_list { items(document, &["items"]) } else { std::slice::from_ref(document) }
    });
    let is_object =
        |node: &&Node| node.get("kind").is_some() && node.str_at(&["metadata", "name"]).is_some();
    listed.filter(is_object).cloned().collect()
}

fn submodules(tree: &Tree) -> Vec<TreePath> {
    let Ok(file) = tree.read(&TreePath::root().child(".gitmodules")) else { return Vec::new() };
    let settings = file.text().lines().filter_map(|line| line.split_once('='));
    let paths = settings.filter(|(key, _)| key.trim() == "path");
    paths.filter_map(|(_, path)| TreePath::new(path.trim())).collect()
}

pub(crate) fn folder_of(file: &TreePath) -> TreePath {
    file.parent().unwrap_or_default()
}

/// `path` and each folder above it, nearest first.
pub(crate) fn folders_of(path: &TreePath) -> impl Iterator<Item = TreePath> + use<> {
    std::iter::successors(Some(path.clone()), TreePath::parent)
}

/// A build stops at its first error. This adds the files that its kustomizations name beyond that point.
pub(crate) fn note_unread(tree: &Tree, parsed: &ParseCache, reads: &mut Reads) {
    let mut waiting: Vec<_> =
        reads.files().filter(|path| FILE_NAMES.contains(&path.name())).cloned().collect();
    while let Some(path) = waiting.pop() {
        let Ok(file) = tree.read(&path) else { continue };
        let Mentions { included, fragments, .. } = Mentions::of(tree, &file, parsed);
        for named in included.into_iter().chain(fragments).chain(paths_in_words(tree, &file)) {
            let own = kustomization_file(tree, &named).ok().flatten();
            let Ok(file) = tree.read(own.as_ref().unwrap_or(&named)) else { continue };
            waiting.extend(own.filter(|_| !reads.has_file(file.path())));
            reads.add_file(&file);
        }
    }
}

/// A kustomization with a misspelt key, or one that is no YAML, still means the paths that it spells.
fn paths_in_words<'a>(tree: &'a Tree, file: &'a File) -> impl Iterator<Item = TreePath> + 'a {
    let lines = file.text().lines().filter_map(|line| line.split('#').next());
    let words = lines.flat_map(|line| line.split([' ', '\t', ',', '[', ']', '"', '\'']));
    let folder = folder_of(file.path());
    words.filter_map(move |word| Some(tree.resolve(&folder.join(word)?).ok()?.0))
}
