//! `generators`, `transformers` and `validators`: runs the built-in plugins, and no other.

use repin_source::{Diagnostic, Text, Writer};
use repin_yaml::{Map, Mode, Node, Str, decode, parse};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::fields::FieldSpec;
use crate::generate::{Behavior, Generator, GeneratorOptions};
use crate::helm::HelmGlobals;
use crate::kustomization::{Metadata, Pairs};
use crate::objects::Objects;
use crate::resource::Resource;
use crate::run::{Layer, Run};
use crate::stamp::Stamp;
use crate::transform::names::{Affix, Namespace, Replicas};
use crate::transform::{labels, names};
use crate::{GapKind, OutsideError, Result, convert, finish, load, provenance};

/// A validator may set this label, and change nothing else.
const VALIDATED_BY: &str = "validated-by";

/// Unknown keys are passed over, and a number becomes a string.
fn read<T: DeserializeOwned>(config: &Node) -> Result<T> {
    decode(config, Mode::GoLenient)
}

/// The settings of the simpler plugins.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    metadata: Metadata,
    field_specs: Option<Vec<FieldSpec>>,
    prefix: Str,
    suffix: Str,
    labels: Pairs,
    annotations: Pairs,
    unset_only: bool,
    set_role_binding_subjects: Str,
    replica: Replicas,
    image_tag: Option<Node>,
    replacements: Vec<Node>,
    paths: Vec<Str>,
    patches: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IamPolicy {
    cloud: Str,
    kubernetes_service: Metadata,
    service_account: ServiceAccount,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceAccount {
    name: Str,
    project_id: Str,
}

/// The objects in an entry that is YAML itself; `None` where it is a path.
pub(crate) fn inline(entry: &Text) -> Result<Option<Vec<Node>>> {
    match load::objects_in(entry, &parse(entry)) {
        Ok(objects) => Ok(Some(objects)),
        Err(error) if entry.contains('\n') => Err(error),
        Err(_) => Ok(None),
    }
}

impl Run<'_> {
    /// The configurations of built-in plugins, inline ones first, each with its description for
    /// `buildMetadata`. Any other plugin is a gap.
    fn configs(&mut self, entries: &[Str], gap: GapKind) -> Result<Vec<(Node, Option<Node>)>> {
        let (mut layer, mut paths) = (Layer::default(), Vec::new());
        for entry in entries {
            match inline(entry)? {
                Some(nodes) => nodes.into_iter().try_for_each(|node| {
                    self.add_object(node, self.scope.file_name, &mut layer.objects)
                })?,
                None => paths.push(entry.clone()),
            }
        }
        self.add_resources(&paths, &mut layer)?;
        let mut configs = Vec::new();
        for config in layer.objects.iter() {
            if config.node.str_at(&["apiVersion"]) == Some("builtin") {
                configs.push((convert::quoted(&config.node)?, provenance::of_plugin(config)));
            } else if let Some(kind) = config.node.text_at(&["kind"]) {
                let refusal = OutsideError::Unavailable(
                    "repin runs no plugin but those that Kustomize has built in".into(),
                );
                self.or_gap::<()>(Err(refusal), gap, kind)?;
            }
        }
        Ok(configs)
    }

    pub(crate) fn run_generators(&mut self, entries: &[Str], objects: &mut Objects) -> Result<()> {
        for (config, by) in self.configs(entries, GapKind::Plugin)? {
            self.run_generator(&config, by.as_ref(), objects)
                .map_err(|error| error.at(config.span()))?;
        }
        Ok(())
    }

    fn run_generator(
        &mut self,
        config: &Node,
        by: Option<&Node>,
        objects: &mut Objects,
    ) -> Result<()> {
        match config.str_at(&["kind"]).unwrap_or_default() {
            kind @ ("ConfigMapGenerator" | "SecretGenerator") => {
                let (mut generator, Settings { metadata, .. }): (Generator, _) =
                    (read(config)?, read(config)?);
                generator.env = Str::default();
                for (own, fallback) in [
                    (&mut generator.name, metadata.name),
                    (&mut generator.namespace, metadata.namespace),
                ] {
                    if own.is_empty() {
                        *own = fallback;
                    }
                }
                self.add_generated(
                    kind.trim_end_matches("Generator"),
                    &generator,
                    &GeneratorOptions::default(),
                    config.span(),
                    by,
                    objects,
                )
            }
            "HelmChartInflationGenerator" => {
                let home = read::<HelmGlobals>(config)?.chart_home;
                self.add_chart(&read(config)?, Some(&home), config.span(), by, objects)
            }
            "IAMPolicyGenerator" => {
                let resource = Resource::new(service_account(read(config)?)?, &self.schemas);
                self.absorb(
                    resource,
                    Behavior::Create,
                    &Stamp::new(Writer::Generator, config.span()),
                    by,
                    objects,
                )
            }
            kind => Err(unknown(kind, "generator")),
        }
    }

    pub(crate) fn run_transformers(
        &mut self,
        entries: &[Str],
        objects: &mut Objects,
    ) -> Result<()> {
        for (config, by) in self.configs(entries, GapKind::Transformer)? {
            self.run_transformer(&config, objects).map_err(|error| error.at(config.span()))?;
            self.transformed(objects, by, 1)?;
        }
        Ok(())
    }

    pub(crate) fn run_validators(&mut self, entries: &[Str], objects: &mut Objects) -> Result<()> {
        for (config, _) in self.configs(entries, GapKind::Plugin)? {
            let before: Vec<_> = objects.iter().cloned().collect();
            self.run_transformer(&config, objects).map_err(|error| error.at(config.span()))?;
            let only_labels = matches!(
                config.str_at(&["kind"]),
                Some("LabelTransformer" | "AnnotationsTransformer")
            );
            let is_untouched = objects.iter().count() == before.len()
                && before
                    .iter()
                    .zip(objects.iter())
                    .all(|(before, after)| is_only_validated(before, after, only_labels));
            if !is_untouched {
                return Err(Diagnostic::new("a validator may not change objects")
                    .at(config.span())
                    .with_help("list it under `transformers`"));
            }
        }
        Ok(())
    }

    fn run_transformer(&mut self, config: &Node, objects: &mut Objects) -> Result<()> {
        let settings: Settings = read(config)?;
        let specs = settings.field_specs.as_deref().unwrap_or_default();
        let affix = |objects: &mut Objects, affix, text: &Str| match &settings.field_specs {
            Some(specs) => names::add_affix(objects, affix, text, specs),
            None => Err(Diagnostic::new("this transformer has no `fieldSpecs`")
                .with_help("add `fieldSpecs: [{path: metadata/name}]`")),
        };
        match config.str_at(&["kind"]).unwrap_or_default() {
            "AnnotationsTransformer" => labels::add(objects, &settings.annotations, specs),
            "LabelTransformer" => labels::add(objects, &settings.labels, specs),
            "PrefixTransformer" => affix(objects, Affix::Prefix, &settings.prefix),
            "SuffixTransformer" => affix(objects, Affix::Suffix, &settings.suffix),
            "PrefixSuffixTransformer" => {
                affix(objects, Affix::Prefix, &settings.prefix)?;
                affix(objects, Affix::Suffix, &settings.suffix)
            }
            "NamespaceTransformer" => {
                let subjects = &settings.set_role_binding_subjects;
                Namespace::new(&settings.metadata.namespace, specs)
                    .with(settings.unset_only, subjects)?
                    .apply(objects)
            }
            "HashTransformer" => objects.edit_all(finish::hash::add_suffix),
            "ReplicaCountTransformer" => self.set_replicas(objects, &settings.replica, specs),
            "ImageTagTransformer" => {
                let entry = settings.image_tag.unwrap_or_else(|| Map::default().into());
                self.set_images(objects, &[entry], Mode::GoLenient, specs)
            }
            "ReplacementTransformer" => {
                self.replace(objects, &settings.replacements, Mode::GoLenient)
            }
            "PatchTransformer" => self.patch(objects, config, Mode::GoLenient),
            "PatchJson6902Transformer" => self.patch_json(objects, config, read(config)?),
            "PatchStrategicMergeTransformer" => {
                self.patch_merge(objects, &settings.paths, &settings.patches)
            }
            "ValueAddTransformer" => self.add_value(objects, read(config)?),
            kind => Err(unknown(kind, "transformer")),
        }
    }
}

/// A patch counts as a change even where it writes what is there already.
fn is_only_validated(before: &Resource, after: &Resource, only_labels: bool) -> bool {
    if !only_labels {
        return before.previous_ids().count() == after.previous_ids().count()
            && before
                .node
                .as_map()
                .zip(after.node.as_map())
                .is_some_and(|(before, after)| before.is_same(after));
    }
    let mut after = after.clone();
    if after.metadata("labels").is_some_and(|labels| labels.get(VALIDATED_BY).is_some()) {
        after.restring("labels", |labels| drop(labels.take(VALIDATED_BY)));
    }
    after.node == before.node
}

fn unknown(kind: &str, role: &str) -> Diagnostic {
    Diagnostic::new(format!("Kustomize has no built-in {role} `{kind}`"))
        .with_help("check the kind, and the list that it stands in")
}

fn service_account(
    IamPolicy { cloud, kubernetes_service, service_account }: IamPolicy,
) -> Result<Node> {
    if *cloud != "gke" {
        return Err(Diagnostic::new(format!("unknown cloud `{cloud}`"))
            .at(cloud.span())
            .with_help("use gke"));
    }
    let (mut object, mut metadata, mut annotations) =
        (Map::default(), Map::default(), Map::default());
    let account =
        format!("{}@{}.iam.gserviceaccount.com", service_account.name, service_account.project_id);
    annotations.set(
        "iam.gke.io/gcp-service-account",
        Node::string(Text::derived(account, &service_account.name)),
    );
    metadata.set("annotations", annotations);
    metadata.set("name", Node::string(kubernetes_service.name.0));
    if !kubernetes_service.namespace.is_empty() {
        metadata.set("namespace", Node::string(kubernetes_service.namespace.0));
    }
    object.set("apiVersion", Node::string("v1"));
    object.set("kind", Node::string("ServiceAccount"));
    object.set("metadata", metadata);
    Ok(object.into())
}
