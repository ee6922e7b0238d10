//! Adds labels and annotations.

use repin_source::{Text, Writer};
use repin_yaml::{Node, Scalar};
use serde::Deserialize;

use super::in_object;
use crate::cursor::{Cursor, Shape};
use crate::fields::{self, FieldSpec, Purpose, Specs};
use crate::kustomization::{Kustomization, Pairs};
use crate::objects::Objects;
use crate::resource::{Resource, Type};
use crate::stamp::Stamp;
use crate::{Result, convert};

/// An entry of `labels`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Labels {
    pairs: Pairs,
    include_selectors: bool,
    include_templates: bool,
    fields: Vec<FieldSpec>,
}

pub(super) fn add_all(
    objects: &mut Objects,
    kustomization: &Kustomization,
    specs: &Specs,
) -> Result<()> {
    for entry in &kustomization.labels {
        let own = [FieldSpec::creating("metadata/labels")];
        let more = match (entry.include_selectors, entry.include_templates) {
            (true, _) => [specs.get(&Purpose::CommonLabels), &[]],
            (false, true) => [specs.get(&Purpose::TemplateLabels), &own],
            (false, false) => [&own[..], &[]],
        };
        let mut all = entry.fields.clone();
        for more in [specs.get(&Purpose::Labels)].into_iter().chain(more) {
            fields::extend(&mut all, more)
                .map_err(|error| error.at(entry.pairs.keys().find_map(|key| key.span())))?;
        }
        add(objects, &entry.pairs, &all)?;
    }
    add(objects, &kustomization.common_labels, specs.get(&Purpose::CommonLabels))
}

pub(crate) fn add(objects: &mut Objects, pairs: &Pairs, specs: &[FieldSpec]) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    let pairs: Vec<_> = pairs.iter().map(|(key, value)| Pair::new(key, value)).collect();
    objects.edit_all(|resource| {
        add_to(resource, &pairs, specs).map_err(|error| in_object(error, resource))
    })
}

struct Pair {
    key: Scalar,
    value: Text,
    stamp: Stamp,
    /// The value for each place where it replaces nothing.
    added: Text,
}

impl Pair {
    fn new(key: &Text, value: &Text) -> Self {
        let stamp = Stamp::new(Writer::Transformer, key.span());
        Self {
            key: Scalar::plain(key.clone()),
            value: value.clone(),
            added: stamp.text(value, None),
            stamp,
        }
    }
}

fn add_to(resource: &mut Resource, pairs: &[Pair], specs: &[FieldSpec]) -> Result<()> {
    let (mut times_added, mut has_overwritten) = (vec![0; pairs.len()], false);
    let specs = fields::matching(specs, Type::of(&resource.node));
    let mut root = Cursor::new(&mut resource.node);
    for spec in specs {
        spec.visit(&mut root, Some(Shape::Map), &mut |field| {
            // What Kustomize adds to a null is lost, except here, where it reads the entries back.
            if field.node().is_null() && *spec.path == "metadata/annotations" {
                field.set(Shape::Map.empty());
            }
            for (pair, times) in pairs.iter().zip(&mut times_added) {
                match (field.find(pair.key.as_str())?, field.node_mut()) {
                    (Some(index), Node::Map(map)) => {
                        let old = &mut map[index].1;
                        *old = pair.stamp.scalar(&Scalar::string(pair.value.clone()), old).into();
                        has_overwritten = true;
                    }
                    (None, Node::Map(map)) => {
                        map.push((pair.key.clone(), convert::new_string(pair.added.clone())));
                        *times += 1;
                    }
                    _ => {}
                }
            }
            Ok(())
        })?;
    }
    let twins = pairs.iter().zip(times_added).filter(|(_, times)| *times > 1);
    resource.twins.extend(twins.map(|(pair, _)| pair.added.clone()));
    if has_overwritten {
        resource.settle_twins();
    }
    Ok(())
}
