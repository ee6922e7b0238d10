//! What a node becomes when Kustomize writes it out, reads it again and gives it to Go's JSON encoder.

use std::borrow::Cow;
use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use repin_source::{Diagnostic, Text, TextBuilder};
use rustc_hash::FxHashSet;

use super::pen::{Dialect, Position, possible_style};
use crate::{Kind, Map, Node, Scalar, Style, Value, go_float};

/// A scalar in JSON.
#[derive(Debug)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(Cow<'a, Text>),
}

impl<'a> Json<'a> {
    /// `flow` says whether the scalar stands within brackets, where go-yaml quotes more.
    pub fn of(scalar: &'a Scalar, flow: bool) -> Result<Self, Diagnostic> {
        let text = &scalar.text;
        let refuse = |message: String, help: &str| {
            Err(Diagnostic::new(message).at(text.span()).with_help(help))
        };
        let is_quoted_in_flow = flow
            && match scalar.kind {
                Kind::Null => text.is_empty(),
                Kind::Timestamp => text.contains(':'),
                _ => false,
            };
        if scalar.kind == Kind::Str || is_quoted_in_flow {
            if let Some(character) = unreadable(text) {
                return refuse(
                    format!(
                        "Kustomize cannot print the control character U+{:04X}",
                        u32::from(character)
                    ),
                    "remove it",
                );
            }
            let is_folded = scalar.style == Style::Folded
                && !flow
                && possible_style(text, Style::Folded, Position::Block, Dialect::V3)
                    == Style::Folded;
            return Ok(Self::Str(if is_folded {
                Cow::Owned(refolded(text))
            } else {
                Cow::Borrowed(text)
            }));
        }
        let derived = |value: &str| Ok(Self::Str(Cow::Owned(Text::derived(value, text))));
        match (scalar.kind, scalar.value()) {
            (Kind::Binary, _) => match STANDARD.decode(text.replace(['\r', '\n'], "")) {
                Ok(bytes) => derived(&String::from_utf8_lossy(&bytes)),
                Err(_) => refuse("this `!!binary` value is not base64".into(), "remove the tag"),
            },
            (Kind::Null, Value::Null) => Ok(Self::Null),
            (Kind::Bool, Value::Bool(value)) => Ok(Self::Bool(value)),
            (Kind::Int, Value::Int(value)) => Ok(Self::Int(value)),
            (Kind::Float, Value::Int(value)) => Ok(Self::Float(value as f64)),
            (Kind::Float, Value::Float(value)) if value.is_finite() => Ok(Self::Float(value)),
            (Kind::Float, Value::Float(_)) => {
                refuse(format!("JSON has no number `{text}`"), "quote it")
            }
            (Kind::Timestamp, Value::Timestamp(time)) => derived(&time),
            _ => {
                let old = text.history().last().and_then(Text::span);
                let error = Diagnostic::new(format!(
                    "`{text}` does not fit the type of the value that it replaces"
                ));
                Err(error
                    .at(text.span())
                    .with_related(old, "the old value")
                    .with_help("quote the old value"))
            }
        }
    }

    /// As go-yaml v2 writes it once it has read the JSON, in which a whole number is an integer.
    pub(super) fn as_yaml(&self) -> Cow<'_, str> {
        match self {
            Self::Float(value) => {
                let whole = value.to_string().parse::<i128>().ok();
                let fits =
                    |whole: &i128| (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(whole);
                whole
                    .filter(fits)
                    .map_or_else(|| go_float(*value), |whole| whole.to_string())
                    .into()
            }
            other => other.spelling(),
        }
    }

    /// As JSON spells it, but for a string's quotes and escapes.
    pub fn spelling(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "null".into(),
            Self::Bool(value) => if *value { "true" } else { "false" }.into(),
            Self::Int(value) => value.to_string().into(),
            Self::Float(value) if value.abs() >= 1e21 => go_float(*value).into(),
            Self::Float(value) if value.abs() < 1e-6 && *value != 0.0 => {
                format!("{value:e}").into()
            }
            Self::Float(value) => value.to_string().into(),
            Self::Str(text) => text.as_str().into(),
        }
    }
}

/// A character that JSON leaves as it is and YAML's reader then refuses.
fn unreadable(text: &str) -> Option<char> {
    if text.bytes().fold(0, u8::max) < 0x7f {
        return None;
    }
    text.chars()
        .find(|c| matches!(c, '\x7f'..='\u{84}' | '\u{86}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}'))
}

/// A folded scalar after go-yaml v3 has written and read it. The writer decides by the text's first
/// line, and not by the next one, whether a line end needs doubling.
fn refolded(text: &Text) -> Text {
    let is_indented = |line: &str| line.starts_with([' ', '\t']);
    let doubles = !is_indented(text.trim_start_matches('\n'));
    let mut result = TextBuilder::new();
    let mut rest = text.as_str();
    while let Some((line, _)) = rest.split_once('\n') {
        let next = rest[line.len()..].trim_start_matches('\n');
        let mut breaks = rest.len() - line.len() - next.len();
        if !line.is_empty() && !is_indented(line) {
            let is_clipped = next.is_empty() && breaks == 1;
            breaks += usize::from(doubles && !is_clipped);
            breaks -= usize::from(!next.is_empty() && !is_indented(next));
        }
        result.push(&text.sub(line)).push_str(&if breaks == 0 {
            " ".into()
        } else {
            "\n".repeat(breaks)
        });
        rest = next;
    }
    result.push(&text.sub(rest));
    if result.as_str() == text.as_str() { text.clone() } else { result.finish() }
}

/// A document's own keys are read as strings, whatever they look like.
pub(super) fn check_keys(map: &Map, is_document: bool) -> Result<(), Diagnostic> {
    let mut seen = FxHashSet::default();
    for (index, (key, _)) in map.iter().enumerate() {
        let first = || map[..index].iter().find(|(other, _)| other.text == key.text);
        if key.kind != Kind::Str && !is_document {
            return Err(Diagnostic::new(format!(
                "the key `{}` is not read as text, and JSON has no other keys",
                key.text
            ))
            .at(key.text.span())
            .with_help("quote it, or choose another"));
        }
        if (map.len() <= 16 || !seen.insert(key.as_str()))
            && let Some((first, _)) = first()
        {
            return Err(Diagnostic::new(format!("the key `{}` is given twice", key.text))
                .at(key.text.span())
                .with_related(first.text.span(), "first given here")
                .with_help("keep one, or join the two"));
        }
    }
    Ok(())
}

/// Fails where [`to_json`] and [`emit`](crate::emit) would, and writes nothing.
pub fn check_json(node: &Node) -> Result<(), Diagnostic> {
    fn check(node: &Node, is_document: bool) -> Result<(), Diagnostic> {
        match node {
            Node::Scalar(scalar) => Json::of(scalar, false).map(drop),
            Node::Seq(items) => items.iter().try_for_each(|item| check(item, false)),
            Node::Map(map) => {
                check_keys(map, is_document)?;
                map.iter().try_for_each(|(_, value)| check(value, false))
            }
        }
    }
    check(node, true)
}

/// Compact JSON with sorted keys, escaped as Go escapes it.
pub fn to_json(node: &Node) -> Result<String, Diagnostic> {
    Encoder::encode(node, String::new(), "")
}

/// JSON with origins. With an empty `indent` it is compact.
pub fn to_json_indented(node: &Node, indent: &str) -> Result<Text, Diagnostic> {
    Encoder::encode(node, TextBuilder::new(), indent).map(TextBuilder::finish)
}

struct Encoder<'a, S> {
    sink: S,
    indent: &'a str,
}

impl<'a, S: super::Sink> Encoder<'a, S> {
    fn encode(node: &Node, sink: S, indent: &'a str) -> Result<S, Diagnostic> {
        let mut encoder = Self { sink, indent };
        encoder.node(node, 0, false)?;
        Ok(encoder.sink)
    }

    fn node(&mut self, node: &Node, depth: usize, flow: bool) -> Result<(), Diagnostic> {
        let (brackets, flow, items): (_, _, Vec<_>) = match node {
            Node::Scalar(scalar) => {
                match Json::of(scalar, flow)? {
                    Json::Str(text) => self.string(&text),
                    other => self.sink.derived(&other.spelling(), &scalar.text),
                }
                return Ok(());
            }
            Node::Seq(seq) => {
                (["[", "]"], flow || seq.is_flow(), seq.iter().map(|item| (None, item)).collect())
            }
            Node::Map(map) => {
                check_keys(map, depth == 0)?;
                let mut entries: Vec<_> =
                    map.iter().map(|(key, value)| (Some(&key.text), value)).collect();
                entries.sort_by_key(|(key, _)| *key);
                (["{", "}"], flow || map.is_flow(), entries)
            }
        };
        self.sink.put(brackets[0]);
        for (index, (key, item)) in items.iter().enumerate() {
            self.sink.put(if index > 0 { "," } else { "" });
            self.line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.sink.put(if self.indent.is_empty() { ":" } else { ": " });
            }
            self.node(item, depth + 1, flow)?;
        }
        if !items.is_empty() {
            self.line(depth);
        }
        self.sink.put(brackets[1]);
        Ok(())
    }

    fn line(&mut self, depth: usize) {
        if !self.indent.is_empty() {
            self.sink.put("\n");
            self.sink.put(&self.indent.repeat(depth));
        }
    }

    fn string(&mut self, text: &Text) {
        let is_escaped = |character| {
            matches!(character, ..'\x20' | '"' | '\\' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}')
        };
        let (mut start, mut escape) = (0, String::new());
        self.sink.put("\"");
        for (at, character) in text.char_indices().filter(|(_, character)| is_escaped(*character)) {
            escape.clear();
            let _ = match "\"\\\x08\x0c\n\r\t".find(character) {
                Some(index) => write!(escape, "\\{}", &"\"\\bfnrt"[index..=index]),
                None => write!(escape, "\\u{:04x}", u32::from(character)),
            };
            self.sink.copy(text, start..at);
            self.sink.put(&escape);
            start = at + character.len_utf8();
        }
        self.sink.copy(text, start..text.len());
        self.sink.put("\"");
    }
}
