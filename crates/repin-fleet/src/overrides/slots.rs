//! The values that spell an image, and what they must become.

use repin_policy::Reference;
use repin_source::Text;
use repin_yaml::Node;

use super::draft::Value;
use super::{Part, Request, ValuePaths};
use crate::helm::is_name_end;
use crate::helm::values::{Key, each_scalar, find, keys, printed_number};
use crate::images::SHA256_LENGTH;

/// How many sets of values that only look right are worth a proof each.
const MAX_GUESSES: usize = 4;

/// New values that go together, each with the way to it.
pub type Assignments = Vec<(Vec<Key>, Value)>;

impl Request<'_> {
    /// Each set of values below `root` that may be the image's, likeliest first.
    pub(super) fn assignments(&self, root: &Node, paths: &ValuePaths) -> Vec<Assignments> {
        let running = Reference::split(&self.want.image.reference);
        let version = self.want.image.reference.get(running.name.len() + 1..).unwrap_or_default();
        let is_name = |text: &str| is_name_end(running.name, text);
        let origin = self.want.image.origin();
        // Each with its rank: the tag's own origin, a value beside the name, any other of that text.
        let mut found: Vec<(u8, Option<Assignments>)> = Vec::new();
        each_scalar(root, &mut |keys, scalar| {
            let (text, own) = (&scalar.text, Reference::split(&scalar.text));
            let Some((last, holder)) = keys.split_last() else { return };
            let key = last.name().unwrap_or_default().to_lowercase();
            let is_origin = origin
                .as_ref()
                .is_some_and(|origin| text.parts().any(|part| part.span.contains(origin)));
            let printed = printed_number(scalar).unwrap_or_else(|| text.to_string());
            let beside = |name: &str| [holder, &[Key::Name(name.into())]].concat();
            let siblings = || {
                find(root, holder)
                    .map_or(&[][..], Node::entries)
                    .iter()
                    .filter_map(|(_, value)| value.as_str())
            };
            if is_name(own.name)
                && (own.tag, own.digest) == (running.tag, running.digest)
                && !version.is_empty()
            {
                found.push((u8::from(!is_origin), Some(self.whole(keys, own.name))));
            } else if running.tag.is_none() && running.digest == Some(text) && key == "digest" {
                // The chart prints the digest in the place of the tag beside it, so proof follows the digest.
                let mut set = self.parts(root, beside("tag"));
                if let Some([(_, tag), _, ..]) =
                    set.as_deref_mut().filter(|_| self.want.digest.is_some())
                {
                    tag.version = None;
                }
                found.push((u8::from(!is_origin), set));
            } else if !text.is_empty() && (*printed == *version || running.tag == Some(&printed)) {
                if is_origin || key.contains("tag") || key.contains("version") {
                    let rank = if is_origin {
                        0
                    } else if siblings().any(is_name) {
                        1
                    } else {
                        3
                    };
                    found.push((rank, self.parts(root, keys.to_vec())));
                }
            } else if let Some((before, after)) =
                running.tag.and_then(|tag| tag.split_once(&**text))
                && !text.is_empty()
                && (key.contains("tag") || key.ends_with("version"))
            {
                // The chart adds the rest, such as a `v` or `-alpine`.
                let bare = self.want.tag.strip_circumfix(before, after);
                let bare = bare.filter(|_| self.want.digest.is_none());
                found.push((3, bare.map(|bare| vec![(keys.to_vec(), self.part(bare, Part::Tag))])));
            } else if text.is_empty() && key == "imagetag" {
                found.push((3, self.parts(root, keys.to_vec())));
            } else if is_name(text) && matches!(key.as_str(), "repository" | "image" | "name") {
                let tag = beside("tag");
                let has_tag =
                    find(root, &tag).and_then(Node::as_str).is_some_and(|tag| !tag.is_empty());
                let is_image = key == "repository"
                    || holder
                        .last()
                        .and_then(Key::name)
                        .is_some_and(|name| name.to_lowercase().ends_with("image"));
                match key.as_str() {
                    _ if has_tag => {}
                    "image" if version.is_empty() && find(root, &tag).is_none() => {
                        found.push((2, Some(self.whole(keys, text))))
                    }
                    _ if is_image || key == "image" => found.push((2, self.parts(root, tag))),
                    _ => {}
                }
            }
        });
        found.sort_by_key(|(rank, _)| *rank);
        // An alias puts one origin under several keys, and a chart may run one image under several.
        let best = found.first().map(|(rank, _)| *rank).filter(|rank| *rank < 3);
        let alike = found.iter().filter(|(rank, _)| Some(*rank) == best);
        let alike: Vec<_> = alike.filter_map(|(_, set)| set.clone()).collect();
        if alike.len() > 1 {
            let at = if best == Some(0) { 1 } else { alike.len().min(MAX_GUESSES - 1) };
            found.insert(at, (0, Some(alike.concat())));
        }
        let path = |path: &Option<Text>| keys(path.as_ref()?).ok();
        let named = match (path(&paths.whole), path(&paths.tag)) {
            (Some(whole), _) => Some(self.whole(&whole, running.name)),
            (None, tag) => tag.and_then(|tag| self.parts(root, tag)),
        };
        named
            .into_iter()
            .chain(found.into_iter().filter_map(|(_, found)| found).take(MAX_GUESSES))
            .collect()
    }

    fn whole(&self, keys: &[Key], name: &str) -> Assignments {
        vec![(keys.to_vec(), self.joined(self.want.name.unwrap_or(name)))]
    }

    /// For a tag that has a value of its own, with the digest and the name beside it.
    fn parts(&self, root: &Node, tag: Vec<Key>) -> Option<Assignments> {
        let holder = tag.split_last()?.1;
        let sibling = |names: &[&str]| {
            names.iter().find_map(|name| {
                let keys = [holder, &[Key::Name((*name).into())]].concat();
                let old = find(root, &keys)?
                    .as_scalar()
                    .map(|_| find(root, &keys).and_then(Node::as_str).unwrap_or_default())?;
                Some((keys, old))
            })
        };
        let mut assignments = Vec::new();
        let is_joined =
            find(root, &tag).and_then(Node::as_str).is_some_and(|old| old.contains('@'));
        let sha = sibling(&["sha"]).filter(|(_, old)| old.len() >= SHA256_LENGTH);
        match (sibling(&["digest"]).or(sha).filter(|_| !is_joined), self.want.digest) {
            (Some((keys, old)), Some(digest)) => {
                assignments.extend(self.tag().map(|new| (tag.clone(), self.part(new, Part::Tag))));
                let hex = digest.strip_prefix("sha256:").filter(|_| old.len() == SHA256_LENGTH);
                let bare = hex.map(|hex| Value::new(hex, None, None));
                assignments.push((keys, bare.unwrap_or_else(|| self.part(digest, Part::Digest))));
            }
            (old, digest) => {
                let new = self.tag()?;
                let version =
                    digest.map_or_else(|| new.to_owned(), |digest| format!("{new}@{digest}"));
                assignments.push((tag.clone(), self.part(&version, Part::Tag)));
                assignments.extend(
                    old.filter(|(_, old)| !old.is_empty())
                        .map(|(keys, _)| (keys, Value::default())),
                );
            }
        }
        if let Some(mut name) = self.want.name {
            if let Some((keys, _)) = sibling(&["registry"]).filter(|(_, old)| !old.is_empty()) {
                let host;
                (host, name) = name.split_once('/')?;
                assignments.push((keys, Value::new(host, None, None)));
            }
            assignments
                .push((sibling(&["repository", "image", "name"])?.0, Value::new(name, None, None)));
        }
        Some(assignments)
    }
}
