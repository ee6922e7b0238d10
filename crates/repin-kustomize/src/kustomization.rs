//! The kustomization file: finding it, reading it, and the paths that it names.

use std::collections::BTreeMap;

use repin_source::{Diagnostic, Text, Tree, TreePath};
use repin_yaml::{Mode, Node, Str, decode};
use serde::Deserialize;

use crate::Result;
use crate::finish::order::SortOptions;
use crate::generate::{self, Generator, GeneratorOptions};
use crate::helm::{HelmGlobals, OldHelmChart};
use crate::remote::{GitAddress, is_web};
use crate::transform::labels::Labels;
use crate::transform::names::Replicas;

/// The names that a kustomization file can have.
pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// A folder's kustomization file. It is an error if there are several.
pub fn kustomization_file(tree: &Tree, folder: &TreePath) -> Result<Option<TreePath>> {
    let mut found =
        FILE_NAMES.iter().map(|name| folder.child(name)).filter(|path| tree.is_file(path));
    match (found.next(), found.next()) {
        (Some(one), Some(other)) => Err(Diagnostic::new(format!("both {one} and {other} exist"))
            .at(tree.read(&other).ok().map(|file| file.span(0..0)))
            .with_help("a folder has one kustomization; remove the other")),
        (only, _) => Ok(only),
    }
}

pub(crate) type Pairs = BTreeMap<Str, Str>;

/// Entries whose place is needed stay nodes, and are decoded where they are used.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Kustomization {
    api_version: Str,
    kind: Str,
    metadata: Metadata,
    pub(crate) openapi: Pairs,
    pub(crate) resources: Vec<Str>,
    bases: Vec<Str>,
    pub(crate) components: Vec<Str>,
    pub(crate) crds: Vec<Str>,
    pub(crate) configurations: Vec<Str>,
    pub(crate) config_map_generator: Vec<Node>,
    pub(crate) secret_generator: Vec<Node>,
    pub(crate) generator_options: GeneratorOptions,
    pub(crate) helm_globals: Option<HelmGlobals>,
    pub(crate) helm_charts: Vec<Node>,
    pub(crate) helm_chart_inflation_generator: Vec<OldHelmChart>,
    pub(crate) generators: Vec<Str>,
    pub(crate) patches_strategic_merge: Vec<Str>,
    pub(crate) patches: Vec<Node>,
    pub(crate) namespace: Str,
    pub(crate) name_prefix: Str,
    pub(crate) name_suffix: Str,
    pub(crate) labels: Vec<Labels>,
    pub(crate) common_labels: Pairs,
    pub(crate) common_annotations: Pairs,
    pub(crate) patches_json6902: Vec<Node>,
    pub(crate) replicas: Vec<Replicas>,
    pub(crate) images: Vec<Node>,
    image_tags: Vec<Node>,
    pub(crate) replacements: Vec<Node>,
    pub(crate) transformers: Vec<Str>,
    pub(crate) validators: Vec<Str>,
    pub(crate) vars: Vec<crate::finish::vars::Var>,
    pub(crate) sort_options: Option<SortOptions>,
    pub(crate) build_metadata: Vec<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Metadata {
    pub(crate) name: Str,
    pub(crate) namespace: Str,
    labels: Pairs,
    annotations: Pairs,
}

impl Kustomization {
    pub(crate) fn read(node: &Node, mode: Mode) -> Result<Self> {
        let mut this: Self = decode(node, mode)?;
        this.resources.append(&mut this.bases);
        this.images.append(&mut this.image_tags);
        if node.entries().iter().all(|(key, value)| counts_for_nothing(key.as_str(), value)) {
            return Err(Diagnostic::new("this kustomization is empty")
                .at(node.span())
                .with_help("add `resources: []` if it is meant to build nothing"));
        }
        let version = match this.kind.as_str() {
            "" | "Kustomization" => "kustomize.config.k8s.io/v1beta1",
            "Component" => "kustomize.config.k8s.io/v1alpha1",
            kind => {
                return Err(Diagnostic::new(format!(
                    "a kustomization cannot be of the kind `{kind}`"
                ))
                .at(this.kind.span())
                .with_help("use Kustomization or Component"));
            }
        };
        if !this.api_version.is_empty() && *this.api_version != version {
            return Err(Diagnostic::new(format!(
                "`{}` does not go with this file's kind",
                this.api_version
            ))
            .at(this.api_version.span())
            .with_help(format!("change it to {version}")));
        }
        Ok(this)
    }

    pub(crate) fn is_component(&self) -> bool {
        *self.kind == "Component"
    }
}

fn counts_for_nothing(key: &str, value: &Node) -> bool {
    let is_among = |keys: &[&str]| keys.iter().any(|known| known.eq_ignore_ascii_case(key));
    value.is_null()
        || value.as_str() == Some("")
        || is_among(&["apiVersion", "kind"])
        || is_among(&["bases", "imageTags", "helmChartInflationGenerator"])
            && value.items().is_empty()
}

/// A local path that a kustomization names. It may not exist.
#[derive(Clone, Debug)]
pub struct Named {
    pub path: TreePath,
    /// As it is written.
    pub text: Text,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A file or folder under `resources` or `bases`.
    Resource,
    Component,
    /// Under a generator's `envs`.
    EnvFile,
    /// Under a generator's `files`.
    GeneratorFile,
    Patch,
}

/// What the kustomization of `folder` names, without building it. Parts that are malformed name nothing.
pub fn named_paths(folder: &TreePath, kustomization: &Node) -> Vec<Named> {
    let list = |name: &'static str| {
        let spellings =
            kustomization.entries().iter().filter(|(key, _)| key.text.eq_ignore_ascii_case(name));
        spellings.max_by_key(|(key, _)| &key.text).map_or(&[][..], |(_, list)| list.items())
    };
    let mut named = Vec::new();
    for (name, role) in
        [("resources", Role::Resource), ("bases", Role::Resource), ("components", Role::Component)]
    {
        let local = list(name)
            .iter()
            .filter_map(Node::as_text)
            .filter(|text| GitAddress::parse(text).is_none());
        named.extend(local.map(|text| (text.clone(), role)));
    }
    let patches =
        ["patches", "patchesStrategicMerge", "patchesJson6902"].into_iter().flat_map(list);
    let paths = patches.filter_map(|patch| patch.get("path").unwrap_or(patch).as_text());
    named.extend(paths.filter(|path| !path.contains('\n')).map(|path| (path.clone(), Role::Patch)));
    let generators = list("configMapGenerator").iter().chain(list("secretGenerator"));
    for generator in generators.filter_map(|node| decode::<Generator>(node, Mode::GoLenient).ok()) {
        named.extend(generator.env_files().map(|text| (text.clone(), Role::EnvFile)));
        let files = generator.files.iter().filter_map(|source| generate::file_source(source).ok());
        named.extend(files.map(|(_, path)| (path, Role::GeneratorFile)));
    }
    let local = named.into_iter().filter(|(text, _)| !is_web(text) && !text.starts_with('/'));
    local.filter_map(|(text, role)| Some(Named { path: folder.join(&text)?, text, role })).collect()
}
