//! Gives values that came through a chart their origins back, where only one place can have supplied them.
//!
//! This is a match of text, not a trace. An edit that rests on it is proved by running Helm again.

use repin_policy::Reference;
use repin_source::{File, Text, TextBuilder};
use repin_yaml::Node;
use rustc_hash::FxHashMap;

use super::chart::Contents;
use super::values::each_scalar;

/// Objects of these groups declare further deployments or updates, so all their values matter.
const DECLARING: [&str; 3] =
    ["argoproj.io/", "argocd-image-updater.argoproj.io/", "toolkit.fluxcd.io/"];

/// Traces every value of those `manifests` that are declarations, and the images that the chart itself fixes.
pub fn regain(manifests: &mut [Node], values: &Node, chart: Option<&Contents>) {
    let all = Index::of(values);
    for manifest in manifests {
        let group = manifest.str_at(&["apiVersion"]).unwrap_or_default();
        let declares = DECLARING.iter().any(|name| group.contains(name));
        let name = manifest.str_at(&["metadata", "name"]).filter(|_| declares);
        let own = name.and_then(|name| all.section(name)).map(Index::of);
        let template =
            chart.and_then(|chart| Some(Text::of(chart.template(&source_of(manifest)?)?.1)));
        let app_version = chart.and_then(|chart| chart.metadata.text_at(&["appVersion"]));
        Tracer { own: own.as_ref(), all: &all, template, app_version, declares }
            .trace(manifest, "");
    }
}

/// The template that Helm names in a comment above each document.
fn source_of(manifest: &Node) -> Option<String> {
    let span = manifest.span()?;
    let (_, after) = span.file().text().get(..span.range().start)?.rsplit_once("# Source: ")?;
    after.lines().next().map(str::to_owned)
}

struct Entry<'a> {
    key: &'a str,
    text: &'a Text,
    /// The map that holds it.
    holder: &'a Node,
}

#[derive(Default)]
struct Index<'a> {
    by_text: FxHashMap<&'a str, Vec<Entry<'a>>>,
    /// Maps by their key, and by their `name`.
    sections: FxHashMap<&'a str, Vec<&'a Node>>,
}

impl<'a> Index<'a> {
    fn of(values: &'a Node) -> Self {
        let mut index = Self::default();
        index.add(values, "", values);
        index
    }

    fn add(&mut self, node: &'a Node, key: &'a str, holder: &'a Node) {
        if let Some(text) = node.as_text().filter(|text| !text.is_empty()) {
            self.by_text.entry(text).or_default().push(Entry { key, text, holder });
        }
        if node.as_map().is_some() {
            self.sections.entry(node.str_at(&["name"]).unwrap_or(key)).or_default().push(node);
        }
        node.items().iter().for_each(|item| self.add(item, key, holder));
        node.entries().iter().for_each(|(key, value)| self.add(value, key.as_str(), node));
    }

    /// The part of the values that describes the object of this name.
    fn section(&self, name: &str) -> Option<&'a Node> {
        self.sections.get(name).filter(|found| found.len() == 1)?.first().copied()
    }

    fn entries(&self, text: &str) -> &[Entry<'a>] {
        self.by_text.get(text).map_or(&[], Vec::as_slice)
    }
}

/// The text of the entries that are left, if they are one place. An alias is its anchor's place.
fn only<'a, 'b: 'a>(mut entries: impl Iterator<Item = &'a Entry<'b>>) -> Option<Text> {
    let first = entries.next()?.text;
    entries.all(|entry| entry.text.span() == first.span()).then(|| first.clone())
}

/// Whether the map beside a tag names this image (`Some(true)`), another one, or none.
fn names_image(holder: &Node, name: &str) -> Option<bool> {
    let named = ["repository", "name", "image", "repo"]
        .into_iter()
        .filter_map(|key| Some((key, holder.str_at(&[key])?)));
    let is_end = |text: &str| {
        name.strip_suffix(text).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
    };
    let verdicts = named.filter(|(key, text)| is_end(text) || *key != "name" && !text.is_empty());
    verdicts.map(|(_, text)| is_end(text)).max()
}

struct Tracer<'a> {
    own: Option<&'a Index<'a>>,
    all: &'a Index<'a>,
    template: Option<Text>,
    app_version: Option<&'a Text>,
    declares: bool,
}

impl<'a> Tracer<'a> {
    fn trace(&self, node: &mut Node, key: &str) {
        match node {
            Node::Map(map) => {
                map.iter_mut().for_each(|(key, value)| self.trace(value, key.as_str()))
            }
            Node::Seq(items) => items.iter_mut().for_each(|item| self.trace(item, key)),
            Node::Scalar(scalar) if self.declares || key == "image" => {
                let found = if self.declares {
                    self.text(&scalar.text, key)
                } else {
                    self.charts_own(&scalar.text)
                };
                scalar.text = found.unwrap_or_else(|| scalar.text.clone());
            }
            Node::Scalar(_) => {}
        }
    }

    /// An image that no value gives a tag: it stands in the template, or has the chart's `appVersion`.
    fn charts_own(&self, image: &Text) -> Option<Text> {
        let is_valued = Reference::split(image).tag.is_none_or(|tag| !self.entries(tag).is_empty());
        self.in_template(image, "image").unwrap_or_else(|| {
            (!is_valued && self.entries(image).is_empty()).then(|| self.image(image))?
        })
    }

    fn text(&self, text: &Text, key: &str) -> Option<Text> {
        if text.is_empty() || matches!(key, "apiVersion" | "kind") {
            return None;
        }
        let entries = self.entries(text);
        if let Some(found) = self.in_template(text, key) {
            return found;
        }
        if !entries.is_empty() {
            return only(entries.iter())
                .or_else(|| only(entries.iter().filter(|entry| entry.key == key)));
        }
        if text.contains('\n') { self.block(text) } else { self.image(text) }
    }

    fn entries(&self, text: &str) -> &'a [Entry<'a>] {
        let own = self.own.map(|own| own.entries(text)).filter(|entries| !entries.is_empty());
        own.unwrap_or_else(|| self.all.entries(text))
    }

    /// `Some` where the template itself spells the whole value out, and within that its place if it does so once.
    fn in_template(&self, text: &str, key: &str) -> Option<Option<Text>> {
        let template = self.template.as_ref()?;
        let mut found = template.match_indices(text).filter(|(at, _)| {
            let before = template[..*at].trim_end_matches([' ', '"', '\'']);
            let after = template[at + text.len()..].trim_start_matches([' ', '"', '\'']);
            let follows_key = before.strip_suffix(':').is_some_and(|before| before.ends_with(key));
            (follows_key || before.ends_with(" -"))
                && (after.is_empty() || after.starts_with(['\r', '\n', '#']))
        });
        let (_, first) = found.next()?;
        Some(found.next().is_none().then(|| template.sub(first)))
    }

    /// YAML within a string, such as an Application's `helm.values`.
    fn block(&self, text: &Text) -> Option<Text> {
        let copy = repin_yaml::parse_one(&Text::of(&File::detached("", text.as_str()))).ok()?;
        let (mut traced, mut done) = (TextBuilder::new(), 0);
        each_scalar(&copy, &mut |keys, scalar| {
            let key = keys.iter().rev().find_map(|key| key.name()).unwrap_or_default();
            if let Some(range) = scalar.text.exact_span().map(|span| span.range())
                && range.start >= done
                && let Some(found) =
                    self.text(&scalar.text, key).filter(|_| !scalar.text.contains('\n'))
            {
                traced.push_range(text, done..range.start).push(&found);
                done = range.end;
            }
        });
        traced.push_range(text, done..text.len());
        Some(traced.finish())
    }

    /// An image that the template joined from a name, a tag and a digest.
    fn image(&self, text: &Text) -> Option<Text> {
        let reference = text.rsplit('=').next().unwrap_or(text);
        let Reference { name, tag, digest } = Reference::split(reference);
        let version = reference.get(name.len() + 1..)?;
        let piece = |piece: &str| {
            let entries = self.entries(piece);
            let that = |verdict| {
                entries.iter().filter(move |entry| names_image(entry.holder, name) == verdict)
            };
            match that(Some(true)).next() {
                Some(_) => only(that(Some(true))),
                None if that(None).next().is_some() => only(that(None)),
                None => self.app_version.filter(|version| **version == piece).cloned(),
            }
        };
        let paths =
            std::iter::once(name).chain(name.match_indices('/').map(|(at, _)| &name[at + 1..]));
        let mut found: Vec<(&str, Text)> = Vec::new();
        found.extend(
            paths.into_iter().find_map(|path| Some((path, only(self.entries(path).iter())?))),
        );
        match piece(version) {
            Some(whole) => found.push((version, whole)),
            None => found.extend(
                [tag, digest].into_iter().flatten().filter_map(|part| Some((part, piece(part)?))),
            ),
        }
        let (mut traced, mut done) = (TextBuilder::new(), 0);
        for (part, origin) in &found {
            let start = part.as_ptr() as usize - text.as_ptr() as usize;
            traced.push_str(&text[done..start]).push(origin);
            done = start + part.len();
        }
        traced.push_str(&text[done..]);
        (!found.is_empty()).then(|| traced.finish())
    }
}
