//! Shell patterns as Go's `path.Match` reads them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::Chars;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a valid glob: it has a malformed `[…]`, or ends with `\\`")]
pub struct GlobError(pub String);

/// Matches a whole text. `*` and `?` never match `/`; `[a-z]` and `[^a-z]` are classes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Glob {
    source: Arc<str>,
    tokens: Arc<[Token]>,
}

#[derive(PartialEq, Eq, Hash)]
enum Token {
    Star,
    Any,
    Char(char),
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
}

impl Glob {
    pub fn new(source: &str) -> Result<Self, GlobError> {
        let mut chars = source.chars();
        let tokens = std::iter::from_fn(|| {
            Some(match chars.next()? {
                '*' => Some(Token::Star),
                '?' => Some(Token::Any),
                '[' => class(&mut chars),
                '\\' => chars.next().map(Token::Char),
                c => Some(Token::Char(c)),
            })
        });
        let tokens = tokens.collect::<Option<_>>().ok_or_else(|| GlobError(source.to_owned()))?;
        Ok(Self { source: source.into(), tokens })
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }

    pub fn is_match(&self, text: &str) -> bool {
        let (mut tokens, mut chars) = (self.tokens.iter(), text.chars());
        // On a mismatch only the latest star needs to take one more character.
        let mut latest_star = None;
        loop {
            let token = tokens.next();
            if token == Some(&Token::Star) {
                latest_star = Some((tokens.clone(), chars.clone()));
                continue;
            }
            let matches = match (token, chars.next()) {
                (None, None) => return true,
                (Some(Token::Any), Some(c)) => c != '/',
                (Some(Token::Char(wanted)), Some(c)) => c == *wanted,
                (Some(Token::Class { negated, ranges }), Some(c)) => {
                    ranges.iter().any(|range| range.contains(&c)) != *negated
                }
                _ => false,
            };
            if !matches {
                let Some((after_star, rest)) = &mut latest_star else { return false };
                if rest.next().is_none_or(|c| c == '/') {
                    return false;
                }
                (tokens, chars) = (after_star.clone(), rest.clone());
            }
        }
    }
}

fn class(chars: &mut Chars<'_>) -> Option<Token> {
    let eat = |chars: &mut Chars<'_>, c| chars.as_str().starts_with(c) && chars.next().is_some();
    let member = |chars: &mut Chars<'_>| match chars.next()? {
        '\\' => chars.next(),
        '-' | ']' => None,
        c => Some(c),
    };
    let negated = eat(chars, '^');
    let mut ranges = Vec::new();
    while ranges.is_empty() || !eat(chars, ']') {
        let low = member(chars)?;
        ranges.push(low..=if eat(chars, '-') { member(chars)? } else { low });
    }
    Some(Token::Class { negated, ranges })
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.source)
    }
}

impl fmt::Debug for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
