//! How a repository installs Flux: what starts a cluster, and which version runs there.

use repin_gosyntax::{Range, Version};
use repin_kustomize::{ObjectId, transform};
use repin_policy::Reference;
use repin_source::TreePath;
use repin_yaml::{Mode, Node};

use super::folder;
use crate::role::{Role, items, map, word};
use crate::scope::Address;
use crate::{Object, Render, Scope};

/// What `flux bootstrap` calls its namespace, its source and its Kustomization.
pub(crate) const USUAL_NAME: &str = "flux-system";
const CONTROLLER: &str = "kustomize-controller";

/// The spec of a FluxInstance, or of the one that the operator's chart makes from these values.
fn instance(object: &Node) -> Option<&Node> {
    match Role::of(object) {
        Role::FluxInstance => object.get("spec"),
        Role::HelmRelease => object
            .at(&["spec", "values", "instance"])
            .filter(|spec| spec.at(&["sync", "url"]).is_some()),
        _ => None,
    }
}

/// Whether this is what `flux bootstrap` or the Flux Operator starts a cluster with.
pub(crate) fn is_bootstrap(object: &Node) -> bool {
    instance(object).is_some()
        || (Role::of(object) == Role::FluxKustomization
            && word(object, &["metadata", "name"]) == USUAL_NAME)
}

/// The entry folder and the source of the cluster that `object`, which stands at `location`, starts.
pub(crate) fn entry(object: &Node, location: &TreePath) -> Option<(TreePath, Address)> {
    let implied = implied(object);
    let sync = implied.as_ref().map_or(object, |[_, sync]| sync);
    let path = folder(word(sync, &["spec", "path"]));
    let source = Address::of_reference(sync.at(&["spec", "sourceRef"])?, sync, "GitRepository")?;
    // A tenant's Kustomization often has the root of another repository as its path.
    let is_likely = is_bootstrap(object) || (source.kind == "GitRepository" && !path.is_root());
    let applies_itself =
        Role::of(object) == Role::FluxKustomization && location.is_within(&path) && is_likely;
    (implied.is_some() || applies_itself).then_some((path, source))
}

/// The Kustomization that the object `id` of `held` is or implies. An implied source joins `held`.
pub(crate) fn bootstrap(held: &mut Render, id: &ObjectId) -> Option<Object> {
    let own = held.objects.iter().find(|object| object.id == *id)?;
    let Some([source, sync]) = implied(&own.node) else { return Some(own.clone()) };
    held.objects.push(source.into());
    Some(sync.into())
}

/// The source and the Kustomization that the operator makes for a FluxInstance.
fn implied(object: &Node) -> Option<[Node; 2]> {
    let spec = instance(object)?;
    let sync = spec.get("sync")?;
    let or =
        |node: Option<&Node>, usual: &str| node.cloned().unwrap_or_else(|| Node::string(usual));
    let namespace = or(
        object.at(&["spec", "targetNamespace"]).or(object.at(&["metadata", "namespace"])),
        USUAL_NAME,
    );
    let name = sync.get("name").unwrap_or(&namespace).clone();
    let kind = or(sync.get("kind"), "GitRepository");
    let of = |group: &str, kind: Node, spec: Node| {
        let metadata = map([("name", name.clone()), ("namespace", namespace.clone())]);
        let version = Node::string(format!("{group}.toolkit.fluxcd.io/v1"));
        map([("apiVersion", version), ("kind", kind), ("metadata", metadata), ("spec", spec)])
    };
    let reference = map([("name", or(sync.get("ref"), "refs/heads/main"))]);
    let source =
        of("source", kind.clone(), map([("url", or(sync.get("url"), "")), ("ref", reference)]));
    let source_ref = map([("kind", kind), ("name", name.clone())]);
    let path = sync.get("path")?.clone();
    let both = [
        source,
        of(
            "kustomize",
            Node::string("Kustomization"),
            map([("path", path), ("sourceRef", source_ref)]),
        ),
    ];

    // The instance's patches are for the controllers too, which are not among these objects.
    let patched = items(spec, &["kustomize", "patches"]).iter().fold(both, |both, patch| {
        let patches = map([("patches", Node::Seq(vec![patch.clone()].into()))]);
        let built =
            transform(both.iter().cloned().map(Into::into).collect(), &patches, Mode::GoLenient);
        let nodes: Vec<_> = built.objects.into_iter().map(|object| object.node).collect();
        nodes.try_into().unwrap_or(both)
    });
    Some(patched)
}

/// Where the object that installs kustomize-controller is found, whatever its namespace.
pub(crate) fn installer_address(object: &Node) -> Option<Address> {
    let is_controller = word(object, &["kind"]) == "Deployment"
        && word(object, &["metadata", "name"]) == CONTROLLER;
    (is_controller || instance(object).is_some()).then(installer)
}

fn installer() -> Address {
    Address::new("Deployment", "", CONTROLLER)
}

/// What versions of kustomize-controller do differently.
pub(super) struct Behaviour {
    /// Whether a variable with neither a value nor a default fails the build.
    pub is_strict: bool,
    /// Whether an `images` entry of the spec keeps what the file's entry of that name gives besides.
    pub merges_images: bool,
}

/// That of the version which the cluster installs, or else of the newest.
pub(super) fn behaviour(scope: &Scope<'_>) -> Behaviour {
    let installer = scope.find(&installer()).map(|object| &object.node);
    let version = installer.and_then(controller_version).unwrap_or((u64::MAX, 0, 0));
    let mut gate = None;
    // The gate is an argument of the controller, or stands in an instance's patch that adds one.
    crate::each_scalar(
        installer.and_then(|node| node.get("spec")).unwrap_or(&Node::null()),
        &mut |_, scalar| {
            if let Some((_, value)) = scalar.as_str().rsplit_once("StrictPostBuildSubstitutions=") {
                gate = Some(value.starts_with("true"));
            }
        },
    );
    Behaviour {
        is_strict: gate.unwrap_or(version >= (1, 9, 0)),
        merges_images: version >= (1, 9, 4),
    }
}

fn controller_version(installer: &Node) -> Option<(u64, u64, u64)> {
    let Some(instance) = instance(installer) else {
        let mut containers = items(installer, &["spec", "template", "spec", "containers"]).iter();
        let image = containers
            .find_map(|one| one.str_at(&["image"]).filter(|image| image.contains(CONTROLLER)))?;
        let mut numbers =
            Reference::split(image).tag?.trim_start_matches('v').split(['.', '-', '+']);
        let mut next = || numbers.next()?.parse().ok();
        return Some((next()?, next()?, next()?));
    };
    // The operator installs the newest Flux in the range. Flux 2.N has controller 1.N, and 2.9.3 has
    // 1.9.4.
    let range = Range::new(instance.str_at(&["distribution", "version"])?).ok()?;
    let mut releases =
        (0..=20).rev().flat_map(|minor| (0..=20).rev().map(move |patch| (minor, patch)));
    let (minor, patch) = releases.find(|(minor, patch)| {
        Version::parse(&format!("2.{minor}.{patch}"))
            .is_some_and(|version| range.contains(&version))
    })?;
    Some((1, minor, patch + 1))
}
