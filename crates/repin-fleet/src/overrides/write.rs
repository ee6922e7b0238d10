//! Turns the changes of many wants into splices, with what they have in common written once.

use std::collections::BTreeMap;
use std::ops::Range;

use repin_source::{Splice, TreePath};
use repin_yaml::edit::{self, Editor, Fresh, Placed};
use rustc_hash::FxHashMap;

use super::Way;
use super::draft::{Change, Identity, Site};

/// Splices that stand or fall together. No two overrides overlap.
#[derive(Clone, Debug, Default)]
pub struct Override {
    /// Inserts at one place are in the order in which they must be made.
    pub splices: Vec<Splice>,
    /// For each want that it serves: the want's index, the index of the splice that holds its tag (or
    /// `tag@digest`, or digest), and the range of that within the splice's text.
    pub values: Vec<(usize, usize, Range<usize>)>,
}

/// A change, and the wants that need it.
type Shared = (Change, Vec<usize>);

/// `ways` has the way that each want takes.
pub fn all(ways: Vec<Way>) -> Vec<Override> {
    let mut leaders: Vec<usize> = (0..ways.len()).collect();
    let mut editors = FxHashMap::default();
    let mut placed: Vec<(Placed, Shared)> = Vec::new();
    let mut starts = FxHashMap::default();
    // Several collections can end on one line. What is added to an inner one must come first.
    for (change, owners) in joined(ways).into_values().rev() {
        let Some(new) = place(&change, placed.last().map(|(last, _)| &last.splice), &mut editors)
        else {
            continue;
        };
        let first =
            *starts.entry((new.splice.path.clone(), new.splice.range.start)).or_insert(owners[0]);
        for &owner in &owners {
            let (own, other) = (leader(&mut leaders, owner), leader(&mut leaders, first));
            leaders[own.max(other)] = own.min(other);
        }
        placed.push((new, (change, owners)));
    }
    let mut overrides = BTreeMap::<usize, Override>::new();
    let mut values = BTreeMap::new();
    for (Placed { splice, values: ranges }, (mut change, owners)) in placed {
        let own = overrides.entry(leader(&mut leaders, owners[0])).or_default();
        let mut ranges = ranges.into_iter();
        change.draft.each_value(&mut |value| {
            let (Some(whole), Some(version)) = (ranges.next(), &value.version) else { return };
            let is_digest = value.text[version.clone()]
                .split('@')
                .next()
                .is_some_and(|first| first.contains(':'));
            for &owner in &value.owners {
                if !is_digest || !values.contains_key(&owner) {
                    values.insert(
                        owner,
                        (own.splices.len(), whole.start + version.start..whole.start + version.end),
                    );
                }
            }
        });
        own.splices.push(splice);
    }
    for (want, (splice, range)) in values {
        overrides.entry(leader(&mut leaders, want)).or_default().values.push((want, splice, range));
    }
    overrides.into_values().collect()
}

/// The first of the wants that share an override with this one.
fn leader(leaders: &mut [usize], mut want: usize) -> usize {
    while leaders[want] != want {
        leaders[want] = leaders[leaders[want]];
        want = leaders[want];
    }
    want
}

/// One change for each site, in order of place. A way that clashes with an earlier one is left out.
fn joined(ways: Vec<Way>) -> BTreeMap<Identity, Shared> {
    let mut joined = BTreeMap::<Identity, Shared>::new();
    for (owner, way) in ways.into_iter().enumerate() {
        let changes: Vec<_> = way
            .into_iter()
            .flatten()
            .filter_map(|change| Some((change.site.identity()?, change)))
            .collect();
        if changes.iter().any(|(identity, change)| clashes(&joined, identity, change)) {
            continue;
        }
        for (identity, mut change) in changes {
            change.draft.each_value(&mut |value| {
                value.owners.extend(value.version.is_some().then_some(owner))
            });
            match joined.get_mut(&identity) {
                Some((old, owners)) => {
                    old.draft.merge(change.draft);
                    owners.push(owner);
                }
                None => drop(joined.insert(identity, (change, vec![owner]))),
            }
        }
    }
    joined
}

fn clashes(joined: &BTreeMap<Identity, Shared>, identity: &Identity, change: &Change) -> bool {
    if let Some((old, _)) = joined.get(identity) {
        return old.draft.clashes(&change.draft);
    }
    let (Site::Value(span) | Site::Removal(span)) = &change.site else { return false };
    let mut neighbours =
        joined.range(..identity).next_back().into_iter().chain(joined.range(identity..).next());
    neighbours.any(|(_, (old, _))| match &old.site {
        Site::Value(other) | Site::Removal(other) => other.overlaps(span),
        _ => false,
    })
}

fn place(
    change: &Change,
    previous: Option<&Splice>,
    editors: &mut FxHashMap<TreePath, Editor>,
) -> Option<Placed> {
    match (&change.site, change.draft.fresh()) {
        (Site::Value(span), Fresh::Value { text, .. }) => Some(
            editors
                .entry(span.path().clone())
                .or_insert_with(|| Editor::of(span.file()))
                .replace(span, &text),
        ),
        (Site::Removal(span), _) => {
            Some(Placed { splice: Splice::replace(span, ""), values: Vec::new() })
        }
        (Site::Entry(map, key), fresh) => {
            let placed = edit::add_entry(map, key, &fresh)?;
            // The second key that goes into `{}` needs the comma that the first does not.
            let follows = previous.is_some_and(|splice| {
                (&splice.path, &splice.range) == (&placed.splice.path, &placed.splice.range)
            });
            Some(if follows && map.is_flow() && !placed.splice.text.starts_with(',') {
                after(", ", placed)
            } else {
                placed
            })
        }
        (Site::Items(list), Fresh::List(items)) => edit::add_items(list, items),
        (Site::File(path, None), fresh) => Some(edit::new_file(path, &fresh)),
        (Site::File(path, Some(file)), fresh) => {
            let ends_line = file.text().is_empty() || file.text().ends_with('\n');
            let mut placed = after(if ends_line { "" } else { "\n" }, edit::new_file(path, &fresh));
            placed.splice.range = file.text().len()..file.text().len();
            Some(with_line_ends(placed, file.line_end()))
        }
        (Site::Value(_) | Site::Items(_), _) => None,
    }
}

fn after(front: &str, mut placed: Placed) -> Placed {
    placed.splice.text.insert_str(0, front);
    placed
        .values
        .iter_mut()
        .for_each(|value| *value = value.start + front.len()..value.end + front.len());
    placed
}

fn with_line_ends(mut placed: Placed, line_end: &str) -> Placed {
    let text = &placed.splice.text;
    let moved =
        |offset: usize| offset + text[..offset].matches('\n').count() * (line_end.len() - 1);
    placed.values =
        placed.values.iter().map(|value| moved(value.start)..moved(value.end)).collect();
    placed.splice.text = text.replace('\n', line_end);
    placed
}
