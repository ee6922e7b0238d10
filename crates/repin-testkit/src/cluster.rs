//! A real etcd and kube-apiserver on loopback. No controller runs in it, so nothing is ever scheduled.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::git::run;
use crate::registry::Certificates;

const ADMIN_TOKEN: &str = "admin-token";

/// A server that lasts until its shell's input closes, which happens however the test program ends.
struct Supervised(Child);

impl Supervised {
    /// Runs `server`, a shell command, in `folder`. `afterwards` runs once it is dead.
    fn start(folder: &Path, server: &str, afterwards: &str) -> Self {
        let script = format!("{server} >>log 2>&1 & read _; kill -9 $!; wait; {afterwards}");
        let mut shell = sealed("sh", folder);
        shell.args(["-c", &script]).stdin(Stdio::piped());
        Self(shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("a shell"))
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

pub struct Cluster {
    api_server: Option<Supervised>,
    _etcd: Supervised,
    folder: TempDir,
    etcd_port: u16,
    port: u16,
}

impl Cluster {
    /// One cluster with Flux's CRDs for the whole test program. Tests keep to namespaces of their own.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        SHARED.get_or_init(|| Self::start().with_flux())
    }

    /// A cluster with no CRDs.
    pub fn start() -> Self {
        let (folder, certificates) =
            (tempfile::tempdir().expect("a temporary folder"), Certificates::new(&[]));
        for file in ["ca.crt", "tls.crt", "tls.key"] {
            fs::copy(certificates.path(file), folder.path().join(file)).expect("a certificate");
        }
        let users = format!("{ADMIN_TOKEN},admin,1,system:masters\n");
        fs::write(folder.path().join("tokens.csv"), users).expect("a file");
        let [etcd_port, peer_port, port] = free_ports();
        let [client, peer] = [etcd_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = format!(
            "etcd --data-dir etcd --listen-client-urls {client} --advertise-client-urls {client} \
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster \
             default={peer}"
        );
        let _etcd = Supervised::start(folder.path(), &etcd, r#"rm -rf "$PWD""#);
        let mut cluster = Self { api_server: None, _etcd, folder, etcd_port, port };
        cluster.write_kubeconfig("admin", ADMIN_TOKEN, "default");
        cluster.restart();
        cluster
    }

    /// Adds the CRDs of Flux's image objects and of its GitRepository, as `flux install` has them.
    pub fn with_flux(self) -> Self {
        let extra = "--components-extra=image-reflector-controller,image-automation-controller";
        let all = run(self.command("flux").args(["install", "--export", extra]));
        let wanted = all.split("\n---\n").filter(|document| {
            document.contains("\nkind: CustomResourceDefinition\n")
                && ["  group: image.toolkit", "  name: gitrepositories.source"]
                    .iter()
                    .any(|line| document.contains(line))
        });
        self.apply(&wanted.collect::<Vec<_>>().join("\n---\n"));
        for resource in
            ["imagerepositories", "imagepolicies", "imageupdateautomations", "gitrepositories"]
        {
            self.wait_for(&format!("get {resource}"));
        }
        self
    }

    /// Kills the API server, if it runs, and starts it on its port and with its data.
    pub fn restart(&mut self) {
        let Self { etcd_port, port, .. } = self;
        let server = format!(
            "kube-apiserver --etcd-servers=http://127.0.0.1:{etcd_port} --bind-address=127.0.0.1 \
             --advertise-address=127.0.0.1 --secure-port={port} --endpoint-reconciler-type=none \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv \
             --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24 \
             --service-account-issuer=https://127.0.0.1:{port} --service-account-key-file=tls.crt \
             --service-account-signing-key-file=tls.key"
        );
        self.api_server = None;
        self.api_server = Some(Supervised::start(self.folder.path(), &server, ""));
        self.wait_for("get --raw /readyz");
    }

    /// Runs kubectl with these words until it succeeds.
    pub fn wait_for(&self, arguments: &str) {
        let deadline = Instant::now() + Duration::from_secs(300);
        let mut ask = self.command("kubectl");
        ask.args(arguments.split_whitespace());
        while !ask.output().expect("kubectl is on PATH").status.success() {
            let log = || fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
            assert!(Instant::now() < deadline, "`kubectl {arguments}` keeps failing:\n{}", log());
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    /// `program`, with nothing of the machine's set-up, as the cluster's administrator.
    pub fn command(&self, program: &str) -> Command {
        let mut command = sealed(program, self.folder.path());
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    /// The administrator's, which names the namespace `default`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("admin.kubeconfig")
    }

    /// Runs kubectl with these words, which must succeed.
    pub fn kubectl(&self, arguments: &str) -> String {
        run(self.command("kubectl").args(arguments.split_whitespace()))
    }

    /// Applies YAML or JSON.
    pub fn apply(&self, manifests: &str) {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder).expect("a temporary file");
        file.write_all(manifests.as_bytes()).expect("a file");
        let words = ["apply", "--server-side", "--force-conflicts", "-f"];
        run(self.command("kubectl").args(words).arg(file.path()));
    }

    /// What the API has at a path, errors included. It is far quicker than kubectl, for polling.
    pub fn get(&self, path: &str) -> Value {
        self.request(path, &[])
    }

    /// Deletes the object or the collection at a path, and waits for no finalizer.
    pub fn delete(&self, path: &str) {
        self.request(path, &["-XDELETE"]);
    }

    /// Applies one object, whose kind's plural is regular. It is far quicker than kubectl.
    pub fn apply_object(&self, object: &Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let [version, kind, name] =
            ["/apiVersion", "/kind", "/metadata/name"].map(|field| text(field).expect(field));
        let root = if version.contains('/') { "apis" } else { "api" };
        let within = text("/metadata/namespace").map(|name| format!("/namespaces/{name}"));
        let stem = kind.strip_suffix('y').map_or(kind.into(), |stem| format!("{stem}ie"));
        let (within, stem) = (within.unwrap_or_default(), stem.to_lowercase());
        let path = format!("/{root}/{version}{within}/{stem}s/{name}");
        let kind = "Content-Type: application/apply-patch+yaml";
        let reply = self.request(
            &format!("{path}?fieldManager=kubectl&force=true&fieldValidation=Strict"),
            &["-XPATCH", "-H", kind, "--data-raw", &object.to_string()],
        );
        assert_ne!(reply["kind"], "Status", "{reply}");
    }

    fn request(&self, path: &str, options: &[&str]) -> Value {
        let words = ["--silent", "--cacert", "ca.crt", "--oauth2-bearer", ADMIN_TOKEN];
        let url = format!("https://127.0.0.1:{}{path}", self.port);
        let reply = run(self.command("curl").args(words).args(options).arg(url));
        serde_json::from_str(&reply).expect("JSON")
    }

    /// The path of a kubeconfig that logs in as a ServiceAccount, in that account's namespace.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        let token = self.kubectl(&format!("create token {account} --namespace {namespace}"));
        self.write_kubeconfig(&format!("{namespace}-{account}"), &token, namespace)
    }

    fn write_kubeconfig(&self, name: &str, token: &str, namespace: &str) -> PathBuf {
        let cluster = json!({
            "server": format!("https://127.0.0.1:{}", self.port),
            "certificate-authority": self.folder.path().join("ca.crt"),
        });
        let context = json!({"cluster": "test", "user": name, "namespace": namespace});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        });
        let path = self.folder.path().join(format!("{name}.kubeconfig"));
        fs::write(&path, config.to_string()).expect("a file");
        path
    }
}

/// Ports of loopback that were free a moment ago.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
    listeners.each_ref().map(|listener| listener.local_addr().expect("a bound port").port())
}

fn sealed(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", folder).current_dir(folder);
    command
}
