//! Sets namespaces, name prefixes and suffixes, and replica counts.

use repin_source::{Diagnostic, Text, Writer};
use repin_yaml::{Node, Scalar, Str};
use serde::Deserialize;

use super::in_object;
use crate::Result;
use crate::cursor::{Cursor, Shape, scalar};
use crate::fields::{self, FieldSpec};
use crate::objects::Objects;
use crate::resource::{NO_NAMESPACE, Resource, Type};
use crate::run::Run;
use crate::stamp::{Stamp, join};

/// Overwrites the scalar at the cursor.
pub(crate) fn set(field: &mut Cursor, new: &Scalar, stamp: &Stamp) -> Result<()> {
    scalar(field.node())?;
    field.set(stamp.scalar(new, field.node()));
    Ok(())
}

#[derive(Clone, Copy)]
pub(crate) enum Affix {
    Prefix,
    Suffix,
}

pub(crate) fn add_affix(
    objects: &mut Objects,
    affix: Affix,
    text: &Text,
    specs: &[FieldSpec],
) -> Result<()> {
    let stamp = Stamp::new(Writer::Transformer, text.span());
    objects.edit_all(|resource| {
        let first = resource.first_id().of;
        if matches!(
            (first.group, first.kind),
            (_, "CustomResourceDefinition" | "Namespace")
                | ("apiregistration.k8s.io", "APIService")
        ) {
            return Ok(());
        }
        for spec in fields::matching(specs, first) {
            if *spec.path == "metadata/name" && !text.is_empty() {
                resource.remember();
                let notes = resource.notes_mut();
                match affix {
                    Affix::Prefix => notes.prefixes.push(text.clone()),
                    Affix::Suffix => notes.suffixes.push(text.clone()),
                }
            }
            if !spec.of().selects(Type::of(&resource.node)) {
                continue;
            }
            let visited = spec.visit(
                &mut Cursor::new(&mut resource.node),
                Some(Shape::Scalar),
                &mut |field| {
                    let old = &scalar(field.node())?.text;
                    let new = match affix {
                        Affix::Prefix => join([text, old]),
                        Affix::Suffix => join([old, text]),
                    };
                    set(field, &Scalar::plain(new), &stamp)
                },
            );
            visited.map_err(|error| in_object(error, resource))?;
        }
        Ok(())
    })
}

pub(crate) struct Namespace<'a> {
    name: Scalar,
    specs: &'a [FieldSpec],
    stamp: Stamp,
    keeps_given: bool,
    /// The key and value that mark those subjects of a binding that move too.
    subjects: Option<(&'static str, &'static str)>,
}

impl<'a> Namespace<'a> {
    pub(crate) fn new(name: &Text, specs: &'a [FieldSpec]) -> Self {
        let stamp = Stamp::new(Writer::Transformer, name.span());
        Self {
            name: Scalar::string(name.clone()),
            specs,
            stamp,
            keeps_given: false,
            subjects: Some(("name", "default")),
        }
    }

    /// With the plugin's `unsetOnly` and `setRoleBindingSubjects`.
    pub(crate) fn with(self, keeps_given: bool, subjects: &Text) -> Result<Self> {
        let subjects = match subjects.as_str() {
            "" | "defaultOnly" => self.subjects,
            "allServiceAccounts" => Some(("kind", "ServiceAccount")),
            "none" => None,
            other => {
                return Err(Diagnostic::new(format!("unknown value `{other}`"))
                    .at(subjects.span())
                    .with_help("use defaultOnly, allServiceAccounts or none"));
            }
        };
        Ok(Self { keeps_given, subjects, ..self })
    }

    pub(crate) fn apply(&self, objects: &mut Objects) -> Result<()> {
        if self.name.text.is_empty() {
            return Ok(());
        }
        objects.edit_all(|resource| {
            if resource.notes().is_some_and(|notes| notes.is_from_helm) {
                return Ok(());
            }
            resource.remember();
            self.move_one(resource).map_err(|error| in_object(error, resource))
        })?;
        objects.check_unique().map_err(|error| {
            error.with_related(self.stamp.at.clone(), "this puts both in one namespace")
        })
    }

    pub(crate) fn move_one(&self, resource: &mut Resource) -> Result<()> {
        let id = resource.id();
        let (is_binding, is_core) =
            (is_binding(id.of.kind), id.of.group.is_empty() && id.of.version == "v1");
        let is_namespaced = id.namespace != NO_NAMESPACE;
        let mut specs = fields::matching(self.specs, id.of);
        specs.retain(|spec| match spec.path.as_str() {
            "metadata/namespace" => false,
            "metadata/name" => is_core,
            path => path != "subjects/namespace" || spec.kind.is_empty() || !is_binding,
        });
        let mut write = |field: &mut Cursor| {
            let is_given = field.node().as_str().is_some_and(|old| !old.is_empty());
            if self.keeps_given && is_given { Ok(()) } else { set(field, &self.name, &self.stamp) }
        };
        let mut root = Cursor::new(&mut resource.node);
        if is_namespaced {
            fields::create_at(&mut root, "metadata/namespace", &mut write)?;
        }
        if let Some((key, value)) = self.subjects.filter(|_| is_binding)
            && let Some(subjects) = root.find("subjects")?
        {
            root.within(subjects, |subjects| {
                subjects.each_item(|subject| {
                    subject.find(key)?;
                    let marked = subject
                        .node()
                        .get(key)
                        .map(scalar)
                        .transpose()?
                        .is_some_and(|found| found.text == value);
                    if marked {
                        fields::create_at(subject, "namespace", &mut write)
                    } else {
                        Ok(())
                    }
                })
            })?;
        }
        specs.iter().try_for_each(|spec| spec.visit(&mut root, Some(Shape::Scalar), &mut write))
    }
}

fn is_binding(kind: &str) -> bool {
    matches!(kind, "RoleBinding" | "ClusterRoleBinding")
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Replicas {
    name: Str,
    count: Option<Node>,
}

impl Run<'_> {
    pub(crate) fn set_replicas(
        &self,
        objects: &mut Objects,
        Replicas { name, count }: &Replicas,
        specs: &[FieldSpec],
    ) -> Result<()> {
        let number = count
            .as_ref()
            .map_or(Ok(0.0), |count| repin_yaml::decode::<f64>(count, repin_yaml::Mode::Go))?;
        let written = count.as_ref().and_then(Node::as_text).cloned().unwrap_or_default();
        if number.fract() != 0.0 {
            return Err(Diagnostic::new("`count` must be a whole number").at(written.span()));
        }
        let (count, stamp) = (
            Scalar::plain(Text::derived(number.to_string(), &written)),
            Stamp::new(Writer::Transformer, name.span()),
        );
        let mut is_found = false;
        for spec in specs {
            for position in objects.named(Some(name), None, |id| spec.of().selects(id.of)) {
                is_found = true;
                objects.edit(position, |resource| {
                    if !spec.of().selects(Type::of(&resource.node)) {
                        return Ok(());
                    }
                    let visited = spec.visit(
                        &mut Cursor::new(&mut resource.node),
                        Some(Shape::Scalar),
                        &mut |field| {
                            scalar(field.node())?;
                            let new = stamp.scalar(&count, field.node());
                            field.set(Scalar { tagged: new.kind == count.kind, ..new });
                            Ok(())
                        },
                    );
                    visited.map_err(|error| in_object(error, resource))
                })?;
            }
        }
        if is_found {
            return Ok(());
        }
        self.lacking(
            Diagnostic::new(format!("nothing that has replicas is named `{name}`"))
                .at(name.span())
                .with_help("use the name of a Deployment or StatefulSet of this build"),
        )
    }
}
