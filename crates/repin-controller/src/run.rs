//! The controller's life: find the cluster, wait for the leases, serve, and hand over.

use std::future::pending;
use std::time::Duration;

use repin_run::watch::Loop;

use crate::argo::{self, Argo};
use crate::flux::{self, Flux};
use crate::lease::{Candidate, name_for_shard};
use crate::{ApiError, Cluster, Core, Ecosystem, Settings};

/// How long the last events may hold up the end.
const FLUSH: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    #[error("cannot find a cluster; set KUBECONFIG, or run it in a pod: {0}")]
    NoCluster(#[from] Box<kube::Error>),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(
        "there is nothing to serve; install the CRDs of Flux's image objects and GitRepository, \
         or of Argo CD"
    )]
    NothingToServe,
    #[error("the lease is lost, so another process may be writing; this one stops")]
    LeaseLost,
}

/// Serves the cluster until `stop` ends. After an error the process must end.
pub async fn run(
    mut settings: Settings,
    looping: Loop,
    stop: impl Future<Output = ()>,
) -> Result<(), ControllerError> {
    let (cluster, only) = (Cluster::connect(&settings).await.map_err(Box::new)?, settings.only);
    let wants = |ecosystem| only.is_none_or(|only| only == ecosystem);
    let flux = if wants(Ecosystem::Flux) { Flux::discover(&cluster).await? } else { None };
    let is_homeless = settings.namespace.is_none() && cluster.default_namespace() == "default";
    if is_homeless && settings.all_namespaces {
        settings.argo.namespace.get_or_insert_with(|| argo::HOME.into());
    }
    if is_homeless && settings.all_namespaces && flux.is_some() {
        settings.namespace = Flux::usual_home(&cluster).await?;
    }
    let core = Core::new(settings, cluster, looping);
    let Settings { shard, election, dry_run, .. } = &core.settings;
    let argo = if wants(Ecosystem::ArgoCd) { Argo::discover(&core).await? } else { None };
    let mut leases = Vec::from_iter(argo.is_some().then_some(argo::LEASE));
    leases.extend(flux.iter().flat_map(|_| flux::LEASES));
    if leases.is_empty() {
        return Err(ControllerError::NothingToServe);
    }

    let selector = shard.as_ref().map(|shard| shard.text.as_str());
    let leases = leases.into_iter().map(|name| name_for_shard(name, selector)).collect();
    let candidate = election.filter(|_| !dry_run);
    let candidate =
        candidate.map(|election| Candidate::new(&core.cluster, &core.home, election, leases));
    let lose = async {
        match &candidate {
            Some(candidate) => candidate.campaign().await,
            None => pending().await,
        }
    };
    let serve = async {
        // A replica that waits is ready too, or a rolling update would never end.
        core.looping.board.set_ready(true);
        match &candidate {
            Some(candidate) => candidate.elected().await,
            None if *dry_run => {
                tracing::info!("this is a dry run: it takes no lease, and writes nothing")
            }
            None => core.cluster.term.hold_without_election(),
        }
        if let Some(kinds) = argo {
            tokio::spawn(Argo::serve(std::sync::Arc::clone(&core), kinds));
        }
        if let Some(kinds) = flux {
            Flux::start(&core, kinds).await;
        }
        pending().await
    };
    // The leases are kept until the last push has ended.
    let wind_down = async {
        stop.await;
        core.looping.stop().await;
        let _ = tokio::time::timeout(FLUSH, core.events.flush()).await;
    };
    let ended = tokio::select! {
        () = lose => Err(ControllerError::LeaseLost),
        failure = serve => Err(failure),
        () = wind_down => Ok(()),
    };
    if let Some(candidate) = candidate.filter(|_| ended.is_ok()) {
        candidate.resign().await;
    }
    ended
}
