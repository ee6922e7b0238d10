//! Which comments are markers, and which bytes they change.

use repin_testkit::git::{Repo, Sandbox};

use crate::support::{Repin, digest, marker, policy};

const APP: &str = "ghcr.io/acme/app";

fn repository(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("repo");
    repo.write("policy.yaml", policy("app", APP, "1.x")).tags(APP, &["1.0.0", "1.1.0"]);
    repo
}

/// `WHOLE`, `TAG`, `NAME` and `DIGEST` stand for those markers.
fn marked(text: &str) -> String {
    let parts = [("WHOLE", ""), ("TAG#", ":tag"), ("NAME#", ":name"), ("DIGEST#", ":digest")];
    parts.iter().fold(text.to_owned(), |text, (word, part)| {
        text.replace(word, &marker(&format!("apps:app{part}")))
    })
}

#[test]
fn each_place_for_a_marker_changes_its_value_alone() {
    let files = [
        ("patch.yaml", "- op: add\n  value: ghcr.io/acme/app:@ WHOLE\n"),
        ("flow.yaml", "a: {\n  tag: '@', TAG#\n  other: 1.0.0 }\n"),
        ("above.yaml", "list:\n  WHOLE\n  - ghcr.io/acme/app:@\nkey:\n  TAG#\n  @\n"),
        ("dash.yaml", "- WHOLE\n  ghcr.io/acme/app:@\n"),
        ("header.yaml", "tag: >- TAG#\n  @\n"),
        ("nested.yaml", "a: |\n  b: |\n    tag: \"@\" TAG#\n  c: 1.0.0\n"),
        ("script.yaml", "run: |\n  set -e\n  TAG=@ TAG#\n  echo 1.0.0\n"),
        ("args.yaml", "- --image=ghcr.io/acme/app:@ WHOLE\n- A=B=@ TAG#\n"),
        ("prose.yaml", "tag: @ TAG#\nother: 1 # has no $imagepolicy\n"),
        ("list.yaml", "kind: List\nitems:\n- tag: @ TAG#\n"),
        ("template.YML", "a: {{ .Values.a }}\ntag: @ TAG#\n"),
        (".hidden/a.yaml", "tag: @ TAG#\n# tag: 1.0.0 TAG#\n# Write TAG# after a tag.\n"),
        ("compose/Dockerfile", "WHOLE\nFROM --platform=x ghcr.io/acme/app:@ AS build\n"),
        ("compose/a.properties", "TAG#\na.tag:@\nTAG#\nb.tag @\n"),
        ("compose/a.tfvars", "tag = \"@\" TAG#\n"),
    ];
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let untouched = marked("tag: 1.0.0 TAG#\n");
    repo.write("repin.yaml", "files: [compose]\nignore: [{path: 'tests/**'}]\n")
        .write(".gitignore", "build/\n");
    for file in ["build/a.yaml", "tests/a.yaml", "notes.txt"] {
        repo.write(file, &untouched);
    }
    for (file, text) in files {
        repo.write(file, marked(text).replace('@', "1.0.0"));
    }

    assert_eq!(repo.json("update").exits(0).findings(), [""; 0]);
    for (file, text) in files {
        assert_eq!(repo.read(file), marked(text).replace('@', "1.1.0"));
    }
    for file in ["build/a.yaml", "tests/a.yaml", "notes.txt"] {
        assert_eq!(repo.read(file), untouched);
    }
}

#[test]
fn a_marker_that_cannot_work_is_named_and_writes_nothing() {
    let cases = [
        ("tag: 1.0.0 WHOLE", "change it to `apps:app:tag`"),
        ("image: ghcr.io/acme/app:1.0.0 TAG#", "change it to `apps:app`"),
        ("APP_TAG: main-abc-100 WHOLE", "change it to `apps:app:tag`"),
        ("TAG#\ntag: 1.0.0", "move it to the end"),
        ("tag: TAG#", "right after the value"),
        ("a: {tag: 1.0.0} TAG#", "a line of its own"),
        ("run: docker pull app:1.0.0 WHOLE", "a value of its own"),
        ("arg: --image=app:1.0.0 --mode=fast WHOLE", "a value of its own"),
        ("arg: image=app:1.0.0,pull=always WHOLE", "a value of its own"),
        ("WHOLE\n# - app:1.0.0\n- other:2", "move it to the end"),
        (r#"tag: 1.0.0#{"$imagepolicy":"apps:app:tag"}"#, "part of a string"),
        (r#"tag: 1.0.0 # {"$image-policy": "apps:app:tag"}"#, "write it as"),
        ("tag: '1.0.0 TAG#'", "out of the quotes"),
        (r#"tag: 1.0.0 # {"$imagepolicy": "apps:app:tga"}"#, "change it to `apps:app:tag`"),
        (r#"tag: 1.0.0 # {"$imagePolicy": "apps:app:tag"}"#, "write it as"),
        ("tag: 1.0.0 # {'$imagepolicy': 'apps:app:tag'}", "write it as"),
        (r#"tag: 1.0.0 # {"$imagepolicy": "apps/app"}"#, "write it as"),
    ];
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    for (text, help) in cases {
        let ran = repo.write("a.yaml", marked(text)).json("update").exits(1);
        assert_eq!(ran.findings(), ["bad-marker a.yaml:1"], "{text}");
        assert!(ran.stdout.contains(help), "{text}: {}", ran.stdout);
        assert_eq!(repo.read("a.yaml"), marked(text));
    }
}

#[test]
fn a_tag_never_leaves_its_marked_digest_behind() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let file = |tag: &str, comment: &str| {
        marked(&format!("name: {APP} NAME#\ntag: {tag} TAG#\ndigest: {} {comment}\n", digest(tag)))
    };

    for (comment, code) in [
        (r#"# {"$imagepolicy": "apps:ap:digest"}"#, "unknown-policy"),
        (r#"# {"$imagepolicy": apps:app:digest}"#, "bad-marker"),
    ] {
        let ran = repo.write("a.yaml", file("1.0.0", comment)).json("update").exits(1);
        assert_eq!(ran.findings(), [format!("{code} a.yaml:3"), "passed-over a.yaml:1".into()]);
        assert_eq!(repo.read("a.yaml"), file("1.0.0", comment));
    }
    repo.write("a.yaml", file("1.0.0", "DIGEST#")).json("update").exits(0);
    assert_eq!(repo.read("a.yaml"), file("1.1.0", "DIGEST#"));
}

#[test]
fn force_writes_a_downgrade() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("a.yaml", marked("tag: 1.2.0 TAG#\n"));
    assert_eq!(repo.json("update").exits(0).findings(), ["would-downgrade a.yaml:1"]);
    assert_eq!(repo.json("update --force").exits(0).changes(), ["a.yaml:1 1.1.0 unverified"]);
}

#[test]
fn sops_files_are_edited_only_where_the_checksum_allows() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let file = |more: &str| {
        marked(&format!("tag: 1.0.0 TAG#\nsops:\n  mac: ENC[AES256_GCM,data:AA==]\n{more}"))
    };
    repo.write("a.yaml", file("")).write("b.yaml", file("  mac_only_encrypted: true\n"));
    let ran = repo.json("update").exits(1);
    assert_eq!(ran.findings(), ["encrypted-file a.yaml:1"]);
    assert_eq!(ran.changes(), ["b.yaml:1 1.1.0 unverified"]);
}

#[test]
fn paths_narrow_pins_and_findings() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("a/x.yaml", marked("tag: 1.0.0 TAG#\n"))
        .write("b/x.yaml", marked("tag: 1.0.0 WHOLE\nx: 1.0.0 TAG#\n"));
    assert_eq!(repo.json("plan a").exits(0).changes(), ["a/x.yaml:1 1.1.0 unverified"]);
    assert!(repo.repin("plan c").exits(2).stderr.contains("there is no c"));
}

#[test]
fn nothing_to_do_says_why() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    assert!(repo.repin("plan").exits(0).stdout.starts_with("No pins found"));
    repo.write("a.yaml", marked("tag: 1.1.0 TAG#\n"));
    assert_eq!(
        repo.repin("plan --tags .git/tags.json").exits(0).stdout,
        "Up to date: 1 image checked.\n"
    );
}

#[test]
fn a_scan_is_a_snapshot_that_gives_the_same_plan() {
    let (sandbox, registry) = (Sandbox::new(), repin_testkit::registry::Registry::start());
    registry.seed("ghcr.io/acme/app", ["1.0.0", "1.2.0"]);
    let repo = repository(&sandbox);
    repo.write("a.yaml", marked(&format!("image: {APP}:1.0.0@{} WHOLE\n", digest("old"))));

    let online = repo.repin(&format!("plan -o json --mirror {}", registry.url())).exits(0);
    repo.write(
        ".git/tags.json",
        repo.repin(&format!("scan --mirror {}", registry.url())).exits(0).stdout,
    );
    assert!(online.changes()[0].contains("app:1.2.0@sha256:"));
    assert_eq!(repo.json("plan").exits(0).changes(), online.changes());
}

#[test]
fn a_marker_that_kustomize_would_deploy_with_its_value_is_served_with_a_warning() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("app/kustomization.yaml", "configMapGenerator: [{name: a, envs: [a.env]}]\n")
        .write("app/a.env", marked("A=1.0.0 TAG#\n"));
    let ran = repo.json("plan").exits(0);
    assert_eq!(ran.findings(), ["bad-marker app/a.env:1"]);
    assert_eq!(ran.changes().len(), 1);
    repo.json("check").exits(1);
}

#[test]
fn a_stale_digest_is_found_where_nothing_is_rendered() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let old = digest("1.0.0");
    let values = format!(
        "a:\n  tag: 1.0.0 TAG#\n  digest: {old}\nb:\n  tag: 1.0.0 TAG#\nc:\n  digest: {old}\n"
    );
    repo.write("values.yaml", marked(&values));
    assert_eq!(repo.json("check").exits(1).findings(), ["stale-digest values.yaml:2"]);
}

#[test]
fn a_plan_warns_of_a_digest_that_it_leaves_behind() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("a.yaml", marked(&format!("tag: 1.0.0 TAG#\ndigest: {}\n", digest("1.0.0"))));
    assert_eq!(repo.json("plan").exits(0).findings(), ["stale-digest a.yaml:1"]);
}
