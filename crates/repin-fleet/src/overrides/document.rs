//! Finds where in a written document a value or an item has to go.

use std::sync::Arc;

use repin_source::{File, Span, Text, TreePath};
use repin_yaml::{Node, Scalar};

use super::draft::{Change, Draft, Site, Value};
use crate::argo::source::entry;
use crate::helm::values::Key;
use crate::world::World;

/// A map as it stands in a file of this repository, or a file that has none yet.
#[derive(Clone)]
pub enum Document {
    Written(Node),
    Empty(TreePath, Option<Arc<File>>),
}

impl Document {
    /// The last document of a file, which need not exist.
    pub fn of_file(world: &World, path: &TreePath) -> Option<Self> {
        if world.here().resolve(path).is_err() {
            return Some(Self::Empty(path.clone(), None));
        }
        let file = world.here().read(path).ok()?;
        let parsed = world.parsed.parse(&file);
        match parsed.all().ok()?.iter().rfind(|document| !document.is_null()) {
            Some(document) => Some(Self::Written(document.clone())),
            None => Some(Self::Empty(file.path().clone(), Some(file))),
        }
    }

    /// The document from which an object was rendered; none for one that a template made.
    pub fn of_object(world: &World, object: &Node) -> Option<Self> {
        let name = object.text_at(&["metadata", "name"])?;
        let span = name.history().last()?.parts().map(|part| part.span).find(Span::is_here)?;
        let parsed = world.parsed.parse(span.file());
        let starts_before = |document: &Node| {
            document.span().is_none_or(|own| own.range().start <= span.range().start)
        };
        let document =
            parsed.documents[..parsed.documents.partition_point(starts_before)].last()?;
        let mut candidates =
            std::iter::once(document).chain(document.get("items").map_or(&[][..], Node::items));
        let is_it = |node: &&Node| {
            node.get("kind") == object.get("kind")
                && node.span().is_some_and(|own| own.contains(&span))
        };
        candidates.find(is_it).cloned().map(Self::Written)
    }

    /// The value under these fields, whose keys may be in any case.
    pub fn get(&self, fields: &[&str]) -> Option<&Node> {
        let Self::Written(node) = self else { return None };
        fields
            .iter()
            .try_fold(node, |node, name| Some(&entry(node, name)?.1))
            .filter(|node| !node.is_null())
    }

    /// Adds items to the list under these fields, and makes what is missing on the way.
    pub fn append(&self, fields: &[&str], items: Vec<(String, Draft)>) -> Option<Change> {
        match self.get(fields) {
            Some(list) => Some(Change {
                site: Site::Items(list.as_seq()?.clone()),
                draft: Draft::List(items),
            }),
            None => self.add(fields, Draft::List(items), entry),
        }
    }

    /// Sets the scalar that `keys` lead to from these fields.
    pub fn set(&self, fields: &[&str], keys: &[Key], value: Value) -> Option<Change> {
        let root = self.get(fields);
        if let Some(old) =
            root.and_then(|root| crate::helm::values::find(root, keys)).filter(|old| !old.is_null())
        {
            return replace(old, value);
        }
        // Only maps can be made, so the way up to the last index must be there.
        let (head, tail) =
            keys.split_at(keys.iter().rposition(|key| key.name().is_none()).map_or(0, |at| at + 1));
        let names: Vec<_> = tail.iter().filter_map(Key::name).collect();
        match root {
            Some(root) => {
                let holder = Self::Written(crate::helm::values::find(root, head)?.clone());
                holder.add(&names, Draft::Value(value), |node, name| node.as_map()?.entry(name))
            }
            None if head.is_empty() => self.add(fields, Draft::Value(value).under(&names), entry),
            None => None,
        }
    }

    fn add(
        &self,
        names: &[&str],
        draft: Draft,
        look_up: impl for<'a> Fn(&'a Node, &str) -> Option<&'a (Scalar, Node)>,
    ) -> Option<Change> {
        let mut node = match self {
            Self::Written(node) => node,
            Self::Empty(path, file) => {
                return Some(Change {
                    site: Site::File(path.clone(), file.clone()),
                    draft: draft.under(names),
                });
            }
        };
        for (depth, name) in names.iter().enumerate() {
            match look_up(node, name) {
                Some((_, inner)) if !inner.is_null() => node = inner,
                found => {
                    let key = found.map_or(*name, |(key, _)| key.as_str());
                    return Some(Change {
                        site: Site::Entry(node.as_map()?.clone(), key.to_owned()),
                        draft: draft.under(&names[depth + 1..]),
                    });
                }
            }
        }
        None
    }
}

/// New text for a scalar. One that a variable or a template fills in is left to those.
pub fn replace(old: &Node, value: Value) -> Option<Change> {
    let text = old.as_text().filter(|text| !text.contains("${") && !text.contains("{{"))?;
    Some(Change { site: Site::Value(text.exact_span()?), draft: Draft::Value(value) })
}

/// Takes an entry out where it has a line to itself, and else empties it.
pub fn remove(key: &Scalar, old: &Node) -> Option<Change> {
    let (key, value) = (key.text.exact_span()?, old.span()?);
    let file = key.file();
    let line = file.line_range(key.line())?;
    let rest = file
        .text()
        .get(value.range().end..line.end)
        .map(|rest| rest.trim_start_matches(['"', '\'', ' ']));
    if !key.line_before().trim().is_empty()
        || !rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
    {
        return replace(old, Value::default());
    }
    let start = file.line_range(key.line() - 1)?.end;
    Some(Change { site: Site::Removal(file.span(start..line.end)), draft: Draft::text("") })
}

/// A value to write again elsewhere, with the marker that follows it.
pub fn carried(text: &Text) -> Draft {
    Draft::Value(Value::new(text.as_str(), marker_after(text), None))
}

pub fn marker_after(text: &Text) -> Option<String> {
    let span = text.exact_span()?;
    let rest = span.file().text().get(span.range().end..)?.lines().next()?;
    let comment = rest.trim_start_matches(['"', '\'', ',', ' ']).strip_prefix('#')?;
    comment.contains("$imagepolicy").then(|| comment.trim().to_owned())
}
