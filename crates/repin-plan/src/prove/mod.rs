//! Proof is a second render: apply the changes in memory, render again, and attribute what differs.

mod diff;
mod judge;
mod probe;
mod shadow;
mod strays;
mod trial;

use std::sync::Arc;

pub(crate) use probe::probe;
use repin_source::{Diagnostic, Edit};
pub(crate) use shadow::{Idle, shadowed};
use trial::{Fault, Trial};

use crate::place::Move;
use crate::{Survey, Update};

pub(crate) struct Proven {
    /// Those that may be written, with the proof of each change filled in.
    pub moves: Vec<Move>,
    pub dropped: Vec<(Move, Refusal)>,
    pub edits: Vec<Edit>,
}

/// Why a move is dropped, and which of its updates are at fault where that is known.
#[derive(Clone)]
pub(crate) struct Refusal {
    pub why: Diagnostic,
    pub updates: Vec<Arc<Update>>,
}

impl From<Diagnostic> for Refusal {
    fn from(why: Diagnostic) -> Self {
        Self { why, updates: Vec::new() }
    }
}

/// Drops the moves that break something, and proves the rest together.
pub(crate) fn prove(survey: &Survey, mut moves: Vec<Move>) -> Proven {
    let mut dropped = Vec::new();
    loop {
        let all: Vec<&Move> = moves.iter().collect();
        let trial = Trial::run(survey, &all);
        if trial.faults.is_empty() {
            let edits = trial.edits.clone();
            trial.record(survey, &mut moves);
            return Proven { moves, dropped, edits };
        }
        let mut guilt: Vec<Option<Refusal>> = vec![None; moves.len()];
        for fault in &trial.faults {
            let suspects = if fault.suspects.is_empty() {
                (0..all.len()).collect()
            } else {
                fault.suspects.clone()
            };
            if let [only] = suspects[..]
                && let Some(known) = &mut guilt[only]
            {
                known.updates.extend(fault.refusal.updates.iter().cloned());
            }
            // A suspect that is going anyway may explain this fault too; the next round tells.
            if suspects.iter().all(|&index| guilt[index].is_none()) {
                culprits(survey, &all, &suspects, fault)
                    .into_iter()
                    .for_each(|(index, why)| guilt[index] = Some(why));
            }
        }
        for (one, why) in std::mem::take(&mut moves).into_iter().zip(guilt) {
            match why {
                Some(why) => dropped.push((one, why)),
                None => moves.push(one),
            }
        }
    }
}

/// Halves the suspects until those are left that cause the fault. There is always at least one.
fn culprits(
    survey: &Survey,
    moves: &[&Move],
    suspects: &[usize],
    fault: &Fault,
) -> Vec<(usize, Refusal)> {
    if let [only] = suspects {
        return vec![(*only, fault.refusal.clone())];
    }
    let (left, right) = suspects.split_at(suspects.len() / 2);
    let search = |half: &[usize]| {
        let trial = Trial::run(survey, &half.iter().map(|&index| moves[index]).collect::<Vec<_>>());
        let again = trial.faults.iter().find(|again| again.deployment == fault.deployment);
        again.map_or_default(|again| culprits(survey, moves, half, again))
    };
    let (mut found, more) = rayon::join(|| search(left), || search(right));
    found.extend(more);
    if found.is_empty() {
        // Neither half fails alone. Without one of them the rest may pass.
        found.extend(right.last().map(|&index| (index, fault.refusal.clone())));
    }
    found
}

/// The deployments of `after` that were rendered again, each with its index in `before`.
fn rendered_again<'a>(
    before: &repin_fleet::Fleet,
    after: &'a repin_fleet::Fleet,
) -> Vec<(usize, &'a repin_fleet::Deployment)> {
    let index: rustc_hash::FxHashMap<&str, usize> = before
        .deployments
        .iter()
        .enumerate()
        .map(|(index, old)| (old.id.as_str(), index))
        .collect();
    let paired =
        after.deployments.iter().filter_map(|new| Some((*index.get(new.id.as_str())?, new)));
    paired
        .filter(|(index, new)| !Arc::ptr_eq(&before.deployments[*index].render, &new.render))
        .collect()
}
