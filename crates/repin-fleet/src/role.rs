//! What an object means to a fleet.

use repin_yaml::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    FluxKustomization,
    /// An Argo CD Application or ApplicationSet.
    Application,
    FluxInstance,
    HelmRelease,
    /// A GitRepository or another source of Flux.
    Source,
    /// Any other object of Flux, or one of Argo CD Image Updater.
    Automation,
    Namespace,
    /// A ConfigMap or a Secret.
    Data,
    Other,
}

impl Role {
    pub fn of(object: &Node) -> Self {
        let version = object.str_at(&["apiVersion"]).unwrap_or_default();
        let group = version.split_once('/').map_or("", |(group, _)| group);
        match (group, object.str_at(&["kind"]).unwrap_or_default()) {
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => Self::FluxKustomization,
            ("argoproj.io", "Application" | "ApplicationSet") => Self::Application,
            ("fluxcd.controlplane.io", "FluxInstance") => Self::FluxInstance,
            ("helm.toolkit.fluxcd.io", "HelmRelease") => Self::HelmRelease,
            ("source.toolkit.fluxcd.io", _) => Self::Source,
            ("argocd-image-updater.argoproj.io", _) => Self::Automation,
            _ if group.ends_with(".toolkit.fluxcd.io") => Self::Automation,
            ("", "Namespace") => Self::Namespace,
            ("", "ConfigMap" | "Secret") => Self::Data,
            _ => Self::Other,
        }
    }

    /// Whether such an object declares a further deployment.
    pub fn declares(self) -> bool {
        matches!(self, Self::FluxKustomization | Self::Application)
    }

    /// Whether such an object matters even where no deployment reaches it.
    pub fn is_notable(self) -> bool {
        !matches!(self, Self::Data | Self::Other)
    }

    /// A quick test that spares parsing: false where no object in this text can be notable.
    pub fn may_be_notable(text: &str) -> bool {
        // Nearly every CRD has the word too, and those are the largest files.
        let is_kind = |(at, _): (usize, &str)| {
            let is_between = |c: char| c.is_whitespace() || "\"':".contains(c);
            text[..at].trim_end_matches(is_between).ends_with("kind")
        };
        ["fluxcd.", "argoproj.io"].iter().any(|word| text.contains(word))
            || text.match_indices("Namespace").any(is_kind)
    }
}

/// The text at `keys`, or nothing.
pub(crate) fn word<'a>(node: &'a Node, keys: &[&str]) -> &'a str {
    node.str_at(keys).unwrap_or_default()
}

/// The items of the list at `keys`, or none.
pub(crate) fn items<'a>(node: &'a Node, keys: &[&str]) -> &'a [Node] {
    node.at(keys).map_or(&[], Node::items)
}

/// A map of strings and nodes that no file holds.
pub(crate) fn map<const N: usize>(entries: [(&str, Node); N]) -> Node {
    let entries = entries.map(|(key, value)| (repin_yaml::Scalar::string(key), value));
    Node::Map(entries.into_iter().collect())
}
