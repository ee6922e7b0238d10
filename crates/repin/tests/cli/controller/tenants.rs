//! Nobody gets what is another namespace's, or the controller's.

use repin_testkit::git::Sandbox;
use repin_testkit::registry::{PASSWORD, Registry, Settings, USER};
use serde_json::json;

use super::team::*;
use crate::support::{marker, workload};

#[test]
fn private_tags_reach_only_the_namespaces_that_are_admitted() {
    let (sandbox, registry) =
        (Sandbox::new(), Registry::start_with(Settings { tls: None, password: true }));
    let (owner, other) = (Team::join(&sandbox, "owner"), Team::join(&sandbox, "other"));
    registry.seed("app", ["1.0.0", "1.7.7"]);
    let (image, private) =
        (format!("{}/app", registry.host()), json!({"secretRef": {"name": "pull"}}));
    owner.apply(&[owner.pull_secret("pull", &registry.host(), USER, PASSWORD)]);
    owner.set_up(&image, private.clone());
    owner.gets("main:app.yaml", ":1.7.7 ");

    let pinned = |name, policy| workload(name, &format!("{image}:1.0.0 {}", marker(policy)));
    other.repo.write("theirs.yaml", pinned("theirs", "owner:app"));
    other.repo.write("borrowed.yaml", pinned("borrowed", "other:borrowed"));
    other.repo.write("ruled/kustomization.yaml", "resources: [app.yaml]\n");
    other.repo.write("ruled/app.yaml", workload("ruled", &format!("{image}:1.0.0")));
    other.repo.write("repin.yaml", format!("images:\n  - {{image: \"{image}\", semver: 1.x}}\n"));
    other.set_up(&image, json!({}));
    other.apply(&[
        other.repository("by-name", &image, private.clone()),
        other.repository(
            "by-path",
            &image,
            json!({"secretRef": {"name": "../../owner/secrets/pull"}}),
        ),
        other.policy(
            "borrowed",
            json!({"imageRepositoryRef": {"name": "app", "namespace": "owner"}}),
        ),
    ]);
    other.says(REPOSITORY, "app", "False ReadOperationFailed");
    other.says(REPOSITORY, "by-name", "there is no Secret other/pull");
    other.says(REPOSITORY, "by-path", "False AuthenticationFailed there is no Secret");
    other.says(POLICY, "borrowed", "False AccessDenied");
    let said = other.says(AUTOMATION, "images", "[access-denied]");
    assert!(
        said.contains("no policy named `owner:app`") && said.contains("[scan-failed]"),
        "{said}"
    );
    assert!(!(said + &other.events()).contains("1.7.7"));
    assert_eq!(other.updates(), 0);

    let admits =
        json!({"accessFrom": {"namespaceSelectors": [{"matchLabels": {"trusted": "yes"}}]}});
    owner.apply(&[owner.repository("app", &image, merged(private, admits))]);
    other.cluster.kubectl("label namespace other trusted=yes");
    other.says(POLICY, "borrowed", "resolved to 1.7.7");
    other.gets("main:borrowed.yaml", ":1.7.7 ");
    assert!(other.fetched("show origin/main:ruled/app.yaml").contains(":1.0.0"));
}

#[test]
fn naming_a_repository_gives_neither_its_clone_nor_a_say_in_it() {
    let sandbox = Sandbox::new();
    let (team, intruder) = (Team::join(&sandbox, "resident"), Team::join(&sandbox, "visitor"));
    let image = team.image(&["1.0.0", "1.1.0"]);
    team.repo.write("own.yaml", workload("own", &format!("{image}:1.0.0 {}", marker(".:app"))));
    team.set_up(&image, json!({}));
    team.gets("main:own.yaml", ":1.1.0 ");
    intruder.apply(&[
        intruder.source(json!({"url": team.gitea.http_url("resident")})),
        intruder.repository("app", &image, json!({})),
        intruder.policy("app", json!({"policy": {"semver": {"range": "1.0.x"}}})),
        intruder.automation(json!({})),
    ]);
    intruder.says(AUTOMATION, "images", "False GitOperationFailed");
    team.image(&["1.2.0"]);
    team.gets("main:own.yaml", ":1.2.0 ");
}

#[test]
fn a_repository_runs_no_program_and_reads_no_file_of_the_controller() {
    let sandbox = Sandbox::new();
    let (team, release) = Team::apart(&sandbox, "confined", &["noCrossNamespaceRefs=true"]);
    let (own, image) = (Sandbox::new(), team.image(&["1.0.0", "1.1.0"]));
    let (ran, private) = (own.path("ran"), own.path("private.yaml"));
    std::fs::write(
        &private,
        workload("private", &format!("x:1 {}", marker("confined:only-in-a-private-file"))),
    )
    .unwrap();
    team.repo.script("helm", &format!("touch {}", ran.display()));
    std::fs::create_dir(own.path("bin")).unwrap();
    std::fs::copy(team.repo.path().join("helm"), own.path("bin/helm")).unwrap();
    std::os::unix::fs::symlink(&private, team.repo.path().join("link.yaml")).unwrap();
    team.repo.write("far/kustomization.yaml", format!("resources: [{}]\n", private.display()));
    team.repo.write("chart/kustomization.yaml", "helmCharts: [{name: app, releaseName: app}]\n");
    team.repo.write("chart/charts/app/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}\n");
    team.set_up(&image, json!({}));
    let controller = release.start_in(own, "");
    team.gets("main:app.yaml", ":1.1.0 ");
    let said = team.says(AUTOMATION, "images", "True");
    assert!(!(said + &controller.log()).contains("only-in-a-private-file") && !ran.exists());

    team.apply(&[
        team.policy("app", json!({"imageRepositoryRef": {"namespace": HOME}})),
        team.automation(json!({"sourceRef": {"namespace": HOME}})),
    ]);
    team.says(POLICY, "app", "False AccessDenied");
    team.says(AUTOMATION, "images", "False AccessDenied");
}
