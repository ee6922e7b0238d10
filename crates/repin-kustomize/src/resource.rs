//! An object during a build, with the identities that it had before.

use std::fmt;
use std::sync::{Arc, LazyLock};

use repin_source::{Span, Text};
use repin_yaml::{Map, Node, Scalar};

use crate::cursor::{is_empty, map_scalars};
use crate::schema::Schemas;
use crate::{Chart, convert};

/// The namespace that cluster-scoped objects count as having. Selectors can match it.
pub(crate) const NO_NAMESPACE: &str = "_non_namespaceable_";

/// Kustomize keeps its notes in annotations, so a patch that replaces those wipes them out, and one that
/// adds an annotation finds the map there. This one annotation stands in for all of them.
const MARKER: &str = "internal.config.kubernetes.io/previousNames";

#[derive(Clone)]
pub(crate) struct Resource {
    pub(crate) node: Node,
    notes: Option<Arc<Notes>>,
    pub(crate) chart: Option<Arc<Chart>>,
    /// The vars that read from this object.
    pub(crate) vars: Vec<Text>,
    /// Labels and annotations that were added in several places at once. Kustomize puts one node in all
    /// of them, so a later write to one changes the others.
    pub(crate) twins: Vec<Text>,
    /// Comments can hold a schema, and do not survive JSON.
    pub(crate) has_comments: bool,
    is_cluster_scoped: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Notes {
    previous: Vec<Previous>,
    pub(crate) prefixes: Vec<Text>,
    pub(crate) suffixes: Vec<Text>,
    pub(crate) needs_hash: bool,
    /// The name before the first hash.
    pub(crate) unhashed: Option<Text>,
    pub(crate) is_from_helm: bool,
}

#[derive(Clone)]
struct Previous {
    kind: Option<Text>,
    name: Option<Text>,
    namespace: Option<Text>,
    is_cluster_scoped: bool,
}

/// An object's type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Type<'a> {
    pub(crate) group: &'a str,
    pub(crate) version: &'a str,
    pub(crate) kind: &'a str,
}

impl<'a> Type<'a> {
    pub(crate) fn of(node: &'a Node) -> Self {
        Self::new(
            node.str_at(&["apiVersion"]).unwrap_or_default(),
            node.str_at(&["kind"]).unwrap_or_default(),
        )
    }

    pub(crate) fn new(api_version: &'a str, kind: &'a str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group, version, kind }
    }

    /// Whether `other` agrees with each part that is not empty.
    pub(crate) fn selects(self, other: Type) -> bool {
        let agrees = |wanted: &str, found| wanted.is_empty() || wanted == found;
        agrees(self.kind, other.kind)
            && agrees(self.group, other.group)
            && agrees(self.version, other.version)
    }
}

/// An identity. Its namespace is never empty: it is `default`, or [`NO_NAMESPACE`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id<'a> {
    pub(crate) of: Type<'a>,
    pub(crate) name: &'a str,
    pub(crate) namespace: &'a str,
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.of.kind, self.name)?;
        match self.namespace {
            NO_NAMESPACE | "default" => Ok(()),
            namespace => write!(f, " in the namespace `{namespace}`"),
        }
    }
}

pub(crate) fn effective(namespace: &str, is_cluster_scoped: bool) -> &str {
    match namespace {
        _ if is_cluster_scoped => NO_NAMESPACE,
        "" => "default",
        namespace => namespace,
    }
}

impl Resource {
    pub(crate) fn new(node: Node, schemas: &Schemas) -> Self {
        Self {
            is_cluster_scoped: schemas.is_cluster_scoped(Type::of(&node)),
            node,
            notes: None,
            chart: None,
            vars: Vec::new(),
            twins: Vec::new(),
            has_comments: true,
        }
    }

    pub(crate) fn metadata(&self, key: &str) -> Option<&Node> {
        self.node.get("metadata")?.get(key)
    }

    pub(crate) fn metadata_mut(&mut self) -> Option<&mut Map> {
        self.node.as_map_mut()?.value_or("metadata", || Map::default().into()).as_map_mut()
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&Text> {
        self.metadata("annotations")?.get(key)?.as_scalar().map(|scalar| &scalar.text)
    }

    pub(crate) fn name(&self) -> &str {
        self.metadata("name").and_then(Node::as_str).unwrap_or_default()
    }

    /// As written, so it may be empty.
    pub(crate) fn namespace(&self) -> &str {
        self.metadata("namespace").and_then(Node::as_str).unwrap_or_default()
    }

    /// The place that first named it.
    pub(crate) fn span(&self) -> Option<Span> {
        self.metadata("name")
            .and_then(|name| name.as_text()?.history().last()?.span())
            .or_else(|| self.node.span())
    }

    pub(crate) fn id(&self) -> Id<'_> {
        Id {
            of: Type::of(&self.node),
            name: self.name(),
            namespace: effective(self.namespace(), self.is_cluster_scoped),
        }
    }

    /// Oldest first.
    pub(crate) fn previous_ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.notes().into_iter().flat_map(|notes| {
            let current = Type::of(&self.node);
            notes.previous.iter().map(move |previous| Id {
                of: Type { kind: previous.kind.as_deref().unwrap_or_default(), ..current },
                name: previous.name.as_deref().unwrap_or_default(),
                namespace: effective(
                    previous.namespace.as_deref().unwrap_or_default(),
                    previous.is_cluster_scoped,
                ),
            })
        })
    }

    pub(crate) fn first_id(&self) -> Id<'_> {
        self.previous_ids().next().unwrap_or_else(|| self.id())
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.previous_ids().chain([self.id()])
    }

    pub(crate) fn notes(&self) -> Option<&Notes> {
        self.notes.as_deref()
    }

    pub(crate) fn notes_mut(&mut self) -> &mut Notes {
        self.notes.get_or_insert_default();
        self.mark();
        Arc::make_mut(self.notes.get_or_insert_default())
    }

    /// Puts the marker back, if there are notes.
    pub(crate) fn mark(&mut self) {
        static MARKED: LazyLock<Map> =
            LazyLock::new(|| vec![(Scalar::string(MARKER), Node::string(""))].into());
        if self.notes.is_some()
            && self.annotation(MARKER).is_none()
            && let Some(metadata) = self.metadata_mut()
        {
            match metadata.value_mut("annotations") {
                Some(Node::Map(annotations)) => annotations.extend(MARKED.iter().cloned()),
                _ => metadata.set("annotations", MARKED.clone()),
            }
        }
    }

    /// Notes the current identity, as it is about to change.
    pub(crate) fn remember(&mut self) {
        let now = Previous {
            kind: self.node.text_at(&["kind"]).cloned(),
            name: self.metadata("name").and_then(Node::as_text).cloned(),
            namespace: self.metadata("namespace").and_then(Node::as_text).cloned(),
            is_cluster_scoped: self.is_cluster_scoped,
        };
        let previous = &mut self.notes_mut().previous;
        // Most objects are renamed once, and a first push would make room for four.
        previous.reserve_exact(usize::from(previous.is_empty()));
        previous.push(now);
    }

    pub(crate) fn learn_scope(&mut self, schemas: &Schemas) {
        self.is_cluster_scoped = schemas.is_cluster_scoped(Type::of(&self.node));
    }

    /// Catches up after a write that could have changed anything.
    pub(crate) fn settle(&mut self, schemas: &Schemas) {
        self.learn_scope(schemas);
        if self.annotation(MARKER).is_none() {
            self.notes = None;
        }
        self.settle_twins();
    }

    /// Spreads a write to one twin to the others.
    pub(crate) fn settle_twins(&mut self) {
        for twin in &mut self.twins {
            let is_twin = |text: &Text| is_same(text, twin);
            let overwrites = |text: &Text| {
                text.step().and_then(|step| step.replaced.as_ref()).is_some_and(is_twin)
            };
            let Some(new) = last_scalar(&self.node, &overwrites).cloned() else { continue };
            let mut spread = |old: &Scalar, _| {
                Ok((is_twin(&old.text) || overwrites(&old.text)).then(|| new.clone()))
            };
            if let Ok(Some(node)) = map_scalars(&self.node, &mut spread) {
                self.node = node;
            }
            *twin = new.text;
        }
    }

    /// Rebuilds `labels` or `annotations` from strings, as Kustomize does, and drops the map if it is empty.
    pub(crate) fn restring(&mut self, field: &str, change: impl FnOnce(&mut Map)) {
        let old = self.metadata(field);
        let mut new = Map::from(old.map_or_default(convert::strings));
        // The strings are new nodes, and so no longer twins.
        for (_, value) in new.iter_mut() {
            if let Node::Scalar(Scalar { text, .. }) = value
                && let Some(step) =
                    text.step().filter(|_| self.twins.iter().any(|twin| is_same(twin, text)))
            {
                *text = text.slice(0..text.len()).written(
                    step.writer,
                    step.at.clone(),
                    step.replaced.as_ref(),
                );
            }
        }
        change(&mut new);
        if (old.is_some() || !new.is_empty())
            && let Some(metadata) = self.metadata_mut()
        {
            if new.is_empty() {
                metadata.take(field);
            } else {
                metadata.set(field, new);
            }
        }
    }

    /// A patch has deleted it.
    pub(crate) fn is_gone(&self) -> bool {
        is_empty(&self.node)
    }
}

/// Whether both come from one write.
fn is_same(a: &Text, b: &Text) -> bool {
    a.step().zip(b.step()).is_some_and(|(a, b)| std::ptr::eq(a, b))
}

/// The last scalar that passes the test, in the order of keys in which a patch writes.
fn last_scalar<'a>(node: &'a Node, test: &impl Fn(&Text) -> bool) -> Option<&'a Scalar> {
    match node {
        Node::Scalar(scalar) => test(&scalar.text).then_some(scalar),
        Node::Seq(items) => items.iter().rev().find_map(|item| last_scalar(item, test)),
        Node::Map(entries) => {
            let found = entries
                .iter()
                .filter_map(|(key, value)| Some((&key.text, last_scalar(value, test)?)));
            found.max_by_key(|(key, _)| *key).map(|(_, scalar)| scalar)
        }
    }
}
