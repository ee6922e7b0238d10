//! Binds the rules to the images that are deployed.

use std::sync::Arc;

use rayon::prelude::*;
use repin_fleet::Place;
use repin_policy::ImageName;
use repin_source::Memo;
use rustc_hash::{FxHashMap, FxHashSet};

use super::runners::Runners;
use super::{Action, Rule, Rules, is_glob};
use crate::objects::Named;
use crate::owners::Owner;
use crate::place::Target;
use crate::targets::Deployed;
use crate::units::{Holder, Reading, Unit};
use crate::{Code, Finding, Survey};

/// What the rules come to in one survey.
#[derive(Default)]
pub(crate) struct Bound {
    pub units: Vec<Unit>,
    pub findings: Vec<Finding>,
    /// Each group and deployment in which the paths leave an image out.
    pub left_out: FxHashSet<(String, usize)>,
}

impl Rules {
    pub(crate) fn bind(&self, survey: &Survey) -> Bound {
        if self.rules.is_empty() {
            return Bound::default();
        }
        let deployed = survey.deployed(|_| true);
        let marked = survey.marked_images(&deployed);
        let runners = Runners::of(survey, &deployed);
        let mut matched: Vec<(usize, Deployed)> = deployed
            .into_par_iter()
            .filter_map(|one| Some((self.first(&survey.fleet, &one, &marked)?, one)))
            .collect();
        let used = matched.iter().map(|(rule, _)| *rule).collect();

        let mut findings = self.unused(survey, used);
        findings.extend(self.outranked(survey, &matched));
        let is_unmanaged = |(rule, one): &mut (usize, Deployed)| {
            let render = &survey.fleet.deployments[one.deployment].render;
            render.is_beside_named_value(&one.image, &self.rules[*rule].write_back)
        };
        let unmanaged = matched.extract_if(.., is_unmanaged).map(|(_, one)| {
            let message =
                format!("{} stays: Image Updater's settings name another value", one.reference());
            Code::PassedOver.at(
                one.place(&survey.fleet),
                message,
                "to update it too, give it a marker",
            )
        });
        findings.extend(unmanaged.filter(|finding| survey.is_in_paths(finding.span())));
        let is_bound = |(rule, one): &(usize, Deployed)| {
            self.rules[*rule].named().is_some()
                && !self.rules[*rule].perhaps.contains(&one.deployment)
                && !one.has_marker(survey)
                && survey.is_selected(one.deployment)
                && (survey.other_branch(one.deployment).is_none()
                    || self.rules[*rule].write_back.place == Place::Application
                    || (self.rules[*rule].within.is_some() && *rule < self.own))
        };
        let (matched, outside): (Vec<_>, Vec<_>) =
            matched.into_iter().filter(is_bound).partition(|(_, one)| one.is_in_paths(survey));
        let left_out = outside.iter().filter_map(|(rule, one)| {
            Some((self.rules[*rule].named()?.group.clone()?, one.deployment))
        });
        let mut peers: FxHashMap<_, FxHashSet<usize>> = FxHashMap::default();
        for (rule, one) in &matched {
            // One that shows nothing of the image may move too, if the rule would be its own.
            let blind = runners.blind_to(survey, one);
            let blind = blind
                .filter(|&other| self.first_in(&survey.fleet, other, one, &marked) == Some(*rule));
            peers
                .entry((*rule, one.name.clone()))
                .or_default()
                .extend(blind.chain([one.deployment]));
        }
        let peers: FxHashMap<_, _> =
            peers.into_iter().map(|(name, set)| (name, Arc::new(set))).collect();

        let (policies, hidden, mut units) = (Memo::default(), Memo::default(), Vec::new());
        for (index, one) in matched {
            let rule = &self.rules[index];
            let (reference, at) = (one.reference(), one.place(&survey.fleet));
            let Some(name) = one.name.clone().filter(|_| !one.image.reference.contains("${"))
            else {
                let message =
                    format!("`{}` is not known well enough to be updated", one.image.reference);
                findings.push(Code::PassedOver.at(
                    at,
                    message,
                    "give its variables under `clusters:` in repin.yaml, or ignore the image",
                ));
                continue;
            };
            let other = rule.named().map(|named| &named.policy);
            let other = other.filter(|policy| index >= self.own && policy.subject.image != name);
            let Some(policy) =
                policies.get_or(&(index, reference.name.to_owned()), || match other {
                    Some(policy) => rule.policy_for(&policy.name, policy.subject.image.clone()),
                    None => rule.policy_for(reference.name, name),
                })
            else {
                continue;
            };
            let reading = Reading {
                name: other.map(|_| reference.name.to_owned()),
                tag: reference.tag.map(Into::into).or_else(|| {
                    let (digest, at) = reference.digest.zip(one.image.release)?;
                    let release = &survey.fleet.deployments[one.deployment].render.releases[at];
                    let tags = hidden
                        .get_or(&(one.deployment, at), || Arc::new(release.tags_of_digests()));
                    Some(tags.get(digest)?.to_string())
                }),
                digest: reference.digest.map(Into::into),
                at,
            };
            let automation = survey.options.live.as_ref().and_then(|live| {
                survey.automations.iter().find(|automation| automation.id() == live.automation)
            });
            let target = Target {
                write_back: rule.write_back.clone(),
                rename: other.map(|policy| policy.name.clone()),
                is_named: !is_glob(&rule.written),
                ..one.target(peers.get(&(index, one.name.clone())).cloned().unwrap_or_default())
            };
            let owners = vec![Owner { policy, automation: automation.cloned() }];
            units.push(Unit {
                owners,
                readings: vec![reading],
                deployments: vec![target.deployment],
                holder: Holder::Deployed(Box::new(target)),
            });
        }
        Bound { units, findings, left_out: left_out.collect() }
    }

    /// The rules that name an image whose every value has a marker.
    fn outranked(&self, survey: &Survey, matched: &[(usize, Deployed)]) -> Vec<Finding> {
        let (marked, free): (Vec<_>, Vec<_>) =
            matched.iter().partition(|(_, one)| one.has_marker(survey));
        let mut settled: FxHashSet<usize> = free.iter().map(|(rule, _)| *rule).collect();
        let is_meant = |rule: usize| rule < self.own || self.rules[rule].named().is_some();
        let idle = marked.into_iter().filter(|(rule, _)| is_meant(*rule) && settled.insert(*rule));
        let findings = idle.map(|(rule, one)| {
            let written = &self.rules[*rule].written;
            let message = format!("the rule for `{written}` does nothing, since a marker wins");
            let help = "put its guards on the ImagePolicy, suspend that, or remove the marker";
            let finding = Code::UnusedRule.at(written.span(), message, help);
            finding.related(one.place(&survey.fleet), "this has a marker")
        });
        findings.filter(|finding| survey.is_in_paths(finding.span())).collect()
    }

    fn unused(&self, survey: &Survey, used: FxHashSet<usize>) -> Vec<Finding> {
        let idle = self
            .rules
            .iter()
            .enumerate()
            .filter(|(index, rule)| !used.contains(index) && rule.named().is_some());
        let help = "name the image as `repin images` shows it; an earlier rule may take it, and a \
                    glob passes over images that have a marker";
        let findings = idle.filter_map(|(_, rule)| {
            let mut within = rule.within.iter().flatten().map(|&at| &survey.fleet.deployments[at]);
            let stopped = within.find_map(|one| {
                let why = one.render.why_not_whole()?;
                Some(format!("{} cannot be rendered whole: {}", one.id, why.message))
            });
            Some(Code::UnusedRule.at(
                rule.written.span()?,
                format!(
                    "the rule for `{}` matches no image that is known to be deployed",
                    rule.written
                ),
                stopped.as_deref().unwrap_or(help),
            ))
        });
        findings.filter(|finding| survey.is_in_paths(finding.span())).collect()
    }
}

impl Rule {
    fn policy_for(&self, written: &str, name: ImageName) -> Option<Arc<Named>> {
        match &self.action {
            Action::Ignore => None,
            Action::Use(named) => Some(Arc::clone(named)),
            Action::Choose(any) => {
                let mut named = Named::clone(any);
                (named.policy.name, named.policy.subject.image) = (written.to_owned(), name);
                Some(Arc::new(named))
            }
        }
    }
}
