//! `replacements`: copies a field of one object into fields of others.

use repin_gosyntax::Pattern;
use repin_source::{Diagnostic, Text, Writer};
use repin_yaml::{
    Kind, Mode, Node, Scalar, Str, Style, decode, emit_as_written, parse, resolve, to_json_indented,
};
use serde::Deserialize;

use super::in_object;
use super::patches::from_entry;
use crate::Result;
use crate::cursor::{Cursor, Shape, is_empty, items, map_scalars, scalar};
use crate::objects::Objects;
use crate::path::{self, Step};
use crate::resource::{Resource, Type, effective};
use crate::run::Run;
use crate::selector::{Selector, Target, compile, is_plain};
use crate::stamp::{Stamp, check_copy, held_kind, is_untyped, join};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Replacement {
    path: Str,
    source: Option<Source>,
    source_value: Option<Str>,
    targets: Option<Vec<Targets>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Source {
    group: Str,
    version: Str,
    kind: Str,
    name: Str,
    namespace: Str,
    field_path: Str,
    options: FieldOptions,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Targets {
    select: Option<Target>,
    reject: Vec<Target>,
    field_paths: Vec<Str>,
    options: FieldOptions,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FieldOptions {
    delimiter: String,
    index: isize,
    create: bool,
    /// Kustomize takes it and does nothing with it.
    encoding: Str,
}

const DEFAULT_PATH: &str = "metadata.name";

impl Run<'_> {
    pub(crate) fn replace(
        &mut self,
        objects: &mut Objects,
        entries: &[Node],
        mode: Mode,
    ) -> Result<()> {
        for entry in entries {
            let replacement: Replacement = decode(entry, mode)?;
            let mut apply = || {
                if replacement.path.is_empty() {
                    return self.replace_one(objects, &replacement, entry);
                }
                if replacement.source.is_some()
                    || replacement.targets.as_ref().is_some_and(|targets| !targets.is_empty())
                {
                    return Err(Diagnostic::new(
                        "a replacement has a `path`, or a `source` and `targets`, and not both",
                    ));
                }
                let Some(file) = self.load_document(&replacement.path)? else { return Ok(()) };
                file.as_seq().map_or(std::slice::from_ref(&file), |list| list).iter().try_for_each(
                    |node| {
                        self.replace_one(objects, &decode(node, Mode::GoLenient)?, node)
                            .map_err(|error| error.at(node.span()))
                    },
                )
            };
            apply().map_err(|error| from_entry(error, entry))?;
        }
        Ok(())
    }

    fn replace_one(
        &self,
        objects: &mut Objects,
        replacement: &Replacement,
        entry: &Node,
    ) -> Result<()> {
        let wrong = || {
            Diagnostic::new("a replacement needs `targets`, and one of `source` and `sourceValue`")
        };
        let all_targets =
            replacement.targets.as_ref().filter(|targets| !targets.is_empty()).ok_or_else(wrong)?;
        let (mut value, live) = match (&replacement.source, &replacement.source_value) {
            (None, Some(value)) => (Scalar::plain(value.0.clone()).into(), None),
            (Some(source), None) => {
                let Some(position) = self.source_object(objects, source)? else { return Ok(()) };
                (
                    source.value(objects.get(position))?,
                    source.options.delimiter.is_empty().then_some((position, source)),
                )
            }
            _ => return Err(wrong()),
        };
        let stamp = Stamp::new(Writer::Replacement, entry.span());
        for targets in all_targets {
            let default = [Str(DEFAULT_PATH.into())];
            let paths =
                if targets.field_paths.is_empty() { &default[..] } else { &targets.field_paths };
            let paths: Vec<_> = paths.iter().map(FieldPath::new).collect();
            for position in targets.select(objects)? {
                for path in &paths {
                    objects.edit(position, |resource| {
                        let write =
                            Write { path, value: &value, options: &targets.options, stamp: &stamp };
                        write
                            .apply(&mut resource.node)
                            .map_err(|error| in_object(error.at(path.text.span()), resource))?;
                        resource.settle(&self.schemas);
                        Ok::<_, Diagnostic>(())
                    })?;
                    // Kustomize holds on to the source's node, and so sees a write to it.
                    if let Some((_, source)) = live.filter(|(from, _)| *from == position) {
                        value = source.value(objects.get(position)).unwrap_or(value);
                    }
                }
            }
        }
        Ok(())
    }

    fn source_object(&self, objects: &mut Objects, source: &Source) -> Result<Option<usize>> {
        let of = Type { group: &source.group, version: &source.version, kind: &source.kind };
        let mut found =
            objects.near(Some(source.name.as_str()).filter(|name| !name.is_empty()), None);
        found.retain(|position| {
            let resource = objects.get(*position);
            let now = crate::resource::Id {
                namespace: effective(resource.namespace(), false),
                ..resource.id()
            };
            let agrees = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
            let mut ids = resource.previous_ids().chain([now]);
            ids.any(|id| {
                of.selects(id.of)
                    && agrees(&source.name, id.name)
                    && agrees(&source.namespace, id.namespace)
            })
        });
        let at = source.name.span().or_else(|| source.kind.span());
        let only = objects.only(&found, "this source").map_err(|error| error.at(at.clone()))?;
        if only.is_none() {
            self.lacking(
                Diagnostic::new("no object answers to this source")
                    .at(at)
                    .with_help("check its kind, name and namespace"),
            )?;
        }
        Ok(only)
    }
}

impl Source {
    fn value(&self, resource: &Resource) -> Result<Node> {
        let path = if self.field_path.is_empty() { DEFAULT_PATH } else { &self.field_path };
        let error = |message: String| {
            in_object(Diagnostic::new(message).at(self.field_path.span()), resource)
        };
        let value =
            path::read(&resource.node, &path::split_dotted(path))?.filter(|value| !is_empty(value));
        let value = value.ok_or_else(|| error(format!("the source has no `{path}`")))?;
        let FieldOptions { delimiter, index, .. } = &self.options;
        if delimiter.is_empty() {
            return with_fixed_types(value);
        }
        let whole = scalar(&value)?;
        let part =
            usize::try_from(*index).ok().and_then(|index| whole.text.split(delimiter).nth(index));
        let part = part.ok_or_else(|| {
            error(format!("cut at `{delimiter}`, the source has no part {index}"))
        })?;
        Ok(Scalar { text: whole.text.sub(part), ..whole.clone() }.into())
    }
}

/// A copy keeps the types of its source, where a scalar that a replacement makes has none.
fn with_fixed_types(value: Node) -> Result<Node> {
    let mut fix = |scalar: &Scalar, _| {
        let has_type = scalar.style == Style::Plain && !is_untyped(scalar);
        Ok(has_type.then(|| Scalar { tagged: true, ..scalar.clone() }))
    };
    Ok(map_scalars(&value, &mut fix)?.unwrap_or(value))
}

impl Targets {
    fn select(&self, objects: &mut Objects) -> Result<Vec<usize>> {
        let select = self
            .select
            .as_ref()
            .ok_or_else(|| Diagnostic::new("a replacement's target needs `select`"))?;
        let (select, rejects) = (
            Selector::new(select)?,
            self.reject.iter().map(Selector::new).collect::<Result<Vec<_>>>()?,
        );
        let mut selected = Vec::new();
        for position in select.near(objects) {
            let resource = objects.get(position);
            let mut is_wanted = select.matches_labels(resource)? && select.matches_any_id(resource);
            // Either half of a `reject` is enough.
            for reject in &rejects {
                is_wanted = is_wanted
                    && !(reject.tests_labels && reject.matches_labels(resource)?
                        || reject.tests_identity && reject.matches_any_id(resource));
            }
            selected.extend(is_wanted.then_some(position));
        }
        Ok(selected)
    }
}

struct FieldPath<'a> {
    text: &'a Text,
    steps: Vec<String>,
    /// For each `[key=value]` whose value is more than a word to look for.
    patterns: Vec<Option<Result<Pattern>>>,
}

impl<'a> FieldPath<'a> {
    fn new(text: &'a Str) -> Self {
        let steps = path::split_dotted(text);
        let pattern = |step: &String| match Step::parse(step) {
            Ok(Step::Where(_, value)) if !is_plain(value) || value.contains('.') => {
                Some(compile(value, text))
            }
            _ => None,
        };
        Self { text, patterns: steps.iter().map(pattern).collect(), steps }
    }
}

/// One value on its way to the fields of one path.
struct Write<'a> {
    path: &'a FieldPath<'a>,
    value: &'a Node,
    options: &'a FieldOptions,
    stamp: &'a Stamp,
}

impl Write<'_> {
    fn apply(&self, object: &mut Node) -> Result<()> {
        let count = match self.in_string(&mut Cursor::new(object))? {
            0 => self.walk(&mut Cursor::new(object), 0, false, &self.options.delimiter)?,
            count => count,
        };
        if count == 0 {
            return Err(Diagnostic::new(format!("the target has no `{}`", self.path.text))
                .with_help("check the path, or set `options: {create: true}`"));
        }
        Ok(())
    }

    /// Writes into JSON or YAML that is held in a string, if the path leads straight to one and goes on.
    fn in_string(&self, at: &mut Cursor) -> Result<usize> {
        let steps = &self.path.steps;
        let mut taken = 0;
        while at.node().as_scalar().is_none() {
            if taken + 1 >= steps.len()
                || !path::follow(at, &steps[taken..=taken], None).unwrap_or(false)
            {
                return Ok(0);
            }
            taken += 1;
        }
        let Some(old) = at.node().as_scalar().filter(|old| old.kind != Kind::Null).cloned() else {
            return Ok(0);
        };
        let mut inner = held_in(&old)?;
        let count = self.walk(&mut Cursor::new(&mut inner), taken, false, "")?;
        let text = if old.text.trim_start().starts_with(['{', '[']) {
            to_json_indented(
                &inner,
                if old.text.contains('\n') && old.text.contains("  ") { "  " } else { "" },
            )?
        } else {
            let text = emit_as_written(&inner);
            text.sub(text.trim())
        };
        if count > 0 {
            at.set(Scalar { text: self.stamp.text(&text, Some(at.node())), ..old });
        }
        Ok(count)
    }

    /// Takes the steps from `next` on, and gives the number of fields found. `is_new` says that this node was just made.
    fn walk(&self, at: &mut Cursor, next: usize, is_new: bool, delimiter: &str) -> Result<usize> {
        let Some(step) = self.path.steps.get(next) else {
            return self.set(at, is_new, delimiter).map(|()| 1);
        };
        let made = || {
            self.options.create.then(|| {
                path::shape_before(&self.path.steps[next + 1..], Shape::of(self.value)).empty()
            })
        };
        let enter = |at: &mut Cursor, index, is_new| {
            at.within(index, |inner| self.walk(inner, next + 1, is_new, delimiter))
        };
        // Kustomize reports success for what it makes below a null, and loses it.
        let make = |at: &mut Cursor, key: &str, node| {
            at.push(key, node).map_or(Ok(1), |index| enter(at, index, true))
        };
        match Step::parse(step)? {
            Step::Key(key) => match (at.find(key)?, at.node().get(key)) {
                // A write into a string that was reached by a pattern is lost too.
                (_, Some(Node::Scalar(held))) if next + 1 < self.path.steps.len() => {
                    self.walk(&mut Cursor::new(&mut held_in(held)?), next + 1, false, delimiter)
                }
                (Some(index), _) => enter(at, index, false),
                (None, _) => made().map_or(Ok(0), |node| make(at, key, node)),
            },
            Step::Index(index) => match (items(at.node())?.len(), made()) {
                (length, _) if index < length => enter(at, index, false),
                (length, Some(node)) if index == length => make(at, "", node),
                (length, _) => {
                    Err(Diagnostic::new(format!("there is no item {index} in a list of {length}")))
                }
            },
            Step::Every => (0..items(at.node())?.len()).map(|index| enter(at, index, false)).sum(),
            Step::Where(key, wanted) => {
                let mut count = 0;
                let enter = |at: &mut Cursor, index, is_new| match key {
                    "" => at.within(index, |item| self.set(item, is_new, delimiter)).map(|()| 1),
                    _ => enter(at, index, false),
                };
                for index in 0..items(at.node())?.len() {
                    if self.is_match(&at.node().items()[index], next, key, wanted)? {
                        count += enter(at, index, false)?;
                    }
                }
                if count == 0
                    && self.options.create
                    && let Some(index) = at.push("", path::item_where(key, wanted))
                {
                    count = enter(at, index, true)?;
                }
                Ok(count)
            }
        }
    }

    /// The value in `[key=value]` is a pattern that may match anywhere in the field as it is written, quotes included.
    fn is_match(&self, item: &Node, step: usize, key: &str, wanted: &str) -> Result<bool> {
        let Some(field) = (if key.is_empty() { Some(item) } else { item.get(key) }) else {
            return Ok(false);
        };
        let written = match field {
            Node::Scalar(Scalar { text, style: Style::Plain, .. }) => text.clone(),
            _ => emit_as_written(field),
        };
        Ok(match &self.path.patterns[step] {
            Some(pattern) => pattern.as_ref().map_err(Clone::clone)?.is_match(written.trim()),
            None => written.contains(wanted),
        })
    }

    /// A scalar keeps its type and takes only the characters; anything else is replaced whole.
    fn set(&self, at: &mut Cursor, is_new: bool, delimiter: &str) -> Result<()> {
        check_copy(self.value, at.place.len())?;
        let field = at.node();
        if delimiter.is_empty() && field.as_scalar().is_none() {
            at.set(self.stamp.node(self.value, Some(field)));
            return Ok(());
        }
        let old = scalar(field)?;
        let mut text = self.value.as_scalar().map_or_default(|value| value.text.clone());
        if !delimiter.is_empty() {
            text = spliced(&old.text, delimiter, self.options.index, &text);
        }
        let text = self.stamp.text(&text, (!is_new).then_some(field));
        let new = match held_kind(old) {
            _ if is_new || is_untyped(old) => Scalar::plain(text),
            kind if kind != old.kind && kind == resolve(&text).kind() => {
                Scalar { text, ..old.clone() }
            }
            kind => Scalar { text, kind, tagged: true, style: old.style },
        };
        at.set(new);
        Ok(())
    }
}

fn held_in(string: &Scalar) -> Result<Node> {
    let parsed = parse(&string.text);
    parsed.all()?.first().cloned().ok_or_else(|| {
        Diagnostic::new("the path goes on past this empty value").at(string.text.span())
    })
}

/// `old` with `new` as its part number `index`; before all parts if that is negative, and after them if it is too large.
fn spliced(old: &Text, delimiter: &str, index: isize, new: &Text) -> Text {
    let Ok(index) = usize::try_from(index) else { return join([new, &delimiter.into(), old]) };
    let Some(part) = old.split(delimiter).nth(index) else {
        return join([old, &delimiter.into(), new]);
    };
    let start = old.split(delimiter).take(index).map(|part| part.len() + delimiter.len()).sum();
    join([&old.slice(0..start), new, &old.slice(start + part.len()..old.len())])
}
