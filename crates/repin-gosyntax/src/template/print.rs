//! Values as Go's `fmt.Print` shows them, and strings in quotes.

use std::borrow::Borrow;

use repin_source::{Text, TextBuilder};

use super::Value;

pub(super) fn printed(value: &Value) -> Text {
    match value {
        Value::Nil => "<nil>".into(),
        Value::Bool(value) => value.to_string().into(),
        Value::Int(number, written) => from_number(number.to_string(), written),
        Value::Float(number, written) => from_number(general(*number, None), written),
        Value::String(text) => text.clone(),
        Value::Record(record) => record.printed.clone(),
        Value::List(items) => wrapped("[", &joined(items.iter().map(printed), " "), "]"),
        Value::Map(map) => {
            printed_map(map.iter().map(|(key, value)| [key.clone(), printed(value)]))
        }
        Value::Pairs(pairs) => printed_map(pairs.iter().map(|(k, v)| [printed(k), printed(v)])),
    }
}

fn printed_map(entries: impl Iterator<Item = [Text; 2]>) -> Text {
    wrapped("map[", &joined(entries.map(|entry| joined(entry, ":")), " "), "]")
}

/// A number's digits, pointing at where it was written.
pub(super) fn from_number(digits: String, written: &Option<Text>) -> Text {
    match written {
        Some(written) => Text::derived(digits, written),
        None => digits.into(),
    }
}

pub(super) fn joined<T: Borrow<Text>>(texts: impl IntoIterator<Item = T>, separator: &str) -> Text {
    let mut out = TextBuilder::new();
    for (index, text) in texts.into_iter().enumerate() {
        out.push_str(if index == 0 { "" } else { separator }).push(text.borrow());
    }
    out.finish()
}

pub(super) fn wrapped(before: &str, text: &Text, after: &str) -> Text {
    let mut out = TextBuilder::new();
    out.push_str(before).push(text).push_str(after);
    out.finish()
}

/// Appends a piece borrowed from `text`. An empty one would give its neighbours a second origin.
pub(super) fn push_piece<'a>(
    out: &'a mut TextBuilder,
    text: &Text,
    piece: &str,
) -> &'a mut TextBuilder {
    if piece.is_empty() { out } else { out.push(&text.sub(piece)) }
}

/// Rewrites some characters. The others keep their origins.
pub(super) fn escaped(text: &Text, escape: impl Fn(char) -> Option<String>) -> Text {
    let (mut out, mut copied) = (TextBuilder::new(), 0);
    for (at, c) in text.char_indices() {
        if let Some(replacement) = escape(c) {
            push_piece(&mut out, text, &text[copied..at]).push_str(&replacement);
            copied = at + c.len_utf8();
        }
    }
    push_piece(&mut out, text, &text[copied..]);
    out.finish()
}

/// As a Go string literal.
pub(super) fn quoted(text: &Text) -> Text {
    let inner = escaped(text, |c| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => Some(c.escape_default().to_string()),
        '\x07' => Some(r"\a".into()),
        '\x08' => Some(r"\b".into()),
        '\x0b' => Some(r"\v".into()),
        '\x0c' => Some(r"\f".into()),
        _ if c.is_ascii_control() => Some(format!(r"\x{:02x}", c as u32)),
        _ if c.is_control() || (c.is_whitespace() && c != ' ') => {
            Some(format!(r"\u{:04x}", c as u32))
        }
        _ => None,
    });
    wrapped("\"", &inner, "\"")
}

/// Go's `%e`, whose exponent has a sign and two digits. With no precision, as short as can be.
pub(super) fn scientific(number: f64, precision: Option<usize>) -> String {
    let text = precision.map_or_else(|| format!("{number:e}"), |p| format!("{number:.p$e}"));
    match text.split_once('e') {
        Some((digits, exponent)) => format!("{digits}e{:+03}", exponent.parse().unwrap_or(0)),
        None if number.is_nan() => "NaN".to_owned(),
        None => if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned(),
    }
}

/// Go's `%g`, and `%v`: a million is `1e+06`.
pub(super) fn general(number: f64, digits: Option<usize>) -> String {
    let digits = digits.map(|digits| digits.max(1));
    let rounded =
        digits.and_then(|d| scientific(number, Some(d - 1)).parse().ok()).unwrap_or(number);
    let short = scientific(rounded, None);
    let plain_below = digits.map_or(6, |digits| digits as i64);
    match short.split_once('e').and_then(|(_, exponent)| exponent.parse().ok()) {
        Some(exponent) if (-4..plain_below).contains(&exponent) => rounded.to_string(),
        _ => short,
    }
}
