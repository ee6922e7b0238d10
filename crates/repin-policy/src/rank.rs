//! Where a tag stands in an order.

use std::cmp::{Ordering, Reverse};

use jiff::Timestamp;
use repin_gosyntax::{Range, Version};

use crate::shape::{Place, Versioned, is_numeric_hash};
use crate::{Direction, Dropped, Order};

/// Only ranks of one kind are ever compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank<'a> {
    Version(Version<'a>),
    Text(&'a str),
    Number(Decimal<'a>),
    Place(Place),
    Time(Timestamp),
}

/// An order, with the tag that `follow` starts from.
pub(crate) struct Ranking<'a> {
    pub order: &'a Order,
    pub from: Option<Versioned<'a>>,
}

impl<'a> Ranking<'a> {
    pub fn new(order: &'a Order) -> Self {
        Self { order, from: None }
    }

    /// The rank that a key's text gives it, or why it has none.
    pub fn rank<'k>(&self, key: &'k str) -> Result<Rank<'k>, Dropped> {
        match self.order {
            Order::Semver(_) if key.bytes().filter(|&b| b == b'.').count() < 2 => {
                Err(Dropped::NoVersion)
            }
            Order::LenientSemver(_) if is_numeric_hash(key) => Err(Dropped::NoVersion),
            Order::Semver(range) | Order::LenientSemver(range) => within(range, key),
            Order::Numerical(_) => Decimal::parse(key).map(Rank::Number).ok_or(Dropped::NoNumber),
            Order::Follow(level) => {
                let tag = Versioned::parse(key).ok_or(Dropped::NoVersion)?;
                match &self.from {
                    Some(from) if !from.leads_to(&tag) => Err(Dropped::OtherShape),
                    Some(from) if from.jump_to(&tag) > *level => Err(Dropped::TooFar),
                    _ => Ok(Rank::Place(tag.place)),
                }
            }
            Order::Alphabetical(_) | Order::Newest | Order::Same(_) => Ok(Rank::Text(key)),
        }
    }

    /// `Greater` is better.
    pub fn compare(&self, a: &Rank<'_>, b: &Rank<'_>) -> Ordering {
        match self.order {
            Order::Alphabetical(Direction::Desc) | Order::Numerical(Direction::Desc) => b.cmp(a),
            _ => a.cmp(b),
        }
    }

    /// Between keys of equal rank, the one that Flux and Image Updater would take is greater.
    pub fn break_tie(&self, a: &str, b: &str) -> Ordering {
        if matches!(self.order, Order::Numerical(_)) { b.cmp(a) } else { a.cmp(b) }
    }
}

fn within<'k>(range: &Range, key: &'k str) -> Result<Rank<'k>, Dropped> {
    match Version::parse(key).ok_or(Dropped::NoVersion)? {
        version if range.contains(&version) => Ok(Rank::Version(version)),
        version if range.contains(&Version { prerelease: "", ..version }) => {
            Err(Dropped::Prerelease)
        }
        _ => Err(Dropped::OutOfRange),
    }
}

/// A number of any length. There is no exponent: `12345e7` is a commit hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Decimal<'a> {
    Negative(Reverse<Magnitude<'a>>),
    Positive(Magnitude<'a>),
}

/// With no zeros at either end, numbers compare by these fields in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Magnitude<'a> {
    whole_digits: usize,
    whole: &'a str,
    fraction: &'a str,
}

impl<'a> Decimal<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.trim_prefix(['-', '+']);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
        if digits.peek().is_none() || !digits.all(|b| b.is_ascii_digit()) {
            return None;
        }
        let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
        let magnitude = Magnitude { whole_digits: whole.len(), whole, fraction };
        let negative = text.starts_with('-') && (whole, fraction) != ("", "");
        Some(if negative { Self::Negative(Reverse(magnitude)) } else { Self::Positive(magnitude) })
    }
}
