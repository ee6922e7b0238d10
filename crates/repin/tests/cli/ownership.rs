//! Whose pin it is.

use repin_testkit::git::{Repo, Sandbox};

use crate::fleets::own_sync;
use crate::rules::overlays;
use crate::support::{Repin, marker, policy, workload};

const APP: &str = "ghcr.io/acme/app";

fn automation(namespace: &str, path: &str, branch: &str, more: &str) -> String {
    format!(
        "---\napiVersion: image.toolkit.fluxcd.io/v1\nkind: ImageUpdateAutomation\nmetadata: {{name: images, namespace: {namespace}}}\n\
         spec:\n  sourceRef: {{kind: GitRepository, name: repo}}\n  git: {{checkout: {{ref: {{branch: {branch}}}}}}}\n  update: {{path: {path}}}\n  {more}\n"
    )
}

fn repository(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("repo");
    repo.write("policy.yaml", policy("app", APP, "1.x")).tags(APP, &["1.0.0", "1.1.0"]);
    for file in ["a/app.yaml", "b/app.yaml"] {
        repo.write(file, workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app"))));
    }
    repo
}

const A_MOVES: [&str; 1] = ["a/app.yaml:11 ghcr.io/acme/app:1.1.0 unverified"];

#[test]
fn an_automation_serves_its_path_and_its_policies_until_it_is_suspended() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let plan = |more| {
        repo.write("auto.yaml", automation("apps", "./a", "main", more)).json("plan").exits(0)
    };
    assert_eq!(plan("").changes(), A_MOVES);
    assert_eq!(plan("").findings(), ["uncovered-pin b/app.yaml:11"]);
    assert_eq!(
        plan("suspend: true").findings(),
        ["uncovered-pin b/app.yaml:11", "passed-over auto.yaml:4"]
    );
    assert_eq!(plan("suspend: true").changes(), [""; 0]);
    assert_eq!(
        plan("policySelector: {matchLabels: {team: x}}").findings(),
        ["uncovered-pin a/app.yaml:11", "uncovered-pin b/app.yaml:11"]
    );
}

#[test]
fn flux_system_may_use_a_policy_for_that_namespaces_own_objects() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("auto.yaml", automation("flux-system", ".", "main", ""))
        .write("a/kustomization.yaml", "namespace: apps\nresources: [app.yaml]\n");
    let ran = repo.json("plan").exits(1);
    assert_eq!(ran.changes(), ["a/app.yaml:11 ghcr.io/acme/app:1.1.0 verified"]);
    assert_eq!(ran.findings(), ["access-denied b/app.yaml:11"]);

    let both = ["access-denied a/app.yaml:11", "access-denied b/app.yaml:11"];
    assert_eq!(repo.json("plan --no-cross-namespace-refs").exits(1).findings(), both);
    repo.write("own.yaml", automation("apps", "./policy.yaml", "main", ""));
    assert_eq!(repo.json("plan").exits(1).findings(), both);
}

#[test]
fn a_branch_is_previewed_and_is_updated_only_if_nothing_deploys_it() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("auto.yaml", automation("apps", "./a", "staging", ""));
    assert_eq!(repo.json("update --dry-run").exits(0).changes(), A_MOVES);

    repo.write(
        "sync.yaml",
        "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: live, namespace: apps}\n\
         spec: {url: 'https://git.example.test/r', ref: {branch: main}}\n---\n\
         apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: b, namespace: apps}\n\
         spec: {path: ./b, sourceRef: {kind: GitRepository, name: live}}\n",
    );
    assert_eq!(repo.json("plan").exits(0).changes(), A_MOVES);
    let update = repo.json("update").exits(0);
    assert_eq!(update.changes(), [""; 0]);
    assert!(update.stdout.contains("repin promote --from-ref staging"), "{}", update.stdout);
}

#[test]
fn the_first_api_version_and_both_template_forms_are_read() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let template = "{{range .Updated.Images}}{{.Repository}} {{.Identifier}} {{.Policy.Name}}{{end}}; \
                    {{range $file, $objects := .Changed.FileChanges}}{{$file}}{{range $o, $changes := $objects}} {{$o.Kind}}/{{$o.Name}}\
                    {{range $changes}} {{.Setter}} {{.NewValue | splitList \":\" | last}}{{end}}{{end}}{{end}} by {{.AutomationObject}}";
    repo.write(
        "auto.yaml",
        format!(
            "apiVersion: image.toolkit.fluxcd.io/v1alpha1\nkind: ImageUpdateAutomation\nmetadata: {{name: old, namespace: apps}}\nspec:\n  \
             checkout: {{gitRepositoryRef: {{name: repo}}, branch: main}}\n  update: {{path: ./a}}\n  \
             commit: {{authorName: bot, authorEmail: bot@example.test, messageTemplate: '{template}'}}\n"
        ),
    );
    repo.commit("Set up");
    repo.json("update --commit").exits(0);
    assert_eq!(
        repo.git(&["log", "-1", "--format=%an: %s"]).trim(),
        "bot: acme/app 1.1.0 app; app.yaml Deployment/app apps:app 1.1.0 by apps/old"
    );
}

#[test]
fn a_repository_without_policies_gets_one_finding_and_with_mends_it() {
    let sandbox = Sandbox::new();
    let (repo, fleet) = (repository(&sandbox), sandbox.init("fleet"));
    fleet.write("policy.yaml", repo.read("policy.yaml")).commit("Add the policy");
    fleet.write("policy.yaml", "");
    repo.write("policy.yaml", "");

    let alone = repo.json("check").exits(1);
    assert_eq!(alone.findings(), ["unknown-policy a/app.yaml:11"]);
    assert!(alone.stdout.contains("--with") && alone.json()["pins"][1]["image"].is_null());
    assert_eq!(repo.json("plan --with ../fleet@main").exits(0).changes().len(), 2);
}

#[test]
fn guards_are_annotations_and_a_misspelt_one_stops_its_policy() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.tags(APP, &["1.1.0@2020-01-01", "1.2.0@2999-01-01"]);
    let guarded = |key: &str| {
        policy("app", APP, "1.x")
            .replace("apps}\nspec:\n", &format!("apps, annotations: {{{key}: 3d}}}}\nspec:\n"))
    };

    let ran = repo.write("policy.yaml", guarded("repin/minAge")).json("plan a").exits(0);
    assert_eq!(
        (ran.changes(), ran.findings()),
        (A_MOVES.map(String::from).into(), vec!["held a/app.yaml:11".to_owned()])
    );
    let ran = repo.write("policy.yaml", guarded("repin/min-age")).json("plan").exits(1);
    assert_eq!(
        (ran.changes().len(), ran.findings()),
        (0, vec!["bad-policy policy.yaml:9".to_owned()])
    );
}

#[test]
fn a_suspended_automation_keeps_no_other_from_its_work() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write(
        "old.yaml",
        automation("apps", ".", "main", "suspend: true").replace("images", "old"),
    )
    .write("new.yaml", automation("apps", "./a", "main", ""));
    assert_eq!(repo.json("plan").exits(0).changes(), A_MOVES);
}

#[test]
fn what_hangs_on_an_unknown_variable_is_neither_served_nor_called_missing() {
    let cases = [
        (automation("apps", ".", "main", "suspend: ${off}"), "apps:app", "9"),
        (policy("'x-${zone}'", APP, "1.x"), "apps:x-dev", "9"),
    ];
    for (objects, name, line) in cases {
        let sandbox = Sandbox::new();
        let repo = sandbox.init("repo");
        let sync = own_sync(
            "flux-system",
            "cluster",
            "postBuild: {substituteFrom: [{kind: Secret, name: s}]}",
        );
        repo.write("cluster/sync.yaml", sync + "---\n" + &policy("app", APP, "1.x"))
            .write("cluster/images.yaml", objects)
            .write("values.yaml", format!("tag: 1.0.0 {}", marker(&format!("{name}:tag"))))
            .tags(APP, &["1.1.0"]);
        let ran = repo.json("plan").exits(0);
        assert_eq!(ran.findings(), [format!("unknown-variable cluster/images.yaml:{line}")]);
        assert_eq!(ran.changes(), [""; 0]);
    }
}

#[test]
fn an_automation_that_cannot_be_parsed_does_not_open_every_pin() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    repo.write("auto.yaml", automation("apps", "./a", "main", "messageTemplate: '{{ . }}"));
    let ran = repo.json("plan").exits(0);
    assert_eq!(ran.changes(), [""; 0]);
    assert!(ran.stdout.contains("an automation in this file cannot be read"), "{}", ran.stdout);
}

#[test]
fn without_clusters_the_nearest_objects_of_one_name_are_meant() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    for (folder, new) in [("a", "1.1.0"), ("b", "1.2.0")] {
        let image = format!("ghcr.io/acme/{folder}");
        repo.write(&format!("{folder}/policy.yaml"), policy("app", &image, "1.x"))
            .write(
                &format!("{folder}/values.yaml"),
                format!("tag: 1.0.0 {}", marker("apps:app:tag")),
            )
            .tags(&image, &[new]);
    }
    let changes = ["a/values.yaml:1 1.1.0 unverified", "b/values.yaml:1 1.2.0 unverified"];
    assert_eq!(repo.json("plan").exits(0).changes(), changes);
}

#[test]
fn a_missing_policy_points_to_the_policy_file_that_cannot_be_parsed() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let ran = repo.write("policy.yaml", policy("app", APP, "1.x") + " ]").json("check").exits(1);
    assert!(ran.stdout.contains("mend policy.yaml:13"), "{}", ran.stdout);
}

#[test]
fn a_name_that_is_right_ties_no_overlays_together() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let entry = |front, field: &str, part| {
        format!("resources: [{front}]\nimages:\n- name: {field} {}\n", marker(part))
    };
    repo.write("policy.yaml", policy("app", APP, "1.x"))
        .write("base/all.yaml", workload("app", "app"))
        .write(
            "base/kustomization.yaml",
            entry("all.yaml", &format!("app\n  newName: {APP}"), "apps:app:name"),
        );
    for folder in ["staging", "production"] {
        let layer = entry("../base", &format!("{APP}\n  newTag: 1.0.0"), "apps:app:tag");
        repo.write(&format!("{folder}/kustomization.yaml"), layer);
    }
    let ran = repo.json("plan staging").exits(0);
    assert_eq!(
        (ran.changes(), ran.findings()),
        (vec!["staging/kustomization.yaml:4 1.1.0 verified".into()], vec![])
    );

    repo.commit("Set up");
    repo.git(&["switch", "-c", "old"]);
    repo.git(&["switch", "main"]);
    repo.json("update --commit").exits(0);
    repo.git(&["switch", "old"]);
    assert_eq!(repo.json("promote --from-ref main --in staging").exits(0).changes(), ran.changes());

    repo.write("policy.yaml", policy("app", "ghcr.io/acme/web", "1.x"));
    assert_eq!(repo.json("plan staging").changes(), [""; 0], "a new name moves with all its tags");
}

#[test]
fn without_an_automation_a_dot_is_the_objects_own_namespace() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let mut cluster = own_sync("flux-system", "cluster", "");
    for (tenant, range) in [("a", "1.x"), ("b", "2.x")] {
        cluster += &own_sync(tenant, tenant, &format!("targetNamespace: {tenant}"));
        let pinned = workload("app", &format!("{APP}:1.0.0 {}", marker(".:app")));
        repo.write(&format!("{tenant}/all.yaml"), pinned + &policy("app", APP, range));
    }
    repo.write("cluster/all.yaml", cluster).tags(APP, &["1.0.0", "1.1.0", "2.0.0"]);
    assert_eq!(
        repo.json("plan").exits(0).changes(),
        [
            format!("a/all.yaml:11 {APP}:1.1.0 verified"),
            format!("b/all.yaml:11 {APP}:2.0.0 verified")
        ]
    );
}

#[test]
fn a_shadowed_pin_still_stands_in_its_objects_namespace() {
    let sandbox = Sandbox::new();
    let repo = repository(&sandbox);
    let layer =
        format!("namespace: apps\nresources: [app.yaml]\nimages: [{{name: {APP}, newTag: old}}]\n");
    repo.write("auto.yaml", automation("flux-system", ".", "main", ""))
        .write("a/kustomization.yaml", layer);
    assert_eq!(repo.json("plan a").exits(0).findings(), ["shadowed-pin a/app.yaml:11"]);
}

/// The automations `a` and `b`, each for the folder of its name, with these fields under `git`.
fn two_automations<'a>(sandbox: &'a Sandbox, git: [&str; 2]) -> Repo<'a> {
    let repo = repository(sandbox);
    for (name, git) in ["a", "b"].into_iter().zip(git) {
        let one =
            automation("apps", name, "main", "").replace("name: images", &format!("name: {name}"));
        repo.write(&format!("auto-{name}.yaml"), one.replace("git: {", &format!("git: {{{git}, ")));
    }
    repo.commit("Set up");
    repo
}

#[test]
fn a_commit_for_two_automations_has_the_message_of_each() {
    let by_file = "commit: {messageTemplate: '{{range $file, $_ := .Changed.FileChanges}}{{$file}}{{end}} by {{.AutomationObject}}'}";
    let plain = "commit: {messageTemplate: '[ci skip]'}";
    for (git, start) in [
        ([plain, plain], "[ci skip]\n\nRepin-"),
        ([by_file, by_file], "app.yaml by apps/a\n\napp.yaml by apps/b\n\nRepin-"),
        (["commit: {}", plain], "[ci skip]\n\nUpdate ghcr.io/acme/app to 1.1.0\n"),
    ] {
        let sandbox = Sandbox::new();
        let repo = two_automations(&sandbox, git);
        repo.json("update --commit").exits(0);
        let message = repo.git(&["log", "-1", "--format=%B"]);
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn a_template_that_fails_stops_only_its_own_branch() {
    let sandbox = Sandbox::new();
    let broken = "push: {branch: a}, commit: {messageTemplate: '{{.Changes}}'}";
    let repo = two_automations(&sandbox, [broken, "push: {branch: b}"]);
    let remote = sandbox.create("remote", &["clone", "--bare", &repo.path().display().to_string()]);
    repo.git(&["remote", "add", "origin", &remote.path().display().to_string()]);
    let ran = repo.repin("update --push --tags .git/tags.json").exits(1);
    assert!((ran.stdout + &ran.stderr).contains("template cannot be used"));
    assert_eq!(remote.git(&["branch", "--format=%(refname:short)"]), "b\nmain");
}

#[test]
fn two_clusters_that_want_different_tags_for_one_pin_write_neither() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    repo.write("app/app.yaml", workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app"))));
    for (cluster, range) in [("a", "1.x"), ("b", "2.x")] {
        let syncs = own_sync("flux-system", cluster, "") + &own_sync("app", "app", "");
        repo.write(&format!("{cluster}/all.yaml"), syncs + &policy("app", APP, range));
    }
    let ran = repo.tags(APP, &["1.1.0", "2.0.0"]).json("plan").exits(1);
    assert_eq!(
        (ran.changes().len(), ran.findings()),
        (0, vec!["conflicting-pin app/app.yaml:11".into()])
    );
}
