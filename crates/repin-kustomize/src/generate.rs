//! Generates ConfigMaps and Secrets. Each value keeps the bytes that it came from.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use repin_source::{Diagnostic, File, Span, Text, TextBuilder, Writer};
use repin_yaml::{Map, Node, Scalar, Str, Style, decode};
use serde::Deserialize;

use crate::kustomization::{Kustomization, Pairs};
use crate::objects::Objects;
use crate::provenance::{self, ORIGIN};
use crate::resource::Resource;
use crate::run::Run;
use crate::stamp::{Keys, Stamp};
use crate::{Result, convert};

/// Go's line scanner gives up at a line of this length, and Kustomize does not notice.
const LONGEST_ENV_LINE: usize = 64 << 10;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Generator {
    pub(crate) name: Str,
    pub(crate) namespace: Str,
    behavior: Str,
    literals: Vec<Str>,
    pub(crate) files: Vec<Str>,
    envs: Vec<Str>,
    pub(crate) env: Str,
    options: GeneratorOptions,
    r#type: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct GeneratorOptions {
    labels: Pairs,
    annotations: Pairs,
    disable_name_suffix_hash: bool,
    immutable: bool,
}

impl Generator {
    pub(crate) fn env_files(&self) -> impl Iterator<Item = &Text> {
        self.envs
            .iter()
            .chain([&self.env].into_iter().filter(|env| !env.is_empty()))
            .map(|path| &path.0)
    }
}

/// The key and the path in `path` or `key=path`.
pub(crate) fn file_source(source: &Text) -> Result<(Text, Text)> {
    match source.split_once('=') {
        None => Ok((
            source.sub(source.trim_end_matches('/').rsplit('/').next().unwrap_or_default()),
            source.clone(),
        )),
        Some((key, path)) if !key.is_empty() && !path.is_empty() && !path.contains('=') => {
            Ok((source.sub(key), source.sub(path)))
        }
        Some(_) => Err(Diagnostic::new(format!("`{source}` is neither `path` nor `key=path`"))
            .at(source.span())),
    }
}

fn literal(source: &Text) -> Result<(Text, Text)> {
    let (key, value) =
        source.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(|| {
            Diagnostic::new("a literal must have the form `key=value`").at(source.span())
        })?;
    let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_circumfix(quote, quote));
    Ok((source.sub(key), source.sub(unquoted.unwrap_or(value))))
}

fn env_lines(file: &Arc<File>) -> Result<Vec<(Text, Text)>> {
    if str::from_utf8(file.bytes()).is_err() {
        return Err(Diagnostic::new("this env file is not UTF-8")
            .at(file.span(0..0))
            .with_help("save it as UTF-8"));
    }
    let text = Text::of(file);
    let lines = text.split('\n').take_while(|line| line.len() < LONGEST_ENV_LINE);
    let lines =
        lines.map(|line| line.trim_suffix('\r').trim_start()).filter(|line| !line.starts_with('#'));
    let pairs = lines.map(|line| line.split_once('=').unwrap_or((line, &line[line.len()..])));
    Ok(pairs
        .filter(|(key, _)| !key.is_empty())
        .map(|(key, value)| (text.sub(key), text.sub(value)))
        .collect())
}

/// A value, with its bytes where those are not UTF-8.
struct Value(Text, Option<Arc<File>>);

impl Value {
    fn of_file(file: Arc<File>) -> Self {
        let text = Text::of(&file);
        match str::from_utf8(file.bytes()) {
            Ok(stored) => {
                let mut marked = TextBuilder::new();
                marked.push_str(stored.strip_suffix(file.text()).unwrap_or_default()).push(&text);
                Self(marked.finish(), None)
            }
            Err(_) => Self(text, Some(file)),
        }
    }

    /// Kustomize breaks long base64 into lines.
    fn base64(&self) -> Text {
        const WIDTH: usize = 70;
        let mut encoded =
            STANDARD.encode(self.1.as_ref().map_or(self.0.as_bytes(), |file| file.bytes()));
        if encoded.len() >= WIDTH {
            encoded = encoded
                .as_bytes()
                .chunks(WIDTH)
                .flat_map(|line| line.iter().chain(b"\n"))
                .map(|byte| char::from(*byte))
                .collect();
        }
        Text::derived(encoded, &self.0)
    }
}

/// What to do when the object is there already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Behavior {
    Create,
    Merge,
    Replace,
}

impl Run<'_> {
    pub(crate) fn generate(
        &mut self,
        kustomization: &Kustomization,
        objects: &mut Objects,
    ) -> Result<()> {
        for (kind, entries) in [
            ("ConfigMap", &kustomization.config_map_generator),
            ("Secret", &kustomization.secret_generator),
        ] {
            for entry in entries {
                let generator: Generator = decode(entry, self.scope.mode)?;
                if let Some(given) = generator.r#type.as_ref().filter(|_| kind != "Secret") {
                    return Err(Diagnostic::new("only a Secret has a `type`")
                        .at(given.span())
                        .with_help("remove it"));
                }
                let by = self.builtin(&format!("{kind}Generator"));
                self.add_generated(
                    kind,
                    &generator,
                    &kustomization.generator_options,
                    entry.span(),
                    by.as_ref(),
                    objects,
                )?;
            }
        }
        self.add_charts(kustomization, objects)?;
        self.run_generators(&kustomization.generators, objects)
    }

    pub(crate) fn add_generated(
        &mut self,
        kind: &str,
        generator: &Generator,
        common: &GeneratorOptions,
        at: Option<Span>,
        by: Option<&Node>,
        objects: &mut Objects,
    ) -> Result<()> {
        let stamp = Stamp::new(Writer::Generator, at.clone());
        let node = self
            .values(generator)
            .and_then(|values| object(kind, generator, common, values))
            .map_err(|error| error.at(at.clone()))?;
        let mut resource = Resource::new(node, &self.schemas);
        resource.notes_mut().needs_hash =
            !(generator.options.disable_name_suffix_hash || common.disable_name_suffix_hash);
        let behavior = match generator.behavior.as_str() {
            "merge" => Behavior::Merge,
            "replace" => Behavior::Replace,
            _ => Behavior::Create,
        };
        self.absorb(resource, behavior, &stamp, by, objects).map_err(|error| error.at(at))
    }

    fn values(&mut self, generator: &Generator) -> Result<BTreeMap<Text, Value>> {
        let mut pairs = Vec::new();
        for path in generator.env_files() {
            pairs.extend(
                self.load(path)?.map(|file| env_lines(&file)).transpose()?.unwrap_or_default(),
            );
        }
        for source in &generator.literals {
            pairs.push(literal(source)?);
        }
        let mut pairs: Vec<_> =
            pairs.into_iter().map(|(key, value)| (key, Value(value, None))).collect();
        for source in &generator.files {
            let (key, path) = file_source(source)?;
            pairs.extend(self.load(&path)?.map(|file| (key, Value::of_file(file))));
        }
        let mut values = BTreeMap::new();
        for (key, value) in pairs {
            if let Some((first, _)) = values.get_key_value(&key) {
                return Err(Diagnostic::new(format!("the key `{key}` is given twice"))
                    .at(key.span())
                    .with_related(Text::span(first), "first given here")
                    .with_help(
                        "keep one, or override it from a second entry with `behavior: merge`",
                    ));
            }
            values.insert(key, value);
        }
        Ok(values)
    }

    /// Adds a generated object, or puts it in the place of the one that has or had its identity.
    pub(crate) fn absorb(
        &mut self,
        mut new: Resource,
        behavior: Behavior,
        stamp: &Stamp,
        by: Option<&Node>,
        objects: &mut Objects,
    ) -> Result<()> {
        if let Some(by) = by {
            provenance::generated(&mut new, by);
        }
        match (objects.with_id(new.id())?, behavior) {
            (None, Behavior::Create) => objects.push(new),
            (None, _) => {
                let error =
                    Diagnostic::new(format!("there is no {} to merge into or replace", new.id()));
                self.lacking(
                    error.with_help("check its name and namespace, or remove `behavior`"),
                )?;
                objects.push(new)
            }
            (Some(old), Behavior::Create) => Err(Diagnostic::new(format!(
                "there is already a {}",
                new.id()
            ))
            .at(new.span())
            .with_related(objects.get(old).span(), "the other one")
            .with_help(
                "include it once, or give its generator `behavior: merge` or `behavior: replace`",
            )),
            (Some(old), _) => {
                objects.edit(old, |old| take_over(old, new, behavior, stamp));
                Ok(())
            }
        }
    }
}

fn object(
    kind: &str,
    generator: &Generator,
    common: &GeneratorOptions,
    values: BTreeMap<Text, Value>,
) -> Result<Node> {
    if generator.name.is_empty() {
        return Err(Diagnostic::new("this generator has no `name`")
            .with_help("add the name of the object to make"));
    }
    let string = |text: &Text| convert::new_string(text.clone());
    let quoted =
        |text: &Text| Scalar { style: Style::SingleQuoted, ..Scalar::string(text.clone()) }.into();
    let (mut metadata, mut object) = (Map::default(), Map::default());
    metadata.set("name", string(&generator.name));
    if !generator.namespace.is_empty() {
        metadata.set("namespace", string(&generator.namespace));
    }
    let own = &generator.options;
    for (field, own, common) in [
        ("labels", &own.labels, &common.labels),
        ("annotations", &own.annotations, &common.annotations),
    ] {
        let pairs = convert::last_of_each(
            common
                .iter()
                .chain(own)
                .map(|(key, value)| (Scalar::plain(key.0.clone()), quoted(value))),
        );
        if !pairs.is_empty() {
            metadata.set(field, Map::from(pairs));
        }
    }
    object.set("apiVersion", Node::string("v1"));
    object.set("kind", Node::string(kind));
    object.set("metadata", metadata);
    let is_secret = kind == "Secret";
    let (mut data, mut binary) = (Map::default(), Map::default());
    for (key, value) in values {
        let text = if is_secret || value.1.is_some() { value.base64() } else { value.0.clone() };
        let field = if is_secret || value.1.is_none() { &mut data } else { &mut binary };
        field.push((Scalar::plain(key), convert::new_string(text)));
    }
    if is_secret || !data.is_empty() {
        object.set("data", data);
    }
    if !binary.is_empty() {
        object.set("binaryData", binary);
    }
    if is_secret {
        let given = generator.r#type.as_ref().filter(|given| !given.is_empty());
        object.set("type", given.map_or_else(|| Node::string("Opaque"), |given| string(given)));
    }
    if own.immutable || common.immutable {
        object.set("immutable", Scalar::plain("true"));
    }
    Ok(object.into())
}

/// The old object keeps its identity and its past, and its labels and annotations where the new has none.
fn take_over(old: &mut Resource, mut new: Resource, behavior: Behavior, stamp: &Stamp) {
    let over = |old: Option<&Node>, new: Option<&Node>, keeps_old: bool| {
        let old = old.map_or_default(convert::strings);
        let keys = Keys::new(&old);
        let new = new.map_or_default(convert::strings);
        let written = new
            .iter()
            .map(|(key, value)| (key.clone(), stamp.node(value, keys.value(key.as_str()))));
        let mut kept: Vec<_> = old.iter().filter(|_| keeps_old).cloned().collect();
        kept.extend(written);
        Map::from(convert::last_of_each(kept.into_iter()))
    };
    let is_merge = behavior == Behavior::Merge;
    let mut metadata: Map = old
        .node
        .get("metadata")
        .map_or(&[][..], Node::entries)
        .iter()
        .filter(|(key, _)| matches!(key.as_str(), "name" | "namespace"))
        .cloned()
        .collect();
    metadata.retain(|(_, value)| value.as_str().is_some_and(|text| !text.is_empty()));
    for field in ["labels", "annotations"] {
        let mut merged = over(old.metadata(field), new.metadata(field), true);
        if let Some(origin) = old.annotation(ORIGIN).filter(|_| is_merge && field == "annotations")
        {
            merged.set(ORIGIN, Node::string(origin.clone()));
        }
        if !merged.is_empty() {
            metadata.set(field, merged);
        }
    }
    let needs_hash = new.notes().is_some_and(|notes| notes.needs_hash);
    if let Node::Map(object) = &mut new.node {
        object.set("metadata", metadata);
        for field in ["data", "binaryData"] {
            let given = object.take(field);
            // A merge reads a null as the empty string.
            let blank = |node: &Node| if node.is_null() { Node::string("") } else { node.clone() };
            let entries = old.node.get(field).map_or(&[][..], Node::entries).iter();
            let before: Map = entries.map(|(key, value)| (key.clone(), blank(value))).collect();
            let merged = over(Some(&before.into()), given.as_ref(), is_merge);
            if !merged.is_empty() || (!is_merge && given.is_some()) {
                object.set(field, merged);
            }
        }
    }
    (old.node, old.twins) = (new.node, Vec::new());
    old.notes_mut().needs_hash &= needs_hash;
}
