//! Why a pin reaches nothing.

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
    pins.map(|index| shadow(survey, &survey.pins[index])).collect()
}

/// Says what becomes of a pin that reaches nothing.
pub(crate) fn shadow(survey: &Survey, pin: &Pin) -> Finding {
    let readers = listed(survey.ids(&pin.trace.readers));
    let writers = writers(survey, pin);
    let is_in_values = pin.trace.arrivals.iter().any(|one| matches!(one.stage, Stage::Values(_)));
    let (why, help) = match (writers.first(), idle_override(survey, pin)) {
        _ if is_in_values => (
            format!("the chart of {readers} never reads this value"),
            "move it under the key that the chart's templates read",
        ),
        (Some((_, writer)), _) => (
            format!("{writer} overwrites it at {}", listed(writers.iter().map(|(span, _)| span))),
            "move the marker to the value that wins, or remove what overwrites it",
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
    let finding = Code::ShadowedPin.at(pin.marked.value.clone(), message, help);
    let places = writers.into_iter().take(3);
    places.fold(finding, |finding, (span, _)| finding.related(span, "overwritten here"))
}

/// The name of the `images` entry that holds a pin, or else the patch that does, if it matches nothing.
pub(crate) fn idle_override(survey: &Survey, pin: &Pin) -> Option<Span> {
    let watch = Watch::new([&pin.marked.value]);
    let holding: Vec<_> =
        offers(survey, pin).filter(|offer| !watch.hits_in(&offer.node).is_empty()).collect();
    let offer = holding.first().filter(|_| holding.iter().all(|offer| offer.matched == 0))?;
    offer.node.text_at(&["name"]).and_then(Text::span).or_else(|| offer.span.clone())
}

fn offers<'a>(survey: &'a Survey, pin: &'a Pin) -> impl Iterator<Item = &'a Offer> {
    pin.trace.readers.iter().flat_map(|&index| &survey.fleet.deployments[index].render.offers)
}

/// Each entry that wrote over the pin, and the winning value where that stands in another file.
fn writers(survey: &Survey, pin: &Pin) -> Vec<(Span, String)> {
    let mut winners: Vec<&Text> = pin.trace.overwritten.iter().map(|one| &one.value).collect();
    // Flux puts the `images` of a spec in the place of the file's before anything runs.
    let watch = Watch::new([&pin.marked.value]);
    for offer in offers(survey, pin).filter(|offer| offer.kind != OfferKind::Patch) {
        each_scalar(&offer.node, &mut |_, scalar| {
            let was_pin = scalar.text.history().skip(1).any(|old| !watch.hits(old).is_empty());
            winners.extend(was_pin.then_some(&scalar.text));
        });
    }
    let mut writers = Vec::new();
    for (step, winner) in winners.into_iter().filter_map(|text| Some((text.step()?, text))) {
        let value = winner.spans().last().filter(|value| {
            step.at
                .as_ref()
                .is_none_or(|at| !at.same_file(value) && !value.same_file(&pin.marked.value))
        });
        writers.extend(step.at.iter().chain(value).map(|at| (at.clone(), step.writer.to_string())));
    }
    writers.sort();
    writers.dedup();
    writers
}
