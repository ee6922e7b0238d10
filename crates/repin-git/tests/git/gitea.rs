//! Each kind of credential, against a real server.

use std::fs;

use repin_git::{
    Branches, ClientCertificate, Credentials, GitError, Login, PrivateKey, Pushed, RefUpdate,
    Remote, Repository,
};
use repin_testkit::fake::{Fake, Response};
use repin_testkit::git::{Repo, Sandbox};
use repin_testkit::gitea::{Gitea, USER};
use repin_testkit::registry::{Registry, Settings, Tls};

use crate::{open, origin, update, url};

fn seeded<'a>(sandbox: &'a Sandbox, name: &str) -> Repo<'a> {
    let (gitea, repo) = (Gitea::shared(), sandbox.init(name));
    gitea.create_repository(name);
    repo.write("a", "count: ").commit("First");
    repo.publish(&gitea.http_url_with_token(name));
    repo
}

fn round_trip(repository: &Repository, remote: &Remote) -> Result<Pushed, GitError> {
    let tip = &repository.fetch(remote, &[Branches::Named("main")])?["main"];
    let commit = update(repository, tip, &[("a", ": ", ": I")]);
    Ok(repository
        .push(remote, &[RefUpdate::fast_forward("main", Some(tip), &commit)?], &[])?
        .remove(0))
}

fn isolated(
    sandbox: &Sandbox,
    address: &str,
    credentials: Credentials,
) -> Result<Pushed, GitError> {
    let credentials = Credentials { isolated: true, ..credentials };
    let (clone, remote) = Repository::bare(&sandbox.path("cache"), &url(address), credentials)?;
    round_trip(&clone, &remote)
}

fn login(login: Login) -> Credentials {
    Credentials { login: Some(login), ..Credentials::default() }
}

#[test]
fn http_takes_a_password_a_bearer_token_or_a_login_in_the_url() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let repo = seeded(&sandbox, "http");
    let (address, token) = (gitea.http_url("http"), gitea.token());
    let password =
        |password: &str| login(Login::Password { user: USER.into(), password: password.into() });

    assert_eq!(round_trip(&open(&repo), &origin(&open(&repo))).unwrap(), Pushed::Landed);
    for (address, credentials) in [
        (&address, password(&format!("{token}\n"))),
        (&address, login(Login::Bearer(token.into()))),
        (&gitea.http_url_with_token("http"), Credentials::default()),
        (&gitea.http_url_with_token("http").replace("ci:", ""), Credentials::default()),
    ] {
        assert_eq!(isolated(&sandbox, address, credentials).unwrap(), Pushed::Landed);
    }
    repo.git(&["pull", "--quiet"]);
    assert_eq!(repo.read("a"), "count: IIIII");

    for credentials in [password("wrong-secret"), Credentials::default()] {
        let error = isolated(&sandbox, &address, credentials).unwrap_err();
        assert!(
            matches!(&error, GitError::Failed { message, .. } if !message.contains("wrong-secret"))
        );
    }
    let found = sandbox.command("grep").args(["-r", token, "cache"]).output().unwrap();
    assert_eq!(found.status.code(), Some(1), "the token is stored in the cache");
}

#[test]
fn ssh_takes_a_locked_key_and_trusts_only_the_known_host() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    seeded(&sandbox, "ssh");
    let key = sandbox.ssh_key("id", "pass phrase");
    gitea.authorize(&key);
    let attempt = |passphrase: &str, known_hosts: Option<String>, insecure| {
        let text = fs::read_to_string(&key).unwrap().into();
        let ssh_key = Some(PrivateKey { text, passphrase: Some(passphrase.into()) });
        isolated(
            &sandbox,
            &gitea.ssh_url("ssh"),
            Credentials { ssh_key, known_hosts, insecure, ..Credentials::default() },
        )
    };
    assert_eq!(attempt("pass phrase", Some(gitea.known_hosts()), false).unwrap(), Pushed::Landed);
    assert_eq!(attempt("pass phrase", None, true).unwrap(), Pushed::Landed);

    let failure = |attempt: Result<Pushed, GitError>| attempt.unwrap_err().to_string();
    assert!(
        failure(attempt("wrong", Some(gitea.known_hosts()), false)).contains("Permission denied")
    );
    assert!(
        failure(attempt("pass phrase", Some(String::new()), false))
            .contains("Host key verification")
    );
    assert!(failure(attempt("pass phrase", None, false)).contains("known_hosts"));
}

#[test]
fn credentials_do_not_follow_a_redirect_to_another_server() {
    let sandbox = Sandbox::new();
    let other =
        Fake::start(|_| Response::status(401).header("WWW-Authenticate", "Basic realm=\"git\""));
    let target = format!("{}/a.git/info/refs?service=git-upload-pack", other.url());
    let server = Fake::start(move |_| Response::status(302).header("Location", &target));
    let password = Login::Password { user: USER.into(), password: "secret".into() };
    for secret in [password, Login::Bearer("secret".into())] {
        assert!(isolated(&sandbox, &format!("{}/a.git", server.url()), login(secret)).is_err());
    }
    assert!(!other.requests().is_empty());
    assert!(other.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn a_private_ca_a_client_certificate_and_a_proxy_are_used() {
    // It holds no repository, so to be told that shows that TLS worked.
    let server = Registry::start_with(Settings { tls: Some(Tls::Mutual), password: false });
    let (sandbox, files, proxy) =
        (Sandbox::new(), server.certificates(), Fake::tunnel(server.port()));
    let gets_through = |credentials| {
        let error =
            isolated(&sandbox, &format!("{}/a.git", server.url()), credentials).unwrap_err();
        error.to_string().ends_with("not found")
    };
    let client =
        ClientCertificate { certificate: files.read("tls.crt"), key: files.read("tls.key").into() };
    let all = Credentials {
        ca: Some(files.read("ca.crt")),
        client_certificate: Some(client),
        proxy: Some(proxy.url().into()),
        ..Credentials::default()
    };
    assert!(gets_through(all.clone()));
    assert_eq!(proxy.requests()[0].method, "CONNECT");
    assert!(!gets_through(Credentials { client_certificate: None, ..all.clone() }));
    assert!(!gets_through(Credentials { ca: None, ..all.clone() }));
    assert!(gets_through(Credentials { ca: None, insecure: true, ..all }));
}
