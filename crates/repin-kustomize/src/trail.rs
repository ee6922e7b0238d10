//! What a build met on its way, kept with each base so that sharing the base loses none of it.

use std::sync::Arc;

use repin_source::{Reads, TreePath};
use rustc_hash::FxHashSet;

use crate::{Build, Chart, Gap, Offer};

/// Those of bases are linked and not copied, so depth and diamonds cost nothing.
#[derive(Default)]
pub(crate) struct Trail {
    pub(crate) reads: Reads,
    pub(crate) folders: Vec<TreePath>,
    pub(crate) offers: Vec<Offer>,
    pub(crate) charts: Vec<Arc<Chart>>,
    gaps: Vec<Gap>,
    bases: Vec<Arc<Trail>>,
    has_gap: bool,
}

impl Trail {
    pub(crate) fn add_gap(&mut self, gap: Gap) {
        self.gaps.push(gap);
        self.has_gap = true;
    }

    pub(crate) fn add_base(&mut self, base: Arc<Self>) {
        self.has_gap |= base.has_gap;
        self.bases.push(base);
    }

    pub(crate) fn has_gap(&self) -> bool {
        self.has_gap
    }

    /// Each trail below this one once, and then this one.
    pub(crate) fn all(&self) -> Vec<&Self> {
        fn collect<'a>(
            trail: &'a Trail,
            seen: &mut FxHashSet<*const Trail>,
            all: &mut Vec<&'a Trail>,
        ) {
            for base in &trail.bases {
                if seen.insert(Arc::as_ptr(base)) {
                    collect(base, seen, all);
                }
            }
            all.push(trail);
        }
        let mut all = Vec::new();
        collect(self, &mut FxHashSet::default(), &mut all);
        all
    }

    pub(crate) fn report(&self) -> Build {
        let (mut build, mut gaps) = (Build::default(), FxHashSet::default());
        for trail in self.all() {
            build.reads.extend(&trail.reads);
            build.folders.extend(trail.folders.iter().cloned());
            build.offers.extend(trail.offers.iter().cloned());
            build.charts.extend(trail.charts.iter().cloned());
            build.gaps.extend(trail.gaps.iter().filter(|gap| gaps.insert(*gap)).cloned());
        }
        build.folders.sort();
        build.folders.dedup();
        build
    }
}
