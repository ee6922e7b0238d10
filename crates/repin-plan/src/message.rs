//! Commit messages: an automation's Go template, or repin's own.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use repin_gosyntax::template::{Options, TemplateError, Value};
use repin_policy::ImageName;
use repin_source::Diagnostic;

use crate::markers::Written;
use crate::{Automation, Change, Plan, Proof, Update, counted, listed};

/// Git's tools cut a longer subject.
const MAX_SUBJECT: usize = 72;

pub(crate) fn bad_template(error: TemplateError) -> Diagnostic {
    let mut error = Diagnostic::from(error);
    error.message = format!("the commit message template cannot be used: {}", error.message);
    error.with_help("it is a Go template over .Changed, .Updated, .Values and .AutomationObject")
}

impl Update {
    /// `1.0.0 -> 1.1.0`, or the digest where the tag stays.
    pub fn step(&self) -> String {
        match (&self.from, &self.to.digest) {
            (Some(from), _) if **from != *self.to.tag && !self.to.tag.is_empty() => {
                format!("{from} -> {}", self.to.tag)
            }
            (_, Some(digest)) => {
                format!("{}@{}:{:.12}", self.to.tag, digest.algorithm(), digest.hex())
            }
            _ => self.to.tag.to_string(),
        }
    }
}

impl Plan {
    /// One line that starts with `verb`, such as `Update ghcr.io/acme/app to 1.1.0`.
    pub fn title(&self, verb: &str) -> String {
        let images: BTreeSet<(&str, &str)> = (self.updates())
            .map(|Update { image, to, .. }| {
                (image.as_str(), if to.tag.is_empty() { "a digest" } else { &to.tag })
            })
            .collect();
        let short = |image: &'_ str| image.rsplit('/').next().unwrap_or(image).to_owned();
        let titles = match Vec::from_iter(&images)[..] {
            [(image, tag)] => vec![
                format!("{verb} {image} to {tag}"),
                format!("{verb} {} to {tag}", short(image)),
            ],
            _ => vec![format!(
                "{verb} {}",
                listed(images.iter().map(|(image, tag)| format!("{} to {tag}", short(image))))
            )],
        };
        let fitting =
            titles.into_iter().find(|title| title.len() <= MAX_SUBJECT && images.len() <= 4);
        fitting.unwrap_or_else(|| format!("{verb} {}", counted(images.len(), "image")))
    }

    /// The message for one commit of all the changes, without its trailer. Each automation's template
    /// tells of its own changes, and repin's own words follow where one has none.
    pub fn message(&self, verb: &str) -> Result<String, Diagnostic> {
        let all: Vec<&Change> = self.changes.iter().collect();
        let first = all.iter().find_map(|change| change.update.automation.as_deref());
        let automation = |change: &Change| {
            change
                .update
                .automation
                .as_deref()
                .or(first)
                .map(|one| (one.id(), one.template_text.clone(), one.values.clone()))
        };
        let (mut texts, mut is_told) = (Vec::new(), first.is_some());
        for changes in gathered(&all, automation).into_values() {
            let own = changes.iter().find_map(|change| change.update.automation.as_deref());
            let rendered = own.and_then(|own| {
                Some(
                    own.template
                        .as_ref()?
                        .render(&template_data(own, &changes), Options::default()),
                )
            });
            let text = rendered.transpose().map_err(bad_template)?.unwrap_or_default();
            let text = format!("{}\n", text.trim());
            if text == "\n" {
                is_told = false;
            } else if !texts.contains(&text) {
                texts.push(text);
            }
        }
        texts.extend((!is_told).then(|| self.own_message(verb)));
        let mut message = texts.join("\n");
        let idle: Vec<_> =
            self.changes.iter().filter(|change| change.proof == Proof::NoEffect).collect();
        if !idle.is_empty() {
            message.push_str("\nThese changes have no effect on what is deployed:\n");
            message.extend(idle.iter().map(|change| format!("  {}\n", change.span)));
        }
        Ok(message)
    }

    fn own_message(&self, verb: &str) -> String {
        let mut message = format!("{}\n", self.title(verb));
        for changes in self.by_image() {
            let Some(first) = changes.first() else { continue };
            let _ = writeln!(message, "\n{}: {}", first.update.image, first.update.step());
            let files: BTreeSet<_> = changes.iter().map(|change| change.span.path()).collect();
            let reached: BTreeSet<_> = changes
                .iter()
                .flat_map(|change| &change.effects)
                .map(|effect| &effect.deployment)
                .collect();
            let _ = writeln!(message, "  in {}", listed(files));
            if !reached.is_empty() {
                let _ = writeln!(message, "  reaches {}", listed(reached));
            }
        }
        message
    }
}

/// What Flux gives its templates: today's `.Changed`, and the `.Updated` of its earlier versions.
fn template_data(automation: &Automation, all: &[&Change]) -> Value {
    let relative = |change: &Change| {
        change
            .span
            .path()
            .relative_to(&automation.path)
            .filter(|path| !path.is_empty())
            .unwrap_or(change.span.path().name())
            .to_owned()
    };
    let by_file = |each: &dyn Fn(&[&Change]) -> Value| {
        Value::map(
            gathered(all, relative).into_iter().map(|(file, changes)| (file, each(&changes))),
        )
    };
    let by_object = |changes: &[&Change], each: fn(&[&Change]) -> Value| {
        Value::pairs(
            gathered(changes, |change| Written::clone(&change.object))
                .into_iter()
                .map(|(object, changes)| (identity(&object), each(&changes))),
        )
    };
    let updated = Value::record(
        "",
        [
            (
                "Files",
                by_file(&|changes| Value::record("", [("Objects", by_object(changes, images))])),
            ),
            ("Objects", by_object(all, images)),
            ("Images", images(all)),
        ],
    );
    let changed = Value::record(
        "",
        [
            ("FileChanges", by_file(&|changes| by_object(changes, values))),
            ("Objects", by_object(all, values)),
            ("Changes", values(all)),
            ("ImageResult", updated.clone()),
        ],
    );
    Value::record(
        "",
        [
            ("AutomationObject", namespaced(&automation.namespace, &automation.name)),
            (
                "Values",
                Value::map(
                    automation.values.iter().map(|(key, value)| (key.as_str(), value.as_str())),
                ),
            ),
            ("Changed", changed),
            ("Updated", updated),
        ],
    )
}

fn gathered<'a, K: Ord>(
    changes: &[&'a Change],
    key: impl Fn(&Change) -> K,
) -> BTreeMap<K, Vec<&'a Change>> {
    let mut gathered: BTreeMap<K, Vec<&Change>> = BTreeMap::new();
    changes.iter().for_each(|change| gathered.entry(key(change)).or_default().push(change));
    gathered
}

fn texts<const N: usize>(printed: String, fields: [(&str, &str); N]) -> Value {
    Value::record(printed, fields.map(|(name, text)| (name, Value::from(text))))
}

fn namespaced(namespace: &str, name: &str) -> Value {
    texts(format!("{namespace}/{name}"), [("Namespace", namespace), ("Name", name)])
}

fn identity(Written { api_version, kind, name, namespace }: &Written) -> Value {
    let printed = format!("{{{{{{{api_version} {kind}}} {{{name} {namespace}}}}}}}");
    texts(
        printed,
        [("APIVersion", api_version), ("Kind", kind), ("Name", name), ("Namespace", namespace)],
    )
}

fn values(changes: &[&Change]) -> Value {
    let distinct: BTreeSet<_> =
        changes.iter().map(|change| (&change.setter, &change.old, &change.new)).collect();
    Value::list(distinct.into_iter().map(|(setter, old, new)| {
        texts(
            format!("{{{old} {new} {setter}}}"),
            [("OldValue", old), ("NewValue", new), ("Setter", setter)],
        )
    }))
}

fn images(changes: &[&Change]) -> Value {
    let reference = |update: &Update, name: &str| update.to.of(name).to_string();
    let distinct: BTreeMap<String, &Update> = changes
        .iter()
        .map(|change| (reference(&change.update, &change.update.image), &*change.update))
        .collect();
    Value::list(distinct.into_iter().map(|(printed, update)| {
        let name = ImageName::parse(&update.image).ok();
        let (registry, repository) =
            name.as_ref().map_or(("", ""), |name| (name.host(), name.path()));
        let registry = if registry == "docker.io" { "index.docker.io" } else { registry };
        let policy = update
            .policy
            .as_ref()
            .and_then(|policy| policy.name.split_once(':'))
            .unwrap_or_default();
        Value::record(
            printed,
            [
                (
                    "Identifier",
                    update
                        .to
                        .digest
                        .as_ref()
                        .map_or(&*update.to.tag, |digest| digest.as_str())
                        .into(),
                ),
                ("Repository", repository.into()),
                ("Registry", registry.into()),
                ("Name", reference(update, &format!("{registry}/{repository}")).into()),
                ("Policy", namespaced(policy.0, policy.1)),
            ],
        )
    }))
}
