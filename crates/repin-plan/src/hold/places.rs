//! Where a value stands now, and where it may have stood before.

use std::collections::BTreeSet;

use repin_fleet::{Deployment, Release, each_scalar};
use repin_kustomize::{FILE_NAMES, kustomization_file};
use repin_policy::Reference;
use repin_source::{Span, Text, TreePath};

use super::trail::{Place, Renames, Trail};
use super::variables::definitions;
use crate::address::document_of;
use crate::draft::Step;
use crate::markers::{Part, value_of};
use crate::place::Target;
use crate::units::Holder;
use crate::{Pin, Survey};

/// The places of a tag, the one that wins first, and that of its digest.
type Places = (Vec<Place>, Option<Place>);

/// One for each reading of the step.
pub(super) fn trails<'a>(survey: &Survey, step: &Step<'a>) -> Vec<Trail<'a>> {
    let deployment = step.unit.deployments.first().map(|&at| &survey.fleet.deployments[at]);
    let named = &step.owner.policy;
    let each = step.unit.readings.iter().enumerate().map(|(index, reading)| {
        let (mut tags, digest) = match &step.unit.holder {
            Holder::Marked(held) => {
                let own = held.iter().filter(|(_, of)| *of == index);
                of_pins(own.map(|(pin, _)| &survey.pins[*pin]))
            }
            Holder::Deployed(target) => of_target(survey, target),
        };
        let own = tags
            .iter()
            .find_map(|place| if let Place::At(span, _) = place { Some(span) } else { None });
        if let Some((deployment, own)) = deployment.zip(own) {
            let (above, below) = other_values(deployment, own);
            tags.extend(below);
            if matches!(step.unit.holder, Holder::Deployed(_)) {
                let first = tags.iter().take_while(|place| !place.is_taken()).count();
                tags.splice(first..first, above);
            }
        }
        let roots = deployment.filter(|_| tags.len() > 1).map(|one| roots(survey, one));
        let is_promoted = |tag: &String| survey.is_promoted(&named.policy, tag);
        Trail {
            key: (step.index, index),
            reading,
            tags,
            digest,
            digest_overrides: Vec::new(),
            plain_image: match &step.unit.holder {
                Holder::Deployed(target) if is_plain(&target.image.values) => {
                    Some(target.reference().name.into())
                }
                _ => None,
            },
            roots: roots.unwrap_or_default(),
            policy: named.sources.iter().filter(|span| span.is_here()).map(Place::at).collect(),
            named,
            is_promoted: reading.tag.as_ref().is_some_and(is_promoted),
            changed: None,
            replaced: Vec::new(),
            former: Renames::default(),
            is_open: true,
        }
    });
    each.collect()
}

fn is_plain(values: &[Text]) -> bool {
    values.iter().all(|value| value.step().is_none())
}

fn of_pins<'a>(pins: impl Iterator<Item = &'a Pin>) -> Places {
    let (mut tags, mut digest) = (Vec::new(), None);
    for Pin { marked, trace, .. } in pins {
        match marked.marker.part {
            Part::Image | Part::Tag => {
                let hidden = trace.landings().take(1).flat_map(|arrival| origins(&arrival.value));
                let hidden = hidden.filter(|span| !span.overlaps(&marked.value));
                tags.push(Place::at(&marked.value));
                tags.extend(hidden.map(|span| Place::at(&span)));
            }
            Part::Digest => digest = Some(Place::at(&marked.value)),
            Part::Name => {}
        }
    }
    (tags, digest)
}

fn of_target(survey: &Survey, target: &Target) -> Places {
    let (image, telling) = (&target.image, target.telling());
    let has_digit = |span: &&Span| span.as_str().contains(|c: char| c.is_ascii_digit());
    let own = telling.spans().filter(|span| span.is_here()).max_by_key(has_digit).cloned();
    let deployment = &survey.fleet.deployments[target.deployment];
    let values = || image.values.iter().filter(|value| value.contains(telling.as_str()));
    let mut tags = removed_overrides(survey, deployment, &image.values);
    let defined = values().flat_map(|value| definitions(deployment, value));
    tags.extend(defined.filter(|place| !place.is_taken()));
    tags.extend(own.as_ref().map(Place::at));
    for text in values().flat_map(Text::history) {
        let (defined, written) = (definitions(deployment, text), origin(text));
        tags.extend(defined.into_iter().chain(written.as_ref().map(Place::at)));
    }
    tags.dedup_by(|a, b| matches!((a, b), (Place::At(a, _), Place::At(b, _)) if a.overlaps(b)));
    let digest = target.reference().digest.and_then(|digest| image.reference.sub(digest).span());
    (tags, digest.filter(Span::is_here).as_ref().map(Place::at))
}

/// Where a value of a chart would win over `own`, and those that `own` wins over. What comes out of
/// Helm has no such history.
fn other_values(deployment: &Deployment, own: &Span) -> (Vec<Place>, Vec<Place>) {
    let (mut above, mut places) = (Vec::new(), Vec::new());
    for release in &deployment.render.releases {
        each_scalar(&release.values, &mut |field, scalar| {
            if scalar.text.spans().any(|span| span.overlaps(own)) {
                above.extend(removed_values(deployment, release, &field.to_string(), own));
                let hidden = origins(&scalar.text).into_iter().filter(|span| !span.overlaps(own));
                places.extend(hidden.map(|span| Place::at(&span)));
                // Below all are the chart's own value and, where that is empty, its `appVersion`.
                if let Some(chart) =
                    release.chart.as_ref().filter(|chart| *own.path() != chart.child("values.yaml"))
                {
                    let key = format!("|.{field}").to_lowercase();
                    places.push(Place::Address(chart.child("values.yaml"), key));
                    places.push(Place::Address(chart.child("Chart.yaml"), "|.appversion".into()));
                }
            }
        });
    }
    (above, places)
}

/// Where the layers above that of `own` would have `field` if they still set it, the highest first.
fn removed_values(
    deployment: &Deployment,
    release: &Release,
    field: &str,
    own: &Span,
) -> Vec<Place> {
    // A patch or an override file outranks the declaration. Only a whole file of values lies below it.
    let layers = release.layers.iter().rev().filter_map(|layer| layer.span());
    let files: Vec<Span> = layers.filter(|layer| layer.is_here() && layer.column() == 1).collect();
    let Some(above) = files.iter().position(|file| file.same_file(own)) else { return Vec::new() };
    let applied = deployment.render.objects.iter().find(|object| object.id == release.id);
    let holder = applied.map(|object| &object.node).or(deployment.declaration.as_ref());
    let holder = holder.and_then(|node| Some((document_of(node), node.get("spec")?.span()?)));
    let Some((document, span)) = holder.filter(|(_, span)| span.is_here()) else {
        return Vec::new();
    };
    let (key, parameter) = (field.to_lowercase(), format!("helm.parameters[{field}].value"));
    let declared = [
        format!("source.{parameter}"),
        format!("source.helm.valuesobject.{key}"),
        format!("source.helm.values/|.{key}"),
        format!("values.{key}"),
    ];
    let declared = declared.map(|end| (span.path().clone(), format!("{document}.spec.{end}")));
    let files = files[..above].iter().map(|layer| (layer.path().clone(), format!("|.{key}")));
    declared.into_iter().chain(files).map(|(path, address)| Place::Address(path, address)).collect()
}

fn roots(survey: &Survey, deployment: &Deployment) -> Vec<TreePath> {
    let declared = deployment.declaration.as_ref().and_then(|node| node.get("spec")?.span());
    let declared = declared.filter(Span::is_here).map(|span| span.path().clone());
    declared.into_iter().chain(own_kustomization(survey, deployment)).collect()
}

fn own_kustomization(survey: &Survey, deployment: &Deployment) -> Option<TreePath> {
    kustomization_file(survey.fleet.tree(), deployment.folder.as_ref()?).ok()?
}

/// Where the tag of a value came from, and then where the tags that it hides did.
fn origins(value: &Text) -> Vec<Span> {
    value.history().filter_map(origin).collect()
}

fn origin(text: &Text) -> Option<Span> {
    let reference = Reference::split(value_of(text));
    text.sub(reference.tag.unwrap_or(reference.name)).exact_span().filter(Span::is_here)
}

/// Where an override of the deployment's own layer would stand if there still were one.
fn removed_overrides(survey: &Survey, deployment: &Deployment, values: &[Text]) -> Vec<Place> {
    let mut lists = Vec::new();
    lists.extend(
        deployment.override_files().map(|path| (path, "|.kustomize.images".to_owned(), "")),
    );
    if let Some((declaration, span)) = deployment
        .declaration
        .as_ref()
        .and_then(|node| Some((node, node.get("spec")?.span().filter(Span::is_here)?)))
    {
        let document = document_of(declaration);
        lists.push((span.path().clone(), format!("{document}.spec.images"), ".newtag"));
        lists.push((span.path().clone(), format!("{document}.spec.source.kustomize.images"), ""));
    }
    lists.extend(
        own_kustomization(survey, deployment).map(|path| (path, "|.images".to_owned(), ".newtag")),
    );

    // While nothing overrides the value, any layer that it passes through may have done so before.
    if is_plain(values) {
        let files =
            deployment.render.reads.files().filter(|path| FILE_NAMES.contains(&path.name()));
        let own = own_kustomization(survey, deployment);
        let is_silent = |path: &TreePath| {
            let text = survey.fleet.tree().read(path);
            text.is_ok_and(|file| {
                values.iter().all(|value| !file.text().contains(Reference::split(value).name))
            })
        };
        let inner: BTreeSet<_> =
            files.filter(|path| Some(*path) != own.as_ref() && is_silent(path)).collect();
        lists
            .extend(inner.into_iter().map(|path| (path.clone(), "|.images".to_owned(), ".newtag")));
    }

    let mut names: Vec<&str> =
        values.iter().flat_map(Text::history).map(|text| Reference::split(text).name).collect();
    names.dedup();
    let places = lists.iter().flat_map(|(path, list, key)| {
        names.iter().map(move |name| Place::Address(path.clone(), format!("{list}[{name}]{key}")))
    });
    places.collect()
}
