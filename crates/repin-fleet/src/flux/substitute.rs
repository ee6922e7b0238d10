//! `postBuild`: variables go into an object's YAML text, which is then read again.
//!
//! Each scalar is written, substituted and read on its own. It is quoted as it would be in the whole
//! object, and everything that holds no reference keeps its node.

use std::cell::LazyCell;

use repin_kustomize::ObjectId;
use repin_source::{Diagnostic, Text, Writer};
use repin_yaml::{Kind, Node, Scalar, Value, emit_text, parse_one};

use super::expand::{Reference, expand, is_affected};
use super::variables::{Variable, Variables};
use super::{install, unknown_in};
use crate::field::draws_on;
use crate::model::UnsetVariable;
use crate::role::{Role, map, word};
use crate::{Object, Render, Scope, UnknownVariable};

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

pub(super) fn post_build(scope: &Scope<'_>, declaration: &Object, render: &mut Render) {
    let Some(post_build) = declaration.node.at(&["spec", "postBuild"]) else { return };
    let variables = Variables::of(scope, &declaration.node, render);
    let is_always = word(post_build, &["substituteStrategy"]) == "Always";
    if variables.is_empty() && !is_always {
        return;
    }
    let is_strict = LazyCell::new(|| install::behaviour(scope).is_strict);
    let mut objects = std::mem::take(&mut render.objects);
    for object in &mut objects {
        if ["labels", "annotations"]
            .iter()
            .any(|key| word(&object.node, &["metadata", key, OPT_OUT]) == "disabled")
        {
            continue;
        }
        let mut substitution = Substitution {
            variables: &variables,
            inherited: &declaration.unknown,
            is_strict: &|| *is_strict,
            unknown: variables.inherited.clone(),
            unset: Vec::new(),
            failure: None,
        };
        let changed = substitution.node(&object.node, false);
        let Substitution { unknown, unset, failure, .. } = substitution;
        let before = object.node.clone();
        if let Some(node) = changed {
            object.id = renamed(&object.id, &before, &node);
            object.unknown.extend(unknown_in(&unknown, &node).cloned());
            object.node = node;
        }
        match failure {
            Some(failure) if is_always || variables.are_sure() => render.fail(failure),
            failure => render.gaps.extend(failure),
        }
        for (name, reference) in unset {
            let failure = is_strict.then(|| not_set(&name, &reference, &declaration.id));
            let is_passed_on = is_passed_on(&before, &reference);
            render.notes.unset.push(UnsetVariable {
                name,
                reference,
                object: object.id.clone(),
                is_passed_on,
                failure,
            });
        }
    }
    render.objects = objects;
    if let Some(failure) = render.notes.unset.iter().find_map(|unset| unset.failure.clone()) {
        render.fail(failure);
    }
}

fn not_set(name: &str, reference: &Text, owner: &ObjectId) -> Diagnostic {
    let owner = crate::fleet::full_name(&owner.namespace, &owner.name);
    Diagnostic::new(format!(
        "`{name}` is not set in {owner}, and Flux fails on that in strict mode, its default since \
         2.9"
    ))
    .at(reference.span())
    .with_help(format!(
        "define it in `postBuild`, give it a default with `${{{name}:=…}}`, or write \
         `$${{{name}}}` if it is not for Flux"
    ))
}

/// Whether a reference stands where a Flux Kustomization hands it to its own build.
fn is_passed_on(object: &Node, reference: &Text) -> bool {
    let spec = object.get("spec").filter(|_| Role::of(object) == Role::FluxKustomization);
    let mut built = spec.map_or(&[][..], Node::entries).iter().filter(|(key, _)| {
        key.as_str().starts_with("patches")
            || ["images", "targetNamespace", "namePrefix", "nameSuffix"].contains(&key.as_str())
    });
    reference.span().is_some_and(|span| built.any(|(_, value)| draws_on(value, &span)))
}

/// `id` after substitution, and still without the hash that a generator gave the name.
fn renamed(id: &ObjectId, before: &Node, after: &Node) -> ObjectId {
    let hash = word(before, &["metadata", "name"]).strip_prefix(&id.name).unwrap_or_default();
    let new = ObjectId::of(after);
    ObjectId { name: new.name.trim_suffix(hash).into(), ..new }
}

/// The substitution of one object.
struct Substitution<'a> {
    variables: &'a Variables,
    /// References that the parent may have replaced already.
    inherited: &'a [UnknownVariable],
    is_strict: &'a dyn Fn() -> bool,
    unknown: Vec<UnknownVariable>,
    unset: Vec<(String, Text)>,
    failure: Option<Diagnostic>,
}

impl Substitution<'_> {
    /// `None` where nothing in it is affected.
    fn node(&mut self, node: &Node, is_item: bool) -> Option<Node> {
        let mut copy = None;
        match node {
            Node::Scalar(scalar) => return self.scalar(scalar, is_item),
            Node::Seq(items) => {
                for (at, item) in items.iter().enumerate() {
                    if let Some(item) = self.node(item, true) {
                        copy.get_or_insert_with(|| node.clone()).as_seq_mut()?[at] = item;
                    }
                }
            }
            Node::Map(entries) => {
                for (at, (key, value)) in entries.iter().enumerate() {
                    if let Some(Node::Scalar(key)) = self.scalar(key, false) {
                        copy.get_or_insert_with(|| node.clone()).as_map_mut()?[at].0 =
                            Scalar::string(key.text);
                    }
                    if let Some(value) = self.node(value, false) {
                        copy.get_or_insert_with(|| node.clone()).as_map_mut()?[at].1 = value;
                    }
                }
            }
        }
        copy
    }

    fn scalar(&mut self, old: &Scalar, is_item: bool) -> Option<Node> {
        if !is_affected(&old.text) {
            return None;
        }
        self.read_again(old, is_item)
            .map_err(|error| self.failure.get_or_insert(error.at(old.text.span())))
            .ok()
    }

    fn read_again(&mut self, old: &Scalar, is_item: bool) -> Result<Node, Diagnostic> {
        let alone = Node::Scalar(old.clone());
        let written =
            emit_text(&if is_item { Node::Seq(vec![alone].into()) } else { map([("k", alone)]) })?;
        let mut used = Vec::new();
        let substituted = expand(&written, &mut |reference| {
            let value = self.value(reference);
            used.extend(value.clone());
            value
        })?;
        let broken = |why: &str| {
            Diagnostic::new(format!("with its variables put in, this is not valid YAML{why}"))
                .at(old.text.span())
                .with_help(
                    "Flux drops the quotes around `${…}`, so a value such as `*` or `a: b` must \
                     bring its own",
                )
        };
        let read = parse_one(&substituted)
            .map_err(|error| broken(error.message.trim_start_matches("this is not valid YAML")))?;
        let mut new = match (read.items(), read.entries()) {
            ([new], _) | (_, [(_, new)]) => {
                as_json(new).ok_or_else(|| broken(": JSON has no such number"))?
            }
            _ => return Err(broken("")),
        };
        if let Node::Scalar(new) = &mut new {
            if new.text == old.text && new.kind == old.kind {
                return Ok(Node::Scalar(old.clone()));
            }
            // A variable that arrives alone and whole brings its own history along.
            let whole =
                used.iter().find(|value| **value == new.text && value.parts().eq(new.text.parts()));
            new.text = whole.unwrap_or(&new.text).written(
                Writer::Substitution,
                old.text.span(),
                Some(&old.text),
            );
        }
        Ok(new)
    }

    fn value(&mut self, reference: &Reference<'_>) -> Option<Text> {
        let Reference { name, text, has_default } = reference;
        if self.inherited.iter().any(|one| one.name == *name && one.reference.span() == text.span())
        {
            return None;
        }
        match self.variables.get(name) {
            Some(Variable::Known(value)) => Some(value),
            Some(Variable::Unknown(from)) => {
                self.unknown.push(UnknownVariable {
                    name: (*name).into(),
                    reference: text.clone(),
                    from,
                });
                None
            }
            None if *has_default => Some(Text::default()),
            None => {
                self.unset.push(((*name).into(), text.clone()));
                // A strict build has failed by now, and blanks would only make more of it fail.
                (!(self.is_strict)()).then(Text::default)
            }
        }
    }
}

/// A node as it is after YAML 1.1 has been turned into JSON: `yes` is true, and `1.10` is 1.1.
fn as_json(node: &Node) -> Option<Node> {
    Some(match node {
        Node::Seq(items) => {
            items.with_items(items.iter().map(as_json).collect::<Option<_>>()?).into()
        }
        Node::Map(entries) => {
            let each = entries
                .iter()
                .map(|(key, value)| Some((Scalar::string(key.text.clone()), as_json(value)?)));
            entries.with_items(each.collect::<Option<_>>()?).into()
        }
        Node::Scalar(scalar) => {
            let spelt = match scalar.value_1_1() {
                Value::Str(_) | Value::Timestamp(_) => {
                    return Some(Scalar { kind: Kind::Str, tagged: true, ..scalar.clone() }.into());
                }
                Value::Null => "null".into(),
                Value::Bool(value) => value.to_string(),
                Value::Int(value) => value.to_string(),
                Value::Float(value) if !value.is_finite() => return None,
                Value::Float(value) if value == 0.0 || (1e-6..1e21).contains(&value.abs()) => {
                    value.to_string()
                }
                Value::Float(value) => repin_yaml::go_float(value),
            };
            Scalar::plain(Text::derived(spelt, &scalar.text)).into()
        }
    })
}
