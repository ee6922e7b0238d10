//! The finalizer of a controller that repin stands in for, which each object has until it is deleted.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;

use crate::{Core, Object, Store};

/// How long the watch gets to bring a version that a write has missed.
const AFTER_CONFLICT: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Adds and removes it from now on. One object at a time, so that it never holds up a status.
pub fn keep(core: &Arc<Core>, store: &Arc<Store>, finalizer: &'static str) {
    let (core, own, changed) = (Arc::clone(core), Arc::clone(store), Arc::new(Notify::new()));
    let bell = Arc::clone(&changed);
    store.on_change(move |_| bell.notify_one());
    tokio::spawn(async move {
        loop {
            match sweep(&core, &own, finalizer).await {
                Some(pause) => tokio::time::sleep(pause).await,
                None => changed.notified().await,
            }
        }
    });
}

fn is_amiss(object: &Object, finalizer: &str) -> bool {
    object.finalizers.iter().any(|name| name == finalizer) == object.is_deleted
}

/// Says when to try again, if a write failed.
async fn sweep(core: &Core, store: &Store, finalizer: &str) -> Option<Duration> {
    let amiss =
        store.all().into_iter().filter(|object| is_amiss(object, finalizer) && core.serves(object));
    let mut pause = None;
    for key in amiss.map(|object| object.key.clone()).collect::<Vec<_>>() {
        let Some(object) = store.get(&key).filter(|object| is_amiss(object, finalizer)) else {
            continue;
        };
        let others = object.finalizers.iter().map(String::as_str).filter(|name| *name != finalizer);
        let wanted: Vec<_> = others.chain((!object.is_deleted).then_some(finalizer)).collect();
        let patch = json!({"metadata": {"finalizers": wanted}});
        match core.cluster.patch(&store.kind, &object, patch).await {
            Err(error) if error.is(409) => pause = pause.max(Some(AFTER_CONFLICT)),
            Err(error) if !error.is(404) => {
                tracing::warn!(%error, "cannot write the finalizer of {} {key}", store.kind.kind);
                pause = Some(AFTER_FAILURE);
            }
            _ => {}
        }
    }
    pause
}
