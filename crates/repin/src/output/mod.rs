//! What the commands print.

pub mod diagnostic;
pub mod explain;
pub mod github;
pub mod images;
pub mod plan;
pub mod progress;
pub mod sarif;

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use repin_plan::{Finding, Severity, counted};
use repin_source::Diagnostic;
use serde::Serialize;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Writes to standard output, with styles only where they are wanted. A closed pipe is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, anstream::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn aside(line: impl std::fmt::Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// Prints one JSON document: `value`'s fields, after the format's version.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u32,
        #[serde(flatten)]
        value: T,
    }
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, &Versioned { version: 1, value })?;
        writeln!(out)
    })
}

/// Prints why a command could not run, as its one JSON document.
pub fn failure(why: &Diagnostic) -> io::Result<()> {
    let (file, line) = why.span.as_ref().map(|span| (span.path().to_string(), span.line())).unzip();
    json(&serde_json::json!({
        "error": {"file": file, "line": line, "message": why.message, "help": why.help},
    }))
}

/// `2 errors, 1 note, 3 silenced`; `None` where there is nothing to count.
pub fn tally(findings: &[Finding], silenced: usize) -> Option<String> {
    let count = |severity: Severity| {
        let count = findings.iter().filter(|finding| finding.severity == severity).count();
        (count > 0).then(|| counted(count, &severity.to_string()))
    };
    let counts =
        [Severity::Error, Severity::Warning, Severity::Note].map(count).into_iter().flatten();
    let parts: Vec<String> =
        counts.chain((silenced > 0).then(|| format!("{silenced} silenced"))).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Text from a repository or a registry, made harmless for a terminal.
pub fn clean(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, "\u{fffd}")
}
