//! A deployed image, the update that it should get, and the bytes that hold it now.

use crate::markers::Part;
use crate::{Change, Pin, Update};
use repin_fleet::{Image, Want, WriteBack};
use repin_policy::{Choice, ImageName, Reference};
use repin_source::{Span, Text};
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// An image of one deployment.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub deployment: usize,
    pub image: Image,
    /// False for an `images` entry of a deployment that cannot be rendered whole.
    pub is_rendered: bool,
    pub write_back: WriteBack,
    /// The deployments that may move with it.
    pub peers: Arc<FxHashSet<usize>>,
    /// Another repository to run, for a promotion.
    pub rename: Option<String>,
    /// Whether the user named this image, and did not just catch it with a glob.
    pub is_named: bool,
}

/// A target, and the update that it should get.
#[derive(Clone, Debug)]
pub(crate) struct Wish {
    pub update: Arc<Update>,
    pub target: Target,
}

impl Target {
    pub(crate) fn reference(&self) -> Reference<'_> {
        Reference::split(&self.image.reference)
    }

    pub(crate) fn has(&self, choice: &Choice) -> bool {
        self.rename.is_none() && self.shows(self.reference(), choice.of(self.reference().name))
    }

    /// Whether both have one version. Many charts print a digest in the place of its tag.
    fn shows(&self, now: Reference, wanted: Reference) -> bool {
        let hides_tag = self.image.release.is_some() && now.tag.is_none() && now.digest.is_some();
        now.digest == wanted.digest && (now.tag == wanted.tag || hides_tag)
    }

    /// Whether the pin's policy still has tags for it, under its new name if it gets one.
    pub(super) fn stays_with(&self, pin: &Pin) -> bool {
        let image = pin.policy.as_ref().map(|named| &named.policy.subject.image);
        self.rename.as_ref().is_none_or(|name| ImageName::parse(name).ok().as_ref() == image)
    }

    /// The tag with its origins, or else the digest, or else the name.
    pub(crate) fn telling(&self) -> Text {
        let reference = self.reference();
        self.image.reference.sub(reference.tag.or(reference.digest).unwrap_or(reference.name))
    }
}

impl Wish {
    fn wanted(&self) -> Reference<'_> {
        self.update.to.of(self.target.rename.as_deref().unwrap_or(self.target.reference().name))
    }

    pub(crate) fn is_met_by(&self, image: &str) -> bool {
        let (now, wanted) = (Reference::split(image), self.wanted());
        self.target.shows(now, wanted)
            && ImageName::parse(now.name).ok() == ImageName::parse(wanted.name).ok()
    }

    pub(super) fn want<'a>(&'a self, marker: Option<&'a str>, way: usize) -> Want<'a> {
        let (Target { deployment, image, rename, write_back, .. }, to) =
            (&self.target, &self.update.to);
        let digest = to.digest.as_ref().map(|digest| digest.as_str());
        Want {
            deployment: *deployment,
            image,
            name: rename.as_deref(),
            tag: &to.tag,
            digest,
            marker,
            target: write_back,
            way,
        }
    }

    /// The changes to the bytes that the deployed value comes from, if they are all in this repository.
    pub(super) fn at_origin(&self) -> Option<Vec<Change>> {
        let (whole, now, to) =
            (&self.target.image.reference, self.target.reference(), self.wanted());
        let version = Reference { name: to.tag.unwrap_or_default(), tag: None, ..to }.to_string();
        let old_version = whole.get(now.name.len() + 1..)?;
        let is_one_value = whole.sub(old_version).exact_span().is_some();
        let mut parts = match (now.tag.zip(to.tag), now.digest.zip(to.digest)) {
            (Some((old, new)), _) if now.digest.is_none() || (old != new && is_one_value) => {
                vec![(Part::Tag, old_version, version.as_str())]
            }
            (Some(tags), Some(digests)) => {
                vec![(Part::Tag, tags.0, tags.1), (Part::Digest, digests.0, digests.1)]
            }
            (None, Some((old, new))) if now.tag == to.tag => vec![(Part::Digest, old, new)],
            // Where no place holds a tag, an override comes first.
            _ => return now.tag.and(self.as_whole()),
        };
        parts.extend(self.target.rename.as_deref().map(|name| (Part::Name, now.name, name)));
        let differing = parts.into_iter().filter(|(_, old, new)| old != new);
        differing
            .map(|(part, old, new)| {
                rewrite(&whole.sub(old), new)
                    .map(|(span, new)| Change::new(&self.update, &span, part, new))
            })
            .collect()
    }

    /// The change to a value that holds the whole image, for one that gains or loses its tag.
    pub(super) fn as_whole(&self) -> Option<Vec<Change>> {
        let span = self.target.image.reference.exact_span().filter(Span::is_here)?;
        let differs = self.target.reference().tag.is_some() != self.wanted().tag.is_some();
        differs
            .then(|| vec![Change::new(&self.update, &span, Part::Image, self.wanted().to_string())])
    }
}

/// The one part of `old` whose replacement turns all of it into `new`, as `1.2` in `v${version}-alpine`.
fn rewrite(old: &Text, new: &str) -> Option<(Span, String)> {
    let editable = old.parts().filter(|part| part.verbatim && part.span.is_here());
    let fitting = editable.filter_map(|part| {
        Some((part.span, new.strip_circumfix(&old[..part.range.start], &old[part.range.end..])?))
    });
    fitting
        .max_by_key(|(span, _)| span.as_str().contains(|c: char| c.is_ascii_digit()))
        .map(|(span, new)| (span, new.to_owned()))
}
