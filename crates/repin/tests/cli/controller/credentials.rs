//! Secrets of each format, and their rotation.

use std::fs::{read_to_string, write};

use repin_testkit::fake::Fake;
use repin_testkit::git::{Sandbox, run};
use repin_testkit::registry::{PASSWORD, Registry, Settings, Tls, USER};
use serde_json::json;

use super::team::*;

#[test]
fn rotated_secrets_count_with_no_restart() {
    let (sandbox, registry) = (Sandbox::new(), Registry::start_secure());
    let team = Team::join(&sandbox, "rotated");
    registry.seed("app", ["1.0.0", "1.1.0"]);
    team.apply(&[
        team.secret("tls", json!({"ca.crt": registry.certificates().read("ca.crt")})),
        team.pull_secret("pull", &registry.host(), USER, "expired-password"),
        team.secret("git", json!({"username": "ci", "password": "expired-token"})),
    ]);
    let secrets = json!({"secretRef": {"name": "pull"}, "certSecretRef": {"name": "tls"}});
    team.set_up(&format!("{}/app", registry.host()), secrets);
    team.says(REPOSITORY, "app", "refused the credentials from Secret rotated/pull");
    team.says(AUTOMATION, "images", "False GitOperationFailed");

    team.apply(&[
        team.pull_secret("pull", &registry.host(), USER, PASSWORD),
        team.secret("git", json!({"bearerToken": team.gitea.token()})),
    ]);
    team.gets("main:app.yaml", ":1.1.0 ");

    // The old login still works after this, so no failure calls for a pass.
    team.says(AUTOMATION, "images", UP_TO_DATE);
    let pull = team.pull_secret("pull", &registry.host(), USER, PASSWORD);
    team.apply(&[annotated(pull, json!({"renewed": "today"}))]);
    team.flux("reconcile image repository app");
    registry.seed("app", ["1.2.0"]);
    team.gets("main:app.yaml", ":1.2.0 ");
    let told = MAIN.log() + &team.events() + &MAIN.curl(MAIN.page, "/");
    for secret in ["expired-password", "expired-token", PASSWORD, team.gitea.token()] {
        assert!(!told.contains(secret), "{secret}");
    }
}

#[test]
fn a_registry_is_reached_by_account_proxy_and_client_certificate() {
    let (sandbox, registry) =
        (Sandbox::new(), Registry::start_with(Settings { tls: Some(Tls::Mutual), password: true }));
    let (team, proxy) = (Team::join(&sandbox, "formats"), Fake::tunnel(registry.port()));
    registry.seed("app", ["1.0.0"]);
    let [ca, certificate, key] =
        ["ca.crt", "tls.crt", "tls.key"].map(|file| registry.certificates().read(file));
    let old_form = json!({registry.host(): {"username": USER, "password": PASSWORD}}).to_string();
    let image = format!("{}/app", registry.host());
    let with = |name, tls, more| {
        team.repository(
            name,
            &image,
            merged(json!({"interval": "1h", "certSecretRef": {"name": tls}}), more),
        )
    };
    team.apply(&[
        team.secret("tls", json!({"ca.crt": ca, "tls.crt": certificate, "tls.key": key})),
        team.secret("old-tls", json!({"caFile": ca, "certFile": certificate, "keyFile": key})),
        team.secret("proxy", json!({"address": proxy.url()})),
        merged(team.secret("old-pull", json!({".dockercfg": old_form})), json!({"type": "kubernetes.io/dockercfg"})),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "puller", "namespace": "formats"}, "imagePullSecrets": [{"name": "old-pull"}]}),
        with("account", "tls", json!({"serviceAccountName": "puller"})),
        with("proxied", "old-tls", json!({"secretRef": {"name": "old-pull"}, "proxySecretRef": {"name": "proxy"}})),
        with("opaque", "tls", json!({"secretRef": {"name": "git"}})),
        with("missing", "absent", json!({})),
    ]);
    team.says(REPOSITORY, "account", "True Succeeded successful scan: found 1 tags");
    team.says(REPOSITORY, "proxied", "True Succeeded successful scan: found 1 tags");
    assert!(!proxy.requests().is_empty());
    team.says(REPOSITORY, "opaque", "Secret formats/git is of type Opaque, and no pull secret");
    team.says(
        REPOSITORY,
        "missing",
        "False AuthenticationFailed there is no Secret formats/absent",
    );
}

#[test]
fn ssh_keeps_to_the_algorithms_that_the_flags_name() {
    let sandbox = Sandbox::new();
    let (team, release) = Team::apart(&sandbox, "picky", &[]);
    let key = sandbox.ssh_key("key", "");
    let ssh =
        json!({"identity": read_to_string(key).unwrap(), "known_hosts": team.gitea.known_hosts()});
    let source = json!({"url": team.gitea.ssh_url("picky"), "secretRef": {"name": "ssh"}});
    team.apply(&[team.secret("ssh", ssh), team.source(source), team.automation(json!({}))]);
    for (flags, said) in [
        ("--ssh-kex-algos=diffie-hellman-group1-sha1", "no matching key exchange"),
        (
            "--ssh-kex-algos=curve25519-sha256 --ssh-hostkey-algos=rsa-sha2-256,rsa-sha2-512",
            "no matching host key",
        ),
    ] {
        let _controller = release.start(&format!("--enable-leader-election=false {flags}"));
        team.says(AUTOMATION, "images", said);
    }
}

#[test]
fn it_pushes_over_ssh_and_signs_with_either_kind_of_key() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "signed");
    let key = sandbox.ssh_key("key", "open sesame");
    team.gitea.authorize(&key);
    let ssh = json!({"identity": read_to_string(&key).unwrap(), "password": "open sesame", "known_hosts": team.gitea.known_hosts()});
    let gpg = |words: &str| {
        run(sandbox
            .command("gpg")
            .args(["--batch", "--pinentry-mode=loopback", "--passphrase=shh"])
            .args(words.split(' ')))
    };
    gpg("--quick-generate-key bot@example.test ed25519 sign");
    let armoured = gpg("--armor --export-secret-keys");
    run(sandbox.command("gpgconf").args(["--kill", "all"]));
    let signing = |name| {
        team.automation(json!({"git": {"commit": {"signingKey": {"secretRef": {"name": name}}}}}))
    };
    let image = team.image(&["1.0.0", "1.1.0"]);
    team.push_app(&image);
    team.apply(&[
        team.secret("ssh", ssh),
        team.secret("gpg", json!({"git.asc": armoured, "passphrase": "shh"})),
        team.source(json!({"url": team.gitea.ssh_url("signed"), "secretRef": {"name": "ssh"}})),
        team.repository("app", &image, json!({})),
        team.policy("app", json!({})),
        signing("ssh"),
    ]);
    team.gets("main:app.yaml", ":1.1.0 ");
    write(
        sandbox.path("signers"),
        format!("bot@example.test {}", read_to_string(key.with_extension("pub")).unwrap()),
    )
    .unwrap();
    team.repo.git(&[
        "config",
        "gpg.ssh.allowedSignersFile",
        sandbox.path("signers").to_str().unwrap(),
    ]);
    assert_eq!(team.fetched("log -1 --format=%G?,%GS origin/main"), "G,bot@example.test");

    team.apply(&[signing("gpg")]);
    team.flux("reconcile image update images");
    team.image(&["1.2.0"]);
    team.gets("main:app.yaml", ":1.2.0 ");
    assert_eq!(team.fetched("log -1 --format=%G?,%GS origin/main"), "G,bot@example.test");
    assert!(team.fetched("cat-file commit origin/main").contains("BEGIN PGP SIGNATURE"));
}
