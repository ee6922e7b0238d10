//! `render` stands in for `kustomize build`.

use std::fs;

use repin_testkit::git::{Repo, Sandbox};

use crate::support::{REPIN, Ran, Repin, workload};

/// Runs both programs with these arguments, and gives what both print.
#[track_caller]
fn agreed(repo: &Repo, arguments: &str) -> String {
    let real = Ran::of(repo.command("kustomize").arg("build").args(arguments.split_whitespace()));
    let ours = repo.repin(&format!("render {arguments}")).exits(0).stdout;
    assert_eq!(ours, real.exits(0).stdout);
    ours
}

#[test]
fn kustomizes_flags_mean_the_same() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("shared.yaml", workload("b", "app:1") + &workload("a", "app:1"))
        .write("one/kustomization.yaml", "resources: [../shared.yaml]");
    let free = "--load-restrictor LoadRestrictionsNone";
    let sorted = agreed(&repo, &format!("one {free}"));
    assert_ne!(
        agreed(&repo, &format!("one {free} --reorder none --enable-managedby-label")),
        sorted
    );
    assert!(repo.repin("render one").exits(2).stderr.contains(free));
    assert_eq!(
        repo.repin(&format!("render one one {free}")).stdout,
        format!("{sorted}---\n{sorted}")
    );
    assert_eq!(
        repo.repin(&format!("render one {free} -o json")).json()["objects"][0]["metadata"]["name"],
        "a"
    );
}

#[test]
fn charts_are_rendered_as_kustomize_renders_them() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }}}\ndata:\n  \
                    seen: {{ list .Values .Release.Namespace .Capabilities.KubeVersion.Minor | toJson | quote }}\n";
    repo.write("base/charts/c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}")
        .write("base/charts/c/values.yaml", "{a: own, b: {c: own, d: own}, e: [own]}")
        .write("base/charts/c/templates/map.yaml", template)
        .write("base/file.yaml", "{a: file, f: yes}")
        .write("base/more.yaml", "b: {d: more}")
        .write(
            "top/kustomization.yaml",
            "{resources: [../base], namespace: outer, namePrefix: p-}",
        );
    let inline = "valuesInline: {a: inline, b: {c: null}, e: [inline], n: 1.10}";
    let entries = [
        "kubeVersion: 1.29.0, namespace: own".into(),
        format!("{inline}, additionalValuesFiles: [more.yaml]"),
        format!("{inline}, valuesFile: file.yaml, valuesMerge: merge"),
        format!("{inline}, valuesFile: file.yaml, valuesMerge: replace"),
    ];
    let entries = entries
        .iter()
        .enumerate()
        .map(|(index, rest)| format!("- {{name: c, releaseName: r{index}, {rest}}}\n"));
    repo.write("base/kustomization.yaml", format!("helmCharts:\n{}", entries.collect::<String>()));
    assert!(agreed(&repo, "top --enable-helm --helm-kube-version 1.30.0").contains("outer"));
    assert!(repo.repin("render top").exits(2).stderr.contains("--enable-helm"));
    assert!(
        repo.repin("render top --enable-helm --helm-command no-helm")
            .exits(2)
            .stderr
            .contains("`no-helm`")
    );
}

#[test]
fn one_gap_or_error_means_no_output_at_all() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("good/kustomization.yaml", "configMapGenerator: [{name: c}]")
        .write("gap/kustomization.yaml", "resources: ['http://127.0.0.1:1/o/r//d']")
        .write("bad/kustomization.yaml", "resource: []");
    let ran = repo.repin("render --offline good gap bad").exits(2);
    assert_eq!(ran.stdout, "");
    for expected in
        ["gap/kustomization.yaml:1", "is not available", "bad/kustomization.yaml:1", "`resources`"]
    {
        assert!(ran.stderr.contains(expected), "{}", ran.stderr);
    }
}

#[test]
fn outside_any_repository_it_climbs_and_shows_relative_paths() {
    let sandbox = Sandbox::new();
    for (folder, text) in [
        ("base", "configMapGenerator: [{name: c}]"),
        ("top", "resources: [../base]"),
        ("top/bad", "resources: [no.yaml]"),
    ] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
        fs::write(sandbox.path(folder).join("kustomization.yaml"), text).unwrap();
    }
    // With no PATH it can start no program.
    let render = |folder| {
        Ran::of(
            sandbox
                .command(REPIN)
                .env("PATH", "")
                .current_dir(sandbox.path("top"))
                .args(["render", folder]),
        )
    };
    assert!(render(".").exits(0).stdout.contains("name: c-"));
    let error = render("bad").exits(2).stderr;
    assert!(
        error.contains(" bad/no.yaml does not exist")
            && error.contains("> bad/kustomization.yaml:1"),
        "{error}"
    );
}
