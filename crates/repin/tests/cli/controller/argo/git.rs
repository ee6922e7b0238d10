//! Write-back to Git.

use super::*;

#[test]
fn applications_share_one_commit_under_the_names_that_argo_cd_reads() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "commit");
    shop.push_app("web");
    // Until its status tells, Argo CD is taken to run in the controller's namespace.
    let guest = merged(shop.application("guest", json!({"path": "web"})), json!({"status": null}));
    let own = shop.application("web", json!({"kustomize": {"images": ["other:1"]}}));
    let waiting = merged(to_git(json!({})), shop.asking("*", &format!("{}:2.x", shop.image)));
    shop.apply(&[own, guest, shop.updater("images", waiting)]);
    shop.says("images", "False Checked 2 images in 2 Applications");

    shop.release(&["2.0.0"]);
    let new = format!("    - {}:2.0.0", shop.image);
    let (guest, own) =
        ("++ b/web/.argocd-source-shop-commit_guest.yaml", "++ b/web/.argocd-source-web.yaml");
    let (block, list) = ("kustomize:", "  images:");
    assert_eq!(
        shop.gets(":2.0.0"),
        [guest, block, list, &new, own, block, list, "    - other:1", &new]
    );
    assert_eq!(shop.fetched("log --format=%an main..origin/main"), "argocd-image-updater");
    shop.says("images", "True Checked 2 images in 2 Applications");
    assert_eq!(shop.status("images")["recentUpdates"][0]["applicationsUpdated"], 2);
    assert_eq!(shop.live("web")["metadata"]["generation"], 1);
}

#[test]
fn each_target_gets_its_update_and_a_revert_stands() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "targets");
    shop.write_chart();
    shop.push_app("web");
    let git = |name, source, target| {
        let more = json!({"write-back-method": "git", "write-back-target": target});
        shop.annotated(shop.application(name, source), more)
    };
    shop.apply(&[
        git("web", json!({"targetRevision": "HEAD"}), "kustomization"),
        git("chart", json!({}), "helmvalues"),
    ]);
    shop.gets("# kept");
    let added = shop.gets("newTag");
    assert_eq!(
        added[..3],
        ["++ b/chart/values.yaml", "  tag: 1.1.0 # kept", "++ b/web/kustomization.yaml"]
    );
    assert!(added.last().unwrap().contains("newTag: 1.1.0"), "{added:?}");

    shop.fetched("merge --quiet origin/main");
    shop.write_chart();
    shop.push();
    until_it_has("[held]", || shop.events());
    shop.release(&["1.2.0"]);
    shop.gets("tag: 1.2.0 # kept");
}

#[test]
fn a_pull_request_stays_the_same_one_as_applications_come() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "proposed");
    shop.push_app("web");
    let pulls = || {
        let path = format!("repos/{USER}/{}/pulls?state=all", shop.name);
        Gitea::shared().try_api("GET", &path, &Value::Null).1
    };
    until_it_has("[]", || pulls().to_string());
    let updater = shop.updater("images", to_git(json!({"branch": "main:updates-{{.SHA256}}"})));
    shop.apply(&[shop.application("web", json!({})), updater]);
    shop.says("images", "updates wait in http");
    shop.apply(&[shop.application("second", json!({"path": "web"}))]);
    shop.says("images", "True Checked 2 images");
    let pulls = pulls();
    assert_eq!(pulls.as_array().unwrap().len(), 1, "{pulls}");
    let changed =
        shop.fetched(&format!("diff --name-only main origin/{}", text(&pulls[0]["head"]["ref"])));
    assert_eq!(changed, "web/.argocd-source-second.yaml\nweb/.argocd-source-web.yaml");
    assert_eq!(shop.fetched("rev-list --count origin/main"), "1");
    assert!(!shop.events().contains("ImagesUpdated"));
}

#[test]
fn a_fixed_write_branch_is_pushed_to() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "write-branch");
    shop.push_app("web");
    let updater = shop.updater("images", to_git(json!({"branch": "main:updates"})));
    shop.apply(&[shop.application("web", json!({})), updater]);
    shop.says("images", "updates are on branch 'updates'");
    let changed = shop.fetched("diff --name-only origin/main origin/updates");
    assert_eq!(changed, "web/.argocd-source-web.yaml");
    assert!(!shop.events().contains("ImagesUpdated"));
}

#[test]
fn ssh_needs_a_known_host_and_a_rotated_secret_counts() {
    let (sandbox, gitea) = (Sandbox::new(), Gitea::shared());
    let shop = Shop::new(&sandbox, "ssh");
    shop.push_app("web");
    let (key, url) = (sandbox.ssh_key("key", ""), gitea.ssh_url(&shop.name));
    gitea.authorize(&key);
    let secret = |key| {
        shop.secret("deploy", json!({"sshPrivateKey": std::fs::read_to_string(key).unwrap()}))
    };
    let method = json!({"writeBackConfig": {"method": format!("git:secret:{}/deploy", shop.name)}});
    shop.apply(&[
        secret(sandbox.ssh_key("expired", "")),
        shop.application("web", json!({"repoURL": url})),
        shop.updater("images", method),
    ]);
    shop.says("images", "argocd-ssh-known-hosts-cm");
    let hosts = json!({"data": {"ssh_known_hosts": gitea.known_hosts()}});
    shop.apply(&[shop.object("v1", "ConfigMap", "argocd-ssh-known-hosts-cm", hosts)]);
    shop.says("images", "publickey");
    shop.apply(&[secret(key)]);
    shop.gets(":1.1.0");
}

#[test]
fn values_in_git_are_proved_through_a_chart_from_a_registry() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "sources");
    shop.write_chart();
    shop.repo.write("production.yaml", "replicas: 2\n");
    shop.push();
    let charts = format!("{}/charts", REGISTRY.host());
    for words in ["package chart".into(), format!("push --plain-http app-1.0.0.tgz oci://{charts}")]
    {
        repin_testkit::git::run(shop.repo.command("helm").args(words.split(' ')));
    }
    let helm = json!({"valueFiles": ["$values/production.yaml"]});
    let sources = json!([
        {"repoURL": charts, "chart": "app", "targetRevision": "1.0.0", "helm": helm},
        {"repoURL": shop.url, "targetRevision": "main", "ref": "values"},
    ]);
    let spec = json!({"spec": {"source": null, "sources": sources}});
    shop.apply(&[
        merged(shop.application("web", json!({})), spec),
        shop.updater("images", to_git(json!({"writeBackTarget": "helmvalues:/production.yaml"}))),
    ]);
    assert_eq!(shop.gets("1.1.0"), ["++ b/production.yaml", "image:", "  tag: 1.1.0"]);
}
