//! Finds the comments beside a node in its file, since nodes hold none.

use repin_source::Span;

/// The comment that follows on the same line, past a closing quote and a key's colon.
pub fn comment_after(span: &Span) -> Option<Span> {
    let (file, end) = (span.file(), span.range().end);
    let rest =
        file.text()[end..].trim_start_matches(['"', '\'']).trim_start_matches([' ', '\t', ':']);
    let start = file.text().len() - rest.len();
    let line = rest.starts_with('#').then(|| rest.lines().next())??;
    Some(file.span(start..start + line.len()))
}

/// The comment lines and blank lines right above the line that `span` starts, from top to bottom.
/// Those before the offset `floor` are left out, as they belong to an earlier value.
pub fn comments_before(span: &Span, floor: usize) -> Vec<Span> {
    let (file, start) = (span.file(), span.range().start);
    let before = file.text()[..start].trim_end_matches([' ', '-', '"', '\'']);
    let mut found = Vec::new();
    if !before.ends_with('\n') {
        return found;
    }
    let mut end = before.len();
    for line in before.split_inclusive('\n').rev() {
        let content = line.trim_ascii();
        if end - line.len() < floor || !(content.is_empty() || content.starts_with('#')) {
            break;
        }
        let start = end - line.trim_ascii_start().len();
        found.push(file.span(start..start + content.len()));
        end -= line.len();
    }
    found.reverse();
    found
}
