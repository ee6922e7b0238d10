//! What goes wrong around a run: the disk, the terminal, the checkout, and input past a limit.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use repin_testkit::git::{Repo, Sandbox, run};

use crate::saving::{UPDATE, fleet};
use crate::support::{REPIN, Ran, Repin, marker};

fn status(repo: &Repo) -> String {
    repo.git(&["status", "--porcelain", "--ignored", "--untracked-files=all"])
}

fn update(repo: &Repo) -> Command {
    let mut command = repo.command(REPIN);
    command.args(UPDATE.split(' '));
    command
}

/// Runs repin in a shell, after `prelude`.
fn after(repo: &Repo, prelude: &str, arguments: &str) -> Ran {
    Ran::of(repo.command("sh").args(["-c", &format!("{prelude} \"$0\" {arguments}"), REPIN]))
}

#[test]
fn a_write_that_runs_out_of_room_changes_nothing() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    repo.write("apps/values.yaml", repo.read("apps/values.yaml") + &"# more\n".repeat(2000));
    repo.commit("Grow");
    let ran = after(&repo, "trap '' XFSZ; ulimit -f 4;", UPDATE).exits(2);
    assert!(ran.stderr.contains("cannot write apps/values.yaml"), "{ran:?}");
    assert_eq!(status(&repo), "");
}

#[test]
fn one_read_only_folder_keeps_all_files_as_they_are() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    let (shop, mode) = (repo.path().join("shop"), fs::Permissions::from_mode);
    fs::set_permissions(&shop, mode(0o555)).unwrap();
    let is_root = fs::metadata(&shop).unwrap().uid() == 0;
    let bound = if is_root { "setpriv --bounding-set -dac_override --inh-caps -all" } else { "" };
    let (planned, ran) =
        (after(&repo, bound, "plan --tags tags.json"), after(&repo, bound, UPDATE));
    let committed = after(&repo, bound, &format!("{UPDATE} --commit"));
    fs::set_permissions(&shop, mode(0o755)).unwrap();
    planned.exits(0);
    committed.exits(2);
    assert!(ran.exits(2).stderr.contains("cannot write shop/.argocd-source-shop.yaml"));
    assert_eq!(status(&repo), "");
}

#[test]
fn output_that_nobody_takes_is_no_crash() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Ran::of(update(&repo).stdout(writer)).exits(0).stderr, "");
    assert!(repo.read("apps/versions.env").contains("1.1.0"));
    if cfg!(target_os = "linux") {
        after(&repo, "", "images >/dev/full 2>/dev/full").exits(2);
    }
}

#[test]
fn runs_at_once_make_each_change_once() {
    let sandbox = Sandbox::new();
    let (alone, shared) = (fleet(&sandbox, "alone"), fleet(&sandbox, "shared"));
    alone.repin(UPDATE).exits(0);
    let runs = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| shared.repin(UPDATE))).map(|run| run.join().unwrap())
    });
    for ran in runs.iter().filter(|ran| ran.status != 0) {
        assert!(ran.stderr.contains("changed while repin was working"), "{ran:?}");
    }
    assert_eq!((status(&shared), shared.git(&["diff"])), (status(&alone), alone.git(&["diff"])));
}

const MANY: usize = 300;

/// An update of many files, stopped by SIGSTOP while it writes them.
fn caught_writing(repo: &Repo) -> Child {
    for index in 0..MANY {
        repo.write(
            &format!("many/{index}.yaml"),
            format!("tag: 1.0.0 {}\n", marker("flux-system:api:tag")),
        );
    }
    repo.commit("Add many");
    let is_writing = || fs::read_dir(repo.path().join("many")).unwrap().count() > MANY;
    loop {
        let mut child = update(repo).stdout(Stdio::null()).spawn().unwrap();
        while !is_writing() && child.try_wait().unwrap().is_none() {}
        if child.try_wait().unwrap().is_none() {
            signal(&child, "STOP");
            if is_writing() {
                return child;
            }
            signal(&child, "CONT");
        }
        assert!(child.wait().unwrap().success());
        assert_ne!(status(repo), "");
        repo.git(&["checkout", "--quiet", "."]);
    }
}

fn signal(child: &Child, name: &str) {
    run(Command::new("sh").args(["-c", &format!("kill -{name} {}", child.id())]));
}

#[track_caller]
fn assert_all_written(repo: &Repo) {
    let status = status(repo);
    assert_eq!(status.lines().filter(|line| !line.starts_with(" M")).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(status.lines().count(), MANY + 5);
}

#[test]
fn ctrl_c_waits_for_the_last_file() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    let mut child = caught_writing(&repo);
    signal(&child, "INT");
    signal(&child, "CONT");
    child.wait().unwrap();
    assert_all_written(&repo);
}

#[test]
fn ctrl_c_still_ends_a_run_that_is_not_writing() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    // The run waits for this lock, as it would for another run's.
    let lock = fs::File::open(repo.path()).unwrap();
    lock.lock().unwrap();
    let mut child = update(&repo).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(500));
    signal(&child, "TERM");
    assert_eq!((child.wait().unwrap().signal(), status(&repo)), (Some(15), String::new()));
}

#[test]
fn the_run_after_a_killed_one_finishes_and_tidies_up() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    let mut child = caught_writing(&repo);
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(repo.repin(UPDATE).exits(0).findings(), [""; 0]);
    assert_all_written(&repo);
}

#[test]
fn paths_may_have_spaces_and_other_scripts() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "mit Größe 日本");
    repo.git(&["mv", "apps/pod.yaml", "apps/мой \"pod\".yaml"]);
    let listed = repo.read("apps/kustomization.yaml").replace("pod.yaml", "мой \"pod\".yaml");
    repo.write("apps/kustomization.yaml", listed).commit("Rename");
    let ran = repo.repin(&format!("{UPDATE} --commit")).exits(0);
    assert!(ran.changes().contains(&"apps/мой \"pod\".yaml:11 7.10 verified".into()), "{ran:?}");
    assert_eq!(status(&repo), "");
}

#[test]
fn a_linked_work_tree_commits_to_its_own_branch() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    repo.git(&["worktree", "add", "--quiet", "-b", "topic", "../linked"]);
    Ran::of(update(&repo).arg("--commit").current_dir(sandbox.path("linked"))).exits(0);
    assert_eq!((repo.rev("topic~"), status(&repo)), (repo.rev("main"), String::new()));
    assert_eq!(repo.git(&["-C", "../linked", "status", "--porcelain"]), "");
}

#[test]
fn autocrlf_keeps_lf_in_commits_and_crlf_on_disk() {
    let sandbox = Sandbox::new();
    let url = fleet(&sandbox, "origin").url();
    let repo = sandbox.create("clone", &["clone", "--quiet", "-c", "core.autocrlf=true", &url]);
    repo.git(&["remote", "remove", "origin"]);
    assert_eq!(repo.repin(&format!("{UPDATE} --commit")).exits(0).changes().len(), 7);
    let ends = repo.git(&["ls-files", "--eol"]);
    assert!(ends.lines().all(|line| line.starts_with("i/lf    w/crlf")), "{ends}");
    assert_eq!(status(&repo), "");
}

#[test]
fn a_submodule_is_read_and_never_written() {
    let sandbox = Sandbox::new();
    let (repo, base) = (fleet(&sandbox, "fleet"), sandbox.init("base"));
    base.write("kustomization.yaml", "resources: [cache.yaml]\n");
    base.write("cache.yaml", crate::support::workload("cache", "ghcr.io/acme/cache:7.2"))
        .commit("Start");
    repo.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "--quiet",
        "add",
        &base.url(),
        "base",
    ]);
    repo.write("own/kustomization.yaml", "resources: [../base]\n").commit("Add a submodule");

    let ran = repo.repin(&format!("{UPDATE} --in own")).exits(0);
    assert_eq!(status(&repo), " M own/kustomization.yaml", "{ran:?}");
    assert!(repo.repin("render own").exits(0).stdout.contains("ghcr.io/acme/cache:7.10"));
}

#[test]
fn git_is_needed_only_in_a_checkout_and_a_home_never() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    let without_git = || Ran::of(update(&repo).env("PATH", sandbox.home()));
    assert!(without_git().exits(2).stderr.contains("install it and put it on PATH"));
    Ran::of(update(&repo).args(["--commit"]).env_remove("HOME")).exits(0);
    repo.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    fs::remove_dir_all(repo.path().join(".git")).unwrap();
    assert_eq!(without_git().exits(0).changes().len(), 7);
}

#[test]
fn a_file_past_a_limit_is_refused_in_little_memory_and_stops_no_other() {
    let sandbox = Sandbox::new();
    let repo = fleet(&sandbox, "fleet");
    let capped = |arguments| after(&repo, "ulimit -d 1000000; RAYON_NUM_THREADS=2", arguments);
    let refuses = |limit: &str| {
        let ran = capped("plan --tags tags.json -o json");
        assert!(ran.stdout.contains(limit), "{limit}: {ran:?}");
        assert_eq!(ran.changes().len(), 7);
    };
    let pin = format!("\ntag: 1.0.0 {}\n", marker("flux-system:api:tag"));
    let aliases = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let copies = |n: usize| format!("\n    - {{op: copy, from: /metadata, path: /metadata/k{n}}}");
    repo.write("big/kustomization.yaml", "resources: [big.yaml]\n");
    for (text, limit) in [
        (format!("a: {}{pin}", "[".repeat(100_000)), "limit of 200 levels"),
        (
            format!("a0: &a0 x\n{}", (1..12).map(aliases).collect::<String>()),
            "limit of 1000000 values",
        ),
        (
            format!("? {}\n: [{}]{pin}", "k".repeat(100_000), "a,".repeat(20_000)),
            "limit of 2048 bytes",
        ),
    ] {
        repo.write("big/big.yaml", text);
        refuses(limit);
    }
    let grow = |file| fs::File::create(repo.path().join(file)).unwrap().set_len(5 << 30).unwrap();
    grow("big/big.yaml");
    refuses("limit of 256 MiB");

    let patch: String = (0..60).map(copies).collect();
    repo.write("big/big.yaml", crate::support::workload("big", "big")).write(
        "big/kustomization.yaml",
        format!("resources: [big.yaml]\npatches:\n- target: {{name: big}}\n  patch: |{patch}"),
    );
    refuses("limit of 100000 values");

    grow("tags.json");
    assert!(capped(UPDATE).exits(2).stderr.contains("limit of 256 MiB"));
}
