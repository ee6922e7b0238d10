//! A source that is a kustomization: edited as Argo CD edits it, and then built.

use repin_kustomize::{Build, Kustomize, kustomization_file};
use repin_policy::Reference;
use repin_source::{Diagnostic, Text, TextBuilder, Tree, TreePath, Writer};
use repin_yaml::{Mode, Node};

use super::application::{Application, Source};
use super::edit::{self, ImageOverride};
use super::environment::has_unknown;
use super::source::field_text;
use super::verdict;
use crate::Render;
use crate::helm::Stop;

/// A kustomization with every edit but those of its images, so that several lists of them can be tried.
pub struct Prepared<'a> {
    kustomize: &'a Kustomize,
    folder: &'a TreePath,
    pub file: Node,
}

impl Prepared<'_> {
    pub fn build(&self, overrides: &[ImageOverride]) -> Build {
        self.kustomize.build_with(self.folder, &edit::set_images(&self.file, overrides), Mode::Go)
    }
}

pub fn render(
    application: &Application,
    source: &mut Source,
    (tree, folder): (&Tree, &TreePath),
    render: &mut Render,
) -> Result<(), Stop> {
    let world = &application.scope.world;
    let kustomize = world.kustomize(tree);
    let (Some(path), Some(block)) =
        (kustomization_file(tree, folder)?, &source.parameters.kustomize)
    else {
        render.absorb(kustomize.build(folder));
        return Ok(());
    };
    let file = tree.read(&path).map_err(Diagnostic::new)?;
    render.reads.add_file(&file);
    let written = world.parsed.parse(&file).first()?;
    let file = edit::apply(&written, block, &source.environment, (tree, folder))?;
    let prepared = Prepared { kustomize: &kustomize, folder, file };
    let overrides = source.image_overrides()?;
    for image in overrides.iter().filter(|image| has_unknown(&image.whole)) {
        let gap = format!("the image {} depends on the commit that is synced", image.whole);
        render.gaps.push(Diagnostic::new(gap).at(image.whole.span()));
    }
    let mut build = prepared.build(&overrides);
    source.verdicts =
        verdict::judge(&application.id.name, &prepared, &overrides, &source.layers, &build);
    remember_hidden(&mut build, &prepared.file, &overrides, source);
    render.absorb(build);
    Ok(())
}

/// Puts what an override hides into the history of each image that it set: the kustomization's entry of
/// that name, and the entries of lower layers. The build never saw those.
fn remember_hidden(build: &mut Build, file: &Node, overrides: &[ImageOverride], source: &Source) {
    let lower = source
        .layers
        .hidden("kustomize", "images")
        .filter_map(|item| ImageOverride::parse(item.as_text()?).ok());
    let lower: Vec<_> = lower.collect();
    for image in overrides {
        let in_file =
            edit::file_images(file).filter(|entry| image.name == edit::entry_name(entry)).cloned();
        let in_layers = lower.iter().filter(|hidden| {
            hidden.name == image.name || hidden.meant_name() == image.meant_name()
        });
        let hidden: Vec<Node> = in_file.chain(in_layers.map(|hidden| hidden.entry(None))).collect();
        if hidden.is_empty() {
            continue;
        }
        for object in &mut build.objects {
            rewrite(&mut object.node, &|text| {
                let step = text
                    .step()
                    .filter(|step| step.writer == Writer::Images && image.has_set(text))?;
                let past = hidden
                    .iter()
                    .fold(step.replaced.clone()?, |old, entry| as_if_applied(entry, &old));
                Some(text.slice(0..text.len()).written(
                    Writer::Images,
                    step.at.clone(),
                    Some(&past),
                ))
            });
        }
    }
}

fn as_if_applied(entry: &Node, old: &Text) -> Text {
    let name = Reference::split(old).name;
    let mut image = TextBuilder::new();
    image.push(&field_text(entry, "newName").cloned().unwrap_or_else(|| old.sub(name)));
    let (tag, digest) = (field_text(entry, "newTag"), field_text(entry, "digest"));
    for (mark, part) in [(":", tag), ("@", digest)] {
        if let Some(part) = part {
            image.push_str(mark).push(part);
        }
    }
    if tag.or(digest).is_none() {
        image.push_range(old, name.len()..old.len());
    }
    image.finish().written(Writer::Images, entry.span(), Some(old))
}

fn rewrite(node: &mut Node, change: &impl Fn(&Text) -> Option<Text>) {
    match node {
        Node::Map(map) => map.iter_mut().for_each(|(_, value)| rewrite(value, change)),
        Node::Seq(items) => items.iter_mut().for_each(|item| rewrite(item, change)),
        Node::Scalar(scalar) => {
            if let Some(text) = change(&scalar.text) {
                scalar.text = text;
            }
        }
    }
}
