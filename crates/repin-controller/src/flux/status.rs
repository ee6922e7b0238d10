//! Flux's conditions, and the events that go with a change of them.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Core, Kind, Next, Object, Severity};

const SUCCEEDED: &str = "Succeeded";

/// Why an object is not ready.
#[derive(Clone, Debug)]
pub struct Fault {
    /// Whether only an edit can mend it.
    pub stalls: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Fault {
    pub fn stall(reason: &'static str, message: impl Display) -> Self {
        Self { stalls: true, reason, message: message.to_string() }
    }

    pub fn retry(reason: &'static str, message: impl Display) -> Self {
        Self { stalls: false, reason, message: message.to_string() }
    }

    /// A failure is never tried again later than a success would be.
    pub fn next(&self, interval: Duration) -> Next {
        if self.stalls { Next::OnChange } else { Next::Retry(interval) }
    }
}

/// The Ready message, or why there is none.
pub type Readiness = Result<String, Fault>;

/// What one turn has to say of an object.
pub struct Report {
    pub readiness: Readiness,
    /// The kind's own fields of the status, as a merge patch.
    pub fields: Value,
    /// Whether a new Ready message is a warning, though the object is ready.
    pub warns: bool,
}

impl From<Fault> for Report {
    fn from(fault: Fault) -> Self {
        Self { readiness: Err(fault), fields: json!({}), warns: false }
    }
}

impl Report {
    pub fn ready(message: String, fields: Value) -> Self {
        Self { readiness: Ok(message), fields, warns: false }
    }

    fn ready_condition(&self) -> (bool, &'static str, String) {
        match &self.readiness {
            Ok(message) => (true, SUCCEEDED, crate::clipped(message)),
            Err(fault) => (false, fault.reason, crate::clipped(&fault.message)),
        }
    }

    /// The merge patch for a status that is `old`.
    fn status(&self, object: &Object, old: &Value) -> Value {
        let (is_ready, reason, message) = self.ready_condition();
        let condition = |kind: &str, holds: bool, reason: &str| {
            let state = if holds { "True" } else { "False" };
            let since = condition(old, kind).filter(|old| old["status"] == state);
            json!({
                "type": kind,
                "status": state,
                "reason": reason,
                "message": message,
                "observedGeneration": object.generation,
                "lastTransitionTime": since.map_or_else(now, |old| old["lastTransitionTime"].clone()),
            })
        };
        let trouble = self.readiness.as_ref().err().map(|fault| match fault.stalls {
            true => condition("Stalled", true, reason),
            false => condition("Reconciling", true, "ProgressingWithRetry"),
        });
        let mut status = self.fields.clone();
        status["conditions"] =
            trouble.into_iter().chain([condition("Ready", is_ready, reason)]).collect();
        if !self.readiness.as_ref().is_err_and(|fault| !fault.stalls) {
            status["observedGeneration"] = object.generation.into();
        }
        if let Some(request) = &object.request {
            status["lastHandledReconcileAt"] = request.as_str().into();
        }
        status
    }

    /// Writes the status, with an event where the Ready condition says something new. Returns `next`,
    /// or a retry if the status could not be written.
    pub async fn publish(
        &self,
        core: &Core,
        kind: &Kind,
        object: &Arc<Object>,
        next: Next,
    ) -> Next {
        if core.settings.dry_run {
            self.compare(kind, object);
            return next;
        }
        match core.cluster.update_status(kind, object, |old| self.status(object, old)).await {
            Ok(None) => next,
            Ok(Some(old)) => {
                let (is_ready, reason, message) = self.ready_condition();
                if condition(&old, "Ready").is_none_or(|old| old["message"] != message) {
                    let severity =
                        if is_ready && !self.warns { Severity::Info } else { Severity::Error };
                    core.events.emit(kind, object, severity, reason, &message);
                }
                next
            }
            Err(error) => {
                tracing::warn!(%error, "cannot write the status of {} {}", kind.kind, object.key);
                Next::Retry(Duration::from_secs(30))
            }
        }
    }

    /// Logs where the status that another controller wrote differs from this in substance.
    fn compare(&self, kind: &Kind, object: &Object) {
        let (theirs, (is_ready, _, message)) = (object.status(), self.ready_condition());
        let was_ready = condition(&theirs, "Ready").is_some_and(|ready| ready["status"] == "True");
        let differs = |field| {
            let (ours, theirs) = (self.fields.pointer(field), theirs.pointer(field));
            ours.is_some_and(|ours| ours != theirs.unwrap_or(&Value::Null))
        };
        let fields = ["/latestRef/tag", "/latestRef/digest", "/lastScanResult/tagCount"];
        if is_ready != was_ready || self.warns || fields.into_iter().any(differs) {
            let said = condition(&theirs, "Ready").and_then(|ready| ready["message"].as_str());
            let said = said.unwrap_or("nothing");
            would(
                kind,
                object,
                &format!("report Ready={is_ready}: {message}; the status says: {said}"),
            );
        }
    }
}

/// Logs what a dry run leaves undone.
pub fn would(kind: &Kind, object: &Object, what: &str) {
    let (namespace, name) = (&*object.key.namespace, &*object.key.name);
    tracing::warn!(controllerKind = kind.kind, namespace, name, "dry run: would {what}");
}

/// Whether the object has a reconcile request that its status has not answered.
pub fn is_requested(object: &Object) -> bool {
    object.request.as_ref().is_some_and(|at| object.status()["lastHandledReconcileAt"] != **at)
}

pub fn now() -> Value {
    format!("{:.0}", Timestamp::now()).into()
}

pub fn condition<'a>(status: &'a Value, kind: &str) -> Option<&'a Value> {
    status["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}
