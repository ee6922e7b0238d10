//! Strategic merge as Kustomize does it, which is not as the API server does.
//!
//! The whole object is walked, not just what the patch names: on the way, keys with a blank value are
//! dropped, and items that share a merge key collapse.

mod keyed;

use std::borrow::Cow;

use repin_source::{Diagnostic, Span, Writer};
use repin_yaml::{Kind, Map, Node, Scalar, Seq, Style};
use rustc_hash::FxHashSet;

use crate::Result;
use crate::convert::{needs_quotes, new_string};
use crate::cursor::{is_empty, scalar};
use crate::schema::{Schema, Schemas};
use crate::stamp::{Keys, Stamp, is_untyped};

const DIRECTIVE: &str = "$patch";

/// Merges with no schema, so every list is replaced whole. A patch that deletes everything gives null.
pub fn merge(base: &Node, patch: &Node, writer: Writer, at: Option<&Span>) -> Result<Node> {
    Merger { schemas: None, stamp: &Stamp::new(writer, at.cloned()), has_comments: false }
        .apply(base, patch)
}

pub(crate) struct Merger<'a> {
    pub(crate) schemas: Option<&'a Schemas>,
    pub(crate) stamp: &'a Stamp,
    /// Whether the object's comments still count.
    pub(crate) has_comments: bool,
}

enum Outcome {
    Keep,
    Set(Node),
    Remove,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

/// The directive of a map, or of a list's item that holds nothing else.
fn directive(patch: &Node) -> Result<Option<Directive>> {
    let lone = || {
        patch
            .items()
            .iter()
            .find(|item| item.get(DIRECTIVE).is_some())
            .filter(|item| item.entries().len() == 1)
    };
    let Some(value) = lone().unwrap_or(patch).get(DIRECTIVE) else { return Ok(None) };
    match value.as_str() {
        Some("merge") => Ok(Some(Directive::Merge)),
        Some("replace") => Ok(Some(Directive::Replace)),
        Some("delete") => Ok(Some(Directive::Delete)),
        _ => {
            Err(Diagnostic::new("`$patch` must be `merge`, `replace` or `delete`").at(value.span()))
        }
    }
}

/// A patch's directive, and the patch without it.
fn take_directive(patch: &Node) -> Result<(Directive, Cow<'_, Node>)> {
    let Some(found) = directive(patch)? else {
        return Ok((Directive::Merge, Cow::Borrowed(patch)));
    };
    let mut rest = patch.clone();
    match &mut rest {
        Node::Map(map) => drop(map.take(DIRECTIVE)),
        Node::Seq(seq) => {
            let value = seq.iter().find_map(|item| item.get(DIRECTIVE)).cloned();
            seq.retain(|item| item.get(DIRECTIVE) != value.as_ref() && !is_empty(item));
        }
        Node::Scalar(_) => {}
    }
    Ok((found, Cow::Owned(rest)))
}

impl Merger<'_> {
    pub(crate) fn apply(&self, object: &Node, patch: &Node) -> Result<Node> {
        let merged = self.merged(Some(object), Some(patch), None)?.unwrap_or_else(Node::null);
        // Kustomize changes an object in place, and so loses one that is to stand in its place.
        Ok(if directive(patch)? == Some(Directive::Replace) { object.clone() } else { merged })
    }

    fn merged(
        &self,
        old: Option<&Node>,
        patch: Option<&Node>,
        schema: Option<Schema>,
    ) -> Result<Option<Node>> {
        Ok(match self.node(old, patch, schema)? {
            Outcome::Keep => old.cloned(),
            Outcome::Set(node) => Some(node),
            Outcome::Remove => None,
        })
    }

    fn node(
        &self,
        old: Option<&Node>,
        patch: Option<&Node>,
        schema: Option<Schema>,
    ) -> Result<Outcome> {
        let adopted = |patch: &Node, schema, is_strict| {
            let new = self.adopt(patch, schema, is_strict)?;
            Ok(new.map_or(Outcome::Remove, |new| {
                Outcome::Set(in_place_of(self.stamp.node(&new, old), old))
            }))
        };
        match (old.filter(|old| !old.is_null()), patch) {
            (None, None) if old.and_then(Node::as_scalar).is_some_and(is_blank) => {
                Ok(Outcome::Remove)
            }
            (None, None) => Ok(Outcome::Keep),
            (Some(Node::Scalar(old)), None) => {
                Ok(requoted(old).map_or(Outcome::Keep, Outcome::Set))
            }
            (_, Some(patch)) if patch.is_null() => Ok(Outcome::Remove),
            (None, Some(patch)) => adopted(patch, schema, false),
            (Some(old @ Node::Scalar(_)), Some(Node::Scalar(new))) => {
                Ok(Outcome::Set(self.stamp.scalar(new, old).into()))
            }
            (Some(node @ Node::Map(map)), None | Some(Node::Map(_))) => {
                let schema = schema.or_else(|| {
                    [node].into_iter().chain(patch).find_map(|node| self.schemas?.of(node))
                });
                match patch.map(take_directive).transpose()? {
                    Some((Directive::Delete, _)) => Ok(Outcome::Remove),
                    Some((Directive::Replace, patch)) => adopted(&patch, schema, true),
                    patch => self.map(
                        map,
                        patch.as_ref().map_or(&[], |(_, patch)| patch.entries()),
                        schema.as_ref(),
                    ),
                }
            }
            (Some(Node::Seq(seq)), None | Some(Node::Seq(_))) => {
                let Some(keys) = schema.as_ref().and_then(Schema::merge_keys) else {
                    return Ok(patch.map_or(Outcome::Keep, |patch| {
                        Outcome::Set(in_place_of(self.stamp.node(patch, old), old))
                    }));
                };
                match patch.map(take_directive).transpose()? {
                    Some((Directive::Delete, _)) => Ok(Outcome::Remove),
                    Some((Directive::Replace, patch)) => adopted(&patch, schema.clone(), true),
                    patch => self.list(
                        seq,
                        patch.as_ref().map_or(&[], |(_, patch)| patch.items()),
                        &keys,
                        schema.as_ref(),
                    ),
                }
            }
            (Some(old), Some(patch)) => Err(Diagnostic::new(format!(
                "this patch has {} where the object has {}",
                patch.describe(),
                old.describe()
            ))
            .at(patch.span())
            .with_related(old.span(), "the object's value")
            .with_help("give it the same shape, or use a JSON patch to replace it")),
        }
    }

    fn field(
        &self,
        parent: Option<&Schema>,
        old: Option<&(Scalar, Node)>,
        patch: Option<&(Scalar, Node)>,
    ) -> Option<Schema> {
        let (schemas, (key, _)) = (self.schemas?, old.or(patch)?);
        let commented = old
            .filter(|_| self.has_comments)
            .into_iter()
            .chain(patch)
            .find_map(|entry| schemas.in_comment(entry));
        commented.or_else(|| schemas.field(parent?, key.as_str()))
    }

    fn map(&self, old: &Map, patch: &[(Scalar, Node)], schema: Option<&Schema>) -> Result<Outcome> {
        let (patched, mut changed) = (Keys::new(patch), None);
        for (index, entry @ (key, value)) in old.iter().enumerate() {
            let patch = patched.entry(key.as_str());
            let schema =
                value.as_text().is_none().then(|| self.field(schema, Some(entry), patch)).flatten();
            let copy = || old[..index].to_vec();
            match self.node(Some(value), patch.map(|(_, value)| value), schema)? {
                Outcome::Keep => {
                    changed.iter_mut().for_each(|entries: &mut Vec<_>| entries.push(entry.clone()))
                }
                Outcome::Set(new) => changed.get_or_insert_with(copy).push((key.clone(), new)),
                Outcome::Remove => drop(changed.get_or_insert_with(copy)),
            }
        }
        let present = Keys::new(if patch.is_empty() { &[] } else { old });
        for (index, entry @ (key, value)) in patch.iter().enumerate() {
            if present.position(key.as_str()).is_none()
                && patched.position(key.as_str()) == Some(index)
                && let Outcome::Set(new) =
                    self.node(None, Some(value), self.field(schema, None, Some(entry)))?
            {
                changed.get_or_insert_with(|| old.to_vec()).push((new_key(key), new));
            }
        }
        Ok(changed.map_or(Outcome::Keep, |entries| {
            Outcome::Set(old.with_items(entries).with_flow(old.is_flow() && !old.is_empty()).into())
        }))
    }

    fn list(
        &self,
        old: &Seq,
        patch: &[Node],
        keys: &[&str],
        schema: Option<&Schema>,
    ) -> Result<Outcome> {
        let schema = schema.and_then(|schema| self.schemas?.item(schema));
        let items = if keys.is_empty() {
            union(&patch.iter().map(|item| self.stamp.node(item, None)).collect::<Vec<_>>(), old)?
        } else {
            keyed::merge(old, Some(patch), keys, &|old, patch| {
                self.merged(old, patch, schema.clone())
            })?
        };
        let is_same =
            |(a, b): (&Node, &Node)| a.as_map().zip(b.as_map()).is_some_and(|(a, b)| a.is_same(b));
        let is_unchanged = items.len() == old.len() && items.iter().zip(old.iter()).all(is_same);
        Ok(if is_unchanged { Outcome::Keep } else { Outcome::Set(old.with_items(items).into()) })
    }

    /// A part of the patch that has nothing to merge into, without its nulls and directives. At the top
    /// of a new part Kustomize is not `is_strict`: it keeps a directive that it would otherwise refuse or obey.
    fn adopt(&self, patch: &Node, schema: Option<Schema>, is_strict: bool) -> Result<Option<Node>> {
        let keys = schema.as_ref().and_then(Schema::merge_keys);
        let (found, patch) = match patch {
            Node::Scalar(new) => {
                return Ok(requoted(new).or_else(|| (!patch.is_null()).then(|| patch.clone())));
            }
            Node::Seq(_) if keys.is_none() => return Ok(Some(patch.clone())),
            Node::Seq(_) if !is_strict => (Directive::Merge, Cow::Borrowed(patch)),
            _ if !is_strict && directive(patch).is_err() => {
                (Directive::Merge, Cow::Borrowed(patch))
            }
            _ => take_directive(patch)?,
        };
        Ok(match (&*patch, keys) {
            _ if found == Directive::Delete => None,
            (Node::Seq(seq), Some(keys)) if keys.is_empty() => {
                Some(seq.with_items(union(seq, &[])?).into())
            }
            (Node::Seq(seq), Some(keys)) => {
                let schema = schema.as_ref().and_then(|schema| self.schemas?.item(schema));
                let item = |old: Option<&Node>, _: Option<&Node>| match old {
                    Some(item) => self.adopt(item, schema.clone(), true),
                    None => Ok(None),
                };
                Some(seq.with_items(keyed::merge(seq, None, &keys, &item)?).into())
            }
            (node, _) => {
                let schema = schema.clone().or_else(|| self.schemas?.of(node));
                let mut entries = Vec::with_capacity(node.entries().len());
                for entry @ (key, value) in node.entries() {
                    let value =
                        self.adopt(value, self.field(schema.as_ref(), None, Some(entry)), true)?;
                    entries.extend(value.map(|value| (key.clone(), value)));
                }
                node.as_map().map(|map| map.with_items(entries).into())
            }
        })
    }
}

/// Whether a key was written with no value. One that a transformer left empty does not count.
fn is_blank(null: &Scalar) -> bool {
    null.text.is_empty() && !is_untyped(null)
}

/// Kustomize sets every field again as it passes, and so quotes text that could be taken for something else.
fn requoted(scalar: &Scalar) -> Option<Node> {
    let is_text = scalar.style == Style::Plain && (scalar.kind == Kind::Str || is_untyped(scalar));
    (is_text && needs_quotes(&scalar.text)).then(|| new_string(scalar.text.clone()))
}

/// A map or list that takes the place of another inherits its brackets, unless that one is empty.
fn in_place_of(new: Node, old: Option<&Node>) -> Node {
    match (new, old.filter(|old| !is_empty(old))) {
        (Node::Seq(new), Some(Node::Seq(old))) => new.with_flow(old.is_flow()).into(),
        (Node::Map(new), Some(Node::Map(old))) => new.with_flow(old.is_flow()).into(),
        (new, _) => new,
    }
}

/// A key that a patch adds keeps its quotes, and loses its tag.
fn new_key(key: &Scalar) -> Scalar {
    if key.style == Style::Plain { Scalar::plain(key.text.clone()) } else { key.clone() }
}

/// Merges sets of scalars: the patch's come first.
fn union(patch: &[Node], old: &[Node]) -> Result<Vec<Node>> {
    let (mut seen, mut items) = (FxHashSet::default(), Vec::new());
    for item in
        patch.iter().chain(old).filter(|item| !is_empty(item) && item.get(DIRECTIVE).is_none())
    {
        if seen.insert(scalar(item)?.as_str()) {
            items.push(item.clone());
        }
    }
    Ok(items)
}
