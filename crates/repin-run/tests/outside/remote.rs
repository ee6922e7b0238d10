//! Repositories, files and charts, which are fetched only when that is asked for.

use std::fs;
use std::path::Path;
use std::process::Command;

use repin_run::outside::Reach;
use repin_testkit::fake::{Fake, Request, Response};
use repin_testkit::git::{Sandbox, run};
use repin_testkit::gitea::Gitea;
use repin_testkit::registry::Registry;

use super::{CHART, application, assert_has, images, named, pod, render};

fn reach(cache: &Path, remote: bool) -> Reach {
    Reach { remote, ambient: false, cache: Some(cache.into()), ..Reach::default() }
}

fn helm(folder: &Path) -> Command {
    let mut helm = Command::new("helm");
    helm.current_dir(folder).env("HOME", folder);
    helm
}

/// Leaves `app-0.1.0.tgz` in the folder.
fn package(folder: &Path) {
    fs::create_dir_all(folder.join("app/templates")).unwrap();
    fs::write(folder.join("app/Chart.yaml"), CHART).unwrap();
    fs::write(folder.join("app/templates/pod.yaml"), pod("web", "web:{{ .Values.tag }}")).unwrap();
    run(helm(folder).args(["package", "app"]));
}

#[test]
fn a_chart_and_its_values_come_from_a_server_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    package(folder.path());
    run(helm(folder.path()).args(["repo", "index", "."]));
    fs::write(folder.path().join("values.yaml"), "tag: far").unwrap();
    let root = folder.path().to_owned();
    let server = Fake::start(move |request: &Request| {
        Response::status(200).body(fs::read(root.join(&request.path[1..])).unwrap())
    });
    let url = server.url();
    let source = format!(
        "repoURL: '{url}', chart: app, targetRevision: 0.1.0, helm: {{valueFiles: ['{url}/values.yaml']}}"
    );
    let files = [("argocd/app.yaml", &application(&source)[..])];

    let offline = render(reach(folder.path(), false), &files);
    assert_has(
        named(&offline, "shop").render.releases[0].manifests.as_ref().unwrap_err(),
        "`--remote`",
    );
    assert!(server.requests().is_empty());
    for _ in 0..2 {
        assert_has(images(&render(reach(folder.path(), true), &files), "shop").concat(), "web:far");
    }
    assert_eq!(
        server.requests().iter().filter(|request| request.path.ends_with(".tgz")).count(),
        1
    );
}

#[test]
fn a_subchart_comes_from_a_registry() {
    let (folder, registry) = (tempfile::tempdir().unwrap(), Registry::start());
    package(folder.path());
    let repository = format!("oci://{}/charts", registry.host());
    run(helm(folder.path()).args(["push", "--plain-http", "app-0.1.0.tgz", &repository]));
    let chart = format!(
        "apiVersion: v2\nname: outer\nversion: 1.0.0\ndependencies: [{{name: app, version: 0.x, repository: '{repository}'}}]"
    );
    let files = [
        ("chart/Chart.yaml", &chart[..]),
        ("chart/values.yaml", "app: {tag: v2}"),
        ("argocd/app.yaml", &application("path: chart")),
    ];
    assert_eq!(
        images(&render(reach(folder.path(), true), &files), "shop"),
        ["web:v2 chart/values.yaml:1"]
    );
}

#[test]
fn a_repository_comes_from_a_forge_and_never_from_this_machine() {
    let (sandbox, gitea) = (Sandbox::new(), Gitea::shared());
    gitea.create_repository("manifests");
    let repo = sandbox.init("manifests");
    repo.write("app/pod.yaml", pod("web", "web:9"));
    repo.commit("Add a pod");
    repo.publish(&gitea.http_url_with_token("manifests"));
    let from = |url: &str| {
        let application =
            application(&format!("repoURL: '{url}', path: app, targetRevision: main"));
        render(reach(&sandbox.path("cache"), true), &[("argocd/app.yaml", &application)])
    };
    assert_has(
        images(&from(&gitea.http_url_with_token("manifests")), "shop").concat(),
        "web:9 127.0.0.1/",
    );
    assert_has(&named(&from(&repo.url()), "shop").render.gaps[0], "on this machine");
}
