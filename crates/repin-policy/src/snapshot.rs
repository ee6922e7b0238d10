//! Registries' answers in a JSON file: what `repin scan` writes and `--tags` reads.

mod read;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use repin_source::{Diagnostic, File};
use serde::{Deserialize, Serialize};

use crate::facts::Known;
use crate::{
    Answer, Digest, Fact, Facts, ImageName, Need, Platform, ScanError, ScanErrorKind, TagList,
    TagListBuilder, Time, TimeKind,
};

/// Facts that were gathered beforehand. They answer for every access alike.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    images: BTreeMap<ImageName, Image>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Image {
    tags: TagList,
    /// Only for the tags that have any.
    details: BTreeMap<Box<str>, Details>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an object such as {} or {\"digest\": \"…\"}")]
struct Details {
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
    /// Whether `time` is the registry's push time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pushed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    platforms: Option<Vec<Platform>>,
    /// For each key that was tried, by [`key_name`], whether it signed `digest`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    verified: BTreeMap<String, bool>,
}

impl Details {
    /// Takes what only `other` knows. False where the two disagree.
    fn merge(&mut self, other: Self) -> bool {
        fn agree<T: PartialEq>(mine: &mut Option<T>, theirs: Option<T>) -> bool {
            theirs.is_none_or(|theirs| match mine {
                Some(mine) => *mine == theirs,
                None => mine.replace(theirs).is_none(),
            })
        }
        self.pushed |= other.pushed;
        agree(&mut self.digest, other.digest)
            && agree(&mut self.time, other.time)
            && agree(&mut self.platforms, other.platforms)
            && (other.verified.into_iter())
                .all(|(key, signed)| *self.verified.entry(key).or_insert(signed) == signed)
    }
}

/// A PEM key on one line, so that line ends and wrapping do not make it another key.
fn key_name(pem: &str) -> String {
    pem.lines().filter(|line| !line.contains("-----")).flat_map(str::split_whitespace).collect()
}

impl Snapshot {
    pub fn parse(file: &Arc<File>) -> Result<Self, Diagnostic> {
        read::read(file)
    }

    /// What the snapshot lacks is a failed scan that says so.
    pub fn answer(&self, need: &Need) -> Fact {
        self.look_up(need).unwrap_or_else(|error| need.clone().failed(error))
    }

    fn look_up(&self, need: &Need) -> Answer<Fact> {
        let subject = need.subject().clone();
        let name = &need.subject().image;
        let lacks = |kind, what: String| {
            ScanError::new(kind, format_args!("the snapshot has no {what}"))
                .with_help("add it to the file; `repin scan` writes all that the policies need")
        };
        let image = (self.images.get(name))
            .ok_or_else(|| lacks(ScanErrorKind::NotFound, format!("image {name}")))?;
        let details = |tag: &str| match image.details.get(tag) {
            None if !image.tags.contains(tag) => {
                Err(lacks(ScanErrorKind::NotFound, format!("tag {name}:{tag}")))
            }
            details => Ok(details.cloned().unwrap_or_default()),
        };
        let lacks = |what| lacks(ScanErrorKind::Other, what);
        Ok(match need {
            Need::Tags(_) => Fact::Tags(subject, Ok(image.tags.clone())),
            Need::Digest(_, tag) => {
                let digest = details(tag)?.digest;
                let digest = digest.ok_or_else(|| lacks(format!("digest for {name}:{tag}")));
                Fact::Digest(subject, tag.clone(), digest)
            }
            Need::Time(_, tag) => {
                let Details { time, pushed, .. } = details(tag)?;
                let kind = if pushed { TimeKind::Pushed } else { TimeKind::Built };
                Fact::Time(subject, tag.clone(), Ok(time.map(|at| Time { at, kind })))
            }
            Need::Platforms(_, tag) => {
                let platforms = details(tag)?.platforms;
                let platforms =
                    platforms.ok_or_else(|| lacks(format!("platforms for {name}:{tag}")));
                Fact::Platforms(subject, tag.clone(), platforms)
            }
            Need::Signature(_, digest, key) => {
                let wanted = key_name(key);
                let signed = (image.details.values())
                    .filter(|details| details.digest.as_ref() == Some(digest))
                    .find_map(|details| details.verified.get(&wanted).copied())
                    .ok_or_else(|| lacks(format!("check of {name}@{digest} against this key")));
                Fact::Signature(subject, digest.clone(), key.clone(), signed)
            }
        })
    }

    /// Writes JSON with one tag on each line, in byte order, so that two snapshots diff well.
    pub fn write(&self, out: impl io::Write) -> io::Result<()> {
        use io::Write;
        let mut out = io::BufWriter::new(out);
        let comma = |index| if index == 0 { "" } else { "," };
        // Valid names and tags hold nothing that JSON escapes.
        write!(out, "{{")?;
        for (index, (name, image)) in self.images.iter().enumerate() {
            write!(out, "{}\n  \"{name}\": {{", comma(index))?;
            for (index, tag) in image.tags.iter().enumerate() {
                write!(out, "{}\n    \"{tag}\": ", comma(index))?;
                let details = image.details.get(tag);
                serde_json::to_writer(&mut out, details.unwrap_or(&Details::default()))?;
            }
            write!(out, "\n  }}")?;
        }
        writeln!(out, "\n}}")?;
        out.flush()
    }
}

/// Failed answers are left out, and so is an image that could not be listed.
impl From<&Facts> for Snapshot {
    fn from(facts: &Facts) -> Self {
        let mut by_name = BTreeMap::<&ImageName, Vec<&Known>>::new();
        for (subject, known) in facts.0.iter().collect::<BTreeMap<_, _>>() {
            by_name.entry(&subject.image).or_default().push(known);
        }
        let images =
            by_name.into_iter().filter_map(|(name, all)| Some((name.clone(), image(&all)?)));
        Self { images: images.collect() }
    }
}

/// One image from what each access learnt of it.
fn image(all: &[&Known]) -> Option<Image> {
    let mut details = BTreeMap::<Box<str>, Details>::new();
    for known in all {
        for (tag, digest) in answered(&known.digests) {
            let details = details.entry(tag.into()).or_default();
            details.digest = Some(digest.clone());
            let checks = known.signatures.get(digest).into_iter().flat_map(answered);
            details.verified.extend(checks.map(|(key, signed)| (key_name(key), *signed)));
        }
        for (tag, time) in answered(&known.times) {
            if let Some(time) = time {
                let details = details.entry(tag.into()).or_default();
                (details.time, details.pushed) = (Some(time.at), time.kind == TimeKind::Pushed);
            }
        }
        for (tag, platforms) in answered(&known.platforms) {
            details.entry(tag.into()).or_default().platforms = Some(platforms.clone());
        }
    }
    let listings = || all.iter().filter_map(|known| known.tags.as_ref());
    let tags = match listings().flatten().next() {
        Some(tags) => tags.clone(),
        // A part of the list must not pass for the whole, where a policy wanted the whole.
        None if listings().next().is_some() || details.is_empty() => return None,
        None => TagList::new(details.keys()).ok()?,
    };
    details.retain(|tag, _| tags.contains(tag));
    Some(Image { tags, details })
}

fn answered<T>(
    answers: &rustc_hash::FxHashMap<Arc<str>, Answer<T>>,
) -> impl Iterator<Item = (&str, &T)> {
    answers.iter().filter_map(|(key, answer)| Some((&**key, answer.as_ref().ok()?)))
}

/// An image that is still being read, perhaps under several spellings of its name.
#[derive(Default)]
struct ImageBuilder {
    tags: TagListBuilder,
    details: BTreeMap<Box<str>, Details>,
}
