//! The controller as the chart installs it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use repin_testkit::cluster::{Cluster, free_ports};
use repin_testkit::git::{Sandbox, run};
use serde_json::Value;

use crate::support::REPIN;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/chart");

pub const WEBHOOK_SECRET: &str = "webhook-secret-1";

/// Kills the controller when its input closes, which happens however the test program ends.
const SUPERVISOR: &str = r#"("$@" >log 2>&1 & echo $! >pid; wait $!; echo $? >status) &
read _; [ -e status ] || kill -9 "$(cat pid)"; wait; rm -rf "$SANDBOX""#;

/// Polls until `look` gives `Ok`. Its last `Err` tells what was there instead.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        match look() {
            Ok(found) => return found,
            Err(instead) => {
                assert!(Instant::now() < deadline, "waited in vain for {what}:\n{instead}")
            }
        }
        std::thread::sleep(Duration::from_millis(250));
    }
}

/// Polls until a text holds `part`, and returns it.
#[track_caller]
pub fn until_it_has(part: &str, mut text: impl FnMut() -> String) -> String {
    eventually(part, || {
        Some(text()).map(|text| if text.contains(part) { Ok(text) } else { Err(text) }).unwrap()
    })
}

/// A release of the chart. Nothing runs its Deployment, so [`Release::start`] runs that one's command.
pub struct Release {
    kubeconfig: PathBuf,
    arguments: Vec<String>,
}

impl Release {
    /// `values` are for Helm's `--set`.
    pub fn install(cluster: &Cluster, namespace: &str, values: &[&str]) -> Self {
        let mut helm = cluster.command("helm");
        helm.args(["template", "repin", CHART, "--namespace", namespace]);
        let manifests = run(helm.args(values.iter().map(|value| format!("--set={value}"))));
        cluster.apply(&format!(
            "apiVersion: v1\nkind: Namespace\nmetadata: {{name: {namespace}}}\n{manifests}"
        ));
        let deployment =
            cluster.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/repin"));
        let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].clone();
        let mut arguments: Vec<String> = serde_json::from_value(arguments).unwrap();
        arguments.retain(|argument| !argument.starts_with("--storage-path"));
        Self { kubeconfig: cluster.kubeconfig_of(namespace, "repin"), arguments }
    }

    /// No chart: the program as an administrator starts it by hand.
    pub fn by_hand(cluster: &Cluster) -> Self {
        Self { kubeconfig: cluster.kubeconfig(), arguments: vec!["controller".into()] }
    }

    pub fn start(&self, flags: &str) -> Controller {
        self.start_in(Sandbox::new(), flags)
    }

    /// Programs in the sandbox's `bin` come first on its `PATH`.
    pub fn start_in(&self, sandbox: Sandbox, flags: &str) -> Controller {
        let [metrics, health, page] = free_ports();
        let mut shell = sandbox.command("sh");
        shell
            .args(["-c", SUPERVISOR, "sh", REPIN])
            .args(&self.arguments)
            .args(flags.split_whitespace());
        for (name, port) in [("metrics", metrics), ("health", health), ("page", page)] {
            shell.arg(format!("--{name}-addr=127.0.0.1:{port}"));
        }
        let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
        shell.arg("--storage-path=data").env("PATH", path).env("KUBECONFIG", &self.kubeconfig);
        shell.env("REPIN_WEBHOOK_SECRET", WEBHOOK_SECRET);
        shell.env("SANDBOX", sandbox.path("")).current_dir(sandbox.path(""));
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let controller =
            Controller { supervisor: shell.spawn().unwrap(), sandbox, metrics, health, page };
        until_it_has("200", || {
            controller.curl(health, "/readyz") + &controller.log().replace("200", "")
        });
        controller
    }
}

pub struct Controller {
    supervisor: Child,
    pub sandbox: Sandbox,
    pub metrics: u16,
    pub health: u16,
    pub page: u16,
}

impl Controller {
    pub fn log(&self) -> String {
        read(&self.sandbox.path("log"))
    }

    /// The log's lines, which must all be JSON.
    pub fn lines(&self) -> Vec<Value> {
        let log = self.log();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn signal(&self, name: &str) {
        let pid = read(&self.sandbox.path("pid"));
        run(self.sandbox.command("sh").args(["-c", &format!("kill -{name} {pid}")]));
    }

    #[track_caller]
    pub fn exit_status(&self) -> i32 {
        eventually("its end", || {
            read(&self.sandbox.path("status")).trim().parse().map_err(|_| self.log())
        })
    }

    /// The body, and then the status.
    pub fn curl(&self, port: u16, path: &str) -> String {
        let mut curl = self.sandbox.command("curl");
        curl.args([
            "--silent",
            "--write-out",
            "%{http_code}",
            &format!("http://127.0.0.1:{port}{path}"),
        ]);
        String::from_utf8(curl.output().unwrap().stdout).unwrap()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
        drop(self.supervisor.stdin.take());
        let _ = self.supervisor.wait();
    }
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}
