//! Overwrites values so that each remembers who wrote it and what it replaced.

use repin_source::{Diagnostic, Span, Text, TextBuilder, Writer};
use repin_yaml::{Kind, Map, Node, Scalar, Style, resolve};
use rustc_hash::FxHashMap;

use crate::Result;

/// Copies could otherwise double an object's size with each line of a patch.
const MAX_COPIED: usize = 100_000;
const MAX_DEPTH: usize = 200;

/// A writer, and the entry that asked for its writes.
#[derive(Clone)]
pub(crate) struct Stamp {
    pub(crate) writer: Writer,
    pub(crate) at: Option<Span>,
}

impl Stamp {
    pub(crate) fn new(writer: Writer, at: Option<Span>) -> Self {
        Self { writer, at }
    }

    pub(crate) fn text(&self, new: &Text, old: Option<&Node>) -> Text {
        new.written(self.writer, self.at.clone(), old.and_then(Node::as_text))
    }

    /// `new` in the place of `old`, whose quotes it inherits: `2` over `"1"` gives `"2"`.
    pub(crate) fn scalar(&self, new: &Scalar, old: &Node) -> Scalar {
        let style = old.as_scalar().map_or(new.style, |old| old.style);
        let kind = if style == Style::Plain || new.tagged { new.kind } else { Kind::Str };
        let tagged = new.tagged
            || (new.kind == Kind::Str && (style, new.style) != (Style::Plain, Style::Plain));
        Scalar { text: self.text(&new.text, Some(old)), kind, style, tagged }
    }

    /// `new` with every scalar stamped, and linked to the one that stood at its place in `old`.
    pub(crate) fn node(&self, new: &Node, old: Option<&Node>) -> Node {
        match new {
            Node::Scalar(scalar) => {
                let tagged = scalar.tagged || scalar.style != Style::Plain;
                Scalar { text: self.text(&scalar.text, old), tagged, ..scalar.clone() }.into()
            }
            Node::Map(map) => {
                let old = Keys::new(old.map_or(&[], Node::entries));
                let entries = map
                    .iter()
                    .map(|(key, value)| (key.clone(), self.node(value, old.value(key.as_str()))));
                map.with_items(entries.collect()).into()
            }
            Node::Seq(seq) => {
                let old = old.map_or(&[][..], Node::items);
                let named: FxHashMap<_, _> =
                    old.iter().filter_map(|item| Some((item.str_at(&["name"])?, item))).collect();
                let items = seq.iter().enumerate().map(|(index, item)| {
                    let pair = match item.str_at(&["name"]) {
                        Some(name) => named.get(name).copied(),
                        None => old.get(index),
                    };
                    self.node(item, pair)
                });
                seq.with_items(items.collect()).into()
            }
        }
    }
}

/// Joins texts. An empty one leaves no origin behind, so that it is not taken for a part of the result.
pub(crate) fn join<'a>(parts: impl IntoIterator<Item = &'a Text>) -> Text {
    let mut all = TextBuilder::new();
    for part in parts.into_iter().filter(|part| !part.is_empty()) {
        all.push(part);
    }
    all.finish()
}

/// Whether Kustomize holds no type for the scalar, so that it goes by its looks: a replacement made it,
/// or a transformer wrote an image or a name there.
pub(crate) fn is_untyped(scalar: &Scalar) -> bool {
    let leaves_no_type =
        |writer| matches!(writer, Writer::Replacement | Writer::Images | Writer::Transformer);
    let mut steps = scalar.text.history().map_while(Text::step);
    scalar.style == Style::Plain
        && !scalar.tagged
        && steps
            .find(|step| step.writer != Writer::Replacement || step.replaced.is_none())
            .is_some_and(|step| leaves_no_type(step.writer))
}

/// The type that Kustomize holds for the scalar. A number that has inherited quotes is still a number to it.
pub(crate) fn held_kind(scalar: &Scalar) -> Kind {
    let has_inherited =
        scalar.style != Style::Plain && !scalar.tagged && scalar.text.step().is_some();
    if has_inherited { resolve(&scalar.text).kind() } else { scalar.kind }
}

/// `new` as `writer` put it in the place of `old`. List items are paired by `name`, or else by position.
pub fn overwritten(new: &Node, old: Option<&Node>, writer: Writer, at: Option<&Span>) -> Node {
    Stamp::new(writer, at.cloned()).node(new, old)
}

/// Helm's merge of values: maps merge by key, and anything else replaces what was there, null too.
pub fn merge_values(base: &Node, over: &Node) -> Node {
    let (Node::Map(old), Node::Map(new)) = (base, over) else {
        // A value does not replace itself, and one that has a history keeps it.
        if over.span().is_some_and(|span| Some(span) == base.span())
            || over.as_text().is_some_and(|text| text.step().is_some())
        {
            return over.clone();
        }
        return overwritten(over, Some(base), Writer::Values, None);
    };
    let (keys, mut merged) = (Keys::new(old), Map::clone(old));
    for (key, value) in new.iter() {
        match keys.position(key.as_str()) {
            Some(index) => merged[index].1 = merge_values(&old[index].1, value),
            None => merged.push((key.clone(), value.clone())),
        }
    }
    merged.into()
}

/// Finds a map's keys quickly, however many it has. Of a repeated key it finds the first, as Kustomize does.
pub(crate) struct Keys<'a> {
    entries: &'a [(Scalar, Node)],
    index: FxHashMap<&'a str, usize>,
}

impl<'a> Keys<'a> {
    pub(crate) fn new(entries: &'a [(Scalar, Node)]) -> Self {
        let many = if entries.len() > 16 { entries } else { &[] };
        Self {
            entries,
            index: many.iter().enumerate().rev().map(|(at, (key, _))| (key.as_str(), at)).collect(),
        }
    }

    pub(crate) fn position(&self, key: &str) -> Option<usize> {
        if self.index.is_empty() {
            return self.entries.iter().position(|(name, _)| name.as_str() == key);
        }
        self.index.get(key).copied()
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&'a (Scalar, Node)> {
        self.position(key).map(|index| &self.entries[index])
    }

    pub(crate) fn value(&self, key: &str) -> Option<&'a Node> {
        self.entry(key).map(|(_, value)| value)
    }
}

/// Refuses to copy a part of an object that is too large, or would lie too deep at `depth`.
pub(crate) fn check_copy(node: &Node, depth: usize) -> Result<()> {
    fn fits(node: &Node, depth: usize, left: &mut usize) -> bool {
        let Some(rest) = left.checked_sub(1 + node.as_str().map_or(0, str::len) / 64) else {
            return false;
        };
        *left = rest;
        let mut children = node.items().iter().chain(node.entries().iter().map(|(_, value)| value));
        depth <= MAX_DEPTH && children.all(|child| fits(child, depth + 1, left))
    }
    if fits(node, depth, &mut MAX_COPIED.clone()) {
        return Ok(());
    }
    Err(Diagnostic::new(format!(
        "this writes more than the limit of {MAX_COPIED} values or {MAX_DEPTH} levels"
    ))
    .with_help("look for a field that is copied into itself"))
}
