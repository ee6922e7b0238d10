//! One value's way back through history.

use std::cell::OnceCell;
use std::rc::Rc;

use repin_policy::Reference;
use repin_source::{Span, TreePath};
use rustc_hash::FxHashMap;

use super::Version;
use super::state::{Difference, Moment, State, States};
use super::variables::by_default;
use crate::Named;
use crate::markers::{Part, value_of};
use crate::units::{Reading, whole_digest};

/// Where a value may stand. The address of a span is looked up when it is first needed.
pub(super) enum Place {
    At(Span, OnceCell<String>),
    Address(TreePath, String),
    /// Where the plan adds an override, in the edited file. One that was removed stood there too.
    Added(Span, Rc<State>),
}

impl Place {
    pub fn at(span: &Span) -> Self {
        Self::At(span.clone(), OnceCell::new())
    }

    /// Whether a value stands here today.
    pub fn is_taken(&self) -> bool {
        matches!(self, Self::At(..))
    }

    pub fn path(&self) -> &TreePath {
        match self {
            Self::At(span, _) | Self::Added(span, _) => span.path(),
            Self::Address(path, _) => path,
        }
    }

    /// Where an override that is not there now would have its digest.
    pub fn digest_beside(&self) -> Option<Self> {
        let address = match self {
            Self::At(..) => return None,
            Self::Address(_, address) => address,
            Self::Added(span, edited) => edited.addresses().find(span).unwrap_or_default(),
        };
        let (key, end) = address.split_at(address.trim_suffix("].value").len());
        let holder = key.strip_suffix("newtag").or(key.strip_suffix("tag"));
        Some(Self::Address(self.path().clone(), format!("{}digest{end}", holder?)))
    }

    pub fn address(&self, now: &States) -> &str {
        match self {
            Self::At(span, address) => address.get_or_init(|| {
                now.get(span.path())
                    .and_then(|state| state.addresses().find(span))
                    .unwrap_or_default()
                    .to_owned()
            }),
            Self::Address(_, address) => address,
            Self::Added(span, edited) => edited.addresses().find(span).unwrap_or_default(),
        }
    }
}

pub(super) struct Changed {
    pub commit: String,
    /// Counted from the newest commit of the walk.
    pub number: usize,
    pub time: i64,
}

/// One reading's way back through history.
pub(super) struct Trail<'a> {
    pub key: (usize, usize),
    pub reading: &'a Reading,
    /// The first of these that has a value decides the tag.
    pub tags: Vec<Place>,
    pub digest: Option<Place>,
    /// Where a digest would win over that one, and over one that stands with the tag.
    pub digest_overrides: Vec<Place>,
    /// The image's name, where a rule is for it and nothing overrides it now.
    pub plain_image: Option<String>,
    /// The files that make its deployment. A commit that adds one writes the value for the first time.
    pub roots: Vec<TreePath>,
    /// Where the policy is written.
    pub policy: Vec<Place>,
    pub named: &'a Named,
    /// Whether its tag is one that another branch's policy chooses. Then a merge brought it here,
    /// even one that was fast-forwarded or squashed and shows only that branch's update.
    pub is_promoted: bool,
    /// A person's last change, with all that such changes replaced.
    pub changed: Option<Changed>,
    pub replaced: Vec<Version>,
    /// The addresses that were other ones at this point of the walk.
    pub former: Renames,
    pub is_open: bool,
}

pub(super) type Renames = FxHashMap<String, String>;

impl Trail<'_> {
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.tags.iter().chain(&self.digest).chain(&self.digest_overrides)
    }

    /// Gives each override that may have been removed its digest. A place that has a value today is
    /// no such override: the pin has won over it, or is that value.
    pub fn settle_overrides(&mut self, now: &States) {
        let is_empty = |place: &Place| {
            let Place::Address(path, address) = place else { return true };
            now.get(path).is_none_or(|state| state.addresses().get(address).is_none())
        };
        let Some(own) = self.tags.iter().position(Place::is_taken) else { return };
        let mut overrides: Vec<Place> = self.tags.drain(..own).collect();
        let digests = overrides.iter().filter_map(Place::digest_beside).filter(is_empty);
        self.digest_overrides.extend(digests);
        overrides.retain(is_empty);
        self.tags.splice(0..0, overrides);
    }

    /// `None` where the pin is not there.
    pub fn version(&self, now: &States, then: Moment, renames: &Renames) -> Option<Version> {
        let value = |place: &Place| {
            let state = then(place.path());
            let is_as_now = now.get(place.path()).is_some_and(|now| Rc::ptr_eq(now, &state));
            if state.file.is_none() || (is_as_now && matches!(place, Place::Added(..))) {
                return None;
            }
            let address = place.address(now);
            let address = renames.get(address).map_or(address, String::as_str);
            by_default(value_of(state.addresses().get(address)?)).filter(|value| !value.is_empty())
        };
        let digest_at = |place| Some(whole_digest(value(place)?.rsplit('@').next()?));
        let overriding = self.digest_overrides.iter().find_map(digest_at);
        let digest = self.digest.as_ref().and_then(digest_at);
        if self.tags.is_empty() {
            return digest.map(|digest| Version { tag: None, digest: Some(digest) });
        }
        let text = self.tags.iter().find_map(value)?;
        if Part::Digest.is_sound(&text) {
            return Some(Version { tag: None, digest: overriding.or(Some(text)) });
        }
        let reference = Reference::split(&text);
        Some(Version {
            tag: Some(reference.tag.unwrap_or(reference.name).to_owned()),
            digest: overriding.or(reference.digest.map(Into::into)).or(digest),
        })
    }

    /// Goes after each value whose container, object or list item had another name at `earlier`.
    pub fn follow_renames(&mut self, now: &States, later: Moment, earlier: Moment) {
        for place in self.tags.iter().chain(&self.digest) {
            let (later, earlier) = (later(place.path()), earlier(place.path()));
            if matches!(place, Place::At(..)) && !Rc::ptr_eq(&later, &earlier) {
                let own = place.address(now);
                let address = self.former.get(own).map_or(own, String::as_str);
                if let Some(former) = earlier.addresses().renamed(later.addresses(), address) {
                    self.former.insert(own.to_owned(), former.to_owned());
                }
            }
        }
    }

    /// Whether the commit surely left the value alone, which spares parsing most versions of a file.
    pub fn is_untouched(&self, differences: &FxHashMap<&TreePath, Option<Difference>>) -> bool {
        let is_simple = self.changed.is_none() && self.tags.len() <= 1;
        is_simple
            && self.places().all(|place| match (place, differences.get(place.path())) {
                (Place::At(span, _), Some(Some(difference))) => difference.keeps(span.as_str()),
                (_, difference) => difference.is_none(),
            })
    }
}
