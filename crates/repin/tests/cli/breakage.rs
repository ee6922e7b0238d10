//! A cluster that cannot be rendered whole keeps its deployments, its policies and its rules.

use repin_testkit::git::{Repo, Sandbox};

use crate::fleets::{automation, own_sync};
use crate::support::{Repin, marker, policy, workload};

const APP: &str = "ghcr.io/acme/app";

/// The clusters `staging` and `production`, each with the Kustomization `web` of this folder.
fn clusters<'a>(sandbox: &'a Sandbox, folder: impl Fn(&str) -> String) -> Repo<'a> {
    let repo = sandbox.init("fleet");
    repo.tags(APP, &["1.0.0", "1.1.0", "2.0.0"]);
    for name in ["staging", "production"] {
        let entry = own_sync("flux-system", &format!("clusters/{name}"), "");
        repo.write(
            &format!("clusters/{name}/sync.yaml"),
            entry + &own_sync("web", &folder(name), ""),
        );
        repo.write(&format!("{}/app.yaml", folder(name)), workload("app", &format!("{APP}:1.0.0")));
    }
    repo
}

fn break_production(repo: &Repo) {
    repo.write("clusters/production/values.yaml", "replicas: 1\n");
}

#[test]
fn a_rule_for_a_broken_cluster_still_counts() {
    let sandbox = Sandbox::new();
    let repo = clusters(&sandbox, |name| format!("apps/{name}"));
    let rules = "images:\n- {image: '*', in: [clusters/production], ignore: true}\n\
                 - {image: '*', follow: major}\n";
    break_production(repo.write("repin.yaml", rules));
    assert_eq!(repo.json("plan").exits(0).changes(), ["apps/staging/app.yaml:11 2.0.0 verified"]);
}

#[test]
fn a_broken_cluster_still_shares_its_folder() {
    let sandbox = Sandbox::new();
    let repo = clusters(&sandbox, |_| "apps".into());
    break_production(&repo);
    repo.json(&format!("set {APP}:1.1.0 --in staging")).exits(0);
    assert!(repo.read("apps/app.yaml").contains(":1.0.0"));
    assert!(repo.read("clusters/staging/sync.yaml").contains("1.1.0"));

    let set = repo.json(&format!("set {APP}:1.1.0 --in production")).exits(0);
    assert!(set.findings().contains(&"passed-over clusters/production/values.yaml:1".into()));
}

#[test]
fn a_broken_cluster_never_takes_anothers_policy() {
    let narrow = policy("app", APP, "1.x");
    let narrowing = "resources: [sync.yaml, images.yaml, missing.yaml]\n\
                     patches: [{target: {kind: ImagePolicy}, path: narrow.yaml}]\n";
    for (own, kustomization, wanted) in [
        (narrow.clone(), None, ":1.1.0"),
        (narrow + "a: [\n", None, ":1.0.0"),
        (policy("app", APP, "*"), Some(narrowing), ":1.0.0"),
    ] {
        let sandbox = Sandbox::new();
        let repo = clusters(&sandbox, |name| format!("apps/{name}"));
        for (name, policy) in [("staging", policy("app", APP, "*")), ("production", own)] {
            let pinned = workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app")));
            let objects = automation("flux-system", &format!("apps/{name}")) + &policy;
            repo.write(&format!("apps/{name}/app.yaml"), pinned)
                .write(&format!("clusters/{name}/images.yaml"), objects);
        }
        break_production(&repo);
        kustomization
            .inspect(|text| _ = repo.write("clusters/production/kustomization.yaml", text));
        repo.json("update --exit-zero").exits(0);
        assert!(repo.read("apps/staging/app.yaml").contains(":2.0.0"));
        assert!(repo.read("apps/production/app.yaml").contains(wanted), "{kustomization:?}");
    }
}

#[test]
fn a_broken_deployment_still_shares_its_variables() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("fleet");
    let from = "postBuild: {substituteFrom: [{kind: ConfigMap, name: tags}]}";
    let tags = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: tags, namespace: flux-system}\n\
                data: {tag: 1.0.0}\n";
    let mut syncs = own_sync("flux-system", "cluster", "");
    for name in ["web", "jobs"] {
        syncs += &own_sync(name, name, from);
        repo.write(&format!("{name}/app.yaml"), workload(name, &format!("{APP}:${{tag}}")));
    }
    repo.write("cluster/sync.yaml", syncs)
        .write("cluster/tags.yaml", tags)
        .write("jobs/kustomization.yaml", "resources: [app.yaml, missing.yaml]\n")
        .tags(APP, &[]);
    assert_eq!(repo.json(&format!("set {APP}:1.1.0 --in web")).exits(0).changes().len(), 1);
    assert_eq!(repo.read("cluster/tags.yaml"), tags);
}
