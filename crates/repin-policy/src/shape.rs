//! Finds the version in a tag such as `v1.2.3`, `1.25-alpine` or `2026-01-05`, with no pattern.

use std::cmp::Ordering;

use crate::Level;
use crate::image::is_lower_hex;

const MAX_PARTS: usize = 6;
/// Git shortens a commit hash to no fewer characters than this.
const SHORT_HASH: usize = 7;
const SEPARATORS: [char; 3] = ['-', '_', '.'];
/// A number after one of these words counts something other than releases.
const NOT_RELEASES: [&str; 6] = ["commit", "git", "mr", "pr", "rev", "sha"];
/// In order of maturity.
const STAGES: [&str; 3] = ["alpha", "beta", "rc"];
/// Distributors count their rebuilds of one version after these.
const REVISIONS: [&str; 2] = ["-r", "-ls"];
const PLACEHOLDERS: [&str; 14] = [
    "changeme",
    "dev",
    "develop",
    "dummy",
    "edge",
    "latest",
    "main",
    "master",
    "none",
    "placeholder",
    "stable",
    "tag",
    "todo",
    "unknown",
];

/// How `a` ranks against `b`, if both are versions of one shape.
pub fn compare_versions(a: &str, b: &str) -> Option<Ordering> {
    let (a, b) = (Versioned::parse(a)?, Versioned::parse(b)?);
    (a.shape == b.shape).then(|| a.place.cmp(&b.place))
}

/// [`compare_versions`], and between shapes by the numbers that both have, where those differ:
/// `v1.2.0` comes before `1.3-alpine`.
pub fn compare_releases(a: &str, b: &str) -> Option<Ordering> {
    compare_versions(a, b).or_else(|| {
        let (a, b) = (Versioned::parse(a)?, Versioned::parse(b)?);
        let line =
            |of: &Versioned| (of.shape.prefix.trim_end_matches('v').to_owned(), of.shape.notation);
        // A lone number may count builds.
        let parts = Some(a.shape.parts.min(b.shape.parts)).filter(|&parts| parts > 1)?;
        let order = a.place.numbers[..parts].cmp(&b.place.numbers[..parts]);
        (line(&a) == line(&b) && order.is_ne()).then_some(order)
    })
}

/// The size of the jump between two tags, up or down, if both are versions and they differ.
pub fn jump(from: &str, to: &str) -> Option<Level> {
    let (from, to) = (Versioned::parse(from)?, Versioned::parse(to)?);
    (from.place != to.place).then(|| from.jump_to(&to))
}

/// Whether `follow` can start from this tag.
pub fn is_version(tag: &str) -> bool {
    Versioned::parse(tag).is_some()
}

/// A tag that holds a version.
#[derive(Clone, Copy)]
pub(crate) struct Versioned<'a> {
    shape: Shape<'a>,
    pub place: Place,
}

/// What stays the same from one version of an image to the next.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Shape<'a> {
    prefix: &'a str,
    notation: Notation,
    parts: usize,
    variant: &'a str,
    revision: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Notation {
    /// `1.2.3`
    Dotted,
    /// `2026.1.5`
    DottedDate,
    /// `2026-01-05`, perhaps with `T10-30-00`
    DashedDate,
    /// `20260105`, perhaps with a time
    CompactDate,
}

/// Where a version stands among those of its shape.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    numbers: [u64; MAX_PARTS],
    /// An index into [`STAGES`], or its length for a release.
    stage: usize,
    stage_number: u64,
    revision: u64,
}

impl<'a> Versioned<'a> {
    pub fn parse(tag: &'a str) -> Option<Self> {
        if tag.split(SEPARATORS).any(is_hash) {
            return None;
        }
        let (prefix, rest) = tag.split_at(version_start(tag)?);
        let last_word = prefix.rsplit(SEPARATORS).find(|word| !word.is_empty()).unwrap_or_default();
        if NOT_RELEASES.iter().any(|word| word.eq_ignore_ascii_case(last_word)) {
            return None;
        }
        let (numbers, notation, rest) = numbers(rest)?;
        // A lone number with letters after it, such as `3f15c`, is more likely a short hash.
        if numbers.count == 1 && rest.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return None;
        }
        let (stage, stage_number, rest) = stage(rest).unwrap_or((STAGES.len(), 0, rest));
        let counted = REVISIONS.iter().find_map(|&mark| {
            let (variant, count) = rest.rsplit_once(mark)?;
            Some((variant, Some(mark), count.parse().ok()?))
        });
        let (variant, mark, revision) = counted.unwrap_or((rest, None, 0));
        Some(Self {
            shape: Shape { prefix, notation, parts: numbers.count, variant, revision: mark },
            place: Place { numbers: numbers.values, stage, stage_number, revision },
        })
    }

    /// Whether `other` belongs to the same line of releases.
    pub fn leads_to(&self, other: &Self) -> bool {
        let (mine, theirs) = (self.place, other.place);
        let is_release = |place: Place| place.stage == STAGES.len();
        // From a pre-release, only that version's later ones are wanted.
        let mature = is_release(theirs) || (!is_release(mine) && mine.numbers == theirs.numbers);
        // `3` is followed by `4`, and not by a build number such as `48213`.
        let near = theirs.numbers[0] <= mine.numbers[0].saturating_add(1).saturating_mul(100);
        self.shape == other.shape && mature && near
    }

    pub fn jump_to(&self, other: &Self) -> Level {
        match self.place.numbers.iter().zip(other.place.numbers).position(|(&a, b)| a != b) {
            Some(0) => Level::Major,
            Some(1) => Level::Minor,
            _ => Level::Patch,
        }
    }
}

/// A word that holds a commit hash, alone or as `git describe` writes it.
fn is_hash(word: &str) -> bool {
    let hex = word.trim_prefix('g');
    hex.len() >= SHORT_HASH && is_lower_hex(hex) && digits(word).len() < word.len()
}

/// Digits alone, too many for a version and no date: one commit hash in 27 looks so.
pub(crate) fn is_numeric_hash(tag: &str) -> bool {
    tag.len() >= SHORT_HASH && digits(tag) == tag && compact_date(tag).is_none()
}

fn digits(text: &str) -> &str {
    &text[..text.bytes().take_while(u8::is_ascii_digit).count()]
}

/// The first number that starts a word, so that `jdk17-1.2` is 1.2; failing that, the first one.
fn version_start(tag: &str) -> Option<usize> {
    let mut starts =
        tag.match_indices(|c: char| c.is_ascii_digit()).map(|(at, _)| at).filter(|&at| {
            let before = &tag[..at];
            !before.trim_suffix('.').ends_with(|c: char| c.is_ascii_digit())
        });
    let starts_a_word = |&at: &usize| {
        let before = tag[..at].trim_suffix(['v', 'V']);
        before.is_empty() || before.ends_with(SEPARATORS)
    };
    starts.clone().find(starts_a_word).or_else(|| starts.next())
}

#[derive(Default)]
struct Numbers {
    values: [u64; MAX_PARTS],
    count: usize,
}

impl Numbers {
    fn push(&mut self, digits: &str) -> Option<()> {
        *self.values.get_mut(self.count)? = digits.parse().ok()?;
        self.count += 1;
        Some(())
    }

    fn starts_with_a_year(&self) -> bool {
        (1990..2100).contains(&self.values[0])
    }

    /// Reads the start of `text` by a layout in which each run of `0` is a number of a date.
    fn date<'a>(text: &'a str, layout: &str) -> Option<(Self, &'a str)> {
        let (date, rest) = text.split_at_checked(layout.len())?;
        let fits = |(b, wanted): (u8, u8)| b == wanted || (wanted == b'0' && b.is_ascii_digit());
        if !date.bytes().zip(layout.bytes()).all(fits) || !digits(rest).is_empty() {
            return None;
        }
        let mut numbers = Self::default();
        date.split(['-', 'T']).try_for_each(|part| numbers.push(part))?;
        numbers.is_date().then_some((numbers, rest))
    }

    fn is_date(&self) -> bool {
        let [_, month, day, ..] = self.values;
        self.starts_with_a_year() && (1..=12).contains(&month) && (1..=31).contains(&day)
    }
}

/// `YYYYMMDD`, with up to three more pairs of digits.
fn compact_date(digits: &str) -> Option<Numbers> {
    let mut numbers = Numbers::default();
    numbers.push(digits.get(..4)?)?;
    (4..digits.len()).step_by(2).try_for_each(|at| numbers.push(digits.get(at..at + 2)?))?;
    numbers.is_date().then_some(numbers)
}

/// The numbers that `text` starts with, and the rest.
fn numbers(text: &str) -> Option<(Numbers, Notation, &str)> {
    let layouts = ["0000-00-00T00-00-00", "0000-00-00"];
    if let Some((date, rest)) = layouts.iter().find_map(|layout| Numbers::date(text, layout)) {
        return Some((date, Notation::DashedDate, rest));
    }
    let (first, mut rest) = text.split_at(digits(text).len());
    let (mut numbers, mut notation) = (Numbers::default(), Notation::Dotted);
    if first.len() >= SHORT_HASH {
        (numbers, notation) = (compact_date(first)?, Notation::CompactDate);
    } else {
        numbers.push(first)?;
    }
    while let Some(next) = rest.strip_prefix('.').map(digits).filter(|next| !next.is_empty()) {
        numbers.push(next)?;
        rest = &rest[1 + next.len()..];
    }
    if notation == Notation::Dotted && numbers.count > 1 && numbers.starts_with_a_year() {
        notation = Notation::DottedDate;
    }
    Some((numbers, notation, rest))
}

/// Reads `-rc.1`, `-beta2`, `rc1` and the like: the stage, its number and the rest.
fn stage(text: &str) -> Option<(usize, u64, &str)> {
    let text = text.trim_prefix(SEPARATORS);
    let (stage, rest) = STAGES.iter().enumerate().find_map(|(stage, word)| {
        let (start, rest) = text.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then_some((stage, rest))
    })?;
    let counted = rest.trim_prefix(SEPARATORS);
    match digits(counted) {
        "" => (rest.is_empty() || rest.starts_with(SEPARATORS)).then_some((stage, 0, rest)),
        number => Some((stage, number.parse().ok()?, &counted[number.len()..])),
    }
}

/// Whether two tags look as if one scheme made them, so that their byte order means something.
pub(crate) fn look_alike(current: &str, other: &str) -> bool {
    let is_word = |text: &str| text.bytes().all(|b| b.is_ascii_alphabetic());
    if is_word(current) && is_word(other) {
        return !PLACEHOLDERS.iter().any(|word| word.eq_ignore_ascii_case(current));
    }
    let is_id = |word: &str| word.len() >= SHORT_HASH && (is_lower_hex(word) || !is_word(word));
    let letters = |word: &str| word.replace(|c: char| c.is_ascii_digit(), "");
    let alike = |(a, b): (&str, &str)| {
        (is_word(a) == is_word(b) && letters(a) == letters(b))
            || (is_id(a)
                && is_id(b)
                && (a.len() == b.len() || (is_lower_hex(a) && is_lower_hex(b))))
    };
    current.matches(SEPARATORS).eq(other.matches(SEPARATORS))
        && current.split(SEPARATORS).zip(other.split(SEPARATORS)).all(alike)
}
