//! `explain`: each step that produced a value, and why the policy chose its tag.

use std::path::Path;

use clap::Args;
use jiff::Timestamp;
use repin_plan::{Decisions, Explanation, Question, Severity, Survey, counted};
use repin_run::{Workspace, gather};
use repin_source::Diagnostic;
use serde::Serialize;

use crate::context::{Context, Format};
use crate::error::{Error, Result};
use crate::{Status, output};

#[derive(Args)]
pub struct Explain {
    /// An image, with or without its tag, or a line of a file
    #[arg(value_name = "IMAGE|FILE:LINE")]
    subject: String,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    explanation: &'a Explanation,
    #[serde(flatten)]
    decisions: &'a Decisions,
}

impl Explain {
    pub fn run(self, context: &Context) -> Result {
        let (format, workspace, scanner) =
            (context.format(&[])?, context.workspace()?, context.scanner()?);
        let survey = context.survey(&workspace, &[])?;
        let question = self.question(context, &workspace, survey)?;
        let explanation = survey.explain(&question)?;
        // This much needs no registry, so it does not wait for one.
        if format == Format::Text {
            output::print(|out| output::explain::values(&question, &explanation, out))?;
        }

        let (mut draft, now) = (explanation.draft(survey), Timestamp::now());
        let plan = workspace.with_history(survey, None, |history| {
            gather(&*scanner, &mut Default::default(), |facts| draft.plan(facts, history, now))
        });
        let decisions = explanation.decisions(survey, &draft, plan);
        match format {
            Format::Json => {
                output::json(&Json { explanation: &explanation, decisions: &decisions })?
            }
            _ => output::print(|out| {
                output::explain::decisions(&explanation, &decisions, context.quiet, out)
            })?,
        }
        Ok(Status::of(decisions.findings.iter().any(|finding| finding.severity == Severity::Error)))
    }

    /// `nginx:1` is an image, unless there is a file of that name.
    fn question(
        &self,
        context: &Context,
        workspace: &Workspace,
        survey: &Survey,
    ) -> Result<Question> {
        let place = self
            .subject
            .rsplit_once(':')
            .and_then(|(path, line)| Some((path, line.parse::<usize>().ok()?)));
        let (written, line) =
            place.map_or((self.subject.as_str(), None), |(path, line)| (path, Some(line)));
        let file = context
            .locate(workspace, Path::new(written))
            .and_then(|path| Ok(survey.fleet.tree().read(&path).map_err(Diagnostic::new)?));
        let file = match file {
            Ok(file) => file,
            Err(error) if written.ends_with(".yaml") || written.ends_with(".yml") => {
                return Err(error);
            }
            Err(_) => return Ok(Question::Image(self.subject.clone())),
        };
        let lines = file.text().lines().count();
        let range = line.filter(|line| *line <= lines).and_then(|line| file.line_range(line));
        let range = range.ok_or_else(|| {
            Error::new(
                format!("`{}` names no line of {file}", self.subject),
                format!("write {file}:LINE; the file has {}", counted(lines, "line")),
            )
        })?;
        Ok(Question::Line(file.span(range)))
    }
}
