//! Functions on regular expressions and versions.

use repin_source::{Text, TextBuilder};

use super::within_limit;
use crate::template::print::{escaped, push_piece};
use crate::template::{Function, Value};
use crate::{Pattern, Range, Version};

pub(super) fn named(name: &str) -> Option<Function> {
    Some(match name {
        "regexMatch" => {
            function!(|re: string, s: string| Pattern::new(re).is_ok_and(|re| re.is_match(s)))
        }
        "mustRegexMatch" => function!(|re: pattern, s: string| re.is_match(s)),
        "regexFind" => {
            function!(|re: pattern, s: string| s.slice(re.find_all(s).next().unwrap_or_default()))
        }
        "regexFindAll" => function!(|re: pattern, s: string, most: int| {
            Value::list(re.find_all(s).take(limit(most)).map(|found| s.slice(found)))
        }),
        "regexReplaceAll" => function!(|re: pattern, s: string, new: string| replace(&re, s, new)?),
        "regexReplaceAllLiteral" => function!(|re: pattern, s: string, new: string| {
            replace(&re, s, &escaped(new, |c| (c == '$').then(|| "$$".to_owned())))?
        }),
        "regexSplit" => {
            function!(|re: pattern, s: string, most: int| Value::list(split(&re, s, limit(most))))
        }
        "regexQuoteMeta" => function!(|s: string| {
            escaped(s, |c| r"\.+*?()|[]{}^$".contains(c).then(|| format!(r"\{c}")))
        }),
        "semver" => function!(|text: string| record(text)?),
        "semverCompare" => function!(|range: string, text: string| {
            Range::new(range).map_err(|error| error.to_string())?.contains(&version(text)?)
        }),
        _ => return None,
    })
}

impl Value {
    fn pattern(&self) -> Result<Pattern, String> {
        Pattern::new(self.string()?).map_err(|error| error.to_string())
    }
}

/// A negative count is no limit.
fn limit(most: i64) -> usize {
    most.try_into().unwrap_or(usize::MAX)
}

fn replace(pattern: &Pattern, text: &Text, template: &Text) -> Result<Text, String> {
    let mut out = TextBuilder::new();
    for piece in pattern.replacement_pieces(text, template) {
        let is_of_text = text.substr_range(piece).is_some();
        push_piece(&mut out, if is_of_text { text } else { template }, piece);
        within_limit(out.as_str().len())?;
    }
    Ok(out.finish())
}

/// As in Go, an empty match at either end of the text cuts nothing off.
fn split(pattern: &Pattern, text: &Text, most: usize) -> Vec<Text> {
    let cuts = pattern.find_all(text).filter(|cut| cut.end > 0 && cut.start < text.len());
    let (mut pieces, mut start) = (Vec::new(), 0);
    for cut in cuts.take(most.saturating_sub(1)) {
        pieces.push(text.slice(start..cut.start));
        start = cut.end;
    }
    pieces.extend((most > 0).then(|| text.slice(start..text.len())));
    pieces
}

fn version(text: &str) -> Result<Version<'_>, String> {
    Version::parse(text).ok_or_else(|| format!("`{text}` is no semantic version"))
}

fn record(text: &Text) -> Result<Value, String> {
    let Version { numbers: [major, minor, patch], prerelease, metadata } = version(text)?;
    let marked =
        |mark, part: &str| if part.is_empty() { String::new() } else { format!("{mark}{part}") };
    let full =
        format!("{major}.{minor}.{patch}{}{}", marked('-', prerelease), marked('+', metadata));
    let full = Text::derived(full, text);
    let number =
        |number: u64| Value::Int(number as i64, Some(Text::derived(number.to_string(), text)));
    let fields = [
        ("Major", number(major)),
        ("Minor", number(minor)),
        ("Patch", number(patch)),
        ("Prerelease", text.sub(prerelease).into()),
        ("Metadata", text.sub(metadata).into()),
        ("Original", text.clone().into()),
        ("String", full.clone().into()),
    ];
    Ok(Value::record(full, fields))
}
