//! The annotations that `buildMetadata` asks for: where an object came from, and what ran over it.

use repin_source::{Text, TextBuilder};
use repin_yaml::{Map, Node, Scalar, Seq, Str, emit_as_written, parse_one, written_style};

use crate::Result;
use crate::objects::Objects;
use crate::remote::GitAddress;
use crate::resource::Resource;
use crate::run::Run;

pub(crate) const ORIGIN: &str = "config.kubernetes.io/origin";
pub(crate) const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Provenance {
    pub(crate) origins: bool,
    pub(crate) transformations: bool,
    pub(crate) managed_by: bool,
}

impl Provenance {
    pub(crate) fn new(options: &[Str]) -> Self {
        let has = |name: &str| options.iter().any(|option| option.as_str() == name);
        Self {
            origins: has("originAnnotations"),
            transformations: has("transformerAnnotations"),
            managed_by: has("managedByLabel"),
        }
    }
}

/// A file, as seen from the top folder or from the root of a remote repository.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    path: String,
    repository: String,
    reference: String,
}

/// A map of the strings that are not empty.
fn strings<const N: usize>(entries: [(&str, &str); N]) -> Map {
    let string = |text: &str| Scalar { style: written_style(text), ..Scalar::string(text) };
    let given = entries.into_iter().filter(|(_, value)| !value.is_empty());
    given.map(|(key, value)| (Scalar::string(key), string(value).into())).collect()
}

impl Origin {
    pub(crate) fn join(&self, path: &str) -> Self {
        let (mut origin, path) = match GitAddress::parse(path) {
            Some(GitAddress { url, reference, folder, .. }) => (
                Self {
                    path: String::new(),
                    repository: url,
                    reference: reference.unwrap_or_default(),
                },
                folder,
            ),
            None => (self.clone(), path.into()),
        };
        origin.path = crate::path::clean(&[origin.path, path]);
        origin
    }

    pub(crate) fn annotate(&self, resource: &mut Resource) {
        let origin =
            strings([("path", &self.path), ("repo", &self.repository), ("ref", &self.reference)]);
        set(resource, ORIGIN, emit_as_written(&origin.into()));
    }

    /// Describes a generator or transformer that is configured in this file.
    fn configuring(&self, by: [&str; 4]) -> Node {
        let mut origin = strings([
            ("repo", &self.repository),
            ("ref", &self.reference),
            ("configuredIn", &self.path),
        ]);
        origin.set(
            "configuredBy",
            strings([
                ("apiVersion", by[0]),
                ("kind", by[1]),
                ("name", by[2]),
                ("namespace", by[3]),
            ]),
        );
        origin.into()
    }
}

fn set(resource: &mut Resource, key: &str, value: Text) {
    resource.restring("annotations", |annotations| annotations.set(key, Node::string(value)));
}

/// Describes a plugin by its configuration, if origins are being kept.
pub(crate) fn of_plugin(config: &Resource) -> Option<Node> {
    let origin = parse_one(config.annotation(ORIGIN)?).ok()?;
    let [path, repository, reference] =
        ["path", "repo", "ref"].map(|key| origin.str_at(&[key]).unwrap_or_default().to_owned());
    let of = config.id().of;
    Some(Origin { path, repository, reference }.configuring([
        of.version,
        of.kind,
        config.name(),
        config.namespace(),
    ]))
}

pub(crate) fn generated(resource: &mut Resource, by: &Node) {
    if resource.annotation(ORIGIN).is_none() {
        set(resource, ORIGIN, emit_as_written(by));
    }
}

impl Run<'_> {
    /// Describes the built-in plugin that stands behind a field of the kustomization, if origins are being kept.
    pub(crate) fn builtin(&self, kind: &str) -> Option<Node> {
        Some(
            self.scope
                .origin
                .as_ref()?
                .join(self.scope.file_name)
                .configuring(["builtin", kind, "", ""]),
        )
    }

    /// Notes on each object that a transformer ran so many times, whether or not it changed anything.
    pub(crate) fn transformed(
        &self,
        objects: &mut Objects,
        by: Option<Node>,
        times: usize,
    ) -> Result<()> {
        let Some(by) = by.filter(|_| times > 0) else { return Ok(()) };
        let (entry, wanted) =
            (emit_as_written(&Seq::from(vec![by.clone()]).into()), self.provenance.transformations);
        objects.edit_all(|resource| {
            let times = times - usize::from(resource.annotation(ORIGIN).is_none());
            generated(resource, &by);
            if wanted && times > 0 {
                let mut all = TextBuilder::new();
                all.push_str(resource.annotation(TRANSFORMATIONS).map_or("", Text::as_str))
                    .push_str(&entry.repeat(times));
                set(resource, TRANSFORMATIONS, all.finish());
            } else if !resource.twins.is_empty() {
                resource.restring("annotations", |_| {});
            }
            Ok(())
        })
    }
}
