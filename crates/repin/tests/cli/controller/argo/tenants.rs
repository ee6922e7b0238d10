//! No Application gets what is another namespace's or project's, or the controller's.

use repin_testkit::registry::{self, PASSWORD, Registry, Settings};

use super::*;

#[test]
fn private_tags_and_repositories_stay_with_their_namespace() {
    let sandbox = Sandbox::new();
    let registry = Registry::start_with(Settings { tls: None, password: true });
    registry.seed("app", ["1.0.0", "1.7.7"]);
    let [owner, other] = ["owner", "other"].map(|name| {
        let mut shop = Shop::new(&sandbox, name);
        shop.image = format!("{}/app", registry.host());
        shop.push_app("web");
        shop
    });
    let with = |shop: &Shop, name, secret: &str| {
        let application = shop.application(name, json!({"path": "web"}));
        shop.annotated(application, json!({"app.pull-secret": secret}))
    };
    let login = json!({"login": format!("{}:{PASSWORD}", registry::USER)});
    owner
        .apply(&[owner.secret("pull", login), with(&owner, "web", "secret:shop-owner/pull#login")]);
    owner.becomes("web", ":1.7.7");

    let ran = sandbox.path("ran");
    other.repo.script("program", &format!("touch {}", ran.display()));
    let program = format!("ext:{}", other.repo.path().join("program").display());
    let from = |name, url: &str, more| {
        other.annotated(other.application(name, json!({"repoURL": url, "path": "web"})), more)
    };
    let borrowed = json!({"write-back-method": "git:secret:shop-owner/repository"});
    other.apply(&[
        with(&other, "anonymous", ""),
        with(&other, "by-name", "secret:pull#login"),
        with(&other, "by-namespace", "secret:shop-owner/pull#login"),
        with(&other, "by-program", &program),
        with(&other, "by-variable", "env:HOME"),
        from("clone", &owner.url, json!({})),
        from("push", &owner.url, json!({"write-back-method": "git"})),
        from("push-as", &owner.url, borrowed),
        from("local", &format!("file://{}", owner.repo.path().display()), json!({})),
    ]);
    for (name, why) in [
        ("anonymous", "[scan-failed]"),
        ("by-name", "there is no Secret shop-other/pull"),
        ("by-namespace", "names no Secret in the Application's namespace"),
        ("by-program", "may not make repin read a variable or run a program"),
        ("by-variable", "may not make repin read a variable or run a program"),
        ("clone", "its images are unknown"),
        ("push", "no repository Secret of this namespace and project"),
        ("push-as", "names no Secret in the Application's namespace"),
        ("local", "must start with https://"),
    ] {
        let start = format!("Warning {name} ");
        until_it_has(why, || {
            other.events().lines().filter(|line| line.starts_with(&start)).collect()
        });
        assert_eq!(other.live(name)["metadata"]["generation"], 1, "{name}");
    }
    let told = other.events() + &MAIN.log();
    assert!(!told.contains(PASSWORD) && !told.contains(Gitea::shared().token()));
    assert!(!other.events().contains("1.7.7") && !ran.exists());
    assert_eq!(owner.fetched("rev-list --count origin/main"), "1");

    other.apply(&[other.updater("reaching", json!({"namespace": owner.name}))]);
    other.says("reaching", "an ImageUpdater serves only its own namespace");
}

#[test]
fn a_repository_secret_serves_only_its_project_and_its_prefix() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "projects");
    shop.push_app("web");
    let of = |project| {
        let application = shop.application(project, json!({"path": "web"}));
        merged(application, json!({"spec": {"project": project}}))
    };
    let template = |url: &str| {
        let labels = json!({"argocd.argoproj.io/secret-type": "repo-creds"});
        let metadata = json!({"metadata": {"name": "template", "labels": labels}});
        merged(shop.repository_secret(json!({"url": url})), metadata)
    };
    shop.apply(&[
        shop.repository_secret(json!({"project": "blue"})),
        template(shop.url.split("-projects").next().unwrap()),
        of("blue"),
        of("green"),
        shop.updater("images", to_git(json!({}))),
    ]);
    shop.gets(".argocd-source-blue.yaml");
    shop.says("images", "False Checked 2 images");
    assert!(!shop.gets("blue").concat().contains("green"));

    shop.apply(&[template(&format!("{}/{USER}", Gitea::shared().url()))]);
    shop.gets(".argocd-source-green.yaml");
    shop.says("images", "True Checked 2 images");
}
