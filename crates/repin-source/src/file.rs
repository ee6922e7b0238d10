use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::{TreeName, TreePath};

/// One file's content at one moment. Offsets count in [`File::text`], which has no byte order mark.
pub struct File {
    tree: TreeName,
    path: TreePath,
    text: String,
    /// The stored bytes, where they are not simply the text.
    bytes: Option<Vec<u8>>,
    is_text: bool,
    line_starts: OnceLock<Vec<usize>>,
}

impl File {
    pub fn new(tree: TreeName, path: TreePath, bytes: Vec<u8>) -> Arc<Self> {
        let (text, _, malformed) = UTF_8.decode(&bytes);
        let text = text.into_owned();
        let bytes = (text.as_bytes() != bytes).then_some(bytes);
        Arc::new(Self {
            tree,
            path,
            text,
            bytes,
            is_text: !malformed,
            line_starts: OnceLock::new(),
        })
    }

    /// Content that no tree holds, such as Helm's output or a live object. `name` is for messages.
    pub fn detached(name: &str, bytes: impl Into<Vec<u8>>) -> Arc<Self> {
        Self::new(TreeName::other(name), TreePath::root(), bytes.into())
    }

    /// The same file with other text, in the same encoding and with the same byte order mark.
    pub(crate) fn with_text(&self, text: &str) -> Arc<Self> {
        let (encoding, mark) = Encoding::for_bom(self.bytes()).unwrap_or((UTF_8, 0));
        let mut bytes = self.bytes()[..mark].to_vec();
        if encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend(text.as_bytes());
        }
        Self::new(self.tree.clone(), self.path.clone(), bytes)
    }

    pub fn tree(&self) -> &TreeName {
        &self.tree
    }

    pub fn path(&self) -> &TreePath {
        &self.path
    }

    /// The decoded content. Where [`File::is_text`] is false it holds replacement characters.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.as_deref().unwrap_or(self.text.as_bytes())
    }

    /// Whether the bytes are well-formed UTF-8, or UTF-16 with a byte order mark.
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// The line end that the file uses, going by its first line.
    pub fn line_end(&self) -> &'static str {
        let first = self.text.split_inclusive('\n').next().unwrap_or_default();
        if first.ends_with("\r\n") { "\r\n" } else { "\n" }
    }

    /// The line of an offset, counted from 1.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts().partition_point(|&start| start <= offset)
    }

    /// The offsets of a line, counted from 1, without its line end.
    pub fn line_range(&self, line: usize) -> Option<Range<usize>> {
        let start = *self.line_starts().get(line.checked_sub(1)?)?;
        let length = self.text[start..].lines().next().map_or(0, str::len);
        Some(start..start + length)
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let breaks = memchr::memchr_iter(b'\n', self.text.as_bytes());
            std::iter::once(0).chain(breaks.map(|at| at + 1)).collect()
        })
    }

    /// A range of this file, cut back to the text and to whole characters.
    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        let start = self.text.floor_char_boundary(range.start);
        let end = self.text.floor_char_boundary(range.end).max(start);
        // No store hands out a file of 4 GiB, so offsets fit.
        Span { file: Arc::clone(self), start: start as u32, end: end as u32 }
    }
}

/// The name that users see: the path, after its tree's name where that is not this repository.
impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tree.qualify(&self.path))
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A byte range of a file. Two spans are equal when they name the same place.
#[derive(Clone)]
pub struct Span {
    file: Arc<File>,
    start: u32,
    end: u32,
}

impl Span {
    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    pub fn path(&self) -> &TreePath {
        &self.file.path
    }

    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.file.text[self.range()]
    }

    /// The first line, counted from 1.
    pub fn line(&self) -> usize {
        self.file.line_of(self.start as usize)
    }

    /// The first column in characters, counted from 1.
    pub fn column(&self) -> usize {
        self.line_before().chars().count() + 1
    }

    /// What stands on the first line before the span.
    pub fn line_before(&self) -> &str {
        let before = &self.file.text[..self.start as usize];
        before.rsplit_once('\n').map_or(before, |(_, line)| line)
    }

    /// Whether the file belongs to the repository that repin may write.
    pub fn is_here(&self) -> bool {
        self.file.tree.is_here()
    }

    /// Whether both lie in one file and share a byte, or one is empty and lies within the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        let either_is_empty = self.start == self.end || other.start == other.end;
        (start < end || (start == end && either_is_empty)) && self.same_file(other)
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end && self.same_file(other)
    }

    pub fn same_file(&self, other: &Self) -> bool {
        self.file.path == other.file.path && self.file.tree == other.file.tree
    }

    /// A part of this span, by offsets within it.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let within =
            |offset: usize| (self.start as usize).saturating_add(offset).min(self.end as usize);
        self.file.span(within(range.start)..within(range.end))
    }

    fn key(&self) -> (&TreeName, &TreePath, u32, u32) {
        (&self.file.tree, &self.file.path, self.start, self.end)
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Span {}

impl PartialOrd for Span {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Span {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.key().cmp(&other.key())
    }
}

impl Hash for Span {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// `FILE:LINE`
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line())
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}:{}", self.column())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_text_keeps_the_encoding_and_its_mark() {
        let cases: [(&[u8], &[u8]); 4] = [
            (b"a", b"\xc3\xa9"),
            (b"\xef\xbb\xbfa", b"\xef\xbb\xbf\xc3\xa9"),
            (b"\xff\xfea\0", b"\xff\xfe\xe9\0"),
            (b"\xfe\xff\0a", b"\xfe\xff\0\xe9"),
        ];
        for (old, new) in cases {
            let file = File::detached("f", old);
            assert_eq!(file.text(), "a");
            assert_eq!(file.with_text("é").bytes(), new);
        }
    }

    #[test]
    fn lines_and_columns_count_from_one() {
        let file = File::detached("f", "a\r\néb\r\n");
        let span = file.span(5..6);
        assert_eq!((span.as_str(), span.line(), span.column()), ("b", 2, 2));
        assert_eq!(file.line_range(2), Some(3..6));
        assert_eq!(file.line_end(), "\r\n");
    }
}
