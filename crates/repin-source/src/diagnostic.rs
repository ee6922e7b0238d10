use std::fmt;

use crate::Span;

/// A problem in what a user wrote: what is wrong, where, and the way out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic(Box<Details>);

/// Boxed so that a `Result` stays small on the paths that succeed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Details {
    pub message: String,
    pub span: Option<Span>,
    pub help: Option<String>,
    /// Other places that matter, each with a few words: the includes that led here, the overwriter.
    pub related: Vec<(Span, String)>,
}

impl Diagnostic {
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            message: message.to_string(),
            span: None,
            help: None,
            related: Vec::new(),
        }))
    }

    /// Gives it a place unless it has one: the innermost caller knows best.
    pub fn at(mut self, span: impl Into<Option<Span>>) -> Self {
        self.span = self.span.take().or(span.into());
        self
    }

    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    pub fn with_related(mut self, span: impl Into<Option<Span>>, label: impl fmt::Display) -> Self {
        self.related.extend(span.into().map(|span| (span, label.to_string())));
        self
    }
}

impl std::ops::Deref for Diagnostic {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl std::ops::DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Details {
        &mut self.0
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.span {
            Some(span) => write!(f, "{span}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Diagnostic {}

/// The candidate that `word` is most likely a slip for, if any is close.
pub fn nearest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(word.len()) <= allowed)
        .map(|candidate| {
            (strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()), candidate)
        })
        .filter(|(distance, _)| *distance <= allowed)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}
