//! Objects that hang on a variable which is not in Git.

use std::collections::BTreeSet;

use repin_source::Text;

use super::{Catalog, Entry, POLICY};
use crate::{Code, Finding};

impl Catalog<'_> {
    /// `unknown-variable` for a policy that may be the one meant, once its variables are known.
    pub(crate) fn unnamed(&self, namespace: &str, name: &str) -> Option<Finding> {
        let may_be = |written: &str, wanted: &str| match written.split_once("${") {
            Some((start, _)) => {
                wanted.starts_with(start)
                    && wanted.ends_with(written.rsplit('}').next().unwrap_or_default())
            }
            None => written == wanted,
        };
        let open = self.all(POLICY).filter(|entry| {
            !entry.unknown.is_empty()
                && may_be(entry.name(), name)
                && (namespace == "." || may_be(entry.namespace(), namespace))
        });
        let entry = open.min_by_key(|entry| (entry.span(), entry.scope.cluster()))?;
        let mut names = ["name", "namespace"]
            .into_iter()
            .filter_map(|key| entry.node.text_at(&["metadata", key]));
        let reference = names.find(|text| text.contains("${"))?;
        let subject = format!("policy {}:{}", entry.namespace(), entry.name());
        Some(self.unknown_variable(entry, &subject, reference))
    }

    /// Refuses an object whose `fields` hang on a variable that is not in Git, or on a render that fails.
    pub(super) fn require_known(
        &self,
        entry: &Entry,
        subject: &str,
        fields: &[&str],
    ) -> Result<(), Finding> {
        self.require_rendered(entry, subject)?;
        let mut texts = Vec::new();
        for node in fields
            .iter()
            .filter_map(|field| entry.node.at(&["spec", field]))
            .filter(|_| !entry.unknown.is_empty())
        {
            repin_fleet::each_scalar(node, &mut |_, scalar| texts.push(scalar.text.clone()));
        }
        let used = entry
            .unknown
            .iter()
            .find(|variable| texts.iter().any(|text| text.contains(variable.reference.as_str())));
        used.map_or(Ok(()), |variable| {
            Err(self.unknown_variable(entry, subject, &variable.reference))
        })
    }

    pub(super) fn require_rendered(&self, entry: &Entry, subject: &str) -> Result<(), Finding> {
        if let Some(failed) = entry.doubted.map(|index| &self.fleet.deployments[index]) {
            let message =
                format!("{subject} is not known, because {} cannot be rendered whole", failed.id);
            return Err(Code::PassedOver.at(
                entry.span(),
                message,
                "`repin images` says why; until that is mended its pins stay as they are",
            ));
        }
        Ok(())
    }

    pub(super) fn unknown_variable(
        &self,
        entry: &Entry,
        subject: &str,
        reference: &Text,
    ) -> Finding {
        let variable =
            entry.unknown.iter().find(|variable| reference.contains(variable.reference.as_str()));
        let name = reference.split("${").nth(1).unwrap_or_default();
        let name =
            name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
        let Some((variable, cluster)) = variable.zip(entry.scope.cluster()) else {
            let help = "name the entry folder that applies it under `clusters:` in repin.yaml, \
                        with its `vars`";
            return Code::UnknownVariable.at(
                reference.span(),
                format!("{subject} depends on `${{{name}}}`, which nothing here substitutes"),
                help,
            );
        };
        // One finding stands for every cluster that has this object.
        let kind = entry.node.str_at(&["kind"]).unwrap_or_default();
        let lacking = self
            .find(kind, None, Some(entry.namespace()), entry.name())
            .into_iter()
            .filter(|other| other.unknown.iter().any(|other| other.name == variable.name));
        let clusters: BTreeSet<usize> =
            lacking.filter_map(|other| other.scope.cluster()).chain([cluster]).collect();
        let lines = clusters.iter().map(|&cluster| {
            format!(
                "\n  - {{path: {}, vars: {{{}: VALUE}}}}",
                self.fleet.clusters[cluster].folder, variable.name
            )
        });
        Code::UnknownVariable.at(
            reference.span(),
            format!(
                "{subject} depends on `${{{}}}`, whose value is not in Git: it may come from {}",
                variable.name, variable.from
            ),
            format!("add it to repin.yaml:\nclusters:{}", lines.collect::<String>()),
        )
    }
}
