//! Findings and errors in rustc's shape: the code, the source line, and the way out.

use std::io::{self, Write};

use annotate_snippets::{Annotation, AnnotationKind, Level, Renderer, Snippet};
use repin_plan::{Finding, Severity};
use repin_source::{Diagnostic, Span};

/// More related places than this are only counted.
const MAX_RELATED: usize = 6;

pub fn findings(findings: &[Finding], quiet: bool, out: &mut dyn Write) -> io::Result<()> {
    for finding in findings.iter().filter(|finding| !quiet || finding.severity != Severity::Note) {
        let level = match finding.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        writeln!(out, "{}\n", render(level, Some(&finding.code.to_string()), &finding.diagnostic))?;
    }
    Ok(())
}

pub fn error(diagnostic: &Diagnostic) -> String {
    render(Level::ERROR, None, diagnostic)
}

/// The first line of `span`, with the span marked.
pub fn excerpt<'a>(
    span: &'a Span,
    kind: AnnotationKind,
    label: Option<&'a str>,
) -> Snippet<'a, Annotation<'a>> {
    let (file, number) = (span.file(), span.line());
    let line = file.line_range(number).unwrap_or_default();
    let marked =
        span.range().start.min(line.end) - line.start..span.range().end.min(line.end) - line.start;
    let annotation = kind.span(marked).label(label);
    Snippet::source(&file.text()[line])
        .line_start(number)
        .path(super::clean(file))
        .annotation(annotation)
}

fn render(level: Level, code: Option<&str>, diagnostic: &Diagnostic) -> String {
    let mut title = level.primary_title(diagnostic.message.as_str());
    if let Some(code) = code {
        title = title.id(code);
    }
    let primary = diagnostic.span.iter().map(|span| excerpt(span, AnnotationKind::Primary, None));
    let related = diagnostic
        .related
        .iter()
        .take(MAX_RELATED)
        .map(|(span, label)| excerpt(span, AnnotationKind::Context, Some(label)));
    let more = diagnostic.related.len().saturating_sub(MAX_RELATED);
    let more = (more > 0).then(|| Level::NOTE.message(format!("and {more} more places")));
    let help = diagnostic.help.iter().filter(|help| !help.is_empty());
    let help = help.map(|help| {
        Level::HELP.message(help.lines().map(super::clean).collect::<Vec<_>>().join("\n"))
    });
    Renderer::styled()
        .render(&[title.elements(primary.chain(related)).elements(more.into_iter().chain(help))])
}
