//! The variables that say where ambient credentials are.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

/// The process's variables, which is the default, or a set collected from pairs.
#[derive(Clone, Default)]
pub struct Environment(Option<Arc<HashMap<String, OsString>>>);

impl Environment {
    /// An empty variable counts as unset.
    pub(crate) fn os(&self, name: &str) -> Option<OsString> {
        let value = match &self.0 {
            Some(variables) => variables.get(name).cloned(),
            None => std::env::var_os(name),
        };
        value.filter(|value| !value.is_empty())
    }

    #[cfg(feature = "cloud")]
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.os(name)?.into_string().ok()
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.os(name).map(PathBuf::from)
    }

    /// A path under the user's home.
    pub(crate) fn home(&self, path: &str) -> Option<PathBuf> {
        Some(self.path("HOME").or_else(|| self.path("USERPROFILE"))?.join(path))
    }

    /// Gives a child process these variables.
    pub(crate) fn pass_to(&self, command: &mut tokio::process::Command) {
        if let Some(variables) = &self.0 {
            command.env_clear().envs(variables.iter());
        }
    }
}

impl<K: Into<String>, V: Into<OsString>> FromIterator<(K, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let variables = pairs.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self(Some(Arc::new(variables.collect())))
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Environment").finish_non_exhaustive()
    }
}
