//! `scan`: all that a plan asks the registries, as a snapshot.

use repin_plan::{Code, Severity};
use repin_policy::Snapshot;
use repin_run::{Job, Pass};

use crate::context::Context;
use crate::error::Result;
use crate::{Status, output};

pub fn run(context: &Context) -> Result {
    context.format(&[])?;
    let (workspace, scanner) = (context.workspace()?, context.scanner()?);
    let options = context.options(&workspace, &[])?;
    let mut pass = Pass {
        workspace: &workspace,
        scanner: &*scanner,
        options,
        job: Job::Update,
        facts: Default::default(),
    };
    let mut plan = pass.plan(None)?.plan;
    output::print(|out| Snapshot::from(&pass.facts).write(out))?;

    // These are why an image is missing from the snapshot.
    let is_a_gap = |code| {
        [
            Code::ScanFailed,
            Code::UnknownPolicy,
            Code::BadPolicy,
            Code::AccessDenied,
            Code::UnknownVariable,
        ]
        .contains(&code)
    };
    plan.findings.retain(|finding| is_a_gap(finding.code));
    output::diagnostic::findings(&plan.findings, context.quiet, &mut anstream::stderr())?;
    if plan.considered == 0 && plan.findings.is_empty() {
        output::aside(output::plan::NO_PINS);
    }
    Ok(Status::of(plan.findings.iter().any(|finding| finding.severity == Severity::Error)))
}
