//! Generators and templates.

use repin_fleet::Fleet;

use super::{URL, assert_has, dead, failure, gaps, running};
use crate::support::{Repo, applied, edited, images, one, workload};

const GO: &str = "goTemplate: true\n  goTemplateOptions: [missingkey=error]";

/// A set whose Applications are named by a template; `source` is more fields of their source.
pub fn set(more: &str, generators: &str, name: &str, source: &str) -> Repo {
    let set = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: all, namespace: argocd}}\nspec:\n  {more}\n  \
         generators: [{}]\n  template:\n    metadata: {{name: '{name}'}}\n    spec:\n      source: {{repoURL: '{URL}', path: app, {source}}}\n",
        generators.replace("GIT", &format!("repoURL: '{URL}'"))
    );
    Repo::default()
        .file("app/all.yaml", workload("web", "web:1"))
        .file("app/kustomization.yaml", "resources: [all.yaml]\n")
        .file("envs/dev/config.json", r#"{"env": {"name": "dev", "size": 1.10}, "tag": "2.0"}"#)
        .file("envs/Prod_EU/deep/config.json", r#"[{"env": {"name": "p1", "size": 2}, "tag": "3.0"}, {"env": {"name": "p2", "size": 3}, "tag": "4.0"}]"#)
        .file("envs/.hidden/x", "")
        .file("argocd/set.yaml", set)
}

fn generated(fleet: &Fleet) -> Vec<String> {
    let render = &one(fleet, "all").render;
    assert_eq!(render.failure, None);
    render.objects.iter().map(|object| object.id.name.clone()).collect()
}

#[track_caller]
fn names(more: &str, generators: &str, name: &str) -> String {
    generated(&set(more, generators, name, "").render()).join(" ")
}

#[test]
fn a_tag_keeps_its_origin_through_either_syntax() {
    let list = "{list: {elements: [{name: a, values: {tag: '2.0'}}]}}";
    for (more, name, tag) in [
        ("", "{{ name }}", "{{values.tag}}"),
        (GO, "{{.name}}", "{{ .values.tag | default \"0\" }}"),
    ] {
        let fleet =
            set(more, list, name, &format!("kustomize: {{images: ['web:{tag}']}}")).render();
        let origin = one(&fleet, "argocd/a").render.images()[0].origin().unwrap();
        assert_eq!(origin.as_str(), "2.0");
        assert!(origin.line_before().contains("elements"));
    }
}

#[test]
fn a_tag_in_a_config_file_moves_its_own_application_only() {
    let files = "{git: {GIT, files: [{path: 'envs/**/config.json'}]}}";
    for (more, name, tag) in [("", "{{env.name}}", "{{tag}}"), (GO, "{{.env.name}}", "{{.tag}}")] {
        let fleet =
            set(more, files, name, &format!("kustomize: {{images: ['web:{tag}']}}")).render();
        assert_eq!(generated(&fleet), ["p1", "p2", "dev"]);
        assert_eq!(images(&fleet, "dev"), ["web:2.0 envs/dev/config.json"]);
        let after = edited(&fleet, "envs/dev/config.json", "2.0", "2.1");
        assert_eq!(running(&after, "dev"), ["web:2.1"]);
        assert!(std::sync::Arc::ptr_eq(&one(&fleet, "p1").render, &one(&after, "p1").render));
    }
}

#[test]
fn git_generators_give_path_parameters() {
    let folders = "{git: {GIT, directories: [{path: envs/dev, exclude: true}, {path: 'envs/*'}, {path: app}]}}";
    assert_eq!(
        names("", folders, "{{path[0]}}-{{path.basenameNormalized}}-{{other}}"),
        "app-app-{{other}} envs-prod-eu-{{other}}"
    );
    assert_eq!(
        names(GO, folders, "{{index .path.segments 0}}-{{.path.path | normalize}}"),
        "app-app envs-envs-prod-eu"
    );
    let file = "{git: {GIT, pathParamPrefix: at, files: [{path: 'envs/*.json'}, {path: '*/deep/*', exclude: true}], values: {v: VALUE}}}";
    assert_eq!(
        names("", &file.replace("VALUE", "'{{at.path.filename}}'"), "{{values.v}}-{{env.size}}"),
        "config.json-1.1"
    );
    assert_eq!(
        names(GO, &file.replace("VALUE", "'{{.at.path.basename}}'"), "{{.values.v}}-{{.env.size}}"),
        "dev-1.1"
    );
}

#[test]
fn a_matrix_fills_its_second_generator_in_and_the_first_wins() {
    let matrix = "{matrix: {generators: [{list: {elements: [{e: dev, tag: a}, {e: Prod_EU, tag: b}]}}, \
                  {git: {GIT, files: [{path: 'envs/{{.e}}/*.json'}], values: {own: '{{.env.name}}{{.e | lower}}'}}}]}}";
    assert_eq!(
        names(GO, matrix, "{{.values.own | slugify}}-{{.tag}}"),
        "devdev-a p1prod-eu-b p2prod-eu-b"
    );
    let clash =
        "{matrix: {generators: [{list: {elements: [{e: a}]}}, {list: {elements: [{e: b}]}}]}}";
    assert_has(
        &failure(&set("", clash, "{{e}}", "").render(), "all"),
        "both generators of a matrix set `e`",
    );
    let yaml = "{matrix: {generators: [{list: {elements: [{all: [{k: a}, {k: b}]}]}}, {list: {elementsYaml: '{{.all | toYaml}}'}}]}}";
    assert_eq!(names(GO, yaml, "{{.k}}"), "a b");
}

#[test]
fn a_merge_overrides_matching_sets_and_a_selector_drops_some() {
    let merge = "{merge: {mergeKeys: [e], generators: [{list: {elements: [{e: a, v: {p: '1', q: '1'}}, {e: b, v: {p: '1', q: '1'}}, {e: c}]}}, \
                 {list: {elements: [{e: b, v: {q: '2'}}, {e: z}]}}]}, selector: {matchLabels: {v.p: '1'}}}";
    assert_eq!(names(GO, merge, "{{.e}}{{.v.p}}{{.v.q}}"), "a11 b12");
}

#[test]
fn a_generators_template_and_the_patch_change_single_fields() {
    let list = "{list: {elements: [{e: a}], template: {metadata: {}, spec: {source: {path: '', kustomize: {namePrefix: '{{.e}}-'}}}}}}";
    let patch = format!(
        "{GO}\n  templatePatch: |\n    spec:\n      source:\n        kustomize:\n          images: ['web:{{{{.e}}}}']"
    );
    let fleet = set(&patch, list, "{{.e}}", "").render();
    assert_eq!(
        (running(&fleet, "a"), one(&fleet, "a").render.objects[0].id.name.as_str()),
        (vec!["web:a".into()], "a-web")
    );
}

#[test]
fn a_generator_that_needs_more_than_git_is_a_gap_beside_the_others() {
    let generators = "{list: {elements: [{e: a}]}}, {matrix: {generators: [{clusters: {}}, {list: {elements: []}}]}}, {pullRequest: {github: {}}}";
    let fleet = set("", generators, "{{e}}", "").render();
    assert_eq!(generated(&fleet), ["a"]);
    assert_has(
        &gaps(&fleet, "all"),
        "`clusters` generator are unknown, because it asks the cluster",
    );
    assert_has(
        &gaps(&fleet, "all"),
        "`pullRequest` generator are unknown, because it asks a forge",
    );
    assert_has(
        &gaps(&set(GO, "{list: {elements: [{e: a}]}}", "{{now}}", "").render(), "all"),
        "now",
    );
}

#[test]
fn what_the_controller_refuses_is_a_failure() {
    let cases = [
        ("", "{list: {elements: [{e: 1}]}}", "{{e}}", "`e` is not text"),
        (
            "",
            "{list: {elements: [{e: a}, {e: b}]}}",
            "same",
            "two generated Applications are named same",
        ),
        (GO, "{list: {elements: [{e: a}]}}", "{{.f}}", "argocd/set.yaml:9"),
        (GO, "{matrix: {generators: [{list: {elements: []}}]}}", "x", "exactly two"),
    ];
    for (more, generators, name, said) in cases {
        assert_has(&failure(&set(more, generators, name, "").render(), "all"), said);
    }
}

#[test]
fn an_override_in_the_template_is_reported_and_fixed_once() {
    let list = "{list: {elements: [{e: a, tag: '2'}, {e: b, tag: '3'}]}}";
    let repo = set("", list, "{{e}}", "kustomize: {images: ['app:{{tag}}']}");
    let fleet = repo.file("app/kustomization.yaml", "images: [{name: web, newName: app}]").render();
    let [problem] = &fleet.problems()[..] else { panic!("{:?}", dead(&fleet)) };
    assert_eq!(problem.deployments.len(), 2);
    let fixed = applied(&fleet, &problem.fix);
    assert_eq!([running(&fixed, "a"), running(&fixed, "b")], [["app:2"], ["app:3"]]);
}
