//! All that the page shows of a repository, as plain text. It keeps no file alive and quotes none,
//! since a file may hold a Secret and the page may have many readers.

use jiff::Timestamp;
use rayon::prelude::*;
use repin_fleet::Image;
use repin_policy::{Fact, Facts, Reference, Why};
use repin_source::{Span, TreePath};
use rustc_hash::FxHashMap;

use crate::explain::{policy_story, steps};
use crate::inventory::{gaps, newer};
use crate::{Code, Finding, Plan, PolicyStory, Severity, Step, Survey};

#[derive(Default)]
pub struct Overview {
    pub deployments: usize,
    /// In order of image, then of deployment.
    pub rows: Vec<Row>,
    /// Each with where it is written.
    pub policies: Vec<(PolicyStory, String)>,
    /// Each change that the branch does not have yet: its image and new tag, and its place.
    pub pending: Vec<(String, String)>,
    /// Worst first.
    pub notices: Vec<Notice>,
    /// Each deployment that has a part whose images are not known, and why.
    pub gaps: Vec<(String, String)>,
    /// When the first tag that is too young comes of age.
    pub ripe: Option<Timestamp>,
}

/// One image in one field of a deployment.
pub struct Row {
    pub name: String,
    /// The tag, or else the digest.
    pub version: String,
    pub cluster: Option<String>,
    pub deployment: String,
    pub object: String,
    pub field: String,
    /// The tag that a change would give it.
    pub pending: Option<String>,
    /// Why it stays.
    pub held: Option<String>,
    /// Newer tags of its shape, the furthest last. `None` where that is not known.
    pub newer: Option<Vec<String>>,
    /// Oldest first.
    pub story: Vec<Event>,
    /// An index of [`Overview::policies`].
    pub policy: Option<usize>,
}

/// One step of a value's story.
#[derive(PartialEq, Eq, Hash)]
pub struct Event {
    pub by: Option<String>,
    /// `None` for a value that was copied from: more than the image may have stood there.
    pub value: Option<String>,
    pub places: String,
}

/// A finding, without its excerpts.
pub struct Notice {
    pub code: Code,
    pub severity: Severity,
    pub place: String,
    pub message: String,
    pub help: String,
}

type Line = (TreePath, usize);

impl Survey {
    /// Asks for nothing: what `facts` lacks is left unknown. `plan` is the one that they gave.
    pub fn overview(&self, facts: &Facts, plan: Option<&Plan>, now: Timestamp) -> Overview {
        let mut overview = Overview::default();
        let mut draft = self.draft();
        _ = draft.choose(facts, now);
        let mut policies = FxHashMap::default();
        for (deployments, named, at, outcome) in draft.outcomes_by_deployment() {
            let ages = outcome.story.kept_back.iter().filter_map(|kept| match kept.why {
                Why::TooYoung { until } => Some(until),
                _ => None,
            });
            overview.ripe = ages.chain(overview.ripe).min();
            let (index, story) = (overview.policies.len(), policy_story(named, outcome));
            policies.extend(deployments.iter().map(|&one| ((one, at.map(line)), index)));
            overview.policies.push((PolicyStory { origin: None, ..story }, place(&named.span)));
        }

        let (mut by_field, mut by_line) = (FxHashMap::default(), FxHashMap::default());
        for change in plan.iter().flat_map(|plan| &plan.changes) {
            let (image, tag) = (&change.update.image, &*change.update.to.tag);
            overview.pending.push((format!("{image}:{tag}"), place([&change.span])));
            let effects = change.effects.iter();
            by_field.extend(effects.map(|to| ((&to.deployment, &to.object, &to.field), tag)));
            let reached = change.update.deployments.iter().filter(|_| !change.is_override);
            by_line.extend(reached.map(|id| ((id, Some(line(&change.span))), tag)));
        }
        let findings = plan.map_or_else(|| self.check().findings, |plan| plan.findings.clone());
        let holds =
            findings.iter().filter(|one| matches!(one.code, Code::Held | Code::WouldDowngrade));
        let holds: FxHashMap<_, _> =
            holds.filter_map(|one| Some((line(one.span()?), &one.diagnostic.message))).collect();
        overview.notices = findings.iter().map(Notice::from).collect();

        // Whichever login listed an image's tags for this repository, they say what is newer.
        let lists = facts.subjects().filter_map(|subject| {
            Some(Fact::Tags(subject.image.clone().into(), facts.tags(subject)?.clone()))
        });
        let lists: Facts = lists.collect();
        let selected = self.fleet.deployments.par_iter().enumerate();
        let each = selected.filter(|(index, _)| self.is_selected(*index)).map(|(index, of)| {
            let images = of.render.images();
            let unknown = gaps(of, &images).into_iter().map(|gap| {
                (gap.deployment, if may_be_secret(&gap.origin) { withheld() } else { gap.reason })
            });
            let row = |image: &Image| {
                let (at, object) = (image.origin().as_ref().map(line), image.object.to_string());
                let Reference { name, tag, digest } = Reference::split(&image.reference);
                let policy = policies.get(&(index, at.clone())).copied();
                let pending = by_field.get(&(&of.id, &object, &image.field));
                let pending = pending.or_else(|| by_line.get(&(&of.id, at.clone())));
                let newer = newer(&image.reference, &None, &lists, now).ok().flatten();
                Row {
                    name: name.into(),
                    version: tag.or(digest).unwrap_or_default().into(),
                    cluster: of.cluster.map(|index| self.fleet.clusters[index].to_string()),
                    deployment: of.id.clone(),
                    pending: pending.map(ToString::to_string),
                    held: policy.and(at).and_then(|at| Some((*holds.get(&at)?).clone())),
                    newer: newer.and_then(Result::ok).map(|newer| {
                        [newer.patch, newer.minor, newer.major].into_iter().flatten().collect()
                    }),
                    story: (image.values.iter().flat_map(|value| steps(value, 0)))
                        .flat_map(|step| events(step, true))
                        .collect(),
                    object,
                    field: image.field.clone(),
                    policy,
                }
            };
            (images.iter().map(row).collect::<Vec<_>>(), unknown.collect::<Vec<_>>())
        });
        for (rows, unknown) in each.collect::<Vec<_>>() {
            overview.deployments += 1;
            overview.rows.extend(rows);
            overview.gaps.extend(unknown);
        }
        overview.rows.sort_by(|a, b| (&a.name, &a.deployment).cmp(&(&b.name, &b.deployment)));
        overview
    }
}

fn events(step: Step, is_own: bool) -> Vec<Event> {
    let Step { by, value, origins, before } = step;
    let own = Event { by, value: is_own.then_some(value), places: place(&origins) };
    before.into_iter().flat_map(|earlier| events(earlier, false)).chain([own]).collect()
}

fn line(span: &Span) -> Line {
    (span.path().clone(), span.line())
}

fn place<'a>(spans: impl IntoIterator<Item = &'a Span>) -> String {
    let each = spans.into_iter().map(|span| format!("{}:{}", span.file(), span.line()));
    each.collect::<Vec<_>>().join(", ")
}

/// Whether a message about this place could quote a Secret, or what one is generated from.
fn may_be_secret<'a>(span: impl IntoIterator<Item = &'a Span>) -> bool {
    span.into_iter().any(|span| {
        let (before, after) = span.file().text().split_at_checked(span.range().start).unzip();
        let before = before.and_then(|text| text.rsplit("\n---").next());
        let after = after.and_then(|text| text.split("\n---").next());
        let mut lines = before.into_iter().chain(after).flat_map(str::lines);
        // A live object is no file, and shows its kind as a manifest does.
        !(span.path().is_root() || span.path().is_yaml())
            || lines.any(|line| {
                line.starts_with("secretGenerator")
                    || (line.starts_with(['k', '{'])
                        && line.contains("kind")
                        && line.contains("Secret"))
            })
    })
}

fn withheld() -> String {
    "the message is left out, since this place may hold a secret; `repin plan` shows it".into()
}

impl From<&Finding> for Notice {
    fn from(finding: &Finding) -> Self {
        let Finding { code, severity, diagnostic, .. } = finding;
        let names_only_tags = matches!(
            code,
            Code::Held | Code::WouldDowngrade | Code::ScanFailed | Code::NoMatchingTag
        );
        let (message, help) = match !names_only_tags && may_be_secret(finding.span()) {
            true => (withheld(), String::new()),
            false => (diagnostic.message.clone(), diagnostic.help.clone().unwrap_or_default()),
        };
        Self { code: *code, severity: *severity, place: place(finding.span()), message, help }
    }
}
