//! Overrides in what reads like a kustomization: the file itself, or the `spec` of a Flux Kustomization.

use repin_source::{Text, Writer};
use repin_yaml::Node;

use super::document::{Document, remove, replace};
use super::draft::{Change, Draft, Value};
use super::slots::Assignments;
use super::{Part, Request};
use crate::argo::source::{entry, field, field_text};
use crate::helm::values::{Key, find};
use crate::{Object, Render};

/// A kustomization's file, or the `spec` of a Flux Kustomization.
pub struct Layer(pub Document);

impl Layer {
    /// The last `images` entry that the image went through, and left with the name that it has.
    pub fn entry_for(&self, request: &Request) -> Option<&Node> {
        self.entries_for(request).rfind(|entry| {
            field_text(entry, "newName")
                .or_else(|| field_text(entry, "name"))
                .is_some_and(|name| *name == request.name())
        })
    }

    /// The `images` entries under a name that the image has had.
    pub fn entries_for<'a>(
        &'a self,
        request: &Request,
    ) -> impl DoubleEndedIterator<Item = &'a Node> {
        let entries = self.0.get(&["images"]).map_or(&[][..], Node::items).iter();
        entries
            .filter(|entry| field_text(entry, "name").is_some_and(|name| request.was_named(name)))
    }

    /// Extends the image's `images` entry, or adds one.
    pub fn images(&self, request: &Request) -> Option<Vec<Change>> {
        let Some(old) = self.entry_for(request) else {
            return Some(vec![self.0.append(&["images"], vec![request.images_entry()])?]);
        };
        let mut changes = Vec::new();
        for (key, value) in request.images_fields() {
            changes.push(match field(old, key) {
                Some(old) => replace(old, value)?,
                None => Document::Written(old.clone()).set(&[], &[Key::Name(key.into())], value)?,
            });
        }
        for (key, is_wanted) in
            [("newTag", request.tag().is_some()), ("digest", request.want.digest.is_some())]
        {
            if let Some((key, value)) =
                entry(old, key).filter(|_| !is_wanted && field_text(old, key).is_some())
            {
                changes.push(remove(key, value)?);
            }
        }
        Some(changes)
    }

    /// A patch that sets values of one object. Only a JSON patch can reach into a list.
    pub fn patch(
        &self,
        render: &Render,
        object: &Object,
        assignments: &Assignments,
    ) -> Option<Change> {
        if assignments.iter().flat_map(|(keys, _)| keys).any(|key| key.name().is_none()) {
            let operations = assignments.iter().flat_map(|(keys, value)| {
                let set = operation(&pointer(keys), Draft::Value(value.clone()));
                name_test(&object.node, keys).into_iter().chain([set])
            });
            return self.add_patch(render, object, Draft::List(operations.collect()));
        }
        let mut merged = Draft::Map(Vec::new());
        for (keys, value) in assignments {
            merged.merge(
                Draft::Value(value.clone())
                    .under(&keys.iter().filter_map(Key::name).collect::<Vec<_>>()),
            );
        }
        self.add_patch(render, object, merged)
    }

    /// A patch that adds an entry to `spec.images` of a Flux Kustomization.
    pub fn patch_images(
        &self,
        render: &Render,
        object: &Object,
        request: &Request,
    ) -> Option<Change> {
        let (name, entry) = request.images_entry();
        let patch = match object.node.at(&["spec", "images"]).and_then(Node::as_seq) {
            Some(_) => Draft::List(vec![(name, operation("/spec/images/-", entry).1)]),
            None => Draft::List(vec![(name, entry)]).under(&["spec", "images"]),
        };
        self.add_patch(render, object, patch)
    }

    fn add_patch(&self, render: &Render, object: &Object, body: Draft) -> Option<Change> {
        let (id, affix) =
            (&object.id, |key| self.0.get(&[key]).and_then(Node::as_str).unwrap_or_default());
        // Patches run before substitution, and before this layer's own prefix and suffix.
        let step = object.node.text_at(&["metadata", "name"]).and_then(Text::step);
        let written = step.filter(|step| step.writer == Writer::Substitution);
        let name = written.and_then(|step| step.replaced.as_deref()).unwrap_or(&id.name);
        let name = name.strip_prefix(affix("namePrefix")).unwrap_or(name);
        let name = name.strip_suffix(affix("nameSuffix")).unwrap_or(name);
        let pattern = name.replace('$', "[$]").replace('{', "[{]").replace('}', "[}]");
        let mut target = vec![("kind", Draft::text(&id.kind)), ("name", Draft::text(&pattern))];
        if render.applied().any(|other| {
            (&other.id.kind, &other.id.name) == (&id.kind, &id.name) && other.id != *id
        }) {
            target.push(("namespace", Draft::text(&id.namespace)));
        }
        let (identity, patch) = match body {
            Draft::List(_) => (format!("operations on {id}"), body),
            _ => {
                let mut patch = Draft::map([
                    ("apiVersion", Draft::text(object.node.str_at(&["apiVersion"])?)),
                    ("kind", Draft::text(&id.kind)),
                    ("metadata", Draft::map([("name", Draft::text(name))])),
                ]);
                patch.merge(body);
                (id.to_string(), patch)
            }
        };
        let item = Draft::map([
            ("target", Draft::map(target)),
            ("patch", Draft::Literal(Box::new(patch))),
        ]);
        self.0.append(&["patches"], vec![(identity, item)])
    }
}

impl Request<'_> {
    fn images_fields(&self) -> Vec<(&'static str, Value)> {
        let name = self.want.name.map(|name| ("newName", Value::new(name, None, None)));
        let tag = self.tag().map(|tag| ("newTag", self.part(tag, Part::Tag)));
        let digest = self.want.digest.map(|digest| ("digest", self.part(digest, Part::Digest)));
        [name, tag, digest].into_iter().flatten().collect()
    }

    fn images_entry(&self) -> (String, Draft) {
        let fields =
            self.images_fields().into_iter().map(|(key, value)| (key, Draft::Value(value)));
        (
            self.name().to_owned(),
            Draft::map([("name", Draft::text(self.name()))].into_iter().chain(fields)),
        )
    }
}

fn operation(path: &str, value: Draft) -> (String, Draft) {
    // `add` also replaces the value of a key, but would make a list longer.
    let is_item = path.rsplit('/').next().is_some_and(|last| last.parse::<usize>().is_ok());
    let operation = Draft::text(if is_item { "replace" } else { "add" });
    (
        path.to_owned(),
        Draft::map([("op", operation), ("path", Draft::text(path)), ("value", value)]),
    )
}

/// Fails the patch once another item takes this one's place, which would else get its image.
fn name_test(object: &Node, keys: &[Key]) -> Option<(String, Draft)> {
    let item = keys.iter().rposition(|key| key.name().is_none())?;
    let keys = [&keys[..=item], &[Key::Name("name".into())]].concat();
    // A substituted name is still another one when patches run.
    let name = find(object, &keys)?
        .as_text()
        .filter(|name| name.exact_span().is_some() && name.step().is_none())?;
    let path = pointer(&keys);
    let test = [("op", "test"), ("path", &path), ("value", name)];
    Some((path.clone(), Draft::map(test.map(|(key, text)| (key, Draft::text(text))))))
}

fn pointer(keys: &[Key]) -> String {
    let steps = keys.iter().map(|key| match key {
        Key::Name(name) => format!("/{}", name.replace('~', "~0").replace('/', "~1")),
        Key::Index(index) => format!("/{index}"),
    });
    steps.collect()
}
