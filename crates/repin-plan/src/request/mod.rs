//! `set` and `promote`: changes that a person asks for, with the same proof as an update's.

mod from_ref;

use std::cmp::Ordering;
use std::sync::Arc;

use repin_policy::{
    Choice, Digest, Facts, ImageName, Need, Order, Policy, Reference, Story, Subject,
    compare_releases, is_tag,
};
use repin_source::{Diagnostic, Span, nearest};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::draft::lacking;
use crate::place::{Editors, Move, Target, Wish, settle};
use crate::targets::Deployed;
use crate::{Change, Code, Finding, Plan, Severity, Survey, Update, listed};

/// What a person asked for, before the registry has had its say.
pub struct Request<'a> {
    survey: &'a Survey,
    items: Vec<Item>,
    /// A promotion replaces no image with an older one. `set` does as it is told.
    is_promotion: bool,
    findings: Vec<Finding>,
}

struct Item {
    image: String,
    /// `None` where nothing tells which image the pins are of.
    subject: Option<Subject>,
    from: Option<String>,
    to: Choice,
    /// Whether the image's policy ranks `to` below `from`.
    is_outranked: bool,
    at: Option<Span>,
    deployments: Vec<usize>,
    how: How,
}

enum How {
    /// repin chooses the place.
    Deployed(Box<Target>),
    /// The new text of marked pins, by their index in the survey.
    Marked(Vec<(usize, String)>),
}

impl Survey {
    /// Makes the deployments that `within` names run `images`, each `[OLD=]NAME:TAG[@DIGEST]`.
    pub fn set(&self, images: &[String], within: &[String]) -> Result<Request<'_>, Diagnostic> {
        let (peers, deployed) = self.deployed_in(within)?;
        let (mut request, mut named) = (Request::new(self, false), FxHashSet::default());
        request.findings.extend(self.unreached(&peers, &deployed));
        for argument in images {
            let (old, new) = argument
                .split_once('=')
                .map_or((None, argument.as_str()), |(old, new)| (Some(old), new));
            let new = Reference::split(new);
            let to = choice(new).ok_or_else(|| {
                Diagnostic::new(format!("`{argument}` is not IMAGE:TAG"))
                    .with_help("write it as ghcr.io/acme/app:1.2.3, with @sha256:… if you like")
            })?;
            let parse = |name| ImageName::parse(name).map_err(Diagnostic::new);
            let (name, renamed) = (parse(old.unwrap_or(new.name))?, parse(new.name)?);
            let running: Vec<&Deployed> =
                deployed.iter().filter(|one| one.name.as_ref() == Some(&name)).collect();
            if running.is_empty() {
                return Err(not_run(old.unwrap_or(new.name), within, &deployed));
            }
            if !named.insert(name.clone()) {
                return Err(Diagnostic::new(format!("`{name}` is given twice"))
                    .with_help("give one tag for each image"));
            }
            let rename = (renamed != name).then(|| new.name.to_owned());
            request.items.extend(running.iter().map(|one| {
                let target = Target { rename: rename.clone(), ..one.target(Arc::clone(&peers)) };
                self.item(target, to.clone(), None)
            }));
        }
        Ok(request)
    }

    /// Makes the deployments `to` run what `from` runs: the given images, or all that both have.
    pub fn promote(
        &self,
        from: &str,
        to: &[String],
        images: &[String],
    ) -> Result<Request<'_>, Diagnostic> {
        let from = [from.to_owned()];
        let ((_, sources), (peers, targets)) = (self.deployed_in(&from)?, self.deployed_in(to)?);
        for image in images {
            for (names, side) in [(&from[..], &sources), (to, &targets)] {
                if !side
                    .iter()
                    .any(|one| is_named(one.reference().name, std::slice::from_ref(image)))
                {
                    return Err(not_run(image, names, side));
                }
            }
        }
        let mut request = Request::new(self, true);
        request.findings.extend(self.unreached(&peers, &targets));
        let targets = targets.iter().filter(|one| is_named(one.reference().name, images));
        let targets = targets.map(|one| (one.target(Arc::clone(&peers)), self.policy_of(one)));
        request.take(targets, &sources, &from[0]);
        Ok(request)
    }

    /// The deployments that these names mean, and their images. A name must not mean more than it seems to.
    fn deployed_in(
        &self,
        names: &[String],
    ) -> Result<(Arc<FxHashSet<usize>>, Vec<Deployed>), Diagnostic> {
        let mut all = FxHashSet::default();
        for name in names {
            let selected = self.fleet.select(name)?;
            let each = selected.iter().map(|&index| &self.fleet.deployments[index]);
            let by_name: Vec<_> = each
                .filter(|one| {
                    one.id != *name
                        && (one.name == *name || format!("{}/{}", one.namespace, one.name) == *name)
                })
                .collect();
            if by_name.iter().any(|one| one.cluster != by_name[0].cluster) {
                let ids: Vec<&str> = by_name.iter().map(|one| one.id.as_str()).collect();
                return Err(Diagnostic::new(format!(
                    "several clusters have a deployment `{name}`"
                ))
                .with_help(format!("name one of:\n{}", ids.join("\n"))));
            }
            all.extend(selected);
        }
        let deployed = self.deployed(|index| all.contains(&index));
        Ok((Arc::new(all), deployed))
    }

    /// A warning for each of these deployments that fails, or for each gap if no image is known at all.
    fn unreached(&self, selected: &FxHashSet<usize>, known: &[Deployed]) -> Vec<Finding> {
        let findings =
            selected.iter().map(|&index| &self.fleet.deployments[index]).filter_map(|one| {
                let render = &one.render;
                let why = render
                    .why_not_whole()
                    .filter(|_| render.failure.is_some() || known.is_empty())?;
                let message = format!(
                    "{} may keep its images, since it cannot be rendered: {}",
                    one.id, why.message
                );
                let finding =
                    Code::PassedOver.at(why.span.clone(), message, "`repin images` says more");
                Some(finding.with_severity(Severity::Warning))
            });
        findings.collect()
    }

    /// The policy of a deployed image's marker, or else of its rule.
    fn policy_of(&self, one: &Deployed) -> Option<&Policy> {
        let marked = self.pin_of(&one.version()).and_then(|pin| pin.policy.as_ref());
        marked.map(|named| &named.policy).or_else(|| self.rules.policy_of(&self.fleet, one))
    }

    fn item(&self, target: Target, to: Choice, policy: Option<&Policy>) -> Item {
        let now = target.reference();
        let image = target.rename.clone().unwrap_or_else(|| now.name.to_owned());
        let (from, at) = (now.tag.map(String::from), target.telling().span());
        Item {
            subject: ImageName::parse(&image).ok().map(Subject::from),
            image,
            is_outranked: is_outranked(&to.tag, from.as_deref(), policy),
            from,
            to,
            at,
            deployments: vec![target.deployment],
            how: How::Deployed(Box::new(target)),
        }
    }
}

impl<'a> Request<'a> {
    fn new(survey: &'a Survey, is_promotion: bool) -> Self {
        Self { survey, items: Vec::new(), is_promotion, findings: Vec::new() }
    }

    /// Gives each target what `sources`, the images of `from`, have under its name.
    fn take(
        &mut self,
        targets: impl Iterator<Item = (Target, Option<&'a Policy>)>,
        sources: &[Deployed],
        from: &str,
    ) {
        let mut by_name: FxHashMap<&ImageName, Vec<&Deployed>> = FxHashMap::default();
        sources.iter().for_each(|source| {
            source.name.iter().for_each(|name| by_name.entry(name).or_default().push(source))
        });
        for (target, policy) in targets {
            let (name, at) = (target.reference().name, target.telling().span());
            let mut candidates = ImageName::parse(name)
                .ok()
                .and_then(|name| by_name.get(&name).cloned())
                .unwrap_or_default();
            // Of several tags, the counterpart's: by place in the object, and then by the object's name.
            let (ours, field) = (&target.image.object, &target.image.field);
            let same_place = |source: &&Deployed| {
                source.image.object.kind == ours.kind && source.image.field == *field
            };
            let same_object = |source: &&Deployed| source.image.object.name == ours.name;
            for closer in [&same_object as &dyn Fn(&&Deployed) -> bool, &same_place] {
                if candidates.iter().any(closer) {
                    candidates.retain(closer);
                }
            }
            let mut versions: Vec<_> = candidates.iter().map(|source| source.version()).collect();
            versions.sort();
            versions.dedup();
            match (&versions[..], candidates.first().and_then(|source| choice(source.reference())))
            {
                ([_], Some(to)) => {
                    let policy = policy.or_else(|| self.survey.policy_of(candidates[0]));
                    self.items.push(self.survey.item(target, to, policy));
                }
                ([_], None) if candidates[0].image.reference == target.image.reference => {}
                ([], _) | ([_], None) => self.findings.push(Code::PassedOver.at(
                    at,
                    format!("{name} stays: {from} is not known to run a tag of it"),
                    "give it one with `repin set`",
                )),
                _ => self.findings.push(Code::ConflictingPin.at(
                    at,
                    format!("{from} runs {name} at {}", listed(versions)),
                    "choose one with `repin set`",
                )),
            }
        }
    }

    /// The proven plan, or what it needs first.
    pub fn plan(&self, facts: &Facts) -> Result<Plan, Vec<Need>> {
        let (mut findings, mut needs) = (self.findings.clone(), Vec::new());
        let (mut moves, mut wishes, editors) = (Vec::new(), Vec::new(), Editors::default());
        for item in &self.items {
            let to = match self.admit(item, facts) {
                Ok(Ok(to)) => to,
                Ok(Err(refusal)) => {
                    findings.push(refusal);
                    continue;
                }
                Err(more) => {
                    needs.extend(more);
                    continue;
                }
            };
            let deployments = self.survey.ids(&item.deployments);
            let update = Arc::new(Update {
                image: item.image.clone(),
                from: item.from.clone(),
                to,
                policy: None,
                story: Story::default(),
                automation: None,
                deployments,
                group: None,
            });
            match &item.how {
                How::Deployed(target) if target.has(&update.to) => {}
                How::Deployed(target) => wishes.push(Wish { update, target: (**target).clone() }),
                How::Marked(values) => {
                    let changes = values.iter().map(|(pin, new)| {
                        let marked = &self.survey.pins[*pin].marked;
                        let is_lost = marked.value.as_str().contains('@') && !new.contains('@');
                        let digest = update.to.digest.as_ref().filter(|_| is_lost);
                        let new = digest.map_or(new.clone(), |digest| format!("{new}@{digest}"));
                        Change::of_marker(&update, marked, new)
                    });
                    let changes: Vec<_> = changes.filter(|one| one.old != one.new).collect();
                    moves.extend((!changes.is_empty()).then(|| Move::in_place(changes, &editors)));
                }
            }
        }
        lacking(needs)?;
        Ok(Plan { considered: self.items.len(), ..settle(self.survey, moves, wishes) }
            .reporting(self.survey, findings))
    }

    /// What to write for an item, or why not.
    fn admit(&self, item: &Item, facts: &Facts) -> Result<Result<Choice, Finding>, Vec<Need>> {
        let (image, tag) = (&item.image, &item.to.tag);
        if let Some(from) = item
            .from
            .as_ref()
            .filter(|from| self.is_promotion && !self.survey.options.force && ***from != **tag)
            && (item.is_outranked || is_older(tag, from, item.subject.as_ref(), facts)?)
        {
            return Ok(Err(Code::WouldDowngrade.at(
                item.at.clone(),
                format!("{image}:{tag} is older than {from}, which stays"),
                "pass --force to go back to it",
            )));
        }
        // An image that is pinned by digest stays so.
        let (old, is_renamed) = match &item.how {
            How::Deployed(target) => (target.reference().digest, target.rename.is_some()),
            How::Marked(values) => {
                let mut old = values.iter().map(|(pin, _)| &self.survey.pins[*pin].marked.value);
                (old.find_map(|value| Reference::split(value.as_str()).digest), false)
            }
        };
        let (Some(old), None, Some(subject)) = (old, &item.to.digest, &item.subject) else {
            return Ok(Ok(item.to.clone()));
        };
        let kept = Digest::parse(old)
            .ok()
            .filter(|_| !is_renamed && item.from.as_deref() == Some(tag))
            .map(Ok);
        match kept.or_else(|| facts.digest(subject, tag).cloned()) {
            None => Err(vec![Need::Digest(subject.clone(), Arc::clone(tag))]),
            Some(Ok(digest)) => Ok(Ok(Choice { tag: Arc::clone(tag), digest: Some(digest) })),
            Some(Err(error)) => {
                let message = format!(
                    "this image is pinned by digest, and the digest of {image}:{tag} cannot be had: {}",
                    error.message
                );
                Ok(Err(Code::ScanFailed.at(
                    item.at.clone(),
                    message,
                    format!("give it yourself: repin set {image}:{tag}@sha256:…"),
                )))
            }
        }
    }
}

fn is_outranked(tag: &str, current: Option<&str>, policy: Option<&Policy>) -> bool {
    // Byte order puts hashes and placeholders anywhere, so it tells nothing of age.
    let telling = policy.filter(|policy| !matches!(policy.order, Order::Alphabetical(_)));
    telling.zip(current).and_then(|(policy, current)| policy.compare(tag, current))
        == Some(Ordering::Less)
}

/// Whether `tag` is known to be older than `current`: as a version, or else by the registry's times.
fn is_older(
    tag: &str,
    current: &str,
    subject: Option<&Subject>,
    facts: &Facts,
) -> Result<bool, Vec<Need>> {
    match (compare_releases(tag, current), subject) {
        (Some(order), _) => Ok(order == Ordering::Less),
        (None, Some(subject)) if is_tag(tag) && is_tag(current) => {
            Ok(crate::hold::is_newer(current, tag, subject, facts)? == Some(true))
        }
        (None, _) => Ok(false),
    }
}

fn choice(reference: Reference) -> Option<Choice> {
    let digest = reference.digest.map(Digest::parse).transpose().ok()?;
    let is_sound = reference.tag.map_or(digest.is_some(), is_tag);
    is_sound.then(|| Choice { tag: reference.tag.unwrap_or_default().into(), digest })
}

/// Whether `wanted` is empty, or names this image in full or by its last part.
fn is_named(image: &str, wanted: &[String]) -> bool {
    let same = |one: &String| {
        image.rsplit('/').next() == Some(one)
            || ImageName::parse(one).is_ok_and(|one| ImageName::parse(image) == Ok(one))
    };
    wanted.is_empty() || wanted.iter().any(same)
}

fn not_run(image: &str, within: &[String], deployed: &[Deployed]) -> Diagnostic {
    let names = || deployed.iter().map(|one| one.reference().name);
    let help = match names()
        .find(|name| is_named(name, &[image.to_owned()]))
        .or_else(|| nearest(image, names()))
    {
        Some(near) => format!("it runs `{near}`"),
        None => format!(
            "`repin images --in {}` shows what it runs",
            within.first().map_or("", String::as_str)
        ),
    };
    Diagnostic::new(format!("{} is not known to run `{image}`", listed(within))).with_help(help)
}
