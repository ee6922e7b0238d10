//! What users of Flux's image controllers see.

use repin_testkit::cluster::{Cluster, free_ports};
use repin_testkit::git::{Sandbox, run};
use repin_testkit::gitea::Gitea;
use repin_testkit::registry::Image;
use serde_json::{Value, json};

use super::rig::{CHART, Release, WEBHOOK_SECRET, until_it_has};
use super::team::*;
use crate::support::{REPIN, Ran, marker, text, workload};

#[test]
fn the_flux_program_drives_it_and_a_pushed_tag_becomes_a_commit() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "driven");
    let image = team.image(&["1.0.0", "2.0.0", "sha256-abc.sig"]);
    team.push_app(&image);
    team.flux(&format!("create image repository app --image={image} --interval=1h"));
    team.flux("create image policy app --image-ref=app --select-semver=1.x");
    team.flux("create image update images --git-repo-ref=fleet --checkout-branch=main --interval=1h --author-name=bot --author-email=bot@example.test");
    let table = team.flux("get images all");
    // Adler-32 of ["2.0.0","1.0.0"].
    for part in [
        "successful scan: found 2 tags with checksum 495584072",
        "resolved to 1.0.0",
        "repository up-to-date",
    ] {
        assert!(table.contains(part), "{part}: {table}");
    }

    team.image(&["1.1.0"]);
    team.flux("reconcile image repository app");
    team.gets("main:app.yaml", ":1.1.0 ");
    team.flux("reconcile image update images");
    let (status, tip) =
        (team.get(AUTOMATION, "images")["status"].take(), team.fetched("rev-parse origin/main"));
    assert_eq!(status["lastPushCommit"], tip);
    assert_eq!(status["observedSourceRevision"], format!("main@sha1:{tip}"));
    let observed = json!({"app": {"name": image, "tag": "1.1.0"}}).to_string();
    until_it_has(&observed, || {
        team.get(AUTOMATION, "images")["status"]["observedPolicies"].to_string()
    });
    team.says(POLICY, "app", &format!("resolved to 1.1.0 (previously {image}:1.0.0)"));
    let pushed = format!("pushed commit '{tip:.7}' to branch 'main'");
    let message = team.fetched("log -1 --format=%s origin/main");
    until_it_has(&format!("Normal {pushed}\n{message}"), || team.events());
    until_it_has(&pushed, || ALERTS.requests().into_iter().map(|request| request.body).collect());
    let alert = ALERTS.requests().iter().find(|one| one.body.contains(&pushed)).unwrap().json();
    assert_eq!(
        [&alert["severity"], &alert["involvedObject"]["kind"]],
        ["info", "ImageUpdateAutomation"]
    );

    team.flux("suspend image update images");
    team.image(&["1.2.0"]);
    team.flux("reconcile image repository app");
    team.flux("reconcile image policy app");
    assert_eq!(team.updates(), 1);
    team.flux("resume image update images");
    team.gets("main:app.yaml", ":1.2.0 ");
    assert_eq!(team.updates(), 2);

    assert!(MAIN.curl(MAIN.health, "/healthz").ends_with("200"));
    assert!(MAIN.curl(MAIN.metrics, "/metrics").contains("driven/images"));
    assert!(MAIN.curl(MAIN.page, "/").contains("driven/images"));
    assert!(MAIN.curl(MAIN.metrics, "/").ends_with("404"));
    let told =
        MAIN.lines().into_iter().find(|line| text(&line["msg"]).starts_with(&pushed)).unwrap();
    assert_eq!([&told["namespace"], &told["level"]], ["driven", "info"]);
}

#[test]
fn faults_and_findings_show_in_the_status_and_end_with_their_cause() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "faulty");
    let image = team.image(&["1.0.0", "1.1.0"]);
    team.repo
        .write("typo.yaml", workload("typo", &format!("{image}:1.0.0 {}", marker("faulty:ap"))));
    team.set_up(&image, json!({}));
    team.apply(&[
        team.repository("tagged", &format!("{image}:1.0.0"), json!({})),
        team.policy("tagged", json!({})),
        team.policy("lonely", json!({})),
        team.policy(
            "garbled",
            json!({"imageRepositoryRef": {"name": "app"}, "policy": {"semver": {"range": "one"}}}),
        ),
        team.policy(
            "narrow",
            json!({"imageRepositoryRef": {"name": "app"}, "policy": {"semver": {"range": "9.x"}}}),
        ),
    ]);
    team.says(REPOSITORY, "tagged", "False ImageURLInvalid");
    team.says(POLICY, "tagged", "False ImageURLInvalid");
    team.says(
        POLICY,
        "lonely",
        "False DependencyNotReady there is no ImageRepository faulty/lonely",
    );
    team.says(POLICY, "garbled", "False InvalidPolicy");
    team.says(POLICY, "narrow", "False Failure no tag");
    let first_condition = |name| team.get(POLICY, name)["status"]["conditions"][0]["type"].take();
    assert_eq!([first_condition("garbled"), first_condition("narrow")], ["Stalled", "Reconciling"]);

    team.gets("main:app.yaml", ":1.1.0 ");
    let said = team.says(AUTOMATION, "images", "1 finding: error[unknown-policy] typo.yaml:11");
    assert!(said.starts_with("True") && !said.contains("up-to-date"), "{said}");
    until_it_has("Warning 1 finding: error[unknown-policy]", || team.events());
    team.apply(&[team.policy("ap", json!({"imageRepositoryRef": {"name": "app"}}))]);
    team.gets("main:typo.yaml", ":1.1.0 ");
    team.says(AUTOMATION, "images", UP_TO_DATE);

    for (edit, said) in [
        (
            json!({"policySelector": {"matchLabels": {"tier": "web"}}}),
            "does not select policy `faulty:app`",
        ),
        (
            json!({"update": {"path": "./absent"}}),
            "False UpdateFailed the repository has no absent",
        ),
        (json!({"git": {"checkout": {"ref": {"tag": "v1"}}}}), "False InvalidSourceConfiguration"),
        (
            json!({"policySelector": {"matchExpressions": [{"key": "tier", "operator": "Near"}]}}),
            "False InvalidPolicySelector",
        ),
        (json!({"sourceRef": {"name": "absent"}}), "False SourceManagerFailed"),
        (json!({}), UP_TO_DATE),
    ] {
        team.apply(&[team.automation(edit)]);
        team.says(AUTOMATION, "images", said);
    }
}

#[test]
fn each_object_has_the_finalizer_until_it_is_deleted() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "final");
    let suspended = || json!({"suspend": true});
    let with = |object, finalizer| merged(object, json!({"metadata": {"finalizers": [finalizer]}}));
    team.apply(&[
        team.repository("app", "127.0.0.1/app", suspended()),
        with(team.policy("app", suspended()), "finalizers.fluxcd.io"),
        with(team.automation(suspended()), "example.test/kept"),
    ]);
    let finalizers = |plural, name| team.get(plural, name)["metadata"]["finalizers"].to_string();
    until_it_has(r#"["finalizers.fluxcd.io"]"#, || finalizers(REPOSITORY, "app"));
    until_it_has(r#"kept","finalizers.fluxcd.io"]"#, || finalizers(AUTOMATION, "images"));
    team.cluster.kubectl(&format!("delete {AUTOMATION} images -n final --wait=false"));
    until_it_has(r#"["example.test/kept"]"#, || finalizers(AUTOMATION, "images"));
    let deleted =
        team.cluster.kubectl(&format!("delete {REPOSITORY},{POLICY} --all -n final --timeout=3m"));
    assert_eq!(deleted.lines().count(), 2);
    assert_eq!(team.get(POLICY, "app")["code"], 404);
}

#[test]
fn a_suspended_repository_is_not_scanned_and_its_policies_keep_its_tags() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "paused");
    let image = team.image(&["1.0.0", "1.1.0", "2.0.0"]);
    team.set_up(&image, json!({"interval": "1h"}));
    team.gets("main:app.yaml", ":1.1.0 ");
    team.flux("suspend image repository app");
    team.image(&["2.1.0"]);
    team.apply(&[team.policy("app", json!({"policy": {"semver": {"range": "2.x"}}}))]);
    team.flux("reconcile image policy app");
    team.says(POLICY, "app", "resolved to 2.0.0");
    team.says(AUTOMATION, "images", "is suspended");
    assert_eq!(team.updates(), 1);
    team.flux("resume image repository app");
    team.gets("main:app.yaml", ":2.1.0 ");
    assert_eq!(team.updates(), 2);
}

#[test]
fn a_new_digest_reaches_the_push_branch_at_the_policys_interval() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "moving");
    let build = |created| {
        REGISTRY.push("moving", "1.0.0", &Image { created: Some(created), ..Image::default() })
    };
    let (image, first) = (team.image(&[]), build("2026-01-01T00:00:00Z"));
    team.push_app(&image);
    team.apply(&[
        team.repository("app", &image, json!({"interval": "1h"})),
        team.policy("app", json!({"digestReflectionPolicy": "Always", "interval": "1s"})),
        team.automation(json!({"git": {"push": {"branch": "updates"}}})),
    ]);
    team.gets("updates:app.yaml", &format!(":1.0.0@{first} "));
    let second = build("2026-02-01T00:00:00Z");
    team.gets("updates:app.yaml", &format!(":1.0.0@{second} "));
    team.says(POLICY, "app", &format!("with digest {second} (previously {image}:1.0.0@{first})"));
    team.says(AUTOMATION, "images", "True Succeeded updates are on branch 'updates'");
    assert_eq!(team.updates(), 0);
}

#[test]
fn started_by_hand_it_takes_the_leases_beside_flux_and_hears_webhooks() {
    let (sandbox, cluster, [port]) = (Sandbox::new(), Cluster::shared(), free_ports());
    cluster.apply_object(
        &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME}}),
    );
    let team = Team { shard: Some("hand"), ..Team::on(cluster, Gitea::shared(), &sandbox, "hand") };
    let image = team.image(&["1.0.0", "1.1.0"]);
    team.set_up(&image, json!({"interval": "1h"}));
    let flags = format!("--watch-label-selector=shard=hand --webhook-addr=127.0.0.1:{port}");
    let _controller = Release::by_hand(cluster).start(&flags);
    team.gets("main:app.yaml", ":1.1.0 ");
    // The first eight digits of the selector's SHA-256.
    cluster
        .kubectl("get lease -n flux-system image-automation-controller-leader-election-797fdf9e");

    team.image(&["1.2.0"]);
    let mut curl = sandbox.command("curl");
    curl.args(["--silent", "--fail", "--oauth2-bearer", WEBHOOK_SECRET, "--json"]);
    run(curl
        .arg(json!({"image": image}).to_string())
        .arg(format!("http://127.0.0.1:{port}/hooks/generic")));
    team.gets("main:app.yaml", ":1.2.0 ");
    team.says(POLICY, "app", "resolved to 1.2.0");
}

#[test]
fn automations_share_a_branch_by_path_and_by_selector() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "shared");
    let image = team.image(&["1.0.0", "1.1.0"]);
    let parts = [("web", "apps"), ("api", "apps"), ("db", "data")];
    let mut objects = vec![team.repository("app", &image, json!({}))];
    for (name, path) in parts {
        let pin = format!("{image}:1.0.0 {}", marker(&format!("shared:{name}")));
        team.repo.write(&format!("{path}/{name}.yaml"), workload(name, &pin));
        let policy = team.policy(name, json!({"imageRepositoryRef": {"name": "app"}}));
        let own =
            json!({"update": {"path": path}, "policySelector": {"matchLabels": {"of": name}}});
        objects.insert(0, merged(policy, json!({"metadata": {"labels": {"of": name}}})));
        objects.push(merged(team.automation(own), json!({"metadata": {"name": name}})));
    }
    team.push();
    team.apply(&objects);
    for (name, path) in parts {
        team.gets(&format!("main:{path}/{name}.yaml"), ":1.1.0 ");
        team.says(AUTOMATION, name, UP_TO_DATE);
    }
    assert_eq!(team.updates(), 3);
    assert!(!team.events().contains("GitOperationFailed"));
}

#[test]
fn annotations_turn_on_guards_and_pull_requests() {
    let sandbox = Sandbox::new();
    let team = Team::join(&sandbox, "reviewed");
    let image = team.image(&["1.2.0"]);
    let digest = REGISTRY.push(
        "reviewed",
        "1.1.0",
        &Image { platforms: &["linux/arm64"], ..Image::default() },
    );
    team.push_app(&image);
    let policy = team.policy("app", json!({"digestReflectionPolicy": "IfNotPresent"}));
    team.apply(&[
        team.repository("app", &image, json!({})),
        annotated(policy, json!({"repin/platforms": "linux/arm64"})),
        annotated(team.automation(json!({})), json!({"repin/pull-reqest": "true"})),
    ]);
    team.says(
        POLICY,
        "app",
        &format!("resolved to 1.1.0 with digest {digest}; 1.2.0 is kept back"),
    );
    team.says(AUTOMATION, "images", "change it to `repin/pull-request`");

    team.apply(&[annotated(team.automation(json!({})), json!({"repin/pull-request": "true"}))]);
    let said = team.says(AUTOMATION, "images", "updates wait in http");
    assert!(said.contains("[held]"), "{said}");
    let pulls = team.gitea.api("GET", "repos/ci/reviewed/pulls", &Value::Null);
    team.gets(
        &format!("{}:app.yaml", text(&pulls[0]["head"]["ref"])),
        &format!(":1.1.0@{digest} "),
    );
    assert_eq!((pulls.as_array().unwrap().len(), team.updates()), (1, 0));
}

#[test]
fn a_dry_run_reports_and_writes_nothing_though_it_could() {
    let sandbox = Sandbox::new();
    let (team, release) = Team::apart(&sandbox, "dry", &[]);
    team.set_up(&team.image(&["1.0.0", "1.1.0"]), json!({}));
    let versions = || {
        [(REPOSITORY, "app"), (POLICY, "app"), (AUTOMATION, "images")]
            .map(|(kind, name)| team.get(kind, name))
    };
    let before = versions();
    let controller = release.start("--dry-run");
    for part in ["would update", "dry run: would report Ready=true: Latest image tag"] {
        until_it_has(part, || controller.log());
    }
    controller.signal("TERM");
    assert_eq!(controller.exit_status(), 0);
    assert_eq!((versions(), team.updates(), team.events()), (before, 0, String::new()));
    assert_eq!(team.cluster.kubectl("get leases --namespace dry --output name"), "");

    // The chart's dry run has no right to write, and needs none.
    let controller =
        Release::install(team.cluster, "dry", &["dryRun=true", "watchLabelSelector=shard=dry"])
            .start("");
    until_it_has("would update", || controller.log());
    assert!(!controller.log().contains("forbidden"));
}

#[test]
fn stock_flags_are_taken_unless_repin_cannot_do_what_they_ask() {
    let sandbox = Sandbox::new();
    let ran = |flags: &str| {
        let mut repin = sandbox.command(REPIN);
        repin.args(["controller", "--metrics-addr=0", "--health-addr=0", "--page-addr=0"]);
        Ran::of(repin.args(flags.split_whitespace())).exits(2).stderr
    };
    let stock = "--events-addr=http://127.0.0.1:1/ --watch-all-namespaces=true --log-level=info --log-encoding=json \
        --enable-leader-election --concurrent=10 --kube-api-qps=100 --kube-api-burst=500 --gc-interval=10 \
        --storage-path=data --requeue-dependency=5s --token-cache-max-size=100 --token-cache-max-duration=1h \
        --no-cross-namespace-refs=true --min-retry-delay=1s --leader-election-release-on-cancel=false \
        --feature-gates=GitShallowClone=false,ObjectLevelWorkloadIdentity=true";
    for (flags, said) in [
        (stock, "cannot find a cluster"),
        ("--feature-gates=GitForcePushBranch=false", "rebuilds a push branch"),
        ("--feature-gates=Unheard=true", "no feature gate"),
        ("--leader-election-renew-deadline=1m", "shorter"),
        ("--watch-label-selector=a==b==c", "selector"),
    ] {
        let stderr = ran(flags);
        assert!(stderr.contains(said), "{flags}: {stderr}");
    }
}

#[test]
fn the_kustomization_is_the_chart_and_its_pod_is_restricted() {
    let cluster = Cluster::shared();
    let template = |namespace| {
        run(cluster.command("helm").args(["template", "repin", CHART, "--namespace", namespace]))
    };
    let kept = std::fs::read_to_string(format!("{CHART}/../kustomize/manifests.yaml")).unwrap();
    assert_eq!(template(HOME).trim(), kept.trim());
    assert!(
        run(cluster.command("kustomize").args(["build", &format!("{CHART}/../kustomize")]))
            .contains("image: repin:")
    );

    Release::install(cluster, "strict", &[]);
    cluster.kubectl("label namespace strict pod-security.kubernetes.io/enforce=restricted");
    let pod =
        cluster.get("/apis/apps/v1/namespaces/strict/deployments/repin")["spec"]["template"].take();
    assert_eq!(pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    cluster.apply_object(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "repin", "namespace": "strict"}, "spec": pod["spec"]}));
}
