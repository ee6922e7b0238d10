//! Patches in all their spellings: loads them, tells the two sorts apart, and finds their objects.

use std::sync::Arc;

use repin_source::{Diagnostic, Text, Writer};
use repin_yaml::{Mode, Node, Parsed, Str, decode, parse};
use serde::Deserialize;

use super::in_object;
use crate::json_patch::JsonPatch;
use crate::merge::Merger;
use crate::objects::Objects;
use crate::resource::Resource;
use crate::run::Run;
use crate::schema::is_json;
use crate::selector::{Selector, Target};
use crate::stamp::Stamp;
use crate::{Offer, OfferKind, Result, load, plugins};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Patch {
    path: Str,
    patch: Str,
    target: Option<Target>,
    options: Allowed,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Allowed {
    allow_name_change: bool,
    allow_kind_change: bool,
}

/// The settings of the plugin behind `patchesJson6902`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct OldJsonPatch {
    path: Str,
    json_op: Str,
    target: Option<Target>,
}

impl From<Patch> for OldJsonPatch {
    fn from(Patch { path, patch, target, .. }: Patch) -> Self {
        Self { path, json_op: patch, target }
    }
}

impl Run<'_> {
    /// The text of a patch and its documents; `None` after noting a gap.
    fn patch_text(&mut self, path: &Text, inline: &Text) -> Result<Option<(Text, Arc<Parsed>)>> {
        match (path.is_empty(), inline.is_empty()) {
            (true, false) => Ok(Some((inline.clone(), Arc::new(parse(inline))))),
            (false, true) => Ok(self
                .load(path)?
                .map(|file| (Text::of(&file), self.kustomize.parsed.parse(&file)))),
            _ => Err(Diagnostic::new("a patch needs exactly one of `path` and `patch`")),
        }
    }

    /// An entry of `patches`.
    pub(crate) fn patch(&mut self, objects: &mut Objects, entry: &Node, mode: Mode) -> Result<()> {
        let Patch { path, patch, target, options } = decode(entry, mode)?;
        let mut apply = || {
            let Some((text, parsed)) = self.patch_text(&path, &patch.sub(patch.trim()))? else {
                return Ok(());
            };
            let stamp = Stamp::new(Writer::Patch, entry.span());
            if parsed.documents.first().is_some_and(|first| !first.items().is_empty()) {
                return self.apply_json(
                    objects,
                    &operations(&text, &parsed)?,
                    target.as_ref(),
                    entry,
                    true,
                );
            }
            match (&load::objects_in(&text, &parsed)?[..], &target) {
                ([patch], Some(target)) => {
                    let selected = self.offer(objects, target, entry)?;
                    self.merge_into(objects, &selected, patch, options, &stamp)
                }
                ([_, second, ..], Some(_)) => {
                    Err(Diagnostic::new("a patch with a `target` can have only one document")
                        .at(second.span())
                        .with_help("give each an entry of its own"))
                }
                (patches, _) => patches.iter().try_for_each(|patch| {
                    let Some(position) = self.patched_object(objects, patch)? else {
                        return Ok(());
                    };
                    let mut patch = Resource::new(patch.clone(), &self.schemas);
                    if options.allow_name_change || options.allow_kind_change {
                        patch.restring("annotations", |_| {});
                    }
                    objects.edit(position, |resource| {
                        self.merge_one(resource, &patch.node, options, &stamp)
                    })
                }),
            }
        };
        apply().map_err(|error| from_entry(error, entry))
    }

    /// `patchesStrategicMerge`, whose entries are paths or patches; and its plugin's `patches`.
    pub(crate) fn patch_merge(
        &mut self,
        objects: &mut Objects,
        entries: &[Str],
        more: &Str,
    ) -> Result<()> {
        let mut patches = Vec::new();
        for entry in entries.iter().chain([more]) {
            let nodes = match plugins::inline(entry)? {
                Some(nodes) => nodes,
                None => self
                    .load(entry)?
                    .map(|file| self.objects_in(&file))
                    .transpose()?
                    .unwrap_or_default(),
            };
            patches.extend(
                nodes.into_iter().map(|node| (node, Stamp::new(Writer::Patch, entry.span()))),
            );
        }
        if patches.is_empty() {
            let at = entries.first().and_then(|entry| entry.span());
            return self.lacking(
                Diagnostic::new("these patches are all empty")
                    .at(at)
                    .with_help("remove the entries"),
            );
        }
        for (patch, stamp) in patches {
            let selected = self.patched_object(objects, &patch);
            let merged = selected.and_then(|selected| {
                self.merge_into(objects, selected.as_slice(), &patch, Allowed::default(), &stamp)
            });
            merged.map_err(|error| error.with_related(stamp.at.clone(), "applied here"))?;
        }
        Ok(())
    }

    /// An entry of `patchesJson6902`.
    pub(crate) fn patch_json(
        &mut self,
        objects: &mut Objects,
        entry: &Node,
        patch: OldJsonPatch,
    ) -> Result<()> {
        let mut apply = || {
            if patch.target.as_ref().is_none_or(|target| target.name.is_empty()) {
                return Err(Diagnostic::new("this patch needs a `target` with a `name`")
                    .with_help("add it, or move the entry to `patches`"));
            }
            let Some((text, parsed)) = self.patch_text(&patch.path, &patch.json_op)? else {
                return Ok(());
            };
            self.apply_json(
                objects,
                &operations(&text, &parsed)?,
                patch.target.as_ref(),
                entry,
                false,
            )
        };
        apply().map_err(|error| from_entry(error, entry))
    }

    /// Selects a patch's objects, and notes how many there were.
    fn offer(
        &mut self,
        objects: &mut Objects,
        target: &Target,
        entry: &Node,
    ) -> Result<Vec<usize>> {
        let selected = Selector::new(target)?.select(objects)?;
        let (node, in_component) = (entry.clone(), self.scope.is_component);
        self.trail.offers.push(Offer {
            kind: OfferKind::Patch,
            node,
            span: entry.span(),
            in_component,
            matched: selected.len(),
        });
        Ok(selected)
    }

    /// The object that a patch with no target names.
    fn patched_object(&self, objects: &mut Objects, patch: &Node) -> Result<Option<usize>> {
        let patch = Resource::new(patch.clone(), &self.schemas);
        let id = patch.id();
        let found = objects.with_id(id).map_err(|error| error.at(patch.span()))?;
        if found.is_none() {
            let error = Diagnostic::new(format!("there is no {id} to patch")).at(patch.span());
            let alike = objects.named(Some(id.name), None, |other| other.of.kind == id.of.kind);
            self.lacking(match alike.first().map(|position| objects.get(*position)) {
                Some(other) if other.id().of != id.of => error
                    .with_related(other.span(), "this one has another `apiVersion`")
                    .with_help("give the patch the same `apiVersion`"),
                Some(other) => error
                    .with_related(other.span(), format!("this is {}", other.id()))
                    .with_help("give the patch the same namespace"),
                None => error.with_help("check its kind and name, or give the entry a `target`"),
            })?;
        }
        Ok(found)
    }

    /// On this way Kustomize turns the patch's labels and annotations into strings, and ignores its `apiVersion`.
    fn merge_into(
        &mut self,
        objects: &mut Objects,
        selected: &[usize],
        patch: &Node,
        allowed: Allowed,
        stamp: &Stamp,
    ) -> Result<()> {
        let mut patch = Resource::new(patch.clone(), &self.schemas);
        patch.restring("labels", |_| {});
        patch.restring("annotations", |_| {});
        for &position in selected {
            objects.edit(position, |resource| {
                let api_version =
                    resource.node.get("apiVersion").cloned().unwrap_or_else(Node::null);
                if let Node::Map(patch) = &mut patch.node {
                    patch.set("apiVersion", api_version.clone());
                }
                self.merge_one(resource, &patch.node, allowed, stamp)?;
                if let Node::Map(object) = &mut resource.node
                    && api_version.is_null()
                {
                    let blank = if object.is_flow() { Node::string("") } else { api_version };
                    object.set("apiVersion", blank);
                }
                Ok::<_, Diagnostic>(())
            })?;
        }
        objects.check_unique()
    }

    fn merge_one(
        &mut self,
        resource: &mut Resource,
        patch: &Node,
        allowed: Allowed,
        stamp: &Stamp,
    ) -> Result<()> {
        self.schemas.used_builtin |= self.schemas.custom.is_none();
        if allowed.allow_name_change || allowed.allow_kind_change {
            resource.remember();
        }
        let merger =
            Merger { schemas: Some(&self.schemas), stamp, has_comments: resource.has_comments };
        let merged =
            merger.apply(&resource.node, patch).map_err(|error| in_object(error, resource))?;
        let old = std::mem::replace(&mut resource.node, merged);
        if resource.is_gone() {
            return Ok(());
        }
        // What the patch has only to find its object does not count as written.
        if let Node::Map(object) = &mut resource.node {
            let restores = |key: &str| {
                (key == "kind" && !allowed.allow_kind_change) || object.value(key) == old.get(key)
            };
            let restored: Vec<_> = ["apiVersion", "kind"]
                .into_iter()
                .filter(|key| restores(key))
                .filter_map(|key| Some((key, old.get(key)?)))
                .collect();
            restored.into_iter().for_each(|(key, value)| object.set(key, value.clone()));
        }
        if let Some(metadata) = resource.metadata_mut() {
            if let Some(name) = old.at(&["metadata", "name"]).filter(|_| !allowed.allow_name_change)
            {
                metadata.set("name", name.clone());
            }
            match old
                .at(&["metadata", "namespace"])
                .filter(|namespace| namespace.as_str().is_some_and(|text| !text.is_empty()))
            {
                Some(namespace) => metadata.set("namespace", namespace.clone()),
                None => drop(metadata.take("namespace")),
            }
        }
        resource.settle(&self.schemas);
        Ok(())
    }

    fn apply_json(
        &mut self,
        objects: &mut Objects,
        patch: &JsonPatch,
        target: Option<&Target>,
        entry: &Node,
        remembers: bool,
    ) -> Result<()> {
        let target = target.ok_or_else(|| {
            Diagnostic::new("a JSON patch needs a `target`")
                .with_help("add one with the object's kind and name")
        })?;
        let stamp = Stamp::new(Writer::Patch, entry.span());
        for position in self.offer(objects, target, entry)? {
            objects.edit(position, |resource| {
                if remembers {
                    resource.remember();
                }
                resource.node = patch
                    .apply(&resource.node, &stamp)
                    .map_err(|error| in_object(error, resource))?;
                (resource.twins, resource.has_comments) = (Vec::new(), false);
                resource.restring("annotations", |_| {});
                resource.mark();
                resource.settle(&self.schemas);
                Ok::<_, Diagnostic>(())
            })?;
        }
        Ok(())
    }
}

fn operations(text: &Text, parsed: &Parsed) -> Result<JsonPatch> {
    let list = parsed.documents.first().cloned().map_or_else(|| parsed.first(), Ok)?;
    if text.starts_with('[') && !is_json(text) {
        return Err(Diagnostic::new("a patch that starts with `[` must be strict JSON")
            .at(list.span())
            .with_help(
                "put keys and strings in double quotes and leave out trailing commas, or start \
                 each operation with `- `",
            ));
    }
    let patch = JsonPatch::new(&list)?;
    if patch.is_empty() {
        return Err(Diagnostic::new("this JSON patch has no operations")
            .with_help("write a list of them, each with `op` and `path`"));
    }
    Ok(patch)
}

/// Places an error at the entry, or adds the entry if the error lies elsewhere.
pub(super) fn from_entry(error: Diagnostic, entry: &Node) -> Diagnostic {
    match error.span.as_ref().zip(entry.span()) {
        Some((span, entry)) if !entry.contains(span) => error.with_related(entry, "applied here"),
        _ => error.at(entry.span()),
    }
}
