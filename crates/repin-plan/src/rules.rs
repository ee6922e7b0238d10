//! Pins without markers: the rules of `repin.yaml` and of Argo CD Image Updater, bound to deployed images.

use std::sync::Arc;

use globset::GlobSet;
use rayon::prelude::*;
use repin_fleet::{Fleet, Render, WriteBack};
use repin_policy::{DigestRule, ImageName, Order, Policy};
use repin_source::{Diagnostic, Memo, Span, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::config::{self, Config, Deliver, glob};
use crate::objects::{Catalog, GuardSettings, Named, POLICY, located};
use crate::owners::Owner;
use crate::place::Target;
use crate::targets::Deployed;
use crate::units::{Holder, Reading, Unit};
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
    pub of_other_branches: Vec<Arc<Named>>,
    /// Image Updater's rules, by deployment and image.
    of_updater: FxHashMap<(usize, ImageName), usize>,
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

/// What the rules come to in one survey.
#[derive(Default)]
pub(crate) struct Bound {
    pub units: Vec<Unit>,
    pub findings: Vec<Finding>,
    /// Each group and deployment in which the paths leave an image out.
    pub left_out: FxHashSet<(String, usize)>,
}

enum Action {
    /// Also what a broken rule does, so that no later one takes its images.
    Ignore,
    /// The policy is for any image, and gets each one's name.
    Choose(Arc<Named>),
    Use(Arc<Named>),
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

    fn add_image_updater(
        &mut self,
        fleet: &Fleet,
        options: &Options,
        branch: Option<&str>,
        is_deployed: bool,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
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
            let theirs = rule
                .delivery
                .base
                .as_deref()
                .or(fleet.deployments[rule.deployment].branch.as_deref());
            // A template would name a new branch for each tag, where one pull request serves better.
            let template = rule.delivery.push_template.as_ref().map(Text::to_string);
            let is_proposed = rule.delivery.pull_request.is_some()
                || template
                    .as_ref()
                    .is_some_and(|name| name.contains("{{") || options.live.is_some());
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
                    findings.push(Code::BadPolicy.of(error.at(rule.span.clone())));
                    Action::Ignore
                }
            };
            let written =
                Text::derived(image.as_str(), &rule.span.map(Text::from).unwrap_or_default());
            // The image takes the place of the one that its Kustomize override looks for.
            let key = rule.target.key.as_ref().and_then(|key| ImageName::parse(key).ok());
            for name in key.into_iter().chain([image]) {
                self.of_updater.entry((rule.deployment, name)).or_insert(self.rules.len());
            }
            let (perhaps, write_back) = (FxHashSet::default(), rule.target);
            let within = Some(FxHashSet::from_iter([rule.deployment]));
            self.rules.push(Rule { written, within, perhaps, action, write_back });
        }
        findings
    }

    /// The first rule for an image. A glob never matches one that has a marker or that Image Updater is set up for.
    fn first(&self, deployed: &Deployed, marked: &FxHashSet<ImageName>) -> Option<usize> {
        let named = deployed
            .name
            .as_ref()
            .and_then(|name| self.by_name.get(name))
            .into_iter()
            .flatten()
            .copied();
        let of_updater = deployed
            .name
            .clone()
            .and_then(|name| self.of_updater.get(&(deployed.deployment, name)))
            .copied();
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
                within.as_ref().is_none_or(|within| within.contains(&deployed.deployment))
                    || perhaps.contains(&deployed.deployment)
            })
            .min()
            .or(of_updater)
    }

    /// The policy that chooses for a deployed image here, if a rule does.
    pub(crate) fn policy_of(&self, deployed: &Deployed) -> Option<&Policy> {
        Some(&self.rules[self.first(deployed, &FxHashSet::default())?].named()?.policy)
    }

    /// Where the rule for a deployed image writes.
    pub(crate) fn write_back_of(&self, deployed: &Deployed) -> WriteBack {
        let rule = self.first(deployed, &FxHashSet::default());
        rule.map(|index| self.rules[index].write_back.clone()).unwrap_or_default()
    }

    pub(crate) fn is_updaters(&self, deployment: usize, image: &ImageName) -> bool {
        self.of_updater.contains_key(&(deployment, image.clone()))
    }

    pub(crate) fn bind(&self, survey: &Survey) -> Bound {
        if self.rules.is_empty() {
            return Bound::default();
        }
        let deployed = Deployed::all(&survey.fleet, &survey.parsed, |_| true);
        let marked = survey.marked_images(&deployed);
        let mut matched: Vec<(usize, Deployed)> = deployed
            .into_par_iter()
            .filter_map(|one| Some((self.first(&one, &marked)?, one)))
            .collect();
        let mut used: FxHashSet<usize> = matched.iter().map(|(rule, _)| *rule).collect();
        let unseen = (self.own..self.rules.len()).filter(|index| !used.contains(index));
        let stated: Vec<_> =
            unseen.filter_map(|index| self.rules[index].stated(&survey.fleet)).collect();
        matched
            .extend(stated.into_iter().filter_map(|one| Some((self.first(&one, &marked)?, one))));
        used.extend(matched.iter().map(|(rule, _)| *rule));

        let mut findings = self.unused(survey, used);
        let is_bound = |(rule, one): &(usize, Deployed)| {
            self.rules[*rule].named().is_some()
                && !self.rules[*rule].perhaps.contains(&one.deployment)
                && !one.has_marker(survey)
                && survey.is_selected(one.deployment)
                && (survey.other_branch(one.deployment).is_none()
                    || (self.rules[*rule].within.is_some() && *rule < self.own))
        };
        let (matched, outside): (Vec<_>, Vec<_>) =
            matched.into_iter().filter(is_bound).partition(|(_, one)| one.is_in_paths(survey));
        let left_out = outside.iter().filter_map(|(rule, one)| {
            Some((self.rules[*rule].named()?.group.clone()?, one.deployment))
        });
        let mut peers: FxHashMap<_, FxHashSet<usize>> = FxHashMap::default();
        for (rule, one) in &matched {
            peers.entry((*rule, one.name.clone())).or_default().insert(one.deployment);
        }
        let peers: FxHashMap<_, _> =
            peers.into_iter().map(|(name, set)| (name, Arc::new(set))).collect();

        let (policies, mut units) = (Memo::default(), Vec::new());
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
                tag: reference.tag.map(Into::into),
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

    fn unused(&self, survey: &Survey, used: FxHashSet<usize>) -> Vec<Finding> {
        let idle = self
            .rules
            .iter()
            .enumerate()
            .filter(|(index, rule)| !used.contains(index) && rule.named().is_some());
        let help = "name the image as `repin images` shows it; an earlier rule may take it, and a glob passes over images that have a marker";
        let findings = idle.filter_map(|(_, rule)| {
            let mut within = rule.within.iter().flatten().map(|&at| &survey.fleet.deployments[at]);
            let stopped = within.find_map(|one| {
                let Render { failure, gaps, releases, .. } = &*one.render;
                let charts = releases.iter().filter_map(|release| release.manifests.as_ref().err());
                let why = failure.iter().chain(gaps).chain(charts).next()?;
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
    fn named(&self) -> Option<&Named> {
        match &self.action {
            Action::Choose(named) | Action::Use(named) => Some(named),
            Action::Ignore => None,
        }
    }

    /// The image of one of Image Updater's rules, where only its settings tell which value is the tag.
    fn stated(&self, fleet: &Fleet) -> Option<Deployed> {
        let deployment = *self.within.as_ref()?.iter().next()?;
        let (name, path) = (&self.named()?.policy.name, self.write_back.paths.tag.as_ref()?);
        let image = fleet.deployments[deployment].render.stated_image(name, path)?;
        Some(Deployed::new(deployment, image, false))
    }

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

fn action(rule: &config::Rule, catalog: &Catalog, options: &Options) -> Result<Action, Finding> {
    let at = rule.image.span();
    let orders = [
        rule.semver.as_ref().map(|range| located(Order::semver(range), range)),
        rule.numerical.map(|direction| Ok(Order::Numerical(direction))),
        rule.alphabetical.map(|direction| Ok(Order::Alphabetical(direction))),
        rule.follow.map(|level| Ok(Order::Follow(level))),
        rule.newest.then_some(Ok(Order::Newest)),
        rule.digest.then_some(Ok(Order::Same(None))),
    ];
    let mut orders: Vec<_> = orders.into_iter().flatten().collect();
    let ways = orders.len() + usize::from(rule.policy.is_some()) + usize::from(rule.ignore);
    if ways != 1 {
        let message = if ways == 0 {
            "this rule does not say how to choose a tag"
        } else {
            "this rule has several ways to choose a tag"
        };
        return Err(Code::BadPolicy.at(at, message, "give it one of semver, numerical, alphabetical, follow, newest, digest, policy and ignore"));
    }

    let bad = |error: Diagnostic| Code::BadPolicy.of(error.at(at.clone()));
    match (orders.pop(), &rule.policy) {
        (Some(order), _) => {
            let mut policy =
                Policy::new("any", order.map_err(bad)?).map_err(|error| bad(error.into()))?;
            policy.subject.access.login =
                options.live.as_ref().map(|live| Arc::clone(&live.rule_login));
            policy.digest = if rule.digest { DigestRule::Always } else { DigestRule::Never };
            let named = Named::new(
                at.as_ref().map(Span::to_string).unwrap_or_default(),
                policy,
                at.clone(),
            );
            Ok(Action::Choose(completed(named, rule, catalog).map_err(bad)?))
        }
        (None, Some(name)) => Ok(Action::Use(
            completed(borrowed(name, catalog, options)?, rule, catalog).map_err(bad)?,
        )),
        (None, None) => Ok(Action::Ignore),
    }
}

/// The ImagePolicy that `policy: NAMESPACE:NAME` names.
fn borrowed(written: &Text, catalog: &Catalog, options: &Options) -> Result<Named, Finding> {
    let (namespace, name) = written.split_once(':').unwrap_or(("", written));
    if options
        .live
        .as_ref()
        .is_some_and(|live| live.automation.split('/').next() != Some(namespace))
    {
        return Err(Code::AccessDenied.at(
            written.span(),
            "in a cluster, a rule may use only the policies of its automation's namespace",
            "copy the policy there",
        ));
    }
    let found = catalog
        .find(POLICY, None, Some(namespace), name)
        .into_iter()
        .map(|entry| catalog.policy(entry));
    match &found.collect::<Result<Vec<_>, _>>()?[..] {
        [] => {
            let help = catalog
                .suggest(POLICY, namespace, name)
                .map_or("write NAMESPACE:NAME of an ImagePolicy".into(), |near| {
                    format!("change it to `{near}`")
                });
            Err(Code::UnknownPolicy.at(
                written.span(),
                format!("no policy named `{written}`"),
                help,
            ))
        }
        [first, others @ ..] if others.iter().all(|other| other.policy == first.policy) => {
            Ok(Named::clone(first))
        }
        _ => Err(Code::ConflictingPin.at(
            written.span(),
            format!("the clusters define `{written}` differently"),
            "write the way to choose into the rule",
        )),
    }
}

/// Adds what any rule may have.
fn completed(
    mut named: Named,
    rule: &config::Rule,
    catalog: &Catalog,
) -> Result<Arc<Named>, Diagnostic> {
    match (&rule.filter, &rule.extract) {
        (Some(pattern), extract) => {
            named.policy.filter =
                Some(catalog.reader.filter(pattern, extract.as_ref().map_or("", |text| text))?)
        }
        (None, Some(extract)) => {
            return Err(Diagnostic::new("`extract` has no `filter` to take from")
                .at(extract.span())
                .with_help("add `filter`"));
        }
        (None, None) => {}
    }
    let guards = catalog.reader.guards(&GuardSettings {
        min_age: rule.min_age.as_ref().map(|age| age.0.clone()),
        platforms: rule.platforms.iter().map(|platform| platform.0.clone()).collect(),
        key: rule.verify.as_ref().map(|verify| verify.key.0.clone()),
    })?;
    let own = &mut named.policy.guards;
    (own.min_age, own.key) = (guards.min_age.max(own.min_age), guards.key.or(own.key.take()));
    own.platforms.extend(guards.platforms);
    named.sources.extend(rule.image.span());
    Ok(Arc::new(Named {
        group: rule.group.clone().or(named.group),
        deliver: rule.deliver,
        ..named
    }))
}
