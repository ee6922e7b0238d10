//! Runs a kustomization's transformers, in the order that Kustomize fixes.

mod images;
pub(crate) mod labels;
pub(crate) mod names;
mod patches;
mod replacements;
mod value_add;

use repin_source::Diagnostic;
use repin_yaml::{Str, decode};

use crate::Result;
use crate::fields::Purpose;
use crate::kustomization::Kustomization;
use crate::resource::Resource;
use crate::run::{Layer, Run};
use names::{Affix, Namespace};
use patches::Patch;

impl Run<'_> {
    pub(crate) fn transform(
        &mut self,
        file: &Kustomization,
        Layer { objects, specs, .. }: &mut Layer,
    ) -> Result<()> {
        let mode = self.scope.mode;
        // Does `$work` if the kustomization has `$count` entries for the plugin `$kind`.
        macro_rules! stage {
            ($kind:literal, $count:expr, $work:expr) => {
                let count = usize::from($count);
                if count > 0 {
                    $work?;
                    self.transformed(objects, self.builtin($kind), count)?;
                }
            };
        }
        let merges = &file.patches_strategic_merge;
        stage!(
            "PatchStrategicMergeTransformer",
            !merges.is_empty(),
            self.patch_merge(objects, merges, &Str::default())
        );
        // A patch can wipe out the record of those before it.
        for some in
            file.patches.chunks(if self.provenance.transformations { 1 } else { usize::MAX })
        {
            stage!(
                "PatchTransformer",
                some.len(),
                some.iter().try_for_each(|entry| self.patch(objects, entry, mode))
            );
        }
        stage!(
            "NamespaceTransformer",
            !file.namespace.is_empty(),
            Namespace::new(&file.namespace, specs.get(&Purpose::Namespace)).apply(objects)
        );
        stage!(
            "PrefixTransformer",
            !file.name_prefix.is_empty(),
            names::add_affix(
                objects,
                Affix::Prefix,
                &file.name_prefix,
                specs.get(&Purpose::Prefix)
            )
        );
        stage!(
            "SuffixTransformer",
            !file.name_suffix.is_empty(),
            names::add_affix(
                objects,
                Affix::Suffix,
                &file.name_suffix,
                specs.get(&Purpose::Suffix)
            )
        );
        let has_labels = !(file.labels.is_empty() && file.common_labels.is_empty());
        stage!(
            "LabelTransformer",
            file.labels.len() + usize::from(has_labels),
            labels::add_all(objects, file, specs)
        );
        let annotations = &file.common_annotations;
        stage!(
            "AnnotationsTransformer",
            !annotations.is_empty(),
            labels::add(objects, annotations, specs.get(&Purpose::Annotations))
        );
        let patch_json =
            |entry| self.patch_json(objects, entry, decode::<Patch>(entry, mode)?.into());
        stage!(
            "PatchJson6902Transformer",
            file.patches_json6902.len(),
            file.patches_json6902.iter().try_for_each(patch_json)
        );
        let set_replicas = |entry| self.set_replicas(objects, entry, specs.get(&Purpose::Replicas));
        stage!(
            "ReplicaCountTransformer",
            file.replicas.len(),
            file.replicas.iter().try_for_each(set_replicas)
        );
        stage!(
            "ImageTagTransformer",
            file.images.len(),
            self.set_images(objects, &file.images, mode, specs.get(&Purpose::Images))
        );
        stage!(
            "ReplacementTransformer",
            !file.replacements.is_empty(),
            self.replace(objects, &file.replacements, mode)
        );
        self.run_transformers(&file.transformers, objects)?;
        self.run_validators(&file.validators, objects)
    }
}

/// Says which object an error is about.
pub(crate) fn in_object(error: Diagnostic, resource: &Resource) -> Diagnostic {
    error.with_related(resource.span(), format!("in {}", resource.id()))
}
