//! Tests against the real `git`, and a real Gitea.
#![cfg(test)]

mod advance;
mod checkout;
mod clones;
mod commit;
mod gitea;
mod history;
mod push;

use repin_git::{CommitKind, CommitSpec, Oid, Remote, Repository};
use repin_source::{Edit, RemoteUrl, Splice, TreeName, TreePath};
use repin_testkit::git::Repo;

fn open(repo: &Repo) -> Repository {
    Repository::discover(repo.path()).unwrap().unwrap()
}

fn origin(repository: &Repository) -> Remote {
    repository.upstream("main").unwrap().unwrap().remote
}

fn oid(text: &str) -> Oid {
    Oid::parse(text).unwrap()
}

fn path(text: &str) -> TreePath {
    TreePath::new(text).unwrap()
}

fn url(text: &str) -> RemoteUrl {
    RemoteUrl::parse(text).unwrap()
}

fn read(repository: &Repository, commit: &Oid, file: &str) -> String {
    let tree = repository.tree(commit, TreeName::here()).unwrap();
    tree.read(&path(file)).unwrap().text().to_owned()
}

/// Replaces the first `old` in each file. An empty one in a missing file creates it.
fn edits(repository: &Repository, parent: &Oid, changes: &[(&str, &str, &str)]) -> Vec<Edit> {
    let tree = repository.tree(parent, TreeName::here()).unwrap();
    let splice = |&(file, old, new): &(&str, &str, &str)| {
        let start = tree.read(&path(file)).map_or(0, |file| file.text().find(old).unwrap());
        Splice { path: path(file), range: start..start + old.len(), text: new.into() }
    };
    tree.edited(&changes.iter().map(splice).collect::<Vec<_>>()).unwrap().0.edits()
}

fn spec() -> CommitSpec {
    CommitSpec {
        kind: CommitKind::Update,
        message: "Update".into(),
        author: None,
        signing_key: None,
    }
}

fn update(repository: &Repository, parent: &Oid, changes: &[(&str, &str, &str)]) -> Oid {
    repository.commit(parent, &edits(repository, parent, changes), &spec()).unwrap()
}
