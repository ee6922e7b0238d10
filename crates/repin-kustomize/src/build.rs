//! What a build gives back.

use std::fmt;
use std::sync::Arc;

use repin_source::{Diagnostic, Reads, Span, TreePath};
use repin_yaml::Node;

/// The result of one `kustomize build`.
#[derive(Clone, Debug, Default)]
pub struct Build {
    /// In output order; none after an error.
    pub objects: Vec<Object>,
    pub error: Option<Diagnostic>,
    /// The path that the error is about, where it is that a local file or folder does not exist.
    pub missing: Option<TreePath>,
    /// Filled in after an error too.
    pub reads: Reads,
    pub gaps: Vec<Gap>,
    /// Each folder of this tree whose kustomization took part, the top one included, once and in order of name.
    pub folders: Vec<TreePath>,
    /// A base that is included twice has its offers here once.
    pub offers: Vec<Offer>,
    pub charts: Vec<Arc<Chart>>,
}

/// A rendered object.
#[derive(Clone, Debug)]
pub struct Object {
    pub node: Node,
    /// From before name hashing, so that two renders can be paired.
    pub id: ObjectId,
    /// The `helmCharts` entry that it came from.
    pub chart: Option<Arc<Chart>>,
}

impl From<Node> for Object {
    fn from(node: Node) -> Self {
        Self { id: ObjectId::of(&node), node, chart: None }
    }
}

/// What tells one object from another in a cluster. Parts that are not given are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn of(object: &Node) -> Self {
        let text = |keys: &[&str]| object.str_at(keys).unwrap_or_default();
        Self {
            group: text(&["apiVersion"]).split_once('/').map_or("", |(group, _)| group).into(),
            kind: text(&["kind"]).into(),
            namespace: text(&["metadata", "namespace"]).into(),
            name: text(&["metadata", "name"]).into(),
        }
    }
}

/// `Kind/namespace/name`, or `Kind/name` without a namespace.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind, self.name),
        }
    }
}

/// A part that cannot be had. The rest of the build goes on without it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gap {
    pub kind: GapKind,
    /// The address, or the chart's or plugin's name.
    pub name: String,
    /// The place that asks for it, and why it cannot be had.
    pub diagnostic: Diagnostic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GapKind {
    RemoteBase,
    RemoteFile,
    Chart,
    Plugin,
    /// A plugin that may change any object.
    Transformer,
}

/// An `images` entry or a patch with a `target` that ran. Both are silent when they match nothing.
#[derive(Clone, Debug)]
pub struct Offer {
    pub kind: OfferKind,
    /// The entry as written.
    pub node: Node,
    pub span: Option<Span>,
    /// Whether its file is a Component, which may serve builds that have nothing for it.
    pub in_component: bool,
    /// How many images or objects it matched.
    pub matched: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OfferKind {
    /// `changed` is false where each image that it matched already had the new value.
    Image {
        changed: bool,
    },
    Patch,
}

/// A `helmCharts` entry that was rendered. Origins stop at Helm, so its values are kept here.
#[derive(Debug)]
pub struct Chart {
    pub name: String,
    pub span: Option<Span>,
    /// The chart's own values with all others merged over them, each with its origin.
    pub values: Node,
}
