//! Random trees against the real kustomize.
//!
//! `REPIN_TREES` and `REPIN_SEED` choose how many, and the first seed. With `REPIN_KEEP` set to a
//! folder, each tree that disagrees is written there.

use std::env;
use std::ops::Range;
use std::path::Path;

use crate::judge::{Files, difference, ours, real, write};
use crate::random::{Case, TOP};

/// kustomize spends most of a small build on starting up, so trees that build are given to it as the bases of one.
const PACK: usize = 32;

#[derive(Default)]
struct Tally {
    packed: usize,
    alone: usize,
    refused: usize,
    disagreements: Vec<u64>,
}

impl Tally {
    fn compare_alone(&mut self, case: &Case) {
        let (ours, real) = (ours(&case.files, TOP), real(&case.files, TOP));
        self.alone += 1;
        self.refused += usize::from(real.is_err());
        if let Some(difference) = difference(&ours, &real) {
            println!("seed {}: {difference}\n", case.seed);
            self.disagreements.push(case.seed);
            if let Some(keep) = env::var_os("REPIN_KEEP") {
                write(&case.files, &Path::new(&keep).join(case.seed.to_string()));
            }
        }
    }

    /// Halves a pack that does not build as one, or on which the two disagree.
    fn compare(&mut self, cases: &[Case]) {
        if cases.len() < 2 {
            return cases.iter().for_each(|case| self.compare_alone(case));
        }
        let (mut files, mut list) = (Files::new(), String::from("resources:\n"));
        for Case { seed, files: own, .. } in cases {
            files.extend(own.iter().map(|(path, bytes)| (format!("{seed}/{path}"), bytes.clone())));
            list += &format!("- {seed}/{TOP}\n");
        }
        files.insert("kustomization.yaml".into(), list.into());
        let ours = ours(&files, ".");
        if ours.is_ok() && ours == real(&files, ".") {
            self.packed += cases.len();
        } else {
            cases.chunks(cases.len().div_ceil(2)).for_each(|half| self.compare(half));
        }
    }
}

#[test]
fn random_trees_build_as_in_kustomize() {
    let number = |name, default| env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, count) = (number("REPIN_SEED", 0), number("REPIN_TREES", 300));
    assert_eq!(disagreements(first..first + count), [0; 0], "these seeds disagree");
}

pub fn disagreements(seeds: Range<u64>) -> Vec<u64> {
    let (mut tally, mut pack) = (Tally::default(), Vec::new());
    for case in seeds.map(Case::new) {
        if case.can_be_a_base {
            pack.push(case);
        } else {
            tally.compare_alone(&case);
        }
        if pack.len() == PACK {
            tally.compare(&std::mem::take(&mut pack));
        }
    }
    tally.compare(&pack);
    let Tally { packed, alone, refused, disagreements } = tally;
    println!("{packed} trees in packs and {alone} alone, of which kustomize refused {refused}");
    disagreements
}
