//! Each kind of file that users write, in each way that they save it.

use std::fs;

use repin_testkit::git::{Repo, Sandbox};

use crate::support::{Ran, Repin};

pub const UPDATE: &str = "update --tags tags.json -o json";

/// Paths and contents.
pub fn files() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("saving.txt").split("\n-- ").skip(1).map(|file| file.split_once('\n').unwrap())
}

/// A repository of [`files`], committed. An update makes 7 changes in it.
pub fn fleet<'a>(sandbox: &'a Sandbox, name: &str) -> Repo<'a> {
    let repo = sandbox.init(name);
    for (path, text) in files() {
        repo.write(path, text);
    }
    repo.commit("Start");
    repo
}

fn without_lines(ran: &Ran) -> Vec<String> {
    let strip = |change: &String| {
        let (file, rest) = change.split_once(':').unwrap();
        format!("{file} {}", rest.split_once(' ').unwrap().1)
    };
    ran.changes().iter().map(strip).collect()
}

/// Saves the files that `applies` takes in another way. The update must be the same, and keep that way.
#[track_caller]
fn same_as_clean(applies: fn(&str) -> bool, save: impl Fn(&str) -> Vec<u8>) {
    let sandbox = Sandbox::new();
    let (clean, other) = (fleet(&sandbox, "clean"), sandbox.init("other"));
    let saved = |path, text: &str| if applies(path) { save(text) } else { text.into() };
    for (path, text) in files() {
        other.write(path, saved(path, text));
    }
    let (expected, ran) = (clean.repin(UPDATE).exits(0), other.repin(UPDATE).exits(0));
    assert_eq!(expected.changes().len(), 7);
    assert_eq!((without_lines(&ran), ran.findings()), (without_lines(&expected), vec![]));
    for (path, _) in files() {
        let (written, expected) =
            (fs::read(other.path().join(path)), saved(path, &clean.read(path)));
        assert_eq!(
            written.unwrap().escape_ascii().to_string(),
            expected.escape_ascii().to_string()
        );
    }
}

fn is_yaml(path: &str) -> bool {
    path.ends_with(".yaml")
}

#[test]
fn with_windows_line_ends() {
    same_as_clean(|_| true, |text| text.replace('\n', "\r\n").into());
}

#[test]
fn with_mixed_line_ends() {
    // A line that is added ends as the first does, which this way of comparing cannot follow.
    same_as_clean(|path| !path.contains(".argocd"), |text| text.replacen('\n', "\r\n", 2).into());
}

#[test]
fn with_a_byte_order_mark() {
    same_as_clean(|_| true, |text| format!("\u{feff}{text}").into());
}

#[test]
fn as_powershell_redirects_it() {
    same_as_clean(
        |path| path == "tags.json" || path == "repin.yaml" || path.ends_with("pod.yaml"),
        |text| {
            let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        },
    );
}

#[test]
fn without_a_last_line_end() {
    same_as_clean(|_| true, |text| text.trim_end().into());
}

#[test]
fn with_blanks_at_the_ends_of_lines_and_of_the_file() {
    same_as_clean(|_| true, |text| (text.replace("}\n", "} \t\n") + "\n  \n").into());
}

#[test]
fn with_document_markers_and_comments() {
    same_as_clean(is_yaml, |text| format!("# 日本語 😀\n---\n{text}...\n").into());
}

#[test]
fn with_empty_documents() {
    same_as_clean(
        |path| {
            path.ends_with("pod.yaml") || path.starts_with("flux/") || path.starts_with("argocd/")
        },
        |text| format!("---\n# nothing\n---\n{text}---\n").into(),
    );
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_cause() {
    type Save = fn(&str) -> Vec<u8>;
    let ways: [(Save, &str); 4] = [
        (|text| text.replacen("\n  ", "\n\t", 1).into(), "indent with spaces"),
        (|text| format!("```yaml\n{text}```\n").into(), "Markdown fence"),
        (
            |text| text.replacen("apiVersion: ", "a:\u{a0}b\napiVersion: ", 1).into(),
            "no-break space",
        ),
        (|text| format!("<<<<<<< HEAD\n{text}=======\n>>>>>>> topic\n").into(), "merge conflict"),
    ];
    let kinds = ["apps/pod.yaml", "flux/sync.yaml", "flux/policy.yaml", "argocd/applications.yaml"];
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    let check = |path: &str, save: Save, cause: &str| {
        let clean = repo.read(path);
        let ran = repo.write(path, save(&clean)).repin("check -o json").exits(1).json();
        let names_it = |finding: &serde_json::Value| {
            finding["file"] == path && finding["help"].to_string().contains(cause)
        };
        assert!(
            ran["findings"].as_array().unwrap().iter().any(names_it),
            "{path}, {cause}: {ran:#}"
        );
        repo.write(path, clean);
    };
    for (save, cause) in ways {
        kinds.iter().for_each(|path| check(path, save, cause));
    }
    for marked in ["apps/pod.yaml", "apps/versions.env"] {
        check(marked, |text| text.replace('\n', "\r").into(), "LF or CRLF");
        check(marked, |text| [b"# Gr\xf6\xdfe\n", text.as_bytes()].concat(), "save it as UTF-8");
    }
}
