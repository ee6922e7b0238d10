//! `set` and `promote`: changes that a person asks for, with the same proof as an update's.

use std::cmp::Ordering;
use std::sync::Arc;

use repin_policy::{
    Choice, Digest, Facts, ImageName, Need, Reference, Story, Subject, compare_versions, is_tag,
};
use repin_source::{Diagnostic, Memo, Span, nearest};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::address::Addresses;
use crate::draft::lacking;
use crate::markers::{Part, value_of};
use crate::place::{Editors, Move, Target, Wish, settle};
use crate::survey::sealed;
use crate::targets::Deployed;
use crate::units::{self, Holder, Unit};
use crate::{Change, Code, Finding, Plan, Survey, Update, listed};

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
        let mut request = Request::new(self, false);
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
            let rename = (renamed != name).then(|| new.name.to_owned());
            request.items.extend(running.iter().map(|one| {
                self.item(
                    Target { rename: rename.clone(), ..one.target(Arc::clone(&peers)) },
                    to.clone(),
                )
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
        let targets = targets
            .iter()
            .filter(|one| is_named(one.reference().name, images))
            .map(|one| one.target(Arc::clone(&peers)));
        request.take(targets, &sources, &from[0]);
        Ok(request)
    }

    /// Gives each pin the value that it has in `other`, a survey of the revision `name`. Markers stay.
    pub fn promote_from(
        &self,
        other: &Self,
        name: &str,
        images: &[String],
    ) -> Result<Request<'_>, Diagnostic> {
        let mut request = Request::new(self, true);
        let (units, cut) = units::of_markers(&self.pins, |_| true);
        let addresses = Memo::default();
        let mut known: Vec<String> = Vec::new();
        for unit in &units {
            let image = self.image_of(unit);
            known.extend(image.clone());
            if images.is_empty() || image.as_ref().is_some_and(|image| is_named(image, images)) {
                match self.marked_item(unit, image, other, name, &addresses) {
                    Ok(item) => request.items.extend(item),
                    Err(finding) => request.findings.push(finding),
                }
            }
        }
        request.findings.extend(cut);

        let ruled = self.rules.bind(self).0.into_iter().filter_map(|unit| {
            if let Holder::Deployed(target) = unit.holder { Some(*target) } else { None }
        });
        let ruled: Vec<Target> =
            ruled.inspect(|target| known.push(target.reference().name.into())).collect();
        let index: FxHashMap<&str, usize> = other
            .fleet
            .deployments
            .iter()
            .enumerate()
            .map(|(index, theirs)| (theirs.id.as_str(), index))
            .collect();
        let theirs = Deployed::all(&other.fleet, &other.parsed, |_| !ruled.is_empty());
        for targets in ruled.chunk_by(|a, b| a.deployment == b.deployment) {
            let id = &self.fleet.deployments[targets[0].deployment].id;
            let start =
                theirs.partition_point(|one| Some(&one.deployment) < index.get(id.as_str()));
            let count = theirs[start..]
                .iter()
                .take_while(|one| Some(&one.deployment) == index.get(id.as_str()))
                .count();
            let named =
                targets.iter().filter(|target| is_named(target.reference().name, images)).cloned();
            request.take(named, &theirs[start..start + count], &format!("{id} on {name}"));
        }
        match images
            .iter()
            .find(|image| !known.iter().any(|name| is_named(name, std::slice::from_ref(image))))
        {
            Some(image) => Err(Diagnostic::new(format!("no pin here is of `{image}`"))
                .with_help("`repin check -o json` lists the pins")),
            None => Ok(request),
        }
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
        let deployed = Deployed::all(&self.fleet, &self.parsed, |index| all.contains(&index));
        Ok((Arc::new(all), deployed))
    }

    fn item(&self, target: Target, to: Choice) -> Item {
        let now = target.reference();
        let image = target.rename.clone().unwrap_or_else(|| now.name.to_owned());
        let (from, at) = (now.tag.map(Into::into), target.telling().span());
        Item {
            subject: ImageName::parse(&image).ok().map(Subject::from),
            image,
            from,
            to,
            at,
            deployments: vec![target.deployment],
            how: How::Deployed(Box::new(target)),
        }
    }

    /// The image that a unit of markers is of, going by its policy or else by its own text.
    fn image_of(&self, unit: &Unit) -> Option<String> {
        let Holder::Marked(held) = &unit.holder else { return None };
        let pins = || held.iter().map(|(pin, _)| &self.pins[*pin]);
        let deployed = || {
            pins()
                .flat_map(|pin| pin.trace.landings())
                .map(|arrival| Reference::split(&arrival.value))
                .find(|reference| reference.tag.is_some())
        };
        (pins().find_map(|pin| Some(pin.policy.as_ref()?.policy.name.clone())))
            .or_else(|| unit.readings.iter().find_map(|reading| reading.name.clone()))
            .or_else(|| Some(deployed()?.name.to_owned()))
    }

    fn marked_item(
        &self,
        unit: &Unit,
        image: Option<String>,
        other: &Self,
        revision: &str,
        addresses: &Memo<(bool, repin_source::TreePath), Arc<Addresses>>,
    ) -> Result<Option<Item>, Finding> {
        let Holder::Marked(held) = &unit.holder else { return Ok(None) };
        let mut values = Vec::new();
        for &(index, _) in held {
            let (pin, path) = (&self.pins[index].marked, self.pins[index].marked.value.path());
            let read = |is_ours: bool, survey: &Self| {
                addresses.get_or(&(is_ours, path.clone()), || {
                    Arc::new(
                        survey
                            .fleet
                            .tree()
                            .read(path)
                            .map(|file| Addresses::of(&file))
                            .unwrap_or_default(),
                    )
                })
            };
            let theirs = read(true, self)
                .find(&pin.value)
                .and_then(|address| read(false, other).get(address).cloned());
            let new = theirs
                .as_ref()
                .map(|text| value_of(text))
                .filter(|new| is_part(pin.marker.part, new))
                .ok_or_else(|| {
                    Code::PassedOver.at(
                        pin.value.clone(),
                        format!("{revision} has no such value in this place"),
                        "set it with `repin set`, or bring the rest of that change here first",
                    )
                })?;
            values.push((index, new.to_owned()));
        }
        let changed =
            |(index, new): &&(usize, String)| self.pins[*index].marked.value.as_str() != new;
        let Some((first, _)) = values.iter().find(changed) else { return Ok(None) };
        if let Some(finding) = values
            .iter()
            .filter(changed)
            .find_map(|(index, _)| sealed(&self.pins[*index].marked.value))
        {
            return Err(finding);
        }

        let part = |index: &usize| self.pins[*index].marked.marker.part;
        let tagged = values
            .iter()
            .filter(|(index, _)| matches!(part(index), Part::Image | Part::Tag))
            .min_by_key(|value| !changed(value));
        let tag_of = |index: &usize, text: &str| units::reading(part(index), text).tag;
        let (from, tag) = tagged.map_or((None, None), |(index, new)| {
            (tag_of(index, self.pins[*index].marked.value.as_str()), tag_of(index, new))
        });
        let digest = values.iter().find_map(|(_, new)| Digest::parse(new.rsplit('@').next()?).ok());
        let named = self.pins[*first].policy.as_ref().map(|named| named.policy.subject.clone());
        Ok(Some(Item {
            subject: named.or_else(|| Some(ImageName::parse(image.as_ref()?).ok()?.into())),
            image: image.unwrap_or_else(|| self.pins[*first].marked.marker.name.clone()),
            from,
            to: Choice { tag: tag.unwrap_or_default().into(), digest },
            at: Some(self.pins[*first].marked.value.clone()),
            deployments: unit.deployments.clone(),
            how: How::Marked(values.iter().filter(changed).cloned().collect()),
        }))
    }
}

impl<'a> Request<'a> {
    fn new(survey: &'a Survey, is_promotion: bool) -> Self {
        Self { survey, items: Vec::new(), is_promotion, findings: Vec::new() }
    }

    /// Gives each target what `sources`, the images of `from`, have under its name.
    fn take(&mut self, targets: impl Iterator<Item = Target>, sources: &[Deployed], from: &str) {
        let mut by_name: FxHashMap<&ImageName, Vec<&Deployed>> = FxHashMap::default();
        sources.iter().for_each(|source| {
            source.name.iter().for_each(|name| by_name.entry(name).or_default().push(source))
        });
        for target in targets {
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
                ([_], Some(to)) => self.items.push(self.survey.item(target, to)),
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
                        Change::of_marker(&update, &self.survey.pins[*pin].marked, new.clone())
                    });
                    moves.push(Move::in_place(changes.collect(), &editors));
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
            && is_older(tag, from, item.subject.as_ref(), facts)?
        {
            return Ok(Err(Code::WouldDowngrade.at(
                item.at.clone(),
                format!("{image}:{tag} is older than {from}, which stays"),
                "pass --force to go back to it",
            )));
        }
        // An image that is pinned by digest stays so.
        let (How::Deployed(target), None, Some(subject)) =
            (&item.how, &item.to.digest, &item.subject)
        else {
            return Ok(Ok(item.to.clone()));
        };
        let Some(old) = target.reference().digest else { return Ok(Ok(item.to.clone())) };
        let kept = Digest::parse(old)
            .ok()
            .filter(|_| target.rename.is_none() && item.from.as_deref() == Some(tag))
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

/// Whether `tag` is known to be older than `current`: as a version, or else by the registry's times.
fn is_older(
    tag: &str,
    current: &str,
    subject: Option<&Subject>,
    facts: &Facts,
) -> Result<bool, Vec<Need>> {
    match (compare_versions(tag, current), subject) {
        (Some(order), _) => Ok(order == Ordering::Less),
        (None, Some(subject)) if is_tag(tag) && is_tag(current) => {
            Ok(crate::hold::is_newer(current, tag, subject, facts)? == Some(true))
        }
        (None, _) => Ok(false),
    }
}

fn choice(reference: Reference) -> Option<Choice> {
    let digest = reference.digest.map(Digest::parse).transpose().ok()?;
    Some(Choice { tag: reference.tag.filter(|tag| is_tag(tag))?.into(), digest })
}

/// Whether text from another branch is what such a pin holds, and so is safe to splice in.
fn is_part(part: Part, text: &str) -> bool {
    let reference = Reference::split(text);
    let is_sound = reference.tag.is_none_or(is_tag)
        && reference.digest.is_none_or(|digest| Digest::parse(digest).is_ok());
    match part {
        Part::Image | Part::Name => is_sound && ImageName::parse(reference.name).is_ok(),
        Part::Tag => is_sound && is_tag(reference.name) && reference.tag.is_none(),
        Part::Digest => Digest::parse(text).is_ok(),
    }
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
