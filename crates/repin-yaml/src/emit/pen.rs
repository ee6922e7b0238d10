//! Writes scalars: chooses a style that can hold the text, then quotes, escapes and folds it.

use std::ops::Range;

use repin_source::{Text, TextBuilder};

use crate::Style;

/// Where output goes: a string, or a text that keeps origins.
pub(super) trait Sink {
    fn put(&mut self, text: &str);
    fn copy(&mut self, text: &Text, range: Range<usize>);
    /// Appends `value`, which stands for all of `from`.
    fn derived(&mut self, value: &str, from: &Text);
}

impl Sink for String {
    fn put(&mut self, text: &str) {
        self.push_str(text);
    }

    fn copy(&mut self, text: &Text, range: Range<usize>) {
        self.push_str(&text[range]);
    }

    fn derived(&mut self, value: &str, _: &Text) {
        self.push_str(value);
    }
}

impl Sink for TextBuilder {
    fn put(&mut self, text: &str) {
        self.push_str(text);
    }

    fn copy(&mut self, text: &Text, range: Range<usize>) {
        self.push_range(text, range);
    }

    fn derived(&mut self, value: &str, from: &Text) {
        self.push(&Text::derived(value, from));
    }
}

/// go-yaml v2 folds long lines and escapes every tab; v3 does neither.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    V2,
    V3,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Position {
    Block,
    Key,
    Flow,
}

pub(super) struct Pen<S> {
    sink: S,
    dialect: Dialect,
    /// In characters.
    column: usize,
    lines: usize,
}

impl<S: Sink> Pen<S> {
    pub(super) fn new(sink: S, dialect: Dialect) -> Self {
        Self { sink, dialect, column: 0, lines: 0 }
    }

    pub(super) fn finish(self) -> S {
        self.sink
    }

    pub(super) fn is_at_start(&self) -> bool {
        self.column == 0 && self.lines == 0
    }

    /// Appends ASCII with no line end.
    pub(super) fn put(&mut self, text: &str) {
        self.sink.put(text);
        self.column += text.len();
    }

    pub(super) fn derived(&mut self, value: &str, from: &Text) {
        self.sink.derived(value, from);
        self.column += value.len();
    }

    pub(super) fn copy(&mut self, text: &Text, range: Range<usize>) {
        let part = &text[range.clone()];
        self.column += if part.is_ascii() { part.len() } else { part.chars().count() };
        self.sink.copy(text, range);
    }

    pub(super) fn end_line(&mut self) {
        self.sink.put("\n");
        (self.column, self.lines) = (0, self.lines + 1);
    }

    /// Ends the line unless it is empty, and indents the next.
    pub(super) fn line(&mut self, indent: usize) {
        const SPACES: &str = "                                ";
        if self.column > 0 {
            self.end_line();
        }
        while self.column < indent {
            self.put(&SPACES[..SPACES.len().min(indent - self.column)]);
        }
    }

    pub(super) fn scalar(&mut self, text: &Text, wanted: Style, position: Position, indent: usize) {
        let folds = self.dialect == Dialect::V2 && position != Position::Key;
        match possible_style(text, wanted, position, self.dialect) {
            Style::Plain if !folds || self.column + text.len() <= WIDTH => {
                self.copy(text, 0..text.len())
            }
            style @ (Style::Literal | Style::Folded) => self.block(text, style, indent),
            style => self.inline(text, style, folds, indent),
        }
    }

    fn inline(&mut self, text: &Text, style: Style, folds: bool, indent: usize) {
        let quote = match style {
            Style::SingleQuoted => "'",
            Style::DoubleQuoted => "\"",
            _ => "",
        };
        let is_double = style == Style::DoubleQuoted;
        // go-yaml looks for the mark at the start of the text, whichever character it is asking about.
        let escapes_all = text.starts_with('\u{feff}');
        self.put(quote);
        // The characters from `start` on, `pending` in number, are still to be copied.
        let (mut start, mut pending, mut previous) = (0, 0, ' ');
        for (at, character) in text.char_indices() {
            let end = at + character.len_utf8();
            let is_escaped = is_double
                && (escapes_all
                    || !is_printable(character)
                    || is_break(character)
                    || matches!(character, '"' | '\\'));
            let is_fold = character == ' '
                && folds
                && previous != ' '
                && self.column + pending > WIDTH
                && end < text.len()
                && (is_double || !text[end..].starts_with(' '));
            let is_doubled = character == '\'' && style == Style::SingleQuoted;
            previous = character;
            if !(is_escaped || is_fold || is_doubled || is_break(character)) {
                pending += 1;
                continue;
            }
            self.copy(text, start..at);
            (start, pending) = (end, 0);
            if is_escaped {
                self.put(&escape(character));
            } else if is_doubled {
                self.put("''");
            } else if is_fold {
                self.line(indent);
                self.put(if text[end..].starts_with(' ') { "\\" } else { "" });
            } else {
                if character == '\n' && !text[..at].ends_with(is_break) {
                    self.end_line();
                }
                self.copy_break(text, at..end);
                if text[end..].starts_with(|next| !is_break(next)) {
                    self.line(indent);
                }
            }
        }
        self.copy(text, start..text.len());
        self.put(quote);
    }

    fn copy_break(&mut self, text: &Text, range: Range<usize>) {
        self.sink.copy(text, range);
        (self.column, self.lines) = (0, self.lines + 1);
    }

    fn block(&mut self, text: &Text, style: Style, indent: usize) {
        self.put(if style == Style::Folded { ">" } else { "|" });
        if text.starts_with(|first| first == ' ' || is_break(first)) {
            self.put("2");
        }
        self.put(match text.strip_suffix(is_break) {
            None => "-",
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => "+",
            Some(_) => "",
        });
        self.end_line();
        let mut start = 0;
        for line in text.split_inclusive(is_break) {
            let content = line.trim_suffix(is_break);
            if !content.is_empty() {
                self.line(indent);
                self.copy(text, start..start + content.len());
            }
            if content.len() < line.len() {
                if style == Style::Folded
                    && content.starts_with(|first| first != ' ' && first != '\t')
                {
                    self.end_line();
                }
                self.copy_break(text, start + content.len()..start + line.len());
            }
            start += line.len();
        }
    }
}

/// A line is folded at the first space past this column.
const WIDTH: usize = 80;

/// `wanted`, or the next more careful style if that cannot hold the text.
pub(super) fn possible_style(
    text: &str,
    wanted: Style,
    position: Position,
    dialect: Dialect,
) -> Style {
    let is_word =
        |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'/' | b'_');
    if wanted == Style::DoubleQuoted
        || (wanted == Style::Plain
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(is_word))
    {
        return wanted;
    }
    let (mut has_break, mut has_tab, mut has_indented_line) = (false, false, false);
    let mut has_indicator = text.starts_with("---")
        || text.starts_with("...")
        || text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || matches!(text.as_bytes(), [b'-' | b'?'] | [b'-' | b'?', b' ', ..] | [.., b':' | b' '])
        || (position == Position::Flow && text.contains([',', '?', '[', ']', '{', '}', ':']));
    let mut previous = '\0';
    for character in text.chars() {
        match character {
            ' ' if previous == ':' => has_indicator = true,
            ' ' => has_indented_line |= is_break(previous),
            '#' => has_indicator |= previous == ' ',
            '!'..='~' => {}
            '\t' if dialect == Dialect::V3 => has_tab = true,
            _ if !is_printable(character) || (previous == ' ' && is_break(character)) => {
                return Style::DoubleQuoted;
            }
            _ => has_break |= is_break(character),
        }
        previous = character;
    }
    let is_missing = text.is_empty() && position != Position::Block;
    match wanted {
        Style::Literal | Style::Folded
            if position == Position::Block && !text.is_empty() && previous != ' ' =>
        {
            wanted
        }
        Style::Literal | Style::Folded => Style::DoubleQuoted,
        Style::Plain if !(has_indicator || has_break || has_tab || is_missing) => Style::Plain,
        _ if has_tab || has_indented_line || (has_break && position == Position::Key) => {
            Style::DoubleQuoted
        }
        _ => Style::SingleQuoted,
    }
}

fn is_printable(character: char) -> bool {
    matches!(character, '\n' | ' '..='~' | '\u{a0}'..='\u{fefe}' | '\u{ff00}'..='\u{fffd}')
}

fn is_break(character: char) -> bool {
    matches!(character, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn escape(character: char) -> String {
    let letter = match character {
        '\0' => '0',
        '\x07' => 'a',
        '\x08' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\x0b' => 'v',
        '\x0c' => 'f',
        '\r' => 'r',
        '\x1b' => 'e',
        '"' | '\\' => character,
        '\u{85}' => 'N',
        '\u{a0}' => '_',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        ..='\u{ff}' => return format!("\\x{:02X}", u32::from(character)),
        ..='\u{ffff}' => return format!("\\u{:04X}", u32::from(character)),
        _ => return format!("\\U{:08X}", u32::from(character)),
    };
    format!("\\{letter}")
}
