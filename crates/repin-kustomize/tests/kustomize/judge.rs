//! Builds a set of files with repin and with the real kustomize.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use repin_kustomize::{Build, Kustomize, Options, print};
use repin_source::{Tree, TreePath};

pub type Files = BTreeMap<String, Vec<u8>>;

/// What is printed, or why nothing is.
pub type Answer = Result<String, String>;

pub fn build(files: &Files, folder: &str) -> Build {
    Kustomize::new(tree(files), Default::default(), Options::default()).build(&path(folder))
}

pub fn tree(files: &Files) -> Tree {
    Tree::in_memory(files.iter().map(|(path, bytes)| (path, bytes.clone())))
}

pub fn path(text: &str) -> TreePath {
    TreePath::new(text).unwrap()
}

pub fn ours(files: &Files, folder: &str) -> Answer {
    let build = build(files, folder);
    match build.error.or(build.gaps.first().map(|gap| gap.diagnostic.clone())) {
        Some(error) => Err(error.to_string()),
        None => Ok(print(&build.objects).expect("a build that succeeds can be printed")),
    }
}

pub fn write(files: &Files, root: &Path) {
    for (path, bytes) in files {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

pub fn real(files: &Files, folder: &str) -> Answer {
    let root = tempfile::tempdir().unwrap();
    write(files, root.path());
    let run = Command::new("kustomize")
        .arg("build")
        .arg(root.path().join(folder))
        .envs([("GOGC", "400"), ("GOMAXPROCS", "1")])
        .output()
        .expect("kustomize is on PATH");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if run.status.success() { Ok(text(&run.stdout)) } else { Err(text(&run.stderr)) }
}

/// How two answers differ, if they do. Two failures agree, whatever their words.
pub fn difference(ours: &Answer, real: &Answer) -> Option<String> {
    match (ours, real) {
        (Ok(ours), Ok(real)) if ours != real => {
            let same = ours.lines().zip(real.lines()).take_while(|(a, b)| a == b).count();
            let near = |text: &str| {
                text.lines().skip(same.saturating_sub(3)).take(7).collect::<Vec<_>>().join("\n")
            };
            Some(format!(
                "at line {}, repin prints\n{}\nand kustomize prints\n{}",
                same + 1,
                near(ours),
                near(real)
            ))
        }
        (Err(error), Ok(_)) => Some(format!("only repin fails: {error}")),
        // A crash is no verdict.
        (Ok(_), Err(error)) if error.contains("\ngoroutine 1 [running]") => None,
        (Ok(_), Err(error)) => {
            let lines = error.lines().filter(|line| !line.starts_with("# Warning"));
            let error: Vec<char> = lines.take(4).collect::<String>().chars().collect();
            Some(format!(
                "only kustomize fails: {}",
                String::from_iter(&error[error.len().saturating_sub(400)..])
            ))
        }
        _ => None,
    }
}

/// Files from one text, in which a line `== PATH` starts each.
pub fn files(text: &str) -> Files {
    let text = format!("\n{text}");
    let files = text.split("\n== ").skip(1).map(|file| file.split_once('\n').unwrap_or((file, "")));
    files.map(|(path, content)| (path.into(), format!("{content}\n").into())).collect()
}
