//! What one render may ask of its cluster.

use std::sync::Arc;

use parking_lot::Mutex;
use repin_source::{Diagnostic, RemoteUrl, Scheme, Tree};
use repin_yaml::Node;
use rustc_hash::FxHashMap;

use crate::entry::Entry;
use crate::field::is_same;
use crate::role::{Role, word};
use crate::world::World;
use crate::{Object, flux};

/// How objects refer to each other: by the name that is applied, with any hash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Address {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// Where a reference such as `sourceRef`, which stands in `owner`, points.
    pub fn of_reference(reference: &Node, owner: &Node, usual_kind: &str) -> Option<Self> {
        let namespace = reference.str_at(&["namespace"]).filter(|namespace| !namespace.is_empty());
        Some(Self::new(
            reference.str_at(&["kind"]).unwrap_or(usual_kind),
            namespace.unwrap_or(word(owner, &["metadata", "namespace"])),
            reference.str_at(&["name"])?,
        ))
    }

    /// Where an object that others may look up is found.
    fn of(object: &Node) -> Option<Self> {
        let own = |key| word(object, &["metadata", key]);
        match Role::of(object) {
            Role::Data | Role::Source => {
                Some(Self::new(word(object, &["kind"]), own("namespace"), own("name")))
            }
            _ => flux::installer_address(object),
        }
    }
}

/// `ConfigMap flux-system/settings`
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// The objects of a cluster that renders look up, each with a number for whoever applies it.
#[derive(Clone, Default)]
pub(crate) struct Applied(FxHashMap<Address, (u64, Object)>);

impl Applied {
    /// The first to apply an object keeps it, unless it was only known from the entry's own files.
    pub fn add<'a>(&mut self, owner: u64, objects: impl IntoIterator<Item = &'a Object>) {
        for object in objects {
            let Some(address) = Address::of(&object.node) else { continue };
            if self.0.get(&address).is_none_or(|(old, _)| *old == owner || *old == Self::SEED) {
                self.0.insert(address, (owner, object.clone()));
            }
        }
    }

    /// The owner of what was applied by hand, to start the cluster.
    pub const SEED: u64 = 0;

    /// An object without a namespace gets one from whoever applies it, so it may be in any.
    pub fn get(&self, address: &Address) -> Option<&Object> {
        let anywhere = || self.0.get(&Address { namespace: String::new(), ..address.clone() });
        self.0.get(address).or_else(anywhere).map(|(_, object)| object)
    }

    /// Whether each look-up would still get the same answer.
    pub fn confirms(&self, lookups: &[Lookup]) -> bool {
        lookups.iter().all(|(address, answer)| {
            is_same(self.get(address).map(|object| &object.node), answer.as_ref())
        })
    }
}

pub(crate) type Lookup = (Address, Option<Node>);

/// A cluster as one render sees it. It notes what was asked, since the answers are inputs.
pub(crate) struct Scope<'a> {
    pub world: &'a World,
    pub entry: &'a Entry,
    applied: &'a Applied,
    /// Objects of the render itself, which are asked first.
    own: Option<&'a Applied>,
    lookups: Arc<Mutex<Vec<Lookup>>>,
}

/// Which repository an address names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    Checkout(usize),
    Foreign,
    /// There is nothing to compare it with.
    Unknown,
}

impl<'a> Scope<'a> {
    pub fn new(world: &'a World, entry: &'a Entry, applied: &'a Applied) -> Self {
        Self { world, entry, applied, own: None, lookups: Arc::default() }
    }

    /// This scope, for one who stands beside the objects `own`.
    pub fn beside(&self, own: &'a Applied) -> Self {
        Self { own: Some(own), lookups: Arc::clone(&self.lookups), ..*self }
    }

    pub fn into_lookups(self) -> Vec<Lookup> {
        std::mem::take(&mut self.lookups.lock())
    }

    /// A ConfigMap, Secret or source that any deployment of the cluster applies.
    pub fn find(&self, address: &Address) -> Option<&'a Object> {
        if let Some(own) = self.own.and_then(|own| own.get(address)) {
            return Some(own);
        }
        let found = self.applied.get(address);
        let mut lookups = self.lookups.lock();
        if lookups.last().is_none_or(|(last, _)| last != address) {
            lookups.push((address.clone(), found.map(|object| object.node.clone())));
        }
        found
    }

    /// The repository at `url`, among the checkouts.
    pub fn home_of(&self, url: &str, revision: Option<&str>) -> Home {
        let source = self.entry.source.as_ref().and_then(|source| self.find(source));
        let own = source.and_then(|source| source.node.str_at(&["spec", "url"]));
        let own = own.or(self.entry.url.as_deref()).map(|url| (url, self.entry.checkout));
        home_of(self.world, url, revision, own)
    }

    /// The files of the repository at `url`, or the gap that they leave.
    /// `exists` says whether a tree has what is looked for, and decides where nothing else can.
    pub fn locate(
        &self,
        url: &str,
        revision: Option<&str>,
        exists: impl Fn(&Tree) -> bool,
    ) -> Result<Tree, Diagnostic> {
        self.tree_at(self.home_of(url, revision), exists)
            .map_or_else(|| self.fetch(url, revision), Ok)
    }

    pub fn tree_at(&self, home: Home, exists: impl Fn(&Tree) -> bool) -> Option<Tree> {
        let tree = |index: usize| &self.world.checkouts[index].tree;
        match home {
            Home::Checkout(index) => Some(tree(index)),
            Home::Foreign => None,
            Home::Unknown => {
                [self.entry.checkout, 0].map(tree).into_iter().find(|tree| exists(tree))
            }
        }
        .cloned()
    }

    pub fn fetch(&self, url: &str, revision: Option<&str>) -> Result<Tree, Diagnostic> {
        self.world.outside.git(url, revision).map_err(|why| {
            let shown = RemoteUrl::parse(url)
                .map_or_else(|_| "the repository".into(), |url| url.identity());
            Diagnostic::new(format!("{shown} is not at hand, because {why}"))
                .with_help("give a checkout of it with `--with DIR`, or fetch it with `--remote`")
        })
    }
}

/// `own` is the address of a cluster's entry, and the checkout that holds that entry.
pub(crate) fn home_of(
    world: &World,
    url: &str,
    revision: Option<&str>,
    own: Option<(&str, usize)>,
) -> Home {
    let identity = |url: &str| RemoteUrl::parse(url).ok().map(|url| url.identity());
    let Some(wanted) = identity(url).filter(|_| !url.contains("${")) else { return Home::Unknown };
    let own = own.and_then(|(url, checkout)| Some((identity(url)?, checkout)));
    if let Some((_, checkout)) = own.as_ref().filter(|(own, _)| *own == wanted) {
        return Home::Checkout(*checkout);
    }
    let matching = (world.checkouts.iter().enumerate())
        .filter(|(_, checkout)| checkout.remotes.iter().any(|remote| remote.identity() == wanted));
    let best = matching
        .min_by_key(|(index, checkout)| (*index > 0, checkout.branch.as_deref() != revision));
    // A clone of a folder does not know under which address the cluster finds it.
    let is_local = |url: &RemoteUrl| url.scheme() == Scheme::Local;
    let wants_local = RemoteUrl::parse(url).is_ok_and(|url| is_local(&url));
    let knows_own_address = matches!(own, Some((_, 0)))
        || world.checkouts[0].remotes.iter().any(|remote| wants_local || !is_local(remote));
    match best {
        Some((index, _)) => Home::Checkout(index),
        None if knows_own_address => Home::Foreign,
        None => Home::Unknown,
    }
}
