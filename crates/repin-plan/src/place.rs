//! Where to write. A marker's place is given; for a rule, `set` and `promote` the ways are tried in turn.

use std::ops::Range;
use std::sync::Arc;

use repin_fleet::{Image, Want, WriteBack};
use repin_policy::{Choice, ImageName, Reference};
use repin_source::{Diagnostic, File, Memo, Span, Splice, Text, TreeName, TreePath};
use repin_yaml::edit::Editor;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::markers::Part;
use crate::prove::{self, Refusal, prove};
use crate::survey::sealed;
use crate::trace::{Arrival, Stage, Trace};
use crate::{Change, Code, Finding, Plan, Proof, Severity, Survey, Update};

/// An image of one deployment.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub deployment: usize,
    pub image: Image,
    /// False for an `images` entry of a deployment that cannot be rendered whole.
    pub is_rendered: bool,
    pub write_back: WriteBack,
    /// The deployments that may move with it.
    pub peers: Arc<FxHashSet<usize>>,
    /// Another repository to run, for a promotion.
    pub rename: Option<String>,
    /// Whether the user named this image, and did not just catch it with a glob.
    pub is_named: bool,
}

/// A target, and the update that it should get.
#[derive(Clone, Debug)]
pub(crate) struct Wish {
    pub update: Arc<Update>,
    pub target: Target,
}

/// Changes that stand or fall together.
#[derive(Clone, Debug, Default)]
pub(crate) struct Move {
    pub changes: Vec<Change>,
    pub splices: Vec<Splice>,
    /// For each change: which splice holds its new text, and where.
    pub values: Vec<(usize, Range<usize>)>,
    /// What it is for, where repin chose the place.
    pub aims: Vec<Wish>,
    /// The index of each aim among all wishes.
    wishes: Vec<usize>,
}

pub(crate) type Editors = Memo<TreePath, Arc<Editor>>;

impl Move {
    pub(crate) fn in_place(changes: Vec<Change>, editors: &Editors) -> Self {
        let mut one = Self::default();
        for change in &changes {
            let editor =
                editors.get_or(change.span.path(), || Arc::new(Editor::of(change.span.file())));
            let placed = editor.replace(&change.span, &change.new);
            one.values.extend(placed.values.into_iter().map(|value| (one.splices.len(), value)));
            one.splices.push(placed.splice);
        }
        Self { changes, ..one }
    }

    fn group(&self) -> Option<usize> {
        self.changes.iter().find_map(|change| change.update.group)
    }
}

impl Target {
    pub(crate) fn reference(&self) -> Reference<'_> {
        Reference::split(&self.image.reference)
    }

    pub(crate) fn has(&self, choice: &Choice) -> bool {
        self.rename.is_none() && holds(self.reference(), choice)
    }

    /// The tag with its origins, or else the digest, or else the name.
    pub(crate) fn telling(&self) -> Text {
        let reference = self.reference();
        self.image.reference.sub(reference.tag.or(reference.digest).unwrap_or(reference.name))
    }
}

fn holds(reference: Reference, choice: &Choice) -> bool {
    reference.tag == Some(&choice.tag)
        && reference.digest == choice.digest.as_ref().map(|digest| digest.as_str())
}

impl Wish {
    pub(crate) fn is_met_by(&self, image: &str) -> bool {
        let (now, name) = (
            Reference::split(image),
            self.target.rename.as_deref().unwrap_or(self.target.reference().name),
        );
        holds(now, &self.update.to)
            && ImageName::parse(now.name).ok() == ImageName::parse(name).ok()
    }

    fn want<'a>(&'a self, marker: Option<&'a str>, way: usize) -> Want<'a> {
        let (Target { deployment, image, rename, write_back, .. }, to) =
            (&self.target, &self.update.to);
        let digest = to.digest.as_ref().map(|digest| digest.as_str());
        Want {
            deployment: *deployment,
            image,
            name: rename.as_deref(),
            tag: &to.tag,
            digest,
            marker,
            target: write_back,
            way,
        }
    }

    /// The changes to the bytes that the deployed value comes from, if they are all in this repository.
    fn at_origin(&self) -> Option<Vec<Change>> {
        let (whole, now, to) =
            (&self.target.image.reference, self.target.reference(), &self.update.to);
        let digest = to.digest.as_ref().map(|digest| digest.as_str());
        let tag =
            Reference { name: &to.tag, tag: None, digest: digest.filter(|_| now.digest.is_none()) }
                .to_string();
        let both = format!("{}@{}", to.tag, digest.unwrap_or_default());
        let mut parts = match (now.tag?, now.digest, &whole[now.name.len() + 1..]) {
            (old, None, _) => vec![(Part::Tag, old, tag.as_str())],
            _ if digest.is_none() => return None,
            (old, Some(_), version) if old != tag && whole.sub(version).exact_span().is_some() => {
                vec![(Part::Tag, version, both.as_str())]
            }
            (old, Some(old_digest), _) => {
                vec![(Part::Tag, old, tag.as_str()), (Part::Digest, old_digest, digest?)]
            }
        };
        parts.extend(self.target.rename.as_deref().map(|name| (Part::Name, now.name, name)));
        let differing = parts.into_iter().filter(|(_, old, new)| old != new);
        differing
            .map(|(part, old, new)| {
                rewrite(&whole.sub(old), new)
                    .map(|(span, new)| Change::new(&self.update, &span, part, new))
            })
            .collect()
    }

    /// The change to a value that holds the whole image, for one that has no tag yet.
    fn as_whole(&self) -> Option<Vec<Change>> {
        let span = self.target.image.reference.exact_span().filter(Span::is_here)?;
        let (name, to) = (
            self.target.rename.as_deref().unwrap_or(self.target.reference().name),
            &self.update.to,
        );
        let new = Reference {
            name,
            tag: Some(&to.tag),
            digest: to.digest.as_ref().map(|digest| digest.as_str()),
        };
        self.target
            .reference()
            .tag
            .is_none()
            .then(|| vec![Change::new(&self.update, &span, Part::Image, new.to_string())])
    }
}

/// The one part of `old` whose replacement turns all of it into `new`, as `1.2` in `v${version}-alpine`.
fn rewrite(old: &Text, new: &str) -> Option<(Span, String)> {
    let editable = old.parts().filter(|part| part.verbatim && part.span.is_here());
    let fitting = editable.filter_map(|part| {
        Some((
            part.span,
            new.strip_prefix(&old[..part.range.start])?.strip_suffix(&old[part.range.end..])?,
        ))
    });
    fitting
        .max_by_key(|(span, _)| span.as_str().contains(|c: char| c.is_ascii_digit()))
        .map(|(span, new)| (span, new.to_owned()))
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    AtOrigin,
    Override(usize),
    AsWhole,
    None,
}

impl Way {
    fn next(self) -> Self {
        match self {
            Self::AtOrigin => Self::Override(0),
            Self::Override(way) => Self::Override(way + 1),
            Self::AsWhole | Self::None => Self::None,
        }
    }
}

/// Finds each wish a place that proof accepts, and proves it all together with the given moves.
pub(crate) fn settle(survey: &Survey, mut given: Vec<Move>, wishes: Vec<Wish>) -> Plan {
    let mut placer = Placer {
        survey,
        ways: vec![Way::AtOrigin; wishes.len()],
        refusals: vec![None; wishes.len()],
        wishes,
        editors: Editors::default(),
    };
    let mut findings = Vec::new();
    loop {
        let placed = placer.moves();
        let proven = prove(survey, given.drain(..).chain(placed).collect());
        let mut failed_groups: FxHashSet<usize> =
            placer.hopeless().filter_map(|(wish, _)| wish.update.group).collect();
        let mut is_settled = true;
        for (one, Refusal { why, image }) in proven.dropped {
            let finding = broken(&one, why, image.as_deref());
            if one.aims.is_empty() {
                failed_groups.extend(one.group());
                findings.push(finding);
            } else {
                placer.reject(&one, &finding, image.as_deref());
                is_settled = false;
            }
        }
        let (mut moves, mut chosen): (Vec<Move>, Vec<Move>) =
            proven.moves.into_iter().partition(|one| one.aims.is_empty());
        for one in chosen
            .extract_if(.., |one| one.changes.iter().any(|change| change.proof == Proof::NoEffect))
        {
            let idle = one.changes.iter().find(|change| change.proof == Proof::NoEffect);
            idle.inspect(|change| {
                placer.reject(&one, &without_effect(change), Some(&change.update.image))
            });
            is_settled = false;
        }

        let waits =
            |one: &mut Move| one.group().is_some_and(|group| failed_groups.contains(&group));
        for one in moves.extract_if(.., waits).chain(chosen.extract_if(.., waits)) {
            let waiting = waits_for_group(one.changes.first().map(|change| change.span.clone()));
            placer.give_up(&one, &waiting);
            findings.push(waiting);
            is_settled = false;
        }
        if is_settled {
            findings.extend(prove::shadowed(survey, &moves));
            findings.extend(placer.hopeless().map(|(_, finding)| finding));
            let mut changes: Vec<Change> =
                moves.iter().chain(&chosen).flat_map(|one| one.changes.iter().cloned()).collect();
            changes.sort_by(|a, b| a.span.cmp(&b.span));
            let wishes = chosen.into_iter().flat_map(|one| one.aims).collect();
            return Plan {
                changes,
                findings,
                edits: proven.edits,
                moves,
                wishes,
                ..Plan::default()
            };
        }
        given = moves;
    }
}

fn broken(one: &Move, mut why: Diagnostic, image: Option<&str>) -> Finding {
    let change = one
        .changes
        .iter()
        .find(|change| Some(change.update.image.as_str()) == image)
        .or(one.changes.first());
    why.message =
        format!("{} is not written: {}", change.map_or("this", |change| &change.new), why.message);
    why.help.get_or_insert_with(|| {
        "mend that, or narrow the policy so that it passes over this tag".into()
    });
    Code::BreaksRender.of(why.at(change.map(|change| change.span.clone())))
}

fn without_effect(change: &Change) -> Finding {
    let message =
        format!("{} is not written: here it would change nothing that is deployed", change.new);
    Code::ShadowedPin
        .at(
            change.span.clone(),
            message,
            "`repin explain` shows what has the last word on this image",
        )
        .with_severity(Severity::Error)
}

fn nowhere(target: &Target, mut why: Diagnostic) -> Finding {
    why.help.get_or_insert_with(|| "give the deployment a value of its own for this image, take in all deployments that share it, or ignore the image".into());
    let finding = Code::NoPlace.of(why);
    if target.is_named { finding } else { finding.with_severity(Severity::Warning) }
}

pub(crate) fn waits_for_group(at: Option<Span>) -> Finding {
    Code::Held.at(
        at,
        "this waits for another image of its group, which cannot move",
        "see what is reported for that image",
    )
}

struct Placer<'a> {
    survey: &'a Survey,
    wishes: Vec<Wish>,
    /// For each wish: the way to try next, and why the first one failed.
    ways: Vec<Way>,
    refusals: Vec<Option<Finding>>,
    editors: Editors,
}

impl Placer<'_> {
    /// Sends a move's wishes on to their next way: those for `image`, where the fault lies with one.
    fn reject(&mut self, one: &Move, why: &Finding, image: Option<&str>) {
        let guilty: Vec<usize> = one
            .wishes
            .iter()
            .copied()
            .filter(|&index| Some(self.wishes[index].update.image.as_str()) == image)
            .collect();
        for &index in if guilty.is_empty() { &one.wishes } else { &guilty } {
            self.ways[index] = self.ways[index].next();
            self.refusals[index].get_or_insert_with(|| why.clone());
        }
    }

    fn give_up(&mut self, one: &Move, why: &Finding) {
        for &index in &one.wishes {
            (self.ways[index], self.refusals[index]) = (Way::None, Some(why.clone()));
        }
    }

    fn hopeless(&self) -> impl Iterator<Item = (&Wish, Finding)> {
        (0..self.wishes.len()).filter(|&index| self.ways[index] == Way::None).map(|index| {
            let wish = &self.wishes[index];
            (
                wish,
                self.refusals[index].clone().unwrap_or_else(|| {
                    nowhere(&wish.target, self.survey.fleet.why_no_override(&wish.want(None, 0)))
                }),
            )
        })
    }

    /// Each wish at its present way. One that has no place there goes on to the next way at once.
    fn moves(&mut self) -> Vec<Move> {
        let mut moves = self.in_place(Way::AtOrigin, Wish::at_origin);
        moves.extend(self.overrides());
        moves.extend(self.in_place(Way::AsWhole, Wish::as_whole));
        for one in &mut moves {
            one.aims = one.wishes.iter().map(|&index| self.wishes[index].clone()).collect();
        }
        for one in moves
            .extract_if(.., |one| one.changes.iter().any(|change| self.forbids(change).is_some()))
            .collect::<Vec<_>>()
        {
            one.changes
                .iter()
                .find_map(|change| self.forbids(change))
                .inspect(|why| self.give_up(&one, why));
        }
        moves
    }

    fn forbids(&self, change: &Change) -> Option<Finding> {
        let ignored = || {
            Code::PassedOver.at(
                change.span.clone(),
                format!("{} would be written here, and repin.yaml ignores this file", change.new),
                "",
            )
        };
        sealed(&change.span)
            .or_else(|| self.survey.silence.leaves_alone(change.span.path()).then(ignored))
    }

    fn in_place(&mut self, way: Way, changes_of: fn(&Wish) -> Option<Vec<Change>>) -> Vec<Move> {
        let fleet = &self.survey.fleet;
        let trying: Vec<usize> =
            (0..self.wishes.len()).filter(|&index| self.ways[index] == way).collect();
        let in_target = |wish: &Wish, change: &Change| {
            fleet.is_in_target(wish.target.deployment, &wish.target.write_back, &change.span)
        };
        let placed =
            trying.iter().filter_map(|&index| Some((index, changes_of(&self.wishes[index])?)));
        let placed: Vec<_> = placed
            .filter(|(index, changes)| {
                changes.iter().all(|change| in_target(&self.wishes[*index], change))
            })
            .collect();

        // Wishes that share bytes make one move, if they agree on them.
        let roots = crate::units::join(
            placed.iter().map(|(_, changes)| changes.iter().map(|change| &change.span).collect()),
        );
        let mut joined: FxHashMap<usize, (Vec<usize>, Vec<Change>)> = FxHashMap::default();
        for ((index, changes), root) in placed.iter().zip(roots) {
            let (wishes, all) = joined.entry(root).or_default();
            wishes.push(*index);
            all.extend(changes.iter().cloned());
        }
        let mut joined: Vec<_> = joined.into_values().collect();
        joined.sort_by_key(|(wishes, _)| wishes[0]);
        for (_, changes) in &mut joined {
            changes.sort_by(|a, b| (&a.span, &a.new).cmp(&(&b.span, &b.new)));
            changes.dedup_by(|a, b| a.span == b.span && a.new == b.new);
        }

        let spans: Vec<Span> = joined
            .iter()
            .flat_map(|(_, changes)| changes)
            .map(|change| change.span.clone())
            .collect();
        let mut traces = Trace::all(fleet, &spans).into_iter();
        let mut moves = Vec::new();
        for (wishes, changes) in joined {
            let may_move = |deployment: usize| {
                wishes.iter().any(|&index| self.wishes[index].target.peers.contains(&deployment))
            };
            let traces: Vec<Trace> = traces.by_ref().take(changes.len()).collect();
            // What is pushed cannot share its bytes with what waits for a review.
            let deliver = |index: usize| self.wishes[index].update.policy.as_ref()?.deliver;
            let agree = changes.windows(2).all(|pair| pair[0].span != pair[1].span)
                && wishes.windows(2).all(|pair| deliver(pair[0]) == deliver(pair[1]));
            if agree && traces.iter().all(|trace| sharers(trace).all(may_move)) {
                moves.push(Move { wishes, ..Move::in_place(changes, &self.editors) });
            }
        }
        self.pass_over(&trying, &moves, way.next());
        moves
    }

    fn overrides(&mut self) -> Vec<Move> {
        let trying = (0..self.wishes.len()).filter_map(|index| {
            if let Way::Override(way) = self.ways[index] { Some((index, way)) } else { None }
        });
        let (trying, ways): (Vec<usize>, Vec<usize>) = trying.unzip();
        // An override that hides a marked pin carries its marker, so that updates go on.
        let marker = |&index: &usize| {
            self.survey
                .pin_of(&self.wishes[index].target.telling())
                .map(|pin| pin.marked.marker.policy())
        };
        let markers: Vec<_> = trying.iter().map(marker).collect();
        let wants = trying
            .iter()
            .zip(ways)
            .zip(&markers)
            .map(|((&index, way), marker)| self.wishes[index].want(marker.as_deref(), way));

        let mut moves = Vec::new();
        for added in self.survey.fleet.overrides(&wants.collect::<Vec<_>>()) {
            let mut one = Move::default();
            for (want, splice, value) in added.values {
                one.wishes.push(trying[want]);
                if !one.values.contains(&(splice, value.clone())) {
                    one.changes.push(self.hiding(
                        &self.wishes[trying[want]],
                        &added.splices[splice],
                        &value,
                    ));
                    one.values.push((splice, value));
                }
            }
            one.wishes.sort_unstable();
            one.wishes.dedup();
            moves.push(Move { splices: added.splices, ..one });
        }
        self.pass_over(&trying, &moves, Way::AsWhole);
        moves
    }

    fn hiding(&self, wish: &Wish, splice: &Splice, value: &Range<usize>) -> Change {
        let created = || File::new(TreeName::here(), splice.path.clone(), Vec::new());
        let span = self
            .survey
            .fleet
            .tree()
            .read(&splice.path)
            .unwrap_or_else(|_| created())
            .span(splice.range.clone());
        let change = Change::new(
            &wish.update,
            &span,
            Part::Tag,
            splice.text.get(value.clone()).unwrap_or_default().to_owned(),
        );
        Change {
            old: wish.target.reference().tag.unwrap_or_default().to_owned(),
            is_override: true,
            ..change
        }
    }

    /// Sends on the wishes among `tried` that are in none of the moves.
    fn pass_over(&mut self, tried: &[usize], moves: &[Move], next: Way) {
        let placed: FxHashSet<usize> =
            moves.iter().flat_map(|one| one.wishes.iter().copied()).collect();
        tried
            .iter()
            .filter(|index| !placed.contains(index))
            .for_each(|&index| self.ways[index] = next);
    }
}

/// The deployments that read a place, even if they override its value. One that only carries the
/// value to another, in a spec or a ConfigMap, does not count.
fn sharers(trace: &Trace) -> impl Iterator<Item = usize> {
    let carries = |arrival: &Arrival| arrival.stage == Stage::HandedOn || arrival.carries_values();
    let mut only_carries: FxHashMap<usize, bool> = FxHashMap::default();
    for arrival in trace.arrivals.iter().chain(&trace.overwritten) {
        *only_carries.entry(arrival.deployment).or_insert(true) &= carries(arrival);
    }
    // A spec or a variable that a deployment is given and does not use is no place that it reads.
    let unseen = trace
        .file_readers
        .iter()
        .copied()
        .filter(|reader| !only_carries.contains_key(reader))
        .collect::<Vec<_>>();
    only_carries
        .into_iter()
        .filter(|(_, carries)| !carries)
        .map(|(deployment, _)| deployment)
        .chain(unseen)
}
