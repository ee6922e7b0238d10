//! Credentials and keys: they work, and they go nowhere else.

use std::fs;

use repin_testkit::fake::{Fake, Response};
use repin_testkit::git::{Sandbox, run};
use repin_testkit::gitea::{Gitea, PASSWORD, USER};

use super::{REPIN, add_app, fleet, hosted, pulls, states, tag, update};

#[test]
fn gitea_is_scanned_with_a_token_and_pushed_to_over_http_and_ssh() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let repo = hosted(&sandbox, "transports", &[]);
    let image = format!("{}/vault/app", gitea.host());
    add_app(&repo, "app", &image);
    repo.commit("App");
    repo.git(&["push", "--quiet"]);
    gitea.create_private_owner("vault");
    run(sandbox.command("crane").args([
        "auth",
        "login",
        &gitea.host(),
        "-u",
        USER,
        "-p",
        gitea.token(),
    ]));
    run(sandbox.command("tar").args(["-cf", "layer.tar", "repo/apps"]));
    let release = |version: &str| {
        run(sandbox.command("crane").args([
            "append",
            "-f",
            "layer.tar",
            "-t",
            &format!("{image}:{version}"),
        ]));
        run(repo.command(REPIN).args(["update", "--push"]));
        assert_eq!(tag(&repo, "main", "app"), version);
    };
    release("1.1.0");

    let key = sandbox.ssh_key("id", "");
    gitea.authorize(&key);
    repo.write(".git/known_hosts", gitea.known_hosts());
    let ssh =
        format!("ssh -F /dev/null -i {} -o UserKnownHostsFile=.git/known_hosts", key.display());
    repo.git(&["config", "core.sshCommand", &ssh]);
    repo.git(&["remote", "set-url", "origin", &gitea.ssh_url("transports")]);
    release("1.2.0");
}

#[test]
fn git_verifies_commits_signed_as_its_own_configuration_says() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, &sandbox.bare("remote").url(), &["app"]);
    let generate =
        ["--batch", "--passphrase=", "--quick-generate-key", "Bot <bot@example.test>", "ed25519"];
    run(sandbox.command("gpg").args(generate));
    repo.git(&["config", "user.signingKey", "bot@example.test"]);
    repo.git(&["config", "commit.gpgSign", "true"]);
    let states = states(&mut update(&repo, &[("app", 1)], &["--commit"]));
    run(sandbox.command("gpgconf").args(["--kill", "gpg-agent"]));
    assert_eq!(states, ["committed"]);
    repo.git(&["verify-commit", "HEAD"]);
}

#[test]
fn no_token_or_key_reaches_output_history_pull_requests_arguments_or_another_host() {
    const PASSPHRASE: &str = "the-keys-passphrase";
    const OTHER_TOKEN: &str = "a-token-for-another-forge";
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let repo = hosted(&sandbox, "secrets", &["app"]);
    let registry = Fake::start(|request| match request.path.as_str() {
        "/v2/app/tags/list" => Response::json(&serde_json::json!({"tags": ["1.1.0"]})),
        _ => Response::status(404),
    });
    let key = sandbox.ssh_key("signing", PASSPHRASE);
    repo.write(
        ".git/signers",
        format!("* {}", fs::read_to_string(key.with_extension("pub")).unwrap()),
    );
    // Git's trace has its own arguments, and those of every program that it starts.
    let trace = sandbox.path("trace");
    let mut command = repo.command(REPIN);
    command.args(["update", "--pr", "--mirror", &format!("registry.test={}", registry.url())]);
    command
        .arg("--sign-key")
        .arg(&key)
        .env("REPIN_SIGN_PASSPHRASE", PASSPHRASE)
        .env("GIT_TRACE", &trace);
    command
        .env("GITHUB_TOKEN", OTHER_TOKEN)
        .env("GITLAB_TOKEN", OTHER_TOKEN)
        .env("REPIN_LOG", "trace");

    let mut seen = Vec::new();
    let mut attempt = |token: &str, succeeds| {
        let output = command.env("GITEA_TOKEN", token).output().unwrap();
        seen.extend([output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap()));
        assert_eq!(output.status.success(), succeeds, "{seen:?}");
    };
    attempt("a-wrong-token", false);
    attempt(gitea.token(), true);
    repo.git(&[
        "-c",
        "gpg.ssh.allowedSignersFile=.git/signers",
        "verify-commit",
        "origin/repin/main/images",
    ]);
    seen.push(repo.git(&["log", "--all", "--patch", "--format=raw"]));
    seen.push(format!("{:?} {:?}", pulls("secrets"), registry.requests()));
    repo.git(&["remote", "set-url", "origin", &gitea.http_url_with_token("missing")]);
    let failed = command.output().unwrap();
    assert_eq!(failed.status.code(), Some(2));
    seen.extend([String::from_utf8(failed.stderr).unwrap(), fs::read_to_string(&trace).unwrap()]);

    let (seen, key) = (seen.concat(), fs::read_to_string(key).unwrap());
    assert!(seen.contains("git-remote-http") && seen.contains("ssh-keygen"), "the trace is empty");
    for secret in
        [gitea.token(), "a-wrong-token", OTHER_TOKEN, PASSPHRASE, key.lines().nth(5).unwrap()]
    {
        assert!(!seen.contains(secret), "{secret} is in {seen}");
    }
    // Without repin, the same URL does show there.
    run(repo.command("sh").args(["-c", "git fetch || true"]).env("GIT_TRACE", &trace));
    assert!(fs::read_to_string(&trace).unwrap().contains(gitea.token()));
}

#[test]
fn the_login_that_git_uses_also_serves_the_forge() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let repo = hosted(&sandbox, "logins", &["app"]);
    let offer = |minor, login: &str| {
        let url = gitea.http_url("logins").replace("://", &format!("://{login}"));
        repo.git(&["remote", "set-url", "origin", &url]);
        states(&mut update(&repo, &[("app", minor)], &["--pr"]))
    };
    assert_eq!(offer(1, &format!("{USER}:{PASSWORD}@")), ["opened"]);
    assert_eq!(offer(2, &format!("{}@", gitea.token())), ["updated"]);
    repo.write(
        "../home/.git-credentials",
        format!("http://{USER}:{}@{}\n", gitea.token(), gitea.host()),
    );
    repo.git(&["config", "credential.helper", "store"]);
    assert_eq!(offer(3, ""), ["updated"]);
}
