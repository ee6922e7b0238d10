//! Chooses objects by patterns for their type, name and namespace, and by their labels.

use repin_gosyntax::Pattern;
use repin_source::{Diagnostic, Text};
use repin_yaml::Str;
use serde::Deserialize;

use crate::objects::Objects;
use crate::resource::{Id, Resource};
use crate::{LabelSelector, Result};

/// A `target`, `select` or `reject` as it is written.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Target {
    group: Str,
    version: Str,
    kind: Str,
    pub(crate) name: Str,
    namespace: Str,
    label_selector: Str,
    annotation_selector: Str,
}

/// What has a meaning in a pattern, besides the dot.
const SPECIAL: [char; 13] = ['\\', '+', '*', '?', '(', ')', '|', '[', ']', '{', '}', '^', '$'];

/// Whether the text, read as a pattern, has nothing special but dots. Compiling one costs more than most builds.
pub(crate) fn is_plain(pattern: &str) -> bool {
    !pattern.contains(SPECIAL)
}

/// What all that a pattern matches starts with.
fn fixed_start(pattern: &str) -> String {
    let end = pattern.find(|next| next == '.' || SPECIAL.contains(&next));
    let (start, rest) = pattern.split_at(end.unwrap_or(pattern.len()));
    let mut start = String::from(if rest.contains('|') { "" } else { start });
    if rest.starts_with(['*', '?', '{']) {
        start.pop();
    }
    start
}

/// Compiles `source`, which is made from the user's `text`.
pub(crate) fn compile(source: &str, text: &Text) -> Result<Pattern> {
    Pattern::new(source).map_err(|error| {
        Diagnostic::new(error).at(text.span()).with_help(
            "Kustomize reads this as a regular expression, in which `.*` stands for anything",
        )
    })
}

/// A pattern that must match a whole value.
enum Whole {
    Any,
    Plain(Text),
    Pattern(Pattern),
}

impl Whole {
    fn new(pattern: &Text) -> Result<Self> {
        Ok(match pattern.as_str() {
            "" | ".*" => Self::Any,
            _ if is_plain(pattern) => Self::Plain(pattern.clone()),
            _ => Self::Pattern(compile(&format!("^(?:{pattern})$"), pattern)?),
        })
    }

    fn matches(&self, value: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Plain(pattern) => {
                let mut value = value.chars();
                pattern.chars().all(|wanted| {
                    value.next().is_some_and(|found| wanted == found || wanted == '.')
                }) && value.next().is_none()
            }
            Self::Pattern(pattern) => pattern.is_match(value),
        }
    }

    /// The only value that it matches.
    fn only(&self) -> Option<&str> {
        if let Self::Plain(pattern) = self
            && !pattern.contains('.')
        {
            Some(pattern)
        } else {
            None
        }
    }
}

pub(crate) struct Selector {
    of: [Whole; 3],
    name: Whole,
    name_start: String,
    namespace: Whole,
    /// A wrong one is an error only when an object gets as far as being tested by it.
    labels: Result<[LabelSelector; 2]>,
    pub(crate) tests_identity: bool,
    pub(crate) tests_labels: bool,
}

impl Selector {
    pub(crate) fn new(target: &Target) -> Result<Self> {
        let Target { group, version, kind, name, namespace, label_selector, annotation_selector } =
            target;
        Ok(Self {
            of: [Whole::new(group)?, Whole::new(version)?, Whole::new(kind)?],
            name: Whole::new(name)?,
            name_start: fixed_start(name),
            namespace: Whole::new(namespace)?,
            labels: LabelSelector::parse(label_selector)
                .and_then(|labels| Ok([labels, LabelSelector::parse(annotation_selector)?])),
            tests_identity: [group, version, kind, name, namespace]
                .iter()
                .any(|part| !part.is_empty()),
            tests_labels: !(label_selector.is_empty() && annotation_selector.is_empty()),
        })
    }

    /// The objects that are worth testing.
    pub(crate) fn near(&self, objects: &mut Objects) -> Vec<usize> {
        let selectors = self.labels.iter().flatten();
        let required: Vec<_> = selectors.flat_map(LabelSelector::required).collect();
        match self.name.only() {
            None if !required.is_empty() => objects.labelled(&required),
            None if !self.name_start.is_empty() => objects.starting(&self.name_start),
            name => objects.near(name, self.namespace.only()),
        }
    }

    fn matches_type(&self, Id { of, .. }: Id) -> bool {
        self.of
            .iter()
            .zip([of.group, of.version, of.kind])
            .rev()
            .all(|(pattern, value)| pattern.matches(value))
    }

    pub(crate) fn matches_labels(&self, resource: &Resource) -> Result<bool> {
        let [labels, annotations] = self.labels.as_ref().map_err(Clone::clone)?;
        Ok(!self.tests_labels
            || labels.matches(resource.metadata("labels"))
                && annotations.matches(resource.metadata("annotations")))
    }

    /// A replacement's test: any one identity must match, and the current namespace counts as it is written.
    pub(crate) fn matches_any_id(&self, resource: &Resource) -> bool {
        let mut ids = [Id { namespace: resource.namespace(), ..resource.id() }]
            .into_iter()
            .chain(resource.previous_ids());
        ids.any(|id| {
            self.matches_type(id)
                && self.name.matches(id.name)
                && self.namespace.matches(id.namespace)
        })
    }

    /// A patch's test: name and namespace may each be the first or the current one.
    pub(crate) fn select(&self, objects: &mut Objects) -> Result<Vec<usize>> {
        let mut selected = Vec::new();
        for position in self.near(objects) {
            let resource = objects.get(position);
            let now = resource.id();
            let either = |pattern: &Whole, part: fn(Id) -> &str| {
                pattern.matches(part(now)) || pattern.matches(part(resource.first_id()))
            };
            if self.matches_type(now)
                && either(&self.name, |id| id.name)
                && either(&self.namespace, |id| id.namespace)
                && self.matches_labels(resource)?
            {
                selected.push(position);
            }
        }
        Ok(selected)
    }
}
