//! Pushing to the base and to push branches.

use repin_git::CommitKind;
use repin_run::deliver::State::{Failed, Pushed, Reset, Unchanged};
use repin_run::deliver::{Destination, Shipment};
use repin_testkit::git::{Repo, Sandbox};

use super::{destination, log, person_pushes, published, run, run_with, states};

/// The user's checkout, another person's, and their remote.
fn team(sandbox: &Sandbox) -> [Repo<'_>; 3] {
    let remote = sandbox.bare("remote");
    [published(sandbox, &remote.url()), sandbox.clone_from(&remote.url(), "person"), remote]
}

#[test]
fn a_lost_race_plans_again_and_the_checkout_follows() {
    let sandbox = Sandbox::new();
    let [repo, person, _] = team(&sandbox);
    let mut rivals = vec!["Rival two", "Rival one"];
    let delivered = run_with(&destination(&repo), &[("main", "app", "2")], |_| {
        rivals
            .pop()
            .into_iter()
            .for_each(|message| person_pushes(&person, "main", "other", message));
    });
    assert_eq!((states(&delivered), delivered.checkout), (vec![Pushed], None));
    assert_eq!(log(&repo, "main"), "app:2, Rival two, Rival one, First");
    assert_eq!((repo.rev("HEAD"), repo.read("app")), (repo.rev("origin/main"), "2".into()));
    assert_eq!(run(&destination(&repo), &[("main", "app", "2")]), []);
}

#[test]
fn unpublished_commits_stay_unpublished_and_in_place() {
    let sandbox = Sandbox::new();
    let [repo, ..] = team(&sandbox);
    let mine = repo.write("draft", "").commit("Draft");
    let delivered = run_with(&destination(&repo), &[("main", "app", "2")], |_| ());
    assert!(delivered.checkout.unwrap().contains("commits of its own"));
    assert_eq!((log(&repo, "main"), repo.rev("HEAD")), ("app:2, First".into(), mine));
}

#[test]
fn a_refusal_is_not_retried_and_stops_no_other_branch() {
    let sandbox = Sandbox::new();
    let [repo, _, remote] = team(&sandbox);
    remote.script("hooks/update", r#"echo "$1" >>tries; test "$1" != refs/heads/main"#);
    let delivered =
        run_with(&destination(&repo), &[("main", "app", "2"), ("up", "db", "2")], |_| ());
    let [main, up] = &delivered.branches[..] else { panic!() };
    assert_eq!((main.state, up.state), (Failed, Pushed));
    assert!(main.errors[0].contains("--pr"));
    assert_eq!(remote.read("tries"), "refs/heads/main\nrefs/heads/up\n");
}

#[test]
fn a_push_branch_follows_its_base_until_a_person_commits_to_it() {
    let sandbox = Sandbox::new();
    let [repo, person, _] = team(&sandbox);
    let to = destination(&repo);
    assert_eq!(run(&to, &[("up", "app", "2")]), [Pushed]);
    assert_eq!(run(&to, &[("up", "app", "2")]), [Unchanged]);
    person_pushes(&person, "main", "other", "Moved");
    assert_eq!(run(&to, &[("up", "app", "2")]), [Pushed]);
    assert_eq!(run(&to, &[("up", "app", "3")]), [Pushed]);
    assert_eq!(log(&repo, "up"), "app:3, Moved, First");
    assert_eq!(run(&to, &[("up", "app", "1")]), [Reset]);
    assert_eq!(
        (run(&to, &[("up", "app", "1")]), log(&repo, "up")),
        (vec![], "Moved, First".into())
    );

    run(&to, &[("up", "app", "4")]);
    person.git(&["pull", "--quiet", "origin", "up"]);
    person.write("note", "").git(&["add", "note"]);
    person.git(&["commit", "--quiet", "--amend", "--no-edit"]);
    person.git(&["push", "--quiet", "--force", "origin", "HEAD:up"]);
    person_pushes(&person, "main", "other", "Moved again");
    assert_eq!(run(&to, &[("up", "app", "4")]), [Unchanged]);
    assert_eq!(run(&to, &[("up", "app", "1")]), []);
    assert_eq!(run(&to, &[("up", "app", "5")]), [Pushed]);
    assert_eq!(log(&repo, "up"), "app:5, app:4, Moved, First");

    person.git(&["fetch", "--quiet"]);
    person.git(&["merge", "--quiet", "--squash", "origin/up"]);
    person.commit("Squash");
    person.git(&["push", "--quiet", "origin", "HEAD:main"]);
    assert_eq!(run(&to, &[("up", "app", "6")]), [Pushed]);
    assert_eq!(log(&repo, "up"), "app:6, Squash, Moved again, Moved, First");
}

#[test]
fn a_run_that_does_not_cover_the_branch_only_adds_to_it() {
    let sandbox = Sandbox::new();
    let [repo, ..] = team(&sandbox);
    run(&destination(&repo), &[("up", "app", "2")]);
    run_with(&destination(&repo), &[("up", "db", "2")], |shipment| {
        shipment.undecided.push("app".into())
    });
    run(&Destination { scope: "db".into(), ..destination(&repo) }, &[("up", "db", "3")]);
    run(&Destination { kind: CommitKind::Change, ..destination(&repo) }, &[("up", "db", "4")]);
    run(&destination(&repo), &[("up", "app", "3")]);
    assert_eq!(log(&repo, "up"), "app:3, db:4, db:3, db:2, app:2, First");
}

#[test]
fn a_narrowed_run_rebuilds_a_branch_that_is_its_alone() {
    let sandbox = Sandbox::new();
    let [repo, ..] = team(&sandbox);
    let to = Destination { scope: "db".into(), ..destination(&repo) };
    run(&to, &[("up", "db", "2")]);
    run(&to, &[("up", "db", "3")]);
    assert_eq!(log(&repo, "up"), "db:3, First");
}

#[test]
fn the_default_branch_is_never_replaced_even_as_a_push_branch() {
    let sandbox = Sandbox::new();
    let [repo, ..] = team(&sandbox);
    repo.git(&["push", "--quiet", "origin", "main:topic"]);
    run(&destination(&repo), &[("main", "db", "2")]);
    run(&Destination { base: "topic".into(), ..destination(&repo) }, &[("main", "app", "2")]);
    assert_eq!(log(&repo, "main"), "app:2, db:2, First");
}

#[test]
fn a_refspec_follows_the_branch_with_the_push_options_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let [repo, person, remote] = team(&sandbox);
    remote.git(&["config", "receive.advertisePushOptions", "true"]);
    remote.script("hooks/pre-receive", r#"echo "$(cut -d' ' -f3) $GIT_PUSH_OPTION_0" >>pushes"#);
    let mirrored = |tag| {
        run_with(&destination(&repo), &[("up", "app", tag)], |shipment: &mut Shipment| {
            shipment.parcels[0].refspecs = vec!["+refs/heads/up:refs/heads/copy".into()];
            shipment.parcels[0].push_options = vec!["ci.skip".into()];
        })
    };
    assert_eq!(states(&mirrored("2")), [Pushed]);
    assert_eq!(remote.read("pushes"), "refs/heads/up ci.skip\nrefs/heads/copy ci.skip\n");
    assert_eq!(states(&mirrored("3")), [Pushed]);
    person_pushes(&person, "copy", "other", "Mine");
    assert!(mirrored("4").branches[0].errors[0].contains("commits of its own"));
    assert_eq!(log(&repo, "copy"), "Mine, app:3, First");
}
