//! Random entries of a kustomization, and the built-in plugins that do the same.

use super::Maker;
use super::objects::IMAGES;
use super::yaml::{Yaml, map, quoted, raw, seq};

const WIDGET_SCHEMA: &str = r##"{"definitions": {
  "Rollout": {"x-kubernetes-group-version-kind": [{"group": "x.example", "version": "v1", "kind": "Rollout"}],
    "properties": {"spec": {"properties": {"template": {"properties": {"spec": {"$ref": "#/definitions/Pod"}}}}}}},
  "Pod": {"properties": {"containers": {"type": "array", "items": {"type": "object"},
    "x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": "name"}}}},
  "paths": {"/widgets": {"get": {"x-kubernetes-group-version-kind": {"group": "x.example", "version": "v1", "kind": "Widget"}}}}}"##;

const WIDGET_CRD: &str = r#"{"x.Widget": {"Schema": {"properties": {"apiVersion": {}, "kind": {}, "metadata": {}, "spec": {"$ref": "x.Spec"}}}},
  "x.Spec": {"Schema": {"properties": {"uses": {"x-kubernetes-object-ref-api-version": "v1", "x-kubernetes-object-ref-kind": "Secret"}}}}}"#;

impl Maker {
    fn generator_options(&mut self) -> Yaml {
        map([
            (self.pick(&["labels", "annotations"]), self.maybe(50, Self::labels)),
            (
                self.pick(&["disableNameSuffixHash", "immutable"]),
                self.maybe(50, |maker| maker.one_of(&["true", "false"])),
            ),
        ])
    }

    fn generator(&mut self, kind: &str) -> Yaml {
        let old =
            self.objects.iter().find(|object| object.str_at(&["kind"]) == Some(kind)).cloned();
        let identity = match old.filter(|_| self.chance(60)) {
            Some(old) => map([
                ("name", self.name_of(&old)),
                ("namespace", old.str_at(&["metadata", "namespace"]).map_or(Yaml::Absent, quoted)),
                ("behavior", self.one_of(&["merge", "merge", "replace"])),
            ]),
            None => map([
                ("name", raw(self.name())),
                ("namespace", self.maybe(15, |maker| raw(maker.namespace()))),
            ]),
        };
        let literal = |maker: &mut Self| {
            let value = if maker.chance(60) {
                maker.string()
            } else {
                maker.pick(&["\"q\"", "'q'", "\"", "a=b", "", "1.10", "yes"]).into()
            };
            quoted(&format!("{}={value}", maker.pick(&["a", "b", "k9", "k10", "n", "z"])))
        };
        let env = |maker: &mut Self| {
            raw(maker.file(
                maker
                    .rng
                    .clone()
                    .choice(["E=1\n# c\n\n  F=\"q\" \nG\n", "\u{feff}H=é\r\nI==\r\n"])
                    .unwrap(),
            ))
        };
        let file = |maker: &mut Self| {
            let bytes = if maker.chance(25) {
                vec![0xff; maker.pick(&[3, 52, 120])]
            } else {
                maker.string().into_bytes()
            };
            raw([maker.pick(&["", "held="]), &maker.file(bytes)].concat())
        };
        identity.and(&map([
            ("literals", self.maybe(70, |maker| maker.some(2, literal))),
            ("envs", self.maybe(20, |maker| maker.some(1, env))),
            ("files", self.maybe(25, |maker| maker.some(1, file))),
            ("options", self.maybe(25, Self::generator_options)),
            (
                "type",
                self.maybe(if kind == "Secret" { 20 } else { 0 }, |_| raw("kubernetes.io/tls")),
            ),
        ]))
    }

    fn field_specs(&mut self, paths: &[&str]) -> Yaml {
        self.some(2, |maker| {
            let kind = maker.maybe(60, |maker| maker.one_of(&["Widget", "Rollout", "Deployment"]));
            map([
                ("path", maker.one_of(paths)),
                ("kind", kind),
                ("create", maker.maybe(50, |_| raw(true))),
            ])
        })
    }

    fn label_specs(&mut self) -> Yaml {
        self.field_specs(&[
            "metadata/labels",
            "spec/template/metadata/labels",
            "spec/uses",
            "spec/more[]/labels",
        ])
    }

    fn configuration(&mut self) -> Yaml {
        self.needs_top = true;
        let entry = match self.rng.u8(..5) {
            0 => {
                ("images", self.field_specs(&["spec/image", "spec/template/spec/containers/image"]))
            }
            1 => (
                self.pick(&["commonLabels", "labels", "templateLabels", "commonAnnotations"]),
                self.label_specs(),
            ),
            2 => (
                self.pick(&["namePrefix", "nameSuffix", "namespace", "varReference"]),
                self.field_specs(&["spec/uses/name", "metadata/name"]),
            ),
            3 => ("replicas", self.field_specs(&["spec/replicas"])),
            _ => (
                "nameReference",
                seq([map([
                    ("kind", self.one_of(&["ConfigMap", "Secret"])),
                    ("fieldSpecs", self.field_specs(&["spec/uses", "spec/uses/name"])),
                ])]),
            ),
        };
        seq([self.yaml_file(&[map([entry])])])
    }

    /// An entry that runs a built-in plugin.
    fn plugin(&mut self, kind: &str, metadata: &Yaml, settings: &Yaml) -> Yaml {
        let metadata = metadata.and(&map([("name", raw(self.unique("plugin")))]));
        let config =
            [map([("apiVersion", raw("builtin")), ("kind", raw(kind)), ("metadata", metadata)])
                .and(settings)];
        if self.chance(70) { self.yaml_file(&config) } else { Yaml::Block("|", self.text(&config)) }
    }

    fn generator_plugin(&mut self) -> Yaml {
        let kind = self.pick(&["ConfigMap", "Secret", "IAMPolicy"]);
        let account = map([("name", raw(self.name())), ("projectId", raw("p"))]);
        let iam = map([
            ("cloud", raw("gke")),
            ("kubernetesService", account.clone()),
            ("serviceAccount", account),
        ]);
        let settings = if kind == "IAMPolicy" { iam } else { self.generator(kind) };
        self.plugin(&format!("{kind}Generator"), &map([]), &settings)
    }

    fn transformer_plugin(&mut self) -> Yaml {
        let names = self.field_specs(&["metadata/name", "spec/uses/name"]);
        let (kind, settings) = match self.rng.u8(..12) {
            0 => ("Label", map([("labels", self.labels()), ("fieldSpecs", self.label_specs())])),
            1 => (
                "Annotations",
                map([
                    ("annotations", map([("v", raw("1.10"))])),
                    ("fieldSpecs", self.field_specs(&["metadata/annotations"])),
                ]),
            ),
            2 => (
                self.pick(&["Prefix", "Suffix", "PrefixSuffix"]),
                map([
                    ("prefix", raw("p-")),
                    ("suffix", self.maybe(70, |_| raw("-s"))),
                    ("fieldSpecs", names),
                ]),
            ),
            3 => (
                "Namespace",
                map([
                    ("unsetOnly", self.one_of(&["true", "false"])),
                    (
                        "setRoleBindingSubjects",
                        self.one_of(&["defaultOnly", "allServiceAccounts", "none"]),
                    ),
                ]),
            ),
            4 => (
                "ImageTag",
                map([
                    ("imageTag", self.image_entry()),
                    ("fieldSpecs", self.field_specs(&["spec/image"])),
                ]),
            ),
            5 => (
                "ReplicaCount",
                map([
                    ("replica", self.replicas()),
                    ("fieldSpecs", self.field_specs(&["spec/replicas"])),
                ]),
            ),
            6 => ("Patch", self.patch()),
            7 => ("PatchJson6902", self.old_json_patch("jsonOp")),
            8 => ("PatchStrategicMerge", map([("paths", self.some(1, Self::old_merge_patch))])),
            9 => ("Replacement", map([("replacements", self.some(1, Self::replacement))])),
            10 => ("Hash", map([])),
            _ => {
                let field = self.one_of(&["metadata/namespace", "spec/image", "spec/new/path"]);
                let target =
                    map([("fieldPath", field), ("filePathPosition", raw(self.rng.u8(..3)))]);
                (
                    "ValueAdd",
                    map([
                        ("value", self.maybe(50, |maker| raw(maker.namespace()))),
                        ("targets", seq([target])),
                    ]),
                )
            }
        };
        let metadata = map([("namespace", raw(self.namespace()))]);
        self.plugin(&format!("{kind}Transformer"), &metadata, &settings)
    }

    fn image_entry(&mut self) -> Yaml {
        let name = if self.chance(80) {
            self.pick(IMAGES)
        } else {
            self.pick(&["r.example/.*", "app|nginx", "nginx:1", "*", "app.*"])
        };
        map([
            ("name", quoted(name)),
            ("newName", self.maybe(35, |maker| maker.one_of(IMAGES))),
            (
                "newTag",
                self.maybe(55, |maker| {
                    maker.one_of(&["\"2\"", "2.0.1", "v2@sha256:def", "2024-01-02", "\"\""])
                }),
            ),
            ("digest", self.maybe(20, |_| raw("sha256:def"))),
            ("tagSuffix", self.maybe(15, |_| raw("-s"))),
        ])
    }

    fn replicas(&mut self) -> Yaml {
        let workload =
            self.objects.iter().find(|object| object.at(&["spec", "template"]).is_some()).cloned();
        let object = workload.unwrap_or_else(|| self.existing());
        map([("name", self.name_of(&object)), ("count", raw(self.rng.u8(..4)))])
    }

    fn component(&mut self) -> Yaml {
        let (name, outer) = (self.unique("component"), self.folder.clone());
        self.folder = name.clone();
        let head = map([
            ("kind", raw("Component")),
            ("resources", seq([self.maybe(30, Self::resource_file)])),
        ]);
        let generator = map([(
            "configMapGenerator",
            self.maybe(25, |maker| seq([maker.generator("ConfigMap")])),
        )]);
        let file = head.and(&generator).and(&self.transformers(false));
        let text = self.text(&[file]);
        self.files.insert(format!("{name}/kustomization.yaml"), text.into());
        self.folder = outer;
        raw(format!("../{name}"))
    }

    fn only_at_top(&mut self, percent: u8, make: impl FnOnce(&mut Self) -> Yaml) -> Yaml {
        let entry = self.maybe(percent, make);
        self.needs_top |= entry != Yaml::Absent;
        entry
    }

    /// The entries that come before transformers.
    pub fn inputs(&mut self) -> Yaml {
        map([
            (
                "configMapGenerator",
                self.maybe(35, |maker| maker.some(2, |maker| maker.generator("ConfigMap"))),
            ),
            ("secretGenerator", self.maybe(20, |maker| seq([maker.generator("Secret")]))),
            ("generatorOptions", self.maybe(10, Self::generator_options)),
            ("generators", self.maybe(6, |maker| maker.some(2, Self::generator_plugin))),
            ("components", self.maybe(20, |maker| maker.some(2, Self::component))),
            ("configurations", self.maybe(3, Self::configuration)),
            ("crds", self.only_at_top(1, |maker| seq([raw(maker.file(WIDGET_CRD))]))),
        ])
    }

    pub fn transformers(&mut self, is_top: bool) -> Yaml {
        let labels = |maker: &mut Self| {
            let include = (
                maker.pick(&["includeSelectors", "includeTemplates"]),
                maker.maybe(60, |_| raw(true)),
            );
            map([
                ("pairs", maker.labels()),
                include,
                ("fields", maker.maybe(10, Self::label_specs)),
            ])
        };
        let order = |maker: &mut Self| match maker.chance(50) {
            true => map([("order", raw("fifo"))]),
            false => map([
                ("order", raw("legacy")),
                (
                    "legacySortOptions",
                    map([
                        ("orderFirst", seq([raw("Service")])),
                        ("orderLast", seq([raw("ConfigMap")])),
                    ]),
                ),
            ]),
        };
        let metadata = |maker: &mut Self| {
            maker.some(2, |maker| {
                maker.one_of(&["originAnnotations", "transformerAnnotations", "managedByLabel"])
            })
        };
        let top = u8::from(is_top);
        map([
            ("namespace", self.maybe(25, |maker| raw(maker.namespace()))),
            ("namePrefix", self.maybe(25, |_| raw("p-"))),
            ("nameSuffix", self.maybe(15, |_| raw("-s"))),
            ("labels", self.maybe(20, |maker| maker.some(2, labels))),
            ("commonLabels", self.maybe(15, Self::labels)),
            ("commonAnnotations", self.maybe(15, Self::labels)),
            ("patches", self.maybe(50, |maker| maker.some(3, Self::patch))),
            ("patchesStrategicMerge", self.maybe(15, |maker| maker.some(2, Self::old_merge_patch))),
            ("patchesJson6902", self.maybe(8, |maker| seq([maker.old_json_patch("patch")]))),
            ("replicas", self.maybe(10, |maker| seq([maker.replicas()]))),
            (
                self.pick(&["images", "images", "images", "imageTags"]),
                self.maybe(40, |maker| maker.some(3, Self::image_entry)),
            ),
            ("replacements", self.maybe(30, |maker| maker.some(2, Self::replacement))),
            ("transformers", self.maybe(15, |maker| maker.some(2, Self::transformer_plugin))),
            ("validators", self.maybe(2, |maker| seq([maker.transformer_plugin()]))),
            ("vars", self.only_at_top(4, |maker| maker.some(2, Self::declared_var))),
            ("sortOptions", self.only_at_top(2 * top, order)),
            ("buildMetadata", self.only_at_top(4 * top, metadata)),
            (
                "openapi",
                self.only_at_top(1, |maker| map([("path", raw(maker.file(WIDGET_SCHEMA)))])),
            ),
        ])
    }
}
