//! What can be found with no network: pins and overrides that are broken or do nothing.

use rayon::prelude::*;
use repin_fleet::{Release, each_scalar};
use repin_policy::Reference;
use repin_source::{Edit, Span, Splice, Text};
use repin_yaml::{Node, go_float, looks_typed};
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::markers::{Part, has_marker};
use crate::prove::{Idle, probe};
use crate::trace::{Arrival, Stage};
use crate::{Code, Finding, Pin, Place, Severity, Survey};

#[derive(Serialize)]
pub struct Report {
    pub pins: Vec<Listed>,
    /// Worst first.
    pub findings: Vec<Finding>,
    pub silenced: usize,
    pub deployments: usize,
}

#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    place: Place,
    policy: String,
    /// `None` where the policy was not found.
    image: Option<String>,
    value: String,
}

impl Report {
    /// Whether there is an error or a warning.
    pub fn has_faults(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity <= Severity::Warning)
    }
}

impl Survey {
    pub fn check(&self) -> Report {
        let mut findings = self.standing_findings();
        findings.extend(
            self.idle_faults.iter().filter(|finding| self.is_in_paths(finding.span())).cloned(),
        );
        findings.extend(self.shadowed_pins(&findings));
        findings.extend(self.stale_digests());
        findings.extend(self.selected_pins().filter_map(|pin| self.read_as_number(pin)));
        let crate::rules::Bound { units: ruled, findings: of_rules, .. } = self.rules.bind(self);
        findings.extend(of_rules);

        let mut sifted = self.silence.sift(findings);
        if self.options.within.is_empty() {
            let unused = self.silence.unused(&self.fleet, &sifted);
            sifted
                .findings
                .extend(unused.into_iter().filter(|finding| self.is_in_paths(finding.span())));
        }
        let marked = self.selected_pins().map(|pin| Listed {
            place: Place::of(&pin.marked.value),
            policy: pin
                .owners
                .first()
                .map_or_else(|| pin.marked.marker.policy(), |owner| owner.policy.name.clone()),
            image: pin.policy.as_ref().map(|named| named.policy.name.clone()),
            value: pin.marked.value.as_str().to_owned(),
        });
        let mut ruled: Vec<_> = ruled
            .iter()
            .filter_map(|unit| Some((unit.readings.first()?, &unit.owners.first()?.policy)))
            .collect();
        ruled.sort_by_key(|(reading, _)| &reading.at);
        ruled.dedup_by_key(|(reading, _)| &reading.at);
        let ruled = ruled.into_iter().map(|(reading, named)| Listed {
            place: Place::of(&reading.at),
            policy: named.name.clone(),
            image: Some(named.policy.name.clone()),
            value: reading.tag.clone().unwrap_or_default(),
        });
        let deployments =
            (0..self.fleet.deployments.len()).filter(|&index| self.is_selected(index)).count();
        Report {
            pins: marked.chain(ruled).collect(),
            findings: sifted.findings,
            silenced: sifted.silenced,
            deployments,
        }
    }

    fn selected_pins(&self) -> impl Iterator<Item = &Pin> {
        self.pins.iter().filter(|pin| pin.is_selected)
    }

    /// Origins clear most pins. The rest are probed, so that none is called dead on a guess.
    /// A pin in an override that is `known` to be dead needs no finding of its own.
    fn shadowed_pins(&self, known: &[Finding]) -> Vec<Finding> {
        let dead = known.iter().filter(|finding| finding.code == Code::DeadOverride);
        let dead: FxHashSet<&Span> = dead.filter_map(Finding::span).collect();
        let render = |deployment: usize| &self.fleet.deployments[deployment].render;
        let is_whole = |&deployment: &usize| {
            let render = render(deployment);
            render.failure.is_none()
                && render.gaps.is_empty()
                && render.releases.iter().all(|release| release.gaps.is_empty())
        };
        let arrives = |pin: &Pin| {
            let is_in_values = pin
                .trace
                .landings()
                .chain(&pin.trace.overwritten)
                .any(|arrival| matches!(arrival.stage, Stage::Values(_)));
            pin.trace.landings().any(|arrival| match arrival.stage {
                Stage::Values(index) => self.chart_surely_reads(
                    &render(arrival.deployment).releases[index],
                    &arrival.value,
                ),
                _ => !(is_in_values && arrival.carries_values()),
            })
        };
        let unclear = self.selected_pins().filter(|pin| {
            pin.marked.misfit.is_none()
                && !pin.trace.readers.is_empty()
                && pin.trace.readers.iter().all(is_whole)
                && !arrives(pin)
        });
        let mut doubtful = Idle::all(self, unclear);
        doubtful.retain(|one| {
            !one.selects() && one.unmatched_entry().is_none_or(|name| !dead.contains(&name))
        });
        if doubtful.is_empty() {
            return Vec::new();
        }
        let reached =
            probe(self, &doubtful.iter().map(|one| one.pin.marked.telling()).collect::<Vec<_>>());
        let dead = doubtful
            .iter()
            .zip(reached)
            .filter(|(_, reached)| reached.as_ref().is_some_and(Vec::is_empty));
        dead.map(|(one, _)| one.finding(self)).collect()
    }

    /// A tag such as `1.10`, which reaches a chart as a number and leaves it as `1.1`.
    fn read_as_number(&self, pin: &Pin) -> Option<Finding> {
        let value = Some(&pin.marked.value).filter(|value| looks_typed(value.as_str()))?;
        let number = Some(go_float(value.as_str().parse().ok()?))
            .filter(|number| number != value.as_str())?;
        let is_made = |one: &&Arrival| matches!(one.stage, Stage::Manifest(_));
        let mut made = pin.trace.landings().filter(is_made);
        let wrong = made.find(|one| Reference::split(&one.value).tag == Some(&number))?;
        let id = &self.fleet.deployments[wrong.deployment].id;
        let message = format!("Helm reads this tag as a number, so {id} runs {}", wrong.value);
        let fix = vec![Splice::replace(value, format!("\"{}\"", value.as_str()))];
        Some(Finding { fix, ..Code::BreaksRender.at(value.clone(), message, "put it in quotes") })
    }

    /// Whether the chart's output has the value and nothing else could have put it there, or there is no chart to ask.
    fn chart_surely_reads(&self, release: &Release, value: &str) -> bool {
        let Ok(manifests) = &release.manifests else { return true };
        let count = |node: &Node| {
            let mut count = 0;
            each_scalar(node, &mut |_, scalar| count += usize::from(scalar.text.contains(value)));
            count
        };
        let metadata = release
            .chart
            .as_ref()
            .and_then(|chart| self.fleet.tree().read(&chart.child("Chart.yaml")).ok());
        metadata.is_some_and(|file| !file.text().contains(value))
            && count(&release.values) == 1
            && manifests.iter().any(|object| count(&object.node) > 0)
    }

    pub(crate) fn stale_digests(&self) -> Vec<Finding> {
        let mut deployments: Vec<usize> = self
            .selected_pins()
            .flat_map(|pin| pin.trace.landings())
            .map(|arrival| arrival.deployment)
            .collect();
        deployments.sort_unstable();
        deployments.dedup();
        let images = deployments
            .par_iter()
            .flat_map_iter(|&index| self.fleet.deployments[index].render.images());
        let tagged = images.filter_map(|image| {
            let reference = Reference::split(&image.reference);
            let pin = self.pin_of(&image.reference.sub(reference.tag?))?;
            Some((pin, reference.digest.map(|digest| image.reference.sub(digest))))
        });
        let mut tagged: Vec<(&Pin, Option<Text>)> = tagged.collect();
        // Where no render shows the pin's image, its file still tells.
        let shown: FxHashSet<&Span> = tagged.iter().map(|(pin, _)| &pin.marked.value).collect();
        let unshown = self.selected_pins().filter(|pin| {
            pin.marked.marker.part == Part::Tag
                && pin.trace.overwritten.is_empty()
                && !shown.contains(&pin.marked.value)
        });
        let beside = |pin: &Pin| pin.marked.digest.clone().map(Text::from);
        tagged.extend(unshown.map(|pin| (pin, beside(pin))).collect::<Vec<_>>());

        let stale = tagged.into_iter().filter_map(|(pin, digest)| {
            let digest = digest.filter(|digest| {
                let is_marked = digest.span().is_some_and(|span| has_marker(&span));
                pin.is_selected && !is_marked && self.pin_of(digest).is_none()
            })?;
            let message =
                "nothing updates the digest beside this tag, so the old image keeps running";
            let help = format!(
                "mark the digest with # {}, or remove it",
                pin.marked.marker.comment(Part::Digest)
            );
            Some(
                Code::StaleDigest
                    .at(pin.marked.value.clone(), message, help)
                    .related(digest.span(), "this decides what runs"),
            )
        });
        stale.collect()
    }

    /// The files with the fixes of these findings made. Of two fixes for one place the first is taken.
    pub fn fixes(
        &self,
        findings: &[Finding],
    ) -> Result<(usize, Vec<Edit>), repin_source::SpliceError> {
        let (mut splices, mut fixed) = (Vec::<Splice>::new(), 0);
        for finding in findings.iter().filter(|finding| !finding.fix.is_empty()) {
            let new: Vec<&Splice> =
                finding.fix.iter().filter(|splice| !splices.contains(splice)).collect();
            let clash = |a: &Splice, b: &Splice| {
                a.path == b.path && a.range.start <= b.range.end && b.range.start <= a.range.end
            };
            let is_sealed = |splice: &Splice| {
                self.fleet
                    .tree()
                    .read(&splice.path)
                    .is_ok_and(|file| self.seals.over(&file.span(splice.range.clone())).is_some())
            };
            if !new
                .iter()
                .any(|splice| is_sealed(splice) || splices.iter().any(|other| clash(splice, other)))
            {
                splices.extend(new.into_iter().cloned().collect::<Vec<_>>());
                fixed += 1;
            }
        }
        Ok((fixed, self.fleet.tree().edited(&splices)?.0.edits()))
    }
}
