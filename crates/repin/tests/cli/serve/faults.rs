//! Faults, after which nothing is lost, doubled or downgraded.

use repin_testkit::fake::{Fake, Response};
use repin_testkit::registry::Registry;
use serde_json::json;

use super::*;

#[test]
fn outlives_the_registry_the_cache_and_the_remote() {
    let (sandbox, mut registry) = (Sandbox::new(), Registry::start());
    registry.seed("api", ["1.0.0"]);
    let fleet = Fleet::new(&sandbox, &[format!("{}/api", registry.host())]);
    let daemon = fleet.serve("--interval 300ms");

    registry.stop();
    daemon.until("a failed scan", || daemon.log().contains("scan-failed"));
    registry.seed("api", ["1.1.0"]);
    registry.restart();
    daemon.until("the commit after a restart", || fleet.has("api:1.1.0"));

    fs::rename(sandbox.path("cache"), sandbox.path("cache-gone")).unwrap();
    registry.seed("api", ["1.2.0"]);
    daemon.until("the commit without a cache", || fleet.has("api:1.2.0"));

    fs::rename(fleet.remote.path(), sandbox.path("remote-gone")).unwrap();
    registry.seed("api", ["1.3.0"]);
    daemon.until("the failure", || daemon.ask("/", &[]).1.contains("The last pass failed"));
    assert_eq!(daemon.ask("/healthz", &[]).0, 200);
    fs::rename(sandbox.path("remote-gone"), fleet.remote.path()).unwrap();
    daemon.until("the commit after the remote's return", || fleet.has("api:1.3.0"));
    assert_eq!(fleet.commits(), 4);
}

#[test]
fn rate_limits_and_lists_that_go_back_in_time_make_one_commit() {
    let registry = Fake::start(|request| match request.index {
        0..3 => Response::status(429).header("retry-after", 1),
        index if index % 2 == 0 => Response::json(&json!({"tags": ["1.0.0"]})),
        _ => Response::json(&json!({"tags": ["1.0.0", "1.1.0"]})),
    });
    let sandbox = Sandbox::new();
    let fleet = Fleet::new(&sandbox, &[format!("{}/api", registry.host())]);
    let daemon = fleet.serve("--interval 200ms");
    daemon.until("the commit", || fleet.has("api:1.1.0"));
    let passed = daemon.metric("passed");
    daemon.until("more lists", || daemon.metric("passed") >= passed + 4.0);
    assert!(fleet.has("api:1.1.0") && daemon.log().contains("would-downgrade"));
    assert_eq!(fleet.commits(), 2);
}

#[test]
fn a_silent_registry_delays_no_other_and_is_asked_once() {
    let silent = Fake::start(|_| Response::hang_up().after(Duration::from_secs(600)));
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    registry.seed("api", ["1.0.0", "1.1.0"]);
    let images = [format!("{}/api", registry.host()), format!("{}/slow", silent.host())];
    let fleet = Fleet::new(&sandbox, &images);
    let daemon = fleet.serve("--interval 1h");
    assert!(fleet.has("api:1.1.0") && daemon.log().contains("has not answered yet"));
    registry.seed("api", ["1.2.0"]);
    images.iter().for_each(|image| daemon.hint(image));
    daemon.until("the second commit", || fleet.has("api:1.2.0"));
    assert_eq!(silent.requests().len(), 1);
}

/// A daemon that got SIGTERM during a push, which goes on once the remote has the file `go`.
fn stopping(fleet: &Fleet, registry: &Registry) -> Daemon {
    registry.seed("api", ["1.0.0"]);
    let hold =
        "touch begun; for _ in $(seq 600); do test -e go -o ! -e begun && break; sleep 0.1; done";
    fleet.remote.script("hooks/pre-receive", hold);
    let daemon = fleet.serve("--interval 300ms");
    registry.seed("api", ["1.1.0"]);
    daemon.until("the push", || fleet.remote.path().join("begun").exists());
    daemon.terminate();
    daemon.until("the stop to begin", || daemon.ask("/readyz", &[]).0 == 503);
    daemon
}

#[test]
fn a_second_signal_does_not_wait() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let fleet = Fleet::new(&sandbox, &[format!("{}/api", registry.host())]);
    let mut daemon = stopping(&fleet, &registry);
    daemon.terminate();
    assert!(daemon.child.wait().unwrap().success());
    assert!(!fleet.has("api:1.1.0") && !daemon.log().contains("not ended in time"));
    fleet.remote.write("go", "");
}

#[test]
fn sigterm_lets_a_push_in_flight_end() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start());
    let fleet = Fleet::new(&sandbox, &[format!("{}/api", registry.host())]);
    let mut daemon = stopping(&fleet, &registry);
    fleet.remote.write("go", "");
    assert!(daemon.child.wait().unwrap().success());
    assert!(fleet.has("api:1.1.0") && daemon.log().contains("Pushed"));
}
