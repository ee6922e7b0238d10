//! `controller`: the flags of Flux's two image controllers and of Image Updater, and a few of repin's own.

mod updater;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Arg, ArgAction, Args, ValueEnum};
use repin_controller::{Ecosystem, Election, Settings, Shard};
use repin_gosyntax::parse_duration;
use repin_kustomize::LabelSelector;
use repin_net::Registries;
use repin_net::http::Url;
use repin_run::watch::{Loop, terminated};
use repin_serve::log::Encoding;
use repin_serve::{Site, listen};
use repin_source::Diagnostic;
use tracing::Level;

use super::serve::bind;
use crate::Status;
use crate::context::Context;
use crate::error::{Error, Result};

const PAGE_ADDR: &str = "127.0.0.1:9441";

/// Their flags that tune what repin does not have. Each takes a value.
const WITHOUT_EFFECT: [&str; 11] = [
    "concurrent",
    "gc-interval",
    "kube-api-burst",
    "kube-api-qps",
    "max-concurrent-apps",
    "max-concurrent-reconciles",
    "requeue-dependency",
    "storage-compression-threshold",
    "storage-value-log-file-size",
    "token-cache-max-duration",
    "token-cache-max-size",
];

/// Go's way: `--flag`, or `--flag=false`.
fn switch(flag: Arg) -> Arg {
    flag.action(ArgAction::Set)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("true")
        .value_name("BOOL")
}

#[derive(Args)]
#[command(args(WITHOUT_EFFECT.map(|name| Arg::new(name).long(name).hide(true))))]
#[command(mut_args(|flag| if matches!(flag.get_action(), ArgAction::SetTrue) { switch(flag) } else { flag }))]
#[command(args_override_self = true)]
pub struct Controller {
    /// Take no lease, write nothing, and log what would be done differently
    #[arg(long, default_value = "false")]
    dry_run: bool,
    /// Serve only these objects [default: each kind whose CRDs are installed]
    #[arg(long, value_name = "ECOSYSTEM")]
    only: Option<Only>,
    /// Render Helm charts, with the `helm` on PATH
    #[arg(long, default_value = "false")]
    enable_helm: bool,
    /// The cluster to serve [default: kubectl's, or the pod's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The controller's own namespace [default: that of the pod or the kubeconfig, else flux-system]
    #[arg(long, value_name = "NAME", env = "RUNTIME_NAMESPACE")]
    namespace: Option<String>,
    /// With false, serve only that namespace
    #[arg(long, default_value = "true")]
    watch_all_namespaces: bool,
    /// Serve only the objects with these labels, such as sharding.fluxcd.io/key=shard1
    #[arg(long, value_name = "SELECTOR", default_value = "", hide_default_value = true)]
    watch_label_selector: String,
    /// Lend no tenant the controller's cloud identity, and give rules this account's pull secrets
    #[arg(long, value_name = "NAME")]
    default_service_account: Option<String>,
    /// Where to post events for Flux's Alerts
    #[arg(long, value_name = "URL", default_value = "", hide_default_value = true)]
    events_addr: String,
    /// Where to keep clones [default: the user's cache folder]
    #[arg(long, value_name = "DIR")]
    storage_path: Option<PathBuf>,
    /// Where to serve metrics; :PORT is every interface, and 0 is off
    #[arg(long, value_name = "ADDR", default_value = ":8080", alias = "metrics-bind-address")]
    metrics_addr: String,
    /// Where to serve /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = ":9440", alias = "health-probe-bind-address")]
    health_addr: String,
    /// Where to serve the page, which shows every namespace to anyone who reaches it
    #[arg(long, value_name = "ADDR", default_value = PAGE_ADDR)]
    page_addr: String,
    /// Where to take webhooks, whose secret is read from REPIN_WEBHOOK_SECRET
    #[arg(long, value_name = "ADDR", default_value = "0")]
    webhook_addr: String,
    /// The least severe events to log: debug, info, warn or error
    #[arg(long, value_name = "LEVEL", default_value = "info", alias = "loglevel")]
    log_level: Level,
    /// json or console
    #[arg(long, value_name = "ENCODING", default_value = "json", alias = "logformat")]
    log_encoding: Encoding,
    /// The first wait after a failure
    #[arg(long, value_name = "DURATION", default_value = "750ms", value_parser = positive)]
    min_retry_delay: Duration,
    /// The longest wait after a failure
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = positive)]
    max_retry_delay: Duration,
    /// Write only while holding the leases of the controllers that repin stands in for
    #[arg(long, default_value = "true", alias = "leader-election")]
    enable_leader_election: bool,
    /// How long others wait for a leader that has gone silent
    #[arg(long, value_name = "DURATION", default_value = "35s", value_parser = positive)]
    leader_election_lease_duration: Duration,
    /// How long a leader goes on without a renewal
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = positive)]
    leader_election_renew_deadline: Duration,
    /// How often a lease is renewed or tried for
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = positive)]
    leader_election_retry_period: Duration,
    /// Give the leases up at the end
    #[arg(long, default_value = "true")]
    leader_election_release_on_cancel: bool,
    #[arg(long, hide = true, value_delimiter = ',', value_parser = feature_gate)]
    feature_gates: Vec<()>,
    /// The key exchanges that SSH may use [default: OpenSSH's]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ssh_kex_algos: Vec<String>,
    /// The kinds of host key that SSH accepts [default: OpenSSH's]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    ssh_hostkey_algos: Vec<String>,
    #[command(flatten)]
    updater: updater::Updater,
}

#[derive(Clone, Copy, ValueEnum)]
enum Only {
    Flux,
    Argocd,
}

fn positive(text: &str) -> std::result::Result<Duration, String> {
    let duration = parse_duration(text).map_err(|error| error.to_string())?;
    (!duration.is_zero()).then_some(duration).ok_or("it must be more than zero".into())
}

fn feature_gate(text: &str) -> std::result::Result<(), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    match (name.trim(), value.trim().to_lowercase().parse::<bool>()) {
        ("", _) => Ok(()),
        (_, Err(_)) => Err("write each as NAME=true or NAME=false".into()),
        ("GitForcePushBranch", Ok(false)) => Err("repin rebuilds a push branch that holds only \
                                                  its own commits; protect the branch to forbid \
                                                  that"
            .into()),
        (
            "CacheSecretsAndConfigMaps"
            | "FluxStorage"
            | "GitAllBranchReferences"
            | "GitForcePushBranch"
            | "GitShallowClone"
            | "GitSparseCheckout"
            | "ObjectLevelWorkloadIdentity",
            _,
        ) => Ok(()),
        _ => Err(format!("Flux's image controllers have no feature gate `{name}`")),
    }
}

impl Controller {
    pub fn run(self, context: &Context) -> Result {
        let (settings, runtime, secret) =
            (self.settings(context)?, context.runtime()?, repin_serve::secret());
        if self.webhook_addr != "0" && secret.is_none() {
            return Err(Error::new("webhooks need a secret", "set REPIN_WEBHOOK_SECRET"));
        }
        let options = repin_net::Options {
            mirrors: context.mirror.clone(),
            ambient: false,
            ..Default::default()
        };
        let lp = Loop::new(Arc::new(Registries::new(options)), runtime.clone());
        repin_serve::log::start(self.log_encoding, self.log_level);
        runtime.block_on(async {
            let terminated = terminated()?;
            let plain = Site { lp: lp.clone(), page: false, secret: None, metrics: None };
            let sites = [
                ("--metrics-addr", &self.metrics_addr, plain.clone()),
                ("--health-addr", &self.health_addr, plain.clone()),
                ("--page-addr", &self.page_addr, Site { page: true, ..plain.clone() }),
                ("--webhook-addr", &self.webhook_addr, Site { secret, ..plain }),
            ];
            for (flag, address, site) in sites.into_iter().filter(|(_, address, _)| *address != "0")
            {
                match bind(flag, address).await {
                    Ok(listener) => _ = tokio::spawn(listen(listener, site)),
                    // Nobody asked for this one, so it does not keep a second controller from starting.
                    Err(error) if address == PAGE_ADDR => {
                        tracing::warn!(%error, "there is no page")
                    }
                    Err(error) => return Err(error),
                }
            }
            repin_controller::run(settings, lp, terminated).await.map_err(Diagnostic::new)?;
            Ok(Status::Done)
        })
    }

    fn settings(&self, context: &Context) -> Result<Settings> {
        let is_for_a_checkout = context.remote || context.tags.is_some() || context.root.is_some();
        if is_for_a_checkout || !context.with.is_empty() || !context.within.is_empty() {
            return Err(Error::new(
                "the controller takes none of -C, --in, --with, --tags and --remote",
                "the cluster's objects say what it serves",
            ));
        }
        let election = Election {
            lease_duration: self.leader_election_lease_duration,
            renew_deadline: self.leader_election_renew_deadline,
            retry_period: self.leader_election_retry_period,
            release_on_cancel: self.leader_election_release_on_cancel,
        };
        if election.renew_deadline >= election.lease_duration
            || election.retry_period >= election.renew_deadline
        {
            return Err(Error::new(
                "with these times two replicas could lead at once",
                "make the retry period shorter than the renew deadline, and that shorter than the \
                 lease",
            ));
        }
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let shard = given(&self.watch_label_selector).map(|text| {
            LabelSelector::parse(&text.as_str().into()).map(|selector| Shard { text, selector })
        });
        let events_addr = given(&self.events_addr).map(|text| Url::parse(&text)).transpose();
        let cache =
            self.storage_path.clone().or_else(|| Some(repin_git::user_cache()?.join("tenants")));
        Ok(Settings {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            namespace: self.namespace.as_deref().and_then(given),
            all_namespaces: self.watch_all_namespaces,
            only: self.only.map(|only| match only {
                Only::Flux => Ecosystem::Flux,
                Only::Argocd => Ecosystem::ArgoCd,
            }),
            shard: shard.transpose()?,
            election: self.enable_leader_election.then_some(election),
            dry_run: self.dry_run,
            events_addr: events_addr.map_err(|error| {
                Error::new(format!("--events-addr is no URL: {error}"), "start it with http://")
            })?,
            no_cross_namespace_refs: context.no_cross_namespace_refs,
            default_service_account: self.default_service_account.as_deref().and_then(given),
            retry_delays: (self.min_retry_delay, self.max_retry_delay),
            ssh_kex_algorithms: given(&self.ssh_kex_algos.join(",")),
            ssh_host_key_algorithms: given(&self.ssh_hostkey_algos.join(",")),
            helm: self.enable_helm,
            argo: self.updater.settings(),
            cache: cache.ok_or_else(|| {
                Error::new("there is no folder to keep clones in", "give --storage-path")
            })?,
        })
    }
}
