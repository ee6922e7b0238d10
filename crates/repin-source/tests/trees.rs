#![cfg(test)]

use std::assert_matches;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use repin_source::{Folder, ReadError, Splice, SpliceError, Tree, TreeName, TreePath, WriteError};

fn path(text: &str) -> TreePath {
    TreePath::new(text).unwrap()
}

fn splice(file: &str, range: std::ops::Range<usize>, text: &str) -> Splice {
    Splice { path: path(file), range, text: text.into() }
}

#[test]
fn edits_show_in_the_new_tree_alone() {
    let tree = Tree::in_memory([("a/x.yaml", "one two")]);
    let splices = [
        splice("a/x.yaml", 4..7, "2"),
        splice("a/b/new", 0..0, "new"),
        splice("a/x.yaml", 0..3, "first"),
    ];
    let (edited, placed) = tree.edited(&splices).unwrap();

    assert_eq!(edited.read(&path("a/x.yaml")).unwrap().text(), "first 2");
    assert_eq!(placed.iter().map(|span| span.as_str()).collect::<Vec<_>>(), ["2", "new", "first"]);
    assert_eq!(edited.walk(&TreePath::root()), [Ok(path("a/b/new")), Ok(path("a/x.yaml"))]);
    assert_eq!(tree.walk(&TreePath::root()), [Ok(path("a/x.yaml"))]);
    assert_eq!(tree.read(&path("a/x.yaml")).unwrap().text(), "one two");
}

#[test]
fn overlapping_splices_and_damaged_text_are_refused() {
    let tree = Tree::in_memory([("x", &b"one two"[..]), ("latin1", &b"gr\xf6\xdfe"[..])]);
    let overlapping = tree.edited(&[splice("x", 0..5, ""), splice("x", 4..7, "")]);
    assert_matches!(overlapping.err(), Some(SpliceError::Misplaced(_)));
    assert_matches!(
        tree.edited(&[splice("latin1", 0..1, "")]).err(),
        Some(SpliceError::NotText(_))
    );
}

#[test]
fn links_are_followed_inside_the_tree_only() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("repo");
    fs::create_dir_all(root.join("real")).unwrap();
    fs::write(root.join("real/a"), "inside").unwrap();
    fs::write(scratch.path().join("outside"), "outside").unwrap();
    symlink("real", root.join("alias")).unwrap();
    symlink("../outside", root.join("up")).unwrap();
    symlink(scratch.path().join("outside"), root.join("absolute")).unwrap();
    symlink("loop", root.join("loop")).unwrap();

    let tree = Tree::new(TreeName::here(), Folder::new(root));
    assert_eq!(tree.read(&path("alias/a")).unwrap().path(), &path("real/a"));
    assert_eq!(tree.read(&path("up")).unwrap_err(), ReadError::LinkLeaves(path("up")));
    assert_eq!(tree.read(&path("absolute")).unwrap_err(), ReadError::LinkLeaves(path("absolute")));
    assert_eq!(tree.read(&path("loop")).unwrap_err(), ReadError::LinkLoop(path("loop")));
    assert_eq!(tree.walk(&TreePath::root()), [Ok(path("real/a"))]);
}

#[test]
fn writing_keeps_the_mode_and_never_overwrites_a_newer_file() {
    let root = tempfile::tempdir().unwrap();
    let (a, b) = (root.path().join("a"), root.path().join("b"));
    fs::write(&a, "old").unwrap();
    fs::write(&b, "old").unwrap();
    fs::set_permissions(&a, fs::Permissions::from_mode(0o751)).unwrap();
    let folder = Folder::new(root.path());
    let tree = Tree::new(TreeName::here(), folder.clone());
    let edits =
        tree.edited(&[splice("a", 0..3, "new"), splice("b", 0..3, "new")]).unwrap().0.edits();

    fs::write(&b, "mine").unwrap();
    assert_matches!(folder.write(&edits), Err(WriteError::Changed(_)));
    assert_eq!(fs::read_to_string(&a).unwrap(), "old");

    fs::write(&b, "old").unwrap();
    folder.write(&edits).unwrap();
    assert_eq!(fs::read_to_string(&a).unwrap(), "new");
    assert_eq!(fs::metadata(&a).unwrap().permissions().mode() & 0o777, 0o751);
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 2);
}
