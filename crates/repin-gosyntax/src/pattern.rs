//! Regular expressions and their `$name` templates, as Go's `regexp` reads them.

mod translate;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use regex::{CaptureLocations, Regex};

/// A pattern that Go would refuse.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{pattern}` is not a valid pattern: {reason}")]
pub struct PatternError {
    pub pattern: String,
    pub reason: String,
}

/// A compiled, unanchored pattern. Compiling is slow and cloning is cheap, so share equal ones.
#[derive(Clone)]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    source: Box<str>,
    regex: Regex,
    /// The names of groups 1 and up. Go lets a name repeat, so the regex itself has none.
    names: Vec<Option<String>>,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, PatternError> {
        let refuse = |reason| PatternError { pattern: source.to_owned(), reason };
        let (translated, names) = translate::translate(source).map_err(refuse)?;
        let regex = Regex::new(&translated).map_err(|error| {
            // The lines before the last one quote the translation, which the user never wrote.
            let message = error.to_string();
            let reason = message.lines().last().unwrap_or_default();
            refuse(reason.trim_start_matches("error: ").to_owned())
        })?;
        Ok(Self(Arc::new(Compiled { source: source.into(), regex, names })))
    }

    pub fn as_str(&self) -> &str {
        &self.0.source
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.regex.is_match(text)
    }

    /// Where each match stands, from left to right.
    pub fn find_all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        self.0.regex.find_iter(text).map(|found| found.range())
    }

    /// `template`, filled in from the leftmost match.
    pub fn expand(&self, text: &str, template: &str) -> Option<String> {
        let mut expanded = String::new();
        self.extractor(template).extract(text, &mut expanded).then_some(expanded)
    }

    /// `text`, with `template` filled in at each match.
    pub fn replace_all(&self, text: &str, template: &str) -> String {
        self.replacement_pieces(text, template).collect()
    }

    /// The result of [`Pattern::replace_all`] in pieces, each borrowed from `text` or `template`.
    pub fn replacement_pieces<'a>(
        &'a self,
        text: &'a str,
        template: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        let pieces = self.pieces(template);
        let mut matches = self.0.regex.captures_iter(text);
        let mut copied = Some(0);
        let rounds = std::iter::from_fn(move || {
            let from = copied.take()?;
            let Some(groups) = matches.next() else { return Some(vec![&text[from..]]) };
            let whole = groups.get_match();
            copied = Some(whole.end());
            let filled = pieces.iter().map(|piece| piece.fill(|at| Some(groups.get(at)?.as_str())));
            Some(std::iter::once(&text[from..whole.start()]).chain(filled).collect())
        });
        rounds.flatten()
    }

    /// [`Pattern::expand`] for many texts, with no allocation for each.
    pub fn extractor<'a>(&'a self, template: &'a str) -> Extractor<'a> {
        let regex = &self.0.regex;
        Extractor { regex, pieces: self.pieces(template), groups: regex.capture_locations() }
    }

    /// The first group that `template` names and this pattern lacks. Go fills in nothing for it.
    pub fn missing_group<'a>(&self, template: &'a str) -> Option<&'a str> {
        self.pieces(template).into_iter().find_map(|piece| match piece {
            Piece::Group { name, indexes } if indexes.is_empty() => Some(name),
            _ => None,
        })
    }

    /// What a template may call each group: its name, or else its number.
    pub fn groups(&self) -> impl Iterator<Item = String> + '_ {
        let names = self.0.names.iter().zip(1..);
        names.map(|(name, number): (_, usize)| name.clone().unwrap_or_else(|| number.to_string()))
    }

    fn pieces<'a>(&self, template: &'a str) -> Vec<Piece<'a>> {
        let mut pieces = Vec::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('$') {
            if let Some((name, after)) = group_reference(after) {
                let group = Piece::Group { name, indexes: self.indexes(name) };
                pieces.extend([Piece::Literal(before), group]);
                rest = after;
            } else {
                pieces.push(Piece::Literal(&rest[..=before.len()]));
                rest = after.trim_prefix('$');
            }
        }
        pieces.push(Piece::Literal(rest));
        pieces
    }

    fn indexes(&self, name: &str) -> Vec<usize> {
        let names = &self.0.names;
        match name.parse::<usize>() {
            Ok(number) if name == "0" || !name.starts_with('0') => {
                (number <= names.len()).then_some(number).into_iter().collect()
            }
            _ => (1..=names.len()).filter(|at| names[at - 1].as_deref() == Some(name)).collect(),
        }
    }
}

/// Splits `name…` or `{name}…` into the name and the rest.
fn group_reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    let rest = if braced.is_some() { rest.strip_prefix('}')? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

enum Piece<'a> {
    Literal(&'a str),
    Group { name: &'a str, indexes: Vec<usize> },
}

impl<'a> Piece<'a> {
    fn fill(&self, group: impl Fn(usize) -> Option<&'a str>) -> &'a str {
        match self {
            Self::Literal(text) => text,
            Self::Group { indexes, .. } => indexes.iter().find_map(|&at| group(at)).unwrap_or(""),
        }
    }
}

/// A pattern with one template, ready to be filled in many times.
pub struct Extractor<'a> {
    regex: &'a Regex,
    pieces: Vec<Piece<'a>>,
    groups: CaptureLocations,
}

impl Extractor<'_> {
    /// Appends the filled template to `out`, if `text` matches.
    pub fn extract(&mut self, text: &str, out: &mut String) -> bool {
        let matched = self.regex.captures_read(&mut self.groups, text).is_some();
        if matched {
            let group = |at| self.groups.get(at).map(|(start, end)| &text[start..end]);
            out.extend(self.pieces.iter().map(|piece| piece.fill(group)));
        }
        matched
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
