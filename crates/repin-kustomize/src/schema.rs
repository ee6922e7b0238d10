//! What Kustomize knows of types: which lists merge by which keys, and which kinds have no namespace.

mod builtin;

use std::sync::Arc;

use repin_source::{Span, Text};
use repin_yaml::{Node, Scalar, comment_after, comments_before, parse_one};
use rustc_hash::FxHashMap;

use crate::resource::Type;

/// Whether Kustomize knows that objects of this type have no namespace. It knows no custom resource.
pub fn is_cluster_scoped(api_version: &str, kind: &str) -> bool {
    builtin::is_cluster_scoped(Type::new(api_version, kind))
}

/// The schemas in force. Kustomize holds one choice for a whole build: the first that is made.
#[derive(Clone, Default)]
pub(crate) struct Schemas {
    pub(crate) is_chosen: bool,
    pub(crate) custom: Option<Arc<OpenApi>>,
    /// A custom schema takes the place of the built-in one, unless that was already called for.
    pub(crate) used_builtin: bool,
}

/// The file under `openapi`.
pub(crate) struct OpenApi {
    definitions: FxHashMap<Text, Node>,
    types: FxHashMap<[String; 3], Node>,
    is_namespaced: FxHashMap<[String; 3], bool>,
}

impl OpenApi {
    pub(crate) fn new(file: &Node) -> Self {
        const TYPE: &str = "x-kubernetes-group-version-kind";
        let key = |of: &Node| {
            ["group", "version", "kind"]
                .map(|part| of.str_at(&[part]).unwrap_or_default().to_owned())
        };
        let entries = |key| file.get(key).map_or(&[][..], Node::entries);
        let (mut types, mut is_namespaced) = (FxHashMap::default(), FxHashMap::default());
        for (_, definition) in entries("definitions") {
            types.extend(
                definition
                    .get(TYPE)
                    .map_or(&[][..], Node::items)
                    .iter()
                    .map(|of| (key(of), definition.clone())),
            );
        }
        for (path, methods) in entries("paths") {
            if let Some(of) = methods.at(&["get", TYPE]) {
                *is_namespaced.entry(key(of)).or_default() |=
                    path.text.contains("namespaces/{namespace}");
            }
        }
        let definitions = entries("definitions")
            .iter()
            .map(|(name, definition)| (name.text.clone(), definition.clone()));
        Self { definitions: definitions.collect(), types, is_namespaced }
    }
}

/// What is known of one node.
#[derive(Clone)]
pub(crate) enum Schema {
    Builtin(&'static builtin::Fields),
    OpenApi(Node),
}

fn key(of: Type) -> [String; 3] {
    [of.group, of.version, of.kind].map(String::from)
}

impl Schemas {
    fn has_builtin(&self) -> bool {
        self.custom.is_none() || self.used_builtin
    }

    pub(crate) fn is_cluster_scoped(&self, of: Type) -> bool {
        builtin::is_cluster_scoped(of)
            || self.custom.as_ref().is_some_and(|custom| {
                builtin::fields(of).is_none() && custom.is_namespaced.get(&key(of)) == Some(&false)
            })
    }

    /// Kustomize calls for its built-in schema when it meets a type that it does not know by heart.
    pub(crate) fn meet(&mut self, of: Type) {
        if self.custom.is_none() && !self.used_builtin {
            self.used_builtin = builtin::fields(of).is_none();
        }
    }

    /// The schema of an object, going by its `apiVersion` and `kind`.
    pub(crate) fn of(&self, node: &Node) -> Option<Schema> {
        node.get("kind")?;
        let of = Type::of(node);
        let custom = self.custom.as_ref().and_then(|custom| custom.types.get(&key(of)));
        let builtin = builtin::fields(of).filter(|_| self.has_builtin());
        custom.cloned().map(Schema::OpenApi).or(builtin.map(Schema::Builtin))
    }

    pub(crate) fn field(&self, schema: &Schema, key: &str) -> Option<Schema> {
        match schema {
            Schema::Builtin(fields) => fields.get(key).map(Schema::Builtin),
            Schema::OpenApi(node) => {
                let others =
                    || node.get("additionalProperties").filter(|others| others.as_map().is_some());
                self.resolve(node.at(&["properties", key]).or_else(others)?)
            }
        }
    }

    pub(crate) fn item(&self, schema: &Schema) -> Option<Schema> {
        match schema {
            Schema::Builtin(_) => Some(schema.clone()),
            Schema::OpenApi(node) => {
                self.resolve(node.get("items").filter(|_| node.str_at(&["type"]) == Some("array"))?)
            }
        }
    }

    fn resolve<'a>(&'a self, mut node: &'a Node) -> Option<Schema> {
        // References may run in a circle.
        for _ in 0..100 {
            let Some(name) = node.str_at(&["$ref"]) else {
                return Some(Schema::OpenApi(node.clone()));
            };
            let name = name.strip_prefix("#/definitions/")?;
            match self.custom.as_ref().and_then(|custom| custom.definitions.get(name)) {
                Some(definition) => node = definition,
                None => {
                    return builtin::definition(name)
                        .filter(|_| self.has_builtin())
                        .map(Schema::Builtin);
                }
            }
        }
        None
    }

    /// A comment in JSON on a key, or on a value in brackets, is the value's schema, whatever it says.
    pub(crate) fn in_comment(&self, (key, value): &(Scalar, Node)) -> Option<Schema> {
        let is_flow = match value {
            Node::Scalar(_) => return None,
            Node::Seq(seq) => seq.is_flow(),
            Node::Map(map) => map.is_flow(),
        };
        let key = key.text.exact_span()?;
        let after = comment_after(&value.span().filter(|_| is_flow).unwrap_or_else(|| key.clone()));
        let comment: Span = after.or_else(|| {
            let mut lines =
                comments_before(&key, 0).into_iter().skip_while(|line| line.range().is_empty());
            lines.next().filter(|_| lines.next().is_none())
        })?;
        let comment = Text::from(comment);
        let json = comment.trim_start_matches('#').trim();
        let node = (json.starts_with('{') && is_json(json))
            .then(|| parse_one(&comment.sub(json)))?
            .ok()?;
        (!node.entries().is_empty()).then(|| self.resolve(&node).unwrap_or(Schema::OpenApi(node)))
    }
}

pub(crate) fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

impl Schema {
    /// The keys by which a list merges, which are none for a set of scalars; `None` if it is replaced whole.
    pub(crate) fn merge_keys(&self) -> Option<Vec<&str>> {
        match self {
            Self::Builtin(fields) => fields.merge_keys.map(<[_]>::to_vec),
            Self::OpenApi(node) => {
                node.str_at(&["x-kubernetes-patch-strategy"])?
                    .split(',')
                    .find(|strategy| *strategy == "merge")?;
                Some(match node.get("x-kubernetes-list-map-keys") {
                    Some(keys) => keys.items().iter().filter_map(Node::as_str).collect(),
                    None => node.str_at(&["x-kubernetes-patch-merge-key"]).into_iter().collect(),
                })
            }
        }
    }
}
