//! The images that rules, `set` and `promote` can act on.

use std::sync::Arc;

use rayon::prelude::*;
use repin_fleet::{Deployment, Fleet, Image};
use repin_kustomize::{ObjectId, kustomization_file};
use repin_policy::{ImageName, Reference};
use repin_source::{Span, Text, TextBuilder};
use repin_yaml::{Mode, Node, ParseCache, Str, decode};
use rustc_hash::FxHashSet;
use serde::Deserialize;

use crate::Survey;
use crate::markers::{has_marker, value_of};
use crate::place::Target;

/// An image of a deployment.
#[derive(Clone, Debug)]
pub(crate) struct Deployed {
    pub deployment: usize,
    pub image: Image,
    /// `None` where it is no valid name, as when a variable in it is unknown.
    pub name: Option<ImageName>,
    is_rendered: bool,
}

impl Deployed {
    pub(crate) fn new(deployment: usize, image: Image, is_rendered: bool) -> Self {
        let name = ImageName::parse(Reference::split(&image.reference).name).ok();
        Self { deployment, image, name, is_rendered }
    }

    pub(crate) fn all(
        fleet: &Fleet,
        parsed: &ParseCache,
        wanted: impl Fn(usize) -> bool + Sync,
    ) -> Vec<Self> {
        let each = fleet
            .deployments
            .par_iter()
            .enumerate()
            .filter(|(index, _)| wanted(*index))
            .flat_map_iter(|(index, deployment)| {
                let of = |image, is_rendered| Self::new(index, image, is_rendered);
                let mut all: Vec<Self> =
                    deployment.render.images().into_iter().map(|image| of(image, true)).collect();
                if deployment.render.failure.is_some() || !deployment.render.gaps.is_empty() {
                    for entry in
                        entries(fleet, parsed, deployment).into_iter().map(|image| of(image, false))
                    {
                        // The outer entry comes first, and hides the others of its name.
                        if all.iter().all(|known| known.name != entry.name) {
                            all.push(entry);
                        }
                    }
                }
                all
            });
        each.collect()
    }

    pub(crate) fn reference(&self) -> Reference<'_> {
        Reference::split(&self.image.reference)
    }

    /// Whether a marker, sound or not, stands for its tag or digest.
    pub(crate) fn has_marker(&self, survey: &Survey) -> bool {
        let version = self.version();
        let value = if version.is_empty() { &self.image.reference } else { &version };
        survey.pin_of(value).is_some() || value.spans().any(has_marker)
    }

    /// The tag and the digest, with their origins.
    pub(crate) fn version(&self) -> Text {
        let whole = &self.image.reference;
        whole.slice(Reference::split(whole).name.len() + 1..whole.len())
    }

    /// Where to show a finding about it: at its tag, else at its name, else at its deployment.
    pub(crate) fn place(&self, fleet: &Fleet) -> Option<Span> {
        let own = [self.version(), self.image.reference.clone()]
            .iter()
            .flat_map(|text| text.spans())
            .find(|span| span.is_here() && !span.as_str().is_empty())
            .cloned();
        own.or_else(|| {
            fleet.deployments[self.deployment]
                .declaration
                .as_ref()?
                .at(&["metadata", "name"])?
                .span()
        })
    }

    pub(crate) fn is_in_paths(&self, survey: &Survey) -> bool {
        let folder = survey.fleet.deployments[self.deployment].folder.as_ref();
        survey.is_in_paths(self.place(&survey.fleet).as_ref())
            || survey
                .options
                .paths
                .iter()
                .any(|path| folder.is_some_and(|folder| folder.is_within(path)))
    }

    pub(crate) fn target(&self, peers: Arc<FxHashSet<usize>>) -> Target {
        let (deployment, image, is_rendered) =
            (self.deployment, self.image.clone(), self.is_rendered);
        Target {
            deployment,
            image,
            is_rendered,
            write_back: Default::default(),
            peers,
            rename: None,
            is_named: true,
        }
    }
}

impl Survey {
    /// The images of the `wanted` deployments, with those that only Image Updater's settings tell of.
    pub(crate) fn deployed(&self, wanted: impl Fn(usize) -> bool + Sync) -> Vec<Deployed> {
        let mut all = Deployed::all(&self.fleet, &self.parsed, &wanted);
        let stated = self.rules.stated(&self.fleet, &all);
        all.extend(stated.into_iter().filter(|one| wanted(one.deployment)));
        all
    }

    /// The images that have a marker anywhere.
    pub(crate) fn marked_images(&self, deployed: &[Deployed]) -> FxHashSet<ImageName> {
        let by_policy = self
            .pins
            .iter()
            .filter_map(|pin| Some(pin.policy.as_ref()?.policy.subject.image.clone()));
        by_policy
            .chain(
                deployed
                    .iter()
                    .filter(|one| one.has_marker(self))
                    .filter_map(|one| one.name.clone()),
            )
            .collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Overrides {
    images: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: Str,
    new_name: Option<Str>,
    new_tag: Option<Str>,
    digest: Option<Str>,
}

/// What a deployment's own `images` entries say that it runs: first its declaration's, then its kustomization's.
fn entries(fleet: &Fleet, parsed: &ParseCache, deployment: &Deployment) -> Vec<Image> {
    let spec = deployment.declaration.as_ref().and_then(|declaration| declaration.get("spec"));
    let sources = spec.into_iter().flat_map(|spec| {
        spec.get("source").into_iter().chain(spec.get("sources").map_or(&[][..], Node::items))
    });
    let file = deployment.folder.as_ref().and_then(|folder| {
        fleet.tree().read(&kustomization_file(fleet.tree(), folder).ok()??).ok()
    });
    let kustomization = file.and_then(|file| parsed.parse(&file).first().ok());
    let holders = spec
        .into_iter()
        .chain(sources.filter_map(|source| source.get("kustomize")))
        .chain(&kustomization);

    let object = deployment.declaration.as_ref().map_or_else(
        || ObjectId {
            kind: "Kustomization".into(),
            name: deployment.id.clone(),
            ..ObjectId::default()
        },
        ObjectId::of,
    );
    let listed = holders
        .flat_map(|holder| decode::<Overrides>(holder, Mode::GoLenient).unwrap_or_default().images);
    let images = listed.enumerate().filter_map(|(index, entry)| {
        let reference = reference(&entry)?;
        Some(Image {
            object: object.clone(),
            field: format!("images[{index}]"),
            values: vec![reference.clone()],
            reference,
            release: None,
        })
    });
    images.collect()
}

fn reference(entry: &Node) -> Option<Text> {
    if let Some(text) = entry.as_text() {
        return Some(text.sub(value_of(text)));
    }
    let Entry { name, new_name, new_tag, digest } = decode(entry, Mode::GoLenient).ok()?;
    let mut text = TextBuilder::new();
    text.push(&new_name.unwrap_or(name)).push_str(":").push(&new_tag?.0);
    if let Some(digest) = digest {
        text.push_str("@").push(&digest);
    }
    Some(text.finish())
}
