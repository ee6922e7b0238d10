//! Where repin writes when a chart stands between a value and its image.

use repin_testkit::git::{Repo, Sandbox, run};

use crate::rules::{application, chart};
use crate::support::{Repin, digest, marker, policy, workload};

const APP: &str = "ghcr.io/acme/app";
const RULE: &str = "images: [{image: ghcr.io/acme/app, semver: 1.x}]\n";
const REMOTE: &str = "repoURL: https://charts.example.com, chart: app, targetRevision: 1.0.0";

/// The images that the real Helm makes of `chart`, without their registry.
fn templated(repo: &Repo, arguments: &[&str]) -> Vec<String> {
    let printed = run(repo.command("helm").args(["template", "chart"]).args(arguments));
    printed
        .lines()
        .filter_map(|line| Some(line.split_once("image: ghcr.io/acme/")?.1.into()))
        .collect()
}

/// The chart with this image in its template, and the Application `dev` with these values.
fn with_values<'a>(sandbox: &'a Sandbox, image: &str, values: &str) -> Repo<'a> {
    let repo = chart(sandbox, "");
    repo.write("chart/templates/app.yaml", workload("app", &format!("{APP}{image}")))
        .write("chart/dev.yaml", values)
        .write(
            "argocd/dev.yaml",
            application("dev", "chart", "helm: {valueFiles: [dev.yaml]}", &[]),
        );
    repo
}

fn for_each_cluster(settings: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: all}}\nspec:\n  \
         generators: [{{clusters: {{}}}}]\n  template:\n    \
         metadata: {{name: '{{{{name}}}}', annotations: {{{settings}}}}}\n    \
         spec: {{source: {{repoURL: 'https://git.example.com/acme/repo.git', path: chart}}}}\n"
    )
}

#[test]
fn an_application_that_cannot_be_rendered_still_shares_its_chart() {
    let others = [
        for_each_cluster(""),
        application("prod", "chart", "helm: {valueFiles: [missing.yaml]}", &[]),
        application("prod", "chart", "helm: {valueFiles: ['https://example.com/a.yaml']}", &[]),
        application("prod", "chart", "plugin: {name: secrets}", &[]),
    ];
    for other in others {
        let sandbox = Sandbox::new();
        let repo = with_values(&sandbox, ":{{ .Values.image.tag }}", "replicas: 1\n");
        repo.write("argocd/other.yaml", &other).commit("Start");
        repo.json(&format!("set {APP}:1.1.0 --in dev")).exits(0);
        assert_eq!(templated(&repo, &["-f", "chart/dev.yaml"]), ["app:1.1.0"], "{other}");
        assert_eq!(templated(&repo, &[]), ["app:1.0.0"], "{other}");

        repo.git(&["checkout", "."]);
        repo.write("repin.yaml", RULE);
        let everywhere = repo.json("plan").exits(0);
        assert_eq!(everywhere.changes(), ["chart/values.yaml:2 1.1.0 verified"], "{other}");
    }
}

#[test]
fn settings_for_applications_that_are_not_known_are_named() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let list = format!("argocd-image-updater.argoproj.io/image-list: {APP}");
    repo.write("argocd/all.yaml", for_each_cluster(&list));
    assert_eq!(repo.json("plan").exits(0).findings(), ["passed-over argocd/all.yaml:7"]);
}

#[test]
fn a_kustomizations_chart_is_edited_in_its_values() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let entry = "helmGlobals: {chartHome: .}\nhelmCharts:\n- name: chart\n  valuesInline:\n    \
                 image: {tag: 1.0.0}\n";
    repo.write("kustomization.yaml", entry).write("repin.yaml", RULE);
    repo.json("update").exits(0);
    assert_eq!(repo.read("kustomization.yaml"), entry.replace("1.0.0", "1.1.0"));
}

#[test]
fn a_chart_of_applications_is_edited_in_its_values() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let tag = "helm: {parameters: [{name: image.tag, value: '{{ .Values.prod.tag }}'}]}";
    repo.write("root/Chart.yaml", "apiVersion: v2\nname: root\nversion: 0.1.0\n")
        .write("root/values.yaml", "prod:\n  tag: 0.9.0\n")
        .write("root/templates/prod.yaml", application("prod", "chart", tag, &[]))
        .write("argocd/root.yaml", application("root", "root", "", &[]));
    let set = repo.json(&format!("set {APP}:1.1.0 --in prod")).exits(0);
    assert_eq!(set.changes(), ["root/values.yaml:2 1.1.0 verified"]);
}

#[test]
fn an_application_that_follows_another_branch_is_edited_where_it_stands() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let source =
        "targetRevision: develop\n    helm: {parameters: [{name: image.tag, value: 0.9.0}]}";
    let dev = application("dev", "chart", source, &[&format!("image-list: 'app={APP}:1.x'")]);
    repo.write("argocd/dev.yaml", &dev)
        .write("argocd/prod.yaml", application("prod", "chart", "targetRevision: main", &[]));
    assert_eq!(repo.json("update").exits(0).findings(), [""; 0]);
    assert_eq!(repo.read("argocd/dev.yaml"), dev.replace("0.9.0", "1.1.0"));
}

#[test]
fn image_updaters_named_value_is_the_only_one_that_moves() {
    let sandbox = Sandbox::new();
    let repo = with_values(&sandbox, ":{{ .Values.image.tag }}", "canary: {tag: 0.9.0}\n");
    let settings = [&format!("image-list: 'app={APP}:1.x'"), "app.helm.image-tag: image.tag"];
    let canary = workload("canary", &format!("{APP}:{{{{ .Values.canary.tag }}}}"));
    repo.write("chart/templates/canary.yaml", canary).write(
        "argocd/dev.yaml",
        application("dev", "chart", "helm: {valueFiles: [dev.yaml]}", &settings),
    );
    let ran = repo.json("update").exits(0);
    assert_eq!(ran.findings(), ["passed-over chart/dev.yaml:1"]);
    assert_eq!(ran.changes().len(), 1);
    assert!(!repo.read("argocd/dev.yaml").contains("canary"));
}

#[test]
fn image_updaters_paths_tell_the_tag_of_a_chart_that_is_not_at_hand() {
    let whole = format!("{{server: {{ref: '{APP}:1.0.0'}}}}");
    for (setting, values) in [
        ("update-strategy: semver", "{image: {tag: 1.0.0}}"),
        ("helm.image-spec: server.ref", &whole),
    ] {
        let sandbox = Sandbox::new();
        let repo = chart(&sandbox, "");
        let settings = [format!("image-list: 'app={APP}:1.x'"), format!("app.{setting}")];
        let local = application("dev", "chart", "", &settings.each_ref().map(String::as_str));
        let (head, _) = local.split_once("source:").unwrap();
        let dev = format!("{head}source: {{{REMOTE}, helm: {{valuesObject: {values}}}}}\n");
        repo.write("argocd/dev.yaml", &dev).json("update").exits(0);
        assert_eq!(
            repo.read("argocd/dev.yaml"),
            dev.replace(values, &values.replace("1.0.0", "1.1.0"))
        );
        repo.json(&format!("set {APP}:1.0.0 --in dev")).exits(0);
        assert_eq!(repo.read("argocd/dev.yaml"), dev);
    }
}

#[test]
fn set_finds_the_value_behind_what_a_chart_makes_of_it() {
    let by_digest = "{{ with .Values.image }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag }}{{ end }}{{ end }}";
    let pinned = format!("image:\n  tag: 1.0.0\n  digest: {}\n", digest("1.0.0"));
    for (image, values, tag, wanted) in [
        (":{{ .Values.image.tag }}", "image: {tag: 20240101}", "20240202", ":20240202".into()),
        (":{{ .Values.image.tag }}-slim", "replicas: 1", "1.1.0-slim", ":1.1.0-slim".into()),
        (by_digest, &pinned, "1.1.0", format!("@{}", digest("1.1.0"))),
    ] {
        let sandbox = Sandbox::new();
        let repo = with_values(&sandbox, image, values);
        let set = || repo.json(&format!("set {APP}:{tag} --in dev")).exits(0);
        set();
        assert_eq!(templated(&repo, &["-f", "chart/dev.yaml"]), [format!("app{wanted}")]);
        assert_eq!(set().changes(), [""; 0]);
    }
}

#[test]
fn a_tag_that_has_what_the_chart_adds_is_not_written() {
    let sandbox = Sandbox::new();
    let values = format!("image:\n  tag: 1.0.0 {}\n", marker("apps:app:tag"));
    let repo = with_values(&sandbox, ":v{{ .Values.image.tag }}", &values);
    repo.write("policy.yaml", policy("app", APP, "1.x")).tags(APP, &["v1.2.0"]);
    assert_eq!(repo.json("update").exits(1).findings(), ["breaks-render chart/dev.yaml:2"]);
    assert_eq!(repo.read("chart/dev.yaml"), values);
}

#[test]
fn check_names_a_marked_tag_that_helm_reads_as_a_number() {
    let sandbox = Sandbox::new();
    let values = |tag| format!("image:\n  tag: {tag} {}\n", marker("apps:app:tag"));
    let repo = with_values(&sandbox, ":{{ .Values.image.tag }}", &values("1.10"));
    repo.write("policy.yaml", policy("app", APP, "1.x"));
    assert_eq!(repo.json("check --fix").exits(0).findings(), [""; 0]);
    assert_eq!(repo.read("chart/dev.yaml"), values("\"1.10\""));
    repo.write("chart/dev.yaml", values("1.10"));
    assert_eq!(templated(&repo, &["-f", "chart/dev.yaml"]), ["app:1.1"]);
    assert_eq!(repo.json("check").exits(1).findings(), ["breaks-render chart/dev.yaml:2"]);
}

#[test]
fn a_marker_that_would_spoil_the_image_is_not_written() {
    let whole = format!("ref: main-abc {}\n", marker("apps:app"));
    let name = format!("repository: acme/app {}\n", marker("apps:app:name"));
    for (image, values) in [
        (format!("{APP}:{{{{ .Values.ref }}}}"), whole),
        ("ghcr.io/{{ .Values.repository }}:1.0.0".into(), name),
    ] {
        let sandbox = Sandbox::new();
        let repo = with_values(&sandbox, "", &values);
        repo.write("chart/templates/app.yaml", workload("app", &image))
            .write("policy.yaml", policy("app", APP, "1.x"));
        let ran = repo.json("plan").exits(1);
        assert_eq!(
            (ran.changes().len(), ran.findings()),
            (0, vec!["breaks-render chart/dev.yaml:1".into()])
        );
    }
}

#[test]
fn a_tag_from_the_app_version_is_not_taken_for_another_value_of_that_text() {
    let sandbox = Sandbox::new();
    let mistyped = format!("imag:\n  tag: 1.0.0 {}\n", marker("apps:app:tag"));
    let repo =
        with_values(&sandbox, ":{{ .Values.image.tag | default .Chart.AppVersion }}", &mistyped);
    let web = workload("web", "{{ .Values.web.repository }}:{{ .Values.web.tag }}");
    repo.write("chart/templates/app.yaml", repo.read("chart/templates/app.yaml") + &web)
        .write("chart/Chart.yaml", "apiVersion: v2\nname: a\nversion: 0.1.0\nappVersion: 1.0.0\n")
        .write("chart/values.yaml", "image: {}\nweb: {repository: ghcr.io/acme/web, tag: 1.0.0}\n")
        .write("policy.yaml", policy("app", APP, "1.x"));
    let images = repo.repin("images -o json").exits(0).json()["images"].clone();
    assert_eq!(
        [0, 1].map(|at| &images[at]["origin"]["file"]),
        ["chart/Chart.yaml", "chart/values.yaml"]
    );
    assert_eq!(repo.repin("check -o json").exits(1).findings(), ["shadowed-pin chart/dev.yaml:2"]);
}

#[test]
fn a_write_back_target_that_is_passed_over_is_named() {
    let list = format!("image-list: {APP}");
    let marked = format!(
        "helm:\n      parameters:\n      - name: other\n        value: 1.1.0 {}",
        marker("apps:other:tag")
    );
    for (source, target) in
        [("", "write-back-target: helmvalues:unread.yaml"), (&marked, "ignore-tags: a")]
    {
        let sandbox = Sandbox::new();
        let repo = chart(&sandbox, "");
        repo.write(
            "argocd/a.yaml",
            application("a", "chart", source, &[&list, "write-back-method: git", target]),
        )
        .write("policy.yaml", policy("other", "ghcr.io/acme/other", "1.x"))
        .tags("ghcr.io/acme/other", &["1.1.0"]);
        let ran = repo.json("plan").exits(0);
        let place = ran.changes()[0].trim_suffix(" 1.1.0 verified").to_owned();
        assert!(place.starts_with("argocd/a.yaml:"), "{place}");
        assert_eq!(ran.findings(), [format!("passed-over {place}")]);
    }
}
