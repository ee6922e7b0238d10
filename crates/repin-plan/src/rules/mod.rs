//! Pins without markers: the rules of `repin.yaml` and of Argo CD Image Updater.

mod action;
mod bind;
mod runners;
mod updater;

use std::sync::Arc;

use globset::GlobSet;
use repin_fleet::{Fleet, WriteBack};
use repin_policy::{ImageName, Policy};
use repin_source::{Diagnostic, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use self::action::{Action, action};
pub(crate) use self::bind::Bound;
use crate::config::{self, Config, Deliver, glob};
use crate::objects::{Catalog, Named, located};
use crate::targets::Deployed;
use crate::{Code, Finding, Options, Survey};

#[derive(Default)]
pub(crate) struct Rules {
    /// Those for this branch, in order.
    rules: Vec<Rule>,
    by_name: FxHashMap<ImageName, Vec<usize>>,
    /// The rules that have a glob, in the order of `globs`.
    globbed: Vec<usize>,
    globs: GlobSet,
    /// How many of the rules are from `repin.yaml`. Image Updater's follow them.
    own: usize,
    /// Those that cannot choose.
    broken: FxHashSet<usize>,
    pub of_other_branches: Vec<Arc<Named>>,
    /// Image Updater's rules, by deployment and image.
    of_updater: FxHashMap<(usize, ImageName), Vec<usize>>,
}

struct Rule {
    written: Text,
    /// `None` for all deployments.
    within: Option<FxHashSet<usize>>,
    /// Where `in` has a name that means nothing: the deployments that it may have been meant for.
    /// No later rule takes their images.
    perhaps: FxHashSet<usize>,
    action: Action,
    write_back: WriteBack,
}

impl Survey {
    /// Whether some rule sends its changes by pull request.
    pub fn has_pull_request_rules(&self) -> bool {
        let mut all = self.rules.rules.iter().filter_map(Rule::named);
        all.any(|named| named.deliver == Some(Deliver::Pr))
    }
}

fn is_glob(image: &str) -> bool {
    image.contains(['*', '?', '[', '{'])
}

impl Rules {
    /// Fails where it is unclear which images a rule is for. A rule that cannot choose is a finding.
    pub(crate) fn read(
        config: &Config,
        fleet: &Fleet,
        catalog: &Catalog,
        options: &Options,
        branch: Option<&str>,
        is_deployed: bool,
    ) -> Result<(Self, Vec<Finding>), Diagnostic> {
        let (mut rules, mut findings, mut globs) =
            (Self::default(), Vec::new(), GlobSet::builder());
        // Among live Applications, a rule can only keep Image Updater's settings off an image.
        let counts = |(rule, _): &&(config::Rule, _)| rule.ignore || options.applications.is_none();
        let (mut unclear, mut spoken_for) = (Vec::new(), FxHashSet::default());
        for (rule, fault) in config.rules()?.iter().filter(counts) {
            findings.extend(fault.clone().map(|fault| Code::BadPolicy.of(fault)));
            let action = action(rule, catalog, options);
            findings.extend(action.as_ref().err().cloned());
            if let Some(wanted) = &rule.branch
                && !glob(wanted, wanted, false)?
                    .compile_matcher()
                    .is_match(branch.unwrap_or_default())
            {
                if let Ok(Action::Choose(named) | Action::Use(named)) = action {
                    rules.of_other_branches.push(named);
                }
                continue;
            }
            let mut within = FxHashSet::default();
            for name in rule.within.iter().flatten() {
                match fleet.select(name) {
                    Ok(selected) => within.extend(selected),
                    Err(error) => {
                        findings.push(Code::BadPolicy.of(error.at(name.span())));
                        unclear.push(rules.rules.len());
                    }
                }
            }
            rules.broken.extend((fault.is_some() || action.is_err()).then_some(rules.rules.len()));
            spoken_for.extend(within.iter().copied());

            if is_glob(&rule.image) {
                globs.add(glob(&rule.image, &rule.image, false)?);
                rules.globbed.push(rules.rules.len());
            } else {
                let name = located(ImageName::parse(&rule.image).map_err(Into::into), &rule.image)?;
                rules.by_name.entry(name).or_default().push(rules.rules.len());
            }
            rules.rules.push(Rule {
                written: rule.image.0.clone(),
                within: rule.within.is_some().then_some(within),
                perhaps: FxHashSet::default(),
                action: action.unwrap_or(Action::Ignore),
                write_back: WriteBack::default(),
            });
        }
        for index in unclear {
            let unnamed = (0..fleet.deployments.len()).filter(|one| !spoken_for.contains(one));
            rules.rules[index].perhaps = unnamed.collect();
        }
        rules.own = rules.rules.len();
        rules.globs = globs.build().map_err(Diagnostic::new)?;
        findings.extend(rules.add_image_updater(fleet, options, branch, is_deployed));
        Ok((rules, findings))
    }

    /// The deployments with an image whose rule cannot choose.
    pub(crate) fn with_broken(&self, survey: &Survey) -> FxHashSet<usize> {
        if self.broken.is_empty() {
            return FxHashSet::default();
        }
        let deployed = survey.deployed(|_| true);
        let marked = survey.marked_images(&deployed);
        let is_broken = |one: &&Deployed| {
            self.first(&survey.fleet, one, &marked).is_some_and(|rule| self.broken.contains(&rule))
        };
        deployed.iter().filter(is_broken).map(|one| one.deployment).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The first rule for an image. A glob never matches one that has a marker or that Image Updater is set up for.
    fn first(
        &self,
        fleet: &Fleet,
        deployed: &Deployed,
        marked: &FxHashSet<ImageName>,
    ) -> Option<usize> {
        self.first_in(fleet, deployed.deployment, deployed, marked)
    }

    /// The same, as if this deployment ran it.
    fn first_in(
        &self,
        fleet: &Fleet,
        deployment: usize,
        deployed: &Deployed,
        marked: &FxHashSet<ImageName>,
    ) -> Option<usize> {
        let named = deployed
            .name
            .as_ref()
            .and_then(|name| self.by_name.get(name))
            .into_iter()
            .flatten()
            .copied();
        let aliases =
            deployed.name.clone().and_then(|name| self.of_updater.get(&(deployment, name)));
        let of_updater = aliases.and_then(|aliases| {
            let render = &fleet.deployments[deployed.deployment].render;
            let is_for_it = |&&index: &&usize| {
                aliases.len() == 1
                    || !render.is_beside_named_value(&deployed.image, &self.rules[index].write_back)
            };
            aliases.iter().find(is_for_it).or(aliases.first()).copied()
        });
        let is_free = of_updater.is_none()
            && deployed.name.as_ref().is_none_or(|name| !marked.contains(name));
        let spellings =
            [Some(deployed.reference().name), deployed.name.as_ref().map(ImageName::as_str)];
        let globbed = spellings
            .into_iter()
            .flatten()
            .filter(|_| is_free)
            .flat_map(|name| self.globs.matches(name))
            .map(|at| self.globbed[at]);
        named
            .chain(globbed)
            .filter(|&index| {
                let Rule { within, perhaps, .. } = &self.rules[index];
                within.as_ref().is_none_or(|within| within.contains(&deployment))
                    || perhaps.contains(&deployment)
            })
            .min()
            .or(of_updater)
    }

    /// The policy that chooses for a deployed image here, if a rule does.
    pub(crate) fn policy_of(&self, fleet: &Fleet, deployed: &Deployed) -> Option<&Policy> {
        Some(&self.rules[self.first(fleet, deployed, &FxHashSet::default())?].named()?.policy)
    }

    /// Where the rule for a deployed image writes.
    pub(crate) fn write_back_of(&self, fleet: &Fleet, deployed: &Deployed) -> WriteBack {
        let rule = self.first(fleet, deployed, &FxHashSet::default());
        rule.map_or_default(|index| self.rules[index].write_back.clone())
    }

    pub(crate) fn is_updaters(&self, deployment: usize, image: &ImageName) -> bool {
        self.of_updater.contains_key(&(deployment, image.clone()))
    }
}

impl Rule {
    fn named(&self) -> Option<&Named> {
        match &self.action {
            Action::Choose(named) | Action::Use(named) => Some(named),
            Action::Ignore => None,
        }
    }
}
