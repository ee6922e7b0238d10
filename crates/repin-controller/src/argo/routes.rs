//! Sorts a namespace's Applications by who claims them, and by where their updates are written.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use repin_fleet::{Checkout, Fleet, Method, SecretRef, Settings, UpdaterRule};
use repin_kustomize::Offline;
use repin_policy::ImageName;
use repin_source::{RemoteUrl, TreeName};

use super::application::{Application, checkout};
use crate::Object;

/// Applications whose updates travel together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    /// The `ImageUpdater`; `None` for Applications that have only annotations.
    pub updater: Option<String>,
    /// The AppProject, which may have repository Secrets of its own.
    pub project: String,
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
    pub applications: BTreeMap<Arc<str>, Arc<Application>>,
    /// Other Applications of the same branch, which must not move.
    bystanders: Vec<Arc<Application>>,
    pub images: usize,
    /// Each image, with its own pull secret.
    pub logins: BTreeSet<(ImageName, Option<SecretRef>)>,
    /// The Secrets that hold cosign keys.
    pub keys: BTreeSet<String>,
    /// Changes with whatever users have written in these objects.
    pub version: u64,
}

#[derive(Default)]
pub struct Sorted {
    pub routes: BTreeMap<Route, Load>,
    /// The name of an `ImageUpdater`, with why it cannot do all that it asks.
    pub faults: BTreeSet<(String, String)>,
}

/// `home` is Argo CD's namespace, and `serves` says whether an object is in this shard.
pub fn sort(
    applications: &[Arc<Object>],
    updaters: &[Arc<Object>],
    home: &str,
    serves: impl Fn(&Object) -> bool,
) -> Sorted {
    let applications: BTreeMap<&str, _> = (applications.iter())
        .map(|object| (&*object.key.name, Arc::new(Application::new(object, home))))
        .collect();
    let mut sorted = Sorted::default();
    sorted.faults.extend(updaters.iter().filter_map(|updater| reaching_out(updater)));
    for (application, rules) in claims(&applications, updaters) {
        if let Some((rivals, text)) = conflict(application, &rules) {
            sorted.faults.extend(rivals.into_iter().map(|name| (name, text.clone())));
            continue;
        }
        // The rules of one `ImageUpdater` stand together.
        for rules in rules.chunk_by(|one, other| one.updater == other.updater) {
            let name = rules.first().and_then(|rule| rule.updater.clone());
            let updater = updaters.iter().find(|one| Some(&*one.key.name) == name.as_deref());
            if serves(updater.unwrap_or(&application.object)) {
                let git = rules.iter().find_map(|rule| branch(rule, application));
                let route = Route { updater: name, project: application.project.clone(), git };
                sorted.routes.entry(route).or_default().add(updater, application, rules);
            }
        }
    }
    let mut readers = BTreeMap::<String, Vec<_>>::new();
    for application in applications.values() {
        for (url, revision) in &application.repositories {
            readers.entry(identity(url)).or_default().push((application, revision));
        }
    }
    for (route, load) in &mut sorted.routes {
        if let Some(git) = &route.git {
            let readers = readers.get(&identity(&git.url)).into_iter().flatten();
            let others = readers.filter(|(other, revision)| {
                let may_follow = revision.is_none() || git.name.is_none() || **revision == git.name;
                may_follow && !load.applications.contains_key(other.name())
            });
            load.bystanders = others.map(|(other, _)| Arc::clone(other)).collect();
            load.bystanders.dedup_by(|one, other| Arc::ptr_eq(one, other));
        }
        load.version = load.hash();
    }
    sorted
}

/// Each Application that has rules, with them.
fn claims<'a>(
    applications: &'a BTreeMap<&str, Arc<Application>>,
    updaters: &[Arc<Object>],
) -> Vec<(&'a Arc<Application>, Vec<UpdaterRule>)> {
    let (with, clusters, parsed) = Default::default();
    let settings = Settings { with, clusters, outside: Arc::new(Offline), parsed };
    let fleet =
        Fleet::of_applications(checkout(TreeName::here(), applications.values()), settings, 0);
    let nodes: Vec<_> = updaters.iter().filter_map(|updater| updater.node().ok()).collect();
    let mut claims = BTreeMap::<&str, Vec<_>>::new();
    for rule in fleet.updater_rules(&nodes) {
        claims.entry(&fleet.deployments[rule.deployment].name).or_default().push(rule);
    }
    claims.into_iter().filter_map(|(name, rules)| Some((applications.get(name)?, rules))).collect()
}

/// Image Updater 1.0 and 1.1 let an object name the namespace that it serves.
fn reaching_out(updater: &Object) -> Option<(String, String)> {
    let value = updater.value();
    let other =
        value["spec"]["namespace"].as_str().filter(|name| **name != *updater.key.namespace)?;
    let text = format!("an ImageUpdater serves only its own namespace; move it to {other}");
    Some((updater.key.name.to_string(), text))
}

/// Two `ImageUpdater`s that would undo each other's work for ever, and what to tell them.
fn conflict(application: &Application, rules: &[UpdaterRule]) -> Option<([String; 2], String)> {
    let mut pairs = rules.iter().flat_map(|one| rules.iter().map(move |other| (one, other)));
    pairs.find_map(|(one, other)| {
        let (first, second) = (one.updater.as_ref()?, other.updater.as_ref()?);
        let image = one.image.as_ref().filter(|_| first < second && one.image == other.image)?;
        let differ = one.policy.as_ref().ok() != other.policy.as_ref().ok();
        let text = format!(
            "{}: the ImageUpdaters {first} and {second} choose {image} differently, so neither \
             writes; leave it to one",
            application.name()
        );
        differ.then(|| ([first.clone(), second.clone()], text))
    })
}

fn branch(rule: &UpdaterRule, application: &Application) -> Option<Branch> {
    let Method::Git { secret } = &rule.delivery.method else { return None };
    let mut own = application.repositories.iter().cloned();
    let (url, revision) = match &rule.delivery.repository {
        None => own.next().unwrap_or_default(),
        Some(url) => {
            let source = own.find(|(own, _)| identity(own) == identity(url));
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
    RemoteUrl::parse(url).map_or_default(|url| url.identity())
}

impl Load {
    fn add(
        &mut self,
        updater: Option<&Arc<Object>>,
        application: &Arc<Application>,
        rules: &[UpdaterRule],
    ) {
        self.updater = updater.cloned();
        self.applications.insert(Arc::clone(application.name()), Arc::clone(application));
        self.images += rules.len();
        for rule in rules {
            self.logins.extend(rule.image.clone().map(|image| (image, rule.pull_secret.clone())));
            self.keys.extend(rule.cosign_key.as_ref().map(|key| key.name.clone()));
        }
    }

    fn hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.updater.as_ref().map(|updater| (&updater.uid, updater.text())).hash(&mut hasher);
        self.all().for_each(|one| (&one.object.uid, &one.text).hash(&mut hasher));
        self.applications.len().hash(&mut hasher);
        hasher.finish()
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Application>> {
        self.applications.values().chain(&self.bystanders)
    }

    pub fn checkout(&self, name: TreeName) -> Checkout {
        checkout(name, self.all())
    }
}
