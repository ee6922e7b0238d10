//! What rendering shows to be wrong, and the fixes.

use repin_fleet::{Fleet, ProblemKind};

use crate::support::*;

fn kinds(fleet: &Fleet) -> Vec<ProblemKind> {
    fleet.problems().iter().map(|problem| problem.kind).collect()
}

#[test]
fn a_parent_that_takes_a_childs_variable_is_named_and_mended() {
    let child = "postBuild: {substitute: {tag: v2}}
  patches:
    - target: {kind: Deployment}
      patch: |
        - op: replace
          path: /spec/template/spec/containers/0/image
          value: ${registry}/app:${tag}";
    for version in ["v1.8.0", "v1.9.4"] {
        let fleet =
            Repo::bootstrapped("cluster", "postBuild: {substitute: {registry: example.com}}")
                .file("cluster/flux.yaml", controller(version))
                .file("cluster/app.yaml", sync("app", "src", child))
                .file("src/app.yaml", workload("app", "app:1"))
                .render();
        assert_eq!(kinds(&fleet), [ProblemKind::EmptySubstitution], "{version}");
        let problem = &fleet.problems()[0];
        assert!(
            problem.diagnostic.message.contains("`tag`")
                && problem.diagnostic.message.contains("flux-system/flux-system")
        );
        let mended = applied(&fleet, &problem.fix);
        assert_eq!(kinds(&mended), []);
        assert_eq!(images(&mended, "app"), ["example.com/app:v2 cluster/app.yaml"]);
    }
}

#[test]
fn one_broken_base_is_one_problem() {
    let mut repo = Repo::default().file("base/kustomization.yaml", "resources: [absent.yaml]");
    for name in ["a", "b"] {
        repo = repo.cluster(name, "").file(&format!("{name}/app.yaml"), sync("app", "base", ""));
    }
    let problems = repo.render().problems();
    assert_eq!(problems.len(), 1);
    assert_eq!((problems[0].kind, problems[0].deployments.len()), (ProblemKind::RenderFailed, 2));
}

#[test]
fn the_policies_of_a_deployment_that_fails_are_read_from_their_files() {
    let fleet = Repo::default()
        .file(
            "a/kustomization.yaml",
            "resources: [policy.yaml, absent.yaml]\npatches: [{path: patch.yaml}]",
        )
        .file("a/policy.yaml", object("image.toolkit.fluxcd.io/v1", "ImagePolicy", "a", ""))
        .file("a/patch.yaml", object("image.toolkit.fluxcd.io/v1", "ImagePolicy", "a", ""))
        .render();
    let render = &fleet.deployments[0].render;
    assert_eq!((render.remnants.len(), render.is_in_doubt), (1, true));
}

fn overlay(images: &str) -> Repo {
    Repo::default()
        .file(
            "base/app.yaml",
            workload("app", "placeholder") + &workload("web", "docker.io/library/nginx:1"),
        )
        .file(
            "base/kustomization.yaml",
            "resources: [app.yaml]\nimages: [{name: placeholder, newName: app, newTag: v1}]",
        )
        .file("live/kustomization.yaml", format!("resources: [../base]\nimages: [{images}]"))
}

#[test]
fn a_dead_override_gets_the_name_that_works() {
    for (entry, runs) in [
        ("{name: placeholder, newTag: v2}", "app:v2"),
        ("{name: nginx, newTag: v2}", "docker.io/library/nginx:v2"),
    ] {
        let fleet = overlay(entry).render();
        assert_eq!(kinds(&fleet), [ProblemKind::DeadOverride]);
        let mended = applied(&fleet, &fleet.problems()[0].fix);
        assert!(
            images(&mended, "live").contains(&format!("{runs} live/kustomization.yaml")),
            "{entry}"
        );
    }
    let both = overlay("{name: nginx, newTag: v2}, {name: docker.io/library/nginx, newTag: v3}");
    assert_eq!(both.render().problems()[0].fix, []);
    let typo = &overlay("{name: apq, newTag: v2}").render().problems()[0];
    assert!(typo.fix.is_empty() && typo.diagnostic.help.as_ref().unwrap().contains("`app`"));
}

#[test]
fn an_override_that_may_have_a_use_is_no_fault() {
    let restated = overlay("{name: app, newTag: v1}");
    let offered = (overlay("").file("live/kustomization.yaml", "\ncomponents: [../part]"))
        .file("part/kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nimages: [{name: other, newTag: v1}]");
    let remote = overlay("{name: other, newTag: v1}")
        .file("live/kustomization.yaml", "\nbases: ['https://example.com/a/b//c']");
    for repo in [restated, offered, remote] {
        assert_eq!(kinds(&repo.render()), []);
    }
}

#[test]
fn what_hangs_on_a_parent_or_a_source_that_may_not_be_there_is_no_failure() {
    let optional = "postBuild: {substituteFrom: [{kind: ConfigMap, name: absent, optional: true}]}";
    let repo = |post_build: &str| {
        Repo::default()
            .remote("https://example.com/a/b")
            .file("top/all.yaml", git("flux-system", "https://example.com/a/b", ""))
            .file("top/all.yaml", sync("zoned", "${zone}", "") + &sync("app", "src", post_build))
            .file("src/map.yaml", object("v1", "ConfigMap", "map", "data: {a: '${b.c}'}"))
    };
    assert_eq!(kinds(&repo(optional).render()), []);
    assert_eq!(
        kinds(&repo(&optional.replace("true", "false")).render()),
        [ProblemKind::RenderFailed]
    );
}
