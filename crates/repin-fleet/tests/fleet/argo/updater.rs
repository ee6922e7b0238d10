//! Image Updater's settings as rules.

use std::assert_matches;

use repin_fleet::{Method, Place, SecretRef, UpdaterRule};
use repin_source::{File, Text, TreePath};

use super::{application, assert_has};
use crate::support::{Repo, workload};

fn annotated(annotations: &[&str]) -> Repo {
    let lines: String = annotations
        .iter()
        .map(|line| format!("\n    argocd-image-updater.argoproj.io/{line}"))
        .collect();
    let metadata = format!("namespace: argocd\n  labels: {{team: a}}\n  annotations:{lines}");
    Repo::default()
        .file("app/all.yaml", workload("web", "web:1.0"))
        .file("app/kustomization.yaml", "resources: [all.yaml]\n")
        .file(
            "argocd/app.yaml",
            application("shop", "app", "").replace("namespace: argocd", &metadata),
        )
}

fn updater(spec: &str) -> String {
    format!(
        "---\napiVersion: argocd-image-updater.argoproj.io/v1alpha1\nkind: ImageUpdater\nmetadata: {{name: u, namespace: argocd}}\nspec: {spec}\n"
    )
}

fn rules(repo: &Repo) -> Vec<UpdaterRule> {
    repo.render().updater_rules(&[])
}

fn summary(rules: &[UpdaterRule]) -> Vec<String> {
    rules
        .iter()
        .map(|rule| format!("{} {}", rule.name, rule.policy.as_ref().unwrap().order))
        .collect()
}

#[test]
fn annotations_give_each_strategy_and_an_alias_beats_the_default() {
    let rules = rules(&annotated(&[
        "image-list: 'a=web:~1.2, b=r.io:5000/b, c=c, d=d:main, e'",
        "update-strategy: Alphabetical",
        "a.update-strategy: semver",
        "a.allow-tags: regexp:^1",
        "a.ignore-tags: 1.2.4, 1.2.9*",
        "a.pull-secret: secret:argocd/login#both",
        "c.update-strategy: latest",
        "d.update-strategy: digest",
        "write-back-method: git:secret:argocd/git",
        "git-branch: main:update-{{.SHA256}}",
    ]));
    let expected = [
        "a semver ~1.2",
        "b alphabetical asc",
        "c newest",
        "d digest of main",
        "e alphabetical asc",
    ];
    assert_eq!(summary(&rules), expected.map(|rest| format!("argocd/shop:{rest}")));
    let (first, policy) = (&rules[0], rules[0].policy.as_ref().unwrap());
    assert_eq!(
        ["1.2.3", "v1.2.3", "1.2.4", "1.2.90"].map(|tag| policy.fits(tag)),
        [true, false, false, false]
    );
    assert_eq!(first.span.as_ref().unwrap().as_str(), "web:~1.2");
    assert_eq!(
        first.pull_secret,
        Some(SecretRef { name: "login".into(), field: Some("both".into()) })
    );
    assert_eq!(first.delivery.method, Method::Git { secret: Some("git".into()) });
    assert_eq!(
        (first.delivery.base.as_deref(), first.delivery.push_template.as_deref()),
        (Some("main"), Some("update-{{.SHA256}}"))
    );
}

#[test]
fn each_write_back_target_has_its_place() {
    let path = |path| TreePath::new(path).unwrap();
    let cases = [
        ("argocd", "kustomization", Place::Application),
        ("git", "''", Place::OverrideFile),
        ("git", "kustomization", Place::Kustomization(path("app"))),
        ("git", "kustomization:../base", Place::Kustomization(path("base"))),
        ("git", "helmvalues:/values/a.yaml", Place::HelmValues(path("values/a.yaml"))),
        ("git", "values/a.yml", Place::HelmValues(path("values/a.yml"))),
    ];
    for (method, target, place) in cases {
        let rules = rules(&annotated(&[
            "image-list: web",
            &format!("write-back-method: {method}"),
            &format!("write-back-target: {target}"),
        ]));
        assert_eq!(rules[0].target.place, place, "{target}");
    }
    let elsewhere = annotated(&[
        "image-list: web",
        "write-back-method: git",
        "git-repository: https://git.example.com/other",
    ]);
    assert_matches!(rules(&elsewhere.remote(super::URL))[0].target.place, Place::Elsewhere(_));
}

#[test]
fn a_setting_that_cannot_work_is_an_error_at_its_line() {
    let cases = [
        ("update-strategy: semvar", "change it to `semver`"),
        ("a.allow-tags: ^1", "regexp:^1"),
        ("a.allow-tags: regexp:(", "regular expressions"),
        ("a.ignore-tags: '[a'", "glob"),
        ("a.platforms: windows", "windows"),
        ("a.pull-secret: ext:/bin/true", "run a program"),
        ("a.pull-secret: pullsecret:other/login", "Application's namespace"),
        ("a.helm.image-tag: a[x]", "index"),
        ("a.alow-tags: regexp:^1", "change it to `allow-tags`"),
        ("write-back-target: kustomization.yaml", "no write-back target"),
        ("write-back-target: helmvalues:../../x.yaml", "out of the repository"),
    ];
    for (line, said) in cases {
        let error = rules(&annotated(&["image-list: a=web", "write-back-method: git", line]))
            .remove(0)
            .policy
            .unwrap_err();
        assert_has(&format!("{error} {:?}", error.help), said);
        assert_eq!(error.span.as_ref().unwrap().to_string(), "argocd/app.yaml:11", "{line}");
    }
    assert_has(
        &rules(&annotated(&["image-list: web", "update-strategy: digest"]))
            .remove(0)
            .policy
            .unwrap_err()
            .message,
        "needs a tag",
    );
}

#[test]
fn the_most_specific_reference_wins_and_settings_merge_downwards() {
    let spec = |exact: &str| {
        updater(&format!(
            "{{commonUpdateSettings: {{updateStrategy: alphabetical, allowTags: 'regexp:^v'}}, applicationRefs: [\
             {{namePattern: 'sho*', images: [{{alias: glob, imageName: web}}]}}, \
             {{namePattern: '*', labelSelectors: {{matchLabels: {{team: a}}}}, useAnnotations: true}}, \
             {{namePattern: {exact}, images: [{{alias: exact, imageName: 'web:1.x', commonUpdateSettings: {{updateStrategy: semver}}}}]}}]}}"
        ))
    };
    let repo = annotated(&["image-list: noted=web"]);
    let exact = rules(&repo.clone().file("argocd/updater.yaml", spec("shop")));
    assert_eq!(summary(&exact), ["argocd/shop:exact semver 1.x"]);
    assert!(!exact[0].policy.as_ref().unwrap().fits("1.2.0"));
    let repo = repo.file("elsewhere/updater.yaml", spec("other"));
    assert_eq!(summary(&rules(&repo)), ["argocd/shop:noted semver *"]);
    let live = repin_yaml::parse_one(&Text::of(&File::detached("live", spec("shop")))).unwrap();
    assert_eq!(summary(&repo.render().updater_rules(&[live])), ["argocd/shop:exact semver 1.x"]);
}

#[test]
fn a_signature_check_is_never_dropped() {
    let spec = "{imagesVerification: {cosignKey: {secretName: keys, key: pub}}, applicationRefs: [{namePattern: shop, useAnnotations: true}]}";
    let fleet = annotated(&["image-list: web"]).file("argocd/updater.yaml", updater(spec)).render();
    assert_has(
        &fleet.updater_rules(&[]).remove(0).policy.unwrap_err().message,
        "Secret `keys`, which is not at hand",
    );
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: argocd}, data: {pub: UFVCTElDIEtFWQ==}}";
    let rules = fleet.updater_rules(&[repin_yaml::parse_one(&secret.into()).unwrap()]);
    assert_eq!(rules[0].policy.as_ref().unwrap().guards.key.as_deref(), Some("PUBLIC KEY"));
}
