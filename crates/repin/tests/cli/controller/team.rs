//! A tenant: a namespace, a repository in Gitea and images in the registry.

use std::ops::Deref;
use std::sync::LazyLock;

use repin_testkit::cluster::Cluster;
use repin_testkit::fake::{Fake, Response};
use repin_testkit::git::{Repo, Sandbox, run};
use repin_testkit::gitea::{Gitea, USER};
use repin_testkit::registry::Registry;
use serde_json::{Value, json};

use super::rig::{Controller, Release, until_it_has};
use crate::support::{marker, text, workload};

pub const HOME: &str = "flux-system";
pub const REPOSITORY: &str = "imagerepositories";
pub const POLICY: &str = "imagepolicies";
pub const AUTOMATION: &str = "imageupdateautomations";
pub const UP_TO_DATE: &str = "True Succeeded repository up-to-date";

pub static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::start);

/// Stands in for notification-controller.
pub static ALERTS: LazyLock<Fake> = LazyLock::new(|| Fake::start(|_| Response::status(202)));

/// Serves every object that is in no shard.
pub static MAIN: LazyLock<Controller> = LazyLock::new(|| {
    let values = ["watchLabelSelector=!shard", &format!("flux.eventsAddr={}", ALERTS.url())];
    Release::install(Cluster::shared(), HOME, &values).start("")
});

pub struct Team<'a> {
    pub cluster: &'a Cluster,
    pub gitea: &'a Gitea,
    /// Of its namespace and of its repository.
    pub name: &'a str,
    pub repo: Repo<'a>,
    /// The label that its objects get.
    pub shard: Option<&'a str>,
}

/// A team whose objects go with it, so that [`MAIN`] does not scan for it during later tests.
pub struct Guest<'a>(Team<'a>);

impl<'a> Deref for Guest<'a> {
    type Target = Team<'a>;

    fn deref(&self) -> &Team<'a> {
        &self.0
    }
}

impl Drop for Guest<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = MAIN.log();
            log.lines()
                .filter(|line| line.contains(self.name))
                .for_each(|line| eprintln!("{line}"));
            return;
        }
        [AUTOMATION, POLICY, REPOSITORY]
            .iter()
            .for_each(|all| self.cluster.delete(&self.path(all)));
    }
}

impl<'a> Team<'a> {
    /// One that [`MAIN`] serves.
    pub fn join(sandbox: &'a Sandbox, name: &'a str) -> Guest<'a> {
        LazyLock::force(&MAIN);
        Guest(Self::on(Cluster::shared(), Gitea::shared(), sandbox, name))
    }

    /// One that is a shard of its own, with a release of the chart for it.
    pub fn apart(sandbox: &'a Sandbox, name: &'a str, values: &[&str]) -> (Self, Release) {
        let team = Self {
            shard: Some(name),
            ..Self::on(Cluster::shared(), Gitea::shared(), sandbox, name)
        };
        let selector = format!("watchLabelSelector=shard={name}");
        let release =
            Release::install(team.cluster, name, &[&[selector.as_str()], values].concat());
        (team, release)
    }

    pub fn on(cluster: &'a Cluster, gitea: &'a Gitea, sandbox: &'a Sandbox, name: &'a str) -> Self {
        gitea.create_repository(name);
        let team = Self { cluster, gitea, name, repo: sandbox.init(name), shard: None };
        team.repo.git(&["remote", "add", "origin", &gitea.http_url_with_token(name)]);
        team.apply(&[
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            team.secret("git", json!({"username": USER, "password": gitea.token()})),
            team.source(json!({"url": gitea.http_url(name), "secretRef": {"name": "git"}})),
        ]);
        team
    }

    pub fn apply(&self, objects: &[Value]) {
        objects.iter().for_each(|object| self.cluster.apply_object(object));
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, mut object: Value) -> Value {
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        let labels: Value = self.shard.map(|shard| ("shard", shard)).into_iter().collect();
        object["metadata"] = json!({"name": name, "namespace": self.name, "labels": labels});
        object
    }

    fn image_object(&self, kind: &str, name: &str, spec: Value, more: Value) -> Value {
        self.object("image.toolkit.fluxcd.io/v1", kind, name, json!({"spec": merged(spec, more)}))
    }

    pub fn secret(&self, name: &str, data: Value) -> Value {
        self.object("v1", "Secret", name, json!({"stringData": data}))
    }

    pub fn pull_secret(&self, name: &str, host: &str, user: &str, password: &str) -> Value {
        let config = json!({"auths": {host: {"username": user, "password": password}}});
        let secret = self.secret(name, json!({".dockerconfigjson": config.to_string()}));
        merged(secret, json!({"type": "kubernetes.io/dockerconfigjson"}))
    }

    pub fn source(&self, spec: Value) -> Value {
        let spec =
            merged(json!({"interval": "1h", "timeout": "300s", "ref": {"branch": "main"}}), spec);
        self.object("source.toolkit.fluxcd.io/v1", "GitRepository", "fleet", json!({"spec": spec}))
    }

    pub fn repository(&self, name: &str, image: &str, more: Value) -> Value {
        let spec = json!({"image": image, "interval": "2s", "timeout": "300s"});
        self.image_object("ImageRepository", name, spec, more)
    }

    /// By default it takes the highest 1.x of the repository of its name.
    pub fn policy(&self, name: &str, more: Value) -> Value {
        let spec =
            json!({"imageRepositoryRef": {"name": name}, "policy": {"semver": {"range": "1.x"}}});
        self.image_object("ImagePolicy", name, spec, more)
    }

    /// It is named `images`.
    pub fn automation(&self, more: Value) -> Value {
        let spec = json!({
            "interval": "1h",
            "sourceRef": {"kind": "GitRepository", "name": "fleet"},
            "git": {"commit": {"author": {"name": "bot", "email": "bot@example.test"}}},
        });
        self.image_object("ImageUpdateAutomation", "images", spec, more)
    }

    /// The full name of an image of this team, which gets these tags.
    pub fn image(&self, tags: &[&str]) -> String {
        REGISTRY.seed(self.name, tags);
        format!("{}/{}", REGISTRY.host(), self.name)
    }

    /// Pushes `app.yaml`, with the image at 1.0.0 under the policy `app`.
    pub fn push_app(&self, image: &str) {
        let pin = format!("{image}:1.0.0 {}", marker(&format!("{}:app", self.name)));
        self.repo.write("app.yaml", workload("app", &pin));
        self.push();
    }

    /// The app in Git, and the three objects that update it.
    pub fn set_up(&self, image: &str, of_repository: Value) {
        self.push_app(image);
        let repository = self.repository("app", image, of_repository);
        self.apply(&[repository, self.policy("app", json!({})), self.automation(json!({}))]);
    }

    pub fn push(&self) {
        self.repo.commit("Set up");
        self.repo.git(&["push", "--quiet", "origin", "HEAD"]);
    }

    /// Runs Git once all branches are fetched.
    pub fn fetched(&self, arguments: &str) -> String {
        self.repo.git(&["fetch", "--quiet", "origin"]);
        self.repo.git(&arguments.split(' ').collect::<Vec<_>>())
    }

    /// Waits until `BRANCH:FILE` holds a text.
    #[track_caller]
    pub fn gets(&self, file: &str, part: &str) -> String {
        until_it_has(part, || {
            self.repo.git(&["fetch", "--quiet", "origin"]);
            let shown = self.repo.command("git").args(["show", &format!("origin/{file}")]).output();
            let shown = String::from_utf8(shown.unwrap().stdout).unwrap();
            if shown.contains(part) {
                shown
            } else {
                shown + &self.ready(AUTOMATION, "images").replace(part, "…")
            }
        })
    }

    /// How many commits the automation has on main.
    pub fn updates(&self) -> usize {
        self.fetched("log --author=bot --oneline origin/main").lines().count()
    }

    fn path(&self, plural: &str) -> String {
        format!("/apis/image.toolkit.fluxcd.io/v1/namespaces/{}/{plural}", self.name)
    }

    pub fn get(&self, plural: &str, name: &str) -> Value {
        self.cluster.get(&format!("{}/{name}", self.path(plural)))
    }

    /// The Ready condition, as `STATUS REASON MESSAGE`.
    pub fn ready(&self, plural: &str, name: &str) -> String {
        let object = self.get(plural, name);
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let ready =
            conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null);
        ["status", "reason", "message"].map(|field| text(&ready[field])).join(" ")
    }

    /// Waits until the Ready condition holds a text.
    #[track_caller]
    pub fn says(&self, plural: &str, name: &str, part: &str) -> String {
        until_it_has(part, || self.ready(plural, name))
    }

    /// A line for each event: `TYPE MESSAGE (REASON)`.
    pub fn events(&self) -> String {
        let events = self.cluster.get(&format!("/api/v1/namespaces/{}/events", self.name));
        let each = events["items"].as_array().unwrap().iter();
        each.map(|event| {
            format!(
                "{} {} ({})\n",
                text(&event["type"]),
                text(&event["message"]),
                text(&event["reason"])
            )
        })
        .collect()
    }

    /// Runs the real `flux`, which must succeed.
    pub fn flux(&self, arguments: &str) -> String {
        let mut flux = self.cluster.command("flux");
        run(flux.args(arguments.split_whitespace()).args([
            "--timeout=3m",
            "--namespace",
            self.name,
        ]))
    }
}

/// As a JSON merge patch.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let Value::Object(fields) = patch else { return patch };
    for (key, value) in fields {
        match value {
            Value::Null => _ = base.as_object_mut().map(|base| base.remove(&key)),
            value => base[&key] = merged(base[&key].take(), value),
        }
    }
    if base.is_null() { json!({}) } else { base }
}

pub fn annotated(object: Value, annotations: Value) -> Value {
    merged(object, json!({"metadata": {"annotations": annotations}}))
}
