//! What choosing decided, and the story of how.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use crate::{Digest, Platform, Reference, ScanError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub verdict: Verdict,
    pub story: Story,
}

/// Only `Chosen` lets anything be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// What the pins should hold, which may be what they hold already.
    Chosen(Choice),
    /// The current tag outranks `best`, the best that the registry lists.
    WouldDowngrade {
        best: Arc<str>,
    },
    /// Every tag that could be taken is kept back; [`Story::kept_back`] says why.
    KeptBack,
    NoMatchingTag,
    ScanFailed(ScanError),
    /// There is nothing to follow: the current tag is no version, or there is none.
    NotAVersion,
}

impl Outcome {
    pub fn choice(&self) -> Option<&Choice> {
        match &self.verdict {
            Verdict::Chosen(choice) => Some(choice),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Choice {
    /// Empty only where a person asks for an image by its digest alone.
    pub tag: Arc<str>,
    /// There whenever the policy, a guard or the pins call for one.
    pub digest: Option<Digest>,
}

impl Choice {
    /// The image of this name, at this choice.
    pub fn of<'a>(&'a self, name: &'a str) -> Reference<'a> {
        let tag = Some(&*self.tag).filter(|tag| !tag.is_empty());
        Reference { name, tag, digest: self.digest.as_ref().map(Digest::as_str) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Story {
    /// How many tags the registry listed.
    pub seen: usize,
    /// How many tags each step dropped, in the order of the steps. None is zero.
    pub dropped: BTreeMap<Dropped, usize>,
    /// Tags that outrank the choice and were not taken, best first.
    pub kept_back: Vec<KeptBack>,
    /// The next few tags below the choice, best first.
    pub runners_up: Vec<Arc<str>>,
}

impl Story {
    /// How many tags passed every step.
    pub fn candidates(&self) -> usize {
        self.seen.saturating_sub(self.dropped.values().sum())
    }
}

/// `500 tags: 2 excluded, 490 outside the range, 8 left`
impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tag{}", self.seen, if self.seen == 1 { "" } else { "s" })?;
        if self.dropped.is_empty() {
            return Ok(());
        }
        f.write_str(": ")?;
        self.dropped.iter().try_for_each(|(why, count)| write!(f, "{count} {why}, "))?;
        write!(f, "{} left", self.candidates())
    }
}

/// Why a tag is no candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dropped {
    /// By an exclusion, or as a signature or other attachment.
    Excluded,
    Filtered,
    NoVersion,
    NoNumber,
    NoTime,
    OutOfRange,
    /// Its numbers are in the range, and the range names no pre-release that admits it.
    Prerelease,
    OtherShape,
    TooFar,
}

/// Words that follow a count.
impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Excluded => "excluded",
            Self::Filtered => "not matching the filter",
            Self::NoVersion => "not a version",
            Self::NoNumber => "not a number",
            Self::NoTime => "with no time",
            Self::OutOfRange => "outside the range",
            Self::Prerelease => "with a pre-release suffix",
            Self::OtherShape => "of another shape",
            Self::TooFar => "too far from the current version",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeptBack {
    pub tag: Arc<str>,
    pub why: Why,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Why {
    TooYoung {
        until: Timestamp,
    },
    /// The image has no time, or one that a reproducible build made up.
    AgeUnknown,
    LacksPlatform(Platform),
    Unsigned,
    /// The registry did not give what `guard`, named as in a rule, needs.
    Unchecked {
        guard: &'static str,
        error: ScanError,
    },
    /// Another image of the group cannot take this tag.
    Group {
        image: String,
    },
}

impl Why {
    /// Whether the guard could not be checked, so that nothing tells when the tag will pass.
    pub fn is_unchecked(&self) -> bool {
        matches!(self, Self::AgeUnknown | Self::Unchecked { .. })
    }
}

/// Words that follow "is kept back: ".
impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooYoung { until } => write!(f, "it is younger than minAge until {until:.0}"),
            Self::AgeUnknown => f.write_str("it has no real time, so minAge cannot be checked"),
            Self::LacksPlatform(platform) => write!(f, "it has no image for {platform}"),
            Self::Unsigned => f.write_str("it has no signature by the key"),
            Self::Unchecked { guard, error } => write!(f, "{guard} cannot be checked: {error}"),
            Self::Group { image } => write!(f, "it waits for {image}, which is in its group"),
        }
    }
}
