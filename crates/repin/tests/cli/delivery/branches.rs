//! A push branch that holds updates already.

use repin_testkit::git::{Repo, Sandbox, run};

use super::{fleet, report, states, tag, update};
use crate::support::workload;

const TO_UP: [&str; 2] = ["--push-branch", "up"];

/// `up` has `app` and `db` at 1.2.0.
fn ahead(sandbox: &Sandbox) -> Repo<'_> {
    let repo = fleet(sandbox, &sandbox.bare("remote").url(), &["app", "db"]);
    run(&mut update(&repo, &[("app", 2), ("db", 2)], &TO_UP));
    repo
}

fn edit_policy(repo: &Repo, old: &str, new: &str) {
    repo.write("apps/app/app.yaml", repo.read("apps/app/app.yaml").replace(old, new));
    repo.commit("Edit the policy");
    repo.git(&["push", "--quiet"]);
}

fn tags(repo: &Repo) -> [String; 2] {
    ["app", "db"].map(|app| tag(repo, "up", app))
}

#[test]
fn a_suspended_policy_leaves_its_update_on_the_branch() {
    let sandbox = Sandbox::new();
    let repo = ahead(&sandbox);
    edit_policy(&repo, "  imageRepositoryRef", "  suspend: true\n  imageRepositoryRef");
    run(&mut update(&repo, &[("app", 3), ("db", 3)], &TO_UP));
    assert_eq!(tags(&repo), ["1.2.0", "1.3.0"]);
}

#[test]
fn a_tag_that_vanishes_stays_until_the_policy_is_narrowed() {
    let sandbox = Sandbox::new();
    let repo = ahead(&sandbox);
    for newest in [[("app", 0), ("db", 0)], [("app", 1), ("db", 2)]] {
        let said = report(&mut update(&repo, &newest, &TO_UP));
        assert!(said["delivery"].to_string().contains("1.2.0 outranks"), "{said}");
        assert_eq!(tags(&repo), ["1.2.0", "1.2.0"]);
    }
    edit_policy(&repo, "'1.x'", "'<1.2.0'");
    run(&mut update(&repo, &[("app", 1), ("db", 2)], &TO_UP));
    assert_eq!(tags(&repo), ["1.1.0", "1.2.0"]);
}

/// Gives the commit that `up` is at afterwards.
fn add_a_note(repo: &Repo) -> String {
    repo.git(&["fetch", "--quiet"]);
    repo.git(&["switch", "--quiet", "up"]);
    repo.write("NOTE", "By hand\n").commit("Add a note");
    repo.git(&["push", "--quiet"]);
    repo.git(&["switch", "--quiet", "main"]);
    repo.git(&["rev-parse", "up"])
}

#[test]
fn a_branch_with_a_persons_commit_goes_by_the_bases_policies() {
    let sandbox = Sandbox::new();
    let repo = ahead(&sandbox);
    add_a_note(&repo);
    edit_policy(&repo, "'1.x'", "'<1.3.0'");
    run(&mut update(&repo, &[("app", 3), ("db", 3)], &TO_UP));
    assert_eq!(tags(&repo), ["1.2.0", "1.3.0"]);
}

#[test]
fn a_squashed_branch_follows_its_base_though_that_has_moved_on() {
    let sandbox = Sandbox::new();
    let repo = ahead(&sandbox);
    let noted = add_a_note(&repo);
    repo.git(&["merge", "--quiet", "--squash", &noted]);
    repo.commit("Update app and db [repin] (#1)");
    edit_policy(&repo, ":1.2.0 ", ":1.2.1 ");
    assert_eq!(states(&mut update(&repo, &[("app", 3), ("db", 2)], &TO_UP)), ["pushed"]);
    assert_eq!(tags(&repo), ["1.3.0", "1.2.0"]);
    assert_eq!(repo.git(&["rev-parse", "origin/up^"]), repo.git(&["rev-parse", "main"]));
}

#[test]
fn a_kept_branch_names_the_updates_that_its_older_rules_keep_out() {
    let sandbox = Sandbox::new();
    let repo = ahead(&sandbox);
    add_a_note(&repo);
    edit_policy(&repo, "'1.x'", "'<1.4.0'");
    let said = report(&mut update(&repo, &[("app", 4), ("db", 2)], &TO_UP));
    assert!(
        said["delivery"].to_string().contains("cannot get registry.test/app:1.3.0 until"),
        "{said}"
    );
}

#[test]
fn a_run_that_cannot_decide_by_its_rule_takes_nothing_back() {
    let rule = |range| format!("images: [{{image: registry.test/app, semver: '{range}'}}]\n");
    for (file, text) in [
        ("apps/app/kustomization.yaml", "resources: [gone.yaml, app.yaml]\n".into()),
        ("repin.yaml", rule("1.x.y.z")),
        ("repin.yaml", rule("7.x")),
    ] {
        let sandbox = Sandbox::new();
        let repo = fleet(&sandbox, &sandbox.bare("remote").url(), &["app"]);
        let push = |file, text: &str| {
            repo.write(file, text).commit("Edit");
            repo.git(&["push", "--quiet"]);
            update(&repo, &[("app", 1)], &TO_UP).output().unwrap();
        };
        repo.write("apps/app/app.yaml", workload("app", "registry.test/app:1.0.0 # ruled"));
        push("repin.yaml", &rule("1.x"));
        push(file, &text);
        assert_eq!(tag(&repo, "up", "app"), "1.1.0", "{text}");
    }
}

#[test]
fn a_fault_of_another_image_keeps_no_branch() {
    for (file, text) in [
        ("repin.yaml", "images: [{image: registry.test/other, semver: 1.x.y.z}]\n"),
        ("repin.yaml", "images: [{image: registry.test/db, semver: 7.x}]\n"),
        ("apps/db/kustomization.yaml", "resources: [gone.yaml]\n"),
    ] {
        let sandbox = Sandbox::new();
        let repo = fleet(&sandbox, &sandbox.bare("remote").url(), &["app", "db"]);
        let newest = [("app", 1), ("db", 0)];
        run(&mut update(&repo, &newest, &TO_UP));
        repo.write("apps/db/app.yaml", workload("db", "registry.test/db:1.0.0")).write(file, text);
        edit_policy(&repo, "'1.x'", "'1.0.x'");
        update(&repo, &newest, &TO_UP).output().unwrap();
        assert_eq!(tag(&repo, "up", "app"), "1.0.0", "{text}");
    }
}
