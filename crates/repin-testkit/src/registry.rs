//! A real docker-registry on loopback, filled by writing its storage.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::git::run;

/// Whom a registry with `password` lets in.
pub const USER: &str = "ci";
pub const PASSWORD: &str = "registry-password-1";

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";

/// Stops the server when its input closes, which happens however the test program ends.
const SUPERVISOR: &str = "docker-registry serve config.yml >log 2>&1 & read _; kill -9 $!; wait";

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub tls: Option<Tls>,
    /// Asks for [`USER`] and [`PASSWORD`].
    pub password: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tls {
    PrivateCa,
    /// Serves the CA's own certificate.
    SelfSigned,
    /// Also wants a client certificate from that CA.
    Mutual,
}

/// What an image says of itself. With several platforms it is an index.
#[derive(Clone, Copy, Debug, Default)]
pub struct Image<'a> {
    /// RFC 3339.
    pub created: Option<&'a str>,
    /// Such as `linux/arm64/v8`. None means `linux/amd64`.
    pub platforms: &'a [&'a str],
    pub labels: &'a [(&'a str, &'a str)],
}

pub struct Registry {
    supervisor: Child,
    folder: TempDir,
    port: u16,
    certificates: Option<Certificates>,
}

impl Registry {
    /// Plain HTTP, open to all.
    pub fn start() -> Self {
        Self::start_with(Settings::default())
    }

    /// TLS from a private CA, and a password.
    pub fn start_secure() -> Self {
        Self::start_with(Settings { tls: Some(Tls::PrivateCa), password: true })
    }

    pub fn start_with(settings: Settings) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let certificates = settings.tls.map(|_| Certificates::new(&[]));
        let mut config = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {
                "filesystem": {"rootdirectory": folder.path()},
                "delete": {"enabled": true},
                "maintenance": {"uploadpurging": {"enabled": false}},
            },
            "http": {"secret": "test"},
        });
        if let Some((tls, files)) = settings.tls.zip(certificates.as_ref()) {
            let name = if tls == Tls::SelfSigned { "ca" } else { "tls" };
            let [certificate, key] = ["crt", "key"].map(|end| files.path(&format!("{name}.{end}")));
            config["http"]["tls"] = json!({"certificate": certificate, "key": key});
            if tls == Tls::Mutual {
                config["http"]["tls"]["clientcas"] = json!([files.path("ca.crt")]);
            }
        }
        if settings.password {
            let file = folder.path().join("htpasswd");
            run(Command::new("htpasswd").args(["-BbcC", "4"]).arg(&file).args([USER, PASSWORD]));
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": file}});
        }
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = free.expect("a free port").port();
        config["http"]["addr"] = format!("127.0.0.1:{port}").into();
        write(&folder.path().join("config.yml"), &config.to_string());
        Self { supervisor: serve(folder.path(), port), folder, port, certificates }
    }

    /// Kills the server. Its data and its port are kept for [`Registry::restart`].
    pub fn stop(&mut self) {
        drop(self.supervisor.stdin.take());
        let _ = self.supervisor.wait();
    }

    pub fn restart(&mut self) {
        self.stop();
        self.supervisor = serve(self.folder.path(), self.port);
    }

    /// Restarts the server, which then posts its events to `url` with this `Authorization`.
    pub fn notify(&mut self, url: &str, authorization: &str) {
        let file = self.folder.path().join("config.yml");
        let text = fs::read_to_string(&file).expect("the configuration");
        let mut config: Value = serde_json::from_str(&text).expect("JSON");
        let headers = json!({"Authorization": [authorization]});
        let endpoint = json!({"name": "test", "url": url, "headers": headers, "timeout": "10s"});
        config["notifications"] = json!({"endpoints": [endpoint]});
        write(&file, &config.to_string());
        self.restart();
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("http{}://{}", if self.certificates.is_some() { "s" } else { "" }, self.host())
    }

    pub fn certificates(&self) -> &Certificates {
        self.certificates.as_ref().expect("the registry was started with TLS")
    }

    /// Gives `repository` these tags, each with an image of its own.
    pub fn seed<T: AsRef<str>>(&self, repository: &str, tags: impl IntoIterator<Item = T>) {
        for tag in tags {
            self.push(repository, tag.as_ref(), &Image::default());
        }
    }

    /// Points a tag at an image, and returns its digest.
    pub fn push(&self, repository: &str, tag: &str, image: &Image) -> String {
        let manifest = |platform| self.manifest(repository, tag, image, platform);
        let top = match image.platforms {
            [] => manifest("linux/amd64"),
            [platform] => manifest(platform),
            several => {
                let manifests: Vec<_> = several.iter().map(|platform| manifest(platform)).collect();
                let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests});
                self.store(repository, "_manifests/revisions", INDEX, &index)
            }
        };
        let digest = top["digest"].as_str().expect("a digest");
        self.tag(repository, tag, digest);
        digest.to_owned()
    }

    /// Points a tag at a manifest that the repository has.
    pub fn tag(&self, repository: &str, tag: &str, digest: &str) {
        // The server must never see a tag's folder without its link.
        let staged = tempfile::tempdir_in(self.folder.path()).expect("a temporary folder");
        let (new, tag) = (staged.path().join("tag"), self.tag_folder(repository, tag));
        write(&new.join("current/link"), digest);
        fs::create_dir_all(tag.parent().expect("a parent")).expect("a folder");
        fs::rename(&new, &tag)
            .or_else(|_| fs::rename(new.join("current/link"), tag.join("current/link")))
            .expect("the tag moves into place");
    }

    pub fn untag(&self, repository: &str, tag: &str) {
        fs::remove_dir_all(self.tag_folder(repository, tag)).expect("the tag exists");
    }

    /// Makes `alias` another name for `repository`, at no cost: a push to one shows in both.
    pub fn alias(&self, repository: &str, alias: &str) {
        let link = self.repository(alias);
        fs::create_dir_all(link.parent().expect("a parent")).expect("a folder");
        std::os::unix::fs::symlink(self.repository(repository), link).expect("a link");
    }

    fn manifest(&self, repository: &str, tag: &str, image: &Image, platform: &str) -> Value {
        let platform: Value =
            ["os", "architecture", "variant"].into_iter().zip(platform.split('/')).collect();
        let mut config = platform.clone();
        config["config"] = json!({"Labels": image.labels.iter().copied().collect::<Value>()});
        config["rootfs"] = json!({"type": "layers", "diff_ids": []});
        config["author"] = format!("{repository}:{tag}").into();
        if let Some(created) = image.created {
            config["created"] = created.into();
        }
        let config = self.store(repository, "_layers", CONFIG, &config);
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": []});
        let mut descriptor = self.store(repository, "_manifests/revisions", MANIFEST, &manifest);
        descriptor["platform"] = platform;
        descriptor
    }

    /// Stores a blob, links it into the repository, and returns its descriptor.
    fn store(&self, repository: &str, links: &str, media_type: &str, content: &Value) -> Value {
        let content = content.to_string();
        let hex = hex::encode(Sha256::digest(&content));
        let digest = format!("sha256:{hex}");
        write(&self.storage().join(format!("blobs/sha256/{}/{hex}/data", &hex[..2])), &content);
        write(&self.repository(repository).join(format!("{links}/sha256/{hex}/link")), &digest);
        json!({"mediaType": media_type, "digest": digest, "size": content.len()})
    }

    fn storage(&self) -> PathBuf {
        self.folder.path().join("docker/registry/v2")
    }

    fn repository(&self, name: &str) -> PathBuf {
        self.storage().join("repositories").join(name)
    }

    fn tag_folder(&self, repository: &str, tag: &str) -> PathBuf {
        self.repository(repository).join("_manifests/tags").join(tag)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.stop();
    }
}

fn write(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
    fs::write(path, content).expect("a file");
}

fn serve(folder: &Path, port: u16) -> Child {
    let mut command = Command::new("sh");
    // The registry reads `REGISTRY_*` variables as settings.
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.args(["-c", SUPERVISOR]).current_dir(folder).stdin(Stdio::piped());
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("a shell");
    let deadline = Instant::now() + Duration::from_secs(60);
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        let log = || fs::read_to_string(folder.join("log")).unwrap_or_default();
        assert!(Instant::now() < deadline, "docker-registry did not start:\n{}", log());
        std::thread::sleep(Duration::from_millis(10));
    }
    child
}

/// A private CA (`ca.crt`, `ca.key`), and what it signed for a server or client (`tls.crt`, `tls.key`).
pub struct Certificates(TempDir);

impl Certificates {
    /// Both certificates are good for loopback and for `names`.
    pub fn new(names: &[&str]) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let names: String = names.iter().map(|name| format!(",DNS:{name}")).collect();
        let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
        for (name, more) in [("ca", ""), ("tls", signed)] {
            let arguments = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
                 -subj /CN=test-{name} -keyout {name}.key -out {name}.crt \
                 -addext subjectAltName=IP:127.0.0.1,DNS:localhost{names} {more}"
            );
            run(Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder));
        }
        Self(folder)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).expect("one of the four files")
    }
}
