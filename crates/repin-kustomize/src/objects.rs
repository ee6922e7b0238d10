//! The objects of a build so far, indexed by identity.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};

use rayon::prelude::*;
use repin_source::Diagnostic;
use repin_yaml::Node;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Result;
use crate::labels::label_value;
use crate::resource::{Id, Resource};

/// Bases that include each other twice double the count at each level.
const MAX_OBJECTS: usize = 200_000;

/// Fewer objects than this are not worth waking other threads for.
pub(crate) const MANY: usize = 128;

/// Runs `work` on each item, in parallel if there are many. The error is that of the first to fail.
pub(crate) fn each<T: Send>(
    items: &mut [T],
    work: impl Fn(&mut T) -> Result<()> + Send + Sync,
) -> Result<()> {
    if items.len() < MANY {
        return items.iter_mut().try_for_each(work);
    }
    items.par_iter_mut().with_min_len(16).map(work).find_first(Result::is_err).unwrap_or(Ok(()))
}

/// Positions by the hash of a key. Entries go stale, so what it finds must be checked.
#[derive(Default)]
pub(crate) struct Index(FxHashMap<u64, Positions>);

/// Nearly every key has one position, which needs no allocation.
enum Positions {
    One(usize),
    Many(Vec<usize>),
}

impl Index {
    pub(crate) fn add(&mut self, key: impl Hash, position: usize) {
        let positions =
            self.0.entry(FxBuildHasher.hash_one(key)).or_insert(Positions::One(position));
        match positions {
            Positions::One(only) if *only != position => {
                *positions = Positions::Many(vec![*only, position])
            }
            Positions::Many(all) if all.last() != Some(&position) => all.push(position),
            _ => {}
        }
    }

    pub(crate) fn get(&self, key: impl Hash) -> &[usize] {
        match self.0.get(&FxBuildHasher.hash_one(key)) {
            None => &[],
            Some(Positions::One(only)) => std::slice::from_ref(only),
            Some(Positions::Many(all)) => all,
        }
    }
}

/// Objects keep their positions: a deleted one stays as an empty node. The indexes are made on demand.
#[derive(Default)]
pub(crate) struct Objects {
    all: Vec<Resource>,
    /// By current identity.
    current: Option<Index>,
    /// By each name that an object has had, alone and with its namespace.
    names: Option<Index>,
    /// Each name that an object has had, in order.
    sorted_names: Option<BTreeSet<(String, usize)>>,
    /// By each label and annotation that an object has had.
    labels: Option<Index>,
    may_clash: bool,
}

impl From<Vec<Resource>> for Objects {
    fn from(all: Vec<Resource>) -> Self {
        Self { all, ..Self::default() }
    }
}

impl Objects {
    pub(crate) fn get(&self, position: usize) -> &Resource {
        &self.all[position]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Resource> {
        self.all.iter().filter(|resource| !resource.is_gone())
    }

    pub(crate) fn into_vec(mut self) -> Vec<Resource> {
        self.all.retain(|resource| !resource.is_gone());
        self.all
    }

    pub(crate) fn push(&mut self, resource: Resource) -> Result<()> {
        if self.all.len() >= MAX_OBJECTS {
            return Err(Diagnostic::new(format!(
                "this build has more than the limit of {MAX_OBJECTS} objects"
            ))
            .with_help("look for bases that are included many times over"));
        }
        self.all.push(resource);
        self.index_labels(self.all.len() - 1, &[]);
        if self.current.is_none() {
            return self.check_unique();
        }
        self.index(self.all.len() - 1)
    }

    /// Enters an object in the indexes, and fails if another has its identity.
    fn index(&mut self, position: usize) -> Result<()> {
        let resource = &self.all[position];
        if let Some(names) = &mut self.names {
            add_names(names, resource, position);
        }
        if let Some(sorted) = &mut self.sorted_names {
            sorted.extend(names_of((position, resource)));
        }
        let Some(current) = self.current.as_mut().filter(|_| !resource.is_gone()) else {
            return Ok(());
        };
        let id = resource.id();
        current.add(id, position);
        let others = current
            .get(id)
            .iter()
            .filter(|other| **other != position)
            .map(|other| &self.all[*other]);
        match others.into_iter().find(|other| other.id() == id) {
            None => Ok(()),
            Some(other) => Err(Diagnostic::new(format!("there is already a {id}"))
                .at(resource.span())
                .with_related(other.span(), "the other one")
                .with_help("include it once, rename one of the two, or make this one a patch")),
        }
    }

    pub(crate) fn check_unique(&mut self) -> Result<()> {
        if self.current.is_some() && !self.may_clash {
            return Ok(());
        }
        (self.current, self.may_clash) = (Some(Index::default()), false);
        (0..self.all.len()).try_for_each(|position| self.index(position))
    }

    /// The objects that now have this name, or once had it, and maybe others; all if there is no name.
    pub(crate) fn near(&mut self, name: Option<&str>, namespace: Option<&str>) -> Vec<usize> {
        let found = match name {
            None => (0..self.all.len()).collect(),
            Some(name) => {
                let names = self.names.get_or_insert_with(|| {
                    let mut names = Index::default();
                    for (position, resource) in self.all.iter().enumerate() {
                        add_names(&mut names, resource, position);
                    }
                    names
                });
                names.get((name, namespace)).to_vec()
            }
        };
        self.living(found)
    }

    /// The objects that have or had a name that starts so.
    pub(crate) fn starting(&mut self, start: &str) -> Vec<usize> {
        let all = || self.all.iter().enumerate().flat_map(names_of).collect();
        let from = self.sorted_names.get_or_insert_with(all).range((start.to_owned(), 0)..);
        let found = from.take_while(|(name, _)| name.starts_with(start));
        let found = found.map(|(_, position)| *position).collect();
        self.living(found)
    }

    /// The objects that have, as a label or an annotation, the rarest of these keys with one of its
    /// values; and maybe others.
    pub(crate) fn labelled(&mut self, required: &[(&str, &[String])]) -> Vec<usize> {
        if self.labels.is_none() {
            self.labels = Some(Index::default());
            (0..self.all.len()).for_each(|position| self.index_labels(position, &[]));
        }
        let having = |key: &str, value: &str| {
            self.labels.as_ref().map_or(&[][..], |labels| labels.get(label_key(key, value)))
        };
        let lists = required
            .iter()
            .map(|(key, values)| Vec::from_iter(values.iter().map(|value| having(key, value))));
        let rarest = lists.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        self.living(rarest.unwrap_or_default().concat())
    }

    /// Enters an object under those of its labels that are not `known`.
    fn index_labels(&mut self, position: usize, known: &[u64]) {
        if let Some(labels) = &mut self.labels {
            let new = label_keys(&self.all[position]).filter(|key| !known.contains(key));
            new.for_each(|key| labels.add(key, position));
        }
    }

    fn living(&self, mut found: Vec<usize>) -> Vec<usize> {
        found.sort_unstable();
        found.dedup();
        found.retain(|position| !self.all[*position].is_gone());
        found
    }

    /// The objects of this name for which any identity, now or before, passes the test.
    pub(crate) fn named(
        &mut self,
        name: Option<&str>,
        namespace: Option<&str>,
        test: impl Fn(Id) -> bool,
    ) -> Vec<usize> {
        let mut found = self.near(name, namespace);
        let agrees = |wanted: Option<&str>, found| wanted.is_none_or(|wanted| wanted == found);
        found.retain(|position| {
            self.all[*position]
                .ids()
                .any(|id| agrees(name, id.name) && agrees(namespace, id.namespace) && test(id))
        });
        found
    }

    /// The one object that has or had this identity.
    pub(crate) fn with_id(&mut self, id: Id) -> Result<Option<usize>> {
        let found = self.named(Some(id.name), Some(id.namespace), |other| other == id);
        self.only(&found, &id.to_string())
    }

    /// Fails if `what` stands for several objects.
    pub(crate) fn only(&self, found: &[usize], what: &str) -> Result<Option<usize>> {
        let [first, second, ..] = *found else { return Ok(found.first().copied()) };
        let error = Diagnostic::new(format!("{} objects answer to {what}", found.len()));
        let error = [first, second]
            .iter()
            .map(|position| self.get(*position))
            .fold(error, |error, resource| {
                error.with_related(resource.span(), format!("now {}", resource.id()))
            });
        Err(error.with_help("use a name or namespace that only one of them has had"))
    }

    /// Changes one object in any way.
    pub(crate) fn edit<T>(
        &mut self,
        position: usize,
        change: impl FnOnce(&mut Resource) -> T,
    ) -> T {
        let hash = |resource: &Resource| FxBuildHasher.hash_one(resource.id());
        let before = hash(&self.all[position]);
        let labels = self.labels.as_ref().map(|_| Vec::from_iter(label_keys(&self.all[position])));
        let result = change(&mut self.all[position]);
        self.index_labels(position, &labels.unwrap_or_default());
        if hash(&self.all[position]) != before {
            // Two objects may share an identity for a while.
            self.may_clash |= self.index(position).is_err();
        }
        result
    }

    /// Changes every object in any way.
    pub(crate) fn edit_all(
        &mut self,
        change: impl Fn(&mut Resource) -> Result<()> + Send + Sync,
    ) -> Result<()> {
        (self.current, self.names, self.sorted_names, self.labels) = (None, None, None, None);
        each(&mut self.all, |resource| if resource.is_gone() { Ok(()) } else { change(resource) })
    }
}

fn label_keys(resource: &Resource) -> impl Iterator<Item = u64> {
    let maps = ["labels", "annotations"].into_iter().filter_map(|field| resource.metadata(field));
    maps.flat_map(Node::entries).map(|(key, value)| label_key(key.as_str(), label_value(value)))
}

fn label_key(key: &str, value: &str) -> u64 {
    FxBuildHasher.hash_one((key, value))
}

fn names_of((position, resource): (usize, &Resource)) -> impl Iterator<Item = (String, usize)> {
    resource.ids().map(move |id| (id.name.to_owned(), position))
}

/// A selector may pair an object's first name with its current namespace, or the other way round.
fn add_names(names: &mut Index, resource: &Resource, position: usize) {
    let ends = [resource.first_id().namespace, resource.id().namespace, resource.namespace()];
    for id in resource.ids() {
        names.add((id.name, None::<&str>), position);
        for namespace in [id.namespace]
            .into_iter()
            .chain(ends.into_iter().filter(|end| *end != id.namespace && !end.is_empty()))
        {
            names.add((id.name, Some(namespace)), position);
        }
    }
}
