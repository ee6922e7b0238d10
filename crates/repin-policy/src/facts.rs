//! What choosing asks of registries, and their answers.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::{Digest, ImageName, Platform, TagList};

/// How a registry is asked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Access {
    /// Whether plain HTTP may be used.
    pub insecure: bool,
    /// The name of a set of credentials, which only the caller can resolve; `None` is the ambient one.
    pub login: Option<Arc<str>>,
}

/// The key of every fact. It holds the access, so what one login learns never answers another.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Subject {
    pub image: ImageName,
    pub access: Access,
}

impl From<ImageName> for Subject {
    fn from(image: ImageName) -> Self {
        Self { image, access: Access::default() }
    }
}

/// A question for a registry. The strings are tags, but for `Signature`'s: a public key in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Need {
    Tags(Subject),
    Digest(Subject, Arc<str>),
    Time(Subject, Arc<str>),
    Platforms(Subject, Arc<str>),
    Signature(Subject, Digest, Arc<str>),
}

impl Need {
    pub fn subject(&self) -> &Subject {
        match self {
            Self::Tags(subject)
            | Self::Digest(subject, _)
            | Self::Time(subject, _)
            | Self::Platforms(subject, _)
            | Self::Signature(subject, ..) => subject,
        }
    }

    /// The same question about another subject.
    pub fn about(mut self, other: Subject) -> Self {
        let (Self::Tags(subject)
        | Self::Digest(subject, _)
        | Self::Time(subject, _)
        | Self::Platforms(subject, _)
        | Self::Signature(subject, ..)) = &mut self;
        *subject = other;
        self
    }

    /// The fact that this could not be learnt.
    pub fn failed(self, error: ScanError) -> Fact {
        match self {
            Self::Tags(subject) => Fact::Tags(subject, Err(error)),
            Self::Digest(subject, tag) => Fact::Digest(subject, tag, Err(error)),
            Self::Time(subject, tag) => Fact::Time(subject, tag, Err(error)),
            Self::Platforms(subject, tag) => Fact::Platforms(subject, tag, Err(error)),
            Self::Signature(subject, digest, key) => {
                Fact::Signature(subject, digest, key, Err(error))
            }
        }
    }
}

pub type Answer<T> = Result<T, ScanError>;

/// A [`Need`] with its answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    Tags(Subject, Answer<TagList>),
    Digest(Subject, Arc<str>, Answer<Digest>),
    /// `None` where neither the registry nor the image gives a time.
    Time(Subject, Arc<str>, Answer<Option<Time>>),
    Platforms(Subject, Arc<str>, Answer<Vec<Platform>>),
    /// Whether the key signed that digest.
    Signature(Subject, Digest, Arc<str>, Answer<bool>),
}

impl Fact {
    /// The same answer, for another subject.
    pub fn about(mut self, other: Subject) -> Self {
        let (Self::Tags(subject, _)
        | Self::Digest(subject, ..)
        | Self::Time(subject, ..)
        | Self::Platforms(subject, ..)
        | Self::Signature(subject, ..)) = &mut self;
        *subject = other;
        self
    }

    pub fn error(&self) -> Option<&ScanError> {
        match self {
            Self::Tags(_, answer) => answer.as_ref().err(),
            Self::Digest(.., answer) => answer.as_ref().err(),
            Self::Time(.., answer) => answer.as_ref().err(),
            Self::Platforms(.., answer) => answer.as_ref().err(),
            Self::Signature(.., answer) => answer.as_ref().err(),
        }
    }
}

/// When an image came to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Time {
    pub at: Timestamp,
    pub kind: TimeKind,
}

impl Time {
    /// Reproducible builds claim a fixed day such as 1970 or 1980, before any container image.
    pub fn is_real(&self) -> bool {
        const START_OF_2013: i64 = 1_356_998_400;
        self.at.as_second() >= START_OF_2013
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimeKind {
    /// The registry's own record of the push.
    Pushed,
    /// What the image says of itself.
    Built,
}

/// Why a registry gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub struct ScanError {
    pub kind: ScanErrorKind,
    pub message: Arc<str>,
    pub help: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScanErrorKind {
    /// Waiting may help: an outage, a time-out, a rate limit.
    Temporary,
    NotFound,
    Denied,
    Other,
}

impl ScanError {
    pub fn new(kind: ScanErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into(), help: None }
    }

    pub fn with_help(self, help: impl fmt::Display) -> Self {
        Self { help: Some(help.to_string().into()), ..self }
    }
}

/// The answers so far. A getter gives `None` for what has not been asked yet.
#[derive(Clone, Debug, Default)]
pub struct Facts(pub(crate) FxHashMap<Subject, Known>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Known {
    pub tags: Option<Answer<TagList>>,
    pub digests: FxHashMap<Arc<str>, Answer<Digest>>,
    pub times: FxHashMap<Arc<str>, Answer<Option<Time>>>,
    pub platforms: FxHashMap<Arc<str>, Answer<Vec<Platform>>>,
    pub signatures: FxHashMap<Digest, FxHashMap<Arc<str>, Answer<bool>>>,
}

impl Facts {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a fact, in the place of an earlier answer to the same need.
    pub fn insert(&mut self, fact: Fact) {
        match fact {
            Fact::Tags(subject, answer) => self.of(subject).tags = Some(answer),
            Fact::Digest(subject, tag, answer) => _ = self.of(subject).digests.insert(tag, answer),
            Fact::Time(subject, tag, answer) => _ = self.of(subject).times.insert(tag, answer),
            Fact::Platforms(subject, tag, answer) => {
                self.of(subject).platforms.insert(tag, answer);
            }
            Fact::Signature(subject, digest, key, answer) => {
                self.of(subject).signatures.entry(digest).or_default().insert(key, answer);
            }
        }
    }

    fn of(&mut self, subject: Subject) -> &mut Known {
        self.0.entry(subject).or_default()
    }

    pub fn has(&self, need: &Need) -> bool {
        match need {
            Need::Tags(subject) => self.tags(subject).is_some(),
            Need::Digest(subject, tag) => self.digest(subject, tag).is_some(),
            Need::Time(subject, tag) => self.time(subject, tag).is_some(),
            Need::Platforms(subject, tag) => self.platforms(subject, tag).is_some(),
            Need::Signature(subject, digest, key) => self.signature(subject, digest, key).is_some(),
        }
    }

    /// Drops all that is known of a subject, so that it is asked again.
    pub fn forget(&mut self, subject: &Subject) {
        self.0.remove(subject);
    }

    /// Each subject of which anything is known, in no order.
    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.0.keys()
    }

    pub fn tags(&self, subject: &Subject) -> Option<&Answer<TagList>> {
        self.0.get(subject)?.tags.as_ref()
    }

    pub fn digest(&self, subject: &Subject, tag: &str) -> Option<&Answer<Digest>> {
        self.0.get(subject)?.digests.get(tag)
    }

    pub fn time(&self, subject: &Subject, tag: &str) -> Option<&Answer<Option<Time>>> {
        self.0.get(subject)?.times.get(tag)
    }

    pub fn platforms(&self, subject: &Subject, tag: &str) -> Option<&Answer<Vec<Platform>>> {
        self.0.get(subject)?.platforms.get(tag)
    }

    pub fn signature(&self, subject: &Subject, of: &Digest, key: &str) -> Option<&Answer<bool>> {
        self.0.get(subject)?.signatures.get(of)?.get(key)
    }
}

impl Extend<Fact> for Facts {
    fn extend<I: IntoIterator<Item = Fact>>(&mut self, facts: I) {
        facts.into_iter().for_each(|fact| self.insert(fact));
    }
}

impl FromIterator<Fact> for Facts {
    fn from_iter<I: IntoIterator<Item = Fact>>(facts: I) -> Self {
        let mut all = Self::new();
        all.extend(facts);
        all
    }
}
