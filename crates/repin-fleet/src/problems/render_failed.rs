//! Deployments that fail here, and would fail in the cluster.

use repin_source::{Diagnostic, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::UnsetVariable;
use crate::{Fleet, Problem, ProblemKind};

/// Each failure that no problem of `blanked` explains.
pub(super) fn find(fleet: &Fleet, blanked: &[Problem]) -> Vec<Problem> {
    let mut explained = FxHashSet::default();
    for Problem { diagnostic, deployments, .. } in blanked {
        for span in diagnostic.span.iter().chain(diagnostic.related.iter().map(|(span, _)| span)) {
            explained.extend(deployments.iter().map(|&index| (index, span.clone())));
        }
    }
    let is_explained = |index: usize, unset: &UnsetVariable| {
        unset.reference.span().is_some_and(|span| explained.contains(&(index, span)))
    };

    let mut problems = FxHashMap::<(Option<Span>, &str), Problem>::default();
    for (index, deployment) in fleet.deployments.iter().enumerate() {
        for (cause, failure) in causes(fleet, index, &is_explained) {
            if deployment.folder.is_some() || failure.span.as_ref().is_some_and(Span::is_here) {
                let new = || Problem::new(ProblemKind::RenderFailed, failure.clone());
                problems
                    .entry((failure.span.clone(), cause))
                    .or_insert_with(new)
                    .deployments
                    .push(index);
            }
        }
    }
    let mut problems: Vec<Problem> = problems.into_values().collect();
    problems.extend(unreached(fleet, &problems));
    problems
}

/// Broken files that no known deployment fails on, since they are what would declare one.
fn unreached(fleet: &Fleet, known: &[Problem]) -> Vec<Problem> {
    let places: FxHashSet<_> = known.iter().map(|problem| &problem.diagnostic.span).collect();
    let broken = fleet.broken().iter();
    let problems = broken.filter(|error| !places.contains(&error.span)).map(|error| {
        let mut error = error.clone();
        error.message = format!("what this file declares is left out: {}", error.message);
        Problem::new(ProblemKind::RenderFailed, error)
    });
    problems.collect()
}

/// Why one deployment fails, each with the words by which others that fail for it are known.
/// Flux stops at the first variable that is not set; this names each of them once.
fn causes<'a>(
    fleet: &'a Fleet,
    index: usize,
    is_explained: &dyn Fn(usize, &UnsetVariable) -> bool,
) -> Vec<(&'a str, &'a Diagnostic)> {
    let deployment = &fleet.deployments[index];
    let Some(first) = &deployment.render.failure else { return Vec::new() };
    let unset = &deployment.render.notes.unset;
    let mut named = FxHashSet::default();
    let unexplained =
        unset.iter().filter(|one| !is_explained(index, one) && named.insert(&one.name));
    let mut causes: Vec<_> =
        unexplained.filter_map(|one| Some((one.name.as_str(), one.failure.as_ref()?))).collect();

    // A child whose declaration its parent has spoilt fails for that reason.
    let is_spoilt = deployment.parent.is_some_and(|parent| {
        let above = fleet.deployments[parent].render.notes.unset.iter();
        let mut own = above.filter(|one| deployment.is_declared_by(&one.object));
        own.any(|one| one.failure.is_some() || is_explained(parent, one))
    });
    if !is_spoilt && unset.iter().all(|one| one.failure.as_ref() != Some(first)) {
        causes.push((&first.message, first));
    }
    causes
}
