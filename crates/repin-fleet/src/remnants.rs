//! What is left of a render that stopped. The cluster still has what that deployment applied before,
//! so its children, policies and automations are read from its files.

use repin_kustomize::FILE_NAMES;
use repin_source::{Diagnostic, TreePath};
use repin_yaml::Node;

use crate::role::{Role, items};
use crate::scope::{Address, Scope};
use crate::survey::objects_in;
use crate::{Object, Render, each_scalar};

/// Fills in the remnants of a render that gave no object.
pub(crate) fn keep(scope: &Scope, declaration: Option<&Node>, render: &mut Render) {
    let world = scope.world;
    for (checkout, survey) in world.checkouts.iter().zip(world.surveys.iter()) {
        let mut paths = Vec::from_iter(render.reads.files_of(checkout.tree.name()));
        paths.sort();
        for file in paths
            .into_iter()
            .filter(|path| path.is_yaml())
            .flat_map(|path| checkout.tree.read(path))
        {
            // Any other file with notable objects is a patch.
            let is_manifest =
                survey.manifests.binary_search_by(|one| one.path.cmp(file.path())).is_ok();
            let is_kept = |role: Role| role == Role::Data || (is_manifest && role.is_notable());
            let objects = objects_in(&file, &world.parsed).into_iter();
            render
                .remnants
                .extend(objects.filter(|node| is_kept(Role::of(node))).map(Object::from));
        }
    }
    render.is_in_doubt = may_alter(scope, declaration, render);
    if render.failure.is_some() {
        let own = declaration.into_iter().chain(render.remnants.iter().map(|one| &one.node));
        let files: Vec<_> = own.flat_map(|node| files_of_values(scope, node)).collect();
        render.unseen.extend(files);
    }
}

/// For a deployment whose declaration is in doubt. Nothing that it shows is proof, or a fault.
pub(crate) fn doubt(declaration: Option<&Node>, render: &mut Render) {
    let gap = Diagnostic::new("what applies it cannot be rendered, and may change it");
    render.gaps.push(gap.at(declaration.and_then(|node| node.at(&["metadata", "name"])?.span())));
    (render.failure, render.is_unfinished, render.is_in_doubt) = (None, true, true);
    render.notes.unset.clear();
}

/// Whether the remnants could be other objects once they are rendered.
fn may_alter(scope: &Scope, declaration: Option<&Node>, render: &Render) -> bool {
    const ALTERING: [&str; 4] = ["patches", "components", "replacements", "transformers"];
    let alters = |text: &str| ALTERING.iter().any(|word| text.contains(word));
    let mut has_variables = false;
    for remnant in &render.remnants {
        each_scalar(&remnant.node, &mut |_, scalar| has_variables |= scalar.text.contains("${"));
    }
    let spec = declaration.and_then(|own| own.get("spec")).map_or(&[][..], Node::entries);
    let mut kustomizations = scope.world.checkouts.iter().flat_map(|checkout| {
        let own = render.reads.files_of(checkout.tree.name());
        own.filter(|path| FILE_NAMES.contains(&path.name()))
            .flat_map(|path| checkout.tree.read(path))
    });
    spec.iter().any(|(key, _)| alters(key.as_str()) || (has_variables && key.text == "postBuild"))
        || kustomizations.any(|file| alters(file.text()))
}

/// The files behind the ConfigMaps and Secrets from which `user` takes variables or Helm values.
fn files_of_values(scope: &Scope, user: &Node) -> Vec<TreePath> {
    let references = [&["spec", "postBuild", "substituteFrom"][..], &["spec", "valuesFrom"]];
    let references = references.into_iter().flat_map(|keys| items(user, keys));
    let addresses = references.filter_map(|one| Address::of_reference(one, user, "ConfigMap"));
    let mut files = Vec::new();
    for source in addresses.filter_map(|address| scope.find(&address)) {
        each_scalar(&source.node, &mut |_, scalar| {
            files.extend(
                scalar.text.spans().filter(|span| span.is_here()).map(|span| span.path().clone()),
            );
        });
    }
    files.dedup();
    files
}
