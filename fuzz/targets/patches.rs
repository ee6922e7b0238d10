//! A kustomization at the root, with its resources and patches: what is built has true origins.
#![no_main]

use repin_fuzz::{allow_caught_panics, assert_all_origins, tree};
use repin_kustomize::{Kustomize, Options, print};
use repin_source::TreePath;

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |input: &str| {
    let kustomize = Kustomize::new(tree(input), Default::default(), Options::default());
    let build = kustomize.build(&TreePath::root());
    build.objects.iter().for_each(|object| assert_all_origins(&object.node));
    if let Ok(printed) = print(&build.objects) {
        assert_eq!(repin_yaml::parse(&printed.into()).error, None);
    }
});
