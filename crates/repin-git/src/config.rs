//! Git's configuration, read in one go.

use crate::command::{Git, records};
use crate::error::Result;

/// Keys and values in Git's order. A key's first and last parts are in lower case.
pub(crate) struct Config(pub Vec<(String, String)>);

impl Config {
    pub fn read(git: &Git) -> Result<Self> {
        Self::list(git, &[])
    }

    pub fn list(git: &Git, options: &[&str]) -> Result<Self> {
        let listing = git.command("config").args(options).args(["--list", "-z"]).bytes()?;
        let settings = records(&listing).map(|record| {
            let record = String::from_utf8_lossy(record);
            let (key, value) = record.split_once('\n').unwrap_or((&record, "true"));
            (key.to_owned(), value.to_owned())
        });
        Ok(Self(settings.collect()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn is_true(&self, key: &str) -> bool {
        let falsehoods = ["", "false", "no", "off", "0"];
        self.get(key).is_some_and(|value| !falsehoods.contains(&value.to_lowercase().as_str()))
    }

    /// Each `SECTION.SUBJECT.NAME`, as its subject and value.
    pub fn subjects<'a>(
        &'a self,
        section: &'a str,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(key, value)| {
            let (subject, last) = key.strip_prefix(section)?.strip_prefix('.')?.rsplit_once('.')?;
            (last == name).then_some((subject, value.as_str()))
        })
    }

    /// A URL after `url.BASE.insteadOf`.
    pub fn rewrite(&self, url: &str) -> String {
        let fitting = self
            .subjects("url", "insteadof")
            .filter_map(|(base, start)| Some((base, url.strip_prefix(start)?)));
        match fitting.min_by_key(|(_, rest)| rest.len()) {
            Some((base, rest)) => format!("{base}{rest}"),
            None => url.to_owned(),
        }
    }
}
