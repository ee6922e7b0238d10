//! Sources, their types and their override files.

use repin_yaml::{Node, to_json};

use super::{URL, application, assert_has, built, dead, failure, gaps, running};
use crate::support::{Repo, edited, ids, images, one, workload};

fn kustomized(more: &str) -> Repo {
    Repo::default()
        .file("app/all.yaml", workload("web", "web:1") + &workload("db", "db:1"))
        .file("app/kustomization.yaml", "resources: [all.yaml]\n")
        .file("argocd/app.yaml", application("shop", "app", more))
}

#[test]
fn every_edit_is_kustomizes_own() {
    let file = "namePrefix: old-\ncommonLabels: {team: a}\nlabels: [{pairs: {tier: a}}]\nreplicas: [{name: web, count: 1}]\n";
    let cases = [
        (
            "{namePrefix: new-, nameSuffix: -x, namespace: other}",
            "set nameprefix -- new-;set namesuffix -- -x;set namespace -- other",
        ),
        ("{replicas: [{name: web, count: 3}, {name: db, count: '2'}]}", "set replicas web=3 db=2"),
        ("{replicas: [{name: none, count: 3}]}", "set replicas none=3"),
        ("{commonLabels: {app: $ARGOCD_APP_NAME}}", "add label app:shop"),
        ("{commonLabels: {team: b}}", "add label team:b"),
        ("{commonLabels: {team: b}, forceCommonLabels: true}", "add label --force team:b"),
        (
            "{commonLabels: {zone: b}, labelWithoutSelector: true}",
            "add label --without-selector zone:b",
        ),
        (
            "{commonLabels: {tier: b}, labelWithoutSelector: true}",
            "add label --without-selector tier:b",
        ),
        (
            "{commonLabels: {tier: b}, labelWithoutSelector: true, labelIncludeTemplates: true}",
            "add label --without-selector --include-templates tier:b",
        ),
        (
            "{commonLabels: {zone: b}, labelIncludeTemplates: true}",
            "add label --include-templates zone:b",
        ),
        (
            "{commonAnnotations: {a: $ARGOCD_APP_NAME, b: '\"q\"'}}",
            "add annotation a:$ARGOCD_APP_NAME b:\"q\"",
        ),
        (
            "{components: [../part, ../part, ../none], ignoreMissingComponents: true}",
            "add component ../part",
        ),
        ("{components: [../none]}", "add component ../none"),
        ("{images: [web]}", "set image web"),
    ];
    for (block, commands) in cases {
        let fleet = kustomized(&format!("kustomize: {block}"))
            .file("app/kustomization.yaml", file)
            .file("part/kustomization.yaml", "kind: Component\nimages: [{name: db, newTag: '2'}]")
            .render();
        let edits: Vec<_> =
            commands.split(';').map(|edit| edit.split(' ').map(String::from).collect()).collect();
        let json = |node: &Node| to_json(node).unwrap();
        let render = &one(&fleet, "shop").render;
        let ours = render
            .failure
            .is_none()
            .then(|| render.objects.iter().map(|object| json(&object.node)).collect::<Vec<_>>());
        assert_eq!(
            ours,
            built(fleet.tree(), "app", &edits).map(|objects| objects.iter().map(json).collect()),
            "{block}"
        );
    }
}

#[test]
fn patches_follow_the_files_own() {
    let patch = "{target: {name: web}, patch: '- {op: replace, path: /spec/template/spec/containers/0/image, value: \"web:TAG\"}'}";
    let repo = kustomized(&format!("kustomize: {{patches: [{}]}}", patch.replace("TAG", "3")));
    let fleet = repo
        .file("app/kustomization.yaml", format!("patches: [{}]", patch.replace("TAG", "2")))
        .render();
    assert_eq!(images(&fleet, "shop"), ["db:1 app/all.yaml", "web:3 argocd/app.yaml"]);
}

#[test]
fn git_beats_the_application_and_a_list_hides_the_one_below() {
    let repo = kustomized("kustomize: {images: ['web:2', 'db:2'], namePrefix: p-}");
    let repo = repo.file("app/.argocd-source.yaml", "kustomize: {images: ['web:3']}");
    let fleet = repo.render();
    assert_eq!(running(&fleet, "shop"), ["db:1", "web:3"]);
    assert_eq!(one(&fleet, "shop").render.objects[0].id.name, "p-db");
    let [lost] = &dead(&fleet)[..] else { panic!("{:?}", dead(&fleet)) };
    assert_has(
        lost,
        "`db:2` changes nothing in shop: the list in .argocd-source.yaml replaces this one whole",
    );

    let own = "\u{feff}Kustomize:\r\n  IMAGES: ['web:4']\r\npath: elsewhere\r\n";
    let fleet = repo.clone().file("app/.argocd-source-shop.yaml", own).render();
    assert_eq!(images(&fleet, "shop"), ["db:1 app/all.yaml", "web:4 app/.argocd-source-shop.yaml"]);
    assert_has(
        &failure(&repo.file("app/.argocd-source-shop.yaml", "a\nb: c").render(), "shop"),
        "app/.argocd-source-shop.yaml:",
    );
}

#[test]
fn a_source_has_one_type() {
    assert_eq!(
        running(
            &kustomized("helm: {}\n    directory: {recurse: false}")
                .file("app/Chart.yaml", "")
                .render(),
            "shop"
        )
        .len(),
        2
    );
    let both = kustomized("helm: {releaseName: x}")
        .file("app/.argocd-source.yaml", "kustomize: {namePrefix: p-}");
    assert_has(&failure(&both.render(), "shop"), "both `kustomize` and `helm`");
    let plugin = kustomized("plugin: {name: envsubst}").render();
    assert_has(&gaps(&plugin, "shop"), "needs a plugin");
    assert!(!ids(&plugin).contains(&"app"));
}

#[test]
fn a_directory_takes_what_looks_like_manifests() {
    let render = |more: &str| {
        Repo::default()
            .file("app/.hidden.yaml", workload("a", "a:1"))
            .file("app/b.json", r#"{"kind": "List", "items": [{"kind": "Pod", "metadata": {"name": "b"}, "spec": {"containers": [{"image": "b:1"}]}}]}"#)
            .file("app/skipped.yaml", format!("# +argocd:skip-file-rendering\n{}", workload("s", "s:1")))
            .file("app/values.yaml", "image: v:1")
            .file("app/sub/c.yml", workload("c", "c:1"))
            .file("app/sub/lib.jsonnet", "{}")
            .file("argocd/app.yaml", application("shop", "app", more))
            .render()
    };
    let flat = render("");
    assert_eq!(
        (running(&flat, "shop"), gaps(&flat, "shop")),
        (vec!["a:1".into(), "b:1".into()], String::new())
    );
    assert_eq!(one(&flat, "shop").render.objects[1].id.to_string(), "Pod/shop/b");
    assert!(!one(&flat, "shop").render.reads.files().any(|file| file.name() == "values.yaml"));
    assert_has(
        &gaps(&render("directory: {recurse: true}"), "shop"),
        "app/sub/lib.jsonnet:1: repin does not run Jsonnet",
    );
    assert_eq!(
        running(
            &render("directory: {recurse: true, include: '{*.yml,*.json}', exclude: 'b*'}"),
            "shop"
        ),
        ["c:1"]
    );
}

#[test]
fn a_manifest_that_argo_cd_cannot_read_fails_the_directory() {
    let repo = Repo::default()
        .file("app/a.yaml", workload("a", "a:1") + "---\n[")
        .file("argocd/app.yaml", application("shop", "app", ""));
    assert_has(&failure(&repo.render(), "shop"), "app/a.yaml:");
}

#[test]
fn a_later_source_wins() {
    let sources = format!(
        "sources:\n  - {{repoURL: '{URL}', path: app}}\n  - {{repoURL: '{URL}', path: hotfix}}\n  - {{repoURL: '{URL}', ref: values}}\n"
    );
    let mut repo = kustomized("").file("hotfix/web.yaml", workload("web", "web:9"));
    repo = repo.file("argocd/app.yaml", format!("  {sources}"));
    let fleet = repo.render();
    assert_eq!(running(&fleet, "shop"), ["db:1", "web:9"]);
    assert_eq!(one(&fleet, "shop").render.images()[1].reference.history().last().unwrap(), "web:1");
}

#[test]
fn apps_of_apps_are_followed_and_rendered_again_only_when_touched() {
    let repo = kustomized("kustomize: {images: ['web:2']}")
        .file("argocd/root.yaml", application("root", "argocd", ""));
    let fleet = repo.render();
    assert!(
        ids(&fleet).contains(&"argocd/root") && !ids(&fleet).contains(&"app"),
        "{:?}",
        ids(&fleet)
    );
    assert_eq!(
        running(&edited(&fleet, "argocd/app.yaml", "web:2", "web:3"), "shop"),
        ["db:1", "web:3"]
    );
    let after = edited(&fleet, "app/all.yaml", "db:1", "db:2");
    assert_eq!(running(&after, "shop"), ["db:2", "web:2"]);
    assert!(std::sync::Arc::ptr_eq(&one(&fleet, "root").render, &one(&after, "root").render));
}

#[test]
fn what_is_not_at_hand_is_a_gap_and_what_is_missing_here_is_a_failure() {
    assert_has(
        &gaps(&kustomized("").remote("git@git.example.com:acme/other").render(), "shop"),
        "git.example.com/acme/repo is not at hand",
    );
    assert_has(&gaps(&kustomized("targetRevision: v1.2.3").render(), "shop"), "held at v1.2.3");
    assert_has(
        &gaps(&kustomized("kustomize: {images: ['web:$ARGOCD_APP_REVISION']}").render(), "shop"),
        "depends on the commit",
    );
    let lost = Repo::default().file("argocd/app.yaml", application("shop", "none", ""));
    assert_has(&gaps(&lost.render(), "shop"), "is not at hand");
    assert_has(
        &failure(&lost.remote(URL).render(), "shop"),
        "argocd/app.yaml:11: the path none is no folder",
    );
    assert_eq!(
        one(&kustomized("targetRevision: release").render(), "shop").branch.as_deref(),
        Some("release")
    );
}
