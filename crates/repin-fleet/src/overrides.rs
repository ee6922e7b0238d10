//! The ways to make one deployment run another image, by an override at its own layer.
//!
//! Nothing here renders. Each way is a candidate, and only a proof shows what it moves.

mod application;
mod document;
mod draft;
mod kustomization;
mod slots;
mod write;

use rayon::prelude::*;
use repin_kustomize::kustomization_file;
use repin_policy::Reference;
use repin_source::{Diagnostic, Span, Text, TreePath, Writer};
use rustc_hash::FxHashMap;

use self::application::Editing;
use self::document::Document;
use self::draft::{Change, Value};
use self::kustomization::Layer;
use self::slots::Assignments;
pub use self::write::Override;
use crate::argo::source::SourceType;
use crate::field::draws_on;
use crate::helm::values::{Key, find, keys};
use crate::world::World;
use crate::{Deployment, Fleet, Image, Object, Tool};

/// An image that one deployment is to run in the place of another.
#[derive(Clone, Copy, Debug)]
pub struct Want<'a> {
    pub deployment: usize,
    /// What runs now.
    pub image: &'a Image,
    /// Only where it is to change.
    pub name: Option<&'a str>,
    /// Empty for a digest alone.
    pub tag: &'a str,
    pub digest: Option<&'a str>,
    /// The policy of a marker that the override would hide, such as `apps:app`. New values get that marker.
    pub marker: Option<&'a str>,
    pub target: &'a WriteBack,
    /// Which of the ways to take, from 0 for the best. Those in the target come before those in the
    /// layers that outrank it.
    pub way: usize,
}

/// Where an override belongs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WriteBack {
    pub place: Place,
    pub paths: ValuePaths,
    /// The name that a Kustomize override looks for, where it differs from the deployed one.
    pub key: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Place {
    /// Whatever is closest to the deployment.
    #[default]
    OwnLayer,
    /// The Application's own parameters, where it stands in Git.
    Application,
    /// `.argocd-source-NAME.yaml`
    OverrideFile,
    /// The kustomization in this folder.
    Kustomization(TreePath),
    HelmValues(TreePath),
    /// The repository at this address, which is not this one.
    Elsewhere(String),
}

/// Where a chart takes an image, as `--set` paths. Without them the values themselves tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValuePaths {
    pub tag: Option<Text>,
    /// For the whole reference.
    pub whole: Option<Text>,
}

impl ValuePaths {
    /// The one that holds the tag. The default is Image Updater's.
    pub(crate) fn deciding(&self) -> Text {
        self.whole.as_ref().or(self.tag.as_ref()).cloned().unwrap_or_else(|| "image.tag".into())
    }
}

/// The changes of one override; `None` where one of them cannot be made.
type Way = Option<Vec<Change>>;

impl Fleet {
    /// The overrides for these wants. One that has no such way, or clashes with an earlier one, is in none.
    pub fn overrides(&self, wants: &[Want]) -> Vec<Override> {
        let mut readers = FxHashMap::<&TreePath, usize>::default();
        for deployment in self.deployments.iter().filter(|_| !wants.is_empty()) {
            let files = deployment.render.reads.files().chain(&deployment.render.unseen);
            files.for_each(|path| *readers.entry(path).or_default() += 1);
        }
        let chosen = wants.par_iter().map(|want| {
            let deployment = self.deployments.get(want.deployment)?;
            let ways = |with_patches| {
                let request = Request { world: &self.world, deployment, want, with_patches };
                let ways = match (&want.target.place, deployment.tool) {
                    (Place::Elsewhere(_), _) => Vec::new(),
                    (_, Tool::ArgoCd) => request.for_application(),
                    _ => {
                        request.for_kustomization(deployment.parent.map(|at| &self.deployments[at]))
                    }
                };
                ways.into_iter().flatten().filter(|way| way.iter().all(|one| one.path().is_some()))
            };
            // A file that others read too is not this deployment's own, even if they override it today.
            let is_shared = |path: TreePath| {
                let parent = deployment.parent.map(|at| &self.deployments[at]);
                let mut own = parent.into_iter().chain([deployment]);
                own.any(|one| one.render.reads.has_file(&path)) && readers.get(&path) > Some(&1)
            };
            let is_shared = |way: &Vec<Change>| way.iter().filter_map(Change::path).any(is_shared);
            // Patches come last, and finding one's object takes a walk over all of them.
            let first = (want.way == 0).then(|| ways(false).next()).flatten();
            if let Some(first) = first.filter(|way| !is_shared(way)) {
                return Some(first);
            }
            let mut ways: Vec<_> = ways(true).collect();
            if want.target.place == Place::OwnLayer {
                ways.sort_by_cached_key(is_shared);
            }
            ways.into_iter().nth(want.way)
        });
        write::all(chosen.collect())
    }

    /// Why a want has no way at all.
    pub fn why_no_override(&self, want: &Want) -> Diagnostic {
        let deployment = self.deployments.get(want.deployment);
        let why = match &want.target.place {
            Place::Elsewhere(url) => format!("it is written back to another repository, {url}"),
            _ if deployment.is_some_and(is_directory) => {
                "a source that is a plain folder has no overrides".to_owned()
            }
            _ if want.image.release.is_some() => {
                "no value of its chart that this repository can set holds the tag".to_owned()
            }
            _ => "it has no kustomization or declaration of its own in this repository".to_owned(),
        };
        let (name, id) =
            (Reference::split(&want.image.reference).name, deployment.map_or("", |own| &own.id));
        let declared = || deployment?.declaration.as_ref()?.span();
        Diagnostic::new(format!("{name} cannot be overridden in {id}: {why}"))
            .at(want.image.origin().or_else(declared))
    }

    /// Whether `span` lies in the target, so that an edit there needs no override.
    pub fn is_in_target(&self, deployment: usize, target: &WriteBack, span: &Span) -> bool {
        let Some(own) = self.deployments.get(deployment).filter(|_| span.is_here()) else {
            return false;
        };
        let is_declared = || own.declaration.as_ref().is_some_and(|node| draws_on(node, span));
        let is_own_file = || {
            own.render
                .notes
                .sources
                .iter()
                .flat_map(|source| &source.folder)
                .any(|(_, file)| file == span.path())
        };
        let is_kustomization = |folder: &TreePath| {
            kustomization_file(self.tree(), folder).ok().flatten().as_ref() == Some(span.path())
        };
        match &target.place {
            Place::OwnLayer => true,
            // A plain folder has no overrides, so its manifests are the one place.
            Place::Application | Place::OverrideFile if is_directory(own) => true,
            Place::Application => is_declared(),
            Place::OverrideFile => is_own_file(),
            Place::Kustomization(folder) => is_kustomization(folder),
            Place::HelmValues(file) => file == span.path(),
            Place::Elsewhere(_) => false,
        }
    }
}

fn is_directory(deployment: &Deployment) -> bool {
    let sources = &deployment.render.notes.sources;
    !sources.is_empty() && sources.iter().all(|source| source.kind == SourceType::Directory)
}

struct Request<'a> {
    world: &'a World,
    deployment: &'a Deployment,
    want: &'a Want<'a>,
    with_patches: bool,
}

#[derive(Clone, Copy)]
enum Part {
    Tag,
    Digest,
}

impl Request<'_> {
    fn for_kustomization(&self, parent: Option<&Deployment>) -> Vec<Way> {
        let mut layers = self.layers(self.deployment);
        // Flux lets an entry of `spec.images` replace the file's.
        if layers.last().is_some_and(|spec| spec.entry_for(self).is_some()) {
            layers.reverse();
        }
        let mut ways: Vec<Way> = self.in_own_object();
        ways.extend(layers.iter().map(|layer| self.entry_in(layer)));
        // A Kustomization that several clusters share is told apart only by what applies it.
        if let Some(parent) = parent.filter(|_| self.is_reached_by_images()) {
            let declared = parent
                .render
                .objects
                .iter()
                .find(|object| Some(&object.node) == self.deployment.declaration.as_ref());
            let patch =
                |layer: &Layer| Some(vec![layer.patch_images(&parent.render, declared?, self)?]);
            ways.extend(self.layers(parent).iter().map(patch));
        }
        ways.extend(self.patches_in(&layers));
        ways
    }

    fn for_application(&self) -> Vec<Way> {
        let sources = &self.deployment.render.notes.sources;
        let release =
            self.want.image.release.and_then(|index| self.deployment.render.releases.get(index));
        if let (Some(release), Some(source)) =
            (release, sources.iter().find(|source| source.release == self.want.image.release))
        {
            let sets = self.assignments(&release.values, &self.want.target.paths);
            return sets
                .iter()
                .flat_map(|set| Editing { request: self, source }.helm(set))
                .collect();
        }
        let kustomized = sources.iter().filter(|source| source.kind == SourceType::Kustomize);
        self.in_own_object()
            .into_iter()
            .chain(kustomized.flat_map(|source| Editing { request: self, source }.kustomize()))
            .collect()
    }

    /// A Flux Kustomization's file and its `spec`, or a plain kustomization's file.
    fn layers(&self, deployment: &Deployment) -> Vec<Layer> {
        let declaration = deployment.declaration.as_ref().filter(|_| deployment.tool == Tool::Flux);
        let spec = declaration
            .and_then(|node| Document::of_object(self.world, node)?.get(&["spec"]).cloned());
        let file = deployment.folder.as_ref().and_then(|folder| self.kustomization(folder));
        file.into_iter().chain(spec.map(|spec| Layer(Document::Written(spec)))).collect()
    }

    fn kustomization(&self, folder: &TreePath) -> Option<Layer> {
        Document::of_file(self.world, &kustomization_file(self.world.here(), folder).ok()??)
            .map(Layer)
    }

    fn entry_in(&self, layer: &Layer) -> Way {
        self.is_reached_by_images().then(|| layer.images(self))?
    }

    /// A patch reaches any field, and only one container where an entry would move all of that name.
    fn patches_in<'a>(&self, layers: impl IntoIterator<Item = &'a Layer>) -> Vec<Way> {
        let found = self.with_patches.then(|| self.object_values()).flatten();
        let Some((object, sets)) = found else { return Vec::new() };
        let patch =
            |layer: &Layer, set| Some(vec![layer.patch(&self.deployment.render, object, set)?]);
        layers.into_iter().flat_map(|layer| sets.iter().map(move |set| patch(layer, set))).collect()
    }

    /// Where no file holds the tag, it can be added to the object that lacks it.
    fn in_own_object(&self) -> Vec<Way> {
        let is_tagged = Reference::split(&self.want.image.reference).tag.is_some()
            && self.want.image.origin().is_some_and(|span| span.is_here());
        let found =
            (!is_tagged && !self.is_reached_by_images()).then(|| self.object_values()).flatten();
        let Some((object, sets)) = found else { return Vec::new() };
        let Some(document) = Document::of_object(self.world, &object.node) else {
            return Vec::new();
        };
        let set_all = |set: Assignments| {
            set.into_iter().map(|(keys, value)| document.set(&[], &keys, value)).collect()
        };
        sets.into_iter().map(set_all).collect()
    }

    /// The applied object that gives the image, and each set of its values that may do so.
    fn object_values(&self) -> Option<(&Object, Vec<Assignments>)> {
        let render = &self.deployment.render;
        let release = self
            .want
            .image
            .release
            .and_then(|index| render.releases.get(index))
            .filter(|release| release.is_applied);
        let object = render.applied().find(|object| {
            object.id == *release.map_or(&self.want.image.object, |release| &release.id)
        })?;
        let mut front =
            keys(&release.map_or(self.want.image.field.as_str(), |release| release.field).into())
                .ok()?;
        if release.is_none() && find(&object.node, &front)?.as_scalar().is_some() {
            front.pop();
        }
        let root =
            release.map_or_else(|| find(&object.node, &front), |release| Some(&release.values))?;
        let within = |(keys, value): (Vec<Key>, Value)| ([&front[..], &keys].concat(), value);
        let sets = self.assignments(root, &self.want.target.paths).into_iter();
        Some((object, sets.map(|set| set.into_iter().map(within).collect()).collect()))
    }

    /// Whether Kustomize's `images` rewrites the image's field.
    fn is_reached_by_images(&self) -> bool {
        let release =
            self.want.image.release.and_then(|index| self.deployment.render.releases.get(index));
        let Image { field, reference, .. } = self.want.image;
        let list = field
            .rsplit_once('[')
            .filter(|(_, rest)| rest.ends_with("].image") || rest.ends_with("].image.reference"));
        let is_usual = list.is_some_and(|(list, _)| {
            matches!(list.rsplit('.').next(), Some("containers" | "initContainers" | "volumes"))
        });
        let was_set = reference
            .history()
            .any(|text| text.step().is_some_and(|step| step.writer == Writer::Images));
        !release.is_some_and(|release| release.is_applied) && (is_usual || was_set)
    }

    /// The name that the image runs under.
    fn name(&self) -> &str {
        Reference::split(&self.want.image.reference).name
    }

    fn was_named(&self, name: &str) -> bool {
        self.want.image.reference.history().any(|text| Reference::split(text).name == name)
    }

    fn marker(&self, suffix: &str) -> Option<String> {
        self.want.marker.map(|policy| format!(r#"{{"$imagepolicy": "{policy}{suffix}"}}"#))
    }

    fn part(&self, text: &str, part: Part) -> Value {
        let suffix = match part {
            Part::Tag => ":tag",
            Part::Digest => ":digest",
        };
        Value::new(text, self.marker(suffix), Some(0..text.len()))
    }

    /// `front` with the wanted tag and digest after it.
    fn joined(&self, front: &str) -> Value {
        let text = Reference { name: front, tag: self.tag(), digest: self.want.digest }.to_string();
        let version = (front.len() + 1).min(text.len())..text.len();
        Value::new(text, self.marker(""), Some(version))
    }

    fn tag(&self) -> Option<&str> {
        Some(self.want.tag).filter(|tag| !tag.is_empty())
    }
}
