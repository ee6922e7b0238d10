//! Writes nodes as go-yaml v3 does: in their own order, styles and brackets, with their comments.

use repin_source::{Span, Text, TextBuilder};

use super::pen::{Dialect, Pen, Position, possible_style};
use super::{comment_after, comments_before, string_style};
use crate::{Kind, Node, Scalar, Style, resolve};

/// One document, with origins. Anchors are expanded, and comments at its end or in brackets are lost.
pub fn emit_as_written(node: &Node) -> Text {
    let mut writer = Writer { pen: Pen::new(TextBuilder::new(), Dialect::V3), last: None };
    writer.comments_above(node, 0);
    writer.value(node, 0);
    writer.pen.line(0);
    writer.pen.finish().finish()
}

/// The style that a string has once go-yaml v3 has written it with no style to go by.
pub fn written_style(text: &str) -> Style {
    possible_style(text, string_style(text), Position::Block, Dialect::V3)
}

struct Writer {
    pen: Pen<TextBuilder>,
    /// The last key, value or comment that was written, as it stands in its file.
    last: Option<Span>,
}

/// Where the value stood before anything overwrote it: its comments are there.
fn place(scalar: &Scalar) -> Option<Span> {
    scalar.text.history().last().filter(|first| first.step().is_none())?.span()
}

fn is_block(node: &Node) -> bool {
    match node {
        Node::Scalar(_) => false,
        Node::Seq(seq) => !seq.is_flow() && !seq.is_empty(),
        Node::Map(map) => !map.is_flow() && !map.is_empty(),
    }
}

impl Writer {
    fn value(&mut self, node: &Node, indent: usize) {
        match node {
            Node::Seq(items) if is_block(node) => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 {
                        self.pen.line(indent);
                        self.comments_above(item, indent);
                    }
                    self.pen.put("- ");
                    self.value(item, indent + 2);
                }
            }
            Node::Map(entries) if is_block(node) => {
                for (index, (key, item)) in entries.iter().enumerate() {
                    if index > 0 {
                        self.pen.line(indent);
                        self.comments_above(&key.clone().into(), indent);
                    }
                    self.entry(key, item, indent);
                }
            }
            Node::Scalar(scalar) => {
                self.scalar(scalar, Position::Block, indent.max(2));
                self.passed(place(scalar), !matches!(scalar.style, Style::Literal | Style::Folded));
            }
            _ => {
                self.flow(node);
                self.passed(node.span(), true);
            }
        }
    }

    fn entry(&mut self, key: &Scalar, item: &Node, indent: usize) {
        self.scalar(key, Position::Key, indent);
        self.pen.put(":");
        let inner = if item.as_seq().is_some() { indent } else { indent + 2 };
        if is_block(item) {
            self.passed(place(key), true);
            self.pen.line(inner);
            self.comments_above(item, inner);
        } else if !item
            .as_scalar()
            .is_some_and(|scalar| scalar.kind == Kind::Null && scalar.text.is_empty())
        {
            self.pen.put(" ");
        }
        self.value(item, inner);
    }

    fn flow(&mut self, node: &Node) {
        match node {
            Node::Scalar(scalar) => self.scalar(scalar, Position::Flow, 0),
            Node::Seq(items) => {
                self.pen.put("[");
                for (index, item) in items.iter().enumerate() {
                    self.pen.put(if index > 0 { ", " } else { "" });
                    self.flow(item);
                }
                self.pen.put("]");
            }
            Node::Map(entries) => {
                self.pen.put("{");
                for (index, (key, item)) in entries.iter().enumerate() {
                    self.pen.put(if index > 0 { ", " } else { "" });
                    self.scalar(key, Position::Flow, 0);
                    self.pen.put(": ");
                    self.flow(item);
                }
                self.pen.put("}");
            }
        }
    }

    fn scalar(&mut self, scalar: &Scalar, position: Position, indent: usize) {
        let fits = resolve(&scalar.text).kind() == scalar.kind;
        let style = match scalar.style {
            Style::Plain if scalar.text.contains('\n') => Style::Literal,
            Style::Plain if scalar.kind == Kind::Str && !fits => Style::DoubleQuoted,
            style => style,
        };
        self.pen.put(match scalar.kind {
            Kind::Str if scalar.text == "<<" && style == Style::Plain => "!!merge ",
            _ if fits => "",
            Kind::Str => "",
            Kind::Null => "!!null ",
            Kind::Bool => "!!bool ",
            Kind::Int => "!!int ",
            Kind::Float => "!!float ",
            Kind::Timestamp => "!!timestamp ",
            Kind::Binary => "!!binary ",
        });
        self.pen.scalar(&scalar.text, style, position, indent);
    }

    fn passed(&mut self, span: Option<Span>, may_have_comment: bool) {
        let Some(span) = span else { return };
        if let Some(comment) = comment_after(&span).filter(|_| may_have_comment) {
            self.pen.put(" ");
            self.pen.copy(&comment.clone().into(), 0..comment.range().len());
        }
        self.last = Some(span);
    }

    /// The comments above the first line of `node`.
    fn comments_above(&mut self, node: &Node, indent: usize) {
        let Some(span) = node.as_scalar().map_or_else(|| node.span(), place) else { return };
        let floor = self
            .last
            .as_ref()
            .filter(|last| last.same_file(&span))
            .map_or(0, |last| last.range().end);
        let lines = comments_before(&span, floor);
        let mut lines: Vec<_> =
            lines.into_iter().skip_while(|line| line.range().is_empty()).collect();
        lines.dedup_by(|a, b| a.range().is_empty() && b.range().is_empty());
        for line in lines {
            self.pen.copy(&line.clone().into(), 0..line.range().len());
            self.pen.end_line();
            self.pen.line(indent);
        }
    }
}
