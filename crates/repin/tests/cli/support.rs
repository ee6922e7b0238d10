//! Running the program in a sealed repository, and the YAML that cases are made of.

use std::process::Command;

use repin_testkit::git::Repo;
use serde_json::{Value, json};

pub const REPIN: &str = env!("CARGO_BIN_EXE_repin");

/// How a run ended.
#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Each finding as `CODE FILE:LINE`.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        self.each("findings", |one| {
            format!("{} {}:{}", text(&one["code"]), text(&one["file"]), one["line"])
        })
    }

    /// Each change as `FILE:LINE NEW PROOF`.
    #[track_caller]
    pub fn changes(&self) -> Vec<String> {
        self.each("changes", |one| {
            format!(
                "{}:{} {} {}",
                text(&one["file"]),
                one["line"],
                text(&one["new"]),
                text(&one["proof"])
            )
        })
    }

    #[track_caller]
    fn each(&self, list: &str, show: impl Fn(&Value) -> String) -> Vec<String> {
        self.json()[list].as_array().unwrap().iter().map(show).collect()
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub trait Repin {
    /// Runs repin with these words as they are.
    fn repin(&self, arguments: &str) -> Ran;

    /// Runs it with the snapshot of [`Repin::tags`] and `-o json`.
    fn json(&self, arguments: &str) -> Ran {
        self.repin(&format!("{arguments} --tags .git/tags.json -o json"))
    }

    /// Adds tags to the snapshot, each with [`digest`]. `TAG@DATE` also gives it a time.
    fn tags(&self, image: &str, tags: &[&str]) -> &Self;
}

impl Repin for Repo<'_> {
    fn repin(&self, arguments: &str) -> Ran {
        Ran::of(self.command(REPIN).args(arguments.split_whitespace()))
    }

    fn tags(&self, image: &str, tags: &[&str]) -> &Self {
        let known = std::fs::read_to_string(self.path().join(".git/tags.json"));
        let mut all: Value = known.map_or(json!({}), |text| serde_json::from_str(&text).unwrap());
        for tag in tags {
            let (tag, date) =
                tag.split_once('@').map_or((*tag, None), |(tag, date)| (tag, Some(date)));
            all[image][tag] = json!({"digest": digest(tag)});
            date.inspect(|date| all[image][tag]["time"] = json!(format!("{date}T00:00:00Z")));
        }
        self.write(".git/tags.json", all.to_string())
    }
}

/// A digest that differs from tag to tag.
pub fn digest(tag: &str) -> String {
    format!("sha256:{:0>64.64}", tag.bytes().map(|byte| format!("{byte:02x}")).collect::<String>())
}

/// `# {"$imagepolicy": "VALUE"}`
pub fn marker(value: &str) -> String {
    format!(r#"# {{"$imagepolicy": "{value}"}}"#)
}

/// A Deployment whose image stands on line 11.
pub fn workload(name: &str, image: &str) -> String {
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: {name}\nspec:\n  template:\n    spec:\n      \
         containers:\n        - name: main\n          image: {image}\n"
    )
}

/// An ImageRepository and an ImagePolicy in the namespace `apps`, with a semver range.
pub fn policy(name: &str, image: &str, range: &str) -> String {
    let head = |kind| {
        format!(
            "---\napiVersion: image.toolkit.fluxcd.io/v1\nkind: {kind}\nmetadata: {{name: {name}, namespace: apps}}\n"
        )
    };
    format!(
        "{}spec: {{image: \"{image}\", interval: 5m}}\n{}spec:\n  imageRepositoryRef: {{name: {name}}}\n  policy: {{semver: {{range: '{range}'}}}}\n",
        head("ImageRepository"),
        head("ImagePolicy"),
    )
}
