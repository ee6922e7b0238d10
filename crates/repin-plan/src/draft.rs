//! From units and facts to a plan: choosing, and the findings about each choice.

use std::sync::Arc;

use jiff::Timestamp;
use rayon::prelude::*;
use repin_policy::{Choice, Facts, Need, Outcome, Verdict};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::choices::Member;
use crate::hold::{History, Pasts};
use crate::markers::Part;
use crate::objects::Named;
use crate::owners::Owner;
use crate::place::{Editors, Move, Wish, settle, waits_for_group};
use crate::rules::Bound;
use crate::units::{self, Holder, Reading, Unit, new_value};
use crate::verdicts::report;
use crate::{Change, Code, Finding, Plan, Survey, Update};

/// A plan in the making.
pub struct Draft<'a> {
    survey: &'a Survey,
    units: Vec<Unit>,
    /// For each unit, the number that it shares with the others of its group.
    groups: Vec<Option<usize>>,
    /// Each is asked once, however many units have it.
    questions: Vec<(Vec<Member>, Option<Vec<Outcome>>)>,
    /// For each unit, owner and reading: the question, and the member of it.
    asked: Vec<Vec<Vec<(usize, usize)>>>,
    /// The plan if nothing is held, and what history says of it.
    pasts: Option<(Plan, Pasts)>,
    findings: Vec<Finding>,
}

/// A unit that is to move: by which owner, and to what for each reading.
pub(crate) struct Step<'a> {
    pub index: usize,
    pub unit: &'a Unit,
    pub owner: &'a Owner,
    pub choices: Vec<(&'a Choice, &'a Outcome)>,
}

impl Survey {
    pub fn draft(&self) -> Draft<'_> {
        let (mut units, mut findings) = units::to_update(&self.pins);
        let Bound { units: ruled, findings: of_rules, mut left_out } = self.rules.bind(self);
        units.extend(ruled);
        findings.extend(of_rules);
        for pin in self.pins.iter().filter(|pin| !pin.is_selected) {
            if let Some(group) = pin.owners.iter().find_map(|owner| owner.policy.group.as_ref()) {
                left_out.extend(pin.trace.landings().map(|at| (group.clone(), at.deployment)));
            }
        }
        if self.options.applications.is_some() {
            units.retain(|unit| matches!(unit.holder, Holder::Deployed(_)));
        } else if let Some(live) = &self.options.live {
            let is_ours = |owner: &Owner| {
                owner
                    .automation
                    .as_ref()
                    .is_some_and(|automation| automation.id() == live.automation)
            };
            units.retain(|unit| unit.owners.iter().any(is_ours));
            units.iter_mut().for_each(|unit| unit.owners.sort_by_key(|owner| !is_ours(owner)));
        }
        for unit in units.extract_if(.., |unit| suspended(unit).is_some()) {
            findings.extend(suspended(&unit));
            left_out.extend(unit.memberships());
        }
        let is_cut = |unit: &mut Unit| unit.memberships().any(|one| left_out.contains(&one));
        findings.extend(units.extract_if(.., is_cut).map(|unit| {
            Code::PassedOver.at(
                unit.readings[0].at.clone(),
                "this moves only together with another image of its group, which is left alone",
                "take that one in too",
            )
        }));
        Draft::new(self, units, findings)
    }
}

/// A suspended owner wants the pin as it is, so the pin stays, whatever others want.
fn suspended(unit: &Unit) -> Option<Finding> {
    unit.owners.iter().find_map(|owner| {
        let (what, span) = match &owner.automation {
            Some(automation) if automation.is_suspended => {
                (format!("automation {}", automation.id()), &automation.span)
            }
            _ if owner.policy.is_suspended => (
                format!("policy `{}`, or its ImageRepository,", owner.policy.name),
                &owner.policy.span,
            ),
            _ => return None,
        };
        Some(Code::PassedOver.at(
            span.clone(),
            format!("{what} is suspended, so its pins stay as they are"),
            "remove `suspend: true` to resume it",
        ))
    })
}

impl<'a> Draft<'a> {
    pub(crate) fn new(survey: &'a Survey, units: Vec<Unit>, findings: Vec<Finding>) -> Self {
        let roots = units::join(units.iter().map(|unit| {
            let places = unit
                .deployments
                .iter()
                .copied()
                .map(Some)
                .chain(unit.deployments.is_empty().then_some(None));
            places.filter_map(|place| Some((unit.group()?, place))).collect()
        }));
        let groups: Vec<_> =
            units.iter().zip(roots).map(|(unit, root)| unit.group().map(|_| root)).collect();

        let members = |unit: &Unit| -> Vec<Member> {
            unit.owners
                .iter()
                .flat_map(|owner| {
                    unit.readings
                        .iter()
                        .map(|reading| Member::new(survey, unit, &owner.policy, reading))
                })
                .collect()
        };
        let mut together: FxHashMap<usize, Vec<Member>> = FxHashMap::default();
        for (unit, group) in units.iter().zip(&groups) {
            group.inspect(|&group| together.entry(group).or_default().extend(members(unit)));
        }
        let mut numbers: FxHashMap<Vec<Member>, usize> = FxHashMap::default();
        let mut asked = Vec::new();
        for (unit, group) in units.iter().zip(&groups) {
            let places = members(unit).into_iter().map(|member| {
                let all = group
                    .and_then(|group| together.get(&group).cloned())
                    .unwrap_or_else(|| vec![member.clone()]);
                let position = all.iter().position(|other| *other == member).unwrap_or(0);
                let next = numbers.len();
                (*numbers.entry(all).or_insert(next), position)
            });
            asked.push(
                places
                    .collect::<Vec<_>>()
                    .chunks(unit.readings.len().max(1))
                    .map(<[_]>::to_vec)
                    .collect(),
            );
        }
        let mut questions = vec![(Vec::new(), None); numbers.len()];
        numbers.into_iter().for_each(|(members, number)| questions[number].0 = members);
        Self { survey, units, groups, questions, asked, pasts: None, findings }
    }

    /// Only the units that are `wanted`, and the others of their groups.
    pub(crate) fn narrowed(self, wanted: impl Fn(&Unit) -> bool) -> Self {
        let own = self.units.iter().zip(&self.groups).filter(|(unit, _)| wanted(unit));
        let groups: FxHashSet<usize> = own.filter_map(|(_, group)| *group).collect();
        let all = self.units.into_iter().zip(self.groups);
        let kept = all.filter(|(unit, group)| {
            wanted(unit) || group.is_some_and(|group| groups.contains(&group))
        });
        Self::new(self.survey, kept.map(|(unit, _)| unit).collect(), self.findings)
    }

    /// Chooses, or says what it needs first. Add the answers to `facts` and call again.
    pub fn choose(&mut self, facts: &Facts, now: Timestamp) -> Result<(), Vec<Need>> {
        let choices = &self.survey.choices;
        let open = self.questions.par_iter_mut().filter(|(_, outcomes)| outcomes.is_none());
        let needs = open.flat_map_iter(|(members, outcomes)| {
            let chosen = choices.choose(members, facts, now);
            chosen.map(|chosen| *outcomes = Some(chosen)).err().unwrap_or_default()
        });
        lacking(needs.collect())
    }

    /// Each reading's image, tag and policy with what was chosen for it, once [`Draft::choose`] is done.
    pub fn outcomes(
        &self,
    ) -> impl Iterator<Item = (&Arc<Named>, Option<&repin_source::Span>, &Outcome)> {
        self.outcomes_by_deployment().map(|(_, named, at, outcome)| (named, at, outcome))
    }

    /// The same, after the deployments that each reaches.
    pub(crate) fn outcomes_by_deployment(
        &self,
    ) -> impl Iterator<Item = (&[usize], &Arc<Named>, Option<&repin_source::Span>, &Outcome)> {
        self.answered().map(|(unit, named, reading, outcome)| {
            (&unit.deployments[..], named, reading.at.as_ref(), outcome)
        })
    }

    fn answered(&self) -> impl Iterator<Item = (&Unit, &Arc<Named>, &Reading, &Outcome)> {
        self.units.iter().enumerate().flat_map(move |(index, unit)| {
            unit.owners.iter().enumerate().flat_map(move |(at, owner)| {
                let each = unit.readings.iter().zip(self.answers(index, at));
                each.map(move |(reading, outcome)| (unit, &owner.policy, reading, outcome))
            })
        })
    }

    fn answers(&self, unit: usize, owner: usize) -> impl Iterator<Item = &Outcome> {
        self.asked[unit][owner]
            .iter()
            .filter_map(|&(question, member)| self.questions[question].1.as_ref()?.get(member))
    }

    /// The proven plan, or what it needs first. `history` is read once, and only if something would change.
    pub fn plan(
        &mut self,
        facts: &Facts,
        history: &dyn History,
        now: Timestamp,
    ) -> Result<Plan, Vec<Need>> {
        self.choose(facts, now)?;
        let known = self.pasts.take();
        let mut findings = self.findings.clone();
        let mut stuck = FxHashSet::default();
        let mut steps = Vec::new();
        for index in 0..self.units.len() {
            match self.step(index, &mut findings) {
                Some(step) => steps.extend(self.moves(&step).then_some(step)),
                None => stuck.extend(self.groups[index]),
            }
        }

        self.leave_stuck(&mut steps, &stuck, &mut findings);

        // Only a plan tells where an override goes, and so where a person may have removed one.
        let (unheld, pasts) = known.unwrap_or_else(|| {
            let plan = self.settled(&steps);
            let steps = if self.survey.options.force { &[] } else { &steps[..] };
            let pasts = Pasts::read(self.survey, steps, &plan, history);
            (plan, pasts)
        });
        let (mut needs, all) = (Vec::new(), steps.len());
        steps.retain(|step| match pasts.hold(step, facts) {
            Ok(None) => true,
            Ok(Some(held)) => {
                findings.push(held);
                stuck.extend(self.groups[step.index]);
                false
            }
            Err(more) => {
                needs.extend(more);
                false
            }
        });
        if let Err(needs) = lacking(needs) {
            self.pasts = Some((unheld, pasts));
            return Err(needs);
        }
        self.leave_stuck(&mut steps, &stuck, &mut findings);
        let plan = if steps.len() == all { unheld } else { self.settled(&steps) };

        findings.extend(self.survey.standing_findings());
        findings.extend(self.survey.stale_digests());
        Ok(self.with_coverage(plan).reporting(self.survey, findings))
    }

    /// Adds what delivery must know of the images that do not change.
    fn with_coverage(&self, plan: Plan) -> Plan {
        let mut plan = Plan { unserved: self.survey.unserved_files().collect(), ..plan };
        let (mut images, mut unmatched) = (FxHashSet::default(), FxHashSet::<usize>::default());
        for (unit, named, reading, outcome) in self.answered() {
            let image = &named.policy.name;
            images.insert(image);
            let chosen = outcome.choice().map(|choice| Arc::clone(&choice.tag));
            let tags = chosen.into_iter().chain(reading.tag.as_deref().map(Into::into));
            plan.tags.extend(tags.map(|tag| (image.clone(), tag)));
            let is_unchecked = outcome.story.kept_back.iter().any(|kept| kept.why.is_unchecked());
            if is_unchecked || matches!(outcome.verdict, Verdict::ScanFailed(_)) {
                plan.undecided.push(image.clone());
            } else if outcome.verdict == Verdict::NoMatchingTag {
                plan.unserved.extend(reading.at.iter().map(|at| at.path().clone()));
                let is_ruled = matches!(unit.holder, Holder::Deployed(_));
                unmatched.extend(unit.deployments.iter().filter(|_| is_ruled));
            }
        }
        let deployments = &self.survey.fleet.deployments;
        plan.unserved.extend(unmatched.into_iter().flat_map(|index| deployments[index].files()));
        Plan { considered: images.len(), ..plan }
    }

    /// Takes out the steps whose group has an image that cannot move.
    fn leave_stuck(
        &self,
        steps: &mut Vec<Step>,
        stuck: &FxHashSet<usize>,
        findings: &mut Vec<Finding>,
    ) {
        let waits =
            |step: &mut Step| self.groups[step.index].is_some_and(|group| stuck.contains(&group));
        let waiting = steps.extract_if(.., waits);
        findings.extend(waiting.map(|step| waits_for_group(step.unit.readings[0].at.clone())));
    }

    /// The steps, placed and proven.
    fn settled(&self, steps: &[Step]) -> Plan {
        let (mut moves, mut wishes, editors) = (Vec::new(), Vec::new(), Editors::default());
        for step in steps {
            let updates = self.updates(step);
            match &step.unit.holder {
                Holder::Marked(held) => moves.push(self.changes(step, held, &updates)),
                Holder::Deployed(target) => wishes
                    .push(Wish { update: Arc::clone(&updates[0]), target: (**target).clone() }),
            }
        }
        let moves =
            moves.into_par_iter().map(|changes| Move::in_place(changes, &editors)).collect();
        settle(self.survey, moves, wishes)
    }

    /// What a unit's owners agree on. `None` where anything stands in the way.
    fn step(&self, index: usize, findings: &mut Vec<Finding>) -> Option<Step<'_>> {
        let unit = &self.units[index];
        let each = unit.owners.iter().enumerate().map(|(at, owner)| {
            let answers = || unit.readings.iter().zip(self.answers(index, at));
            findings.extend(
                answers().flat_map(|(reading, outcome)| report(&owner.policy, reading, outcome)),
            );
            let choices = answers()
                .map(|(_, outcome)| Some((outcome.choice()?, outcome)))
                .collect::<Option<_>>()?;
            Some(Step { index, unit, owner, choices })
        });
        let mut steps = each.collect::<Vec<_>>().into_iter().collect::<Option<Vec<Step>>>()?;
        let wanted = self.wanted(steps.first()?);
        if let Some(rival) = steps.iter().find(|rival| self.wanted(rival) != wanted) {
            let differing = wanted.iter().zip(self.wanted(rival)).find(|(a, b)| *a != b);
            let (ours, theirs) = differing.map_or_default(|(a, b)| (a.clone(), b));
            let place = |step: &Step| {
                step.owner
                    .automation
                    .as_ref()
                    .map_or(&step.owner.policy.span, |automation| &automation.span)
                    .clone()
            };
            findings.push(
                Code::ConflictingPin
                    .at(
                        unit.readings[0].at.clone(),
                        format!(
                            "one owner wants {ours} here and another {theirs}, so neither writes"
                        ),
                        "narrow an automation's `update.path` so that one alone covers this file, \
                         or give each cluster a pin of its own",
                    )
                    .related(place(&steps[0]), format!("wants {ours}"))
                    .related(place(rival), format!("wants {theirs}")),
            );
            return None;
        }
        Some(steps.swap_remove(0))
    }

    /// The text that each of the unit's pins should hold.
    fn wanted(&self, step: &Step) -> Vec<String> {
        let policy = &step.owner.policy.policy;
        let Holder::Marked(held) = &step.unit.holder else {
            return step
                .choices
                .iter()
                .map(|(choice, _)| new_value(Part::Tag, "@", policy, choice, false))
                .collect();
        };
        let marked = |pin: usize| &self.survey.pins[pin].marked;
        let digested: FxHashSet<usize> = held
            .iter()
            .filter(|(pin, _)| marked(*pin).marker.part == Part::Digest)
            .map(|(_, reading)| *reading)
            .collect();
        let value = |&(pin, reading): &(usize, usize)| {
            new_value(
                marked(pin).marker.part,
                marked(pin).value.as_str(),
                policy,
                step.choices[reading].0,
                digested.contains(&reading),
            )
        };
        held.iter().map(value).collect()
    }

    fn moves(&self, step: &Step) -> bool {
        match &step.unit.holder {
            Holder::Marked(held) => held
                .iter()
                .zip(self.wanted(step))
                .any(|(&(pin, _), new)| self.survey.pins[pin].marked.value.as_str() != new),
            Holder::Deployed(target) => step.choices.iter().any(|(choice, _)| !target.has(choice)),
        }
    }

    fn updates(&self, step: &Step) -> Vec<Arc<Update>> {
        let deployments = self.survey.ids(&step.unit.deployments);
        let update = |(reading, (choice, outcome)): (&Reading, &(&Choice, &Outcome))| Update {
            image: step.owner.policy.policy.name.clone(),
            from: reading.tag.clone(),
            to: (*choice).clone(),
            policy: Some(Arc::clone(&step.owner.policy)),
            story: outcome.story.clone(),
            automation: step.owner.automation.clone(),
            deployments: deployments.clone(),
            group: self.groups[step.index],
        };
        step.unit.readings.iter().zip(&step.choices).map(update).map(Arc::new).collect()
    }

    fn changes(
        &self,
        step: &Step,
        held: &[(usize, usize)],
        updates: &[Arc<Update>],
    ) -> Vec<Change> {
        let each = held.iter().zip(self.wanted(step)).map(|(&(pin, reading), new)| {
            Change::of_marker(&updates[reading], &self.survey.pins[pin].marked, new)
        });
        each.filter(|change| change.old != change.new).collect()
    }
}

pub(crate) fn lacking(mut needs: Vec<Need>) -> Result<(), Vec<Need>> {
    needs.sort();
    needs.dedup();
    if needs.is_empty() { Ok(()) } else { Err(needs) }
}
