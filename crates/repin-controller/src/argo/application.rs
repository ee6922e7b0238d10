//! A live Application, as a file that a plan can read.

use std::sync::Arc;

use repin_fleet::Checkout;
use repin_source::{Memory, RemoteUrl, Tree, TreeName};
use serde_json::{Value, json};

use crate::Object;

const ANNOTATIONS: &str = "argocd-image-updater.argoproj.io/";
/// After its name, in the tree that a plan reads.
pub const FILE_ENDING: &str = ".application.yaml";

pub struct Application {
    pub object: Arc<Object>,
    pub project: String,
    /// The address of each source that is in Git, and the branch that it names.
    pub repositories: Vec<(String, Option<String>)>,
    /// Only what can change a plan, since other controllers annotate an Application all the time.
    pub text: String,
}

impl Application {
    /// `home` is Argo CD's namespace, for as long as the status does not tell.
    pub fn new(object: &Arc<Object>, home: &str) -> Self {
        let (mut value, status) = (object.value(), object.status());
        if let Some(metadata) = value["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        if let Some(annotations) = value["metadata"]["annotations"].as_object_mut() {
            annotations.retain(|name, _| name.starts_with(ANNOTATIONS));
        }
        let home = status["controllerNamespace"].as_str().unwrap_or(home);
        value["status"] = json!({"controllerNamespace": home});
        Self {
            object: Arc::clone(object),
            project: value["spec"]["project"].as_str().unwrap_or_default().to_owned(),
            repositories: repositories(&value["spec"]),
            text: format!("{value:#}\n"),
        }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.object.key.name
    }

    pub fn file(&self) -> String {
        format!("{}{FILE_ENDING}", self.name())
    }
}

fn repositories(spec: &Value) -> Vec<(String, Option<String>)> {
    let several = spec["sources"].as_array().filter(|sources| !sources.is_empty());
    let sources = match (spec.pointer("/sourceHydrator/drySource"), several) {
        (Some(dry), _) => std::slice::from_ref(dry),
        (None, Some(several)) => several,
        (None, None) => std::slice::from_ref(&spec["source"]),
    };
    let in_git = sources.iter().filter(|source| source["chart"].as_str().is_none_or(str::is_empty));
    let addresses = in_git.filter_map(|source| {
        let revision =
            source["targetRevision"].as_str().filter(|name| !matches!(*name, "" | "HEAD"));
        let branch = revision.map(|name| name.trim_start_matches("refs/heads/").to_owned());
        Some((source["repoURL"].as_str()?.to_owned(), branch))
    });
    addresses.collect()
}

pub fn checkout<'a>(
    name: TreeName,
    applications: impl IntoIterator<Item = &'a Arc<Application>>,
) -> Checkout {
    let files: Memory =
        applications.into_iter().map(|one| (one.file(), one.text.clone())).collect();
    // With an address of its own, this tree is taken for no source's repository.
    let remotes = Vec::from_iter(RemoteUrl::parse("https://cluster.invalid/applications"));
    Checkout { tree: Tree::new(name, files), remotes, branch: None }
}
