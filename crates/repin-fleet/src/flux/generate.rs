//! The kustomization that Flux builds: the folder's own or a generated one, with the spec merged in.

use rayon::prelude::*;
use repin_kustomize::{Build, Kustomize, kustomization_file, load_objects};
use repin_source::{Diagnostic, EntryKind, Reads, Text, Tree, TreePath, Writer};
use repin_yaml::{Map, Mode, Node, ParseCache, emit_text};

use crate::role::{items, map, word};

/// Fields of the spec that take the place of the file's.
const REPLACING: [(&str, &str); 4] = [
    ("targetNamespace", "namespace"),
    ("namePrefix", "namePrefix"),
    ("nameSuffix", "nameSuffix"),
    ("buildMetadata", "buildMetadata"),
];
const APPENDED: [&str; 4] = ["patches", "components", "patchesStrategicMerge", "patchesJson6902"];

pub(super) fn adds_to_build(spec: &Node) -> bool {
    let keys = REPLACING.map(|(key, _)| key).into_iter().chain(APPENDED).chain(["images"]);
    keys.into_iter().any(|key| spec.get(key).is_some())
}

pub(super) fn build(
    kustomize: &Kustomize,
    parsed: &ParseCache,
    folder: &TreePath,
    spec: &Node,
    merges_images: &dyn Fn() -> bool,
) -> Build {
    let mut folder =
        Folder { tree: kustomize.tree(), parsed, path: folder, reads: Reads::default() };
    let merged = folder.kustomization().and_then(|mut own| {
        folder.merge(&mut own, spec)?;
        merge_images(&mut own, items(spec, &["images"]), merges_images);
        Ok(Node::Map(own))
    });
    let mut build = match merged {
        Ok(merged) => kustomize.build_with(folder.path, &merged, Mode::GoLenient),
        Err(error) => Build {
            error: Some(error),
            missing: (!folder.tree.is_folder(folder.path)).then(|| folder.path.clone()),
            ..Build::default()
        },
    };
    build.reads.extend(&folder.reads);
    build
}

struct Folder<'a> {
    tree: &'a Tree,
    parsed: &'a ParseCache,
    path: &'a TreePath,
    reads: Reads,
}

impl Folder<'_> {
    fn note_listing(&mut self, folder: &TreePath) {
        if self.tree.name().is_here() {
            self.reads.add_folder(folder);
        }
    }

    fn kustomization(&mut self) -> Result<Map, Diagnostic> {
        if !self.tree.is_folder(self.path) {
            self.note_listing(self.path);
            return Err(Diagnostic::new(format!("the source has no folder {}", self.path))
                .with_help(
                    "correct `path`, and see that no `.sourceignore` or `ignore` leaves it out",
                ));
        }
        let Some(path) = kustomization_file(self.tree, self.path)? else {
            let mut found = Vec::new();
            self.scan(self.path, &mut found)?;
            let resources = found.par_iter().map(|path| self.resource(path)).collect::<Vec<_>>();
            let resources = resources.into_iter().collect::<Result<Vec<_>, _>>()?;
            let mut generated = Map::default();
            if resources.is_empty() {
                // Kustomize refuses a kustomization that says nothing.
                generated.set("namespace", Node::string("_placeholder"));
            }
            generated.set("resources", Node::Seq(resources.into()));
            return Ok(generated);
        };
        let file = self.tree.read(&path).map_err(Diagnostic::new)?;
        self.reads.add_file(&file);
        let mut own = match self.parsed.parse(&file).first()? {
            Node::Map(own) => own,
            other if other.is_null() => Map::default(),
            other => {
                let message = format!("a kustomization is a map, and this is {}", other.describe());
                return Err(Diagnostic::new(message).at(other.span()));
            }
        };
        if field(&own, "resources").is_none_or(|at| own[at].1.items().is_empty()) {
            *slot(&mut own, "buildMetadata") =
                Node::Seq(vec![Node::string("originAnnotations")].into());
        }
        Ok(own)
    }

    /// Lists each YAML file below `folder`, and each folder with a kustomization in place of its files.
    fn scan(&mut self, folder: &TreePath, found: &mut Vec<TreePath>) -> Result<(), Diagnostic> {
        self.note_listing(folder);
        for entry in self.tree.list(folder).map_err(Diagnostic::new)?.iter() {
            let path = folder.child(&entry.name);
            let file = if entry.kind == EntryKind::Folder {
                kustomization_file(self.tree, &path)?
            } else {
                (entry.name.ends_with(".yaml") || entry.name.ends_with(".yml"))
                    .then(|| path.clone())
            };
            match file {
                Some(file) => {
                    self.reads.add_file(&self.tree.read(&file).map_err(Diagnostic::new)?);
                    found.push(path);
                }
                None if entry.kind == EntryKind::Folder => self.scan(&path, found)?,
                None => {}
            }
        }
        Ok(())
    }

    /// The entry of a generated kustomization for what a scan found.
    fn resource(&self, path: &TreePath) -> Result<Node, Diagnostic> {
        if let Ok(file) = self.tree.read(path) {
            load_objects(&self.parsed.parse(&file)).map_err(|error| {
                let help = format!(
                    "{} has no kustomization, so Flux applies each YAML file below it; \
                     if this one is not for the cluster, name it in `.sourceignore`",
                    self.path
                );
                let help = error.help.as_ref().map_or(help.clone(), |own| format!("{own}\n{help}"));
                error.at(file.span(0..0)).with_help(help)
            })?;
        }
        Ok(Node::string(format!("./{}", path.relative_to(self.path).unwrap_or_default())))
    }

    fn merge(&mut self, own: &mut Map, spec: &Node) -> Result<(), Diagnostic> {
        for (from, to) in REPLACING {
            if let Some(value) = spec.get(from).filter(|value| !value.is_null()) {
                *slot(own, to) = value.clone();
            }
        }
        for key in APPENDED {
            for item in items(spec, &[key]) {
                let item = match key {
                    "components" if !self.takes_component(item, spec)? => continue,
                    // The oldest versions of the API hold these two as objects, not as text.
                    "patchesStrategicMerge" => Node::string(emit_text(item)?),
                    "patchesJson6902" => {
                        let part = |key| item.get(key).cloned().unwrap_or_else(Node::null);
                        map([
                            ("target", part("target")),
                            ("patch", Node::string(emit_text(&part("patch"))?)),
                        ])
                    }
                    _ => item.clone(),
                };
                append(slot(own, key), item);
            }
        }
        Ok(())
    }

    fn takes_component(&mut self, component: &Node, spec: &Node) -> Result<bool, Diagnostic> {
        let path = word(component, &[]);
        if path.starts_with('/') || path.contains("://") || path.starts_with("git@") {
            return Err(Diagnostic::new(format!("the component `{path}` is not a relative path"))
                .at(component.span())
                .with_help(
                    "Flux takes only components of the same source; give the path from `spec.path`",
                ));
        }
        let path = self.path.join(path);
        path.iter().for_each(|path| self.note_listing(path));
        let exists = path.is_some_and(|path| self.tree.resolve(&path).is_ok());
        Ok(exists || word(spec, &["ignoreMissingComponents"]) != "true")
    }
}

/// An entry of the spec meets the file's of the same name, and does not follow it.
fn merge_images(own: &mut Map, overrides: &[Node], merges: &dyn Fn() -> bool) {
    for new in overrides {
        let images = slot(own, "images");
        let same =
            images.items().iter().position(|old| word(old, &["name"]) == word(new, &["name"]));
        match (same, images.as_seq_mut()) {
            (Some(at), Some(images)) => images[at] = combined(&images[at], new, merges()),
            _ => append(images, new.clone()),
        }
    }
}

/// `new` in the place of `old`. Newer versions of Flux keep the name, or the version, that it does not give.
fn combined(old: &Node, new: &Node, merges: bool) -> Node {
    let given = |entry: &Node, key| entry.text_at(&[key]).filter(|text| !text.is_empty()).cloned();
    let mut entry = new.as_map().cloned().unwrap_or_default();
    for unit in [&["newName"][..], &["newTag", "digest"]] {
        let is_kept = merges && unit.iter().all(|key| given(new, key).is_none());
        for key in unit {
            let (before, after): (Option<Text>, _) = (given(old, key), given(new, key));
            match (old.get(key), entry.value_mut(key), after) {
                (Some(kept), _, _) if is_kept => entry.set(key, kept.clone()),
                (_, Some(Node::Scalar(scalar)), Some(after)) if before.is_some() => {
                    scalar.text = after.written(Writer::Images, new.span(), before.as_ref());
                }
                _ => {}
            }
        }
    }
    entry.into()
}

/// Go reads a kustomization's keys in any letter case.
fn field(own: &Map, key: &str) -> Option<usize> {
    own.iter().rposition(|(name, _)| name.as_str().eq_ignore_ascii_case(key))
}

fn slot<'a>(own: &'a mut Map, key: &str) -> &'a mut Node {
    match field(own, key) {
        Some(at) => &mut own[at].1,
        None => own.value_or(key, Node::null),
    }
}

/// What is neither a list nor nothing stays, for Kustomize to refuse.
fn append(list: &mut Node, item: Node) {
    match list {
        Node::Seq(items) => items.push(item),
        _ if list.is_null() => *list = Node::Seq(vec![item].into()),
        _ => {}
    }
}
