//! Pull requests on a real Gitea.

use repin_testkit::git::{Repo, Sandbox, run};
use repin_testkit::gitea::Gitea;
use repin_testkit::registry::{Image, Registry};
use serde_json::json;

use super::{REPIN, add_app, hosted, pulls, report, states, tag, update};
use crate::support::workload;

const BRANCH: &str = "repin/main/images";

fn commit_to(person: &Repo, branch: &str, file: &str) -> String {
    person.git(&["fetch", "--quiet"]);
    person.git(&["switch", "--quiet", "--detach", &format!("origin/{branch}")]);
    person.write(file, file).commit(&format!("Add {file}"))
}

fn push_to(person: &Repo, branch: &str) {
    person.git(&["push", "--quiet", "origin", &format!("HEAD:{branch}")]);
}

fn holds(repo: &Repo, branch: &str, commit: &str) -> bool {
    repo.git(&["fetch", "--quiet"]);
    repo.git(&["rev-list", &format!("origin/{branch}")]).contains(commit)
}

#[test]
fn a_pull_request_goes_through_its_life() {
    let (gitea, sandbox) = (Gitea::shared(), Sandbox::new());
    let repo = hosted(&sandbox, "life", &["app"]);
    let person = sandbox.clone_from(&gitea.http_url_with_token("life"), "person");
    let offer = |minor| states(&mut update(&repo, &[("app", minor)], &["--pr"]));
    let tip = || repo.git(&["ls-remote", "origin", BRANCH]);

    assert_eq!(offer(1), ["opened"]);
    let (opened, first_tip) = (pulls("life").remove(0), tip());
    assert_eq!(opened["title"], "Update registry.test/app to 1.1.0 [repin]");
    let plan =
        run(repo.command(REPIN).args(["plan", "--tags", ".git/tags.json", "-o", "markdown"]));
    assert!(
        plan.contains("| `registry.test/app` | `1.0.0` | `1.1.0` | minor | `apps/app` |"),
        "{plan}"
    );
    assert!(opened["body"].as_str().unwrap().contains(plan.trim_end()));
    assert_eq!([tag(&repo, "main", "app"), tag(&repo, BRANCH, "app")], ["1.0.0", "1.1.0"]);
    assert_eq!(repo.git(&["status", "--porcelain"]), "");

    assert_eq!(offer(1), ["unchanged"]);
    assert_eq!((tip(), &pulls("life")[0]["body"]), (first_tip, &opened["body"]));

    // A newer tag, and then the base moves.
    assert_eq!(offer(2), ["updated"]);
    assert_eq!(pulls("life")[0]["title"], "Update registry.test/app to 1.2.0 [repin]");
    let moved = commit_to(&person, "main", "moved");
    push_to(&person, "main");
    assert_eq!(offer(2), ["updated"]);
    assert_eq!(repo.rev(&format!("origin/{BRANCH}^")), moved);

    // A person pushes after repin's fetch, just before its push.
    let raced = commit_to(&person, BRANCH, "raced");
    repo.script(
        ".git/hooks/pre-push",
        &format!("rm \"$0\"; git -C ../person push --quiet origin HEAD:{BRANCH}"),
    );
    assert_eq!(offer(3), ["updated"]);
    assert!(holds(&repo, BRANCH, &raced) && tag(&repo, BRANCH, "app") == "1.3.0");

    let added = commit_to(&person, BRANCH, "added");
    push_to(&person, BRANCH);
    assert_eq!(offer(3), ["unchanged"]);
    assert_eq!(offer(4), ["updated"]);
    assert!(holds(&repo, BRANCH, &added) && tag(&repo, BRANCH, "app") == "1.4.0");

    gitea.api("PATCH", "repos/ci/life/pulls/1", &json!({"state": "closed"}));
    assert_eq!(offer(4), ["declined"]);
    assert_eq!(offer(5), ["opened"]);

    let squash = |number| {
        let path = format!("repos/ci/life/pulls/{number}/merge");
        gitea.wait_until("the squash", || {
            gitea.try_api("POST", &path, &json!({"Do": "squash"})).0 == 200
        });
    };
    squash(2);
    assert!(offer(5).is_empty());
    assert!(repo.read("apps/app/app.yaml").contains(":1.5.0") && repo.read("raced") == "raced");
    assert_eq!(offer(6), ["opened"]);
    assert_eq!(repo.rev(&format!("origin/{BRANCH}^")), repo.rev("origin/main"));
    squash(3);

    repo.git(&["pull", "--quiet"]);
    repo.git(&["revert", "--no-edit", "HEAD"]);
    repo.git(&["push", "--quiet"]);
    let reverted = report(&mut update(&repo, &[("app", 6)], &["--pr"]));
    assert_eq!((&reverted["findings"][0]["code"], pulls("life").len()), (&json!("held"), 3));
    assert_eq!(offer(7), ["opened"]);

    // The tag is withdrawn.
    assert_eq!(offer(5), ["closed"]);
    assert!(pulls("life").iter().all(|pull| pull["state"] == "closed") && tip().is_empty());
}

#[test]
fn each_unit_gets_a_pull_request_of_its_own() {
    let sandbox = Sandbox::new();
    let repo = hosted(&sandbox, "units", &["app", "db"]);
    add_app(&repo, "copy", "registry.test/app");
    repo.commit("Copy");
    repo.git(&["push", "--quiet"]);
    let titles_per = |unit| {
        run(&mut update(
            &repo,
            &[("app", 1), ("db", 2)],
            &["--pr", "--pr-per", unit, "--label", "images"],
        ));
        let open = pulls("units").into_iter().filter(|pull| pull["state"] == "open");
        let labelled = open.filter(|pull| pull["labels"][0]["name"] == "images");
        labelled
            .map(|pull| pull["title"].as_str().unwrap().replace("Update registry.test/", ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(titles_per("image"), ["app to 1.1.0 [repin]", "db to 1.2.0 [repin]"]);
    let branch = pulls("units")[0]["head"]["ref"].as_str().unwrap().to_owned();
    assert_eq!(
        ["app", "copy", "db"].map(|app| tag(&repo, &branch, app)),
        ["1.1.0", "1.1.0", "1.0.0"]
    );
    assert_eq!(
        titles_per("deployment"),
        [
            "app to 1.1.0 in apps/app [repin]",
            "app to 1.1.0 in apps/copy [repin]",
            "db to 1.2.0 in apps/db [repin]"
        ]
    );
}

/// The overlays `staging` and `production` of one base, each with a rule that ends in `settings`.
fn stages<'a>(sandbox: &'a Sandbox, name: &str, settings: [&str; 2]) -> Repo<'a> {
    let repo = hosted(sandbox, name, &[]);
    repo.write("base/app.yaml", workload("app", "registry.test/app:1.0.0"));
    repo.write("base/kustomization.yaml", "resources: [app.yaml]\n");
    let mut rules = "images:\n".to_owned();
    for (stage, settings) in ["staging", "production"].iter().zip(settings) {
        repo.write(&format!("{stage}/kustomization.yaml"), "resources: [../base]\n");
        rules += &format!("  - {{image: registry.test/app, in: [{stage}], {settings}}}\n");
    }
    repo.write("repin.yaml", rules).commit("Stages");
    repo.git(&["push", "--quiet"]);
    repo
}

/// Whether staging and production run the new tag on a branch, says the real kustomize.
fn moved(repo: &Repo, branch: &str) -> [bool; 2] {
    repo.git(&["switch", "--quiet", "--detach", &format!("origin/{branch}")]);
    let build = |stage| run(repo.command("kustomize").args(["build", stage]));
    ["staging", "production"].map(|stage| build(stage).contains("app:1.1.0"))
}

#[test]
fn rules_send_staging_by_push_and_production_by_pull_request() {
    let sandbox = Sandbox::new();
    let repo =
        stages(&sandbox, "stages", ["semver: 1.x, deliver: push", "semver: 1.x, deliver: pr"]);
    assert_eq!(states(&mut update(&repo, &[("app", 1)], &["--push"])), ["pushed", "opened"]);
    assert_eq!(states(&mut update(&repo, &[("app", 1)], &["--pr"])), ["unchanged"]);
    assert_eq!([moved(&repo, "main"), moved(&repo, BRANCH)], [[true, false], [true, true]]);
}

#[test]
fn a_deployments_pull_request_moves_no_other_that_shares_its_base() {
    let sandbox = Sandbox::new();
    let repo = stages(&sandbox, "shared-base", ["semver: 1.x"; 2]);
    run(&mut update(&repo, &[("app", 1)], &["--pr", "--pr-per", "deployment"]));
    assert_eq!(moved(&repo, "repin/main/staging"), [true, false]);
    assert_eq!(moved(&repo, "repin/main/production"), [false, true]);
}

#[test]
fn an_outage_keeps_the_pull_request_and_the_body_links_to_the_source() {
    let (sandbox, mut registry) = (Sandbox::new(), Registry::start());
    let repo = hosted(&sandbox, "outage", &["app"]);
    let labels = [
        ("org.opencontainers.image.source", "https://git.example.test/app"),
        ("org.opencontainers.image.revision", "@ci <b>`x`"),
    ];
    registry.push("app", "1.1.0", &Image { labels: &labels, ..Image::default() });
    let mut command = repo.command(REPIN);
    command.args(["update", "--pr", "--mirror", &format!("registry.test={}", registry.url())]);
    run(&mut command);
    let body = pulls("outage")[0]["body"].as_str().unwrap().to_owned();
    let markdown = json!({"Text": body, "Mode": "comment", "Context": "ci/outage"});
    let page = Gitea::shared().api("POST", "markup", &markdown).as_str().unwrap().to_owned();
    assert!(
        page.contains("href=\"https://git.example.test/app\"") && page.contains("<table"),
        "{page}"
    );
    assert!(page.contains("@ci &lt;b&gt;`x`</code>") && !page.contains("scope="), "{page}");

    registry.stop();
    assert_eq!(command.output().unwrap().status.code(), Some(1));
    assert_eq!(pulls("outage")[0]["state"], "open");
}

#[test]
fn set_has_a_pull_request_of_its_own_that_updates_leave_alone() {
    let sandbox = Sandbox::new();
    let repo = hosted(&sandbox, "by-hand", &["app"]);
    repo.write(".git/tags.json", "{}");
    for version in ["1.1.0", "1.2.0"] {
        let set = ["set", &format!("registry.test/app:{version}"), "--in", "apps/app", "--pr"];
        run(repo.command(REPIN).args(set).args(["--tags", ".git/tags.json"]));
    }
    assert!(states(&mut update(&repo, &[("app", 0)], &["--pr"])).is_empty());
    let [pull] = &pulls("by-hand")[..] else { panic!() };
    assert!(pull["title"] == "Set registry.test/app to 1.2.0" && pull["state"] == "open");
}

#[test]
fn auto_merge_squashes_into_a_commit_that_counts_as_an_update() {
    let sandbox = Sandbox::new();
    let repo = hosted(&sandbox, "merging", &["app"]);
    assert_eq!(states(&mut update(&repo, &[("app", 1)], &["--pr", "--auto-merge"])), ["opened"]);
    Gitea::shared().wait_until("the merge", || pulls("merging")[0]["merged"] == true);
    assert_eq!(tag(&repo, "main", "app"), "1.1.0");

    repo.git(&["pull", "--quiet"]);
    let repository = repin_git::Repository::discover(repo.path()).unwrap().unwrap();
    let [tip, before] = ["HEAD", "HEAD^"].map(|name| repository.resolve(name).unwrap().unwrap());
    assert!(repository.ahead(&tip, &before, None).unwrap()[0].is_update(&[]));
}

#[test]
fn two_hundred_updates_are_one_pull_request_one_fetch_and_one_push() {
    let sandbox = Sandbox::new();
    let names: Vec<String> = (0..200).map(|number| format!("app{number}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let repo = hosted(&sandbox, "many", &names);
    let newest: Vec<_> = names.iter().map(|&name| (name, 1)).collect();
    run(update(&repo, &newest, &["--pr"]).env("GIT_TRACE", repo.path().join(".git/trace")));

    let trace = repo.read(".git/trace");
    let count = |command| trace.matches(&format!("built-in: git {command} ")).count();
    assert_eq!(["fetch", "push", "ls-remote"].map(count), [1, 1, 0]);
    let [pull] = &pulls("many")[..] else { panic!() };
    let body = pull["body"].as_str().unwrap();
    assert_eq!(pull["title"], "Update 200 images [repin]");
    assert!(body.len() < 65_536 && body.matches("| minor |").count() == 200);
    assert!(body.contains("more, which `repin plan` shows") && body.contains("</details>"));
}

#[test]
fn a_pull_request_stays_as_it_is_while_an_update_of_it_cannot_be_decided() {
    let sandbox = Sandbox::new();
    let repo = hosted(&sandbox, "undecided", &["app", "db"]);
    run(&mut update(&repo, &[("app", 1), ("db", 1)], &["--pr"]));
    let title = pulls("undecided")[0]["title"].clone();
    update(&repo, &[("db", 1)], &["--pr"]).output().unwrap();
    assert_eq!(pulls("undecided")[0]["title"], title);

    for file in ["apps/app/app.yaml", "apps/db/app.yaml"] {
        repo.write(
            file,
            repo.read(file)
                .replace("  imageRepositoryRef", "  suspend: true\n  imageRepositoryRef"),
        );
    }
    repo.commit("Suspend");
    repo.git(&["push", "--quiet"]);
    assert_eq!(states(&mut update(&repo, &[("app", 1), ("db", 1)], &["--pr"])), ["unchanged"]);
    assert_eq!(pulls("undecided")[0]["state"], "open");
}
