//! Follows bytes of the repository to the rendered fields where they arrive.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use repin_fleet::{Deployment, Field, Fleet, Render, each_scalar};
use repin_kustomize::ObjectId;
use repin_source::{Span, Text, TreePath};
use repin_yaml::Node;
use rustc_hash::{FxHashMap, FxHashSet};

/// How far a value has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    Applied,
    /// In a field that only instructs a further deployment or release.
    HandedOn,
    /// In the values of the release with this index.
    Values(usize),
    /// In what that release's chart made.
    Manifest(usize),
}

/// One object of a render, or a release's values.
pub(crate) struct View<'a> {
    pub object: &'a ObjectId,
    pub node: &'a Node,
    pub stage: Stage,
    /// The field under which `node` is shown.
    prefix: &'static str,
    hands_on: &'static [&'static str],
    /// As [`Release::overwritten_tags`](repin_fleet::Release::overwritten_tags).
    overwritten: FxHashMap<Span, Text>,
}

impl View<'_> {
    pub(crate) fn all(render: &Render) -> impl Iterator<Item = View<'_>> {
        fn object(object: &repin_fleet::Object, stage: Stage) -> View<'_> {
            View {
                object: &object.id,
                node: &object.node,
                stage,
                prefix: "",
                hands_on: object.hands_on,
                overwritten: FxHashMap::default(),
            }
        }
        let releases = render.releases.iter().enumerate().flat_map(|(index, release)| {
            let values = View {
                object: &release.id,
                node: &release.values,
                stage: Stage::Values(index),
                prefix: release.field,
                hands_on: &[],
                overwritten: release.overwritten_tags(),
            };
            std::iter::once(values).chain(
                release
                    .manifests
                    .iter()
                    .flatten()
                    .map(move |made| object(made, Stage::Manifest(index))),
            )
        });
        render.objects.iter().map(|applied| object(applied, Stage::Applied)).chain(releases)
    }

    pub(crate) fn stage_of(&self, field: &Field) -> Stage {
        if self.hands_on.iter().any(|prefix| field.is_within(prefix)) {
            Stage::HandedOn
        } else {
            self.stage
        }
    }

    /// The image that a post-renderer puts in the place of this value's.
    pub(crate) fn winner_over(&self, value: &Text) -> Option<&Text> {
        if self.overwritten.is_empty() {
            return None;
        }
        value.spans().find_map(|span| self.overwritten.get(span))
    }

    pub(crate) fn name(&self, field: &Field) -> String {
        if self.prefix.is_empty() { field.to_string() } else { format!("{}.{field}", self.prefix) }
    }
}

/// Ranges to look out for, none of which overlap.
pub(crate) struct Watch {
    /// By the address of the file, which a tree shares with all that was read from it.
    ranges: FxHashMap<usize, Vec<(Range<usize>, usize)>>,
    by_path: FxHashMap<TreePath, Vec<usize>>,
}

impl Watch {
    pub(crate) fn new<'a>(spans: impl IntoIterator<Item = &'a Span>) -> Self {
        let mut watch = Self { ranges: FxHashMap::default(), by_path: FxHashMap::default() };
        for (index, span) in spans.into_iter().enumerate() {
            watch
                .ranges
                .entry(Arc::as_ptr(span.file()) as usize)
                .or_default()
                .push((span.range(), index));
            watch.by_path.entry(span.path().clone()).or_default().push(index);
        }
        watch
            .ranges
            .values_mut()
            .for_each(|ranges| ranges.sort_by_key(|(range, _)| (range.start, range.end)));
        watch
    }

    /// The watched ranges that `text` has bytes of.
    pub(crate) fn hits(&self, text: &Text) -> Vec<usize> {
        let mut hits = Vec::new();
        for span in text.spans() {
            let Some(ranges) = self.ranges.get(&(Arc::as_ptr(span.file()) as usize)) else {
                continue;
            };
            let part = span.range();
            let first = ranges.partition_point(|(range, _)| range.end < part.start);
            let near = ranges[first..].iter().take_while(|(range, _)| range.start <= part.end);
            let shared = near.filter(|(range, _)| {
                range.start.max(part.start) < range.end.min(part.end) || *range == part
            });
            hits.extend(shared.map(|(_, index)| *index));
        }
        hits.dedup();
        hits
    }

    pub(crate) fn hits_in(&self, node: &Node) -> Vec<usize> {
        let mut hits = Vec::new();
        each_scalar(node, &mut |_, scalar| hits.extend(self.hits(&scalar.text)));
        hits
    }

    /// The watched ranges that a render was given, in a file that it read or in its inputs.
    pub(crate) fn read_by(&self, render: &Render) -> Vec<usize> {
        let in_files =
            render.reads.files().filter_map(|path| self.by_path.get(path)).flatten().copied();
        let given =
            render.inputs.iter().chain(render.releases.iter().flat_map(|release| &release.layers));
        let mut read: Vec<usize> =
            in_files.chain(given.flat_map(|node| self.hits_in(node))).collect();
        read.sort_unstable();
        read.dedup();
        read
    }
}

/// What became of one range.
#[derive(Debug, Default)]
pub(crate) struct Trace {
    /// The deployments that were given it.
    pub readers: Vec<usize>,
    /// Those of them that read its file themselves.
    pub file_readers: Vec<usize>,
    pub arrivals: Vec<Arrival>,
    /// Where it had arrived and was then written over. `value` is what took its place.
    pub overwritten: Vec<Arrival>,
}

#[derive(Clone, Debug)]
pub(crate) struct Arrival {
    pub deployment: usize,
    pub object: ObjectId,
    pub field: String,
    pub stage: Stage,
    pub value: Text,
}

impl Arrival {
    /// Whether its object is of a kind that may only carry variables or Helm values to a deployment.
    pub(crate) fn carries_values(&self) -> bool {
        is_carrier(&self.object)
    }
}

pub(crate) fn is_carrier(object: &ObjectId) -> bool {
    ["ConfigMap", "Secret"].contains(&object.kind.as_str())
}

/// Whether its values must stay out of output, which ends up in logs that many can read.
pub(crate) fn is_secret(object: &ObjectId) -> bool {
    object.kind.as_str() == "Secret"
}

impl Trace {
    pub(crate) fn all(fleet: &Fleet, spans: &[Span]) -> Vec<Self> {
        let mut traces: Vec<Self> = spans.iter().map(|_| Self::default()).collect();
        let watch = Watch::new(spans);
        let each = fleet.deployments.par_iter().enumerate().map(|(index, deployment)| {
            let read =
                if spans.is_empty() { Vec::new() } else { watch.read_by(&deployment.render) };
            let arrivals = if read.is_empty() {
                Vec::new()
            } else {
                arrivals(&watch, index, &deployment.render)
            };
            (read, arrivals)
        });
        for (deployment, (read, arrivals)) in each.collect::<Vec<_>>().into_iter().enumerate() {
            for index in read {
                traces[index].readers.push(deployment);
                let reads_file =
                    fleet.deployments[deployment].render.reads.has_file(spans[index].path());
                traces[index].file_readers.extend(reads_file.then_some(deployment));
            }
            for (index, stands, arrival) in arrivals {
                if stands { &mut traces[index].arrivals } else { &mut traces[index].overwritten }
                    .push(arrival);
            }
        }
        traces
    }

    /// The deployments that read a place, even if they override its value. One that only carries the
    /// value to another, in a spec or a ConfigMap, does not count.
    pub(crate) fn sharers(&self, fleet: &Fleet) -> impl Iterator<Item = usize> {
        // The values of a chart of Applications are used by those.
        let is_declaring = |one: &&Arrival| {
            one.stage == Stage::HandedOn && one.object.kind.starts_with("Application")
        };
        let declaring: FxHashSet<usize> =
            self.arrivals.iter().filter(is_declaring).map(|one| one.deployment).collect();
        let carries = |arrival: &Arrival| match arrival.stage {
            Stage::HandedOn => true,
            Stage::Values(_) => declaring.contains(&arrival.deployment),
            Stage::Applied | Stage::Manifest(_) => arrival.carries_values(),
        };
        let mut only_carries: FxHashMap<usize, bool> = FxHashMap::default();
        for arrival in self.arrivals.iter().chain(&self.overwritten) {
            *only_carries.entry(arrival.deployment).or_insert(true) &= carries(arrival);
        }
        // An ApplicationSet reads all of a generator's file, and what it uses of that has arrived.
        let only_generates = |reader: usize| {
            let Deployment { declaration, render, .. } = &fleet.deployments[reader];
            let kind = declaration.as_ref().and_then(|node| node.str_at(&["kind"]));
            kind == Some("ApplicationSet") && render.why_not_whole().is_none()
        };
        // A spec or a variable that a deployment is given and does not use is no place that it reads.
        let unseen = self
            .file_readers
            .iter()
            .copied()
            .filter(|reader| !only_carries.contains_key(reader) && !only_generates(*reader))
            .collect::<Vec<_>>();
        only_carries
            .into_iter()
            .filter(|(_, carries)| !carries)
            .map(|(deployment, _)| deployment)
            .chain(unseen)
    }

    /// The arrivals that are not merely on their way.
    pub(crate) fn landings(&self) -> impl Iterator<Item = &Arrival> {
        self.arrivals.iter().filter(|arrival| arrival.stage != Stage::HandedOn)
    }
}

/// Each with the index of its range, and whether it still stands.
fn arrivals(watch: &Watch, deployment: usize, render: &Render) -> Vec<(usize, bool, Arrival)> {
    let mut found = Vec::new();
    for view in View::all(render) {
        each_scalar(view.node, &mut |field, scalar| {
            let mut later =
                view.winner_over(&scalar.text).map(|winner| (winner, Vec::<usize>::new()));
            for text in scalar.text.history() {
                let hits = watch.hits(text);
                for &index in hits
                    .iter()
                    .filter(|index| later.as_ref().is_none_or(|(_, kept)| !kept.contains(index)))
                {
                    let value = later.as_ref().map_or(text, |(later, _)| later).clone();
                    let arrival = Arrival {
                        deployment,
                        object: view.object.clone(),
                        field: view.name(field),
                        stage: view.stage_of(field),
                        value,
                    };
                    found.push((index, later.is_none(), arrival));
                }
                later = Some((text, hits));
            }
        });
    }
    found
}
