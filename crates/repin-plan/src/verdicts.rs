//! What the user should know of each choice.

use crate::objects::Named;
use crate::units::Reading;
use crate::{Code, Finding, Severity, listed};
use repin_policy::{Outcome, Verdict};

pub(crate) fn report(named: &Named, reading: &Reading, outcome: &Outcome) -> Vec<Finding> {
    let (image, tag) = (&named.policy.name, reading.tag.as_deref().unwrap_or_default());
    // A variable may have made the filter another than the one that is written.
    let filter = named.policy.filter.as_ref().map(|filter| filter.pattern().as_str());
    let filter = filter.map_or_default(|pattern| format!(" (its filter is `{pattern}`)"));
    let verdict = match &outcome.verdict {
        Verdict::Chosen(_) | Verdict::KeptBack => None,
        Verdict::ScanFailed(error) => {
            Some(Code::ScanFailed.at(
                named.image_span.clone(),
                format!("{image} cannot be scanned: {}", error.message),
                error.help.as_deref().unwrap_or(
                    "its pins stay as they are; run repin again once the registry answers",
                ),
            ))
        }
        Verdict::NoMatchingTag => Some(Code::NoMatchingTag.at(
            named.span.clone(),
            format!("no tag of {image} fits {}; it has {}", named.policy.order, outcome.story),
            format!(
                "widen the policy{filter}, or push a tag that fits; `repin scan` lists the tags \
                 of {image}"
            ),
        )),
        Verdict::WouldDowngrade { best } => Some(Code::WouldDowngrade.at(
            reading.at.clone(),
            format!(
                "{tag} outranks {best}, the best tag of {image} that the registry lists, so it \
                 stays"
            ),
            format!(
                "if {tag} was withdrawn, narrow the policy so that it no longer fits, or pass \
                 --force"
            ),
        )),
        Verdict::NotAVersion => Some(Code::PassedOver.at(
            reading.at.clone(),
            if tag.is_empty() {
                format!("{image} has no tag to follow")
            } else {
                format!("{image}:{tag} is no version, so there is nothing to follow")
            },
            "give the image a rule of its own, such as `digest: true`, `semver` or `ignore: true`",
        )),
    };
    let kept = &outcome.story.kept_back;
    let held = kept.first().map(|best| {
        let others = if kept.len() > 1 {
            format!(" (so are {})", listed(kept[1..].iter().map(|kept| &kept.tag)))
        } else {
            String::new()
        };
        let is_unchecked = kept.iter().any(|kept| kept.why.is_unchecked());
        Code::Held
            .at(
                reading.at.clone(),
                format!("{image}:{} is kept back{others}: {}", best.tag, best.why),
                "it is taken once it passes the policy's guards",
            )
            .with_severity(if is_unchecked { Severity::Warning } else { Severity::Note })
    });
    verdict.into_iter().chain(held).collect()
}
