use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::{File, Span};

/// A string that knows where each of its parts came from, and what it replaced.
///
/// This is repin's source map. Slicing and joining keep origins, so whatever is parsed out of a
/// `Text` (YAML in a literal block, a substituted manifest) points at the real file again.
/// Cloning is cheap, and texts compare by their characters alone.
#[derive(Clone)]
pub struct Text(Repr);

#[derive(Clone)]
enum Repr {
    /// Nearly every value stands in its file as it is, and needs no allocation.
    Verbatim(Span),
    Built(Arc<Built>),
}

struct Built {
    value: String,
    /// In order and without overlap. Characters that no file holds have no part.
    parts: Vec<Part>,
    step: Option<Step>,
}

/// The origin of a range of a [`Text`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub range: Range<usize>,
    pub span: Span,
    /// False where the characters were computed from the span's (encoded, trimmed, upper-cased).
    pub verbatim: bool,
}

/// The last write to a value: a link in the chain that `repin explain` shows.
#[derive(Clone, Debug)]
pub struct Step {
    pub writer: Writer,
    /// The entry that asked for the write.
    pub at: Option<Span>,
    /// What stood there before.
    pub replaced: Option<Text>,
    /// The written text's own story, where it had one before it was copied here.
    pub copied: Option<Text>,
}

/// What writes values in a render.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Writer {
    Images,
    Patch,
    Generator,
    Replacement,
    Var,
    /// Any other Kustomize transformer.
    Transformer,
    Substitution,
    Values,
    Template,
}

impl fmt::Display for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Images => "an image override",
            Self::Patch => "a patch",
            Self::Generator => "a generator",
            Self::Replacement => "a replacement",
            Self::Var => "a var",
            Self::Transformer => "a transformer",
            Self::Substitution => "variable substitution",
            Self::Values => "Helm values",
            Self::Template => "a template",
        })
    }
}

impl Text {
    /// A whole file.
    pub fn of(file: &Arc<File>) -> Self {
        file.span(0..file.text().len()).into()
    }

    /// `value`, which was computed from `from` and so points at all of its origins.
    pub fn derived(value: impl Into<String>, from: &Self) -> Self {
        let value = value.into();
        if value == from.as_str() {
            return from.clone();
        }
        // The first origin covers the text. The others are kept as empty parts at its end.
        let length = value.len();
        let parts = from.parts().enumerate().map(|(index, part)| Part {
            range: if index == 0 { 0..length } else { length..length },
            span: part.span,
            verbatim: false,
        });
        Self::built(Built { parts: parts.collect(), value, step: None })
    }

    fn built(built: Built) -> Self {
        Self(Repr::Built(Arc::new(built)))
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Repr::Verbatim(span) => span.as_str(),
            Repr::Built(built) => &built.value,
        }
    }

    /// Each range that has an origin, in order.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = Part> + '_ {
        let (whole, parts) = match &self.0 {
            Repr::Verbatim(span) => (
                Some(Part { range: 0..span.range().len(), span: span.clone(), verbatim: true }),
                &[][..],
            ),
            Repr::Built(built) => (None, &built.parts[..]),
        };
        whole.into_iter().chain(parts.iter().cloned())
    }

    /// The origins alone, which is cheaper than [`Text::parts`].
    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        let (whole, parts) = match &self.0 {
            Repr::Verbatim(span) => (Some(span), &[][..]),
            Repr::Built(built) => (None, &built.parts[..]),
        };
        whole.into_iter().chain(parts.iter().map(|part| &part.span))
    }

    /// The one place that holds exactly these characters, if there is one. Only such text can be edited.
    pub fn exact_span(&self) -> Option<Span> {
        let mut parts = self.parts();
        let part = parts.next()?;
        (part.verbatim && part.range.len() == self.len() && parts.next().is_none())
            .then_some(part.span)
    }

    /// A place to show for this text: from its first origin to its last, if they follow in one file.
    pub fn span(&self) -> Option<Span> {
        let mut parts = self.parts();
        let first = parts.next()?.span;
        match parts.next_back() {
            Some(Part { span: last, .. }) if last.same_file(&first) && first < last => {
                Some(first.file().span(first.range().start..last.range().end))
            }
            _ => Some(first),
        }
    }

    /// A range of this text with its origins and no history. A range that does not fit is cut back.
    pub fn slice(&self, range: Range<usize>) -> Self {
        match &self.0 {
            Repr::Verbatim(span) => span.slice(range).into(),
            Repr::Built(_) => {
                let mut builder = TextBuilder::new();
                builder.push_range(self, range);
                builder.finish()
            }
        }
    }

    /// The same as [`Text::slice`], for a `&str` borrowed from this text by `split`, `trim` and the like.
    pub fn sub(&self, borrowed: &str) -> Self {
        self.substr_range(borrowed).map_or_else(|| borrowed.into(), |at| self.slice(at.into()))
    }

    /// This text as `writer` put it in the place of `replaced`, on the orders of the entry `at`.
    pub fn written(&self, writer: Writer, at: Option<Span>, replaced: Option<&Self>) -> Self {
        let copied = self.step().map(|_| self.clone());
        let step = Step { writer, at, replaced: replaced.cloned(), copied };
        Self::built(Built {
            value: self.as_str().to_owned(),
            parts: self.parts().collect(),
            step: Some(step),
        })
    }

    /// The write that produced this text; `None` where it stands as it was read.
    pub fn step(&self) -> Option<&Step> {
        match &self.0 {
            Repr::Verbatim(_) => None,
            Repr::Built(built) => built.step.as_ref(),
        }
    }

    /// This text, then each one that stood in its place before, newest first.
    pub fn history(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |text| text.step()?.replaced.as_ref())
    }
}

/// Unlinks the chain in a loop: thousands of patches on one value would overflow the stack.
impl Drop for Built {
    fn drop(&mut self) {
        let mut step = self.step.take();
        while let Some(Step { replaced: Some(Text(Repr::Built(older))), .. }) = step {
            step = Arc::into_inner(older).and_then(|mut older| older.step.take());
        }
    }
}

/// Joins pieces into a [`Text`], each with its own origin.
#[derive(Default)]
pub struct TextBuilder {
    value: String,
    parts: Vec<Part>,
}

impl TextBuilder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn as_str(&self) -> &str {
        &self.value
    }

    /// Appends characters that no file holds.
    pub fn push_str(&mut self, text: &str) -> &mut Self {
        self.value.push_str(text);
        self
    }

    pub fn push(&mut self, text: &Text) -> &mut Self {
        self.push_range(text, 0..text.len())
    }

    pub fn push_range(&mut self, text: &Text, range: Range<usize>) -> &mut Self {
        let start = text.floor_char_boundary(range.start);
        let end = text.floor_char_boundary(range.end).max(start);
        let base = self.value.len();
        self.value.push_str(&text[start..end]);
        match &text.0 {
            Repr::Verbatim(span) => self.add(base..self.value.len(), span.slice(start..end), true),
            Repr::Built(built) => {
                let first = built.parts.partition_point(|part| part.range.end < start);
                for part in built.parts[first..].iter().take_while(|part| part.range.start <= end) {
                    let (from, to) = (part.range.start.max(start), part.range.end.min(end));
                    if from == to && !part.range.is_empty() && start < end {
                        continue;
                    }
                    let within = from - part.range.start..to - part.range.start;
                    let span =
                        if part.verbatim { part.span.slice(within) } else { part.span.clone() };
                    self.add(base + from - start..base + to - start, span, part.verbatim);
                }
            }
        }
        self
    }

    fn add(&mut self, range: Range<usize>, span: Span, verbatim: bool) {
        if let Some(last) = self.parts.last_mut()
            && verbatim
            && last.verbatim
            && last.range.end == range.start
            && last.span.range().end == span.range().start
            && Arc::ptr_eq(last.span.file(), span.file())
        {
            last.range.end = range.end;
            last.span = span.file().span(last.span.range().start..span.range().end);
        } else {
            self.parts.push(Part { range, span, verbatim });
        }
    }

    pub fn finish(self) -> Text {
        match &self.parts[..] {
            [only] if only.verbatim && only.range.len() == self.value.len() => {
                only.span.clone().into()
            }
            _ => Text::built(Built { value: self.value, parts: self.parts, step: None }),
        }
    }
}

impl From<Span> for Text {
    fn from(span: Span) -> Self {
        Self(Repr::Verbatim(span))
    }
}

/// Text with no origin.
impl From<String> for Text {
    fn from(value: String) -> Self {
        Self::built(Built { value, parts: Vec::new(), step: None })
    }
}

/// Text with no origin.
impl From<&str> for Text {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}

impl Default for Text {
    fn default() -> Self {
        String::new().into()
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Text {}

impl PartialEq<str> for Text {
    /// Each look-up of a key comes here, and most differ in length, which is known without the file.
    #[inline]
    fn eq(&self, other: &str) -> bool {
        match &self.0 {
            Repr::Verbatim(span) => span.range().len() == other.len() && span.as_str() == other,
            Repr::Built(built) => built.value == other,
        }
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self == *other
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl std::borrow::Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, text: &str) -> Text {
        Text::of(&File::detached(name, text))
    }

    fn origins(text: &Text) -> Vec<String> {
        text.parts().map(|part| format!("{}={:?}", &text[part.range], part.span)).collect()
    }

    #[test]
    fn maps_compose_through_joins_and_slices() {
        let (base, overlay) = (file("base", "image: app:1"), file("overlay", "newTag: 2.0"));
        let mut image = TextBuilder::new();
        image.push_range(&base, 7..10).push_str(":").push_range(&overlay, 8..11);
        let image = image.finish();
        assert_eq!(origins(&image), ["app=base:1:8", "2.0=overlay:1:9"]);
        assert_eq!(origins(&image.slice(1..5)), ["pp=base:1:9", "2=overlay:1:9"]);
        assert_eq!(
            image.sub(image.rsplit(':').next().unwrap()).exact_span(),
            overlay.slice(8..11).span()
        );
        assert_eq!(image.exact_span(), None);
    }

    #[test]
    fn derived_text_points_at_its_input_and_cannot_be_edited() {
        let upper = Text::derived("APP", &file("f", "app"));
        assert_eq!(upper.slice(1..2).span().unwrap().as_str(), "app");
        assert_eq!(upper.exact_span(), None);
    }

    #[test]
    fn a_long_history_is_kept_and_dropped() {
        let mut text = file("f", "first");
        for _ in 0..200_000 {
            text = Text::from("later").written(Writer::Patch, None, Some(&text));
        }
        assert_eq!(text.history().last().unwrap(), "first");
    }
}
