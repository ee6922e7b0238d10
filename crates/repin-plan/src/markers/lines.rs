//! Markers in text that is not YAML: env files, properties, Dockerfiles, scripts.

use std::sync::Arc;

use repin_source::{Diagnostic, Text};

use super::grammar::{may_hold_marker, meant_as_marker};
use super::{Found, Marker, Subject, Written, value_of};

const COMMENT_SIGNS: [&str; 3] = ["#", "//", ";"];

pub(super) enum Within {
    File,
    /// A YAML string, with the reason why it is not YAML itself.
    Scalar(Option<Diagnostic>),
}

pub(super) fn search(text: &Text, within: Within, object: &Arc<Written>, found: &mut Found) {
    let is_properties = text.span().is_some_and(|span| span.path().name().ends_with(".properties"));
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let Some((code, comment)) = split(line) else { continue };
        let code = if code.is_empty() { lines.peek().map_or("", |next| next.trim()) } else { code };
        if let Within::Scalar(error) = &within
            && !code.contains('=')
        {
            match error {
                // Quoting cannot be got right in YAML that does not parse.
                Some(error) if code.contains(": ") || code.starts_with("- ") => {
                    return found.unreadable(text, error.clone());
                }
                // Prose about markers.
                _ if Marker::parse(comment).is_err() => continue,
                _ => {}
            }
        }
        let subject = assignment(code).or_else(|| property(code).filter(|_| is_properties));
        let subject = subject.map(|(key, value)| Subject {
            whole: code,
            value: text.sub(value),
            key,
            digest: None,
        });
        let subject = subject.ok_or_else(|| {
            let help = match within {
                Within::File => "put it after a line such as KEY=VALUE, or alone on the line above",
                Within::Scalar(_) => {
                    "it is part of a string here; move it out of the quotes, to the end of the \
                     line, after a space"
                }
            };
            Diagnostic::new("this marker has no value to stand for").with_help(help)
        });
        found.bind(&text.sub(comment), subject, object);
    }
}

/// A line's code and its marker's text, unless the line has none or is commented out.
pub(super) fn split(line: &str) -> Option<(&str, &str)> {
    if !may_hold_marker(line) {
        return None;
    }
    let line = line.trim();
    let starts_comment = |at: usize| COMMENT_SIGNS.iter().any(|sign| line[at..].starts_with(sign));
    let mut word_starts =
        std::iter::once(0).chain(line.match_indices([' ', '\t']).map(|(at, _)| at + 1));
    let unspaced = || line.find('#').filter(|&at| line[..at].ends_with(char::is_alphanumeric));
    let at = word_starts.find(|&at| starts_comment(at)).or_else(unspaced)?;
    Some((line[..at].trim_end(), meant_as_marker(&line[at..], at == 0)?))
}

/// The key and value of `KEY=VALUE`, `KEY: VALUE` or `FROM VALUE`.
fn assignment(code: &str) -> Option<(&str, &str)> {
    if COMMENT_SIGNS.iter().any(|sign| code.starts_with(sign)) {
        return None;
    }
    let code = code.trim_end_matches([',', ';', '\\', ' ']);
    if let Some(rest) = code.strip_prefix("FROM ") {
        return Some(("FROM", rest.split_whitespace().find(|word| !word.starts_with("--"))?));
    }
    match code.split_once('=') {
        Some((key, _)) => Some((key.trim(), value_of(code))),
        None => code.split_once(": ").map(|(key, value)| (key.trim(), value_of(value))),
    }
}

/// Java also reads `KEY:VALUE` and `KEY VALUE`.
fn property(code: &str) -> Option<(&str, &str)> {
    let (key, value) = code.split_once([':', ' ', '\t'])?;
    (!key.starts_with(['#', '!'])).then(|| (key, value.trim_start_matches([':', ' ', '\t'])))
}
