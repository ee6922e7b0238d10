//! A whole repository, checked, planned, written and planned again.
#![no_main]

use repin_fuzz::{allow_caught_panics, assert_settles, tree};

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |input: &str| assert_settles(&tree(input)));
