//! The tags of one repository, packed so that a million of them stay small.

use std::fmt;
use std::sync::Arc;

use crate::{ImageError, is_tag};

/// A whole list of valid tags, in byte order and each once. Cloning is cheap.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct TagList(Arc<TagListBuilder>);

impl TagList {
    pub fn new<T: AsRef<str>>(tags: impl IntoIterator<Item = T>) -> Result<Self, ImageError> {
        let mut builder = TagListBuilder::new();
        tags.into_iter().try_for_each(|tag| builder.push(tag.as_ref()))?;
        Ok(builder.finish())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.0.iter()
    }

    pub fn contains(&self, tag: &str) -> bool {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.0.get(middle).cmp(tag) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return true,
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        false
    }
}

impl fmt::Debug for TagList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Collects tags in any order, page by page.
#[derive(Default, PartialEq, Eq)]
pub struct TagListBuilder {
    text: String,
    ends: Vec<u32>,
}

impl TagListBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tag, unless it is none.
    pub fn push(&mut self, tag: &str) -> Result<(), ImageError> {
        if !is_tag(tag) {
            return Err(ImageError::Tag(tag.chars().take(200).collect()));
        }
        let end = u32::try_from(self.text.len() + tag.len()).or(Err(ImageError::TooManyTags))?;
        self.text.push_str(tag);
        self.ends.push(end);
        Ok(())
    }

    /// How many tags were pushed, repeats included.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn finish(mut self) -> TagList {
        if !self.iter().is_sorted_by(|a, b| a < b) {
            self = self.sorted();
        }
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
        TagList(Arc::new(self))
    }

    fn sorted(&self) -> Self {
        let mut tags: Vec<&str> = self.iter().collect();
        // Lists tend to come in long ascending runs, which the stable sort makes use of.
        tags.sort();
        tags.dedup();
        let mut text = String::with_capacity(self.text.len());
        let ends = tags.iter().map(|tag| {
            text.push_str(tag);
            text.len() as u32
        });
        Self { ends: ends.collect(), text }
    }

    fn get(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[index] as usize]
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.len()).map(|index| self.get(index))
    }
}
