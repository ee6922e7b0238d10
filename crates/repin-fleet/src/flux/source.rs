//! Which files a `sourceRef` leads to.

use std::sync::Arc;

use repin_source::{Diagnostic, Tree, TreePath, redact_urls};
use repin_yaml::Node;

use super::artifact::{Artifact, Mount, Recipe};
use super::{USUAL_NAME, folder};
use crate::Scope;
use crate::entry::{Start, elsewhere};
use crate::role::{items, word};
use crate::scope::{Address, Home};
use crate::world::World;

/// How deep GitRepositories may include each other; it also ends a cycle of them.
const MAX_INCLUDE_DEPTH: usize = 4;

/// A source whose files are at hand.
pub(super) struct Origin {
    pub artifact: Arc<Artifact>,
    pub branch: Option<String>,
    /// The tree before it is filtered.
    tree: Tree,
    /// Folders that an `include` fills from a repository that is not at hand.
    lacking: Vec<(TreePath, Diagnostic)>,
}

impl Origin {
    /// Why `path`, which the artifact lacks here, may be there in the cluster.
    pub fn lacks(&self, scope: &Scope<'_>, path: &TreePath) -> Option<Diagnostic> {
        let included = self.lacking.iter().find(|(to, _)| path.is_within(to) || to.is_within(path));
        let mut checkouts = scope.world.checkouts.iter();
        let checkout = checkouts.position(|one| one.tree.identity() == self.tree.identity());
        included.map(|(_, gap)| gap.clone()).or_else(|| elsewhere(scope.world, checkout?, path))
    }
}

/// The source at `address` as the cluster has it, or else as any file does, and whose repository it is.
pub(crate) fn source(scope: &Scope<'_>, address: &Address) -> (Home, Option<Node>) {
    let entry = scope.entry;
    let rendered = scope.find(address).map(|object| object.node.clone());
    let source = rendered.or_else(|| source_in_files(scope.world, entry.checkout, address));
    let is_entrys = entry.source.as_ref().is_some_and(|own| {
        (&own.kind, &own.name) == (&address.kind, &address.name)
            && (own.namespace == address.namespace
                || own.namespace.is_empty()
                || address.namespace.is_empty())
    });
    let home = match source.as_ref().and_then(|source| source.str_at(&["spec", "url"])) {
        _ if is_entrys => Home::Checkout(entry.checkout),
        _ if address.kind != "GitRepository" => Home::Foreign,
        None => Home::Unknown,
        Some(url) => match scope.home_of(url, source.as_ref().and_then(revision)) {
            // Flux's own source, in a cluster with no entry to say so, may be this one in a fork.
            Home::Foreign if address.name == USUAL_NAME && entry.start == Start::Folder => {
                Home::Unknown
            }
            home => home,
        },
    };
    (home, source)
}

/// The source of this name in the files of `checkout`, or else of another, unless they disagree.
pub(crate) fn source_in_files(world: &World, checkout: usize, address: &Address) -> Option<Node> {
    world.surveys.get(checkout).into_iter().chain(world.surveys.iter()).find_map(|survey| {
        let mut named = survey.sources.get(&address.name)?.iter().filter(|source| {
            let namespace = word(source, &["metadata", "namespace"]);
            word(source, &["kind"]) == address.kind
                && (namespace.is_empty() || namespace == address.namespace)
        });
        let first = named.next()?;
        let agrees = |other: &Node| {
            ["url", "ref"].iter().all(|key| other.at(&["spec", key]) == first.at(&["spec", key]))
        };
        named.all(agrees).then(|| first.clone())
    })
}

/// The files that `reference`, which stands in `owner`, leads to; `wanted` is what `owner` needs of them.
pub(super) fn open(
    scope: &Scope<'_>,
    owner: &Node,
    reference: Option<&Node>,
    wanted: &TreePath,
) -> Result<Origin, Diagnostic> {
    let address =
        reference.and_then(|reference| Address::of_reference(reference, owner, "GitRepository"));
    let address = address.ok_or_else(|| Diagnostic::new("it names no source"))?;
    open_at(scope, &address, wanted, 0)
}

fn open_at(
    scope: &Scope<'_>,
    address: &Address,
    wanted: &TreePath,
    depth: usize,
) -> Result<Origin, Diagnostic> {
    let (home, source) = source(scope, address);
    let spec =
        source.as_ref().and_then(|source| source.get("spec")).cloned().unwrap_or_else(Node::null);
    let url = spec.str_at(&["url"]);
    // Every repository has a root, so that tells nothing of whose it is.
    let is_telling = !wanted.is_root() || address.name == USUAL_NAME;
    let is_included =
        |path: &TreePath| source.iter().flat_map(included_folders).any(|to| path.is_within(&to));
    let exists = |tree: &Tree| is_telling && (tree.resolve(wanted).is_ok() || is_included(wanted));
    let tree = match (scope.tree_at(home, exists), url) {
        (Some(tree), _) => tree,
        (None, Some(url))
            if address.kind == "GitRepository" && spec.at(&["ref", "semver"]).is_none() =>
        {
            scope.fetch(url, source.as_ref().and_then(revision))?
        }
        (None, Some(url)) => {
            return Err(Diagnostic::new(format!(
                "its files are in {address}, at {}, which repin does not fetch",
                redact_urls(url)
            )));
        }
        (None, None) if home == Home::Foreign => {
            return Err(Diagnostic::new(format!(
                "its files are in {address}, which repin does not fetch"
            )));
        }
        (None, None) => {
            return Err(Diagnostic::new(format!(
                "{address} is not in Git, and {wanted} does not show it to be this repository"
            ))
            .with_help("give the checkout that defines it with `--with DIR`"));
        }
    };

    let (mut mounts, mut lacking) = (Vec::new(), Vec::new());
    for include in items(&spec, &["include"]).iter().filter(|_| depth < MAX_INCLUDE_DEPTH) {
        let name = word(include, &["repository", "name"]);
        let (from, to) = (folder(word(include, &["fromPath"])), included_folder(include));
        match open_at(
            scope,
            &Address::new("GitRepository", &address.namespace, name),
            &from,
            depth + 1,
        ) {
            Ok(origin) => mounts.push(Mount { tree: origin.artifact.tree().clone(), from, to }),
            Err(gap) => lacking.push((to, gap)),
        }
    }
    let recipe = Recipe {
        tree: tree.clone(),
        ignore: spec.str_at(&["ignore"]).map(String::from),
        sparse: items(&spec, &["sparseCheckout"])
            .iter()
            .map(|path| folder(word(path, &[])))
            .collect(),
        mounts,
    };
    let branch = source.as_ref().and_then(branch).map(String::from);
    Ok(Origin { artifact: scope.world.artifact(&recipe), branch, tree, lacking })
}

/// Where a GitRepository puts the files of others.
pub(crate) fn included_folders(source: &Node) -> impl Iterator<Item = TreePath> {
    items(source, &["spec", "include"]).iter().map(included_folder)
}

fn included_folder(include: &Node) -> TreePath {
    folder(include.str_at(&["toPath"]).unwrap_or(word(include, &["repository", "name"])))
}

/// The commit, name, tag or branch that a GitRepository checks out, in Flux's order.
fn revision(source: &Node) -> Option<&str> {
    let given = ["commit", "name", "tag", "branch"]
        .iter()
        .find_map(|key| source.str_at(&["spec", "ref", key]))?;
    Some(given.strip_prefix("refs/heads/").or(given.strip_prefix("refs/tags/")).unwrap_or(given))
}

/// The branch that a GitRepository follows, unless something outranks it.
fn branch(source: &Node) -> Option<&str> {
    let part = |key| source.str_at(&["spec", "ref", key]);
    let branch = match (part("commit"), part("name")) {
        (Some(_), _) => None,
        (None, Some(name)) => name.strip_prefix("refs/heads/"),
        (None, None) => part("branch").filter(|_| part("semver").or(part("tag")).is_none()),
    };
    branch.filter(|branch| !branch.contains("${"))
}
