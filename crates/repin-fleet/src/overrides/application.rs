//! Overrides for an Argo CD Application: in its own manifest, an override file or a values file.

use repin_policy::Reference;
use repin_source::{Text, TreePath};
use repin_yaml::{Mode, Node, decode};

use super::document::{Document, carried, marker_after, replace};
use super::draft::{Change, Draft, Value};
use super::kustomization::Layer;
use super::slots::Assignments;
use super::{Place, Request, Way};
use crate::argo::Source;
use crate::argo::edit::ImageOverride;
use crate::argo::source::{HelmParameter, field, field_text, sources};
use crate::helm::values::{keys, spell};

const IMAGES: [&str; 2] = ["kustomize", "images"];
const PARAMETERS: [&str; 2] = ["helm", "parameters"];

/// An item for a list and, where the list has it already, the change that rewrites it if one can.
type Item = ((String, Draft), Option<Option<Change>>);

/// One source of the deployment's Application.
pub struct Editing<'a> {
    pub request: &'a Request<'a>,
    pub source: &'a Source,
}

impl Editing<'_> {
    pub fn kustomize(&self) -> Vec<Way> {
        let target = self.request.want.target;
        let folder = match &target.place {
            Place::Kustomization(folder) => Some(folder),
            _ => self.source.folder.as_ref().map(|(folder, _)| folder),
        };
        let layer = folder.and_then(|folder| self.request.kustomization(folder));
        let spec = self.written().and_then(|source| source.get(&["kustomize"]).cloned());
        let spec = spec.map(|spec| Layer(Document::Written(spec)));
        let patches = self.request.patches_in(layer.iter().chain(&spec));
        if !self.request.is_reached_by_images() {
            return patches;
        }
        let overrides = self.source.image_overrides().unwrap_or_default();
        let last =
            |is_it: &dyn Fn(&ImageOverride) -> bool| overrides.iter().rfind(|old| is_it(old));
        let old = last(&|old| old.has_set(&self.request.want.image.reference))
            .or_else(|| last(&|old| self.request.was_named(&old.name)));
        let own =
            self.source.folder.as_ref().and_then(|(folder, _)| self.request.kustomization(folder));
        let in_lists = self.keys(own.as_ref()).into_iter().flat_map(|key| {
            let name = self.request.want.name.unwrap_or(self.request.name());
            let value = self.request.joined(&if key == name {
                key.clone()
            } else {
                format!("{key}={name}")
            });
            let old_node = old.map(|old| Node::string(old.whole.clone()));
            // Only the version changes in an override that works, so that a template or a `*` stays.
            let version = old.filter(|old| {
                old.has_set(&self.request.want.image.reference) && self.request.want.name.is_none()
            });
            let rewrite = version
                .and_then(|old| self.new_version(old))
                .or_else(|| replace(old_node.as_ref()?, value.clone()));
            let item = (old.map_or(key, |old| old.name.to_string()), Draft::Value(value));
            self.in_lists(IMAGES, vec![(item, old.map(|_| rewrite))])
        });
        if old.is_some() || !matches!(target.place, Place::OwnLayer | Place::Kustomization(_)) {
            return in_lists.collect();
        }
        layer
            .iter()
            .map(|layer| self.request.entry_in(layer))
            .chain(in_lists)
            .chain(patches)
            .collect()
    }

    /// The names under which an override may take effect. Argo CD sorts the entries, so the name from
    /// before the kustomization's own rename is the surest.
    fn keys(&self, layer: Option<&Layer>) -> Vec<String> {
        let renames = layer
            .into_iter()
            .flat_map(|layer| layer.entries_for(self.request))
            .filter(|entry| field_text(entry, "newName").is_some());
        let given = self.request.want.target.key.iter().filter(|key| self.request.was_named(key));
        let overrides = self.source.image_overrides().unwrap_or_default();
        let working = overrides
            .iter()
            .filter(|old| old.has_set(&self.request.want.image.reference))
            .map(|old| &old.name);
        let earlier: Vec<_> = self.request.want.image.reference.history().collect();
        let mut keys: Vec<String> = Vec::new();
        for key in working
            .chain(given)
            .chain(renames.filter_map(|entry| field_text(entry, "name")))
            .map(Text::as_str)
            .chain([self.request.name()])
            // A kustomization in another repository is no layer, so only these tell of its renames.
            .chain(earlier.iter().map(|text| Reference::split(text).name))
        {
            if !keys.iter().any(|old| old == key) {
                keys.push(key.to_owned());
            }
        }
        keys
    }

    fn new_version(&self, old: &ImageOverride) -> Option<Change> {
        let (tag, new) = (old.tag.as_ref()?, self.request.joined(""));
        let length = tag.len() + old.digest.as_ref().map_or(0, |digest| 1 + digest.len());
        let version = old.whole.slice(old.whole.len().checked_sub(length)?..old.whole.len());
        let text = new.text.strip_prefix(':')?;
        replace(&Node::string(version), Value::new(text, None, Some(0..text.len())))
    }

    pub fn helm(&self, assignments: &Assignments) -> Vec<Way> {
        let parameters =
            self.source.parameters.helm.as_ref().map_or(&[][..], |block| &block.parameters);
        let items = assignments.iter().map(|(path, value)| {
            let same =
                parameters.iter().filter(|old| keys(&old.name).is_ok_and(|old| old == *path));
            let old = same.max_by_key(|old| old.force_string);
            let name = old.map_or_else(|| spell(path), |old| old.name.to_string());
            let item = parameter(&name, Draft::Value(value.clone()), true);
            (item, old.map(|old| replace(&Node::string(old.value.0.clone()), value.clone())))
        });
        let items: Vec<_> = items.collect();
        let is_outranked = items.iter().any(|(_, old)| old.is_some());
        let set_all = |document: Option<Document>, fields: &[&str]| {
            let document = document.filter(|_| !is_outranked)?;
            assignments
                .iter()
                .map(|(keys, value)| document.set(fields, keys, value.clone()))
                .collect::<Option<Vec<_>>>()
        };
        let in_file = |path: &TreePath| set_all(Document::of_file(self.request.world, path), &[]);
        let (written, object) = (self.written(), ["helm", "valuesObject"]);
        let inline = match written
            .as_ref()
            .map(|source| (source.get(&object), source.get(&["helm", "values"])))
        {
            Some((Some(_), _)) => set_all(written.clone(), &object),
            Some((None, Some(text))) => set_all(in_block(text), &[]),
            _ => None,
        };
        let files = self
            .source
            .value_files
            .iter()
            .rev()
            .filter(|path| self.request.world.here().is_file(path));
        let mut ways = match &self.request.want.target.place {
            Place::HelmValues(path) => vec![
                in_file(path),
                files.clone().next().filter(|last| *last != path).and_then(in_file),
                inline,
            ],
            Place::OwnLayer => vec![inline, files.clone().next().and_then(in_file)],
            _ => Vec::new(),
        };
        ways.extend(self.in_lists(PARAMETERS, items));
        ways
    }

    /// Puts items into the list that wins, or else starts a list in the Application's own override file.
    fn in_lists(&self, fields: [&str; 2], items: Vec<Item>) -> Vec<Way> {
        let into = |document: &Document| -> Way {
            let changes = items.iter().map(|(item, old)| {
                old.clone().unwrap_or_else(|| document.append(&fields, vec![item.clone()]))
            });
            changes.collect()
        };
        let layers = &self.source.layers;
        let winner = layers.0.iter().rposition(|layer| {
            field(layer, fields[0]).and_then(|block| field(block, fields[1])).is_some()
        });
        let own_path = self.source.folder.as_ref().map(|(_, own)| own);
        let own = own_path.and_then(|path| Document::of_file(self.request.world, path));
        if let Some(own) = own.as_ref().filter(|own| own.get(&fields).is_some()) {
            return vec![into(own)];
        }
        let lower = match winner.filter(|at| *at > 0) {
            Some(at) => into(&Document::Written(layers.0[at].clone())),
            None => match self.written() {
                Some(written) => into(&written),
                // What a template made can still be rewritten where its parameter stands.
                None => items.iter().map(|(_, old)| old.clone().flatten()).collect(),
            },
        };
        let hidden = layers.lists(fields[0], fields[1]).last().map_or(&[][..], Node::items);
        let has_marker = |item: &Node| {
            field_text(item, "value").or(item.as_text()).and_then(marker_after).is_some()
        };
        let started = own.and_then(|own| {
            let mut list = Draft::List(hidden.iter().filter_map(carried_item).collect());
            list.merge(Draft::List(items.iter().map(|(item, _)| item.clone()).collect()));
            let Draft::List(list) = list else { return None };
            Some(vec![own.append(&fields, list)?])
        });
        match self.request.want.target.place {
            // A copy would leave the marker's own place dead, and miss its update in this run.
            _ if self.written().is_some() && hidden.iter().any(has_marker) => vec![lower, started],
            Place::OverrideFile if started.is_some() => vec![started],
            // A template serves other Applications too, now or later.
            _ if self.written().is_none() => vec![started, lower],
            _ => vec![lower, started],
        }
    }

    /// The source's entry where the Application stands in Git.
    fn written(&self) -> Option<Document> {
        let declaration = self.request.deployment.declaration.as_ref()?;
        let index = sources(declaration).iter().position(|source| *source == self.source.node)?;
        let Document::Written(written) = Document::of_object(self.request.world, declaration)?
        else {
            return None;
        };
        sources(&written).get(index).cloned().map(Document::Written)
    }
}

/// The YAML in a `|` block. In any other string new lines would not stay as they are.
fn in_block(node: &Node) -> Option<Document> {
    let scalar = node.as_scalar().filter(|scalar| scalar.style == repin_yaml::Style::Literal)?;
    repin_yaml::parse_one(&scalar.text).ok().map(Document::Written)
}

/// Every field is written, since Argo CD would take a missing one from the list below.
fn parameter(name: &str, value: Draft, is_string: bool) -> (String, Draft) {
    let force = Draft::Flag(is_string);
    (
        name.to_owned(),
        Draft::map([("name", Draft::text(name)), ("value", value), ("forceString", force)]),
    )
}

/// An item of a list that a new list would hide.
fn carried_item(item: &Node) -> Option<(String, Draft)> {
    match item.as_text() {
        Some(image) => Some((ImageOverride::parse(image).ok()?.name.to_string(), carried(image))),
        None => {
            let old: HelmParameter = decode(item, Mode::GoLenient).ok()?;
            Some(parameter(&old.name, carried(&old.value), old.force_string))
        }
    }
}
