//! Findings as SARIF 2.1.0, for code scanning.

use std::io::{self, Write};

use repin_plan::{Code, Finding};
use repin_source::Span;
use serde_json::{Value, json};

pub fn write(findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    let rules = Code::ALL.map(|code| {
        json!({
            "id": code,
            "shortDescription": {"text": code.summary()},
            "help": {"text": code.page(), "markdown": code.page()},
            "defaultConfiguration": {"level": code.severity()},
        })
    });
    let run = json!({
        "tool": {"driver": {"name": "repin", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": findings.iter().map(result).collect::<Vec<_>>(),
    });
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    });
    writeln!(out, "{log:#}")
}

fn result(finding: &Finding) -> Value {
    let related = finding.diagnostic.related.iter().filter(|(span, _)| span.is_here()).enumerate();
    let related = related.map(|(id, (span, label))| {
        json!({"id": id, "physicalLocation": place(span), "message": {"text": text(label)}})
    });
    let own = finding.span().filter(|span| span.is_here());
    let own = own.map(|span| json!({"physicalLocation": place(span)}));
    json!({
        "ruleId": finding.code,
        "level": finding.severity,
        "message": {"text": text(&super::github::message(finding))},
        "locations": own.as_slice(),
        "relatedLocations": related.collect::<Vec<_>>(),
    })
}

/// SARIF reads `[text](target)` in a message as a link.
fn text(message: &str) -> String {
    message.replace('[', "\\[").replace(']', "\\]")
}

fn place(span: &Span) -> Value {
    const KEPT: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
    let end = span.file().span(span.range().end..span.range().end);
    let uri = percent_encoding::utf8_percent_encode(span.path().as_str(), KEPT).to_string();
    json!({
        "artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"},
        "region": {
            "startLine": span.line(),
            "startColumn": span.column(),
            "endLine": end.line(),
            "endColumn": end.column(),
        },
    })
}
