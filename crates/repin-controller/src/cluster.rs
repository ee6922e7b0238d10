//! The API server. Every write passes through here, and only a leader's goes on.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{
    Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams,
};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Settings;
use crate::lease::Term;
use crate::{Key, Object};

/// The name under which repin owns fields and reports events.
pub const MANAGER: &str = "repin";

const REQUESTS_AT_ONCE: usize = 16;
const REQUEST_TIME: Duration = Duration::from_secs(30);

/// A kind of object, in the version that the cluster serves.
pub type Kind = Arc<ApiResource>;

/// A kind that every cluster has, such as `("", "Secret", "secrets")`.
pub fn built_in(group: &str, kind: &str, plural: &str) -> Kind {
    Arc::new(ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", kind), plural))
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("this process does not hold the lease, so it writes nothing")]
    NotLeader,
}

impl ApiError {
    pub fn is(&self, status: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }
}

/// One request, under the time limit.
pub(crate) async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(REQUEST_TIME, Box::pin(request)).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            Err(ApiError::Refused { code: status.code, message: status.message })
        }
        Ok(Err(error)) => Err(ApiError::Unreachable(error.to_string())),
        Err(_) => Err(ApiError::Unreachable(format!("no answer in {REQUEST_TIME:?}"))),
    }
}

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    turns: Arc<Semaphore>,
    pub term: Term,
}

impl Cluster {
    /// Finds the cluster as kubectl does, or else from inside a pod.
    pub(crate) async fn connect(settings: &Settings) -> kube::Result<Self> {
        let options = KubeConfigOptions { context: settings.context.clone(), ..Default::default() };
        let client = match (&settings.kubeconfig, &settings.context) {
            (None, None) => kube::Client::try_default().await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?.try_into()?,
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options)
                    .await?
                    .try_into()?
            }
        };
        Ok(Self {
            client,
            turns: Arc::new(Semaphore::new(REQUESTS_AT_ONCE)),
            term: Term::default(),
        })
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub(crate) fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// With no namespace, for all of them, or for a kind that has none.
    pub(crate) fn api(&self, kind: &Kind, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace.filter(|namespace| !namespace.is_empty()) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &**kind),
            None => Api::all_with(self.client.clone(), &**kind),
        }
    }

    /// The kind in the newest version that is served, if its CRD is installed.
    pub async fn discover(&self, group: &str, kind: &str) -> Result<Option<Kind>, ApiError> {
        let groups = ask(self.client.list_api_groups()).await?.groups;
        for served in groups.iter().filter(|one| one.name == group).flat_map(|one| &one.versions) {
            let resources =
                ask(self.client.list_api_group_resources(&served.group_version)).await?;
            let mut resources = resources.resources.iter();
            if let Some(found) = resources.find(|one| one.kind == kind && !one.name.contains('/')) {
                let named = GroupVersionKind::gvk(group, &served.version, kind);
                return Ok(Some(Arc::new(ApiResource::from_gvk_with_plural(&named, &found.name))));
            }
        }
        Ok(None)
    }

    /// The object as it is now.
    pub async fn get(&self, kind: &Kind, key: &Key) -> Result<Option<DynamicObject>, ApiError> {
        // Names come from users, and become part of a path.
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
        };
        if !is_name(&key.name) || !(key.namespace.is_empty() || is_name(&key.namespace)) {
            return Ok(None);
        }
        let _turn = self.turn().await;
        ask(self.api(kind, Some(&key.namespace)).get_opt(&key.name)).await
    }

    /// Applies a merge patch, unless the object has changed since it was read: that is status 409.
    pub async fn patch(
        &self,
        kind: &Kind,
        object: &Object,
        patch: Value,
    ) -> Result<Object, ApiError> {
        let _turn = self.turn().await;
        let (api, patch) = self.conditional(kind, object, patch)?;
        Ok(Object::new(kind, ask(api.patch(&object.key.name, &patching(), &patch)).await?))
    }

    /// Merges what `change` makes of the object's status into it, and returns the status that it
    /// replaced. A write that meets a newer object starts again from that. `None` where nothing would
    /// change, or the object is gone.
    pub async fn update_status(
        &self,
        kind: &Kind,
        object: &Object,
        change: impl Fn(&Value) -> Value,
    ) -> Result<Option<Value>, ApiError> {
        let mut newer = None;
        loop {
            let (is_fresh, object) = (newer.is_some(), newer.as_ref().unwrap_or(object));
            let turn = self.turn().await;
            let old = object.status();
            let new = change(&old);
            if !is_merged(&new, &old) {
                let (api, patch) = self.conditional(kind, object, json!({"status": new}))?;
                match ask(api.patch_status(&object.key.name, &patching(), &patch)).await {
                    Ok(_) => return Ok(Some(old)),
                    Err(error) if error.is(404) => return Ok(None),
                    Err(error) if error.is(409) => {}
                    Err(error) => return Err(error),
                }
            } else if is_fresh {
                // The watch's copy is not enough for that, since it may lack the last write.
                return Ok(None);
            }
            drop(turn);
            let now = self.get(kind, &object.key).await?.map(|now| Object::new(kind, now));
            match now.filter(|now| now.uid == object.uid) {
                Some(now) => newer = Some(now),
                None => return Ok(None),
            }
        }
    }

    pub(crate) async fn create(&self, kind: &Kind, object: &DynamicObject) -> Result<(), ApiError> {
        let _turn = self.turn().await;
        self.require_lease()?;
        let api = self.api(kind, object.metadata.namespace.as_deref());
        ask(api.create(&PostParams::default(), object)).await.map(drop)
    }

    fn conditional(
        &self,
        kind: &Kind,
        object: &Object,
        mut patch: Value,
    ) -> Result<(Api<DynamicObject>, Patch<Value>), ApiError> {
        self.require_lease()?;
        patch["metadata"]["resourceVersion"] = json!(object.version);
        Ok((self.api(kind, Some(&object.key.namespace)), Patch::Merge(patch)))
    }

    fn require_lease(&self) -> Result<(), ApiError> {
        self.term.is_held().ok_or(ApiError::NotLeader)
    }

    async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }
}

fn patching() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

/// Whether a merge patch would leave `target` as it is.
fn is_merged(patch: &Value, target: &Value) -> bool {
    match patch.as_object() {
        Some(fields) => fields.iter().all(|(key, value)| is_merged(value, &target[key])),
        None => patch == target,
    }
}
