//! Argo CD and Helm, from the command line to the files.

use std::path::Path;

use repin_testkit::git::{Repo, Sandbox, run};

use crate::support::{Repin, marker, policy, text, workload};

fn example(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("repo");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/argocd/.");
    run(repo.command("cp").arg("-R").arg(source).arg("."));
    repo.commit("Start");
    repo
}

fn images(repo: &Repo) -> Vec<String> {
    let listed = repo.repin("images -o json").exits(0).json();
    let images = listed["images"].as_array().unwrap().iter();
    images.map(|one| text(&one["image"]).trim_start_matches("ghcr.io/acme/").into()).collect()
}

#[test]
fn the_example_does_what_its_page_says() {
    let sandbox = Sandbox::new();
    let repo = example(&sandbox);
    assert_eq!(images(&repo), ["search:2.1.0", "shop:1.4.0", "shop:1.3.2", "status:0.8.0"]);
    assert_eq!(
        repo.repin("check -o json").exits(1).findings(),
        ["dead-override argocd/status.yaml:17"]
    );
    for command in repo.read("README.md").lines().filter_map(|line| line.strip_prefix("repin ")) {
        repo.repin(command).exits(0);
    }
    assert_eq!(images(&repo), ["search:2.2.0", "shop:1.5.0", "shop:1.5.0", "status:0.9.0"]);
    let touched =
        "2\t2\targocd/shop.yaml\n1\t1\targocd/status.yaml\n1\t1\tcharts/search/production.yaml";
    assert_eq!(repo.git(&["diff", "--numstat"]).trim(), touched);
}

#[test]
fn a_marker_that_argo_cd_overrides_names_what_hides_it() {
    let sandbox = Sandbox::new();
    let repo = example(&sandbox);
    repo.repin("check --fix").exits(0);
    repo.write("policy.yaml", policy("any", "ghcr.io/acme/status", "*"));
    for (file, tag, winner) in [
        ("apps/status/kustomization.yaml", "0.8.0", "argocd/status.yaml"),
        ("charts/search/values.yaml", "dev", "charts/search/production.yaml"),
    ] {
        let before = repo.read(file);
        repo.write(file, before.replace(tag, &format!("{tag} {}", marker("apps:any:tag"))));
        let checked = repo.repin("check -o json").exits(1);
        assert!(checked.findings()[0].starts_with(&format!("shadowed-pin {file}")), "{checked:?}");
        assert!(checked.stdout.contains(winner), "{checked:?}");
        repo.write(file, before);
    }
}

#[test]
fn a_tag_that_helm_would_turn_into_a_number_is_quoted_or_refused() {
    let sandbox = Sandbox::new();
    let repo = example(&sandbox);
    repo.repin("set ghcr.io/acme/search:2.10 --in search -o json").exits(0);
    assert_eq!(repo.read("charts/search/production.yaml"), "image:\n  tag: \"2.10\"\n");

    let template = workload("search", "ghcr.io/acme/search:{{ .Values.image.tag | float64 }}");
    repo.write("charts/search/templates/deployment.yaml", template);
    repo.write("charts/search/production.yaml", "image:\n  tag: '2.9'\n");
    let refused = repo.repin("set ghcr.io/acme/search:2.10 --in search -o json").exits(1);
    assert_eq!(refused.findings(), ["breaks-render charts/search/production.yaml:2"]);
    assert_eq!(images(&repo)[0], "search:2.9");
}

#[test]
fn proof_finds_the_value_that_a_chart_uses_among_equal_ones() {
    let sandbox = Sandbox::new();
    let repo = example(&sandbox);
    let image = r#"ghcr.io/acme/search:{{ (index .Values "b").tag }}"#;
    repo.write("charts/search/templates/deployment.yaml", workload("search", image));
    repo.write("charts/search/production.yaml", "a:\n  tag: 2.1.0\nb:\n  tag: 2.1.0\n");
    repo.repin("set ghcr.io/acme/search:2.2.0 --in search -o json").exits(0);
    assert_eq!(repo.read("charts/search/production.yaml"), "a:\n  tag: 2.1.0\nb:\n  tag: 2.2.0\n");
}

#[test]
fn an_override_takes_the_name_that_another_repository_renames() {
    let sandbox = Sandbox::new();
    let (fleet, source) = (example(&sandbox), sandbox.init("source"));
    let url = "https://git.example.test/acme/source";
    source.git(&["remote", "add", "origin", url]);
    source.write("app/app.yaml", workload("web", "placeholder"));
    let rename = "images: [{name: placeholder, newName: busybox, newTag: '1'}]";
    source.write("app/kustomization.yaml", format!("resources: [app.yaml]\n{rename}\n"));
    let head = "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: web}";
    fleet.write(
        "argocd/web.yaml",
        format!("{head}\nspec:\n  source:\n    repoURL: {url}\n    path: app\n"),
    );
    fleet.repin(&format!("set busybox:2 --in web --with {}", source.path().display())).exits(0);
    assert!(fleet.read("argocd/web.yaml").ends_with("- placeholder=busybox:2\n"));
}

#[test]
fn a_value_for_a_subchart_that_is_not_at_hand_is_written_as_unverified() {
    let sandbox = Sandbox::new();
    let repo = example(&sandbox);
    let dependency =
        "dependencies: [{name: cache, version: 1.0.0, repository: 'oci://127.0.0.1:1/a'}]";
    repo.write("charts/search/Chart.yaml", repo.read("charts/search/Chart.yaml") + dependency);
    let values = |tag| format!("cache:\n  image: {{repository: ghcr.io/acme/cache, tag: {tag}}}\n");
    repo.write("charts/search/production.yaml", values("7.0.0"));
    let set = repo.repin("set ghcr.io/acme/cache:7.1.0 --in search -o json").exits(0).json();
    assert_eq!(set["changes"][0]["proof"], "unverified");
    assert!(text(&set["changes"][0]["reason"]).contains("the subchart cache"), "{set}");
    assert_eq!(repo.read("charts/search/production.yaml"), values("7.1.0"));
}
