//! Against the real Gitea.

use repin_net::forge::{Forge, ForgeError, ForgeKind, MAX_BODY_BYTES, MergeMethod, Proposal};
use repin_testkit::git::{Repo, Sandbox};
use repin_testkit::gitea::Gitea;
use serde_json::{Value, json};

use super::{PROPOSAL, connect, numbers, strings};

/// A repository whose branch `repin/main`, checked out, is one commit ahead.
async fn proposed<'a>(sandbox: &'a Sandbox, name: &str) -> (Repo<'a>, Forge) {
    let (gitea, repo) = (Gitea::shared(), sandbox.init(name));
    gitea.create_repository(name);
    repo.write("tag", "1.0").commit("First");
    repo.publish(&gitea.http_url_with_token(name));
    repo.git(&["switch", "--quiet", "--create", PROPOSAL.head]);
    repo.write("tag", "1.1").commit("Update");
    repo.git(&["push", "--quiet", "origin", "HEAD"]);
    (repo, connect(&gitea.http_url(name), gitea.token()).await)
}

#[tokio::test]
async fn a_pull_request_is_opened_once_changed_and_found_after_its_branch_is_gone() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let (repo, forge) = proposed(&sandbox, "life").await;
    assert_eq!(forge.kind(), ForgeKind::Gitea);
    let pull = forge.create(PROPOSAL).await.unwrap();
    assert_eq!(forge.create(Proposal { title: "Another", ..PROPOSAL }).await.unwrap(), pull);

    let body = "b".repeat(MAX_BODY_BYTES);
    forge.update(&pull, &"t".repeat(300), &body).await.unwrap();
    let [open] = &forge.open("main").await.unwrap()[..] else { panic!() };
    assert_eq!(open.title, "t".repeat(250));
    assert!(open.body == body, "{} bytes arrived", open.body.len());
    assert!(forge.open("other").await.unwrap().is_empty());

    forge.comment(&pull, "Goodbye").await.unwrap();
    forge.close(&pull, "No longer needed").await.unwrap();
    repo.git(&["push", "--quiet", "origin", "--delete", PROPOSAL.head]);
    assert!(forge.open("main").await.unwrap().is_empty());
    let [closed] = &forge.closed("main", &[PROPOSAL.head, "other"]).await.unwrap()[..] else {
        panic!()
    };
    assert_eq!((closed.body.as_str(), closed.is_merged), ("No longer needed", false));
    assert_eq!(
        gitea.api("GET", "repos/ci/life/issues/1/comments", &Value::Null)[0]["body"],
        "Goodbye"
    );
}

#[tokio::test]
async fn runs_at_the_same_time_leave_one_pull_request() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let (_repo, forge) = proposed(&sandbox, "rivals").await;
    let rival = || async {
        connect(&gitea.http_url("rivals"), gitea.token()).await.create(PROPOSAL).await.unwrap()
    };
    let created = futures::future::join_all((0..4).map(|_| rival())).await;
    assert_eq!(numbers(&created), [1; 4]);
    assert_eq!(numbers(&forge.open("main").await.unwrap()), [1]);
}

#[tokio::test]
async fn a_forks_branch_of_the_same_name_is_not_ours() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let (_repo, forge) = proposed(&sandbox, "forked").await;
    forge.open("main").await.unwrap();
    gitea.create_private_owner("stranger");
    gitea.api("POST", "repos/ci/forked/forks", &json!({"organization": "stranger"}));
    gitea.api(
        "POST",
        "repos/ci/forked/pulls",
        &json!({"head": "stranger:repin/main", "base": "main", "title": "Theirs"}),
    );
    assert!(forge.open("main").await.unwrap().is_empty());
    assert_eq!(forge.create(PROPOSAL).await.unwrap().number, 2);
}

#[tokio::test]
async fn labels_reviewers_and_auto_merge_take_effect() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let (repo, forge) = proposed(&sandbox, "options").await;
    let user = json!({"username": "reviewer", "email": "r@example.test", "password": "reviewer-password-1"});
    gitea.api("POST", "admin/users", &user);
    gitea.api("PUT", "repos/ci/options/collaborators/reviewer", &json!({"permission": "write"}));
    gitea.api("POST", "repos/ci/options/labels", &json!({"name": "known", "color": "#000000"}));
    let rule = json!({"rule_name": "main", "enable_status_check": true, "status_check_contexts": ["test"]});
    gitea.api("POST", "repos/ci/options/branch_protections", &rule);
    let (pull, commit) = (forge.create(PROPOSAL).await.unwrap(), repo.rev("HEAD"));
    let state = || gitea.api("GET", "repos/ci/options/pulls/1", &Value::Null);

    for _ in 0..2 {
        forge.add_labels(&pull, &strings(&["known", "new"])).await.unwrap();
        forge.request_reviews(&pull, &strings(&["@reviewer"])).await.unwrap();
        forge.auto_merge(&pull, &commit, MergeMethod::Squash).await.unwrap();
    }
    assert_eq!(state()["labels"].as_array().unwrap().len(), 2);
    assert_eq!(state()["requested_reviewers"][0]["login"], "reviewer");
    assert_eq!(state()["merged"], false);
    assert!(forge.request_reviews(&pull, &strings(&["nobody-here"])).await.is_err());

    gitea.api(
        "POST",
        &format!("repos/ci/options/statuses/{commit}"),
        &json!({"context": "test", "state": "success"}),
    );
    gitea.wait_until("the merge", || state()["merged"] == true);
    assert!(forge.closed("main", &[PROPOSAL.head]).await.unwrap()[0].is_merged);
}

#[tokio::test]
async fn a_wrong_token_is_named_as_the_cause_and_not_shown() {
    let forge = connect(&Gitea::shared().http_url("any"), "wrong-token").await;
    let error = forge.open("main").await.unwrap_err();
    assert!(matches!(error, ForgeError::Denied(_)) && !error.to_string().contains("wrong-token"));
}
