//! One route: what its plans are given, and its turns at writing to Git.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use repin_plan::{Live, Options};
use repin_run::deliver::{PullOptions, Shipping, State};
use repin_run::watch::{Failure, Report, Settings, Task};
use repin_source::{TreeName, redact_urls};
use repin_yaml::Node;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::Argo;
use super::logins::{Logins, USUAL};
use super::repositories::{Access, Keyring, Sources};
use super::routes::{Branch, Load, Route, identity};
use super::status::{Outcome, updates};

const GIT_TIME: std::time::Duration = std::time::Duration::from_secs(120);

pub struct Job {
    pub argo: Arc<Argo>,
    pub namespace: Arc<str>,
    pub route: Route,
    load: Mutex<Arc<Load>>,
}

/// What one turn works with.
pub struct Turn {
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
        let new = load.version;
        std::mem::replace(&mut *self.load.lock(), Arc::new(load)).version != new
    }

    /// `NAMESPACE/UPDATER`, with all else that tells its routes apart. Its pull requests are known by it.
    pub fn name(&self) -> String {
        let Route { updater, project, git } = &self.route;
        let mut name =
            format!("{}/{}", self.namespace, updater.as_deref().unwrap_or("(annotations)"));
        name.extend((project != "default").then(|| format!(" in {project}")));
        if let Some(Branch { url, name: branch, secret, labels }) = git {
            name += &format!(" {}@{}", redact_urls(url), branch.as_deref().unwrap_or("HEAD"));
            name.extend(secret.iter().map(|secret| format!(" as {secret}")));
            name.extend(labels.iter().map(|label| format!(" #{label}")));
        }
        name
    }

    pub fn task(self: &Arc<Self>) -> impl Task + use<> {
        Pusher {
            job: Arc::clone(self),
            runtime: Handle::current(),
            keyring: Keyring::default(),
            load: self.load(),
            _logins: None,
            hint: "",
        }
    }

    /// Reads the Secrets as they are now.
    pub async fn turn(&self, load: &Load, keyring: &mut Keyring) -> Result<Turn, String> {
        let (core, namespace) = (&self.argo.core, &*self.namespace);
        let logins = Arc::new(Logins::read(&self.argo, namespace, load).await?);
        let mut hasher = DefaultHasher::new();
        (load.version, logins.names()).hash(&mut hasher);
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
            let shown = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": metadata,
                "stringData": public,
            });
            objects.extend(repin_yaml::parse_one(&shown.to_string().into()));
            secret.revision.hash(&mut hasher);
        }
        let mut known = BTreeMap::new();
        let written = self.route.git.as_ref().map(|git| identity(&git.url));
        for (url, _) in load.applications.values().flat_map(|application| &application.repositories)
        {
            let name = identity(url);
            if Some(&name) != written.as_ref() && !known.contains_key(&name) {
                known.insert(name, keyring.open(self, url, None).await);
            }
        }
        let live = Live {
            objects,
            automation: self.name(),
            namespace: core.home.to_string(),
            rule_login: USUAL.into(),
        };
        // A commit that one project has fetched is not there for another to name.
        let project = hex::encode(&Sha256::digest(&self.route.project)[..8]);
        let cache = core.cache_of(namespace).join(project);
        let options = Options {
            outside: Arc::new(Sources::new(known, cache, core.settings.helm)),
            within: load.applications.keys().map(|name| format!("{namespace}/{name}")).collect(),
            writes: !core.settings.dry_run,
            live: Some(live),
            ..Options::default()
        };
        Ok(Turn { options, logins, version: hasher.finish() })
    }
}

struct Pusher {
    job: Arc<Job>,
    runtime: Handle,
    keyring: Keyring,
    /// Of the round in flight, or the last.
    load: Arc<Load>,
    /// They must outlast the scans that use them.
    _logins: Option<Arc<Logins>>,
    /// As in [`Access`].
    hint: &'static str,
}

impl Task for Pusher {
    fn settings(&mut self) -> Result<Settings, String> {
        let Job { argo, namespace, route, .. } = &*self.job;
        let (core, git) = (&argo.core, route.git.as_ref().ok_or("this route has no branch")?);
        self.load = self.job.load();
        let Turn { mut options, logins, version } =
            self.runtime.block_on(self.job.turn(&self.load, &mut self.keyring))?;
        self._logins = Some(Arc::clone(&logins));
        let opening = self.keyring.open(&self.job, &git.url, git.secret.as_deref());
        let Access { url, credentials, http, hint } = self.runtime.block_on(opening)?;
        self.hint = hint;
        options.with = vec![self.load.checkout(TreeName::other(namespace))];
        options.applications = Some(1);
        let (environment, labels) = (crate::no_environment(), git.labels.clone());
        let pulls =
            PullOptions { http, environment, labels, ..PullOptions::new(self.runtime.clone()) };
        let amend = Some(core.settings.argo.commits.amend()?);
        Ok(Settings {
            branch: git.name.clone(),
            options,
            interval: core.settings.argo.interval,
            time_limit: GIT_TIME,
            version: Some(version),
            subject: Some(Arc::new(move |subject| logins.rename(subject))),
            ..core.tenant(namespace, url, credentials, Shipping { amend, ..Shipping::new(pulls) })
        })
    }

    fn report(&mut self, report: &Report) {
        let (outcome, moved) = match report {
            Report::Skipped { .. } => (None, Vec::new()),
            Report::Failed { error: error @ Failure::Run(_), .. } => {
                (Some(Outcome::failed(format!("{error}{}", self.hint))), Vec::new())
            }
            Report::Failed { error, .. } => (Some(Outcome::failed(error)), Vec::new()),
            Report::Passed { planned, delivered, branch, .. } => {
                let mut outcome = Outcome::of(&planned.survey, &planned.plan);
                let mut moved = Vec::new();
                for delivery in &delivered.branches {
                    for error in &delivery.errors {
                        outcome.fail(None, format!("{}: {error}", delivery.branch));
                    }
                    match (delivery.state, &delivery.pull) {
                        (State::Pushed, _) if delivery.branch == *branch => {
                            moved = updates(&planned.plan);
                        }
                        (State::Pushed | State::Unchanged, None) => outcome
                            .note(None, format!("updates are on branch '{}'", delivery.branch)),
                        (State::Declined, _) => outcome.note(None, delivery.to_string()),
                        (State::Closed, _) | (_, None) => {}
                        (_, Some(pull)) => {
                            outcome.note(None, format!("updates wait in {}", pull.url))
                        }
                    }
                }
                // What goes by pull request has not moved yet.
                moved.retain(|one| !one.is_proposed);
                (Some(outcome), moved)
            }
        };
        self.runtime.block_on(self.job.conclude(&self.load, outcome, &moved));
    }
}
