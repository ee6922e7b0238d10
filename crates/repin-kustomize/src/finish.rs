//! What is done once, at the top: name hashes, references, vars, order, and the last checks.

pub(crate) mod hash;
pub(crate) mod order;
mod references;
pub(crate) mod vars;

use repin_source::Text;
use repin_yaml::{Str, check_json};

use crate::fields::FieldSpec;
use crate::kustomization::{Kustomization, Pairs};
use crate::objects::{Objects, each};
use crate::provenance::{ORIGIN, Provenance, TRANSFORMATIONS};
use crate::resource::Resource;
use crate::run::{Layer, Run};
use crate::transform::{in_object, labels};
use crate::{Object, ObjectId, Result, load};

/// The version whose output this is.
const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "kustomize-v5.8.1");

impl Run<'_> {
    pub(crate) fn finish(
        &self,
        kustomization: &Kustomization,
        Layer { mut objects, specs, vars }: Layer,
    ) -> Result<Vec<Object>> {
        objects.edit_all(hash::add_suffix)?;
        let mut resources = objects.into_vec();
        references::repair(&mut resources, &specs)?;
        self.expand_vars(&mut resources, &vars, &specs)?;
        each(&mut resources, |resource| load::check_identity(&resource.node))?;
        resources.retain(|resource| {
            resource
                .annotation("config.kubernetes.io/local-config")
                .is_none_or(|value| *value == "false")
        });
        order::sort(&mut resources, kustomization.sort_options.as_ref(), self.options().order)?;
        let mut objects = Objects::from(resources);
        objects.check_unique()?;
        if self.provenance.managed_by || self.options().managed_by_label {
            let label =
                Pairs::from([(Str(Text::from(MANAGED_BY.0)), Str(Text::from(MANAGED_BY.1)))]);
            labels::add(&mut objects, &label, &[FieldSpec::creating("metadata/labels")])?;
        }
        let (mut resources, provenance) = (objects.into_vec(), self.provenance);
        each(&mut resources, |resource| {
            tidy(resource, provenance).map_err(|error| in_object(error, resource))
        })?;
        Ok(resources.into_iter().map(object).collect())
    }
}

/// Takes off the annotations that are only for the build, and checks that the object can be printed.
fn tidy(resource: &mut Resource, provenance: Provenance) -> Result<()> {
    let is_dropped = |key: &str| match key.strip_prefix("internal.config.kubernetes.io/") {
        Some(name) => INTERNAL.contains(&name),
        None if key == ORIGIN => !provenance.origins,
        None if key == TRANSFORMATIONS => !provenance.transformations,
        None => matches!(
            key,
            "config.kubernetes.io/path" | "config.kubernetes.io/index" | "config.k8s.io/id"
        ),
    };
    if resource.metadata("annotations").is_some() {
        resource.restring("annotations", |annotations| {
            annotations.retain(|(key, _)| !is_dropped(key.as_str()))
        });
    }
    if resource.node.get("metadata").is_none() {
        resource.metadata_mut();
    }
    check_json(&resource.node)
}

const INTERNAL: [&str; 16] = [
    "previousNames",
    "previousKinds",
    "previousNamespaces",
    "prefixes",
    "suffixes",
    "allowNameChange",
    "allowKindChange",
    "refBy",
    "generatorBehavior",
    "needsHashSuffix",
    "helm-generated",
    "path",
    "index",
    "seqindent",
    "id",
    "annotations-migration-resource-id",
];

fn object(resource: Resource) -> Object {
    let mut id = ObjectId::of(&resource.node);
    if let Some(name) = resource.notes().and_then(|notes| notes.unhashed.as_ref()) {
        id.name = name.to_string();
    }
    Object { id, node: resource.node, chart: resource.chart }
}
