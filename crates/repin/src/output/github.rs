//! Findings as annotations of a GitHub Actions step.

use std::fs::OpenOptions;
use std::io::{self, Write};

use repin_plan::{Finding, Severity};

/// A step shows only ten annotations, so the worst come first and the job's summary has them all.
pub fn report(findings: &[Finding]) -> io::Result<()> {
    super::print(|out| {
        findings.iter().try_for_each(|finding| writeln!(out, "{}", annotation(finding)))
    })?;
    let Some(summary) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|_| !findings.is_empty())
    else {
        return Ok(());
    };
    // An indented block is shown as it is, whatever a repository's text holds.
    let lines: String =
        findings.iter().map(|finding| format!("    {}\n", super::clean(finding))).collect();
    write!(
        OpenOptions::new().create(true).append(true).open(summary)?,
        "### repin check\n\n{lines}\n"
    )
}

/// A finding's message and way out, with its place where that is in another checkout.
pub fn message(finding: &Finding) -> String {
    let diagnostic = &finding.diagnostic;
    let message = if finding.span().is_some_and(|span| !span.is_here()) {
        diagnostic.to_string()
    } else {
        diagnostic.message.clone()
    };
    diagnostic.help.iter().fold(message, |message, help| format!("{message}\nhelp: {help}"))
}

fn annotation(finding: &Finding) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let command = if finding.severity == Severity::Note {
        "notice".into()
    } else {
        finding.severity.to_string()
    };
    let place = finding.span().filter(|span| span.is_here()).map(|span| {
        let file = data(span.path().as_str()).replace(':', "%3A").replace(',', "%2C");
        format!("file={file},line={},col={},", span.line(), span.column())
    });
    format!(
        "::{command} {}title={}::{}",
        place.unwrap_or_default(),
        finding.code,
        data(&message(finding))
    )
}
