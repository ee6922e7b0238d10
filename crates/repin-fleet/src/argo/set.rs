//! An ApplicationSet: generators give sets of parameters, and each set fills the template in.

mod generate;
mod git;
mod template;

use repin_source::{Diagnostic, Writer};
use repin_yaml::{Map, Node};
use rustc_hash::FxHashSet;

use self::generate::Generators;
use self::template::Syntax;
use super::source::{is_zero, patched};
use crate::helm::Stop;
use crate::scope::Scope;
use crate::{Object, Render};

/// A render whose objects are the generated Applications.
pub fn render(scope: &Scope, set: &Node) -> Render {
    let mut render = Render::default();
    let spec = set.get("spec").cloned().unwrap_or_else(Node::null);
    let syntax = Syntax::of(&spec);
    let mut names = FxHashSet::default();
    for generator in spec.get("generators").map_or(&[][..], Node::items) {
        let sets =
            Generators { scope, syntax, reads: &mut render.reads }.run(generator, &Map::default());
        let applications = sets.and_then(|sets| {
            let template = template_for(&spec, generator);
            sets.iter().map(|parameters| application(set, &template, syntax, parameters)).collect()
        });
        for application in render.unless_stopped::<Vec<_>>(applications).unwrap_or_default() {
            let object = Object::from(application);
            if names.insert(object.id.name.clone()) {
                render.objects.push(object);
            } else {
                let twice = Diagnostic::new(format!(
                    "two generated Applications are named {}",
                    object.id.name
                ))
                .at(spec.at(&["template", "metadata", "name"]).and_then(Node::span))
                .with_help("put a parameter that tells them apart into the name");
                render.fail(twice);
            }
        }
    }
    render
}

/// The set's template, under each field that the generator's own template fills in.
fn template_for(spec: &Node, generator: &Node) -> Node {
    let shared = spec.get("template").cloned().unwrap_or_else(Node::null);
    let own = generator.entries().iter().find_map(|(_, settings)| settings.get("template"));
    own.map_or(shared.clone(), |own| patched(&shared, &without_zeros(own)))
}

fn without_zeros(node: &Node) -> Node {
    let Node::Map(map) = node else { return node.clone() };
    let given = map.iter().filter(|(_, value)| !is_zero(value));
    map.with_items(given.map(|(key, value)| (key.clone(), without_zeros(value))).collect()).into()
}

fn application(
    set: &Node,
    template: &Node,
    syntax: Syntax,
    parameters: &Map,
) -> Result<Node, Stop> {
    let filler = syntax.with(parameters);
    let mut filled = filler.node(template)?;
    if let Some(patch) = set.text_at(&["spec", "templatePatch"]) {
        let at = patch.span();
        let mut patch = repin_yaml::parse_one(&filler.text(patch)?)?;
        if let Some(spec) =
            patch.as_map_mut().and_then(|patch| patch.value_mut("spec")?.as_map_mut())
        {
            spec.take("project");
        }
        if !patch.is_null() {
            filled = repin_kustomize::merge(&filled, &patch, Writer::Patch, at.as_ref())?;
        }
    }
    let mut application = filled.as_map().cloned().unwrap_or_default();
    let mut metadata =
        application.take("metadata").and_then(|node| node.as_map().cloned()).unwrap_or_default();
    metadata.take("namespace");
    if let Some(namespace) = set.at(&["metadata", "namespace"]) {
        metadata.set("namespace", namespace.clone());
    }
    application.set("apiVersion", Node::string("argoproj.io/v1alpha1"));
    application.set("kind", Node::string("Application"));
    application.set("metadata", metadata);
    Ok(application.into())
}
