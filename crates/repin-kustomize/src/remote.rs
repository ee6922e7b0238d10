//! Tells addresses from paths, as Kustomize does.

pub(crate) fn is_web(path: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| strip_any_case(path, scheme).is_some())
}

fn strip_any_case<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest)
}

/// A folder in a Git repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GitAddress {
    pub(crate) url: String,
    pub(crate) reference: Option<String>,
    pub(crate) folder: String,
    /// It says where the repository's name ends, or names a revision, so it is no address of a file.
    pub(crate) is_certain: bool,
}

impl GitAddress {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (address, query) = text.split_once('?').unwrap_or((text, ""));
        let (host, path) = split_host(strip_any_case(address, "git::").unwrap_or(address))?;
        let end_of_name =
            |from: usize| path[from..].find('/').map_or(path.len(), |length| from + length);
        let marked = (path.find("_git/").map(|at| end_of_name(at + 5)))
            .or_else(|| path.find("//"))
            .or_else(|| path.find(".git").map(|at| at + 4));
        let end = match marked {
            Some(end) => end,
            None if host == "file://" => path.len(),
            None => end_of_name(path.find('/')? + 1),
        };
        let parameter = |name| {
            let mut pairs = url::form_urlencoded::parse(query.as_bytes());
            pairs
                .find(|(key, value)| key == name && !value.is_empty())
                .map(|(_, value)| value.into_owned())
        };
        let reference = parameter("ref").or_else(|| parameter("version"));
        (end > 0).then(|| Self {
            url: host + &path[..end],
            folder: path[end..].trim_start_matches('/').into(),
            is_certain: marked.is_some() || reference.is_some(),
            reference,
        })
    }
}

/// All up to the repository's path, and that path.
fn split_host(address: &str) -> Option<(String, &str)> {
    let schemes = ["ssh://", "https://", "http://", "file://"];
    let (scheme, rest) = schemes
        .into_iter()
        .find_map(|scheme| Some((scheme, strip_any_case(address, scheme)?)))
        .unwrap_or(("", address));
    if scheme == "file://" {
        return Some((scheme.into(), rest));
    }
    let is_user = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|next| next.is_ascii_alphanumeric() || next == '-')
    };
    let (user, rest) =
        rest.split_at(rest.find('@').filter(|at| is_user(&rest[..*at])).map_or(0, |at| at + 1));
    let is_github =
        strip_any_case(rest, "github.com").is_some_and(|rest| rest.starts_with(['/', ':']));
    if scheme.is_empty() && user.is_empty() && !is_github {
        return None;
    }
    let (host, path) =
        rest.split_at(rest.find(|next| next == '/' || (next == ':' && scheme.is_empty()))? + 1);
    let start = match is_github {
        true if scheme == "ssh://" || !user.is_empty() => format!("{user}github.com:"),
        true => "https://github.com/".into(),
        false => [scheme, user, host].concat(),
    };
    Some((start, path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_cut_into_repository_folder_and_revision() {
        let cases = [
            ("github.com/o/r/a/b?ref=v1", "https://github.com/o/r", "a/b", Some("v1")),
            (
                "https://h.example/g/o/r//a?version=x%2Fy",
                "https://h.example/g/o/r",
                "a",
                Some("x/y"),
            ),
            ("git@h.example:o/r.git/a", "git@h.example:o/r.git", "a", None),
            ("ssh://git@github.com/o/r", "git@github.com:o/r", "", None),
            ("https://h.example/o/p/_git/r/a", "https://h.example/o/p/_git/r", "a", None),
            ("file:///srv/r//a", "file:///srv/r", "a", None),
        ];
        for (text, url, folder, reference) in cases {
            let address = GitAddress::parse(text).unwrap();
            assert_eq!(
                (&*address.url, &*address.folder, address.reference.as_deref()),
                (url, folder, reference)
            );
        }
        for path in ["../base", "a/b/c", "/abs", "https://h.example/one", "me@2x.yaml", ""] {
            assert_eq!(GitAddress::parse(path), None, "{path}");
        }
    }
}
