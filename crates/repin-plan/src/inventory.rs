//! What is deployed where, what cannot be known, and which tags are newer.

use jiff::Timestamp;
use rayon::prelude::*;
use repin_fleet::{Deployment, Image};
use repin_policy::{
    Current, Facts, Level, Need, Order, Policy, Reference, Verdict, choose, is_version,
};
use repin_source::{Diagnostic, Span};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::draft::lacking;
use crate::finding::tidy;
use crate::markers::Part;
use crate::trace::Stage;
use crate::{Code, Finding, Place, Survey};

#[derive(Default, Serialize)]
pub struct Inventory {
    /// In order of deployment.
    pub images: Vec<Running>,
    pub gaps: Vec<Gap>,
    /// The id of each deployment that was looked at, with or without images.
    pub deployments: Vec<String>,
    /// Registries that did not say what is newer.
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Running {
    pub deployment: String,
    pub object: String,
    pub field: String,
    pub image: String,
    /// Where the tag comes from.
    #[serde(serialize_with = "place")]
    pub origin: Option<Span>,
    /// There once the registry has been asked, if the tag is a version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newer: Option<Newer>,
}

/// The best tag of the same shape for each size of step, where that is newer than a smaller step's.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Newer {
    pub patch: Option<String>,
    pub minor: Option<String>,
    pub major: Option<String>,
}

/// A part of a deployment whose images are not known.
#[derive(Serialize)]
pub struct Gap {
    pub deployment: String,
    pub reason: String,
    #[serde(serialize_with = "place")]
    pub origin: Option<Span>,
    pub help: Option<String>,
}

pub(crate) fn place<S: serde::Serializer>(
    span: &Option<Span>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    span.as_ref().map(Place::of).serialize(serializer)
}

impl Survey {
    pub fn inventory(&self) -> Inventory {
        let pinned = self.pinned_images();
        let deployments = self.fleet.deployments.par_iter().enumerate();
        let each =
            deployments.filter(|(index, _)| self.is_selected(*index)).map(|(index, deployment)| {
                let mut images = deployment.render.images();
                let others: Vec<Image> = pinned
                    .get(&index)
                    .into_iter()
                    .flatten()
                    .filter(|one| {
                        images
                            .iter()
                            .all(|image| image.object != one.object || image.field != one.field)
                    })
                    .cloned()
                    .collect();
                images.extend(others);
                let gaps = gaps(deployment, &images);
                let running = images.into_iter().map(|image| Running {
                    deployment: deployment.id.clone(),
                    object: image.object.to_string(),
                    origin: image.origin(),
                    image: image.reference.to_string(),
                    field: image.field,
                    newer: None,
                });
                (deployment.id.clone(), running.collect::<Vec<_>>(), gaps)
            });
        let mut inventory = Inventory::default();
        for (id, images, gaps) in each.collect::<Vec<_>>() {
            inventory.deployments.push(id);
            inventory.images.extend(images);
            inventory.gaps.extend(gaps);
        }
        inventory
    }

    /// By deployment, the whole images that markers put into any field, such as an argument.
    fn pinned_images(&self) -> FxHashMap<usize, Vec<Image>> {
        let mut pinned = FxHashMap::<usize, Vec<Image>>::default();
        let whole = self.pins.iter().filter(|pin| pin.marked.marker.part == Part::Image);
        for pin in whole.filter(|pin| pin.marked.misfit.is_none()) {
            let written = pin.marked.value.as_str();
            for arrival in pin
                .trace
                .landings()
                .filter(|one| one.stage == Stage::Applied && !one.carries_values())
            {
                let Some(at) = arrival.value.find(written) else { continue };
                pinned.entry(arrival.deployment).or_default().push(Image {
                    object: arrival.object.clone(),
                    field: arrival.field.clone(),
                    reference: arrival.value.slice(at..at + written.len()),
                    values: vec![arrival.value.clone()],
                    release: None,
                });
            }
        }
        pinned
    }
}

pub(crate) fn gaps(deployment: &Deployment, images: &[Image]) -> Vec<Gap> {
    let render = &deployment.render;
    let gap = |reason: String, why: &Diagnostic| Gap {
        deployment: deployment.id.clone(),
        reason,
        origin: why.span.clone(),
        help: why.help.clone(),
    };
    let failure = render
        .failure
        .iter()
        .map(|why| gap(format!("it cannot be rendered: {}", why.message), why));
    let releases = render
        .releases
        .iter()
        .flat_map(|release| release.manifests.as_ref().err().into_iter().chain(&release.gaps));
    let others =
        render.gaps.iter().chain(releases).filter(|why| Some(*why) != render.failure.as_ref());
    let unknown = render.objects.iter().flat_map(|object| &object.unknown);
    let unknown = unknown.filter(|variable| {
        images.iter().any(|image| image.reference.contains(variable.reference.as_str()))
    });
    let others = others.cloned().chain(unknown.map(|variable| variable.gap()));
    failure.chain(others.map(|why| gap(why.message.clone(), &why))).collect()
}

impl Inventory {
    /// Fills in each image's newer tags, or says what it needs first.
    pub fn find_newer(&mut self, facts: &Facts, now: Timestamp) -> Result<(), Vec<Need>> {
        let distinct: FxHashMap<&str, &Option<Span>> = self
            .images
            .iter()
            .rev()
            .map(|running| (running.image.as_str(), &running.origin))
            .collect();
        let answers: Vec<_> = distinct
            .into_par_iter()
            .map(|(image, at)| (image.to_owned(), newer(image, at, facts, now)))
            .collect();
        lacking(
            answers
                .iter()
                .filter_map(|(_, answer)| answer.as_ref().err())
                .flatten()
                .cloned()
                .collect(),
        )?;
        let answers: FxHashMap<_, _> = answers
            .into_iter()
            .filter_map(|(image, answer)| Some((image, answer.ok()??)))
            .collect();
        for running in &mut self.images {
            running.newer = answers.get(&running.image).and_then(|answer| answer.clone().ok());
        }
        self.findings = answers.into_values().filter_map(Result::err).collect();
        tidy(&mut self.findings);
        let mut told = rustc_hash::FxHashSet::default();
        self.findings.retain(|finding| told.insert(finding.diagnostic.message.clone()));
        Ok(())
    }
}

/// `None` where there is no version to go by.
pub(crate) fn newer(
    image: &str,
    at: &Option<Span>,
    facts: &Facts,
    now: Timestamp,
) -> Result<Option<Result<Newer, Finding>>, Vec<Need>> {
    let Reference { name, tag, .. } = Reference::split(image);
    let Some(tag) = tag.filter(|tag| is_version(tag)) else { return Ok(None) };
    let (mut newer, mut last) = (Newer::default(), tag.to_owned());
    for (level, slot) in [
        (Level::Patch, &mut newer.patch),
        (Level::Minor, &mut newer.minor),
        (Level::Major, &mut newer.major),
    ] {
        let Ok(policy) = Policy::new(name, Order::Follow(level)) else { return Ok(None) };
        let current =
            Current { tag: Some(tag), digest: None, same_image: true, wants_digest: false };
        match choose(&policy, Some(current), facts, now)?.verdict {
            Verdict::Chosen(choice) if *choice.tag != *last => {
                last = choice.tag.to_string();
                *slot = Some(last.clone());
            }
            Verdict::ScanFailed(error) => {
                let help =
                    error.help.as_deref().unwrap_or("run repin again once the registry answers");
                let message = format!("{name} cannot be scanned: {}", error.message);
                return Ok(Some(Err(Code::ScanFailed.at(at.clone(), message, help))));
            }
            _ => {}
        }
    }
    Ok(Some(Ok(newer)))
}
