//! Many runs at once, and runs that are killed.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use repin_testkit::git::{Sandbox, run};

use super::{fleet, hosted, pulls, tag, update};

#[test]
fn eight_processes_push_to_one_branch_fifty_times_and_each_update_lands_once() {
    const ROUNDS: u32 = 50;
    let apps = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let sandbox = Sandbox::new();
    let remote = sandbox.bare("remote");
    let repo = fleet(&sandbox, &remote.url(), &apps);
    let checkouts = apps.map(|app| sandbox.clone_from(&remote.url(), app));
    for round in 1..=ROUNDS {
        let start = Barrier::new(apps.len());
        thread::scope(|scope| {
            for (app, checkout) in apps.iter().zip(&checkouts) {
                let mut command =
                    update(checkout, &[(app, round)], &["--push", &format!("apps/{app}")]);
                let start = &start;
                scope.spawn(move || (start.wait(), run(&mut command)));
            }
        });
    }
    let log = remote.git(&["log", "--reverse", "--format=%s"]);
    assert_eq!(log.lines().count(), 1 + apps.len() * ROUNDS as usize);
    for app in apps {
        let own = log
            .lines()
            .filter_map(|subject| subject.strip_prefix(&format!("Update registry.test/{app} to ")));
        assert!(own.eq((1..=ROUNDS).map(|round| format!("1.{round}.0"))), "{log}");
        assert_eq!(tag(&repo, "main", app), format!("1.{ROUNDS}.0"));
    }
}

#[test]
fn after_a_kill_at_any_moment_the_next_run_finishes_with_one_pull_request() {
    const ROUNDS: u32 = 8;
    let sandbox = Sandbox::new();
    let repo = hosted(&sandbox, "killed", &["app"]);
    let command = |minor| update(&repo, &[("app", minor)], &["--pr", "--label", "images"]);
    let mut random = fastrand::Rng::with_seed(3);
    run(&mut command(1));
    run(&mut command(0));
    let started = Instant::now();
    run(&mut command(1));
    let whole = started.elapsed();

    for round in 2..=ROUNDS {
        // Two rounds in three have to open one, since the last was closed.
        if round % 3 != 0 {
            run(&mut command(0));
        }
        let before = pulls("killed").iter().filter(|pull| pull["state"] == "closed").count();
        let mut doomed = command(round).process_group(0).stdout(Stdio::null()).spawn().unwrap();
        thread::sleep(whole.mul_f64(random.f64()));
        sandbox.command("sh").args(["-c", &format!("kill -9 -{}", doomed.id())]).output().unwrap();
        doomed.wait().unwrap();

        run(&mut command(round));
        let [pull] = &pulls("killed")[before..] else {
            panic!("round {round}: {:?}", pulls("killed"))
        };
        assert_eq!(pull["title"], format!("Update registry.test/app to 1.{round}.0 [repin]"));
        assert_eq!([&pull["state"], &pull["labels"][0]["name"]], ["open", "images"]);
        assert_eq!(tag(&repo, "repin/main/images", "app"), format!("1.{round}.0"));
    }
}

#[test]
fn runs_that_share_a_checkout_leave_it_clean() {
    let apps = ["a", "b", "c", "d"];
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, &sandbox.bare("remote").url(), &apps);
    let newest = apps.map(|app| (app, 1));
    let commands = apps.map(|app| update(&repo, &newest, &["--push", &format!("apps/{app}")]));
    thread::scope(|scope| commands.map(|mut command| drop(scope.spawn(move || run(&mut command)))));
    assert_eq!(apps.map(|app| tag(&repo, "main", app)), ["1.1.0"; 4]);
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
}
