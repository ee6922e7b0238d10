//! A value's story from base to cluster, and its policy's.

use std::collections::BTreeMap;

use rayon::prelude::*;
use repin_fleet::{Deployment, Image, each_scalar};
use repin_policy::{ImageName, Outcome, Reference, Verdict};
use repin_source::{Diagnostic, Span, Text, Writer, nearest};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::inventory::place;
use crate::objects::Named;
use crate::trace::{Stage, View, Watch, is_secret};
use crate::units::Unit;
use crate::{Change, Code, Draft, Finding, Pin, Place, Plan, Survey};

/// How far the stories of copied values are followed.
const MAX_DEPTH: usize = 4;

/// What is to be explained.
pub enum Question {
    /// A name, or its last parts, with or without a tag.
    Image(String),
    /// One line of a file.
    Line(Span),
}

/// What the repository alone tells.
#[derive(Serialize)]
pub struct Explanation {
    pub values: Vec<ValueStory>,
    /// The marked values that the question is about.
    #[serde(skip)]
    pub pins: Vec<Span>,
    /// Each place that the question is about: those, its line, and the origins of its values.
    #[serde(skip)]
    places: Vec<Span>,
}

/// How one value came to be, for all fields where it did so in the same way.
#[derive(Serialize)]
pub struct ValueStory {
    pub value: String,
    /// Oldest first.
    pub steps: Vec<Step>,
    pub reaches: Vec<Reached>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Step {
    /// What wrote it; `None` where it stands in a file as it is.
    pub by: Option<String>,
    pub value: String,
    /// Where what is new in the value is written.
    #[serde(serialize_with = "places")]
    pub origins: Vec<Span>,
    /// What happened to that before it came here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<Step>,
}

#[derive(Serialize)]
pub struct Reached {
    pub deployment: String,
    pub object: String,
    pub field: String,
}

/// What the registries add.
#[derive(Serialize)]
pub struct Decisions {
    pub policies: Vec<PolicyStory>,
    pub changes: Vec<Change>,
    pub findings: Vec<Finding>,
}

#[derive(PartialEq, Serialize)]
pub struct PolicyStory {
    pub policy: String,
    pub image: String,
    pub order: String,
    pub filter: Option<String>,
    #[serde(serialize_with = "place")]
    pub origin: Option<Span>,
    /// `None` where the registry did not answer.
    pub seen: Option<usize>,
    /// How many tags each step dropped, in the order of the steps.
    pub dropped: Vec<Tally>,
    pub chosen: Option<String>,
    pub digest: Option<String>,
    /// Tags that outrank the choice, and why each is not taken.
    pub kept_back: BTreeMap<String, String>,
    pub runners_up: Vec<String>,
}

#[derive(PartialEq, Serialize)]
pub struct Tally {
    pub count: usize,
    pub why: String,
}

fn places<S: serde::Serializer>(spans: &[Span], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(spans.iter().map(Place::of))
}

/// A rendered field with the values that it is made of.
struct Found {
    reached: Reached,
    value: Text,
    parts: Vec<Text>,
}

impl Survey {
    pub fn explain(&self, question: &Question) -> Result<Explanation, Diagnostic> {
        let (found, pins, mut places) = match question {
            Question::Image(written) => {
                let (found, pins) = self.of_image(written)?;
                (found, pins, Vec::new())
            }
            Question::Line(line) => {
                let found = self.fed_by(std::slice::from_ref(line));
                let own = self.pins.iter().filter(|pin| pin.marked.value.overlaps(line));
                let pins = own.chain(found.iter().filter_map(|one| self.pin_of(&one.value)));
                let pins = pins.map(|pin| pin.marked.value.clone()).collect();
                (found, pins, vec![line.clone()])
            }
        };
        places.extend(pins.iter().chain(found.iter().flat_map(|one| one.value.spans())).cloned());
        places.sort();
        places.dedup();

        let (mut values, mut known) = (Vec::<ValueStory>::new(), FxHashMap::default());
        for Found { reached, value, parts } in found {
            let steps: Vec<_> = parts.iter().flat_map(|part| steps(part, 0)).collect();
            let index = *known.entry((value.to_string(), steps.clone())).or_insert(values.len());
            if index == values.len() {
                values.push(ValueStory { value: value.to_string(), steps, reaches: Vec::new() });
            }
            values[index].reaches.push(reached);
        }
        Ok(Explanation { values, pins, places })
    }

    fn selected(&self) -> impl ParallelIterator<Item = &Deployment> {
        let all = self.fleet.deployments.par_iter().enumerate();
        all.filter(|(index, _)| self.is_selected(*index)).map(|(_, deployment)| deployment)
    }

    /// Where an image runs or its pins arrive, and those pins.
    fn of_image(&self, written: &str) -> Result<(Vec<Found>, Vec<Span>), Diagnostic> {
        let wanted = Reference::split(written);
        let images: Vec<_> = self
            .selected()
            .flat_map_iter(|deployment| {
                deployment.render.images().into_iter().map(move |image| (deployment, image))
            })
            .collect();
        let policy_image = |pin: &'_ Pin| {
            pin.policy.as_ref().filter(|_| pin.is_selected).map(|named| named.policy.name.clone())
        };
        let deployed =
            images.iter().map(|(_, image)| Reference::split(&image.reference).name.to_owned());
        let names: FxHashSet<String> =
            deployed.chain(self.pins.iter().filter_map(policy_image)).collect();
        let meant = names_meant(wanted.name, &names)?;

        let pins = self
            .pins
            .iter()
            .filter(|pin| policy_image(pin).is_some_and(|name| meant.contains(&name)));
        let pins: Vec<&Pin> = pins
            .filter(|pin| wanted.tag.is_none_or(|tag| pin.marked.value.as_str().contains(tag)))
            .collect();
        let is_meant = |image: &Image| {
            let own = Reference::split(&image.reference);
            meant.contains(own.name) && wanted.tag.is_none_or(|tag| own.tag == Some(tag))
        };
        let mut found: Vec<_> = (images.into_iter().filter(|(_, image)| is_meant(image)))
            .map(|(deployment, Image { object, field, reference, values, .. })| Found {
                reached: Reached {
                    deployment: deployment.id.clone(),
                    object: object.to_string(),
                    field,
                },
                value: reference,
                parts: values,
            })
            .collect();
        // A pin may also be a chart's version or an argument, which is no image of a container.
        let told: FxHashSet<_> = found
            .iter()
            .flat_map(|one| &one.parts)
            .flat_map(Text::history)
            .filter_map(|text| self.pin_of(text))
            .map(|pin| &pin.marked.value)
            .collect();
        let others: Vec<_> = pins
            .iter()
            .map(|pin| &pin.marked.value)
            .filter(|pin| !told.contains(pin))
            .cloned()
            .collect();
        found.extend(self.fed_by(&others));
        if found.is_empty() && pins.is_empty() {
            let help = format!("`repin explain {}` shows the tags that are", wanted.name);
            return Err(Diagnostic::new(format!("{written} is not deployed")).with_help(help));
        }
        Ok((found, pins.into_iter().map(|pin| pin.marked.value.clone()).collect()))
    }

    /// Each field that has or once had bytes of `spans`. One that only hands them on counts if no other does.
    fn fed_by(&self, spans: &[Span]) -> Vec<Found> {
        let watch = Watch::new(spans);
        let readers = self.selected().filter(|one| !watch.read_by(&one.render).is_empty());
        let all = readers.flat_map_iter(|deployment| {
            let mut found = Vec::new();
            for view in View::all(&deployment.render) {
                each_scalar(view.node, &mut |field, scalar| {
                    if let Some(index) = feeder(&watch, &scalar.text, 0) {
                        let reached = Reached {
                            deployment: deployment.id.clone(),
                            object: view.object.to_string(),
                            field: view.name(field),
                        };
                        let value = match is_secret(view.object) {
                            true => Text::from(spans[index].clone()),
                            false => scalar.text.clone(),
                        };
                        let one = Found { reached, parts: vec![value.clone()], value };
                        found.push((view.stage_of(field), one));
                    }
                });
            }
            found
        });
        let (on_the_way, landed): (Vec<_>, Vec<_>) =
            all.partition(|(stage, _)| *stage == Stage::HandedOn);
        (if landed.is_empty() { on_the_way } else { landed })
            .into_iter()
            .map(|(_, found)| found)
            .collect()
    }
}

/// The spellings of the image `written`, or else the images whose names end with it.
fn names_meant(written: &str, names: &FxHashSet<String>) -> Result<FxHashSet<String>, Diagnostic> {
    let (normal, ending) = (ImageName::parse(written).ok(), format!("/{written}"));
    let is_same = |name: &&String| {
        *name == written || (normal.is_some() && ImageName::parse(name).ok() == normal)
    };
    let mut meant: FxHashSet<_> = names.iter().filter(is_same).cloned().collect();
    if meant.is_empty() {
        meant.extend(names.iter().filter(|name| name.ends_with(&ending)).cloned());
    }
    if meant.is_empty() {
        let near = nearest(
            written,
            names.iter().flat_map(|name| [name.as_str(), name.rsplit('/').next().unwrap_or(name)]),
        );
        let help = near.map_or(
            "`repin images` lists the images; for a value in a file, give FILE:LINE".into(),
            |near| format!("change it to `{near}`"),
        );
        return Err(Diagnostic::new(format!("no deployment runs {written}, and no pin is for it"))
            .with_help(help));
    }
    Ok(meant)
}

/// A watched range that `text` has or once had bytes of.
fn feeder(watch: &Watch, text: &Text, depth: usize) -> Option<usize> {
    text.history().find_map(|text| {
        let copied =
            text.step().and_then(|step| step.copied.as_ref()).filter(|_| depth < MAX_DEPTH);
        watch.hits(text).first().copied().or_else(|| feeder(watch, copied?, depth + 1))
    })
}

pub(crate) fn steps(text: &Text, depth: usize) -> Vec<Step> {
    let mut steps: Vec<_> = text.history().map(|text| step(text, depth)).collect();
    steps.reverse();
    steps.dedup_by(|new, old| (&new.value, &new.origins) == (&old.value, &old.origins));
    steps
}

fn step(text: &Text, depth: usize) -> Step {
    let write = text.step();
    let replaced = write.and_then(|write| write.replaced.as_ref());
    let is_new = |span: &&Span| {
        !span.path().is_root()
            && !span.as_str().is_empty()
            && replaced.is_none_or(|old| !old.spans().any(|old| old.overlaps(span)))
    };
    let mut origins: Vec<Span> = text.spans().filter(is_new).cloned().collect();
    origins.dedup_by(|a, b| a.same_file(b) && a.line() == b.line());
    if origins.is_empty() {
        origins.extend(write.and_then(|write| write.at.clone()));
    }
    let copied = write.and_then(|write| write.copied.as_ref()).filter(|_| depth < MAX_DEPTH);
    let mut before = copied.map_or_default(|copied| steps(copied, depth + 1));
    before.retain(|earlier| earlier.origins != origins);
    // The lowest layer of Helm's values replaces nothing, and is simply where the value stands.
    let by = write
        .filter(|write| write.writer != Writer::Values || replaced.is_some())
        .map(|write| write.writer.to_string());
    Step { by, value: text.to_string(), origins, before }
}

impl Explanation {
    fn is_about(&self, span: Option<&Span>) -> bool {
        span.is_some_and(|span| self.places.iter().any(|place| place.overlaps(span)))
    }

    fn concerns(&self, unit: &Unit) -> bool {
        unit.readings.iter().any(|reading| self.is_about(reading.at.as_ref()))
            || unit.owners.iter().any(|owner| self.is_about(owner.policy.span.as_ref()))
    }

    /// The plan in the making for what is explained, so that no other registry is asked.
    pub fn draft<'a>(&self, survey: &'a Survey) -> Draft<'a> {
        survey.draft().narrowed(|unit| self.concerns(unit))
    }

    /// From that draft, once it has given `plan`.
    pub fn decisions(&self, survey: &Survey, draft: &Draft<'_>, plan: Plan) -> Decisions {
        let mut policies = Vec::new();
        for story in draft.outcomes().map(|(named, _, outcome)| policy_story(named, outcome)) {
            if !policies.contains(&story) {
                policies.push(story);
            }
        }
        let of_policies: Vec<_> = draft
            .outcomes()
            .flat_map(|(named, ..)| [&named.span, &named.image_span])
            .flatten()
            .collect();
        let mut findings = plan.findings;
        findings.extend(survey.check().findings);
        // An automation whose path or branch is unknown may be the one that would serve these.
        let is_unserved = survey
            .pins
            .iter()
            .any(|pin| pin.owners.is_empty() && self.pins.contains(&pin.marked.value));
        findings.retain(|finding| {
            let on_same_line = |span: &Span| {
                self.pins.iter().any(|pin| pin.same_file(span) && pin.line() == span.line())
            };
            (is_unserved && finding.code == Code::UnknownVariable)
                || self.is_about(finding.span())
                || finding
                    .span()
                    .is_some_and(|span| on_same_line(span) || of_policies.contains(&span))
        });
        crate::finding::tidy(&mut findings);
        findings.dedup_by(|a, b| (a.code, a.span()) == (b.code, b.span()));
        Decisions { policies, changes: plan.changes, findings }
    }
}

pub(crate) fn policy_story(named: &Named, outcome: &Outcome) -> PolicyStory {
    let (story, choice) = (&outcome.story, outcome.choice());
    PolicyStory {
        policy: named.name.clone(),
        image: named.policy.name.clone(),
        order: named.policy.order.to_string(),
        filter: named.policy.filter.as_ref().map(|filter| filter.pattern().as_str().to_owned()),
        origin: named.span.clone(),
        seen: (!matches!(outcome.verdict, Verdict::ScanFailed(_))).then_some(story.seen),
        dropped: story
            .dropped
            .iter()
            .map(|(why, &count)| Tally { count, why: why.to_string() })
            .collect(),
        chosen: choice.map(|choice| choice.tag.to_string()),
        digest: choice
            .and_then(|choice| choice.digest.as_ref())
            .map(|digest| digest.as_str().to_owned()),
        kept_back: story
            .kept_back
            .iter()
            .map(|kept| (kept.tag.to_string(), kept.why.to_string()))
            .collect(),
        runners_up: story.runners_up.iter().map(ToString::to_string).collect(),
    }
}
