//! One source of an Application, with the override files in Git merged over it.

use std::collections::BTreeMap;

use repin_source::{Diagnostic, Reads, Text, Tree, TreePath};
use repin_yaml::{Mode, Node, ParseCache, Scalar, Str, decode};
use serde::Deserialize;

use crate::role::word;

/// The override file that every Application of a folder reads.
pub const SHARED_FILE: &str = ".argocd-source.yaml";

/// Where a source's files are. No override file can change this.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    #[serde(rename = "repoURL")]
    pub url: Str,
    pub target_revision: Str,
    pub path: Str,
    pub chart: Str,
    #[serde(rename = "ref")]
    pub reference: Str,
}

/// How a source is rendered. Each block that is present names a tool.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Parameters {
    pub kustomize: Option<KustomizeBlock>,
    pub helm: Option<HelmBlock>,
    pub directory: Option<DirectoryBlock>,
    pub plugin: Option<Node>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KustomizeBlock {
    pub name_prefix: Str,
    pub name_suffix: Str,
    pub images: Vec<Str>,
    pub replicas: Vec<Replicas>,
    pub common_labels: BTreeMap<Str, Str>,
    pub force_common_labels: bool,
    pub label_without_selector: bool,
    pub label_include_templates: bool,
    pub common_annotations: BTreeMap<Str, Str>,
    pub force_common_annotations: bool,
    pub common_annotations_envsubst: bool,
    pub namespace: Str,
    pub patches: Vec<Node>,
    pub components: Vec<Str>,
    pub ignore_missing_components: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Replicas {
    pub name: Str,
    pub count: Node,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmBlock {
    pub value_files: Vec<Str>,
    pub ignore_missing_value_files: bool,
    pub values: Str,
    pub values_object: Option<Node>,
    pub parameters: Vec<HelmParameter>,
    pub file_parameters: Vec<FileParameter>,
    pub release_name: Str,
    pub namespace: Str,
    pub skip_crds: bool,
    pub skip_tests: bool,
    pub skip_schema_validation: bool,
    pub kube_version: Str,
    pub api_versions: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmParameter {
    pub name: Str,
    pub value: Str,
    pub force_string: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct FileParameter {
    pub name: Str,
    pub path: Str,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DirectoryBlock {
    pub recurse: bool,
    pub include: Str,
    pub exclude: Str,
    pub disable_extension_filter: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceType {
    Kustomize,
    Helm,
    Directory,
    Plugin,
}

/// What says how a source is rendered: the Application's own entry, then each override file.
#[derive(Clone, Debug)]
pub struct Layers(pub Vec<Node>);

/// The sources of an Application, as written.
pub fn sources(application: &Node) -> &[Node] {
    let at = |keys: &[&str]| application.at(keys).filter(|node| !node.is_null());
    match (at(&["spec", "sourceHydrator", "drySource"]), at(&["spec", "sources"])) {
        (Some(dry), _) => std::slice::from_ref(dry),
        (None, Some(several)) if !several.items().is_empty() => several.items(),
        _ => at(&["spec", "source"]).map_or(&[], std::slice::from_ref),
    }
}

/// Argo CD's own namespace, which only the status of a live Application tells.
fn home(application: &Node) -> Option<&str> {
    application.str_at(&["status", "controllerNamespace"])
}

/// The name by which Argo CD knows an Application. In Git, a namespace that is named after Argo CD is
/// taken to be its own.
pub fn instance_name(application: &Node) -> String {
    let [namespace, name] = ["namespace", "name"].map(|key| word(application, &["metadata", key]));
    let guess =
        || namespace.is_empty() || namespace.contains("argo") || namespace.ends_with("gitops");
    let is_home = home(application).map_or_else(guess, |home| home == namespace);
    if is_home { name.to_owned() } else { format!("{namespace}_{name}") }
}

/// The override file of one Application. Where its name is a guess, one that is there beats that.
pub fn own_file(tree: &Tree, folder: &TreePath, application: &Node) -> TreePath {
    let [namespace, name] = ["namespace", "name"].map(|key| word(application, &["metadata", key]));
    let named = |instance: &str| folder.child(&format!(".argocd-source-{instance}.yaml"));
    [named(&format!("{namespace}_{name}")), named(name)]
        .into_iter()
        .find(|path| home(application).is_none() && tree.is_file(path))
        .unwrap_or_else(|| named(&instance_name(application)))
}

/// The entry that Go's JSON decoder would take for the field `name`.
pub fn entry<'a>(node: &'a Node, name: &str) -> Option<&'a (Scalar, Node)> {
    node.entries().iter().rev().find(|(key, _)| key.text.eq_ignore_ascii_case(name))
}

/// The value of [`entry`], unless it is null.
pub fn field<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    entry(node, name).map(|(_, value)| value).filter(|value| !value.is_null())
}

pub fn field_text<'a>(node: &'a Node, name: &str) -> Option<&'a Text> {
    field(node, name)?.as_text().filter(|text| !text.is_empty())
}

impl Layers {
    pub fn of(source: &Node) -> Self {
        // An empty block is dropped from the Application, so it names no tool.
        let mut source = source.clone();
        if let Some(map) = source.as_map_mut() {
            map.retain(|(key, value)| key.text == "plugin" || !is_zero(value));
        }
        Self(vec![source])
    }

    pub fn read(
        &mut self,
        tree: &Tree,
        files: &[TreePath],
        parsed: &ParseCache,
        reads: &mut Reads,
    ) -> Result<(), Diagnostic> {
        for path in files.iter().filter(|path| tree.is_file(path)) {
            let file = tree.read(path).map_err(Diagnostic::new)?;
            reads.add_file(&file);
            let layer = parsed.parse(&file).first()?;
            if !layer.is_null() && layer.as_map().is_none() {
                return Err(Diagnostic::new("an override file must hold a map").at(layer.span()));
            }
            self.0.push(layer);
        }
        Ok(())
    }

    pub fn parameters(&self) -> Result<Parameters, Diagnostic> {
        decode(&self.0.iter().fold(Node::null(), |lower, upper| patched(&lower, upper)), Mode::Go)
    }

    /// Each layer's list at `block.list`, lowest first. The last one hides all others.
    pub fn lists<'a>(&'a self, block: &'a str, list: &'a str) -> impl Iterator<Item = &'a Node> {
        self.0.iter().filter_map(move |layer| field(field(layer, block)?, list))
    }

    /// The items of the lists that are hidden, lowest first.
    pub fn hidden<'a>(&'a self, block: &'a str, list: &'a str) -> impl Iterator<Item = &'a Node> {
        let count = self.lists(block, list).count().saturating_sub(1);
        self.lists(block, list).take(count).flat_map(Node::items)
    }
}

pub fn is_zero(node: &Node) -> bool {
    match node {
        Node::Scalar(scalar) => node.is_null() || matches!(scalar.as_str(), "" | "false"),
        Node::Seq(items) => items.is_empty(),
        Node::Map(entries) => entries.iter().all(|(_, value)| is_zero(value)),
    }
}

/// A JSON merge patch as Argo CD ends up applying it: lists are replaced whole, and null deletes nothing.
pub fn patched(lower: &Node, upper: &Node) -> Node {
    let (Node::Map(below), Node::Map(above)) = (lower, upper) else {
        return if upper.is_null() { lower.clone() } else { upper.clone() };
    };
    let mut map = below.clone();
    for (key, value) in above.iter() {
        match map.iter_mut().rfind(|(old, _)| old.text.eq_ignore_ascii_case(&key.text)) {
            // Keys of Helm's values are not fields, so their case counts.
            Some((_, old)) if key.text.eq_ignore_ascii_case("valuesObject") => {
                *old = repin_kustomize::merge_values(old, value);
            }
            Some((_, old)) => *old = patched(old, value),
            None => map.push((key.clone(), value.clone())),
        }
    }
    map.into()
}

impl Parameters {
    /// The tool that the parameters name, or else the one that the folder's files call for.
    pub fn source_type(&self, tree: &Tree, folder: &TreePath) -> Result<SourceType, Diagnostic> {
        let blocks = [
            (self.kustomize.is_some(), SourceType::Kustomize, "kustomize"),
            (self.helm.is_some(), SourceType::Helm, "helm"),
            (self.directory.is_some(), SourceType::Directory, "directory"),
            (self.plugin.is_some(), SourceType::Plugin, "plugin"),
        ];
        let mut named = blocks.into_iter().filter(|(is_given, ..)| *is_given);
        match (named.next(), named.next()) {
            (Some((_, kind, _)), None) => return Ok(kind),
            (Some((.., one)), Some((.., other))) => {
                return Err(Diagnostic::new(format!("this source has both `{one}` and `{other}`"))
                    .with_help("keep one; a block in an `.argocd-source` file counts too"));
            }
            (None, _) => {}
        }
        let entries = tree.list(folder).map_err(Diagnostic::new)?;
        let found = entries.iter().rev().find_map(|entry| {
            if repin_kustomize::FILE_NAMES.contains(&entry.name.as_str()) {
                Some(SourceType::Kustomize)
            } else {
                entry.name.ends_with("Chart.yaml").then_some(SourceType::Helm)
            }
        });
        Ok(found.unwrap_or(SourceType::Directory))
    }
}
