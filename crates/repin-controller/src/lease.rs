//! Leader election on Leases, by the rules of client-go, whose holders repin must share them with.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, select_all};
use jiff::Timestamp;
use kube::api::{Api, DynamicObject, PostParams};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Notify;

use crate::cluster::{ApiError, ask, built_in};
use crate::{Cluster, Election};

/// Whether this process may write. It ends by the clock, even where the process was frozen meanwhile.
#[derive(Clone, Debug, Default)]
pub struct Term(Arc<Mutex<Right>>);

#[derive(Clone, Copy, Debug, Default)]
enum Right {
    #[default]
    None,
    Until(Instant),
    Always,
}

impl Term {
    pub fn is_held(&self) -> bool {
        match *self.0.lock() {
            Right::None => false,
            Right::Until(end) => Instant::now() < end,
            Right::Always => true,
        }
    }

    pub(crate) fn hold_without_election(&self) {
        *self.0.lock() = Right::Always;
    }
}

impl repin_git::Fence for Term {
    fn is_open(&self) -> bool {
        self.is_held()
    }
}

/// The name that Flux gives a controller's lease, which differs from shard to shard.
pub(crate) fn name_for_shard(name: &str, selector: Option<&str>) -> String {
    match selector {
        Some(selector) => format!("{name}-{}", hex::encode(&Sha256::digest(selector)[..4])),
        None => name.to_owned(),
    }
}

struct Lease {
    name: String,
    /// Its spec as last seen, and since when by this process's clock: the holder's may be off.
    seen: Mutex<Option<(Value, Instant)>>,
    /// When the last renewal that succeeded set out.
    renewed: Mutex<Option<Instant>>,
}

/// Leads only while it holds all of its leases.
pub(crate) struct Candidate {
    api: Api<DynamicObject>,
    identity: String,
    election: Election,
    leases: Vec<Lease>,
    term: Term,
    elected: Notify,
}

impl Candidate {
    pub fn new(cluster: &Cluster, home: &str, election: Election, mut names: Vec<String>) -> Self {
        names.sort();
        let lease = |name| Lease { name, seen: Mutex::default(), renewed: Mutex::default() };
        Self {
            api: cluster.api(&built_in("coordination.k8s.io", "Lease", "leases"), Some(home)),
            identity: format!("repin_{}_{:016x}", crate::instance(), fastrand::u64(..)),
            election,
            leases: names.into_iter().map(lease).collect(),
            term: cluster.term.clone(),
            elected: Notify::new(),
        }
    }

    pub async fn elected(&self) {
        self.elected.notified().await;
    }

    /// Takes the leases and keeps them. It returns only once they are lost.
    pub async fn campaign(&self) {
        while !self.take_all().await {
            tokio::time::sleep(self.election.retry_period).await;
        }
        self.extend();
        tracing::info!("holds the leases, and leads");
        self.elected.notify_one();
        select_all(self.leases.iter().map(|lease| Box::pin(self.keep(lease)))).await;
        *self.term.0.lock() = Right::None;
    }

    /// Takes them in order of name, so that two replicas never hold one each. Those further on are
    /// looked at too, so that they all run out at once.
    async fn take_all(&self) -> bool {
        let mut has_all = true;
        for lease in &self.leases {
            has_all &= self.try_for(lease, has_all).await.unwrap_or(false);
        }
        has_all
    }

    async fn keep(&self, lease: &Lease) {
        while self.term.is_held() {
            tokio::time::sleep(self.election.retry_period).await;
            // A term that has run out is over for good, since another may have led meanwhile.
            if self.try_for(lease, self.term.is_held()).await == Some(false) || !self.term.is_held()
            {
                return;
            }
            self.extend();
        }
    }

    fn extend(&self) {
        let oldest = self.leases.iter().map(|lease| *lease.renewed.lock()).min().flatten();
        let end = oldest.and_then(|oldest| oldest.checked_add(self.election.renew_deadline));
        *self.term.0.lock() = end.map_or(Right::None, Right::Until);
    }

    /// Whether the lease is ours now. `None` where the API server did not tell.
    async fn try_for(&self, lease: &Lease, may_take: bool) -> Option<bool> {
        let limit = self.election.renew_deadline / 2;
        let error = match tokio::time::timeout(limit, self.exchange(lease, may_take)).await {
            Ok(Ok(is_ours)) => return Some(is_ours),
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!(%error, "cannot take or renew the lease {}", lease.name);
        None
    }

    async fn exchange(&self, lease: &Lease, may_take: bool) -> Result<bool, ApiError> {
        let start = Instant::now();
        let found = ask(self.api.get_opt(&lease.name)).await?;
        let spec = found.as_ref().map_or(&Value::Null, |found| &found.data["spec"]);
        let holder = spec["holderIdentity"].as_str().unwrap_or_default();
        let is_ours = holder == self.identity;
        let is_free = is_ours || lease.has_run_out(spec, holder) || holder.is_empty();
        if !may_take || !is_free {
            return Ok(false);
        }
        let now = json!(format!("{:.6}", Timestamp::now()));
        let turns =
            spec["leaseTransitions"].as_i64().map_or(0, |turns| turns + i64::from(!is_ours));
        let data = json!({"spec": {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.election.lease_duration.as_secs_f64().ceil() as u64,
            "acquireTime": if is_ours { &spec["acquireTime"] } else { &now },
            "renewTime": now,
            "leaseTransitions": turns,
        }});
        let params = PostParams::default();
        match found {
            // It carries the version that was read, so of two rivals only one succeeds.
            Some(found) => ask(self.api.replace(&lease.name, &params, &found.data(data))).await?,
            None => {
                let kind = built_in("coordination.k8s.io", "Lease", "leases");
                let new = DynamicObject::new(&lease.name, &kind).data(data);
                ask(self.api.create(&params, &new)).await?
            }
        };
        *lease.renewed.lock() = Some(start);
        Ok(true)
    }

    /// Stops writing, and lets the next leader start at once.
    pub async fn resign(&self) {
        *self.term.0.lock() = Right::None;
        let release = async |lease: &Lease| {
            let found = ask(self.api.get_opt(&lease.name)).await?;
            let ours = found.filter(|found| found.data["spec"]["holderIdentity"] == self.identity);
            let Some(mut ours) = ours else { return Ok(()) };
            ours.data["spec"]["holderIdentity"] = json!("");
            ask(self.api.replace(&lease.name, &PostParams::default(), &ours)).await.map(drop)
        };
        let leases = self.leases.iter().filter(|_| self.election.release_on_cancel);
        for error in join_all(leases.map(release)).await.into_iter().filter_map(Result::err) {
            tracing::warn!(%error, "cannot release a lease, so the next leader waits until it runs out");
        }
    }
}

impl Lease {
    fn has_run_out(&self, spec: &Value, holder: &str) -> bool {
        let mut seen = self.seen.lock();
        let before = seen.take();
        if !holder.is_empty()
            && before.as_ref().is_none_or(|(old, _)| old["holderIdentity"] != holder)
        {
            tracing::info!("the lease {} is held by {holder}", self.name);
        }
        let since =
            before.filter(|(old, _)| old == spec).map_or_else(Instant::now, |(_, since)| since);
        *seen = Some((spec.clone(), since));
        since.elapsed() >= Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(0))
    }
}
