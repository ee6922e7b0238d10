//! From a repository's tags to the best few, in order: exclusions, filter, rank, downgrades.

use std::cmp::Ordering;

use crate::choose::{Halt, Member};
use crate::rank::{Rank, Ranking};
use crate::shape::{Versioned, look_alike};
use crate::{
    Dropped, Need, Order, Policy, ScanError, ScanErrorKind, Story, TagList, Verdict, is_tag,
};

pub(crate) const RUNNERS_UP: usize = 3;
/// `newest` costs requests for every candidate.
const MAX_TIMED: usize = 10_000;

pub(crate) struct Shortlist<'a> {
    /// Best first.
    pub ranked: Vec<&'a str>,
    /// Those of them that can be taken with no step down from the current tag.
    pub open: Vec<&'a str>,
}

/// The `length` best tags for a member, and the runners-up to the last of them.
pub(crate) fn shortlist<'a>(
    member: &Member<'a>,
    length: usize,
    story: &mut Story,
) -> Result<Shortlist<'a>, Halt> {
    let Member { policy, facts, .. } = *member;
    if let Order::Same(only) = &policy.order {
        return same_tag(member, only.as_deref(), story);
    }
    let own_key = member.own_tag().and_then(|tag| Some((tag, policy.key(tag)?)));
    let mut ranking = Ranking::new(&policy.order);
    if matches!(policy.order, Order::Follow(_)) {
        let from = own_key.as_ref().map(|(_, key)| key.as_str()).or(member.current.tag);
        ranking.from = Some(from.and_then(Versioned::parse).ok_or(Verdict::NotAVersion)?);
    }
    let tags = facts.tags(&policy.subject).ok_or_else(|| Need::Tags(policy.subject.clone()))?;
    let keyed = Keyed::new(policy, tags.as_ref()?, story);
    if policy.order == Order::Newest {
        require_times(member, &keyed.tags, own_key.as_ref().map(|(tag, _)| *tag))?;
    }

    let ranker = Ranker { member, ranking };
    let best = ranker.best(&keyed, length + RUNNERS_UP, story);
    let own = own_key.as_ref().and_then(|(tag, key)| ranker.candidate(tag, key).ok());
    let is_downgrade = |to| own.as_ref().is_some_and(|own| ranker.is_downgrade(own, to));
    let first = best.first().ok_or(Verdict::NoMatchingTag)?;
    let forced = is_downgrade(first);
    if forced && !policy.may_downgrade {
        return Err(Verdict::WouldDowngrade { best: first.tag.into() }.into());
    }
    let down_to_own = best.iter().position(|c| c.is_own).map_or(length, |at| length.min(at + 1));
    let open = best.iter().take(down_to_own).filter(|to| forced || !is_downgrade(to));
    Ok(Shortlist {
        open: open.map(|candidate| candidate.tag).collect(),
        ranked: best.iter().map(|candidate| candidate.tag).collect(),
    })
}

/// The one tag whose digest is followed. It needs no list.
fn same_tag<'a>(
    member: &Member<'a>,
    only: Option<&'a str>,
    story: &mut Story,
) -> Result<Shortlist<'a>, Halt> {
    // An image with neither tag nor digest runs `latest`. A digest alone names no tag.
    let implied = member.current.digest.is_none().then_some("latest");
    let tag = only.or(member.current.tag).or(implied).filter(|tag| is_tag(tag));
    let tag = tag.ok_or(Verdict::NotAVersion)?;
    story.seen = 1;
    if member.policy.key(tag).is_none() {
        let why = if member.policy.excludes(tag) { Dropped::Excluded } else { Dropped::Filtered };
        story.dropped.insert(why, 1);
        return Err(Verdict::NoMatchingTag.into());
    }
    Ok(Shortlist { ranked: vec![tag], open: vec![tag] })
}

/// Any tag could be the newest, so one time that did not arrive leaves the choice open.
fn require_times(member: &Member<'_>, tags: &[&str], own: Option<&str>) -> Result<(), Halt> {
    let Member { policy: Policy { subject, name, .. }, facts, .. } = *member;
    if tags.len() > MAX_TIMED {
        let message = format!("{name} has {} tags to compare by time", tags.len());
        let help = format!("add a filter that leaves at most {MAX_TIMED}");
        return Err((&ScanError::new(ScanErrorKind::Other, message).with_help(help)).into());
    }
    let mut errors = tags.iter().filter_map(|tag| facts.time(subject, tag)?.as_ref().err());
    if let Some(error) = errors.find(|error| error.kind != ScanErrorKind::NotFound) {
        return Err(error.into());
    }
    let unlisted = own.filter(|own| tags.binary_search(own).is_err());
    let unasked = tags.iter().copied().chain(unlisted).filter(|t| facts.time(subject, t).is_none());
    let needs: Vec<_> = unasked.map(|tag| Need::Time(subject.clone(), tag.into())).collect();
    if needs.is_empty() { Ok(()) } else { Err(Halt::Needs(needs)) }
}

/// The tags that pass the exclusions and the filter, with their extracted keys in one buffer.
struct Keyed<'a> {
    tags: Vec<&'a str>,
    keys: String,
    /// Empty where each tag is its own key.
    key_ends: Vec<usize>,
}

impl<'a> Keyed<'a> {
    fn new(policy: &Policy, all: &'a TagList, story: &mut Story) -> Self {
        story.seen = all.len();
        let filter = policy.filter.as_ref();
        let mut extractor = filter.and_then(|f| Some(f.pattern().extractor(f.extract()?)));
        let (mut tags, mut keys, mut key_ends) = (Vec::new(), String::new(), Vec::new());
        tags.reserve(all.len());
        for tag in all.iter() {
            if policy.excludes(tag) {
                *story.dropped.entry(Dropped::Excluded).or_default() += 1;
                continue;
            }
            let passes = match &mut extractor {
                Some(extractor) => extractor.extract(tag, &mut keys),
                None => filter.is_none_or(|filter| filter.pattern().is_match(tag)),
            };
            if passes {
                tags.push(tag);
                key_ends.extend(extractor.is_some().then_some(keys.len()));
            } else {
                *story.dropped.entry(Dropped::Filtered).or_default() += 1;
            }
        }
        Self { tags, keys, key_ends }
    }

    fn key(&self, index: usize) -> &str {
        let Some(&end) = self.key_ends.get(index) else { return self.tags[index] };
        &self.keys[index.checked_sub(1).map_or(0, |before| self.key_ends[before])..end]
    }
}

struct Candidate<'a, 'k> {
    tag: &'a str,
    key: &'k str,
    rank: Rank<'k>,
    is_own: bool,
}

struct Ranker<'r> {
    member: &'r Member<'r>,
    ranking: Ranking<'r>,
}

impl Ranker<'_> {
    fn candidate<'a, 'k>(&self, tag: &'a str, key: &'k str) -> Result<Candidate<'a, 'k>, Dropped> {
        let Member { policy, facts, .. } = self.member;
        let rank = match policy.order {
            Order::Newest => match facts.time(&policy.subject, tag) {
                Some(Ok(Some(time))) if time.is_real() => Rank::Time(time.at),
                _ => return Err(Dropped::NoTime),
            },
            _ => self.ranking.rank(key)?,
        };
        Ok(Candidate { tag, key, rank, is_own: self.member.own_tag() == Some(tag) })
    }

    /// A total order, with the best first.
    fn order(&self, a: &Candidate<'_, '_>, b: &Candidate<'_, '_>) -> Ordering {
        (self.ranking.compare(&b.rank, &a.rank))
            .then(b.is_own.cmp(&a.is_own))
            .then_with(|| self.ranking.break_tie(b.key, a.key))
            .then_with(|| a.tag.cmp(b.tag))
    }

    /// One pass that holds no more than `count` candidates.
    fn best<'a, 'k>(
        &self,
        keyed: &'k Keyed<'a>,
        count: usize,
        story: &mut Story,
    ) -> Vec<Candidate<'a, 'k>> {
        let mut best = Vec::<Candidate<'a, 'k>>::new();
        // Better tags tend to come last in byte order. Meeting them first spares the others a search.
        for (index, tag) in keyed.tags.iter().enumerate().rev() {
            match self.candidate(tag, keyed.key(index)) {
                Err(why) => *story.dropped.entry(why).or_default() += 1,
                Ok(new) if best.get(count - 1).is_some_and(|c| self.order(c, &new).is_lt()) => {}
                Ok(new) => {
                    best.truncate(count - 1);
                    best.insert(best.partition_point(|c| self.order(c, &new).is_lt()), new);
                }
            }
        }
        best
    }

    fn is_downgrade(&self, own: &Candidate<'_, '_>, to: &Candidate<'_, '_>) -> bool {
        self.ranking.compare(&own.rank, &to.rank).is_gt()
            && (!matches!(self.ranking.order, Order::Alphabetical(_))
                || look_alike(own.key, to.key))
    }
}
