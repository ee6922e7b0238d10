//! What one rule of `repin.yaml` does with the images that it matches.

use std::sync::Arc;

use repin_policy::{DigestRule, Order, Policy};
use repin_source::{Diagnostic, Span, Text};

use crate::objects::{Catalog, GuardSettings, Named, POLICY, located};
use crate::{Code, Finding, Options, config};

pub(super) enum Action {
    /// Also what a broken rule does, so that no later one takes its images.
    Ignore,
    /// The policy is for any image, and gets each one's name.
    Choose(Arc<Named>),
    Use(Arc<Named>),
}

pub(super) fn action(
    rule: &config::Rule,
    catalog: &Catalog,
    options: &Options,
) -> Result<Action, Finding> {
    let at = rule.image.span();
    let orders = [
        rule.semver.as_ref().map(|range| located(Order::semver(range), range)),
        rule.numerical.map(|direction| Ok(Order::Numerical(direction))),
        rule.alphabetical.map(|direction| Ok(Order::Alphabetical(direction))),
        rule.follow.map(|level| Ok(Order::Follow(level))),
        rule.newest.then_some(Ok(Order::Newest)),
        rule.digest.then_some(Ok(Order::Same(None))),
    ];
    let mut orders: Vec<_> = orders.into_iter().flatten().collect();
    let ways = orders.len() + usize::from(rule.policy.is_some()) + usize::from(rule.ignore);
    if ways != 1 {
        let message = if ways == 0 {
            "this rule does not say how to choose a tag"
        } else {
            "this rule has several ways to choose a tag"
        };
        return Err(Code::BadPolicy.at(
            at,
            message,
            "give it one of semver, numerical, alphabetical, follow, newest, digest, policy and \
             ignore",
        ));
    }

    let bad = |error: Diagnostic| Code::BadPolicy.of(error.at(at.clone()));
    match (orders.pop(), &rule.policy) {
        (Some(order), _) => {
            let mut policy =
                Policy::new("any", order.map_err(bad)?).map_err(|error| bad(error.into()))?;
            policy.subject.access.login =
                options.live.as_ref().map(|live| Arc::clone(&live.rule_login));
            policy.digest = if rule.digest { DigestRule::Always } else { DigestRule::Never };
            let named = Named::new(at.as_ref().map_or_default(Span::to_string), policy, at.clone());
            Ok(Action::Choose(completed(named, rule, catalog).map_err(bad)?))
        }
        (None, Some(name)) => Ok(Action::Use(
            completed(borrowed(name, catalog, options)?, rule, catalog).map_err(bad)?,
        )),
        (None, None) => Ok(Action::Ignore),
    }
}

/// The ImagePolicy that `policy: NAMESPACE:NAME` names.
fn borrowed(written: &Text, catalog: &Catalog, options: &Options) -> Result<Named, Finding> {
    let (namespace, name) = written.split_once(':').unwrap_or(("", written));
    if options
        .live
        .as_ref()
        .is_some_and(|live| live.automation.split('/').next() != Some(namespace))
    {
        return Err(Code::AccessDenied.at(
            written.span(),
            "in a cluster, a rule may use only the policies of its automation's namespace",
            "copy the policy there",
        ));
    }
    let found = catalog
        .find(POLICY, None, Some(namespace), name)
        .into_iter()
        .map(|entry| catalog.policy(entry));
    match &found.collect::<Result<Vec<_>, _>>()?[..] {
        [] => {
            let help = catalog
                .suggest(POLICY, namespace, name)
                .map_or("write NAMESPACE:NAME of an ImagePolicy".into(), |near| {
                    format!("change it to `{near}`")
                });
            Err(Code::UnknownPolicy.at(
                written.span(),
                format!("no policy named `{written}`"),
                help,
            ))
        }
        [first, others @ ..] if others.iter().all(|other| other.policy == first.policy) => {
            Ok(Named::clone(first))
        }
        _ => Err(Code::ConflictingPin.at(
            written.span(),
            format!("the clusters define `{written}` differently"),
            "write the way to choose into the rule",
        )),
    }
}

/// Adds what any rule may have.
fn completed(
    mut named: Named,
    rule: &config::Rule,
    catalog: &Catalog,
) -> Result<Arc<Named>, Diagnostic> {
    match (&rule.filter, &rule.extract) {
        (Some(pattern), extract) => {
            named.policy.filter =
                Some(catalog.reader.filter(pattern, extract.as_ref().map_or("", |text| text))?)
        }
        (None, Some(extract)) => {
            return Err(Diagnostic::new("`extract` has no `filter` to take from")
                .at(extract.span())
                .with_help("add `filter`"));
        }
        (None, None) => {}
    }
    let guards = catalog.reader.guards(&GuardSettings {
        min_age: rule.min_age.as_ref().map(|age| age.0.clone()),
        platforms: rule.platforms.iter().map(|platform| platform.0.clone()).collect(),
        key: rule.verify.as_ref().map(|verify| verify.key.0.clone()),
    })?;
    let own = &mut named.policy.guards;
    (own.min_age, own.key) = (guards.min_age.max(own.min_age), guards.key.or(own.key.take()));
    own.platforms.extend(guards.platforms);
    named.sources.extend(rule.image.span());
    Ok(Arc::new(Named {
        group: rule.group.clone().or(named.group),
        deliver: rule.deliver,
        ..named
    }))
}
