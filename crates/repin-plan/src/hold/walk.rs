//! Follows each pin's value back through the commits.

use std::cell::OnceCell;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use repin_fleet::{Deployment, each_scalar};
use repin_kustomize::kustomization_file;
use repin_policy::Reference;
use repin_source::{File, Span, Text, TreePath};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{History, Past, Revision, Version};
use crate::address::{Addresses, document_of};
use crate::draft::Step;
use crate::markers::{Part, value_of};
use crate::units::{Holder, Reading};
use crate::{Named, Survey};

/// A file at one point of the walk. It is parsed only if that cannot be avoided.
#[derive(Default)]
struct State {
    file: Option<Arc<File>>,
    addresses: OnceCell<Addresses>,
}

impl State {
    fn of(file: Option<Arc<File>>) -> Rc<Self> {
        Rc::new(Self { file, addresses: OnceCell::new() })
    }

    fn addresses(&self) -> &Addresses {
        self.addresses.get_or_init(|| self.file.as_ref().map(Addresses::of).unwrap_or_default())
    }

    fn text(&self) -> &str {
        self.file.as_ref().map_or("", |file| file.text())
    }
}

/// Parsing a file takes about as long as searching it this many times.
const SEARCHES_FOR_A_PARSE: usize = 200;

/// The later of two versions of a file, without the lines that they both start or end with.
struct Difference<'a>(&'a str);

impl<'a> Difference<'a> {
    /// `None` where searching it for that many values would take longer than parsing the file.
    fn of(after: &'a str, before: &'a str, values: usize) -> Option<Self> {
        fn shared<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> usize {
            pairs.take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum()
        }
        let lines = |text: &'a str| text.split_inclusive('\n');
        let start = shared(lines(after).zip(lines(before)));
        let (a, b) = (&after[start..], &before[start..]);
        let end = shared(lines(a).rev().zip(lines(b).rev()));
        let a = &a[..a.len() - end];
        (values * a.len() <= SEARCHES_FOR_A_PARSE * after.len()).then_some(Self(a))
    }

    fn keeps(&self, value: &str) -> bool {
        !self.0.contains(value)
    }
}

type States = FxHashMap<TreePath, Rc<State>>;
/// The files at one point of history.
type Moment<'a> = &'a dyn Fn(&TreePath) -> Rc<State>;

/// Where a value may stand. The address of a span is looked up when it is first needed.
enum Place {
    At(Span, OnceCell<String>),
    Address(TreePath, String),
    /// Where the plan adds an override, in the edited file. One that was removed stood there too.
    Added(Span, Rc<State>),
}

impl Place {
    fn at(span: &Span) -> Self {
        Self::At(span.clone(), OnceCell::new())
    }

    fn path(&self) -> &TreePath {
        match self {
            Self::At(span, _) | Self::Added(span, _) => span.path(),
            Self::Address(path, _) => path,
        }
    }

    fn address(&self, now: &States) -> &str {
        match self {
            Self::At(span, address) => address.get_or_init(|| {
                now.get(span.path())
                    .and_then(|state| state.addresses().find(span))
                    .unwrap_or_default()
                    .to_owned()
            }),
            Self::Address(_, address) => address,
            Self::Added(span, edited) => edited.addresses().find(span).unwrap_or_default(),
        }
    }
}

struct Changed {
    commit: String,
    /// Counted from the newest commit of the walk.
    number: usize,
    time: i64,
}

/// One reading's way back through history.
struct Trail<'a> {
    key: (usize, usize),
    reading: &'a Reading,
    /// The first of these that has a value decides the tag.
    tags: Vec<Place>,
    digest: Option<Place>,
    /// The files that make its deployment. A commit that adds one writes the value for the first time.
    roots: Vec<TreePath>,
    /// Where the policy is written.
    policy: Vec<Place>,
    named: &'a Named,
    /// Whether its tag is one that another branch's policy chooses. Then a merge brought it here,
    /// even one that was fast-forwarded or squashed and shows only that branch's update.
    is_promoted: bool,
    /// A person's last change, with all that such changes replaced.
    changed: Option<Changed>,
    replaced: Vec<Version>,
    /// The addresses that were other ones at this point of the walk.
    former: Renames,
    is_open: bool,
}

type Renames = FxHashMap<String, String>;

impl Trail<'_> {
    fn places(&self) -> impl Iterator<Item = &Place> {
        self.tags.iter().chain(&self.digest)
    }

    /// `None` where the pin is not there.
    fn version(&self, now: &States, then: Moment, renames: &Renames) -> Option<Version> {
        let value = |place: &Place| {
            let state = then(place.path());
            let is_as_now = now.get(place.path()).is_some_and(|now| Rc::ptr_eq(now, &state));
            if state.file.is_none() || (is_as_now && matches!(place, Place::Added(..))) {
                return None;
            }
            let address = place.address(now);
            let address = renames.get(address).map_or(address, String::as_str);
            let value = value_of(state.addresses().get(address)?);
            (!value.is_empty()).then(|| value.to_owned())
        };
        let digest = self
            .digest
            .as_ref()
            .and_then(value)
            .map(|text| text.rsplit('@').next().unwrap_or_default().to_owned());
        if self.tags.is_empty() {
            return digest.map(|digest| Version { tag: None, digest: Some(digest) });
        }
        let text = self.tags.iter().find_map(value)?;
        let reference = Reference::split(&text);
        Some(Version {
            tag: Some(reference.tag.unwrap_or(reference.name).to_owned()),
            digest: reference.digest.map(Into::into).or(digest),
        })
    }

    /// Goes after each value whose container, object or list item had another name at `earlier`.
    fn follow_renames(&mut self, now: &States, later: Moment, earlier: Moment) {
        for place in self.tags.iter().chain(&self.digest) {
            let (later, earlier) = (later(place.path()), earlier(place.path()));
            if matches!(place, Place::At(..)) && !Rc::ptr_eq(&later, &earlier) {
                let own = place.address(now);
                let address = self.former.get(own).map_or(own, String::as_str);
                if let Some(former) = earlier.addresses().renamed(later.addresses(), address) {
                    self.former.insert(own.to_owned(), former.to_owned());
                }
            }
        }
    }

    /// Whether the commit surely left the value alone, which spares parsing most versions of a file.
    fn is_untouched(&self, differences: &FxHashMap<&TreePath, Option<Difference>>) -> bool {
        let is_simple = self.changed.is_none() && self.tags.len() <= 1;
        is_simple
            && self.places().all(|place| match (place, differences.get(place.path())) {
                (Place::At(span, _), Some(Some(difference))) => difference.keeps(span.as_str()),
                (_, difference) => difference.is_none(),
            })
    }
}

struct Walk<'a> {
    trails: Vec<Trail<'a>>,
    by_path: FxHashMap<TreePath, Vec<usize>>,
    open: usize,
    now: States,
    /// The files as they were before the last commit seen.
    then: States,
    /// For files that hold policies: each commit's number, with the file as it was before.
    policy_versions: FxHashMap<TreePath, Vec<(usize, Rc<State>)>>,
    number: usize,
}

pub(super) fn pasts(
    survey: &Survey,
    steps: &[Step],
    overrides: &FxHashMap<usize, Span>,
    history: &dyn History,
) -> FxHashMap<(usize, usize), Past> {
    let mut trails: Vec<Trail> = steps.iter().flat_map(|step| trails(survey, step)).collect();
    let mut edited = States::default();
    for trail in &mut trails {
        if let Some(span) = overrides.get(&trail.key.0) {
            let file = || State::of(Some(Arc::clone(span.file())));
            let state = edited.entry(span.path().clone()).or_insert_with(file);
            trail.tags.insert(0, Place::Added(span.clone(), Rc::clone(state)));
        }
    }
    trails.retain(|trail| trail.places().next().is_some());
    if trails.is_empty() {
        return FxHashMap::default();
    }
    let mut by_path: FxHashMap<TreePath, Vec<usize>> = FxHashMap::default();
    for (index, trail) in trails.iter().enumerate() {
        let paths: FxHashSet<&TreePath> =
            trail.places().map(Place::path).chain(&trail.roots).collect();
        paths.into_iter().for_each(|path| by_path.entry(path.clone()).or_default().push(index));
    }
    let policy_versions: FxHashMap<_, _> = trails
        .iter()
        .flat_map(|trail| &trail.policy)
        .map(|place| (place.path().clone(), Vec::new()))
        .collect();
    let now: States = by_path
        .keys()
        .chain(policy_versions.keys())
        .map(|path| (path.clone(), State::of(survey.fleet.tree().read(path).ok())))
        .collect();
    let paths: Vec<TreePath> = now.keys().cloned().collect();

    let mut walk = Walk {
        open: trails.len(),
        trails,
        by_path,
        then: now.clone(),
        now,
        policy_versions,
        number: 0,
    };
    let mut failure = None;
    let walked = history.walk(&paths, &mut |revision| match walk.visit(revision) {
        Ok(()) if walk.open > 0 => ControlFlow::Continue(()),
        result => {
            failure = result.err();
            ControlFlow::Break(())
        }
    });
    walk.finish(history, walked.err().or(failure).as_deref())
}

impl Walk<'_> {
    fn visit(&mut self, revision: &Revision) -> Result<(), String> {
        self.number += 1;
        let (mut before, mut touched) = (States::default(), FxHashSet::<usize>::default());
        for (index, &path) in revision.paths.iter().enumerate() {
            let mut open = self
                .by_path
                .get(path)
                .into_iter()
                .flatten()
                .filter(|&&trail| self.trails[trail].is_open)
                .peekable();
            if open.peek().is_some() || self.policy_versions.contains_key(path) {
                touched.extend(open);
                let state = State::of((revision.before)(index)?);
                self.policy_versions
                    .get_mut(path)
                    .into_iter()
                    .for_each(|versions| versions.push((self.number, Rc::clone(&state))));
                before.insert(path.clone(), state);
            }
        }

        let after = |path: &TreePath| self.then.get(path).cloned().unwrap_or_default();
        let earlier = |path: &TreePath| before.get(path).cloned().unwrap_or_else(|| after(path));
        let differences = before.iter().filter_map(|(path, before)| {
            let values = self.by_path.get(path)?.len();
            let after = self.then.get(path).map_or("", |after| after.text());
            Some((path, Difference::of(after, before.text(), values)))
        });
        let differences = differences.collect();
        for index in touched {
            let trail: &mut Trail = &mut self.trails[index];
            let is_new = trail.places().all(|place| earlier(place.path()).file.is_none());
            if !is_new && trail.is_untouched(&differences) {
                continue;
            }
            let step = (!is_new).then(|| {
                // The commits that were passed over may have renamed something too.
                let now = |path: &TreePath| self.now.get(path).cloned().unwrap_or_default();
                trail.follow_renames(&self.now, &now, &after);
                let new = trail.version(&self.now, &after, &trail.former);
                trail.follow_renames(&self.now, &after, &earlier);
                (trail.version(&self.now, &earlier, &trail.former), new)
            });
            let (old, new) = step.unwrap_or_default();
            let is_added = |root| earlier(root).file.is_none() && after(root).file.is_some();
            let is_first = trail.roots.iter().any(is_added);
            match old {
                Some(old) if Some(&old) == new.as_ref() => {}
                Some(old)
                    if !is_first
                        && (!revision.is_update
                            || (trail.is_promoted && trail.changed.is_none())) =>
                {
                    trail.changed.get_or_insert_with(|| Changed {
                        commit: revision.name.clone(),
                        number: self.number,
                        time: revision.time,
                    });
                    trail.replaced.push(old);
                }
                _ => {
                    trail.is_open = false;
                    self.open -= 1;
                }
            }
        }
        self.then.extend(before);
        Ok(())
    }

    fn finish(
        self,
        history: &dyn History,
        failure: Option<&str>,
    ) -> FxHashMap<(usize, usize), Past> {
        let committed = std::cell::RefCell::new(States::default());
        let committed = |path: &TreePath| {
            Rc::clone(
                committed
                    .borrow_mut()
                    .entry(path.clone())
                    .or_insert_with(|| State::of(history.committed(path))),
            )
        };
        let now = |path: &TreePath| self.now.get(path).cloned().unwrap_or_default();
        let past = |trail: &Trail| {
            let Some(Changed { commit, number, time }) = &trail.changed else {
                return failure.filter(|_| trail.is_open).map(|why| Past::Unknown(why.to_owned()));
            };
            let current = trail.version(&self.now, &now, &Renames::default())?;
            let is_edited = |place: &Place| {
                let versions = self.policy_versions.get(place.path()).into_iter().flatten();
                let later =
                    versions.filter(|(at, _)| at < number).map(|(_, state)| Rc::clone(state));
                let (whole, now) = (policy_of(place.address(&self.now)), now(place.path()));
                (later.chain([committed(place.path())]))
                    .any(|then| !then.addresses().has_same(now.addresses(), whole))
            };
            // What is not committed yet is nobody's change.
            if trail.version(&self.now, &committed, &Renames::default()).as_ref() != Some(&current)
                || trail.policy.iter().any(is_edited)
                || is_edited_elsewhere(trail.named, *time, history)
            {
                return None;
            }
            // The pin may hold only a part of the tag, as in `v${version}`.
            let whole = |part: &String| {
                trail
                    .reading
                    .tag
                    .as_ref()
                    .zip(current.tag.as_ref())
                    .map_or(part.clone(), |(tag, now)| tag.replacen(now, part, 1))
            };
            let replaced = trail.replaced.iter().map(|old| Version {
                tag: old.tag.as_ref().map(whole),
                digest: old.digest.clone(),
            });
            Some(Past::Changed { commit: commit.clone(), replaced: replaced.collect() })
        };
        self.trails.iter().filter_map(|trail| Some((trail.key, past(trail)?))).collect()
    }
}

/// Whether a policy that stands in another checkout, or in a cluster, was edited after `time`.
fn is_edited_elsewhere(named: &Named, time: i64, history: &dyn History) -> bool {
    let mut sources: Vec<&Span> = named.sources.iter().filter(|span| !span.is_here()).collect();
    sources.sort();
    let is_edited = |spans: &[&Span]| {
        let file = spans[0].file();
        let Some(then) = history.elsewhere(file, time) else { return false };
        let (now, then) = (Addresses::of(file), Addresses::of(&then));
        spans
            .iter()
            .filter_map(|span| now.find(span))
            .map(policy_of)
            .any(|whole| !then.has_same(&now, whole))
    };
    named.edited_at.is_some_and(|edited| edited > time)
        || sources.chunk_by(|a, b| a.same_file(b)).any(is_edited)
}

/// The part of an address that takes in a whole policy: an ImagePolicy's spec, a rule, or Image
/// Updater's settings.
fn policy_of(address: &str) -> &str {
    let through = |part: &str| address.find(part).map(|at| &address[..at + part.len()]);
    let whole = match address.split(['/', '[']).next().unwrap_or_default() {
        "ImagePolicy" => through(".spec."),
        "|.images" => address.strip_suffix("image"),
        "ImageUpdater" => address.strip_suffix("imagename"),
        _ => through("argocd-image-updater.argoproj.io/"),
    };
    whole.unwrap_or(address)
}

fn trails<'a>(survey: &Survey, step: &Step<'a>) -> Vec<Trail<'a>> {
    let each = step.unit.readings.iter().enumerate().map(|(index, reading)| {
        let (mut tags, mut digest) = (Vec::new(), None);
        let deployment = step.unit.deployments.first().map(|&at| &survey.fleet.deployments[at]);
        match &step.unit.holder {
            Holder::Marked(held) => {
                for pin in
                    held.iter().filter(|(_, of)| *of == index).map(|(pin, _)| &survey.pins[*pin])
                {
                    match pin.marked.marker.part {
                        Part::Image | Part::Tag => {
                            tags.push(Place::at(&pin.marked.value));
                            let hidden = pin
                                .trace
                                .landings()
                                .next()
                                .into_iter()
                                .flat_map(|arrival| origins(&arrival.value));
                            tags.extend(
                                hidden
                                    .filter(|span| !span.overlaps(&pin.marked.value))
                                    .map(|span| Place::at(&span)),
                            );
                        }
                        Part::Digest => digest = Some(Place::at(&pin.marked.value)),
                        Part::Name => {}
                    }
                }
            }
            Holder::Deployed(target) => {
                let whole = &target.image.reference;
                tags.extend(removed_overrides(
                    survey,
                    &survey.fleet.deployments[target.deployment],
                    &target.image.values,
                ));
                let own = target
                    .telling()
                    .spans()
                    .filter(|span| span.is_here())
                    .max_by_key(|span| span.as_str().contains(|c: char| c.is_ascii_digit()))
                    .cloned();
                let hidden = target
                    .image
                    .values
                    .iter()
                    .filter(|value| value.contains(target.telling().as_str()))
                    .flat_map(origins);
                tags.extend(own.into_iter().chain(hidden).map(|span| Place::at(&span)));
                tags.dedup_by(
                    |a, b| matches!((a, b), (Place::At(a, _), Place::At(b, _)) if a.overlaps(b)),
                );
                digest = target
                    .reference()
                    .digest
                    .and_then(|digest| whole.sub(digest).span())
                    .filter(Span::is_here)
                    .map(|span| Place::at(&span));
            }
        }
        if let Some(deployment) = deployment {
            let own = tags
                .iter()
                .find_map(|place| if let Place::At(span, _) = place { Some(span) } else { None });
            let hidden = own.map(|own| hidden_values(deployment, own)).unwrap_or_default();
            tags.extend(hidden);
        }
        let roots = deployment.filter(|_| tags.len() > 1).map(|one| roots(survey, one));
        let policy =
            step.owner.policy.sources.iter().filter(|span| span.is_here()).map(Place::at).collect();
        Trail {
            key: (step.index, index),
            reading,
            tags,
            digest,
            roots: roots.unwrap_or_default(),
            policy,
            named: &step.owner.policy,
            is_promoted: reading
                .tag
                .as_ref()
                .is_some_and(|tag| survey.is_promoted(&step.owner.policy.policy, tag)),
            changed: None,
            replaced: Vec::new(),
            former: Renames::default(),
            is_open: true,
        }
    });
    each.collect()
}

/// The values of a chart that `own` wins over. What comes out of Helm has no such history.
fn hidden_values(deployment: &Deployment, own: &Span) -> Vec<Place> {
    let mut places = Vec::new();
    for release in &deployment.render.releases {
        each_scalar(&release.values, &mut |field, scalar| {
            if scalar.text.spans().any(|span| span.overlaps(own)) {
                let hidden = origins(&scalar.text).into_iter().filter(|span| !span.overlaps(own));
                places.extend(hidden.map(|span| Place::at(&span)));
                // Below all are the chart's own value and, where that is empty, its `appVersion`.
                if let Some(chart) =
                    release.chart.as_ref().filter(|chart| *own.path() != chart.child("values.yaml"))
                {
                    let key = format!("|.{field}").to_lowercase();
                    places.push(Place::Address(chart.child("values.yaml"), key));
                    places.push(Place::Address(chart.child("Chart.yaml"), "|.appversion".into()));
                }
            }
        });
    }
    places
}

fn roots(survey: &Survey, deployment: &Deployment) -> Vec<TreePath> {
    let declared = deployment.declaration.as_ref().and_then(|node| node.get("spec")?.span());
    let declared = declared.filter(Span::is_here).map(|span| span.path().clone());
    declared.into_iter().chain(own_kustomization(survey, deployment)).collect()
}

fn own_kustomization(survey: &Survey, deployment: &Deployment) -> Option<TreePath> {
    kustomization_file(survey.fleet.tree(), deployment.folder.as_ref()?).ok()?
}

/// Where the tag of a value came from, and then where the tags that it hides did.
fn origins(value: &Text) -> Vec<Span> {
    let tag = |text: &Text| {
        let reference = Reference::split(value_of(text));
        text.sub(reference.tag.unwrap_or(reference.name)).exact_span().filter(Span::is_here)
    };
    value.history().filter_map(tag).collect()
}

/// Where an override of the deployment's own layer would stand if there still were one.
fn removed_overrides(survey: &Survey, deployment: &Deployment, values: &[Text]) -> Vec<Place> {
    let mut lists = Vec::new();
    if let Some(folder) = &deployment.folder {
        let source_files =
            [format!(".argocd-source-{}.yaml", deployment.name), ".argocd-source.yaml".into()];
        let source_files =
            source_files.iter().filter(|_| deployment.tool == repin_fleet::Tool::ArgoCd);
        lists.extend(
            source_files.map(|name| (folder.child(name), "|.kustomize.images".to_owned(), "")),
        );
    }
    if let Some((declaration, span)) = deployment
        .declaration
        .as_ref()
        .and_then(|node| Some((node, node.get("spec")?.span().filter(Span::is_here)?)))
    {
        let document = document_of(declaration);
        lists.push((span.path().clone(), format!("{document}.spec.images"), ".newtag"));
        lists.push((span.path().clone(), format!("{document}.spec.source.kustomize.images"), ""));
    }
    lists.extend(
        own_kustomization(survey, deployment).map(|path| (path, "|.images".to_owned(), ".newtag")),
    );

    let mut names: Vec<&str> =
        values.iter().flat_map(Text::history).map(|text| Reference::split(text).name).collect();
    names.dedup();
    let places = lists.iter().flat_map(|(path, list, key)| {
        names.iter().map(move |name| Place::Address(path.clone(), format!("{list}[{name}]{key}")))
    });
    places.collect()
}
