//! What a marker comment says.

use std::fmt;

use repin_policy::{Digest, ImageName, Reference, is_tag};
use repin_source::{Diagnostic, nearest};
use serde::Serialize;

const KEY: &str = "$imagepolicy";
const SETTER: &str = "#/definitions/io.k8s.cli.setters.";
const FORM: &str = r#"write it as # {"$imagepolicy": "NAMESPACE:NAME"}, with :tag, :name or :digest after NAME for one part"#;

/// Which part of an image a pin holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Image,
    Name,
    Tag,
    Digest,
}

impl Part {
    /// Whether a registry would take `text` as this part of an image.
    pub(crate) fn is_sound(self, text: &str) -> bool {
        let reference = Reference::split(text);
        let is_sound = reference.tag.is_none_or(is_tag)
            && reference.digest.is_none_or(|digest| Digest::parse(digest).is_ok());
        match self {
            Self::Image | Self::Name => is_sound && ImageName::parse(reference.name).is_ok(),
            Self::Tag => is_sound && is_tag(reference.name) && reference.tag.is_none(),
            Self::Digest => Digest::parse(text).is_ok(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    /// `.` is the automation's namespace.
    pub namespace: String,
    pub name: String,
    pub part: Part,
}

impl Marker {
    /// `NAMESPACE:NAME`
    pub fn policy(&self) -> String {
        format!("{}:{}", self.namespace, self.name)
    }

    /// The comment for a pin of the same policy.
    pub fn comment(&self, part: Part) -> String {
        format!(
            "{{\"{KEY}\": {}}}",
            serde_json::Value::from(Self { part, ..self.clone() }.to_string())
        )
    }

    /// Reads a comment's text after its `#`.
    pub(super) fn parse(comment: &str) -> Result<Self, Diagnostic> {
        let bad = |message: String| Diagnostic::new(message).with_help(FORM);
        let fields: serde_json::Map<_, _> = serde_json::from_str(comment)
            .map_err(|_| bad("this marker is not one JSON object".into()))?;
        let setter = || fields.get("$ref")?.as_str()?.strip_prefix(SETTER);
        let value = fields.get(KEY).and_then(|value| value.as_str()).or_else(setter);
        let value =
            value.ok_or_else(|| bad(format!("this marker has no text under the key \"{KEY}\"")))?;

        let (namespace, name, suffix) = match value.split(':').collect::<Vec<_>>()[..] {
            [namespace, name] => (namespace, name, None),
            [namespace, name, suffix] => (namespace, name, Some(suffix)),
            _ => ("", "", None),
        };
        if namespace.is_empty() || name.is_empty() || value.contains(char::is_whitespace) {
            return Err(bad(format!("`{value}` is not NAMESPACE:NAME")));
        }
        let part = match suffix {
            None => Part::Image,
            Some("name") => Part::Name,
            Some("tag") => Part::Tag,
            Some("digest") => Part::Digest,
            Some(other) => {
                let meant = nearest(other, ["tag", "name", "digest"]).unwrap_or("tag");
                return Err(Diagnostic::new(format!(
                    "`:{other}` is none of `:tag`, `:name` and `:digest`"
                ))
                .with_help(format!("change it to `{namespace}:{name}:{meant}`")));
            }
        };
        Ok(Self { namespace: namespace.into(), name: name.into(), part })
    }

    /// Refuses a value that writing this part would destroy.
    pub(super) fn check_value(&self, value: &str, key: &str) -> Result<(), Diagnostic> {
        let reference = Reference::split(value);
        let number = value.trim_start_matches('v');
        let after_number = number.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_version = after_number.len() < number.len()
            && matches!(after_number.bytes().next(), None | Some(b'.' | b'-'));
        let key = key.to_ascii_lowercase();
        let is_tag_key = ["tag", "newtag", "imagetag", "version"].contains(&key.as_str())
            || (key.ends_with("tag") && value.contains(|c: char| c.is_ascii_digit()));
        let is_bare = reference.tag.is_none() && !reference.name.contains('/');

        let (what, part) = match self.part {
            // As in Flux, a variable is simply overwritten.
            _ if value.contains("${") => return Ok(()),
            Part::Image if is_bare && (is_version || is_tag_key) => ("a bare version", Part::Tag),
            Part::Tag if !is_bare => ("a whole image", Part::Image),
            Part::Name if reference.tag.is_some() || reference.digest.is_some() => {
                ("a whole image", Part::Image)
            }
            Part::Digest if reference.digest.is_some() && !reference.name.is_empty() => {
                ("a whole image", Part::Image)
            }
            _ => return Ok(()),
        };
        let written = match self.part {
            Part::Image => "NAME:TAG",
            Part::Name => "only the name",
            Part::Tag => "only the tag",
            Part::Digest => "only the digest",
        };
        let mut meant = Self { part, ..self.clone() };
        // In `app:tag` it is the namespace that is missing.
        if self.part == Part::Image && self.name == "tag" {
            meant.name = std::mem::replace(&mut meant.namespace, "NAMESPACE".into());
        }
        Err(Diagnostic::new(format!(
            "`{value}` is {what}, and this marker would put {written} in its place"
        ))
        .with_help(format!("change it to `{meant}`")))
    }
}

/// As it stands in the comment: `apps:app:tag`.
impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.namespace, self.name)?;
        if self.part == Part::Image {
            Ok(())
        } else {
            f.write_str(":").and_then(|()| self.part.serialize(f))
        }
    }
}

/// A quick test for text that may hold a marker, misspelt ones included.
pub(super) fn may_hold_marker(text: &str) -> bool {
    ["$imagep", "$imageP", "$ImageP", "$IMAGEP", "{\"$imag", "\"imagepolicy\"", SETTER]
        .iter()
        .any(|needle| text.contains(needle))
}

/// The text of a comment after its `#`, if it is meant as a marker. Alone on a line, only a comment that
/// starts like one is: anything else is prose, or a line that is commented out. After a value, so is one with a brace.
pub(super) fn meant_as_marker(comment: &str, is_alone: bool) -> Option<&str> {
    let text = comment.trim_start_matches(['#', '/', ';']).trim();
    let opening = text.trim_start_matches(['{', '"', '\'', '$', ' ']).to_ascii_lowercase();
    let starts_like_one = text.starts_with(['{', '"', '\'', '$'])
        && (opening.starts_with("imagep") || text.ends_with('}'));
    (may_hold_marker(text) && (starts_like_one || (!is_alone && text.contains(['{', '}']))))
        .then_some(text)
}
