//! The hidden first line of a pull request's body, by which later runs know it. It is stored on users'
//! forges, so its form may only grow.

use std::collections::BTreeSet;
use std::fmt;

use sha2::{Digest, Sha256};

const START: &str = "<!-- repin ";
const END: &str = " -->";

/// Keeps the marker to a small part of the body.
const MAX_TAGS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Marker {
    /// A hash of which runs look after the pull request.
    pub scope: String,
    /// A hash of the text, labels and reviewers. It is empty until all of them are set.
    pub state: String,
    /// A hash of the commit that auto-merge was turned on for, if any.
    pub merge: String,
    /// The tags on offer, each as the hashes of its image and of its version.
    pub tags: BTreeSet<(String, String)>,
}

impl Marker {
    pub fn new(scope: &str, tags: &[(String, String)]) -> Self {
        let tags: BTreeSet<_> =
            tags.iter().map(|(image, version)| (hash(image), hash(version))).collect();
        Self {
            scope: hash(scope),
            tags: tags.into_iter().take(MAX_TAGS).collect(),
            ..Self::default()
        }
    }

    pub fn read(body: &str) -> Option<Self> {
        let (fields, _) = body.split_once(START)?.1.split_once(END)?;
        let field =
            |name| fields.split(' ').find_map(|field| field.strip_prefix(name)).unwrap_or_default();
        let pairs = field("tags=").split(',').filter_map(|pair| pair.split_once(':'));
        Some(Self {
            scope: field("scope=").into(),
            state: field("state=").into(),
            merge: field("merge=").into(),
            tags: pairs.map(|(image, version)| (image.into(), version.into())).collect(),
        })
    }

    /// A whole body.
    pub fn above(&self, text: &str) -> String {
        format!("{self}\n\n{text}")
    }

    /// The tags that it offers for any of these images.
    pub fn tags_of(&self, images: &[String]) -> BTreeSet<(String, String)> {
        let images: BTreeSet<String> = images.iter().map(|image| hash(image)).collect();
        self.tags.iter().filter(|(image, _)| images.contains(image)).cloned().collect()
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tags =
            self.tags.iter().take(MAX_TAGS).map(|(image, version)| format!("{image}:{version}"));
        let tags = tags.collect::<Vec<_>>().join(",");
        write!(
            f,
            "{START}scope={} state={} merge={} tags={tags}{END}",
            self.scope, self.state, self.merge
        )
    }
}

/// Eight hexadecimal digits.
pub(super) fn hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..4])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_marker_is_a_stored_format() {
        let marker = Marker::new("", &[("a".into(), "b".into())]);
        let line = "<!-- repin scope=e3b0c442 state= merge= tags=ca978112:3e23e816 -->";
        assert_eq!(marker.to_string(), line);
        assert_eq!(Marker::read(&format!("A person's note.\r\n{line}\r\nText")), Some(marker));
        assert_eq!(Marker::read("<!-- another tool -->"), None);
    }
}
