//! What a user must know about a place that repin chose, although proof accepts it.

use repin_fleet::Place;
use rustc_hash::FxHashMap;

use super::{Move, Target};
use crate::{Change, Code, Finding, Severity, Survey};

pub(super) fn on(survey: &Survey, one: &Move) -> impl Iterator<Item = Finding> {
    let first: FxHashMap<&String, &Change> =
        one.changes.iter().rev().map(|change| (&change.update.image, change)).collect();
    let aims = one
        .aims
        .iter()
        .filter_map(move |wish| Some((&wish.target, *first.get(&wish.update.image)?)));
    aims.flat_map(|(target, change)| {
        [outside_target(survey, target, change), lost_marker(survey, target, change)]
    })
    .flatten()
}

fn outside_target(survey: &Survey, target: &Target, change: &Change) -> Option<Finding> {
    let named = match &target.write_back.place {
        Place::OverrideFile => "the Application's override file".to_owned(),
        Place::Kustomization(folder) => format!("the kustomization in {folder}"),
        Place::HelmValues(file) => file.to_string(),
        Place::OwnLayer | Place::Application | Place::Elsewhere(_) => return None,
    };
    let is_inside = survey.fleet.is_in_target(target.deployment, &target.write_back, &change.span);
    (!is_inside).then(|| {
        Code::PassedOver.at(
            change.span.clone(),
            format!("{} goes here, and not to its write-back target, {named}", change.new),
            "a target must be read by this Application alone, and neither be outranked nor hide a \
             marker",
        )
    })
}

/// The image had a marker, and its updates would stop or go wrong.
fn lost_marker(survey: &Survey, target: &Target, change: &Change) -> Option<Finding> {
    let pin = survey.pin_of(&target.telling())?;
    if !target.stays_with(pin) {
        let policy = pin.marked.marker.policy();
        let finding = Code::PassedOver.at(
            pin.marked.at.clone(),
            format!("`{policy}` is not known to be a policy for {}", change.update.image),
            "mark the new image with a policy of its own, or give it a rule",
        );
        return Some(finding.with_severity(Severity::Warning));
    }
    let is_covered = survey.automations.is_empty()
        || survey.automations.iter().any(|one| change.span.path().is_within(&one.path));
    (change.is_override && !pin.owners.is_empty() && !is_covered).then(|| {
        Code::UncoveredPin.at(
            change.span.clone(),
            "no automation covers this file, so updates stop while this override stands",
            "widen an automation's `update.path`, or remove the override when it has served",
        )
    })
}
