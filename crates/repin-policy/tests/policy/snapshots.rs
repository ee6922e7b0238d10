use repin_policy::{Facts, ImageName, Need, ScanError, ScanErrorKind, Snapshot, Subject};
use repin_source::{Diagnostic, File};
use serde_json::json;

use crate::registry::digest;

fn parse(text: impl Into<Vec<u8>>) -> Result<Snapshot, Diagnostic> {
    Snapshot::parse(&File::detached("tags.json", text))
}

fn nginx() -> Subject {
    ImageName::parse("nginx").unwrap().into()
}

#[test]
fn spellings_merge_and_what_is_written_reads_back() {
    let text = json!({
        "nginx": {"2": {"digest": digest('a')}, "1": {}},
        "docker.io/library/nginx": {"2": {"time": "2026-01-01T01:00:00+01:00", "pushed": true}},
    });
    let snapshot = parse(format!("\u{feff}{text:#}").replace('\n', "\r\n")).unwrap();
    let mut written = Vec::new();
    snapshot.write(&mut written).unwrap();
    let two = json!({"digest": digest('a'), "time": "2026-01-01T00:00:00Z", "pushed": true});
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&written).unwrap(),
        json!({"docker.io/library/nginx": {"1": {}, "2": two}})
    );
    assert_eq!(parse(written), Ok(snapshot));
}

#[test]
fn what_is_absent_is_a_failed_scan() {
    let snapshot = parse(r#"{"nginx": {"1": {}}}"#).unwrap();
    let error = |need| snapshot.answer(&need).error().map(ToString::to_string);
    let redis = ImageName::parse("redis").unwrap().into();
    assert_eq!(
        error(Need::Tags(redis)).unwrap(),
        "the snapshot has no image docker.io/library/redis"
    );
    assert!(error(Need::Digest(nginx(), "1".into())).unwrap().contains("no digest for"));
    assert!(error(Need::Time(nginx(), "2".into())).unwrap().contains("no tag"));
    assert_eq!(error(Need::Time(nginx(), "1".into())), None);
}

#[test]
fn a_failed_listing_is_not_written_as_a_short_one() {
    let snapshot = parse(json!({"nginx": {"1": {"digest": digest('a')}}}).to_string()).unwrap();
    let mut facts = Facts::from_iter([snapshot.answer(&Need::Digest(nginx(), "1".into()))]);
    assert_eq!(Snapshot::from(&facts), snapshot);
    facts.insert(Need::Tags(nginx()).failed(ScanError::new(ScanErrorKind::Denied, "401")));
    assert_eq!(Snapshot::from(&facts), Snapshot::default());
    facts.forget(&nginx());
    assert!(!facts.has(&Need::Tags(nginx())));
}

#[test]
fn a_fault_has_a_line() {
    let cases = [
        (r#""nginx:1": {}"#, "leave out the tag"),
        (r#""nginx": ["1"]"#, "tags as keys"),
        (r#""nginx": {"a b": {}}"#, "not a tag"),
        (r#""nginx": {"1": {"digest": "sha256:1"}}"#, "not a digest"),
        (r#""nginx": {"1": {"digets": ""}}"#, "digets"),
        (r#""nginx": {"1": {"platforms": []}, "1": {"platforms": ["a/b"]}}"#, "twice"),
        (r#""nginx": {}}}"#, "trailing"),
    ];
    for (line, cause) in cases {
        let error = parse(format!("{{\n{line}}}\n")).unwrap_err().to_string();
        assert!(error.starts_with("tags.json:2:") && error.contains(cause), "{error}");
    }
}
