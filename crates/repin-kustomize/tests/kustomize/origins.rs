//! Each value knows its bytes and its writers.

use repin_kustomize::{Build, OfferKind};
use repin_source::{Text, Writer};
use repin_yaml::{Node, emit_text, parse_one};

use crate::judge::{build, files};

const BASE: &str = "
== base/kustomization.yaml
resources: [pod.yaml]
== base/pod.yaml
apiVersion: v1
kind: Pod
metadata: {name: pod}
spec:
  containers:
  - name: app
    image: r.example/app:1.0@sha256:aaa
    args: [--tag=$(TAG)]
== top/kustomization.yaml
resources: [../base]";

fn overlay(entries: &str) -> Build {
    let build = build(&files(&format!("{BASE}\n{entries}")), "top");
    assert_eq!(build.error, None);
    build
}

fn field(build: &Build, kind: &str, path: &str) -> Text {
    let object = &build.objects.iter().find(|object| object.id.kind == kind).unwrap().node;
    let step = |node: &Node, key: &str| {
        key.parse::<usize>()
            .map_or_else(|_| node.get(key).unwrap().clone(), |index| node.items()[index].clone())
    };
    path.split('/').fold(object.clone(), |node, key| step(&node, key)).as_text().unwrap().clone()
}

fn image(build: &Build) -> Text {
    field(build, "Pod", "spec/containers/0/image")
}

/// Each part as the file spells it, and its place.
fn parts(text: &Text) -> Vec<String> {
    text.parts().map(|part| format!("{} {}", part.span.as_str(), part.span)).collect()
}

fn history(text: &Text) -> Vec<(String, Option<Writer>)> {
    text.history().map(|text| (text.to_string(), text.step().map(|step| step.writer))).collect()
}

#[test]
fn name_tag_and_digest_come_from_three_files() {
    let build = overlay(
        "components: [c]\nimages: [{name: r.example/app, newName: other}]\n== top/c/kustomization.yaml\nkind: Component\nimages:\n- {name: r.example/app, tagSuffix: -x}",
    );
    assert_eq!(
        parts(&image(&build)),
        [
            "other top/kustomization.yaml:3",
            ":1.0 base/pod.yaml:7",
            "-x top/c/kustomization.yaml:3",
            "-x top/c/kustomization.yaml:3"
        ]
    );
    assert_eq!(image(&build).history().count(), 3);
    assert_eq!(
        image(&build).step().unwrap().at.as_ref().unwrap().as_str(),
        "{name: r.example/app, newName: other}"
    );
}

#[test]
fn an_entry_that_changes_nothing_is_still_the_origin() {
    let build = overlay(
        "images:\n- {name: r.example/app, newTag: '1.0', digest: 'sha256:aaa'}\n- {name: none, newTag: v1}",
    );
    assert_eq!(
        parts(&image(&build))[1..],
        ["1.0 top/kustomization.yaml:3", "sha256:aaa top/kustomization.yaml:3"]
    );
    let offers: Vec<_> = build
        .offers
        .iter()
        .map(|offer| (offer.kind, offer.matched, offer.span.as_ref().unwrap().line()))
        .collect();
    assert_eq!(
        offers,
        [(OfferKind::Image { changed: false }, 1, 3), (OfferKind::Image { changed: false }, 0, 4)]
    );
}

#[test]
fn each_sort_of_patch_points_into_its_own_text_and_at_what_it_replaced() {
    let head = "apiVersion: v1\n    kind: Pod\n    metadata: {name: pod}\n    spec:";
    for patch in [
        format!("{head} {{containers: [{{name: app, image: new:2}}]}}"),
        format!(
            "{head} {{$patch: replace, containers: [{{name: side}}, {{name: app, image: new:2}}]}}"
        ),
        "- {op: replace, path: /spec/containers/0/image, value: new:2}".into(),
        "- {op: replace, path: /spec/containers, value: [{name: side}, {name: app, image: new:2}]}"
            .into(),
    ] {
        let build =
            overlay(&format!("patches:\n- target: {{kind: Pod}}\n  patch: |-\n    {patch}"));
        let containers = build.objects[0].node.at(&["spec", "containers"]).unwrap();
        let image = containers.items().last().unwrap().text_at(&["image"]).unwrap();
        assert_eq!(
            parts(image),
            [format!("new:2 top/kustomization.yaml:{}", 4 + patch.lines().count())]
        );
        assert_eq!(
            history(image),
            [("new:2".into(), Some(Writer::Patch)), ("r.example/app:1.0@sha256:aaa".into(), None)]
        );
        assert_eq!((build.offers[0].kind, build.offers[0].matched), (OfferKind::Patch, 1));
    }
}

#[test]
fn a_tag_in_an_env_file_reaches_images_through_replacements_and_vars() {
    let build = overlay(
        "configMapGenerator: [{name: tags, envs: [tags.env]}]
secretGenerator: [{name: secret, literals: ['K=\"v\"']}]
vars: [{name: TAG, objref: {apiVersion: v1, kind: ConfigMap, name: tags}, fieldref: {fieldPath: data.APP}}]
replacements:
- source: {kind: ConfigMap, fieldPath: data.APP}
  targets: [{select: {kind: Pod}, fieldPaths: [spec.containers.0.image], options: {delimiter: ':', index: 1}}]
== top/tags.env
# tags\r
APP=2.5\r",
    );
    assert_eq!(
        parts(&image(&build)),
        ["r.example/app: base/pod.yaml:7", "2.5 top/tags.env:2", ":aaa base/pod.yaml:7"]
    );
    assert_eq!(
        parts(&field(&build, "Pod", "spec/containers/0/args/0")),
        ["--tag= base/pod.yaml:8", "2.5 top/tags.env:2"]
    );
    let secret = field(&build, "Secret", "data/K");
    assert_eq!(
        (secret.as_str(), secret.exact_span(), parts(&secret)),
        ("dg==", None, vec!["v top/kustomization.yaml:3".into()])
    );
    assert_eq!(build.objects[0].id.to_string(), "ConfigMap/tags");
    assert!(field(&build, "ConfigMap", "metadata/name").starts_with("tags-"));
}

#[test]
fn origins_survive_printing_and_reading_again() {
    let build = overlay("images: [{name: r.example/app, newTag: v2}]");
    let again = parse_one(&emit_text(&build.objects[0].node).unwrap()).unwrap();
    let reread = again.at(&["spec", "containers"]).unwrap().items()[0].text_at(&["image"]).unwrap();
    assert_eq!(parts(reread), ["r.example/app base/pod.yaml:7", "v2 top/kustomization.yaml:2"]);
}

#[test]
fn a_file_that_is_parsed_in_parts_keeps_its_lines_and_its_errors() {
    let objects: String = (0..5000)
        .map(|index| format!("---\n{{kind: A, metadata: {{name: a{index}}}}}\n"))
        .collect();
    let tree = |end| {
        files(&format!(
            "== kustomization.yaml\n{{resources: [a.yaml], sortOptions: {{order: fifo}}}}\n== a.yaml\n{objects}{end}"
        ))
    };
    let lines: Vec<_> = build(&tree(""), ".")
        .objects
        .iter()
        .map(|object| object.node.span().unwrap().line())
        .collect();
    assert!(lines.into_iter().eq((1..=5000).map(|number| number * 2)));
    assert_eq!(
        build(&tree("---\na: b: c"), ".").error.unwrap().span.as_ref().unwrap().line(),
        10_002
    );
}
