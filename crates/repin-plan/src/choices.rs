//! Asks the policies, and remembers what they chose.

use jiff::Timestamp;
use repin_policy::{
    Current, DigestRule, Facts, Need, Order, Outcome, Policy, TagList, choose_together,
};
use repin_source::Memo;

use crate::Survey;
use crate::objects::Named;
use crate::units::{Holder, Reading, Unit};

/// One image of a question: a policy, and what is pinned now. A group asks for several at once.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Member {
    policy: Policy,
    tag: Option<String>,
    digest: Option<String>,
    same_image: bool,
}

/// The choices that rest on a list of tags alone, each with its list. A survey that is planned from
/// again, as in the daemon, then ranks only the lists that changed.
#[derive(Default)]
pub(crate) struct Choices(Memo<Member, (TagList, Outcome)>);

impl Choices {
    pub(crate) fn choose(
        &self,
        members: &[Member],
        facts: &Facts,
        now: Timestamp,
    ) -> Result<Vec<Outcome>, Vec<Need>> {
        let group: Vec<_> = members.iter().map(|one| (&one.policy, Some(one.current()))).collect();
        let afresh = || choose_together(&group, facts, now);
        let [member] = members else { return afresh() };
        let Policy { subject, order, guards, .. } = &member.policy;
        let needs_no_more = guards.is_empty() && *order != Order::Newest;
        let Some(Ok(tags)) = facts.tags(subject).filter(|_| needs_no_more) else { return afresh() };
        if let Some((_, outcome)) = self.0.get(member).filter(|(ranked, _)| ranked == tags) {
            return Ok(vec![outcome]);
        }
        let outcomes = afresh()?;
        if let [outcome] = &outcomes[..]
            && outcome.choice().is_some_and(|choice| choice.digest.is_none())
        {
            self.0.get_or(member, || (tags.clone(), outcome.clone()));
        }
        Ok(outcomes)
    }
}

impl Member {
    pub(crate) fn new(survey: &Survey, unit: &Unit, named: &Named, reading: &Reading) -> Self {
        let mut policy = Policy { may_downgrade: survey.options.force, ..named.policy.clone() };
        // Force ends a wait. It never vouches for a signature or a platform.
        policy.guards.min_age.take_if(|_| survey.options.force);
        let is_ruled = matches!(unit.holder, Holder::Deployed(_));
        // Under a rule a digest changes only with its tag.
        if is_ruled && reading.digest.is_some() && policy.digest == DigestRule::Never {
            policy.digest = DigestRule::IfNotPresent;
        }
        Self {
            same_image: reading.is_of(&policy),
            policy,
            tag: reading.tag.clone(),
            digest: reading.digest.clone(),
        }
    }

    fn current(&self) -> Current<'_> {
        Current {
            tag: self.tag.as_deref(),
            digest: self.digest.as_deref(),
            same_image: self.same_image,
            wants_digest: self.digest.is_some(),
        }
    }
}
