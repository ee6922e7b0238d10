//! An `images` entry that matches no image in any deployment that runs it.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use repin_kustomize::{FILE_NAMES, Offer, OfferKind};
use repin_policy::{ImageName, Reference};
use repin_source::{Diagnostic, Span, Splice, Text, nearest};
use repin_yaml::edit::Editor;

use crate::field::draws_on;
use crate::{Deployment, Fleet, Problem, ProblemKind, Render, Tool};

/// One entry, and all that ran it.
struct Entry<'a> {
    offer: &'a Offer,
    deployments: Vec<usize>,
    /// Whether it matched somewhere, or might have.
    may_work: bool,
}

pub(super) fn find(fleet: &Fleet) -> Vec<Problem> {
    let mut entries = BTreeMap::<Span, Entry<'_>>::new();
    for (index, deployment) in fleet.deployments.iter().enumerate() {
        let render = &deployment.render;
        let is_whole = render.gaps.is_empty() && render.failure.is_none();
        for (offer, _, place) in
            overrides(render).filter(|(_, _, place)| is_ours(deployment, place))
        {
            let entry = entries.entry(place).or_insert(Entry {
                offer,
                deployments: Vec::new(),
                may_work: false,
            });
            entry.may_work |= !is_whole || offer.matched > 0 || offer.in_component;
            entry.deployments.push(index);
        }
    }
    entries.retain(|_, entry| !entry.may_work);
    // A deployment that stopped short of an entry might have had a use for it.
    for deployment in fleet.deployments.iter().filter(|one| one.render.objects.is_empty()) {
        if deployment.render.failure.is_some() || !deployment.render.gaps.is_empty() {
            entries.retain(|place, _| !deployment.render.reads.has_file(place.path()));
        }
    }
    entries.into_par_iter().filter_map(|(place, entry)| problem(fleet, &place, entry)).collect()
}

/// Each `images` entry that ran, with its name and the place of that.
fn overrides(render: &Render) -> impl Iterator<Item = (&Offer, &Text, Span)> {
    let images = render.offers.iter().filter(|offer| matches!(offer.kind, OfferKind::Image { .. }));
    images.filter_map(|offer| {
        let name = offer.node.text_at(&["name"]).filter(|name| !name.contains("${"))?;
        Some((offer, name, name.span().filter(Span::is_here)?))
    })
}

/// Whether it is written in a kustomization or a Flux Kustomization. Argo CD's follow other rules.
fn is_ours(deployment: &Deployment, place: &Span) -> bool {
    let spec = deployment.declaration.as_ref().filter(|_| deployment.tool == Tool::Flux);
    FILE_NAMES.contains(&place.path().name()) || spec.is_some_and(|spec| draws_on(spec, place))
}

fn problem(fleet: &Fleet, place: &Span, mut entry: Entry<'_>) -> Option<Problem> {
    let name = entry.offer.node.text_at(&["name"])?;
    entry.deployments.dedup();
    let renders = || entry.deployments.iter().map(|&index| &fleet.deployments[index].render);
    let (mut running, mut meant) = (BTreeSet::new(), BTreeSet::new());
    let mut in_values = false;
    for image in renders().flat_map(|render| render.images()) {
        let names: Vec<_> =
            (image.reference.history().map(|text| Reference::split(text).name.to_owned()))
                .collect();
        if names.iter().any(|own| is_same_image(own, name)) {
            in_values |= image.release.is_some();
            meant.extend(
                names.iter().filter(|own| **own != **name && image.release.is_none()).cloned(),
            );
        }
        running.extend(names.into_iter().take(1).filter(|_| image.release.is_none()));
    }
    let fix =
        meant.iter().find_map(|new| Some((new, working(fleet, name, new, &entry.deployments)?)));
    let help = match (&fix, nearest(name, &running)) {
        (Some((new, _)), _) => format!("the image is called `{new}` by the time this entry runs; change `name` to that"),
        (None, _) if in_values => "`images` does not reach into Helm values; set the image there, and remove this entry".into(),
        (None, Some(near)) if *near != **name => format!("change `name` to `{near}` if that is meant, or remove the entry"),
        (None, _) => "`name` must be an image as a container spells it before any variable is put in; correct it, or remove the entry".into(),
    };
    let within = match &entry.deployments[..] {
        [only] => fleet.deployments[*only].id.clone(),
        all => format!("any of the {} deployments that run it", all.len()),
    };
    let message = format!("this override changes nothing: `{name}` matches no image in {within}");
    Some(Problem {
        kind: ProblemKind::DeadOverride,
        diagnostic: Diagnostic::new(message).at(place.clone()).with_help(help),
        deployments: entry.deployments,
        fix: fix.map(|(_, splice)| splice).into_iter().collect(),
    })
}

/// Whether both name one repository, however they spell it.
pub(crate) fn is_same_image(a: &str, b: &str) -> bool {
    let normal = |text| ImageName::parse(Reference::split(text).name).ok();
    a == b || normal(a).is_some_and(|a| Some(a) == normal(b))
}

/// The splice that renames an entry to `new`, if it then matches and no render fails.
fn working(fleet: &Fleet, name: &Text, new: &str, deployments: &[usize]) -> Option<Splice> {
    let place = name.exact_span()?;
    let splice = Editor::of(place.file()).replace(&place, new).splice;
    let (edited, placed) = fleet.tree().edited(std::slice::from_ref(&splice)).ok()?;
    let after = fleet.after(edited);
    let renders: Vec<_> = deployments
        .iter()
        .map(|&index| Some(&after.deployments.get(index)?.render))
        .collect::<Option<_>>()?;
    let mut own = renders.iter().flat_map(|render| overrides(render));
    let works = own.any(|(offer, _, at)| {
        offer.matched > 0 && placed.iter().any(|placed| placed.overlaps(&at))
    });
    (works && renders.iter().all(|render| render.failure.is_none())).then_some(splice)
}
