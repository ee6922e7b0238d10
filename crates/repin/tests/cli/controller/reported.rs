//! What users have reported that Flux's own controllers get wrong.

use repin_testkit::git::Sandbox;
use repin_testkit::registry::{Image, PASSWORD, Registry, Settings, USER};
use serde_json::{Value, json};

use super::team::*;
use crate::support::{digest, marker, workload};

/// A Flux Kustomization, with more lines for its spec.
fn sync(name: &str, path: &str, more: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}\n\
         spec:\n  path: {path}\n  sourceRef: {{kind: GitRepository, name: flux-system}}\n{more}"
    )
}

/// Its lines that set the image of the Deployment `app`.
fn image_patch(value: &str) -> String {
    format!(
        "  patches:\n    - target: {{kind: Deployment}}\n      patch: |-\n        - op: replace\n          \
         path: /spec/template/spec/containers/0/image\n          value: {value}\n"
    )
}

/// The spec of a policy for tags such as `PREFIX-12`.
fn builds_of(prefix: &str) -> Value {
    let filter = json!({"pattern": format!("^{prefix}-([0-9]+)$"), "extract": "$1"});
    json!({"filterTags": filter, "policy": {"semver": null, "numerical": {"order": "asc"}}})
}

fn serve(team: &Team, image: &str, policy: Value) {
    team.apply(&[
        team.repository("app", image, json!({})),
        team.policy("app", policy),
        team.automation(json!({})),
    ]);
}

#[test]
fn a_marker_inside_a_string_literal_is_served() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "literal");
    let image = team.image(&["1.0.0", "1.4.0"]);
    let before =
        sync("app", "./app", &image_patch(&format!("{image}:1.0.0 {}", marker("literal:app"))));
    team.repo.write("cluster/app.yaml", &before).write("app/app.yaml", workload("app", &image));
    team.push();
    serve(&team, &image, json!({}));
    assert_eq!(team.gets("main:cluster/app.yaml", ":1.4.0"), before.replace(":1.0.0", ":1.4.0"));
}

#[test]
fn markers_in_a_json_patch_file_are_served_under_an_old_template() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "patched");
    let (image, new) = (team.image(&[]), REGISTRY.push("patched", "1.0.0", &Image::default()));
    let patch = format!(
        "- op: add\n  path: /metadata/annotations\n  value:\n    worker: {} {}\n",
        digest("old"),
        marker("patched:app:digest")
    );
    team.repo.write("app/worker.yaml", patch).write("app/app.yaml", workload("app", &image));
    team.repo.write(
        "app/kustomization.yaml",
        "resources: [app.yaml]\npatches: [{path: worker.yaml, target: {kind: Deployment}}]\n",
    );
    team.push();
    let template = json!({"git": {"commit": {"messageTemplate": "Roll out {{range .Updated.Images}}{{println .}}{{end}}"}}});
    team.apply(&[
        team.repository("app", &image, json!({})),
        team.policy("app", json!({})),
        team.automation(template),
    ]);
    team.gets("main:app/worker.yaml", &new);
    assert!(
        team.fetched("log -1 --format=%s origin/main").starts_with(&format!("Roll out {image}"))
    );
}

#[test]
fn the_controllers_namespace_serves_a_policy_of_the_namespace_that_a_pin_is_in() {
    let sandbox = Sandbox::new();
    let (home, team) = (Team::join(&sandbox, HOME), Team::join(&sandbox, "elsewhere"));
    let image = team.image(&["green-9", "green-10", "blue-11"]);
    let pin = format!("{image}:green-9 {}", marker("elsewhere:app"));
    let within = |namespace| {
        workload("app", &pin)
            .replace("metadata:\n", &format!("metadata:\n  namespace: {namespace}\n"))
    };
    home.repo.write("theirs.yaml", within("elsewhere")).write("third.yaml", within("third"));
    home.push();
    home.apply(&[home.automation(json!({}))]);
    team.apply(&[
        team.repository("app", &image, json!({})),
        team.policy("app", builds_of("green")),
    ]);
    home.gets("main:theirs.yaml", ":green-10 ");
    home.says(AUTOMATION, "images", "[access-denied] third.yaml");
}

#[test]
fn one_marker_serves_an_environment_on_each_branch() {
    let sandbox = Sandbox::new();
    let (uat, staging) = (Team::join(&sandbox, "uat"), Team::join(&sandbox, "staging"));
    let image = uat.image(&["main-1", "main-3", "release-2"]);
    uat.repo.write("values.yaml", format!("tag: main-1 {}\n", marker(".:app:tag")));
    uat.push();
    uat.repo.git(&["push", "--quiet", "origin", "main:release"]);
    let shared = json!({"url": uat.gitea.http_url("uat"), "secretRef": {"name": "git"}, "ref": {"branch": "release"}});
    staging.apply(&[staging.source(shared)]);
    serve(&uat, &image, builds_of("main"));
    serve(&staging, &image, builds_of("release"));
    uat.gets("main:values.yaml", "tag: main-3 ");
    uat.gets("release:values.yaml", "tag: release-2 ");
}

#[test]
fn rules_need_no_marker_and_no_policy() {
    let sandbox = Sandbox::new();
    let registry = Registry::start_with(Settings { tls: None, password: true });
    let (team, image) = (Team::join(&sandbox, "ruled"), format!("{}/app", registry.host()));
    registry.seed("app", ["main-1", "main-3", "release-7"]);
    let rule = |branch| {
        format!(
            "  - {{image: \"{image}\", branch: {branch}, filter: '^{branch}-(\\d+)$', extract: $1, numerical: asc}}\n"
        )
    };
    team.repo.write("repin.yaml", format!("images:\n{}{}", rule("release"), rule("main")));
    for folder in ["ours", "theirs"] {
        let kustomization = format!(
            "resources: [app.yaml]\nimages:\n  - name: app\n    newName: {image}\n    newTag: main-1\n"
        );
        team.repo.write(&format!("{folder}/kustomization.yaml"), kustomization);
        team.repo.write(&format!("{folder}/app.yaml"), workload(folder, "app"));
    }
    team.push();
    let automation = team.automation(json!({"update": {"path": "./ours"}}));
    team.apply(&[
        team.pull_secret("pull", &registry.host(), USER, PASSWORD),
        annotated(automation, json!({"repin/pull-secrets": "pull"})),
    ]);
    team.gets("main:ours/kustomization.yaml", "newTag: main-3");
    registry.seed("app", ["main-4"]);
    team.flux("reconcile image update images");
    assert!(team.fetched("show origin/main:ours/kustomization.yaml").contains("newTag: main-4"));
    let often = team.automation(json!({"interval": "3s", "update": {"path": "./ours"}}));
    team.apply(&[annotated(often, json!({"repin/pull-secrets": "pull"}))]);
    registry.seed("app", ["main-5"]);
    team.gets("main:ours/kustomization.yaml", "newTag: main-5");
    assert!(team.fetched("show origin/main:theirs/kustomization.yaml").contains("newTag: main-1"));
}

#[test]
fn a_promotion_stands_until_a_hotfix() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "promoted");
    let build = |tag, day| {
        REGISTRY.push(
            "promoted",
            tag,
            &Image { created: Some(&format!("2026-03-0{day}T00:00:00Z")), ..Image::default() },
        )
    };
    for (tag, day) in [("main-1", 1), ("main-2", 2), ("release-3", 3)] {
        build(tag, day);
    }
    let pin = |tag| format!("newTag: {tag} {}\n", marker("promoted:app:tag"));
    team.repo.write("ids.yaml", pin("main-1")).commit("Start");
    team.repo.write("ids.yaml", pin("release-3"));
    team.push();
    serve(&team, &team.image(&[]), builds_of("main"));
    team.says(AUTOMATION, "images", "[held] ids.yaml:1");
    assert_eq!(team.updates(), 0);
    build("main-4", 4);
    team.gets("main:ids.yaml", "main-4");

    team.fetched("merge --quiet --ff-only origin/main");
    team.repo.write("ids.yaml", pin("main-2"));
    team.push();
    team.flux("suspend image policy app");
    team.flux("resume image policy app");
    team.flux("reconcile image update images");
    assert!(team.ready(AUTOMATION, "images").contains("[held] ids.yaml:1"));
    team.apply(&[team.policy("app", builds_of("(?:main|hotfix)"))]);
    team.gets("main:ids.yaml", "main-4");
}

#[test]
fn a_filter_with_a_variable_means_what_the_cluster_has_made_of_it() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "coloured");
    let image = team.image(&["green-1", "green-2", "blue-3"]);
    let in_git =
        [team.repository("app", &image, json!({})), team.policy("app", builds_of("${colour}"))];
    let from_secret = "  postBuild: {substituteFrom: [{kind: Secret, name: colours}]}\n";
    team.repo.write(
        "cluster/sync.yaml",
        sync("flux-system", "./cluster", "") + &sync("app", "./app", from_secret),
    );
    team.repo.write("app/images.yaml", in_git.map(|object| format!("---\n{object}\n")).concat());
    team.repo.write(
        "app/app.yaml",
        workload("app", &format!("{image}:green-1 {}", marker("coloured:app"))),
    );
    team.push();
    serve(&team, &image, builds_of("${colour}"));
    team.says(POLICY, "app", "False InvalidPolicy");
    team.apply(&[team.policy("app", builds_of("green"))]);
    team.gets("main:app/app.yaml", ":green-2 ");
}

#[test]
fn a_variable_that_a_parent_blanks_is_reported() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "blanked");
    let image = team.image(&["1.0.0", "1.1.0"]);
    let child = |variable| {
        let tag = format!(
            "  postBuild:\n    substitute:\n      tag: 1.0.0 {}\n",
            marker("blanked:app:tag")
        );
        sync("app", "./app", &(tag + &image_patch(&format!("\"{image}:{variable}\""))))
    };
    team.repo.write(
        "cluster/sync.yaml",
        sync("flux-system", "./cluster", "  postBuild: {substitute: {site: home}}\n"),
    );
    team.repo
        .write("cluster/app.yaml", child("${tag}"))
        .write("app/app.yaml", workload("app", &image));
    team.push();
    serve(&team, &image, json!({}));
    team.says(AUTOMATION, "images", "error[empty-substitution] cluster/app.yaml");

    team.fetched("merge --quiet --ff-only origin/main");
    team.repo
        .write("cluster/app.yaml", team.repo.read("cluster/app.yaml").replace("${tag}", "$${tag}"));
    team.push();
    team.flux("reconcile image update images");
    team.says(AUTOMATION, "images", UP_TO_DATE);
    team.gets("main:cluster/app.yaml", "tag: 1.1.0 ");
}
