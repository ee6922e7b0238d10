//! The paths of replacements and vars: `spec.containers.[name=app].image`.

use std::borrow::Cow;

use repin_source::Diagnostic;
use repin_yaml::{Map, Node, Scalar};

use crate::Result;
use crate::cursor::{Cursor, Shape, items};

/// A path's first step and the rest, if there is one. A backslash escapes the separator.
pub(crate) fn first_step(path: &str, separator: char) -> (Cow<'_, str>, Option<&str>) {
    let Some((step, rest)) = path.split_once(separator) else { return (path.into(), None) };
    if !step.ends_with('\\') {
        return (step.into(), Some(rest));
    }
    let end =
        path.match_indices(separator).map(|(at, _)| at).find(|at| !path[..*at].ends_with('\\'));
    let step = path[..end.unwrap_or(path.len())]
        .replace(&format!("\\{separator}"), &separator.to_string());
    (step.into(), end.map(|end| &path[end + 1..]))
}

pub(crate) fn split(path: &str, separator: char) -> Vec<String> {
    let first = first_step(path.trim_prefix(separator), separator);
    let steps = std::iter::successors(Some(first), |(_, rest)| {
        rest.map(|rest| first_step(rest, separator))
    });
    steps.map(|(step, _)| step.into()).collect()
}

/// Splits at dots, but not within brackets. `[a.b]` is the key `a.b`.
pub(crate) fn split_dotted(path: &str) -> Vec<String> {
    let mut parts = split(path, '.').into_iter();
    let mut steps = Vec::new();
    while let Some(mut step) = parts.next() {
        if step.starts_with('[') && !step.ends_with(']') {
            while !step.ends_with(']')
                && let Some(part) = parts.next()
            {
                step = format!("{step}.{part}");
            }
            if !step.contains('=') {
                step = step.trim_matches(['[', ']']).into();
            }
        }
        steps.push(step);
    }
    steps
}

pub(crate) enum Step<'a> {
    Key(&'a str),
    Index(usize),
    /// `[key=value]`. With no key it stands for an item that is that value.
    Where(&'a str, &'a str),
    Every,
}

impl<'a> Step<'a> {
    pub(crate) fn parse(step: &'a str) -> Result<Self> {
        if let Some(test) = step.strip_circumfix('[', ']') {
            let wrong = || {
                Diagnostic::new(format!("the step `{step}` has no `=`")).with_help(
                    "write `[key=value]` for an item, and a key with no dot in it without brackets",
                )
            };
            return test
                .split_once('=')
                .map(|(key, value)| Self::Where(key, value))
                .ok_or_else(wrong);
        }
        Ok(if step == "*" {
            Self::Every
        } else {
            step.parse().map_or(Self::Key(step), Self::Index)
        })
    }
}

/// Whether the step can only be taken in a list.
pub(crate) fn is_list_step(step: &str) -> bool {
    step == "-" || step.parse::<i64>().is_ok() || !matches!(Step::parse(step), Ok(Step::Key(_)))
}

/// What to make so that the steps in `rest` can follow.
pub(crate) fn shape_before(rest: &[String], leaf: Shape) -> Shape {
    match rest.first().map(|step| Step::parse(step)) {
        None => leaf,
        Some(Ok(Step::Key(_) | Step::Every)) => Shape::Map,
        Some(_) => Shape::Seq,
    }
}

/// The item to make for `[key=value]`.
pub(crate) fn item_where(key: &str, value: &str) -> Node {
    let value = Node::from(Scalar::plain(value));
    if key.is_empty() { value } else { Map::from(vec![(Scalar::plain(key), value)]).into() }
}

/// Moves along a path to one field, and says whether that is there. With `leaf` it makes what is missing.
pub(crate) fn follow(at: &mut Cursor, path: &[String], leaf: Option<Shape>) -> Result<bool> {
    for (taken, step) in path.iter().enumerate().filter(|(_, step)| !step.trim().is_empty()) {
        let index = match Step::parse(step.trim())? {
            Step::Key("-") => items(at.node())?.len().checked_sub(1),
            Step::Key(key) if !is_list_step(key) => {
                let made =
                    |at: &mut Cursor| at.push(key, shape_before(&path[taken + 1..], leaf?).empty());
                at.find(key)?.or_else(|| made(at))
            }
            Step::Index(index) => (index < items(at.node())?.len()).then_some(index),
            Step::Where(key, value) => {
                let is_it = |item: &Node| {
                    let field = if key.is_empty() { Some(item) } else { item.get(key) };
                    field.and_then(Node::as_scalar).is_some_and(|scalar| scalar.text == value)
                };
                let found = items(at.node())?.iter().position(is_it);
                found.or_else(|| leaf.and_then(|_| at.push("", item_where(key, value))))
            }
            Step::Key(_) | Step::Every => {
                return Err(Diagnostic::new(format!(
                    "the step `{step}` does not lead to one field"
                ))
                .with_help("use an index from 0, or `[key=value]`"));
            }
        };
        let Some(index) = index else { return Ok(false) };
        at.place.push(index);
    }
    Ok(true)
}

/// The field at a path.
pub(crate) fn read(object: &Node, path: &[String]) -> Result<Option<Node>> {
    let mut object = object.clone();
    let mut at = Cursor::new(&mut object);
    Ok(follow(&mut at, path, None)?.then(|| at.node().clone()))
}

/// Joins file paths as Go's `filepath.Join` does: `..` stays where there is nothing to climb out of.
pub(crate) fn clean(parts: &[String]) -> String {
    let is_absolute =
        parts.iter().find(|part| !part.is_empty()).is_some_and(|first| first.starts_with('/'));
    let mut names = Vec::new();
    for name in
        parts.iter().flat_map(|part| part.split('/')).filter(|name| !matches!(*name, "" | "."))
    {
        if name != ".." || (!is_absolute && names.last().is_none_or(|last| *last == "..")) {
            names.push(name);
        } else {
            names.pop();
        }
    }
    format!("{}{}", if is_absolute { "/" } else { "" }, names.join("/"))
}
