//! The variables of one `postBuild`, and the data of the ConfigMaps and Secrets behind them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use repin_source::{Diagnostic, Text, TextBuilder, Writer};
use repin_yaml::{Node, Value};
use rustc_hash::FxHashMap;

use crate::role::{items, word};
use crate::scope::Address;
use crate::{Object, Render, Scope, UnknownVariable};

#[derive(Default)]
pub(super) struct Variables {
    values: FxHashMap<Text, Variable>,
    /// The last of its sources that is not in Git, and so may define any name.
    absent: Option<String>,
    /// Whether one of those has to be in the cluster.
    needs_absent: bool,
    /// Unknown variables that stand within the values.
    pub inherited: Vec<UnknownVariable>,
}

#[derive(Clone)]
pub(super) enum Variable {
    Known(Text),
    /// With the source that it may come from.
    Unknown(String),
}

impl Variables {
    /// Notes in `render` what it was given, and what Flux would refuse.
    pub fn of(scope: &Scope<'_>, declaration: &Node, render: &mut Render) -> Self {
        let mut variables = Self::default();
        for reference in items(declaration, &["spec", "postBuild", "substituteFrom"]) {
            let Some(address) = Address::of_reference(reference, declaration, "ConfigMap") else {
                continue;
            };
            let Some(source) = scope.find(&address) else {
                variables.absent = Some(address.to_string());
                variables.needs_absent |= word(reference, &["optional"]) != "true";
                scope.entry.vars.iter().for_each(|(name, value)| variables.set(name, value));
                continue;
            };
            render.inputs.extend(
                ["data", "stringData"].iter().filter_map(|key| source.node.get(key)).cloned(),
            );
            variables.inherited.extend(source.unknown.iter().cloned());
            for (name, value) in data(source) {
                let given = || {
                    scope
                        .entry
                        .vars
                        .iter()
                        .find(|(own, _)| own == name)
                        .map(|(_, value)| value.clone())
                };
                match value.or_else(given) {
                    Some(value) => variables.set(name, &value),
                    None => drop(
                        variables
                            .values
                            .insert(name.clone(), Variable::Unknown(address.to_string())),
                    ),
                }
            }
        }
        for (name, value) in
            declaration.at(&["spec", "postBuild", "substitute"]).map_or(&[][..], Node::entries)
        {
            if !value.is_null()
                && !value
                    .as_scalar()
                    .is_some_and(|one| matches!(one.value(), Value::Str(_) | Value::Timestamp(_)))
            {
                let message = format!(
                    "the variable `{}` is {}, and Flux takes only text",
                    name.text,
                    value.describe()
                );
                render
                    .fail(Diagnostic::new(message).at(value.span()).with_help("put it in quotes"));
            }
            value.as_text().into_iter().for_each(|value| variables.set(&name.text, value));
        }
        if let Some(name) = variables.values.keys().filter(|name| !is_name(name)).min() {
            let message = format!("`{name}` cannot be the name of a variable");
            render.fail(
                Diagnostic::new(message)
                    .at(name.span())
                    .with_help("use letters, digits and `_`, and no digit first"),
            );
        }
        render.notes.defined = variables.values.keys().cloned().collect();
        variables
    }

    fn set(&mut self, name: &Text, value: &Text) {
        let mut value = without_newlines(value);
        if let Some(Variable::Known(old)) = self.values.get(name) {
            value = value.written(Writer::Substitution, value.span(), Some(old));
        }
        self.values.insert(name.clone(), Variable::Known(value));
    }

    /// Flux then leaves the text as it is, defaults and all.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.absent.is_none()
    }

    /// Whether there are variables in the cluster for sure, so that Flux substitutes.
    pub fn are_sure(&self) -> bool {
        !self.values.is_empty() || self.needs_absent
    }

    /// `None` where it is sure to be unset.
    pub fn get(&self, name: &str) -> Option<Variable> {
        self.values.get(name).cloned().or_else(|| self.absent.clone().map(Variable::Unknown))
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn without_newlines(value: &Text) -> Text {
    if !value.contains('\n') {
        return value.clone();
    }
    let mut joined = TextBuilder::new();
    for line in value.split('\n') {
        joined.push(&value.sub(line));
    }
    joined.finish()
}

/// The keys of a ConfigMap or a Secret, each with its value unless that is encrypted.
pub(super) fn data(object: &Object) -> impl Iterator<Item = (&Text, Option<Text>)> {
    let is_secret = word(&object.node, &["kind"]) == "Secret";
    let section = move |key: &'static str| {
        let entries = object.node.get(key).map_or(&[][..], Node::entries).iter();
        entries.map(move |(name, value)| {
            let text = value.as_text().cloned().unwrap_or_default();
            let text = if is_secret && key == "data" { decoded(&text) } else { Some(text) };
            (&name.text, text.filter(|text| !text.contains("ENC[AES256_GCM,")))
        })
    };
    section("data").chain(section("stringData"))
}

fn decoded(text: &Text) -> Option<Text> {
    let bytes = BASE64_STANDARD.decode(text.replace(['\n', '\r'], "")).ok()?;
    let plain = String::from_utf8_lossy(&bytes);
    // What a generator encoded still stands in its file, where it can be edited.
    let written = text.parts().map(|part| Text::from(part.span)).find(|written| *written == *plain);
    Some(written.unwrap_or_else(|| Text::derived(plain, text)))
}
