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

use repin_fleet::{Deployment, Image, Release, Render};
use repin_kustomize::OfferKind;
use repin_policy::{ImageName, Reference};
use repin_source::{Diagnostic, Edit, Span, Text};
use repin_yaml::{
    Kind, Node, Outline, Value, go_float, is_yaml, looks_typed, resolve, resolve_1_1,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// The changes of a trial, each with its move's index and its place in the edited tree.
pub(super) struct Subjects<'a> {
    pub survey: &'a Survey,
    pub moves: &'a [&'a Move],
    pub changes: Vec<(usize, &'a Change, Span)>,
    pub watch: Watch,
}

impl Subjects<'_> {
    fn fault(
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

    /// A marker's new text escapes an override of the old one, so what that held in place would move.
    fn unmatched(
        &self,
        index: usize,
        new: &Deployment,
        before: &Render,
        read: &[usize],
    ) -> Option<Fault> {
        let escapes = |entry: &Node, cause: usize| {
            let (one, change, _) = &self.changes[cause];
            let renames = matches!(change.part, Part::Image | Part::Name)
                && Reference::split(&change.old).name != Reference::split(&change.new).name;
            // An entry may name one tag, and send only that one to a mirror.
            let leaves_mirror = entry.get("newName").is_some()
                && entry.str_at(&["name"]).is_some_and(|name| name.ends_with(&change.old));
            self.moves[*one].aims.is_empty() && (renames || leaves_mirror)
        };
        let offers = before.offers.iter().zip(&new.render.offers);
        let mut lost =
            offers.filter(|(old, now)| old.kind != OfferKind::Patch && now.matched < old.matched);
        lost.find_map(|(lost, _)| {
            let causes: Vec<usize> =
                read.iter().copied().filter(|&cause| escapes(&lost.node, cause)).collect();
            let why = Diagnostic::new(format!("the image would escape an override of {}", new.id))
                .with_related(lost.span.clone(), "this would no longer apply")
                .with_help("write the policy's name for the image, with no tag, in both places");
            (!causes.is_empty()).then(|| self.blame(index, &causes, why))
        })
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
            trial.evidence.push((
                cause,
                index,
                Evidence::Arrives { effect, verifies, ends: ends.clone(), is_guess, is_whole },
            ));
        }
    }

    /// Of a whole image, an override of the tag leaves the name standing, and that shows nothing.
    fn is_told_in(&self, cause: usize, text: &Text) -> bool {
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
    fn blame(&self, deployment: usize, causes: &[usize], why: Diagnostic) -> Fault {
        let updates =
            causes.iter().map(|&cause| Arc::clone(&self.changes[cause].1.update)).collect();
        self.fault(Some(deployment), causes.iter().copied(), Refusal { why, updates })
    }

    /// Images that would move although no change is meant for them, and targets that would not.
    fn strays(
        &self,
        index: usize,
        new: &Deployment,
        before: &Render,
        read: &[usize],
    ) -> Vec<Fault> {
        let key = |image: &Image| (image.object.clone(), image.field.clone());
        let old: FxHashMap<_, Text> =
            before.images().into_iter().map(|image| (key(&image), image.reference)).collect();
        let readers: FxHashSet<usize> = read.iter().map(|&change| self.changes[change].0).collect();
        let aims = readers
            .iter()
            .flat_map(|&one| self.moves[one].aims.iter().map(move |wish| (one, wish)));
        let mut aims: FxHashMap<_, _> = aims
            .filter(|(_, wish)| wish.target.deployment == index && wish.target.is_rendered)
            .map(|aim| (key(&aim.1.target.image), aim))
            .collect();

        let mut faults = Vec::new();
        for image in new.render.images() {
            let now = &image.reference;
            let aim = aims.remove(&key(&image));
            let was = old.get(&key(&image)).unwrap_or(now);
            if aim.map_or(was == now, |(_, wish)| wish.is_met_by(now)) {
                continue;
            }
            // A marker's place is the user's own choice, so it may move whatever takes its text.
            let is_marker = |cause: &usize| self.moves[self.changes[*cause].0].aims.is_empty();
            let causes = image.values.iter().chain([now]).flat_map(|value| self.watch.hits(value));
            let (markers, chosen): (Vec<usize>, Vec<usize>) = causes.partition(is_marker);
            let by_text = |cause: &usize| {
                image.release.is_some() && now.contains(telling(self.changes[*cause].1))
            };
            let is_told = |cause| image.values.iter().any(|value| self.is_told_in(cause, value));
            let also = || {
                Diagnostic::new(format!(
                    "it would also move {was} to {now} in {} of {}",
                    image.object, new.id
                ))
            };

            let by_chart = read.iter().filter(|cause| is_marker(cause) && by_text(cause));
            let marked: Vec<usize> = markers.iter().chain(by_chart).copied().collect();
            let policies = marked.iter().map(|&cause| self.changes[cause].1.update.image.as_str());
            if !marked.is_empty() && is_spoilt(was, now, policies) {
                let why =
                    Diagnostic::new(format!("{} would run {now} in {}", new.id, image.object))
                        .with_help("mark a tag with `:tag`, and a name only where it stands whole");
                faults.push(self.blame(index, &marked, why));
                continue;
            }

            faults.extend(match aim {
                None if self.survey.other_branch(index).is_some() => None,
                _ if !chosen.is_empty() && was != now => Some(self.blame(index, &chosen, also())),
                Some((one, wish)) => {
                    let why = Diagnostic::new(format!(
                        "{} would run {now} in {} all the same",
                        new.id, image.object
                    ));
                    let writer = image.values.iter().find_map(|value| value.step()?.at.clone());
                    let refusal = Refusal {
                        why: why.with_related(writer, "has the last word"),
                        updates: vec![Arc::clone(&wish.update)],
                    };
                    Some(Fault { deployment: Some(index), suspects: vec![one], refusal })
                }
                None if markers.iter().copied().any(is_told)
                    || read.iter().any(|cause| is_marker(cause) && by_text(cause)) =>
                {
                    None
                }
                None => Some(self.fault(Some(index), read.iter().copied(), also())),
            });
        }
        faults
    }
}

/// Whether an image stops being one, or is that of one of the `policies` and gains a second host.
fn is_spoilt<'a>(was: &str, now: &str, mut policies: impl Iterator<Item = &'a str>) -> bool {
    let name = |image| ImageName::parse(Reference::split(image).name).ok();
    let is_doubled = |policy: &str| {
        let front = Reference::split(now).name.strip_suffix(policy);
        name(was) == ImageName::parse(policy).ok()
            && front.is_some_and(|front| {
                !front.is_empty() && Reference::split(was).name.starts_with(front)
            })
    };
    (Part::Image.is_sound(was) && !Part::Image.is_sound(now))
        || (name(was) != name(now) && policies.any(is_doubled))
}

/// The part of a change's new text that shows its arrival.
fn telling(change: &Change) -> &str {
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
