use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

/// A place inside a tree: relative, `/`-separated, and free of `.` and `..`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TreePath(Arc<str>);

impl TreePath {
    /// The tree's top folder.
    pub fn root() -> Self {
        Self::default()
    }

    /// Reads `path` from the root. `None` when it climbs out of the tree.
    pub fn new(path: &str) -> Option<Self> {
        Self::root().join(path)
    }

    /// Follows `relative` from this folder; a leading `/` means nothing, as in Go's `path.Join`.
    /// `None` when it climbs out of the tree.
    pub fn join(&self, relative: &str) -> Option<Self> {
        let mut path = String::with_capacity(self.0.len() + relative.len() + 1);
        path.push_str(&self.0);
        for name in relative.split('/') {
            match name {
                "" | "." => {}
                ".." if path.is_empty() => return None,
                ".." => path.truncate(path.rfind('/').unwrap_or(0)),
                _ => {
                    if !path.is_empty() {
                        path.push('/');
                    }
                    path.push_str(name);
                }
            }
        }
        Some(Self(path.into()))
    }

    /// The entry `name` of this folder, for a name that came from a listing.
    pub fn child(&self, name: &str) -> Self {
        if self.is_root() { Self(name.into()) } else { Self([&self.0, name].join("/").into()) }
    }

    /// The folder that holds this path; `None` for the root.
    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.folder().into()))
    }

    pub(crate) fn folder(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// The last component; empty for the root.
    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// Whether the name ends in `.yaml` or `.yml`, in any letter case.
    pub fn is_yaml(&self) -> bool {
        self.name().rsplit_once('.').is_some_and(|(_, end)| {
            end.eq_ignore_ascii_case("yaml") || end.eq_ignore_ascii_case("yml")
        })
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether this is `folder` or lies below it.
    pub fn is_within(&self, folder: &Self) -> bool {
        self.relative_to(folder).is_some()
    }

    /// The rest of this path below `folder`.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(&*folder.0)?;
        if folder.is_root() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// The path's text, which is empty for the root. `Display` shows the root as `.`.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for TreePath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if self.is_root() { "." } else { &self.0 })
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl serde::Serialize for TreePath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_normalises_and_stays_inside() {
        let folder = TreePath::new("./a//b/").unwrap();
        assert_eq!(folder.join("../c/./d").unwrap().as_str(), "a/c/d");
        assert!(folder.join("../..").unwrap().is_root());
        assert_eq!(folder.join("../../../a"), None);
    }

    #[test]
    fn a_folder_holds_whole_components_only() {
        let path = TreePath::new("apps/dev/a.yaml").unwrap();
        assert!(path.is_within(&TreePath::root()));
        assert!(path.is_within(&path));
        assert_eq!(path.relative_to(&TreePath::new("apps").unwrap()), Some("dev/a.yaml"));
        assert!(!path.is_within(&TreePath::new("apps/de").unwrap()));
    }
}
