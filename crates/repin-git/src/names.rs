//! Object ids and reference names, checked so that Git can never take one for an option or a pattern.

use std::fmt;
use std::sync::Arc;

use crate::error::{GitError, Result};

/// The full id of a commit, tree or blob.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Oid(Arc<str>);

impl Oid {
    /// `None` for anything but a whole SHA-1 or SHA-256 id. All zeros is how Git writes "no object".
    pub fn parse(text: &str) -> Option<Self> {
        let is_id = matches!(text.len(), 40 | 64)
            && text.bytes().all(|byte| byte.is_ascii_hexdigit())
            && text.bytes().any(|byte| byte != b'0');
        is_id.then(|| Self(text.to_ascii_lowercase().into()))
    }

    pub(crate) fn from_output(text: &str) -> Result<Self> {
        Self::parse(text.trim()).ok_or(GitError::Unexpected("an object id"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Accepts what Git accepts as the name of a branch or tag, short or in full.
pub fn check_name(name: &str) -> Result<&str> {
    let bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    let is_bad = name == "@"
        || name.starts_with('-')
        || name.ends_with('.')
        || name.contains("..")
        || name.contains("@{")
        || name.contains(|c: char| c.is_ascii_control() || " ~^:?*[\\".contains(c))
        || name.split('/').any(bad_part);
    if is_bad { Err(GitError::BadName(name.into())) } else { Ok(name) }
}

pub(crate) fn branch_ref(branch: &str) -> Result<String> {
    Ok(format!("refs/heads/{}", check_name(branch)?))
}
