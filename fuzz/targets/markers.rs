//! One marked file, as YAML and as an `.env` file, beside the policy `flux-system:api`.
#![no_main]

use repin_fuzz::{allow_caught_panics, assert_settles};
use repin_source::Tree;

const POLICIES: &str = "\
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageRepository
metadata: {name: api, namespace: flux-system}
spec: {image: ghcr.io/acme/api}
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImagePolicy
metadata: {name: api, namespace: flux-system}
spec: {imageRepositoryRef: {name: api}, policy: {semver: {range: 1.x}}}
";

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |bytes: &[u8]| {
    for name in ["marked.yaml", "marked.env"] {
        let (policies, config) = (POLICIES.as_bytes(), b"files: ['*.env']".as_slice());
        assert_settles(&Tree::in_memory([("api.yaml", policies), ("repin.yaml", config), (name, bytes)]));
    }
});
