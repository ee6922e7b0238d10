//! Clients that see nothing of the machine that runs the tests.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use repin_net::http::{Http, Limits, Proxy, Transport};
use repin_net::{Login, Options, Registries};
use repin_policy::{Answer, Digest, Fact, ImageName, Need, Subject, Time};
use repin_testkit::fake::{Fake, Request, Response};
use repin_testkit::registry::Certificates;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const DIGEST: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";

/// The usual limits, with short waits between attempts.
pub fn quick() -> Limits {
    Limits {
        backoff: Duration::from_millis(5),
        rest: Duration::from_secs(600),
        ..Limits::default()
    }
}

/// A user's home folder, and the variables of their shell.
pub struct Home {
    folder: TempDir,
    variables: Vec<(String, String)>,
    /// Stands in for every cloud's metadata service, unless a test names its own.
    _nowhere: Fake,
}

impl Home {
    pub fn new() -> Self {
        let nowhere = Fake::start(|_| Response::hang_up());
        let (url, host) = (nowhere.url(), nowhere.host());
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().display().to_string();
        Self { folder, variables: Vec::new(), _nowhere: nowhere }
            .var("PATH", format!("{home}/bin:/usr/bin:/bin"))
            .var("HOME", home)
            .var("AWS_EC2_METADATA_SERVICE_ENDPOINT", &url)
            .var("AZURE_POD_IDENTITY_AUTHORITY_HOST", &url)
            .var("GCE_METADATA_HOST", host)
    }

    pub fn var(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn file(self, file: &str, content: impl ToString) -> Self {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), content.to_string()).unwrap();
        self
    }

    /// A variable that names a file with this content.
    pub fn file_var(self, name: &str, content: impl ToString) -> Self {
        let path = self.path(name);
        self.file(name, content).var(name, path.display())
    }

    pub fn docker(self, config: Value) -> Self {
        self.file(".docker/config.json", config)
    }

    /// A credential helper that logs each server that it is asked about to `asked`.
    pub fn helper(self, name: &str, script: &str) -> Self {
        let script = format!("#!/bin/sh\necho \"$1 $(cat)\" >>\"$HOME/asked\"\n{script}\n");
        let home = self.file("script", script);
        std::fs::set_permissions(home.path("script"), PermissionsExt::from_mode(0o755)).unwrap();
        // A file that this process wrote may still be open in another test's child, and so not run.
        let install = format!("mkdir -p bin && cp script bin/docker-credential-{name}");
        let mut shell = std::process::Command::new("sh");
        repin_testkit::git::run(shell.args(["-c", &install]).current_dir(home.path("")));
        home
    }

    pub fn asked(&self) -> String {
        std::fs::read_to_string(self.path("asked")).unwrap_or_default()
    }

    pub fn options(&self) -> Options {
        let environment = self.variables.iter().cloned().collect();
        Options { environment, http: Http::new(quick()), ..Options::default() }
    }

    pub fn registries(&self) -> Registries {
        Registries::new(self.options())
    }
}

pub fn anonymous() -> Registries {
    Registries::new(Options { ambient: false, http: Http::new(quick()), ..Options::default() })
}

pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// What `docker login` writes.
pub fn auths(host: &str, user: &str, password: &str) -> Value {
    json!({"auths": {host: {"auth": BASE64_STANDARD.encode(format!("{user}:{password}"))}}})
}

pub fn login(host: &str, user: &str, password: &str) -> Login {
    let mut login = Login::default();
    let secret = auths(host, user, password).to_string();
    login.add_pull_secret("Secret apps/pull", secret.as_bytes()).unwrap();
    login
}

pub fn image(host: impl AsRef<str>, path: &str) -> Subject {
    ImageName::parse(&format!("{}/{path}", host.as_ref())).unwrap().into()
}

pub fn under(login: &str, subject: &Subject) -> Subject {
    let mut subject = subject.clone();
    subject.access.login = Some(login.into());
    subject
}

pub async fn ask(registries: &Registries, need: Need) -> Fact {
    registries.answer(vec![need], || ()).await.remove(0)
}

pub async fn tags(registries: &Registries, subject: &Subject) -> Answer<Vec<String>> {
    match ask(registries, Need::Tags(subject.clone())).await {
        Fact::Tags(_, list) => Ok(list?.iter().map(str::to_owned).collect()),
        other => panic!("{other:?}"),
    }
}

pub async fn digest(registries: &Registries, subject: &Subject, tag: &str) -> Answer<Digest> {
    match ask(registries, Need::Digest(subject.clone(), tag.into())).await {
        Fact::Digest(.., digest) => digest,
        other => panic!("{other:?}"),
    }
}

pub async fn time(registries: &Registries, subject: &Subject, tag: &str) -> Answer<Option<Time>> {
    match ask(registries, Need::Time(subject.clone(), tag.into())).await {
        Fact::Time(.., time) => time,
        other => panic!("{other:?}"),
    }
}

/// The tags of `app0`, `app1` and so on.
pub fn many(host: &str, count: usize) -> Vec<Need> {
    (0..count).map(|n| Need::Tags(image(host, &format!("app{n}")))).collect()
}

pub fn listing<T: ToString>(tags: impl IntoIterator<Item = T>) -> Response {
    let tags: Vec<String> = tags.into_iter().map(|tag| tag.to_string()).collect();
    Response::json(&json!({"name": "app", "tags": tags}))
}

pub fn challenge(value: impl ToString) -> Response {
    Response::status(401).header("www-authenticate", value)
}

#[track_caller]
pub fn assert_says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "{words:?} is not in {text:?}");
}

/// Hosted services under their real names. Its client's proxy leads every name to one fake on loopback.
pub struct Hosted {
    server: Fake,
    proxy: Fake,
    certificates: Certificates,
}

impl Hosted {
    pub fn start(
        names: &[&str],
        script: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let certificates = Certificates::new(names);
        let chain = vec![CertificateDer::from_pem_file(certificates.path("tls.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(certificates.path("tls.key")).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider);
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(chain, key).unwrap());
        let tls = move |socket| {
            rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket)
        };
        let server = Fake::start_over(tls, script);
        Self { proxy: Fake::tunnel(server.port()), server, certificates }
    }

    pub fn registries(&self, home: &Home) -> Registries {
        let ca = Some(self.certificates.read("ca.crt"));
        let http = Http::new(quick()).with(&Transport { ca, ..through(&self.proxy) }).unwrap();
        Registries::new(Options { http, ..home.options() })
    }

    pub fn requests_to(&self, host: &str) -> Vec<Request> {
        let all = self.server.requests().into_iter();
        all.filter(|request| request.header("host") == Some(host)).collect()
    }
}

pub fn through(proxy: &Fake) -> Transport {
    let proxy = Some(Proxy { address: proxy.url().into(), login: None });
    Transport { proxy, ..Transport::default() }
}
