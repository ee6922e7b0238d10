//! A plan as text: by image, with old and new, and what each change reaches.

use std::collections::BTreeSet;
use std::io::{self, Write};

use repin_plan::{Change, Effect, Plan, Proof, Survey, counted, listed};
use repin_run::Job;
use repin_run::deliver::Delivered;

use super::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, clean, diagnostic, tally};

pub const NO_PINS: &str = "No pins found: there is no marker, and no rule matches an image. \
                           `repin init` writes rules for what is deployed.";

/// More deployments than this are only counted; JSON has them all.
const MAX_DEPLOYMENTS: usize = 8;

pub struct Shown<'a> {
    pub survey: &'a Survey,
    pub plan: &'a Plan,
    pub job: &'a Job,
    pub delivered: &'a Delivered,
    pub is_written: bool,
    pub quiet: bool,
}

/// What became of each branch, and of the checkout.
pub fn deliveries(delivered: &Delivered, out: &mut dyn Write) -> io::Result<()> {
    for delivery in &delivered.branches {
        writeln!(out, "{}", clean(delivery))?;
        delivery.notes.iter().try_for_each(|note| writeln!(out, "  note: {}", clean(note)))?;
        for error in &delivery.errors {
            let lines: Vec<String> = error.lines().map(clean).collect();
            writeln!(out, "  {BAD}error{BAD:#}: {}", lines.join("\n    "))?;
        }
    }
    let unmoved = |why| writeln!(out, "The checkout was not moved: {}", clean(why));
    delivered.checkout.iter().try_for_each(unmoved)
}

impl Shown<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        for changes in self.plan.by_image() {
            image(&changes, out)?;
        }
        diagnostic::findings(&self.plan.findings, self.quiet, out)?;
        let findings = tally(&self.plan.findings, self.plan.silenced)
            .map_or_default(|tally| format!(" {tally}."));
        writeln!(out, "{}{findings}", self.summary())?;
        deliveries(self.delivered, out)
    }

    fn summary(&self) -> String {
        let Plan { changes, findings, considered, edits, undecided, .. } = self.plan;
        if !changes.is_empty() {
            let count = |proof: Proof| {
                Some(changes.iter().filter(|change| change.proof == proof).count())
                    .filter(|count| *count > 0)
                    .map(|count| format!("{count} {proof}"))
            };
            let proofs: Vec<String> = [Proof::Verified, Proof::NoEffect, Proof::Unverified]
                .into_iter()
                .filter_map(count)
                .collect();
            let verb = if self.is_written { "Made" } else { "Would make" };
            return format!(
                "{verb} {} in {} ({}).",
                counted(changes.len(), "change"),
                counted(edits.len(), "file"),
                proofs.join(", ")
            );
        }
        match self.job {
            Job::Update
                if *considered == 0 && self.survey.pins.is_empty() && findings.is_empty() =>
            {
                NO_PINS.into()
            }
            _ if !undecided.is_empty() => {
                let count = BTreeSet::from_iter(undecided).len();
                format!("No change, but {} could not be checked.", counted(count, "image"))
            }
            _ if !findings.is_empty() => "Nothing to change.".into(),
            _ if *considered == 0 && !self.survey.pins.iter().any(|pin| pin.is_selected) => {
                "Nothing to change: no pin is selected.".into()
            }
            Job::Update => format!("Up to date: {} checked.", counted(*considered, "image")),
            _ => "Nothing to change: those images run there already.".into(),
        }
    }
}

fn image(changes: &[&Change], out: &mut dyn Write) -> io::Result<()> {
    let Some(update) = changes.first().map(|change| &change.update) else { return Ok(()) };
    let named = || changes.iter().filter_map(|change| change.update.policy.as_ref());
    let names: BTreeSet<&String> = named().map(|named| &named.name).collect();
    let orders: BTreeSet<String> = named().map(|named| named.policy.order.to_string()).collect();
    let policies = match Vec::from_iter(names)[..] {
        [] => String::new(),
        [name] => format!("  {FAINT}({}, {}){FAINT:#}", clean(name), clean(listed(orders))),
        ref names => {
            format!("  {FAINT}({} policies, {}){FAINT:#}", names.len(), clean(listed(orders)))
        }
    };
    writeln!(
        out,
        "{STRONG}{}{STRONG:#}  {}{policies}",
        clean(&update.image),
        clean(update.step())
    )?;

    for change in changes {
        // The heading says it all where just the tag moves.
        let is_plain = update
            .from
            .as_ref()
            .is_some_and(|from| change.old.replace(from.as_str(), &update.to.tag) == change.new);
        let what = match change.is_override && change.span.range().is_empty() {
            true => "  new override".to_owned(),
            false if is_plain => String::new(),
            false => format!("  {} -> {}", clean(short(&change.old)), clean(short(&change.new))),
        };
        let style = if change.proof == Proof::Verified { GOOD } else { DOUBTFUL };
        let reason = change.reason.as_ref().map_or_default(|reason| format!(": {}", clean(reason)));
        writeln!(out, "  {}{what}  {style}{}{style:#}{reason}", clean(&change.span), change.proof)?;
        effects(&change.effects, out)?;
    }
    writeln!(out)
}

fn effects(effects: &[Effect], out: &mut dyn Write) -> io::Result<()> {
    let by_deployment: Vec<&[Effect]> =
        effects.chunk_by(|a, b| a.deployment == b.deployment).collect();
    let shown = &by_deployment[..by_deployment.len().min(MAX_DEPLOYMENTS)];
    let width =
        shown.iter().map(|effects| effects[0].deployment.chars().count()).max().unwrap_or(0);
    for effects in shown {
        let objects: BTreeSet<&String> = effects.iter().map(|effect| &effect.object).collect();
        writeln!(
            out,
            "    {FAINT}reaches{FAINT:#} {:width$}  {}",
            clean(&effects[0].deployment),
            clean(listed(objects))
        )?;
    }
    match by_deployment.len() - shown.len() {
        0 => Ok(()),
        more => writeln!(out, "    {FAINT}and {}{FAINT:#}", counted(more, "more deployment")),
    }
}

/// Twelve digits tell digests apart.
fn short(text: &str) -> &str {
    text.find("sha256:").and_then(|at| text.get(..at + "sha256:".len() + 12)).unwrap_or(text)
}
