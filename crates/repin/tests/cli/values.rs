//! The shapes that an image takes in a chart's values.

use repin_testkit::git::{Repo, Sandbox};

use crate::fleets::own_sync;
use crate::rules::{application, chart};
use crate::support::{Repin, digest, marker, policy, text, workload};

const APP: &str = "ghcr.io/acme/app";
const RULE: &str = "images: [{image: ghcr.io/acme/app, semver: 1.x}]\n";

/// A chart with this template and these values, which the Applications `a` and `b` share.
fn shared<'a>(sandbox: &'a Sandbox, template: &str, values: &str) -> Repo<'a> {
    let repo = chart(sandbox, "");
    let both = application("a", "chart", "", &[]) + &application("b", "chart", "", &[]);
    repo.write("chart/templates/app.yaml", template)
        .write("chart/Chart.yaml", "apiVersion: v2\nname: a\nversion: 0.1.0\nappVersion: 1.0.0\n")
        .write("chart/values.yaml", values)
        .write("argocd/all.yaml", both);
    repo
}

/// A HelmRelease of a chart that is not at hand, with these fields in its spec.
fn remote<'a>(sandbox: &'a Sandbox, spec: &str) -> Repo<'a> {
    let repo = sandbox.init("repo");
    let release = format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: app}}\n\
         spec: {{chart: {{spec: {{chart: app, sourceRef: {{kind: HelmRepository, name: a}}}}}}, {spec}}}\n"
    );
    repo.write("cluster/sync.yaml", own_sync("flux-system", "cluster", ""))
        .write("cluster/app.yaml", release)
        .write("repin.yaml", RULE)
        .tags(APP, &["1.0.0", "1.1.0"]);
    repo
}

fn images(repo: &Repo, within: &str) -> Vec<String> {
    let listed = repo.repin(&format!("images --in {within} -o json")).exits(0).json();
    listed["images"].as_array().unwrap().iter().map(|one| text(&one["image"]).into()).collect()
}

#[test]
fn the_parts_of_an_image_are_read_in_each_usual_shape() {
    let hex = |tag| digest(tag).replace("sha256:", "");
    for spec in [
        "values: {global: {imageRegistry: ghcr.io}, image: {repository: acme/app, tag: TAG}}",
        "values: {image: {repository: ghcr.io/acme, name: app, tag: TAG}}",
        "values: {image: {repo: ghcr.io/acme/app, version: TAG}}",
        "values: {operator: {repository: ghcr.io/acme, image: app, version: TAG}}",
        "values: {image: {repository: ghcr.io/acme/app, tag: TAG, sha: 'SHA'}}",
        "values: {image: {repository: ghcr.io/acme/app, tag: old}}, \
         postRenderers: [{kustomize: {images: [{name: ghcr.io/acme/app, newTag: TAG}]}}]",
    ] {
        let at = |tag| spec.replace("TAG", tag).replace("SHA", &hex(tag));
        let sandbox = Sandbox::new();
        let repo = remote(&sandbox, &at("1.0.0"));
        assert_eq!(repo.json("update").exits(0).findings(), [""; 0], "{spec}");
        assert!(repo.read("cluster/app.yaml").contains(&at("1.1.0")), "{spec}");
    }
}

#[test]
fn an_override_is_found_for_each_usual_template() {
    let twice = "api: {image: {repository: ghcr.io/acme/app, tag: 1.0.0}}\n\
                 jobs: {image: {repository: ghcr.io/acme/app, tag: 1.0.0}}\n";
    let each = format!(
        "{{{{- range $key, $it := .Values }}}}\n{}{{{{- end }}}}\n",
        workload("x{{ len $key }}", "{{ $it.image.repository }}:{{ $it.image.tag }}")
    );
    let one = |tag| workload("app", &format!("{APP}:{tag}"));
    for (template, values, count) in [
        (one("{{ .Values.imageTag | default .Chart.AppVersion }}"), "imageTag: ''\n", 1),
        (one("{{ .Values.version }}.0"), "version: '1.0'\n", 1),
        (each, twice, 2),
    ] {
        let sandbox = Sandbox::new();
        let repo = shared(&sandbox, &template, values);
        repo.json(&format!("set {APP}:1.1.0 --in a")).exits(0);
        assert_eq!(images(&repo, "a"), vec![format!("{APP}:1.1.0"); count], "{template}");
        assert_eq!(images(&repo, "b"), vec![format!("{APP}:1.0.0"); count], "{template}");
    }
}

#[test]
fn an_override_that_would_do_more_than_move_its_image_is_not_written() {
    let sidecars = workload("app", "other:1") + "{{- toYaml .Values.sidecars | nindent 8 }}\n";
    let job = workload("app", &format!("{APP}:{{{{ .Values.tag }}}}"))
        + &workload("job-{{ .Values.tag }}", "other:{{ .Values.tag }}");
    for (template, values, why) in [
        (sidecars, format!("sidecars: [{{name: a, image: '{APP}:1.0.0'}}]"), "a whole list"),
        (job, "tag: 1.0.0".into(), "also move other:1.0.0"),
    ] {
        let sandbox = Sandbox::new();
        let ran =
            shared(&sandbox, &template, &values).json(&format!("set {APP}:1.1.0 --in a")).exits(1);
        assert_eq!(ran.changes(), [""; 0]);
        assert!(ran.stdout.contains(why), "{}", ran.stdout);
    }
}

#[test]
fn of_values_with_one_text_the_one_that_the_template_uses_is_the_origin() {
    let values = format!("image:\n  repository: {APP}\n  tag: 1.0.0\nserver:\n  tag: 1.0.0\n");
    for (front, tag, origin) in [
        ("", ".Values.server.tag", "chart/values.yaml:5"),
        ("", ".Chart.AppVersion", "chart/Chart.yaml:4"),
        (
            "{{ $it := .Values.image }}\n",
            "$it.tag | default .Chart.AppVersion",
            "chart/values.yaml:3",
        ),
    ] {
        let sandbox = Sandbox::new();
        let image = format!("{{{{ .Values.image.repository }}}}:{{{{ {tag} }}}}");
        let repo = shared(&sandbox, &(front.to_owned() + &workload("app", &image)), &values);
        let changes = repo.write("repin.yaml", RULE).json("plan").exits(0).changes();
        assert_eq!(changes, [format!("{origin} 1.1.0 verified")]);
    }
}

#[test]
fn a_tag_that_its_digest_hides_still_counts() {
    let sandbox = Sandbox::new();
    let template = workload("app", &format!("{APP}@{{{{ .Values.image.digest }}}}"));
    let values = |[tag, own]: [String; 2]| {
        format!("image:\n  tag: 1.5.0 {tag}\n  digest: {} {own}\n", digest("1.5.0"))
    };
    let repo = shared(&sandbox, &template, &values(Default::default()));
    let ran = repo.write("repin.yaml", RULE).json("plan").exits(0);
    assert_eq!(
        (ran.changes().len(), ran.findings()),
        (0, vec!["would-downgrade chart/values.yaml:3".into()])
    );

    repo.write("chart/values.yaml", values(["apps:app:tag", "apps:app:digest"].map(marker)))
        .write("policy.yaml", policy("app", APP, "1.x"))
        .write("repin.yaml", "");
    assert_eq!(repo.repin("check -o json").exits(0).findings(), [""; 0]);
}

#[test]
fn a_generators_file_that_is_also_the_values_file_is_edited_in_place() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let url = "repoURL: 'https://git.example.com/acme/repo.git'";
    let set = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: all}}\nspec:\n  \
         generators: [{{git: {{{url}, revision: HEAD, files: [{{path: 'envs/*.json'}}]}}}}]\n  template:\n    \
         metadata: {{name: '{{{{env}}}}'}}\n    \
         spec: {{source: {{{url}, path: chart, helm: {{valueFiles: ['/envs/{{{{env}}}}.json']}}}}}}\n"
    );
    for env in ["a", "b"] {
        repo.write(
            &format!("envs/{env}.json"),
            format!(r#"{{"env": "{env}", "image": {{"tag": "1.0.0"}}}}"#),
        );
    }
    let rule = RULE.replace("semver", "in: [a], semver");
    repo.write("argocd/all.yaml", set).write("repin.yaml", rule).commit("Set up");
    assert_eq!(repo.json("update --commit").exits(0).changes(), ["envs/a.json:1 1.1.0 verified"]);
    repo.git(&["revert", "--no-edit", "HEAD"]);
    assert_eq!(repo.json("plan").exits(0).findings(), ["held envs/a.json:1"]);
}

#[test]
fn two_aliases_of_one_image_each_follow_their_own_settings() {
    let list = format!("image-list: 'old={APP}:1.x, new={APP}:2.x'");
    let entry = |name, tag| format!("{{name: {name}, newName: {APP}, newTag: {tag}}}");
    for (folder, setting) in [("plain", "kustomize.image-name"), ("chart", "helm.image-tag")] {
        let sandbox = Sandbox::new();
        let one = |name| workload(name, &format!("{APP}:{{{{ .Values.{name} }}}}"));
        let repo = shared(&sandbox, &(one("new") + &one("old")), "old: 1.0.0\nnew: 2.0.0\n");
        let [old, new] = ["old", "new"].map(|name| format!("{name}.{setting}: {name}"));
        repo.write("argocd/all.yaml", application("a", folder, "", &[&list, &old, &new]))
            .write("plain/all.yaml", workload("new", "new") + &workload("old", "old"))
            .write(
                "plain/kustomization.yaml",
                format!(
                    "resources: [all.yaml]\nimages: [{}, {}]\n",
                    entry("old", "1.0.0"),
                    entry("new", "2.0.0")
                ),
            )
            .tags(APP, &["2.0.0", "2.1.0"]);
        assert_eq!(repo.json("update").exits(0).findings(), [""; 0], "{folder}");
        assert_eq!(images(&repo, "a"), ["2.1.0", "1.1.0"].map(|tag| format!("{APP}:{tag}")));
    }
}

#[test]
fn one_override_that_fails_takes_no_other_with_it() {
    let sandbox = Sandbox::new();
    let repo =
        remote(&sandbox, &format!("values: {{image: {{repository: {APP}, tag: '${{v}}'}}}}"));
    let variables = "postBuild: {substitute: {v: '1.9'}}";
    repo.write(
        "app/all.yaml",
        repo.read("cluster/app.yaml") + &workload("app", &format!("{APP}:${{v}}")),
    )
    .write("app/kustomization.yaml", "resources: [all.yaml]\n")
    .write("cluster/app.yaml", own_sync("a", "app", variables));
    repo.json(&format!("set {APP}:1.10 --in a")).exits(0);
    assert_eq!(images(&repo, "a"), vec![format!("{APP}:1.10"); 2]);
}

#[test]
fn helm_itself_tells_values_of_one_text_apart() {
    let one = |name, key| workload(name, &format!("{APP}:{{{{ .Values.{key}.tag }}}}"));
    let fallback = workload("c", &format!("{APP}:{{{{ $it | default .Chart.AppVersion }}}}"));
    let template = one("a", "second") + &one("b", "first") + "{{ $it := \"\" }}\n" + &fallback;
    let sandbox = Sandbox::new();
    let repo = shared(&sandbox, &template, "first: {tag: 1.0.0}\nsecond: {tag: 1.0.0}\n");
    let listed = repo.repin("images --in a -o json").exits(0).json();
    let origin = |at: usize| &listed["images"][at]["origin"];
    let origins =
        [0, 1, 2].map(|at| format!("{}:{}", text(&origin(at)["file"]), origin(at)["line"]));
    assert_eq!(origins, ["chart/values.yaml:2", "chart/values.yaml:1", "chart/Chart.yaml:4"]);
}

#[test]
fn a_tag_that_the_template_adds_to_is_edited_in_place() {
    let sandbox = Sandbox::new();
    let template = workload("app", &format!("{APP}:v{{{{ .Values.tag }}}}-alpine"));
    let repo = shared(&sandbox, &template, "tag: 1.0.0\n");
    repo.write("repin.yaml", "images: [{image: '*', follow: minor}]").tags(APP, &["v1.1.0-alpine"]);
    assert_eq!(repo.json("plan").exits(0).changes(), ["chart/values.yaml:1 1.1.0 verified"]);
}

#[test]
fn markers_in_the_values_of_a_chart_that_is_not_at_hand() {
    let image = |more: &str| {
        format!(
            "values: {{image: {{repository: {APP}, tag: 1.0.0, {}\n  {more}}}}}",
            marker("apps:app:tag")
        )
    };
    let hex = |tag| digest(tag).replace("sha256:", "");
    let sandbox = Sandbox::new();
    let repo = remote(
        &sandbox,
        &image(&format!("sha: '{}' {}\n  ", hex("1.0.0"), marker("apps:app:digest"))),
    );
    repo.write("repin.yaml", "")
        .write("policy.yaml", policy("app", APP, "1.x"))
        .json("update")
        .exits(0);
    assert!(repo.read("cluster/app.yaml").contains(&format!("sha: '{}'", hex("1.1.0"))));

    let sandbox = Sandbox::new();
    let renderer =
        format!(", postRenderers: [{{kustomize: {{images: [{{name: {APP}, newTag: old}}]}}}}]");
    let repo = remote(&sandbox, &(image("") + &renderer));
    repo.write("repin.yaml", "").write("policy.yaml", policy("app", APP, "1.x"));
    assert_eq!(repo.json("plan").exits(0).changes(), ["cluster/app.yaml:4 1.1.0 no-effect"]);
    assert_eq!(
        repo.repin("check -o json").exits(1).findings(),
        ["shadowed-pin cluster/app.yaml:4"]
    );
}

#[test]
fn an_edit_within_a_flux_chart_says_when_it_is_deployed() {
    for (strategy, waits) in [("ChartVersion", true), ("Revision", false)] {
        let sandbox = Sandbox::new();
        let repo = chart(&sandbox, "");
        let release = format!(
            "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: a, namespace: flux-system}}\n\
             spec: {{chart: {{spec: {{chart: ./chart, reconcileStrategy: {strategy}, \
             sourceRef: {{kind: GitRepository, name: flux-system}}}}}}}}\n"
        );
        repo.write("cluster/all.yaml", release + &own_sync("flux-system", "cluster", ""));
        let plan = repo.write("repin.yaml", RULE).json("plan").exits(0);
        assert_eq!(plan.changes(), ["chart/values.yaml:2 1.1.0 verified"]);
        assert_eq!(plan.stdout.contains("only with a new chart `version`"), waits);
    }
}
