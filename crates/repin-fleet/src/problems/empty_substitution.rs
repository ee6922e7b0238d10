//! A parent's `postBuild` takes a variable that its child defines for itself.

use std::collections::BTreeMap;

use repin_source::{Diagnostic, Span, Splice, Text};

use crate::fleet::full_name;
use crate::model::UnsetVariable;
use crate::{Deployment, Fleet, Problem, ProblemKind};

/// One variable of one child, in however many clusters and places.
struct Cause<'a> {
    parent: &'a Deployment,
    child: &'a Deployment,
    unset: Vec<&'a UnsetVariable>,
    /// The indexes of each parent and child that it hits.
    deployments: Vec<usize>,
}

pub(super) fn find(fleet: &Fleet) -> Vec<Problem> {
    let mut causes = BTreeMap::<(Option<Span>, &str), Cause<'_>>::new();
    for (index, child) in fleet.deployments.iter().enumerate() {
        let Some(above) = child.parent else { continue };
        let parent = &fleet.deployments[above];
        let mut by_name = BTreeMap::<&str, Vec<_>>::new();
        for unset in &parent.render.notes.unset {
            let is_defined = || child.render.notes.defined.iter().any(|name| *name == *unset.name);
            if unset.is_passed_on && child.is_declared_by(&unset.object) && is_defined() {
                by_name.entry(&unset.name).or_default().push(unset);
            }
        }
        for (name, unset) in by_name {
            let place = unset.first().and_then(|first| first.reference.span());
            let cause = causes.entry((place, name)).or_insert(Cause {
                parent,
                child,
                unset,
                deployments: Vec::new(),
            });
            cause.deployments.extend([above, index]);
        }
    }
    causes.into_iter().map(|((place, name), cause)| problem(fleet, place, name, cause)).collect()
}

fn problem(fleet: &Fleet, place: Option<Span>, name: &str, mut cause: Cause<'_>) -> Problem {
    let [parent, child] =
        [cause.parent, cause.child].map(|one| full_name(&one.namespace, &one.name));
    let is_strict = cause.unset.iter().any(|unset| unset.failure.is_some());
    let outcome = if is_strict { "fails on it" } else { "makes it empty" };
    let mut diagnostic = Diagnostic::new(format!(
        "`{name}` is a variable of {child}, but its parent {parent} substitutes first, does not \
         have it, and {outcome}"
    ))
    .at(place)
    .with_help(format!("write `$${{{name}}}`, which the parent hands on as `${{{name}}}`"));
    for again in cause.unset.iter().skip(1) {
        diagnostic = diagnostic.with_related(again.reference.span(), "and here");
    }
    let post_build =
        cause.parent.declaration.as_ref().and_then(|node| node.at(&["spec", "postBuild"])?.span());
    cause.deployments.sort_unstable();
    cause.deployments.dedup();
    let fix = cause.unset.iter().map(|unset| escape(&unset.reference)).collect::<Option<Vec<_>>>();
    let mut fix = fix.unwrap_or_default();
    // An alias shows one place twice.
    fix.sort_by_key(|splice| (splice.path.clone(), splice.range.start));
    fix.dedup();
    // Under any other parent the escape would change what that one hands on.
    let mut others = fleet
        .deployments
        .iter()
        .enumerate()
        .filter(|(index, _)| cause.deployments.binary_search(index).is_err());
    if others.any(|(_, other)| fix.iter().any(|splice| other.render.reads.has_file(&splice.path))) {
        fix.clear();
    }
    Problem {
        kind: ProblemKind::EmptySubstitution,
        diagnostic: diagnostic.with_related(post_build, "the parent's variables"),
        deployments: cause.deployments,
        fix,
    }
}

/// Doubles the `$` of a reference, and each `$` that a grandparent has already taken from before it.
fn escape(reference: &Text) -> Option<Splice> {
    let dollar = reference.slice(0..1).exact_span().filter(Span::is_here)?;
    let before = dollar.line_before();
    let earlier = before.len() - before.trim_end_matches('$').len();
    Some(Splice::insert(dollar.path(), dollar.range().start, "$".repeat(earlier + 1)))
}
