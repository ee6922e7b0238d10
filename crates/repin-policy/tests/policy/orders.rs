use std::cmp::Ordering;

use repin_policy::{
    Current, Direction, Exclusion, Filter, Need, Order, Policy, ScanError, ScanErrorKind,
};
use serde_json::json;

use crate::registry::{Registry, at, brief, chosen, plain, policy, semver};

fn filtered(order: Order, pattern: &str, extract: &str) -> Policy {
    Policy { filter: Some(Filter::parse(pattern, extract).unwrap()), ..policy(order) }
}

#[test]
fn each_order_takes_its_best() {
    let lenient = |range| Order::lenient_semver(range).unwrap();
    let strict = |range| Order::semver(range).unwrap();
    let cases = [
        (strict("1.x"), "1.9.0 1.10.0 1.11 1.12.0-rc.1 2.0.0 latest", "1.10.0"),
        (strict(">=1.0.0-0"), "1.0.0 1.1.0-rc.2 1.1.0-rc.10", "1.1.0-rc.10"),
        (strict("*"), "1.2.3 v1.2.3", "v1.2.3"),
        (strict("*"), "2024.01.05 2023.12.31", "2024.01.05"),
        (strict("*"), "1.2 v3 1.2.3.4", "NoMatchingTag"),
        (lenient(""), "1.2.0 1.3 2-alpine 4821377", "1.3"),
        (lenient("~1.2"), "1.2 1.2.0 v1.2.0", "v1.2.0"),
        (Order::Alphabetical(Direction::Asc), "a B b10 b9", "b9"),
        (Order::Alphabetical(Direction::Desc), "a B b10 b9", "B"),
        (Order::Numerical(Direction::Asc), "9 10 latest 12345e7 inf", "10"),
        (Order::Numerical(Direction::Asc), "1.9 1.10", "1.9"),
        (Order::Numerical(Direction::Asc), "1 01 1.0", "01"),
        (Order::Numerical(Direction::Asc), "9007199254740992 9007199254740993", "9007199254740993"),
        (Order::Numerical(Direction::Desc), "9 10 0.5", "0.5"),
    ];
    for (order, tags, expected) in cases {
        assert_eq!(chosen(&policy(order.clone()), None, tags), expected, "{order} on {tags}");
    }
}

#[test]
fn a_filter_ranks_by_what_it_extracts() {
    let policy = filtered(Order::Numerical(Direction::Asc), r"^main-\w+-(?P<ts>\d+)$", "$ts");
    assert_eq!(chosen(&policy, None, "main-f-9 main-b-10 main-a-10 dev-a-99"), "main-a-10");
    assert_eq!(chosen(&policy, at("main-b-10"), "main-b-10 main-a-10"), "main-b-10");
    assert!(policy.fits("main-a-1") && !policy.fits("dev-a-1"));
    assert_eq!(policy.compare("main-f-9", "main-a-10"), Some(Ordering::Less));
    assert_eq!(policy.compare("main-f-9", "dev-a-10"), None);
    let signed = filtered(Order::Numerical(Direction::Asc), r"^n(.*)", "$1");
    assert_eq!(chosen(&signed, None, "n-10 n-9.5 n-9.75"), "n-9.5");
}

#[test]
fn the_story_counts_each_step() {
    let mut policy = filtered(Order::semver("1.x").unwrap(), "^[^x]", "");
    policy.exclusions.push(Exclusion::glob("1.9.*").unwrap());
    let tags = "1.9.0 sha256-ab.att x latest 2.0.0 1.7.0-rc.1 1.1.0 1.2.0 1.3.0 1.4.0 1.5.0";
    let story = Registry::with(plain(tags)).choose(&policy, None).story;
    assert_eq!(
        story.to_string(),
        "11 tags: 2 excluded, 1 not matching the filter, 1 not a version, 1 outside the range, \
         1 with a pre-release suffix, 5 left"
    );
    assert_eq!(story.runners_up, ["1.4.0", "1.3.0", "1.2.0"].map(Into::into));
}

#[test]
fn attachments_are_never_candidates() {
    let hex = "a".repeat(64);
    let tags = format!("build-1 sha256-{hex} sha256-{hex}.sig sha256-{hex}.att sha256-{hex}.sbom");
    assert_eq!(chosen(&policy(Order::Alphabetical(Direction::Asc)), None, &tags), "build-1");
}

#[test]
fn only_a_tag_that_fits_is_kept_from_a_downgrade() {
    let tags = "1.0.0 1.1.0";
    assert_eq!(chosen(&semver("1.x"), at("1.2.0"), tags), "downgrade to 1.1.0");
    assert_eq!(chosen(&semver("1.0.x"), at("1.1.0"), tags), "1.0.0");
    let other_image = Current { tag: Some("1.2.0"), ..Current::default() };
    assert_eq!(chosen(&semver("1.x"), Some(other_image), tags), "1.1.0");
    let exclusions = vec![Exclusion::pattern(r"^1\.2").unwrap()];
    assert_eq!(chosen(&Policy { exclusions, ..semver("1.x") }, at("1.2.0"), tags), "1.1.0");
    assert_eq!(
        chosen(&Policy { may_downgrade: true, ..semver("1.x") }, at("1.2.0"), tags),
        "1.1.0"
    );
    assert_eq!(chosen(&semver("1.x"), at("1.1.0"), "1.1.0 v1.1.0"), "1.1.0");
}

#[test]
fn under_alphabetical_a_placeholder_is_replaced() {
    let cases = [
        ("latest", "2026-01-05", false),
        ("latest", "bookworm", false),
        ("latest", "abc1234", false),
        ("v0.0.0", "1.0.1", false),
        ("placeholder-0", "main-5", false),
        ("2026-02-01", "2026-01-05", true),
        ("noble", "jammy", true),
        ("fedcbaa", "1234567", true),
        ("main-20260201-1234567", "main-20260105-abc12de", true),
        ("RELEASE.2026-02-01T10-00-00Z", "RELEASE.2026-01-05T09-00-00Z", true),
    ];
    for (current, listed, stays) in cases {
        let result = chosen(&policy(Order::Alphabetical(Direction::Asc)), at(current), listed);
        assert_eq!(result != listed, stays, "{current} against {listed}");
    }
}

#[test]
fn newest_goes_by_real_times_and_needs_them_all() {
    let tags = json!({
        "a": {"time": "2026-03-01T00:00:00Z"}, "b": {"time": "2026-02-01T00:00:00Z"},
        "c": {"time": "1970-01-01T00:00:00Z"}, "d": {},
    });
    let (newest, mut registry) = (policy(Order::Newest), Registry::with(tags));
    let outcome = registry.choose(&newest, at("gone"));
    assert_eq!(brief(&outcome), "a");
    assert_eq!(outcome.story.to_string(), "4 tags: 2 with no time, 2 left");

    let outage = ScanError::new(ScanErrorKind::Temporary, "503");
    registry.facts.insert(Need::Time(newest.subject.clone(), "a".into()).failed(outage));
    assert_eq!(brief(&registry.choose(&newest, at("b"))), "failed");

    let many: String = (0..10_001).map(|number| format!("{number} ")).collect();
    assert_eq!(chosen(&newest, None, &many), "failed");
}

#[test]
fn a_list_that_did_not_arrive_decides_nothing() {
    assert_eq!(brief(&Registry::of(json!({})).choose(&semver("*"), at("1.0.0"))), "failed");
}

#[test]
fn the_single_pass_agrees_with_a_full_sort() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..200 {
        let mut versions: Vec<_> =
            (0..random.usize(1..60)).map(|_| [0; 3].map(|_| random.u8(..12))).collect();
        let text = |[a, b, c]: &[u8; 3]| format!("{a}.{b}.{c}");
        let tags: Vec<_> = versions.iter().map(text).collect();
        let outcome = Registry::with(plain(&tags.join(" "))).choose(&semver("*"), None);
        versions.sort();
        versions.dedup();
        let mut ranked = vec![brief(&outcome)];
        ranked.extend(outcome.story.runners_up.iter().map(ToString::to_string));
        assert_eq!(ranked, versions.iter().rev().take(4).map(text).collect::<Vec<_>>());
    }
}

#[test]
fn a_policy_that_cannot_work_says_what_to_do() {
    let cases = [
        (Order::semver(">=${min}").unwrap_err(), "`${min}`", "postBuild"),
        (Order::semver("latest").unwrap_err(), "`latest` is no version", "1.x"),
        (Filter::parse("^${color}-", "").unwrap_err(), "`${color}`", "postBuild"),
        (Filter::parse(r"(?P<ts>\d+)", "$ts_1").unwrap_err(), "`ts_1`", "${ts}"),
        (Filter::parse(r"(?P<ts>\d+)", "${time}").unwrap_err(), "`time`", "are: ts"),
        (Filter::parse(r"\d+", "$ts").unwrap_err(), "`ts`", "(?P<ts>"),
    ];
    for (error, message, help) in cases {
        assert!(error.to_string().contains(message), "{error}");
        assert!(error.help().unwrap().contains(help), "{:?}", error.help());
    }
}
