//! Small trees on which kustomize does what one would not expect. repin must do the same.

use crate::judge::{difference, files, ours, real};

const OBJECTS: &str = r#"
== base/kustomization.yaml
resources: [objects.yaml]
configMapGenerator: [{name: settings, literals: [a=1]}]
commonLabels: {app: web, version: "1"}
commonAnnotations: {note: old}
== base/objects.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: "2"
  paused: yes
  template:
    spec:
      containers:
      - name: app
        image: app:1
        args: [a]
        env: [{name: A, value: first}, {name: B}, {name: A, value: last}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  ports: [{port: 53}, {port: 443}]
---
kind: Bare
metadata: {name: bare}
held: |
  # top
  a: x # why
  b: {c: <<}
== top/kustomization.yaml
resources: [../base]"#;

/// Compares the overlay that has these entries, and gives what it prints.
fn agreed(entries: &str) -> Option<String> {
    let files = files(&format!("{OBJECTS}\n{entries}"));
    let (ours, real) = (ours(&files, "top"), real(&files, "top"));
    assert_eq!(difference(&ours, &real), None, "{entries}");
    ours.ok()
}

fn builds(entries: &str) {
    assert!(agreed(entries).is_some(), "{entries}");
}

fn fails(entries: &str) {
    assert!(agreed(entries).is_none(), "{entries}");
}

fn patch(kind: &str, patch: &str) -> String {
    format!("- target: {{kind: {kind}}}\n  patch: |\n    {}\n", patch.replace('\n', "\n    "))
}

fn merge(kind: &str, body: &str) -> String {
    patch(kind, &format!("kind: Any\nmetadata: {{name: any}}\n{body}"))
}

fn replacement(value: &str, kind: &str, path: &str) -> String {
    format!(
        "- sourceValue: '{value}'\n  targets: [{{select: {{kind: {kind}}}, fieldPaths: ['{path}'], options: {{create: true}}}}]\n"
    )
}

/// A component with these entries, which runs before the overlay's own.
fn after(component: &str, entries: &str) -> String {
    format!(
        "components: [first]\n{entries}\n== top/first/kustomization.yaml\nkind: Component\n{component}"
    )
}

#[test]
fn a_label_that_was_added_in_several_places_changes_in_all() {
    let printed = agreed("labels: [{pairs: {app: other}}]").unwrap();
    assert!(!printed.contains("app: web"));
    let note =
        format!("replacements:\n{}", replacement("new", "Deployment", "metadata.annotations.note"));
    builds(&note);
    builds(&format!("{note}buildMetadata: [originAnnotations]"));
}

#[test]
fn merge_patches() {
    let containers = |list| format!("spec: {{template: {{spec: {{containers: {list}}}}}}}");
    for (kind, body) in [
        ("Deployment", "$patch: replace\nspec: {}".into()),
        ("Deployment", "spec: {replicas: 3}".into()),
        ("Deployment", "spec: {template: {metadata: {labels: {version: 2}}}}".into()),
        ("Deployment", containers("[{image: nameless}]")),
        ("Deployment", containers("[{name: app, $patch: replace}]")),
        ("Deployment", containers("[{name: new, ports: [{containerPort: 1, protocol: TCP}, {containerPort: 2, $patch: delete}]}]")),
        ("Deployment", "spec:\n  template:\n    spec:\n      containers:\n      - name: app\n        args:\n        -\n        - b".into()),
        ("Deployment", "spec:\n  template:\n    spec:\n      containers: # {\"$imagepolicy\": \"a:b\"}\n      - name: only".into()),
        ("Deployment", containers("[{name: new, ports: [{containerPort: 1}, null, {containerPort: 2}]}]")),
        ("Service", "spec: {ports: [{port: 53, protocol: UDP}]}".into()),
        ("Bare", "more: 1".into()),
        ("ConfigMap", "data: {a: 2, big: 9007199254740993, zero: -0.0}".into()),
    ] {
        builds(&format!("patches:\n{}", merge(kind, &body)));
    }
    builds(&format!(
        "patches:\n{}{}",
        merge("Deployment", ""),
        merge("Deployment", "spec: {paused: true}")
    ));
    let null_port = patch("Service", "- {op: replace, path: /spec/ports/1/port, value: null}");
    builds(&format!("patches:\n{null_port}{}", merge("Service", "")));
}

#[test]
fn a_blank_is_a_string_within_brackets_which_lists_add_and_json_patches_remove() {
    let list = "resources: [l.yaml]\n== top/first/l.yaml\nkind: OwnList\nitems:\n- kind: Own\n  metadata: {name: own}";
    let blank = merge("Own", "spec:\n- a:");
    builds(&after(list, &format!("patches:\n{blank}")));
    let json = patch("Own", "- {op: add, path: /a, value: b}");
    builds(&after(list, &format!("patches:\n{json}{blank}")));
}

#[test]
fn a_field_that_a_transformer_made_and_left_empty_outlives_a_patch() {
    let suffix = "transformers:\n- '{apiVersion: builtin, kind: SuffixTransformer, metadata: {name: s}, fieldSpecs: [{path: made, create: true}]}'";
    let printed = agreed(&after(suffix, &format!("patches:\n{}", merge("Bare", ""))));
    assert!(printed.unwrap().contains("kind: Bare\nmade: null"));
}

#[test]
fn blank_annotations_are_filled_even_without_create() {
    let blank = "resources: [o.yaml]\n== top/first/o.yaml\nkind: Own\nmetadata:\n  name: own\n  annotations:\n  labels:";
    let add = "transformers:\n- '{apiVersion: builtin, kind: AnnotationsTransformer, metadata: {name: a}, annotations: {a: b}, fieldSpecs: [{path: metadata/annotations}, {path: metadata/labels}]}'";
    let printed = agreed(&after(blank, add)).unwrap();
    assert!(printed.contains("    a: b\n  labels: null\n  name: own"));
}

#[test]
fn a_patch_can_wipe_out_the_notes_of_the_build() {
    let wipe = patch("ConfigMap", "kind: Any\nmetadata: {name: any, $patch: delete}");
    let printed = agreed(&format!(
        "buildMetadata: [transformerAnnotations]\npatches:\n{}{wipe}",
        merge("Service", "")
    ));
    assert!(printed.unwrap().contains("name: settings\n"));
}

#[test]
fn a_replacement_keeps_the_type_that_kustomize_holds() {
    let replace =
        |value, path| format!("replacements:\n{}", replacement(value, "Deployment", path));
    builds(&replace("1.10", "spec.new"));
    builds(&after(&replace("1.10", "spec.new"), &format!("patches:\n{}", merge("Deployment", ""))));
    builds(&after(&replace("1", "spec.new"), &replace("text", "spec.new")));
    builds(&after(
        "images: [{name: app, newTag: v2}]",
        &replace("7", "spec.template.spec.containers.0.image"),
    ));
    builds(&after("replicas: [{name: web, count: 3}]", &replace("4", "spec.replicas")));
    fails(&after("replicas: [{name: web, count: 3}]", &replace("text", "spec.replicas")));
}

#[test]
fn a_map_that_a_replacement_copied_keeps_its_types_through_a_patch() {
    let copy = "replacements:\n- source: {kind: Service, fieldPath: spec}\n  targets: [{select: {kind: Bare}, fieldPaths: [copy], options: {create: true}}]";
    let ports = "patches:\n".to_owned() + &merge("Service", "spec: {port: 22, open: false}");
    let printed = agreed(&after(&(ports + copy), &format!("patches:\n{}", merge("Bare", ""))));
    assert!(printed.unwrap().contains("copy:\n  open: false\n  port: 22\n"));
}

#[test]
fn a_replacement_reaches_into_yaml_in_a_string() {
    builds(&format!("replacements:\n{}", replacement("y", "Bare", "held.a")));
}

#[test]
fn a_validator_may_not_even_write_what_is_there() {
    let validator = |settings| {
        format!("validators:\n- '{{apiVersion: builtin, metadata: {{name: v}}, {settings}}}'")
    };
    builds(&validator("kind: ImageTagTransformer, imageTag: {name: other, newTag: v1}"));
    fails(&validator(
        "kind: LabelTransformer, labels: {app: new}, fieldSpecs: [{path: metadata/labels}]",
    ));
    fails(&validator(
        "kind: PatchTransformer, target: {kind: Bare}, patch: \"- {op: test, path: /kind, value: Bare}\"",
    ));
}

#[test]
fn a_custom_schema_can_refer_to_the_built_in_one() {
    let schema = r##"{"definitions": {"Bare": {"x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Own"}],
        "properties": {"spec": {"$ref": "#/definitions/io.k8s.api.core.v1.PodSpec"}}}}}"##;
    let own = "{apiVersion: v1, kind: Own, metadata: {name: own}, spec: {volumes: [{name: a}]}}";
    let component = format!(
        "resources: [own.yaml]\nopenapi: {{path: schema.json}}\n== top/first/schema.json\n{schema}\n== top/first/own.yaml\n{own}"
    );
    builds(&after(
        &component,
        &format!("patches:\n{}", merge("Own", "spec: {volumes: [{name: b}]}")),
    ));
}

#[test]
fn what_json_cannot_hold_fails_and_the_rest_prints_alike() {
    let object = |body| {
        after(
            &format!(
                "resources: [o.yaml]\n== top/first/o.yaml\nkind: Own\nmetadata: {{name: own}}\n{body}"
            ),
            "",
        )
    };
    for body in [
        "spec: {a: 1, a: 2}",
        "spec: {1: a}",
        "spec: .inf",
        "spec: \"\\x7f\"",
        "--- text\na: b",
        "# a\n\t\nb: c",
    ] {
        fails(&object(body));
    }
    let long_key = format!("spec: {{{}: [a]}}", "k".repeat(130));
    for body in [
        "spec: {a: , b: 2024-01-02T01:02:03.0Z}",
        "spec: \"\\uFEFFa b\"",
        "spec: >\n  a\n    b\n  c",
        &long_key,
        "---\nkind: List",
        "spec: [\"it\\'s \\\\\\'\", a\\', \"\\'\"]",
        "# a\n\t\n \t# b\nspec: |\n  # c\n  \t# d",
        "---# a\n\u{feff}kind: Next\nmetadata: {name: next}",
    ] {
        builds(&object(body));
    }
    fails("secretGenerator: [{name: s, literals: [1=a]}]");
}

#[test]
fn a_patch_selects_by_the_labels_that_earlier_patches_left() {
    let patch = |selector, path, value| {
        format!(
            "- {{target: {{labelSelector: {selector}}}, patch: '- {{op: add, path: {path}, value: {value}}}'}}\n"
        )
    };
    let patches = [
        patch("app=web", "/metadata/labels/app", "shop"),
        patch("app=shop", "/found", "now"),
        patch("app=web", "/found", "stale"),
    ];
    let printed = agreed(&format!("patches:\n{}", patches.concat())).unwrap();
    assert!(printed.contains("found: now") && !printed.contains("stale"));
}

#[test]
fn the_indexes_miss_nothing_that_a_target_selects() {
    let rename = patch("Bare", "- {op: replace, path: /metadata/name, value: website}");
    let targets = [
        "name: we.",
        "name: 'webs?'",
        "name: 'webx{0}'",
        "name: 'x|web'",
        "name: web.+",
        "name: ba.e",
        "annotationSelector: note=old",
        "labelSelector: 'app in (x,web),version=1'",
    ];
    let marks = targets.iter().enumerate().map(|(index, target)| {
        format!(
            "- {{target: {{{target}}}, patch: '- {{op: add, path: /mark{index}, value: 1}}'}}\n"
        )
    });
    let marks: Vec<_> = marks.collect();
    let printed =
        agreed(&format!("patches:\n{}{rename}{}", marks[0], marks[1..].concat())).unwrap();
    assert!((0..targets.len()).all(|index| printed.contains(&format!("mark{index}"))));
}

#[test]
fn a_later_schema_takes_the_namespace_from_an_earlier_object() {
    let widget = "{group: x.example, version: v1, kind: Widget}";
    builds(&format!(
        "components: [first, second]\nnamespace: shop\n\
         == top/first/kustomization.yaml\nkind: Component\nresources: [widget.yaml]\n\
         == top/first/widget.yaml\napiVersion: x.example/v1\nkind: Widget\nmetadata: {{name: a}}\n\
         == top/second/kustomization.yaml\nkind: Component\nopenapi: {{path: schema.yaml}}\n\
         == top/second/schema.yaml\ndefinitions: {{}}\n\
         paths: {{/widgets: {{get: {{x-kubernetes-group-version-kind: {widget}}}}}}}\n"
    ));
}
