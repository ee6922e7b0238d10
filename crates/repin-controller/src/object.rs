//! A Kubernetes object, kept as text so that thousands of them stay small.

use std::fmt;
use std::sync::Arc;

use kube::api::DynamicObject;
use repin_source::{Diagnostic, File, Text};
use repin_yaml::Node;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Kind;

/// The fields that decide a policy's choice, as `managedFields` names them.
const CHOOSING: [&str; 3] = ["f:policy", "f:filterTags", "f:imageRepositoryRef"];

/// An object's namespace and name. It prints as `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// How one object names another.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub name: String,
    pub namespace: Option<String>,
}

impl Reference {
    pub fn seen_from(&self, holder: &Key) -> Key {
        let namespace = self.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        Key::new(namespace.unwrap_or(&holder.namespace), &self.name)
    }
}

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub uid: Box<str>,
    pub version: Box<str>,
    pub generation: i64,
    pub is_deleted: bool,
    pub finalizers: Box<[String]>,
    /// Its last reconcile request. Kept apart from what was written, since it changes no plan.
    pub request: Option<String>,
    /// What its user wrote, as JSON: the kind, name, labels, annotations and spec.
    written: Box<str>,
    status: Box<str>,
}

impl Object {
    pub fn new(kind: &Kind, object: DynamicObject) -> Self {
        let DynamicObject { metadata, mut data, .. } = object;
        let mut annotations = metadata.annotations.unwrap_or_default();
        // It is a second copy of the whole object.
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        let request = annotations.remove("reconcile.fluxcd.io/requestedAt");
        let key = Key::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        );
        // The last edit of a policy ends a hold on its pins. Creating it, as in a new cluster, is none.
        let edits = metadata.managed_fields.into_iter().flatten().filter(|edit| {
            let spec = edit.fields_v1.as_ref().and_then(|fields| fields.0.get("f:spec"));
            spec.is_some_and(|spec| CHOOSING.iter().any(|field| spec.get(field).is_some()))
        });
        let edited = edits.filter_map(|edit| edit.time).max();
        let edited = edited.filter(|time| Some(time) > metadata.creation_timestamp.as_ref());
        let edited = edited.map(|time| json!({"time": time, "fieldsV1": {"f:spec": {}}}));
        let mut take = |field| data.get_mut(field).map_or_else(|| json!({}), Value::take);
        let written = json!({
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "metadata": {
                "namespace": key.namespace,
                "name": key.name,
                "labels": metadata.labels.unwrap_or_default(),
                "annotations": annotations,
                "managedFields": edited.as_slice(),
            },
            "spec": take("spec"),
        });
        Self {
            key,
            uid: metadata.uid.unwrap_or_default().into(),
            version: metadata.resource_version.unwrap_or_default().into(),
            generation: metadata.generation.unwrap_or_default(),
            is_deleted: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.unwrap_or_default().into(),
            request,
            written: written.to_string().into(),
            status: take("status").to_string().into(),
        }
    }

    /// Whether the two differ in no more than what controllers write.
    pub fn asks_the_same(&self, other: &Self) -> bool {
        (&self.uid, self.is_deleted, &self.request, &self.written)
            == (&other.uid, other.is_deleted, &other.request, &other.written)
    }

    /// The kind, metadata and spec, as JSON text.
    pub fn text(&self) -> &str {
        &self.written
    }

    /// The kind, metadata and spec.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.written).unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.status).unwrap_or_default()
    }

    pub fn spec<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        #[derive(Deserialize)]
        struct Whole<T> {
            spec: T,
        }
        serde_json::from_str::<Whole<T>>(&self.written).map(|whole| whole.spec)
    }

    /// The kind, metadata and spec, as the planner reads them.
    pub fn node(&self) -> Result<Node, Diagnostic> {
        let file = File::detached(&self.key.to_string(), self.written.as_bytes());
        repin_yaml::parse_one(&Text::from(file.span(0..file.text().len())))
    }
}
