//! The way in: a dry run, Image Updater's lease, flags and files, and the CRDs that are there.

use std::fs::{read_to_string, write};

use repin_testkit::registry::{self, PASSWORD, Registry};

use super::*;

#[test]
fn a_dry_run_tells_and_writes_nothing() {
    let sandbox = Sandbox::new();
    let (shop, release) = Shop::apart(&sandbox, "dry", &["dryRun=true"]);
    shop.push_app("git");
    shop.push_app("live");
    shop.apply(&[
        shop.application("git", json!({})),
        shop.updater("images", merged(to_git(json!({})), shop.asking("git", &shop.image))),
        shop.annotated(shop.application("live", json!({})), json!({})),
    ]);
    let controller = release.start("");
    for start in ["\"", "live: "] {
        until_it_has(&format!("{start}would update {} to 1.1.0", shop.image), || controller.log());
    }
    controller.signal("TERM");
    assert_eq!(controller.exit_status(), 0);
    assert!(controller.lines().iter().all(|line| line["level"] == "info"), "{}", controller.log());
    assert_eq!((shop.status("images"), shop.events()), (Value::Null, String::new()));
    assert_eq!(shop.live("live")["metadata"]["generation"], 1);
    assert_eq!(shop.fetched("rev-parse origin/main"), shop.repo.rev("main"));
}

#[test]
fn it_takes_image_updaters_flags_files_and_lease() {
    let (sandbox, own, registry) = (Sandbox::new(), Sandbox::new(), Registry::start_secure());
    let (mut shop, release) = Shop::apart(&sandbox, "flags", &[]);
    // The name that is deployed is never asked, since `api_url` stands for it.
    shop.image = format!("{}/team/app", REGISTRY.host());
    registry.seed("team/app", ["1.0.0", "1.3.0"]);
    shop.push_app("web");
    let entry = json!({
        "name": "private",
        "prefix": REGISTRY.host(),
        "api_url": registry.url(),
        "ca_data": registry.certificates().read("ca.crt"),
        "credentials": "pullsecret:shop-flags/pull",
    });
    write(own.path("registries.conf"), json!({"registries": [entry]}).to_string()).unwrap();
    let template =
        "chore: {{.AppName}}\n{{range .AppChanges}}\n{{.Image}} {{.OldTag}} {{.NewTag}}{{end}}";
    write(own.path("commit.template"), template).unwrap();
    let key = own.ssh_key("key", "");
    let signers = sandbox.path("signers");
    write(
        &signers,
        format!("bot@example.test {}", read_to_string(key.with_extension("pub")).unwrap()),
    )
    .unwrap();
    shop.repo.git(&["config", "gpg.ssh.allowedSignersFile", signers.to_str().unwrap()]);
    let config =
        json!({"auths": {registry.host(): {"username": registry::USER, "password": PASSWORD}}});
    let pull = shop.secret("pull", json!({".dockerconfigjson": config.to_string()}));
    shop.apply(&[
        pull,
        shop.application("web", json!({})),
        shop.updater("images", to_git(json!({}))),
    ]);
    let flags = format!(
        "--registries-conf-path=registries.conf --git-commit-message-path=commit.template \
         --git-commit-user=bot --git-commit-email=bot@example.test --git-commit-sign-off \
         --git-commit-signing-key={} --git-commit-signing-method=ssh --leader-election=true \
         --loglevel=info --logformat=json --max-concurrent-apps=10 --warmup-cache=false --watch-namespaces=",
        key.display()
    );
    let _controller = release.start_in(own, &flags);
    shop.gets(":1.3.0");
    let commit = shop.fetched("log -1 --format=%G?,%an,%B origin/main");
    let expected =
        "G,bot,chore: web\n\nteam/app 1.0.0 1.3.0\n\nSigned-off-by: bot <bot@example.test>\n";
    assert!(commit.starts_with(expected), "{commit}");
    let lease = "/apis/coordination.k8s.io/v1/namespaces/shop-flags/leases/c21b75f2.argoproj.io";
    assert!(shop.cluster.get(lease)["spec"]["holderIdentity"].is_string());
}

#[test]
fn it_serves_both_ecosystems_and_lends_no_tenant_the_operators_login() {
    let (sandbox, own, cluster) = (Sandbox::new(), Sandbox::new(), Cluster::start().with_flux());
    // Annotations need no CRD of Image Updater's.
    define(&cluster, "argoproj.io", "Application", json!({}));
    let registry = Registry::start_with(registry::Settings { tls: None, password: true });
    registry.seed("app", ["1.0.0", "1.7.7"]);
    let [home, tenant] = ["home", "tenant"].map(|name| {
        let mut shop = Shop::on(&cluster, &sandbox, name);
        shop.image = format!("{}/app", registry.host());
        shop.push_app("web");
        shop.apply(&[shop.annotated(shop.application("web", json!({})), json!({}))]);
        shop
    });
    let credentials = "secret:shop-home/pull#login";
    let entry =
        json!({"prefix": registry.host(), "api_url": registry.url(), "credentials": credentials});
    write(own.path("registries.conf"), json!({"registries": [entry]}).to_string()).unwrap();
    let spec = json!({"image": format!("{}/shop-home", REGISTRY.host()), "interval": "1h"});
    home.apply(&[
        home.secret("pull", json!({"login": format!("{}:{PASSWORD}", registry::USER)})),
        home.object("image.toolkit.fluxcd.io/v1", "ImageRepository", "app", json!({"spec": spec})),
    ]);
    let release = Release::install(&cluster, &home.name, &["argocd.enabled=true"]);
    let _controller = release.start_in(own, "--registries-conf-path=registries.conf");
    home.becomes("web", ":1.7.7");
    let repository = "/apis/image.toolkit.fluxcd.io/v1/namespaces/shop-home/imagerepositories/app";
    until_it_has("found 2 tags", || cluster.get(repository).to_string());
    until_it_has("[scan-failed]", || tenant.events());
    assert_eq!(tenant.live("web")["metadata"]["generation"], 1);
}
