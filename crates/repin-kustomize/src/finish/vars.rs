//! `vars`: `$(NAME)` in certain fields becomes a field of some object, as that stands at the very end.

use std::collections::BTreeMap;

use repin_source::{Diagnostic, Text, Writer};
use repin_yaml::{Kind, Node, Scalar, Str, Style, Value, go_float};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::cursor::{Cursor, expected};
use crate::fields::{self, Purpose, Specs};
use crate::objects::each;
use crate::resource::{Resource, Type};
use crate::run::{Layer, Run};
use crate::stamp::{Stamp, join};
use crate::transform::in_object;
use crate::{Result, path};

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Var {
    name: Str,
    objref: ObjectReference,
    fieldref: FieldReference,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ObjectReference {
    api_version: Str,
    group: Str,
    version: Str,
    kind: Str,
    name: Str,
    namespace: Str,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct FieldReference {
    field_path: Str,
}

impl Var {
    /// Ties the var to its object, which may be renamed later.
    pub(crate) fn register(&self, layer: &mut Layer) -> Result<()> {
        let ObjectReference { api_version, group, version, kind, name, namespace } = &self.objref;
        let (group, version) = match api_version.split_once('/') {
            Some(both) => both,
            None => (
                group.as_str(),
                if api_version.is_empty() { version } else { api_version }.as_str(),
            ),
        };
        let namespace = Some(namespace.as_str()).filter(|namespace| !namespace.is_empty());
        let found =
            layer.objects.named(Some(name), namespace, |id| id.of == Type { group, version, kind });
        if let Some(position) =
            layer.objects.only(&found, "this var").map_err(|error| error.at(self.name.span()))?
        {
            layer.objects.edit(position, |resource| resource.vars.push(self.name.0.clone()));
        }
        self.add_to(&mut layer.vars)
    }

    pub(crate) fn add_to(&self, vars: &mut BTreeMap<Text, Self>) -> Result<()> {
        let Some(first) = vars.insert(self.name.0.clone(), self.clone()) else { return Ok(()) };
        Err(Diagnostic::new(format!("the var `{}` is declared twice", self.name))
            .at(self.name.span())
            .with_related(first.name.span(), "first declared here")
            .with_help("names are global; rename one, or use `replacements`"))
    }

    /// `None` for a map or a list, which is never put in.
    fn value(&self, resource: &Resource) -> Result<Option<Scalar>> {
        let written = &self.fieldref.field_path;
        let mut steps = Vec::new();
        for step in path::split_dotted(if written.is_empty() { "metadata.name" } else { written }) {
            // `ports[0]` is two steps.
            match step
                .strip_suffix(']')
                .and_then(|rest| rest.rsplit_once('['))
                .filter(|(_, index)| index.parse::<usize>().is_ok())
            {
                Some((key, index)) => steps.extend([key, index].map(String::from)),
                None => steps.push(step),
            }
        }
        let wrong = |what: &str| {
            in_object(
                Diagnostic::new(format!("the var's object has no {what} at `{written}`"))
                    .at(written.span()),
                resource,
            )
        };
        let field = path::read(&resource.node, &steps)?.ok_or_else(|| wrong("field"))?;
        let Node::Scalar(field) = field else { return Ok(None) };
        let typed = |value: String| Ok(Some(Scalar::plain(Text::derived(value, &field.text))));
        match (field.kind, field.value()) {
            (Kind::Int, _) => {
                typed(field.text.parse::<i64>().map_err(|_| wrong("decimal number"))?.to_string())
            }
            (Kind::Float, _) => {
                typed(go_float(field.text.parse().map_err(|_| wrong("decimal number"))?))
            }
            (_, Value::Bool(value)) => typed(value.to_string()),
            _ => Ok(Some(Scalar::string(field.text))),
        }
    }
}

struct Values<'a>(FxHashMap<&'a str, (Scalar, Stamp)>);

impl Run<'_> {
    pub(super) fn expand_vars(
        &self,
        resources: &mut [Resource],
        vars: &BTreeMap<Text, Var>,
        specs: &Specs,
    ) -> Result<()> {
        if vars.is_empty() {
            return Ok(());
        }
        let owners: FxHashMap<_, _> = resources
            .iter()
            .rev()
            .flat_map(|resource| resource.vars.iter().map(move |name| (name, resource)))
            .collect();
        let mut values = Values(FxHashMap::default());
        for (name, var) in vars {
            match owners.get(name) {
                Some(resource) => {
                    values.0.extend(var.value(resource)?.map(|value| {
                        (name.as_str(), (value, Stamp::new(Writer::Var, name.span())))
                    }))
                }
                None => self.lacking(
                    Diagnostic::new(format!("the object of the var `{name}` is not in this build"))
                        .at(name.span())
                        .with_help("check the `apiVersion`, `kind` and `name` under `objref`"),
                )?,
            }
        }
        let specs = specs.get(&Purpose::Vars);
        each(resources, |resource| {
            for spec in fields::matching(specs, Type::of(&resource.node)) {
                let mut has_changed = false;
                let visited =
                    spec.visit(&mut Cursor::new(&mut resource.node), None, &mut |field| {
                        has_changed |= values.expand_field(field)?;
                        Ok(())
                    });
                visited.map_err(|error| in_object(error, resource))?;
                if has_changed {
                    resource.settle_twins();
                }
            }
            Ok(())
        })
    }
}

impl Values<'_> {
    /// Expands a string, or the strings of a map or a list, and says whether any changed.
    fn expand_field(&self, field: &mut Cursor) -> Result<bool> {
        let node = field.node();
        if let Some(other) = node
            .items()
            .iter()
            .find(|item| item.as_scalar().is_none_or(|item| item.kind != Kind::Str))
        {
            return Err(expected("text", other)
                .with_help("quote it; a build with `vars` takes only text here"));
        }
        let expand = |at: &mut Cursor| {
            let new = at
                .node()
                .as_scalar()
                .filter(|old| old.kind == Kind::Str)
                .and_then(|old| self.expand(old));
            new.map(|new| at.set(new)).is_some()
        };
        let count = node.items().len() + node.entries().len();
        Ok((0..count)
            .fold(expand(field), |has_changed, index| field.within(index, expand) | has_changed))
    }

    fn expand(&self, old: &Scalar) -> Option<Scalar> {
        if old.style != Style::Folded && !old.text.contains('$') {
            return None;
        }
        let (text, mut new, mut stamp) = (&old.text, Vec::new(), None);
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once('$') {
            let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
            new.push(text.sub(before));
            let kept = match reference.map(|(name, after)| (self.0.get(name), after)) {
                Some((Some((value, by)), after))
                    if rest.len() == text.len() && before.is_empty() && after.is_empty() =>
                {
                    return Some(Scalar { text: text_of(by, &value.text, text), ..value.clone() });
                }
                Some((Some((value, by)), after)) => {
                    new.push(value.text.clone());
                    (stamp, rest) = (Some(by), after);
                    continue;
                }
                Some((None, after)) => rest.len() - after.len(),
                None => before.len() + 1,
            };
            new.push(text.sub(&rest[before.len()..kept]));
            // `$$` stands for one dollar sign.
            rest = &rest[kept + usize::from(after.starts_with('$'))..];
        }
        new.push(text.sub(rest));
        let new = join(&new);
        let new = match stamp {
            Some(by) => text_of(by, &new, text),
            None if new.as_str() != text.as_str() => new.written(Writer::Var, None, Some(text)),
            // Kustomize drops the style of each string that it looks at, and only a folded one shows that.
            None if old.style == Style::Folded => text.clone(),
            None => return None,
        };
        Some(Scalar::string(new))
    }
}

fn text_of(by: &Stamp, new: &Text, old: &Text) -> Text {
    new.written(by.writer, by.at.clone(), Some(old))
}
