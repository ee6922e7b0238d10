//! Walking history, and telling whose a commit is.

use std::assert_matches;

use repin_git::{Branches, Commit, CommitKind, GitError, Oid, Repository};
use repin_testkit::git::Sandbox;

use crate::{oid, open, origin, path, update};

/// Each commit as `SUBJECT: PATH OLD>NEW`, by the files' first lines.
fn story(
    repository: &Repository,
    commits: impl Iterator<Item = Result<Commit, GitError>>,
) -> Vec<String> {
    let blobs = repository.blobs();
    let tell = |commit: Commit| {
        let files = commit.files.iter().map(|file| {
            let first_line = |blob: &Option<Oid>| match blob {
                Some(blob) => {
                    blobs.file(blob, &file.path).unwrap().text().lines().next().unwrap().to_owned()
                }
                None => "-".into(),
            };
            format!(" {} {}>{}", file.path, first_line(&file.old), first_line(&file.new))
        });
        format!("{}:{}", commit.subject(), files.collect::<String>())
    };
    commits.map(|commit| tell(commit.unwrap())).collect()
}

#[test]
fn one_walk_follows_all_files_through_renames_and_merges() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let body = "a line that stays\n".repeat(5);
    repo.write("old/a", format!("1\n{body}")).write("sub/b", "x").commit("First");
    repo.git(&["mv", "old/a", "sub/a"]);
    repo.write("sub/a", format!("2\n{body}")).commit("Move");
    repo.git(&["switch", "--quiet", "--create", "side"]);
    repo.write("sub/b", "y").commit("On the side");
    repo.write("sub/b", "z").commit("On the side again");
    repo.git(&["switch", "--quiet", "main"]);
    repo.write("sub/other", "o").commit("Unrelated\n\n:100644 a line that looks like a difference");
    repo.commit("Empty");
    repo.git(&["merge", "--quiet", "--message=Merge", "side"]);
    repo.git(&["rm", "--quiet", "sub/b"]);
    let tip = oid(&repo.commit("Remove"));
    for (key, value) in [
        ("log.showRoot", "false"),
        ("diff.renames", "copies"),
        ("color.ui", "always"),
        ("log.decorate", "full"),
    ] {
        repo.git(&["config", key, value]);
    }

    let repository = Repository::discover(&repo.path().join("sub")).unwrap().unwrap();
    let history = repository.history(&tip, ["a", "b", "never"].map(path)).unwrap();
    let expected = ["Remove: b z>-", "Merge: b x>z", "Move: a 1>2", "First: a ->1 b ->x"];
    assert_eq!(story(&repository, history), expected);
    assert_eq!(
        story(&repository, repository.latest(&tip, 2).unwrap().into_iter().map(Ok)),
        ["Remove:", "Merge:"]
    );
}

#[test]
fn a_shallow_clone_is_deepened_as_far_as_needed() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("a", "1").commit("First");
    let fork = oid(&repo.write("a", "2").commit("Second"));
    let proposed = update(&open(&repo), &fork, &[("a", "2", "3")]);
    repo.git(&["branch", "proposed", proposed.as_str()]);
    for _ in 0..70 {
        repo.git(&["commit", "--quiet", "--allow-empty", "--message=Other"]);
    }
    let tip = oid(&repo.rev("HEAD"));
    let shallow = |name| open(&sandbox.create(name, &["clone", "--depth=1", &repo.url()]));

    let repository = shallow("one");
    let history = || repository.history(&tip, [path("a")]).unwrap();
    assert_matches!(history().collect::<Vec<_>>()[..], [Err(GitError::Shallow)]);
    let deepening = history().deepening_from(Some(origin(&repository)));
    assert_eq!(story(&repository, deepening), ["Second: a 1>2", "First: a ->1"]);

    let repository = shallow("two");
    let remote = origin(&repository);
    repository.fetch(&remote, &[Branches::Named("proposed")]).unwrap();
    let ahead = repository.ahead(&proposed, &tip, Some(&remote)).unwrap();
    assert_eq!(ahead.iter().map(|commit| &commit.id).collect::<Vec<_>>(), [&proposed]);
}

#[test]
fn an_amended_commit_is_no_longer_untouched_and_a_rebased_one_is() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let base = oid(&repo.write("a", "1").write("b", "1").commit("First"));
    let repository = open(&repo);
    let made = update(&repository, &base, &[("a", "1", "2"), ("new", "", "x")]);
    let moved = repo.write("b", "2").commit("Second");
    let after = |action: &dyn Fn()| {
        repo.git(&["switch", "--quiet", "--detach", made.as_str()]);
        action();
        let commit = repository.ahead(&oid(&repo.rev("HEAD")), &base, None).unwrap().remove(0);
        (commit.untouched, commit.is_update(&[]))
    };
    let git = |arguments: &[&str]| drop(repo.git(arguments));

    assert_eq!(after(&|| ()), (Some(CommitKind::Update), true));
    assert_eq!(after(&|| git(&["rebase", "--quiet", &moved])), (Some(CommitKind::Update), true));
    let edit = || drop(repo.write("b", "3").git(&["commit", "--all", "--amend", "--no-edit"]));
    assert_eq!(after(&edit), (None, true));
    assert_eq!(after(&|| git(&["commit", "--amend", "--no-edit", "--signoff"])), (None, true));
    assert_eq!(after(&|| git(&["revert", "--no-edit", "HEAD"])), (None, false));
}

#[test]
fn a_squashed_branch_is_absorbed_until_it_gets_more() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let fork = oid(&repo.write("a", "1").write("b", "1").commit("First"));
    let repository = open(&repo);
    let tip = update(&repository, &fork, &[("a", "1", "2")]);
    let moved = oid(&repo.write("b", "2").commit("Other"));
    let squashed = oid(&repo.write("a", "2").commit("Squash"));
    let absorbed = |tip: &Oid, base| repository.is_absorbed(tip, base).unwrap();
    assert!(absorbed(&tip, &squashed) && !absorbed(&tip, &moved));
    assert!(!absorbed(&update(&repository, &tip, &[("c", "", "x")]), &squashed));
    assert!(
        !absorbed(&update(&repository, &tip, &[("a", "2", "1")]), &moved),
        "a revert is a decision"
    );
}
