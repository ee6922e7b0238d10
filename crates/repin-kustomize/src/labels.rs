//! Kubernetes label selectors.

use std::iter::Peekable;

use repin_source::{Diagnostic, Text};
use repin_yaml::Node;

use crate::Result;
use crate::cursor::items;

/// Conditions on labels, all of which must hold. The default has none.
#[derive(Clone, Debug, Default)]
pub struct LabelSelector(Vec<(String, Test)>);

#[derive(Clone, Debug)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '>', '<'];

impl LabelSelector {
    /// Reads `app=web,tier in (a,b),!canary`.
    pub fn parse(text: &Text) -> Result<Self> {
        let mut tokens = tokens(text).peekable();
        let mut tests = Vec::new();
        while tokens.peek().is_some() {
            let test = requirement(&mut tokens).filter(|_| match tokens.next() {
                None => true,
                Some(token) => token == "," && tokens.peek().is_some(),
            });
            tests.push(test.ok_or_else(|| {
                Diagnostic::new(format!("`{text}` is not a label selector"))
                    .at(text.span())
                    .with_help(
                        "write it as `app=web,tier in (a,b),!canary`; a value is up to 63 \
                         letters, digits and `-_.`",
                    )
            })?);
        }
        Ok(Self(tests))
    }

    /// Reads a map with `matchLabels` and `matchExpressions`.
    pub fn from_node(selector: &Node) -> Result<Self> {
        let text = |node: &Node| node.as_str().unwrap_or_default().to_owned();
        let labels = selector.get("matchLabels").map_or(&[][..], Node::entries);
        let mut tests: Vec<_> = labels
            .iter()
            .map(|(key, value)| (key.as_str().to_owned(), Test::In(vec![text(value)])))
            .collect();
        for expression in selector.get("matchExpressions").map_or(Ok(&[][..]), items)? {
            let values: Vec<_> =
                expression.get("values").map_or(Ok(&[][..]), items)?.iter().map(text).collect();
            let test = match (expression.str_at(&["operator"]), values.is_empty()) {
                (Some("In"), false) => Test::In(values),
                (Some("NotIn"), false) => Test::NotIn(values),
                (Some("Exists"), true) => Test::Exists,
                (Some("DoesNotExist"), true) => Test::Absent,
                _ => {
                    return Err(Diagnostic::new(
                        "this expression's `operator` and `values` do not go together",
                    )
                    .at(expression.span())
                    .with_help("use In or NotIn with values, or Exists or DoesNotExist without"));
                }
            };
            tests.push((expression.get("key").map_or_default(text), test));
        }
        Ok(Self(tests))
    }

    /// `labels` is an object's map of labels, if it has one.
    pub fn matches(&self, labels: Option<&Node>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = labels.and_then(|labels| labels.get(key)).map(label_value);
            let is_among = |values: &[String]| values.iter().any(|one| Some(one.as_str()) == value);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => is_among(values),
                Test::NotIn(values) => !is_among(values),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }

    /// Each key that all it matches must have, with the values that will do.
    pub(crate) fn required(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter_map(|(key, test)| match test {
            Test::In(values) => Some((key.as_str(), &values[..])),
            _ => None,
        })
    }
}

pub(crate) fn label_value(value: &Node) -> &str {
    value.as_scalar().map_or("", |value| value.as_str())
}

fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length =
            match rest.find(|next: char| SYMBOLS.contains(&next) || next.is_ascii_whitespace()) {
                _ if rest.starts_with("==") || rest.starts_with("!=") => 2,
                Some(length) => length.max(1),
                None => rest.len(),
            };
        let token;
        (token, rest) = rest.split_at(length);
        (!token.is_empty()).then_some(token)
    })
}

fn requirement<'a, I: Iterator<Item = &'a str>>(
    tokens: &mut Peekable<I>,
) -> Option<(String, Test)> {
    let is_negated = tokens.next_if_eq(&"!").is_some();
    let key = tokens.next().filter(|key| is_key(key))?.to_owned();
    let value = |tokens: &mut Peekable<I>| {
        let value = tokens.next_if(|token: &&str| !token.starts_with(SYMBOLS)).unwrap_or_default();
        (value.is_empty() || is_name(value)).then(|| value.to_owned())
    };
    let test = match tokens.next_if(|token| !is_negated && *token != ",") {
        None if is_negated => Test::Absent,
        None => Test::Exists,
        Some("=" | "==") => Test::In(vec![value(tokens)?]),
        Some("!=") => Test::NotIn(vec![value(tokens)?]),
        Some(">") => Test::Above(value(tokens)?.parse().ok()?),
        Some("<") => Test::Below(value(tokens)?.parse().ok()?),
        Some(operator @ ("in" | "notin")) => {
            tokens.next_if_eq(&"(")?;
            let mut values = vec![value(tokens)?];
            while tokens.next_if_eq(&",").is_some() {
                values.push(value(tokens)?);
            }
            tokens.next_if_eq(&")")?;
            if operator == "in" { Test::In(values) } else { Test::NotIn(values) }
        }
        Some(_) => return None,
    };
    Some((key, test))
}

fn is_name(name: &str) -> bool {
    let is_alphanumeric = |character: char| character.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name.chars().all(|character| is_alphanumeric(character) || "-_.".contains(character))
}

fn is_key(key: &str) -> bool {
    let is_host_label = |label: &str| {
        is_name(label)
            && !label.contains(|character: char| character == '_' || character.is_ascii_uppercase())
    };
    match key.split_once('/') {
        Some((host, name)) => {
            host.len() <= 253 && host.split('.').all(is_host_label) && is_name(name)
        }
        None => is_name(key),
    }
}
