//! What is wrong with a fleet, each cause once.

mod dead_override;
mod empty_substitution;
mod render_failed;

use repin_source::Diagnostic;
use rustc_hash::FxHashSet;

pub(crate) use self::dead_override::is_same_image;
use crate::{Fleet, Problem, ProblemKind};

impl Fleet {
    /// Why files of this repository that would declare deployments or policies cannot be parsed.
    pub fn broken(&self) -> &[Diagnostic] {
        &self.world.surveys[0].broken
    }

    /// In order of place. What only concerns other checkouts is left out.
    pub fn problems(&self) -> Vec<Problem> {
        let blanked = empty_substitution::find(self);
        let mut problems = render_failed::find(self, &blanked);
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
