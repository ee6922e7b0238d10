//! A person's change stands.

use repin_testkit::git::{Repo, Sandbox};

use crate::fleets::own_sync;
use crate::rules::{application, chart, deployed, overlays};
use crate::support::{Repin, digest, marker, policy, workload};

const APP: &str = "ghcr.io/acme/app";
const HELD: [&str; 1] = ["held a.yaml:1"];

fn pin(tag: &str) -> String {
    format!("tag: {tag} {}\n", marker("apps:app:tag"))
}

/// repin moved the pin to 1.1.0, and a person took that back.
fn reverted(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("repo");
    repo.write("policy.yaml", policy("app", APP, "1.x"))
        .write("a.yaml", pin("1.0.0"))
        .tags(APP, &["1.0.0", "1.1.0"])
        .commit("Set up");
    repo.json("update --commit").exits(0);
    repo.git(&["revert", "--no-edit", "HEAD"]);
    repo
}

#[test]
fn a_revert_stands_through_other_edits_and_a_rename() {
    let sandbox = Sandbox::new();
    let repo = reverted(&sandbox);
    assert_eq!(repo.json("plan").exits(0).findings(), HELD);
    repo.write("a.yaml", format!("other: 1.0.0\n{}", pin("1.0.0"))).commit("Add a line");
    repo.git(&["mv", "a.yaml", "b.yaml"]);
    repo.commit("Rename");
    assert_eq!(repo.json("plan").exits(0).findings(), ["held b.yaml:2"]);
    assert_eq!(repo.json("plan --force").exits(0).changes().len(), 1);
}

#[test]
fn an_edit_of_that_policy_ends_the_hold() {
    let sandbox = Sandbox::new();
    let repo = reverted(&sandbox);
    repo.write("policy.yaml", policy("other", APP, "2.x") + &policy("app", APP, "1.x"))
        .commit("Add another policy");
    assert_eq!(repo.json("plan").exits(0).findings(), HELD);
    repo.write("policy.yaml", policy("app", APP, ">=1.1.0"));
    assert_eq!(repo.json("plan").exits(0).changes().len(), 1);
    repo.commit("Ask for the fix");
    assert_eq!(repo.json("plan").exits(0).changes().len(), 1);
    repo.write("policy.yaml", policy("app", APP, "1.x")).commit("Take the range back");
    assert_eq!(repo.json("plan").exits(0).changes().len(), 1);
}

#[test]
fn a_revert_to_a_prefix_of_the_bad_tag_is_seen() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("policy.yaml", policy("app", APP, "1.x"))
        .write("a.yaml", pin("1.0.10"))
        .commit("Set up");
    repo.write("a.yaml", pin("1.0.1")).tags(APP, &["1.0.1", "1.0.10"]).commit("Go back");
    assert_eq!(repo.json("plan").exits(0).findings(), HELD);
}

#[test]
fn a_promotion_by_a_fast_forward_stands() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let rule = |branch| {
        format!(
            "- {{image: {APP}, branch: {branch}, filter: '^{branch}-(.*)', extract: $1, numerical: asc}}\n"
        )
    };
    repo.write("repin.yaml", format!("images:\n{}{}", rule("main"), rule("release")))
        .commit("Set up");
    repo.tags(APP, &["main-1@2026-01-01", "release-2@2026-01-02"])
        .git(&["switch", "-c", "release"]);
    repo.json("update --commit").exits(0);
    repo.git(&["switch", "main"]);
    repo.git(&["merge", "--ff-only", "release"]);

    assert_eq!(repo.json("plan").exits(0).findings(), ["held base/all.yaml:11"]);
    assert_eq!(
        repo.tags(APP, &["main-3@2026-01-03"]).json("plan").changes(),
        ["base/all.yaml:11 main-3 verified"]
    );
}

#[test]
fn an_edit_of_the_policy_in_another_checkout_ends_the_hold() {
    let sandbox = Sandbox::new();
    let fleet = sandbox.init("fleet");
    fleet.write("policy.yaml", policy("app", APP, "1.x")).commit("Add the policy");
    let repo = reverted(&sandbox);
    repo.write("policy.yaml", "").commit("Move the policy");
    fleet.write("policy.yaml", policy("other", APP, "2.x") + &policy("app", APP, "1.x"));
    assert_eq!(repo.json("plan --with ../fleet").exits(0).findings(), HELD);
    fleet.write("policy.yaml", policy("app", APP, ">=1.1.0"));
    assert_eq!(repo.json("plan --with ../fleet").exits(0).changes().len(), 1);
}

#[test]
fn fluxs_own_commits_are_updates() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("policy.yaml", policy("app", APP, "1.x"))
        .write("a.yaml", pin("1.1.0"))
        .tags(APP, &["1.0.0", "1.1.0"])
        .commit("Set up");
    repo.write("a.yaml", pin("1.0.0")).commit("Update from image update automation");
    assert_eq!(repo.json("plan").exits(0).changes().len(), 1);
    repo.git(&["commit", "--amend", "-m", "Go back"]);
    assert_eq!(repo.json("plan").exits(0).findings(), HELD);
}

#[test]
fn a_tag_that_does_not_fit_stays_until_the_choice_is_known_to_be_newer() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("policy.yaml", policy("app", APP, "1.x"))
        .write("a.yaml", pin("1.0.0"))
        .tags(APP, &["1.1.0"])
        .commit("Set up");
    repo.write("a.yaml", pin("hotfix")).commit("Try a fix");
    assert_eq!(repo.json("plan").changes().len(), 1, "the registry does not have that tag");

    let severity = || repo.json("plan").exits(0).json()["findings"][0]["severity"].clone();
    repo.tags(APP, &["hotfix"]);
    assert_eq!(severity(), "warning");
    repo.tags(APP, &["hotfix@2026-02-01", "1.1.0@2026-01-01"]);
    assert_eq!(severity(), "note");
    assert_eq!(
        repo.tags(APP, &["1.2.0@2026-03-01"]).json("plan").changes(),
        ["a.yaml:1 1.2.0 unverified"]
    );
}

#[test]
fn a_shallow_clone_fetches_its_history_or_holds() {
    let sandbox = Sandbox::new();
    let origin = reverted(&sandbox);
    origin.write("other.txt", "").commit("Go on");
    let clone = |name: &str| {
        let clone = sandbox
            .create(name, &["clone", "--depth=1", &format!("file://{}", origin.path().display())]);
        clone.tags(APP, &["1.0.0", "1.1.0"]);
        clone
    };
    assert_eq!(clone("near").json("plan").exits(0).json()["findings"][0]["severity"], "note");
    let cut_off = clone("far");
    cut_off.git(&["remote", "remove", "origin"]);
    let ran = cut_off.json("plan").exits(0);
    assert_eq!(
        (ran.changes().len(), &ran.json()["findings"][0]["severity"]),
        (0, &"warning".into())
    );
}

#[test]
fn an_override_stands_whether_it_was_added_or_removed() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.write("repin.yaml", format!("images: [{{image: {APP}, in: [staging], semver: 1.x}}]"))
        .commit("Set up");
    repo.json("update --commit").exits(0);
    repo.git(&["revert", "--no-edit", "HEAD"]);
    assert_eq!(repo.json("update").exits(0).findings(), ["held base/all.yaml:11"]);

    repo.write("repin.yaml", format!("images: [{{image: {APP}, semver: '>=1'}}]"))
        .commit("Update everywhere");
    repo.json("update --commit").exits(0);
    repo.json(&format!("set {APP}:1.0.0 --in production --commit")).exits(0);
    assert_eq!(repo.json("update").exits(0).findings(), ["held production/kustomization.yaml:5"]);
    assert_eq!(
        [&deployed(&repo, "staging")[0], &deployed(&repo, "production")[0]],
        ["app:1.1.0", "app:1.0.0"]
    );
}

#[test]
fn a_removed_override_of_a_chart_stands_until_the_settings_are_edited() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let list = format!("image-list: {APP}");
    let declare =
        |ignored| application("a", "chart", "", &[&list, "write-back-method: git", ignored]);
    repo.write("argocd/a.yaml", declare("ignore-tags: a")).commit("Set up");
    repo.json("update --commit").exits(0);
    repo.git(&["revert", "--no-edit", "HEAD"]);
    assert_eq!(repo.json("plan").exits(0).findings(), ["held chart/values.yaml:2"]);
    assert_eq!(repo.json("plan --force").exits(0).changes().len(), 1);
    repo.write("argocd/a.yaml", declare("ignore-tags: b")).commit("Edit the settings");
    assert_eq!(repo.json("plan").exits(0).changes().len(), 1);
}

#[test]
fn a_revert_stands_when_its_workload_is_renamed_and_rules_are_put_before_its_own() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let rule = format!("- {{image: {APP}, semver: 1.x}}\n");
    repo.write("repin.yaml", format!("images:\n{rule}")).commit("Set up");
    repo.json("update --commit").exits(0);
    repo.git(&["revert", "--no-edit", "HEAD"]);
    repo.write("base/all.yaml", workload("shop", &format!("{APP}:1.0.0"))).commit("Rename");
    let first = format!("- {{image: {APP}, in: [staging], ignore: true}}\n");
    repo.write("repin.yaml", format!("images:\n{first}{rule}")).commit("Leave staging alone");
    assert_eq!(repo.json("plan").exits(0).findings(), ["held base/all.yaml:11"]);
}

#[test]
fn a_revert_stands_when_someone_pulls_it_with_a_merge() {
    let sandbox = Sandbox::new();
    let origin = reverted(&sandbox);
    let clone = sandbox.create("clone", &["clone", &origin.path().display().to_string()]);
    clone.git(&["reset", "--hard", "HEAD~2"]);
    clone.write("other.txt", "").tags(APP, &["1.0.0", "1.1.0"]).commit("Go on");
    clone.git(&["pull", "--no-rebase", "--no-edit"]);
    assert_eq!(clone.json("plan").exits(0).findings(), HELD);
}

#[test]
fn a_rollback_through_helm_values_stands() {
    for default in ["1.0.0", "''"] {
        let sandbox = Sandbox::new();
        let repo = chart(&sandbox, "");
        let image = format!("{APP}:{{{{ .Values.image.tag | default .Chart.AppVersion }}}}");
        repo.write("chart/templates/app.yaml", workload("app", &image))
            .write("chart/Chart.yaml", "apiVersion: v2\nname: a\nversion: 0.1.0\nappVersion: 1.0.0")
            .write("chart/values.yaml", format!("image: {{repository: {APP}, tag: {default}}}"))
            .write("argocd/a.yaml", application("a", "chart", "", &[]))
            .write("argocd/b.yaml", application("b", "chart", "", &[]))
            .write("repin.yaml", "images: [{image: '*', semver: 1.x}]")
            .commit("Set up");
        repo.json("update --commit").exits(0);
        repo.json(&format!("set {APP}:1.0.0 --in a --commit")).exits(0);
        assert_eq!(repo.json("plan").exits(0).findings(), ["held argocd/a.yaml:13"], "{default}");
    }
}

#[test]
fn the_first_tag_of_a_new_deployment_is_not_held() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.write("repin.yaml", format!("images: [{{image: {APP}, semver: 1.x}}]")).commit("Set up");
    repo.json("update --commit").exits(0);
    let layer = format!("resources: [../base]\nimages: [{{name: {APP}, newTag: 1.0.0}}]\n");
    repo.write("dev/kustomization.yaml", layer).commit("Add dev");
    assert_eq!(repo.json("plan").exits(0).changes(), ["dev/kustomization.yaml:2 1.1.0 verified"]);
}

#[test]
fn a_revert_of_a_tag_in_a_list_stands() {
    let sandbox = Sandbox::new();
    let repo = reverted(&sandbox);
    for tag in ["1.1.0", "1.0.0"] {
        repo.write("a.yaml", format!("- --tag\n- {tag} {}\n", marker("apps:app:tag"))).commit(tag);
    }
    assert_eq!(repo.json("plan").exits(0).findings(), ["held a.yaml:2"]);
}

#[test]
fn a_first_digest_that_a_person_commits_holds_back_no_later_one() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let offer = |name| {
        let snapshot = serde_json::json!({"ghcr.io/acme/app": {"1.0.0": {"digest": digest(name)}}});
        repo.write(".git/tags.json", snapshot.to_string());
    };
    repo.write("repin.yaml", "images: [{image: ghcr.io/acme/app, in: [staging], digest: true}]\n");
    for name in ["first", "second"] {
        repo.commit("By hand");
        offer(name);
        assert_eq!(repo.json("update").exits(0).findings(), [""; 0]);
        assert!(repo.read("staging/kustomization.yaml").contains(&digest(name)));
    }
}

#[test]
fn a_patch_or_component_that_a_person_removed_stays_removed() {
    let patch = workload("app", &format!("{APP}:0.9.0"));
    let inline = format!("patches:\n- patch: |\n    {}\n", patch.replace('\n', "\n    "));
    let entry = format!("kind: Component\nimages: [{{name: {APP}, newTag: 0.9.0}}]\n");
    for (named, component) in [
        ("patches: [{path: own/patch.yaml}]\n", ""),
        (&inline, ""),
        ("components: [own]\n", &entry),
        ("components: [own]\n", "kind: Component\npatches: [{path: patch.yaml}]\n"),
    ] {
        let sandbox = Sandbox::new();
        let repo = overlays(&sandbox);
        let layer = "resources: [../base]\n";
        repo.write("staging/kustomization.yaml", format!("{layer}{named}"))
            .write("staging/own/patch.yaml", &patch)
            .write(
                "repin.yaml",
                format!("images: [{{image: {APP}, in: [staging], semver: 1.x}}]\n"),
            );
        if !component.is_empty() {
            repo.write("staging/own/kustomization.yaml", component);
        }
        repo.commit("Set up");
        repo.json("update --commit").exits(0);
        assert_eq!(deployed(&repo, "staging")[0], "app:1.1.0");
        repo.git(&["rm", "-r", "staging/own"]);
        repo.write("staging/kustomization.yaml", layer).commit("Back to the base's tag");
        assert_eq!(repo.json("plan").exits(0).findings(), ["held base/all.yaml:11"], "{named}");
        assert_eq!(repo.tags(APP, &["1.2.0"]).json("plan").exits(0).changes().len(), 1);
    }
}

#[test]
fn an_override_that_a_person_removed_from_a_middle_layer_stays_removed() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let layer = "resources: [../base]\n";
    for folder in ["staging", "production"] {
        repo.write(&format!("{folder}/kustomization.yaml"), "resources: [../region]\n");
    }
    repo.write(
        "region/kustomization.yaml",
        format!("{layer}images: [{{name: {APP}, newTag: 0.9.0}}]\n"),
    )
    .write("repin.yaml", format!("images: [{{image: {APP}, semver: 1.x}}]\n"))
    .commit("Set up");
    assert_eq!(repo.json("update --commit").exits(0).changes().len(), 1);
    repo.write("region/kustomization.yaml", layer).commit("Back to the base's tag");
    let ran = repo.json("plan").exits(0);
    assert_eq!((ran.changes().len(), ran.findings()), (0, vec!["held base/all.yaml:11".into()]));
}

#[test]
fn a_reverted_override_with_a_digest_stands() {
    let pinned = format!("{APP}:1.0.0@{}", digest("old"));
    for (image, rule) in
        [(&pinned[..], "semver: 1.x"), (&pinned, "digest: true"), (&pinned[..22], "digest: true")]
    {
        let sandbox = Sandbox::new();
        let repo = overlays(&sandbox);
        repo.write("base/all.yaml", workload("app", image))
            .write("repin.yaml", format!("images: [{{image: {APP}, in: [staging], {rule}}}]"))
            .commit("Set up");
        repo.json("update --commit").exits(0);
        repo.git(&["revert", "--no-edit", "HEAD"]);
        assert_eq!(
            repo.json("plan").exits(0).findings(),
            ["held base/all.yaml:11"],
            "{image} {rule}"
        );
    }
}

#[test]
fn a_reverted_override_of_a_charts_tag_and_digest_stands() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let image = format!("{APP}:{{{{ .Values.image.tag }}}}@{{{{ .Values.image.digest }}}}");
    repo.write("chart/templates/app.yaml", workload("app", &image))
        .write(
            "chart/values.yaml",
            format!("image:\n  tag: 1.0.0\n  digest: {}\n", digest("1.0.0")),
        )
        .write(
            "argocd/all.yaml",
            application("a", "chart", "", &[]) + &application("b", "chart", "", &[]),
        )
        .write("repin.yaml", format!("images: [{{image: {APP}, in: [a], semver: 1.x}}]"))
        .commit("Set up");
    repo.json("update --commit").exits(0);
    repo.git(&["revert", "--no-edit", "HEAD"]);
    assert_eq!(repo.json("plan").exits(0).findings(), ["held chart/values.yaml:2"]);
}

#[test]
fn a_fall_back_to_a_charts_own_tag_stands() {
    for helm in [
        "valueFiles: [own.yaml]",
        "parameters: [{name: image.tag, value: 1.0.0}]",
        "valuesObject: {image: {tag: 1.0.0}}",
    ] {
        let sandbox = Sandbox::new();
        let repo = chart(&sandbox, "");
        let declare = |helm| application("a", "chart", &format!("helm: {{{helm}}}"), &[]);
        repo.write("chart/own.yaml", "replicas: 2\nimage: {tag: 1.0.0}\n")
            .write("argocd/a.yaml", declare(helm))
            .write("repin.yaml", "images: [{image: '*', semver: 1.x}]")
            .commit("Set up");
        repo.json("update --commit").exits(0);
        repo.write("chart/own.yaml", "replicas: 2\n")
            .write("argocd/a.yaml", declare("valueFiles: [own.yaml]"))
            .commit("Back to the chart's tag");
        assert_eq!(repo.json("plan").exits(0).findings(), ["held chart/values.yaml:2"], "{helm}");
    }
}

#[test]
fn a_rollback_of_a_tag_from_a_variable_stands() {
    let shared = "substituteFrom: [{kind: ConfigMap, name: tags}]";
    for (tag, variables, is_removed) in [
        ("${tag:=1.0.0}", "substitute: {other: x}", false),
        ("${tag}", shared, false),
        ("${tag:=1.0.0}", "substitute: {other: x, tag: 1.0.0}", true),
    ] {
        let sandbox = Sandbox::new();
        let repo = sandbox.init("repo");
        let sync = |name| own_sync(name, "app", &format!("postBuild: {{{variables}}}"));
        let map = "kind: ConfigMap\napiVersion: v1\nmetadata: {name: tags, namespace: flux-system}\ndata: {tag: 1.0.0}\n";
        repo.write(
            "cluster/all.yaml",
            map.to_owned() + &own_sync("flux-system", "cluster", "") + &sync("a"),
        )
        .write("cluster/b.yaml", sync("b"))
        .write("app/app.yaml", workload("app", &format!("{APP}:{tag}")))
        .write("repin.yaml", "images: [{image: '*', semver: 1.x}]")
        .tags(APP, &["1.0.0", "1.1.0"])
        .commit("Set up");
        repo.json("update --commit").exits(0);
        if is_removed {
            repo.write("cluster/b.yaml", sync("b").replace(", tag: 1.0.0", "")).commit("Go back");
        } else {
            repo.json(&format!("set {APP}:1.0.0 --in b --commit")).exits(0);
        }
        let ran = repo.json("plan").exits(0);
        assert_eq!(
            (ran.changes().len(), &ran.json()["findings"][0]["code"]),
            (0, &"held".into()),
            "{variables}"
        );
    }
}

#[test]
fn settings_for_another_image_end_no_hold() {
    let sandbox = Sandbox::new();
    let repo = chart(&sandbox, "");
    let declare = |list: &str, more| {
        application(
            "a",
            "chart",
            "",
            &[&format!("image-list: '{list}'"), "write-back-method: git", more],
        )
    };
    repo.write("argocd/a.yaml", declare(&format!("app={APP}"), "app.ignore-tags: a"))
        .commit("Set up");
    repo.json("update --commit").exits(0);
    repo.git(&["revert", "--no-edit", "HEAD"]);
    let both = format!("web={APP}-web, app={APP}");
    let more = "app.ignore-tags: a, argocd-image-updater.argoproj.io/web.ignore-tags: b";
    repo.write("argocd/a.yaml", declare(&both, more)).commit("Follow another image");
    assert!(repo.json("plan").findings().contains(&"held chart/values.yaml:2".into()));
    repo.write("argocd/a.yaml", declare(&format!("{both}:1.x"), more)).commit("Give it a range");
    assert_eq!(repo.json("plan").changes().len(), 1);
}

#[test]
fn a_revert_stands_wherever_the_tag_wins_over_another_of_the_declaration() {
    let release = |image: &str| {
        format!(
            "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: app}}\nspec:\n  \
             chart: {{spec: {{chart: a, sourceRef: {{kind: HelmRepository, name: a}}}}}}\n  \
             values: {{image: {{repository: {APP}, {image}}}}}\n"
        )
    };
    let sync = |more: &str| own_sync("app", "app", more);
    let sha = format!("tag: 1.0.0, sha: '{}'", &digest("1.0.0")[7..]);
    let variable = "postBuild: {substitute: {tag: 1.0.0}}";
    let entry = format!("images: [{{name: {APP}, newTag: 1.0.0}}]");
    for (declared, patch, tag) in [
        (release("tag: 0.1.0"), release("tag: 1.0.0"), "x"),
        (release("tag: 0.1.0"), release(&sha), "x"),
        (sync(variable), sync(variable), "${tag}"),
        (sync(&entry), sync(&entry), "0.1.0"),
    ] {
        let sandbox = Sandbox::new();
        let repo = sandbox.init("repo");
        repo.write("cluster/all.yaml", declared + &own_sync("flux-system", "cluster", ""))
            .write(
                "cluster/kustomization.yaml",
                "resources: [all.yaml]\npatches: [{path: patch.yaml}]\n",
            )
            .write("cluster/patch.yaml", &patch)
            .write("app/app.yaml", workload("app", &format!("{APP}:{tag}")))
            .write("repin.yaml", "images: [{image: '*', semver: 1.x}]")
            .tags(APP, &["1.0.0", "1.1.0"])
            .commit("Set up");
        repo.json("update --commit").exits(0);
        repo.git(&["revert", "--no-edit", "HEAD"]);
        let ran = repo.json("plan").exits(0);
        assert_eq!(
            (ran.changes().len(), &ran.json()["findings"][0]["code"]),
            (0, &"held".into()),
            "{patch}"
        );
        repo.write("cluster/all.yaml", repo.read("cluster/all.yaml").replace(", tag: 0.1.0", ""));
        repo.git(&["commit", "--allow-empty", "-am", "Remove a value that the patch hides"]);
        assert_eq!(repo.json("plan").exits(0).changes(), [""; 0], "{patch}");
    }
}

#[test]
fn a_rollback_stands_when_it_renames_its_job() {
    let sandbox = Sandbox::new();
    let repo = reverted(&sandbox);
    for (kind, changes) in [("Job", 0), ("Deployment", 1)] {
        for (name, tag) in [("first", "1.1.0"), ("second", "1.0.0")] {
            let object = workload(name, &format!("{APP}:{tag} {}", marker("apps:app")));
            repo.write("a.yaml", object.replace("Deployment", kind)).commit(name);
        }
        assert_eq!(repo.json("plan").exits(0).changes().len(), changes, "{kind}");
    }
}

#[test]
fn a_group_waits_for_its_image_that_is_held() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let first = repo.read("base/all.yaml");
    repo.write("repin.yaml", "images: [{image: '*', semver: 1.x, group: shop}]")
        .write("base/all.yaml", first.replacen("1.0.0", "1.1.0", 1))
        .commit("Set up");
    repo.write("base/all.yaml", first).commit("Go back");
    let ran = repo.json("plan").exits(0);
    assert_eq!(ran.changes(), [""; 0]);
    assert_eq!(ran.findings(), ["held base/all.yaml:11", "held base/all.yaml:22"]);
}
