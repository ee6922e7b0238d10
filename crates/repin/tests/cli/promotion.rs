//! `set` and `promote`.

use fastrand::Rng;
use repin_testkit::git::{Repo, Sandbox, run};

use crate::fleets::own_sync;
use crate::rules::{deployed, overlays};
use crate::support::{Repin, digest, marker, policy, workload};

const APP: &str = "ghcr.io/acme/app";

#[test]
fn an_override_carries_the_marker_that_it_hides() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.write("policy.yaml", policy("app", APP, "1.x"))
        .write("base/all.yaml", workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app"))));
    repo.json(&format!("set {APP}:0.9.0 --in production")).exits(0);
    assert_eq!(
        [deployed(&repo, "staging"), deployed(&repo, "production")],
        [["app:1.0.0"], ["app:0.9.0"]]
    );
    repo.json("update").exits(0);
    assert_eq!(
        [deployed(&repo, "staging"), deployed(&repo, "production")],
        [["app:1.1.0"], ["app:1.1.0"]]
    );
}

#[test]
fn a_promotion_carries_the_digest_and_takes_nothing_older() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let new = format!("app:1.1.0@{}", digest("1.1.0"));
    repo.json(&format!("set ghcr.io/acme/{new} ghcr.io/acme/web:0.9.0 --in staging")).exits(0);

    assert_eq!(
        repo.json("promote --from staging --to production --dry-run").exits(0).changes().len(),
        1
    );
    assert_eq!(deployed(&repo, "production"), ["app:1.0.0", "web:1.0.0"]);
    assert_eq!(
        repo.json("promote --from staging --to production").exits(0).findings(),
        ["would-downgrade base/all.yaml:22"]
    );
    assert_eq!(deployed(&repo, "production"), [&new, "web:1.0.0"]);
    repo.json("promote web --from staging --to production --force").exits(0);
    assert_eq!(deployed(&repo, "production"), [&new, "web:0.9.0"]);

    repo.json(&format!("set {APP}:1.0.0 --in production")).exits(0);
    assert_eq!(
        deployed(&repo, "production")[0],
        format!("app:1.0.0@{}", digest("1.0.0")),
        "it stays pinned"
    );
}

#[test]
fn an_image_that_has_only_a_digest_is_promoted_as_that() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    for name in ["first", "second"] {
        repo.json(&format!("set {APP}@{} --in staging", digest(name))).exits(0);
        repo.json("promote app --from staging --to production").exits(0);
        assert_eq!(deployed(&repo, "production")[0], format!("app@{}", digest(name)));
    }
}

#[test]
fn a_request_that_is_unclear_is_refused_with_the_choices() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    for cluster in ["east", "west"] {
        let sync = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n\
            metadata: {name: shop, namespace: flux-system}\n\
            spec:\n  path: ./production\n  sourceRef: {kind: GitRepository, name: flux-system}\n";
        repo.write(&format!("clusters/{cluster}/shop.yaml"), sync);
    }
    let said = |arguments: &str| repo.repin(arguments).exits(2).stderr;
    assert!(said(&format!("set {APP}:2 --in shop")).contains("clusters/west:flux-system/shop"));
    assert!(said("set app:2 --in staging").contains("it runs `ghcr.io/acme/app`"));
    assert!(said(&format!("set {APP} --in staging")).contains("is not IMAGE:TAG"));
    assert!(said(&format!("set {APP}:2")).contains("--in"));
    let twice = repo.json(&format!("set {APP}:2 {APP}:3 --in staging")).exits(2).json();
    assert_eq!(twice["error"]["message"], format!("`{APP}` is given twice"));

    let ran = repo.json(&format!("set {APP}:2 --in clusters/west:shop")).exits(0);
    assert_eq!(
        ran.changes(),
        ["clusters/west/shop.yaml:6 2 verified"],
        "the folder is shared, so the Kustomization takes it"
    );
}

#[test]
fn from_ref_takes_what_rules_bind_too() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let rule = format!("images: [{{image: {APP}, branch: release, semver: 1.x}}]");
    repo.write("repin.yaml", rule).commit("Set up");
    repo.git(&["switch", "-c", "release"]);
    repo.json(&format!("set {APP}:1.1.0 --in staging --commit")).exits(0);
    repo.git(&["switch", "main"]);
    repo.json("promote --from-ref release").exits(0);
    assert_eq!(
        [&deployed(&repo, "staging")[0], &deployed(&repo, "production")[0]],
        ["app:1.1.0", "app:1.0.0"]
    );
}

#[test]
fn from_ref_keeps_a_pin_on_a_digest() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let pin = |version: &str| format!("image: {APP}:{version} {}\n", marker("apps:app"));
    repo.write("a.yaml", pin(&format!("1.0.0@{}", digest("1.0.0")))).commit("Set up");
    repo.git(&["switch", "-c", "release"]);
    repo.write("a.yaml", pin("1.1.0")).tags(APP, &["1.1.0"]).commit("Release");
    repo.git(&["switch", "main"]);
    repo.json("promote --from-ref release").exits(0);
    assert_eq!(repo.read("a.yaml"), pin(&format!("1.1.0@{}", digest("1.1.0"))));
    assert!(repo.json("promote --from-ref release").exits(0).changes().is_empty());
}

#[test]
fn from_ref_pairs_values_whatever_their_order() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let item =
        |(id, tag)| format!("- id: {id}\n  tag: {tag} {}\n", marker(&format!("apps:{id}:tag")));
    let object = |(id, tag)| {
        let image = format!("{APP}:{tag} {}", marker("apps:app"));
        workload(&format!("app\n  namespace: {id}"), &image)
    };
    let save = |pins: [(&'static str, &'static str); 2]| {
        repo.write("list.yaml", pins.map(item).concat())
            .write("objects.yaml", pins.map(object).concat())
    };
    save([("a", "1.0.0"), ("b", "2.0.0")]).tags(APP, &[]).commit("Set up");
    repo.git(&["switch", "-c", "release"]);
    save([("b", "2.1.0"), ("a", "1.1.0")])
        .write("new.yaml", item(("c", "3.0.0")))
        .commit("Release");
    repo.git(&["switch", "main"]);

    assert_eq!(repo.json("promote --from-ref release").exits(0).findings(), ["passed-over :null"]);
    let wanted = [("a", "1.1.0"), ("b", "2.1.0")];
    assert_eq!(repo.read("list.yaml"), wanted.map(item).concat());
    assert_eq!(repo.read("objects.yaml"), wanted.map(object).concat());
}

#[test]
fn an_image_is_older_by_its_numbers_or_by_its_policy() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let rule = "images: [{image: '*', filter: '^main-[a-f]+-(.*)', extract: $1, numerical: asc}]";
    repo.write("repin.yaml", rule);
    for (older, newer) in [("v1.2.0", "1.3-alpine"), ("main-fedcbaf-1", "main-abcdefa-2")] {
        repo.json(&format!("set {APP}:{older} --in staging")).exits(0);
        repo.json(&format!("set {APP}:{newer} --in production")).exits(0);
        let ran = repo.json("promote --from staging --to production").exits(0);
        assert_eq!(ran.findings(), ["would-downgrade production/kustomization.yaml:5"]);
    }
}

/// One layer of a generated fleet: it may rename, retag or patch the images below it.
fn layer(rng: &mut Rng, below: &str, names: &mut [String; 2]) -> String {
    let newline = if rng.u8(..5) == 0 { "\r\n" } else { "\n" };
    let mut text = if rng.bool() {
        format!("resources: [{below}]\n")
    } else {
        format!("resources:\n  - {below}\n")
    };
    let (mut entries, mut patches) = (Vec::new(), String::new());
    for (index, name) in names.iter_mut().enumerate() {
        let (tag, renamed) =
            (rng.u8(..9), format!("mirror{}.example.test/{}", rng.u8(..9), ["app", "web"][index]));
        match rng.u8(..7) {
            0 => entries.push(format!("{{name: {name}, newTag: '3.{tag}'}}")),
            1 => entries.push(format!("name: {name}\n    newTag: v{tag} # kept")),
            2 => entries.push(format!(
                "name: {}\n    newName: {renamed}",
                std::mem::replace(name, renamed.clone())
            )),
            3 => {
                patches += &format!(
                    "  - target: {{name: w{index}}}\n    patch: |-\n      - {{op: replace, path: /spec/template/spec/containers/0/image, value: '{name}:p{tag}'}}\n"
                )
            }
            _ => {}
        }
    }
    if !entries.is_empty() {
        text += &format!(
            "images:\n{}",
            entries.iter().map(|entry| format!("  - {entry}\n")).collect::<String>()
        );
    }
    if !patches.is_empty() {
        text += &format!("patches:\n{patches}");
    }
    text.replace('\n', newline)
}

#[test]
fn set_moves_one_deployment_and_no_other() {
    let build =
        |repo: &Repo, folder: &String| run(repo.command("kustomize").args(["build", folder]));
    for seed in 0..30 {
        let (mut rng, sandbox) = (Rng::with_seed(seed), Sandbox::new());
        let repo = sandbox.init("repo");
        let mut names = [APP.to_owned(), "nginx".to_owned()];
        let tags = [":1.0.0", if rng.bool() { "" } else { ":1.25" }];
        repo.write(
            "base/all.yaml",
            (0..2)
                .map(|index| {
                    workload(&format!("w{index}"), &format!("{}{}", names[index], tags[index]))
                })
                .collect::<String>(),
        );
        repo.write("base/kustomization.yaml", layer(&mut rng, "all.yaml", &mut names));
        let mut deployments = Vec::new();
        for region in 0..rng.u8(1..3) {
            let mut names = names.clone();
            repo.write(
                &format!("r{region}/kustomization.yaml"),
                layer(&mut rng, "../base", &mut names),
            );
            for number in 0..rng.u8(1..3) {
                let (folder, mut names) = (format!("r{region}-{number}"), names.clone());
                repo.write(
                    &format!("{folder}/kustomization.yaml"),
                    layer(&mut rng, &format!("../r{region}"), &mut names),
                );
                deployments.push((folder, names));
            }
        }

        let before: Vec<String> =
            deployments.iter().map(|(folder, _)| build(&repo, folder)).collect();
        let (chosen, tag) =
            (rng.usize(..deployments.len()), ["9.9.9", "1.10", "123456", "on"][rng.usize(..4)]);
        let image = format!("{}:{tag}", deployments[chosen].1[rng.usize(..2)]);
        repo.repin(&format!("set {image} --in {}", deployments[chosen].0)).exits(0);
        for (index, ((folder, _), before)) in deployments.iter().zip(before).enumerate() {
            let after = build(&repo, folder);
            let changed: Vec<&str> = after
                .lines()
                .zip(before.lines())
                .filter(|(a, b)| a != b)
                .map(|(line, _)| line.trim())
                .collect();
            let wanted = Vec::from_iter((index == chosen).then(|| format!("- image: {image}")));
            assert_eq!(
                (changed, after.lines().count()),
                (wanted.iter().map(String::as_str).collect(), before.lines().count()),
                "seed {seed}, {folder}"
            );
        }
    }
}

#[test]
fn a_deployment_whose_kustomization_is_broken_still_shares_its_base() {
    for broken in ["resources: [../base\n", "resorces:\n- ../base\n"] {
        let sandbox = Sandbox::new();
        let repo = overlays(&sandbox);
        repo.write("production/kustomization.yaml", broken);
        repo.json(&format!("set {APP}:1.1.0 --in staging")).exits(0);
        assert_eq!(deployed(&repo, "staging")[0], "app:1.1.0");
        assert_eq!(deployed(&repo, "base")[0], "app:1.0.0", "{broken}");
    }
}

#[test]
fn a_folders_last_part_names_it_unless_two_have_that() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    repo.write("eu/canary/kustomization.yaml", "resources: [../../base]\n");
    repo.json(&format!("set {APP}:1.1.0 --in canary")).exits(0);
    assert_eq!(deployed(&repo, "eu/canary")[0], "app:1.1.0");
    repo.write("us/canary/kustomization.yaml", "resources: [../../base]\n");
    repo.json(&format!("set {APP}:1.0.0 --in canary")).exits(2);
}

#[test]
fn from_ref_carries_the_digest_beside_a_marked_tag() {
    let entry = |tag: &str, has_digest: bool| {
        let digest =
            if has_digest { format!("  digest: {}\n", digest(tag)) } else { String::new() };
        let mark = marker("apps:app:tag");
        format!("resources: [../base]\nimages:\n- name: {APP}\n  newTag: {tag} {mark}\n{digest}")
    };
    for has_digest in [true, false] {
        let sandbox = Sandbox::new();
        let repo = overlays(&sandbox);
        repo.write("production/kustomization.yaml", entry("1.0.0", has_digest)).commit("Set up");
        repo.git(&["switch", "-c", "release"]);
        repo.write("production/kustomization.yaml", entry("1.1.0", true)).commit("Release");
        repo.git(&["switch", "main"]);
        repo.json("promote --from-ref release").exits(0);
        assert_eq!(deployed(&repo, "production")[0], format!("app:1.1.0@{}", digest("1.1.0")));
    }
}

#[test]
fn a_patch_by_position_fails_once_another_container_takes_the_place() {
    let sandbox = Sandbox::new();
    let repo = overlays(&sandbox);
    let pod = |first: &str| {
        format!(
            "apiVersion: example.com/v1\nkind: Runner\nmetadata: {{name: a}}\n\
             spec:\n  steps:\n{first}  - name: main\n    image: {APP}:1.0.0\n"
        )
    };
    repo.write("base/all.yaml", pod(""));
    repo.json(&format!("set {APP}:1.1.0 --in production")).exits(0);
    assert_eq!(deployed(&repo, "production"), ["app:1.1.0"]);
    repo.write("base/all.yaml", pod("  - name: proxy\n    image: envoy:1\n"));
    assert!(repo.json("check").exits(1).findings()[0].starts_with("render-failed production/"));
}

#[test]
fn a_shared_release_is_overridden_under_each_alias_and_by_its_written_name() {
    let sandbox = Sandbox::new();
    let repo = sandbox.init("repo");
    let release = format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: 'app-${{env}}'}}\n\
         spec:\n  chartRef: {{kind: OCIRepository, name: app}}\n  values:\n    \
         main: {{image: &image {{repository: {APP}, tag: 1.0.0}}}}\n    jobs: {{image: *image}}\n"
    );
    let sync =
        |name| own_sync(name, "base", &format!("postBuild: {{substitute: {{env: {name}}}}}"));
    let syncs = own_sync("flux-system", "cluster", "") + &sync("dev") + &sync("live");
    repo.write("base/release.yaml", &release).write("cluster/sync.yaml", syncs).tags(APP, &[]);
    repo.json(&format!("set {APP}:1.1.0 --in dev")).exits(0);
    let count = |name: &str| {
        repo.repin(&format!("render --in {name}")).exits(0).stdout.matches("1.1.0").count()
    };
    assert_eq!([count("dev"), count("live")], [2, 0]);
}

#[test]
fn an_edit_that_stray_white_space_would_spoil_is_not_written() {
    let tab = format!("resources: [../base]\nimages:\n- name: {APP}\n  newTag: v1\n   \t\n");
    for own in [&tab, "# note\rresources: [../base]\n"] {
        let sandbox = Sandbox::new();
        let repo = overlays(&sandbox);
        repo.write("staging/kustomization.yaml", own);
        let set = repo.json(&format!("set {APP}:1.10 --in staging")).exits(1);
        assert!(set.findings()[0].starts_with("breaks-render staging/"), "{set:?}");
        assert_eq!(repo.read("staging/kustomization.yaml"), own);
    }
}

/// The overlays, with a marker on the base's app.
fn with_marked_base(sandbox: &Sandbox) -> Repo<'_> {
    let repo = overlays(sandbox);
    repo.write("base/all.yaml", workload("app", &format!("{APP}:1.0.0 {}", marker("apps:app"))))
        .write("policy.yaml", policy("app", APP, "1.x"))
        .commit("Set up");
    repo
}

#[test]
fn an_override_for_another_image_carries_no_marker() {
    let sandbox = Sandbox::new();
    let repo = with_marked_base(&sandbox);
    let set =
        repo.json(&format!("set {APP}=ghcr.io/acme/web:1.0.0 --in production --commit")).exits(0);
    assert_eq!(set.findings(), ["passed-over base/all.yaml:11"]);
    repo.json("update").exits(0);
    assert_eq!(
        [deployed(&repo, "staging"), deployed(&repo, "production")],
        [["app:1.1.0"], ["web:1.0.0"]]
    );
}

#[test]
fn a_marker_that_is_carried_out_of_its_automations_path_is_warned_of() {
    let sandbox = Sandbox::new();
    let repo = with_marked_base(&sandbox);
    repo.write("auto.yaml", crate::fleets::automation("repo", "base"));
    let set = repo.json(&format!("set {APP}:1.1.0 --in production")).exits(0);
    assert_eq!(set.findings(), ["uncovered-pin production/kustomization.yaml:2"]);
}

#[test]
fn a_promotion_from_a_branch_moves_only_the_named_deployments() {
    let sandbox = Sandbox::new();
    let repo = with_marked_base(&sandbox);
    let layer = format!("resources: [../base]\nimages: [{{name: {APP}, newTag: 1.0.0}}]\n");
    repo.write("production/kustomization.yaml", layer).commit("Override it");
    repo.git(&["switch", "-c", "release"]);
    repo.json("update --commit").exits(0);
    repo.git(&["switch", "main"]);
    let changes = repo.json("promote --from-ref release --in staging").exits(0).changes();
    assert_eq!(changes, ["staging/kustomization.yaml:2 1.1.0 verified"]);
    assert_eq!(
        [deployed(&repo, "staging"), deployed(&repo, "production")],
        [["app:1.1.0"], ["app:1.0.0"]]
    );
}
