//! Choosing: the best tag that passes its guards, with its digest, or what must be learnt first.

use jiff::Timestamp;
use rustc_hash::FxHashSet;

use crate::guards::{self, Doubt};
use crate::shortlist::{RUNNERS_UP, Shortlist, shortlist};
use crate::{
    Choice, Digest, DigestRule, Facts, KeptBack, Need, Order, Outcome, Policy, ScanError, Story,
    Verdict, Why, is_tag,
};

/// How far down the ranks guards and groups look for a tag that passes.
const MAX_TRIED: usize = 1000;

/// What the pins of one image hold now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Current<'a> {
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
    /// False where the pins name another image than the policy's.
    pub same_image: bool,
    /// Whether there is a `:digest` pin, or a whole-image pin that has a digest.
    pub wants_digest: bool,
}

/// Decides, or says what it needs first. Add the answers to `facts`, failed ones too, and call again.
pub fn choose(
    policy: &Policy,
    current: Option<Current<'_>>,
    facts: &Facts,
    now: Timestamp,
) -> Result<Outcome, Vec<Need>> {
    let member = Member { policy, current: current.unwrap_or_default(), facts, now };
    let mut outcomes = [undecided()];
    decide(&[member], &mut outcomes)?;
    let [outcome] = outcomes;
    Ok(outcome)
}

/// [`choose`] for a group, with an outcome for each image: all choose one tag, or none chooses.
/// The first policy ranks the tags that all of them admit.
pub fn choose_together(
    group: &[(&Policy, Option<Current<'_>>)],
    facts: &Facts,
    now: Timestamp,
) -> Result<Vec<Outcome>, Vec<Need>> {
    let members: Vec<_> = (group.iter())
        .map(|&(policy, current)| Member {
            policy,
            current: current.unwrap_or_default(),
            facts,
            now,
        })
        .collect();
    let mut outcomes = vec![undecided(); members.len()];
    decide(&members, &mut outcomes)?;
    Ok(outcomes)
}

fn undecided() -> Outcome {
    Outcome { verdict: Verdict::KeptBack, story: Story::default() }
}

/// Why a step gives no result.
pub(crate) enum Halt {
    Needs(Vec<Need>),
    Ends(Verdict),
}

impl From<Need> for Halt {
    fn from(need: Need) -> Self {
        Self::Needs(vec![need])
    }
}

impl From<Verdict> for Halt {
    fn from(verdict: Verdict) -> Self {
        Self::Ends(verdict)
    }
}

impl From<&ScanError> for Halt {
    fn from(error: &ScanError) -> Self {
        Self::Ends(Verdict::ScanFailed(error.clone()))
    }
}

/// One image to choose for. An image that is in no group is the only member of its own.
pub(crate) struct Member<'a> {
    pub policy: &'a Policy,
    pub current: Current<'a>,
    pub facts: &'a Facts,
    now: Timestamp,
}

impl<'a> Member<'a> {
    /// The current tag, if it is a tag of the policy's image.
    pub fn own_tag(&self) -> Option<&'a str> {
        self.current.tag.filter(|tag| self.current.same_image && is_tag(tag))
    }

    fn choice(&self, tag: &str) -> Result<Choice, Halt> {
        let Policy { subject, order, digest: rule, guards, .. } = self.policy;
        let moves_alone = *rule == DigestRule::Always || matches!(order, Order::Same(_));
        let wanted = moves_alone
            || *rule == DigestRule::IfNotPresent
            || self.current.wants_digest
            || guards.key.is_some();
        let stays = *rule == DigestRule::IfNotPresent && !moves_alone;
        let kept = self.current.digest.filter(|_| stays && self.own_tag() == Some(tag));
        let digest = match kept.and_then(|digest| Digest::parse(digest).ok()) {
            _ if !wanted => None,
            Some(kept) => Some(kept),
            None => {
                let need = || Need::Digest(subject.clone(), tag.into());
                Some(self.facts.digest(subject, tag).ok_or_else(need)?.as_ref()?.clone())
            }
        };
        Ok(Choice { tag: tag.into(), digest })
    }

    /// Guards stand between the pins and a change. What the pins hold already is not checked.
    fn check(&self, tag: &str) -> Result<(), Doubt> {
        if self.own_tag() == Some(tag) {
            match self.choice(tag) {
                Ok(Choice { digest: Some(new), .. })
                    if self.current.digest != Some(new.as_str()) => {}
                Err(Halt::Needs(_)) => {
                    return Err(Doubt::Needs(Need::Digest(
                        self.policy.subject.clone(),
                        tag.into(),
                    )));
                }
                // A digest that cannot be had fails the scan once this tag is taken.
                Ok(_) | Err(Halt::Ends(_)) => return Ok(()),
            }
        }
        guards::check(self.policy, tag, self.facts, self.now)
    }
}

fn decide(members: &[Member<'_>], outcomes: &mut [Outcome]) -> Result<(), Vec<Need>> {
    let takes_the_best = matches!(members, [only] if only.policy.guards.is_empty());
    let length = if takes_the_best { 1 } else { MAX_TRIED };
    let lists = each(members, outcomes, |member, story| shortlist(member, length, story))?;
    let tag = first_that_passes(members, &lists, outcomes)?;
    let mut blocker = None;
    if let Some(tag) = tag {
        let choices = each(members, outcomes, |member, _| member.choice(tag))?;
        blocker = choices.iter().position(Option::is_none);
        if blocker.is_none() {
            for (outcome, choice) in outcomes.iter_mut().zip(choices.into_iter().flatten()) {
                outcome.verdict = Verdict::Chosen(choice);
            }
        }
    }
    for (index, list) in lists.iter().enumerate() {
        let Some(list) = list else { continue };
        let awaited = awaited(index, members, &lists, outcomes, blocker);
        let Outcome { verdict, story } = &mut outcomes[index];
        story.kept_back.splice(..0, awaited);
        if let Verdict::Chosen(choice) = verdict {
            let below = list.ranked.iter().skip_while(|&&tag| tag != &*choice.tag).skip(1);
            story.runners_up = below.take(RUNNERS_UP).map(|&tag| tag.into()).collect();
        }
    }
    Ok(())
}

/// Takes one step for every member. One that ends there gets its verdict, and no result.
fn each<'a, T>(
    members: &[Member<'a>],
    outcomes: &mut [Outcome],
    step: impl Fn(&Member<'a>, &mut Story) -> Result<T, Halt>,
) -> Result<Vec<Option<T>>, Vec<Need>> {
    let mut needs = Vec::new();
    let results = members.iter().zip(outcomes).map(|(member, outcome)| {
        match step(member, &mut outcome.story) {
            Ok(result) => return Some(result),
            Err(Halt::Needs(more)) => needs.extend(more),
            Err(Halt::Ends(verdict)) => outcome.verdict = verdict,
        }
        None
    });
    let results = results.collect();
    if needs.is_empty() { Ok(results) } else { Err(needs) }
}

/// Goes down the tags that are open to every member, and notes each that a guard keeps back.
fn first_that_passes<'a>(
    members: &[Member<'a>],
    lists: &[Option<Shortlist<'a>>],
    outcomes: &mut [Outcome],
) -> Result<Option<&'a str>, Vec<Need>> {
    let Some((Some(first), others)) = lists.split_first() else { return Ok(None) };
    let others: Vec<FxHashSet<&str>> = others
        .iter()
        .map(|list| list.iter().flat_map(|list| &list.open).copied().collect())
        .collect();
    let common = first.open.iter().filter(|tag| others.iter().all(|open| open.contains(**tag)));

    let (mut needs, mut failed, mut undecided) = (Vec::new(), 0, 0);
    for &tag in common {
        let (mut asks, mut fails) = (Vec::new(), false);
        for (member, outcome) in members.iter().zip(&mut *outcomes) {
            match member.check(tag) {
                Ok(()) => {}
                Err(Doubt::Needs(need)) => asks.push(need),
                Err(Doubt::Fails(why)) => {
                    outcome.story.kept_back.push(KeptBack { tag: tag.into(), why });
                    fails = true;
                }
            }
        }
        if fails {
            failed += 1;
        } else if asks.is_empty() {
            return if needs.is_empty() { Ok(Some(tag)) } else { Err(needs) };
        } else {
            needs.append(&mut asks);
            undecided += 1;
            // Asking about as many tags as have failed keeps both the rounds and the waste low.
            if undecided >= failed {
                break;
            }
        }
    }
    if needs.is_empty() { Ok(None) } else { Err(needs) }
}

/// A member's best tag, if only the rest of its group keeps it from taking that.
fn awaited(
    index: usize,
    members: &[Member<'_>],
    lists: &[Option<Shortlist<'_>>],
    outcomes: &[Outcome],
    blocker: Option<usize>,
) -> Option<KeptBack> {
    let tag = *lists[index].as_ref()?.open.first()?;
    let keeps_back = |at: usize| {
        outcomes[at]
            .story
            .kept_back
            .iter()
            .any(|kept| &*kept.tag == tag && !matches!(kept.why, Why::Group { .. }))
    };
    let is_settled = members[index].own_tag() == Some(tag)
        || outcomes[index].choice().is_some_and(|choice| &*choice.tag == tag)
        || keeps_back(index)
        || blocker == Some(index);
    if is_settled {
        return None;
    }
    let lacks = |at: usize| lists[at].as_ref().is_none_or(|list| !list.open.contains(&tag));
    // Where all could take it, the first member ranks another tag higher.
    let other = (0..members.len()).find(|&at| lacks(at) || keeps_back(at)).or(blocker).unwrap_or(0);
    Some(KeptBack {
        tag: tag.into(),
        why: Why::Group { image: members[other].policy.name.clone() },
    })
}
