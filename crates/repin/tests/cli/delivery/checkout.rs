//! What `--commit` and `--push` plan from, and where their commits go.

use repin_testkit::git::{Sandbox, run};

use super::{fleet, states, tag, update};
use crate::support::{Ran, Repin};

const APP: &str = "apps/app/app.yaml";

const AUTOMATION: &str = "\
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageUpdateAutomation
metadata: {name: images, namespace: apps}
spec:
  sourceRef: {kind: GitRepository, name: fleet}
  git:
    checkout: {ref: {branch: main}}
    commit:
      author: {name: bot, email: bot@example.test}
      messageTemplate: '{{range .Updated.Images}}{{println .}}{{end}}'
    push: {branch: auto, refspec: 'HEAD:refs/for/main', options: {topic: images}}
";

#[test]
fn a_commit_is_planned_from_head_and_leaves_the_users_edits_in_place() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, &sandbox.bare("remote").url(), &["app"]);
    let original = repo.read(APP);
    let staged = original.replace("name: main", "name: web");
    let edited = staged.replace("1.x", "1.0.x");
    repo.write(APP, &staged).git(&["add", APP]);
    repo.write(APP, &edited);

    let dry = Ran::of(&mut update(&repo, &[("app", 1)], &["--commit", "--dry-run"]));
    assert_eq!((dry.changes().len(), repo.read(APP)), (1, edited.clone()));
    assert_eq!(states(&mut update(&repo, &[("app", 1)], &["--commit"])), ["committed"]);
    let stored = |place: &str| repo.git(&["show", &format!("{place}:{APP}")]) + "\n";
    let expected = [original, staged, edited].map(|text| text.replace(":1.0.0", ":1.1.0"));
    assert_eq!([stored("HEAD"), stored(""), repo.read(APP)], expected);
}

#[test]
fn an_automation_says_who_commits_and_where_but_only_on_its_own_branch() {
    let sandbox = Sandbox::new();
    let remote = sandbox.bare("remote");
    remote.git(&["config", "receive.advertisePushOptions", "true"]);
    remote.script("hooks/pre-receive", r#"echo "$(cut -d' ' -f3) $GIT_PUSH_OPTION_0" >>pushes"#);
    let repo = fleet(&sandbox, &remote.url(), &["app"]);
    repo.write("automation.yaml", AUTOMATION).commit("Automate");
    repo.git(&["push", "--quiet"]);
    repo.git(&["push", "--quiet", "origin", "main:topic"]);
    remote.write("pushes", "");

    assert_eq!(states(&mut update(&repo, &[("app", 1)], &["--push"])), ["pushed"]);
    assert_eq!(states(&mut update(&repo, &[("app", 1)], &["--push"])), ["unchanged"]);
    assert_eq!(
        remote.git(&["log", "-1", "--format=%an %s", "auto"]),
        "bot registry.test/app:1.1.0"
    );
    run(&mut update(&repo, &[("app", 2)], &["--push-branch", "mine"]));
    repo.git(&["switch", "--quiet", "topic"]);
    run(&mut update(&repo, &[("app", 3)], &["--push"]));

    let pushes = "refs/heads/auto topic=images\nrefs/for/main topic=images\nrefs/heads/mine topic=images\nrefs/heads/topic \n";
    assert_eq!(remote.read("pushes"), pushes);
    let tags = ["main", "auto", "mine", "topic"].map(|branch| tag(&repo, branch, "app"));
    assert_eq!(tags, ["1.0.0", "1.1.0", "1.2.0", "1.3.0"]);
}

#[test]
fn a_shallow_detached_checkout_pushes_to_its_jobs_branch() {
    let sandbox = Sandbox::new();
    let remote = sandbox.bare("remote");
    let repo = fleet(&sandbox, &remote.url(), &["app"]);
    repo.commit("Second");
    repo.git(&["push", "--quiet"]);
    let job = sandbox.create("job", &["clone", "--depth=1", &remote.url()]);
    job.git(&["switch", "--quiet", "--detach"]);
    std::fs::remove_file(sandbox.home().join(".gitconfig")).unwrap();

    let lost = Ran::of(&mut update(&job, &[("app", 1)], &["--push"])).exits(2);
    assert!(lost.stderr.contains("--base"));
    run(update(&job, &[("app", 1)], &["--push"]).env("CI_COMMIT_BRANCH", "main"));
    run(&mut update(&job, &[("app", 2)], &["--push", "--base", "main"]));
    run(&mut update(&job, &[("app", 3)], &["--push", "--base", "main", "--dry-run"]));
    assert_eq!((tag(&repo, "main", "app"), job.rev("HEAD")), ("1.2.0".into(), remote.rev("main")));
    assert_eq!(remote.git(&["log", "-1", "--format=%an"]), "repin");
}

#[test]
fn what_keeps_a_delivery_from_running_is_said_with_a_way_out() {
    let sandbox = Sandbox::new();
    let remote = sandbox.bare("remote");
    let repo = fleet(&sandbox, &remote.url(), &["app"]);
    repo.tags("registry.test/app", &["1.1.0"]);
    let says = |arguments: &str, words: &str| {
        let ran = repo.repin(&format!("update --tags .git/tags.json {arguments}")).exits(2);
        assert!(format!("{ran:?}").contains(words) && !ran.stdout.contains("Made"), "{ran:?}");
        assert_eq!(repo.git(&["status", "--porcelain"]), "");
    };
    says("--label images", "--pr");
    says("--push-branch a..b", "cannot name a branch");
    says("--commit --sign-key nowhere", "cannot read the signing key");
    says("--pr", "--forge");
    remote.script("hooks/pre-receive", "echo 'main is protected'; exit 1");
    says("--push", "main is protected");
    repo.git(&["switch", "--quiet", "--create", "topic"]);
    says("--push", "has no branch topic");
    repo.git(&["remote", "remove", "origin"]);
    says("--push", "no remote");
}

#[test]
fn an_edit_that_gits_status_hides_is_not_lost() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, &sandbox.bare("remote").url(), &["app"]);
    repo.git(&["update-index", "--assume-unchanged", APP]);
    let edited = repo.read(APP) + "# Mine\n";
    repo.write(APP, &edited);
    assert_eq!(states(&mut update(&repo, &[("app", 1)], &["--push"])), ["pushed"]);
    assert_eq!(repo.read(APP), edited);
}

#[test]
fn a_push_branch_may_be_named_in_full_and_a_hooks_words_are_shown() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, &sandbox.bare("remote").url(), &["app"]);
    let to = |minor, name| Ran::of(&mut update(&repo, &[("app", minor)], &["--push-branch", name]));
    to(1, "HEAD").exits(2);
    to(1, "refs/heads/up").exits(0);
    assert_eq!(tag(&repo, "up", "app"), "1.1.0");
    repo.script(".git/hooks/pre-push", "echo lint failed; exit 1");
    assert!(to(2, "up").exits(2).stdout.contains("lint failed"));
}
