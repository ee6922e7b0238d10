use repin_policy::DigestRule::{Always, IfNotPresent, Never};
use repin_policy::{Current, Order, Policy};
use serde_json::json;

use crate::registry::{Registry, at, brief, digest, policy, semver};

pub fn pinned<'a>(tag: &'a str, digest: &'a str) -> Option<Current<'a>> {
    Some(Current { tag: Some(tag), digest: Some(digest), same_image: true, wants_digest: true })
}

fn registry() -> Registry {
    let listed = json!({"digest": digest('b')});
    Registry::with(json!({"1.1.0": listed, "2.0.0": {}, "latest": listed}))
}

#[test]
fn only_if_not_present_keeps_a_digest_while_its_tag_stays() {
    let old = digest('a');
    let cases = [
        (Never, at("1.0.0"), "1.1.0"),
        (Never, pinned("1.0.0", &old), "1.1.0@b"),
        (Never, pinned("1.1.0", &old), "1.1.0@b"),
        (IfNotPresent, pinned("1.1.0", ""), "1.1.0@b"),
        (IfNotPresent, pinned("1.1.0", "sha256:todo"), "1.1.0@b"),
        (
            IfNotPresent,
            pinned("1.1.0", &old).map(|pins| Current { same_image: false, ..pins }),
            "1.1.0@b",
        ),
        (IfNotPresent, at("1.1.0"), "1.1.0@b"),
        (IfNotPresent, pinned("1.1.0", &old), "1.1.0@a"),
        (Always, pinned("1.1.0", &old), "1.1.0@b"),
    ];
    for (digest, current, expected) in cases {
        let outcome = registry().choose(&Policy { digest, ..semver("1.x") }, current);
        assert_eq!(brief(&outcome), expected, "{digest:?} from {current:?}");
    }
}

#[test]
fn a_new_tag_is_never_chosen_without_the_digest_that_it_needs() {
    assert_eq!(brief(&registry().choose(&semver("*"), pinned("1.1.0", &digest('b')))), "failed");
}

#[test]
fn the_same_tag_gets_its_new_digest_with_no_listing() {
    let (same, old) = (policy(Order::Same(None)), digest('a'));
    let mut asked = registry();
    assert_eq!(brief(&asked.choose(&same, pinned("1.1.0", &old))), "1.1.0@b");
    assert_eq!(asked.rounds.concat().len(), 1);
    assert_eq!(brief(&registry().choose(&same, None)), "latest@b");
    let digest_alone = pinned("", &old).map(|pins| Current { tag: None, ..pins });
    assert_eq!(brief(&registry().choose(&same, digest_alone)), "NotAVersion");
    let named = policy(Order::Same(Some("latest".into())));
    assert_eq!(brief(&registry().choose(&named, at("1.0.0"))), "latest@b");
}
