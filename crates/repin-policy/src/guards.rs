//! Whether one tag passes a policy's guards. Each guard asks only once those before it have passed.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{Answer, Facts, Need, Policy, Why};

/// Why a tag has not passed.
pub(crate) enum Doubt {
    Needs(Need),
    Fails(Why),
}

/// A signature is checked for the digest that `facts` has for the tag, which is the one to pin.
pub(crate) fn check(
    policy: &Policy,
    tag: &str,
    facts: &Facts,
    now: Timestamp,
) -> Result<(), Doubt> {
    let Policy { subject, guards, .. } = policy;
    let about = |need: fn(_, Arc<str>) -> Need| move || need(subject.clone(), tag.into());
    if let Some(age) = guards.min_age.filter(|age| !age.is_zero()) {
        let time = learn("minAge", facts.time(subject, tag), about(Need::Time))?;
        let time = time.filter(|time| time.is_real()).ok_or(Doubt::Fails(Why::AgeUnknown))?;
        let until = time.at.checked_add(age).unwrap_or(Timestamp::MAX);
        if now < until {
            return Err(Doubt::Fails(Why::TooYoung { until }));
        }
    }
    for wanted in &guards.platforms {
        let offered = learn("platforms", facts.platforms(subject, tag), about(Need::Platforms))?;
        if !offered.iter().any(|platform| wanted.accepts(platform)) {
            return Err(Doubt::Fails(Why::LacksPlatform(wanted.clone())));
        }
    }
    let Some(key) = &guards.key else { return Ok(()) };
    let digest = learn("verify", facts.digest(subject, tag), about(Need::Digest))?;
    let need = || Need::Signature(subject.clone(), digest.clone(), key.clone());
    match learn("verify", facts.signature(subject, digest, key), need)? {
        true => Ok(()),
        false => Err(Doubt::Fails(Why::Unsigned)),
    }
}

fn learn<'a, T>(
    guard: &'static str,
    answer: Option<&'a Answer<T>>,
    need: impl FnOnce() -> Need,
) -> Result<&'a T, Doubt> {
    let answer = answer.ok_or_else(|| Doubt::Needs(need()))?;
    answer.as_ref().map_err(|error| Doubt::Fails(Why::Unchecked { guard, error: error.clone() }))
}
