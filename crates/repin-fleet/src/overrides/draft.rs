//! Edits before they are splices, so that several can share one new key, list or file.

use std::ops::Range;
use std::sync::Arc;

use repin_source::{File, Span, TreePath};
use repin_yaml::edit::Fresh;
use repin_yaml::{Map, Seq};

#[derive(Clone, Debug)]
pub struct Change {
    pub site: Site,
    pub draft: Draft,
}

#[derive(Clone, Debug)]
pub enum Site {
    /// A scalar's text, or a part of it.
    Value(Span),
    /// Text to take out.
    Removal(Span),
    /// A key that the map lacks, or has no value for.
    Entry(Map, String),
    Items(Seq),
    /// A file that does not exist, or that holds only comments.
    File(TreePath, Option<Arc<File>>),
}

/// YAML that is not in a file yet.
#[derive(Clone, Debug)]
pub enum Draft {
    Value(Value),
    /// On, if any who write it want it on.
    Flag(bool),
    Map(Vec<(String, Draft)>),
    /// Each item has a name that is not written. Items of one name are one item.
    List(Vec<(String, Draft)>),
    /// YAML within a string.
    Literal(Box<Draft>),
}

#[derive(Clone, Debug, Default)]
pub struct Value {
    pub text: String,
    pub comment: Option<String>,
    /// The new tag or digest within the text. A value without one gives way to a value with one.
    pub version: Option<Range<usize>>,
    /// The wants that ask for it.
    pub owners: Vec<usize>,
}

impl Value {
    pub fn new(
        text: impl Into<String>,
        comment: Option<String>,
        version: Option<Range<usize>>,
    ) -> Self {
        Self { text: text.into(), comment, version, owners: Vec::new() }
    }
}

impl Draft {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Value(Value::new(text, None, None))
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
    }

    /// This, within a map for each key.
    pub fn under(self, keys: &[&str]) -> Self {
        keys.iter().rev().fold(self, |inner, key| Self::map([(*key, inner)]))
    }

    /// Whether both ask for different versions in one place.
    pub fn clashes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Value(old), Self::Value(new)) => {
                old.version.is_some() && new.version.is_some() && old.text != new.text
            }
            (Self::Map(old), Self::Map(new)) | (Self::List(old), Self::List(new)) => new
                .iter()
                .any(|(key, new)| old.iter().any(|(other, old)| key == other && old.clashes(new))),
            (Self::Literal(old), Self::Literal(new)) => old.clashes(new),
            _ => std::mem::discriminant(self) != std::mem::discriminant(other),
        }
    }

    pub fn merge(&mut self, other: Self) {
        match (self, other) {
            (Self::Value(old), Self::Value(new)) if old.version.is_some() => {
                old.owners.extend(new.owners)
            }
            (Self::Value(old), Self::Value(new)) if new.version.is_some() => *old = new,
            (Self::Map(old), Self::Map(new)) | (Self::List(old), Self::List(new)) => {
                for (key, new) in new {
                    match old.iter_mut().find(|(other, _)| *other == key) {
                        Some((_, old)) => old.merge(new),
                        None => old.push((key, new)),
                    }
                }
            }
            (Self::Literal(old), Self::Literal(new)) => old.merge(*new),
            (Self::Flag(old), Self::Flag(new)) => *old |= new,
            _ => {}
        }
    }

    /// In the order in which they are written.
    pub fn each_value(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Self::Value(value) => visit(value),
            Self::Flag(_) => {}
            Self::Map(inner) | Self::List(inner) => {
                inner.iter_mut().for_each(|(_, draft)| draft.each_value(visit))
            }
            Self::Literal(inner) => inner.each_value(visit),
        }
    }

    pub fn fresh(&self) -> Fresh {
        match self {
            Self::Value(Value { text, comment, .. }) => {
                Fresh::Value { text: text.clone(), comment: comment.clone() }
            }
            Self::Flag(is_on) => Fresh::Raw(is_on.to_string()),
            Self::Map(entries) => {
                Fresh::map(entries.iter().map(|(key, value)| (key, value.fresh())))
            }
            Self::List(items) => Fresh::List(items.iter().map(|(_, item)| item.fresh()).collect()),
            Self::Literal(inner) => Fresh::Literal(Box::new(inner.fresh())),
        }
    }
}

/// Sites with the same identity are one site.
pub type Identity = (TreePath, (usize, usize), Option<String>);

impl Site {
    pub fn identity(&self) -> Option<Identity> {
        let (span, key) = match self {
            Self::Value(span) | Self::Removal(span) => (span, None),
            Self::Entry(map, key) => (map.span()?, Some(key.clone())),
            Self::Items(list) => (list.span()?, None),
            Self::File(path, _) => return Some((path.clone(), (0, 0), None)),
        };
        span.is_here().then(|| (span.path().clone(), (span.range().start, span.range().end), key))
    }
}

impl Change {
    /// Its file, where that is in this repository.
    pub fn path(&self) -> Option<TreePath> {
        self.site.identity().map(|(path, ..)| path)
    }
}
