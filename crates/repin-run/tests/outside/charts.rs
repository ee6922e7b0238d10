//! Each tool's order of values, subcharts, and what counts as a failure.

use std::fs;
use std::process::Command;

use repin_fleet::Fleet;
use repin_run::outside::Reach;
use repin_source::{File, Text, TreePath};

use super::{CHART, application, assert_has, images, named, pod, render, uncached};

/// A chart whose image has the value `tag`; `more` adds files or replaces them.
fn charted(helm: &str, more: &[(&str, &str)]) -> Fleet {
    let (template, application) = (
        pod("web", "web:{{ .Values.tag }}"),
        application(&format!("path: chart, helm: {{{helm}}}")),
    );
    let files = [
        ("chart/Chart.yaml", CHART),
        ("chart/values.yaml", "tag: default"),
        ("chart/a.yaml", "tag: a"),
        ("chart/b.yaml", "tag: b"),
        ("chart/templates/pod.yaml", &template),
        ("argocd/app.yaml", &application),
    ];
    render(uncached(), &[&files, more].concat())
}

fn why_no_manifests(fleet: &Fleet) -> String {
    let render = &named(fleet, "shop").render;
    assert_eq!(render.failure, None);
    render.releases[0].manifests.as_ref().unwrap_err().to_string()
}

#[test]
fn values_are_ranked_as_argo_cd_ranks_them() {
    let cases = [
        ("", "default chart/values.yaml:1"),
        ("valueFiles: [b.yaml, a.yaml, b.yaml]", "a chart/a.yaml:1"),
        (
            "valueFiles: [/chart/b.yaml, '[ab].yaml', none.yaml], ignoreMissingValueFiles: true",
            "a chart/a.yaml:1",
        ),
        ("valueFiles: [a.yaml], values: 'tag: inline'", "inline argocd/app.yaml:6"),
        (
            "valueFiles: [a.yaml], values: 'tag: inline', valuesObject: {other: 1}",
            "a chart/a.yaml:1",
        ),
        ("valuesObject: {tag: object}, parameters: [{name: tag, value: $ARGOCD_APP_NAME}]", "shop"),
        (
            "parameters: [{name: tag, value: s, forceString: true}, {name: tag, value: p}]",
            "s argocd/app.yaml:6",
        ),
        (
            "parameters: [{name: tag, value: s, forceString: true}], fileParameters: [{name: tag, path: tag.txt}]",
            "file chart/tag.txt:1",
        ),
        ("valuesObject: {tag: 1.10}", "1.1 argocd/app.yaml:6"),
        ("valuesObject: {tag: 1234567}", "1.234567e+06 argocd/app.yaml:6"),
        ("parameters: [{name: tag, value: '1234567'}]", "1234567 argocd/app.yaml:6"),
    ];
    for (helm, runs) in cases {
        assert_eq!(
            images(&charted(helm, &[("chart/tag.txt", "file")]), "shop"),
            [format!("web:{runs}")],
            "{helm}"
        );
    }
}

#[test]
fn parameters_mean_what_they_mean_on_helms_command_line() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: all}\ndata: {all: {{ printf \"%#v\" .Values.AsMap | quote }}}\n";
    let values = "list: [{a: 1}, {a: 2}]\ngone: x\nmap: {kept: yes}\n";
    let parameters = [
        ("list[1].b", "007"),
        ("new[2][1]", "-12"),
        (r"map.a\.b", "TRUE"),
        ("gone", "null"),
        ("many", "{1,b,0}"),
        ("comma", "a,b=c"),
        ("empty", ""),
    ];
    let listed =
        parameters.map(|(name, value)| format!("{{name: '{name}', value: '{value}'}}")).join(", ");
    let files = [
        ("chart/Chart.yaml", CHART),
        ("chart/values.yaml", "gone: y"),
        ("chart/a.yaml", values),
        ("chart/templates/pod.yaml", template),
    ];
    let fleet = charted(&format!("valueFiles: [a.yaml], parameters: [{listed}]"), &files);

    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("chart/templates")).unwrap();
    files.iter().for_each(|(path, text)| fs::write(folder.path().join(path), text).unwrap());
    let flags =
        parameters.map(|(name, value)| format!("--set={name}={}", value.replace("a,b", r"a\,b")));
    let mut helm = Command::new("helm");
    let printed = helm
        .current_dir(&folder)
        .args(["template", "chart", "-f", "chart/a.yaml"])
        .args(flags)
        .output()
        .unwrap()
        .stdout;
    let real = repin_yaml::parse_one(&Text::of(&File::detached("helm", printed))).unwrap();
    assert_has(real.str_at(&["data", "all"]).unwrap(), "a,b=c");
    assert_eq!(
        named(&fleet, "shop").render.applied().next().unwrap().node.get("data"),
        real.get("data")
    );
}

#[test]
fn an_override_file_hides_parameters_and_remembers_them() {
    let file = (
        "chart/.argocd-source-shop.yaml",
        "helm:\n  parameters:\n  - {name: tag, value: git, forcestring: true}",
    );
    let fleet = charted("parameters: [{name: tag, value: app}, {name: other, value: x}]", &[file]);
    assert_eq!(images(&fleet, "shop"), ["web:git chart/.argocd-source-shop.yaml:3"]);
    let values = &named(&fleet, "shop").render.releases[0].values;
    assert_eq!(values.get("other"), None);
    assert!(values.text_at(&["tag"]).unwrap().history().any(|text| text == "app"));
}

#[test]
fn another_environments_values_are_read_only_if_a_template_may() {
    let reads = |fleet: Fleet| {
        named(&fleet, "shop").render.reads.has_file(&TreePath::new("chart/b.yaml").unwrap())
    };
    assert!(!reads(charted("valueFiles: [a.yaml]", &[])));
    let template = pod("web", "web:{{ (.Files.Get `b.yaml` | fromYaml).tag }}");
    let fleet = charted("", &[("chart/templates/pod.yaml", &template)]);
    assert_eq!(images(&fleet, "shop"), ["web:b"]);
    assert!(reads(fleet));
}

#[test]
fn what_the_chart_itself_fixes_has_its_origin_there() {
    let template = pod("a", "busybox:default") + &pod("b", "web:{{ .Chart.AppVersion }}");
    let test =
        pod("test", "curl:1").replace("  name:", "  annotations: {helm.sh/hook: test}\n  name:");
    let fleet = charted(
        "",
        &[("chart/templates/pod.yaml", &template), ("chart/templates/test.yaml", &test)],
    );
    assert_eq!(
        images(&fleet, "shop"),
        ["busybox:default chart/templates/pod.yaml:8", "web:7.0 chart/Chart.yaml:4"]
    );
}

#[test]
fn missing_subcharts_leave_the_rest_of_a_chart_standing() {
    let chart = format!(
        "{CHART}dependencies:\n- {{name: db, version: 1.x, repository: 'https://charts.example.com'}}\n\
         - {{name: app, alias: side, version: 0.1.0, repository: 'file://../side'}}\n"
    );
    let side = pod("side", "side:{{ .Values.tag }}");
    let files = [
        ("chart/Chart.yaml", &chart.replacen("name: app", "name: outer", 1)[..]),
        ("chart/templates/needy.yaml", "{{ include \"db.url\" . }}"),
        ("side/Chart.yaml", CHART),
        ("side/values.yaml", "tag: s1"),
        ("side/templates/pod.yaml", &side),
    ];
    let fleet = charted("", &files);
    assert_eq!(
        images(&fleet, "shop"),
        ["side:s1 side/values.yaml:1", "web:default chart/values.yaml:1"]
    );
    let [subchart, template] = &named(&fleet, "shop").render.releases[0].gaps[..] else { panic!() };
    assert_has(
        subchart,
        "chart/Chart.yaml:6: the subchart db is not rendered, because nothing is fetched",
    );
    assert_has(template, "templates/needy.yaml is not rendered");
}

#[test]
fn a_chart_fails_only_where_it_would_in_the_cluster() {
    let failure = |fleet: Fleet| named(&fleet, "shop").render.failure.clone().unwrap();
    let broken = failure(charted(
        "",
        &[("chart/templates/pod.yaml", "\n{{ required \"size is needed\" .Values.size }}")],
    ));
    assert_has(&broken, "size is needed");
    assert_eq!(broken.related[0].0.to_string(), "chart/templates/pod.yaml:2");
    assert_has(failure(charted("valueFiles: [none.yaml]", &[])), "chart/none.yaml does not exist");
    assert_has(failure(charted("valueFiles: [$none/a.yaml]", &[])), "no source has `ref: none`");

    let asks =
        "{{ if not (.Capabilities.APIVersions.Has \"x/v1\") }}{{ fail \"install x\" }}{{ end }}";
    assert_has(why_no_manifests(&charted("", &[("chart/templates/pod.yaml", asks)])), "install x");
    assert_has(
        why_no_manifests(&charted(
            "",
            &[("chart/Chart.yaml", &format!("{CHART}kubeVersion: <1.0.0"))],
        )),
        "kubeVersion",
    );
    assert_has(
        why_no_manifests(&charted("valueFiles: ['https://example.com/v.yaml']", &[])),
        "is not read",
    );
}

#[test]
fn without_helm_proof_ends_at_the_values() {
    let files = [
        ("chart/Chart.yaml", CHART),
        ("chart/values.yaml", "image: {repository: web, tag: v1}"),
        ("argocd/app.yaml", &application("path: chart")),
    ];
    let fleet = render(Reach { helm: false, ..uncached() }, &files);
    assert_has(why_no_manifests(&fleet), "Helm is switched off");
    assert_eq!(images(&fleet, "shop"), ["web:v1 chart/values.yaml:1"]);
}

#[test]
fn applications_from_a_chart_regain_the_origins_of_their_values() {
    let template = "{{- range .Values.apps }}\n---\napiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n  name: {{ .name }}\n\
                    spec:\n  source:\n    repoURL: https://git.example.com/repo\n    path: {{ .path }}\n    {{- if .values }}\n    helm:\n      values: |\n        \
                    {{- toYaml .values | nindent 8 }}\n    {{- else }}\n    kustomize:\n      images:\n        - web:{{ .tag }}\n    {{- end }}\n{{- end }}\n";
    let values = "apps:\n- {name: a, path: app, tag: v2}\n- {name: b, path: app, tag: v2}\n- {name: c, path: chart, values: {tag: v2}}\n";
    let files = [
        ("root/Chart.yaml", CHART),
        ("root/values.yaml", values),
        ("root/templates/apps.yaml", template),
        ("app/kustomization.yaml", "resources: [pod.yaml]"),
        ("app/pod.yaml", &pod("web", "web:v1")),
        ("argocd/app.yaml", &application("path: root")),
    ];
    let fleet = charted("", &files);
    assert_eq!(
        ["a", "b", "c"].map(|name| images(&fleet, name).concat()),
        [2, 3, 4].map(|line| format!("web:v2 root/values.yaml:{line}"))
    );
}

#[test]
fn a_helm_release_has_its_values_and_post_renderers() {
    let flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: flux-system, namespace: flux-system}\n\
                spec: {path: cluster, sourceRef: {kind: GitRepository, name: flux-system}}\n---\n\
                apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: web, namespace: flux-system}\nspec:\n  \
                chart: {spec: {chart: ./chart, valuesFiles: [chart/a.yaml], sourceRef: {kind: GitRepository, name: flux-system}}}\n  \
                values: {side: v2}\n  postRenderers: [{kustomize: {images: [{name: last, newTag: v3}]}}]\n";
    let template = pod("a", "web:{{ .Values.tag }}")
        + &pod("b", "side:{{ .Values.side }}")
        + &pod("c", "last:1");
    let fleet = charted("", &[("cluster/all.yaml", flux), ("chart/templates/pod.yaml", &template)]);
    assert_eq!(
        images(&fleet, "flux-system"),
        ["web:a chart/a.yaml:1", "side:v2 cluster/all.yaml:11", "last:v3 cluster/all.yaml:12"]
    );
}
