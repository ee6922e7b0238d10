//! What all renders of one fleet share: the checkouts, and the caches over them.

use std::sync::Arc;

use rayon::prelude::*;
use repin_kustomize::{Kustomize, LoadRestrictor, Options, Outside};
use repin_source::{Memo, Reads, Tree};
use repin_yaml::ParseCache;

use crate::Checkout;
use crate::flux::{Artifact, Recipe};
use crate::survey::Survey;

pub(crate) struct World {
    /// This repository first.
    pub checkouts: Vec<Checkout>,
    /// One for each checkout.
    pub surveys: Arc<[Survey]>,
    pub parsed: Arc<ParseCache>,
    pub outside: Arc<dyn Outside>,
    /// The world before an edit, whose caches this one starts from.
    earlier: Option<Arc<World>>,
    /// What that edit touched.
    pub touched: Reads,
    builders: Memo<usize, Arc<Kustomize>>,
    artifacts: Memo<Recipe, Arc<Artifact>>,
}

impl World {
    pub fn new(
        checkouts: Vec<Checkout>,
        parsed: Arc<ParseCache>,
        outside: Arc<dyn Outside>,
    ) -> Self {
        let surveys: Vec<_> =
            checkouts.par_iter().map(|checkout| Survey::of(&checkout.tree, &parsed)).collect();
        Self {
            checkouts,
            surveys: surveys.into(),
            parsed,
            outside,
            earlier: None,
            touched: Reads::default(),
            builders: Memo::default(),
            artifacts: Memo::default(),
        }
    }

    pub fn after(self: &Arc<Self>, edited: Tree) -> Self {
        let mut edits = edited.edits();
        // An edit of the earlier tree counts too, unless this one has the very same.
        edits.extend(self.here().edits());
        edits.retain(|edit| {
            match (edited.read(edit.new.path()), self.here().read(edit.new.path())) {
                (Ok(new), Ok(old)) => !Arc::ptr_eq(&new, &old),
                _ => true,
            }
        });
        let mut checkouts = self.checkouts.clone();
        checkouts[0].tree = edited;
        Self {
            checkouts,
            surveys: Arc::clone(&self.surveys),
            parsed: Arc::clone(&self.parsed),
            outside: Arc::clone(&self.outside),
            earlier: Some(Arc::clone(self)),
            touched: Reads::touched_by(&edits),
            builders: Memo::default(),
            artifacts: Memo::default(),
        }
    }

    pub fn here(&self) -> &Tree {
        &self.checkouts[0].tree
    }

    /// Flux and most installations of Argo CD load files from anywhere in the repository.
    pub fn options(&self) -> Options {
        Options {
            load_restrictor: LoadRestrictor::None,
            outside: Arc::clone(&self.outside),
            ..Options::default()
        }
    }

    /// The builder for a tree as it stands, with Helm.
    pub fn kustomize(&self, tree: &Tree) -> Arc<Kustomize> {
        self.builders.get_or(&tree.identity(), || {
            let earlier =
                self.earlier.as_ref().and_then(|world| world.builders.get(&tree.identity()));
            Arc::new(match earlier {
                Some(earlier) => earlier.after(tree.clone(), &self.touched),
                None => {
                    let options = Options { enable_helm: true, ..self.options() };
                    Kustomize::new(tree.clone(), Arc::clone(&self.parsed), options)
                }
            })
        })
    }

    /// A tree as Flux's source controller hands it on.
    pub fn artifact(&self, recipe: &Recipe) -> Arc<Artifact> {
        self.artifacts.get_or(recipe, || {
            let earlier = self.earlier.as_ref().and_then(|world| world.artifacts.get(recipe));
            Arc::new(Artifact::new(self, recipe, earlier.as_deref()))
        })
    }
}
