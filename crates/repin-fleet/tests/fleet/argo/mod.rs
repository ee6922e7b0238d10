//! Argo CD's Applications, ApplicationSets and Image Updater. Charts are tested where Helm runs.

mod applications;
mod images;
mod real;
mod sets;
mod updater;

use repin_fleet::{Fleet, ProblemKind};

pub use self::real::{built, images_in};
use crate::support::one;

pub const URL: &str = "https://git.example.com/acme/repo.git";

/// An Application; `more` is lines of its source, indented by four.
pub fn application(name: &str, path: &str, more: &str) -> String {
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n  name: {name}\n  \
         namespace: argocd\nspec:\n  destination: {{namespace: shop}}\n  source:\n    repoURL: {URL}\n    \
         path: {path}\n    {more}\n"
    )
}

pub fn running(fleet: &Fleet, name: &str) -> Vec<String> {
    let render = &one(fleet, name).render;
    assert_eq!(render.failure, None);
    render.images().iter().map(|image| image.reference.to_string()).collect()
}

pub fn failure(fleet: &Fleet, name: &str) -> String {
    one(fleet, name).render.failure.as_ref().expect("it should fail").to_string()
}

pub fn gaps(fleet: &Fleet, name: &str) -> String {
    let render = &one(fleet, name).render;
    assert_eq!(render.failure, None);
    render.gaps.iter().map(|gap| format!("{gap}\n")).collect()
}

/// The dead overrides, as `PLACE: MESSAGE [HELP]`.
pub fn dead(fleet: &Fleet) -> Vec<String> {
    let problems =
        fleet.problems().into_iter().filter(|problem| problem.kind == ProblemKind::DeadOverride);
    problems
        .map(|problem| {
            format!("{} [{}]", problem.diagnostic, problem.diagnostic.help.as_deref().unwrap())
        })
        .collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
