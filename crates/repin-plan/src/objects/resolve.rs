//! Reads a policy with its ImageRepository, and an automation with its source.

use std::sync::Arc;

use repin_fleet::Whereabouts;
use repin_source::{Diagnostic, Span, TreePath};
use repin_yaml::Node;

use super::{
    AUTOMATION, Automation, Catalog, Entry, Named, REPOSITORY, SOURCE, admits, keep_nearest,
};
use crate::{Code, Finding};

impl Catalog<'_> {
    pub(crate) fn policy(&self, entry: &Entry) -> Result<Arc<Named>, Finding> {
        entry.policy.get_or_init(|| self.read_policy(entry).map(Arc::new)).clone()
    }

    fn read_policy(&self, entry: &Entry) -> Result<Named, Finding> {
        let subject = format!("policy {}:{}", entry.namespace(), entry.name());
        self.require_known(
            entry,
            &subject,
            &["imageRepositoryRef", "policy", "filterTags", "digestReflectionPolicy", "suspend"],
        )?;
        let name =
            entry.node.text_at(&["spec", "imageRepositoryRef", "name"]).ok_or_else(|| {
                Code::BadPolicy.at(
                    entry.span(),
                    format!("{subject} names no ImageRepository"),
                    "add `spec.imageRepositoryRef.name`",
                )
            })?;
        let namespace = entry
            .node
            .str_at(&["spec", "imageRepositoryRef", "namespace"])
            .unwrap_or(entry.namespace());
        let mut repositories = self.find(REPOSITORY, Some(entry.scope), Some(namespace), name);
        keep_nearest(&mut repositories, entry.span().as_ref());
        let Some(&repository) = repositories.first() else {
            let help = match self.suggest(REPOSITORY, namespace, name) {
                Some(near) => format!("the nearest is `{near}`"),
                None => "add it, or pass the checkout that has it with --with".into(),
            };
            return Err(Code::UnknownPolicy.at(
                name.span(),
                format!("no ImageRepository named `{namespace}:{name}`"),
                help,
            ));
        };
        self.require_known(repository, &subject, &["image", "exclusionList", "suspend"])?;

        let own = entry.namespace();
        if !own.is_empty()
            && own != namespace
            && !admits(&repository.node, own, self.namespace_labels(entry.scope, own))
        {
            let message = format!(
                "{subject} uses an ImageRepository of `{namespace}`, which does not admit `{own}`"
            );
            return Err(denied(name.span(), message, &repository.node, own));
        }
        let mut named = self
            .reader
            .read(&entry.node, &repository.node)
            .map_err(|error| Code::BadPolicy.of(error.at(entry.span())))?;
        if self.is_live {
            named.policy.subject.access.login = Some(format!("{namespace}/{name}").into());
        }
        Ok(named)
    }

    /// The automations for this repository, and a finding for each that cannot work.
    pub(crate) fn automations(&self) -> (Vec<Arc<Automation>>, Vec<Finding>) {
        let (mut automations, mut findings) = (Vec::new(), Vec::new());
        for entry in self.all(AUTOMATION) {
            match self.read_automation(entry) {
                Ok(automation) => automations.extend(automation.map(Arc::new)),
                Err(finding) => findings.push(finding),
            }
        }
        let broken = self.fleet.broken().iter().filter_map(|error| error.span.as_ref());
        for span in broken.filter(|span| !self.is_live && span.file().text().contains(AUTOMATION)) {
            findings.push(Code::PassedOver.at(
                span.clone(),
                "an automation in this file cannot be read, so the pins that no other covers stay \
                 as they are",
                "mend the file",
            ));
        }
        automations.sort_by(|a, b| {
            (&a.span, a.id(), a.scope.cluster()).cmp(&(&b.span, b.id(), b.scope.cluster()))
        });
        (automations, findings)
    }

    fn read_automation(&self, entry: &Entry) -> Result<Option<Automation>, Finding> {
        let (namespace, name) = Automation::source_of(&entry.node);
        let (whereabouts, source) = if self.is_live {
            (
                Whereabouts::Here,
                self.find(SOURCE, None, Some(namespace), name)
                    .first()
                    .map(|source| source.node.clone()),
            )
        } else {
            self.fleet.source(entry.scope.cluster(), namespace, name)
        };
        if whereabouts == Whereabouts::Foreign {
            return Ok(None);
        }
        if let Some(text) =
            Automation::deciding(&entry.node, source.as_ref()).find(|text| text.contains("${"))
        {
            let id = format!("{}/{}", entry.namespace(), entry.name());
            let subject = format!("automation {}", id.trim_start_matches('/'));
            self.require_rendered(entry, &subject)?;
            return Err(self.unknown_variable(entry, &subject, text));
        }
        let mut automation = Automation::read(&entry.node, source.as_ref())
            .map_err(|error| Code::BadPolicy.of(error.at(entry.span())))?;
        automation.scope = entry.scope;
        let exists = |path: &TreePath| self.fleet.tree().resolve(path).ok().map(|(real, _)| real);
        match exists(&automation.path) {
            Some(real) => automation.path = real,
            None if whereabouts == Whereabouts::Unknown => return Ok(None),
            None => {}
        }
        Ok(Some(automation))
    }
}

/// `access-denied`, with the lines that would admit `namespace`.
pub(crate) fn denied(
    at: Option<Span>,
    message: String,
    repository: &Node,
    namespace: &str,
) -> Finding {
    let lines = format!(
        "accessFrom:\n  namespaceSelectors:\n    - matchLabels: {{kubernetes.io/metadata.name: \
         {namespace}}}"
    );
    let diagnostic = Diagnostic::new(message)
        .at(at)
        .with_help(format!("to admit it, add this to the ImageRepository's spec:\n{lines}"));
    Code::AccessDenied
        .of(diagnostic)
        .related(repository.at(&["metadata", "name"]).and_then(Node::span), "the ImageRepository")
}
