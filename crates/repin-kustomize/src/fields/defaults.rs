//! Kustomize's default field specs (see NOTICE). Each table is put together when it is first needed.

use std::sync::LazyLock;

use repin_yaml::Str;

use super::{FieldSpec, Purpose};
use crate::finish::order::type_key;

/// A type is written `Kind`, `group/Kind` or `group/version/Kind`. A path that ends in `!` creates its field.
fn spec(of: &str, path: &str) -> FieldSpec {
    let [group, version, kind] = parts(of);
    FieldSpec {
        group,
        version,
        kind,
        path: Str(path.trim_end_matches('!').into()),
        create: path.ends_with('!'),
    }
}

fn parts(of: &str) -> [String; 3] {
    let (api_version, kind) = of.rsplit_once('/').unwrap_or(("", of));
    let (group, version) = api_version.rsplit_once('/').unwrap_or((api_version, ""));
    [group, version, kind].map(String::from)
}

/// Each row is some types, a common start of paths, and the rests of those.
type Row = (&'static [&'static str], &'static str, &'static [&'static str]);

fn specs(rows: &[Row]) -> Vec<FieldSpec> {
    let mut specs = Vec::new();
    for (types, start, rests) in rows {
        for of in *types {
            specs.extend(rests.iter().map(|rest| spec(of, &[*start, rest].concat())));
        }
    }
    specs
}

fn sorted(rows: &[Row]) -> Vec<FieldSpec> {
    let mut specs = specs(rows);
    specs.sort_by_cached_key(|spec| type_key(spec.of()));
    specs
}

const ANY: &[&str] = &[""];
const POD: &str = "spec/template/spec/";
const CRON_POD: &str = "spec/jobTemplate/spec/template/spec/";
const WORKLOADS: &[&str] = &["Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job"];

pub(super) fn of(purpose: &Purpose) -> &'static [FieldSpec] {
    macro_rules! table {
        ($rows:expr) => {{
            static TABLE: LazyLock<Vec<FieldSpec>> = LazyLock::new(|| sorted($rows));
            &TABLE
        }};
    }
    match purpose {
        Purpose::Prefix | Purpose::Suffix => table!(&[(ANY, "", &["metadata/name"])]),
        Purpose::Namespace => table!(NAMESPACE),
        Purpose::CommonLabels => table!(&[SELECTORS, LABELS].concat()),
        Purpose::Labels => &[],
        Purpose::TemplateLabels => table!(LABELS),
        Purpose::Annotations => table!(ANNOTATIONS),
        Purpose::Vars => table!(VARS),
        Purpose::Images => table!(&[(ANY, "spec/", IMAGES), (ANY, POD, IMAGES)]),
        Purpose::Replicas => table!(REPLICAS),
        Purpose::Reference(_) => {
            REFERRERS.iter().find(|(to, _)| to == purpose).map_or(&[], |(_, specs)| specs)
        }
    }
}

pub(super) fn references<'a>() -> impl Iterator<Item = (&'a Purpose, &'a [FieldSpec])> {
    REFERRERS.iter().map(|(purpose, specs)| (purpose, &specs[..]))
}

static REFERRERS: LazyLock<Vec<(Purpose, Vec<FieldSpec>)>> = LazyLock::new(|| {
    let of_one_type = REFERENCES.chunk_by(|a, b| a.0 == b.0).map(|chunk| {
        (
            Purpose::Reference(parts(chunk[0].0)),
            chunk.iter().flat_map(|(_, rows)| specs(rows)).collect(),
        )
    });
    of_one_type.collect()
});

const IMAGES: &[&str] =
    &["containers[]/image!", "initContainers[]/image!", "volumes[]/image/reference!"];

const REPLICAS: &[Row] = &[(
    &["Deployment", "ReplicationController", "ReplicaSet", "StatefulSet"],
    "",
    &["spec/replicas!"],
)];

const NAMESPACE: &[Row] = &[
    (&["Namespace"], "", &["metadata/name!"]),
    (&["apiregistration.k8s.io/APIService"], "", &["spec/service/namespace!"]),
    (
        &["apiextensions.k8s.io/CustomResourceDefinition"],
        "spec/conversion/",
        &["webhook/clientConfig/service/namespace"],
    ),
];

const LABELS: &[Row] = &[
    (ANY, "", &["metadata/labels!"]),
    (
        &[
            "/v1/ReplicationController",
            "Deployment",
            "ReplicaSet",
            "DaemonSet",
            "apps/StatefulSet",
            "batch/Job",
        ],
        "spec/template/",
        &["metadata/labels!"],
    ),
    (&["apps/StatefulSet"], "spec/volumeClaimTemplates[]/", &["metadata/labels!"]),
    (
        &["batch/CronJob"],
        "spec/jobTemplate/",
        &["metadata/labels!", "spec/template/metadata/labels!"],
    ),
];

const SELECTORS: &[Row] = &[
    (&["/v1/Service", "/v1/ReplicationController"], "spec/", &["selector!"]),
    (
        &["Deployment", "ReplicaSet", "DaemonSet", "apps/StatefulSet"],
        "spec/",
        &["selector/matchLabels!"],
    ),
    (&["batch/Job", "policy/PodDisruptionBudget"], "spec/", &["selector/matchLabels"]),
    (&["batch/CronJob"], "spec/jobTemplate/spec/", &["selector/matchLabels"]),
    (SPREADING, "spec/template/spec/affinity/podAffinity/", AFFINITY),
    (SPREADING, "spec/template/spec/affinity/podAntiAffinity/", AFFINITY),
    (SPREADING, POD, &["topologySpreadConstraints/labelSelector/matchLabels"]),
    (
        &["networking.k8s.io/NetworkPolicy"],
        "spec/",
        &[
            "podSelector/matchLabels",
            "ingress/from/podSelector/matchLabels",
            "egress/to/podSelector/matchLabels",
        ],
    ),
];
const SPREADING: &[&str] = &["apps/Deployment", "apps/StatefulSet"];
const AFFINITY: &[&str] = &[
    "preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm/labelSelector/matchLabels",
    "requiredDuringSchedulingIgnoredDuringExecution/labelSelector/matchLabels",
];

const ANNOTATIONS: &[Row] = &[
    (ANY, "", &["metadata/annotations!"]),
    (
        &[
            "/v1/ReplicationController",
            "Deployment",
            "ReplicaSet",
            "DaemonSet",
            "StatefulSet",
            "batch/Job",
        ],
        "spec/template/",
        &["metadata/annotations!"],
    ),
    (
        &["batch/CronJob"],
        "spec/jobTemplate/",
        &["metadata/annotations!", "spec/template/metadata/annotations!"],
    ),
];

const VARS: &[Row] = &[
    (WORKLOADS, "spec/template/spec/containers/", CONTAINER_VARS),
    (WORKLOADS, "spec/template/spec/initContainers/", CONTAINER_VARS),
    (&["CronJob"], "spec/jobTemplate/spec/template/spec/containers/", CONTAINER_VARS),
    (&["CronJob"], "spec/jobTemplate/spec/template/spec/initContainers/", CONTAINER_VARS),
    (&["Pod"], "spec/containers/", CONTAINER_VARS),
    (&["Pod"], "spec/initContainers/", CONTAINER_VARS),
    (&["Deployment", "ReplicaSet", "DaemonSet", "Job"], POD, &["volumes/nfs/server"]),
    (&["CronJob"], "spec/jobTemplate/spec/template/", &["volumes/nfs/server"]),
    (&["Pod"], "spec/", &["volumes/nfs/server"]),
    (&["StatefulSet"], "spec/volumeClaimTemplates/", &["spec/nfs/server"]),
    (&["PersistentVolume"], "", &["spec/nfs/server"]),
    (&["Deployment"], "spec/template/", &["metadata/annotations"]),
    (&["Ingress"], "spec/", &["rules/host", "tls/hosts", "tls/secretName"]),
    (&["Service"], "spec/ports/", &["port", "targetPort"]),
    (ANY, "metadata/", &["labels", "annotations"]),
];
const CONTAINER_VARS: &[&str] = &["args", "command", "env/value", "volumeMounts/mountPath"];

const CONFIG_MAPS: &[&str] = &[
    "volumes/configMap/name",
    "volumes/projected/sources/configMap/name",
    "containers/env/valueFrom/configMapKeyRef/name",
    "containers/envFrom/configMapRef/name",
    "initContainers/env/valueFrom/configMapKeyRef/name",
    "initContainers/envFrom/configMapRef/name",
];
const SECRETS: &[&str] = &[
    "volumes/secret/secretName",
    "volumes/projected/sources/secret/name",
    "containers/env/valueFrom/secretKeyRef/name",
    "containers/envFrom/secretRef/name",
    "initContainers/env/valueFrom/secretKeyRef/name",
    "initContainers/envFrom/secretRef/name",
    "imagePullSecrets/name",
];

const fn in_every_pod(rests: &'static [&'static str]) -> [Row; 4] {
    [
        (&["/v1/Pod"], "spec/", rests),
        (&["PodTemplate"], "template/spec/", rests),
        (WORKLOADS, POD, rests),
        (&["CronJob"], CRON_POD, rests),
    ]
}

/// These fields are not looked for in a ReplicaSet or a PodTemplate.
const fn in_most_pods(rests: &'static [&'static str]) -> [Row; 3] {
    [
        (&["Pod"], "spec/", rests),
        (&["Deployment", "ReplicationController", "DaemonSet", "StatefulSet", "Job"], POD, rests),
        (&["CronJob"], CRON_POD, rests),
    ]
}

const SCALED: &[Row] = &[(&["HorizontalPodAutoscaler"], "", &["spec/scaleTargetRef/name"])];
const RULES: Row = (&["Role", "ClusterRole"], "", &["rules/resourceNames"]);
const BINDINGS: &[&str] =
    &["rbac.authorization.k8s.io/RoleBinding", "rbac.authorization.k8s.io/ClusterRoleBinding"];

/// Each type that can be referred to, with the fields that refer to it. A type may have several rows.
const REFERENCES: &[(&str, &[Row])] = &[
    ("Deployment", SCALED),
    ("ReplicationController", SCALED),
    ("ReplicaSet", SCALED),
    ("StatefulSet", SCALED),
    ("/v1/ConfigMap", &in_every_pod(CONFIG_MAPS)),
    (
        "/v1/ConfigMap",
        &[
            RULES,
            (&["Node"], "", &["spec/configSource/configMap"]),
            (
                &["Ingress"],
                "metadata/annotations/",
                &[r"nginx.ingress.kubernetes.io\/fastcgi-params-configmap"],
            ),
        ],
    ),
    ("/v1/Secret", &in_every_pod(SECRETS)),
    (
        "/v1/Secret",
        &[
            RULES,
            // Kustomize lists this field twice, and so may rename it twice.
            (&["Ingress", "Ingress"], "", &["spec/tls/secretName"]),
            (
                &["Ingress"],
                "metadata/annotations/",
                &[
                    r"ingress.kubernetes.io\/auth-secret",
                    r"nginx.ingress.kubernetes.io\/auth-secret",
                    r"nginx.ingress.kubernetes.io\/auth-tls-secret",
                ],
            ),
            (&["ServiceAccount"], "", &["imagePullSecrets/name"]),
            (
                &["StorageClass"],
                "parameters/",
                &["secretName", "adminSecretName", "userSecretName", "secretRef"],
            ),
            (
                &["serving.knative.dev/v1/Service"],
                POD,
                &["containers/env/valueFrom/secretKeyRef/name"],
            ),
            (&["PersistentVolume"], "", &["spec/azureFile/secretName"]),
        ],
    ),
    (
        "/v1/Service",
        &[
            (&["apps/StatefulSet"], "", &["spec/serviceName"]),
            (&["Ingress"], "spec/rules/http/paths/backend/", &["serviceName", "service/name"]),
            (&["Ingress"], "spec/", &["backend/serviceName", "defaultBackend/service/name"]),
            (&["apiregistration.k8s.io/APIService"], "", &["spec/service/name"]),
            (
                &[
                    "admissionregistration.k8s.io/ValidatingWebhookConfiguration",
                    "admissionregistration.k8s.io/MutatingWebhookConfiguration",
                ],
                "",
                &["webhooks/clientConfig/service"],
            ),
        ],
    ),
    (
        "rbac.authorization.k8s.io/Role",
        &[(&["rbac.authorization.k8s.io/RoleBinding"], "", &["roleRef/name"])],
    ),
    ("rbac.authorization.k8s.io/ClusterRole", &[(BINDINGS, "", &["roleRef/name"])]),
    ("/v1/ServiceAccount", &[(BINDINGS, "", &["subjects"])]),
    ("/v1/ServiceAccount", &in_most_pods(&["serviceAccountName"])),
    ("/v1/PersistentVolumeClaim", &in_most_pods(&["volumes/persistentVolumeClaim/claimName"])),
    (
        "/v1/PersistentVolume",
        &[
            (&["PersistentVolumeClaim"], "", &["spec/volumeName"]),
            (&["ClusterRole"], "", &["rules/resourceNames"]),
        ],
    ),
    (
        "storage.k8s.io/v1/StorageClass",
        &[
            (&["PersistentVolume", "PersistentVolumeClaim"], "", &["spec/storageClassName"]),
            (&["StatefulSet"], "spec/volumeClaimTemplates/", &["spec/storageClassName"]),
        ],
    ),
    ("scheduling.k8s.io/v1/PriorityClass", &in_most_pods(&["priorityClassName"])),
    // No object is of this group, so an IngressClass is never found.
    ("networking.k8s.io/v1/v1/IngressClass", &[(&["Ingress"], "", &["spec/ingressClassName"])]),
    (
        "admissionregistration.k8s.io/ValidatingAdmissionPolicy",
        &[(
            &["admissionregistration.k8s.io/ValidatingAdmissionPolicyBinding"],
            "",
            &["spec/policyName"],
        )],
    ),
];
