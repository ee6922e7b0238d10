//! Fetching and pushing from a checkout.

use std::assert_matches;
use std::io::Read;
use std::net::TcpListener;
use std::time::Duration;

use repin_git::{Branches, Credentials, GitError, Pushed, RefUpdate, Repository};
use repin_testkit::git::{Repo, Sandbox};

use crate::{oid, open, origin, update, url};

fn published(sandbox: &Sandbox) -> (Repo<'_>, Repo<'_>) {
    let (repo, remote) = (sandbox.init("repo"), sandbox.bare("remote"));
    repo.write("a", "1").commit("First");
    repo.publish(&remote.url());
    (repo, remote)
}

#[test]
fn a_fetch_gives_the_branches_that_exist_and_touches_nothing_else() {
    let sandbox = Sandbox::new();
    let (repo, remote) = published(&sandbox);
    let clone = sandbox.create("clone", &["clone", "--depth=1", &remote.url()]);
    clone.git(&["config", "fetch.pruneTags", "true"]);
    clone.git(&["tag", "mine"]);
    let tip = oid(&repo.commit("Second"));
    repo.git(&[
        "push",
        "origin",
        "main",
        "main:repin/a",
        "main:maiden",
        "main:é",
        "main:refs/tags/v1",
    ]);
    let own = || clone.git(&["for-each-ref", "refs/heads", "refs/tags"]);
    let before = own();

    let repository = open(&clone);
    let wanted = [
        Branches::Named("main"),
        Branches::Named("gone"),
        Branches::Named("é"),
        Branches::StartingWith("repin/"),
    ];
    let fetch = || repository.fetch(&origin(&repository), &wanted).unwrap();
    assert_eq!(fetch(), ["main", "repin/a", "é"].map(|name| (name.to_owned(), tip.clone())).into());
    repo.git(&["push", "origin", ":repin/a", ":é"]);
    assert_eq!(fetch().into_keys().collect::<Vec<_>>(), ["main"]);
    assert_eq!(own(), before);
    assert!(repository.fetch(&origin(&repository), &[Branches::Named("gone")]).unwrap().is_empty());

    for name in ["--upload-pack=true", "a:b", "*", "a..b", ""] {
        let fetched = repository.fetch(&origin(&repository), &[Branches::Named(name)]);
        assert!(matches!(fetched, Err(GitError::BadName(_))), "{name}");
        assert!(RefUpdate::fast_forward(name, None, &tip).is_err(), "{name}");
    }
}

#[test]
fn a_lost_race_is_told_from_a_refusal() {
    let sandbox = Sandbox::new();
    let (repo, remote) = published(&sandbox);
    let (repository, base) = (open(&repo), oid(&repo.rev("HEAD")));
    let [ours, theirs] = ["2", "3"].map(|new| update(&repository, &base, &[("a", "1", new)]));
    let push = |update: Result<RefUpdate, _>| {
        repository.push(&origin(&repository), &[update.unwrap()], &[]).unwrap().remove(0)
    };

    remote.script("hooks/pre-receive", "echo 'main is protected'; exit 1");
    let Pushed::Refused(why) = push(RefUpdate::fast_forward("main", Some(&base), &ours)) else {
        panic!()
    };
    assert!(why.contains("main is protected"), "{why}");
    remote.script("hooks/pre-receive", "");

    assert_eq!(push(RefUpdate::fast_forward("main", Some(&base), &theirs)), Pushed::Landed);
    assert_eq!(push(RefUpdate::fast_forward("main", Some(&base), &ours)), Pushed::Raced);
    assert_matches!(push(RefUpdate::reference("main", &ours)), Pushed::Refused(_));
    assert_eq!(remote.rev("main"), theirs.as_str());

    assert_eq!(push(RefUpdate::replace("up", None, &theirs)), Pushed::Landed);
    assert_eq!(push(RefUpdate::replace("up", None, &ours)), Pushed::Raced);
    assert_eq!(push(RefUpdate::replace("up", Some(&base), &ours)), Pushed::Raced);
    assert_eq!(push(RefUpdate::replace("up", Some(&theirs), &ours)), Pushed::Landed);
    assert_eq!(push(RefUpdate::delete("up", &theirs)), Pushed::Raced);
    assert_eq!(push(RefUpdate::delete("up", &ours)), Pushed::Landed);
    assert_eq!(remote.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
}

#[test]
fn one_push_carries_options_and_each_update_has_its_own_outcome() {
    let sandbox = Sandbox::new();
    let (repo, remote) = published(&sandbox);
    remote.git(&["config", "receive.advertisePushOptions", "true"]);
    remote.script("hooks/pre-receive", r#"echo "$GIT_PUSH_OPTION_0" >>options"#);
    remote.script("hooks/update", r#"test "$1" != refs/heads/locked"#);
    let (repository, base) = (open(&repo), oid(&repo.rev("HEAD")));
    let commit = update(&repository, &base, &[("a", "1", "2")]);
    let updates = [
        RefUpdate::reference("refs/for/main%topic=images", &commit),
        RefUpdate::replace("locked", None, &commit),
        RefUpdate::replace("main", None, &commit),
    ];
    let options = ["--title=Update images".to_owned()];
    let pushed =
        repository.push(&origin(&repository), &updates.map(Result::unwrap), &options).unwrap();
    assert!(
        matches!(pushed[..], [Pushed::Landed, Pushed::Refused(_), Pushed::Raced]),
        "{pushed:?}"
    );
    assert_eq!(remote.read("options"), "--title=Update images\n");
}

#[test]
fn a_silent_server_costs_the_time_limit_and_keeps_no_process() {
    let sandbox = Sandbox::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = url(&format!("http://{}/a.git", server.local_addr().unwrap()));
    let (clone, remote) =
        Repository::bare(&sandbox.path("cache"), &address, Credentials::default()).unwrap();
    let remote = remote.with_time_limit(Duration::from_secs(2));
    let fetched = clone.fetch(&remote, &[Branches::Named("main")]);
    assert!(matches!(fetched, Err(GitError::TimedOut { .. })), "{fetched:?}");

    // The connection only ends once Git's HTTP helper is gone too.
    let (mut connection, _) = server.accept().unwrap();
    connection.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    connection.read_to_end(&mut Vec::new()).unwrap();
}
