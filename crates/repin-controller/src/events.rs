//! Kubernetes events, and their copies for Flux's notification-controller.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::DynamicObject;
use repin_net::http::{Http, Limits, Method, Request, StatusCode, Url};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::cluster::{MANAGER, built_in};
use crate::{Cluster, Kind, Object};

/// How many events may wait. Each has been logged already.
const BACKLOG: usize = 20_000;
const METADATA_PREFIX: &str = "event.toolkit.fluxcd.io/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Info,
    Error,
}

struct Event {
    kind: Kind,
    object: Arc<Object>,
    severity: Severity,
    reason: &'static str,
    message: String,
    time: Timestamp,
}

/// Sends events one at a time and in the background, so that they never hold up a status.
pub struct Events(Vec<mpsc::Sender<Arc<Event>>>);

impl Events {
    /// In a dry run they are only logged.
    pub(crate) fn start(cluster: &Cluster, forward_to: Option<Url>, is_dry: bool) -> Self {
        if is_dry {
            return Self(Vec::new());
        }
        let cluster = cluster.clone();
        let recorded = queue(move |event| record(cluster.clone(), event));
        let forwarded = forward_to.map(|url| {
            let http = Http::new(Limits { attempt: Duration::from_secs(5), ..Limits::default() });
            queue(move |event| forward(http.clone(), url.clone(), event))
        });
        Self([recorded].into_iter().chain(forwarded).collect())
    }

    pub fn emit(
        &self,
        kind: &Kind,
        object: &Arc<Object>,
        severity: Severity,
        reason: &'static str,
        message: &str,
    ) {
        let (namespace, name) = (&*object.key.namespace, &*object.key.name);
        let of = kind.kind.as_str();
        match severity {
            Severity::Info => {
                tracing::info!(controllerKind = of, namespace, name, reason, "{message}")
            }
            Severity::Error => {
                tracing::error!(controllerKind = of, namespace, name, reason, "{message}")
            }
        }
        let (kind, object, message) = (kind.clone(), object.clone(), crate::clipped(message));
        let event =
            Arc::new(Event { kind, object, severity, reason, message, time: Timestamp::now() });
        for queue in &self.0 {
            if queue.try_send(Arc::clone(&event)).is_err() {
                tracing::warn!("{BACKLOG} events are waiting, so this one is only logged");
            }
        }
    }

    /// Waits until all that were emitted are sent.
    pub(crate) async fn flush(&self) {
        for queue in &self.0 {
            let _ = queue.reserve_many(BACKLOG).await;
        }
    }
}

fn queue<F: Future<Output = Result<(), String>> + Send>(
    send: impl Fn(Arc<Event>) -> F + Send + 'static,
) -> mpsc::Sender<Arc<Event>> {
    let (sender, mut events) = mpsc::channel(BACKLOG);
    let room = sender.clone();
    tokio::spawn(async move {
        while let Some(event) = events.recv().await {
            // An event keeps its place until it is sent, which is what `flush` waits for.
            let _place = room.try_reserve();
            if let Err(error) = send(event).await {
                tracing::warn!(error, "cannot send an event");
            }
        }
    });
    sender
}

impl Event {
    fn involved(&self) -> Value {
        json!({
            "apiVersion": self.kind.api_version,
            "kind": self.kind.kind,
            "namespace": self.object.key.namespace,
            "name": self.object.key.name,
            "uid": self.object.uid,
            "resourceVersion": self.object.version,
        })
    }
}

async fn record(cluster: Cluster, event: Arc<Event>) -> Result<(), String> {
    let (kind, key) = (built_in("", "Event", "events"), &event.object.key);
    let time = format!("{:.0}", event.time);
    let stem = format!("{:.200}", key.name);
    let name = format!("{}.{:x}", stem.trim_end_matches(['-', '.']), event.time.as_nanosecond());
    let object = DynamicObject::new(&name, &kind).within(&key.namespace).data(json!({
        "involvedObject": event.involved(),
        "type": if event.severity == Severity::Error { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        "source": {"component": MANAGER},
        "reportingComponent": MANAGER,
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    }));
    cluster.create(&kind, &object).await.map_err(|error| error.to_string())
}

async fn forward(http: Http, url: Url, event: Arc<Event>) -> Result<(), String> {
    if !event.kind.group.ends_with(".toolkit.fluxcd.io") {
        return Ok(());
    }
    let whole = event.object.value();
    let annotations = whole["metadata"]["annotations"].as_object().into_iter().flatten();
    let metadata = annotations.filter(|(name, _)| name.starts_with(METADATA_PREFIX));
    let body = json!({
        "involvedObject": event.involved(),
        "severity": if event.severity == Severity::Error { "error" } else { "info" },
        "timestamp": format!("{:.0}", event.time),
        "message": event.message,
        "reason": event.reason,
        "metadata": metadata.map(|(name, value)| (name.clone(), value.clone())).collect::<Value>(),
        "reportingController": MANAGER,
        "reportingInstance": crate::instance(),
    });
    let sent = http.send(Request::new(Method::POST, url).json(&body)).await;
    match sent.and_then(|reply| reply.success()) {
        // That is its answer to an event that it has had already.
        Err(error) if error.status() != Some(StatusCode::TOO_MANY_REQUESTS) => {
            Err(error.to_string())
        }
        _ => Ok(()),
    }
}
