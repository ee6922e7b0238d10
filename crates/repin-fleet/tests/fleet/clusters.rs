//! Which clusters and deployments are found, and whose files they render.

use std::sync::Arc;

use repin_fleet::{Fleet, Whereabouts};

use crate::support::*;

fn clusters(fleet: &Fleet) -> Vec<String> {
    fleet.clusters.iter().map(ToString::to_string).collect()
}

fn two_clusters() -> Repo {
    let mut repo = Repo::default()
        .file("base/app.yaml", workload("app", "app:${tag}"))
        .file("base/kustomization.yaml", "resources: [app.yaml]");
    for name in ["dev", "prod"] {
        let settings = object("v1", "ConfigMap", "settings", &format!("data: {{tag: {name}-1}}"));
        let from = "postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}";
        repo = (repo.cluster(&format!("clusters/{name}"), ""))
            .file(&format!("clusters/{name}/apps.yaml"), sync("app", "base", from))
            .file(
                &format!("clusters/{name}/apps.yaml"),
                sync("settings", &format!("settings/{name}"), ""),
            )
            .file(&format!("settings/{name}/all.yaml"), settings);
    }
    repo
}

#[test]
fn each_cluster_renders_a_shared_base_with_its_own_variables() {
    let fleet = two_clusters().render();
    assert_eq!(clusters(&fleet), ["clusters/dev", "clusters/prod"]);
    assert_eq!(
        ids(&fleet)[..3],
        [
            "clusters/dev:flux-system/flux-system",
            "clusters/dev:flux-system/app",
            "clusters/dev:flux-system/settings"
        ]
    );
    assert_eq!(fleet.deployments.len(), 6);
    assert_eq!(images(&fleet, "prod:app"), ["app:prod-1 settings/prod/all.yaml"]);
    assert!(fleet.strays.is_empty());
}

#[test]
fn an_edit_renders_only_what_depends_on_it() {
    let before = two_clusters().render();
    let after = edited(&before, "settings/dev/all.yaml", "dev-1", "dev-22");
    assert_eq!(ids(&before), ids(&after));
    let pairs = before.deployments.iter().zip(&after.deployments);
    let again: Vec<_> =
        pairs.filter(|(a, b)| !Arc::ptr_eq(&a.render, &b.render)).map(|(a, _)| &a.id).collect();
    assert_eq!(again, ["clusters/dev:flux-system/app", "clusters/dev:flux-system/settings"]);
    assert_eq!(images(&after, "dev:app"), ["app:dev-22 settings/dev/all.yaml"]);
    let back = after.after(before.tree().clone());
    assert_eq!(images(&back, "dev:app"), ["app:dev-1 settings/dev/all.yaml"]);
}

#[test]
fn deployments_are_selected_by_any_of_their_names() {
    let fleet = two_clusters().render();
    let cases: [(&str, &[usize]); 8] = [
        ("app", &[1, 4]),
        ("flux-system/app", &[1, 4]),
        ("./base/", &[1, 4]),
        ("clusters/prod", &[3, 4, 5]),
        ("clusters/prod:app", &[4]),
        ("dev:flux-system/settings", &[2]),
        ("settings/*", &[2, 5]),
        ("*:sett*", &[2, 5]),
    ];
    for (text, expected) in cases {
        assert_eq!(fleet.select(text).unwrap(), expected, "{text}");
    }
    assert_eq!(
        fleet.select("setings").unwrap_err().help.as_deref(),
        Some("change it to `settings`")
    );
}

#[test]
fn a_plain_kustomization_is_a_deployment_unless_something_includes_it() {
    let fleet = Repo::bootstrapped("cluster", "")
        .file("base/kustomization.yaml", "resources: []\nnamePrefix: a")
        .file("overlay/kustomization.yaml", "resources: [../base]")
        .file("part/kustomization.yaml", "kind: Component\nnamePrefix: b")
        .file("off/sync.yaml", sync("off", "unused", ""))
        .file("unused/kustomization.yaml", "namePrefix: c")
        .file("chart/Chart.yaml", "name: chart")
        .file("chart/templates/sync.yaml", sync("flux-system", "chart", ""))
        .render();
    assert_eq!(ids(&fleet), ["flux-system/flux-system", "overlay"]);
    assert_eq!(fleet.strays.len(), 1);
}

#[test]
fn a_folder_that_nothing_applies_is_an_entry() {
    let fleet = Repo::default()
        .file("a/deep/app.yaml", sync("app", "app", ""))
        .file("top/all.yaml", sync("middle", "a", ""))
        .file("top/more/source.yaml", git("flux-system", "https://example.com/a/b", ""))
        .file("app/app.yaml", workload("app", "app:1"))
        .render();
    assert_eq!(clusters(&fleet), ["top"]);
    assert_eq!(ids(&fleet), ["top", "flux-system/middle", "flux-system/app"]);
    assert!(fleet.strays.is_empty());
}

#[test]
fn cycles_end() {
    let fleet = Repo::bootstrapped("cluster", "")
        .file("cluster/a.yaml", sync("a", "a", ""))
        .file("a/b.yaml", sync("b", "b", ""))
        .file("b/a.yaml", sync("a", "a", "") + &sync("c", "b", "namePrefix: x"))
        .render();
    assert!(fleet.deployments.len() < 12, "{:?}", ids(&fleet));
}

#[test]
fn a_flux_instance_starts_a_cluster_with_its_patches() {
    let spec = "spec:
  sync: {kind: GitRepository, url: https://example.com/upstream/fleet, ref: refs/heads/live, path: clusters/a}
  kustomize:
    patches:
      - {target: {kind: Deployment}, patch: '- {op: add, path: /spec/replicas, value: 2}'}
      - {target: {kind: Kustomization}, patch: '- {op: add, path: /spec/postBuild, value: {substitute: {tag: v2}}}'}";
    let fleet = Repo::default()
        .remote("https://example.com/fork/fleet")
        .file("setup/flux.yaml", object("fluxcd.controlplane.io/v1", "FluxInstance", "flux", spec))
        .file("clusters/a/app.yaml", workload("app", "app:${tag}"))
        .render();
    assert_eq!(images(&fleet, "flux-system"), ["app:v2 setup/flux.yaml"]);
    assert_eq!(fleet.deployments[0].branch.as_deref(), Some("live"));
    for cluster in [Some(0), None] {
        assert_eq!(fleet.source(cluster, "flux-system", "flux-system").0, Whereabouts::Here);
    }
}

#[test]
fn other_repositories_are_gaps_even_where_the_path_exists() {
    let fleet = Repo::bootstrapped("cluster", "")
        .file("cluster/sources.yaml", git("flux-system", "ssh://git@example.com/acme/fleet", ""))
        .file("cluster/sources.yaml", git("same", "https://example.com/acme/fleet.git", ""))
        .file("cluster/sources.yaml", git("other", "https://example.com/acme/other", ""))
        .file(
            "cluster/apps.yaml",
            sync_from("same", "same", "app", "") + &sync_from("other", "other", "app", ""),
        )
        .file(
            "cluster/apps.yaml",
            sync_from("other", "root", "", "") + &sync_from("nowhere", "lost", "absent", ""),
        )
        .file("cluster/apps.yaml", sync("oci", "app", "").replace("GitRepository", "OCIRepository"))
        .file("app/app.yaml", workload("app", "app:1"))
        .render();
    assert_eq!(clusters(&fleet), ["cluster"]);
    assert_eq!(images(&fleet, "same"), ["app:1 app/app.yaml"]);
    for (name, word) in [
        ("other", "acme/other"),
        ("root", "acme/other"),
        ("lost", "nowhere"),
        ("oci", "OCIRepository"),
    ] {
        let render = &one(&fleet, name).render;
        assert!(render.objects.is_empty() && render.gaps[0].message.contains(word), "{render:?}");
    }
    assert!(fleet.problems().is_empty());
}

#[test]
fn a_cluster_of_another_checkout_renders_this_repository() {
    let other = Repo::bootstrapped("cluster", "")
        .file(
            "cluster/team.yaml",
            git("team", "ssh://git@example.com/team/app", "ref: {branch: main}"),
        )
        .file(
            "cluster/team.yaml",
            sync_from("team", "team", "deploy", "images: [{name: app, newName: team/app}]"),
        );
    let fleet = Repo::default()
        .remote("https://example.com/team/app.git")
        .file("deploy/kustomization.yaml", "resources: [app.yaml]")
        .file("deploy/app.yaml", workload("app", "app:1"))
        .with(other)
        .render();
    assert_eq!(clusters(&fleet), ["../other/cluster"]);
    assert_eq!(images(&fleet, "deploy"), ["team/app:1 deploy/app.yaml"]);
    assert_eq!(fleet.source(Some(0), "flux-system", "flux-system").0, Whereabouts::Foreign);
    assert_eq!(
        images(&edited(&fleet, "deploy/app.yaml", "app:1", "app:2"), "team"),
        ["team/app:2 deploy/app.yaml"]
    );
}

#[test]
fn included_files_stay_those_of_their_own_repository() {
    let include = "include: [{repository: {name: team}, fromPath: deploy, toPath: vendor/team}]";
    let fleet_repo = Repo::bootstrapped("cluster", "")
        .file("cluster/sources.yaml", git("flux-system", "https://example.com/acme/fleet", include))
        .file("cluster/sources.yaml", git("team", "https://example.com/team/app", ""))
        .file("cluster/app.yaml", sync("app", "overlay", ""))
        .file("overlay/kustomization.yaml", "resources: [../vendor/team]");
    let alone = fleet_repo.render();
    assert!(one(&alone, "app").render.gaps[0].message.contains("team/app"));
    assert!(alone.problems().is_empty());

    let fleet = Repo::default()
        .remote("https://example.com/team/app")
        .file("deploy/kustomization.yaml", "resources: [app.yaml]")
        .file("deploy/app.yaml", workload("app", "app:1"))
        .with(fleet_repo)
        .render();
    assert_eq!(ids(&fleet), ["flux-system/flux-system", "flux-system/app"]);
    assert_eq!(
        images(&edited(&fleet, "deploy/app.yaml", "app:1", "app:2"), "app"),
        ["app:2 deploy/app.yaml"]
    );
}

#[test]
fn ignored_files_are_not_applied() {
    let fleet = Repo::bootstrapped("cluster", "")
        .file(
            "cluster/source.yaml",
            git("flux-system", "https://example.com/a/b", "ignore: 'old.yaml'"),
        )
        .file("cluster/app.yaml", sync("app", "app", ""))
        .file("app/.sourceignore", "values.yaml\r\n")
        .file("app/values.yaml", "replicas: 1")
        .file("app/old.yaml", workload("old", "old:1"))
        .file("app/app.yaml", workload("app", "app:1"))
        .render();
    assert_eq!(images(&fleet, "flux-system/app"), ["app:1 app/app.yaml"]);
}
