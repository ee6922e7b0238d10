//! A small YAML writer of the test's own, which varies its style.

use fastrand::Rng;

#[derive(Clone, PartialEq)]
pub enum Yaml {
    /// Left out of its map or list.
    Absent,
    /// A scalar as it is to be written.
    Raw(String),
    /// A block scalar's header and lines.
    Block(&'static str, String),
    Seq(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

pub fn raw(text: impl ToString) -> Yaml {
    Yaml::Raw(text.to_string())
}

pub fn quoted(text: &str) -> Yaml {
    raw(serde_json::to_string(text).unwrap())
}

pub fn map<const N: usize>(entries: [(&str, Yaml); N]) -> Yaml {
    Yaml::Map(
        entries
            .into_iter()
            .filter(|(_, value)| *value != Yaml::Absent)
            .map(|(key, value)| (key.into(), value))
            .collect(),
    )
}

pub fn seq<const N: usize>(items: [Yaml; N]) -> Yaml {
    Yaml::Seq(items.into_iter().filter(|item| *item != Yaml::Absent).collect())
}

/// `value`, below the keys of a path with slashes.
pub fn under(path: &str, value: Yaml) -> Yaml {
    path.rsplit('/').fold(value, |value, key| map([(key, value)]))
}

impl Yaml {
    pub fn items(&self) -> &[Self] {
        if let Self::Seq(items) = self { items } else { &[] }
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// The entries of both maps.
    pub fn and(&self, more: &Self) -> Self {
        let added = more
            .entries()
            .iter()
            .filter(|(key, _)| self.entries().iter().all(|(known, _)| known != key));
        Self::Map(self.entries().iter().chain(added).cloned().collect())
    }

    pub fn print(&self, rng: &mut Rng) -> String {
        self.block(0, rng).trim_start().into()
    }

    fn flow(&self) -> Option<String> {
        let joined = |parts: Option<Vec<String>>| parts.map(|parts| parts.join(", "));
        match self {
            Self::Raw(text)
                if text.starts_with('"')
                    || !(text.is_empty() || text.contains([',', '[', ']', '{', '}', '?', '#'])) =>
            {
                Some(text.clone())
            }
            Self::Seq(items) => {
                Some(format!("[{}]", joined(items.iter().map(Self::flow).collect())?))
            }
            Self::Map(entries) => Some(format!(
                "{{{}}}",
                joined(
                    entries
                        .iter()
                        .map(|(key, value)| Some(format!("{key}: {}", value.flow()?)))
                        .collect()
                )?
            )),
            _ => None,
        }
    }

    /// What follows a key's colon or an item's dash, to the end of its last line.
    fn block(&self, indent: usize, rng: &mut Rng) -> String {
        let pad = " ".repeat(indent);
        let is_empty = self.items().is_empty() && self.entries().is_empty();
        match self {
            Self::Raw(text) => format!(" {text}\n"),
            Self::Block(header, text) => {
                text.lines().fold(format!(" {header}\n"), |all, line| all + &pad + line + "\n")
            }
            _ if (is_empty || (indent > 0 && rng.u8(..8) == 0))
                && let Some(flow) = self.flow() =>
            {
                format!(" {flow}\n")
            }
            Self::Seq(items) => items.iter().fold("\n".into(), |all, item| {
                format!(
                    "{all}{pad}- {}",
                    item.block(indent + 2, rng).trim_start_matches(['\n', ' ']).to_owned()
                        + if *item == raw("") { "\n" } else { "" }
                )
            }),
            _ => self.entries().iter().fold("\n".into(), |all, (key, value)| {
                format!("{all}{pad}{key}:{}", value.block(indent + 2, rng))
            }),
        }
    }
}
