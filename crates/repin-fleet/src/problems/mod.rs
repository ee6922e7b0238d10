//! What is wrong with a fleet, each cause once.

mod dead_override;
mod empty_substitution;

use repin_source::{Diagnostic, Span};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::dead_override::is_same_image;
use crate::{Fleet, Problem, ProblemKind};

impl Fleet {
    /// In order of place. What only concerns other checkouts is left out.
    pub fn problems(&self) -> Vec<Problem> {
        let blanked = empty_substitution::find(self);
        let mut problems = self.failures(&blanked);
        problems.extend(blanked);
        // Where Argo CD's rewriting is what kills an entry, that is the cause to name.
        let of_argo = crate::argo::problems(&self.deployments);
        let line = |problem: &Problem| {
            problem.diagnostic.span.as_ref().map(|span| (span.path().clone(), span.line()))
        };
        let taken: FxHashSet<_> = of_argo.iter().map(line).collect();
        let dead = dead_override::find(self).into_iter();
        problems.extend(dead.filter(|problem| !taken.contains(&line(problem))));
        problems.extend(of_argo);
        problems.sort_by_cached_key(|problem| {
            (problem.diagnostic.span.clone(), problem.diagnostic.message.clone())
        });
        problems
    }

    /// Each failure that no problem of `blanked` explains.
    fn failures(&self, blanked: &[Problem]) -> Vec<Problem> {
        let is_explained = |index: usize, span: &Option<Span>| {
            blanked.iter().any(|problem| {
                let related = problem.diagnostic.related.iter().map(|(span, _)| span);
                problem.deployments.contains(&index)
                    && problem
                        .diagnostic
                        .span
                        .iter()
                        .chain(related)
                        .any(|own| Some(own) == span.as_ref())
            })
        };
        let mut causes = FxHashMap::<(Option<Span>, String), Problem>::default();
        for (index, deployment) in self.deployments.iter().enumerate() {
            let render = &deployment.render;
            let strict: Vec<_> = render
                .notes
                .unset
                .iter()
                .filter_map(|unset| Some((&unset.name, unset.failure.as_ref()?)))
                .collect();
            // A child whose declaration is spoilt by its parent fails for that reason.
            let is_spoilt = deployment.parent.is_some_and(|parent| {
                let mut unset = self.deployments[parent].render.notes.unset.iter();
                unset.any(|unset| {
                    deployment.is_declared_by(&unset.object)
                        && (unset.failure.is_some()
                            || is_explained(parent, &unset.reference.span()))
                })
            });
            let other = render
                .failure
                .iter()
                .filter(|failure| !is_spoilt && strict.iter().all(|(_, own)| own != failure));
            let mut named = Vec::new();
            let strict = strict.iter().filter(|(name, failure)| {
                let is_new = !is_explained(index, &failure.span) && !named.contains(name);
                named.extend(is_new.then_some(*name));
                is_new
            });
            let strict = strict.map(|(name, failure)| ((*name).clone(), *failure));
            for (cause, failure) in
                other.map(|failure| (failure.message.clone(), failure)).chain(strict)
            {
                if deployment.folder.is_some() || failure.span.as_ref().is_some_and(Span::is_here) {
                    let problem = causes.entry((failure.span.clone(), cause));
                    problem
                        .or_insert_with(|| Problem::new(ProblemKind::RenderFailed, failure.clone()))
                        .deployments
                        .push(index);
                }
            }
        }
        causes.into_values().collect()
    }
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, diagnostic: Diagnostic) -> Self {
        Self { kind, diagnostic, deployments: Vec::new(), fix: Vec::new() }
    }
}

impl crate::Deployment {
    fn is_declared_by(&self, id: &crate::ObjectId) -> bool {
        self.tool == crate::Tool::Flux
            && id.kind == "Kustomization"
            && (&self.namespace, &self.name) == (&id.namespace, &id.name)
    }
}
