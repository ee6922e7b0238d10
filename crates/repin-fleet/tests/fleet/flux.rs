//! One Flux Kustomization: its spec, its variables and its HelmReleases.

use std::process::Command;

use repin_source::Text;
use repin_yaml::{Kind, parse, to_json};

use crate::support::*;

fn app(more: &str) -> Repo {
    Repo::bootstrapped("cluster", "").file("cluster/app.yaml", sync("app", "src", more))
}

/// Compares the deployment `app` with what the real program builds.
fn agrees_with_flux_build(repo: &Repo) {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in &repo.files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let arguments =
        "build kustomization app --dry-run --path src --kustomization-file cluster/app.yaml";
    let output =
        Command::new("flux").args(arguments.split(' ')).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let theirs = parse(&Text::from(String::from_utf8(output.stdout).unwrap()));
    let theirs = theirs.all().unwrap().iter().filter(|node| !node.is_null());
    let mut theirs: Vec<_> = theirs.map(|node| to_json(node).unwrap()).collect();
    let fleet = repo.clone().file("cluster/flux.yaml", controller("v1.8.5")).render();
    let render = &one(&fleet, "app").render;
    assert_eq!(render.failure, None);
    let mut ours: Vec<_> =
        render.objects.iter().map(|object| to_json(&object.node).unwrap()).collect();
    ours.sort();
    theirs.sort();
    assert_eq!(ours.len(), theirs.len());
    ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}

#[test]
fn the_spec_is_merged_as_flux_merges_it() {
    let spec = "targetNamespace: live
  namePrefix: new-
  components: [../part, ../absent]
  ignoreMissingComponents: true
  images: [{name: a, newTag: v2}, {name: b, newName: c}]
  patches: [{target: {name: a}, patch: '- {op: add, path: /spec/replicas, value: 3}'}]";
    let own = "resources: [all.yaml]\nnamePrefix: old-\nunknown: 1\nimages: [{name: a, newName: z}, {name: d, newTag: 1.10}]";
    let repo = app(spec)
        .file("src/kustomization.yaml", own)
        .file("src/all.yaml", workload("a", "a:1") + &workload("b", "b:1") + &workload("d", "d:1"))
        .file("part/kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\ncommonAnnotations: {a: b}");
    agrees_with_flux_build(&repo);
    assert_eq!(images(&repo.render(), "app")[0], "z:v2 cluster/app.yaml");
}

#[test]
fn a_kustomization_is_generated_as_flux_generates_it() {
    agrees_with_flux_build(
        &app("")
            .file("src/.hidden/a.yml", workload("a", "a:1"))
            .file("src/b.json", "{}")
            .file("src/c/kustomization.yaml", "resources: [c.yaml]\nnameSuffix: -x")
            .file("src/c/c.yaml", workload("c", "c:1"))
            .file("src/c/unlisted.yaml", workload("d", "d:1"))
            .file("src/empty.yaml", "# nothing"),
    );
}

#[test]
fn values_get_the_types_that_flux_gives_them() {
    let values = [
        "1.10",
        "010",
        "1e3",
        "yes",
        "~",
        "",
        "2024-01-05",
        "1.2.3",
        "[a, 1.0]",
        "a #b",
        "'q'",
        "x\ny",
    ];
    let forms = [
        "${V}",
        "\"${V}\"",
        "v${V}",
        "${quote}${V}${quote}",
        "'a: ${V}'",
        "|\n    ${V}\n    $${V} $V",
        "[\"${V}\"]",
        "${unset:=${V}}",
    ];
    let (mut variables, mut objects) = (String::from("quote: '\"'"), String::new());
    for (index, value) in values.iter().enumerate() {
        variables += &format!(", v{index}: {value:?}");
        // These would end a quoted or an unquoted scalar early, which Flux refuses too.
        let fitting = forms.iter().filter(|form| !(value.contains('\'') && form.starts_with('\'')));
        let fields = fitting
            .enumerate()
            .map(|(at, form)| format!("\n  f{at}: {}", form.replace('V', &format!("v{index}"))));
        objects += &object(
            "example.com/v1",
            "Thing",
            &format!("t{index}"),
            &format!("spec:{}\n  k${{v7}}: ${{unset}}", fields.collect::<String>()),
        );
    }
    objects += &workload("off", "${v0}")
        .replace("{name", "{annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}, name");
    agrees_with_flux_build(
        &app(&format!("postBuild: {{substitute: {{{variables}}}}}")).file("src/all.yaml", objects),
    );
}

#[test]
fn a_tag_that_becomes_a_number_still_points_at_its_variable() {
    let release = "spec: {values: {image: {repository: app, tag: \"${tag}\"}}}";
    let fleet = app("postBuild: {substitute: {tag: '1.10'}}")
        .file(
            "src/release.yaml",
            object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", release),
        )
        .render();
    let values = &one(&fleet, "app").render.releases[0].values;
    let tag = values.at(&["image", "tag"]).unwrap().as_scalar().unwrap();
    assert_eq!((tag.as_str(), tag.kind), ("1.1", Kind::Float));
    assert_eq!(tag.text.span().unwrap().as_str(), "1.10");
    assert_eq!(images(&fleet, "app"), ["app:1.1 cluster/app.yaml"]);
}

#[test]
fn a_patch_that_its_parent_substitutes_still_maps_to_its_file() {
    let patch = "patches:
    - target: {kind: Deployment}
      patch: |
        - op: replace
          path: /spec/template/spec/containers/0/image
          value: ${registry}/app:1.2.3";
    let fleet = Repo::bootstrapped("cluster", "postBuild: {substitute: {registry: example.com}}")
        .file("cluster/app.yaml", sync("app", "src", patch))
        .file("src/app.yaml", workload("app", "app:1"))
        .render();
    let image = &one(&fleet, "app").render.images()[0];
    assert_eq!(image.reference, "example.com/app:1.2.3");
    let tag = image.reference.slice(16..21).exact_span().unwrap();
    assert_eq!((tag.path().as_str(), tag.as_str()), ("cluster/app.yaml", "1.2.3"));
}

#[test]
fn a_variable_that_is_not_in_git_is_unknown_and_never_empty() {
    let from = "postBuild: {substituteFrom: [{kind: ConfigMap, name: absent}, {kind: Secret, name: keys}]}";
    let keys = "data: {plain: djE=, hidden: 'ENC[AES256_GCM,data:AA==,type:str]'}";
    let repo = app(from)
        .file("cluster/keys.yaml", object("v1", "Secret", "keys", keys))
        .file("src/app.yaml", workload("app", "${zone:=x}/${hidden}:${plain}"))
        .file(
            "src/child.yaml",
            sync("child", "${zone}", "")
                + &sync("passed", "leaf", "postBuild: {substitute: {z: '${zone}'}}"),
        )
        .file("leaf/leaf.yaml", workload("leaf", "${z}:1"))
        .file("dev/empty.yaml", "");
    let fleet = repo.render();
    let unknown = |name| {
        let all = one(&fleet, name).render.objects[0].unknown.iter();
        all.map(|one| format!("{} {}", one.name, one.from)).collect::<Vec<_>>()
    };
    assert_eq!(images(&fleet, "app"), ["${zone:=x}/${hidden}:v1 cluster/keys.yaml"]);
    assert_eq!(
        unknown("app"),
        ["zone ConfigMap flux-system/absent", "hidden Secret flux-system/keys"]
    );
    assert_eq!(unknown("passed"), ["zone ConfigMap flux-system/absent"]);
    assert!(one(&fleet, "child").render.gaps[0].message.contains("`zone`"));
    assert!(fleet.problems().is_empty());

    let fleet = repo.vars("cluster", &[("zone", "dev"), ("hidden", "app")]).render();
    assert_eq!(images(&fleet, "app"), ["dev/app:v1 cluster/keys.yaml"]);
    assert_eq!(one(&fleet, "child").folder.as_ref().unwrap().as_str(), "dev");
}

#[test]
fn an_entry_may_take_variables_from_a_config_map_that_it_applies() {
    let fleet = Repo::bootstrapped(
        "cluster",
        "postBuild: {substituteFrom: [{kind: ConfigMap, name: own}]}",
    )
    .file("cluster/own.yaml", object("v1", "ConfigMap", "own", "data: {folder: src, tag: v1}"))
    .file("cluster/app.yaml", sync("app", "${folder}", "images: [{name: app, newTag: '${tag}'}]"))
    .file("src/app.yaml", workload("app", "app"))
    .render();
    assert_eq!(images(&fleet, "app"), ["app:v1 cluster/own.yaml"]);
    assert_eq!(
        images(&edited(&fleet, "cluster/own.yaml", "tag: v1", "tag: v2"), "app"),
        ["app:v2 cluster/own.yaml"]
    );
}

#[test]
fn strictness_goes_by_the_installed_version() {
    let instance = |version: &str| {
        let spec = format!("spec: {{distribution: {{version: '{version}'}}}}");
        object("fluxcd.controlplane.io/v1", "FluxInstance", "flux", &spec)
    };
    let gated = |version, gate| {
        controller(version)
            + &format!("          args: [--feature-gates=StrictPostBuildSubstitutions={gate}]\n")
    };
    let cases = [
        (String::new(), true),
        (controller("v1.8.5"), false),
        (controller("v1.9.0"), true),
        (gated("v1.5.0", true), true),
        (gated("v1.9.4", false), false),
        (instance("2.7.x"), false),
        (instance("2.x"), true),
    ];
    for (installer, fails) in cases {
        let repo = app("postBuild: {substitute: {a: b}}")
            .file("src/app.yaml", workload("app", "app:1${unset}"));
        let fleet = repo.file("cluster/flux.yaml", &installer).render();
        assert_eq!(one(&fleet, "app").render.failure.is_some(), fails, "{installer}");
    }
}

#[test]
fn common_metadata_goes_on_the_top_level() {
    let fleet = app("commonMetadata: {labels: {team: a}}")
        .file("src/app.yaml", workload("app", "app:1"))
        .render();
    let object = &one(&fleet, "app").render.objects[0].node;
    assert_eq!(object.str_at(&["metadata", "labels", "team"]), Some("a"));
    assert_eq!(object.at(&["spec", "template", "metadata"]), None);
}

#[test]
fn inline_values_win_over_files_and_lose_to_a_target_path() {
    let release = "spec:
  valuesFrom:
    - {kind: ConfigMap, name: values}
    - {kind: Secret, name: absent}
    - {kind: ConfigMap, name: values, valuesKey: tag, targetPath: sidecar.image.tag}
  values: {image: {tag: v3}, sidecar: {image: {tag: v3}}}";
    let generator = "namespace: flux-system\nresources: [release.yaml]\ngeneratorOptions: {disableNameSuffixHash: true}\n\
                     configMapGenerator: [{name: values, files: [values.yaml], literals: [tag=v2]}]";
    let fleet = app("")
        .file("src/kustomization.yaml", generator)
        .file("src/values.yaml", "image: {registry: example.com, repository: app, tag: v1}\nsidecar: {image: {repository: side}}\njob: {image: 'job:v1'}")
        .file("src/release.yaml", object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "app", release))
        .render();
    let expected = [
        "example.com/app:v3 src/release.yaml",
        "side:v2 src/kustomization.yaml",
        "job:v1 src/values.yaml",
    ];
    assert_eq!(images(&fleet, "app"), expected);
    let release = &one(&fleet, "app").render.releases[0];
    assert!(release.manifests.is_err() && release.gaps[0].message.contains("absent"));
}
