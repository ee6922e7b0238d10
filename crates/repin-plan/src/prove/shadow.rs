//! Why a pin reaches nothing.

use std::collections::BTreeSet;

use repin_fleet::each_scalar;
use repin_kustomize::{Offer, OfferKind};
use repin_source::{Span, Text};

use crate::place::Move;
use crate::trace::{Stage, Watch};
use crate::{Code, Finding, Pin, Proof, Survey, listed};

/// `shadowed-pin` for the changes to markers that reach nothing.
pub(crate) fn shadowed(survey: &Survey, moves: &[Move]) -> Vec<Finding> {
    let idle =
        moves.iter().flat_map(|one| &one.changes).filter(|change| change.proof == Proof::NoEffect);
    let pins = idle.filter_map(|change| {
        survey.pins.binary_search_by(|pin| pin.marked.value.cmp(&change.span)).ok()
    });
    let idle = Idle::all(survey, pins.map(|index| &survey.pins[index]));
    idle.iter().map(|one| one.finding(survey)).collect()
}

/// A pin that seems to reach nothing, and what became of it.
pub(crate) struct Idle<'a> {
    pub pin: &'a Pin,
    /// The `images` entries and patches that hold it.
    holders: Vec<&'a Offer>,
    /// The values that took its place.
    winners: Vec<&'a Text>,
}

impl<'a> Idle<'a> {
    pub(crate) fn all(survey: &'a Survey, pins: impl Iterator<Item = &'a Pin>) -> Vec<Self> {
        let idle = |pin: &'a Pin| {
            let winners = pin.trace.overwritten.iter().map(|one| &one.value).collect();
            Self { pin, holders: Vec::new(), winners }
        };
        let mut all: Vec<Self> =
            pins.filter(|pin| !labels_a_digest(survey, pin)).map(idle).collect();
        let watch = Watch::new(all.iter().map(|one| &one.pin.marked.value));
        let readers: BTreeSet<usize> =
            all.iter().flat_map(|one| &one.pin.trace.readers).copied().collect();
        let deployments = readers.into_iter().map(|index| &survey.fleet.deployments[index]);
        for offer in deployments.flat_map(|deployment| &deployment.render.offers) {
            each_scalar(&offer.node, &mut |_, scalar| {
                for index in watch.hits(&scalar.text) {
                    all[index].holders.push(offer);
                }
                // Flux puts the `images` of a spec in the place of the file's before anything runs.
                if offer.kind != OfferKind::Patch {
                    for index in scalar.text.history().skip(1).flat_map(|old| watch.hits(old)) {
                        all[index].winners.push(&scalar.text);
                    }
                }
            });
        }
        all
    }

    pub(crate) fn finding(&self, survey: &Survey) -> Finding {
        let Pin { marked, trace, .. } = self.pin;
        let (readers, writers) = (listed(survey.ids(&trace.readers)), self.writers());
        let is_in_values = trace.arrivals.iter().any(|one| matches!(one.stage, Stage::Values(_)));
        let (why, help) = match (writers.first(), self.unmatched_entry()) {
            (Some((_, writer)), _) => (
                format!(
                    "{writer} overwrites it at {}",
                    listed(writers.iter().map(|(span, _)| span))
                ),
                "move the marker to the value that wins, or remove what overwrites it",
            ),
            _ if is_in_values => (
                format!("the chart of {readers} never reads this value"),
                "move it under the key that the chart's templates read",
            ),
            (None, Some(entry)) => (
                format!("its entry at {entry} matches nothing"),
                "correct what the entry is meant for, or remove it",
            ),
            (None, None) => (
                format!("it is read for {readers}, and then dropped or never used"),
                "remove the marker, or use the value in what is deployed",
            ),
        };
        let message = format!("this pin reaches nothing: {why}");
        let finding = Code::ShadowedPin.at(marked.value.clone(), message, help);
        let places = writers.into_iter().take(3);
        places.fold(finding, |finding, (span, _)| finding.related(span, "overwritten here"))
    }

    /// Whether the pin is the name by which an `images` entry finds an image. That never arrives.
    pub(crate) fn selects(&self) -> bool {
        let matching = self.holders.iter().filter(|offer| offer.matched > 0);
        let mut names = matching.filter_map(|offer| offer.node.text_at(&["name"])?.span());
        names.any(|name| name == self.pin.marked.value)
    }

    /// The name of the `images` entry that holds the pin, or else the patch that does, if it matches nothing.
    pub(crate) fn unmatched_entry(&self) -> Option<Span> {
        let is_unmatched = self.holders.iter().all(|offer| offer.matched == 0);
        let offer = self.holders.first().filter(|_| is_unmatched)?;
        offer.node.text_at(&["name"]).and_then(Text::span).or_else(|| offer.span.clone())
    }

    /// Each entry that wrote over the pin, and the winning value where that stands in another file.
    fn writers(&self) -> Vec<(Span, String)> {
        let mut writers = Vec::new();
        for (step, winner) in self.winners.iter().filter_map(|text| Some((text.step()?, text))) {
            let value = winner.spans().last().filter(|value| {
                let is_apart =
                    |at: &Span| !at.same_file(value) && !value.same_file(&self.pin.marked.value);
                step.at.as_ref().is_none_or(is_apart)
            });
            writers.extend(
                step.at.iter().chain(value).map(|at| (at.clone(), step.writer.to_string())),
            );
        }
        writers.sort();
        writers.dedup();
        writers
    }
}

/// Many charts print a digest in the place of its tag. Where both are marked, the tag only names it.
fn labels_a_digest(survey: &Survey, pin: &Pin) -> bool {
    let digest = pin.marked.digest.clone().and_then(|digest| survey.pin_of(&digest.into()));
    digest.is_some_and(|digest| {
        digest.trace.landings().any(|arrival| matches!(arrival.stage, Stage::Manifest(_)))
    })
}
