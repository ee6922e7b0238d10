//! `ignore:` in `repin.yaml`, and `# repin: ignore[CODE]` comments.

use globset::GlobSet;
use rayon::prelude::*;
use repin_fleet::Fleet;
use repin_source::{Diagnostic, Span, TreePath, nearest};
use repin_yaml::is_named_yaml;
use rustc_hash::FxHashSet;

use crate::config::{Config, path_globs};
use crate::{Code, Finding};

const OPENING: &str = "repin: ignore[";

pub(crate) struct Silence {
    /// Each entry's paths, if it names any, and its code.
    entries: Vec<(Option<GlobSet>, Option<Code>)>,
}

/// The findings that are left, and the comments that silenced one.
pub(crate) struct Sifted {
    pub findings: Vec<Finding>,
    pub silenced: usize,
    used: FxHashSet<Span>,
}

impl Silence {
    pub(crate) fn new(config: &Config) -> Result<Self, Diagnostic> {
        let entries = config.ignore.iter().map(|ignore| {
            Ok((ignore.path.as_ref().map(|path| path_globs([path])).transpose()?, ignore.code))
        });
        Ok(Self { entries: entries.collect::<Result<_, Diagnostic>>()? })
    }

    /// Whether nothing in this file is to be changed.
    pub(crate) fn leaves_alone(&self, path: &TreePath) -> bool {
        self.entries.iter().any(|(paths, code)| {
            code.is_none() && paths.as_ref().is_some_and(|paths| paths.is_match(path.as_str()))
        })
    }

    pub(crate) fn sift(&self, mut findings: Vec<Finding>) -> Sifted {
        crate::finding::tidy(&mut findings);
        let (before, mut used) = (findings.len(), FxHashSet::default());
        findings.retain(|finding| {
            let comment = finding.span().and_then(|span| {
                codes_above(span).find(|code| code.as_str() == finding.code.to_string())
            });
            used.extend(comment.clone());
            comment.is_none() && !self.covers(finding)
        });
        Sifted { silenced: before - findings.len(), findings, used }
    }

    fn covers(&self, finding: &Finding) -> bool {
        let path = finding.span().filter(|span| span.is_here()).map(|span| span.path().as_str());
        self.entries.iter().any(|(paths, code)| {
            code.is_none_or(|code| code == finding.code)
                && paths.as_ref().is_none_or(|paths| path.is_some_and(|path| paths.is_match(path)))
        })
    }

    /// Reports the comments that silenced nothing, of those whose findings `check` can make.
    pub(crate) fn unused(&self, fleet: &Fleet, sifted: &Sifted) -> Vec<Finding> {
        let needs_registry = [
            Code::ScanFailed,
            Code::NoMatchingTag,
            Code::BreaksRender,
            Code::ConflictingPin,
            Code::WouldDowngrade,
            Code::Held,
            Code::PassedOver,
            Code::NoPlace,
        ];
        let known = Code::ALL.map(|code| code.to_string());
        let paths = fleet
            .files()
            .par_iter()
            .filter_map(|path| path.as_ref().ok().filter(|path| is_named_yaml(path)));
        let files = paths
            .filter_map(|path| fleet.tree().read(path).ok())
            .filter(|file| file.text().contains(OPENING));
        let codes = files.flat_map_iter(|file| {
            let lines = (1..).map_while(|line| file.line_range(line));
            lines.flat_map(|line| codes_on(&file.span(line))).collect::<Vec<_>>()
        });
        codes
            .filter(|code| {
                !sifted.used.contains(code)
                    && !needs_registry.iter().any(|other| other.to_string() == code.as_str())
            })
            .map(|code| {
                let help =
                    match nearest(code.as_str(), &known).filter(|near| *near != code.as_str()) {
                        Some(near) => format!("change it to `{near}`"),
                        None => "remove it, or move it right above the line that the finding names"
                            .into(),
                    };
                Code::UnusedIgnore.at(
                    code.clone(),
                    format!("there is no `{}` on the next line", code.as_str()),
                    help,
                )
            })
            .filter(|finding| !self.covers(finding))
            .collect()
    }
}

/// The codes in the comment lines right above `span`.
fn codes_above(span: &Span) -> impl Iterator<Item = Span> {
    let lines = (1..span.line())
        .rev()
        .filter_map(|line| Some(span.file().span(span.file().line_range(line)?)));
    lines
        .take_while(|line| line.as_str().trim_start().starts_with('#'))
        .flat_map(|line| codes_on(&line))
}

fn codes_on(line: &Span) -> Vec<Span> {
    let text = repin_source::Text::from(line.clone());
    let comment = text
        .trim_start()
        .strip_prefix('#')
        .and_then(|comment| comment.trim_start().strip_prefix(OPENING));
    let codes = comment
        .and_then(|rest| rest.split_once(']'))
        .into_iter()
        .flat_map(|(codes, _)| codes.split(','));
    codes.filter_map(|code| text.sub(code.trim()).span()).collect()
}
