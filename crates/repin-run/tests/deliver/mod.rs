//! Delivery on its own. The repository has one file for each image, which holds its tag.

mod branches;
mod pulls;

use std::sync::LazyLock;

use repin_git::{CommitKind, CommitSpec, Oid, Repository};
use repin_policy::Snapshot;
use repin_run::deliver::{
    self, Delivered, DeliveryError, Destination, Offer, Parcel, PullOptions, Shipment, State,
};
use repin_source::{Splice, TreeName, TreePath};
use repin_testkit::git::{Repo, Sandbox};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// The branch that an image's change goes to, the image, and its new tag.
type Wish<'a> = (&'a str, &'a str, &'a str);

/// A checkout whose images `app` and `db` are at `1`, pushed to `url`.
fn published<'a>(sandbox: &'a Sandbox, url: &str) -> Repo<'a> {
    let repo = sandbox.init("repo");
    repo.write("app", "1").write("db", "1").commit("First");
    repo.publish(url);
    repo
}

fn destination(repo: &Repo) -> Destination {
    let repository = Repository::discover(repo.path()).unwrap().unwrap();
    let environment = std::iter::empty::<(&str, &str)>().collect();
    let pulls = PullOptions { environment, ..PullOptions::new(RUNTIME.handle().clone()) };
    let remote = repository.upstream("main").unwrap().unwrap().remote;
    let (base, push_branches, scope) = ("main".into(), Vec::new(), String::new());
    Destination { repository, remote, base, push_branches, scope, kind: CommitKind::Update, pulls }
}

/// Branches below `repin/` get a pull request.
fn plan(destination: &Destination, commit: &Oid, wishes: &[Wish]) -> Shipment {
    let tree = destination.repository.tree(commit, TreeName::here()).unwrap();
    let mut shipment = Shipment::default();
    for wishes in wishes.chunk_by(|a, b| a.0 == b.0) {
        let (branch, mut splices, mut tags) = (wishes[0].0.to_owned(), Vec::new(), Vec::new());
        for &(_, image, tag) in wishes {
            let file = tree.read(&TreePath::new(image).unwrap()).unwrap();
            if file.text() != tag {
                splices.push(Splice::replace(&file.span(0..usize::MAX), tag));
                tags.push((image.to_owned(), tag.to_owned()));
            }
        }
        let title =
            tags.iter().map(|(image, tag)| format!("{image}:{tag}")).collect::<Vec<_>>().join(" ");
        let commit = CommitSpec {
            kind: destination.kind,
            message: title.clone(),
            author: None,
            signing_key: None,
        };
        let offer = branch.starts_with("repin/").then(|| Offer { title, plan: Default::default() });
        shipment.proposes |= offer.is_some();
        shipment.push_branches.extend(offer.is_none().then(|| branch.clone()));
        if !splices.is_empty() {
            let edits = tree.edited(&splices).unwrap().0.edits();
            shipment.parcels.push(Parcel {
                branch,
                edits,
                tags,
                commit,
                refspecs: Vec::new(),
                push_options: Vec::new(),
                offer,
            });
        }
    }
    shipment
}

/// `adjust` sees each plan before it is delivered.
fn run_with(
    destination: &Destination,
    wishes: &[Wish],
    mut adjust: impl FnMut(&mut Shipment),
) -> Delivered {
    let planner = |commit: &Oid, _: Option<&Parcel>| {
        let mut shipment = plan(destination, commit, wishes);
        adjust(&mut shipment);
        Ok::<_, DeliveryError>(((), shipment))
    };
    deliver::push(destination, &Snapshot::default(), planner).unwrap().1
}

fn run(destination: &Destination, wishes: &[Wish]) -> Vec<State> {
    states(&run_with(destination, wishes, |_| ()))
}

fn states(delivered: &Delivered) -> Vec<State> {
    assert!(!delivered.has_errors(), "{delivered:?}");
    delivered.branches.iter().map(|delivery| delivery.state).collect()
}

/// The subjects of a branch on the remote, newest first.
fn log(repo: &Repo, branch: &str) -> String {
    repo.git(&["fetch", "--quiet", "--prune"]);
    repo.git(&["log", "--format=%s", &format!("origin/{branch}")]).replace('\n', ", ")
}

/// A person's commit to a branch on the remote.
fn person_pushes(person: &Repo, branch: &str, file: &str, message: &str) {
    person.git(&["fetch", "--quiet"]);
    person.git(&["switch", "--quiet", "--detach", &format!("origin/{branch}")]);
    person.write(file, message).commit(message);
    person.git(&["push", "--quiet", "origin", &format!("HEAD:{branch}")]);
}
