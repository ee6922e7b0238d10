//! Follows each pin's value back through the commits.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use repin_kustomize::FILE_NAMES;
use repin_source::{Span, TreePath};
use rustc_hash::{FxHashMap, FxHashSet};

use super::places::trails;
use super::state::{Difference, State, States};
use super::trail::{Changed, Place, Renames, Trail};
use super::{History, Past, Revision, Version, dropped, policy};
use crate::Survey;
use crate::draft::Step;
use crate::markers::Part;

struct Walk<'a> {
    trails: Vec<Trail<'a>>,
    by_path: FxHashMap<TreePath, Vec<usize>>,
    open: usize,
    now: States,
    /// The files as they were before the last commit seen.
    then: States,
    /// For files that hold policies: each commit's number, with the file as it was before.
    policy_versions: FxHashMap<TreePath, Vec<(usize, Rc<State>)>>,
    number: usize,
}

pub(super) fn pasts(
    survey: &Survey,
    steps: &[Step],
    overrides: &FxHashMap<usize, Span>,
    history: &dyn History,
) -> FxHashMap<(usize, usize), Past> {
    let mut trails: Vec<Trail> = steps.iter().flat_map(|step| trails(survey, step)).collect();
    let mut edited = States::default();
    for trail in &mut trails {
        if let Some(span) = overrides.get(&trail.key.0) {
            let file = || State::of(Some(Arc::clone(span.file())));
            let state = edited.entry(span.path().clone()).or_insert_with(file);
            let is_digest = Part::Digest.is_sound(span.as_str());
            let places = if is_digest { &mut trail.digest_overrides } else { &mut trail.tags };
            places.insert(0, Place::Added(span.clone(), Rc::clone(state)));
        }
    }
    trails.retain(|trail| trail.places().next().is_some());
    if trails.is_empty() {
        return FxHashMap::default();
    }
    let mut by_path: FxHashMap<TreePath, Vec<usize>> = FxHashMap::default();
    for (index, trail) in trails.iter().enumerate() {
        let paths: FxHashSet<&TreePath> =
            trail.places().map(Place::path).chain(&trail.roots).collect();
        paths.into_iter().for_each(|path| by_path.entry(path.clone()).or_default().push(index));
    }
    let policy_versions: FxHashMap<_, _> = trails
        .iter()
        .flat_map(|trail| &trail.policy)
        .map(|place| (place.path().clone(), Vec::new()))
        .collect();
    let now: States = by_path
        .keys()
        .chain(policy_versions.keys())
        .map(|path| (path.clone(), State::of(survey.fleet.tree().read(path).ok())))
        .collect();
    let paths: Vec<TreePath> = now.keys().cloned().collect();
    trails.iter_mut().for_each(|trail| trail.settle_overrides(&now));

    let mut walk = Walk {
        open: trails.len(),
        trails,
        by_path,
        then: now.clone(),
        now,
        policy_versions,
        number: 0,
    };
    let mut failure = None;
    let walked = history.walk(&paths, &mut |revision| match walk.visit(revision) {
        Ok(()) if walk.open > 0 => ControlFlow::Continue(()),
        result => {
            failure = result.err();
            ControlFlow::Break(())
        }
    });
    walk.finish(history, walked.err().or(failure).as_deref())
}

impl Walk<'_> {
    fn visit(&mut self, revision: &Revision) -> Result<(), String> {
        self.number += 1;
        let (mut before, mut touched) = (States::default(), FxHashSet::<usize>::default());
        for (index, &path) in revision.paths.iter().enumerate() {
            let mut open = self
                .by_path
                .get(path)
                .into_iter()
                .flatten()
                .filter(|&&trail| self.trails[trail].is_open)
                .peekable();
            if open.peek().is_some() || self.policy_versions.contains_key(path) {
                touched.extend(open);
                let state = State::of((revision.before)(index)?);
                self.policy_versions
                    .get_mut(path)
                    .into_iter()
                    .for_each(|versions| versions.push((self.number, Rc::clone(&state))));
                before.insert(path.clone(), state);
            }
        }

        let after = |path: &TreePath| self.then.get(path).cloned().unwrap_or_default();
        let earlier = |path: &TreePath| before.get(path).cloned().unwrap_or_else(|| after(path));
        let differences = before.iter().filter_map(|(path, before)| {
            let values = self.by_path.get(path)?.len();
            let after = self.then.get(path).map_or("", |after| after.text());
            Some((path, Difference::of(after, before.text(), values)))
        });
        let differences = differences.collect();
        for index in touched {
            let trail: &mut Trail = &mut self.trails[index];
            let is_new = trail.places().all(|place| earlier(place.path()).file.is_none());
            if !is_new && trail.is_untouched(&differences) {
                continue;
            }
            let step = (!is_new).then(|| {
                // The commits that were passed over may have renamed something too.
                let now = |path: &TreePath| self.now.get(path).cloned().unwrap_or_default();
                trail.follow_renames(&self.now, &now, &after);
                let new = trail.version(&self.now, &after, &trail.former);
                trail.follow_renames(&self.now, &after, &earlier);
                (trail.version(&self.now, &earlier, &trail.former), new)
            });
            let (mut old, new) = step.unwrap_or_default();
            if let Some(image) =
                trail.plain_image.as_ref().filter(|_| !revision.is_update && old == new)
            {
                let layers = before.iter().filter(|(path, _)| {
                    FILE_NAMES.contains(&path.name())
                        && trail.places().any(|place| place.path() == *path)
                });
                let mut lost = layers.flat_map(|(path, earlier)| {
                    dropped::versions(image, (earlier, &after(path)), revision.tree_before)
                });
                old = lost.next().or(old);
            }
            let is_added = |root| earlier(root).file.is_none() && after(root).file.is_some();
            let is_first = trail.roots.iter().any(is_added);
            match old {
                Some(old) if Some(&old) == new.as_ref() => {}
                Some(old)
                    if !is_first
                        && (!revision.is_update
                            || (trail.is_promoted && trail.changed.is_none())) =>
                {
                    trail.changed.get_or_insert_with(|| Changed {
                        commit: revision.name.clone(),
                        number: self.number,
                        time: revision.time,
                    });
                    trail.replaced.push(old);
                }
                _ => {
                    trail.is_open = false;
                    self.open -= 1;
                }
            }
        }
        self.then.extend(before);
        Ok(())
    }

    fn finish(
        self,
        history: &dyn History,
        failure: Option<&str>,
    ) -> FxHashMap<(usize, usize), Past> {
        let committed = std::cell::RefCell::new(States::default());
        let committed = |path: &TreePath| {
            Rc::clone(
                committed
                    .borrow_mut()
                    .entry(path.clone())
                    .or_insert_with(|| State::of(history.committed(path))),
            )
        };
        let now = |path: &TreePath| self.now.get(path).cloned().unwrap_or_default();
        let past = |trail: &Trail| {
            let Some(Changed { commit, number, time }) = &trail.changed else {
                return failure.filter(|_| trail.is_open).map(|why| Past::Unknown(why.to_owned()));
            };
            let current = trail.version(&self.now, &now, &Renames::default())?;
            let is_edited = |place: &Place| {
                let versions = self.policy_versions.get(place.path()).into_iter().flatten();
                let later =
                    versions.filter(|(at, _)| at < number).map(|(_, state)| Rc::clone(state));
                let (address, now) = (place.address(&self.now), now(place.path()));
                (later.chain([committed(place.path())])).any(|then| {
                    policy::differs(trail.named, address, now.addresses(), then.addresses())
                })
            };
            // What is not committed yet is nobody's change.
            if trail.version(&self.now, &committed, &Renames::default()).as_ref() != Some(&current)
                || trail.policy.iter().any(is_edited)
                || policy::is_edited_elsewhere(trail.named, *time, history)
            {
                return None;
            }
            // The pin may hold only a part of the tag, as in `v${version}`.
            let whole = |part: &String| {
                trail
                    .reading
                    .tag
                    .as_ref()
                    .zip(current.tag.as_ref())
                    .map_or(part.clone(), |(tag, now)| tag.replacen(now, part, 1))
            };
            let replaced = trail.replaced.iter().map(|old| Version {
                tag: old.tag.as_ref().map(whole),
                digest: old.digest.clone(),
            });
            Some(Past::Changed { commit: commit.clone(), replaced: replaced.collect() })
        };
        self.trails.iter().filter_map(|trail| Some((trail.key, past(trail)?))).collect()
    }
}
