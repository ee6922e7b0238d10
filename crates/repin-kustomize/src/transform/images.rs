//! `images`. Kustomize runs each entry over every object; here each image looks up the entries that match it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use repin_gosyntax::Pattern;
use repin_source::{Text, TextBuilder, Writer};
use repin_yaml::{Mode, Node, Scalar, Str, decode};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::in_object;
use crate::cursor::{Cursor, expected, scalar};
use crate::fields::{self, FieldSpec};
use crate::objects::Objects;
use crate::resource::{Resource, Type};
use crate::run::Run;
use crate::selector::{compile, is_plain};
use crate::stamp::{Stamp, join};
use crate::{Offer, OfferKind, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Image {
    name: Str,
    new_name: Str,
    new_tag: Str,
    digest: Str,
    tag_suffix: Str,
}

struct Entry {
    image: Image,
    stamp: Stamp,
    matched: AtomicUsize,
    changed: AtomicBool,
}

/// A dot in a name matches any character, so names are grouped by where their dots stand.
type ByDots = Vec<(Vec<usize>, FxHashMap<String, Vec<usize>>)>;

#[derive(Default)]
struct Entries {
    all: Vec<Entry>,
    /// By the name's length in characters.
    plain: FxHashMap<usize, ByDots>,
    /// A wrong pattern is an error only when there is an image to test.
    patterns: Vec<(usize, Result<Pattern>)>,
}

impl Run<'_> {
    pub(crate) fn set_images(
        &mut self,
        objects: &mut Objects,
        nodes: &[Node],
        mode: Mode,
        specs: &[FieldSpec],
    ) -> Result<()> {
        let mut entries = Entries::default();
        for node in nodes {
            entries.push(decode(node, mode)?, Stamp::new(Writer::Images, node.span()));
        }
        objects.edit_all(|resource| {
            entries.apply(resource, specs).map_err(|error| in_object(error, resource))
        })?;
        self.trail.offers.extend(entries.all.into_iter().zip(nodes).map(|(entry, node)| Offer {
            kind: OfferKind::Image { changed: entry.changed.into_inner() },
            node: node.clone(),
            span: entry.stamp.at,
            in_component: self.scope.is_component,
            matched: entry.matched.into_inner(),
        }));
        Ok(())
    }
}

impl Entries {
    fn push(&mut self, image: Image, stamp: Stamp) {
        let (name, index) = (&image.name, self.all.len());
        if is_plain(name) {
            let dots: Vec<_> = name
                .chars()
                .enumerate()
                .filter(|(_, character)| *character == '.')
                .map(|(at, _)| at)
                .collect();
            let groups = self.plain.entry(name.chars().count()).or_default();
            let group = groups.iter().position(|(known, _)| *known == dots).unwrap_or_else(|| {
                groups.push((dots, FxHashMap::default()));
                groups.len() - 1
            });
            groups[group].1.entry(name.to_string()).or_default().push(index);
        } else {
            let source = format!("^{name}(:[a-zA-Z0-9_.{{}}-]*)?(@sha256:[a-zA-Z0-9_.{{}}-]*)?$");
            self.patterns.push((index, compile(&source, name)));
        }
        self.all.push(Entry {
            image,
            stamp,
            matched: AtomicUsize::new(0),
            changed: AtomicBool::new(false),
        });
    }

    /// The first entry from `from` on that matches the image.
    fn next_match(&self, image: &str, from: usize) -> Result<Option<usize>> {
        fn without<'a>(image: &'a str, mark: &str) -> Option<&'a str> {
            image
                .trim_end_matches(|next: char| {
                    next.is_ascii_alphanumeric() || "_.{}-".contains(next)
                })
                .strip_suffix(mark)
        }
        let undigested = without(image, "@sha256:");
        let names = [
            Some(image),
            without(image, ":"),
            undigested,
            undigested.and_then(|rest| without(rest, ":")),
        ];
        let mut best = usize::MAX;
        for name in names.into_iter().flatten() {
            for (dots, names) in self.plain.get(&name.chars().count()).into_iter().flatten() {
                let dotted: String = name
                    .chars()
                    .enumerate()
                    .map(|(at, character)| if dots.contains(&at) { '.' } else { character })
                    .collect();
                let found = names
                    .get(&dotted)
                    .and_then(|found| found.get(found.partition_point(|index| *index < from)));
                best = found.map_or(best, |found| best.min(*found));
            }
        }
        for (index, pattern) in
            self.patterns.iter().filter(|(index, _)| (from..best).contains(index))
        {
            if pattern.as_ref().map_err(Clone::clone)?.is_match(image) {
                return Ok(Some(*index));
            }
        }
        Ok((best < usize::MAX).then_some(best))
    }

    fn apply(&self, resource: &mut Resource, specs: &[FieldSpec]) -> Result<()> {
        let of = Type::of(&resource.node);
        if of.kind == "CustomResourceDefinition" {
            return Ok(());
        }
        let (specs, mut places) = (fields::matching(specs, of), Vec::new());
        in_containers(&resource.node, &mut Vec::new(), &mut places)?;
        let mut at = Cursor::new(&mut resource.node);
        for spec in specs {
            spec.visit(&mut at, None, &mut |field| {
                places.push(field.place.clone());
                Ok(())
            })?;
        }
        places.sort_unstable();
        // A field that is found in both ways is rewritten twice by each entry.
        for same in places.chunk_by(|a, b| a == b) {
            at.place.clone_from(&same[0]);
            let mut from = 0;
            while let Some(index) = self.next_match(scalar(at.node())?.as_str(), from)? {
                let (entry, old) = (&self.all[index], &scalar(at.node())?.text);
                let mut new = entry.image.rewrite(old);
                for _ in 1..same.len() {
                    if self.next_match(&new, index)? == Some(index) {
                        new = entry.image.rewrite(&new);
                    }
                }
                entry.matched.fetch_add(1, Relaxed);
                entry.changed.fetch_or(new != *old, Relaxed);
                at.set(entry.stamp.scalar(&Scalar::plain(new), at.node()));
                from = index + 1;
            }
        }
        Ok(())
    }
}

/// Finds the `image` of each item of each list called `containers` or `initContainers`, at any depth.
fn in_containers(node: &Node, place: &mut Vec<usize>, found: &mut Vec<Vec<usize>>) -> Result<()> {
    let items = node.items().iter().map(|item| ("", item));
    let children = items.chain(node.entries().iter().map(|(key, value)| (key.as_str(), value)));
    for (index, (key, child)) in
        children.enumerate().filter(|(_, (_, child))| child.as_scalar().is_none())
    {
        place.push(index);
        in_containers(child, place, found)?;
        for (position, container) in child
            .items()
            .iter()
            .enumerate()
            .filter(|_| matches!(key, "containers" | "initContainers"))
        {
            match container {
                Node::Map(map) => found.extend(
                    map.position("image").map(|image| [place, &[position, image][..]].concat()),
                ),
                _ if container.is_null() => {}
                _ => return Err(expected("a container", container)),
            }
        }
        place.pop();
    }
    Ok(())
}

impl Image {
    /// Each part keeps its own origin.
    fn rewrite(&self, old: &Text) -> Text {
        // A colon before the first slash belongs to a port.
        let after_host = old.find('/').unwrap_or(0);
        let cut = |text: &'_ str, mark| {
            text[after_host..].find(mark).map_or(text.len(), |at| after_host + at)
        };
        let digest_at = cut(old, '@');
        let tag_at = cut(&old[..digest_at], ':');
        let (mut tag, mut digest) =
            (old.slice(tag_at + 1..digest_at), old.slice(digest_at + 1..old.len()));
        if !(self.new_tag.is_empty() && self.digest.is_empty()) {
            (tag, digest) = (self.new_tag.0.clone(), self.digest.0.clone());
        } else if !self.tag_suffix.is_empty() {
            (tag, digest) = (join([&tag, &self.tag_suffix]), Text::default());
        }
        let mut new = TextBuilder::new();
        if self.new_name.is_empty() {
            new.push_range(old, 0..tag_at);
        } else {
            new.push(&self.new_name);
        }
        for (mark, at, part, is_new) in [
            (":", tag_at, &tag, !self.new_tag.is_empty()),
            ("@", digest_at, &digest, !self.digest.is_empty()),
        ] {
            // A part that stays keeps its mark, so that an untouched image is still one range of its file.
            match (part.is_empty(), !is_new && old[at..].starts_with(mark)) {
                (true, _) => continue,
                (false, true) => new.push_range(old, at..at + 1),
                (false, false) => new.push_str(mark),
            };
            new.push(part);
        }
        new.finish()
    }
}
