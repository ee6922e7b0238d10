//! All that the repository alone tells: what it deploys, its pins, and whose they are.

use std::sync::Arc;

use rayon::prelude::*;
use repin_fleet::{Checkout, Deployment, Fleet, Settings};
use repin_kustomize::{Offline, Outside};
use repin_policy::{ImageName, Policy, Reference};
use repin_source::{Diagnostic, Span, TreePath};
use repin_yaml::ParseCache;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::choices::Choices;
use crate::config::{Config, path_globs};
use crate::markers::{self, Marked, Part};
use crate::objects::{Automation, Catalog, Live, Named, POLICY, Scope};
use crate::owners::{Owner, Owners};
use crate::rules::Rules;
use crate::seals::Seals;
use crate::silence::Silence;
use crate::trace::Trace;
use crate::{Code, Finding, counted};

#[derive(Clone)]
pub struct Options {
    /// Other checkouts to read.
    pub with: Vec<Checkout>,
    pub outside: Arc<dyn Outside>,
    /// Only pins and findings under these paths; all where there are none.
    pub paths: Vec<TreePath>,
    /// Only these deployments, as for `--in`.
    pub within: Vec<String>,
    /// Whether the plan is to be written, and is no mere preview.
    pub writes: bool,
    /// Write despite `would-downgrade` and `held`.
    pub force: bool,
    pub no_cross_namespace_refs: bool,
    pub live: Option<Live>,
    /// The checkout whose files are a cluster's live Applications, as for [`Fleet::of_applications`].
    /// Then only the images that Image Updater is set up for are served.
    pub applications: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            with: Vec::new(),
            outside: Arc::new(Offline),
            paths: Vec::new(),
            within: Vec::new(),
            writes: false,
            force: false,
            no_cross_namespace_refs: false,
            live: None,
            applications: None,
        }
    }
}

/// A marked value, with its policy.
pub struct Pin {
    pub marked: Marked,
    /// `None` where it was not found.
    pub policy: Option<Arc<Named>>,
    /// Empty where the pin is not served.
    pub owners: Vec<Owner>,
    /// Whether the options' paths and deployments take it in.
    pub is_selected: bool,
    pub(crate) trace: Trace,
}

pub struct Survey {
    pub fleet: Fleet,
    pub branch: Option<String>,
    /// In order of place.
    pub pins: Vec<Pin>,
    /// Those for this repository.
    pub automations: Vec<Arc<Automation>>,
    pub(crate) options: Options,
    pub(crate) parsed: Arc<ParseCache>,
    pub(crate) rules: Rules,
    pub(crate) seals: Seals,
    pub(crate) silence: Silence,
    /// For each deployment, whether `--in` takes it in.
    selected: Vec<bool>,
    /// Whether a deployment follows this branch.
    is_deployed: bool,
    /// The policies that automations for other branches may use, by image.
    of_other_branches: FxHashMap<ImageName, Vec<Arc<Named>>>,
    pub(crate) findings: Vec<Finding>,
    /// Policies that are broken and that no pin uses.
    pub(crate) idle_faults: Vec<Finding>,
    pub(crate) choices: Choices,
}

impl Survey {
    /// Fails only where `repin.yaml` or the options cannot be understood. All else is a finding.
    pub fn new(here: Checkout, options: Options) -> Result<Self, Diagnostic> {
        let (parsed, branch) = (Arc::new(ParseCache::default()), here.branch.clone());
        let config = Config::load(&here.tree, &parsed)?;
        let (silence, more_files) = (Silence::new(&config)?, path_globs(&config.files)?);
        let (with, outside) = (options.with.clone(), Arc::clone(&options.outside));
        let clusters = config.cluster_settings();
        let settings = Settings { with, clusters, outside, parsed: Arc::clone(&parsed) };
        let fleet = match options.applications {
            Some(checkout) => Fleet::of_applications(here, settings, checkout),
            None => Fleet::render(here, settings),
        };
        let mut selected = vec![options.within.is_empty(); fleet.deployments.len()];
        for name in &options.within {
            fleet.select(name)?.into_iter().for_each(|index| selected[index] = true);
        }

        let mut found = markers::search(&fleet, &parsed, &more_files);
        found.marked.sort_by(|a, b| a.value.cmp(&b.value));
        let is_deployed = branch.is_some()
            && fleet.deployments.iter().any(|deployment| deployment.branch == branch);
        let catalog = Catalog::new(&fleet, options.live.as_ref());
        let (automations, mut general) = catalog.automations();
        let owners = Owners {
            fleet: &fleet,
            catalog: &catalog,
            options: &options,
            automations: &automations,
            any_unknown: !general.is_empty(),
            branch: branch.as_deref(),
            is_deployed,
        };
        let traces =
            Trace::all(&fleet, &found.marked.iter().map(Marked::telling).collect::<Vec<_>>());
        let seals = Seals::default();
        let bound = found.marked.into_par_iter().zip(traces).map(|(marked, trace)| {
            let mut ownership = owners.of(&marked, &trace);
            let misfit = marked.misfit.clone().map(|misfit| Code::BadMarker.of(misfit));
            if let Some(finding) = misfit.or_else(|| seals.over(&marked.value)) {
                (ownership.owners, ownership.findings) = (Vec::new(), vec![finding]);
            }
            let is_selected = takes_in(&options, &selected, marked.value.path(), &trace.readers)
                && !silence.leaves_alone(marked.value.path())
                && options.applications.is_none();
            let findings = if is_selected { ownership.findings } else { Vec::new() };
            (
                Pin {
                    marked,
                    policy: ownership.policy,
                    owners: ownership.owners,
                    is_selected,
                    trace,
                },
                findings,
            )
        });
        let (pins, of_pins): (Vec<Pin>, Vec<Vec<Finding>>) = bound.unzip();
        let mut findings: Vec<Finding> = of_pins.into_iter().flatten().collect();
        if catalog.all(POLICY).next().is_none() {
            one_for_no_policies(&mut findings);
        }

        blame_broken_policies(&fleet, &mut findings);

        let (rules, of_rules) =
            Rules::read(&config, &fleet, &catalog, &options, branch.as_deref(), is_deployed)?;
        findings.extend(of_rules);
        let of_other_branches = of_other_branches(&catalog, &automations, branch.as_deref());
        let clustered: Vec<_> =
            catalog.all(POLICY).filter(|entry| matches!(entry.scope, Scope::Cluster(_))).collect();
        let broken = clustered.par_iter().filter_map(|entry| catalog.policy(entry).err());
        let idle_faults = broken.filter(|finding| finding.code == Code::BadPolicy).collect();
        general.extend(found.findings);

        let mut survey = Self {
            fleet,
            branch,
            pins,
            automations,
            options,
            parsed,
            rules,
            seals,
            silence,
            selected,
            is_deployed,
            of_other_branches,
            findings,
            idle_faults,
            choices: Choices::default(),
        };
        let has_markers = survey.options.applications.is_none();
        general.retain(|finding| has_markers && survey.is_in_paths(finding.span()));
        survey.findings.extend(general);
        Ok(survey)
    }

    /// The files with a pin for which nothing can be decided: its policy or rule is suspended, broken
    /// or not found, or a render fails that would show it to a rule.
    pub(crate) fn unserved_files(&self) -> impl Iterator<Item = TreePath> {
        let is_unserved = |pin: &&Pin| pin.policy.as_ref().is_none_or(|named| named.is_suspended);
        let pins = self.pins.iter().filter(|pin| pin.is_selected).filter(is_unserved);
        let failed = self.fleet.deployments.iter().filter(|one| one.render.failure.is_some());
        let broken = self.rules.with_broken(self).into_iter().map(|at| &self.fleet.deployments[at]);
        let hidden = failed.filter(|_| !self.rules.is_empty()).chain(broken);
        pins.map(|pin| pin.marked.value.path().clone()).chain(hidden.flat_map(Deployment::files))
    }

    /// Whether `--in` takes in the deployment with this index.
    pub fn is_selected(&self, deployment: usize) -> bool {
        self.selected[deployment]
    }

    /// The branch that a deployment follows, where that is another one and this one is deployed too.
    /// An edit here reaches it only by a later merge.
    pub(crate) fn other_branch(&self, deployment: usize) -> Option<&str> {
        let branch = self.fleet.deployments[deployment].branch.as_deref();
        branch.filter(|_| self.is_deployed && branch != self.branch.as_deref())
    }

    /// The same for an edit of one file. What a deployment gets from its parent, it gets from that one's branch.
    pub(crate) fn awaited_branch(&self, deployment: usize, path: &TreePath) -> Option<&str> {
        let reads = |index: usize| self.fleet.deployments[index].render.reads.has_file(path);
        let parent = self.fleet.deployments[deployment].parent;
        self.other_branch(
            parent.filter(|&parent| reads(parent) && !reads(deployment)).unwrap_or(deployment),
        )
    }

    /// Whether `tag` does not fit `policy`, and fits a policy that serves another branch.
    pub(crate) fn is_promoted(&self, policy: &Policy, tag: &str) -> bool {
        let automated = self.of_other_branches.get(&policy.subject.image).into_iter().flatten();
        let mut others = automated.chain(&self.rules.of_other_branches).peekable();
        others.peek().is_some() && !policy.fits(tag) && others.any(|other| other.policy.fits(tag))
    }

    pub(crate) fn ids(&self, deployments: &[usize]) -> Vec<String> {
        let ids: std::collections::BTreeSet<&String> =
            deployments.iter().map(|&index| &self.fleet.deployments[index].id).collect();
        ids.into_iter().cloned().collect()
    }

    /// The marked pin that `text` has bytes of.
    pub fn pin_of(&self, text: &repin_source::Text) -> Option<&Pin> {
        text.spans().filter(|span| span.is_here()).find_map(|span| {
            let after = self.pins.partition_point(|pin| {
                (pin.marked.value.path(), pin.marked.value.range().end)
                    <= (span.path(), span.range().start)
            });
            self.pins.get(after).filter(|pin| pin.marked.value.overlaps(span))
        })
    }

    pub(crate) fn is_in_paths(&self, span: Option<&Span>) -> bool {
        let paths = &self.options.paths;
        paths.is_empty()
            || span.is_some_and(|span| {
                span.is_here() && paths.iter().any(|path| span.path().is_within(path))
            })
    }

    /// The findings of the survey and of the render.
    pub(crate) fn standing_findings(&self) -> Vec<Finding> {
        let mut problems = self.fleet.problems();
        let unreadable = self.findings.iter().filter(|one| one.code == Code::UnreadableFile);
        let unreadable: FxHashSet<&Span> = unreadable.filter_map(Finding::span).collect();
        problems.retain(|problem| {
            let at = problem.diagnostic.span.as_ref();
            let is_selected = problem.deployments.is_empty()
                || problem.deployments.iter().any(|&index| self.selected[index]);
            is_selected && self.is_in_paths(at) && at.is_none_or(|at| !unreadable.contains(at))
        });
        problems.into_iter().map(Finding::from).chain(self.findings.iter().cloned()).collect()
    }
}

impl Marked {
    /// The bytes whose arrival shows that the pin works: of a whole image its tag, since an override
    /// of the tag leaves the name standing.
    pub(crate) fn telling(&self) -> Span {
        let text = self.value.as_str();
        let name = Reference::split(text).name;
        if self.marker.part == Part::Image && name.len() < text.len() {
            self.value.slice(name.len() + 1..text.len())
        } else {
            self.value.clone()
        }
    }
}

fn of_other_branches(
    catalog: &Catalog,
    automations: &[Arc<Automation>],
    branch: Option<&str>,
) -> FxHashMap<ImageName, Vec<Arc<Named>>> {
    let others = automations
        .iter()
        .filter(|automation| automation.branch.is_some() && automation.branch.as_deref() != branch);
    let namespaces: FxHashSet<&str> =
        others.map(|automation| automation.namespace.as_str()).collect();
    let theirs = catalog.all(POLICY).filter(|entry| namespaces.contains(entry.namespace()));
    let mut by_image: FxHashMap<ImageName, Vec<Arc<Named>>> = FxHashMap::default();
    for named in theirs.filter_map(|entry| catalog.policy(entry).ok()) {
        by_image.entry(named.policy.subject.image.clone()).or_default().push(named);
    }
    by_image
}

fn takes_in(options: &Options, selected: &[bool], path: &TreePath, readers: &[usize]) -> bool {
    (options.paths.is_empty() || options.paths.iter().any(|folder| path.is_within(folder)))
        && (options.within.is_empty() || readers.iter().any(|&reader| selected[reader]))
}

/// A repository with no policies has them elsewhere, and that is one cause.
fn one_for_no_policies(findings: &mut Vec<Finding>) {
    let unknown: Vec<Finding> =
        findings.extract_if(.., |finding| finding.code == Code::UnknownPolicy).collect();
    findings.extend(unknown.first().map(|first| {
        let message =
            format!("this repository has {} and no ImagePolicy", counted(unknown.len(), "marker"));
        Code::UnknownPolicy.at(
            first.span().cloned(),
            message,
            "pass the checkout that holds the policies: --with DIR",
        )
    }));
}

/// A policy that is not found may stand in a file that cannot be parsed.
fn blame_broken_policies(fleet: &Fleet, findings: &mut [Finding]) {
    let mut broken = fleet.broken().iter().filter_map(|error| error.span.as_ref());
    let Some(place) = broken.find(|span| span.file().text().contains(POLICY)) else { return };
    for finding in findings.iter_mut().filter(|finding| finding.code == Code::UnknownPolicy) {
        let help = finding.diagnostic.help.get_or_insert_default();
        *help = format!("mend {place}, whose policies cannot be read; otherwise {help}");
    }
}
