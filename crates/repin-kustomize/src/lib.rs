//! kustomize build, with origins kept.

mod build;
mod outside;

use std::sync::Arc;

use repin_source::{Diagnostic, Reads, Span, Text, Tree, TreePath, Writer};
use repin_yaml::{Mode, Node, ParseCache, Parsed};

pub use build::{Build, Chart, Gap, GapKind, Object, ObjectId, Offer, OfferKind};
pub use outside::{HelmJob, HelmParameter, Offline, Outside, OutsideError};

#[derive(Clone)]
pub struct Options {
    pub load_restrictor: LoadRestrictor,
    pub outside: Arc<dyn Outside>,
    /// The order where the top kustomization has no `sortOptions`.
    pub order: Order,
    /// Without it a `helmCharts` entry is an error.
    pub enable_helm: bool,
    pub helm_kube_version: Option<String>,
    pub helm_api_versions: Vec<String>,
    pub managed_by_label: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            load_restrictor: LoadRestrictor::RootOnly,
            outside: Arc::new(Offline),
            order: Order::Legacy,
            enable_helm: false,
            helm_kube_version: None,
            helm_api_versions: Vec::new(),
            managed_by_label: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadRestrictor {
    RootOnly,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Legacy,
    Fifo,
}

pub struct Kustomize {
    tree: Tree,
    parsed: Arc<ParseCache>,
    options: Options,
}

fn unwritten() -> Diagnostic {
    Diagnostic::new("kustomizations cannot be built yet")
}

impl Kustomize {
    pub fn new(tree: Tree, parsed: Arc<ParseCache>, options: Options) -> Self {
        Self { tree, parsed, options }
    }
    pub fn tree(&self) -> &Tree {
        &self.tree
    }
    pub fn build(&self, _folder: &TreePath) -> Build {
        Build { error: Some(unwritten()), ..Build::default() }
    }
    pub fn build_with(&self, folder: &TreePath, _kustomization: &Node, _mode: Mode) -> Build {
        self.build(folder)
    }
    pub fn after(&self, edited: Tree, _touched: &Reads) -> Self {
        Self::new(edited, Arc::clone(&self.parsed), self.options.clone())
    }
}

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub fn kustomization_file(tree: &Tree, folder: &TreePath) -> Result<Option<TreePath>, Diagnostic> {
    Ok(FILE_NAMES.iter().map(|name| folder.child(name)).find(|path| tree.is_file(path)))
}

pub struct Named {
    pub path: TreePath,
    pub text: Text,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Resource,
    Component,
    EnvFile,
    GeneratorFile,
}

pub fn named_paths(_folder: &TreePath, _kustomization: &Node) -> Vec<Named> {
    Vec::new()
}

pub fn load_objects(parsed: &Parsed) -> Result<Vec<Node>, Diagnostic> {
    Ok(parsed.all()?.iter().filter(|node| !node.is_null()).cloned().collect())
}

pub fn transform(objects: Vec<Object>, _kustomization: &Node, _mode: Mode) -> Build {
    Build { objects, ..Build::default() }
}

pub fn merge(
    _base: &Node,
    patch: &Node,
    _writer: Writer,
    _at: Option<&Span>,
) -> Result<Node, Diagnostic> {
    Ok(patch.clone())
}

pub fn overwritten(new: &Node, _old: Option<&Node>, _writer: Writer, _at: Option<&Span>) -> Node {
    new.clone()
}

pub fn merge_values(_base: &Node, over: &Node) -> Node {
    over.clone()
}

pub fn is_cluster_scoped(_api_version: &str, _kind: &str) -> bool {
    false
}

#[derive(Clone, Debug, Default)]
pub struct LabelSelector;

impl LabelSelector {
    pub fn parse(_text: &Text) -> Result<Self, Diagnostic> {
        Ok(Self)
    }
    pub fn from_node(_selector: &Node) -> Result<Self, Diagnostic> {
        Ok(Self)
    }
    pub fn matches(&self, _labels: Option<&Node>) -> bool {
        true
    }
}
