//! Functions on strings. What is cut or joined keeps its origins; what is rewritten points at them.

use repin_source::{Text, TextBuilder};

use super::{at_least, within_limit};
use crate::template::print::{escaped, joined, printed, push_piece, quoted, wrapped};
use crate::template::printf::printf;
use crate::template::{Function, Value};

pub(super) fn named(name: &str) -> Option<Function> {
    Some(match name {
        "print" => |values| Ok(print(values).into()),
        "println" => {
            |values| Ok(wrapped("", &joined(values.iter().map(printed), " "), "\n").into())
        }
        "printf" => |arguments| {
            let ([format], values) = at_least(arguments)?;
            printf(format.string()?, values).map(Value::from)
        },
        "toString" => function!(|value: any| printed(value)),
        "cat" => |values| Ok(joined(present(values), " ").into()),
        "quote" => |values| Ok(joined(present(values).map(|text| quoted(&text)), " ").into()),
        "squote" => |values| Ok(joined(present(values).map(|s| wrapped("'", &s, "'")), " ").into()),

        "contains" => function!(|part: string, s: string| s.contains(&**part)),
        "hasPrefix" => function!(|part: string, s: string| s.starts_with(&**part)),
        "hasSuffix" => function!(|part: string, s: string| s.ends_with(&**part)),
        "trim" => function!(|s: string| s.sub(s.trim())),
        "trimAll" | "trimall" => {
            function!(|set: string, s: string| s.sub(s.trim_matches(|c| set.contains(c))))
        }
        "trimPrefix" => {
            function!(|part: string, s: string| s.sub(s.trim_prefix(&**part)))
        }
        "trimSuffix" => {
            function!(|part: string, s: string| s.sub(s.trim_suffix(&**part)))
        }
        "trunc" => function!(|count: int, s: string| match usize::try_from(count) {
            Ok(count) => s.slice(0..count),
            Err(_) => s.slice(s.len().saturating_sub(count.unsigned_abs() as usize)..s.len()),
        }),
        "substr" => function!(|start: int, end: int, s: string| {
            let range =
                start.max(0) as usize..usize::try_from(end).unwrap_or(usize::MAX).min(s.len());
            s.sub(s.get(range).ok_or("the range is outside the string")?)
        }),
        "abbrev" => function!(|width: int, s: string| match width {
            4.. if s.len() > width as usize => wrapped("", &s.slice(0..width as usize - 3), "..."),
            _ => s.clone(),
        }),
        "nospace" => function!(|s: string| escaped(s, |c| c.is_whitespace().then(String::new))),
        "replace" => function!(|old: string, new: string, s: string| replace(s, old, new)?),
        "repeat" => function!(|times: count, s: string| {
            within_limit(s.len().saturating_mul(times))?;
            Text::derived(s.repeat(times), s)
        }),
        "indent" => function!(|width: count, s: string| indent(width, s)?),
        "nindent" => function!(|width: count, s: string| wrapped("\n", &indent(width, s)?, "")),
        "plural" => {
            function!(|one: string, many: string, n: int| if n == 1 { one } else { many }.clone())
        }

        "upper" => function!(|s: string| Text::derived(s.to_uppercase(), s)),
        "lower" => function!(|s: string| Text::derived(s.to_lowercase(), s)),
        "title" => function!(|s: string| {
            let words = s.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
            Text::derived(words.map(capitalised).collect::<String>(), s)
        }),
        "initials" => function!(|s: string| {
            Text::derived(
                s.split_whitespace().filter_map(|w| w.chars().next()).collect::<String>(),
                s,
            )
        }),
        "snakecase" => function!(|s: string| Text::derived(words(s).join("_").to_lowercase(), s)),
        "kebabcase" => function!(|s: string| Text::derived(words(s).join("-").to_lowercase(), s)),
        "camelcase" => function!(|s: string| {
            Text::derived(s.split(is_joint).map(capitalised).collect::<String>(), s)
        }),

        "splitList" => function!(|by: string, s: string| Value::list(split(s, by, -1))),
        "split" => function!(|by: string, s: string| numbered(split(s, by, -1))),
        "splitn" => function!(|by: string, most: int, s: string| numbered(split(s, by, most))),
        "join" => function!(|by: string, list: any| {
            let texts = texts(list);
            within_limit(texts.len().saturating_mul(by.len()))?;
            joined(texts, by)
        }),
        "toStrings" => function!(|list: any| Value::list(texts(list))),
        "sortAlpha" => function!(|list: any| {
            let mut texts = texts(list);
            texts.sort();
            Value::list(texts)
        }),

        "base" | "osBase" => {
            function!(|s: string| match s.rsplit('/').find(|part| !part.is_empty()) {
                Some(last) => s.sub(last),
                None => if s.is_empty() { "." } else { "/" }.into(),
            })
        }
        "dir" | "osDir" => {
            function!(|s: string| clean(&s.slice(0..s.rfind('/').map_or(0, |at| at + 1))))
        }
        "clean" | "osClean" => function!(|s: string| clean(s)),
        "ext" | "osExt" => function!(|s: string| {
            let dot = s.rfind(['.', '/']).filter(|&at| s[at..].starts_with('.'));
            s.slice(dot.unwrap_or(s.len())..s.len())
        }),
        "isAbs" | "osIsAbs" => function!(|s: string| s.starts_with('/')),
        _ => return None,
    })
}

/// Go puts a space between two values where neither is a string.
pub(super) fn print(values: &[Value]) -> Text {
    let (mut out, mut after_string) = (TextBuilder::new(), true);
    for value in values {
        let is_string = matches!(value, Value::String(_));
        out.push_str(if after_string || is_string { "" } else { " " }).push(&printed(value));
        after_string = is_string;
    }
    out.finish()
}

fn present(values: &[Value]) -> impl Iterator<Item = Text> {
    values.iter().filter(|value| !matches!(value, Value::Nil)).map(printed)
}

/// The items of a list as strings. Any other value is a list of one.
fn texts(list: &Value) -> Vec<Text> {
    present(list.items().unwrap_or(std::slice::from_ref(list))).collect()
}

fn replace(text: &Text, old: &str, new: &Text) -> Result<Text, String> {
    let mut out = TextBuilder::new();
    let mut copied = 0;
    for (at, _) in text.match_indices(old) {
        push_piece(&mut out, text, &text[copied..at]);
        push_piece(&mut out, new, new);
        copied = at + old.len();
        within_limit(out.as_str().len())?;
    }
    push_piece(&mut out, text, &text[copied..]);
    Ok(out.finish())
}

fn indent(width: usize, text: &Text) -> Result<Text, String> {
    within_limit(width)?;
    let space = " ".repeat(width);
    Ok(wrapped(&space, &replace(text, "\n", &format!("\n{space}").into())?, ""))
}

/// At most `most` pieces, or all of them where that is negative.
fn split(text: &Text, by: &str, most: i64) -> Vec<Text> {
    let most = usize::try_from(most).unwrap_or(usize::MAX);
    if by.is_empty() {
        let pieces = text.splitn(most.saturating_add(1), "").filter(|piece| !piece.is_empty());
        return pieces.take(most).map(|piece| text.sub(piece)).collect();
    }
    text.splitn(most, by).map(|piece| text.sub(piece)).collect()
}

fn numbered(pieces: Vec<Text>) -> Value {
    Value::map(pieces.into_iter().enumerate().map(|(index, piece)| (format!("_{index}"), piece)))
}

fn capitalised(word: &str) -> String {
    let mut chars = word.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

fn is_joint(c: char) -> bool {
    c == '_' || c == '-' || c.is_whitespace()
}

/// Splits at joints and where a capital starts a word: `HTTPServer-v2` is `HTTP`, `Server`, `v2`.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for part in text.split(is_joint) {
        let mut start = 0;
        for (at, _) in part.match_indices(char::is_uppercase) {
            let before = part[..at].chars().next_back();
            let starts_lower_case = part[at..].chars().nth(1).is_some_and(char::is_lowercase);
            if before
                .is_some_and(|c| c.is_alphanumeric() && (!c.is_uppercase() || starts_lower_case))
            {
                words.push(&part[start..at]);
                start = at;
            }
        }
        words.push(&part[start..]);
    }
    words
}

/// Go's `path.Clean`.
fn clean(path: &Text) -> Text {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && (!root.is_empty() || parts.last().is_some_and(|last| *last != "..")) {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    if root.is_empty() && parts.is_empty() {
        return ".".into();
    }
    wrapped(root, &joined(parts.into_iter().map(|part| path.sub(part)), "/"), "")
}
