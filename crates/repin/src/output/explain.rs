//! A value's story with source excerpts, and its policy's.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use repin_plan::{
    Decisions, Explanation, PolicyStory, Question, Step, ValueStory, counted, listed,
};
use repin_source::Span;

use super::images::folded;
use super::{DOUBTFUL, FAINT, GOOD, STRONG, clean, diagnostic};

/// More of any of these are only counted; JSON has them all.
const MAX_STORIES: usize = 12;
const MAX_FIELDS: usize = 6;
const MAX_ORIGINS: usize = 3;
const MAX_CHARACTERS: usize = 160;

pub fn values(
    question: &Question,
    explanation: &Explanation,
    out: &mut dyn Write,
) -> io::Result<()> {
    for story in explanation.values.iter().take(MAX_STORIES) {
        value(story, out)?;
    }
    if let Some(more @ 1..) = explanation.values.len().checked_sub(MAX_STORIES) {
        writeln!(out, "And {more} more; narrow them with --in.\n")?;
    }
    if explanation.values.is_empty() {
        writeln!(out, "This reaches no deployment that could be rendered:")?;
        match question {
            Question::Line(line) => excerpt(line, "  ", out)?,
            Question::Image(_) => explanation
                .pins
                .iter()
                .take(MAX_STORIES)
                .try_for_each(|pin| excerpt(pin, "  ", out))?,
        }
        writeln!(out)?;
    }
    Ok(())
}

fn value(story: &ValueStory, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{STRONG}{}{STRONG:#}", short(&story.value))?;
    for (index, own) in story.steps.iter().enumerate() {
        step(own, &format!("  {}. ", index + 1), out)?;
    }
    let mut fields = BTreeMap::<_, BTreeSet<&str>>::new();
    for reached in &story.reaches {
        fields.entry((&reached.object, &reached.field)).or_default().insert(&reached.deployment);
    }
    let more = fields.len().saturating_sub(MAX_FIELDS);
    for ((object, field), ids) in fields.into_iter().take(MAX_FIELDS) {
        let deployments = listed(folded(ids).into_iter().map(|(text, _)| text));
        writeln!(
            out,
            "  {GOOD}reaches{GOOD:#} {}: {} {FAINT}{}{FAINT:#}",
            clean(deployments),
            clean(object),
            clean(field)
        )?;
    }
    if more > 0 {
        writeln!(out, "  and {more} more")?;
    }
    writeln!(out)
}

fn step(step: &Step, bullet: &str, out: &mut dyn Write) -> io::Result<()> {
    match &step.by {
        Some(writer) => writeln!(out, "{bullet}{writer} makes it {}", short(&step.value))?,
        None if step.value.is_empty() => writeln!(out, "{bullet}it starts empty")?,
        None if step.origins.is_empty() => {
            writeln!(out, "{bullet}the chart gives {}", short(&step.value))?
        }
        None => writeln!(out, "{bullet}written as {}", short(&step.value))?,
    }
    let indent = " ".repeat(bullet.len());
    step.origins.iter().take(MAX_ORIGINS).try_for_each(|origin| excerpt(origin, &indent, out))?;
    step.before
        .iter()
        .try_for_each(|earlier| self::step(earlier, &format!("{indent}before that: "), out))
}

/// The place, and the line that stands there.
fn excerpt(span: &Span, indent: &str, out: &mut dyn Write) -> io::Result<()> {
    let file = span.file();
    let line = &file.text()[file.line_range(span.line()).unwrap_or_default()];
    writeln!(out, "{indent}{FAINT}{} |{FAINT:#} {}", clean(span), short(line.trim()))
}

/// The start of the first line.
fn short(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let kept = &line[..line.floor_char_boundary(MAX_CHARACTERS)];
    clean(kept) + if kept.len() < text.trim_end().len() { "…" } else { "" }
}

pub fn decisions(
    explanation: &Explanation,
    decisions: &Decisions,
    quiet: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Decisions { policies, changes, findings } = decisions;
    policies.iter().try_for_each(|story| policy(story, out))?;
    diagnostic::findings(findings, quiet, out)?;
    for change in changes.iter().take(MAX_STORIES) {
        let reason = change.reason.as_ref().map_or_default(|reason| format!(": {reason}"));
        let line = format!(
            "{} to {} at {} ({}{reason})",
            change.old, change.new, change.span, change.proof
        );
        writeln!(out, "`repin update` would change {}.", clean(line))?;
    }
    match changes.len().checked_sub(MAX_STORIES) {
        Some(more @ 1..) => writeln!(out, "And {more} more."),
        _ if !changes.is_empty() => Ok(()),
        _ if policies.is_empty() && explanation.pins.is_empty() => {
            writeln!(
                out,
                "No policy updates this: it has no marker, and no rule for this branch matches it."
            )
        }
        _ => writeln!(out, "`repin update` would change nothing here."),
    }
}

fn policy(story: &PolicyStory, out: &mut dyn Write) -> io::Result<()> {
    let filter =
        story.filter.as_ref().map_or_default(|filter| format!(", among tags that match {filter}"));
    writeln!(
        out,
        "{STRONG}Policy {}{STRONG:#}: {}",
        clean(&story.policy),
        clean(format!("{}{filter}", story.order))
    )?;
    story.origin.iter().try_for_each(|origin| excerpt(origin, "  ", out))?;
    let Some(seen) = story.seen else {
        return writeln!(
            out,
            "  {DOUBTFUL}the tags of {} are not known{DOUBTFUL:#}\n",
            clean(&story.image)
        );
    };
    writeln!(out, "  {} has {}", clean(&story.image), counted(seen, "tag"))?;
    let width = seen.to_string().len();
    for dropped in &story.dropped {
        writeln!(out, "    {:width$} {}", dropped.count, dropped.why)?;
    }
    let left = seen.saturating_sub(story.dropped.iter().map(|dropped| dropped.count).sum());
    writeln!(out, "    {left:width$} left")?;
    for (tag, why) in story.kept_back.iter().take(MAX_FIELDS) {
        writeln!(out, "  {DOUBTFUL}keeps back{DOUBTFUL:#} {}: {}", clean(tag), clean(why))?;
    }
    if let Some(tag) = &story.chosen {
        let digest = story.digest.as_ref().map_or_default(|digest| format!("@{digest}"));
        let rivals = if story.runners_up.is_empty() {
            String::new()
        } else {
            format!(", ahead of {}", listed(&story.runners_up))
        };
        writeln!(out, "  {GOOD}chooses{GOOD:#} {}", clean(format!("{tag}{digest}{rivals}")))?;
    }
    writeln!(out)
}
