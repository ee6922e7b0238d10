//! A Flux Kustomization, rendered as kustomize-controller applies it.

mod artifact;
mod expand;
mod generate;
mod ignore;
mod install;
mod release;
mod source;
mod substitute;
mod variables;

use repin_source::{Diagnostic, TreePath};
use repin_yaml::{Map, Node};

pub(crate) use self::artifact::{Artifact, Recipe};
pub(crate) use self::install::{USUAL_NAME, bootstrap, entry, installer_address, is_bootstrap};
pub(crate) use self::release::add_releases;
pub(crate) use self::source::{included_folders, source, source_in_files};
use crate::entry::Start;
use crate::field::draws_on;
use crate::role::{Role, items, word};
use crate::scope::{Address, Applied};
use crate::{Object, Render, Scope, UnknownVariable};

pub(crate) fn render(scope: &Scope<'_>, declaration: &Object) -> Render {
    let mut render = Render::default();
    let own = &declaration.node;
    let empty = Node::null();
    let spec = own.get("spec").unwrap_or(&empty);
    let (path, place) = (folder(word(spec, &["path"])), spec.get("path").and_then(Node::span));
    let place = place.or_else(|| own.span());
    let deciding = ["path", "sourceRef"].into_iter().filter_map(|key| spec.get(key));
    if let Some(variable) = deciding.flat_map(|node| unknown_in(&declaration.unknown, node)).next()
    {
        render.gaps.push(variable.gap());
        return render;
    }
    if scope.entry.start == Start::Folder && path.as_str().contains("${") {
        let why = format!(
            "its path has a variable, and nothing here applies {} to put it in",
            scope.entry.folder
        );
        render.gaps.push(Diagnostic::new(why).at(place));
        return render;
    }
    let origin = match source::open(scope, own, spec.get("sourceRef"), &path) {
        Ok(origin) => origin,
        Err(gap) => {
            render.gaps.push(gap.at(spec.get("sourceRef").and_then(Node::span)).at(place));
            return render;
        }
    };
    if origin.artifact.tree().name().is_here() {
        render.notes.folder = Some(path.clone());
        render.notes.branch = origin.branch.clone();
    }

    let merges_images = || install::behaviour(scope).merges_images;
    let mut build = origin.artifact.build(scope.world, &path, spec, &merges_images);
    if let Some(error) = build.error.take() {
        let lacking = build.missing.as_ref().and_then(|path| origin.lacks(scope, path));
        let unknown =
            unknown_in(&declaration.unknown, spec).find(|one| !is_variable_value(spec, one));
        match lacking.or(unknown.map(UnknownVariable::gap)) {
            Some(gap) => render.gaps.push(gap.at(error.span.clone()).at(place)),
            None => render.fail(error.at(place)),
        }
    }
    render.absorb(build);
    substitute::post_build(scope, declaration, &mut render);
    render.objects.iter_mut().for_each(|object| add_metadata(&mut object.node, own));
    render
}

/// A `path` of a spec. As in Flux, `..` stops at the root.
pub(crate) fn folder(path: &str) -> TreePath {
    let step = |at: TreePath, name| at.join(name).unwrap_or_default();
    TreePath::new(path).unwrap_or_else(|| path.split('/').fold(TreePath::root(), step))
}

/// Whether the cluster already has each object that a declaration takes variables from.
pub(crate) fn is_ready(declaration: &Node, applied: &Applied) -> bool {
    let sources = items(declaration, &["spec", "postBuild", "substituteFrom"]).iter();
    let mut addresses =
        sources.filter_map(|one| Address::of_reference(one, declaration, "ConfigMap"));
    Role::of(declaration) != Role::FluxKustomization
        || addresses.all(|one| applied.get(&one).is_some())
}

/// What was unknown in a declaration is unknown in each object that it ends up in.
pub(crate) fn inherit_unknown(declaration: &Object, render: &mut Render) {
    for object in render.objects.iter_mut().filter(|_| !declaration.unknown.is_empty()) {
        let inherited: Vec<_> = unknown_in(&declaration.unknown, &object.node).cloned().collect();
        object.unknown.extend(inherited);
    }
}

/// Those of `variables` that stand in `node`.
fn unknown_in<'a>(
    variables: &'a [UnknownVariable],
    node: &Node,
) -> impl Iterator<Item = &'a UnknownVariable> {
    variables.iter().filter(|one| one.reference.span().is_some_and(|span| draws_on(node, &span)))
}

fn is_variable_value(spec: &Node, variable: &UnknownVariable) -> bool {
    let variables = std::slice::from_ref(variable);
    spec.get("postBuild").is_some_and(|node| unknown_in(variables, node).next().is_some())
}

impl UnknownVariable {
    /// Why what depends on it is not known.
    pub fn gap(&self) -> Diagnostic {
        let Self { name, from, reference } = self;
        Diagnostic::new(format!(
            "it depends on the variable `{name}` from {from}, whose value is not in Git"
        ))
        .at(reference.span())
        .with_help("give its value under the cluster's `vars` in repin.yaml")
    }
}

/// The owner's labels and `commonMetadata`, which go on last and on the top level only.
fn add_metadata(object: &mut Node, owner: &Node) {
    let metadata = object.as_map_mut().and_then(|map| map.value_mut("metadata"));
    let Some(metadata) = metadata.and_then(Node::as_map_mut) else { return };
    let mut set = |section: &str, key: &str, value: &Node| {
        let section = metadata.value_or(section, Node::null);
        if section.as_map().is_none() {
            *section = Map::default().into();
        }
        section.as_map_mut().into_iter().for_each(|map| map.set(key, value.clone()));
    };
    for (key, label) in [
        ("name", "kustomize.toolkit.fluxcd.io/name"),
        ("namespace", "kustomize.toolkit.fluxcd.io/namespace"),
    ] {
        owner.at(&["metadata", key]).into_iter().for_each(|value| set("labels", label, value));
    }
    for section in ["labels", "annotations"] {
        let common = owner.at(&["spec", "commonMetadata", section]).map_or(&[][..], Node::entries);
        common.iter().for_each(|(key, value)| set(section, key.as_str(), value));
    }
}
