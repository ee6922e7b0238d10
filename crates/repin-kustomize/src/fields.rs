//! Field specs: the tables that say where each transformer writes.

mod crds;
mod defaults;

use std::sync::Arc;

use repin_source::Diagnostic;
use repin_yaml::{Mode, Node, Str, decode};
use serde::Deserialize;

use crate::Result;
use crate::cursor::{Cursor, Shape, expected};
use crate::finish::order::type_key;
use crate::resource::Type;

/// A path into objects of some type.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FieldSpec {
    group: String,
    version: String,
    pub(crate) kind: String,
    pub(crate) path: Str,
    create: bool,
}

impl FieldSpec {
    /// For objects of any type.
    pub(crate) fn creating(path: &str) -> Self {
        Self { path: Str(path.into()), create: true, ..Self::default() }
    }

    pub(crate) fn of(&self) -> Type<'_> {
        Type { group: &self.group, version: &self.version, kind: &self.kind }
    }

    /// Runs `work` at each field that the path leads to; lists on the way fan out. A missing field is
    /// made, as `leaf`, if the spec says so and the transformer has one.
    pub(crate) fn visit(&self, root: &mut Cursor, leaf: Option<Shape>, work: Work) -> Result<()> {
        let path = self.path.trim_prefix('/');
        walk(root, Some(path), leaf.filter(|_| self.create), work).map_err(|mut error| {
            error.message = format!("{}, on the way along `{}`", error.message, self.path);
            error.at(self.path.span())
        })
    }
}

type Work<'a> = &'a mut dyn FnMut(&mut Cursor) -> Result<()>;

/// The specs for an object's type.
pub(crate) fn matching<'a>(specs: &'a [FieldSpec], of: Type) -> Vec<&'a FieldSpec> {
    specs.iter().filter(|spec| spec.of().selects(of)).collect()
}

/// Runs `work` at a scalar field, which is made if it is missing.
pub(crate) fn create_at(at: &mut Cursor, path: &str, work: Work) -> Result<()> {
    walk(at, Some(path), Some(Shape::Scalar), work)
}

fn walk(at: &mut Cursor, path: Option<&str>, leaf: Option<Shape>, work: Work) -> Result<()> {
    let Some(path) = path else { return work(at) };
    let map = match at.node() {
        Node::Map(map) => map,
        Node::Seq(_) => return at.each_item(|item| walk(item, Some(path), leaf, work)),
        node if node.is_null() => return Ok(()),
        node => return Err(expected("a map or a list", node)),
    };
    let (step, rest) = crate::path::first_step(path, '/');
    let (key, is_list) = step.strip_suffix("[]").map_or((&*step, false), |key| (key, true));
    if key.starts_with(|first: char| !first.is_ascii_alphabetic()) && crate::path::is_list_step(key)
        || key.is_empty()
    {
        return Err(Diagnostic::new(format!("a field spec cannot have the step `{key}`"))
            .with_help("name keys only; each list on the way is entered by itself"));
    }
    let wanted = if is_list {
        Some(Shape::Seq)
    } else {
        leaf.map(|leaf| if rest.is_some() { Shape::Map } else { leaf })
    };
    let index = match (map.position(key), wanted) {
        (None, Some(shape)) if !is_list => at.push(key, shape.empty()),
        (index, _) => index,
    };
    let Some(index) = index else { return Ok(()) };
    at.within(index, |field| {
        if let Some(shape @ (Shape::Seq | Shape::Map)) = wanted
            && field.node().is_null()
        {
            field.set(shape.empty());
        }
        walk(field, rest, leaf, work)
    })
}

/// What a list of specs is for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Purpose {
    Prefix,
    Suffix,
    Namespace,
    CommonLabels,
    Labels,
    TemplateLabels,
    Annotations,
    Vars,
    Images,
    Replicas,
    /// Fields that name an object of this group, version and kind.
    Reference([String; 3]),
}

/// The specs in force. Most builds have only the defaults, which then cost nothing to hand up.
#[derive(Clone, Default)]
pub(crate) struct Specs {
    has_defaults: bool,
    /// Each list here stands in place of the default one.
    own: Vec<(Purpose, Arc<[FieldSpec]>)>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Configuration {
    name_prefix: Vec<FieldSpec>,
    name_suffix: Vec<FieldSpec>,
    namespace: Vec<FieldSpec>,
    common_labels: Vec<FieldSpec>,
    labels: Vec<FieldSpec>,
    template_labels: Vec<FieldSpec>,
    common_annotations: Vec<FieldSpec>,
    name_reference: Vec<NameReference>,
    var_reference: Vec<FieldSpec>,
    images: Vec<FieldSpec>,
    replicas: Vec<FieldSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct NameReference {
    group: Str,
    version: Str,
    kind: Str,
    field_specs: Vec<FieldSpec>,
}

impl Specs {
    pub(crate) fn defaults() -> Self {
        Self { has_defaults: true, own: Vec::new() }
    }

    /// A file under `configurations`.
    pub(crate) fn configured(file: &Node) -> Result<Self> {
        let file: Configuration = decode(file, Mode::Go)?;
        let lists = [
            (Purpose::Prefix, file.name_prefix),
            (Purpose::Suffix, file.name_suffix),
            (Purpose::Namespace, file.namespace),
            (Purpose::CommonLabels, file.common_labels),
            (Purpose::Labels, file.labels),
            (Purpose::TemplateLabels, file.template_labels),
            (Purpose::Annotations, file.common_annotations),
            (Purpose::Vars, file.var_reference),
            (Purpose::Images, file.images),
            (Purpose::Replicas, file.replicas),
        ];
        let mut specs = Self::default();
        for (purpose, mut list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
            list.sort_by_cached_key(|spec| type_key(spec.of()));
            specs.own.push((purpose, list.into()));
        }
        for NameReference { group, version, kind, field_specs } in file.name_reference {
            specs.add(
                Purpose::Reference([group, version, kind].map(|part| part.to_string())),
                &field_specs,
            )?;
        }
        Ok(specs)
    }

    pub(crate) fn get(&self, purpose: &Purpose) -> &[FieldSpec] {
        match self.own.iter().find(|(own, _)| own == purpose) {
            Some((_, list)) => list,
            None if self.has_defaults => defaults::of(purpose),
            None => &[],
        }
    }

    /// Each type that can be referred to, with the fields that do so, in the order of their repair.
    pub(crate) fn references(&self) -> Vec<(Type<'_>, &[FieldSpec])> {
        let own = self.own.iter().map(|(purpose, specs)| (purpose, &specs[..]));
        let mut all: Vec<_> = (own.chain(defaults::references().filter(|_| self.has_defaults)))
            .filter_map(|(purpose, specs)| match purpose {
                Purpose::Reference([group, version, kind]) => {
                    Some((Type { group, version, kind }, specs))
                }
                _ => None,
            })
            .collect();
        all.sort_by_cached_key(|(of, _)| type_key(*of));
        all.dedup_by_key(|(of, _)| *of);
        all
    }

    fn add(&mut self, purpose: Purpose, more: &[FieldSpec]) -> Result<()> {
        let (mut list, is_reference) =
            (self.get(&purpose).to_vec(), matches!(purpose, Purpose::Reference(_)));
        if is_reference && list.is_empty() {
            list = more.to_vec();
        } else {
            extend(&mut list, more)?;
        }
        if !is_reference {
            list.sort_by_cached_key(|spec| type_key(spec.of()));
        }
        self.own.retain(|(own, _)| *own != purpose);
        self.own.push((purpose, list.into()));
        Ok(())
    }

    pub(crate) fn merge(&mut self, other: &Self) -> Result<()> {
        let mut purposes: Vec<_> = other.own.iter().map(|(purpose, _)| purpose.clone()).collect();
        for (purpose, _) in self.own.iter().filter(|_| other.has_defaults) {
            if !purposes.contains(purpose) {
                purposes.push(purpose.clone());
            }
        }
        for purpose in purposes {
            let more = other.get(&purpose);
            self.add(purpose, more)?;
        }
        self.has_defaults |= other.has_defaults;
        Ok(())
    }
}

/// Adds specs. One is passed over if it covers the type of an earlier one with its path.
pub(crate) fn extend(list: &mut Vec<FieldSpec>, more: &[FieldSpec]) -> Result<()> {
    for spec in more {
        match list.iter().find(|old| old.path == spec.path && spec.of().selects(old.of())) {
            None => list.push(spec.clone()),
            Some(old) if old.create == spec.create => {}
            Some(_) => {
                return Err(Diagnostic::new(format!(
                    "two field specs for `{}` disagree on `create`",
                    spec.path
                ))
                .at(spec.path.span())
                .with_help(
                    "give both the same `create`, or leave out the one that Kustomize has built in",
                ));
            }
        }
    }
    Ok(())
}
