//! Gives values that came through a chart their origins back, where one place is likelier than any other.
//!
//! This is a match of text, not a trace. Where that leaves a tag in doubt, one more run of Helm with
//! odd values tells. An edit that rests on either is proved by running Helm again.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use repin_policy::Reference;
use repin_source::{File, Text, TextBuilder};
use repin_yaml::Node;
use rustc_hash::{FxHashMap, FxHashSet};

use super::chart::Contents;
use super::probe::Probe;
use super::values::printed_number;
use crate::each_scalar;
use crate::role::{Role, word};

/// Among more values of one text than this, only the image's name beside one can pick it out.
const MAX_RIVALS: usize = 64;

/// Traces the images of all `manifests`, and every value of those that declare deployments or updates.
/// Returns the tags that it is not sure of.
pub fn regain<'a>(
    manifests: impl IntoIterator<Item = &'a mut Node>,
    values: &Node,
    chart: Option<&Contents>,
    probe: Option<&Probe>,
) -> FxHashSet<String> {
    let (all, doubts) = (Index::of(values), RefCell::default());
    for (index, manifest) in manifests.into_iter().enumerate() {
        let declares = !matches!(Role::of(manifest), Role::Other | Role::Data | Role::Namespace);
        let name = word(manifest, &["metadata", "name"]).to_owned();
        let source = chart.and_then(|chart| chart.template(&source_of(manifest)?));
        let is_subchart = source.is_none_or(|(path, _)| path.starts_with("charts/"));
        let tracer = Tracer {
            own: all.section(&name).filter(|_| declares).map(Index::of),
            all: &all,
            template: source.map_or_default(|(_, file)| Text::of(file)),
            app_version: chart
                .filter(|_| !is_subchart)
                .and_then(|chart| chart.metadata.text_at(&["appVersion"])),
            name: &name,
            declares,
            probe,
            doubts: &doubts,
        };
        tracer.trace(manifest, "", probe.and_then(|probe| probe.manifests.get(index)));
    }
    doubts.into_inner()
}

/// The template that Helm names in a comment above each document.
fn source_of(manifest: &Node) -> Option<String> {
    let span = manifest.span()?;
    let (_, after) = span.file().text().get(..span.range().start)?.rsplit_once("# Source: ")?;
    after.lines().next().map(str::to_owned)
}

/// One scalar of the values.
#[derive(Clone)]
struct Entry<'a> {
    /// The map that holds it, and the keys that lead there, each after a dot.
    holder: &'a Node,
    path: Rc<str>,
    key: &'a str,
    node: &'a Node,
}

#[derive(Default)]
struct Index<'a> {
    by_text: FxHashMap<Cow<'a, str>, Vec<Entry<'a>>>,
    /// Maps by their `name`, or else by their key.
    sections: FxHashMap<&'a str, Vec<&'a Node>>,
}

impl<'a> Index<'a> {
    fn of(values: &'a Node) -> Self {
        let mut index = Self::default();
        index.add(Entry { holder: values, path: "".into(), key: "", node: values });
        index
    }

    fn add(&mut self, entry: Entry<'a>) {
        match entry.node {
            Node::Map(map) => {
                let name = entry.node.str_at(&["name"]).unwrap_or(entry.key);
                self.sections.entry(name).or_default().push(entry.node);
                let path: Rc<str> = if entry.key.is_empty() {
                    entry.path
                } else {
                    format!("{}.{}", entry.path, entry.key).into()
                };
                for (key, node) in map.iter() {
                    self.add(Entry {
                        holder: entry.node,
                        path: Rc::clone(&path),
                        key: key.as_str(),
                        node,
                    });
                }
            }
            Node::Seq(items) => {
                items.iter().for_each(|node| self.add(Entry { node, ..entry.clone() }))
            }
            Node::Scalar(scalar) => {
                if let Some(printed) = printed_number(scalar) {
                    self.by_text.entry(printed.into()).or_default().push(entry.clone());
                }
                self.by_text.entry(scalar.as_str().into()).or_default().push(entry);
            }
        }
    }

    /// The part of the values that describes the object of this name.
    fn section(&self, name: &str) -> Option<&'a Node> {
        self.sections.get(name).filter(|found| found.len() == 1)?.first().copied()
    }
}

/// The text of the entry with the highest score, unless another place has that score too. An alias is
/// its anchor's place, and an entry with no score is out.
fn likeliest<S: Ord>(entries: &[Entry], score: impl Fn(&Entry) -> Option<S>) -> Option<Text> {
    let scored: Vec<_> =
        entries.iter().filter_map(|entry| Some((score(entry)?, entry.node.as_text()?))).collect();
    let (best, text) = scored.iter().max_by_key(|(score, _)| score)?;
    scored
        .iter()
        .all(|(score, other)| score < best || other.span() == text.span())
        .then(|| Text::clone(text))
}

/// Whether `name` is `end`, or is that after a registry or an owner.
pub fn is_name_end(name: &str, end: &str) -> bool {
    !end.is_empty()
        && name.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

/// Whether a template's line names all that it reads by its whole path.
fn is_plain(line: &str) -> bool {
    line.split([' ', '(', '{', '-']).all(|word| match word.trim_prefix('$').strip_prefix('.') {
        Some(path) => ["Values.", "Chart.", "Release."].iter().any(|root| path.starts_with(root)),
        None => !word.starts_with('$') && !["include", "template", "tpl", "index"].contains(&word),
    })
}

struct Tracer<'a> {
    /// The values of this object's own section, which come before all others.
    own: Option<Index<'a>>,
    all: &'a Index<'a>,
    template: Text,
    app_version: Option<&'a Text>,
    /// The object's name.
    name: &'a str,
    declares: bool,
    probe: Option<&'a Probe>,
    doubts: &'a RefCell<FxHashSet<String>>,
}

impl Tracer<'_> {
    /// `probed` is the same part of the probe's manifest.
    fn trace(&self, node: &mut Node, key: &str, probed: Option<&Node>) {
        match node {
            Node::Map(map) => map.iter_mut().for_each(|(key, value)| {
                self.trace(value, key.as_str(), probed.and_then(|map| map.get(key.as_str())))
            }),
            Node::Seq(items) => items.iter_mut().enumerate().for_each(|(at, item)| {
                self.trace(item, key, probed.and_then(|list| list.items().get(at)))
            }),
            // Kustomize wrote it after Helm, and knows its origin.
            Node::Scalar(scalar) if scalar.text.step().is_some() => {}
            Node::Scalar(scalar)
                if self.declares || matches!(key, "image" | "imageName" | "reference" | "tag") =>
            {
                let traced = self.text(&scalar.text, key, probed.and_then(Node::as_str));
                scalar.text = traced.unwrap_or_else(|| scalar.text.clone());
            }
            Node::Scalar(_) => {}
        }
    }

    fn text(&self, text: &Text, key: &str, probed: Option<&str>) -> Option<Text> {
        if text.is_empty() || matches!(key, "apiVersion" | "kind") {
            return None;
        }
        if let Some(found) = self.in_template(text, key) {
            return found;
        }
        match self.entries(text) {
            [] if text.contains('\n') => self.block(text),
            [] => self.image(text, probed),
            entries if entries.len() > MAX_RIVALS => None,
            entries => likeliest(entries, |entry| {
                Some((self.uses(entry).count() > 0, self.is_akin(entry, ""), entry.key == key))
            })
            .map(|found| Text::derived(text.as_str(), &found)),
        }
    }

    fn entries(&self, text: &str) -> &[Entry<'_>] {
        let own = self.own.as_ref().and_then(|own| own.by_text.get(text));
        own.or_else(|| self.all.by_text.get(text)).map_or(&[], Vec::as_slice)
    }

    /// The lines of the template that name the entry by its whole path.
    fn uses(&self, entry: &Entry) -> impl Iterator<Item = &str> {
        let path = format!(".Values{}.{}", entry.path, entry.key);
        let goes_on =
            |rest: &str| rest.starts_with(|next: char| next.is_alphanumeric() || next == '_');
        self.template
            .lines()
            .filter(move |line| line.split(&path).skip(1).any(|rest| !goes_on(rest)))
    }

    /// Whether a key on the way to the entry is the object's name, its end, or the end of the image's.
    fn is_akin(&self, entry: &Entry, image: &str) -> bool {
        let ends = |name: &str, key: &str| {
            name.strip_suffix(key).is_some_and(|rest| rest.is_empty() || rest.ends_with(['-', '/']))
        };
        let mut keys = entry
            .path
            .split('.')
            .chain([entry.key])
            .filter(|key| !key.is_empty())
            .map(str::to_lowercase);
        keys.any(|key| ends(self.name, &key) || ends(image, &key))
    }

    /// `Some` where the template itself spells the whole value out, and within that its place if it does so once.
    fn in_template(&self, text: &str, key: &str) -> Option<Option<Text>> {
        let template = &self.template;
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
        each_scalar(&copy, &mut |field, scalar| {
            if let Some(range) = scalar.text.exact_span().map(|span| span.range())
                && range.start >= done
                && !scalar.text.contains('\n')
                && let Some(found) =
                    self.text(&scalar.text, field.keys().next_back().unwrap_or_default(), None)
            {
                traced.push_range(text, done..range.start).push(&found);
                done = range.end;
            }
        });
        traced.push_range(text, done..text.len());
        Some(traced.finish())
    }

    /// An image that the template joined from a name, a tag and a digest. Its history is its tag's.
    fn image(&self, text: &Text, probed: Option<&str>) -> Option<Text> {
        let reference = text.rsplit('=').next().unwrap_or(text);
        let Reference { name, tag, digest } = Reference::split(reference);
        let version = reference.get(name.len() + 1..)?;
        let ends = |whole: &'_ str| -> Vec<usize> {
            std::iter::once(0).chain(whole.match_indices('/').map(|(at, _)| at + 1)).collect()
        };
        let whole = |part| {
            Some((
                part,
                likeliest(self.entries(part), |entry| {
                    Some((self.uses(entry).count() > 0, self.is_akin(entry, "")))
                })
                .filter(|found| *found == part)?,
            ))
        };
        // A value may hold all but the registry.
        let mut found: Vec<(&str, Text)> =
            Vec::from_iter(ends(name).into_iter().find_map(|at| whole(&reference[at..])));
        if found.is_empty() {
            found.extend(ends(name).into_iter().find_map(|at| whole(&name[at..])));
            match self.version(version, name, probed) {
                Some(both) => found.push((version, both)),
                None => found.extend([tag, digest].into_iter().flatten().filter_map(|part| {
                    // A template may add to a value, as in `v1.2-alpine`.
                    let front = part.split('-').next().unwrap_or(part);
                    let mut forms = [part, part.trim_prefix("sha256:"), front]
                        .into_iter()
                        .flat_map(|form| [form, form.trim_prefix('v')]);
                    forms.find_map(|form| Some((form, self.version(form, name, probed)?)))
                })),
            }
        }
        let (mut traced, mut done) = (TextBuilder::new(), 0);
        for (part, origin) in &found {
            let at = text.substr_range(part)?;
            traced.push_str(&text[done..at.start]).push(origin);
            done = at.end;
        }
        traced.push_str(&text[done..]);
        let step = found
            .iter()
            .filter(|(part, _)| !is_name_end(name, part))
            .find_map(|(_, origin)| origin.step());
        let traced = (!found.is_empty()).then(|| traced.finish())?;
        Some(step.map_or(traced.clone(), |step| {
            traced.written(step.writer, step.at.clone(), step.replaced.as_ref())
        }))
    }

    /// The lines of the template that spell out this image's name, or take it from a value.
    fn lines_naming(&self, name: &str) -> Vec<&str> {
        let ends = name.match_indices('/').map(|(at, _)| &name[at + 1..]).chain([name]);
        let holders = ends.flat_map(|end| self.entries(end).iter().take(MAX_RIVALS));
        let taken =
            holders.flat_map(|entry| self.uses(entry)).filter(|line| line.contains("image"));
        let spelt = format!("{name}:");
        self.template.lines().filter(|line| line.contains(&spelt)).chain(taken).collect()
    }

    /// The value that gave the image `name` this tag or digest.
    fn version(&self, version: &str, name: &str, probed: Option<&str>) -> Option<Text> {
        let entries = self.entries(version);
        let app_version = self.app_version.filter(|own| **own == version);
        if entries.is_empty() {
            return app_version.cloned();
        }
        if let Some(told) = self.probe.zip(probed).and_then(|(probe, it)| probe.source(version, it))
        {
            return told.map(|text| Text::derived(version, text)).or(app_version.cloned());
        }
        let lines = self.lines_naming(name);
        let is_joined = |entry: &Entry| self.uses(entry).any(|line| lines.contains(&line));
        if app_version.is_some()
            && lines.iter().any(|line| line.contains(".AppVersion"))
            && lines.iter().all(|line| is_plain(line))
            && !(entries.len() > MAX_RIVALS || entries.iter().any(is_joined))
        {
            return app_version.cloned();
        }
        let score = |entry: &Entry| {
            let beside = |key| entry.holder.str_at(&[key]).filter(|text| !text.is_empty());
            let is_beside_name = ["repository", "repo", "image", "name"]
                .into_iter()
                .filter_map(beside)
                .any(|text| is_name_end(name, text));
            if !is_beside_name && entries.len() > MAX_RIVALS {
                return None;
            }
            let other = ["repository", "repo", "image"]
                .into_iter()
                .find(|key| !is_beside_name && beside(key).is_some());
            // A line that takes the name beside the entry too makes that other image.
            let other = other.map(|key| format!(".Values{}.{key}", entry.path));
            let is_used = self.uses(entry).any(|line| {
                line.contains("image") && other.as_ref().is_none_or(|other| !line.contains(other))
            });
            let key = entry.key.to_lowercase();
            let is_version =
                ["tag", "version", "digest", "sha"].iter().any(|word| key.contains(word));
            (is_used || is_version && other.is_none()).then(|| {
                (
                    is_joined(entry),
                    is_beside_name,
                    is_used,
                    self.is_akin(entry, name),
                    key.contains("tag"),
                )
            })
        };
        let Some((is_joined, is_beside_name, ..)) = entries.iter().filter_map(score).max() else {
            return app_version.cloned();
        };
        let found = likeliest(entries, score);
        let is_weak = app_version.is_some() && !is_joined && !is_beside_name;
        if (found.is_none() || is_weak) && entries.len() <= MAX_RIVALS {
            self.doubts.borrow_mut().insert(version.to_owned());
        }
        found.map(|text| Text::derived(version, &text))
    }
}
