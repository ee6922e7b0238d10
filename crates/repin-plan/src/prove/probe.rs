//! Where origins stop, a value is followed by giving it a text that nothing else has.

use repin_source::{Span, Splice};

use super::{diff::differences, rendered_again};
use crate::Survey;
use crate::trace::{Stage, Watch, is_carrier};

/// The fields that a probed value reaches, each as deployment, object and field.
pub(crate) type Reached = Vec<(usize, String, String)>;

/// Follows tags, digests and names in one render. `None` where a render failed with the odd text.
pub(crate) fn probe(survey: &Survey, spans: &[Span]) -> Vec<Option<Reached>> {
    // A suffix keeps a version a version, for charts that compare it.
    let sentinel = |(index, span): (usize, &Span)| {
        Splice::replace(span, format!("{}-repin{index}x", span.as_str()))
    };
    let splices: Vec<Splice> = spans.iter().enumerate().map(sentinel).collect();
    let Ok((tree, placed)) = survey.fleet.tree().edited(&splices) else {
        return vec![None; spans.len()];
    };
    let (after, watch) = (survey.fleet.after(tree), Watch::new(&placed));

    let mut reached = vec![Some(Vec::new()); spans.len()];
    for (deployment, new) in rendered_again(&survey.fleet, &after) {
        let old = &survey.fleet.deployments[deployment].render;
        let charts = |render: &repin_fleet::Render| {
            render.releases.iter().filter(|release| release.manifests.is_ok()).count()
        };
        if (new.render.failure.is_some() && old.failure.is_none())
            || charts(&new.render) < charts(old)
        {
            watch.read_by(&new.render).into_iter().for_each(|index| reached[index] = None);
        }
        let in_values: Vec<usize> = new
            .render
            .releases
            .iter()
            .flat_map(|release| &release.layers)
            .flat_map(|layer| watch.hits_in(layer))
            .collect();
        for difference in differences(old, &new.render) {
            let is_end = match difference.stage {
                Stage::Applied | Stage::Manifest(_) => true,
                Stage::Values(release) => new.render.releases[release].manifests.is_err(),
                Stage::HandedOn => false,
            };
            let is_carried = |index: &usize| {
                difference.stage == Stage::Applied
                    && is_carrier(difference.object)
                    && in_values.contains(index)
            };
            let numbers = difference
                .new
                .as_str()
                .split("repin")
                .skip(1)
                .filter_map(|rest| rest.split_once('x')?.0.parse::<usize>().ok());
            for index in numbers
                .chain(watch.hits(&difference.new.text))
                .filter(|index| is_end && !is_carried(index))
            {
                if let Some(Some(fields)) = reached.get_mut(index) {
                    fields.push((
                        deployment,
                        difference.object.to_string(),
                        difference.field.clone(),
                    ));
                }
            }
        }
    }
    reached
}
