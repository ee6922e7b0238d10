//! The order of the output.

use repin_source::Diagnostic;
use repin_yaml::Str;
use serde::Deserialize;

use crate::resource::{Resource, Type};
use crate::{Order, Result};

const FIRST: [&str; 22] = [
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct SortOptions {
    order: Str,
    legacy_sort_options: Option<Kinds>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Kinds {
    order_first: Vec<String>,
    order_last: Vec<String>,
}

/// The place of a type in the default order, which field specs follow too.
pub(crate) fn type_key(of: Type) -> (usize, String) {
    key(of, &FIRST, &LAST)
}

fn key(
    Type { group, version, kind }: Type,
    first: &[impl AsRef<str>],
    last: &[impl AsRef<str>],
) -> (usize, String) {
    let among_last = last
        .iter()
        .rposition(|listed| listed.as_ref() == kind)
        .map(|index| first.len() + 1 + index);
    let rank = among_last
        .or_else(|| first.iter().rposition(|listed| listed.as_ref() == kind))
        .unwrap_or(first.len());
    (rank, [or(group, "~G"), or(version, "~V"), or(kind, "~K")].join("_"))
}

fn or<'a>(part: &'a str, missing: &'a str) -> &'a str {
    if part.is_empty() { missing } else { part }
}

pub(super) fn sort(
    resources: &mut [Resource],
    options: Option<&SortOptions>,
    default: Order,
) -> Result<()> {
    let kinds = match options.map(|options| (options.order.as_str(), options)) {
        None if default == Order::Fifo => return Ok(()),
        None => None,
        Some(("fifo", SortOptions { legacy_sort_options: None, .. })) => return Ok(()),
        Some(("legacy", options)) => options.legacy_sort_options.as_ref(),
        Some((_, options)) => {
            return Err(Diagnostic::new(
                "`sortOptions.order` must be `legacy`, or `fifo` with no `legacySortOptions`",
            )
            .at(options.order.span()));
        }
    };
    resources.sort_by_cached_key(|resource| {
        let of = Type::of(&resource.node);
        let (rank, type_name) = kinds
            .map_or_else(|| type_key(of), |kinds| key(of, &kinds.order_first, &kinds.order_last));
        // Kubernetes's own Namespaces come before a custom resource of that name.
        let is_listed = kinds.is_none_or(|kinds| rank != kinds.order_first.len());
        let is_other = !(is_listed && of.kind == "Namespace" && of.group.is_empty());
        (
            rank,
            is_other,
            type_name,
            [or(resource.namespace(), "~X"), or(resource.name(), "~N")].join("|"),
        )
    });
    Ok(())
}
