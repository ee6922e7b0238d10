//! One second render, and what it says of each change.

use rayon::prelude::*;
use repin_source::{Diagnostic, Edit, Splice, TreePath};

use super::judge::Subjects;
use super::probe::probe;
use super::{Refusal, rendered_again};
use crate::place::Move;
use crate::trace::Watch;
use crate::{Change, Effect, Proof, Survey};

/// Something that some of the moves break.
pub(super) struct Fault {
    /// `None` for a file that no longer parses.
    pub deployment: Option<usize>,
    /// By index among the moves of the trial.
    pub suspects: Vec<usize>,
    pub refusal: Refusal,
}

/// What one deployment shows of one change.
pub(super) enum Evidence {
    /// `ends` says where proof ends, if that is short of a workload.
    Arrives {
        effect: Effect,
        verifies: bool,
        ends: Option<String>,
        is_guess: bool,
        is_whole: bool,
    },
    /// It was given the change, and part of it cannot be rendered.
    Unknown(String),
    Read,
}

#[derive(Default)]
pub(super) struct Trial {
    pub edits: Vec<Edit>,
    pub faults: Vec<Fault>,
    /// By the change's index among all of the trial's, with the deployment that gave it.
    pub evidence: Vec<(usize, usize, Evidence)>,
}

impl Trial {
    pub(super) fn run(survey: &Survey, moves: &[&Move]) -> Self {
        if moves.is_empty() {
            return Self::default();
        }
        let splices: Vec<Splice> = moves.iter().flat_map(|one| &one.splices).cloned().collect();
        let (tree, placed) = match survey.fleet.tree().edited(&splices) {
            Ok(edited) => edited,
            Err(error) => {
                return Self {
                    faults: vec![Fault {
                        deployment: None,
                        suspects: Vec::new(),
                        refusal: Diagnostic::new(error).into(),
                    }],
                    ..Self::default()
                };
            }
        };
        let (mut changes, mut first) = (Vec::new(), 0);
        for (index, one) in moves.iter().enumerate() {
            let spans = one
                .values
                .iter()
                .map(|(splice, value)| placed[first + splice].slice(value.clone()));
            changes
                .extend(one.changes.iter().zip(spans).map(|(change, span)| (index, change, span)));
            first += one.splices.len();
        }
        let subjects = Subjects {
            survey,
            moves,
            watch: Watch::new(changes.iter().map(|(_, _, span)| span)),
            changes,
        };

        let edits = tree.edits();
        let faults: Vec<Fault> =
            edits.par_iter().filter_map(|edit| subjects.damage(edit)).collect();
        let mut trial = Self { edits, faults, evidence: Vec::new() };
        if trial.faults.is_empty() {
            let after = survey.fleet.after(tree);
            let judged: Vec<Self> = rendered_again(&survey.fleet, &after)
                .into_par_iter()
                .map(|(index, new)| subjects.judge(index, new))
                .collect();
            for one in judged {
                trial.faults.extend(one.faults);
                trial.evidence.extend(one.evidence);
            }
        }
        trial
    }

    /// Fills in the proof of each change of `moves`, which are those that the trial ran.
    pub(super) fn record(mut self, survey: &Survey, moves: &mut [Move]) {
        let mut changes: Vec<&mut Change> =
            moves.iter_mut().flat_map(|one| &mut one.changes).collect();
        self.settle_guesses(survey, &changes);
        self.evidence.sort_by_key(|(change, deployment, _)| (*change, *deployment));
        let mut evidence = self.evidence.into_iter().peekable();
        for (index, change) in changes.iter_mut().enumerate() {
            let own = std::iter::from_fn(|| evidence.next_if(|(of, ..)| *of == index));
            let awaited =
                |deployment: &usize| survey.awaited_branch(*deployment, change.span.path());
            let (now, later): (Vec<_>, Vec<_>) = own.partition(|(_, by, _)| awaited(by).is_none());
            let branch =
                later.first().filter(|_| now.is_empty()).and_then(|(_, by, _)| awaited(by));
            weigh(
                survey,
                change,
                if now.is_empty() { later } else { now }.into_iter().map(|(.., one)| one),
            );
            if let Some(branch) = branch {
                change.reason.get_or_insert_with(|| {
                    format!("it is deployed only once it is on the branch `{branch}`")
                });
            }
        }
    }

    /// Two changes to one text in one chart's values cannot be told apart in its output, so they are probed.
    fn settle_guesses(&mut self, survey: &Survey, changes: &[&mut Change]) {
        let guessed = self
            .evidence
            .iter()
            .filter(|(.., evidence)| matches!(evidence, Evidence::Arrives { is_guess: true, .. }));
        let mut unclear: Vec<usize> = guessed
            .map(|(index, ..)| *index)
            .filter(|&index| !changes[index].is_override)
            .collect();
        unclear.sort_unstable();
        unclear.dedup();
        if unclear.is_empty() {
            return;
        }
        let reached = probe(
            survey,
            &unclear.iter().map(|&index| changes[index].span.clone()).collect::<Vec<_>>(),
        );
        self.evidence.retain(|(index, deployment, evidence)| {
            match (evidence, unclear.binary_search(index).ok().and_then(|at| reached[at].as_ref()))
            {
                (Evidence::Arrives { effect, is_guess: true, .. }, Some(fields)) => {
                    fields.iter().any(|(at, object, field)| {
                        at == deployment && *object == effect.object && *field == effect.field
                    })
                }
                _ => true,
            }
        });
    }
}

fn weigh(survey: &Survey, change: &mut Change, evidence: impl Iterator<Item = Evidence>) {
    let (mut verified, mut read, mut end, mut unknown) = (false, false, None, None);
    change.effects.clear();
    for one in evidence {
        match one {
            Evidence::Arrives { effect, verifies, ends, .. } => {
                change.effects.push(effect);
                verified |= verifies;
                end = end.or(ends);
            }
            Evidence::Unknown(why) => unknown = unknown.or(Some(why)),
            Evidence::Read => read = true,
        }
    }
    change.effects.sort();
    change.effects.dedup();
    (change.proof, change.reason) = match (end, unknown) {
        (end, _) if verified => (Proof::Verified, end),
        (Some(why), _) | (_, Some(why)) => (Proof::Unverified, Some(why)),
        _ if read => (Proof::NoEffect, None),
        _ => (Proof::Unverified, Some(why_unread(survey, change.span.path()))),
    };
}

/// Names a deployment that might read a file if it could be rendered.
fn why_unread(survey: &Survey, path: &TreePath) -> String {
    let stopped = survey.fleet.deployments.iter().filter(|one| one.render.objects.is_empty());
    let mut near = stopped.filter_map(|one| {
        let why = one.render.failure.as_ref().or(one.render.gaps.first())?;
        let declared = one.declaration.as_ref().and_then(|node| node.str_at(&["spec", "path"]));
        let known = || TreePath::new(declared?.split_once("${")?.0.rsplit_once('/')?.0);
        path.is_within(&one.folder.clone().or_else(known)?).then_some((&one.id, &why.message))
    });
    near.next().map_or_else(
        || format!("no deployment reads {path}"),
        |(id, why)| format!("{id} may read {path}, and cannot be rendered: {why}"),
    )
}
