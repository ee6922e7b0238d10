use fastrand::Rng;
use repin_gosyntax::{Range, Version};
use serde_json::json;

use crate::helm::{ask, assert_none_differ, pick};

fn version(random: &mut Rng, numbers: &str) -> String {
    let count = random.choice([1, 2, 3, 3, 3]).unwrap();
    let core: Vec<_> = (0..count).map(|_| pick(random, numbers)).collect();
    let suffix = pick(random, "∅ ∅ ∅ ∅ ∅ ∅ -0 -1 -rc.1 -rc.2 -rc.10 -rc -alpine +b.1 -a-b+c");
    format!("{}{}{suffix}", pick(random, "∅ ∅ v"), core.join("."))
}

fn alternative(random: &mut Rng) -> String {
    let bound = |random: &mut Rng| version(random, "0 0 0 1 1 1 2 2 02 x X *");
    if random.u8(..8) == 0 {
        return format!("{} - {}", bound(random), bound(random));
    }
    let terms = (0..random.usize(1..3)).map(|_| {
        let operator = pick(random, "∅ = != > < >= => <= =< ~ ~> ^ ^");
        format!("{operator}{}{}", random.choice(["", "", " "]).unwrap(), bound(random))
    });
    terms.collect::<Vec<_>>().join(random.choice([" ", ",", ", ", " , "]).unwrap())
}

#[test]
fn masterminds_admits_the_same_versions() {
    let mut random = Rng::with_seed(2);
    let (mut cases, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..2500 {
        let count = random.choice([1, 1, 1, 2]).unwrap();
        let text = (0..count).map(|_| alternative(&mut random)).collect::<Vec<_>>().join(" || ");
        let range = Range::new(&text).unwrap();
        for _ in 0..6 {
            let version = version(&mut random, "0 0 1 1 2 3 01");
            ours.push(range.contains(&Version::parse(&version).unwrap()));
            cases.push(json!({"range": text, "version": version}));
        }
    }
    assert!(ours.iter().filter(|&&admitted| admitted).count() > 2000);
    let go = ask("semverCompare .range .version", json!(cases)).unwrap();
    let differing = cases.iter().zip(ours).zip(go).filter(|((_, ours), go)| go != ours);
    assert_none_differ(
        &differing.map(|((case, _), go)| format!("{case}: Go says {go}")).collect::<Vec<_>>(),
    );
}

#[test]
fn masterminds_refuses_the_same() {
    let refused =
        |range, version| ask("semverCompare .r .v", json!([{"r": range, "v": version}])).is_err();
    for range in ["", "1 ||", ">=", "1.2.3.4", "latest", ">1,", ">=1<2", "1.0.0-01", "==1", "1 -2"]
    {
        assert!(Range::new(range).is_err() && refused(range, "1.0.0"), "{range}");
    }
    for version in
        ["V1.2.3", "1.2.3.4", "1.2.3_1", "1.0.0-01", "1.0.0-", "1..0", "18446744073709551616"]
    {
        assert!(Version::parse(version).is_none() && refused("*", version), "{version}");
    }
}
