//! Offers each wish its ways in turn: at the value's origin, as an override, or beside its name.

use crate::markers::Part;
use crate::trace::Trace;
use crate::{Change, Code, Finding, Severity, Survey, Update};
use repin_fleet::Fleet;
use repin_source::{Diagnostic, File, Span, Splice, TreeName};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

use super::{Editors, Move, Target, Wish};

#[derive(Clone, Copy, PartialEq)]
enum Way {
    AtOrigin,
    Override(usize),
    AsWhole,
    None,
}

impl Way {
    fn next(self) -> Self {
        match self {
            Self::AtOrigin => Self::Override(0),
            Self::Override(way) => Self::Override(way + 1),
            Self::AsWhole | Self::None => Self::None,
        }
    }
}

fn nowhere(target: &Target, mut why: Diagnostic) -> Finding {
    why.help.get_or_insert_with(|| {
        "give the deployment a value of its own for this image, take in all deployments that share \
         it, or ignore the image"
            .into()
    });
    let finding = Code::NoPlace.of(why);
    if target.is_named { finding } else { finding.with_severity(Severity::Warning) }
}

pub(super) struct Placer<'a> {
    survey: &'a Survey,
    wishes: Vec<Wish>,
    /// For each wish: the way to try next, and why the first one failed.
    ways: Vec<Way>,
    refusals: Vec<Option<Finding>>,
    editors: Editors,
}

impl<'a> Placer<'a> {
    pub(super) fn new(survey: &'a Survey, wishes: Vec<Wish>) -> Self {
        let (ways, refusals) = (vec![Way::AtOrigin; wishes.len()], vec![None; wishes.len()]);
        Self { survey, wishes, ways, refusals, editors: Editors::default() }
    }

    /// Sends a move's wishes on to their next way: those for these updates, where the fault lies with some.
    pub(super) fn reject(&mut self, one: &Move, why: &Finding, updates: &[Arc<Update>]) {
        let step = |update: &Update| (update.image.clone(), update.from.clone(), update.to.clone());
        let steps: FxHashSet<_> = updates.iter().map(|update| step(update)).collect();
        // Wishes that share bytes fail together. An override is for one alone.
        let is_guilty = |&index: &usize| {
            let own = &self.wishes[index].update;
            match self.ways[index] {
                Way::Override(_) => updates.iter().any(|update| Arc::ptr_eq(update, own)),
                _ => steps.contains(&step(own)),
            }
        };
        let guilty: Vec<usize> = one.wishes.iter().copied().filter(is_guilty).collect();
        for &index in if guilty.is_empty() { &one.wishes } else { &guilty } {
            self.ways[index] = self.ways[index].next();
            self.refusals[index].get_or_insert_with(|| why.clone());
        }
    }

    pub(super) fn give_up(&mut self, one: &Move, why: &Finding) {
        for &index in &one.wishes {
            (self.ways[index], self.refusals[index]) = (Way::None, Some(why.clone()));
        }
    }

    pub(super) fn hopeless(&self) -> impl Iterator<Item = (&Wish, Finding)> {
        (0..self.wishes.len()).filter(|&index| self.ways[index] == Way::None).map(|index| {
            let wish = &self.wishes[index];
            (
                wish,
                self.refusals[index].clone().unwrap_or_else(|| {
                    nowhere(&wish.target, self.survey.fleet.why_no_override(&wish.want(None, 0)))
                }),
            )
        })
    }

    /// Each wish at its present way. One that has no place there goes on to the next way at once.
    pub(super) fn moves(&mut self) -> Vec<Move> {
        let mut moves = self.in_place(Way::AtOrigin, Wish::at_origin);
        moves.extend(self.overrides());
        moves.extend(self.in_place(Way::AsWhole, Wish::as_whole));
        for one in &mut moves {
            one.aims = one.wishes.iter().map(|&index| self.wishes[index].clone()).collect();
        }
        for one in moves
            .extract_if(.., |one| one.changes.iter().any(|change| self.forbids(change).is_some()))
            .collect::<Vec<_>>()
        {
            one.changes
                .iter()
                .find_map(|change| self.forbids(change))
                .inspect(|why| self.give_up(&one, why));
        }
        moves
    }

    fn forbids(&self, change: &Change) -> Option<Finding> {
        let ignored = || {
            Code::PassedOver.at(
                change.span.clone(),
                format!("{} would be written here, and repin.yaml ignores this file", change.new),
                "",
            )
        };
        (self.survey.seals.over(&change.span))
            .or_else(|| self.survey.silence.leaves_alone(change.span.path()).then(ignored))
    }

    fn in_place(&mut self, way: Way, changes_of: fn(&Wish) -> Option<Vec<Change>>) -> Vec<Move> {
        let fleet = &self.survey.fleet;
        let trying: Vec<usize> =
            (0..self.wishes.len()).filter(|&index| self.ways[index] == way).collect();
        let in_target = |wish: &Wish, change: &Change| {
            fleet.is_in_target(wish.target.deployment, &wish.target.write_back, &change.span)
        };
        let placed =
            trying.iter().filter_map(|&index| Some((index, changes_of(&self.wishes[index])?)));
        let placed: Vec<_> = placed
            .filter(|(index, changes)| {
                changes.iter().all(|change| in_target(&self.wishes[*index], change))
            })
            .collect();

        // Wishes that share bytes make one move, if they agree on them.
        let roots = crate::units::join(
            placed.iter().map(|(_, changes)| changes.iter().map(|change| &change.span).collect()),
        );
        let mut joined: FxHashMap<usize, (Vec<usize>, Vec<Change>)> = FxHashMap::default();
        for ((index, changes), root) in placed.iter().zip(roots) {
            let (wishes, all) = joined.entry(root).or_default();
            wishes.push(*index);
            all.extend(changes.iter().cloned());
        }
        let mut joined: Vec<_> = joined.into_values().collect();
        joined.sort_by_key(|(wishes, _)| wishes[0]);
        for (_, changes) in &mut joined {
            changes.sort_by(|a, b| (&a.span, &a.new).cmp(&(&b.span, &b.new)));
            changes.dedup_by(|a, b| a.span == b.span && a.new == b.new);
        }

        let spans: Vec<Span> = joined
            .iter()
            .flat_map(|(_, changes)| changes)
            .map(|change| change.span.clone())
            .collect();
        let mut traces = Trace::all(fleet, &spans).into_iter();
        let mut unseen = FxHashMap::<_, Vec<usize>>::default();
        for (index, deployment) in fleet.deployments.iter().enumerate() {
            deployment
                .render
                .unseen
                .iter()
                .for_each(|path| unseen.entry(path).or_default().push(index));
        }
        let mut moves = Vec::new();
        for (wishes, changes) in joined {
            let targets = || wishes.iter().map(|&index| &self.wishes[index].target);
            let is_own = |change: &Change, trace: &Trace| {
                let path = change.span.path();
                let unseen = unseen.get(path).into_iter().flatten().copied();
                let unseen =
                    unseen.filter(|&one| !targets().all(|target| stands_for(fleet, target, one)));
                trace.sharers(fleet).chain(unseen).all(|deployment| {
                    self.survey.awaited_branch(deployment, path).is_some()
                        || targets().any(|target| target.peers.contains(&deployment))
                })
            };
            let traces: Vec<Trace> = traces.by_ref().take(changes.len()).collect();
            // What is pushed cannot share its bytes with what waits for a review.
            let deliver = |index: usize| self.wishes[index].update.policy.as_ref()?.deliver;
            let agree = changes.array_windows().all(|[a, b]| a.span != b.span)
                && wishes.array_windows().all(|&[a, b]| deliver(a) == deliver(b));
            if agree && changes.iter().zip(&traces).all(|(change, trace)| is_own(change, trace)) {
                moves.push(Move { wishes, ..Move::in_place(changes, &self.editors) });
            }
        }
        self.pass_over(&trying, &moves, way.next());
        moves
    }

    fn overrides(&mut self) -> Vec<Move> {
        let trying = (0..self.wishes.len()).filter_map(|index| {
            if let Way::Override(way) = self.ways[index] { Some((index, way)) } else { None }
        });
        let (trying, mut ways): (Vec<usize>, Vec<usize>) = trying.unzip();
        // An override that hides a marked pin carries its marker, so that updates go on.
        let marker = |&index: &usize| {
            let target = &self.wishes[index].target;
            let pin = self.survey.pin_of(&target.telling()).filter(|pin| target.stays_with(pin))?;
            Some(pin.marked.marker.policy())
        };
        let markers: Vec<_> = trying.iter().map(marker).collect();
        let want =
            |at: usize, way: usize| self.wishes[trying[at]].want(markers[at].as_deref(), way);

        // Of two overrides that clash, as for two tags of one image, the later one takes its next way.
        let fleet = &self.survey.fleet;
        let overrides = loop {
            let made = fleet.overrides(
                &ways.iter().enumerate().map(|(at, &way)| want(at, way)).collect::<Vec<_>>(),
            );
            let placed: FxHashSet<usize> =
                made.iter().flat_map(|added| &added.values).map(|(at, ..)| *at).collect();
            let clashing: Vec<usize> = (0..ways.len())
                .filter(|&at| {
                    !placed.contains(&at) && !fleet.overrides(&[want(at, ways[at])]).is_empty()
                })
                .collect();
            if clashing.is_empty() {
                break made;
            }
            clashing.into_iter().for_each(|at| ways[at] += 1);
        };
        trying.iter().zip(ways).for_each(|(&index, way)| self.ways[index] = Way::Override(way));

        let mut moves = Vec::new();
        for added in overrides {
            let (mut one, mut seen) = (Move::default(), FxHashSet::default());
            for (want, splice, value) in added.values {
                one.wishes.push(trying[want]);
                one.overrides.push((trying[want], splice, value.clone()));
                if seen.insert((splice, value.clone())) {
                    one.changes.push(self.hiding(
                        &self.wishes[trying[want]],
                        &added.splices[splice],
                        &value,
                    ));
                    one.values.push((splice, value));
                }
            }
            one.wishes.sort_unstable();
            one.wishes.dedup();
            moves.push(Move { splices: added.splices, ..one });
        }
        self.pass_over(&trying, &moves, Way::AsWhole);
        moves
    }

    fn hiding(&self, wish: &Wish, splice: &Splice, value: &Range<usize>) -> Change {
        let created = || File::new(TreeName::here(), splice.path.clone(), Vec::new());
        let span = self
            .survey
            .fleet
            .tree()
            .read(&splice.path)
            .unwrap_or_else(|_| created())
            .span(splice.range.clone());
        let change = Change::new(
            &wish.update,
            &span,
            Part::Tag,
            splice.text.get(value.clone()).unwrap_or_default().to_owned(),
        );
        let old = wish.target.reference();
        Change {
            old: old.tag.or(old.digest).unwrap_or_default().to_owned(),
            is_override: true,
            ..change
        }
    }

    /// Sends on the wishes among `tried` that are in none of the moves.
    fn pass_over(&mut self, tried: &[usize], moves: &[Move], next: Way) {
        let placed: FxHashSet<usize> =
            moves.iter().flat_map(|one| one.wishes.iter().copied()).collect();
        tried
            .iter()
            .filter(|index| !placed.contains(index))
            .for_each(|&index| self.ways[index] = next);
    }
}

/// Whether the target is a plain kustomization only because `other`, which applies it, is not rendered.
fn stands_for(fleet: &Fleet, target: &Target, other: usize) -> bool {
    let (own, other) = (&fleet.deployments[target.deployment], &fleet.deployments[other]);
    own.declaration.is_none()
        && own.render.reads.files().all(|path| other.render.unseen.contains(path))
}
