//! Charts rendered by the real Helm, and what is fetched from real servers.

mod charts;
mod helm;
mod remote;

use std::sync::Arc;

use repin_fleet::{Checkout, Deployment, Fleet, Settings};
use repin_run::outside::{Host, Reach};
use repin_source::Tree;

const CHART: &str = "apiVersion: v2\nname: app\nversion: 0.1.0\nappVersion: '7.0'\n";

fn uncached() -> Reach {
    Reach { cache: None, ..Reach::default() }
}

/// A template of a Pod.
fn pod(name: &str, image: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\nspec:\n  containers:\n    - image: \"{image}\"\n"
    )
}

/// An Application; `source` is the fields of its source.
fn application(source: &str) -> String {
    let url =
        if source.contains("repoURL") { "" } else { "repoURL: 'https://git.example.com/repo', " };
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: shop, namespace: argocd}}\nspec:\n  \
         destination: {{namespace: apps}}\n  source: {{{url}{source}}}\n"
    )
}

fn render(reach: Reach, files: &[(&str, &str)]) -> Fleet {
    let here = Checkout {
        tree: Tree::in_memory(files.iter().copied()),
        remotes: Vec::new(),
        branch: None,
    };
    let outside = Arc::new(Host::new(reach));
    Fleet::render(
        here,
        Settings { with: Vec::new(), clusters: Vec::new(), outside, parsed: Arc::default() },
    )
}

fn named<'a>(fleet: &'a Fleet, name: &str) -> &'a Deployment {
    fleet.deployments.iter().find(|deployment| deployment.name == name).unwrap()
}

/// Each image, with the place of its tag.
#[track_caller]
fn images(fleet: &Fleet, name: &str) -> Vec<String> {
    let render = &named(fleet, name).render;
    assert_eq!(render.failure, None);
    let place =
        |image: &repin_fleet::Image| image.origin().map_or_default(|span| format!(" {span}"));
    render.images().iter().map(|image| format!("{}{}", image.reference, place(image))).collect()
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
