//! Webhooks, with a timer that never comes.

use repin_testkit::gitea::USER;
use repin_testkit::registry::Registry;
use serde_json::json;

use super::*;

#[test]
fn a_real_registrys_notification_becomes_a_commit() {
    let (sandbox, mut registry) = (Sandbox::new(), Registry::start());
    registry.seed("api", ["1.0.0"]);
    let image = format!("{}/api", registry.host());
    let fleet = Fleet::new(&sandbox, std::slice::from_ref(&image));
    let daemon = fleet.serve("--interval 1h");
    registry.notify(&format!("{}/hooks/distribution", daemon.url), &format!("Bearer {SECRET}"));
    run(sandbox.command("crane").args(["tag", &format!("{image}:1.0.0"), "1.1.0"]));
    daemon.until("the commit", || fleet.has("api:1.1.0"));
}

#[test]
fn giteas_own_hooks_for_a_package_and_a_push_each_become_a_commit() {
    let (sandbox, gitea, registry) = (Sandbox::new(), Gitea::shared(), Registry::start());
    let image = format!("{}/{USER}/hooked", gitea.host());
    let crane = |words: String| run(sandbox.command("crane").args(words.split(' ')));
    registry.seed("api", ["1.0.0"]);
    crane(format!("auth login {} -u {USER} -p {}", gitea.host(), gitea.token()));
    crane(format!("copy {}/api:1.0.0 {image}:1.0.0", registry.host()));
    crane(format!("tag {image}:1.0.0 2.0.0"));
    let fleet = Fleet::new(&sandbox, std::slice::from_ref(&image));
    fleet.move_to(gitea, "hooked");
    let daemon = fleet.serve("--interval 1h");
    let to = format!("{}/hooks/gitea", daemon.url);
    let config = json!({"url": to, "content_type": "json", "secret": SECRET});
    let hook =
        json!({"type": "gitea", "active": true, "events": ["push", "package"], "config": config});
    gitea.api("POST", "user/hooks", &hook);
    let pulled = || {
        fleet.checkout.git(&["pull", "--quiet", "--rebase"]);
        fleet.checkout.read("hooked/app.yaml")
    };

    crane(format!("tag {image}:1.0.0 1.1.0"));
    daemon.until("the package's commit", || daemon.metric("repin_commits_total") == 1.0);
    let app = pulled();
    assert!(app.contains("hooked:1.1.0"), "{app}");
    fleet.checkout.write("hooked/app.yaml", app.replace("1.x", "2.x"));
    fleet.push("Allow the second version");
    daemon.until("the push's commit", || daemon.metric("repin_commits_total") == 2.0);
    assert!(pulled().contains("hooked:2.0.0"));
    let shown = [daemon.log(), daemon.ask("/", &[]).1, daemon.ask("/metrics", &[]).1];
    assert!(!shown.concat().contains(gitea.token()));
}

#[test]
fn hints_that_come_together_make_one_commit() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let names = ["api", "web", "job"];
    names.iter().for_each(|name| registry.seed(name, ["1.0.0"]));
    let images = names.map(|name| format!("{}/{name}", registry.host()));
    let fleet = Fleet::new(&sandbox, &images);
    let daemon = fleet.serve("--interval 1h --settle 4s");
    daemon.hint(&format!("{}/unwatched", registry.host()));
    names.iter().for_each(|name| registry.seed(name, ["1.1.0"]));
    images.iter().for_each(|image| daemon.hint(image));
    daemon.until("the commit", || fleet.commits() > 1);
    assert!(names.iter().all(|name| fleet.has(&format!("{name}:1.1.0"))));
    assert_eq!((fleet.commits(), daemon.metric("repin_images ")), (2, 3.0));
}

#[test]
fn a_git_push_is_fetched_and_a_kept_render_is_not_trusted_past_it() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    registry.seed("api", ["1.0.0", "2.0.0"]);
    let fleet = Fleet::new(&sandbox, &[format!("{}/api", registry.host())]);
    let daemon = fleet.serve("--interval 1h");
    fleet.checkout.write("api/app.yaml", fleet.checkout.read("api/app.yaml").replace("1.x", "2.x"));
    fleet.push("Allow the second version");
    let event = r#"{"ref": "refs/heads/main", "project": {"path_with_namespace": "acme/fleet"}}"#;
    let proof = format!("X-Gitlab-Token: {SECRET}");
    assert_eq!(daemon.ask("/hooks/gitlab", &["-H", &proof, "-d", event]).0, 202);
    daemon.until("the commit", || fleet.has("api:2.0.0"));
}

#[test]
fn what_is_not_a_proper_hook_is_refused() {
    let sandbox = Sandbox::new();
    let fleet = Fleet::new(&sandbox, &[]);
    let daemon = fleet.serve("");
    fs::write(sandbox.path("large"), vec![b' '; (1 << 20) + 1]).unwrap();
    let large = format!("@{}", sandbox.path("large").display());
    let (proof, body) = (format!("Authorization: Bearer {SECRET}"), r#"{"image": "a.test/b"}"#);
    for (path, arguments, status) in [
        ("/hooks/generic", &["-d", body][..], 401),
        ("/hooks/generic", &["-d", body, "-H", "Authorization: Bearer wrong"], 401),
        ("/hooks/github", &["-d", body, "-H", &proof], 401),
        ("/hooks/generic", &["-d", "{", "-H", &proof], 400),
        ("/hooks/generic", &["--data-binary", &large, "-H", &proof], 413),
        ("/hooks/generic", &["-H", &proof], 405),
        ("/hooks/other", &["-d", body], 404),
        ("/", &["-d", body], 405),
        ("/", &["-H", "Host: rebound.test"], 403),
        ("/healthz", &[], 200),
    ] {
        assert_eq!(daemon.ask(path, arguments).0, status, "{path} {arguments:?}");
    }
    assert!(!daemon.log().contains(SECRET));
    drop(daemon);
    let daemon = fleet.serve_with("", "--no-page");
    assert_eq!(daemon.ask("/", &[]).0, 404);
    assert_eq!(daemon.ask("/hooks/generic", &["-d", body, "-H", "Authorization: Bearer "]).0, 403);
}
