//! Maps a scalar's value back to its token, around indentation, folding, quotes and escapes.

use std::ops::Range;

use repin_source::{Text, TextBuilder};

use crate::Style;

/// `value`, with the origins of the `token` of `input` that it was read from.
pub(crate) fn scalar(input: &Text, token: Range<usize>, style: Style, value: &str) -> Text {
    let Range { start, end } = content(input, token, style);
    let raw = input.get(start..end).unwrap_or_default();
    if raw == value {
        return input.slice(start..end);
    }
    let special = match style {
        Style::SingleQuoted => Some(b'\''),
        Style::DoubleQuoted => Some(b'\\'),
        _ => None,
    };
    let mut text = TextBuilder::new();
    let (mut raw, mut value) = (raw, value);
    while let Some(wanted) = value.chars().next() {
        let same = raw
            .bytes()
            .zip(value.bytes())
            .take_while(|&(a, b)| a == b && Some(a) != special)
            .count();
        let same = value.floor_char_boundary(same);
        // How much of the token is used up, and how much of the value that gives.
        let (used, given) = match raw.as_bytes() {
            _ if same > 0 => (same, same),
            [b'\'', b'\'', ..] if style == Style::SingleQuoted => (2, 1),
            [b'\\', b'\r' | b'\n', ..] if style == Style::DoubleQuoted => {
                (raw.len() - raw[1..].trim_ascii_start().len(), 0)
            }
            [b'\\', escape, ..] if style == Style::DoubleQuoted => {
                (escape_length(*escape), wanted.len_utf8())
            }
            [b'\n', ..] if wanted == ' ' && style != Style::Literal => (1, 1),
            [blank, ..] if blank.is_ascii_whitespace() => (1, 0),
            _ => (0, wanted.len_utf8()),
        };
        if same > 0 {
            text.push_range(input, end - raw.len()..end - raw.len() + same);
        } else {
            text.push_str(&value[..given]);
        }
        (raw, value) = (raw.get(used..).unwrap_or_default(), &value[given..]);
    }
    text.finish()
}

/// The token without its quotes, or without a block scalar's header line and first indentation.
fn content(input: &str, token: Range<usize>, style: Style) -> Range<usize> {
    match style {
        Style::Plain => token,
        Style::SingleQuoted | Style::DoubleQuoted => {
            token.start + 1..token.end.saturating_sub(1).max(token.start + 1)
        }
        Style::Literal | Style::Folded => {
            let body = input
                .get(token.clone())
                .and_then(|raw| raw.split_once('\n'))
                .map_or("", |(_, body)| body);
            token.end - body.trim_start_matches(' ').len()..token.end
        }
    }
}

fn escape_length(escape: u8) -> usize {
    match escape {
        b'x' => 4,
        b'u' => 6,
        b'U' => 10,
        _ => 2,
    }
}
