//! Whether a policy was edited, which ends a hold.

use repin_source::Span;

use super::History;
use crate::Named;
use crate::address::Addresses;

const UPDATER: &str = "argocd-image-updater.argoproj.io/";
/// The annotations of Image Updater that take part in choosing a tag.
const CHOOSING: [&str; 4] = ["update-strategy", "allow-tags", "ignore-tags", "platforms"];

/// Whether the policy that `now` has at `address` was another one `then`.
pub(super) fn differs(named: &Named, address: &str, now: &Addresses, then: &Addresses) -> bool {
    let whole = policy_of(address);
    match whole.ends_with(UPDATER).then(|| settings(now, whole, &named.policy.name)).flatten() {
        Some(own) => Some(own) != settings(then, whole, &named.policy.name),
        None => !then.has_same(now, whole),
    }
}

/// Whether a policy that stands in another checkout, or in a cluster, was edited after `time`.
pub(super) fn is_edited_elsewhere(named: &Named, time: i64, history: &dyn History) -> bool {
    let mut sources: Vec<&Span> = named.sources.iter().filter(|span| !span.is_here()).collect();
    sources.sort();
    let is_edited = |spans: &[&Span]| {
        let file = spans[0].file();
        let Some(then) = history.elsewhere(file, time) else { return false };
        let (now, then) = (Addresses::of(file), Addresses::of(&then));
        let mut addresses = spans.iter().filter_map(|span| now.find(span));
        addresses.any(|address| differs(named, address, &now, &then))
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
        _ => through(UPDATER),
    };
    whole.unwrap_or(address)
}

/// Of the annotations that start with `prefix`, those that choose for this image, after its list items.
fn settings<'a>(
    file: &'a Addresses,
    prefix: &'a str,
    image: &str,
) -> Option<Vec<(&'a str, &'a str)>> {
    let lists =
        file.below(prefix).filter_map(|(key, list)| Some((key.strip_prefix("image-list")?, list)));
    // Each line of a long list has an address of its own, which ends in its first alias.
    let items = lists.flat_map(|(line, list)| {
        let first = line.trim_prefix('.');
        list.split(',').map(move |item| {
            item.trim()
                .split_once('=')
                .filter(|(alias, _)| !alias.contains(':'))
                .unwrap_or((first, item.trim()))
        })
    });
    let own: Vec<(&str, &str)> = items
        .filter(|(_, item)| {
            item.strip_prefix(image).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
        })
        .collect();
    let chooses = |key: &str| match key.rsplit_once('.') {
        Some((of, setting)) => {
            CHOOSING.contains(&setting)
                && own.iter().any(|(alias, _)| alias.eq_ignore_ascii_case(of))
        }
        None => CHOOSING.contains(&key),
    };
    let more =
        file.below(prefix).filter(|(key, _)| chooses(key)).map(|(key, text)| (key, text.as_str()));
    (!own.is_empty()).then(|| own.iter().copied().chain(more).collect())
}
