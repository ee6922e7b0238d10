//! Finding a checkout, and reading its commits.

use std::assert_matches;
use std::os::unix::fs::symlink;

use rayon::prelude::*;
use repin_git::{Head, Repository};
use repin_source::{MAX_FILE_BYTES, ReadError, TreeName, TreePath};
use repin_testkit::git::Sandbox;

use crate::{oid, open, origin, path, read};

#[test]
fn head_is_known_when_unborn_detached_or_in_a_linked_work_tree() {
    let sandbox = Sandbox::new();
    assert!(Repository::discover(&sandbox.home()).unwrap().is_none());
    let repo = sandbox.init("repo");
    let head = |branch: Option<&str>, commit| Head { branch: branch.map(Into::into), commit };
    assert_eq!(open(&repo).head().unwrap(), head(Some("main"), None));

    let first = oid(&repo.write("HEAD", "a file of that name").commit("First"));
    repo.git(&["tag", "main"]);
    assert_eq!(open(&repo).head().unwrap(), head(Some("main"), Some(first.clone())));

    repo.git(&["worktree", "add", "--quiet", "-b", "team/topic", "../linked"]);
    let linked = Repository::discover(&sandbox.path("linked")).unwrap().unwrap();
    assert_eq!(linked.head().unwrap(), head(Some("team/topic"), Some(first.clone())));

    repo.git(&["switch", "--quiet", "--detach"]);
    assert_eq!(open(&repo).head().unwrap(), head(None, Some(first.clone())));
    assert_eq!(linked.resolve("team/topic").unwrap(), Some(first));
    assert_eq!(linked.resolve("--all").unwrap(), None);
    assert_eq!(linked.resolve("nothing").unwrap(), None);
}

#[test]
fn ignored_paths_start_from_the_root_and_spare_tracked_files() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("de[p]loy/vendor/kept.yaml", "").commit("First");
    repo.write(".gitignore", "vendor/\nbuild/\n*.log\n");
    for file in ["top.log", "de[p]loy/vendor/new.yaml", "de[p]loy/build/a/b", "de[p]loy/new/a.log"]
    {
        repo.write(file, "");
    }
    repo.write("de[p]loy/new/seen.yaml", "");
    let repository = Repository::discover(&repo.path().join("de[p]loy")).unwrap().unwrap();
    assert_eq!(repository.ignored().unwrap(), ["build", "new/a.log", "vendor/new.yaml"].map(path));

    let within_ignored =
        Repository::discover(&repo.path().join("de[p]loy/build/a")).unwrap().unwrap();
    assert_eq!(within_ignored.ignored().unwrap(), []);
}

#[test]
fn the_upstream_is_the_tracked_remote_and_the_branch_of_the_same_name() {
    let sandbox = Sandbox::new();
    let (repo, remote) = (sandbox.init("repo"), sandbox.bare("remote"));
    repo.commit("First");
    assert!(open(&repo).upstream("main").unwrap().is_none());
    repo.git(&["config", &format!("url.{}.insteadOf", remote.url()), "https://example.test/a"]);
    repo.publish("https://example.test/a");
    repo.git(&["remote", "add", "fork.2", "https://me:secret@example.test/b"]);
    repo.git(&["switch", "--quiet", "--create", "topic", "--track", "origin/main"]);
    repo.git(&["config", "branch.other.remote", "fork.2"]);

    let repository = open(&repo);
    let upstream = |branch| {
        let upstream = repository.upstream(branch).unwrap().unwrap();
        format!("{} {}", upstream.remote.name(), upstream.branch)
    };
    assert_eq!([upstream("topic"), upstream("other")], ["origin topic", "fork.2 other"]);
    let origin = origin(&repository);
    let urls: Vec<_> = origin.urls().map(ToString::to_string).collect();
    assert_eq!(urls, [remote.url().as_str(), "https://example.test/a"]);
    assert!(!format!("{:?}", repository.remotes().unwrap()).contains("secret"));

    assert_eq!(repository.known_default_branch(&origin).unwrap(), None);
    assert_eq!(repository.default_branch(&origin).unwrap().as_deref(), Some("main"));
    repo.git(&["remote", "set-head", "origin", "main"]);
    assert_eq!(repository.known_default_branch(&origin).unwrap().as_deref(), Some("main"));
}

#[test]
fn a_commit_is_a_tree_with_links_and_empty_submodules() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let first = repo.write("outside.yaml", "out").commit("First");
    repo.write("a/deploy/é \"b\"/app.yaml", "a: 1\r\n");
    symlink("é \"b\"", repo.path().join("a/deploy/link")).unwrap();
    symlink("../../outside.yaml", repo.path().join("a/deploy/out")).unwrap();
    repo.git(&["add", "--all"]);
    repo.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{first},a/deploy/module")]);
    repo.git(&["commit", "--quiet", "--message", "Second"]);
    repo.write("a/deploy/é \"b\"/app.yaml", "edited");

    let repository = Repository::discover(&repo.path().join("a/deploy")).unwrap().unwrap();
    let tree = repository.tree(&oid(&repo.rev("HEAD")), TreeName::here()).unwrap();
    assert_eq!(tree.walk(&TreePath::root()), [Ok(path("é \"b\"/app.yaml"))]);
    assert_eq!(tree.read(&path("link/app.yaml")).unwrap().text(), "a: 1\r\n");
    assert_matches!(tree.read(&path("out")), Err(ReadError::LinkLeaves(_)));
    assert!(tree.list(&path("module")).unwrap().is_empty());
    let before = repository.tree(&oid(&first), TreeName::here()).unwrap();
    assert!(before.walk(&TreePath::root()).is_empty());
}

#[test]
fn many_threads_read_many_files_and_a_huge_one_is_refused() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let name = |index: usize| format!("{}/{index}.{}", index % 7, ["yaml", "env"][index % 2]);
    let content = |index: usize| index.to_string().repeat(if index == 100 { 100_000 } else { 1 });
    for index in 0..300 {
        repo.write(&name(index), content(index));
    }
    let huge = std::fs::File::create(repo.path().join("huge.bin")).unwrap();
    huge.set_len(MAX_FILE_BYTES + 1).unwrap();
    let commit = oid(&repo.commit("First"));

    let repository = open(&repo);
    let tree = repository.tree(&commit, TreeName::here()).unwrap();
    assert_matches!(tree.read(&path("huge.bin")), Err(ReadError::TooLarge(_)));
    (0..300).into_par_iter().for_each(|index| {
        assert_eq!(tree.read(&path(&name(index))).unwrap().text(), content(index));
    });
    assert_eq!(read(&repository, &commit, "1/1.env"), "1");
}
