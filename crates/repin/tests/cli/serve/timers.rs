//! What the timer alone brings about.

use jiff::{SignedDuration, Timestamp};
use repin_testkit::registry::{Image, Registry};

use super::*;

#[test]
fn a_pushed_tag_becomes_a_commit_and_idle_passes_are_skipped() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    registry.seed("api", ["1.0.0"]);
    let fleet = Fleet::new(&sandbox, &[format!("{}/api", registry.host())]);
    let references = fleet.checkout.git(&["for-each-ref"]);
    let daemon = fleet.serve("--interval 300ms");
    daemon.until("skipped passes", || daemon.metric("skipped") >= 2.0);
    assert_eq!((daemon.metric("passed"), fleet.commits()), (1.0, 1));

    registry.seed("api", ["1.1.0", "2.0.0"]);
    daemon.until("the commit", || fleet.has("api:1.1.0"));
    daemon.until("the page", || daemon.ask("/", &[]).1.contains(r#"data-state="behind" data-p"#));
    assert_eq!((daemon.metric("repin_commits_total"), fleet.commits()), (1.0, 2));
    assert_eq!(fleet.checkout.git(&["for-each-ref"]), references);
    assert_eq!(fleet.checkout.git(&["status", "--porcelain"]), "");

    fleet.checkout.git(&["pull", "--quiet"]);
    fleet.checkout.git(&["rm", "-rq", "api"]);
    fleet.push("Remove the app");
    daemon.until("the image to be forgotten", || daemon.metric("repin_images ") == 0.0);
    for line in daemon.log().lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        assert!(["ts", "level", "msg"].iter().all(|key| event[key].is_string()), "{line}");
    }
}

#[test]
fn a_moved_digest_is_noticed() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let first = registry.push("api", "edge", &Image::default());
    let fleet = Fleet::new(&sandbox, &[]);
    fleet.checkout.write("app.yaml", workload("api", &format!("{}/api:edge", registry.host())));
    fleet.checkout.write("kustomization.yaml", "resources: [app.yaml]\n");
    fleet.checkout.write("repin.yaml", "images: [{image: '*', digest: true}]\n");
    fleet.push("Add an app");
    let daemon = fleet.serve("--interval 300ms");
    daemon.until("the first digest", || fleet.has(&first) && daemon.metric("skipped") >= 2.0);
    let second = registry.push("api", "other", &Image::default());
    registry.tag("api", "edge", &second);
    daemon.until("the second digest", || fleet.has(&second));
}

#[test]
fn a_tag_that_comes_of_age_needs_no_timer() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let fleet = Fleet::new(&sandbox, &[]);
    fleet.checkout.write("app.yaml", workload("api", &format!("{}/api:1.0.0", registry.host())));
    fleet.checkout.write("kustomization.yaml", "resources: [app.yaml]\n");
    fleet.checkout.write("repin.yaml", "images: [{image: '*', semver: 1.x, minAge: 1h}]\n");
    fleet.push("Add an app");
    let ripe = Timestamp::now() + SignedDuration::from_secs(6);
    let created = (ripe - SignedDuration::from_hours(1)).to_string();
    registry.seed("api", ["1.0.0"]);
    registry.push("api", "1.1.0", &Image { created: Some(&created), ..Image::default() });
    let daemon = fleet.serve("--interval 1h");
    daemon.until("the commit", || fleet.has("api:1.1.0"));
    assert!(Timestamp::now() >= ripe);
}

#[test]
fn a_root_below_the_top_is_served_alone() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let names = ["api", "web"];
    names.iter().for_each(|name| registry.seed(name, ["1.0.0", "1.1.0"]));
    let fleet = Fleet::new(&sandbox, &names.map(|name| format!("{}/{name}", registry.host())));
    let daemon = fleet.serve("-C web");
    assert!(fleet.has("web:1.1.0") && fleet.has("api:1.0.0"), "{}", daemon.log());
}

#[test]
fn a_dry_run_of_a_url_writes_nothing() {
    let sandbox = Sandbox::new();
    let fleet = Fleet::new(&sandbox, &["registry.test/api".into()]);
    crate::support::Repin::tags(&fleet.checkout, "registry.test/api", &["1.0.0", "1.2.0"]);
    let daemon = fleet.serve(&format!("{} --dry-run --tags .git/tags.json", fleet.remote.url()));
    assert!(daemon.log().contains("would update registry.test/api to 1.2.0"), "{}", daemon.log());
    assert_eq!((daemon.metric("repin_pending_changes"), fleet.commits()), (1.0, 1));
}

#[test]
fn one_pull_request_follows_the_tags_and_is_pending_on_the_page() {
    let (sandbox, gitea, registry) = (Sandbox::new(), Gitea::shared(), Registry::start());
    registry.seed("api", ["1.0.0", "1.1.0"]);
    let fleet = Fleet::new(&sandbox, &[format!("{}/api", registry.host())]);
    fleet.move_to(gitea, "proposed");
    let daemon = fleet.serve("--pr --interval 1s");
    let link = format!(r#"<a href="{}/ci/proposed/pulls/1">"#, gitea.url());
    assert!(daemon.ask("/", &[]).1.contains(&link), "{}", daemon.log());
    registry.seed("api", ["1.2.0"]);
    daemon.until("the page", || daemon.ask("/", &[]).1.contains("pending <code>1.2.0"));
    let pulls = gitea.api("GET", "repos/ci/proposed/pulls?state=all", &Value::Null);
    assert!(pulls[0]["title"].as_str().unwrap().contains("1.2.0") && pulls[1].is_null(), "{pulls}");
    assert_eq!(daemon.metric("repin_commits_total"), 2.0);
}

#[test]
fn the_findings_of_a_change_that_is_pushed_are_logged() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    registry.seed("api", ["1.0.0", "1.1.0"]);
    let image = format!("{}/api", registry.host());
    let fleet = Fleet::new(&sandbox, std::slice::from_ref(&image));
    let fixed = format!("resources: [app.yaml]\nimages: [{{name: '{image}', newTag: 1.0.0}}]\n");
    fleet.checkout.write("api/kustomization.yaml", fixed);
    fleet.push("Override the tag");
    let daemon = fleet.serve("--interval 1h");
    assert!(fleet.has("api:1.1.0") && daemon.log().contains("shadowed-pin"), "{}", daemon.log());
}

#[test]
fn a_checkouts_own_configuration_counts() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    registry.seed("api", ["1.0.0", "1.1.0"]);
    let fleet = Fleet::new(&sandbox, &[format!("{}/api", registry.host())]);
    let key = sandbox.path("key").display().to_string();
    repin_testkit::git::run(
        fleet.checkout.command("ssh-keygen").args(["-qt", "ed25519", "-N", "", "-f", &key]),
    );
    for setting in
        [["commit.gpgSign", "true"], ["gpg.format", "ssh"], ["user.signingKey", "../key"]]
    {
        fleet.checkout.git(&["config", setting[0], setting[1]]);
    }
    let daemon = fleet.serve("--interval 1h");
    daemon.until("the commit", || fleet.has("api:1.1.0"));
    assert!(fleet.remote.git(&["cat-file", "commit", "main"]).contains("SSH SIGNATURE"));
}
