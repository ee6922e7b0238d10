//! What Argo CD does to a kustomization before it builds it: `kustomize edit`, on nodes.

use std::collections::BTreeMap;

use repin_policy::Reference;
use repin_source::{Diagnostic, Span, Text, Tree, TreePath};
use repin_yaml::{Map, Node, Scalar, Seq, Str};

use super::environment::Environment;
use super::source::{KustomizeBlock, Replicas, field, field_text};

/// In an override, this stands for what the kustomization's own entry has.
const KEEP: &str = "*";

/// The fields of an `images` entry that an override can set.
const IMAGE_FIELDS: [&str; 3] = ["newName", "newTag", "digest"];

/// `[KEY=]NAME[:TAG][@DIGEST]`
#[derive(Clone, Debug)]
pub struct ImageOverride {
    pub whole: Text,
    /// The image that it looks for.
    pub name: Text,
    pub new_name: Option<Text>,
    pub tag: Option<Text>,
    pub digest: Option<Text>,
}

impl ImageOverride {
    pub fn parse(whole: &Text) -> Result<Self, Diagnostic> {
        let (key, rest) = match whole.split_once('=') {
            Some((key, rest)) if !rest.contains('=') => (Some(key), rest),
            _ => (None, whole.as_str()),
        };
        let Reference { name, tag, digest } = Reference::split(rest);
        if key.is_none() && name == rest {
            return Err(Diagnostic::new(format!("the image override `{whole}` sets nothing"))
                .at(whole.span())
                .with_help("write it as NAME:TAG, NAME@DIGEST or OLD=NEW:TAG"));
        }
        let part =
            |part: Option<&str>| part.filter(|part| !part.is_empty()).map(|part| whole.sub(part));
        Ok(Self {
            whole: whole.clone(),
            name: whole.sub(key.unwrap_or(name)),
            new_name: part(key.map(|_| name)),
            tag: part(tag),
            digest: part(digest),
        })
    }

    /// The name that the image is meant to have afterwards; `None` where that is left to the file.
    pub fn meant_name(&self) -> Option<&Text> {
        Some(self.new_name.as_ref().unwrap_or(&self.name)).filter(|name| **name != KEEP)
    }

    /// Whether this override supplied the image's tag or digest or, where it has neither, its name.
    pub fn has_set(&self, image: &Text) -> bool {
        let Reference { name, tag, digest } = Reference::split(image);
        let pairs = [(&self.tag, tag), (&self.digest, digest), (&self.new_name, Some(name))];
        let mut given = pairs
            .into_iter()
            .filter_map(|(own, now)| Some((own.as_ref().filter(|own| **own != KEEP)?, now)));
        given.next().is_some_and(|(own, now)| {
            now.is_some_and(|now| *own == now && image.sub(now).span() == own.span())
        })
    }

    /// Where a person would edit it: its own text, or the template that made it.
    pub fn place(&self) -> Option<Span> {
        let text = &self.whole;
        text.exact_span().or_else(|| text.step()?.at.clone()).or_else(|| text.span())
    }

    /// The `images` entry that it becomes, given the file's entry of that name.
    pub fn entry(&self, old: Option<&Node>) -> Node {
        let mut entry = Map::placed(Vec::new(), self.place(), false);
        entry.set("name", Node::string(self.name.clone()));
        for (key, value) in IMAGE_FIELDS.into_iter().zip([&self.new_name, &self.tag, &self.digest])
        {
            let value = match value {
                Some(value) if *value == KEEP => old.and_then(|old| field(old, key)).cloned(),
                value => value.clone().map(Node::string),
            };
            entry.extend(value.map(|value| (Scalar::string(key), value)));
        }
        entry.into()
    }
}

/// The kustomization's own `images` entries, in the order in which it would apply them.
pub fn file_images(kustomization: &Node) -> impl Iterator<Item = &Node> {
    ["images", "imageTags"]
        .into_iter()
        .filter_map(|key| field(kustomization, key))
        .flat_map(Node::items)
}

pub fn entry_name(entry: &Node) -> &str {
    field_text(entry, "name").map_or("", Text::as_str)
}

/// `kustomize edit set image`: an override replaces the whole entry of its name, only the first entry
/// of a name stays, and the list is sorted.
pub fn set_images(kustomization: &Node, overrides: &[ImageOverride]) -> Node {
    let mut edited = kustomization.clone();
    if overrides.is_empty() {
        return edited;
    }
    let mut entries: BTreeMap<&str, Node> = BTreeMap::new();
    for entry in file_images(kustomization) {
        entries.entry(entry_name(entry)).or_insert_with(|| entry.clone());
    }
    let last: BTreeMap<_, _> = overrides.iter().map(|image| (image.name.as_str(), image)).collect();
    for (name, image) in last {
        entries.insert(name, image.entry(entries.get(name)));
    }
    put(&mut edited, "imageTags", Node::null());
    put(&mut edited, "images", entries.into_values().collect::<Seq>());
    edited
}

/// Every edit but that of the images.
pub fn apply(
    kustomization: &Node,
    block: &KustomizeBlock,
    environment: &Environment,
    (tree, folder): (&Tree, &TreePath),
) -> Result<Node, Diagnostic> {
    let mut file = kustomization.clone();
    let names = [
        ("namePrefix", &block.name_prefix),
        ("nameSuffix", &block.name_suffix),
        ("namespace", &block.namespace),
    ];
    for (key, value) in names.into_iter().filter(|(_, value)| !value.is_empty()) {
        put(&mut file, key, Node::string(value.0.clone()));
    }
    set_replicas(&mut file, &block.replicas)?;
    for (key, value) in &block.common_labels {
        add_label(&mut file, block, key, environment.expand(value))?;
    }
    for (key, value) in &block.common_annotations {
        let value = if block.common_annotations_envsubst {
            environment.expand(value)
        } else {
            value.0.clone()
        };
        let force = (block.force_common_annotations, "forceCommonAnnotations");
        add_pair(&mut file, "commonAnnotations", key, value, force)?;
    }
    append(&mut file, "patches", block.patches.iter().cloned());
    for component in &block.components {
        let exists = folder.join(component).is_some_and(|path| tree.resolve(&path).is_ok());
        let is_listed =
            items(&file, "components").iter().any(|old| old.as_str() == Some(component));
        if !is_listed && (exists || !block.ignore_missing_components) {
            append(&mut file, "components", [Node::string(component.0.clone())]);
        }
    }
    Ok(file)
}

fn set_replicas(file: &mut Node, replicas: &[Replicas]) -> Result<(), Diagnostic> {
    if replicas.is_empty() {
        return Ok(());
    }
    let mut entries: BTreeMap<String, Node> = BTreeMap::new();
    for entry in items(file, "replicas") {
        entries.entry(entry_name(entry).to_owned()).or_insert_with(|| entry.clone());
    }
    for Replicas { name, count } in replicas {
        let number =
            count.as_text().filter(|text| text.parse::<i64>().is_ok()).ok_or_else(|| {
                Diagnostic::new(format!("the replica count of `{name}` is no whole number"))
                    .at(count.span())
            })?;
        let mut entry = Map::default();
        entry.set("name", Node::string(name.0.clone()));
        entry.set("count", Scalar::plain(number.clone()));
        entries.insert(name.to_string(), entry.into());
    }
    put(file, "replicas", entries.into_values().collect::<Seq>());
    Ok(())
}

fn add_label(
    file: &mut Node,
    block: &KustomizeBlock,
    key: &Str,
    value: Text,
) -> Result<(), Diagnostic> {
    let force = (block.force_common_labels, "forceCommonLabels");
    if !block.label_without_selector {
        if block.label_include_templates {
            return Err(Diagnostic::new("`labelIncludeTemplates` needs `labelWithoutSelector`")
                .at(key.span())
                .with_help("add `labelWithoutSelector: true`"));
        }
        return add_pair(file, "commonLabels", key, value, force);
    }
    let is_on = |entry: &Node, flag| {
        field_text(entry, flag).is_some_and(|text| text.eq_ignore_ascii_case("true"))
    };
    let fits = |entry: &Node| {
        !is_on(entry, "includeSelectors")
            && is_on(entry, "includeTemplates") == block.label_include_templates
    };
    let has_key =
        |entry: &Node| field(entry, "pairs").is_some_and(|pairs| pairs.get(key).is_some());
    let mut labels = items(file, "labels").to_vec();
    let at = (labels.iter().position(|entry| fits(entry) && has_key(entry)))
        .or_else(|| labels.iter().position(fits))
        .unwrap_or_else(|| {
            let mut entry = Map::default();
            entry.set("includeTemplates", Scalar::plain(block.label_include_templates.to_string()));
            labels.push(entry.into());
            labels.len() - 1
        });
    add_pair(&mut labels[at], "pairs", key, value, force)?;
    put(file, "labels", Seq::from(labels));
    Ok(())
}

fn add_pair(
    holder: &mut Node,
    name: &str,
    key: &Str,
    value: Text,
    (is_forced, flag): (bool, &str),
) -> Result<(), Diagnostic> {
    let mut pairs = field(holder, name).and_then(Node::as_map).cloned().unwrap_or_default();
    if let Some(old) = pairs.value(key).filter(|_| !is_forced) {
        return Err(Diagnostic::new(format!("the kustomization already sets `{key}`"))
            .at(key.span())
            .with_related(old.span(), "it is set here")
            .with_help(format!("remove one of the two, or add `{flag}: true`")));
    }
    let unquoted = value.strip_circumfix('"', '"');
    pairs.set(key, Node::string(unquoted.map_or_else(|| value.clone(), |inner| value.sub(inner))));
    put(holder, name, pairs);
    Ok(())
}

fn items<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    field(node, key).map_or(&[], Node::items)
}

fn append(node: &mut Node, key: &str, more: impl IntoIterator<Item = Node>) {
    let mut more = more.into_iter().peekable();
    if more.peek().is_some() {
        let all: Seq = items(node, key).iter().cloned().chain(more).collect();
        put(node, key, all);
    }
}

/// Sets a field, in whatever case its key was written. Null removes it.
fn put(node: &mut Node, key: &str, value: impl Into<Node>) {
    if node.is_null() {
        *node = Map::default().into();
    }
    if let Some(map) = node.as_map_mut() {
        map.retain(|(old, _)| !old.text.eq_ignore_ascii_case(key));
        map.extend(
            Some(value.into())
                .filter(|value| !value.is_null())
                .map(|value| (Scalar::string(key), value)),
        );
    }
}
