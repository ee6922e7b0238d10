//! Sorting a plan's updates into one parcel for each branch.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use rayon::prelude::*;
use repin_git::{CommitKind, CommitSpec, Identity, PrivateKey, UPDATE_TITLE_MARK};
use repin_plan::{Automation, Code, Deliver, Plan, Severity, Survey, Update, listed};
use repin_source::Diagnostic;

use super::marker::hash;
use super::parcel::{Offer, Parcel, Shipment, pull_prefix};
use super::pass::Shipping;
use crate::Job;

const MAX_SLUG: usize = 40;

/// What gets a pull request of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Per {
    #[default]
    All,
    Deployment,
    /// Or each group of images.
    Image,
}

impl FromStr for Per {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "all" => Ok(Self::All),
            "deployment" => Ok(Self::Deployment),
            "image" | "group" => Ok(Self::Image),
            _ => Err("the units are all, deployment and image"),
        }
    }
}

/// How a run turns plans into commits.
pub(super) struct Packing<'a> {
    pub shipping: &'a Shipping,
    pub job: &'a Job,
    /// As in the [`Destination`](super::Destination).
    pub base: &'a str,
    pub scope: &'a str,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    branch: String,
    is_pull: bool,
    /// The deployments that the title names.
    place: Option<String>,
}

impl Packing<'_> {
    /// A message template that fails stops its own branch, and is an error if there is no other.
    pub fn pack(&self, survey: &Survey, plan: &Plan) -> Result<Shipment, Diagnostic> {
        let mut groups: BTreeMap<usize, Vec<&Update>> = BTreeMap::new();
        for update in plan.updates() {
            update.group.inspect(|&group| groups.entry(group).or_default().push(update));
        }
        let grouped: BTreeMap<usize, Route> =
            groups.iter().map(|(&group, all)| (group, self.route(all))).collect();
        let route = |update: &Update| {
            update
                .group
                .and_then(|group| grouped.get(&group).cloned())
                .unwrap_or_else(|| self.route(&[update]))
        };
        // Where a push and a pull request meet on one branch, the pull request sorts last and wins.
        let routes: BTreeSet<Route> = plan.updates().map(route).collect();
        let routes: BTreeMap<&String, &Route> =
            routes.iter().map(|route| (&route.branch, route)).collect();
        let parts: Vec<(&Route, Plan)> = (routes.into_par_iter())
            .map(|(branch, whole)| {
                (whole, plan.only(survey, |update| route(update).branch == *branch))
            })
            .collect();

        let named = survey
            .automations
            .iter()
            .filter(|automation| self.is_home(automation) && !automation.is_suspended);
        let named = named.filter_map(|automation| automation.push_branch.clone());
        let downgrades = plan.findings.iter().filter(|one| one.code == Code::WouldDowngrade);
        let mut shipment = Shipment {
            push_branches: self
                .shipping
                .push_branch
                .clone()
                .map_or_else(|| named.collect(), |branch| vec![branch]),
            proposes: self.shipping.mode == Deliver::Pr || survey.has_pull_request_rules(),
            undecided: plan.undecided.clone(),
            tags: plan.tags.clone(),
            unserved: plan.unserved.clone(),
            downgrades: downgrades.map(|one| one.diagnostic.message.clone()).collect(),
            ..Shipment::default()
        };
        let mut unwritable = None;
        for (route, part) in parts {
            // Changes that are sound together can fail apart.
            let errors = part.findings.iter().filter(|finding| finding.severity == Severity::Error);
            shipment
                .failures
                .extend(errors.map(|finding| (route.branch.clone(), finding.to_string())));
            let images: Vec<String> = part.updates().map(|update| update.image.clone()).collect();
            match (!part.edits.is_empty()).then(|| self.parcel(route, part)).transpose() {
                Ok(parcel) => shipment.parcels.extend(parcel),
                Err(error) => {
                    // What the branch holds of them is still wanted.
                    shipment.undecided.extend(images);
                    shipment.failures.push((route.branch.clone(), error.to_string()));
                    unwritable = Some(error);
                }
            }
        }
        unwritable.filter(|_| shipment.parcels.is_empty()).map_or(Ok(shipment), Err)
    }

    /// An automation's ways of pushing hold on the branch that it checks out, and only there.
    fn is_home(&self, automation: &Automation) -> bool {
        automation.branch.as_ref().is_none_or(|branch| *branch == self.base)
    }

    /// Where updates go that must stay together.
    fn route(&self, updates: &[&Update]) -> Route {
        let way = |update: &&Update| {
            update.policy.as_ref().and_then(|policy| policy.deliver).unwrap_or(self.shipping.mode)
        };
        let way = updates.iter().map(way).max().unwrap_or(self.shipping.mode);
        let automations = updates.iter().filter_map(|update| update.automation.as_deref());
        let theirs =
            automations.filter(|one| self.is_home(one)).find_map(|one| one.push_branch.as_ref());
        let named = self
            .shipping
            .push_branch
            .as_ref()
            .filter(|_| way == self.shipping.mode)
            .or(theirs)
            .or_else(|| updates.iter().find_map(|one| one.policy.as_ref()?.push_branch.as_ref()))
            .filter(|name| **name != self.base);
        if way == Deliver::Push {
            return Route {
                branch: named.map_or(self.base, String::as_str).into(),
                is_pull: false,
                place: None,
            };
        }

        let deployments: BTreeSet<&str> =
            updates.iter().flat_map(|update| &update.deployments).map(String::as_str).collect();
        let unit = match (self.shipping.per, updates.first()) {
            (Per::All, _) | (_, None) => None,
            (Per::Deployment, _) if deployments.is_empty() => Some("other".into()),
            (Per::Deployment, _) => {
                Some(slug(&Vec::from_iter(deployments.iter().copied()).join(" ")))
            }
            (Per::Image, Some(update)) => {
                let group = update.policy.as_ref().and_then(|policy| policy.group.as_ref());
                Some(slug(group.unwrap_or(&update.image)))
            }
        };
        let branch = match named {
            Some(name) => {
                [Some(name.clone()), unit].into_iter().flatten().collect::<Vec<_>>().join("-")
            }
            None if self.scope.is_empty() => {
                pull_prefix(self.base) + unit.as_deref().unwrap_or("images")
            }
            None => {
                let unit = unit.unwrap_or_else(|| self.job.verb().to_lowercase());
                format!("{}{unit}-{}", pull_prefix(self.base), hash(self.scope))
            }
        };
        let place = (self.shipping.per == Per::Deployment && !deployments.is_empty())
            .then(|| listed(deployments));
        Route { branch, is_pull: true, place }
    }

    fn parcel(&self, route: &Route, plan: Plan) -> Result<Parcel, Diagnostic> {
        let home = || automations(&plan).filter(|automation| self.is_home(automation));
        let options = home().flat_map(|automation| &automation.push_options);
        let options: BTreeSet<String> = options
            .map(
                |(key, value)| {
                    if value.is_empty() { key.clone() } else { format!("{key}={value}") }
                },
            )
            .collect();
        // A refspec would publish a pull request's commit before its review.
        let is_theirs = |automation: &&Automation| {
            !route.is_pull && automation.push_branch.as_deref().unwrap_or(self.base) == route.branch
        };
        let refspecs: BTreeSet<_> =
            home().filter(is_theirs).filter_map(|automation| automation.refspec.clone()).collect();
        let mut commit = commit_spec(&plan, self.job, self.shipping.signing_key.as_ref())?;
        if let Some(amend) = &self.shipping.amend {
            commit = amend(&plan, commit)?;
        }
        Ok(Parcel {
            branch: route.branch.clone(),
            edits: plan.edits.clone(),
            tags: plan.updates().map(tag).collect(),
            commit,
            refspecs: refspecs.into_iter().collect(),
            push_options: options.into_iter().chain(self.shipping.push_options.clone()).collect(),
            offer: route.is_pull.then(|| self.offer(route, plan)),
        })
    }

    fn offer(&self, route: &Route, plan: Plan) -> Offer {
        let mut title = plan.title(self.job.verb());
        if let Some(place) = &route.place {
            title = format!("{title} in {place:.100}");
        }
        // A title has no markup to escape with, and still pings people and links issues.
        title = title.replace(|c: char| !c.is_alphanumeric() && !" -_./:,".contains(c), "_");
        if self.job.commit_kind() == CommitKind::Update {
            title = format!("{title} {UPDATE_TITLE_MARK}");
        }
        Offer { title, plan }
    }
}

/// For one commit of the whole plan. Its author is the automations', where they agree.
pub(super) fn commit_spec(
    plan: &Plan,
    job: &Job,
    signing_key: Option<&PrivateKey>,
) -> Result<CommitSpec, Diagnostic> {
    let authors =
        automations(plan).map(|automation| (&automation.author_name, &automation.author_email));
    let author = match Vec::from_iter(authors.collect::<BTreeSet<_>>())[..] {
        [(name, Some(email))] => {
            Some(Identity { name: name.clone().unwrap_or_default(), email: email.clone() })
        }
        _ => None,
    };
    let (kind, message) = (job.commit_kind(), plan.message(job.verb())?);
    Ok(CommitSpec { kind, message, author, signing_key: signing_key.cloned() })
}

/// An update's image, and its new tag and digest.
pub(super) fn tag(Update { image, to, .. }: &Update) -> (String, String) {
    let digest = to.digest.as_ref().map_or("", |digest| digest.as_str());
    (image.clone(), format!("{}@{digest}", to.tag))
}

fn automations(plan: &Plan) -> impl Iterator<Item = &Automation> {
    plan.changes.iter().filter_map(|change| change.update.automation.as_deref())
}

/// A part of a branch's name that stands for `name` alone.
fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let plain = words.collect::<Vec<_>>().join("-").to_lowercase();
    // The end tells more than the start, which is often a registry's host.
    let end = plain[plain.len().saturating_sub(MAX_SLUG)..].trim_start_matches('-');
    if end == name { plain } else { format!("{end}-{}", hash(name)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slugs_are_valid_in_a_branch_and_tell_similar_names_apart() {
        let long = "a/".repeat(200);
        let names =
            ["shop", "Shop", "a/b-c", "a-b/c", "../x.lock", "é", "@{u} ~^:", &long, &long[2..]];
        let slugs: BTreeSet<String> = names.iter().map(|name| slug(name)).collect();
        assert_eq!(slugs.len(), names.len());
        assert!(
            slugs
                .iter()
                .all(|slug| slug.len() < 50
                    && repin_git::check_name(&format!("repin/{slug}")).is_ok())
        );
        assert_eq!(slug("shop"), "shop");
        assert!(slug("ghcr.io/acme/app").starts_with("ghcr-io-acme-app-"));
    }
}
