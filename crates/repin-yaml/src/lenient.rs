//! What Kustomize and Flux pass over and the parser refuses. The parser is given the text without it.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;

/// A text with some ranges left out.
pub(crate) struct Abridged<'a> {
    whole: &'a str,
    /// In order, each with the number of bytes left out up to its end.
    left_out: Vec<(Range<usize>, usize)>,
}

impl<'a> Abridged<'a> {
    /// Those programs cut a file at each `---` before they parse it. So a comment may touch the dashes,
    /// and each part may have a byte order mark, as when files were joined.
    pub(crate) fn new(whole: &'a str) -> Self {
        let mut ranges = Vec::new();
        for start in memmem::find_iter(whole.as_bytes(), "\n---").map(|at| at + 4) {
            let Some((rest, next)) = whole[start..].split_once('\n') else { break };
            let end = start + rest.len();
            if rest.starts_with('#') {
                ranges.push(start..end);
            }
            if next.starts_with('\u{feff}') {
                ranges.push(end + 1..end + 4);
            }
        }
        Self::without(whole, ranges)
    }

    fn without(whole: &'a str, mut ranges: Vec<Range<usize>>) -> Self {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| next.start < kept.end);
        let left_out = ranges.into_iter().scan(0, |sum, range| {
            *sum += range.len();
            Some((range, *sum))
        });
        Self { whole, left_out: left_out.collect() }
    }

    /// The same without what made the parser fail, if go-yaml would have gone on.
    pub(crate) fn past(&self, error: &libyaml_safer::Error) -> Option<Self> {
        let at = self.offset(error.problem_mark()?.index);
        let more = match (error.problem(), self.whole.get(at..)?.as_bytes()) {
            ("found unknown escape character", [b'\\', b'\'', ..]) => {
                escaped_apostrophes(self.whole, at)
            }
            ("found character that cannot start any token", [b'\t', ..]) => {
                indents_among_comments(self.whole, at)
            }
            _ => return None,
        };
        let known = self.left_out.iter().map(|(range, _)| range.clone());
        let helps = more.iter().any(|range| range.contains(&at));
        helps.then(|| Self::without(self.whole, known.chain(more).collect()))
    }

    pub(crate) fn bytes(&self) -> Cow<'a, [u8]> {
        if self.left_out.is_empty() {
            return self.whole.as_bytes().into();
        }
        let (mut kept, mut from) = (String::new(), 0);
        for (range, _) in &self.left_out {
            kept.push_str(&self.whole[from..range.start]);
            from = range.end;
        }
        (kept + &self.whole[from..]).into_bytes().into()
    }

    /// Where one of the parser's offsets lies in the whole text.
    pub(crate) fn offset(&self, index: u64) -> usize {
        let index = index as usize;
        let before = self.left_out.partition_point(|(range, sum)| range.end - sum <= index);
        index + before.checked_sub(1).map_or(0, |last| self.left_out[last].1)
    }
}

/// The backslash of each `\'`, from the one at `from` to the end of their string.
fn escaped_apostrophes(text: &str, from: usize) -> Vec<Range<usize>> {
    let mut bytes = text.bytes().enumerate().skip(from);
    let mut found = Vec::new();
    while let Some((at, byte)) = bytes.next().filter(|(_, byte)| *byte != b'"') {
        if byte == b'\\' && bytes.next().is_some_and(|(_, next)| next == b'\'') {
            found.push(at..at + 1);
        }
    }
    found
}

/// Between two comments, go-yaml lets tabs indent. Gives each indent from the line of `at` to the last comment.
fn indents_among_comments(text: &str, at: usize) -> Vec<Range<usize>> {
    let is_comment = |line: &str| line.trim_ascii_start().starts_with('#');
    let mut start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    if !text[..start].trim_ascii_end().lines().next_back().is_some_and(is_comment) {
        return Vec::new();
    }
    let (mut indents, mut enclosed) = (Vec::new(), 0);
    let lines = text[start..].split_inclusive('\n');
    for line in lines.take_while(|line| is_comment(line) || line.trim_ascii().is_empty()) {
        indents.push(start..start + line.len() - line.trim_start_matches([' ', '\t']).len());
        enclosed = if is_comment(line) { indents.len() } else { enclosed };
        start += line.len();
    }
    indents.truncate(enclosed);
    indents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_that_leaving_out_does_not_mend_is_not_tried_again() {
        let past = |text: &Abridged<'static>| {
            let mut parser = libyaml_safer::Parser::new();
            parser.set_input(std::io::Cursor::new(text.bytes()));
            text.past(&parser.find_map(Result::err)?)
        };
        let first = Abridged::new("#a\n\t\r\t#b\n");
        assert_eq!(std::iter::successors(Some(first), past).take(9).count(), 2);
    }
}
