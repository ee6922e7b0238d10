//! `repin serve`, against a real registry and real Git.

mod faults;
mod hooks;
mod page;
mod timers;

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use repin_testkit::git::{Repo, Sandbox, run};
use repin_testkit::gitea::Gitea;
use serde_json::Value;

use crate::support::{REPIN, marker, policy, workload};

const SECRET: &str = "hook-secret";

/// A checkout and its remote, with a marked app for each image, at 1.0.0.
struct Fleet<'a> {
    sandbox: &'a Sandbox,
    checkout: Repo<'a>,
    remote: Repo<'a>,
}

impl<'a> Fleet<'a> {
    fn new(sandbox: &'a Sandbox, images: &[String]) -> Self {
        let (checkout, remote) = (sandbox.init("checkout"), sandbox.bare("acme/fleet.git"));
        for image in images {
            let name = image.rsplit('/').next().unwrap();
            let pinned = format!("{image}:1.0.0 {}", marker(&format!("apps:{name}")));
            let app = workload(name, &pinned) + &policy(name, image, "1.x");
            checkout.write(&format!("{name}/app.yaml"), app);
            checkout.write(&format!("{name}/kustomization.yaml"), "resources: [app.yaml]\n");
        }
        checkout.write("README", "A fleet\n").commit("First");
        checkout.publish(&remote.url());
        Self { sandbox, checkout, remote }
    }

    /// The checkout pushes to a new repository there from now on.
    fn move_to(&self, gitea: &Gitea, name: &str) {
        gitea.create_repository(name);
        self.checkout.git(&["remote", "set-url", "origin", &gitea.http_url_with_token(name)]);
        self.checkout.git(&["push", "--quiet"]);
        let path = format!("repos/ci/{name}");
        gitea.wait_until("the push", || gitea.api("GET", &path, &Value::Null)["empty"] == false);
    }

    fn push(&self, message: &str) {
        self.checkout.commit(message);
        self.checkout.git(&["push", "--quiet"]);
    }

    fn has(&self, text: &str) -> bool {
        let mut grep = self.remote.command("git");
        grep.args(["grep", "-qF", text, "main"]).status().unwrap().success()
    }

    fn commits(&self) -> usize {
        self.remote.git(&["rev-list", "--count", "main"]).parse().unwrap()
    }

    /// Starts the daemon in the checkout, and waits for its first pass.
    fn serve(&self, arguments: &str) -> Daemon {
        self.serve_with(SECRET, arguments)
    }

    fn serve_with(&self, secret: &str, arguments: &str) -> Daemon {
        let log = self.sandbox.path("log");
        let mut command = self.checkout.command(REPIN);
        command.args(["serve", "--listen", "127.0.0.1:0", "-o", "json"]);
        command.args(arguments.split_whitespace()).stderr(fs::File::create(&log).unwrap());
        command.env("XDG_CACHE_HOME", self.sandbox.path("cache"));
        let child = command.env("REPIN_WEBHOOK_SECRET", secret).spawn().unwrap();
        let mut daemon = Daemon { child, log, url: String::new() };
        daemon.until("its address", || daemon.log().ends_with('\n'));
        let first: Value = serde_json::from_str(daemon.log().lines().next().unwrap()).unwrap();
        daemon.url = first["msg"].as_str().unwrap().replace("listening on ", "");
        daemon.until("readiness", || daemon.ask("/readyz", &[]).0 == 200);
        daemon
    }
}

struct Daemon {
    child: Child,
    log: PathBuf,
    url: String,
}

impl Daemon {
    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    fn until(&self, what: &str, is_so: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(90);
        while !is_so() {
            assert!(Instant::now() < deadline, "waited in vain for {what}:\n{}", self.log());
            sleep(Duration::from_millis(100));
        }
    }

    /// The status and the body, with these arguments for curl.
    fn ask(&self, path: &str, more: &[&str]) -> (u16, String) {
        let mut curl = Command::new("curl");
        curl.args(["-qs", "--noproxy", "*", "-w", "%{http_code}"]).args(more);
        let mut body = run(curl.arg(format!("{}{path}", self.url)));
        (body.split_off(body.len() - 3).parse().unwrap(), body)
    }

    fn hint(&self, image: &str) {
        let (proof, body) =
            (format!("Authorization: Bearer {SECRET}"), format!(r#"{{"image": "{image}"}}"#));
        assert_eq!(self.ask("/hooks/generic", &["-H", &proof, "-d", &body]).0, 202);
    }

    /// The value of the first sample whose line holds `part`.
    fn metric(&self, part: &str) -> f64 {
        let all = self.ask("/metrics", &[]).1;
        let line = all.lines().find(|line| !line.starts_with('#') && line.contains(part));
        line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }

    fn terminate(&self) {
        run(Command::new("sh").args(["-c", "kill -TERM $0", &self.child.id().to_string()]));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
