//! The order in which go-yaml writes a map's keys: `k9` before `k10`, and letters after all else.

use crate::{Node, Scalar};

type Entry = (Scalar, Node);

/// A merge sort of our own, because this order has cycles (`a2`, `a10`, `a1b`), at which the
/// standard library's sorts may panic.
pub(super) fn natural(entries: &[Entry]) -> Vec<&Entry> {
    let is_before = |a: &Entry, b: &Entry| is_less(a.0.as_str(), b.0.as_str());
    let mut sorted: Vec<&Entry> = Vec::with_capacity(entries.len());
    if entries.len() <= 32 {
        for entry in entries {
            let after = sorted.iter().rposition(|other| !is_before(entry, other));
            sorted.insert(after.map_or(0, |index| index + 1), entry);
        }
        return sorted;
    }
    let (left, right) = entries.split_at(entries.len() / 2);
    let mut right = natural(right).into_iter().peekable();
    for entry in natural(left) {
        sorted.extend(std::iter::from_fn(|| right.next_if(|other| is_before(other, entry))));
        sorted.push(entry);
    }
    sorted.extend(right);
    sorted
}

fn is_less(a: &str, b: &str) -> bool {
    let same = a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(x, y)| x == y).count());
    let (Some(x), Some(y)) = (a[same..].chars().next(), b[same..].chars().next()) else {
        return a.len() < b.len();
    };
    match (x.is_alphabetic(), y.is_alphabetic()) {
        (true, true) => x < y,
        (false, false) => {
            // After a digit other than zero, zeros count: `100` comes after `19`.
            let mut shared = a[..same].bytes().rev().take_while(u8::is_ascii_digit);
            let carry = i64::from((x == '0' || y == '0') && shared.any(|digit| digit != b'0'));
            let number = |rest: &str| {
                rest.bytes().take_while(u8::is_ascii_digit).fold(
                    (carry, 0),
                    |(sum, length), digit| {
                        (sum.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), length + 1)
                    },
                )
            };
            (number(&a[same..]), x) < (number(&b[same..]), y)
        }
        (_, second_is_letter) => second_is_letter,
    }
}
