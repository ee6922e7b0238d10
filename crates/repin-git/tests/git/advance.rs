//! Moving a checkout forward around the user's work.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use repin_git::{Advance, Obstacle, OnConflict};
use repin_testkit::git::{Repo, Sandbox};

use crate::{oid, open, update};

const APP: &str = "name: app\ntag: 1.0\nreplicas: 1\n";
const BUMP: (&str, &str, &str) = ("app.yaml", "1.0", "1.1");
const MOVED: Advance = Advance::Moved { overridden: Vec::new() };

fn checkout(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("repo");
    repo.write("app.yaml", APP).write("other.yaml", APP).commit("First");
    repo
}

fn advance(repo: &Repo, changes: &[(&str, &str, &str)], on_conflict: OnConflict) -> Advance {
    let repository = open(repo);
    let head = repository.head().unwrap();
    let commit = update(&repository, head.commit.as_ref().unwrap(), changes);
    let advance = repository.advance(&head, &commit, on_conflict).unwrap();
    let expected =
        if matches!(advance, Advance::Moved { .. }) { Some(commit) } else { head.commit };
    assert_eq!(repository.head().unwrap().commit, expected);
    advance
}

fn status(repo: &Repo) -> String {
    repo.git(&["status", "--porcelain"])
}

#[test]
fn clean_files_follow_and_keep_their_permissions() {
    let sandbox = Sandbox::new();
    let repo = checkout(&sandbox);
    let app = repo.path().join("app.yaml");
    fs::set_permissions(&app, fs::Permissions::from_mode(0o600)).unwrap();
    repo.write("other.yaml", "staged").git(&["add", "other.yaml"]);
    repo.write("other.yaml", "unstaged").write("notes", "untracked");

    assert_eq!(advance(&repo, &[BUMP, ("new/a.yaml", "", "a")], OnConflict::Stay), MOVED);
    assert_eq!(
        (repo.read("app.yaml"), repo.read("new/a.yaml")),
        (APP.replace("1.0", "1.1"), "a".into())
    );
    assert_eq!(app.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(status(&repo), "MM other.yaml\n?? notes");
}

#[test]
fn staged_and_unstaged_edits_of_the_same_file_stay_as_they_were() {
    let sandbox = Sandbox::new();
    let repo = checkout(&sandbox);
    repo.write("app.yaml", "name: shop\ntag: 1.0\nreplicas: 1\n").git(&["add", "app.yaml"]);
    repo.write("app.yaml", "name: shop\ntag: 1.0\nreplicas: 3\n");

    assert_eq!(advance(&repo, &[BUMP, ("other.yaml", "1.0", "2.0")], OnConflict::Stay), MOVED);
    assert_eq!(repo.git(&["show", "HEAD:app.yaml"]), "name: app\ntag: 1.1\nreplicas: 1");
    assert_eq!(repo.git(&["show", ":app.yaml"]), "name: shop\ntag: 1.1\nreplicas: 1");
    assert_eq!(repo.read("app.yaml"), "name: shop\ntag: 1.1\nreplicas: 3\n");
    assert_eq!(status(&repo), "MM app.yaml");
}

#[test]
fn files_that_are_checked_out_with_crlf_keep_it() {
    let sandbox = Sandbox::new();
    let origin = checkout(&sandbox);
    let repo = sandbox.create("crlf", &["clone", "--config=core.autocrlf=true", &origin.url()]);
    repo.write("app.yaml", "name: app\r\ntag: 1.0\r\nreplicas: 3\r\n");

    assert_eq!(advance(&repo, &[BUMP, ("other.yaml", "1.0", "2.0")], OnConflict::Stay), MOVED);
    assert_eq!(repo.read("app.yaml"), "name: app\r\ntag: 1.1\r\nreplicas: 3\r\n");
    assert_eq!(repo.read("other.yaml"), "name: app\r\ntag: 2.0\r\nreplicas: 1\r\n");
    assert_eq!(status(&repo), " M app.yaml");
}

#[test]
fn the_same_changes_made_earlier_without_a_commit_leave_a_clean_checkout() {
    let sandbox = Sandbox::new();
    let repo = checkout(&sandbox);
    repo.write("app.yaml", APP.replace("1.0", "1.1")).write("new.yaml", "a");
    assert_eq!(advance(&repo, &[BUMP, ("new.yaml", "", "a")], OnConflict::Stay), MOVED);
    assert_eq!(status(&repo), "");
}

#[test]
fn a_conflict_stops_the_move_or_keeps_the_local_text() {
    let sandbox = Sandbox::new();
    let repo = checkout(&sandbox);
    repo.write("app.yaml", APP.replace("1.0", "9.9"));
    fs::remove_file(repo.path().join("other.yaml")).unwrap();
    repo.write(".git/info/exclude", "local.yaml\n").write("local.yaml", "mine");
    let changes = [BUMP, ("local.yaml", "", "theirs"), ("other.yaml", "1.0", "2.0")];
    let files = changes.map(|change| change.0.to_owned()).to_vec();

    let stayed = Advance::Stayed(Obstacle::Files(files.clone()));
    assert_eq!(advance(&repo, &changes, OnConflict::Stay), stayed);
    assert_eq!(status(&repo), " M app.yaml\n D other.yaml");

    assert_eq!(
        advance(&repo, &changes, OnConflict::KeepLocal),
        Advance::Moved { overridden: files }
    );
    assert_eq!(status(&repo), " M app.yaml\n M local.yaml\n D other.yaml");
    assert_eq!(
        (repo.read("app.yaml"), repo.read("local.yaml")),
        (APP.replace("1.0", "9.9"), "mine".into())
    );
}

#[test]
fn an_ignored_file_where_a_folder_would_go_is_kept() {
    let sandbox = Sandbox::new();
    let repo = checkout(&sandbox);
    repo.write(".git/info/exclude", "env\n").write("env", "mine");
    let stayed = Advance::Stayed(Obstacle::Files(vec!["env/a.yaml".into()]));
    assert_eq!(advance(&repo, &[("env/a.yaml", "", "a")], OnConflict::KeepLocal), stayed);
    assert_eq!(repo.read("env"), "mine");
}

#[test]
fn files_and_folders_may_trade_places() {
    let sandbox = Sandbox::new();
    let repo = checkout(&sandbox);
    repo.write("folder/a", "a").commit("Second");
    repo.git(&["rm", "--quiet", "-r", "folder", "app.yaml"]);
    let to = oid(&repo.write("folder", "file").write("app.yaml/a", "a").commit("Third"));
    repo.git(&["switch", "--quiet", "--detach", "HEAD^"]);
    let repository = open(&repo);
    assert_eq!(
        repository.advance(&repository.head().unwrap(), &to, OnConflict::Stay).unwrap(),
        MOVED
    );
    assert_eq!((repo.read("folder"), status(&repo)), ("file".into(), String::new()));
}

#[test]
fn a_checkout_that_is_busy_or_has_gone_elsewhere_stays() {
    let sandbox = Sandbox::new();
    let repo = checkout(&sandbox);
    let repository = open(&repo);
    let head = repository.head().unwrap();
    let commit = update(&repository, head.commit.as_ref().unwrap(), &[BUMP]);
    let attempt = |head| repository.advance(head, &commit, OnConflict::KeepLocal).unwrap();

    repo.write("mine", "").commit("Mine");
    assert_eq!(attempt(&head), Advance::Stayed(Obstacle::HeadMoved));
    let now = repository.head().unwrap();
    assert_eq!(attempt(&now), Advance::Stayed(Obstacle::Diverged));
    repo.git(&["revert", "--no-commit", "HEAD"]);
    assert_eq!(attempt(&now), Advance::Stayed(Obstacle::Operation("revert")));
}
