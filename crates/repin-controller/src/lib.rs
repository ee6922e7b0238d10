//! Kubernetes objects in, status and events out.
//!
//! A [`Store`] watches each kind, and each object has a task. Scans and passes run on the loop that
//! `repin serve` runs on too.

mod argo;
mod cluster;
mod events;
mod finalizer;
mod flux;
mod lease;
mod links;
mod object;
mod run;
mod secrets;
mod settings;
mod shared;
mod store;
mod tasks;

use repin_net::Environment;

pub use argo::{ArgoSettings, CommitSettings};
pub use cluster::{ApiError, Cluster, Kind, built_in};
pub use events::{Events, Severity};
pub use links::Links;
pub use object::{Key, Object, Reference};
pub use run::{ControllerError, run};
pub use secrets::Secret;
pub use settings::{Ecosystem, Election, Settings, Shard};
pub use shared::{Core, NamedLogin};
pub use store::{Selection, Store};
pub use tasks::{Next, Reconciler, Tasks};

/// Well within what a condition or an event may hold.
const LONGEST_MESSAGE: usize = 4000;

/// A message, cut to fit a condition or an event.
fn clipped(message: &str) -> String {
    match message.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => format!("{}…", &message[..end]),
        None => message.to_owned(),
    }
}

/// The pod's name.
fn instance() -> String {
    std::env::var("HOSTNAME").unwrap_or_default()
}

/// For a tenant's forge, which must never get a token of this process.
fn no_environment() -> Environment {
    std::iter::empty::<(&str, &str)>().collect()
}
