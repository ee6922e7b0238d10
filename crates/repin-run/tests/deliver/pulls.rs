//! Pull requests on a real Gitea, beyond the plain life that the program's own tests go through.

use repin_net::forge::MergeMethod;
use repin_run::deliver::Destination;
use repin_run::deliver::State::{Closed, Declined, Opened, Pushed, Unchanged, Updated};
use repin_testkit::git::{Repo, Sandbox};
use repin_testkit::gitea::Gitea;
use serde_json::{Value, json};

use super::{destination, log, person_pushes, published, run, run_with, states};

const ALL: &str = "repin/main/all";

fn hosted<'a>(sandbox: &'a Sandbox, name: &str) -> Repo<'a> {
    Gitea::shared().create_repository(name);
    published(sandbox, &Gitea::shared().http_url_with_token(name))
}

fn pull(name: &str, number: u32) -> Value {
    Gitea::shared().api("GET", &format!("repos/ci/{name}/pulls/{number}"), &Value::Null)
}

#[test]
fn a_push_and_two_pull_requests_settle_in_one_run() {
    let sandbox = Sandbox::new();
    let repo = hosted(&sandbox, "mixed");
    repo.write("web", "1").commit("Web");
    repo.git(&["push", "--quiet"]);
    let wishes =
        [("main", "web", "2"), ("repin/main/app", "app", "2"), ("repin/main/db", "db", "2")];
    assert_eq!(run(&destination(&repo), &wishes), [Pushed, Opened, Opened]);
    assert_eq!(run(&destination(&repo), &wishes), [Unchanged, Unchanged]);
    assert_eq!(log(&repo, "repin/main/db"), "db:2, web:2, Web, First");
}

#[test]
fn only_a_whole_answer_from_the_same_scope_closes_a_pull_request() {
    let sandbox = Sandbox::new();
    let repo = hosted(&sandbox, "closing");
    let to = destination(&repo);
    let while_app_is_down =
        |wishes| states(&run_with(&to, wishes, |shipment| shipment.undecided.push("app".into())));
    assert_eq!(run(&to, &[(ALL, "app", "2")]), [Opened]);
    assert_eq!(while_app_is_down(&[(ALL, "db", "1")]), []);
    assert_eq!(while_app_is_down(&[(ALL, "db", "2")]), [Updated]);
    assert_eq!(while_app_is_down(&[(ALL, "db", "2")]), [Unchanged]);
    assert_eq!(log(&repo, ALL), "db:2, app:2, First");
    assert_eq!(
        run(&Destination { scope: "db".into(), ..destination(&repo) }, &[(ALL, "db", "1")]),
        []
    );

    assert_eq!(run(&to, &[(ALL, "app", "1")]), [Closed]);
    assert_eq!(repo.git(&["ls-remote", "origin", ALL]), "");
    // It was repin that closed it, so the same tags may come again.
    assert_eq!(run(&to, &[(ALL, "app", "2")]), [Opened]);

    person_pushes(
        &sandbox.clone_from(&Gitea::shared().http_url_with_token("closing"), "person"),
        ALL,
        "note",
        "Mine",
    );
    assert_eq!(run(&to, &[(ALL, "app", "1")]), [Unchanged]);
    assert_eq!(pull("closing", 2)["state"], "open");
}

#[test]
fn tags_that_a_person_declined_stay_declined_without_their_branch() {
    let sandbox = Sandbox::new();
    let repo = hosted(&sandbox, "declined");
    let to = destination(&repo);
    run(&to, &[(ALL, "app", "2"), (ALL, "db", "2")]);
    Gitea::shared().api("PATCH", "repos/ci/declined/pulls/1", &json!({"state": "closed"}));
    repo.git(&["push", "--quiet", "origin", "--delete", ALL]);
    assert_eq!(run(&to, &[(ALL, "db", "2")]), [Declined]);
    assert_eq!(repo.git(&["ls-remote", "origin", ALL]), "");
    assert_eq!(run(&to, &[(ALL, "db", "3")]), [Opened]);
}

#[test]
fn what_failed_after_the_opening_is_done_by_the_next_run() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let repo = hosted(&sandbox, "resumed");
    let mut to = destination(&repo);
    (to.pulls.labels, to.pulls.reviewers) = (vec!["images".into()], vec!["late".into()]);
    to.pulls.auto_merge = Some(MergeMethod::Squash);
    let wishes = [(ALL, "app", "2")];
    let first = run_with(&to, &wishes, |_| ());
    assert!(first.has_errors() && first.branches[0].state == Opened);

    gitea.api(
        "POST",
        "admin/users",
        &json!({"username": "late", "email": "l@example.test", "password": "late-password-1"}),
    );
    gitea.api("PUT", "repos/ci/resumed/collaborators/late", &json!({"permission": "write"}));
    let rule = json!({"rule_name": "main", "enable_status_check": true, "status_check_contexts": ["test"]});
    gitea.api("POST", "repos/ci/resumed/branch_protections", &rule);
    assert_eq!(run(&to, &wishes), [Updated]);
    let before = to.pulls.http.requests();
    assert_eq!(run(&to, &wishes), [Unchanged]);
    assert_eq!(to.pulls.http.requests() - before, 2, "one probe and one list");
    assert_eq!(pull("resumed", 1)["requested_reviewers"][0]["login"], "late");
    assert_eq!(pull("resumed", 1)["labels"][0]["name"], "images");

    assert_eq!(run(&to, &[(ALL, "app", "3")]), [Updated]);
    let status = format!("repos/ci/resumed/statuses/{}", repo.rev(&format!("origin/{ALL}")));
    gitea.api("POST", &status, &json!({"context": "test", "state": "success"}));
    gitea.wait_until("the merge", || pull("resumed", 1)["merged"] == true);
    assert_eq!(log(&repo, "main"), "app:3 (#1), First");
}

#[test]
fn without_a_token_no_branch_is_pushed() {
    let sandbox = Sandbox::new();
    let remote = sandbox.bare("remote");
    let repo = published(&sandbox, &remote.url());
    repo.git(&[
        "config",
        &format!("url.{}.insteadOf", remote.url()),
        &Gitea::shared().http_url("none"),
    ]);
    repo.git(&["remote", "set-url", "origin", &Gitea::shared().http_url("none")]);
    let delivered = run_with(&destination(&repo), &[(ALL, "app", "2")], |_| ());
    assert!(delivered.branches[0].errors[0].ends_with("set REPIN_FORGE_TOKEN or GITEA_TOKEN"));
    assert_eq!(repo.git(&["ls-remote", "origin", ALL]), "");
}
