//! A policy: an image repository, and the way to choose one of its tags.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use repin_gosyntax::{Glob, GlobError, Pattern, PatternError, Range, RangeError};
use repin_source::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::image::is_lower_hex;
use crate::rank::Ranking;
use crate::{ImageError, ImageName, Platform, Subject, compare_versions};

/// A policy that cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error(transparent)]
    Range(#[from] RangeError),
    #[error(transparent)]
    Pattern(#[from] PatternError),
    #[error(transparent)]
    Glob(#[from] GlobError),
    #[error("`{text}` still holds the variable `{variable}`")]
    Variable { text: String, variable: String },
    #[error("`extract` names the group `{group}`, which the pattern lacks")]
    MissingGroup { group: String, groups: Vec<String> },
}

impl PolicyError {
    /// The way out, where the message does not hold it.
    pub fn help(&self) -> Option<String> {
        Some(match self {
            Self::Image(_) | Self::Glob(_) => return None,
            Self::Range(_) => "write a range such as `1.x`, `~1.2.3` or `>=1.2.0 <2.0.0`".into(),
            Self::Pattern(_) => r"patterns are Go regular expressions, such as `^main-\d+$`".into(),
            Self::Variable { .. } => "define it in `postBuild` of the Kustomization that applies \
                                      this, or write the value"
                .into(),
            Self::MissingGroup { group, groups } => {
                match groups.iter().find(|g| group.starts_with(*g)) {
                    Some(meant) => format!("write `${{{meant}}}`, so that the name ends there"),
                    None if groups.is_empty() => {
                        format!("mark a part of the pattern: `(?P<{group}>…)`")
                    }
                    None => format!("its groups are: {}", groups.join(", ")),
                }
            }
        })
    }
}

impl From<PolicyError> for Diagnostic {
    fn from(error: PolicyError) -> Self {
        let mut diagnostic = Self::new(&error);
        diagnostic.help = error.help();
        diagnostic
    }
}

/// Refuses a `${name}` that nothing replaced. As a pattern it would compile, and never match.
fn substituted(text: &str) -> Result<&str, PolicyError> {
    let mut starts = text.match_indices("${").filter(|(at, _)| !text[..*at].ends_with('\\'));
    match starts.next().and_then(|(at, _)| text[at..].split_inclusive('}').next()) {
        Some(variable) => {
            Err(PolicyError::Variable { text: text.into(), variable: variable.into() })
        }
        None => Ok(text),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    pub subject: Subject,
    /// The image as the user typed it, which is how it is written into pins.
    pub name: String,
    pub order: Order,
    pub filter: Option<Filter>,
    pub exclusions: Vec<Exclusion>,
    pub digest: DigestRule,
    pub guards: Guards,
    /// `--force`: choose the best tag even where the current one outranks it.
    pub may_downgrade: bool,
}

impl Policy {
    /// A policy with no filter, exclusion or guard, and the ambient login.
    pub fn new(name: &str, order: Order) -> Result<Self, PolicyError> {
        Ok(Self {
            subject: ImageName::parse(substituted(name)?)?.into(),
            name: name.to_owned(),
            order,
            filter: None,
            exclusions: Vec::new(),
            digest: DigestRule::default(),
            guards: Guards::default(),
            may_downgrade: false,
        })
    }

    /// Whether the tag could be chosen, going by its text alone. Under `follow` any version fits.
    pub fn fits(&self, tag: &str) -> bool {
        let Some(key) = self.key(tag) else { return false };
        match &self.order {
            Order::Newest => true,
            Order::Same(only) => only.as_deref().is_none_or(|only| only == tag),
            order => Ranking::new(order).rank(&key).is_ok(),
        }
    }

    /// How `a` ranks against `b`, where both fit and their text tells. `Greater` is better.
    pub fn compare(&self, a: &str, b: &str) -> Option<Ordering> {
        let (a, b) = (self.key(a)?, self.key(b)?);
        match &self.order {
            Order::Newest | Order::Same(_) => None,
            Order::Follow(_) => compare_versions(&a, &b),
            order => {
                let ranking = Ranking::new(order);
                Some(ranking.compare(&ranking.rank(&a).ok()?, &ranking.rank(&b).ok()?))
            }
        }
    }

    pub(crate) fn excludes(&self, tag: &str) -> bool {
        is_attachment(tag) || self.exclusions.iter().any(|exclusion| exclusion.matches(tag))
    }

    /// The text by which a tag is ranked, unless it is excluded or filtered out.
    pub(crate) fn key(&self, tag: &str) -> Option<String> {
        match &self.filter {
            _ if self.excludes(tag) => None,
            Some(Filter { pattern, extract: Some(template) }) => pattern.expand(tag, template),
            Some(Filter { pattern, extract: None }) if !pattern.is_match(tag) => None,
            _ => Some(tag.to_owned()),
        }
    }
}

/// Whether the tag holds another image's signature, attestation, SBOM or list of referrers.
fn is_attachment(tag: &str) -> bool {
    let Some(rest) = tag.strip_prefix("sha256-").or_else(|| tag.strip_prefix("sha512-")) else {
        return false;
    };
    match rest.split_once('.') {
        Some((_, "sig" | "att" | "sbom")) => true,
        split => {
            let hex = split.map_or(rest, |(hex, _)| hex);
            hex.len() == 64 && is_lower_hex(hex)
        }
    }
}

/// What makes one tag better than another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The highest version in the range. As in Flux, a version needs two dots.
    Semver(Range),
    /// The same as Argo CD Image Updater has it, where `1` and `1.2` are versions too.
    LenientSemver(Range),
    Alphabetical(Direction),
    Numerical(Direction),
    /// The highest version in the current tag's shape, by a jump of at most this size.
    Follow(Level),
    /// The one with the latest time.
    Newest,
    /// This tag, or else the current one, with the digest that it has now.
    Same(Option<Arc<str>>),
}

impl Order {
    pub fn semver(range: &str) -> Result<Self, PolicyError> {
        Ok(Self::Semver(Range::new(substituted(range)?)?))
    }

    /// An empty range is `*`.
    pub fn lenient_semver(range: &str) -> Result<Self, PolicyError> {
        let range = if range.trim().is_empty() { "*" } else { substituted(range)? };
        Ok(Self::LenientSemver(Range::new(range)?))
    }
}

/// In the words of a rule: `semver 1.x`, `follow minor`.
impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Semver(range) | Self::LenientSemver(range) => write!(f, "semver {range}"),
            Self::Alphabetical(direction) => write!(f, "alphabetical {direction}"),
            Self::Numerical(direction) => write!(f, "numerical {direction}"),
            Self::Follow(level) => write!(f, "follow {level}"),
            Self::Newest => f.write_str("newest"),
            Self::Same(None) => f.write_str("digest"),
            Self::Same(Some(tag)) => write!(f, "digest of {tag}"),
        }
    }
}

/// The last tag in this direction wins, so `Asc` chooses the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    #[serde(alias = "ASC")]
    Asc,
    #[serde(alias = "DESC")]
    Desc,
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The size of a jump between versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Patch,
    Minor,
    Major,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Keeps the tags that match, and ranks each by what `extract` makes of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Filter {
    pattern: Pattern,
    extract: Option<Arc<str>>,
}

impl Filter {
    /// With an empty `extract` a tag is ranked whole.
    pub fn new(pattern: Pattern, extract: &str) -> Result<Self, PolicyError> {
        substituted(pattern.as_str())?;
        if let Some(group) = pattern.missing_group(extract) {
            let groups = pattern.groups().collect();
            return Err(PolicyError::MissingGroup { group: group.to_owned(), groups });
        }
        Ok(Self { pattern, extract: (!extract.is_empty()).then(|| extract.into()) })
    }

    pub fn parse(pattern: &str, extract: &str) -> Result<Self, PolicyError> {
        Self::new(Pattern::new(substituted(pattern)?)?, extract)
    }

    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    pub fn extract(&self) -> Option<&str> {
        self.extract.as_deref()
    }
}

/// Tags that are never chosen, and never protected from a downgrade.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Exclusion {
    /// What ends in `.sig`: Flux's default, with no pattern to compile.
    DotSig,
    Pattern(Pattern),
    Glob(Glob),
}

impl Exclusion {
    /// An entry of Flux's `exclusionList`.
    pub fn pattern(pattern: &str) -> Result<Self, PolicyError> {
        Ok(match substituted(pattern)? {
            r"^.*\.sig$" => Self::DotSig,
            pattern => Self::Pattern(Pattern::new(pattern)?),
        })
    }

    /// An entry of Image Updater's `ignoreTags`.
    pub fn glob(glob: &str) -> Result<Self, PolicyError> {
        Ok(Self::Glob(Glob::new(substituted(glob)?)?))
    }

    pub fn matches(&self, tag: &str) -> bool {
        match self {
            Self::DotSig => tag.ends_with(".sig"),
            Self::Pattern(pattern) => pattern.is_match(tag),
            Self::Glob(glob) => glob.is_match(tag),
        }
    }
}

/// When a choice has a digest, in Flux's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DigestRule {
    /// Only where a pin or a guard needs one, and then it is looked up each time.
    #[default]
    Never,
    /// Always, and it changes only with its tag.
    IfNotPresent,
    /// Always, and it is looked up each time.
    Always,
}

/// What an image must show before it is chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Guards {
    pub min_age: Option<Duration>,
    pub platforms: Vec<Platform>,
    /// A cosign public key, in PEM.
    pub key: Option<Arc<str>>,
}

impl Guards {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
