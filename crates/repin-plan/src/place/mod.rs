//! Where to write. A marker's place is given; for a rule, `set` and `promote` the ways are tried in turn.

mod placer;
mod remarks;
mod wish;

use std::ops::Range;
use std::sync::Arc;

use repin_source::{Diagnostic, Memo, Span, Splice, TreePath};
use repin_yaml::edit::Editor;
use rustc_hash::FxHashSet;

use self::placer::Placer;
pub(crate) use self::wish::{Target, Wish};
use crate::prove::{self, Refusal, prove};
use crate::{Change, Code, Finding, Plan, Proof, Severity, Survey, Update};

/// Changes that stand or fall together.
#[derive(Clone, Debug, Default)]
pub(crate) struct Move {
    pub changes: Vec<Change>,
    pub splices: Vec<Splice>,
    /// For each change: which splice holds its new text, and where.
    pub values: Vec<(usize, Range<usize>)>,
    /// What it is for, where repin chose the place.
    pub aims: Vec<Wish>,
    /// The index of each aim among all wishes.
    wishes: Vec<usize>,
    /// For each wish that it adds an override for: which splice holds its new text, and where.
    overrides: Vec<(usize, usize, Range<usize>)>,
}

pub(crate) type Editors = Memo<TreePath, Arc<Editor>>;

impl Move {
    pub(crate) fn in_place(changes: Vec<Change>, editors: &Editors) -> Self {
        let mut one = Self::default();
        for change in &changes {
            let editor =
                editors.get_or(change.span.path(), || Arc::new(Editor::of(change.span.file())));
            let placed = editor.replace(&change.span, &change.new);
            one.values.extend(placed.values.into_iter().map(|value| (one.splices.len(), value)));
            one.splices.push(placed.splice);
        }
        Self { changes, ..one }
    }

    /// A change at a place that repin chose, and that reaches nothing.
    fn idle(&self) -> Option<&Change> {
        let would_show = self.aims.iter().all(|wish| wish.target.is_rendered);
        self.changes.iter().find(|change| {
            change.proof == Proof::NoEffect || (would_show && change.effects.is_empty())
        })
    }

    fn group(&self) -> Option<usize> {
        self.changes.iter().find_map(|change| change.update.group)
    }
}

impl Plan {
    /// Each override's value in the edited tree, with the index of the wish that it is for.
    pub(crate) fn overrides(&self, survey: &Survey) -> impl Iterator<Item = (usize, Span)> {
        let (mut splices, mut values) = (Vec::new(), Vec::new());
        for one in &self.overriding {
            let first = splices.len();
            values.extend(one.overrides.iter().map(|(wish, at, value)| (*wish, first + at, value)));
            splices.extend(one.splices.iter().cloned());
        }
        let placed = survey.fleet.tree().edited(&splices).map(|(_, placed)| placed);
        let placed = placed.unwrap_or_default();
        (values.into_iter())
            .filter_map(move |(wish, at, value)| Some((wish, placed.get(at)?.slice(value.clone()))))
    }
}

/// Finds each wish a place that proof accepts, and proves it all together with the given moves.
pub(crate) fn settle(survey: &Survey, mut given: Vec<Move>, wishes: Vec<Wish>) -> Plan {
    let mut placer = Placer::new(survey, wishes);
    let mut findings = Vec::new();
    loop {
        let placed = placer.moves();
        let proven = prove(survey, given.drain(..).chain(placed).collect());
        let mut failed_groups: FxHashSet<usize> =
            placer.hopeless().filter_map(|(wish, _)| wish.update.group).collect();
        let mut is_settled = true;
        for (one, Refusal { why, updates }) in proven.dropped {
            let finding = broken(&one, why, updates.first());
            if one.aims.is_empty() {
                failed_groups.extend(one.group());
                findings.push(finding);
            } else {
                placer.reject(&one, &finding, &updates);
                is_settled = false;
            }
        }
        let (mut moves, mut chosen): (Vec<Move>, Vec<Move>) =
            proven.moves.into_iter().partition(|one| one.aims.is_empty());
        for one in chosen.extract_if(.., |one| one.idle().is_some()) {
            one.idle().inspect(|change| {
                placer.reject(&one, &without_effect(change), std::slice::from_ref(&change.update))
            });
            is_settled = false;
        }

        let waits =
            |one: &mut Move| one.group().is_some_and(|group| failed_groups.contains(&group));
        for one in moves.extract_if(.., waits).chain(chosen.extract_if(.., waits)) {
            let waiting = waits_for_group(one.changes.first().map(|change| change.span.clone()));
            placer.give_up(&one, &waiting);
            findings.push(waiting);
            is_settled = false;
        }
        if is_settled {
            findings.extend(prove::shadowed(survey, &moves));
            findings.extend(placer.hopeless().map(|(_, finding)| finding));
            findings.extend(chosen.iter().flat_map(|one| remarks::on(survey, one)));
            let mut changes: Vec<Change> =
                moves.iter().chain(&chosen).flat_map(|one| one.changes.iter().cloned()).collect();
            changes.sort_by(|a, b| a.span.cmp(&b.span));
            let wishes = chosen.iter_mut().flat_map(|one| std::mem::take(&mut one.aims)).collect();
            chosen.retain(|one| !one.overrides.is_empty());
            return Plan {
                changes,
                findings,
                edits: proven.edits,
                moves,
                wishes,
                overriding: chosen,
                ..Plan::default()
            };
        }
        given = moves;
    }
}

fn broken(one: &Move, mut why: Diagnostic, update: Option<&Arc<Update>>) -> Finding {
    let change = one
        .changes
        .iter()
        .find(|change| update.is_some_and(|update| Arc::ptr_eq(update, &change.update)))
        .or(one.changes.first());
    why.message =
        format!("{} is not written: {}", change.map_or("this", |change| &change.new), why.message);
    why.help.get_or_insert_with(|| "mend that, or choose another tag".into());
    Code::BreaksRender.of(why.at(change.map(|change| change.span.clone())))
}

fn without_effect(change: &Change) -> Finding {
    let message =
        format!("{} is not written: here it would change nothing that is deployed", change.new);
    Code::ShadowedPin
        .at(
            change.span.clone(),
            message,
            "`repin explain` shows what has the last word on this image",
        )
        .with_severity(Severity::Error)
}

pub(crate) fn waits_for_group(at: Option<Span>) -> Finding {
    Code::Held.at(
        at,
        "this waits for another image of its group, which cannot move",
        "see what is reported for that image",
    )
}
