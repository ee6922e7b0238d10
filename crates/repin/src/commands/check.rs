//! `check`, and its fixes.

use std::path::PathBuf;

use clap::Args;
use repin_plan::{Report, counted};
use serde::Serialize;

use crate::context::{Context, Format};
use crate::error::Result;
use crate::{Status, output};

/// A fix can bring the next fault to light, so fixing goes round; but not for ever.
const MAX_ROUNDS: usize = 10;

#[derive(Args)]
pub struct Check {
    /// Only pins and findings under these paths
    paths: Vec<PathBuf>,
    /// Write the fixes that are clear, and report what is left
    #[arg(long)]
    fix: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    fixed: usize,
}

impl Check {
    pub fn run(self, context: &Context) -> Result {
        let (format, workspace) =
            (context.format(&[Format::Sarif, Format::Github])?, context.workspace()?);
        let mut survey = context.survey(&workspace, &self.paths)?;
        let (mut report, mut fixed, mut files) =
            (survey.check(), 0, std::collections::BTreeSet::new());
        if self.fix {
            crate::interrupt::spare_writes()?;
        }
        for _ in 0..if self.fix { MAX_ROUNDS } else { 0 } {
            let (count, edits) =
                survey.fixes(&report.findings).map_err(repin_source::Diagnostic::new)?;
            if edits.is_empty() {
                break;
            }
            workspace.write(&edits)?;
            files.extend(edits.iter().map(|edit| edit.new.path().clone()));
            survey = context.survey(&workspace, &self.paths)?;
            (report, fixed) = (survey.check(), fixed + count);
        }

        let fixable = report.findings.iter().filter(|finding| !finding.fix.is_empty()).count();
        match format {
            Format::Json => output::json(&Json { report: &report, fixed })?,
            Format::Sarif => output::print(|out| output::sarif::write(&report.findings, out))?,
            Format::Github => output::github::report(&report.findings)?,
            _ => output::print(|out| {
                output::diagnostic::findings(&report.findings, context.quiet, out)?;
                if fixed > 0 {
                    writeln!(
                        out,
                        "Fixed {} in {}.",
                        counted(fixed, "finding"),
                        repin_plan::listed(&files)
                    )?;
                }
                let tally = output::tally(&report.findings, report.silenced)
                    .unwrap_or_else(|| "no findings".into());
                writeln!(
                    out,
                    "Checked {} and {}: {tally}.",
                    counted(report.pins.len(), "pin"),
                    counted(report.deployments, "deployment")
                )?;
                if fixable > 0 && !self.fix {
                    writeln!(out, "`repin check --fix` mends {fixable} of them.")?;
                }
                Ok(())
            })?,
        }
        Ok(Status::of(report.has_faults()))
    }
}
