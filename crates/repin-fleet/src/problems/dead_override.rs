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
    name: &'a Text,
    deployments: Vec<usize>,
    /// Whether it matched somewhere, or might have.
    may_work: bool,
}

pub(super) fn find(fleet: &Fleet) -> Vec<Problem> {
    let mut entries = BTreeMap::<Span, Entry<'_>>::new();
    for (index, deployment) in fleet.deployments.iter().enumerate() {
        let render = &deployment.render;
        let is_whole = render.gaps.is_empty() && render.failure.is_none();
        for (offer, name, place) in
            overrides(render).filter(|(_, _, place)| is_ours(deployment, place))
        {
            let entry = entries.entry(place).or_insert(Entry {
                name,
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
    let mut dead: Vec<_> =
        entries.into_par_iter().map(|(place, entry)| Dead::of(fleet, place, entry)).collect();
    // All entries try a name at once, so that a thousand of them cost one more render.
    for round in 0..dead.iter().map(|one| one.meant.len()).max().unwrap_or(0) {
        try_names(fleet, &mut dead, round);
    }
    dead.into_iter().map(|one| one.problem(fleet)).collect()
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

/// An entry that matches nothing, and what it may have been meant for.
struct Dead<'a> {
    name: &'a Text,
    place: Span,
    deployments: Vec<usize>,
    /// The names of the images that its deployments run.
    running: BTreeSet<String>,
    /// Other names and spellings of its image.
    meant: Vec<String>,
    is_in_values: bool,
    fix: Option<(String, Splice)>,
}

impl<'a> Dead<'a> {
    fn of(fleet: &Fleet, place: Span, Entry { name, mut deployments, .. }: Entry<'a>) -> Self {
        deployments.dedup();
        let renders = || deployments.iter().map(|&index| &fleet.deployments[index].render);
        let (mut running, mut meant, mut is_in_values) = (BTreeSet::new(), BTreeSet::new(), false);
        for image in renders().flat_map(|render| render.images()) {
            let names =
                image.reference.history().map(|text| Reference::split(text).name.to_owned());
            let names: Vec<_> = names.collect();
            let is_meant = names.iter().any(|own| is_same_image(own, name));
            is_in_values |= is_meant && image.release.is_some();
            if image.release.is_none() {
                running.extend(names.first().cloned());
                meant.extend(names.into_iter().filter(|own| is_meant && *own != **name));
            }
        }
        // An entry for one tag, or one beside another that has the name already, has no clear way out.
        meant.retain(|own| {
            let mut others = renders().flat_map(|render| overrides(render));
            *name == Reference::split(name).name
                && !others.any(|(_, other, at)| at.same_file(&place) && *other == **own)
        });
        Self {
            name,
            place,
            deployments,
            running,
            meant: meant.into_iter().collect(),
            is_in_values,
            fix: None,
        }
    }

    fn problem(self, fleet: &Fleet) -> Problem {
        let Self { name, place, deployments, fix, .. } = self;
        let help = match (&fix, nearest(name, &self.running)) {
            (Some((new, _)), _) => {
                format!(
                    "the image is called `{new}` by the time this entry runs; change `name` to \
                     that"
                )
            }
            (None, _) if self.is_in_values => "`images` does not reach into Helm values; set the \
                                               image there, and remove this entry"
                .into(),
            (None, Some(near)) if *near == **name => "the image is there in the end, but in no \
                                                      container's `image` when this entry runs; \
                                                      set it with a patch, or where it is written"
                .into(),
            (None, Some(near)) => {
                format!("change `name` to `{near}` if that is meant, or remove the entry")
            }
            (None, None) => "`name` must be an image as a container spells it before any variable \
                             is put in; correct it, or remove the entry"
                .into(),
        };
        let within = match &deployments[..] {
            [only] => fleet.deployments[*only].id.clone(),
            all => format!("any of the {} deployments that run it", all.len()),
        };
        let message =
            format!("this override changes nothing: `{name}` matches no image in {within}");
        Problem {
            kind: ProblemKind::DeadOverride,
            diagnostic: Diagnostic::new(message).at(place).with_help(help),
            deployments,
            fix: fix.map(|(_, splice)| splice).into_iter().collect(),
        }
    }
}

/// Whether both name one repository, however they spell it.
pub(crate) fn is_same_image(a: &str, b: &str) -> bool {
    let normal = |text| ImageName::parse(Reference::split(text).name).ok();
    a == b || normal(a).is_some_and(|a| Some(a) == normal(b))
}

/// Renames each entry that has no fix yet, and keeps the names with which it matches and nothing fails.
fn try_names(fleet: &Fleet, dead: &mut [Dead<'_>], round: usize) {
    let open = dead.iter_mut().filter(|one| one.fix.is_none());
    let trials = open.filter_map(|one| {
        let (place, new) = (one.name.exact_span()?, one.meant.get(round)?);
        let splice = Editor::of(place.file()).replace(&place, new).splice;
        Some((one, splice))
    });
    let (trials, splices): (Vec<_>, Vec<_>) = trials.unzip();
    let Ok((edited, placed)) = fleet.tree().edited(&splices) else { return };
    let after = fleet.after(edited);
    for ((one, splice), placed) in trials.into_iter().zip(splices).zip(placed) {
        let renders = || {
            one.deployments
                .iter()
                .filter_map(|&index| after.deployments.get(index))
                .map(|own| &own.render)
        };
        let matches = renders()
            .flat_map(|render| overrides(render))
            .any(|(offer, _, at)| offer.matched > 0 && placed.overlaps(&at));
        if matches && renders().all(|render| render.failure.is_none()) {
            one.fix = Some((one.meant[round].clone(), splice));
        }
    }
}
