//! What large Flux fleets do, and the commands that show it: `images`, `explain` and `render --in`.

use repin_testkit::git::{Repo, Sandbox};
use serde_json::json;

use crate::support::{Repin, marker, policy, text, workload};

const APP: &str = "ghcr.io/acme/app";

/// A Flux Kustomization; `more` is lines of its spec, indented by two, which start on line 8.
fn sync(name: &str, source: &str, path: &str, more: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n\
         metadata: {{name: {name}, namespace: flux-system}}\nspec:\n  \
         sourceRef: {{kind: GitRepository, name: {source}}}\n  path: ./{path}\n  {more}\n"
    )
}

pub fn own_sync(name: &str, path: &str, more: &str) -> String {
    sync(name, "flux-system", path, more)
}

pub fn automation(source: &str, path: &str) -> String {
    format!(
        "---\napiVersion: image.toolkit.fluxcd.io/v1\nkind: ImageUpdateAutomation\n\
         metadata: {{name: images, namespace: apps}}\nspec:\n  \
         sourceRef: {{kind: GitRepository, name: {source}, namespace: flux-system}}\n  \
         git: {{commit: {{author: {{name: bot, email: bot@example.com}}}}}}\n  update:\n    path: ./{path}\n"
    )
}

fn marked(tag: &str) -> String {
    workload("app", &format!("{APP}:{tag} {}", marker("apps:app")))
}

/// A repository with one cluster at `cluster`, and a registry with three tags.
fn fleet<'a>(sandbox: &'a Sandbox, more: &str) -> Repo<'a> {
    let repo = sandbox.init("fleet");
    repo.tags(APP, &["1.0.0", "1.1.0", "2.0.0", "latest"]);
    repo.write("cluster/sync.yaml", own_sync("flux-system", "cluster", "") + more);
    repo
}

#[test]
fn policies_get_their_namespace_from_the_render() {
    let sandbox = Sandbox::new();
    let repo = fleet(
        &sandbox,
        &(own_sync("app", "app", "") + &own_sync("other", "other", "targetNamespace: apps")),
    );
    let bare = |name| policy(name, APP, "1.x").replace(", namespace: apps", "");
    repo.write("app/kustomization.yaml", "namespace: apps\nresources: [app.yaml, policy.yaml]\n");
    repo.write("app/policy.yaml", bare("app")).write("app/app.yaml", marked("1.0.0"));
    repo.write("other/policy.yaml", bare("other"));
    repo.write(
        "other/app.yaml",
        workload("other", &format!("{APP}:1.0.0 {}", marker("apps:other"))),
    );
    let plan = repo.json("plan").exits(0);
    assert_eq!(plan.findings(), [""; 0]);
    assert_eq!(
        plan.changes(),
        ["app", "other"].map(|name| format!("{name}/app.yaml:11 {APP}:1.1.0 verified"))
    );
}

#[test]
fn a_patch_with_an_annotation_selector_completes_policies() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, &own_sync("app", "app", ""));
    let open = policy("app", APP, "1.x").replace("  policy: {semver: {range: '1.x'}}\n", "");
    let own = policy("own", APP, "1.x")
        .replace("{name: own, ", "{name: own, annotations: {defaults: disabled}, ");
    let patches = "resources: [all.yaml, policies.yaml]
patches:
  - target: {kind: ImagePolicy, annotationSelector: defaults != disabled}
    patch: |
      - {op: add, path: /spec/policy, value: {semver: {range: 2.x}}}
";
    repo.write("app/kustomization.yaml", patches).write("app/policies.yaml", open + &own);
    repo.write(
        "app/all.yaml",
        marked("1.0.0") + &workload("own", &format!("{APP}:1.0.0 {}", marker("apps:own"))),
    );
    let expected = [
        format!("app/all.yaml:11 {APP}:2.0.0 verified"),
        format!("app/all.yaml:22 {APP}:1.1.0 verified"),
    ];
    assert_eq!(repo.json("plan").exits(0).changes(), expected);
}

#[test]
fn a_marker_in_a_helm_release_fragment_is_proven_up_to_the_values() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, &(own_sync("app", "live", "") + &policy("app", APP, "1.x")));
    let head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: app, namespace: apps}\nspec:\n";
    let chart = "  chart: {spec: {chart: app, sourceRef: {kind: HelmRepository, name: acme}}}\n";
    repo.write(
        "base/release.yaml",
        format!("{head}{chart}  values: {{image: {{repository: {APP}, tag: 0.1.0}}}}\n"),
    );
    repo.write("base/kustomization.yaml", "resources: [release.yaml]\n");
    repo.write("live/kustomization.yaml", "resources: [../base]\npatches: [{path: tag.yaml}]\n");
    repo.write(
        "live/tag.yaml",
        format!("{head}  values:\n    image:\n      tag: 1.0.0 {}\n", marker("apps:app:tag")),
    );
    repo.repin("check").exits(0);
    let plan = repo.json("plan").exits(0);
    assert_eq!(plan.changes(), ["live/tag.yaml:7 1.1.0 verified"]);
    let change = &plan.json()["changes"][0];
    assert_eq!(change["effects"][0]["field"], "spec.values.image.tag");
    assert!(text(&change["reason"]).contains("chart"), "{change}");
}

/// A dozen clusters over one base. The even ones follow 1.x, and the odd ones 2.x.
fn dozen(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("fleet");
    repo.tags(APP, &["1.0.0", "1.1.0", "2.0.0", "latest"]);
    repo.write("base/app/app.yaml", workload("app", &format!("{APP}:${{tag}}")));
    repo.write(
        "base/images/all.yaml",
        policy("app", APP, "${major}.x") + &automation("flux-system", "clusters/${name}"),
    );
    for index in 0..12 {
        let folder = format!("clusters/c{index:02}");
        let tag =
            format!("postBuild:\n    substitute:\n      tag: 1.0.0 {}", marker("apps:app:tag"));
        let variables =
            format!("postBuild: {{substitute: {{major: '{}', name: c{index:02}}}}}", 1 + index % 2);
        repo.write(&format!("{folder}/app.yaml"), own_sync("app", "base/app", &tag));
        repo.write(
            &format!("{folder}/sync.yaml"),
            own_sync("flux-system", &folder, "") + &own_sync("images", "base/images", &variables),
        );
    }
    repo
}

#[test]
fn a_dozen_clusters_with_the_same_names_each_follow_their_own_policy() {
    let sandbox = Sandbox::new();
    let repo = dozen(&sandbox);
    let plan = repo.json("update").exits(0);
    assert_eq!((plan.findings().len(), plan.changes().len()), (0, 12));
    for (index, change) in plan.json()["changes"].as_array().unwrap().iter().enumerate() {
        let effects = change["effects"].as_array().unwrap();
        assert_eq!(effects.len(), 1, "{change}");
        assert_eq!(effects[0]["deployment"], format!("clusters/c{index:02}:flux-system/app"));
        assert_eq!(effects[0]["new"], format!("{APP}:{}", ["1.1.0", "2.0.0"][index % 2]));
    }
    assert_eq!(
        repo.repin("images").exits(0).stdout,
        "\
IMAGE             TAG    DEPLOYMENT                     SET IN
ghcr.io/acme/app  1.1.0  flux-system/app in 6 clusters  clusters/c00/app.yaml:10 and 5 more
                  2.0.0  flux-system/app in 6 clusters  clusters/c01/app.yaml:10 and 5 more

1 image in 36 deployments.
"
    );
}

#[test]
fn render_prints_one_deployment_as_flux_applies_it() {
    let sandbox = Sandbox::new();
    let repo = dozen(&sandbox);
    let printed = repo.repin("render --in c03:app").exits(0).stdout;
    assert!(
        printed.contains("image: ghcr.io/acme/app:1.0.0\n")
            && printed.contains("fluxcd.io/name: app\n"),
        "{printed}"
    );
    assert_eq!(
        repo.repin("render --in clusters/c03")
            .exits(0)
            .stdout
            .matches("kind: Kustomization")
            .count(),
        3
    );
    assert!(repo.repin("render --in app").exits(2).stderr.contains("clusters/c00:flux-system/app"));
    assert!(repo.repin("render --in ap").exits(2).stderr.contains("change it to `app`"));
    repo.write("base/app/values.yaml", "replicas: 1\n");
    assert!(repo.repin("render --in c03:app").exits(2).stderr.contains("base/app/values.yaml"));
}

#[test]
fn a_flux_instance_is_an_entry_in_a_fork_too() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("fleet");
    repo.git(&["remote", "add", "origin", "https://git.example.com/someone/fork.git"]);
    let instance = "apiVersion: fluxcd.controlplane.io/v1
kind: FluxInstance
metadata: {name: flux, namespace: flux-system}
spec:
  sync: {kind: GitRepository, url: 'https://git.example.com/acme/fleet', ref: refs/heads/main, path: live}
";
    repo.tags(APP, &["1.0.0", "1.1.0"])
        .write("setup/flux.yaml", instance)
        .write("app/app.yaml", marked("1.0.0"));
    repo.write(
        "live/all.yaml",
        own_sync("app", "app", "") + &policy("app", APP, "1.x") + &automation("flux-system", "app"),
    );
    repo.write("elsewhere/app.yaml", marked("1.0.0"));
    let plan = repo.json("plan").exits(0);
    assert_eq!(plan.changes(), [format!("app/app.yaml:11 {APP}:1.1.0 verified")]);
    assert_eq!(plan.findings(), ["uncovered-pin elsewhere/app.yaml:11"]);
}

#[test]
fn an_automation_in_the_fleet_repository_serves_a_teams_pins() {
    let sandbox = Sandbox::new();
    let source = "---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: team, namespace: flux-system}\n\
                  spec: {url: 'ssh://git@git.example.com/team/app', ref: {branch: main}}\n";
    let objects = [
        source,
        &sync("team", "team", "deploy", "namePrefix: live-"),
        &policy("app", APP, "1.x"),
        &automation("team", "deploy"),
    ];
    let fleet = fleet(&sandbox, &objects.concat());
    fleet.repin("check").exits(0);
    let team = sandbox.init("team");
    team.git(&["remote", "add", "origin", "https://git.example.com/team/app.git"]);
    team.tags(APP, &["1.0.0", "1.1.0"]).write("deploy/app.yaml", marked("1.0.0"));
    assert!(team.repin("check").exits(1).stdout.contains("--with"));

    let plan = team.json("update --with ../fleet").exits(0);
    assert_eq!(plan.changes(), [format!("deploy/app.yaml:11 {APP}:1.1.0 verified")]);
    assert_eq!(plan.json()["changes"][0]["effects"][0]["object"], "Deployment/live-app");
}

/// A base, an overlay that sets the tag from a variable's pin, and a source that is not at hand.
fn layered(sandbox: &Sandbox) -> Repo<'_> {
    let repo = fleet(sandbox, &(policy("app", APP, "1.x") + &sync("far", "far", "far", "")));
    let tag = format!("postBuild:\n    substitute:\n      tag: 1.0.0 {}", marker("apps:app:tag"));
    repo.write("cluster/app.yaml", own_sync("app", "live", &tag));
    repo.write(
        "base/app.yaml",
        workload("app", &format!("{APP}:0.1.0")) + &workload("web", "nginx:1.25"),
    );
    repo.write("base/kustomization.yaml", "resources: [app.yaml]\n");
    repo.write(
        "live/kustomization.yaml",
        format!("resources: [../base]\nimages:\n  - name: {APP}\n    newTag: ${{tag}}\n"),
    );
    repo
}

#[test]
fn images_names_each_gap_and_one_failed_scan_stops_no_other() {
    let sandbox = Sandbox::new();
    let repo = layered(&sandbox);
    let listed = repo.repin("images -o json").exits(0).json();
    let expected = json!({
        "deployment": "flux-system/app",
        "object": "Deployment/app",
        "field": "spec.template.spec.containers[0].image",
        "image": "ghcr.io/acme/app:1.0.0",
        "origin": {"file": "cluster/app.yaml", "line": 10},
    });
    assert_eq!(listed["images"][0], expected);
    assert_eq!(listed["gaps"][0]["deployment"], "flux-system/far");
    assert!(
        repo.repin("images")
            .stdout
            .contains("flux-system/far: GitRepository flux-system/far is not in Git")
    );

    let outdated = repo.json("images --outdated").exits(1);
    assert_eq!(
        outdated.json()["images"][0]["newer"],
        json!({"patch": null, "minor": "1.1.0", "major": "2.0.0"})
    );
    assert_eq!(outdated.findings(), ["scan-failed base/app.yaml:22"]);
}

const STORY: &str = r#"ghcr.io/acme/app:1.0.0
  1. written as ghcr.io/acme/app:0.1.0
     base/app.yaml:11 | image: ghcr.io/acme/app:0.1.0
  2. an image override makes it ghcr.io/acme/app:${tag}
     live/kustomization.yaml:4 | newTag: ${tag}
  3. variable substitution makes it ghcr.io/acme/app:1.0.0
     cluster/app.yaml:10 | tag: 1.0.0 # {"$imagepolicy": "apps:app:tag"}
  reaches flux-system/app: Deployment/app spec.template.spec.containers[0].image

"#;

#[test]
fn explain_tells_the_values_story_and_then_the_policys() {
    let sandbox = Sandbox::new();
    let repo = layered(&sandbox);
    let policy = "\
Policy apps:app: semver 1.x
  cluster/sync.yaml:20 | policy: {semver: {range: '1.x'}}
  ghcr.io/acme/app has 4 tags
    1 not a version
    1 outside the range
    2 left
  chooses 1.1.0, ahead of 1.0.0

`repin update` would change 1.0.0 to 1.1.0 at cluster/app.yaml:10 (verified).
";
    for subject in [APP, "app", "app:1.0.0", "base/app.yaml:11", "cluster/app.yaml:10"] {
        let told = repo.repin(&format!("explain {subject} --tags .git/tags.json")).exits(0);
        assert_eq!(told.stdout, format!("{STORY}{policy}"), "{subject}");
    }
    let told = repo.json("explain app").exits(0).json();
    assert_eq!(
        told["values"][0]["steps"][1]["origins"],
        json!([{"file": "live/kustomization.yaml", "line": 4}])
    );
    assert_eq!(told["policies"][0]["runners_up"], json!(["1.0.0"]));
    assert!(
        repo.repin("explain nginx --tags .git/tags.json")
            .exits(0)
            .stdout
            .contains("No policy updates this")
    );
    assert!(repo.repin("explain ngnix").exits(2).stderr.contains("change it to `nginx`"));
    assert!(repo.repin("explain base/app.yaml:99").exits(2).stderr.contains("22 lines"));
}

#[test]
fn explain_tells_the_values_story_without_a_registry() {
    let sandbox = Sandbox::new();
    let repo = layered(&sandbox);
    repo.write(".git/tags.json", "{}");
    let told = repo.repin("explain app --tags .git/tags.json").exits(1).stdout;
    assert!(told.starts_with(STORY) && told.contains("error[scan-failed]"), "{told}");
}

#[test]
fn a_policy_that_a_failed_render_would_have_patched_is_not_used() {
    let sandbox = Sandbox::new();
    let patch = "patches: [{target: {kind: ImagePolicy}, patch: '- {op: add, path: /spec/policy/semver/range, value: 1.0.x}'}]";
    let repo =
        fleet(&sandbox, &(own_sync("app", "app", "") + &own_sync("images", "images", patch)));
    repo.write("app/app.yaml", marked("1.0.0"))
        .write("images/policy.yaml", policy("app", APP, "*"));
    repo.write("images/kustomization.yaml", "resources: [absent.yaml, policy.yaml]\n");
    let plan = repo.json("plan").exits(0);
    assert_eq!(plan.changes(), [""; 0]);
    assert_eq!(
        plan.findings(),
        ["render-failed images/kustomization.yaml:1", "passed-over images/policy.yaml:9"]
    );
}

#[test]
fn init_writes_no_file_that_flux_would_fail_on() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("fleet");
    repo.write("sync.yaml", own_sync("flux-system", "", ""));
    assert!(repo.repin("init").exits(2).stderr.contains(".sourceignore"));
    repo.write(".sourceignore", "/repin.yaml\n").repin("init").exits(0);
    repo.repin("check").exits(0);
}
