//! What one deployment's second render says of the changes that it was given.

use super::Refusal;
use super::diff::{Difference, differences};
use super::trial::{Evidence, Fault, Trial};
use crate::markers::Part;
use crate::place::Move;
use crate::trace::{Stage, Watch, is_carrier, is_secret};
use crate::{Change, Effect, Survey};
use std::collections::BTreeMap;
use std::sync::Arc;

use repin_fleet::{Deployment, Release};
use repin_policy::Reference;
use repin_source::{Diagnostic, Edit, Span, Text};
use repin_yaml::{Kind, Outline, Value, go_float, is_yaml, looks_typed, resolve, resolve_1_1};
use rustc_hash::FxHashSet;

/// The changes of a trial, each with its move's index and its place in the edited tree.
pub(super) struct Subjects<'a> {
    pub survey: &'a Survey,
    pub moves: &'a [&'a Move],
    pub changes: Vec<(usize, &'a Change, Span)>,
    pub watch: Watch,
}

impl Subjects<'_> {
    pub(super) fn fault(
        &self,
        deployment: Option<usize>,
        changes: impl IntoIterator<Item = usize>,
        why: impl Into<Refusal>,
    ) -> Fault {
        let mut suspects: Vec<usize> =
            changes.into_iter().map(|index| self.changes[index].0).collect();
        suspects.sort_unstable();
        suspects.dedup();
        Fault { deployment, suspects, refusal: why.into() }
    }

    /// An edited file is parsed again, also where no deployment reads it.
    pub(super) fn damage(&self, edit: &Edit) -> Option<Fault> {
        let outline = |file| Outline::of(&Text::of(file));
        let error =
            is_yaml(edit.old.as_ref().unwrap_or(&edit.new)).then(|| outline(&edit.new).err())??;
        edit.old.as_ref().is_none_or(|old| outline(old).is_ok()).then(|| {
            let inside = (0..self.changes.len())
                .filter(|&index| self.changes[index].2.path() == edit.new.path());
            self.fault(
                None,
                inside,
                Diagnostic::new(format!(
                    "{} would no longer parse: {}",
                    edit.new.path(),
                    error.message
                )),
            )
        })
    }

    pub(super) fn judge(&self, index: usize, new: &Deployment) -> Trial {
        let (before, after) = (&*self.survey.fleet.deployments[index].render, &*new.render);
        let (mut trial, read) = (Trial::default(), self.watch.read_by(after));
        if let (Some(failure), None) = (&after.failure, &before.failure) {
            let why =
                Diagnostic::new(format!("{} would no longer render: {}", new.id, failure.message));
            trial.faults.push(self.fault(
                Some(index),
                read,
                why.with_related(failure.span.clone(), "fails here"),
            ));
            return trial;
        }

        let gap = after
            .failure
            .iter()
            .chain(&after.gaps)
            .chain(after.releases.iter().flat_map(|release| &release.gaps))
            .next();
        for &change in &read {
            let unknown = gap.map(|gap| {
                Evidence::Unknown(format!("{} cannot be rendered whole: {}", new.id, gap.message))
            });
            trial.evidence.push((change, index, unknown.unwrap_or(Evidence::Read)));
        }
        let fed: Vec<Vec<usize>> =
            after.releases.iter().map(|release| self.feeding(release, &read)).collect();
        let differences = differences(before, after);
        for difference in
            differences.iter().filter(|difference| difference.stage != Stage::HandedOn)
        {
            match difference.stage {
                Stage::Values(at) if after.releases[at].manifests.is_ok() => {
                    let made =
                        || differences.iter().filter(|made| made.stage == Stage::Manifest(at));
                    let shows = made().any(|made| made.new.text.contains(difference.new.as_str()));
                    // It may be for a subchart or a template that is left out.
                    if !shows && !after.releases[at].gaps.is_empty() {
                        self.attribute(&mut trial, index, new, difference, &fed);
                        continue;
                    }
                    // The chart prints something else than the number's digits.
                    let is_lost = made().next().is_some() && !shows;
                    let causes =
                        self.watch.hits(&difference.new.text).into_iter().filter(|_| is_lost);
                    trial.faults.extend(
                        causes.filter_map(|cause| self.alteration(index, cause, difference)),
                    );
                }
                _ => self.attribute(&mut trial, index, new, difference, &fed),
            }
        }
        let mangled = self.mangled(index, &trial);
        trial.faults.extend(mangled);
        trial.faults.extend(self.unmatched(index, new, before, &read));
        trial.faults.extend(self.dropped_values(index, new, before, &read));
        trial.faults.extend(self.strays(index, new, before, &read));
        trial
    }

    /// The changes that alter fields of a deployment, none of which takes the new text whole.
    fn mangled(&self, index: usize, trial: &Trial) -> Vec<Fault> {
        let (mut whole, mut parts) = (FxHashSet::<&usize>::default(), BTreeMap::new());
        for (cause, _, evidence) in &trial.evidence {
            match evidence {
                Evidence::Arrives { is_whole: true, .. } => whole.extend([cause]),
                Evidence::Arrives { effect, .. } => parts.extend([(cause, effect)]),
                Evidence::Unknown(_) | Evidence::Read => {}
            }
        }
        let blamed: FxHashSet<_> = trial.faults.iter().flat_map(|fault| &fault.suspects).collect();
        parts.retain(|cause, _| {
            !whole.contains(cause) && !blamed.contains(&self.changes[**cause].0)
        });
        let fault = |(&cause, Effect { field, object, new, .. }): (&usize, &Effect)| {
            let wanted = telling(self.changes[cause].1);
            let why =
                Diagnostic::new(format!("{wanted} would arrive in {field} of {object} as {new}"));
            self.blame(
                index,
                &[cause],
                why.with_help("mark the value that is deployed as it stands"),
            )
        };
        parts.into_iter().map(fault).collect()
    }

    /// Whether a change stands in a file of a deployment above this one that fails, and so hands nothing on.
    fn is_stuck_above(&self, index: usize, cause: usize) -> bool {
        let deployments = &self.survey.fleet.deployments;
        let above =
            std::iter::successors(deployments[index].parent, |&one| deployments[one].parent);
        above.map(|one| &deployments[one].render).any(|render| {
            render.failure.is_some() && render.reads.has_file(self.changes[cause].2.path())
        })
    }

    /// The changes that a release is given, as values or in its chart's own files.
    fn feeding(&self, release: &Release, read: &[usize]) -> Vec<usize> {
        let in_chart = |index: &usize| {
            release
                .chart
                .as_ref()
                .is_some_and(|chart| self.changes[*index].2.path().is_within(chart))
        };
        let mut fed: Vec<usize> =
            release.layers.iter().flat_map(|layer| self.watch.hits_in(layer)).collect();
        fed.extend(read.iter().copied().filter(in_chart));
        fed.sort_unstable();
        fed.dedup();
        fed
    }

    fn attribute(
        &self,
        trial: &mut Trial,
        index: usize,
        new: &Deployment,
        difference: &Difference,
        fed: &[Vec<usize>],
    ) {
        let mut causes = self.watch.hits(&difference.new.text);
        causes.retain(|&cause| self.is_told_in(cause, &difference.new.text));
        let mut verifies = new.render.failure.is_none() && !new.render.is_unfinished;
        let (mut ends, mut is_guess) = (None, false);
        match difference.stage {
            // A ConfigMap that only carries a release's values is no workload.
            Stage::Applied if is_carrier(difference.object) => {
                causes.retain(|cause| !fed.iter().any(|fed| fed.contains(cause)));
            }
            Stage::Applied | Stage::HandedOn => {}
            Stage::Values(at) => {
                let Release { manifests, is_applied, id, gaps, .. } = &new.render.releases[at];
                verifies &= *is_applied && manifests.is_err();
                ends = (manifests.as_ref().err().or(gaps.first()))
                    .map(|why| format!("proof ends at the values of {id}: {}", why.message));
            }
            Stage::Manifest(at) => {
                let shows =
                    |cause: &&usize| difference.new.text.contains(telling(self.changes[**cause].1));
                let by_text: Vec<usize> = fed[at].iter().filter(shows).copied().collect();
                let same_text = |a: &usize| {
                    by_text
                        .iter()
                        .filter(|b| {
                            telling(self.changes[**b].1).contains(telling(self.changes[*a].1))
                        })
                        .count()
                };
                is_guess = by_text.iter().any(|cause| same_text(cause) > 1);
                causes.retain(|cause| !by_text.contains(cause));
                causes.extend(by_text);
            }
        }

        for cause in causes {
            let change = self.changes[cause].1;
            trial.faults.extend(self.alteration(index, cause, difference));
            let (old, text) = if is_secret(difference.object) {
                (change.old.clone(), change.new.clone())
            } else {
                difference.shown(telling(change))
            };
            let effect = Effect {
                deployment: new.id.clone(),
                object: difference.object.to_string(),
                field: difference.field.clone(),
                old,
                new: text,
            };
            // These hold their text in base64.
            let is_whole = holds_whole(&difference.new.text, telling(change))
                || is_secret(difference.object)
                || difference.field.starts_with("binaryData");
            let verifies = verifies && !self.is_stuck_above(index, cause);
            let ends = ends.clone().or_else(|| awaited_version(new, difference.stage, change));
            trial.evidence.push((
                cause,
                index,
                Evidence::Arrives { effect, verifies, ends, is_guess, is_whole },
            ));
        }
    }

    /// Of a whole image, an override of the tag leaves the name standing, and that shows nothing.
    pub(super) fn is_told_in(&self, cause: usize, text: &Text) -> bool {
        let (_, change, span) = &self.changes[cause];
        let wanted = telling(change);
        let at = span.as_str().rfind(wanted).filter(|_| change.part == Part::Image);
        at.is_none_or(|at| text.spans().any(|own| own.overlaps(&span.slice(at..at + wanted.len()))))
    }

    fn alteration(&self, index: usize, cause: usize, difference: &Difference) -> Option<Fault> {
        let wanted = telling(self.changes[cause].1);
        let message = format!(
            "{wanted} would arrive in {} of {} as {}",
            difference.field,
            difference.object,
            altered(difference, wanted)?
        );
        let help = "keep it text where it is used: with `| quote` in a chart, or as part of a \
                    longer value such as the whole image";
        Some(self.blame(index, &[cause], Diagnostic::new(message).with_help(help)))
    }

    /// A fault that these very changes cause.
    pub(super) fn blame(&self, deployment: usize, causes: &[usize], why: Diagnostic) -> Fault {
        let updates =
            causes.iter().map(|&cause| Arc::clone(&self.changes[cause].1.update)).collect();
        self.fault(Some(deployment), causes.iter().copied(), Refusal { why, updates })
    }
}

/// Flux packs a chart from Git anew only for a new version, unless it is told otherwise.
fn awaited_version(deployment: &Deployment, stage: Stage, change: &Change) -> Option<String> {
    let Stage::Manifest(at) = stage else { return None };
    let Release { id, chart, awaits_version, .. } = &deployment.render.releases[at];
    (*awaits_version && change.span.path().is_within(chart.as_ref()?)).then(|| {
        format!("{id} gets it only with a new chart `version`, or `reconcileStrategy: Revision`")
    })
}

/// The part of a change's new text that shows its arrival.
pub(super) fn telling(change: &Change) -> &str {
    let (old, new) = (Reference::split(&change.old), Reference::split(&change.new));
    match change.part {
        Part::Image if new.tag != old.tag => new.tag.unwrap_or(&change.new),
        Part::Image if new.digest != old.digest => new.digest.unwrap_or(&change.new),
        Part::Tag if new.name != old.name => new.name,
        _ => &change.new,
    }
}

/// Whether `text` has `wanted`, and no template has added to it what it has already, as in `vv1.2`.
fn holds_whole(text: &str, wanted: &str) -> bool {
    let tag = Reference::split(text).tag.unwrap_or_default();
    let is_doubled = tag.split_once(wanted).is_some_and(|(before, after)| {
        (!before.is_empty() && wanted.starts_with(before))
            || (!after.is_empty() && wanted.ends_with(after))
    });
    text.contains(wanted) && !is_doubled
}

/// How `wanted` arrives, if that is not as the text that it is.
fn altered(difference: &Difference, wanted: &str) -> Option<String> {
    let (new, is_values) = (difference.new, matches!(difference.stage, Stage::Values(_)));
    let printed = |value: Value| match value {
        Value::Str(_) => None,
        // Helm's values pass through JSON, where every number is a float.
        Value::Int(number) if is_values => Some(go_float(number as f64)),
        Value::Int(number) => Some(number.to_string()),
        Value::Float(number) => Some(go_float(number)),
        Value::Bool(value) => Some(value.to_string()),
        Value::Timestamp(time) => Some(time),
        Value::Null => Some("null".to_owned()),
    };
    match printed(new.value()) {
        Some(typed) if new.text.contains(wanted) => {
            let was_text = !is_values && difference.old.is_some_and(|old| old.kind == Kind::Str);
            (!typed.contains(wanted) || was_text || new.kind == Kind::Null)
                .then(|| format!("{typed}, which is no longer text"))
        }
        Some(typed) => looks_typed(wanted).then_some(typed),
        // It was a number somewhere on its way, and is text again.
        None if !new.text.contains(wanted) => {
            let forms = [resolve(wanted), resolve_1_1(wanted)].into_iter().filter_map(printed);
            forms
                .chain(wanted.parse().ok().map(go_float))
                .any(|form| new.text.contains(&form))
                .then(|| new.text.to_string())
        }
        None => None,
    }
}
