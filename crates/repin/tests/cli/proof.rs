//! The second render, and what `check` finds without one.

use repin_testkit::git::{Repo, Sandbox};

use crate::fleets::own_sync;
use crate::support::{Repin, digest, marker, policy, workload};

const APP: &str = "ghcr.io/acme/app";

fn repository(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("repo");
    repo.write("policy.yaml", policy("app", APP, "1.x")).tags(APP, &["1.0.0", "1.1.0"]);
    repo
}

#[test]
fn a_change_that_breaks_a_render_is_found_among_many_and_dropped_alone() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let names: Vec<String> = (0..9).map(|number| format!("w{number}.yaml")).collect();
    for name in &names {
        repo.write(
            &format!("app/{name}"),
            workload(name, &format!("{APP}:1.0.0 {}", marker("apps:app"))),
        );
    }
    let test = format!(
        "[{{op: test, path: /spec/template/spec/containers/0/image, value: '{APP}:1.0.0'}}]"
    );
    repo.write(
        "app/kustomization.yaml",
        format!(
            "resources: [{}]\npatches:\n- target: {{name: w6.yaml}}\n  patch: |\n    - {}\n",
            names.join(", "),
            &test[1..test.len() - 1]
        ),
    );

    let ran = repo.json("update").exits(1);
    assert_eq!(ran.findings(), ["breaks-render app/w6.yaml:11"]);
    assert_eq!(ran.changes().iter().filter(|change| change.ends_with("verified")).count(), 8);
    assert!(
        repo.read("app/w6.yaml").contains("1.0.0") && repo.read("app/w5.yaml").contains("1.1.0")
    );
}

#[test]
fn a_new_name_hash_is_a_consequence_and_a_copy_is_an_effect() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write(
        "app/app.yaml",
        workload("app", &format!("{APP}:0"))
            + "          envFrom: [{configMapRef: {name: versions}}]\n",
    );
    repo.write(
        "app/kustomization.yaml",
        format!(
            "resources: [app.yaml]\nconfigMapGenerator:\n- name: versions\n  literals:\n  - TAG=1.0.0 {}\nreplacements:\n\
             - source: {{kind: ConfigMap, fieldPath: data.TAG}}\n  targets:\n  - select: {{kind: Deployment}}\n    \
             fieldPaths: [spec.template.spec.containers.0.image]\n    options: {{delimiter: ':', index: 1}}\n",
            marker("apps:app:tag")
        ),
    );
    let plan = repo.json("plan").exits(0).json();
    let effects: Vec<_> = plan["changes"][0]["effects"]
        .as_array()
        .unwrap()
        .iter()
        .map(|effect| format!("{} {}", effect["object"], effect["new"]))
        .collect();
    assert_eq!(
        effects,
        [r#""ConfigMap/versions" "1.1.0""#, r#""Deployment/app" "ghcr.io/acme/app:1.1.0""#]
    );
}

#[test]
fn a_variable_that_nothing_uses_is_shadowed_and_the_commit_says_so() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("app/app.yaml", workload("app", "nginx:1")).write(
        "cluster/app.yaml",
        format!(
            "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: app, namespace: flux-system}}\nspec:\n  path: ./app\n  \
             sourceRef: {{kind: GitRepository, name: flux-system}}\n  postBuild:\n    substitute:\n      tag: 1.0.0 {}\n",
            marker("apps:app:tag")
        ),
    );
    repo.commit("Set up");
    assert_eq!(repo.json("check").exits(1).findings(), ["shadowed-pin cluster/app.yaml:9"]);
    assert_eq!(
        repo.json("update --commit").exits(0).changes(),
        ["cluster/app.yaml:9 1.1.0 no-effect"]
    );
    assert!(
        repo.git(&["log", "-1", "--format=%B"])
            .contains("no effect on what is deployed:\n  cluster/app.yaml:9")
    );
}

#[test]
fn check_asks_the_chart_which_of_two_equal_values_it_reads() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let tag = format!("  tag: 1.0.0 {}\n", marker("apps:app:tag"));
    repo.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 0.1.0\n")
        .write("chart/values.yaml", format!("image:\n{tag}server:\n{tag}"))
        .write("chart/templates/app.yaml", workload("app", "'ghcr.io/acme/app:{{ .Values.server.tag }}'"))
        .write(
            "argocd/app.yaml",
            "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: app, namespace: argocd}\n\
             spec: {source: {repoURL: 'https://git.example.test/r', path: chart}}\n",
        );
    assert_eq!(repo.json("check").exits(1).findings(), ["shadowed-pin chart/values.yaml:2"]);
    assert_eq!(
        repo.json("plan").exits(0).changes(),
        ["chart/values.yaml:2 1.1.0 no-effect", "chart/values.yaml:4 1.1.0 verified"]
    );
}

fn stale<'a>(sandbox: &'a Sandbox, comment: &str) -> Repo<'a> {
    let repo = repository(sandbox);
    let entry = format!(
        "- name: {APP}\n  {comment}\n  newTag: 1.0.0 {}\n  digest: {}\n",
        marker("apps:app:tag"),
        digest("old")
    );
    repo.write("a,b/app.yaml", workload("app", APP))
        .write("a,b/kustomization.yaml", format!("resources: [app.yaml]\nimages:\n{entry}"));
    repo
}

#[test]
fn a_finding_is_silenced_by_a_comment_or_by_the_settings() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let repo = stale(&first, "# repin: ignore[stale-digest] moved by hand");
    assert_eq!(
        repo.repin("check").exits(0).stdout,
        "Checked 1 pin and 1 deployment: 1 silenced.\n"
    );

    let repo = stale(&second, "# repin: ignore[stale-digets]");
    let ran = repo.json("check").exits(1);
    assert_eq!(
        ran.findings(),
        ["stale-digest a,b/kustomization.yaml:5", "unused-ignore a,b/kustomization.yaml:4"]
    );
    repo.repin("check --exit-zero").exits(0);
    repo.write("repin.yaml", "ignore: [{path: 'a*', code: stale-digest}]").repin("check").exits(0);
}

#[test]
fn findings_come_as_text_sarif_and_annotations() {
    let sandbox = Sandbox::new();
    let repo = stale(&sandbox, "");
    let text = repo.repin("check").exits(1).stdout;
    assert!(
        text.starts_with("warning[stale-digest]: ")
            && text.contains("--> a,b/kustomization.yaml:5:11"),
        "{text}"
    );

    let sarif = repo.repin("check -o sarif").exits(1).json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!((&result["ruleId"], &result["level"]), (&"stale-digest".into(), &"warning".into()));
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "a%2Cb/kustomization.yaml"
    );

    let github = repo.repin("check -o github").exits(1).stdout;
    assert!(
        github.starts_with(
            "::warning file=a%2Cb/kustomization.yaml,line=5,col=11,title=stale-digest::"
        ),
        "{github}"
    );
    assert_eq!(github.lines().count(), 1);
    assert!(repo.repin("check -o out.json").exits(2).stderr.contains("> out.json"));
    assert!(repo.repin("plan -o sarif").exits(2).stderr.contains("no `-o sarif`"));
}

#[test]
fn of_a_secret_only_the_pin_is_shown() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("app/kustomization.yaml", "secretGenerator: [{name: v, files: [values.yaml]}]\n")
        .write(
            "app/values.yaml",
            format!("password: hunter2\ntag: 1.0.0 {}\n", marker("apps:app:tag")),
        );
    let plan = repo.json("plan").exits(0).json();
    let effect = &plan["changes"][0]["effects"][0];
    assert_eq!([&effect["object"], &effect["old"], &effect["new"]], ["Secret/v", "1.0.0", "1.1.0"]);
    for question in ["app/values.yaml:2", APP] {
        let story = repo.json(&format!("explain {question}")).exits(0).json().to_string();
        // `password` starts with these letters in base64.
        assert!(
            story.contains("Secret/v") && !story.contains("cGFzc3dv") && !story.contains("hunter2"),
            "{story}"
        );
    }
}

#[test]
fn a_marker_neither_arrives_as_another_tag_nor_escapes_an_override() {
    for (name, entry) in [(APP, format!("{APP}:1.1.0")), ("old.io/app", "old.io/app".into())] {
        let sandbox = Sandbox::new();
        let repo = repository(&sandbox);
        repo.write(
            "app/app.yaml",
            workload("app", &format!("{name}:1.0.0 {}", marker("apps:app"))),
        )
        .write(
            "app/kustomization.yaml",
            format!("resources: [app.yaml]\nimages: [{{name: '{entry}', newTag: 0.5.0}}]\n"),
        );
        let ran = repo.json("plan").exits(1);
        assert_eq!(ran.findings()[0], "breaks-render app/app.yaml:11");
        assert_eq!(ran.changes(), [""; 0]);
    }
}

#[test]
fn what_may_not_arrive_is_unverified_and_says_why() {
    let pin = format!("{APP}:1.0.0 {}", marker("apps:app"));
    let plugin = "resources: [app.yaml]\ntransformers: ['{apiVersion: x/v1, kind: Mirror, metadata: {name: a}}']";
    let strict = own_sync("flux-system", "cluster", "postBuild: {substitute: {a: b}}")
        + &own_sync(
            "app",
            "app",
            &format!(
                "images: [{{name: x, newName: '${{image}}'}}]\n  postBuild:\n    substitute:\n      image: {pin}"
            ),
        );
    let unknown = own_sync(
        "flux-system",
        "cluster",
        "postBuild: {substituteFrom: [{kind: Secret, name: s}]}",
    ) + &own_sync("app", "app/${zone}", "");
    let cases = [
        ("app/kustomization.yaml", plugin, &*pin, "the plugin Mirror"),
        ("app/kustomization.yaml", "resources: [gone.yaml]", &pin, "gone.yaml does not exist"),
        ("cluster/sync.yaml", &strict, "x", "`image` is not set"),
        ("cluster/sync.yaml", &unknown, &pin, "`zone`"),
    ];
    for (file, text, image, reason) in cases {
        let sandbox = Sandbox::new();
        let repo = repository(&sandbox);
        let plan = repo
            .write(file, text)
            .write("app/app.yaml", workload("app", image))
            .json("plan")
            .json();
        assert_eq!(plan["changes"][0]["proof"], "unverified", "{plan}");
        assert!(plan["changes"][0]["reason"].to_string().contains(reason), "{plan}");
    }
}

#[test]
fn a_pin_that_reaches_nothing_has_one_finding_with_the_cause() {
    let tag = format!("newTag: 1.0.0 {}", marker("apps:app:tag"));
    let entry = |name| format!("resources: [app.yaml]\nimages:\n- name: {name}\n  {tag}\n");
    let pinned = workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app")));
    let patched = "resources: [app.yaml]\npatches: [{path: patch.yaml}]\n".to_owned();
    let cases = [
        (
            entry("x"),
            workload("app", "x"),
            "shadowed-pin app/kustomization.yaml:4",
            "cluster/app.yaml:",
        ),
        (
            entry("z"),
            workload("app", "x"),
            "dead-override app/kustomization.yaml:3",
            "matches no image",
        ),
        (patched.clone(), pinned.clone(), "shadowed-pin app/app.yaml:11", "app/patch.yaml:11"),
        (patched, pinned + "]", "unreadable-file app/app.yaml:12", "not valid YAML"),
    ];
    for (kustomization, app, finding, cause) in cases {
        let sandbox = Sandbox::new();
        let repo = repository(&sandbox);
        repo.write("cluster/app.yaml", own_sync("app", "app", "images: [{name: x, newTag: old}]"))
            .write("app/kustomization.yaml", kustomization)
            .write("app/patch.yaml", workload("app", "x"))
            .write("app/app.yaml", app);
        let ran = repo.json("check").exits(1);
        assert_eq!(ran.findings(), [finding]);
        assert!(ran.stdout.contains(cause), "{}", ran.stdout);
    }
}

#[test]
fn images_lists_what_a_marker_puts_into_an_argument() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let pin = format!("{APP}:1.0.0 {}", marker("apps:app"));
    repo.write("app/kustomization.yaml", "resources: [app.yaml]\n").write(
        "app/app.yaml",
        workload("app", &format!("{pin}\n          args:\n          - --worker={pin}")),
    );
    let listed = repo.json("images").exits(0).json();
    let images = listed["images"].as_array().unwrap().iter();
    let lines: Vec<_> =
        images.map(|one| format!("{} {}", one["image"], one["origin"]["line"])).collect();
    assert_eq!(lines, [11, 13].map(|line| format!("\"{APP}:1.0.0\" {line}")));
}

#[test]
fn a_base_is_not_proven_by_the_change_that_overwrites_it() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let entry = format!("- name: {APP}\n  newTag: 1.0.0 {}\n", marker("apps:app:tag"));
    repo.write("app/app.yaml", workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app"))))
        .write("app/kustomization.yaml", format!("resources: [app.yaml]\nimages:\n{entry}"));
    assert_eq!(
        repo.json("plan").exits(0).changes(),
        [
            &format!("app/app.yaml:11 {APP}:1.1.0 no-effect"),
            "app/kustomization.yaml:4 1.1.0 verified"
        ]
    );
}

#[test]
fn manifests_and_patches_are_searched_under_any_name() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let patch =
        format!("- op: add\n  path: /spec/tag\n  value: 1.0.0 {}\n", marker("apps:app:tag"));
    repo.write(
        "app/kustomization.yaml",
        "resources: [app.tpl]\npatches: [{path: tag.patch, target: {name: app}}]\n",
    )
    .write("app/app.tpl", workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app"))))
    .write("app/tag.patch", &patch)
    .write("policy.yaml", policy("app", APP, "").replace("semver: {range: ''}", "numerical: {}"))
    .tags(APP, &["1.10"]);
    let changes = repo.json("update").exits(0).changes();
    assert_eq!(
        changes,
        [format!("app/app.tpl:11 {APP}:1.10 verified"), "app/tag.patch:3 1.10 verified".into()]
    );
    assert_eq!(repo.read("app/tag.patch"), patch.replace("1.0.0", "\"1.10\""));
}

#[test]
fn a_new_tag_may_not_escape_the_entry_that_names_a_mirror() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let entry = format!("{{name: '{APP}:1.0.0', newName: mirror.example.com/app}}");
    repo.write("app/kustomization.yaml", format!("resources: [app.yaml]\nimages: [{entry}]\n"))
        .write("app/app.yaml", workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app"))))
        .write("policy.yaml", policy("app", APP, "1.x"))
        .tags(APP, &["1.0.0", "1.1.0"]);
    assert_eq!(repo.json("plan").exits(1).findings(), ["breaks-render app/app.yaml:11"]);
}

#[test]
fn a_marked_name_that_finds_an_image_is_not_shadowed() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let entry = format!("- name: {APP} {}\n  newTag: 1.0.0\n", marker("apps:app:name"));
    repo.write("app/kustomization.yaml", format!("resources: [app.yaml]\nimages:\n{entry}"))
        .write("app/app.yaml", workload("app", APP))
        .write("policy.yaml", policy("app", APP, "1.x"));
    assert_eq!(repo.repin("check -o json").exits(0).findings(), [""; 0]);
}
