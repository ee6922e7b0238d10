//! The generators of an ApplicationSet, and how they combine.

use repin_kustomize::LabelSelector;
use repin_source::{Diagnostic, Reads, Text};
use repin_yaml::{Kind, Map, Node, Scalar};
use rustc_hash::FxHashMap;

use super::git;
use super::template::{Syntax, flatten};
use crate::helm::Stop;
use crate::scope::Scope;

/// How many sets of parameters one matrix may give.
const MAX_SETS: usize = 100_000;

pub struct Generators<'a> {
    pub scope: &'a Scope<'a>,
    pub syntax: Syntax,
    pub reads: &'a mut Reads,
}

impl Generators<'_> {
    /// One generator's sets of parameters. `outer` is the set of a matrix's first generator.
    pub fn run(&mut self, generator: &Node, outer: &Map) -> Result<Vec<Map>, Stop> {
        let mut sets = Vec::new();
        for (kind, settings) in generator.entries().iter().filter(|(_, value)| !value.is_null()) {
            let needs = |what: &str| {
                let gap = format!(
                    "the Applications of the `{}` generator are unknown, because it asks {what}",
                    kind.text
                );
                Stop::Unknown(Diagnostic::new(gap).at(kind.text.span()))
            };
            let found = match kind.as_str() {
                "selector" => continue,
                "list" => self.list(settings),
                "git" => git::generate(self, settings, outer),
                "matrix" => self.matrix(settings, outer),
                "merge" => self.merge(settings, outer),
                "clusters" | "clusterDecisionResource" => Err(needs("the cluster")),
                "scmProvider" | "pullRequest" => Err(needs("a forge")),
                "plugin" => Err(needs("a plugin")),
                _ => Err(needs("what repin does not know")),
            };
            sets.extend(found.map_err(|stop| stop.at(kind.text.span()))?);
        }
        if let Some(selector) = generator.get("selector").filter(|selector| !selector.is_null()) {
            let selector = LabelSelector::from_node(selector)?;
            sets.retain(|set| selector.matches(Some(&flatten(set).into())));
        }
        Ok(sets)
    }

    fn list(&self, settings: &Node) -> Result<Vec<Map>, Stop> {
        let elements = settings.get("elements").map_or(&[][..], Node::items);
        let mut sets = as_sets(elements)?;
        if self.syntax == Syntax::Legacy {
            sets = sets.iter().map(legacy_element).collect::<Result<_, _>>()?;
        }
        if let Some(more) = settings.text_at(&["elementsYaml"]) {
            sets.extend(as_sets(repin_yaml::parse_one(more)?.items())?);
        }
        Ok(sets)
    }

    fn matrix(&mut self, settings: &Node, outer: &Map) -> Result<Vec<Map>, Stop> {
        let [first, second] = settings.get("generators").map_or(&[][..], Node::items) else {
            return Err(Diagnostic::new("a matrix needs exactly two generators").into());
        };
        let (mut sets, mut constant) = (Vec::new(), None);
        let is_constant = !uses_parameters(second);
        for left in self.run(first, outer)? {
            let rights = match constant.take() {
                Some(rights) => rights,
                None => self.run(&self.filled(second, &left)?, &left)?,
            };
            if sets.len() + rights.len() > MAX_SETS {
                let limit =
                    format!("this matrix gives more than the limit of {MAX_SETS} Applications");
                return Err(Stop::Unknown(Diagnostic::new(limit)));
            }
            for right in &rights {
                sets.push(self.combined(&left, right)?);
            }
            constant = is_constant.then_some(rights);
        }
        Ok(sets)
    }

    /// A generator with parameters filled in. Its `values` wait for its own parameters.
    fn filled(&self, generator: &Node, parameters: &Map) -> Result<Node, Stop> {
        let mut generator = generator.clone();
        let mut waiting = None;
        for (kind, settings) in generator.as_map_mut().into_iter().flat_map(|map| map.iter_mut()) {
            if let Some(settings) = settings.as_map_mut() {
                settings.take("template");
                waiting = settings.take("values").filter(|_| kind.text == "git").or(waiting);
            }
        }
        let mut generator = self.syntax.with(parameters).node(&generator)?;
        let git = generator.as_map_mut().and_then(|map| map.value_mut("git")?.as_map_mut());
        if let (Some(git), Some(values)) = (git, waiting) {
            git.set("values", values);
        }
        Ok(generator)
    }

    fn combined(&self, left: &Map, right: &Map) -> Result<Map, Diagnostic> {
        let differs = |(key, value): &&(Scalar, Node)| {
            left.value(&key.text).is_some_and(|other| other != value)
        };
        match right.iter().find(differs) {
            Some((key, value)) if self.syntax == Syntax::Legacy => {
                Err(Diagnostic::new(format!("both generators of a matrix set `{}`", key.text))
                    .at(value.span())
                    .with_help("rename one, or give a git generator a `pathParamPrefix`"))
            }
            _ => Ok(over(right, left)),
        }
    }

    fn merge(&mut self, settings: &Node, outer: &Map) -> Result<Vec<Map>, Stop> {
        let listed = |key| settings.get(key).map_or(&[][..], Node::items);
        let keys: Vec<&str> = listed("mergeKeys").iter().filter_map(Node::as_str).collect();
        let Some((first, others)) = listed("generators")
            .split_first()
            .filter(|(_, others)| !others.is_empty() && !keys.is_empty())
        else {
            return Err(
                Diagnostic::new("a merge needs `mergeKeys` and at least two generators").into()
            );
        };
        let mut sets = self.run(first, outer)?;
        let places = by_keys(&sets, &keys)?;
        for generator in others {
            let overrides = self.run(generator, outer)?;
            for (key, from) in by_keys(&overrides, &keys)? {
                if let Some(&to) = places.get(&key) {
                    sets[to] = over(&sets[to], &overrides[from]);
                }
            }
        }
        Ok(sets)
    }
}

fn uses_parameters(generator: &Node) -> bool {
    let mut found = false;
    crate::each_scalar(generator, &mut |_, scalar| found |= scalar.text.contains("{{"));
    found
}

pub fn as_sets(elements: &[Node]) -> Result<Vec<Map>, Diagnostic> {
    let wrong = |element: &Node| {
        Diagnostic::new(format!("a set of parameters must be a map, not {}", element.describe()))
            .at(element.span())
    };
    elements.iter().map(|element| element.as_map().cloned().ok_or_else(|| wrong(element))).collect()
}

/// Without `goTemplate` an element holds only text, and `values` becomes `values.KEY`.
fn legacy_element(element: &Map) -> Result<Map, Diagnostic> {
    let mut set = Map::default();
    for (key, value) in element.iter() {
        match value {
            Node::Map(values) if key.text == "values" => {
                set.extend(values.iter().map(|(key, value)| {
                    (Scalar::string(format!("values.{}", key.text)), value.clone())
                }))
            }
            _ => set.push((key.clone(), value.clone())),
        }
    }
    let is_text = |value: &Node| {
        value.as_scalar().is_some_and(|scalar| scalar.value_1_1().kind() == Kind::Str)
    };
    match set.iter().find(|(_, value)| !is_text(value)) {
        Some((key, value)) => {
            Err(Diagnostic::new(format!("the parameter `{}` is not text", key.text))
                .at(value.span())
                .with_help("quote it, or set `goTemplate: true`"))
        }
        None => Ok(set),
    }
}

/// `upper` merged deeply over `lower`. A value that wins remembers the one that lost.
fn over(lower: &Map, upper: &Map) -> Map {
    let mut set = lower.clone();
    for (key, value) in upper.iter() {
        match (set.value_mut(&key.text), value) {
            (Some(Node::Map(old)), Node::Map(new)) => *old = over(old, new),
            (Some(old), new) => {
                *old = repin_kustomize::overwritten(
                    new,
                    Some(old),
                    repin_source::Writer::Generator,
                    new.span().as_ref(),
                );
            }
            (None, new) => set.push((key.clone(), new.clone())),
        }
    }
    set
}

/// The index of each set, by what it has for the merge keys.
fn by_keys(sets: &[Map], keys: &[&str]) -> Result<FxHashMap<Vec<Option<Text>>, usize>, Diagnostic> {
    let printed = |value: &Node| {
        value.as_text().cloned().or_else(|| Some(repin_yaml::to_json(value).ok()?.into()))
    };
    let mut places = FxHashMap::default();
    for (at, set) in sets.iter().enumerate() {
        let key = keys.iter().map(|key| printed(set.value(key)?)).collect();
        if places.insert(key, at).is_some() {
            return Err(Diagnostic::new(format!(
                "two sets of one generator agree in {}",
                keys.join(" and ")
            ))
            .at(set.span().cloned())
            .with_help(
                "choose `mergeKeys` that tell them apart; with `goTemplate` a key cannot be nested",
            ));
        }
    }
    Ok(places)
}
