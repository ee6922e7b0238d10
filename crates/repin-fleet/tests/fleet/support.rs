//! Short ways to write a fleet and to look at it.

use std::sync::Arc;

use repin_fleet::{Checkout, ClusterSettings, Deployment, Fleet, Settings};
use repin_kustomize::Offline;
use repin_source::{Memory, RemoteUrl, Splice, Tree, TreeName, TreePath};

#[derive(Clone, Default)]
pub struct Repo {
    pub files: Vec<(String, String)>,
    remote: Option<&'static str>,
    with: Vec<Repo>,
    clusters: Vec<ClusterSettings>,
}

impl Repo {
    /// A cluster at `folder`, as `flux bootstrap` leaves it; `more` is added to its spec.
    pub fn bootstrapped(folder: &str, more: &str) -> Self {
        Self::default().cluster(folder, more)
    }

    pub fn cluster(self, folder: &str, more: &str) -> Self {
        self.file(&format!("{folder}/sync.yaml"), sync("flux-system", folder, more))
    }

    /// Appends to the file if it is there.
    pub fn file(mut self, path: &str, text: impl Into<String>) -> Self {
        match self.files.iter_mut().find(|(own, _)| own == path) {
            Some((_, old)) => old.push_str(&text.into()),
            None => self.files.push((path.into(), text.into())),
        }
        self
    }

    pub fn remote(self, url: &'static str) -> Self {
        Self { remote: Some(url), ..self }
    }

    pub fn with(mut self, other: Self) -> Self {
        self.with.push(other);
        self
    }

    pub fn vars(mut self, folder: &str, vars: &[(&str, &str)]) -> Self {
        let vars = vars.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.clusters.push(ClusterSettings { path: folder.into(), vars });
        self
    }

    fn checkout(&self, name: TreeName) -> Checkout {
        let tree = Tree::new(name, self.files.iter().cloned().collect::<Memory>());
        let remotes = self.remote.iter().map(|url| RemoteUrl::parse(url).unwrap()).collect();
        Checkout { tree, remotes, branch: Some("main".into()) }
    }

    pub fn render(&self) -> Fleet {
        let settings = Settings {
            with: self
                .with
                .iter()
                .map(|other| other.checkout(TreeName::other("../other")))
                .collect(),
            clusters: self.clusters.clone(),
            outside: Arc::new(Offline),
            parsed: Arc::default(),
        };
        Fleet::render(self.checkout(TreeName::here()), settings)
    }
}

/// A Flux Kustomization; `more` is lines of its spec, indented by two.
pub fn sync(name: &str, path: &str, more: &str) -> String {
    sync_from("flux-system", name, path, more)
}

pub fn sync_from(source: &str, name: &str, path: &str, more: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata:\n  name: {name}\n  \
         namespace: flux-system\nspec:\n  interval: 5m\n  prune: true\n  \
         sourceRef: {{kind: GitRepository, name: {source}}}\n  path: ./{path}\n  {more}\n"
    )
}

pub fn git(name: &str, url: &str, more: &str) -> String {
    object(
        "source.toolkit.fluxcd.io/v1",
        "GitRepository",
        name,
        &format!("spec:\n  url: {url}\n  {more}"),
    )
}

pub fn object(version: &str, kind: &str, name: &str, body: &str) -> String {
    format!(
        "---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: {name}, namespace: flux-system}}\n{body}\n"
    )
}

pub fn workload(name: &str, image: &str) -> String {
    let spec = format!(
        "spec:\n  template:\n    spec:\n      containers:\n        - name: main\n          image: {image}"
    );
    object("apps/v1", "Deployment", name, &spec)
}

/// What installs this version of kustomize-controller.
pub fn controller(version: &str) -> String {
    workload("kustomize-controller", &format!("ghcr.io/fluxcd/kustomize-controller:{version}"))
}

pub fn ids(fleet: &Fleet) -> Vec<&str> {
    fleet.deployments.iter().map(|deployment| deployment.id.as_str()).collect()
}

pub fn one<'a>(fleet: &'a Fleet, name: &str) -> &'a Deployment {
    let found = fleet.select(name).unwrap();
    assert_eq!(found.len(), 1, "{name} in {:?}", ids(fleet));
    &fleet.deployments[found[0]]
}

/// Each image of a deployment, with the place of its tag.
pub fn images(fleet: &Fleet, name: &str) -> Vec<String> {
    let render = &one(fleet, name).render;
    assert_eq!(render.failure, None);
    let place = |image: &repin_fleet::Image| {
        image.origin().map_or_default(|span| format!(" {}", span.file()))
    };
    render.images().iter().map(|image| format!("{}{}", image.reference, place(image))).collect()
}

/// The fleet after the first `old` in a file has become `new`.
pub fn edited(fleet: &Fleet, path: &str, old: &str, new: &str) -> Fleet {
    let file = fleet.tree().read(&TreePath::new(path).unwrap()).unwrap();
    let at = file.text().find(old).unwrap();
    applied(fleet, &[Splice::replace(&file.span(at..at + old.len()), new)])
}

pub fn applied(fleet: &Fleet, splices: &[Splice]) -> Fleet {
    fleet.after(fleet.tree().edited(splices).unwrap().0)
}
