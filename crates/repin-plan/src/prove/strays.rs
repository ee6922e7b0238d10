//! What changes would do to a deployment besides what they are meant for.

use std::sync::Arc;

use repin_fleet::{Deployment, Image, Render, each_scalar};
use repin_kustomize::{ObjectId, OfferKind};
use repin_policy::{ImageName, Reference};
use repin_source::Diagnostic;
use repin_yaml::Node;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Refusal;
use super::judge::{Subjects, telling};
use super::trial::Fault;
use crate::markers::Part;

impl Subjects<'_> {
    /// A marker's new text escapes an override of the old one, so what that held in place would move.
    pub(super) fn unmatched(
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

    /// Helm takes a list whole, so an override of one item's tag can drop all else in that list.
    pub(super) fn dropped_values(
        &self,
        index: usize,
        new: &Deployment,
        before: &Render,
        read: &[usize],
    ) -> Option<Fault> {
        let overrides = || read.iter().copied().filter(|&cause| self.changes[cause].1.is_override);
        overrides().next()?;
        let count = |values: &Node| {
            let mut count = 0;
            each_scalar(values, &mut |_, _| count += 1);
            count
        };
        let mut releases = before.releases.iter().zip(&new.render.releases);
        let (release, _) = releases.find(|(old, now)| count(&now.values) < count(&old.values))?;
        let why = Diagnostic::new(format!(
            "it would replace a whole list in the values of {}",
            release.id
        ))
        .with_help("copy that list into this deployment's own values first");
        Some(self.fault(Some(index), overrides(), why))
    }

    /// Images that would move although no change is meant for them, and targets that would not.
    pub(super) fn strays(
        &self,
        index: usize,
        new: &Deployment,
        before: &Render,
        read: &[usize],
    ) -> Vec<Fault> {
        let (before, after) = (before.images(), new.render.images());
        let readers: FxHashSet<usize> = read.iter().map(|&change| self.changes[change].0).collect();
        let aims = readers
            .iter()
            .flat_map(|&one| self.moves[one].aims.iter().map(move |wish| (one, wish)));
        let mut aims: FxHashMap<_, _> = aims
            .filter(|(_, wish)| wish.target.deployment == index && wish.target.is_rendered)
            .map(|aim| (key(&aim.1.target.image), aim))
            .collect();

        let mut faults = Vec::new();
        for (old, image) in counterparts(&before, &after) {
            let (was, now, aim) = (&old.reference, &image.reference, aims.remove(&key(old)));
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

            let by_chart = || read.iter().filter(|cause| is_marker(cause) && by_text(cause));
            let marked = || markers.iter().chain(by_chart()).copied();
            let policies = marked().map(|cause| self.changes[cause].1.update.image.as_str());
            if is_spoilt(was, now, policies) && marked().next().is_some() {
                let why =
                    Diagnostic::new(format!("{} would run {now} in {}", new.id, image.object))
                        .with_help("mark a tag with `:tag`, and a name only where it stands whole");
                faults.push(self.blame(index, &marked().collect::<Vec<_>>(), why));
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
                None if markers.iter().copied().any(is_told) || by_chart().next().is_some() => None,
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

fn key(image: &Image) -> (&ObjectId, &str) {
    (&image.object, &image.field)
}

/// Each image of `after` with what it was. A Job is often named after its tag, so those that are gone
/// pair up in order with those that are new.
fn counterparts<'a>(before: &'a [Image], after: &'a [Image]) -> Vec<(&'a Image, &'a Image)> {
    let mut old: FxHashMap<_, &Image> = before.iter().map(|image| (key(image), image)).collect();
    let same: Vec<_> = after.iter().map(|image| old.remove(&key(image))).collect();
    let mut gone = before.iter().filter(|image| old.contains_key(&key(image)));
    let are_renamed = same.iter().filter(|was| was.is_none()).count() == old.len();
    let was = same.into_iter().map(|was| was.or_else(|| gone.next().filter(|_| are_renamed)));
    was.zip(after).map(|(was, now)| (was.unwrap_or(now), now)).collect()
}
