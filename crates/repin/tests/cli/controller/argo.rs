//! The controller in the place of Argo CD Image Updater.

mod applications;
mod git;
mod operating;
mod tenants;

use std::sync::LazyLock;

use repin_testkit::cluster::Cluster;
use repin_testkit::git::{Repo, Sandbox};
use repin_testkit::gitea::{Gitea, USER};
use serde_json::{Value, json};

use super::rig::{Controller, Release, until_it_has};
use super::team::{REGISTRY, merged};
use crate::support::{text, workload};

const UPDATER_GROUP: &str = "argocd-image-updater.argoproj.io";
const ONLY_ARGO: [&str; 2] = ["flux.enabled=false", "argocd.enabled=true"];

/// It has none of Flux's CRDs.
static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::start();
    define(&cluster, "argoproj.io", "Application", json!({}));
    define(&cluster, UPDATER_GROUP, "ImageUpdater", json!({"status": {}}));
    cluster
});

/// Serves every object that is in no shard.
static MAIN: LazyLock<Controller> = LazyLock::new(|| {
    let values = [&ONLY_ARGO[..], &["watchLabelSelector=!shard", "enableHelm=true"]].concat();
    Release::install(&CLUSTER, "argocd", &values).start("--interval=2s")
});

/// Installs a CRD that takes any fields.
fn define(cluster: &Cluster, group: &str, kind: &str, subresources: Value) {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({
        "name": "v1alpha1", "served": true, "storage": true,
        "schema": {"openAPIV3Schema": schema}, "subresources": subresources,
    });
    let names = json!({"kind": kind, "plural": plural});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    });
    cluster.apply_object(&definition);
    let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.{group}");
    until_it_has("InitialNamesAccepted", || cluster.get(&path).to_string());
    until_it_has(&format!("\"{group}\""), || cluster.get("/apis").to_string());
}

/// A namespace, with a private repository in Gitea and an image in the registry.
struct Shop<'a> {
    cluster: &'a Cluster,
    name: String,
    repo: Repo<'a>,
    url: String,
    /// It has the tags 1.0.0 and 1.1.0.
    image: String,
    labels: Value,
}

impl<'a> Shop<'a> {
    /// One that [`MAIN`] serves.
    fn new(sandbox: &'a Sandbox, name: &str) -> Self {
        LazyLock::force(&MAIN);
        Self::on(&CLUSTER, sandbox, name)
    }

    /// One that is a shard of its own, with a release of the chart that has rights only there.
    fn apart(sandbox: &'a Sandbox, name: &str, values: &[&str]) -> (Self, Release) {
        let mut shop = Self::on(&CLUSTER, sandbox, name);
        shop.labels = json!({"shard": name});
        let values = [&ONLY_ARGO[..], &["watchAllNamespaces=false"], values].concat();
        let release = Release::install(&CLUSTER, &shop.name, &values);
        (shop, release)
    }

    fn on(cluster: &'a Cluster, sandbox: &'a Sandbox, name: &str) -> Self {
        let (gitea, name) = (Gitea::shared(), format!("shop-{name}"));
        gitea.create_repository(&name);
        let (repo, url) = (sandbox.init(&name), gitea.http_url(&name));
        repo.git(&["remote", "add", "origin", &gitea.http_url_with_token(&name)]);
        let image = format!("{}/{name}", REGISTRY.host());
        let shop = Self { cluster, name, repo, url, image, labels: json!({}) };
        shop.release(&["1.0.0", "1.1.0"]);
        shop.apply(&[
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": shop.name}}),
            shop.repository_secret(json!({})),
        ]);
        shop
    }

    fn release(&self, tags: &[&str]) {
        REGISTRY.seed(&self.name, tags);
    }

    /// Pushes a kustomization that runs the image at 1.0.0, with all else that was written.
    fn push_app(&self, folder: &str) {
        self.repo.write(&format!("{folder}/kustomization.yaml"), "resources: [app.yaml]\n");
        let app = workload("app", &format!("{}:1.0.0", self.image));
        self.repo.write(&format!("{folder}/app.yaml"), app);
        self.push();
    }

    /// Writes `chart`, which runs the image at 1.0.0.
    fn write_chart(&self) {
        let image = r#""{{ .Values.image.repository }}:{{ .Values.image.tag }}""#;
        let values = format!("image:\n  repository: {}\n  tag: 1.0.0 # kept\n", self.image);
        self.repo.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}\n");
        self.repo.write("chart/templates/app.yaml", workload("app", image));
        self.repo.write("chart/values.yaml", values);
    }

    fn push(&self) {
        self.repo.commit("Set up");
        self.repo.git(&["push", "--quiet", "origin", "HEAD"]);
    }

    fn apply(&self, objects: &[Value]) {
        objects.iter().for_each(|object| self.cluster.apply_object(object));
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.name, "labels": self.labels});
        merged(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), rest)
    }

    fn secret(&self, name: &str, data: Value) -> Value {
        self.object("v1", "Secret", name, json!({"stringData": data}))
    }

    /// It is named `repository`.
    fn repository_secret(&self, more: Value) -> Value {
        let data = json!({"url": self.url, "username": USER, "password": Gitea::shared().token()});
        let labels = json!({"argocd.argoproj.io/secret-type": "repository"});
        merged(
            self.secret("repository", merged(data, more)),
            json!({"metadata": {"labels": labels}}),
        )
    }

    /// By default its source is the folder of its name, and Argo CD runs beside it.
    fn application(&self, name: &str, source: Value) -> Value {
        let own = json!({"repoURL": self.url, "path": name, "targetRevision": "main"});
        let source = merged(own, source);
        let spec =
            json!({"project": "default", "destination": {"namespace": "apps"}, "source": source});
        let rest = json!({"spec": spec, "status": {"controllerNamespace": self.name}});
        self.object("argoproj.io/v1alpha1", "Application", name, rest)
    }

    /// Asks for the image's 1.x, under the alias `app`.
    fn annotated(&self, application: Value, more: Value) -> Value {
        let all = merged(json!({"image-list": format!("app={}:1.x", self.image)}), more);
        let each = all.as_object().unwrap().iter();
        let annotations: Value =
            each.map(|(key, value)| (format!("{UPDATER_GROUP}/{key}"), value.clone())).collect();
        merged(application, json!({"metadata": {"annotations": annotations}}))
    }

    /// By default it asks for the image's 1.x in every Application.
    fn updater(&self, name: &str, more: Value) -> Value {
        let spec = merged(self.asking("*", &format!("{}:1.x", self.image)), more);
        self.object(
            &format!("{UPDATER_GROUP}/v1alpha1"),
            "ImageUpdater",
            name,
            json!({"spec": spec}),
        )
    }

    fn asking(&self, pattern: &str, image: &str) -> Value {
        let images = json!([{"alias": "app", "imageName": image}]);
        json!({"applicationRefs": [{"namePattern": pattern, "images": images}]})
    }

    fn path(&self, group: &str, plural: &str, name: &str) -> String {
        format!("/apis/{group}/v1alpha1/namespaces/{}/{plural}/{name}", self.name)
    }

    fn live(&self, application: &str) -> Value {
        self.cluster.get(&self.path("argoproj.io", "applications", application))
    }

    /// Waits until an Application's spec holds a text, and returns the spec.
    #[track_caller]
    fn becomes(&self, application: &str, part: &str) -> Value {
        until_it_has(part, || {
            self.live(application)["spec"].to_string() + &self.events().replace(part, "…")
        });
        self.live(application)["spec"].take()
    }

    fn status(&self, updater: &str) -> Value {
        self.cluster.get(&self.path(UPDATER_GROUP, "imageupdaters", updater))["status"].take()
    }

    /// Waits until the Ready condition, as `STATUS MESSAGE`, holds a text.
    #[track_caller]
    fn says(&self, updater: &str, part: &str) -> String {
        until_it_has(part, || {
            let ready = &self.status(updater)["conditions"][0];
            format!("{} {}", text(&ready["status"]), text(&ready["message"]))
        })
    }

    /// A line for each event: `TYPE OBJECT REASON MESSAGE`.
    fn events(&self) -> String {
        let events = self.cluster.get(&format!("/api/v1/namespaces/{}/events", self.name));
        let line = |one: &Value| {
            let words =
                [&one["type"], &one["involvedObject"]["name"], &one["reason"], &one["message"]];
            words.map(text).join(" ") + "\n"
        };
        events["items"].as_array().unwrap().iter().map(line).collect()
    }

    /// Runs Git once all branches are fetched.
    fn fetched(&self, arguments: &str) -> String {
        self.repo.git(&["fetch", "--quiet", "origin"]);
        self.repo.git(&arguments.split(' ').collect::<Vec<_>>())
    }

    /// Waits until what was added to main since the last push from here holds a text, and returns those lines.
    #[track_caller]
    fn gets(&self, part: &str) -> Vec<String> {
        let diff = || self.fetched("diff --unified=0 main origin/main");
        until_it_has(part, || diff() + &self.events().replace(part, "…"));
        diff().lines().filter(|line| line.starts_with('+')).map(|line| line[1..].into()).collect()
    }
}

impl Drop for Shop<'_> {
    /// [`MAIN`] need not scan for it during later tests.
    fn drop(&mut self) {
        self.cluster.delete(&self.path("argoproj.io", "applications", ""));
    }
}

fn to_git(config: Value) -> Value {
    json!({"writeBackConfig": {"method": "git", "gitConfig": config}})
}
