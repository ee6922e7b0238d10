//! An image is one unit: its pins change together or not at all.

use std::hash::Hash;

use repin_policy::{Choice, DigestRule, ImageName, Policy, Reference};
use repin_source::Span;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::markers::{Part, has_marker};
use crate::owners::Owner;
use crate::place::Target;
use crate::survey::Pin;
use crate::{Code, Finding};

const SHA256: &str = "sha256:";

pub(crate) struct Unit {
    pub owners: Vec<Owner>,
    /// One for each tag that its pins hold.
    pub readings: Vec<Reading>,
    pub holder: Holder,
    /// The deployments that it reaches.
    pub deployments: Vec<usize>,
}

impl Unit {
    pub(crate) fn group(&self) -> Option<&String> {
        self.owners.iter().find_map(|owner| owner.policy.group.as_ref())
    }

    /// Its group, with each deployment in which that moves as one.
    pub(crate) fn memberships(&self) -> impl Iterator<Item = (String, usize)> {
        self.deployments.iter().filter_map(|&deployment| Some((self.group()?.clone(), deployment)))
    }
}

pub(crate) enum Holder {
    /// Each pin's index in the survey, and the index of its reading.
    Marked(Vec<(usize, usize)>),
    /// An image that a rule matched.
    Deployed(Box<Target>),
}

/// What an image's pins hold now.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    pub name: Option<String>,
    pub tag: Option<String>,
    /// There when a pin holds a digest or is meant to, even if it is empty.
    pub digest: Option<String>,
    /// Where findings about it are shown.
    pub at: Option<Span>,
}

impl Reading {
    pub(crate) fn is_of(&self, policy: &Policy) -> bool {
        self.name.as_ref().is_none_or(|name| {
            ImageName::parse(name).is_ok_and(|name| name == policy.subject.image)
        })
    }
}

/// Gives the items that share any key one number: the index of the first of them.
pub(crate) fn join<K: Eq + Hash>(keys: impl Iterator<Item = Vec<K>>) -> Vec<usize> {
    fn root(parents: &mut [usize], mut index: usize) -> usize {
        while parents[index] != index {
            parents[index] = parents[parents[index]];
            index = parents[index];
        }
        index
    }
    let (mut parents, mut first) = (Vec::new(), FxHashMap::default());
    for (index, keys) in keys.enumerate() {
        parents.push(index);
        for key in keys {
            let (a, b) =
                (root(&mut parents, *first.entry(key).or_insert(index)), root(&mut parents, index));
            parents[a.max(b)] = a.min(b);
        }
    }
    (0..parents.len()).map(|index| root(&mut parents, index)).collect()
}

/// The units that an update can serve whole, and a note for each that a selection cuts in two.
pub(crate) fn to_update(pins: &[Pin]) -> (Vec<Unit>, Vec<Finding>) {
    let mut images: FxHashMap<String, FxHashSet<&str>> = FxHashMap::default();
    for pin in pins {
        let policies = pin.owners.iter().map(|owner| &owner.policy).chain(&pin.policy);
        let names = policies.map(|named| named.policy.name.as_str());
        images.entry(policy_name(pin)).or_default().extend(names);
    }
    // Such a name, in a shared base, must not tie the tags of all its overlays together.
    let is_settled_name = |pin: &Pin| {
        pin.marked.marker.part == Part::Name
            && images[&policy_name(pin)].iter().eq([&pin.marked.value.as_str()])
    };
    of_markers(pins, |pin| !pin.owners.is_empty(), is_settled_name)
}

fn policy_name(pin: &Pin) -> String {
    pin.policy.as_ref().map_or_else(|| pin.marked.marker.policy(), |policy| policy.name.clone())
}

/// The same for any job. A pin that surely `stays` joins only the pins of its own file.
pub(crate) fn of_markers(
    pins: &[Pin],
    is_served: impl Fn(&Pin) -> bool,
    stays: impl Fn(&Pin) -> bool,
) -> (Vec<Unit>, Vec<Finding>) {
    let places = pins.iter().map(|pin| {
        let (name, ties) = (policy_name(pin), !stays(pin));
        let containers =
            pin.trace.landings().filter(|_| ties).map(|arrival| {
                Err((arrival.deployment, &arrival.object, container(&arrival.field)))
            });
        containers.chain([Ok(pin.marked.value.path())]).map(|place| (name.clone(), place)).collect()
    });
    let roots = join(places);
    let mut order: Vec<usize> = (0..pins.len()).collect();
    order.sort_by_key(|&index| roots[index]);

    let (mut units, mut findings) = (Vec::new(), Vec::new());
    for joined in order.chunk_by(|&a, &b| roots[a] == roots[b]) {
        // Whole images need nothing from each other.
        let are_whole = joined.iter().all(|&index| pins[index].marked.marker.part == Part::Image);
        for members in joined.chunks(if are_whole { 1 } else { joined.len() }) {
            let is_ready = |pin: &&Pin| pin.is_selected && is_served(pin);
            let (ready, left): (Vec<&Pin>, Vec<&Pin>) =
                members.iter().map(|&index| &pins[index]).partition(is_ready);
            let left = left.first().map(|pin| pin.marked.value.clone());
            match (
                ready.first(),
                left.or_else(|| ready.iter().find_map(|pin| lost_digest(pins, pin))),
            ) {
                (Some(_), None) => units.push(unit(pins, members)),
                (Some(ready), Some(left)) => findings.push(
                    Code::PassedOver
                        .at(
                            ready.marked.value.clone(),
                            "this changes only together with another pin of its image, which is \
                             left alone",
                            "take that one in too, or mend what is reported for it",
                        )
                        .related(left, "the other pin"),
                ),
                (None, _) => {}
            }
        }
    }
    (units, findings)
}

/// A digest right beside a tag pin, with a marker that is malformed or names no policy. It is surely
/// meant to be of the same image, and must not be left behind.
fn lost_digest(pins: &[Pin], pin: &Pin) -> Option<Span> {
    let (file, line) = (pin.marked.value.file(), pin.marked.value.line());
    let indent = |text: &str| text.len() - text.trim_start_matches([' ', '-']).len();
    let beside =
        (line.saturating_sub(2)..=line + 2).filter(|_| pin.marked.marker.part == Part::Tag);
    let siblings = beside
        .filter_map(|line| Some(file.span(file.line_range(line)?)))
        .filter(|other| indent(other.as_str()) == indent(pin.marked.value.line_before()));
    let mut digests = siblings.filter_map(|other| {
        let text = other
            .as_str()
            .split(" #")
            .next()
            .filter(|code| !code.trim_start().starts_with('#') && !code.contains('@'))?;
        Some(other.slice(text.find("sha256:")?..text.trim_end_matches([' ', '"', '\'']).len()))
    });
    digests.find(|digest| {
        let own = pins.binary_search_by(|pin| pin.marked.value.cmp(digest));
        has_marker(digest)
            && own.ok().is_none_or(|at| pins[at].policy.is_none() && pin.policy.is_some())
    })
}

/// The container that a field is part of, or else the map that holds it.
fn container(field: &str) -> &str {
    let end = field.rfind("ontainers[").and_then(|at| Some(at + field[at..].find(']')?));
    &field[..end.or_else(|| field.rfind('.')).unwrap_or(0)]
}

fn unit(pins: &[Pin], members: &[usize]) -> Unit {
    let part = |index: usize| pins[index].marked.marker.part;
    let value = |index: usize| &pins[index].marked.value;
    let tagged: Vec<usize> = members
        .iter()
        .copied()
        .filter(|&index| matches!(part(index), Part::Image | Part::Tag))
        .collect();
    let mut readings: Vec<Reading> = tagged
        .iter()
        .map(|&index| Reading {
            at: Some(value(index).clone()),
            ..reading(part(index), value(index).as_str())
        })
        .collect();
    if readings.is_empty() {
        readings.push(Reading {
            at: members.first().map(|&index| value(index).clone()),
            ..Reading::default()
        });
    }

    let mut held = Vec::new();
    for &index in members {
        // A name or digest belongs to the nearest tag.
        let distance = |&other: &usize| {
            let apart = value(index).line().abs_diff(value(other).line());
            (other != index, part(other) != Part::Tag, !value(index).same_file(value(other)), apart)
        };
        let own = tagged.binary_search(&index).ok();
        let nearest =
            own.or_else(|| (0..tagged.len()).min_by_key(|&at| distance(&tagged[at]))).unwrap_or(0);
        match part(index) {
            Part::Name => readings[nearest].name = Some(value(index).as_str().into()),
            Part::Digest => readings[nearest].digest = Some(whole_digest(value(index).as_str())),
            Part::Image | Part::Tag => {}
        }
        held.push((index, nearest));
    }

    let mut owners: Vec<Owner> = Vec::new();
    for owner in members.iter().flat_map(|&index| &pins[index].owners) {
        if !owners.iter().any(|known| known.is(owner)) {
            owners.push(owner.clone());
        }
    }
    let deployments = members
        .iter()
        .flat_map(|&index| pins[index].trace.landings())
        .map(|arrival| arrival.deployment)
        .collect();
    Unit { owners, readings, holder: Holder::Marked(held), deployments }
}

pub(crate) fn reading(part: Part, value: &str) -> Reading {
    let reference = Reference::split(value);
    let (name, tag) = if part == Part::Image {
        (Some(reference.name), reference.tag)
    } else {
        (None, Some(reference.name))
    };
    Reading {
        name: name.map(Into::into),
        tag: tag.map(Into::into),
        digest: reference.digest.map(Into::into),
        at: None,
    }
}

/// Some charts take only a digest's digits, under `sha`.
pub(crate) fn whole_digest(text: &str) -> String {
    let whole = format!("{SHA256}{text}");
    if Part::Digest.is_sound(&whole) { whole } else { text.to_owned() }
}

/// What a pin should hold. `has_digest_pin` says whether another pin takes the digest of its image.
pub(crate) fn new_value(
    part: Part,
    old: &str,
    policy: &Policy,
    choice: &Choice,
    has_digest_pin: bool,
) -> String {
    let keeps_digest = old.contains('@')
        || (part == Part::Image && policy.digest != DigestRule::Never)
        || (policy.guards.key.is_some() && !has_digest_pin);
    let digest = choice.digest.as_ref().map(|digest| digest.as_str());
    match part {
        Part::Image => Reference {
            name: &policy.name,
            tag: Some(&choice.tag),
            digest: digest.filter(|_| keeps_digest),
        }
        .to_string(),
        Part::Tag => {
            Reference { name: &choice.tag, tag: None, digest: digest.filter(|_| keeps_digest) }
                .to_string()
        }
        Part::Name => policy.name.clone(),
        Part::Digest if whole_digest(old) != old => {
            digest.unwrap_or(old).trim_prefix(SHA256).into()
        }
        Part::Digest => digest.unwrap_or(old).to_owned(),
    }
}
