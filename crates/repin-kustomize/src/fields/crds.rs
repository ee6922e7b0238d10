//! Derives field specs from the OpenAPI definitions under `crds`.

use repin_source::Diagnostic;
use repin_yaml::{Node, Str};

use super::{FieldSpec, Purpose, Specs};
use crate::Result;
use crate::cursor::expected;
use crate::stamp::Keys;

/// Definitions that refer to each other never end.
const MAX_PROPERTIES: usize = 100_000;
const MAX_DEPTH: usize = 200;

impl Specs {
    pub(crate) fn from_crds(file: &Node) -> Result<Self> {
        let is_other = |node: &&Node| node.as_map().is_none() && !node.is_null();
        if let Some(other) =
            file.entries().iter().map(|(_, definition)| definition).chain([file]).find(is_other)
        {
            return Err(expected("an OpenAPI definition", other).with_help(
                "`crds` takes no CustomResourceDefinition; list that under `resources`",
            ));
        }
        let mut walk =
            Walk { definitions: Keys::new(file.entries()), specs: Self::default(), seen: 0 };
        for (name, definition) in file.entries() {
            let has = |key| properties(definition).iter().any(|(name, _)| name.text == key);
            if ["apiVersion", "kind", "metadata"].into_iter().all(has) {
                let kind = name.as_str().rsplit('.').next().unwrap_or_default();
                walk.definition(kind, definition, &mut Vec::new())
                    .map_err(|error| error.at(name.text.span()))?;
            }
        }
        Ok(walk.specs)
    }
}

fn properties(definition: &Node) -> &[(repin_yaml::Scalar, Node)] {
    let schema = definition.get("Schema").or_else(|| definition.get("schema"));
    schema.and_then(|schema| schema.get("properties")).map_or(&[], Node::entries)
}

struct Walk<'a> {
    definitions: Keys<'a>,
    specs: Specs,
    seen: usize,
}

impl<'a> Walk<'a> {
    fn definition(
        &mut self,
        kind: &str,
        definition: &'a Node,
        path: &mut Vec<&'a str>,
    ) -> Result<()> {
        for (name, property) in properties(definition) {
            self.seen += 1;
            if self.seen > MAX_PROPERTIES || path.len() > MAX_DEPTH {
                return Err(Diagnostic::new("this definition has no end")
                    .with_help("look for a `$ref` that leads back to it"));
            }
            path.push(name.as_str());
            let extension = |name: &str| property.str_at(&[&format!("x-kubernetes-{name}")]);
            let spec = |path: String| {
                [FieldSpec { kind: kind.into(), path: Str(path.into()), ..FieldSpec::default() }]
            };
            let marks = [
                ("annotation", Purpose::Annotations),
                ("label-selector", Purpose::CommonLabels),
                ("identity", Purpose::Prefix),
            ];
            for (_, purpose) in marks.into_iter().filter(|(name, _)| extension(name).is_some()) {
                self.specs.add(purpose, &spec(path.join("/")))?;
            }
            if let Some((version, to)) =
                extension("object-ref-api-version").zip(extension("object-ref-kind"))
            {
                let path = format!(
                    "{}/{}",
                    path.join("/"),
                    extension("object-ref-name-key").unwrap_or("name")
                );
                self.specs
                    .add(Purpose::Reference(["", version, to].map(String::from)), &spec(path))?;
            }
            if let Some(inner) =
                property.str_at(&["$ref"]).and_then(|name| self.definitions.value(name))
            {
                self.definition(kind, inner, path)?;
            }
            path.pop();
        }
        Ok(())
    }
}
