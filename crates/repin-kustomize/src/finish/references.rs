//! Repairs the fields that name an object which has since been renamed or moved.

use repin_source::{Diagnostic, Text, Writer};
use repin_yaml::{Node, Scalar};
use rustc_hash::FxHashSet;

use crate::Result;
use crate::cursor::{Cursor, expected};
use crate::fields::Specs;
use crate::objects::{Index, each};
use crate::resource::{NO_NAMESPACE, Resource, Type, effective};
use crate::stamp::Stamp;
use crate::transform::in_object;

pub(super) fn repair(resources: &mut [Resource], specs: &Specs) -> Result<()> {
    let references = specs.references();
    let known = Known::new(resources);
    let mut repaired: Vec<(&Resource, Option<Node>)> =
        resources.iter().map(|resource| (resource, None)).collect();
    each(&mut repaired, |(resource, repaired)| {
        let first = resource.first_id().of;
        let fields =
            references.iter().flat_map(|(to, specs)| specs.iter().map(move |spec| (*to, spec)));
        let mut fields = fields.filter(|(_, spec)| spec.of().selects(first)).peekable();
        if fields.peek().is_none() {
            return Ok(());
        }
        let mut root = Cursor::new(repaired.insert(resource.node.clone()));
        let referrer =
            Referrer::new(resource, &known).map_err(|error| in_object(error, resource))?;
        let visited = fields.try_for_each(|(to, spec)| {
            let wanted =
                Wanted { to, role: role(resource).filter(|_| spec.path.ends_with("roleRef/name")) };
            spec.visit(&mut root, None, &mut |field| match field.node() {
                Node::Seq(_) => field.each_item(|item| referrer.repair(item, wanted)),
                _ => referrer.repair(field, wanted),
            })
        });
        visited.map_err(|error| in_object(error, resource))
    })?;
    let repaired: Vec<_> = repaired.into_iter().map(|(_, node)| node).collect();
    for (resource, node) in resources.iter_mut().zip(repaired) {
        if let Some(node) = node {
            resource.node = node;
        }
    }
    Ok(())
}

/// The objects that can be referred to.
struct Known<'a> {
    all: &'a [Resource],
    /// By each earlier name: alone, and with the namespace that the object is in now.
    by_name: Index,
    /// The first namespace of some object, with the one that it is in now.
    moves: FxHashSet<(&'a str, Option<&'a str>)>,
}

impl<'a> Known<'a> {
    fn new(all: &'a [Resource]) -> Self {
        let mut known = Self { all, by_name: Index::default(), moves: FxHashSet::default() };
        for (position, resource) in all.iter().enumerate() {
            let (first, now) = (resource.first_id().namespace, resource.id().namespace);
            known.moves.extend([(first, None), (first, Some(now))]);
            for id in resource.previous_ids() {
                known.by_name.add((id.name, None::<&str>), position);
                known.by_name.add((id.name, Some(now)), position);
            }
        }
        known
    }
}

#[derive(Clone, Copy)]
struct Wanted<'a> {
    to: Type<'a>,
    role: Option<Type<'a>>,
}

/// A binding says which sort of role it means.
fn role(binding: &Resource) -> Option<Type<'_>> {
    let part = |key| binding.node.get("roleRef")?.get(key)?.as_scalar().map(Scalar::as_str);
    Some(Type { group: part("apiGroup")?, version: "", kind: part("kind")? })
}

struct Referrer<'a> {
    resource: &'a Resource,
    known: &'a Known<'a>,
    /// `None` for a cluster-scoped object, which sees all.
    namespace: Option<&'a str>,
    /// A RoleBinding also sees the namespaces of its ServiceAccounts.
    subject_namespaces: Vec<&'a str>,
}

impl<'a> Referrer<'a> {
    fn new(resource: &'a Resource, known: &'a Known<'a>) -> Result<Self> {
        let id = resource.id();
        let namespace = Some(id.namespace).filter(|namespace| *namespace != NO_NAMESPACE);
        let subjects = resource.node.get("subjects").filter(|_| id.of.kind == "RoleBinding");
        let mut subject_namespaces = Vec::new();
        for subject in subjects.map_or(&[][..], Node::items) {
            subject.as_map().ok_or_else(|| expected("a subject", subject))?;
            if let Some(namespace) = subject
                .get("namespace")
                .filter(|_| subject.str_at(&["kind"]) == Some("ServiceAccount"))
            {
                let text = namespace
                    .as_scalar()
                    .filter(|namespace| namespace.kind == repin_yaml::Kind::Str);
                subject_namespaces.push(
                    text.ok_or_else(|| expected("the name of a namespace", namespace))?.as_str(),
                );
            }
        }
        subject_namespaces.sort_unstable();
        subject_namespaces.dedup();
        Ok(Self { resource, known, namespace, subject_namespaces })
    }

    /// The keys of the index under which this object's candidates stand.
    fn visible(&self) -> Vec<Option<&'a str>> {
        let others = self.subject_namespaces.iter().map(|namespace| effective(namespace, false));
        self.namespace.map_or(vec![None], |own| {
            [own, NO_NAMESPACE].into_iter().chain(others).map(Some).collect()
        })
    }

    fn sees(&self, other: &Resource) -> bool {
        let there = other.id();
        self.namespace.is_none_or(|own| own == there.namespace || there.namespace == NO_NAMESPACE)
            || there.of.kind == "ServiceAccount"
                && self.subject_namespaces.contains(&other.namespace())
    }

    /// Repairs a name, or a map with `name` and maybe `namespace`.
    fn repair(&self, field: &mut Cursor, wanted: Wanted) -> Result<()> {
        let stamp = Stamp::new(Writer::Transformer, None);
        let rename = |field: &mut Cursor, new: &Text| {
            if field.node().as_str() != Some(new) {
                field.set(stamp.scalar(&Scalar::plain(new.clone()), field.node()));
            }
        };
        let text = |referent: &'a Resource, key| {
            referent.metadata(key).and_then(Node::as_text).filter(|text| !text.is_empty())
        };
        match field.node() {
            node if node.is_null() => {}
            Node::Scalar(name) => {
                if let Some(new) = self
                    .referent(&name.text, None, false, wanted)?
                    .and_then(|referent| text(referent, "name"))
                {
                    rename(field, new);
                }
            }
            node @ Node::Map(_) => {
                let part = |key| {
                    node.get(key)
                        .map(|part| part.as_scalar().map_or_default(|part| part.text.clone()))
                };
                let name =
                    part("name").ok_or_else(|| expected("a reference with a `name`", node))?;
                let Some(referent) =
                    self.referent(&name, part("namespace").as_deref(), true, wanted)?
                else {
                    return Ok(());
                };
                for (key, new) in ["name", "namespace"]
                    .into_iter()
                    .filter_map(|key| Some((key, text(referent, key)?)))
                {
                    match field.find(key)? {
                        Some(index) => field.within(index, |part| rename(part, new)),
                        None => drop(field.push(key, Node::string(stamp.text(new, None)))),
                    }
                }
            }
            list => return Err(expected("a name", list)),
        }
        Ok(())
    }

    /// The object that once had this name, if there is just one that fits.
    fn referent(
        &self,
        name: &Text,
        namespace: Option<&str>,
        is_map: bool,
        wanted: Wanted,
    ) -> Result<Option<&'a Resource>> {
        let (known, visible) = (self.known, self.visible());
        let mut positions: Vec<_> = visible
            .iter()
            .flat_map(|within| known.by_name.get((name.as_str(), *within)))
            .copied()
            .collect();
        positions.sort_unstable();
        positions.dedup();
        // A namespace in the reference is an old one if any object started out there.
        let is_old = namespace.is_some_and(|namespace| {
            visible.iter().any(|within| known.moves.contains(&(namespace, *within)))
        });
        let fits = |other: &&Resource| {
            let was = |of: Type| other.previous_ids().any(|id| of.selects(id.of));
            namespace.is_none_or(|namespace| {
                namespace == if is_old { other.first_id() } else { other.id() }.namespace
            }) && was(wanted.to)
                && wanted.role.is_none_or(was)
                && other.previous_ids().any(|id| *name == id.name)
                && self.sees(other)
        };
        // A base under a thousand prefixes gives as many candidates, and the affixes are the quicker test.
        let candidates = || positions.iter().map(|position| &known.all[*position]);
        let mut found: Vec<_> = candidates().filter(fits).take(2).collect();
        if found.len() > 1 {
            let like = candidates().filter(|other| has_like_affixes(self.resource, other, true));
            found = like.filter(fits).collect();
        }
        if found.len() > 1 {
            found.retain(|other| has_like_affixes(self.resource, other, false));
        }
        let is_same = |other: &&Resource| {
            other.name() == found[0].name()
                && (!is_map || other.namespace() == found[0].namespace())
        };
        if found.iter().all(is_same) {
            return Ok(found.first().copied());
        }
        let error =
            Diagnostic::new(format!("`{name}` could mean {} objects", found.len())).at(name.span());
        let error = found.iter().take(2).fold(error, |error, other| {
            error.with_related(other.span(), format!("now {}", other.id()))
        });
        Err(error.with_help("give them different names before they are renamed"))
    }
}

/// Whether the prefixes of one end as those of the other do, and the suffixes too. If lenient, having none is like any.
fn has_like_affixes(a: &Resource, b: &Resource, is_lenient: bool) -> bool {
    fn affixes(resource: &Resource) -> [&[Text]; 2] {
        resource.notes().map_or([&[]; 2], |notes| [&notes.prefixes, &notes.suffixes])
    }
    affixes(a).into_iter().zip(affixes(b)).all(|(a, b)| match (a.is_empty(), b.is_empty()) {
        (false, false) => a.ends_with(b) || b.ends_with(a),
        (a, b) => is_lenient || a == b,
    })
}
