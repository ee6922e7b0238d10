//! Commits, pushes and pull requests, through the program.

mod branches;
mod checkout;
mod crowd;
mod pulls;
mod secrets;

use std::process::Command;

use repin_testkit::git::{Repo, Sandbox, run};
use repin_testkit::gitea::Gitea;
use serde_json::{Map, Value, json};

use crate::support::{REPIN, marker, policy, workload};

/// Writes `apps/NAME`: a kustomization that runs `image` at 1.0.0, with a marker and its policy.
fn add_app(repo: &Repo, name: &str, image: &str) {
    repo.write(&format!("apps/{name}/kustomization.yaml"), "resources: [app.yaml]\n");
    let pinned = format!("{image}:1.0.0 {}", marker(&format!("apps:{name}")));
    let app = workload(name, &pinned) + &policy(name, image, "1.x");
    repo.write(&format!("apps/{name}/app.yaml"), app);
}

/// A checkout of these apps, whose images are `registry.test/NAME`, pushed to `url`.
fn fleet<'a>(sandbox: &'a Sandbox, url: &str, apps: &[&str]) -> Repo<'a> {
    let repo = sandbox.init("repo");
    apps.iter().for_each(|name| add_app(&repo, name, &format!("registry.test/{name}")));
    repo.commit("First");
    repo.publish(url);
    repo
}

fn hosted<'a>(sandbox: &'a Sandbox, name: &str, apps: &[&str]) -> Repo<'a> {
    Gitea::shared().create_repository(name);
    fleet(sandbox, &Gitea::shared().http_url_with_token(name), apps)
}

/// `repin update`, where each app's registry has 1.0.0 and every 1.N.0 up to the given N.
fn update(repo: &Repo, newest: &[(&str, u32)], arguments: &[&str]) -> Command {
    let tags = |newest| {
        (0..=newest).map(|minor| (format!("1.{minor}.0"), json!({}))).collect::<Map<_, _>>()
    };
    let snapshot =
        newest.iter().map(|&(name, minor)| (format!("registry.test/{name}"), tags(minor).into()));
    repo.write(".git/tags.json", Value::Object(snapshot.collect()).to_string());
    let mut command = repo.command(REPIN);
    command.args(["update", "--tags", ".git/tags.json", "-o", "json"]).args(arguments);
    command
}

fn report(command: &mut Command) -> Value {
    serde_json::from_str(&run(command)).unwrap()
}

/// What a successful run did to each branch.
fn states(command: &mut Command) -> Vec<String> {
    let report = report(command);
    let branches = report["delivery"]["branches"].as_array().into_iter().flatten();
    branches.map(|branch| branch["state"].as_str().unwrap().to_owned()).collect()
}

/// An app's tag on a branch of the remote.
fn tag(repo: &Repo, branch: &str, app: &str) -> String {
    repo.git(&["fetch", "--quiet"]);
    let file = repo.git(&["show", &format!("origin/{branch}:apps/{app}/app.yaml")]);
    file.split(" # ").next().unwrap().rsplit(':').next().unwrap().to_owned()
}

/// A repository's pull requests, oldest first.
fn pulls(name: &str) -> Vec<Value> {
    let pulls = Gitea::shared().api(
        "GET",
        &format!("repos/ci/{name}/pulls?state=all&limit=50"),
        &Value::Null,
    );
    let mut pulls = pulls.as_array().unwrap().clone();
    pulls.sort_by_key(|pull| pull["number"].as_u64());
    pulls
}
