//! The manual is true: its commands run, its links lead somewhere, and its generated pages are current.

use std::fs;
use std::path::{Path, PathBuf};

use repin_plan::Code;
use repin_testkit::git::Sandbox;

use crate::support::{REPIN, Ran};

fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(page: &str) -> String {
    fs::read_to_string(project().join(page)).unwrap()
}

/// Runs a page's `console` blocks in one shell. `...` in their output stands for any text.
fn follow(page: &str) {
    let text = read(page);
    let blocks = text.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps: Vec<(&str, &str)> = blocks
        .flat_map(|block| block[2..].split("\n$ "))
        .map(|step| step.split_once('\n').unwrap_or((step, "")))
        .collect();
    let script: String =
        steps.iter().map(|(command, _)| format!("{command}\necho '<end>'\n")).collect();

    let sandbox = Sandbox::new();
    let copy =
        format!("mkdir repin && cd repin && cp -r '{}' .", project().join("examples").display());
    let start =
        format!("set -e; shopt -s expand_aliases; repin() {{ '{REPIN}' \"$@\"; }}; {copy}\n");
    let ran = Ran::of(
        sandbox.command("bash").current_dir(sandbox.path("")).args(["-c", &(start + &script)]),
    )
    .exits(0);
    assert_eq!(ran.stdout.matches("<end>").count(), steps.len());
    for ((command, shown), printed) in steps.iter().zip(ran.stdout.split("<end>")) {
        shown.split("...").map(str::trim).fold(printed, |rest, piece| {
            rest.split_once(piece)
                .unwrap_or_else(|| {
                    panic!("{page}: `{command}` did not print\n{piece}\nbut\n{printed}")
                })
                .1
        });
    }
}

#[test]
fn the_readme_shows_what_repin_prints() {
    follow("README.md");
}

#[test]
fn the_first_steps_work() {
    follow("docs/getting-started.md");
}

#[test]
fn the_promotion_walkthroughs_work() {
    follow("docs/promotion.md");
}

/// Compares a page from its `from` on with what the code gives, or rewrites it under `REPIN_BLESS`.
fn generated(page: &str, from: &str, text: &str) {
    let old = read(page);
    let new = format!("{}{text}", &old[..old.find(from).unwrap() + from.len()]);
    if std::env::var_os("REPIN_BLESS").is_some() {
        fs::write(project().join(page), new).unwrap();
    } else {
        assert!(old == new, "{page} is stale; run the tests with REPIN_BLESS=1");
    }
}

#[test]
fn the_generated_pages_are_current() {
    const MARK: &str = "<!-- What follows is generated from the code. -->\n";
    let sandbox = Sandbox::new();
    let repin = |arguments: &[&str]| {
        Ran::of(sandbox.command(REPIN).env("COLUMNS", "110").args(arguments)).exits(0).stdout
    };
    generated("docs/repin.schema.json", "", &repin(&["init", "--schema"]));

    let rows = Code::ALL.map(|code| {
        format!("| [`{code}`](findings/{code}.md) | {} | {} |\n", code.severity(), code.summary())
    });
    generated(
        "docs/findings.md",
        MARK,
        &format!("\n| Code | Severity | Meaning |\n|---|---|---|\n{}", rows.concat()),
    );

    let help = repin(&["--help"]);
    let listed =
        help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let mut page = format!("\n## repin\n\n```text\n{help}```\n");
    for name in names {
        let help = repin(&[name, "-h"]);
        let own: Vec<&str> =
            help.split("\n\n").filter(|part| !part.starts_with("Common options:")).collect();
        page += &format!("\n## repin {name}\n\n```text\n{}\n```\n", own.join("\n\n").trim_end());
    }
    generated("docs/commands.md", MARK, &page);
}

#[test]
fn links_lead_somewhere() {
    let folders =
        ["", "docs", "docs/findings"].map(|folder| fs::read_dir(project().join(folder)).unwrap());
    let pages = folders
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"));
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String =
            text.split("```").step_by(2).flat_map(|part| part.split('`').step_by(2)).collect();
        for link in prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            let slug = |heading: &str| {
                heading
                    .trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(anchor.is_empty() || has_heading(), "{}: {link}", page.display());
        }
    }
}
