//! Servers and leaders that fail. Nothing may be lost, doubled or downgraded.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use repin_testkit::cluster::Cluster;
use repin_testkit::fake::{Fake, Response};
use repin_testkit::git::{Sandbox, run};
use repin_testkit::gitea::Gitea;
use repin_testkit::registry::Registry;
use serde_json::json;

use super::rig::{Controller, Release, eventually, until_it_has};
use super::team::*;

const SHORT_LEASE: &str = "--leader-election-lease-duration=13s --leader-election-renew-deadline=12s --leader-election-retry-period=1s";

/// A controller whose Git stops before `verb` until the file `go` is there, and then leaves `done`.
fn held_at(release: &Release, verb: &str) -> Controller {
    let sandbox = Sandbox::new();
    let real = run(sandbox.command("sh").args(["-c", "command -v git"]));
    let at = sandbox.path("").display().to_string();
    let script = format!(
        "#!/bin/sh\ncase \" $* \" in *' push '*) : >{at}/pushed ;; esac\n\
         case \" $* \" in *' {verb} '*) ;; *) exec {real} \"$@\" ;; esac\n\
         : >{at}/held\nwhile [ -d {at} ] && [ ! -e {at}/go ]; do sleep 0.2; done\n\
         {real} \"$@\"\nstatus=$?\n: >{at}/done\nexit $status\n"
    );
    fs::create_dir(sandbox.path("bin")).unwrap();
    fs::write(sandbox.path("bin/git"), script).unwrap();
    fs::set_permissions(sandbox.path("bin/git"), fs::Permissions::from_mode(0o755)).unwrap();
    let controller = release.start_in(sandbox, SHORT_LEASE);
    leaves(&controller, "held");
    controller
}

fn leaves(controller: &Controller, file: &str) {
    eventually(file, || controller.sandbox.path(file).exists().ok_or_else(|| controller.log()));
}

#[test]
fn a_leader_that_is_killed_during_a_push_is_succeeded() {
    let sandbox = Sandbox::new();
    let (team, release) = Team::apart(&sandbox, "deposed", &[]);
    team.set_up(&team.image(&["1.0.0", "1.1.0"]), json!({}));
    let first = held_at(&release, "push");
    let second = release.start("--leader-election-retry-period=1s");
    until_it_has("is held by repin_", || second.log());
    first.signal("KILL");
    team.image(&["1.2.0"]);
    team.gets("main:app.yaml", ":1.2.0 ");

    // The dead leader's Git lives on, and now pushes 1.1.0.
    fs::write(first.sandbox.path("go"), "").unwrap();
    leaves(&first, "done");
    team.says(AUTOMATION, "images", UP_TO_DATE);
    assert!(team.fetched("show origin/main:app.yaml").contains(":1.2.0 "));
    assert_eq!(team.updates(), 1);
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_writes_nothing() {
    let sandbox = Sandbox::new();
    let (team, release) = Team::apart(&sandbox, "frozen", &[]);
    team.set_up(&team.image(&["1.0.0", "1.1.0"]), json!({}));
    let controller = held_at(&release, "fetch");
    controller.signal("STOP");
    fs::write(controller.sandbox.path("go"), "").unwrap();
    leaves(&controller, "done");
    std::thread::sleep(std::time::Duration::from_secs(13));
    controller.signal("CONT");
    assert_eq!(controller.exit_status(), 2);
    assert!(controller.log().contains("the lease is lost"));
    assert!(!controller.sandbox.path("pushed").exists());
    assert_eq!(team.ready(AUTOMATION, "images").trim(), "");
}

#[test]
fn it_waits_for_flux_and_outlasts_a_restart_of_each_server() {
    let (sandbox, mut cluster) = (Sandbox::new(), Cluster::start().with_flux());
    let (mut gitea, mut registry) = (Gitea::start(), Registry::start());
    let release = Release::install(&cluster, "alone", &["watchAllNamespaces=false"]);
    let lease = |holder: &str| {
        let name = "image-reflector-controller-leader-election";
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 3600});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name, "namespace": "alone"}, "spec": spec})
    };
    registry.seed("app", ["1.0.0", "1.1.0"]);
    let team = Team::on(&cluster, &gitea, &sandbox, "alone");
    team.apply(&[lease("the-old-controller")]);
    team.set_up(&format!("{}/app", registry.host()), json!({}));
    let long = "--leader-election-lease-duration=10m --leader-election-renew-deadline=9m --leader-election-retry-period=1s";
    let controller = release.start(long);
    until_it_has("is held by the-old-controller", || controller.log());
    assert_eq!((team.ready(REPOSITORY, "app").trim(), team.updates()), ("", 0));
    team.apply(&[lease("")]);
    team.gets("main:app.yaml", ":1.1.0 ");

    registry.stop();
    team.says(REPOSITORY, "app", "False ReadOperationFailed");
    team.says(AUTOMATION, "images", "[scan-failed]");
    registry.restart();
    registry.seed("app", ["1.2.0"]);
    team.gets("main:app.yaml", ":1.2.0 ");
    team.says(AUTOMATION, "images", UP_TO_DATE);

    fs::remove_dir_all(controller.sandbox.path("data")).unwrap();
    gitea.restart_after(|| {
        registry.seed("app", ["1.3.0"]);
        let automations = format!("/apis/image.toolkit.fluxcd.io/v1/{AUTOMATION}");
        until_it_has("GitOperationFailed", || cluster.get(&automations).to_string());
    });
    cluster.restart();
    let team = Team {
        cluster: &cluster,
        gitea: &gitea,
        name: "alone",
        repo: sandbox.init("alone"),
        shard: None,
    };
    team.gets("main:app.yaml", ":1.3.0 ");
    registry.seed("app", ["2.0.0"]);
    team.apply(&[team.policy("app", json!({"policy": {"semver": {"range": "2.x"}}}))]);
    team.gets("main:app.yaml", ":2.0.0 ");
    team.says(POLICY, "app", "resolved to 2.0.0");
    assert_eq!(team.updates(), 4);

    let holders =
        || cluster.kubectl("get leases -n alone -o jsonpath={.items[*].spec.holderIdentity}");
    assert_eq!(holders().matches("repin_").count(), 2);
    controller.signal("TERM");
    assert_eq!((controller.exit_status(), holders().trim()), (0, ""));
}

#[test]
fn a_registry_that_throttles_and_alternates_its_lists_causes_one_commit() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "fickle");
    let lists = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&lists);
    let registry = Fake::start(move |_| match counter.fetch_add(1, SeqCst) % 3 {
        0 => Response::status(429).header("Retry-After", 1),
        1 => Response::json(&json!({"tags": ["1.0.0", "1.1.0"]})),
        _ => Response::json(&json!({"tags": ["1.0.0"]})),
    });
    team.set_up(&format!("{}/app", registry.host()), json!({}));
    team.gets("main:app.yaml", ":1.1.0 ");
    until_it_has("[would-downgrade]", || team.events());
    let enough = lists.load(SeqCst) + 6;
    eventually("more scans", || {
        assert_eq!(team.get(POLICY, "app")["status"]["latestRef"]["tag"], "1.1.0");
        (lists.load(SeqCst) > enough).ok_or_else(String::new)
    });
    assert_eq!(team.updates(), 1);
}
