//! Writes nodes as Kustomize prints them: through JSON, and then as go-yaml v2 lays that out.

mod comments;
mod json;
mod order;
mod pen;
mod written;

use repin_source::{Diagnostic, Text, TextBuilder};

use crate::{Kind, Node, Scalar, Style, resolve, resolve_1_1};
use pen::{Dialect, Pen, Position, Sink};

pub use comments::{comment_after, comments_before};
pub use json::{Json, check_json, to_json, to_json_indented};
pub use written::{emit_as_written, written_style};

/// A longer key is written after `? `.
const LONGEST_SIMPLE_KEY: usize = 128;

/// One document, with no `---`. It fails where JSON cannot hold the node.
pub fn emit(node: &Node) -> Result<String, Diagnostic> {
    document(node, String::new())
}

/// The same as [`emit`], with the origins of each scalar.
pub fn emit_text(node: &Node) -> Result<Text, Diagnostic> {
    document(node, TextBuilder::new()).map(TextBuilder::finish)
}

fn document<S: Sink>(node: &Node, sink: S) -> Result<S, Diagnostic> {
    let mut pen = Pen::new(sink, Dialect::V2);
    value(&mut pen, node, 0, false)?;
    pen.line(0);
    Ok(pen.finish())
}

/// Writes a node that starts at the pen. Its further lines are indented by `indent`.
fn value<S: Sink>(
    pen: &mut Pen<S>,
    node: &Node,
    indent: usize,
    flow: bool,
) -> Result<(), Diagnostic> {
    match node {
        Node::Scalar(scalar) => match Json::of(scalar, flow)? {
            Json::Str(text) => {
                pen.scalar(&text, string_style(&text), Position::Block, indent.max(2))
            }
            other => pen.derived(&other.as_yaml(), &scalar.text),
        },
        Node::Seq(items) if items.is_empty() => pen.put("[]"),
        Node::Map(entries) if entries.is_empty() => pen.put("{}"),
        Node::Seq(items) => {
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    pen.line(indent);
                }
                pen.put("- ");
                value(pen, item, indent + 2, flow || items.is_flow())?;
            }
        }
        Node::Map(map) => {
            json::check_keys(map, pen.is_at_start())?;
            for (index, (key, item)) in order::natural(map).into_iter().enumerate() {
                if index > 0 {
                    pen.line(indent);
                }
                entry(pen, key, item, indent, flow || map.is_flow())?;
            }
        }
    }
    Ok(())
}

fn entry<S: Sink>(
    pen: &mut Pen<S>,
    key: &Scalar,
    item: &Node,
    indent: usize,
    flow: bool,
) -> Result<(), Diagnostic> {
    let style = string_style(&key.text);
    if key.text.len() > LONGEST_SIMPLE_KEY || style == Style::Literal {
        pen.put("? ");
        pen.scalar(&key.text, style, Position::Block, indent + 2);
        pen.line(indent);
        pen.put(": ");
        return value(pen, item, indent + 2, flow);
    }
    pen.scalar(&key.text, style, Position::Key, indent + 2);
    pen.put(":");
    let inner = if item.as_seq().is_some() { indent } else { indent + 2 };
    if item.items().is_empty() && item.entries().is_empty() {
        pen.put(" ");
    } else {
        pen.line(inner);
    }
    value(pen, item, inner, flow)
}

/// The style that go-yaml asks for when it is given a string.
fn string_style(text: &str) -> Style {
    if text.contains('\n') {
        Style::Literal
    } else if resolve(text).kind() != Kind::Str
        || (text.len() <= 3 && resolve_1_1(text).kind() != Kind::Str)
        || is_base_60(text)
    {
        Style::DoubleQuoted
    } else {
        Style::Plain
    }
}

/// YAML 1.1 reads `1:30` as ninety.
fn is_base_60(text: &str) -> bool {
    let unsigned = text.trim_prefix(['+', '-']);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
        return false;
    }
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let is_sixtieths =
        |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.split_once(':').is_some_and(|(first, rest)| {
        is_digits(first) && rest.split(':').all(is_sixtieths) && is_digits(fraction)
    })
}
