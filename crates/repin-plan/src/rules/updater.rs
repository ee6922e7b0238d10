//! Argo CD Image Updater's settings as rules.

use std::sync::Arc;

use repin_fleet::{Fleet, Method};
use repin_policy::ImageName;
use repin_source::Text;
use rustc_hash::FxHashSet;

use super::{Action, Rule, Rules};
use crate::config::Deliver;
use crate::objects::Named;
use crate::targets::Deployed;
use crate::{Code, Finding, Options};

impl Rules {
    pub(super) fn add_image_updater(
        &mut self,
        fleet: &Fleet,
        options: &Options,
        branch: Option<&str>,
        is_deployed: bool,
    ) -> Vec<Finding> {
        let mut findings = ungenerated(fleet);
        let mut rules =
            fleet.updater_rules(options.live.as_ref().map_or(&[], |live| &live.objects));
        // The other live Applications are there only so that they do not move.
        if options.applications.is_some() {
            let served: FxHashSet<&str> = options.within.iter().map(String::as_str).collect();
            rules.retain(|rule| rule.name.split(':').next().is_some_and(|id| served.contains(id)));
        }
        for rule in rules {
            let Some(image) = rule.image else {
                findings
                    .extend(rule.policy.err().map(|error| Code::BadPolicy.of(error.at(rule.span))));
                continue;
            };
            let deployment = &fleet.deployments[rule.deployment];
            // Such an Application is edited where it stands, whichever branch it follows.
            let holder = match rule.delivery.method {
                Method::ArgoCd => deployment.parent.map_or(deployment, |at| &fleet.deployments[at]),
                Method::Git { .. } => deployment,
            };
            let theirs = rule.delivery.base.as_deref().or(holder.branch.as_deref());
            // A template would name a new branch for each tag, where one pull request serves better.
            let template = rule.delivery.push_template.as_ref().map(Text::to_string);
            let is_proposed = rule.delivery.pull_request.is_some()
                || template.as_ref().is_some_and(|name| name.contains("{{"));
            let is_home = theirs.is_none_or(|theirs| Some(theirs) == branch);
            let push_branch = template.filter(|_| is_home && !is_proposed);
            let action = match (rule.policy, theirs.filter(|theirs| Some(*theirs) != branch)) {
                // As with automations, a branch that is itself deployed gets no other branch's updates.
                (Ok(_), Some(theirs)) if is_deployed && options.writes => {
                    let message = format!(
                        "{} is updated on the branch `{theirs}`, not on this one",
                        rule.name
                    );
                    findings.push(Code::PassedOver.at(
                        rule.span.clone(),
                        message,
                        "run `repin update` there",
                    ));
                    Action::Ignore
                }
                // In a cluster these are Image Updater's objects' to write, and no Flux automation's.
                _ if options.live.is_some() && options.applications.is_none() => Action::Ignore,
                (Ok(mut policy), _) => {
                    policy.subject.access.login = options.live.as_ref().map(|live| {
                        let own = rule.pull_secret.map(|secret| secret.to_string().into());
                        own.unwrap_or_else(|| Arc::clone(&live.rule_login))
                    });
                    Action::Choose(Arc::new(Named {
                        deliver: is_proposed.then_some(Deliver::Pr),
                        push_branch,
                        ..Named::new(rule.name, policy, rule.span.clone())
                    }))
                }
                (Err(error), _) => {
                    self.broken.insert(self.rules.len());
                    findings.push(Code::BadPolicy.of(error.at(rule.span.clone())));
                    Action::Ignore
                }
            };
            let written = Text::derived(image.as_str(), &rule.span.map_or_default(Text::from));
            // The image takes the place of the one that its Kustomize override looks for.
            let key = rule.target.key.as_ref().and_then(|key| ImageName::parse(key).ok());
            for name in key.into_iter().chain([image]) {
                self.of_updater.entry((rule.deployment, name)).or_default().push(self.rules.len());
            }
            let (perhaps, write_back) = (FxHashSet::default(), rule.target);
            let within = Some(FxHashSet::from_iter([rule.deployment]));
            self.rules.push(Rule { written, within, perhaps, action, write_back });
        }
        findings
    }

    /// The images of Image Updater's rules that `known` lacks, where only the settings tell which
    /// value is the tag.
    pub(crate) fn stated(&self, fleet: &Fleet, known: &[Deployed]) -> Vec<Deployed> {
        let key = |one: &Deployed| Some((one.deployment, one.name.clone()?));
        let seen: FxHashSet<_> =
            known.iter().filter_map(|one| self.of_updater.get(&key(one)?)).flatten().collect();
        let unseen = (self.own..self.rules.len()).filter(|index| !seen.contains(index));
        let stated = unseen.map(|index| &self.rules[index]).filter_map(|rule| {
            let deployment = *rule.within.as_ref()?.iter().next()?;
            let render = &fleet.deployments[deployment].render;
            let image = render.stated_image(&rule.named()?.policy.name, &rule.write_back.paths)?;
            Some(Deployed::new(deployment, image, false))
        });
        stated.collect()
    }
}

/// The settings in the template of each ApplicationSet whose Applications are not all known.
fn ungenerated(fleet: &Fleet) -> Vec<Finding> {
    const LIST: [&str; 5] = [
        "spec",
        "template",
        "metadata",
        "annotations",
        "argocd-image-updater.argoproj.io/image-list",
    ];
    let findings = fleet.deployments.iter().filter_map(|set| {
        let (list, gap) = (set.declaration.as_ref()?.at(&LIST)?, set.render.gaps.first()?);
        let message =
            format!("these images stay in the Applications that are not known: {}", gap.message);
        let help = "`repin controller` sees those in the cluster; or give the tag a marker";
        Some(Code::PassedOver.at(list.span(), message, help))
    });
    findings.collect()
}
