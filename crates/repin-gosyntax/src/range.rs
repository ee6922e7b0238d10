//! Ranges of versions in Masterminds' dialect, which Flux, Helm and Argo CD share.

use std::fmt;
use std::sync::Arc;

use crate::version::{self, Version};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{range}` is not a range of versions: {reason}")]
pub struct RangeError {
    pub range: String,
    pub reason: String,
}

/// Such as `1.x`, `>=1.2.0 <2` or `~1.2 || ^2`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Range {
    source: Arc<str>,
    /// A version is in the range when it meets every term of one alternative.
    alternatives: Arc<[Vec<Term>]>,
}

impl Range {
    pub fn new(source: &str) -> Result<Self, RangeError> {
        match source.split("||").map(terms).collect() {
            Ok(alternatives) => Ok(Self { source: source.into(), alternatives }),
            Err(reason) => Err(RangeError { range: source.to_owned(), reason }),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// A pre-release is only in an alternative that names one.
    pub fn contains(&self, version: &Version<'_>) -> bool {
        self.alternatives.iter().any(|terms| {
            (version.prerelease.is_empty() || terms.iter().any(|term| !term.prerelease.is_empty()))
                && terms.iter().all(|term| term.admits(version))
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

/// Each spelling stands before those that it starts with.
const OPERATORS: [(&str, Operator); 11] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

fn terms(alternative: &str) -> Result<Vec<Term>, String> {
    let mut terms = Vec::new();
    let mut rest = alternative.trim_ascii();
    loop {
        let written = OPERATORS.iter().find_map(|(sign, op)| Some((*op, rest.strip_prefix(sign)?)));
        let (version, after) = word(written.map_or(rest, |(_, after)| after));
        let upper = after.strip_prefix('-').filter(|upper| upper.starts_with([' ', '\t']));
        rest = match (written, upper) {
            (None, Some(upper)) => {
                let (upper, after) = word(upper);
                terms.push(Term::new(Operator::AtLeast, version)?);
                terms.push(Term::new(Operator::AtMost, upper)?);
                after
            }
            _ => {
                terms.push(Term::new(written.map_or(Operator::Equal, |(op, _)| op), version)?);
                after
            }
        };
        if rest.is_empty() {
            return Ok(terms);
        }
        rest = rest.trim_prefix(',').trim_ascii_start();
    }
}

/// The text up to a space or a comma, and the rest. Neither starts with a space.
fn word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let end = text.find(|c: char| c == ',' || c.is_ascii_whitespace()).unwrap_or(text.len());
    (&text[..end], text[end..].trim_ascii_start())
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Term {
    operator: Operator,
    numbers: [u64; 3],
    /// How many numbers stand before the first wildcard.
    given: usize,
    prerelease: Box<str>,
}

impl Term {
    fn new(operator: Operator, text: &str) -> Result<Self, String> {
        let invalid = || match text {
            "" => "a version is missing".to_owned(),
            _ => format!("`{text}` is no version"),
        };
        let (core, prerelease, _) = version::split(text).ok_or_else(invalid)?;
        let (mut numbers, mut given) = ([0; 3], 0);
        for (index, part) in core.split('.').enumerate() {
            let number = numbers.get_mut(index).ok_or_else(invalid)?;
            if !matches!(part, "x" | "X" | "*") {
                let value = part.parse().map_err(|_| invalid())?;
                if index == given {
                    (*number, given) = (value, given + 1);
                }
            }
        }
        Ok(Self { operator, numbers, given, prerelease: prerelease.into() })
    }

    /// The odd cases, `^*` and `<=*` among them, are Masterminds' own.
    fn admits(&self, version: &Version<'_>) -> bool {
        let base = Version { numbers: self.numbers, prerelease: &self.prerelease, metadata: "" };
        let leading = |count: usize| version.numbers[..count].cmp(&self.numbers[..count]);
        let onward_within = |count| leading(count).is_eq() && *version >= base;
        match (self.operator, self.given) {
            (Operator::Equal, 3) => *version == base,
            (Operator::Tilde, 3) => onward_within(if self.numbers == [0; 3] { 0 } else { 2 }),
            (Operator::Equal | Operator::Tilde, given) => onward_within(given),
            (Operator::Caret, given) => {
                let first_nonzero = self.numbers.iter().position(|&number| number > 0);
                onward_within(first_nonzero.map_or(if given == 0 { 3 } else { given }, |at| at + 1))
            }
            (Operator::NotEqual, 1) => leading(1).is_ne(),
            (Operator::NotEqual, 2) => leading(2).is_ne() || version.prerelease != base.prerelease,
            (Operator::NotEqual, _) => *version != base,
            (Operator::Above, given @ (1 | 2)) => leading(given).is_gt(),
            (Operator::Above, _) => *version > base,
            (Operator::AtMost, 3) => *version <= base,
            (Operator::AtMost, given) => leading(if given == 1 { 1 } else { 2 }).is_le(),
            (Operator::AtLeast, _) => *version >= base,
            (Operator::Below, _) => *version < base,
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.source)
    }
}

impl fmt::Debug for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
