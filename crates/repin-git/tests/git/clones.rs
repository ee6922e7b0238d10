//! repin's own bare clones.

use std::assert_matches;
use std::{fs, thread};

use repin_git::{Branches, Credentials, GitError, Reference, Repository};
use repin_testkit::git::Sandbox;

use crate::{oid, origin, read, url};

#[test]
fn a_bare_clone_survives_stale_locks_damage_and_deletion() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let cache = sandbox.path("cache");
    let (clone, remote) =
        Repository::bare(&cache, &url(&repo.url()), Credentials::default()).unwrap();
    let top = clone.top();
    let accidents: [&dyn Fn(); 5] = [
        &|| (),
        &|| fs::write(top.join("refs/remotes/origin/main.lock"), "").unwrap(),
        &|| {
            fs::remove_dir_all(top.join("objects")).unwrap();
            fs::create_dir(top.join("objects")).unwrap();
        },
        &|| fs::write(top.join("HEAD"), "").unwrap(),
        &|| fs::remove_dir_all(&cache).unwrap(),
    ];
    for (round, accident) in accidents.iter().enumerate() {
        let tip = oid(&repo.write("round", round.to_string()).commit("Next"));
        accident();
        assert_eq!(clone.fetch(&remote, &[Branches::Named("main")]).unwrap()["main"], tip);
        assert_eq!(read(&clone, &tip, "round"), round.to_string());
    }
}

#[test]
fn an_isolated_clone_reads_no_local_repository() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let isolated = Credentials { isolated: true, ..Credentials::default() };
    for address in [repo.url(), repo.path().display().to_string()] {
        let opened = Repository::bare(&sandbox.path("cache"), &url(&address), isolated.clone());
        assert_matches!(opened.err(), Some(GitError::BadUrl(_)));
    }
}

#[test]
fn the_cache_serves_each_kind_of_reference_to_many_at_once() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let first = repo.write("a", "first").commit("First");
    repo.write("a", "tagged").commit("Second");
    repo.git(&["tag", "--annotate", "--message=Release", "v1"]);
    repo.write("a", "branch").commit("Third");
    repo.git(&["branch", "v1"]);
    repo.write("a", "default").commit("Fourth");
    let address = url(&repo.url());
    let cached = |reference: &Reference| {
        Repository::cached(&sandbox.path("cache"), &address, Credentials::default(), reference)
    };
    let content =
        |reference: &Reference| cached(reference).map(|(clone, commit)| read(&clone, &commit, "a"));

    let (clone, _) = cached(&Reference::Default).unwrap();
    assert_eq!(clone.resolve(&first).unwrap(), None, "no history is fetched");
    assert_eq!(clone.tags(&origin(&clone)).unwrap(), ["v1"]);
    let cases = [
        (Reference::Default, "default"),
        (Reference::Branch("v1".into()), "branch"),
        (Reference::Tag("v1".into()), "tagged"),
        (Reference::Any("v1".into()), "tagged"),
        (Reference::Any("refs/heads/v1".into()), "branch"),
        (Reference::Any(first.clone()), "first"),
        (Reference::Any(first[..8].into()), "first"),
    ];
    thread::scope(|scope| {
        for (reference, expected) in &cases {
            scope.spawn(|| assert_eq!(content(reference).unwrap(), *expected));
        }
    });
    for missing in ["v2", "abcdef12"] {
        assert_matches!(content(&Reference::Any(missing.into())), Err(GitError::Missing { .. }));
    }

    repo.write("a", "moved").commit("Fifth");
    assert_eq!(content(&Reference::Default).unwrap(), "moved");
    fs::remove_dir_all(repo.path()).unwrap();
    assert_eq!(content(&Reference::Any(first)).unwrap(), "first");
    assert_matches!(content(&Reference::Default), Err(GitError::Failed { .. }));
}
