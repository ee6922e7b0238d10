//! Argo CD Image Updater's annotations and `ImageUpdater` objects, read as rules.

mod annotations;
mod settings;

use std::collections::BTreeMap;

use repin_gosyntax::Glob;
use repin_kustomize::{LabelSelector, ObjectId};
use repin_policy::{ImageName, Policy};
use repin_source::{Diagnostic, Span, Text};
use repin_yaml::Node;
use rustc_hash::FxHashMap;

use self::settings::Reading;
use super::source::patched;
use crate::role::{items, word};
use crate::{Deployment, Fleet, Tool, WriteBack};

/// One image of one Application that Image Updater would keep up to date.
#[derive(Clone, Debug)]
pub struct UpdaterRule {
    pub deployment: usize,
    /// `namespace/application:alias`, for output.
    pub name: String,
    /// The name of the `ImageUpdater` that claims the Application, where one does.
    pub updater: Option<String>,
    /// Where the image is named.
    pub span: Option<Span>,
    /// `None` where the name is malformed.
    pub image: Option<ImageName>,
    /// An error for any of the rule's settings that cannot work.
    pub policy: Result<Policy, Diagnostic>,
    pub target: WriteBack,
    pub delivery: Delivery,
    pub pull_secret: Option<SecretRef>,
    pub cosign_key: Option<SecretRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    pub method: Method,
    /// The repository to write to, where it is not the source's own.
    pub repository: Option<String>,
    /// The branch to start from, where it is not the one that the Application follows.
    pub base: Option<String>,
    /// A Go template for the branch to push to.
    pub push_template: Option<Text>,
    /// The labels of the pull request, where one is asked for.
    pub pull_request: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Image Updater would patch the live Application.
    #[default]
    ArgoCd,
    /// With the credentials in this Secret, or else with Argo CD's own.
    Git { secret: Option<String> },
}

/// A Secret in the Application's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SecretRef {
    pub name: String,
    /// `None` stands for `.dockerconfigjson`.
    pub field: Option<String>,
}

/// `NAME#FIELD`
impl std::fmt::Display for SecretRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}#{}", self.name, self.field.as_deref().unwrap_or_default())
    }
}

/// One entry of an `ImageUpdater`'s `applicationRefs` that matches an Application.
struct Claim<'a> {
    updater: &'a Node,
    reference: &'a Node,
    /// The higher, the more specific.
    score: usize,
    /// Why it cannot be told whether the entry matches.
    fault: Option<Diagnostic>,
}

impl Fleet {
    /// The rules of each Application, in the order of deployments. `live` holds `ImageUpdater` objects
    /// and Secrets from a cluster, which beat those in Git.
    pub fn updater_rules(&self, live: &[Node]) -> Vec<UpdaterRule> {
        let applications: Vec<(usize, &Deployment, &Node)> = (self.deployments.iter().enumerate())
            .filter(|(_, deployment)| deployment.tool == Tool::ArgoCd)
            .filter_map(|(index, deployment)| {
                Some((index, deployment, deployment.declaration.as_ref()?))
            })
            .filter(|(.., node)| word(node, &["kind"]) == "Application")
            .collect();
        if applications.is_empty() {
            return Vec::new();
        }
        let rendered = self.deployments.iter().flat_map(|deployment| {
            deployment.render.standing().map(|object| (deployment.cluster, &object.node))
        });
        let (mut updaters, mut secrets) = (BTreeMap::new(), FxHashMap::default());
        let stray = self.strays.iter().map(|node| (None, node));
        // What a live Application would apply counts only once it is in the cluster.
        let is_live = self.is_live();
        for (cluster, node) in stray.chain(rendered).filter(|_| !is_live) {
            match word(node, &["kind"]) {
                "ImageUpdater" => drop(updaters.insert((ObjectId::of(node), cluster), node)),
                "Secret" => drop(secrets.insert(ObjectId::of(node), node)),
                _ => {}
            }
        }
        for node in live {
            let id = ObjectId::of(node);
            if id.kind == "ImageUpdater" {
                updaters.retain(|(other, _), _| {
                    other.name != id.name || !may_be_same(&other.namespace, &id.namespace)
                });
                updaters.insert((id, None), node);
            } else {
                secrets.insert(id, node);
            }
        }
        let mut by_name = FxHashMap::<&str, Vec<_>>::default();
        applications.iter().for_each(|application| {
            by_name.entry(&application.1.name).or_default().push(*application)
        });
        let mut claims = FxHashMap::<usize, Vec<Claim>>::default();
        for ((_, cluster), updater) in updaters {
            for (index, claim) in claims_of(updater, cluster, &applications, &by_name) {
                claims.entry(index).or_default().push(claim);
            }
        }
        let rules = applications.iter().flat_map(|&(index, deployment, application)| {
            let reading = Reading { world: &self.world, index, deployment, secrets: &secrets };
            match claims.get(&index) {
                Some(claims) => {
                    claims.iter().flat_map(|claim| claimed(&reading, application, claim)).collect()
                }
                None => annotated(&reading, application, &Node::null()),
            }
        });
        rules.collect()
    }
}

/// An object that names no namespace gets one from whoever applies it.
fn may_be_same(one: &str, other: &str) -> bool {
    one == other || one.is_empty() || other.is_empty()
}

type Listed<'a> = (usize, &'a Deployment, &'a Node);

/// The most specific entry of `updater` for each Application that it matches.
fn claims_of<'a>(
    updater: &'a Node,
    cluster: Option<usize>,
    applications: &[Listed],
    by_name: &FxHashMap<&str, Vec<Listed>>,
) -> Vec<(usize, Claim<'a>)> {
    let namespace =
        updater.str_at(&["spec", "namespace"]).unwrap_or(word(updater, &["metadata", "namespace"]));
    let mut best = BTreeMap::<usize, (Option<usize>, Claim)>::new();
    for reference in items(updater, &["spec", "applicationRefs"]) {
        let pattern = reference.text_at(&["namePattern"]).cloned().unwrap_or_default();
        let terms = reference.get("labelSelectors").filter(|selector| !selector.is_null());
        let glob = Glob::new(&pattern).map_err(|error| Diagnostic::new(error).at(pattern.span()));
        let selector = terms.map_or_else(|| Ok(Default::default()), LabelSelector::from_node);
        let is_exact = !pattern.contains(['*', '?', '[', '\\']);
        let count = |terms: &Node| {
            terms.get("matchLabels").map_or(0, |labels| labels.entries().len())
                + items(terms, &["matchExpressions"]).len()
        };
        let score = usize::from(is_exact) * 1_000_000
            + terms.map_or(0, |terms| 10_000 + 100 * count(terms))
            + pattern.chars().filter(|character| !"*?[]".contains(*character)).count();
        let near = if is_exact {
            by_name.get(pattern.as_str()).map_or(&[][..], Vec::as_slice)
        } else {
            applications
        };
        // What cannot be read may mean any Application, and is reported for each that it is best for.
        let matching = near.iter().filter(|(_, deployment, node)| {
            may_be_same(namespace, &deployment.namespace)
                && glob.as_ref().map_or(true, |glob| glob.is_match(&deployment.name))
                && selector
                    .as_ref()
                    .map_or(true, |selector| selector.matches(node.at(&["metadata", "labels"])))
        });
        for (index, deployment, _) in matching {
            let fault = glob.as_ref().err().or(selector.as_ref().err()).cloned();
            if best.get(index).is_none_or(|(_, old)| old.score < score) {
                best.insert(
                    *index,
                    (deployment.cluster, Claim { updater, reference, score, fault }),
                );
            }
        }
    }
    // Folders that are applied by hand count as clusters of their own, though they may be one.
    let serves_own = best.values().any(|(own, _)| *own == cluster);
    best.into_iter()
        .filter(|(_, (own, _))| !serves_own || *own == cluster)
        .map(|(index, (_, claim))| (index, claim))
        .collect()
}

fn claimed(reading: &Reading, application: &Node, claim: &Claim) -> Vec<UpdaterRule> {
    let spec = claim.updater.get("spec").cloned().unwrap_or_else(Node::null);
    let shared = patched(&spec, claim.reference);
    let mut rules = if claim.reference.str_at(&["useAnnotations"]) == Some("true") {
        annotated(reading, application, shared.get("imagesVerification").unwrap_or(&Node::null()))
    } else {
        items(claim.reference, &["images"])
            .iter()
            .map(|image| reading.rule(&patched(&shared, image)))
            .collect()
    };
    for rule in &mut rules {
        rule.updater = Some(word(claim.updater, &["metadata", "name"]).to_owned());
        if let Some(fault) = &claim.fault {
            rule.policy = Err(fault.clone());
        }
    }
    rules
}

fn annotated(reading: &Reading, application: &Node, verification: &Node) -> Vec<UpdaterRule> {
    let Some(annotations) = application.at(&["metadata", "annotations"]) else { return Vec::new() };
    let rules = annotations::images(annotations, verification).into_iter().map(|settings| {
        let mut rule = reading.rule(&settings);
        rule.policy = annotations::misspelt(annotations).map_or(rule.policy, Err);
        rule
    });
    rules.collect()
}
