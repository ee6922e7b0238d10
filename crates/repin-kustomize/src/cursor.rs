//! Walks a node and copies nothing that is shared until something is written.

use repin_source::Diagnostic;
use repin_yaml::{Map, Node, Scalar, Seq};

use crate::Result;

/// A place within a node, as the index of each entry or item on the way.
pub(crate) struct Cursor<'a> {
    root: &'a mut Node,
    pub(crate) place: Vec<usize>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(root: &'a mut Node) -> Self {
        Self { root, place: Vec::new() }
    }

    pub(crate) fn node(&self) -> &Node {
        self.place.iter().fold(self.root, |node, &index| match node {
            Node::Seq(items) => &items[index],
            Node::Map(entries) => &entries[index].1,
            Node::Scalar(_) => node,
        })
    }

    pub(crate) fn node_mut(&mut self) -> &mut Node {
        self.place.iter().fold(self.root, |node, &index| match node {
            Node::Seq(items) => &mut items[index],
            Node::Map(entries) => &mut entries[index].1,
            Node::Scalar(_) => node,
        })
    }

    pub(crate) fn set(&mut self, node: impl Into<Node>) {
        *self.node_mut() = node.into();
    }

    /// Runs `work` at one of this node's entries or items.
    pub(crate) fn within<T>(&mut self, index: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        self.place.push(index);
        let result = work(self);
        self.place.pop();
        result
    }

    pub(crate) fn each_item(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        (0..items(self.node())?.len()).try_for_each(|index| self.within(index, &mut work))
    }

    /// The index of `key` in the map here. A null counts as an empty map.
    pub(crate) fn find(&self, key: &str) -> Result<Option<usize>> {
        match self.node() {
            Node::Map(map) => Ok(map.position(key)),
            node if node.is_null() => Ok(None),
            node => Err(expected(&format!("a map with `{key}`"), node)),
        }
    }

    /// Adds an entry or item, and gives its index. Kustomize leaves a new key's type to its looks.
    pub(crate) fn push(&mut self, key: &str, value: Node) -> Option<usize> {
        match self.node_mut() {
            Node::Map(entries) => {
                entries.push((Scalar::plain(key), value));
                Some(entries.len() - 1)
            }
            Node::Seq(items) => {
                items.push(value);
                Some(items.len() - 1)
            }
            Node::Scalar(_) => None,
        }
    }
}

/// The sort of node to make where one is missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Scalar,
    Seq,
    Map,
}

impl Shape {
    pub(crate) fn of(node: &Node) -> Self {
        match node {
            Node::Scalar(_) => Self::Scalar,
            Node::Seq(_) => Self::Seq,
            Node::Map(_) => Self::Map,
        }
    }

    pub(crate) fn empty(self) -> Node {
        match self {
            Self::Scalar => Scalar::plain("").into(),
            Self::Seq => Seq::default().into(),
            Self::Map => Map::default().into(),
        }
    }
}

/// A list's items. A null counts as an empty list.
pub(crate) fn items(node: &Node) -> Result<&[Node]> {
    if node.as_seq().is_some() || node.is_null() {
        Ok(node.items())
    } else {
        Err(expected("a list", node))
    }
}

pub(crate) fn scalar(node: &Node) -> Result<&Scalar> {
    node.as_scalar().ok_or_else(|| expected("a single value", node))
}

pub(crate) fn expected(what: &str, found: &Node) -> Diagnostic {
    Diagnostic::new(format!("expected {what}, found {}", found.describe()))
        .at(found.span())
        .with_help("check the indentation and the dashes here")
}

/// Null, `{}` or `[]`.
pub(crate) fn is_empty(node: &Node) -> bool {
    node.as_text().is_none() && node.items().is_empty() && node.entries().is_empty()
}

/// `node` with each scalar value for which `change` gives another, or `None` if there is none.
/// `change` is also told whether the scalar stands within brackets.
pub(crate) fn map_scalars(
    node: &Node,
    change: &mut impl FnMut(&Scalar, bool) -> Result<Option<Scalar>>,
) -> Result<Option<Node>> {
    fn walk(
        node: &Node,
        flow: bool,
        change: &mut impl FnMut(&Scalar, bool) -> Result<Option<Scalar>>,
    ) -> Result<Option<Node>> {
        let mut copy = None;
        match node {
            Node::Scalar(scalar) => return Ok(change(scalar, flow)?.map(Node::from)),
            Node::Seq(seq) => {
                for (index, item) in seq.iter().enumerate() {
                    if let Some(new) = walk(item, flow || seq.is_flow(), change)? {
                        Cursor::new(copy.get_or_insert_with(|| node.clone()))
                            .within(index, |item| item.set(new));
                    }
                }
            }
            Node::Map(map) => {
                for (index, (_, value)) in map.iter().enumerate() {
                    if let Some(new) = walk(value, flow || map.is_flow(), change)? {
                        Cursor::new(copy.get_or_insert_with(|| node.clone()))
                            .within(index, |value| value.set(new));
                    }
                }
            }
        }
        Ok(copy)
    }
    walk(node, false, change)
}
