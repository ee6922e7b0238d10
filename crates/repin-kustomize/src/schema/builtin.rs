//! The facts of Kubernetes 1.21 that Kustomize has built in (see NOTICE). A newer schema would merge
//! lists that Kustomize replaces.

use crate::resource::Type;

/// The fields that lead to lists that merge. For a list, they are those of its items.
pub(crate) struct Fields {
    pub(super) merge_keys: Option<&'static [&'static str]>,
    fields: &'static [(&'static str, Fields)],
}

impl Fields {
    pub(super) fn get(&self, key: &str) -> Option<&'static Self> {
        self.fields.iter().find(|(name, _)| *name == key).map(|(_, fields)| fields)
    }
}

const fn map(fields: &'static [(&'static str, Fields)]) -> Fields {
    Fields { merge_keys: None, fields }
}

const fn list(keys: &'static [&'static str], fields: &'static [(&'static str, Fields)]) -> Fields {
    Fields { merge_keys: Some(keys), fields }
}

const SET: Fields = list(&[], &[]);
const BY_NAME: Fields = list(&["name"], &[]);
const BY_TYPE: Fields = list(&["type"], &[]);
const BY_IP: Fields = list(&["ip"], &[]);

type Field = (&'static str, Fields);

const METADATA: Field =
    ("metadata", map(&[("finalizers", SET), ("ownerReferences", list(&["uid"], &[]))]));
const STATUS: Field = ("status", map(&[("conditions", BY_TYPE)]));
const ENV: Field = ("env", BY_NAME);
const MOUNTS: Field = ("volumeMounts", list(&["mountPath"], &[]));
const DEVICES: Field = ("volumeDevices", list(&["devicePath"], &[]));
const CONTAINERS: Fields =
    list(&["name"], &[ENV, MOUNTS, DEVICES, ("ports", list(&["containerPort", "protocol"], &[]))]);
const POD_SPEC: Field = (
    "spec",
    map(&[
        ("containers", CONTAINERS),
        ("initContainers", CONTAINERS),
        ("ephemeralContainers", list(&["name"], &[ENV, MOUNTS, DEVICES])),
        ("volumes", list(&["name"], &[("ephemeral", map(&[("volumeClaimTemplate", PLAIN)]))])),
        ("imagePullSecrets", BY_NAME),
        ("hostAliases", BY_IP),
        ("topologySpreadConstraints", list(&["topologyKey", "whenUnsatisfiable"], &[])),
    ]),
);
const TEMPLATE: Field = ("template", map(&[METADATA, POD_SPEC]));
const WORKLOAD_SPEC: Field = ("spec", map(&[TEMPLATE]));

const PLAIN: Fields = map(&[METADATA]);
const WITH_CONDITIONS: Fields = map(&[METADATA, STATUS]);
const WORKLOAD: Fields = map(&[METADATA, WORKLOAD_SPEC, STATUS]);
const CRON_JOB: Fields =
    map(&[METADATA, ("spec", map(&[("jobTemplate", map(&[METADATA, WORKLOAD_SPEC]))]))]);
const POD: Fields =
    map(&[METADATA, POD_SPEC, ("status", map(&[("conditions", BY_TYPE), ("podIPs", BY_IP)]))]);
const POD_TEMPLATE: Fields = map(&[METADATA, TEMPLATE]);
const SERVICE: Fields =
    map(&[METADATA, ("spec", map(&[("ports", list(&["port", "protocol"], &[]))])), STATUS]);
const SERVICE_ACCOUNT: Fields = map(&[METADATA, ("secrets", BY_NAME)]);
const NODE: Fields = map(&[
    METADATA,
    ("spec", map(&[("podCIDRs", SET)])),
    ("status", map(&[("conditions", BY_TYPE), ("addresses", BY_TYPE)])),
]);
const COMPONENT_STATUS: Fields = map(&[METADATA, ("conditions", BY_TYPE)]);
const WEBHOOKS: Fields = map(&[METADATA, ("webhooks", BY_NAME)]);
const CSI_NODE: Fields = map(&[METADATA, ("spec", map(&[("drivers", BY_NAME)]))]);
const KUSTOMIZATION: Fields = map(&[("configMapGenerator", BY_NAME), ("secretGenerator", BY_NAME)]);

const NAMESPACED: bool = false;
const CLUSTER: bool = true;

pub(super) fn fields(of: Type) -> Option<&'static Fields> {
    facts(of).map(|(fields, _)| fields)
}

/// The part of an object that another schema refers to by name.
pub(super) fn definition(name: &str) -> Option<&'static Fields> {
    const CONTAINER: Fields = map(CONTAINERS.fields);
    match name.strip_prefix("io.k8s.")?.rsplit('.').next()? {
        "ObjectMeta" => Some(&METADATA.1),
        "Container" => Some(&CONTAINER),
        "PodSpec" => Some(&POD_SPEC.1),
        "PodTemplateSpec" => Some(&TEMPLATE.1),
        "DeploymentSpec" | "StatefulSetSpec" | "DaemonSetSpec" | "JobSpec" => {
            Some(&WORKLOAD_SPEC.1)
        }
        "JobTemplateSpec" => Some(&WORKLOAD),
        "ServiceSpec" => SERVICE.get("spec"),
        _ => None,
    }
}

pub(super) fn is_cluster_scoped(of: Type) -> bool {
    facts(of).is_some_and(|(_, scope)| scope == CLUSTER)
}

fn facts(Type { group, version, kind }: Type) -> Option<(&'static Fields, bool)> {
    let group = match group.strip_suffix(".k8s.io") {
        Some("" | "apps" | "batch" | "policy" | "autoscaling" | "extensions") => return None,
        Some(group) => group,
        None if matches!(
            group,
            "" | "apps" | "batch" | "policy" | "autoscaling" | "extensions"
        ) =>
        {
            group
        }
        None => return None,
    };
    let (v1, beta) = (version == "v1", version == "v1beta1");
    let both = v1 || beta;
    Some(match (group, kind) {
        (
            "",
            "ConfigMap" | "Secret" | "Endpoints" | "Event" | "LimitRange" | "ResourceQuota"
            | "Binding",
        ) if v1 => (&PLAIN, NAMESPACED),
        ("", "Pod") if v1 => (&POD, NAMESPACED),
        ("", "PodTemplate") if v1 => (&POD_TEMPLATE, NAMESPACED),
        ("", "Service") if v1 => (&SERVICE, NAMESPACED),
        ("", "ServiceAccount") if v1 => (&SERVICE_ACCOUNT, NAMESPACED),
        ("", "PersistentVolumeClaim") if v1 => (&WITH_CONDITIONS, NAMESPACED),
        ("", "PersistentVolume" | "NodeProxyOptions") if v1 => (&PLAIN, CLUSTER),
        ("", "Namespace") if v1 => (&WITH_CONDITIONS, CLUSTER),
        ("", "Node") if v1 => (&NODE, CLUSTER),
        ("", "ComponentStatus") if v1 => (&COMPONENT_STATUS, CLUSTER),
        ("", "ReplicationController") | ("batch", "Job") if v1 => (&WORKLOAD, NAMESPACED),
        ("apps", "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet") if v1 => {
            (&WORKLOAD, NAMESPACED)
        }
        ("apps", "ControllerRevision")
        | ("autoscaling", "Scale")
        | ("networking", "NetworkPolicy")
        | ("authentication", "TokenRequest")
            if v1 =>
        {
            (&PLAIN, NAMESPACED)
        }
        ("autoscaling", "HorizontalPodAutoscaler")
            if v1 || matches!(version, "v2beta1" | "v2beta2") =>
        {
            (&PLAIN, NAMESPACED)
        }
        ("batch", "CronJob") if both => (&CRON_JOB, NAMESPACED),
        ("policy", "PodDisruptionBudget") if both => (&WITH_CONDITIONS, NAMESPACED),
        ("apiregistration", "APIService") if both => (&WITH_CONDITIONS, CLUSTER),
        (
            "admissionregistration",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) if both => (&WEBHOOKS, CLUSTER),
        ("storage", "CSINode") if both => (&CSI_NODE, CLUSTER),
        ("rbac.authorization", "Role" | "RoleBinding")
        | ("networking", "Ingress")
        | ("coordination", "Lease")
        | ("discovery", "EndpointSlice")
        | ("events", "Event")
        | ("authentication", "TokenReview")
        | ("authorization", "SubjectAccessReview" | "LocalSubjectAccessReview")
        | ("authorization", "SelfSubjectAccessReview" | "SelfSubjectRulesReview")
            if both =>
        {
            (&PLAIN, NAMESPACED)
        }
        ("rbac.authorization", "ClusterRole" | "ClusterRoleBinding")
        | ("apiextensions", "CustomResourceDefinition")
        | ("certificates", "CertificateSigningRequest")
        | ("networking", "IngressClass")
        | ("node", "RuntimeClass")
        | ("scheduling", "PriorityClass")
        | ("storage", "StorageClass" | "CSIDriver" | "VolumeAttachment")
            if both =>
        {
            (&PLAIN, CLUSTER)
        }
        ("extensions", "Ingress") | ("policy", "Eviction") | ("storage", "CSIStorageCapacity")
            if beta =>
        {
            (&PLAIN, NAMESPACED)
        }
        ("policy", "PodSecurityPolicy")
        | ("flowcontrol.apiserver", "FlowSchema" | "PriorityLevelConfiguration")
            if beta =>
        {
            (&PLAIN, CLUSTER)
        }
        ("kustomize.config", "Kustomization") if beta => (&KUSTOMIZATION, NAMESPACED),
        _ => return None,
    })
}
