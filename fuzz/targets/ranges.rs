//! A semver range, then versions: `||` is a union, and the order of versions is total.
#![no_main]

use repin_gosyntax::{Range, Version};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.lines();
    let source = lines.next().unwrap_or_default();
    let mut versions: Vec<_> = lines.filter_map(Version::parse).take(16).collect();
    versions.sort();
    for (index, version) in versions.iter().enumerate() {
        assert!(versions[index..].iter().all(|later| version <= later && later >= version));
    }
    let Ok(range) = Range::new(source) else { return };
    let Ok(parts) = source.split("||").map(Range::new).collect::<Result<Vec<_>, _>>() else {
        return;
    };
    for version in &versions {
        assert_eq!(range.contains(version), parts.iter().any(|part| part.contains(version)));
    }
});
