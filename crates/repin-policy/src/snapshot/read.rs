//! Reads a snapshot straight into packed lists, with no tree of JSON values between.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use repin_source::{Diagnostic, File};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};

use super::{Details, Image, ImageBuilder, Snapshot};
use crate::ImageName;

const SHAPE: &str = r#"a snapshot looks like {"ghcr.io/acme/app": {"1.0.0": {"digest": "sha256:…", "time": "2026-01-01T00:00:00Z"}, "1.1.0": {}}}; `repin scan` writes one"#;

pub(super) fn read(file: &Arc<File>) -> Result<Snapshot, Diagnostic> {
    let mut json = serde_json::Deserializer::from_str(file.text());
    let read = json.deserialize_map(Images).and_then(|snapshot| json.end().map(|()| snapshot));
    read.map_err(|error| {
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        let line = file.line_range(error.line()).map_or(0, |line| line.start);
        let at = line + error.column().saturating_sub(1);
        Diagnostic::new(format_args!("this is not a snapshot of tags: {message}"))
            .at(file.span(at..at + 1))
            .with_help(SHAPE)
    })
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Images;

impl<'de> Visitor<'de> for Images {
    type Value = Snapshot;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with image names as keys")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Snapshot, A::Error> {
        let mut images = BTreeMap::<ImageName, ImageBuilder>::new();
        while let Some(name) = map.next_key()? {
            map.next_value_seed(images.entry(name).or_default())?;
        }
        let finish = |ImageBuilder { tags, details }| Image { tags: tags.finish(), details };
        Ok(Snapshot {
            images: images.into_iter().map(|(name, image)| (name, finish(image))).collect(),
        })
    }
}

impl<'de> DeserializeSeed<'de> for &mut ImageBuilder {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for &mut ImageBuilder {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with tags as keys")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key(tag)) = map.next_key()? {
            self.tags.push(&tag).map_err(Error::custom)?;
            let details: Details = map.next_value()?;
            if details != Details::default()
                && !self.details.entry(tag.as_ref().into()).or_default().merge(details)
            {
                return Err(Error::custom(format_args!(
                    "tag {tag} of this image is given twice, with different details"
                )));
            }
        }
        Ok(())
    }
}
