//! Two image references, and whatever else is read from one line: URLs, paths, digests, durations.
#![no_main]

use std::cmp::Ordering;

use repin_policy::{Digest, ImageName, Platform, Reference, compare_versions, jump};
use repin_source::{RemoteUrl, TreePath, redact_urls};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (one, other) = input.split_once('\n').unwrap_or((input, "1.0"));
    assert_eq!(Reference::split(one).to_string(), one);
    if let Ok(name) = ImageName::parse(one) {
        assert_eq!(format!("{}/{}", name.host(), name.path()), name.as_str());
        assert_eq!(ImageName::parse(name.as_str()).ok(), Some(name));
    }
    if let Ok(digest) = Digest::parse(one) {
        assert_eq!(format!("{}:{}", digest.algorithm(), digest.hex()), digest.as_str());
    }
    if let Ok(platform) = Platform::parse(one) {
        assert!(platform.accepts(&platform));
    }
    if let Some(path) = TreePath::new(one) {
        assert!(
            !path.as_str().starts_with('/') && path.as_str().split('/').all(|name| name != "..")
        );
    }
    assert_eq!(compare_versions(one, other), compare_versions(other, one).map(Ordering::reverse));
    let _ = (jump(one, other), RemoteUrl::parse(one), redact_urls(input));
    let _ = (repin_gosyntax::parse_duration(one), repin_gosyntax::parse_age(one));
});
