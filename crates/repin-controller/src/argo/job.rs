//! One route: what its plans are given, and its turns at writing to Git.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use repin_plan::{Live, Options};
use repin_run::deliver::{PullOptions, Shipping, State};
use repin_run::watch::{Report, Settings, Task};
use repin_source::TreeName;
use repin_yaml::Node;
use serde_json::json;
use tokio::runtime::Handle;

use super::Argo;
use super::logins::{Logins, USUAL};
use super::repositories::{Access, Keyring, Sources};
use super::routes::{Branch, Load, Route, identity, repositories};
use super::status::Outcome;

const GIT_TIME: std::time::Duration = std::time::Duration::from_secs(120);

pub struct Job {
    pub argo: Arc<Argo>,
    pub namespace: Arc<str>,
    pub route: Route,
    load: Mutex<Arc<Load>>,
}

/// What one turn works with.
pub struct Turn {
    pub load: Arc<Load>,
    pub options: Options,
    pub logins: Arc<Logins>,
    /// The same for turns that are given the same.
    version: u64,
}

impl Job {
    pub fn new(argo: &Arc<Argo>, namespace: &Arc<str>, route: Route, load: Load) -> Arc<Self> {
        Arc::new(Self {
            argo: Arc::clone(argo),
            namespace: Arc::clone(namespace),
            route,
            load: Mutex::new(Arc::new(load)),
        })
    }

    pub fn load(&self) -> Arc<Load> {
        Arc::clone(&self.load.lock())
    }

    /// Returns whether the new load asks for anything else.
    pub fn replace(&self, load: Load) -> bool {
        let new = load.version();
        std::mem::replace(&mut *self.load.lock(), Arc::new(load)).version() != new
    }

    /// `NAMESPACE/UPDATER`, with the branch that it writes to.
    pub fn name(&self) -> String {
        let owner = format!(
            "{}/{}",
            self.namespace,
            self.route.updater.as_deref().unwrap_or("(annotations)")
        );
        match &self.route.git {
            Some(Branch { url, name, secret, .. }) => {
                let secret =
                    secret.as_ref().map(|secret| format!(" as {secret}")).unwrap_or_default();
                format!("{owner} {}@{}{secret}", identity(url), name.as_deref().unwrap_or("HEAD"))
            }
            None => owner,
        }
    }

    pub fn task(self: &Arc<Self>) -> impl Task + use<> {
        Pusher {
            job: Arc::clone(self),
            runtime: Handle::current(),
            keyring: Keyring::default(),
            turn: None,
        }
    }

    /// Reads the Secrets as they are now.
    pub async fn turn(&self, keyring: &mut Keyring) -> Result<Turn, String> {
        let (core, namespace, load) = (&self.argo.core, &*self.namespace, self.load());
        let logins = Arc::new(Logins::read(core, namespace, &load).await?);
        let mut hasher = DefaultHasher::new();
        (load.version(), logins.names()).hash(&mut hasher);
        let mut objects: Vec<Node> =
            load.updater.iter().filter_map(|updater| updater.node().ok()).collect();
        for name in &load.keys {
            // Of a Secret the plan sees only what is a public key.
            let Some(secret) = core.cluster.optional_secret(namespace, name).await? else {
                continue;
            };
            let public: BTreeMap<_, _> =
                secret.texts().filter(|(_, text)| text.contains("PUBLIC KEY")).collect();
            let metadata = json!({"namespace": namespace, "name": name});
            let text = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": public}).to_string();
            objects.extend(repin_yaml::parse_one(&text.into()));
            secret.revision.hash(&mut hasher);
        }
        let mut known = BTreeMap::new();
        let written = self.route.git.as_ref().map(|git| identity(&git.url));
        for (url, _) in load.applications.values().flat_map(|application| repositories(application))
        {
            let name = identity(&url);
            if Some(&name) != written.as_ref() && !known.contains_key(&name) {
                known.insert(name, keyring.open(core, namespace, &url, None).await);
            }
        }
        let live = Live {
            objects,
            automation: self.name(),
            namespace: core.home.to_string(),
            rule_login: USUAL.into(),
        };
        let options = Options {
            outside: Arc::new(Sources::new(
                known,
                core.cache_of(namespace),
                core.outside(namespace),
            )),
            writes: !core.settings.dry_run,
            live: Some(live),
            ..Options::default()
        };
        Ok(Turn { load, options, logins, version: hasher.finish() })
    }
}

struct Pusher {
    job: Arc<Job>,
    runtime: Handle,
    keyring: Keyring,
    /// Of the round in flight, or the last. Its logins must outlast the scans that use them.
    turn: Option<(Arc<Load>, Arc<Logins>)>,
}

impl Task for Pusher {
    fn settings(&mut self) -> Result<Settings, String> {
        let Job { argo, namespace, route, .. } = &*self.job;
        let (core, git) = (&argo.core, route.git.as_ref().ok_or("this route has no branch")?);
        let Turn { load, mut options, logins, version } =
            self.runtime.block_on(self.job.turn(&mut self.keyring))?;
        self.turn = Some((Arc::clone(&load), Arc::clone(&logins)));
        let opening = self.keyring.open(core, namespace, &git.url, git.secret.as_deref());
        let Access { url, credentials, http } = self.runtime.block_on(opening)?;
        options.with = vec![load.checkout(TreeName::other(namespace))];
        options.applications = Some(1);
        options.within =
            load.applications.keys().map(|name| format!("{namespace}/{name}")).collect();
        let (environment, labels) = (crate::no_environment(), git.labels.clone());
        let pulls =
            PullOptions { http, environment, labels, ..PullOptions::new(self.runtime.clone()) };
        Ok(Settings {
            branch: git.name.clone(),
            options,
            interval: core.settings.argo.interval,
            time_limit: GIT_TIME,
            version: Some(version),
            subject: Some(Arc::new(move |subject| logins.rename(subject))),
            ..core.tenant(namespace, url, credentials, Shipping::new(pulls))
        })
    }

    fn report(&mut self, report: &Report) {
        let (outcome, updates) = match report {
            Report::Skipped { .. } => (None, Vec::new()),
            Report::Failed { error, .. } => (Some(Outcome::failed(error)), Vec::new()),
            Report::Passed { planned, delivered, .. } => {
                let mut outcome = Outcome::of(&planned.survey, &planned.plan);
                for delivery in &delivered.branches {
                    delivery.errors.iter().for_each(|error| {
                        outcome.fail(None, format!("{}: {error}", delivery.branch))
                    });
                }
                let has_landed =
                    delivered.branches.iter().any(|delivery| delivery.state == State::Pushed);
                let proposals =
                    delivered.branches.iter().filter(|delivery| delivery.pull.is_some());
                proposals.for_each(|delivery| outcome.note(None, delivery.to_string()));
                (
                    Some(outcome),
                    if has_landed {
                        super::status::updates(planned.plan.updates())
                    } else {
                        Vec::new()
                    },
                )
            }
        };
        self.runtime.block_on(self.job.conclude(outcome, &updates));
    }
}
