//! Metrics in Prometheus's text format, read from the loop when they are asked for.

use std::fmt::Write;

use repin_plan::Severity;
use repin_run::watch::{Card, Loop};

pub struct Metrics {
    pub(crate) text: String,
}

/// Labels with their values, and a number.
type Sample<'a> = (Vec<(&'a str, &'a str)>, f64);

impl Metrics {
    pub fn gauge<'a>(&mut self, name: &str, help: &str, of: impl IntoIterator<Item = Sample<'a>>) {
        self.family("gauge", name, help, of);
    }

    pub fn counter<'a>(
        &mut self,
        name: &str,
        help: &str,
        of: impl IntoIterator<Item = Sample<'a>>,
    ) {
        self.family("counter", name, help, of);
    }

    fn family<'a>(
        &mut self,
        kind: &str,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = Sample<'a>>,
    ) {
        _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (labels, value) in samples {
            let escape =
                |is: &str| is.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let labels = labels.iter().map(|(label, is)| format!("{label}=\"{}\"", escape(is)));
            _ = match labels.collect::<Vec<_>>().join(",") {
                labels if labels.is_empty() => writeln!(self.text, "{name} {value}"),
                labels => writeln!(self.text, "{name}{{{labels}}} {value}"),
            };
        }
    }

    pub(crate) fn of(lp: &Loop) -> Self {
        let mut all = Self { text: String::new() };
        let (scans, cards) = (lp.scans.counts(), lp.board.cards());
        let one = |count: u64| [(Vec::new(), count as f64)];
        all.gauge("repin_images", "Image repositories watched.", one(scans.subjects as u64));
        all.gauge("repin_images_failing", "Those whose scan failed.", one(scans.failing as u64));
        all.gauge("repin_tags", "Tags held.", one(scans.tags as u64));
        all.counter("repin_scans_total", "Scans made.", one(scans.scans));
        all.counter("repin_scan_failures_total", "Scans that failed.", one(scans.failed_scans));
        let requests = lp.scans.registries().requests();
        all.counter("repin_registry_requests_total", "Requests to registries.", one(requests));

        let each = |label: Option<(&'static str, &'static str)>, read: &dyn Fn(&Card) -> f64| {
            let labels = |name| [("repository", name)].into_iter().chain(label).collect();
            cards
                .iter()
                .map(|card| (labels(card.name.as_str()), read(card)))
                .collect::<Vec<Sample>>()
        };
        let rounds = [
            each(Some(("result", "passed")), &|card| card.counts.passed as f64),
            each(Some(("result", "skipped")), &|card| card.counts.skipped as f64),
            each(Some(("result", "failed")), &|card| card.counts.failed as f64),
        ];
        all.counter("repin_passes_total", "Passes, by how they ended.", rounds.concat());
        let seconds = each(None, &|card| card.counts.seconds);
        all.counter("repin_pass_seconds_total", "Time spent in passes.", seconds);
        let commits = each(None, &|card| card.counts.commits as f64);
        all.counter("repin_commits_total", "Commits pushed.", commits);
        let checked = each(None, &|card| card.checked.map_or(0.0, |at| at.as_second() as f64));
        all.gauge("repin_last_success_timestamp_seconds", "When a pass last went well.", checked);
        let pending =
            each(None, &|card| card.view.as_ref().map_or(0, |it| it.overview.pending.len()) as f64);
        all.gauge("repin_pending_changes", "Changes that the branch does not have yet.", pending);
        let severities =
            [("error", Severity::Error), ("warning", Severity::Warning), ("note", Severity::Note)];
        let findings = severities.map(|(name, severity)| {
            each(Some(("severity", name)), &|card| {
                let notices = card.view.iter().flat_map(|view| &view.overview.notices);
                notices.filter(|notice| notice.severity == severity).count() as f64
            })
        });
        all.gauge("repin_findings", "Findings of the last pass.", findings.concat());
        all
    }
}
