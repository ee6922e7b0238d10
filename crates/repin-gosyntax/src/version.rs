//! Semantic versions, read as leniently as Masterminds' library reads them.

use std::cmp::Ordering;

/// `v?N(.N)?(.N)?(-PRE)?(+METADATA)?`. Versions compare by SemVer's precedence.
#[derive(Clone, Copy, Debug)]
pub struct Version<'a> {
    /// Major, minor and patch. One that is left out is 0.
    pub numbers: [u64; 3],
    pub prerelease: &'a str,
    pub metadata: &'a str,
}

impl<'a> Version<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (core, prerelease, metadata) = split(text)?;
        let mut numbers = [0; 3];
        for (index, digits) in core.split('.').enumerate() {
            *numbers.get_mut(index)? = digits.parse().ok()?;
        }
        Some(Self { numbers, prerelease, metadata })
    }
}

/// The dotted numbers, unchecked, and the pre-release and metadata if they are well formed.
pub(crate) fn split(text: &str) -> Option<(&str, &str, &str)> {
    let text = text.trim_prefix('v');
    let Some(at) = text.bytes().position(|b| b == b'-' || b == b'+') else {
        return Some((text, "", ""));
    };
    let (core, rest) = text.split_at(at);
    let (rest, metadata) = rest.split_once('+').map_or((rest, None), |(a, b)| (a, Some(b)));
    let prerelease = rest.strip_prefix('-');
    let is_part = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    let is_padded = |part: &str| {
        part.len() > 1 && part.starts_with('0') && part.bytes().all(|b| b.is_ascii_digit())
    };
    let valid = metadata.is_none_or(|text| text.split('.').all(is_part))
        && prerelease.is_none_or(|text| text.split('.').all(|p| is_part(p) && !is_padded(p)));
    valid.then_some((core, prerelease.unwrap_or_default(), metadata.unwrap_or_default()))
}

/// One dotted part of a pre-release. Numbers rank below words.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier<'a> {
    Number(u64),
    Word(&'a str),
}

impl Ord for Version<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        fn identifiers(text: &str) -> impl Iterator<Item = Identifier<'_>> {
            text.split('.')
                .map(|part| part.parse().map_or(Identifier::Word(part), Identifier::Number))
        }
        (self.numbers, self.prerelease.is_empty())
            .cmp(&(other.numbers, other.prerelease.is_empty()))
            .then_with(|| identifiers(self.prerelease).cmp(identifiers(other.prerelease)))
    }
}

impl PartialOrd for Version<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Version<'_> {}
