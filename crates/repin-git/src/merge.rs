//! A three-way merge of one file, to bring a change into a copy that the user is editing.
//!
//! Git's own merge gives up on edits in neighbouring lines, and in a manifest a tag's neighbours are
//! just what people edit. This one gives up only where both sides changed the same word.

use std::ops::Range;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// After this long a diff gets coarser, which can only make more conflicts.
const DIFF_LIMIT: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Merged {
    /// Has all of the local edits, also where they conflict.
    pub bytes: Vec<u8>,
    pub has_conflict: bool,
}

/// Adds the changes from `base` to `incoming` to `local`. Where Git checks a file out with CRLF,
/// `local` keeps its line ends.
pub(crate) fn merge(base: &[u8], local: &[u8], incoming: &[u8]) -> Merged {
    let is_crlf = |bytes| lines(bytes).first().is_some_and(|line| line.ends_with(b"\r\n"));
    if is_crlf(local) && !base.contains(&b'\r') && !incoming.contains(&b'\r') {
        let crlf = |bytes: &[u8]| {
            bytes.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..])
        };
        return merge_by(&[lines, words], &crlf(base), local, &crlf(incoming));
    }
    merge_by(&[lines, words], base, local, incoming)
}

type Splitter = fn(&[u8]) -> Vec<&[u8]>;

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

fn words(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.chunk_by(|a, b| a.is_ascii_whitespace() == b.is_ascii_whitespace()).collect()
}

/// One side's replacement of some of the base's pieces.
struct Hunk {
    old: Range<usize>,
    new: Vec<u8>,
    is_local: bool,
}

/// Merges with the first splitter, and each stretch that both sides changed with the rest.
fn merge_by(splitters: &[Splitter], base: &[u8], local: &[u8], incoming: &[u8]) -> Merged {
    if local == base || local == incoming {
        return Merged { bytes: incoming.into(), has_conflict: false };
    }
    let Some((split, finer)) = splitters.split_first().filter(|_| incoming != base) else {
        return Merged { bytes: local.into(), has_conflict: incoming != base };
    };
    let pieces = split(base);
    let mut all = hunks(&pieces, &split(local), true);
    all.extend(hunks(&pieces, &split(incoming), false));
    all.sort_by_key(|hunk| (hunk.old.start, hunk.old.end));

    let mut merged = Merged { bytes: Vec::new(), has_conflict: false };
    let (mut rest, mut done) = (all.as_slice(), 0);
    while let Some(first) = rest.first() {
        let (mut stretch, mut count) = (first.old.clone(), 1);
        while let Some(next) =
            rest.get(count).filter(|next| next.old.start < stretch.end || next.old == stretch)
        {
            (stretch.end, count) = (stretch.end.max(next.old.end), count + 1);
        }
        let side = |is_local| {
            apply(
                &pieces,
                stretch.clone(),
                rest[..count].iter().filter(|hunk| hunk.is_local == is_local),
            )
        };
        let (local, incoming) = (side(true), side(false));
        let both = stretch.is_empty().then(|| both_added(&local, &incoming)).flatten();
        let part = both.unwrap_or_else(|| {
            merge_by(finer, &pieces[stretch.clone()].concat(), &local, &incoming)
        });
        merged.bytes.extend(pieces[done..stretch.start].concat());
        merged.bytes.extend(part.bytes);
        merged.has_conflict |= part.has_conflict;
        (rest, done) = (&rest[count..], stretch.end);
    }
    merged.bytes.extend(pieces[done..].concat());
    merged
}

/// Keeps the lines that both sides added at one place, unless they may say the same thing twice.
/// The deeper ones come first, since they continue what stands above.
fn both_added<'a>(local: &'a [u8], incoming: &'a [u8]) -> Option<Merged> {
    let trimmed = |bytes| lines(bytes).into_iter().map(<[u8]>::trim_ascii);
    let own: FxHashSet<&[u8]> = trimmed(local).filter(|line| !line.is_empty()).collect();
    let depth = |bytes: &[u8]| bytes.iter().take_while(|byte| b" -".contains(byte)).count();
    let order = if depth(local) > depth(incoming) { [local, incoming] } else { [incoming, local] };
    let are_apart = trimmed(incoming).all(|line| !own.contains(line));
    (are_apart && order.iter().all(|side| side.ends_with(b"\n")))
        .then(|| Merged { bytes: order.concat(), has_conflict: false })
}

fn hunks(base: &[&[u8]], side: &[&[u8]], is_local: bool) -> Vec<Hunk> {
    let deadline = Some(Instant::now() + DIFF_LIMIT);
    let operations = capture_diff_slices_deadline(Algorithm::Patience, base, side, deadline);
    let changed = operations.iter().filter(|operation| operation.tag() != DiffTag::Equal);
    changed
        .map(|operation| Hunk {
            old: operation.old_range(),
            new: side[operation.new_range()].concat(),
            is_local,
        })
        .collect()
}

fn apply<'a>(
    base: &[&[u8]],
    stretch: Range<usize>,
    hunks: impl Iterator<Item = &'a Hunk>,
) -> Vec<u8> {
    let (mut bytes, mut done) = (Vec::new(), stretch.start);
    for hunk in hunks {
        bytes.extend(base[done..hunk.old.start].concat());
        bytes.extend(&hunk.new);
        done = hunk.old.end;
    }
    bytes.extend(base[done..stretch.end].concat());
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "name: app\ntag: 1.0 # marker\nreplicas: 1\n";
    const INCOMING: &str = "name: app\ntag: 1.1 # marker\nreplicas: 1\n";

    fn merged(local: &str) -> (String, bool) {
        let merged = merge(BASE.as_bytes(), local.as_bytes(), INCOMING.as_bytes());
        (String::from_utf8(merged.bytes).unwrap(), merged.has_conflict)
    }

    #[test]
    fn edits_beside_the_change_merge() {
        for local in [
            "name: shop\ntag: 1.0 # marker\nreplicas: 3\n",
            "name: app\nport: 80\ntag: 1.0 # marker\nhost: a\nreplicas: 1\n",
            "name: app\ntag: 1.0 # marker, and a note\nreplicas: 3",
            "image:\n  name: app\n  tag: 1.0 # marker\n",
            "name: app\r\ntag: 1.0 # marker\r\nreplicas: 3\r\n",
            "name: app\ntag: 1.1 # marker\nreplicas: 3\n",
        ] {
            assert_eq!(merged(local), (local.replace("1.0", "1.1"), false));
        }
    }

    #[test]
    fn a_conflict_keeps_the_local_text() {
        for local in ["name: app\ntag: 2.0 # marker\nreplicas: 1\n", "name: app\nreplicas: 1\n", ""]
        {
            assert_eq!(merged(local), (local.to_owned(), true));
        }
    }

    #[test]
    fn lines_added_at_one_place_are_both_kept_unless_they_repeat() {
        let (base, added) = ("resources:\n- a\n", "images:\n- name: app\n");
        let with = |own: &str| {
            let [local, incoming] = [own, added].map(|more| [base, more].concat().into_bytes());
            let merged = merge(base.as_bytes(), &local, &incoming);
            (!merged.has_conflict).then(|| String::from_utf8(merged.bytes).unwrap())
        };
        assert_eq!(with("# mine\n"), Some([base, added, "# mine\n"].concat()));
        assert_eq!(with("- b\n"), Some([base, "- b\n", added].concat()));
        assert_eq!(with("images:\n- name: db\n"), None);
    }

    #[test]
    fn edits_of_different_lines_all_arrive() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            // For each line: the base's, the local, the incoming and the merged text.
            let mut texts = [const { String::new() }; 4];
            for line in 0..random.usize(1..12) {
                let same = format!("key{line}: old{line}\n");
                let (edited, added) =
                    (format!("key{line}: new{line}\n"), format!("{same}more{line}: x\n"));
                let row = match random.u8(0..5) {
                    0 => [&same, &edited, &same, &edited],
                    1 => [&same, &same, &edited, &edited],
                    2 => [&same, &added, &same, &added],
                    _ => [&same; 4],
                };
                texts.iter_mut().zip(row).for_each(|(text, line)| text.push_str(line));
            }
            let [base, local, incoming, both] = texts.map(String::into_bytes);
            assert_eq!(
                merge(&base, &local, &incoming),
                Merged { bytes: both, has_conflict: false }
            );
        }
    }
}
