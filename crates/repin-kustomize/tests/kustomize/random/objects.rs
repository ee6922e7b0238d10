//! Random objects that refer to each other, and values that are awkward to print.

use super::Maker;
use super::yaml::{Yaml, map, quoted, raw, seq, under};

const PLAIN: &[&str] = &[
    "a",
    "b",
    "text",
    "1",
    "0",
    "-5",
    "1.10",
    "1.0",
    "0755",
    "089",
    "0x1F",
    "1_000",
    "1e3",
    "1234e56",
    "123e456",
    "1000000",
    "2500000.5",
    "9007199254740993",
    "18446744073709551616",
    "1e-7",
    "-0.0",
    "true",
    "False",
    "yes",
    "on",
    "n",
    "null",
    "~",
    "",
    "2024-01-02",
    "2024-01-02T03:04:05Z",
    "2024-01-02 03:04:05",
    "1:30",
    "a:b",
    "a#b",
    "<<",
    "=",
    "é",
    "!!str 5",
    "!!binary aGk=",
    "!custom x",
    "'it''s'",
];
const PIECES: &[&str] = &[
    "word",
    "another-word",
    "x",
    " ",
    " ",
    " ",
    "  ",
    "\n",
    ": ",
    " #",
    "'",
    "\"",
    "\\",
    "-",
    "- ",
    "?",
    "{",
    "[a]",
    ",",
    "*",
    "&",
    "!",
    "%",
    "@",
    "`",
    "|",
    ">",
    "<",
    "---",
    "é",
    "日本",
    "😀",
    "\u{a0}",
    "\r",
    "\t",
    "\u{1}",
    "12",
    "$$",
    // With `vars`, kustomize corrupts a character after `$` that is not ASCII.
    "$-",
];
const KEYS: &[&str] = &[
    "a", "b", "B", "k9", "k10", "k010", "a-b", "a_b", "a.b/c", "_x", "é", "n", "\"y\"", "\"a b\"",
    "z",
];
pub const IMAGES: &[&str] =
    &["nginx", "r.example/app", "rxexample/app", "r.example:5000/team/app", "app", "app-side"];
const TAGS: &[&str] = &["", ":1", ":1.2.3", ":v1@sha256:abc", "@sha256:abc", ":1+b", ":${T}", ":"];
const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl Maker {
    pub fn string(&mut self) -> String {
        let (length, variety) = (self.pick(&[1, 2, 4, 8, 60]), self.pick(&[6, 8, 8, PIECES.len()]));
        let text: String = (0..length).map(|_| self.pick(&PIECES[..variety])).collect();
        // go-yaml cannot read back a block that it starts with a blank.
        if text.contains('\n') { format!("a{text}") } else { text }
    }

    pub fn scalar(&mut self) -> Yaml {
        match self.rng.u8(..12) {
            0..5 => self.one_of(PLAIN),
            5..7 => quoted(self.pick(PLAIN)),
            7..10 => quoted(&self.string()),
            10 => raw(self.mention()),
            _ => {
                let lines = (0..self.rng.usize(..5)).map(|_| {
                    self.pick(&["one two\n", "  deep\n", "\n", "# no comment\n", "three\n"])
                });
                let text = format!("first\n{}", lines.collect::<String>());
                Yaml::Block(self.pick(&["|", "|-", "|+", ">", ">-", ">+"]), text)
            }
        }
    }

    pub fn var(&mut self) -> String {
        format!("{}{}", self.pick(&["A", "B"]), self.seed)
    }

    /// Text that may refer to a var.
    fn mention(&mut self) -> String {
        self.pick(&["$(V)", "x-$(V)-$(V)", "$$(V)", "$(V", "$(OTHER) $V", "plain"])
            .replace('V', &self.var())
    }

    fn keyed(&mut self, keys: &[&str], mut value: impl FnMut(&mut Self) -> Yaml) -> Yaml {
        (0..self.rng.usize(..4))
            .fold(map([]), |all, _| all.and(&map([(self.pick(keys), value(self))])))
    }

    pub fn value(&mut self, depth: usize) -> Yaml {
        match self.rng.usize(..4 + depth * 2) {
            0 => self.some(3, |maker| maker.value(depth + 1)),
            1 | 2 => self.keyed(KEYS, |maker| maker.value(depth + 1)),
            _ => self.scalar(),
        }
    }

    pub fn labels(&mut self) -> Yaml {
        self.keyed(&["app", "tier", "a.example/b"], |maker| match maker.rng.u8(..10) {
            0 => quoted(maker.pick(PLAIN)),
            1 => quoted(&maker.mention()),
            _ => maker.one_of(&["web", "db", "\"1\""]),
        })
    }

    pub fn image(&mut self) -> Yaml {
        quoted(&[self.pick(IMAGES), self.pick(TAGS)].concat())
    }

    fn reference(&mut self) -> Yaml {
        map([("name", raw(self.name()))])
    }

    fn port(&mut self, key: &str) -> Yaml {
        let protocol = self.maybe(50, |maker| maker.one_of(&["TCP", "TCP", "UDP"]));
        map([
            (key, self.one_of(&["80", "443", "53"])),
            ("protocol", protocol),
            ("name", self.one_of(&["p", "q", "r"])),
        ])
    }

    pub fn container(&mut self) -> Yaml {
        let env = |maker: &mut Self| {
            let source = maker.pick(&["valueFrom/configMapKeyRef", "valueFrom/secretKeyRef"]);
            let rest = if maker.chance(70) {
                map([("value", maker.scalar())])
            } else {
                under(source, maker.reference())
            };
            map([("name", maker.one_of(&["A", "B", "C"]))]).and(&rest)
        };
        map([
            ("name", self.one_of(&["app", "app-side", "\"other\""])),
            ("image", self.image()),
            ("args", self.maybe(30, |maker| maker.some(2, |maker| quoted(&maker.mention())))),
            ("env", self.maybe(50, |maker| maker.some(3, env))),
            (
                "envFrom",
                self.maybe(25, |maker| {
                    seq([under(maker.pick(&["configMapRef", "secretRef"]), maker.reference())])
                }),
            ),
            ("ports", self.maybe(30, |maker| maker.some(3, |maker| maker.port("containerPort")))),
            ("resources", self.maybe(15, |maker| maker.one_of(&["", "null", "{}"]))),
        ])
    }

    fn pod(&mut self) -> Yaml {
        let volume = |maker: &mut Self| {
            let path = maker.pick(&[
                "configMap/name",
                "secret/secretName",
                "persistentVolumeClaim/claimName",
                "image/reference",
            ]);
            let value = if path.starts_with("image") { maker.image() } else { raw(maker.name()) };
            map([("name", maker.one_of(&["v", "w"]))]).and(&under(path, value))
        };
        map([
            ("containers", self.some(2, Self::container)),
            (
                self.pick(&["initContainers", "ephemeralContainers"]),
                self.maybe(20, |maker| maker.some(1, Self::container)),
            ),
            (
                "volumes",
                self.maybe(
                    35,
                    |maker| if maker.chance(10) { raw("") } else { maker.some(2, volume) },
                ),
            ),
            (
                self.pick(&["serviceAccountName", "priorityClassName"]),
                self.maybe(30, |maker| raw(maker.name())),
            ),
            ("imagePullSecrets", self.maybe(10, |maker| maker.some(2, Self::reference))),
        ])
    }

    fn workload(&mut self) -> Yaml {
        let metadata = self.maybe(60, |maker| map([("labels", maker.labels())]));
        map([
            ("replicas", self.maybe(40, |maker| maker.one_of(&["1", "\"2\""]))),
            ("selector", self.maybe(40, |maker| map([("matchLabels", maker.labels())]))),
            ("serviceName", self.maybe(15, |maker| raw(maker.name()))),
            ("template", map([("metadata", metadata), ("spec", self.pod())])),
        ])
    }

    fn binding(&mut self) -> Yaml {
        let subject = |maker: &mut Self| {
            let name = if maker.chance(25) { "default".into() } else { maker.name() };
            let namespace = maker.maybe(60, |maker| {
                if maker.chance(30) { raw("default") } else { raw(maker.namespace()) }
            });
            map([
                ("kind", maker.one_of(&["ServiceAccount", "ServiceAccount", "User"])),
                ("name", raw(name)),
                ("namespace", namespace),
            ])
        };
        let role = map([
            ("apiGroup", raw("rbac.authorization.k8s.io")),
            ("kind", self.one_of(&["Role", "ClusterRole"])),
        ]);
        map([("roleRef", role.and(&self.reference())), ("subjects", self.some(2, subject))])
    }

    /// A string that holds YAML or JSON, for replacements to reach into.
    fn held(&mut self) -> Yaml {
        let texts = [
            "a: 1\nb:\n  c: \"x\"\n  d: [p, q]\n",
            "# top\na: x # why\n# more\nb:\n  c: y\n",
            "{\"b\": {\"c\": \"<\"}, \"a\": 1.50}",
            "{\n  \"a\": \"x\"\n}\n",
        ];
        Yaml::Block("|", self.pick(&texts).into())
    }

    /// What an object of this kind has besides its identity.
    pub fn body(&mut self, kind: &str) -> Yaml {
        match kind {
            "Deployment" | "StatefulSet" | "DaemonSet" | "Job" | "Rollout" | "ReplicaSet" => {
                map([("spec", self.workload())])
            }
            "CronJob" => under("spec/jobTemplate/spec", self.workload()),
            "Pod" => map([("spec", self.pod())]),
            "Service" => {
                let ports = self.some(3, |maker| maker.port("port"));
                map([("spec", map([("ports", ports), ("selector", self.maybe(50, Self::labels))]))])
            }
            "ConfigMap" | "Secret" => map([(
                "data",
                self.keyed(KEYS, Self::scalar).and(&map([("held", self.maybe(40, Self::held))])),
            )]),
            "RoleBinding" | "ClusterRoleBinding" => self.binding(),
            "Role" | "ClusterRole" => map([(
                "rules",
                seq([map([("resourceNames", self.some(2, |maker| raw(maker.name())))])]),
            )]),
            "Ingress" => map([(
                "spec",
                map([
                    ("tls", seq([map([("secretName", raw(self.name()))])])),
                    ("defaultBackend", under("service", self.reference())),
                ]),
            )]),
            "HorizontalPodAutoscaler" => under("spec/scaleTargetRef", self.reference()),
            "APIService" => under("spec/service", self.reference()),
            "ValidatingWebhookConfiguration" => {
                let service = self
                    .reference()
                    .and(&map([("namespace", self.maybe(50, |maker| raw(maker.namespace())))]));
                map([(
                    "webhooks",
                    seq(
                        [map([("name", raw("hook"))]).and(&under("clientConfig/service", service))],
                    ),
                )])
            }
            _ => map([(
                "spec",
                map([("image", self.image()), ("uses", self.reference()), ("free", self.value(0))]),
            )]),
        }
    }

    fn object(&mut self) -> Yaml {
        let (api_version, kinds): (_, &[_]) = self.pick(&[
            ("apps/v1", &["Deployment"][..]),
            ("apps/v1", &["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]),
            ("batch/v1", &["Job", "CronJob"]),
            ("v1", &["ConfigMap", "Secret", "Service"]),
            (
                "v1",
                &[
                    "ConfigMap",
                    "Pod",
                    "Service",
                    "ServiceAccount",
                    "ServiceAccount",
                    "Namespace",
                    "PersistentVolumeClaim",
                ],
            ),
            (RBAC, &["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"]),
            ("x.example/v1", &["Widget", "Widget", "Rollout", "Service"]),
            ("", &[""]),
        ]);
        let (api_version, kind) = match self.pick(kinds) {
            "" => self.pick(&[
                ("networking.k8s.io/v1", "Ingress"),
                ("autoscaling/v2", "HorizontalPodAutoscaler"),
                ("apiregistration.k8s.io/v1", "APIService"),
                ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
                ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
                ("scheduling.k8s.io/v1", "PriorityClass"),
                ("extensions/v1beta1", "Deployment"),
            ]),
            kind => (api_version, kind),
        };
        let identity = self
            .reference()
            .and(&map([("namespace", self.maybe(25, |maker| raw(maker.namespace())))]));
        map([
            ("apiVersion", raw(api_version)),
            ("kind", raw(kind)),
            ("metadata", identity.and(&self.metadata())),
        ])
        .and(&self.body(kind))
    }

    pub fn metadata(&mut self) -> Yaml {
        let annotations = |maker: &mut Self| match maker.rng.u8(..12) {
            0 => raw(""),
            1 => map([("config.kubernetes.io/local-config", maker.one_of(&["\"true\"", "false"]))]),
            _ => maker.keyed(&["note", "a.example/b"], Self::scalar),
        };
        map([
            ("labels", self.maybe(45, Self::labels)),
            ("annotations", self.maybe(30, annotations)),
            (
                "finalizers",
                self.maybe(8, |maker| maker.some(3, |maker| maker.one_of(&["f", "g", "h"]))),
            ),
        ])
    }

    pub fn resource_file(&mut self) -> Yaml {
        let objects = self.some(3, Self::object);
        if self.chance(88) {
            return self.yaml_file(objects.items());
        }
        let list = map([
            ("apiVersion", raw("v1")),
            ("kind", self.one_of(&["List", "PodList"])),
            ("items", objects),
        ]);
        let documents = seq([list, self.maybe(50, Self::object)]);
        self.yaml_file(documents.items())
    }
}
