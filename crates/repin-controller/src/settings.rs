//! What the controller is told at its start.

use std::path::PathBuf;
use std::time::Duration;

use repin_kustomize::LabelSelector;
use repin_net::http::Url;

pub struct Settings {
    /// In the place of kubectl's own file, and of its current context.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The controller's own namespace, which holds its leases. `None` for the kubeconfig's, or Flux's.
    pub namespace: Option<String>,
    /// Otherwise it serves only its own.
    pub all_namespaces: bool,
    /// With `None`, each whose CRDs are installed.
    pub only: Option<Ecosystem>,
    pub shard: Option<Shard>,
    /// With `None` it writes without a lease.
    pub election: Option<Election>,
    /// Writes nothing, and logs what it would do differently.
    pub dry_run: bool,
    pub events_addr: Option<Url>,
    pub no_cross_namespace_refs: bool,
    /// Whose pull secrets apply where an object names no ServiceAccount.
    pub default_service_account: Option<String>,
    /// The first and the longest wait after a failure.
    pub retry_delays: (Duration, Duration),
    /// What SSH may use, with commas between the names. `None` for OpenSSH's own choice.
    pub ssh_kex_algorithms: Option<String>,
    pub ssh_host_key_algorithms: Option<String>,
    /// Whether charts are rendered.
    pub helm: bool,
    /// Holds the clones, in a folder for each namespace. It may be deleted at any time.
    pub cache: PathBuf,
    pub argo: crate::ArgoSettings,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ecosystem {
    Flux,
    ArgoCd,
}

/// The objects that this process serves, by their labels.
pub struct Shard {
    /// As it was typed, which names the shard's leases.
    pub text: String,
    pub selector: LabelSelector,
}

#[derive(Clone, Copy)]
pub struct Election {
    pub lease_duration: Duration,
    /// How long it goes on writing without a renewal. Shorter than the lease.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
    pub release_on_cancel: bool,
}
