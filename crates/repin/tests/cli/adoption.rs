//! The release archive, and the GitHub Action and pre-commit hook that bring repin into a repository.

use std::fs;
use std::process::Command;

use repin_testkit::git::{Repo, Sandbox, run};
use repin_yaml::{Node, parse_one};

use crate::support::{REPIN, Ran, marker, workload};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn yaml(file: &str) -> Node {
    parse_one(&fs::read_to_string(format!("{PROJECT}/{file}")).unwrap().into()).unwrap()
}

/// Runs the action's steps as a runner would, up to the first that fails.
fn action(sandbox: &Sandbox, repo: &Repo, inputs: &[(&str, &str)]) -> Ran {
    let (action, mut last) = (yaml("action.yml"), None);
    for step in action.at(&["runs", "steps"]).unwrap().items() {
        let mut bash = repo.command("bash");
        bash.args(["-eo", "pipefail", "-c", step.str_at(&["run"]).unwrap()])
            .env("GITHUB_ACTION_PATH", PROJECT)
            .env("GITHUB_PATH", sandbox.path("path"))
            .env("RUNNER_TEMP", sandbox.path("runner"));
        for (variable, value) in step.get("env").unwrap().entries() {
            let name = value.as_str().unwrap().trim_matches(['$', '{', '}', ' ']);
            let name = name.strip_prefix("inputs.").unwrap();
            let given = inputs.iter().find(|(own, _)| *own == name).map(|(_, value)| *value);
            bash.env(
                variable.as_str(),
                given.or(action.str_at(&["inputs", name, "default"])).unwrap(),
            );
        }
        if last.insert(Ran::of(&mut bash)).status != 0 {
            break;
        }
    }
    last.unwrap()
}

fn with_a_bad_marker(sandbox: &Sandbox) -> Repo<'_> {
    let repo = sandbox.init("fleet");
    repo.write("app.yaml", workload("app", &format!("app:1.0.0 {}", marker("nonsense"))));
    repo
}

#[test]
fn the_action_runs_a_release_archive_whose_checksum_fits() {
    let sandbox = Sandbox::new();
    let repo = with_a_bad_marker(&sandbox);
    // A script is quicker to pack than the program that it stands for.
    repo.script(".git/repin", &format!("exec '{REPIN}' \"$@\""));
    let mut release = Command::new(format!("{PROJECT}/scripts/release"));
    let archive =
        run(release.arg(sandbox.path("dist")).env("REPIN_BINARY", repo.path().join(".git/repin")));
    let listing = run(sandbox.command("tar").args(["-tf", &archive]));
    for file in ["/LICENSE", "/NOTICE", "/THIRD-PARTY", "/completions/_repin"] {
        assert!(listing.lines().any(|line| line.ends_with(file)), "{listing}");
    }
    let (url, sum) =
        (format!("file://{archive}"), fs::read_to_string(archive + ".sha256").unwrap());

    action(&sandbox, &repo, &[("archive", &url)]).exits(2);
    action(&sandbox, &repo, &[("archive", &url), ("sha256", &"0".repeat(64))]).exits(1);
    assert!(!sandbox.path("runner").exists());

    let inputs = [("archive", url.as_str()), ("sha256", &sum[..64])];
    let ran = action(&sandbox, &repo, &inputs).exits(1);
    assert!(ran.stdout.contains("::error file=app.yaml,line=11"), "{ran:?}");
    let words = [inputs[0], inputs[1], ("args", "check\n$(pwd)/*")];
    assert!(action(&sandbox, &repo, &words).exits(2).stderr.contains("there is no $(pwd)/* in"));
}

#[test]
fn the_hook_stops_a_commit_with_a_bad_marker() {
    let (sandbox, hooks) = (Sandbox::new(), yaml(".pre-commit-hooks.yaml"));
    let words = hooks.items()[0].str_at(&["entry"]).unwrap().split(' ').skip(1);
    let ran = Ran::of(with_a_bad_marker(&sandbox).command(REPIN).args(words)).exits(1);
    assert!(ran.stdout.contains("bad-marker"), "{ran:?}");
}
