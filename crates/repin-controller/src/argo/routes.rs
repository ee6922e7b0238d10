//! Sorts a namespace's Applications by who claims them, and by where their updates are written.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use repin_fleet::{Checkout, Fleet, Method, SecretRef, Settings, UpdaterRule};
use repin_kustomize::Offline;
use repin_policy::ImageName;
use repin_source::{Memory, RemoteUrl, Tree, TreeName};
use serde_json::{Value, json};

use crate::Object;

/// Applications whose updates travel together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    /// The `ImageUpdater`; `None` for Applications that have only annotations.
    pub updater: Option<String>,
    /// `None` where the Applications themselves are changed.
    pub git: Option<Branch>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Branch {
    pub url: String,
    /// `None` for the default branch.
    pub name: Option<String>,
    /// `None` for Argo CD's own repository Secrets.
    pub secret: Option<String>,
    /// For pull requests.
    pub labels: Vec<String>,
}

/// All that one route's plan may see.
#[derive(Default)]
pub struct Load {
    pub updater: Option<Arc<Object>>,
    pub applications: BTreeMap<Arc<str>, Arc<Object>>,
    /// Other Applications of the same branch, which must not move.
    pub bystanders: Vec<Arc<Object>>,
    pub images: usize,
    /// Each image, with its own pull secret.
    pub logins: BTreeSet<(ImageName, Option<SecretRef>)>,
    /// The Secrets that hold cosign keys.
    pub keys: BTreeSet<String>,
}

pub fn sort(applications: &[Arc<Object>], updaters: &[Arc<Object>]) -> BTreeMap<Route, Load> {
    let here = checkout(TreeName::here(), applications.iter().map(|one| (one, one.text().into())));
    let settings = Settings {
        with: Vec::new(),
        clusters: Vec::new(),
        outside: Arc::new(Offline),
        parsed: Arc::default(),
    };
    let fleet = Fleet::of_applications(here, settings, 0);
    let nodes: Vec<_> = updaters.iter().filter_map(|updater| updater.node().ok()).collect();
    let mut claims = BTreeMap::<_, Vec<UpdaterRule>>::new();
    for rule in fleet.updater_rules(&nodes) {
        claims
            .entry((fleet.deployments[rule.deployment].name.as_str(), rule.updater.clone()))
            .or_default()
            .push(rule);
    }
    let by_name: BTreeMap<&str, _> = applications.iter().map(|one| (&*one.key.name, one)).collect();
    let mut routes = BTreeMap::<Route, Load>::new();
    for ((name, updater), rules) in claims {
        let Some(&application) = by_name.get(name) else { continue };
        let git = rules.iter().find_map(|rule| branch(rule, application));
        let load = routes.entry(Route { updater, git }).or_default();
        load.applications.insert(Arc::clone(&application.key.name), Arc::clone(application));
        load.images += rules.len();
        for rule in rules {
            load.logins.extend(rule.image.map(|image| (image, rule.pull_secret)));
            load.keys.extend(rule.cosign_key.map(|key| key.name));
        }
    }
    let mut readers = BTreeMap::<String, Vec<_>>::new();
    for application in applications {
        for (url, revision) in repositories(application) {
            readers.entry(identity(&url)).or_default().push((application, revision));
        }
    }
    for (route, load) in &mut routes {
        load.updater =
            updaters.iter().find(|one| Some(&*one.key.name) == route.updater.as_deref()).cloned();
        let Some(git) = &route.git else { continue };
        let others =
            readers.get(&identity(&git.url)).into_iter().flatten().filter(|(other, revision)| {
                let may_follow = revision.is_none() || git.name.is_none() || *revision == git.name;
                may_follow && !load.applications.contains_key(&other.key.name)
            });
        load.bystanders = others.map(|(other, _)| Arc::clone(other)).collect();
    }
    routes
}

fn branch(rule: &UpdaterRule, application: &Object) -> Option<Branch> {
    let Method::Git { secret } = &rule.delivery.method else { return None };
    let (url, revision) = match (&rule.delivery.repository, repositories(application)) {
        (None, own) => own.into_iter().next().unwrap_or_default(),
        (Some(url), own) => {
            let source = own.into_iter().find(|(own, _)| identity(own) == identity(url));
            (url.clone(), source.and_then(|(_, revision)| revision))
        }
    };
    let labels = rule.delivery.pull_request.clone().unwrap_or_default();
    Some(Branch {
        url,
        name: rule.delivery.base.clone().or(revision),
        secret: secret.clone(),
        labels,
    })
}

pub fn identity(url: &str) -> String {
    RemoteUrl::parse(url).map(|url| url.identity()).unwrap_or_default()
}

/// The address of each source that is in Git, and the revision that it names.
pub fn repositories(application: &Object) -> Vec<(String, Option<String>)> {
    let spec = application.value()["spec"].take();
    let several = spec["sources"].as_array().filter(|sources| !sources.is_empty());
    let one = spec
        .pointer("/sourceHydrator/drySource")
        .or(spec.get("source").filter(|_| several.is_none()));
    let sources = one.into_iter().chain(several.into_iter().flatten());
    let in_git = sources.filter(|source| source["chart"].as_str().is_none_or(str::is_empty));
    let addresses = in_git.filter_map(|source| {
        let revision =
            source["targetRevision"].as_str().filter(|name| !matches!(*name, "" | "HEAD"));
        let branch = revision.map(|name| name.trim_start_matches("refs/heads/").to_owned());
        Some((source["repoURL"].as_str()?.to_owned(), branch))
    });
    addresses.collect()
}

/// Where an Application stands in the tree that a plan reads.
pub fn file_of(application: &Object) -> String {
    format!("{}.application.yaml", application.key.name)
}

impl Load {
    /// Makes bystanders of the other Applications, and says whether any is left.
    pub fn keep(&mut self, is_kept: impl Fn(&Object) -> bool) -> bool {
        let others = self.applications.extract_if(.., |_, application| !is_kept(application));
        self.bystanders.extend(others.map(|(_, application)| application));
        !self.applications.is_empty()
    }

    /// Changes with whatever users have written in these objects.
    pub fn version(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let objects = self.updater.iter().chain(self.applications.values()).chain(&self.bystanders);
        objects.for_each(|object| (&object.uid, object.text()).hash(&mut hasher));
        self.applications.len().hash(&mut hasher);
        hasher.finish()
    }

    /// The Applications as files. A bystander's annotations are another route's business.
    pub fn checkout(&self, name: TreeName) -> Checkout {
        let bystanders = self.bystanders.iter().map(|one| {
            let mut value: Value = one.value();
            value["metadata"]["annotations"] = json!({});
            (one, value.to_string())
        });
        checkout(
            name,
            self.applications.values().map(|one| (one, one.text().into())).chain(bystanders),
        )
    }
}

fn checkout<'a>(
    name: TreeName,
    applications: impl Iterator<Item = (&'a Arc<Object>, String)>,
) -> Checkout {
    let files: Memory =
        applications.map(|(application, text)| (file_of(application), text)).collect();
    // With an address of its own, this tree is taken for no source's repository.
    let remotes = Vec::from_iter(RemoteUrl::parse("https://cluster.invalid/applications"));
    Checkout { tree: Tree::new(name, files), remotes, branch: None }
}
