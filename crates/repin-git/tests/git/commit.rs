//! What a commit holds, who made it, and its signature.

use std::assert_matches;
use std::fs;

use repin_git::{CommitKind, CommitSpec, Credentials, GitError, Identity, PrivateKey, Repository};
use repin_testkit::git::{EMAIL, NAME, Repo, Sandbox, run};

use crate::{edits, oid, open, path, read, spec, update, url};

#[test]
fn a_commit_holds_the_edits_alone_and_moves_nothing() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("sub/crlf \"é\".yaml", "tag: 1\r\nb: 2").script("sub/run.sh", "tag=1");
    repo.write("other", "one").commit("First");
    let parent = oid(&repo.write(".gitattributes", "*.yaml text eol=lf\n").rev("HEAD"));
    repo.write("other", "staged").git(&["add", "other"]);
    for hook in ["pre-commit", "commit-msg", "reference-transaction"] {
        repo.script(&format!(".git/hooks/{hook}"), "touch hook-ran");
    }
    let state = || [repo.git(&["status", "--porcelain"]), repo.git(&["for-each-ref"])];
    let before = state();

    let repository = Repository::discover(&repo.path().join("sub")).unwrap().unwrap();
    let changes =
        [("crlf \"é\".yaml", "1", "2"), ("run.sh", "=1", "=2"), ("new/a.yaml", "", "a\n")];
    let commit = update(&repository, &parent, &changes);

    assert_eq!(state(), before);
    assert_eq!(read(&repository, &commit, "crlf \"é\".yaml"), "tag: 2\r\nb: 2");
    let summary = repo.git(&["show", "--format=", "--shortstat", "--summary", commit.as_str()]);
    assert!(summary.starts_with(" 3 files changed"), "{summary}");
    assert!(summary.ends_with("(-)\n create mode 100644 sub/new/a.yaml"), "{summary}");
    let trailers = repo.git(&["show", "-s", "--format=%s|%(trailers:keyonly)", commit.as_str()]);
    assert_eq!(trailers, "Update|Repin-Update\n");
    repo.git(&["fsck", "--strict"]);
}

#[test]
fn hundreds_of_files_change_in_one_commit() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let names: Vec<_> = (0..200).map(|index| format!("apps/{index}/app.yaml")).collect();
    names.iter().for_each(|name| _ = repo.write(name, "tag: 1\n"));
    let parent = oid(&repo.commit("First"));
    let changes: Vec<_> = names.iter().map(|name| (name.as_str(), "1", "2")).collect();
    let repository = open(&repo);
    let commit = update(&repository, &parent, &changes);
    let [made] = &repository.ahead(&commit, &parent, None).unwrap()[..] else { panic!() };
    assert_eq!((made.files.len(), made.untouched), (200, Some(CommitKind::Update)));
}

#[test]
fn an_edit_of_another_version_is_refused() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let first = oid(&repo.write("a", "tag: 1\n").commit("First"));
    let second = oid(&repo.write("a", "tag: 1\nmore\n").write("b", "theirs").commit("Second"));
    let repository = open(&repo);
    for change in [("a", "1", "2"), ("b", "", "ours")] {
        let stale = repository.commit(&second, &edits(&repository, &first, &[change]), &spec());
        assert_matches!(stale, Err(GitError::Stale(file)) if file == path(change.0));
    }
}

#[test]
fn the_author_is_the_given_one_or_gits_or_repin() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let parent = oid(&repo.write("a", "1").commit("First"));
    repo.git(&["config", "user.name", NAME]);
    repo.git(&["config", "user.email", EMAIL]);
    let credentials = Credentials { isolated: true, ..Credentials::default() };
    let (clone, _) =
        Repository::bare(&sandbox.path("cache"), &url("https://example.test/a"), credentials)
            .unwrap();
    repo.git(&["push", "--quiet", clone.top().to_str().unwrap(), "main"]);

    let people = |repository: &Repository, name: &str, email: &str| {
        let author = Some(Identity { name: name.into(), email: email.into() });
        let changes = edits(repository, &parent, &[("a", "1", "2")]);
        let commit =
            repository.commit(&parent, &changes, &CommitSpec { author, ..spec() }).unwrap();
        let show = ["show", "-s", "--format=%an %ae|%cn %ce", commit.as_str()];
        run(sandbox.command("git").current_dir(repository.top()).args(show))
    };
    assert_eq!(people(&open(&repo), "", ""), format!("{NAME} {EMAIL}|{NAME} {EMAIL}"));
    assert_eq!(people(&open(&repo), "bot", "b@x.test"), format!("bot b@x.test|{NAME} {EMAIL}"));
    assert_eq!(people(&clone, "", "b@x.test"), "repin b@x.test|repin b@x.test");
    assert_eq!(people(&clone, "", ""), "repin repin@localhost|repin repin@localhost");
}

fn sign(repo: &Repo, key: Option<(&str, &str)>) -> Result<String, GitError> {
    let (repository, parent) = (open(repo), oid(&repo.rev("HEAD")));
    let signing_key = key.map(|(text, passphrase)| PrivateKey {
        text: text.into(),
        passphrase: (!passphrase.is_empty()).then(|| passphrase.into()),
    });
    let changes = edits(&repository, &parent, &[("a", "1", "2")]);
    Ok(repository.commit(&parent, &changes, &CommitSpec { signing_key, ..spec() })?.to_string())
}

#[test]
fn git_accepts_ssh_signatures_from_a_given_key_and_from_its_configuration() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("a", "1").commit("First");
    let (locked, plain) =
        (sandbox.ssh_key("locked", "pass 'phrase' $1"), sandbox.ssh_key("plain", ""));
    let signers = [&locked, &plain]
        .map(|key| format!("* {}", fs::read_to_string(key.with_extension("pub")).unwrap()));
    repo.write(".git/signers", signers.concat());
    repo.git(&["config", "gpg.ssh.allowedSignersFile", ".git/signers"]);

    // As a Secret may hold it: with CRLF, no final line end, and a line end after the passphrase.
    let key = fs::read_to_string(&locked).unwrap().trim_end().replace('\n', "\r\n");
    repo.git(&["verify-commit", &sign(&repo, Some((&key, "pass 'phrase' $1\n"))).unwrap()]);
    for wrong in ["not-the-phrase", ""] {
        let error = sign(&repo, Some((&key, wrong))).unwrap_err().to_string();
        assert!(error.contains("passphrase") && !error.contains("not-the-phrase"), "{error}");
    }
    assert_matches!(sign(&repo, Some((&signers[0], ""))), Err(GitError::BadKey(_)));

    repo.git(&["config", "gpg.format", "ssh"]);
    repo.git(&["config", "user.signingKey", plain.to_str().unwrap()]);
    assert!(!repo.git(&["cat-file", "commit", &sign(&repo, None).unwrap()]).contains("gpgsig"));
    repo.git(&["config", "commit.gpgSign", "yes"]);
    repo.git(&["verify-commit", &sign(&repo, None).unwrap()]);
}

#[test]
fn git_accepts_an_openpgp_signature_from_a_given_key() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("a", "1").commit("First");
    repo.write("../home/.gnupg/gpg-agent.conf", "s2k-count 65536\n");
    let gpg = |arguments: &[&str]| {
        let unlock = ["--batch", "--pinentry-mode=loopback", "--passphrase=pass phrase"];
        run(sandbox.command("gpg").args(unlock).args(arguments))
    };
    gpg(&["--quick-generate-key", "Bot <bot@example.test>", "ed25519", "sign"]);
    let key = gpg(&["--armor", "--export-secret-keys"]);
    run(sandbox.command("gpgconf").args(["--kill", "gpg-agent"]));

    repo.git(&["config", "gpg.format", "ssh"]);
    repo.git(&["verify-commit", &sign(&repo, Some((&key, "pass phrase"))).unwrap()]);
    let error = sign(&repo, Some((&key, "not-the-phrase"))).unwrap_err().to_string();
    assert!(error.contains("failed to sign") && !error.contains("not-the-phrase"), "{error}");
}
