//! Pins without markers.

use repin_testkit::git::{Repo, Sandbox, run};

use crate::support::{Repin, digest, marker, policy, workload};

const APP: &str = "ghcr.io/acme/app";
const WEB: &str = "ghcr.io/acme/web";

/// A base with both images at 1.0.0, under `staging` and `production`.
pub fn overlays(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("repo");
    repo.write(
        "base/all.yaml",
        workload("app", &format!("{APP}:1.0.0")) + &workload("web", &format!("{WEB}:1.0.0")),
    );
    repo.write("base/kustomization.yaml", "resources: [all.yaml]\n")
        .tags(APP, &["1.0.0", "1.1.0"])
        .tags(WEB, &["1.0.0", "1.1.0"]);
    for folder in ["staging", "production"] {
        repo.write(&format!("{folder}/kustomization.yaml"), "resources:\n- ../base\n");
    }
    repo
}

/// An Application of the folder `path`. `settings` are Image Updater's annotations, as `key: value`.
pub fn application(name: &str, path: &str, source: &str, settings: &[&str]) -> String {
    let annotations: String =
        settings.iter().map(|one| format!("argocd-image-updater.argoproj.io/{one}, ")).collect();
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\n\
         metadata: {{name: {name}, namespace: argocd, annotations: {{{annotations}}}}}\n\
         spec:\n  destination: {{namespace: {name}}}\n  source:\n    \
         repoURL: https://git.example.com/acme/repo.git\n    path: {path}\n    {source}\n"
    )
}

/// A chart in `chart` that runs the app at 1.0.0, with `prefix` before the tag.
pub fn chart<'a>(sandbox: &'a Sandbox, prefix: &str) -> Repo<'a> {
    let repo = sandbox.init("repo");
    let image = format!("{APP}:{prefix}{{{{ .Values.image.tag }}}}");
    repo.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 0.1.0\n")
        .write("chart/values.yaml", "image:\n  tag: 1.0.0\n")
        .write("chart/templates/app.yaml", workload("app", &image))
        .tags(APP, &[&format!("{prefix}1.0.0"), &format!("{prefix}1.1.0")]);
    repo
}

/// The images that the real kustomize deploys, without their registry.
pub fn deployed(repo: &Repo, folder: &str) -> Vec<String> {
    let built = run(repo.command("kustomize").args(["build", folder]));
    built
        .lines()
        .filter_map(|line| Some(line.split_once("image: ")?.1.rsplit('/').next()?.to_owned()))
        .collect()
}

#[test]
fn a_rule_for_all_writes_the_base_and_a_rule_for_one_adds_overrides() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let everywhere =
        repo.write("repin.yaml", "images: [{image: '*', follow: minor}]").json("plan").exits(0);
    assert_eq!(
        everywhere.changes(),
        ["base/all.yaml:11 1.1.0 verified", "base/all.yaml:22 1.1.0 verified"]
    );

    repo.json("update --in staging").exits(0);
    assert_eq!(
        repo.read("staging/kustomization.yaml"),
        format!(
            "resources:\n- ../base\nimages:\n- name: {APP}\n  newTag: 1.1.0\n- name: {WEB}\n  newTag: 1.1.0\n"
        )
    );
    assert_eq!(deployed(&repo, "production"), ["app:1.0.0", "web:1.0.0"]);
}

#[test]
fn two_tags_of_one_image_each_get_their_own_override() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let all = workload("a", "nginx:1.25-alpine")
        + &workload("b", "nginx:1.20")
        + &workload("c", "nginx:latest");
    repo.write("base/all.yaml", all).tags("nginx", &["1.27-alpine", "1.29"]);
    repo.write("repin.yaml", "images: [{image: nginx, in: [staging], follow: minor}]")
        .json("update")
        .exits(0);
    assert_eq!(deployed(&repo, "staging"), ["nginx:1.27-alpine", "nginx:1.29", "nginx:latest"]);
    assert_eq!(deployed(&repo, "production"), ["nginx:1.25-alpine", "nginx:1.20", "nginx:latest"]);
}

#[test]
fn the_first_rule_wins_and_markers_keep_rules_off() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.write("repin.yaml", format!("images:\n- {{image: {WEB}, in: [production], ignore: true}}\n- {{image: 'ghcr.io/*', semver: 1.x}}\n- {{image: redis, semver: 7.x}}\n"));
    repo.write(
        "other/app.yaml",
        workload("app", &format!("{APP}:1.0.0 {}", marker("apps:nowhere"))),
    )
    .write("other/kustomization.yaml", "resources: [app.yaml]");

    let ran = repo.json("update").exits(1);
    assert_eq!(ran.findings(), ["unknown-policy other/app.yaml:11", "unused-rule repin.yaml:4"]);
    assert_eq!(deployed(&repo, "staging"), ["app:1.0.0", "web:1.1.0"]);
    assert_eq!(deployed(&repo, "production"), ["app:1.0.0", "web:1.0.0"]);
}

#[test]
fn a_digest_moves_with_its_tag_unless_the_rule_is_for_digests() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let old = digest("old");
    repo.write(
        "base/all.yaml",
        workload("app", &format!("{APP}:1.1.0@{old}"))
            + &workload("web", &format!("{WEB}:1.0.0@{old}")),
    );
    repo.write("repin.yaml", "images: [{image: '*', semver: 1.x}]").json("update").exits(0);
    let new = digest("1.1.0");
    assert_eq!(
        deployed(&repo, "staging"),
        [format!("app:1.1.0@{old}"), format!("web:1.1.0@{new}")]
    );
    repo.write("repin.yaml", "images: [{image: '*', digest: true}]").json("update").exits(0);
    assert_eq!(deployed(&repo, "staging")[0], format!("app:1.1.0@{new}"));
}

#[test]
fn a_group_moves_to_one_tag_or_waits() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.tags(APP, &["1.2.0"])
        .write("repin.yaml", "images: [{image: '*', semver: 1.x, group: shop}]");
    assert_eq!(repo.json("update").exits(0).findings(), ["held base/all.yaml:11"]);
    assert_eq!(deployed(&repo, "staging"), ["app:1.1.0", "web:1.1.0"]);
}

#[test]
fn a_rule_can_borrow_a_policy() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.write("policy.yaml", policy("app", APP, "1.x"))
        .write("repin.yaml", format!("images: [{{image: {APP}, policy: 'apps:app'}}]"));
    assert_eq!(repo.json("plan").exits(0).changes(), ["base/all.yaml:11 1.1.0 verified"]);
}

#[test]
fn a_variable_is_written_where_it_stands() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let sync = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: app, namespace: flux-system}\nspec:\n  path: ./app\n  \
                sourceRef: {kind: GitRepository, name: flux-system}\n  postBuild: {substitute: {version: '1.9'}}\n";
    repo.write("cluster/app.yaml", sync)
        .write("app/app.yaml", workload("app", "nginx:v${version}-alpine"))
        .tags("nginx", &["v1.9-alpine", "v1.10-alpine"]);
    repo.write("repin.yaml", "images: [{image: nginx, follow: minor}]");
    assert_eq!(repo.json("update").exits(0).changes(), ["cluster/app.yaml:7 1.10 verified"]);
}

#[test]
fn faulty_settings_name_their_line_and_the_way_out() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let cases = [
        ("images:\n- {image: a, semvr: 1.x}", 1, "change it to `semver`"),
        ("images:\n- {image: a, follow: minr}", 1, "change it to `minor`"),
        ("images:\n- {image: 'a:1', follow: minor}", 2, "leave out the tag"),
        ("images:\n- {imag: a}", 2, "change it to `image`"),
        ("images:\n- {image: a}", 1, "does not say how"),
        ("images:\n- {image: a, semver: 1.x, newest: true}", 1, "several ways"),
        ("images:\n- {image: a, semver: one}", 1, "bad-policy"),
        ("images:\n- {image: a, semver: 1.x, in: [stagin]}", 1, "staging"),
        ("images:\n- {image: a, semver: 1.x, minAge: soon}", 1, "3d"),
    ];
    for (config, status, words) in cases {
        let ran = repo.write("repin.yaml", config).repin("check").exits(status);
        let said = ran.stdout + &ran.stderr;
        assert!(said.contains("repin.yaml:2") && said.contains(words), "{config}: {said}");
    }
}

#[test]
fn init_and_plan_are_all_that_it_takes() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let more = workload("a", "acme/built:main-0123abc-1700000000")
        + &workload("b", "acme/dated:2026.12.1")
        + &workload("c", "acme/other:latest");
    repo.write("more/all.yaml", more).write("more/kustomization.yaml", "resources: [all.yaml]");
    repo.tags("acme/built", &["main-fedcba9-1800000000", "dev-fedcba9-1900000000"])
        .tags("acme/dated", &["2027.1.0"]);

    repo.repin("init").exits(0);
    assert!(repo.read("repin.yaml").contains("#   acme/other:latest\n"));
    repo.json("update").exits(0);
    assert_eq!(
        deployed(&repo, "more"),
        ["built:main-fedcba9-1800000000", "dated:2027.1.0", "other:latest"]
    );
    assert_eq!(deployed(&repo, "staging"), ["app:1.1.0", "web:1.1.0"]);
    assert!(repo.repin("init").exits(2).stderr.contains("exists already"));
}

#[test]
fn no_later_rule_takes_the_images_of_a_misspelt_one() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    for fault in ["in: [prodution], ignore: true", "follow: patch, minage: 3d"] {
        let rules = format!("images: [{{image: {APP}, {fault}}}, {{image: '*', follow: minor}}]");
        let ran = repo.write("repin.yaml", rules).json("plan").exits(1);
        assert_eq!(ran.changes(), ["base/all.yaml:22 1.1.0 verified"], "{fault}");
    }
}

#[test]
fn a_base_stays_for_a_deployment_that_has_another_rule() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let own = format!("resources: [../base]\nimages: [{{name: {APP}, newTag: 1.0.0}}]\n");
    let rules = format!(
        "images: [{{image: {APP}, in: [staging], semver: 1.x}}, {{image: {APP}, follow: patch}}]"
    );
    repo.write("production/kustomization.yaml", own).write("repin.yaml", rules);
    assert_eq!(repo.json("plan").changes(), ["staging/kustomization.yaml:2 1.1.0 verified"]);
}

#[test]
fn a_path_does_not_cut_a_group_in_two() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.write("base/all.yaml", workload("app", &format!("{APP}:1.0.0")))
        .write("base/web.yaml", workload("web", &format!("{WEB}:1.0.0")))
        .write("base/kustomization.yaml", "resources: [all.yaml, web.yaml]\n")
        .write("repin.yaml", "images: [{image: '*', semver: 1.x, group: shop}]");
    let ran = repo.json("plan base/web.yaml").exits(0);
    assert_eq!((ran.changes().len(), &ran.findings()[0][..]), (0, "passed-over base/web.yaml:11"));
}

#[test]
fn a_values_file_that_is_never_loaded_is_not_written() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let list = format!("image-list: {APP}");
    let settings = [&list, "write-back-method: git", "write-back-target: 'helmvalues:idle.yaml'"];
    repo.write("chart/idle.yaml", "a: 1\n")
        .write("argocd/a.yaml", application("a", "chart", "", &settings));
    assert_eq!(repo.json("plan").exits(0).changes(), ["argocd/a.yaml:9 1.1.0 verified"]);
}

#[test]
fn a_chart_may_put_a_v_before_the_tag() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "v");
    repo.write("argocd/a.yaml", application("a", "chart", "", &[]));
    let ran = repo.json(&format!("set {APP}:v1.1.0 --in a")).exits(0);
    assert_eq!(ran.changes(), ["chart/values.yaml:2 1.1.0 verified"]);
}

#[test]
fn a_plain_folder_is_edited_in_place_also_in_a_clone_of_a_folder() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.git(&["remote", "add", "origin", "/srv/repo.git"]);
    repo.write("plain/app.yaml", workload("app", &format!("{APP}:1.0.0")))
        .write("argocd/a.yaml", application("a", "plain", "", &[&format!("image-list: {APP}")]));
    assert_eq!(repo.json("plan").exits(0).changes(), ["plain/app.yaml:11 1.1.0 verified"]);
}

#[test]
fn image_updaters_image_takes_the_place_of_its_placeholder() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let list = format!("image-list: a={APP}");
    let settings = [&list, "a.kustomize.image-name: app", "write-back-method: git"];
    repo.write("base/all.yaml", workload("app", "app:9"))
        .write("argocd/a.yaml", application("a", "staging", "", &settings));
    repo.json("update").exits(0);
    assert!(repo.read("staging/.argocd-source-a.yaml").contains(&format!("- app={APP}:1.1.0\n")));
    assert!(repo.json("plan").exits(0).changes().is_empty());
}

#[test]
fn image_updaters_path_finds_the_tag_of_a_chart_that_is_not_at_hand() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let list = format!("image-list: a={APP}");
    let declare = |path| {
        let helm = "helm: {parameters: [{name: web.tag, value: 1.0.0}]}";
        application("a", "x", helm, &[&list, path]).replace("path: x", "chart: app")
    };
    let ran = repo.write("argocd/a.yaml", declare("a.helm.image-tag: web.tag")).json("plan");
    assert_eq!(ran.exits(0).changes(), ["argocd/a.yaml:10 1.1.0 unverified"]);
    let ran = repo.write("argocd/a.yaml", declare("a.helm.image-tag: other")).repin("check");
    assert!(ran.stdout.contains("argocd/a cannot be rendered whole"), "{}", ran.stdout);
}

#[test]
fn init_keeps_each_deployment_on_its_own_kind_of_tag() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    for (tag, folder) in [("main", "staging"), ("release", "production")] {
        repo.json(&format!("set {APP}:{tag}-0123abc-1700000000 --in {folder}")).exits(0);
    }
    repo.tags(APP, &["main-fedcba9-1900000000", "release-fedcba9-1800000000"]);
    repo.repin("init").exits(0);
    repo.json("update").exits(0);
    assert_eq!(deployed(&repo, "staging")[0], "app:main-fedcba9-1900000000");
    assert_eq!(deployed(&repo, "production")[0], "app:release-fedcba9-1800000000");
}

#[test]
fn image_updaters_write_branch_is_a_push_branch() {
    let sandbox = Sandbox::new();
    let origin = overlays(&sandbox);
    let list = format!("image-list: {APP}");
    let settings = [&list, "write-back-method: git", "git-branch: 'main:updates'"];
    origin.write("argocd/a.yaml", application("a", "staging", "", &settings)).commit("Set up");
    let clone = sandbox.create("clone", &["clone", &origin.path().display().to_string()]);
    clone.tags(APP, &["1.1.0"]).json("update --push").exits(0);
    let changed = origin.git(&["diff", "--name-only", "main", "updates"]);
    assert_eq!(changed.trim(), "staging/.argocd-source-a.yaml");
}

#[test]
fn a_rule_that_a_marker_outranks_is_named() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.write("policy.yaml", policy("app", APP, "1.x"))
        .write("base/all.yaml", workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app"))))
        .write("repin.yaml", format!("images:\n  - {{image: {APP}, ignore: true}}\n"));
    assert_eq!(repo.json("plan").exits(0).findings(), ["unused-rule repin.yaml:2"]);
}

#[test]
fn rules_that_are_not_committed_yet_get_a_warning() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.commit("Start");
    repo.write("repin.yaml", "images: [{image: '*', follow: minor}]\n");
    assert_eq!(repo.json("update --commit").exits(0).findings(), ["passed-over repin.yaml:1"]);
    repo.commit("Add rules");
    let ran = repo.json("update --commit").exits(0);
    assert_eq!((ran.findings().len(), ran.changes().len()), (0, 2));
}
