//! How Helm is run: its limits, what it may reach, and the cache.

use std::assert_matches;
use std::fs;
use std::time::Duration;

use repin_kustomize::{HelmJob, Outside, OutsideError};
use repin_run::outside::{HelmLimits, Host, Reach};
use repin_source::{Tree, TreePath};
use repin_testkit::fake::{Fake, Response};

use super::{CHART, assert_has, pod, uncached};

fn job(template: &str, more: &[(&str, &str)]) -> HelmJob {
    let files = [&[("Chart.yaml", CHART), ("templates/a.yaml", template)], more].concat();
    HelmJob::new(Tree::in_memory(files), TreePath::root())
}

fn printed(reach: &Reach, job: &HelmJob) -> Result<String, OutsideError> {
    Host::new(reach.clone()).helm_template(job).map(|file| file.text().to_owned())
}

#[test]
fn a_result_is_kept_by_content_in_private_files_that_may_be_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let reach = Reach { cache: Some(folder.path().into()), ..Reach::default() };
    let mut job = job(&pod("a", "{{ randAlpha 20 }}"), &[]);
    let first = printed(&reach, &job).unwrap();
    assert_eq!(printed(&reach, &job).unwrap(), first);

    let entry = fs::read_dir(folder.path().join("helm")).unwrap().next().unwrap().unwrap().path();
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&fs::metadata(&entry).unwrap().permissions())
            & 0o077,
        0
    );
    fs::write(&entry, &fs::read(&entry).unwrap()[..60]).unwrap();
    let second = printed(&reach, &job).unwrap();
    assert!(second != first && second.len() == first.len());
    job.values.push(b"unused: 1".into());
    assert_ne!(printed(&reach, &job).unwrap(), second);
}

#[test]
fn a_chart_that_runs_away_is_stopped_and_is_no_failure() {
    let within = |limits| Reach { limits, ..uncached() };
    let spin = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}";
    let endless = job(spin, &[]);
    let stopped = printed(
        &within(HelmLimits { time: Duration::from_millis(300), ..HelmLimits::default() }),
        &endless,
    );
    assert_eq!(stopped, Err(OutsideError::Unavailable("Helm ran past the limit of 0.3 s".into())));
    if cfg!(target_os = "linux") {
        let greedy = job(&["{{ $held := repeat 900000000 \"x\" }}", spin].concat(), &[]);
        let stopped =
            printed(&within(HelmLimits { memory: 512 << 20, ..HelmLimits::default() }), &greedy);
        assert_eq!(
            stopped,
            Err(OutsideError::Unavailable("Helm needed more than the limit of 512 MiB".into()))
        );
    }
}

#[test]
fn a_schema_is_checked_unless_it_points_elsewhere() {
    let with_schema = |schema: &str| {
        printed(&uncached(), &job(&pod("a", "a:1"), &[("values.schema.json", schema)]))
    };
    let own = r##"{"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/a", "definitions": {"a": {"required": ["size"]}}}"##;
    assert_matches!(with_schema(own), Err(OutsideError::Failed(why)) if why.contains("size"));
    let server = Fake::start(|_| Response::json(&serde_json::json!({})));
    for key in ["$ref", r"\u0024ref", "$schema"] {
        assert_has(
            with_schema(&format!(r#"{{"{key}": "{}/schema.json"}}"#, server.url())).unwrap(),
            "a:1",
        );
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_name_is_never_taken_for_a_flag() {
    let mut job = job(&pod("a", "a:1"), &[]);
    job.release_name = Some("--help".into());
    assert!(
        matches!(printed(&uncached(), &job), Err(OutsideError::Failed(why)) if why.contains("release name"))
    );
}
