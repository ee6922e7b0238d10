//! Builds nodes from events.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use repin_source::{Diagnostic, File, Text, TreePath};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::events::{Event, Events, MAX_DEPTH};
use crate::{Kind, Map, Node, Scalar, Seq, Style};

/// How much a text's aliases may stand for, in nodes; every 64 bytes of a scalar count as one more.
const MAX_ALIASED: usize = 1_000_000;

/// The documents of a text, as far as it could be read. An empty document is a null.
#[derive(Debug, Default)]
pub struct Parsed {
    pub documents: Vec<Node>,
    pub error: Option<Diagnostic>,
}

impl Parsed {
    pub fn all(&self) -> Result<&[Node], Diagnostic> {
        self.error.clone().map_or(Ok(&self.documents), Err)
    }

    /// The first document that is not empty, or null.
    pub fn first(&self) -> Result<Node, Diagnostic> {
        match self.documents.iter().find(|document| !document.is_null()) {
            Some(document) => Ok(document.clone()),
            None => self.all().map(|_| Node::null()),
        }
    }
}

pub fn is_named_yaml(path: &TreePath) -> bool {
    path.is_yaml() || path.name() == "Kustomization"
}

/// Whether a file is named as YAML, or holds only manifests or patches, which Kustomize reads under any name.
pub fn is_yaml(file: &Arc<File>) -> bool {
    let is_manifest = |document: &Node| {
        document.get("kind").is_some()
            || document.items().first().is_some_and(|step| step.get("op").is_some())
    };
    let holds_manifests = || {
        let Parsed { mut documents, error } = parse(&Text::of(file));
        documents.retain(|document| !document.is_null());
        error.is_none() && !documents.is_empty() && documents.iter().all(is_manifest)
    };
    is_named_yaml(file.path()) || holds_manifests()
}

/// Parses a whole file or any text within one. Nodes point at the text's own origins.
pub fn parse(input: &Text) -> Parsed {
    parse_counting(input).0
}

/// Parses runs of documents in parallel. `None` if anything is wrong, which [`parse`] then explains.
pub(crate) fn parse_in_parts(input: &Text, size: usize) -> Option<Parsed> {
    let next = |start: &usize| {
        let from = input.ceil_char_boundary(start + size);
        (*start < input.len())
            .then(|| input[from..].find("\n---\n").map_or(input.len(), |at| from + at + 1))
    };
    let cuts: Vec<usize> = std::iter::successors(Some(0), next).collect();
    let parts: Vec<_> =
        cuts.par_windows(2).map(|cut| parse_counting(&input.slice(cut[0]..cut[1]))).collect();
    let is_sound = parts.iter().all(|(parsed, _)| parsed.error.is_none())
        && parts.iter().map(|(_, aliased)| aliased).sum::<usize>() <= MAX_ALIASED;
    let documents = parts.into_iter().flat_map(|(parsed, _)| parsed.documents);
    is_sound.then(|| Parsed { documents: documents.collect(), error: None })
}

/// Also says how much the aliases stand for.
fn parse_counting(input: &Text) -> (Parsed, usize) {
    let mut loader =
        Loader { events: Events::new(input), input, anchors: FxHashMap::default(), aliased: 0 };
    let mut documents = Vec::new();
    let error = loader.documents(&mut documents).err();
    (Parsed { documents, error }, loader.aliased)
}

/// The first document that is not empty, or null.
pub fn parse_one(input: &Text) -> Result<Node, Diagnostic> {
    parse(input).first()
}

struct Loader<'a> {
    events: Events<'a>,
    input: &'a Text,
    anchors: FxHashMap<String, Loaded>,
    aliased: usize,
}

/// A node with its size once aliases are expanded, so that a bomb is refused before anyone walks it.
#[derive(Clone)]
struct Loaded {
    node: Node,
    size: usize,
    height: usize,
    end: usize,
}

impl Loader<'_> {
    fn documents(&mut self, documents: &mut Vec<Node>) -> Result<(), Diagnostic> {
        while let Some((event, range)) = self.events.next()? {
            match event {
                Event::DocumentStart => self.anchors.clear(),
                event => documents.push(self.node(event, range)?.node),
            }
        }
        Ok(())
    }

    fn node(&mut self, event: Event, range: Range<usize>) -> Result<Loaded, Diagnostic> {
        let (loaded, anchor) = match event {
            Event::Scalar { text, style, tag, anchor } => {
                let size = 1 + text.len() / 64;
                (
                    Loaded {
                        node: scalar(text, style, tag.as_deref()).into(),
                        size,
                        height: 0,
                        end: range.end,
                    },
                    anchor,
                )
            }
            Event::Open { is_map, flow, anchor } => (self.collection(is_map, flow, range)?, anchor),
            Event::Alias(name) => return self.alias(&name, range),
            Event::DocumentStart | Event::Close => {
                return Err(self.events.error(range, "a value is missing here"));
            }
        };
        self.anchors.extend(anchor.map(|name| (name, loaded.clone())));
        Ok(loaded)
    }

    fn alias(&mut self, name: &str, range: Range<usize>) -> Result<Loaded, Diagnostic> {
        let Some(loaded) = self.anchors.get(name) else {
            return Err(self
                .events
                .error(range, format!("no anchor `&{name}` ends before this alias"))
                .with_help("define it earlier in the same document; anchors do not cross `---`"));
        };
        self.aliased += loaded.size;
        if self.aliased > MAX_ALIASED {
            return Err(self
                .events
                .error(
                    range,
                    format!("aliases expand to more than the limit of {MAX_ALIASED} values"),
                )
                .with_help("look for anchors that hold many aliases of each other"));
        }
        Ok(Loaded { end: range.end, ..loaded.clone() })
    }

    fn collection(
        &mut self,
        is_map: bool,
        flow: bool,
        mut range: Range<usize>,
    ) -> Result<Loaded, Diagnostic> {
        let (mut items, mut size, mut height) = (Vec::new(), 1, 1);
        while let Some((event, at)) = self.events.next()? {
            if let Event::Close = event {
                // A block's closing event comes only at the next token, after any comments.
                range.end = if flow { at.end } else { range.end };
                break;
            }
            let item = self.node(event, at)?;
            (size, height, range.end) = (size + item.size, height.max(item.height + 1), item.end);
            items.push(item.node);
        }
        if height > MAX_DEPTH {
            return Err(self.events.too_deep(range));
        }
        let span = self.input.slice(range.clone()).span();
        let node = if is_map {
            Map::placed(entries(items)?, span, flow).into()
        } else {
            Seq::placed(items, span, flow).into()
        };
        Ok(Loaded { node, size, height, end: range.end })
    }
}

fn scalar(text: Text, style: Style, tag: Option<&str>) -> Scalar {
    let kind = match tag.and_then(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
        Some("binary") => Kind::Binary,
        Some("null" | "bool" | "int" | "float" | "timestamp") => crate::resolve(&text).kind(),
        None if style == Style::Plain && tag.is_none() => crate::resolve(&text).kind(),
        _ => Kind::Str,
    };
    Scalar { text, kind, style, tagged: tag.is_some() }
}

/// Pairs keys with values. A map's own keys win over merged ones, and earlier merges over later ones.
fn entries(items: Vec<Node>) -> Result<Vec<(Scalar, Node)>, Diagnostic> {
    let (mut entries, mut merged) = (Vec::with_capacity(items.len() / 2), Vec::new());
    let mut items = items.into_iter();
    while let (Some(key), Some(value)) = (items.next(), items.next()) {
        match key {
            Node::Scalar(key) if key.style == Style::Plain && key.text == "<<" => {
                for source in value.as_seq().map_or(std::slice::from_ref(&value), |sources| sources)
                {
                    let wrong = || {
                        Diagnostic::new("`<<` takes a map or a list of maps").at(key.text.span())
                    };
                    merged.extend(source.as_map().ok_or_else(wrong)?.iter().cloned());
                }
            }
            Node::Scalar(key) => entries.push((key, value)),
            key => {
                return Err(Diagnostic::new(format!("{} cannot be a key", key.describe()))
                    .at(key.span())
                    .with_help("quote a value that starts with `{{`"));
            }
        }
    }
    if !merged.is_empty() {
        let mut seen: FxHashSet<Text> = entries.iter().map(|(key, _)| key.text.clone()).collect();
        entries.extend(merged.into_iter().filter(|(key, _)| seen.insert(key.text.clone())));
    }
    Ok(entries)
}
