//! The plan: changes with their effects, and findings.

use std::collections::BTreeSet;
use std::sync::Arc;

use repin_policy::{Choice, Story};
use repin_source::{Edit, Span, TreePath};
use serde::Serialize;

use crate::markers::{Marked, Part, Written};
use crate::objects::{Automation, Named};
use crate::place::{Move, Wish};
use crate::{Finding, Place, Severity, Survey};

#[derive(Clone, Default, Serialize)]
pub struct Plan {
    /// In order of place.
    pub changes: Vec<Change>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// How many images were looked at.
    #[serde(skip)]
    pub considered: usize,
    /// The images whose registry did not give all that a choice needs.
    #[serde(skip)]
    pub undecided: Vec<String>,
    /// The files with a pin on which nothing could be decided for another reason.
    #[serde(skip)]
    pub unserved: BTreeSet<TreePath>,
    /// Each image with each tag that it has, or that its policy chose.
    #[serde(skip)]
    pub tags: BTreeSet<(String, Arc<str>)>,
    /// How many findings were silenced.
    pub silenced: usize,
    /// The files with all the changes made, parsed and rendered again.
    #[serde(skip)]
    pub edits: Vec<Edit>,
    #[serde(skip)]
    pub(crate) moves: Vec<Move>,
    #[serde(skip)]
    pub(crate) wishes: Vec<Wish>,
    /// The moves that add an override.
    #[serde(skip)]
    pub(crate) overriding: Vec<Move>,
}

/// One image's step to a tag. Its changes are written together or not at all.
#[derive(Debug)]
pub struct Update {
    /// As the policy or the repository spells it.
    pub image: String,
    pub from: Option<String>,
    pub to: Choice,
    /// `None` for `set` and `promote`.
    pub policy: Option<Arc<Named>>,
    pub story: Story,
    pub automation: Option<Arc<Automation>>,
    /// The ids of the deployments that it is known to reach.
    pub deployments: Vec<String>,
    /// Updates with the same number must be delivered together.
    pub group: Option<usize>,
}

/// One pin's old and new text.
#[derive(Clone, Debug)]
pub struct Change {
    pub update: Arc<Update>,
    /// The old text's bytes, or the place where an override is added.
    pub span: Span,
    pub part: Part,
    pub old: String,
    pub new: String,
    /// Whether it adds an override, which leaves `old` standing and hides it.
    pub is_override: bool,
    pub proof: Proof,
    /// Why it is not verified, or where its proof ends.
    pub reason: Option<String>,
    pub effects: Vec<Effect>,
    /// The marker's value, and the document that it stands in.
    pub(crate) setter: String,
    pub(crate) object: Arc<Written>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    Verified,
    NoEffect,
    Unverified,
}

impl std::fmt::Display for Proof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A field of a rendered object that a change alters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Effect {
    pub deployment: String,
    pub object: String,
    pub field: String,
    pub old: String,
    pub new: String,
}

impl Change {
    /// A change that is not proven yet.
    pub(crate) fn new(update: &Arc<Update>, span: &Span, part: Part, new: String) -> Self {
        Self {
            update: Arc::clone(update),
            span: span.clone(),
            part,
            old: span.as_str().to_owned(),
            new,
            is_override: false,
            proof: Proof::Unverified,
            reason: None,
            effects: Vec::new(),
            setter: update.policy.as_ref().map_or_default(|policy| policy.name.clone()),
            object: Arc::default(),
        }
    }

    pub(crate) fn of_marker(update: &Arc<Update>, marked: &Marked, new: String) -> Self {
        let change = Self::new(update, &marked.value, marked.marker.part, new);
        Self { setter: marked.marker.to_string(), object: Arc::clone(&marked.object), ..change }
    }
}

impl Serialize for Change {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            place: Place,
            policy: Option<&'a str>,
            image: &'a str,
            part: Part,
            old: &'a str,
            new: &'a str,
            #[serde(rename = "override")]
            is_override: bool,
            proof: Proof,
            #[serde(skip_serializing_if = "Option::is_none")]
            reason: Option<&'a str>,
            effects: &'a [Effect],
        }
        let Self { update, span, part, old, new, is_override, proof, reason, effects, .. } = self;
        let policy = update.policy.as_ref().map(|policy| policy.name.as_str());
        let (part, is_override, proof, reason) = (*part, *is_override, *proof, reason.as_deref());
        Json {
            place: Place::of(span),
            policy,
            image: &update.image,
            part,
            old,
            new,
            is_override,
            proof,
            reason,
            effects,
        }
        .serialize(serializer)
    }
}

impl Plan {
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    /// The changes, gathered by image and new tag, in order of image.
    pub fn by_image(&self) -> Vec<Vec<&Change>> {
        fn key<'a>(change: &&'a Change) -> impl Ord + use<'a> {
            let Update { image, from, to, .. } = &*change.update;
            (image, &to.tag, from)
        }
        let mut changes: Vec<&Change> = self.changes.iter().collect();
        changes.sort_by_key(key);
        changes.chunk_by(|a, b| key(a) == key(b)).map(<[_]>::to_vec).collect()
    }

    /// Every update, some more than once. Several can share one change, which names only the first.
    pub fn updates(&self) -> impl Iterator<Item = &Update> {
        let changed = self.changes.iter().map(|change| &*change.update);
        changed.chain(self.wishes.iter().map(|wish| &*wish.update))
    }

    /// The plan for some of the updates, proven again without the others. It has only its own findings.
    pub fn only(&self, survey: &Survey, keep: impl Fn(&Update) -> bool) -> Self {
        if self.updates().all(&keep) {
            return Self { findings: Vec::new(), ..self.clone() };
        }
        let moves = self
            .moves
            .iter()
            .filter(|one| one.changes.iter().all(|change| keep(&change.update)))
            .cloned()
            .collect();
        let wishes = self.wishes.iter().filter(|wish| keep(&wish.update)).cloned().collect();
        Self { considered: self.considered, ..crate::place::settle(survey, moves, wishes) }
    }

    /// Adds findings, and leaves out those that are silenced.
    pub(crate) fn reporting(mut self, survey: &Survey, findings: Vec<Finding>) -> Self {
        self.findings.extend(findings);
        let sifted = survey.silence.sift(self.findings);
        Self { findings: sifted.findings, silenced: sifted.silenced, ..self }
    }
}
