//! Findings: what the user should know, with a code, a place and a way out.

use std::fmt;

use repin_fleet::{Problem, ProblemKind};
use repin_source::{Diagnostic, Span, Splice};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Declares each code once, with its usual severity and its page of the manual.
macro_rules! codes {
    ($($code:ident $name:literal $severity:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum Code {
            $(#[serde(rename = $name)] $code,)*
        }

        impl Code {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$code),*];

            pub fn severity(self) -> Severity {
                match self {
                    $(Self::$code => Severity::$severity,)*
                }
            }

            /// Its page of the manual, in Markdown.
            pub fn page(self) -> &'static str {
                match self {
                    $(Self::$code => include_str!(concat!("../../../docs/findings/", $name, ".md")),)*
                }
            }
        }
    };
}

codes! {
    BadMarker "bad-marker" Error,
    UnknownPolicy "unknown-policy" Error,
    BadPolicy "bad-policy" Error,
    AccessDenied "access-denied" Error,
    ConflictingPin "conflicting-pin" Error,
    UnreadableFile "unreadable-file" Error,
    EncryptedFile "encrypted-file" Error,
    ScanFailed "scan-failed" Error,
    NoMatchingTag "no-matching-tag" Error,
    BreaksRender "breaks-render" Error,
    EmptySubstitution "empty-substitution" Error,
    NoPlace "no-place" Error,
    UnknownVariable "unknown-variable" Warning,
    RenderFailed "render-failed" Warning,
    ShadowedPin "shadowed-pin" Warning,
    DeadOverride "dead-override" Warning,
    StaleDigest "stale-digest" Warning,
    UncoveredPin "uncovered-pin" Warning,
    WouldDowngrade "would-downgrade" Warning,
    Held "held" Note,
    PassedOver "passed-over" Note,
    UnusedIgnore "unused-ignore" Note,
    UnusedRule "unused-rule" Note,
}

impl Code {
    /// The sentence that its page opens with.
    pub fn summary(self) -> &'static str {
        self.page().lines().nth(2).unwrap_or_default()
    }

    pub fn of(self, diagnostic: Diagnostic) -> Finding {
        Finding { code: self, severity: self.severity(), diagnostic, fix: Vec::new() }
    }

    pub(crate) fn at(
        self,
        span: impl Into<Option<Span>>,
        message: impl fmt::Display,
        help: impl fmt::Display,
    ) -> Finding {
        self.of(Diagnostic::new(message).at(span).with_help(help))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub diagnostic: Diagnostic,
    /// What `check --fix` writes.
    pub fix: Vec<Splice>,
}

impl Finding {
    pub fn span(&self) -> Option<&Span> {
        self.diagnostic.span.as_ref()
    }

    pub(crate) fn related(
        mut self,
        span: impl Into<Option<Span>>,
        label: impl fmt::Display,
    ) -> Self {
        self.diagnostic = self.diagnostic.with_related(span, label);
        self
    }

    pub(crate) fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        let code = match problem.kind {
            ProblemKind::RenderFailed => Code::RenderFailed,
            ProblemKind::EmptySubstitution => Code::EmptySubstitution,
            ProblemKind::DeadOverride => Code::DeadOverride,
        };
        Self { fix: problem.fix, ..code.of(problem.diagnostic) }
    }
}

/// `SEVERITY[CODE] FILE:LINE: MESSAGE`, for logs and events.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}] {}", self.severity, self.code, self.diagnostic)
    }
}

/// A file and line in JSON.
#[derive(Serialize)]
pub struct Place {
    pub file: Option<String>,
    pub line: Option<usize>,
}

impl Place {
    pub fn of<'a>(span: impl Into<Option<&'a Span>>) -> Self {
        let span = span.into();
        Self { file: span.map(|span| span.file().to_string()), line: span.map(Span::line) }
    }
}

impl Serialize for Finding {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Related<'a> {
            #[serde(flatten)]
            place: Place,
            message: &'a str,
        }
        #[derive(Serialize)]
        struct Json<'a> {
            code: Code,
            severity: Severity,
            #[serde(flatten)]
            place: Place,
            message: &'a str,
            help: &'a str,
            related: Vec<Related<'a>>,
            fixable: bool,
        }
        let related = self.diagnostic.related.iter();
        Json {
            code: self.code,
            severity: self.severity,
            place: Place::of(self.span()),
            message: &self.diagnostic.message,
            help: self.diagnostic.help.as_deref().unwrap_or_default(),
            related: related
                .map(|(span, message)| Related { place: Place::of(span), message })
                .collect(),
            fixable: !self.fix.is_empty(),
        }
        .serialize(serializer)
    }
}

/// Puts the worst first and the rest in order of place, and keeps one of each.
pub(crate) fn tidy(findings: &mut Vec<Finding>) {
    fn key(finding: &Finding) -> impl Ord + '_ {
        (finding.severity, finding.span(), finding.code, &finding.diagnostic.message)
    }
    findings.sort_by(|a, b| key(a).cmp(&key(b)));
    findings.dedup_by(|a, b| key(a) == key(b));
}

/// `a`, `a and b`, `a, b, c and 4 more`
pub fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > 4 {
        let more = items.drain(3..).count();
        items.push(format!("{more} more"));
    }
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// `1 pin`, `2 pins`
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
