//! The `$ARGOCD_APP_…` variables that Argo CD expands in some parameters.

use repin_source::{Text, TextBuilder};

/// The variables of one source, without their common prefix.
#[derive(Clone, Debug)]
pub struct Environment(pub Vec<(&'static str, Text)>);

const PREFIX: &str = "ARGOCD_APP_";

/// The commit that is synced, or the cluster's version. Neither can be known from a tree.
fn is_unknown(name: &str) -> bool {
    name.starts_with("ARGOCD_APP_REVISION") || matches!(name, "KUBE_VERSION" | "KUBE_API_VERSIONS")
}

/// Whether expanded text still holds a variable whose value is unknown.
pub fn has_unknown(text: &str) -> bool {
    text.split("${").skip(1).any(|rest| is_unknown(rest.split('}').next().unwrap_or_default()))
}

impl Environment {
    /// Expands as Go's `os.Expand` does. A variable that is unknown here stays, as `${NAME}`.
    pub fn expand(&self, text: &Text) -> Text {
        if !text.contains('$') {
            return text.clone();
        }
        let (mut expanded, mut rest) = (TextBuilder::new(), text.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push(&text.sub(before));
            let name;
            (name, rest) = take_name(after);
            match name {
                None | Some("$") => expanded.push_str("$"),
                Some(name) if is_unknown(name) => expanded.push_str(&format!("${{{name}}}")),
                Some(name) => expanded.push(&self.value(name).cloned().unwrap_or_default()),
            };
        }
        expanded.push(&text.sub(rest));
        expanded.finish()
    }

    fn value(&self, name: &str) -> Option<&Text> {
        let name = name.strip_prefix(PREFIX)?;
        self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }
}

/// The name that follows a `$`, if one does, and what is left.
fn take_name(text: &str) -> (Option<&str>, &str) {
    if let Some(braced) = text.strip_prefix('{') {
        return braced
            .split_once('}')
            .map_or((Some(""), braced), |(name, rest)| (Some(name), rest));
    }
    let length =
        if text.starts_with(|first: char| first.is_ascii_digit() || "*#$@!?-".contains(first)) {
            1
        } else {
            text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
        };
    let (name, rest) = text.split_at(length);
    ((length > 0).then_some(name), rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_names_are_filled_in_and_others_vanish() {
        let environment = Environment(vec![("NAME", "shop".into())]);
        let cases = [
            ("$ARGOCD_APP_NAME-${ARGOCD_APP_NAME}x", "shop-shopx"),
            ("a$$b$HOME/c$", "a$b/c$"),
            ("app:$ARGOCD_APP_REVISION_SHORT", "app:${ARGOCD_APP_REVISION_SHORT}"),
            ("$1a${}b$ c", "ab$ c"),
        ];
        for (text, expanded) in cases {
            assert_eq!(environment.expand(&text.into()), expanded);
        }
    }
}
