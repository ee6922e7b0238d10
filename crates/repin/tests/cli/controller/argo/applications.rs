//! Write-back to the Applications themselves.

use repin_testkit::git::run;
use repin_testkit::registry::Image;

use super::*;
use crate::controller::rig::eventually;

#[test]
fn annotations_alone_change_only_the_override() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "annotated");
    shop.push_app("web");
    let source = json!({"kustomize": {"namePrefix": "x-", "images": ["other:1"]}});
    let mut web = shop.annotated(shop.application("web", source), json!({}));
    shop.apply(&[web.clone(), shop.application("plain", json!({"path": "web"}))]);
    shop.becomes("web", ":1.1.0");

    shop.release(&["1.2.0", "2.0.0"]);
    let new = format!("{}:1.2.0", shop.image);
    web["spec"]["source"]["kustomize"]["images"] = json!(["other:1", new]);
    assert_eq!(shop.becomes("web", ":1.2.0"), web["spec"]);
    until_it_has(&format!("Normal web ImagesUpdated Updated {} to 1.2.0", shop.image), || {
        shop.events()
    });
    assert_eq!(shop.live("plain")["metadata"]["generation"], 1);
    assert_eq!(shop.fetched("rev-list --count origin/main"), "1");
    until_it_has("shop-annotated/web", || MAIN.curl(MAIN.page, "/"));
}

#[test]
fn an_image_updater_sets_helm_values_and_reports_in_its_status() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "helm");
    shop.write_chart();
    shop.push();
    let chart = |name, helm| shop.application(name, json!({"path": "chart", "helm": helm}));
    shop.apply(&[
        chart("bare", Value::Null),
        chart("object", json!({"valuesObject": {"image": {"tag": "1.0.0"}}})),
        chart("text", json!({"values": "# \"é\"\nimage:\n  tag: '1.0.0'\n"})),
        shop.updater("images", json!({})),
    ]);
    let parameters = json!([{"name": "image.tag", "value": "1.1.0", "forceString": true}]);
    let helm = |name| shop.becomes(name, "1.1.0")["source"]["helm"].take();
    assert_eq!(helm("bare"), json!({"parameters": parameters}));
    assert_eq!(helm("object"), json!({"valuesObject": {"image": {"tag": "1.1.0"}}}));
    assert_eq!(helm("text"), json!({"values": "# \"é\"\nimage:\n  tag: '1.1.0'\n"}));

    assert_eq!(shop.says("images", "True"), "True Checked 3 images in 3 Applications");
    let status = shop.status("images");
    let counts = ["observedGeneration", "applicationsMatched", "imagesManaged"];
    assert_eq!(counts.map(|key| status[key].as_u64()), [1, 3, 3].map(Some));
    let recent = &status["recentUpdates"][0];
    assert_eq!(["alias", "image"].map(|key| text(&recent[key])), ["app", &shop.image]);
    assert_eq!(recent["message"], "Updated from 1.0.0 to 1.1.0.");

    shop.apply(&[
        shop.updater("images", json!({"commonUpdateSettings": {"updateStrategy": "semvr"}}))
    ]);
    shop.says("images", "`semvr` is no update strategy; change it to `semver` [bad-policy]");
    assert_eq!(shop.status("images")["conditions"][0]["status"], "False");

    let path = shop.path(UPDATER_GROUP, "imageupdaters", "images");
    until_it_has("resources-finalizer", || shop.cluster.get(&path).to_string());
    shop.cluster.delete(&path);
    eventually("its end", || {
        Some(shop.cluster.get(&path)).filter(|gone| gone["code"] == 404).ok_or("it stays".into())
    });
}

/// Reported: an Application sets busybox:1.24.0, and busybox:ubuntu runs.
#[test]
fn an_override_that_does_nothing_is_told_of_and_updates_take_the_name_that_works() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "reported");
    let image = &shop.image;
    let rename = format!("images: [{{name: container-image, newName: '{image}', newTag: ubuntu}}]");
    shop.repo.write("test/kustomization.yaml", format!("resources: [app.yaml]\n{rename}\n"));
    shop.repo.write("test/app.yaml", workload("test", "container-image"));
    shop.push();
    let source = json!({"kustomize": {"images": [format!("{image}:1.0.0")]}});
    let waiting = shop.updater("images", shop.asking("test", &format!("{image}:2.x")));
    shop.apply(&[shop.application("test", source), waiting]);
    let said = shop.says("images", "[dead-override]");
    assert!(said.contains(&format!("container-image={image}:1.0.0")), "{said}");

    shop.apply(&[shop.updater("images", json!({}))]);
    let images = shop.becomes("test", ":1.1.0")["source"]["kustomize"]["images"].take();
    assert_eq!(images, json!([format!("container-image={image}:1.1.0")]));
    until_it_has("in 1 Application.", || shop.says("images", "True") + ".");
}

#[test]
fn what_cannot_be_updated_is_said_and_stops_no_other() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "stuck");
    let hiding = format!("kustomize: {{images: ['{}:1.0.0']}}\n", shop.image);
    shop.repo.write("hidden/.argocd-source.yaml", hiding);
    shop.repo.write("folder/app.yaml", workload("app", &format!("{}:1.0.0", shop.image)));
    shop.push_app("hidden");
    shop.push_app("fine");
    let names = ["fine", "folder", "hidden", "missing"];
    shop.apply(&names.map(|name| shop.annotated(shop.application(name, json!({})), json!({}))));
    shop.becomes("fine", ":1.1.0");
    until_it_has("a source that is a plain folder has no overrides", || shop.events());
    until_it_has("Warning missing ImageUpdateFailed", || shop.events());
    until_it_has("Warning hidden ImageUpdateFailed", || shop.events());
    assert!(names[1..].iter().all(|name| shop.live(name)["metadata"]["generation"] == 1));
    assert!(!shop.events().contains("Warning fine"), "{}", shop.events());
}

#[test]
fn two_image_updaters_that_disagree_both_wait() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "rivals");
    shop.release(&["1.0.5"]);
    shop.push_app("web");
    let patches = shop.updater("patches", shop.asking("w*", &format!("{}:1.0.x", shop.image)));
    shop.apply(&[shop.updater("all", json!({})), patches, shop.application("web", json!({}))]);
    for name in ["all", "patches"] {
        assert!(shop.says(name, "the ImageUpdaters all and patches choose").starts_with("False"));
    }
    assert_eq!(shop.live("web")["metadata"]["generation"], 1);
    shop.cluster.delete(&shop.path(UPDATER_GROUP, "imageupdaters", "all"));
    shop.becomes("web", ":1.0.5");
}

#[test]
fn an_update_that_is_undone_is_not_fought_over() {
    let sandbox = Sandbox::new();
    let (shop, release) = Shop::apart(&sandbox, "undone", &[]);
    shop.push_app("web");
    let source = json!({"kustomize": {"images": [format!("{}:1.0.0", shop.image)]}});
    let web = [shop.annotated(shop.application("web", source), json!({}))];
    shop.apply(&web);
    let _controller = release.start("--interval=1h");
    shop.becomes("web", ":1.1.0");
    shop.apply(&web);
    until_it_has("its update was undone", || shop.events());
    assert_eq!(shop.live("web")["spec"], web[0]["spec"]);
}

#[test]
fn without_helm_or_the_source_what_is_stated_is_still_updated() {
    let sandbox = Sandbox::new();
    let (shop, release) = Shop::apart(&sandbox, "unrendered", &[]);
    shop.write_chart();
    shop.push();
    let parameters = json!({"parameters": [{"name": "image.tag", "value": "1.0.0"}]});
    let far = json!({"repoURL": REGISTRY.host(), "chart": "app", "path": null, "helm": parameters});
    let images = json!({"images": [format!("{}:1.0.0", shop.image)]});
    let closed = json!({"repoURL": format!("{}-closed", shop.url), "kustomize": images});
    let sources = [("chart", json!({})), ("far", far), ("closed", closed)];
    let named =
        |name| if name == "far" { json!({"app.helm.image-tag": "image.tag"}) } else { json!({}) };
    for (name, source) in &sources {
        shop.apply(&[shop.annotated(shop.application(name, source.clone()), named(*name))]);
    }
    let _controller = release.start("");
    for (name, _) in sources {
        shop.becomes(name, "1.1.0");
    }
    until_it_has("without `--enable-helm`", || shop.events());
    assert!(!shop.events().contains("Warning"), "{}", shop.events());
}

#[test]
fn only_a_signed_image_is_written() {
    let sandbox = Sandbox::new();
    let shop = Shop::new(&sandbox, "signed");
    shop.push_app("web");
    let cosign = |words: &str| {
        run(shop.repo.command("cosign").env("COSIGN_PASSWORD", "").args(words.split(' ')))
    };
    cosign("generate-key-pair");
    let digest =
        REGISTRY.push(&shop.name, "1.0.5", &Image { labels: &[("a", "b")], ..Image::default() });
    let offline = "--use-signing-config=false --tlog-upload=false --new-bundle-format=false";
    cosign(&format!("sign -y --key cosign.key {offline} {}@{digest}", shop.image));
    let key = json!({"cosignKey": {"secretName": "cosign", "key": "cosign.pub"}});
    let updater = shop.updater("images", json!({"imagesVerification": key}));
    shop.apply(&[updater, shop.application("web", json!({}))]);
    shop.says("images", "the Secret `cosign`, which is not at hand");
    shop.apply(&[shop.secret("cosign", json!({"cosign.pub": shop.repo.read("cosign.pub")}))]);
    shop.becomes("web", ":1.0.5");
    shop.says("images", "[held]");
}
