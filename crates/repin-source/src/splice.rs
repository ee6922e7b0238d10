use std::ops::Range;
use std::sync::Arc;

use crate::{File, ReadError, Span, TreePath};

/// New text for one range of a file. An empty range inserts; at 0 of a missing file it creates the file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Splice {
    pub path: TreePath,
    pub range: Range<usize>,
    pub text: String,
}

impl Splice {
    pub fn replace(span: &Span, text: impl Into<String>) -> Self {
        Self { path: span.path().clone(), range: span.range(), text: text.into() }
    }

    pub fn insert(path: &TreePath, offset: usize, text: impl Into<String>) -> Self {
        Self { path: path.clone(), range: offset..offset, text: text.into() }
    }
}

/// One file before and after its splices.
#[derive(Clone, Debug)]
pub struct Edit {
    /// `None` for a new file.
    pub old: Option<Arc<File>>,
    pub new: Arc<File>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SpliceError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{0} is neither UTF-8 nor UTF-16, so an edit could damage it")]
    NotText(TreePath),
    #[error("{0} belongs to a submodule, and repin changes only this repository")]
    Nested(TreePath),
    #[error("two edits of {0} overlap, or one lies outside it")]
    Misplaced(TreePath),
}

/// Applies one file's splices, which are in order of place. Returns where each one's text now stands.
pub(crate) fn apply<'a>(
    file: &File,
    splices: impl Iterator<Item = &'a Splice>,
) -> Result<(Arc<File>, Vec<Span>), SpliceError> {
    if !file.is_text() {
        return Err(SpliceError::NotText(file.path().clone()));
    }
    let kept = |range: Range<usize>| {
        file.text().get(range).ok_or_else(|| SpliceError::Misplaced(file.path().clone()))
    };
    let (mut text, mut placed, mut done) =
        (String::with_capacity(file.text().len()), Vec::new(), 0);
    for splice in splices {
        text.push_str(kept(done..splice.range.start)?);
        placed.push(text.len()..text.len() + splice.text.len());
        text.push_str(&splice.text);
        done = splice.range.end;
    }
    text.push_str(kept(done..file.text().len())?);
    let new = file.with_text(&text);
    let placed = placed.into_iter().map(|range| new.span(range)).collect();
    Ok((new, placed))
}
