//! `promote --from-ref`: the values that the pins have on another branch.

use crate::address::Addresses;
use crate::markers::{Part, value_of};
use crate::place::Target;
use crate::targets::Deployed;
use crate::units::{self, Holder, Unit};
use crate::{Code, Finding, Pin, Survey};
use repin_policy::{Choice, Digest, ImageName, Policy, Reference};
use repin_source::{Diagnostic, Memo, Span, TreePath};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

use super::{How, Item, Request, is_named, is_outranked};

/// The addresses of each file, by whether it is this branch's.
type Files = Memo<(bool, TreePath), Arc<Addresses>>;

impl Survey {
    /// Gives each pin the value that it has in `other`, a survey of the revision `name`. Markers stay.
    pub fn promote_from(
        &self,
        other: &Self,
        name: &str,
        images: &[String],
    ) -> Result<Request<'_>, Diagnostic> {
        let mut request = Request::new(self, true);
        let addresses = Memo::default();
        let stays = |pin: &Pin| {
            let value = &pin.marked.value;
            pin.marked.marker.part == Part::Name
                && self.value_there(other, value, &addresses).as_deref() == Some(value.as_str())
        };
        let (units, cut) = units::of_markers(&self.pins, |_| true, stays);
        let mut known: Vec<String> = Vec::new();
        let theirs = Deployed::all(&other.fleet, &other.parsed, |_| true);
        let ours = Deployed::all(&self.fleet, &self.parsed, |_| true);
        let mut split = self.pins_beside_digests(other, &ours, &theirs);
        split.extend(self.pins_shared_with_others(&ours));
        let is_split = |unit: &Unit| match &unit.holder {
            Holder::Marked(held) => {
                held.iter().any(|(pin, _)| split.contains(&self.pins[*pin].marked.value))
            }
            Holder::Deployed(_) => false,
        };
        for unit in units.iter().filter(|unit| !is_split(unit)) {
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

        request.findings.extend(self.only_there(other, name, images, &addresses));

        let ruled = self.unmarked_pins(other, images, &split);
        known.extend(ruled.iter().map(|(target, _)| target.reference().name.into()));
        let index: FxHashMap<&str, usize> = other
            .fleet
            .deployments
            .iter()
            .enumerate()
            .map(|(index, theirs)| (theirs.id.as_str(), index))
            .collect();
        for targets in ruled.chunk_by(|(a, _), (b, _)| a.deployment == b.deployment) {
            let id = &self.fleet.deployments[targets[0].0.deployment].id;
            let start =
                theirs.partition_point(|one| Some(&one.deployment) < index.get(id.as_str()));
            let count = theirs[start..]
                .iter()
                .take_while(|one| Some(&one.deployment) == index.get(id.as_str()))
                .count();
            request.take(
                targets.iter().cloned(),
                &theirs[start..start + count],
                &format!("{id} on {name}"),
            );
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

    /// The marked tags that run with an unmarked digest on either branch. Their own text is only half
    /// of the image, so they are promoted as what is deployed.
    fn pins_beside_digests(
        &self,
        other: &Self,
        ours: &[Deployed],
        theirs: &[Deployed],
    ) -> FxHashSet<Span> {
        let mut halved = FxHashSet::default();
        for (survey, all) in [(self, ours), (other, theirs)] {
            let is_unmarked = |one: &&Deployed| {
                let digest = one.reference().digest.map(|digest| one.image.reference.sub(digest));
                digest.is_some_and(|digest| survey.pin_of(&digest).is_none())
            };
            halved.extend(
                all.iter()
                    .filter(is_unmarked)
                    .map(|one| (&survey.fleet.deployments[one.deployment].id, &one.name)),
            );
        }
        let split = ours.iter().filter(|one| {
            halved.contains(&(&self.fleet.deployments[one.deployment].id, &one.name))
        });
        split.filter_map(|one| Some(self.pin_of(&one.version())?.marked.value.clone())).collect()
    }

    /// The marked tags that a deployment outside `--in` reads too. They stay, and get an override.
    fn pins_shared_with_others(&self, ours: &[Deployed]) -> impl Iterator<Item = Span> {
        let is_other = |index| !self.is_selected(index) && self.other_branch(index).is_none();
        let pins = ours.iter().filter_map(|one| self.pin_of(&one.version()));
        let shared = pins.filter(move |pin| {
            !self.options.within.is_empty() && pin.trace.sharers(&self.fleet).any(is_other)
        });
        shared.map(|pin| pin.marked.value.clone())
    }

    /// The images with no marker that a rule of either branch is for, or else those in `images`; and
    /// those of the `split` pins.
    fn unmarked_pins(
        &self,
        other: &Self,
        images: &[String],
        split: &FxHashSet<Span>,
    ) -> Vec<(Target, Option<&Policy>)> {
        let key = |survey: &Self, deployment: usize, name: &str| {
            (survey.fleet.deployments[deployment].id.clone(), name.to_owned())
        };
        let mut ruled = FxHashSet::default();
        for survey in [self, other] {
            for unit in survey.rules.bind(survey).units {
                if let Holder::Deployed(target) = unit.holder {
                    ruled.insert(key(survey, target.deployment, target.reference().name));
                }
            }
        }
        let is_wanted = |index| {
            self.is_selected(index)
                && self.other_branch(index).is_none()
                && !(ruled.is_empty() && images.is_empty() && split.is_empty())
        };
        let mut all = Deployed::all(&self.fleet, &self.parsed, is_wanted);
        all.retain(|one| {
            let name = one.reference().name;
            let is_asked = !images.is_empty() || ruled.contains(&key(self, one.deployment, name));
            let is_split =
                self.pin_of(&one.version()).is_some_and(|pin| split.contains(&pin.marked.value));
            is_named(name, images)
                && (is_split || is_asked && !one.has_marker(self))
                && one.is_in_paths(self)
        });
        let mut peers: FxHashMap<_, Arc<FxHashSet<usize>>> = FxHashMap::default();
        for one in &all {
            Arc::make_mut(peers.entry(&one.name).or_default()).insert(one.deployment);
        }
        let target = |one: &Deployed| {
            let peers = peers.get(&one.name).cloned().unwrap_or_default();
            let write_back = self.rules.write_back_of(&self.fleet, one);
            (Target { write_back, ..one.target(peers) }, self.rules.policy_of(&self.fleet, one))
        };
        all.iter().map(target).collect()
    }

    /// A note for each pin of `other` that has no counterpart here, such as a new override.
    fn only_there(
        &self,
        other: &Self,
        name: &str,
        images: &[String],
        addresses: &Files,
    ) -> Vec<Finding> {
        let selected =
            self.fleet.deployments.iter().enumerate().filter(|(index, _)| self.is_selected(*index));
        let selected: FxHashSet<&String> = selected.map(|(_, one)| &one.id).collect();
        let is_asked = |pin: &&Pin| {
            let mut readers = pin.trace.readers.iter().map(|&at| &other.fleet.deployments[at].id);
            pin.policy.as_ref().is_none_or(|named| is_named(&named.policy.name, images))
                && self.is_in_paths(Some(&pin.marked.value))
                && (self.options.within.is_empty() || readers.any(|id| selected.contains(id)))
        };
        let theirs = other.pins.iter().filter(is_asked).map(|pin| &pin.marked.value);
        let alone = theirs.filter(|value| {
            let address = other.addresses(false, value.path(), addresses);
            let own = self.addresses(true, value.path(), addresses);
            address.find(value).is_some_and(|address| own.get(address).is_none())
        });
        let note = |value: &Span| {
            Code::PassedOver.at(
                None,
                format!(
                    "{name} has {} at {value}, and this branch has no such place",
                    value.as_str()
                ),
                "set it with `repin set`, or bring the rest of that change here first",
            )
        };
        alone.map(note).collect()
    }

    /// What `other` has in the place of `value`.
    fn value_there(&self, other: &Self, value: &Span, known: &Files) -> Option<String> {
        let ours = self.addresses(true, value.path(), known);
        let theirs = other.addresses(false, value.path(), known);
        Some(value_of(theirs.get(ours.find(value)?)?).to_owned())
    }

    fn addresses(&self, is_ours: bool, path: &TreePath, known: &Files) -> Arc<Addresses> {
        known.get_or(&(is_ours, path.clone()), || {
            let file = self.fleet.tree().read(path);
            Arc::new(file.map_or_default(|file| Addresses::of(&file)))
        })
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
        addresses: &Files,
    ) -> Result<Option<Item>, Finding> {
        let Holder::Marked(held) = &unit.holder else { return Ok(None) };
        let mut values = Vec::new();
        for &(index, _) in held {
            let pin = &self.pins[index].marked;
            let new = (self.value_there(other, &pin.value, addresses))
                .filter(|new| pin.marker.part.is_sound(new))
                .ok_or_else(|| {
                    Code::PassedOver.at(
                        pin.value.clone(),
                        format!("{revision} has no such value in this place"),
                        "set it with `repin set`, or bring the rest of that change here first",
                    )
                })?;
            values.push((index, new));
        }
        let changed =
            |(index, new): &&(usize, String)| self.pins[*index].marked.value.as_str() != new;
        let Some((first, _)) = values.iter().find(changed) else { return Ok(None) };
        if let Some(finding) = values
            .iter()
            .filter(changed)
            .find_map(|(index, _)| self.seals.over(&self.pins[*index].marked.value))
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
        let policy = self.pins[*first].policy.as_ref().map(|named| &named.policy);
        let named = policy.map(|policy| policy.subject.clone());
        Ok(Some(Item {
            subject: named.or_else(|| Some(ImageName::parse(image.as_ref()?).ok()?.into())),
            image: image.unwrap_or_else(|| self.pins[*first].marked.marker.name.clone()),
            is_outranked: is_outranked(tag.as_deref().unwrap_or_default(), from.as_deref(), policy),
            from,
            to: Choice { tag: tag.unwrap_or_default().into(), digest },
            at: Some(self.pins[*first].marked.value.clone()),
            deployments: unit.deployments.clone(),
            how: How::Marked(values.iter().filter(changed).cloned().collect()),
        }))
    }
}
