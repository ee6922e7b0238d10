//! A person's change stands. What counts as one is read from history, in one walk for all pins.

mod dropped;
mod places;
mod policy;
mod state;
mod trail;
mod variables;
mod walk;

use std::ops::ControlFlow;
use std::sync::Arc;

use repin_policy::{Choice, Facts, Need, Policy, Subject};
use repin_source::{File, Tree, TreePath};
use rustc_hash::FxHashMap;

use crate::draft::Step;
use crate::units::{Holder, Reading};
use crate::{Code, Finding, Plan, Severity, Survey};

/// The commits that led to the tree being planned.
pub trait History {
    /// Visits the commits that changed any of `paths`, newest first, until `visit` breaks off.
    /// Fails, with the reason, where history ends before its beginning.
    fn walk(
        &self,
        paths: &[TreePath],
        visit: &mut dyn FnMut(&Revision) -> ControlFlow<()>,
    ) -> Result<(), String>;

    /// A file as the newest commit has it.
    fn committed(&self, path: &TreePath) -> Option<Arc<File>>;

    /// A file of another checkout as it was at `time`, where its history tells.
    fn elsewhere(&self, file: &File, time: i64) -> Option<Arc<File>>;
}

/// One commit.
pub struct Revision<'a> {
    /// Its short id and its subject.
    pub name: String,
    /// In seconds since 1970.
    pub time: i64,
    /// Whether repin, Flux or Image Updater made it as an update.
    pub is_update: bool,
    pub paths: Vec<&'a TreePath>,
    /// Reads the file with this index in `paths` as it was before; `None` where it was not there.
    pub before: &'a dyn Fn(usize) -> Result<Option<Arc<File>>, String>,
    /// All files as they were before it.
    pub tree_before: &'a dyn Fn() -> Option<Tree>,
}

/// For a folder that is not in Git.
pub struct NoHistory;

impl History for NoHistory {
    fn walk(
        &self,
        _: &[TreePath],
        _: &mut dyn FnMut(&Revision) -> ControlFlow<()>,
    ) -> Result<(), String> {
        Ok(())
    }

    fn committed(&self, _: &TreePath) -> Option<Arc<File>> {
        None
    }

    fn elsewhere(&self, _: &File, _: i64) -> Option<Arc<File>> {
        None
    }
}

/// What pins held at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Version {
    tag: Option<String>,
    digest: Option<String>,
}

impl Version {
    fn is(&self, choice: &Choice) -> bool {
        let digests = self.digest.as_deref().zip(choice.digest.as_ref());
        self.tag.as_deref().map_or(digests.is_some(), |tag| *tag == *choice.tag)
            && digests.is_none_or(|(old, new)| old == new.as_str())
    }
}

enum Past {
    /// A person's commit changed it last. `replaced` is what such commits replaced since the last update.
    Changed {
        commit: String,
        replaced: Vec<Version>,
    },
    Unknown(String),
}

/// By unit and reading. A pin that an update wrote, or that stands as first written, has no entry.
pub(crate) struct Pasts(FxHashMap<(usize, usize), Past>);

impl Pasts {
    /// `plan` is what the steps come to if none is held.
    pub(crate) fn read(
        survey: &Survey,
        steps: &[Step],
        plan: &Plan,
        history: &dyn History,
    ) -> Self {
        let ruled = steps.iter().filter(|step| matches!(step.unit.holder, Holder::Deployed(_)));
        let units: Vec<usize> = ruled.map(|step| step.index).collect();
        let overrides =
            plan.overrides(survey).filter_map(|(wish, span)| Some((*units.get(wish)?, span)));
        Self(walk::pasts(survey, steps, &overrides.collect(), history))
    }

    /// The finding that keeps a unit where it is, if there is one.
    pub(crate) fn hold(&self, step: &Step, facts: &Facts) -> Result<Option<Finding>, Vec<Need>> {
        for (index, (reading, (choice, _))) in
            step.unit.readings.iter().zip(&step.choices).enumerate()
        {
            if let Some(past) = self.0.get(&(step.index, index))
                && let Some(held) = hold(past, &step.owner.policy.policy, reading, choice, facts)?
            {
                return Ok(Some(held));
            }
        }
        Ok(None)
    }
}

fn hold(
    past: &Past,
    policy: &Policy,
    reading: &Reading,
    choice: &Choice,
    facts: &Facts,
) -> Result<Option<Finding>, Vec<Need>> {
    let subject = &policy.subject;
    let current = reading.tag.as_deref().or(reading.digest.as_deref()).unwrap_or_default();
    if let Some(tag) = &reading.tag {
        let Some(tags) = facts.tags(subject) else { return Err(vec![Need::Tags(subject.clone())]) };
        if !reading.is_of(policy) || tags.as_ref().is_ok_and(|tags| !tags.contains(tag)) {
            return Ok(None);
        }
    }
    let held = |message: String, help: String| Code::Held.at(reading.at.clone(), message, help);
    let (commit, replaced) = match past {
        Past::Changed { commit, replaced } => (commit, replaced),
        Past::Unknown(why) => {
            let message = format!("{current} stays, since it may be a person's revert: {why}");
            return Ok(Some(
                held(
                    message,
                    "check out the whole history (`fetch-depth: 0`), or pass --force".into(),
                )
                .with_severity(Severity::Warning),
            ));
        }
    };
    // Whoever gave the same tag its first digest took nothing back.
    let mut taken_back =
        replaced.iter().filter(|old| old.digest.is_some() || old.tag != reading.tag);
    if taken_back.any(|version| version.is(choice)) {
        let taken = if *choice.tag == *current { "its new digest" } else { &choice.tag };
        let message = format!("{current} stays: a person took {taken} back, last in {commit}");
        return Ok(Some(held(
            message,
            "the next tag ends this, and so does an edit of the policy, or --force".into(),
        )));
    }
    if reading.tag.is_none() || policy.fits(current) {
        return Ok(None);
    }

    let stays = format!("{current} stays: a person put it here in {commit}");
    Ok(match is_newer(&choice.tag, current, subject, facts)? {
        Some(true) => None,
        Some(false) => Some(held(
            format!("{stays}, and {} is no newer", choice.tag),
            "a newer tag that fits the policy ends this, and so does --force".into(),
        )),
        None => Some(
            held(
                format!("{stays}, and the registry does not tell whether {} is newer", choice.tag),
                "pass --force to take it, or build images with a real creation time".into(),
            )
            .with_severity(Severity::Warning),
        ),
    })
}

/// Whether the registry shows `tag` to be newer than `other`; `None` where it does not tell.
pub(crate) fn is_newer(
    tag: &str,
    other: &str,
    subject: &Subject,
    facts: &Facts,
) -> Result<Option<bool>, Vec<Need>> {
    match [tag, other]
        .map(|tag| facts.time(subject, tag).ok_or_else(|| Need::Time(subject.clone(), tag.into())))
    {
        [Ok(ours), Ok(theirs)] => {
            let [ours, theirs] = [ours, theirs]
                .map(|time| time.clone().ok().flatten().filter(|time| time.is_real()));
            Ok(ours.zip(theirs).map(|(ours, theirs)| ours.at > theirs.at))
        }
        lacking => Err(lacking.into_iter().filter_map(Result::err).collect()),
    }
}
