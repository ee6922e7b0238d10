use std::time::Duration;

use repin_policy::{
    DigestRule, Guards, Order, Outcome, Platform, Policy, Snapshot, choose_together,
};
use serde_json::{Value as Json, json};

use crate::digests::pinned;
use crate::registry::{Registry, at, brief, digest, now, plain, semver};

const KEY: &str = "-----BEGIN PUBLIC KEY-----\r\nAAAA\r\nBBBB\r\n-----END PUBLIC KEY-----\r\n";

fn aged() -> Policy {
    let guards = Guards { min_age: Some(Duration::from_secs(3 * 86_400)), ..Guards::default() };
    Policy { guards, ..semver("*") }
}

fn verified() -> Policy {
    Policy { guards: Guards { key: Some(KEY.into()), ..Guards::default() }, ..semver("*") }
}

fn day(day: u8) -> Json {
    json!({"time": format!("2026-06-{day:02}T00:00:00Z")})
}

fn signed(digit: char, by_the_key: bool) -> Json {
    json!({"digest": digest(digit), "verified": {"AAAABBBB": by_the_key}})
}

fn kept_back(outcome: &Outcome) -> Vec<String> {
    let mark = |unchecked| if unchecked { "?" } else { ":" };
    let all = outcome.story.kept_back.iter();
    all.map(|kept| format!("{}{} {}", kept.tag, mark(kept.why.is_unchecked()), kept.why)).collect()
}

#[test]
fn the_best_tag_that_is_old_enough_wins() {
    let epoch = json!({"time": "1980-01-01T00:00:01Z"});
    let tags = json!({"1.0.0": day(1), "1.1.0": day(7), "1.2.0": epoch, "1.3.0": day(8)});
    let outcome = Registry::with(tags).choose(&aged(), at("1.0.0"));
    assert_eq!(brief(&outcome), "1.1.0");
    assert_eq!(
        kept_back(&outcome),
        [
            "1.3.0: it is younger than minAge until 2026-06-11T00:00:00Z",
            "1.2.0? it has no real time, so minAge cannot be checked"
        ]
    );
}

#[test]
fn guards_never_lead_below_the_current_tag() {
    let tags = json!({"1.0.0": day(1), "1.1.0": day(9), "1.3.0": day(9)});
    let forced = Policy { may_downgrade: true, ..aged() };
    for (current, expected, asked) in
        [("1.1.0", "1.1.0", 2), ("1.2.0", "KeptBack", 2), ("1.3.0", "1.3.0", 1)]
    {
        let mut registry = Registry::with(tags.clone());
        assert_eq!(brief(&registry.choose(&forced, at(current))), expected);
        assert_eq!(registry.rounds.concat().len(), asked, "{current}");
    }
}

#[test]
fn candidates_are_looked_up_in_growing_batches() {
    let tags = (0..500).map(|minor| (format!("1.{minor}.0"), day(if minor < 480 { 1 } else { 9 })));
    let mut registry = Registry::with(tags.collect());
    assert_eq!(brief(&registry.choose(&aged(), at("1.0.0"))), "1.479.0");
    assert_eq!(registry.rounds.iter().map(Vec::len).collect::<Vec<_>>(), [1, 1, 1, 2, 4, 8, 16]);
}

#[test]
fn every_platform_must_be_there() {
    let platforms = ["linux/amd64", "linux/arm64/v8"].map(|p| Platform::parse(p).unwrap()).into();
    let policy = Policy { guards: Guards { platforms, ..Guards::default() }, ..semver("*") };
    let outcome = Registry::with(json!({
        "1.0.0": {"platforms": ["linux/amd64/v2", "linux/arm64"]},
        "1.1.0": {"platforms": ["linux/amd64", "windows/arm64"]},
        "1.2.0": {},
    }))
    .choose(&policy, None);
    assert_eq!(brief(&outcome), "1.0.0");
    assert!(kept_back(&outcome)[0].starts_with("1.2.0? platforms cannot be checked"));
    assert_eq!(kept_back(&outcome)[1], "1.1.0: it has no image for linux/arm64/v8");
}

#[test]
fn the_digest_that_was_verified_is_pinned_and_a_scan_repeats_the_choice() {
    let tags = json!({"1.0.0": {}, "1.1.0": signed('b', true), "1.2.0": signed('c', false)});
    let mut registry = Registry::with(tags);
    let outcome = registry.choose(&verified(), at("1.0.0"));
    assert_eq!(brief(&outcome), "1.1.0@b");
    assert_eq!(kept_back(&outcome), ["1.2.0: it has no signature by the key"]);
    assert_eq!(Snapshot::from(&registry.facts), registry.snapshot);
}

#[test]
fn a_tag_that_was_pushed_again_must_pass_again() {
    let mut registry = Registry::with(json!({"1.0.0": signed('b', false)}));
    let old = digest('a');
    let always = Policy { digest: DigestRule::Always, ..verified() };
    let same = Policy { order: Order::Same(None), ..verified() };
    assert_eq!(brief(&registry.choose(&always, pinned("1.0.0", &old))), "KeptBack");
    assert_eq!(brief(&registry.choose(&same, pinned("1.0.0", &old))), "KeptBack");
    let kept = Policy { digest: DigestRule::IfNotPresent, ..verified() };
    assert_eq!(brief(&registry.choose(&kept, pinned("1.0.0", &old))), "1.0.0@a");
}

fn together(api: Json, web: Json, web_policy: &Policy, current: [&str; 2]) -> Vec<String> {
    let named = |name, like: &Policy| Policy {
        guards: like.guards.clone(),
        digest: like.digest,
        ..Policy::new(name, like.order.clone()).unwrap()
    };
    let (first, second) = (named("api", &semver("*")), named("web", web_policy));
    let group = [(&first, at(current[0])), (&second, at(current[1]))];
    let mut registry = Registry::of(json!({"api": api, "web": web}));
    let outcomes = registry.settle(|facts| choose_together(&group, facts, now()));
    outcomes
        .iter()
        .flat_map(|outcome| [brief(outcome)].into_iter().chain(kept_back(outcome)))
        .collect()
}

#[test]
fn a_group_moves_to_one_tag_or_waits() {
    let (api, any) = (|| plain("1.0.0 1.1.0 1.2.0"), semver("*"));
    let waits = "1.2.0: it waits for web, which is in its group";
    let start = ["1.0.0"; 2];
    assert_eq!(together(api(), api(), &any, start), ["1.2.0", "1.2.0"]);
    assert_eq!(together(api(), plain("1.0.0 1.1.0"), &any, start), ["1.1.0", waits, "1.1.0"]);
    assert_eq!(together(api(), plain("x"), &any, start), ["KeptBack", waits, "NoMatchingTag"]);
    assert_eq!(
        together(api(), plain("1.0.0 1.1.0"), &any, ["1.2.0", "1.0.0"]),
        ["KeptBack", "KeptBack", "1.1.0: it waits for api, which is in its group"]
    );
    let needs_digest = Policy { digest: DigestRule::IfNotPresent, ..any };
    assert_eq!(together(api(), api(), &needs_digest, start), ["KeptBack", waits, "failed"]);
    let young = "1.2.0: it is younger than minAge until 2026-06-12T00:00:00Z";
    let web = json!({"1.1.0": day(1), "1.2.0": day(9)});
    assert_eq!(together(api(), web, &aged(), start), ["1.1.0", waits, "1.1.0", young]);
}
