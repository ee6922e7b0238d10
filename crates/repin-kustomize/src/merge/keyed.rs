//! Merges lists whose items are known by one key or several.
//!
//! The result starts as the merged items, the patch's first. Then each item of the object's list is put
//! back over those that share its keys. Kustomize's oddities follow from that: of two items with one
//! name the last survives at the place of the first, and an item with no key at all displaces the others.

use repin_yaml::{Node, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Directive, directive, take_directive};
use crate::Result;
use crate::cursor::{expected, is_empty};
use crate::objects::Index;

/// Merges an object's item with a patch's. `None` deletes it.
type Item<'a> = &'a dyn Fn(Option<&Node>, Option<&Node>) -> Result<Option<Node>>;

/// With no `patch`, the list is a patch's own, which has nothing to merge into.
pub(super) fn merge(
    old: &[Node],
    patch: Option<&[Node]>,
    keys: &[&str],
    item: Item,
) -> Result<Vec<Node>> {
    let (is_new, patch) = (patch.is_none(), patch.unwrap_or_default());
    if let Some(other) =
        patch.iter().chain(old).find(|item| item.as_map().is_none() && !item.is_null())
    {
        return Err(expected(&format!("an item with `{}`", keys.join("` and `")), other));
    }
    let identities = identities(patch.iter().chain(old), keys);
    let is_used = |index: &usize| identities.iter().any(|values| !values[*index].is_empty());
    let mut used: Vec<usize> = (0..keys.len()).filter(is_used).collect();
    if used.is_empty() {
        used.extend(0..keys.len());
    }
    let (mut old, mut patch, mut merged) =
        (List::new(old, keys), List::new(patch, keys), List::new(&[], keys));
    let mut has_removed = false;
    for values in &identities {
        let wanted: Vec<_> = used.iter().map(|&index| (keys[index], values[index])).collect();
        let given: Vec<_> = wanted.iter().copied().filter(|(_, value)| !value.is_empty()).collect();
        let first = |list: &List| list.find(&given).first().copied().filter(|_| !given.is_empty());
        let (in_old, in_patch) = (first(&old), first(&patch));
        let new = item(old.get(in_old), patch.get(in_patch))?.filter(|new| !is_empty(new));
        let replaces = patch
            .get(in_patch)
            .is_some_and(|node| matches!(directive(node), Ok(Some(Directive::Replace))));
        // A directive is obeyed once, even where two identities lead to it.
        let (list, found) = if is_new { (&mut old, in_old) } else { (&mut patch, in_patch) };
        if let Some((index, Ok((_, rest)))) = found.zip(list.get(found).map(take_directive)) {
            list.items[index] = Some(rest.into_owned());
        }
        let Some(new) = new else {
            old.remove(&wanted);
            has_removed = true;
            continue;
        };
        if let Some(index) = in_old.filter(|_| !replaces) {
            old.items[index] = Some(new.clone());
        }
        merged.set(&wanted, new);
    }
    // Any removal takes the blank items with it. One that is left has no key, and so displaces the others.
    for node in old.items.iter().flatten().filter(|node| !(has_removed && is_empty(node))) {
        let values: Vec<_> = used.iter().filter_map(|&index| value(node, keys[index])).collect();
        let wanted: Vec<_> =
            used.iter().map(|&index| keys[index]).zip(values.iter().copied()).collect();
        if values.len() < used.len() {
            merged.push(node.clone());
        }
        if used.len() > 1 || values.is_empty() {
            merged.remove(&wanted);
        }
        if !node.is_null() {
            merged.set(&wanted, node.clone());
        }
    }
    Ok(merged.items.into_iter().flatten().collect())
}

fn value<'a>(item: &'a Node, key: &str) -> Option<&'a str> {
    item.get(key).map(|value| value.as_scalar().map_or("", Scalar::as_str))
}

/// The values of the keys for each distinct item. One that lacks a later key borrows it from its like.
fn identities<'a>(items: impl Iterator<Item = &'a Node>, keys: &[&str]) -> Vec<Vec<&'a str>> {
    let mut seen = FxHashSet::default();
    let values = items.map(|item| {
        keys.iter().map(|key| item.str_at(&[key]).unwrap_or_default()).collect::<Vec<_>>()
    });
    let mut all: Vec<_> = values.filter(|values| seen.insert(values.clone())).collect();
    let mut alike: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    let all_have_first = all.iter().all(|values| !values[0].is_empty());
    for (index, values) in all.iter().enumerate().filter(|_| keys.len() > 1) {
        alike.entry(if all_have_first { values[0] } else { "" }).or_default().push(index);
    }
    for group in alike.values() {
        for &one in group {
            let mine = all[one].clone();
            for &other in group {
                let pairs = || mine.iter().copied().zip(all[other].iter().copied());
                if pairs().any(|(a, b)| a == b)
                    && pairs().all(|(a, b)| a == b || a.is_empty() || b.is_empty())
                {
                    let both: Vec<_> = pairs().map(|(a, b)| a.max(b)).collect();
                    (all[one], all[other]) = (both.clone(), both);
                }
            }
        }
    }
    all
}

/// Items, indexed by their first key. A removed one leaves a hole.
struct List<'a> {
    items: Vec<Option<Node>>,
    key: &'a str,
    index: Index,
}

/// Keys with the values that they must have. An empty value stands for any.
type Wanted<'a> = &'a [(&'a str, &'a str)];

impl<'a> List<'a> {
    fn new(items: &[Node], keys: &[&'a str]) -> Self {
        let mut list =
            Self { items: Vec::with_capacity(items.len()), key: keys[0], index: Index::default() };
        items.iter().for_each(|item| list.push(item.clone()));
        list
    }

    fn get(&self, index: Option<usize>) -> Option<&Node> {
        self.items[index?].as_ref()
    }

    fn push(&mut self, item: Node) {
        self.index.add(value(&item, self.key), self.items.len());
        self.items.push(Some(item));
    }

    fn find(&self, wanted: Wanted) -> Vec<usize> {
        let mut found = match wanted.first() {
            Some(&(key, value)) if key == self.key && !value.is_empty() => {
                self.index.get(Some(value)).to_vec()
            }
            _ => (0..self.items.len()).collect(),
        };
        let has = |item, &(key, wanted): &(&str, &str)| {
            value(item, key).is_some_and(|value| wanted.is_empty() || value == wanted)
        };
        found.retain(|&index| {
            self.items[index].as_ref().is_some_and(|item| wanted.iter().all(|pair| has(item, pair)))
        });
        found
    }

    fn remove(&mut self, wanted: Wanted) {
        if wanted.is_empty() {
            (self.items, self.index) = Default::default();
        }
        self.find(wanted).into_iter().for_each(|index| self.items[index] = None);
    }

    fn set(&mut self, wanted: Wanted, item: Node) {
        let found = self.find(wanted);
        found.iter().for_each(|&index| self.items[index] = Some(item.clone()));
        if found.is_empty() {
            self.push(item);
        }
    }
}
