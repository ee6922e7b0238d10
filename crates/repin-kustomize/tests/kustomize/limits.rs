//! Trees that would never end, or would leave the repository, are refused.

use repin_kustomize::{Kustomize, LoadRestrictor, Options};
use repin_source::{Folder, Tree, TreeName};

use crate::judge::{build, files, ours, path, write};

const OBJECT: &str = "== 0/kustomization.yaml\nresources: [a.yaml]\n== 0/a.yaml\n{kind: A, metadata: {name: a}, spec: {a: b}}";

fn refusal(text: &str, folder: &str) -> String {
    ours(&files(text), folder).unwrap_err()
}

/// Folders from 1 to `top`, each with what `entries` makes of the one below.
fn chain(top: usize, entries: impl Fn(usize) -> String) -> String {
    (1..=top).fold(OBJECT.into(), |all, level| {
        format!("{all}\n== {level}/kustomization.yaml\n{}", entries(level - 1))
    })
}

#[test]
fn a_deep_chain_builds_up_to_the_limit() {
    let text = chain(201, |below| format!("resources: [../{below}]\nnameSuffix: x"));
    assert_eq!(build(&files(&text), "200").objects[0].id.name.len(), 201);
    assert!(refusal(&text, "201").contains("limit of 200 levels"));
}

#[test]
fn a_cycle_is_named() {
    let error = refusal(
        "== a/kustomization.yaml\nresources: [../b]\n== b/kustomization.yaml\nresources: [../a]",
        "a",
    );
    assert_eq!(error, "b/kustomization.yaml:1: a includes itself");
}

#[test]
fn a_field_spec_that_cannot_work_is_shown() {
    let top = "== 1/kustomization.yaml\nresources: [../0]\nnamespace: a\nconfigurations: [c.yaml]\n== 1/c.yaml\nnamespace:\n- path: spec/*";
    assert!(refusal(&format!("{OBJECT}\n{top}"), "1").starts_with("1/c.yaml:2: a field spec"));
}

#[test]
fn bases_that_include_each_other_twice_are_built_once_each() {
    let text = chain(60, |below| {
        if below == 0 {
            "resources: []".into()
        } else {
            format!("resources: [../{below}, ../{below}/]")
        }
    });
    assert_eq!(ours(&files(&text), "60"), Ok(String::new()));
}

#[test]
fn components_that_double_at_each_level_are_refused() {
    let text = chain(60, |below| {
        format!(
            "kind: Component\ncomponents: [{}]",
            if below == 0 { String::new() } else { format!("../{below}, ../{below}") }
        )
    });
    assert!(refusal(&text, "60").contains("in all"));
}

#[test]
fn a_field_that_is_copied_into_itself_is_refused() {
    let copies: String = (0..60)
        .map(|index| format!("    - {{op: copy, from: /spec, path: /spec/k{index}}}\n"))
        .collect();
    let patches = format!("patches:\n- target: {{kind: A}}\n  patch: |\n{copies}");
    let replacement = "- {source: {kind: A, fieldPath: spec.a}, targets: [{select: {kind: A}, fieldPaths: [spec.a], options: {delimiter: /, index: -1}}]}\n";
    for entries in [patches, format!("replacements:\n{}", replacement.repeat(60))] {
        let text = format!("{OBJECT}\n== top/kustomization.yaml\nresources: [../0]\n{entries}");
        assert!(refusal(&text, "top").contains("more than the limit"));
    }
}

#[cfg(unix)]
#[test]
fn nothing_outside_the_tree_is_read() {
    let outer = tempfile::tempdir().unwrap();
    write(&files("== secret\nx\n== root/own\ny"), outer.path());
    std::os::unix::fs::symlink("../secret", outer.path().join("root/link")).unwrap();
    let absolute = outer.path().join("secret");
    for (file, is_read) in
        [("own", true), ("link", false), ("../secret", false), (absolute.to_str().unwrap(), false)]
    {
        write(
            &files(&format!(
                "== root/kustomization.yaml\nconfigMapGenerator: [{{name: c, files: [{file}]}}]"
            )),
            outer.path(),
        );
        let tree = Tree::new(TreeName::here(), Folder::new(outer.path().join("root")));
        let options = Options { load_restrictor: LoadRestrictor::None, ..Options::default() };
        let error = Kustomize::new(tree, Default::default(), options).build(&path(".")).error;
        assert_eq!(
            error.map(|error| error.message.contains("the repository")),
            (!is_read).then_some(true),
            "{file}"
        );
    }
}
