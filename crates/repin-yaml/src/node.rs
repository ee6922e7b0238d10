//! The node types. Cloning a node shares it, and changing a shared one copies only the path to the change.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use repin_source::{Span, Text};

use crate::resolve::{self, Value};

/// Nodes are equal when they hold the same values in the same order, wherever those came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Scalar(Scalar),
    Seq(Seq),
    Map(Map),
}

#[derive(Clone, Debug)]
pub struct Scalar {
    /// The characters after quotes and escapes are resolved: `1.10` is still `1.10`.
    pub text: Text,
    pub kind: Kind,
    pub style: Style,
    /// Whether a tag such as `!!str` fixed the kind.
    pub tagged: bool,
}

/// A scalar's type, as go-yaml v3 reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    Binary,
    Str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
    Folded,
}

/// A shared list that derefs to a `Vec`. Borrowing it mutably copies it if it is shared.
#[derive(Debug)]
pub struct Collection<T>(Arc<Items<T>>);

#[derive(Clone, Debug)]
struct Items<T> {
    items: Vec<T>,
    span: Option<Span>,
    flow: bool,
}

pub type Seq = Collection<Node>;

/// Entries in the order written, with `<<` merged in. A repeated key stays, and look-ups find the last.
pub type Map = Collection<(Scalar, Node)>;

impl Scalar {
    /// A string, whatever it looks like.
    pub fn string(text: impl Into<Text>) -> Self {
        Self { text: text.into(), kind: Kind::Str, style: Style::Plain, tagged: true }
    }

    /// Typed by how it looks, as if it stood unquoted in a file.
    pub fn plain(text: impl Into<Text>) -> Self {
        let text = text.into();
        Self { kind: resolve::resolve(&text).kind(), text, style: Style::Plain, tagged: false }
    }

    pub fn as_str(&self) -> &str {
        self.text.as_str()
    }

    /// The value as go-yaml v3 reads it, which is how Kustomize reads resources.
    pub fn value(&self) -> Value<'_> {
        match self.kind {
            Kind::Str | Kind::Binary => Value::Str(self.as_str()),
            _ => resolve::resolve(self.as_str()),
        }
    }

    /// The value as go-yaml v2 reads it, and so kubectl, Helm and a kustomization file: `yes` is true.
    pub fn value_1_1(&self) -> Value<'_> {
        match self.kind {
            Kind::Str if self.style == Style::Plain && !self.tagged => {
                resolve::resolve_1_1(self.as_str())
            }
            Kind::Timestamp => Value::Str(self.as_str()),
            _ => self.value(),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        match (self.kind, other.kind) {
            (Kind::Str, Kind::Str) => self.text == other.text,
            _ => {
                (self.kind == other.kind && self.text == other.text)
                    || self.value() == other.value()
            }
        }
    }
}

impl<T> Collection<T> {
    /// Items that stand for what is written at `span`.
    pub fn placed(items: Vec<T>, span: Option<Span>, flow: bool) -> Self {
        Self(Arc::new(Items { items, span, flow }))
    }

    /// Where it was written, from its first character to its last.
    pub fn span(&self) -> Option<&Span> {
        self.0.span.as_ref()
    }

    /// Whether it was written in brackets.
    pub fn is_flow(&self) -> bool {
        self.0.flow
    }

    /// Whether both are one shared collection, and so equal in their origins too.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Other items, in the place where these were written.
    pub fn with_items(&self, items: Vec<T>) -> Self {
        Self::placed(items, self.0.span.clone(), self.0.flow)
    }
}

impl<T: Clone> Collection<T> {
    /// The same, as if it were written in brackets or not.
    pub fn with_flow(mut self, flow: bool) -> Self {
        if flow != self.is_flow() {
            Arc::make_mut(&mut self.0).flow = flow;
        }
        self
    }
}

impl<T> Clone for Collection<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Default for Collection<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for Collection<T> {
    fn from(items: Vec<T>) -> Self {
        Self::placed(items, None, false)
    }
}

impl<T> FromIterator<T> for Collection<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: PartialEq> PartialEq for Collection<T> {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || self.0.items == other.0.items
    }
}

impl<T> Deref for Collection<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0.items
    }
}

impl<T: Clone> DerefMut for Collection<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut Arc::make_mut(&mut self.0).items
    }
}

impl Map {
    pub fn position(&self, key: &str) -> Option<usize> {
        self.iter().rposition(|(name, _)| name.text == *key)
    }

    pub fn entry(&self, key: &str) -> Option<&(Scalar, Node)> {
        self.position(key).map(|index| &self[index])
    }

    pub fn value(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|(_, value)| value)
    }

    pub fn value_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.position(key).map(|index| &mut self[index].1)
    }

    /// The value of `key`, which is added at the end if it is not there.
    pub fn value_or(&mut self, key: &str, make: impl FnOnce() -> Node) -> &mut Node {
        let index = self.position(key).unwrap_or_else(|| {
            self.push((Scalar::string(key), make()));
            self.len() - 1
        });
        &mut self[index].1
    }

    pub fn set(&mut self, key: &str, value: impl Into<Node>) {
        match self.position(key) {
            Some(index) => self[index].1 = value.into(),
            None => self.push((Scalar::string(key), value.into())),
        }
    }

    pub fn take(&mut self, key: &str) -> Option<Node> {
        self.position(key).map(|index| self.remove(index).1)
    }
}

impl Node {
    pub fn null() -> Self {
        Self::Scalar(Scalar::plain("null"))
    }

    pub fn string(text: impl Into<Text>) -> Self {
        Self::Scalar(Scalar::string(text))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(scalar) if scalar.kind == Kind::Null)
    }

    pub fn as_scalar(&self) -> Option<&Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn as_seq(&self) -> Option<&Seq> {
        if let Self::Seq(seq) = self { Some(seq) } else { None }
    }

    pub fn as_seq_mut(&mut self) -> Option<&mut Seq> {
        if let Self::Seq(seq) = self { Some(seq) } else { None }
    }

    /// The characters of any scalar but null.
    pub fn as_text(&self) -> Option<&Text> {
        self.as_scalar().filter(|scalar| scalar.kind != Kind::Null).map(|scalar| &scalar.text)
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Text::as_str)
    }

    /// A list's items; none for anything else.
    pub fn items(&self) -> &[Self] {
        self.as_seq().map_or(&[], |seq| seq)
    }

    /// A map's entries; none for anything else.
    pub fn entries(&self) -> &[(Scalar, Self)] {
        self.as_map().map_or(&[], |map| map)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_map()?.value(key)
    }

    /// Follows keys through nested maps.
    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn text_at(&self, keys: &[&str]) -> Option<&Text> {
        self.at(keys)?.as_text()
    }

    pub fn str_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.as_str()
    }

    pub fn span(&self) -> Option<Span> {
        match self {
            Self::Scalar(scalar) => scalar.text.span(),
            Self::Seq(seq) => seq.span().cloned(),
            Self::Map(map) => map.span().cloned(),
        }
    }

    /// What to call it in a message: "expected a list, found …".
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Seq(_) => "a list",
            Self::Map(_) => "a map",
            Self::Scalar(scalar) => match scalar.kind {
                Kind::Null => "nothing",
                Kind::Bool => "a boolean",
                Kind::Int | Kind::Float => "a number",
                Kind::Timestamp | Kind::Binary | Kind::Str => "text",
            },
        }
    }
}

impl From<Scalar> for Node {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<Seq> for Node {
    fn from(seq: Seq) -> Self {
        Self::Seq(seq)
    }
}

impl From<Map> for Node {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}
