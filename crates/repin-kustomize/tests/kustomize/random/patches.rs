//! Random patches, replacements and vars, aimed at the objects that are there.

use repin_yaml::{Node, parse_one, to_json};

use super::Maker;
use super::yaml::{Yaml, map, quoted, raw, seq};

/// A step of a path: a key, or an index with the item's name.
enum Step {
    Key(String),
    Item(usize, Option<String>),
}

fn text(object: &Node, keys: &[&str]) -> Yaml {
    object.str_at(keys).map_or(Yaml::Absent, quoted)
}

impl Maker {
    pub fn existing(&mut self) -> Node {
        if self.objects.is_empty() {
            Node::null()
        } else {
            self.objects[self.rng.usize(..self.objects.len())].clone()
        }
    }

    /// The object's name now, or one that it may have had.
    pub fn name_of(&mut self, object: &Node) -> Yaml {
        let name = object.str_at(&["metadata", "name"]).unwrap_or("none");
        quoted(if self.chance(30) {
            name.trim_start_matches("p-").trim_end_matches("-s")
        } else {
            name
        })
    }

    fn identity(&mut self, object: &Node) -> Yaml {
        let namespace = self.maybe(20, |_| text(object, &["metadata", "namespace"]));
        map([
            ("kind", text(object, &["kind"])),
            ("name", self.name_of(object)),
            ("namespace", namespace),
        ])
    }

    fn selector(&mut self, object: &Node) -> Yaml {
        let labels = [
            "app",
            "app=web",
            "app!=web",
            "!tier",
            "app in (web, db),tier",
            "tier notin (db)",
            "app>0",
            "note",
            "app==",
        ];
        let kind = map([("kind", text(object, &["kind"]))]);
        match self.rng.u8(..10) {
            0 => kind.and(&map([(
                self.pick(&["labelSelector", "annotationSelector"]),
                quoted(self.pick(&labels)),
            )])),
            1 => kind.and(&map([(
                self.pick(&["name", "namespace"]),
                quoted(self.pick(&["web.*", ".*b.*|one.*", "default", "we"])),
            )])),
            2 => map([
                ("group", self.one_of(&["apps", "x.example", "\".*\""])),
                ("version", raw("v1")),
            ]),
            3 => kind,
            _ => self.identity(object),
        }
    }

    /// Spoils a part of an object into a part of a patch.
    fn spoil(&mut self, value: &Yaml) -> Yaml {
        let directive = |maker: &mut Self, percent| {
            map([(
                "$patch",
                maker.maybe(percent, |maker| maker.one_of(&["delete", "replace", "merge"])),
            )])
        };
        match value {
            _ if self.chance(3) => self.one_of(&["null", ""]),
            Yaml::Raw(_) if self.chance(5) => self.one_of(&["2", "true", "yes"]),
            Yaml::Map(entries) => {
                let mut kept = Vec::new();
                for (key, value) in entries {
                    if ["name", "port", "containerPort", "protocol"].contains(&key.as_str()) {
                        kept.extend(self.chance(97).then(|| (key.clone(), value.clone())));
                    } else if self.chance(80) {
                        kept.push((key.clone(), self.spoil(value)));
                    }
                }
                Yaml::Map(kept).and(&directive(self, 6))
            }
            Yaml::Seq(items) => {
                let lone = self.maybe(5, |maker| directive(maker, 100));
                Yaml::Seq(
                    items
                        .iter()
                        .map(|item| self.spoil(item))
                        .chain(seq([lone]).items().to_vec())
                        .collect(),
                )
            }
            other => other.clone(),
        }
    }

    pub fn merge_patch(&mut self, object: &Node, is_targeted: bool) -> Yaml {
        let name = if is_targeted { raw(self.name()) } else { self.name_of(object) };
        let identity =
            map([("name", name), ("namespace", text(object, &["metadata", "namespace"]))]);
        let (metadata, body) =
            (self.metadata(), self.body(object.str_at(&["kind"]).unwrap_or_default()));
        let metadata = identity.and(&self.spoil(&metadata));
        map([
            ("apiVersion", text(object, &["apiVersion"])),
            ("kind", text(object, &["kind"])),
            ("metadata", metadata),
        ])
        .and(&self.spoil(&body))
    }

    /// A path to some field, but not to the identity, which takes only names, nor to the annotations as a
    /// whole, which hold Kustomize's own notes.
    fn path(&mut self, object: &Node, stops: u8) -> Vec<Step> {
        let (mut node, mut path) = (object, Vec::new());
        loop {
            let barred: &[_] = match &path[..] {
                [] => &["apiVersion", "kind"],
                [Step::Key(key)] if key == "metadata" => &["name", "namespace"],
                _ => &[],
            };
            let entries: Vec<_> =
                node.entries().iter().filter(|(key, _)| !barred.contains(&key.as_str())).collect();
            if !entries.is_empty() {
                let (key, value) = self.pick(&entries);
                path.push(Step::Key(key.as_str().into()));
                node = value;
            } else if !node.items().is_empty() {
                let index = self.rng.usize(..node.items().len());
                node = &node.items()[index];
                path.push(Step::Item(index, node.str_at(&["name"]).map(String::from)));
            } else {
                if matches!(&path[..], [Step::Key(key)] | [_, Step::Key(key)] if key == "metadata" || key == "labels")
                {
                    path.push(Step::Key("added".into()));
                }
                return path;
            }
            if !matches!(path.last(), Some(Step::Key(key)) if ["metadata", "labels", "annotations"].contains(&key.as_str()))
                && self.chance(stops)
            {
                return path;
            }
        }
    }

    fn pointer(&mut self, object: &Node) -> Yaml {
        let mut steps: Vec<_> = (self.path(object, 15).into_iter())
            .map(|step| match step {
                Step::Key(key) => key.replace('/', "~1"),
                Step::Item(index, _) => {
                    if self.chance(15) {
                        self.pick(&["-", "-1", "1"]).into()
                    } else {
                        index.to_string()
                    }
                }
            })
            .collect();
        if self.chance(15)
            && let Some(last) = steps.last_mut()
        {
            *last = "added".into();
        }
        quoted(&if self.chance(5) {
            "/metadata/annotations/added".into()
        } else {
            format!("/{}", steps.join("/"))
        })
    }

    pub fn json_patch(&mut self, object: &Node) -> String {
        let operations = self.some(2, |maker| {
            if maker.chance(8) {
                let path = maker.one_of(&["/metadata/name", "/metadata/namespace"]);
                return map([
                    ("op", raw("replace")),
                    ("path", path),
                    ("value", raw(maker.namespace())),
                ]);
            }
            let operation = maker.pick(&[
                "add", "add", "replace", "replace", "replace", "remove", "move", "copy", "test",
            ]);
            let last = if matches!(operation, "move" | "copy") {
                ("from", maker.pointer(object))
            } else {
                ("value", maker.value(2))
            };
            map([("op", raw(operation)), ("path", maker.pointer(object)), last])
        });
        let text = self.text(&[operations]);
        let json = parse_one(&text.as_str().into()).and_then(|node| to_json(&node));
        json.ok().filter(|_| self.chance(20)).unwrap_or(text)
    }

    fn inline_or_path(&mut self, text: String, key: &str) -> Yaml {
        if self.chance(50) {
            map([(key, Yaml::Block(self.pick(&["|", "|-"]), text))])
        } else {
            map([("path", raw(self.file(text)))])
        }
    }

    pub fn patch(&mut self) -> Yaml {
        let (object, sort) = (self.existing(), self.rng.u8(..3));
        let text = match sort {
            0 => self.json_patch(&object),
            _ => {
                let patch = self.merge_patch(&object, sort == 1);
                self.text(&[patch])
            }
        };
        let options = self.maybe(12, |maker| {
            map([(maker.pick(&["allowNameChange", "allowKindChange"]), raw(true))])
        });
        let target = if sort < 2 { self.selector(&object) } else { Yaml::Absent };
        self.inline_or_path(text, "patch").and(&map([("target", target), ("options", options)]))
    }

    pub fn old_merge_patch(&mut self) -> Yaml {
        let object = self.existing();
        let patch = [self.merge_patch(&object, false)];
        if self.chance(70) { self.yaml_file(&patch) } else { Yaml::Block("|", self.text(&patch)) }
    }

    pub fn old_json_patch(&mut self, key: &str) -> Yaml {
        let object = self.existing();
        let text = self.json_patch(&object);
        self.inline_or_path(text, key).and(&map([("target", self.identity(&object))]))
    }

    fn field_path(&mut self, object: &Node, is_target: bool) -> Yaml {
        let mut steps: Vec<_> = (self.path(object, 4).into_iter())
            .map(|step| match step {
                Step::Key(key) if key.contains('.') => format!("[{key}]"),
                Step::Key(key) if key == "held" && is_target => {
                    format!("held.{}", self.pick(&["a", "b.c", "b.d.0", "b"]))
                }
                Step::Key(key) => key,
                Step::Item(_, Some(name))
                    if !name.is_empty()
                        && name.chars().all(char::is_alphanumeric)
                        && self.chance(50) =>
                {
                    format!("[name={name}]")
                }
                Step::Item(index, _) => {
                    if is_target && self.chance(30) {
                        "*".into()
                    } else {
                        index.to_string()
                    }
                }
            })
            .collect();
        if is_target && self.chance(20) {
            steps = vec![
                self.pick(&[
                    "metadata.annotations.new",
                    "metadata.labels.app",
                    "spec.new.0.a",
                    "spec.new.[name=x].a",
                ])
                .into(),
            ];
        }
        quoted(&steps.join("."))
    }

    fn cut(&mut self) -> Yaml {
        map([
            ("delimiter", quoted(self.pick(&[":", "/", "-"]))),
            ("index", self.one_of(&["0", "0", "1", "-1", "9"])),
        ])
    }

    pub fn replacement(&mut self) -> Yaml {
        let from = self.existing();
        let field = map([
            ("fieldPath", self.maybe(75, |maker| maker.field_path(&from, false))),
            ("options", self.maybe(15, Self::cut)),
        ]);
        let source = if self.chance(85) {
            map([("source", self.identity(&from).and(&field))])
        } else {
            map([("sourceValue", self.one_of(&["x", "\"7\"", "\"1.10\""]))])
        };
        let targets = self.some(2, |maker| {
            let (to, other) = (maker.existing(), maker.existing());
            let options =
                maker.maybe(25, Self::cut).and(&map([("create", maker.maybe(40, |_| raw(true)))]));
            map([
                ("select", maker.selector(&to)),
                ("reject", maker.maybe(15, |maker| seq([maker.selector(&other)]))),
                ("fieldPaths", maker.some(1, |maker| maker.field_path(&to, true))),
                ("options", options),
            ])
        });
        let mut replacement = source.and(&map([("targets", targets)]));
        if self.chance(8) {
            let to = self.existing();
            replacement = map([
                ("source", self.identity(&from)),
                ("targets", seq([map([("select", self.identity(&to))])])),
            ]);
        }
        match self.rng.u8(..8) {
            0 => map([("path", self.yaml_file(&[replacement]))]),
            1 => map([("path", self.yaml_file(&[seq([replacement])]))]),
            _ => replacement,
        }
    }

    pub fn declared_var(&mut self) -> Yaml {
        let object = self.existing();
        let reference =
            self.identity(&object).and(&map([("apiVersion", text(&object, &["apiVersion"]))]));
        let field = self.maybe(60, |maker| map([("fieldpath", maker.field_path(&object, false))]));
        map([("name", raw(self.var())), ("objref", reference), ("fieldref", field)])
    }
}
