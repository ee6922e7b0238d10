//! Which deployments may run an image although their render does not show it.

use repin_policy::ImageName;
use repin_source::TreePath;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Survey;
use crate::targets::Deployed;

pub(super) struct Runners<'a> {
    /// The selected deployments that cannot be rendered whole, by each file that they read or would.
    by_file: FxHashMap<&'a TreePath, Vec<usize>>,
    /// What those do show.
    shown: FxHashSet<(usize, Option<ImageName>)>,
}

impl<'a> Runners<'a> {
    pub fn of(survey: &'a Survey, deployed: &[Deployed]) -> Self {
        let is_partial = |index: usize| {
            let render = &survey.fleet.deployments[index].render;
            let has_stopped = render.failure.is_some() || !render.gaps.is_empty();
            survey.is_selected(index) && (has_stopped || !render.unseen.is_empty())
        };
        let mut by_file = FxHashMap::<_, Vec<_>>::default();
        for index in (0..survey.fleet.deployments.len()).filter(|&index| is_partial(index)) {
            let render = &survey.fleet.deployments[index].render;
            for path in render.reads.files().chain(&render.unseen) {
                by_file.entry(path).or_default().push(index);
            }
        }
        let shown = deployed.iter().filter(|one| is_partial(one.deployment));
        Self { by_file, shown: shown.map(|one| (one.deployment, one.name.clone())).collect() }
    }

    /// Those that read the file which holds `one`, and show no image of its name.
    pub fn blind_to(&self, survey: &Survey, one: &Deployed) -> impl Iterator<Item = usize> {
        let readers = one.place(&survey.fleet).and_then(|at| self.by_file.get(at.path()));
        let readers = readers.into_iter().flatten().copied();
        readers.filter(|&index| !self.shown.contains(&(index, one.name.clone())))
    }
}
