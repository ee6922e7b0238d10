use std::cmp::Ordering;

use repin_policy::Level::{Major, Minor, Patch};
use repin_policy::{Order, compare_versions, is_version, jump};

use crate::registry::{at, chosen, policy};

#[test]
fn a_tag_moves_within_its_shape() {
    let nginx = "latest 1.25-alpine 1.27-alpine 1.27.3-alpine 1.29 1.28-bookworm 2.0-alpine";
    let cases = [
        (Patch, "1.25-alpine", nginx, "1.25-alpine"),
        (Minor, "1.25-alpine", nginx, "1.27-alpine"),
        (Major, "1.25-alpine", nginx, "2.0-alpine"),
        (Minor, "v1.2.3", "v1.10.0 1.11.0 v1.12.0-rc.1 v2.0.0 20260101", "v1.10.0"),
        (Patch, "2.3.7.5365", "2.3.7.5400 2.3.8.1 2.4.0.1 2.3.9", "2.3.8.1"),
        (Major, "14.7-alpine3.17", "15.1-alpine3.17 15.2-alpine3.18", "15.1-alpine3.17"),
        (Major, "16", "17 20260101 4821377 1234e56 48213 17a", "17"),
        (Major, "99.1.0", "100.0.0 2021.12.16", "100.0.0"),
        (Minor, "2025.01.05", "2025.10.1 2025.09.30 2026.1.1", "2025.10.1"),
        (Major, "20251231", "20260105 99999999 3 202601051200", "20260105"),
        (
            Major,
            "bookworm-20250101-slim",
            "bookworm-20260101-slim trixie-20260201-slim",
            "bookworm-20260101-slim",
        ),
        (
            Minor,
            "RELEASE.2025-01-05T22-17-24Z",
            "RELEASE.2025-04-22T01-00-00Z",
            "RELEASE.2025-04-22T01-00-00Z",
        ),
        (Minor, "jdk17-1.2", "jdk17-1.3 jdk21-1.4", "jdk17-1.3"),
        (Minor, "go1.21", "go1.22 1.23", "go1.22"),
        (
            Patch,
            "7.2.4-debian-12-r9",
            "7.2.4-debian-12-r10 7.2.5-debian-13-r0",
            "7.2.4-debian-12-r10",
        ),
        (Minor, "2.0.0-beta.9", "2.0.0-rc.2 2.0.0-rc.10 2.1.0-rc.1", "2.0.0-rc.10"),
        (Minor, "2.0.0-rc.1", "2.0.0-rc.2 2.0.0", "2.0.0"),
        (Minor, "1.5.0", "1.4.0", "downgrade to 1.4.0"),
        (Major, "latest", nginx, "NotAVersion"),
    ];
    for (level, current, tags, expected) in cases {
        assert_eq!(chosen(&policy(Order::Follow(level)), at(current), tags), expected, "{current}");
    }
}

#[test]
fn a_commit_hash_is_never_a_version() {
    let tags = "1234567 1234e56 0abc123 abc1234 3f15c sha-3312345 sha-1234 pr-1216 v1-3f15cb8 \
                0.0.1-103-g20baf39 9e61a68b98fc980275a966137927b79e0d575103 main-1643898245";
    for tag in tags.split(' ') {
        assert!(!is_version(tag), "{tag}");
    }
}

#[test]
fn versions_compare_only_within_a_shape() {
    assert_eq!(compare_versions("v1.9.0", "v1.10.0"), Some(Ordering::Less));
    assert_eq!(compare_versions("2.0.0", "2.0.0-rc.1"), Some(Ordering::Greater));
    assert_eq!(compare_versions("1.2-alpine", "1.3"), None);
    assert_eq!(compare_versions("abc1234", "abc1235"), None);
    let jumps = [("1.2.3", "v2.0"), ("1.2.3", "1.1.0"), ("1.2.3-r1", "1.2.3-r2"), ("1.2", "1.2")];
    assert_eq!(jumps.map(|(a, b)| jump(a, b)), [Some(Major), Some(Minor), Some(Patch), None]);
}
