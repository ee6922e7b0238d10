//! Moving a checkout forward without losing any of the user's work.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use repin_source::{Edit, File, Folder, Store, TreeName, TreePath};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::command::{Call, records};
use crate::error::{GitError, Result};
use crate::history::{Difference, Fields};
use crate::merge::merge;
use crate::names::Oid;
use crate::objects::{Blobs, Import, Object};
use crate::repository::{Head, Repository};

/// Git keeps these while an operation waits for the user.
const OPERATIONS: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
];

/// What to do where the user's uncommitted edit and an incoming change touch the same text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnConflict {
    /// Leave the checkout as it is.
    Stay,
    /// Move the branch, and keep the user's text there as an uncommitted edit.
    KeepLocal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advance {
    /// `overridden` are the files in which the user's uncommitted text stands in place of a change.
    Moved { overridden: Vec<String> },
    /// Nothing was touched.
    Stayed(Obstacle),
}

/// Why a checkout cannot move. Paths start from the work tree's top.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The branch has commits that the target lacks.
    Diverged,
    /// Something else was checked out or committed meanwhile.
    HeadMoved,
    /// A merge, rebase or the like is under way.
    Operation(&'static str),
    /// These files have uncommitted edits that conflict, or are untracked and in the way.
    Files(Vec<String>),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Diverged => f.write_str("it has commits of its own"),
            Self::HeadMoved => f.write_str("it moved while repin was working"),
            Self::Operation(name) => write!(f, "a {name} is under way"),
            Self::Files(paths) => {
                write!(f, "uncommitted work in {} is in the way", paths.join(", "))
            }
        }
    }
}

/// A file that changes and that the user has edited too, with both merged.
struct Overlap<'a> {
    difference: &'a Difference,
    /// The index's new entry, as a mode and content. `None` where the user has staged its removal.
    staged: Option<(u32, Vec<u8>)>,
    work: Option<Edit>,
    has_conflict: bool,
}

impl Repository {
    /// Moves what is checked out from `head` to a descendant. The user's staged edits stay staged and
    /// the unstaged ones unstaged, each with the incoming changes merged in.
    pub fn advance(&self, head: &Head, to: &Oid, on_conflict: OnConflict) -> Result<Advance> {
        let Some(from) = &head.commit else { return Ok(Advance::Stayed(Obstacle::Diverged)) };
        if from == to {
            return Ok(Advance::Moved { overridden: Vec::new() });
        }
        // Two runs in one checkout take turns. Where a folder cannot be locked, Git's own locks remain.
        let _turn = fs::File::open(&self.git_dir).and_then(|folder| folder.lock().map(|()| folder));
        if let Some(obstacle) = self.obstacle(head, from, to)? {
            return Ok(Advance::Stayed(obstacle));
        }
        let mut call = self.git.command("diff-tree");
        let raw = call.args(["-r", "-z", "--no-renames", from.as_str(), to.as_str()]).bytes()?;
        let differences = Fields(raw.as_slice()).differences()?;
        let edited = self.edited()?;
        let tracked: FxHashSet<&[u8]> =
            differences.iter().filter(|d| d.old.is_some()).map(|d| d.path.as_slice()).collect();

        let blobs = self.blobs();
        let (mut overlaps, mut blocked) = (Vec::new(), Vec::new());
        for difference in &differences {
            let staged = match edited.get(&difference.path) {
                Some(staged) => staged.as_ref(),
                None if difference.old.is_none() && self.is_taken(&difference.path, &tracked) => {
                    None
                }
                None => continue,
            };
            match self.overlap(difference, staged, &blobs)? {
                Some(overlap) if !overlap.has_conflict || on_conflict == OnConflict::KeepLocal => {
                    overlaps.push(overlap);
                }
                _ => blocked.push(shown(&difference.path)),
            }
        }
        if !blocked.is_empty() {
            return Ok(Advance::Stayed(Obstacle::Files(blocked)));
        }

        // The branch moves last. If the run ends before, the changes only look like the user's own.
        self.check_out(from, to, &differences, &overlaps)?;
        let update = ["-m", "repin: fast-forward", "HEAD", to.as_str(), from.as_str()];
        self.writing("update-ref").args(update).bytes()?;
        let conflicts = overlaps.iter().filter(|overlap| overlap.has_conflict);
        Ok(Advance::Moved { overridden: conflicts.map(|o| shown(&o.difference.path)).collect() })
    }

    fn obstacle(&self, head: &Head, from: &Oid, to: &Oid) -> Result<Option<Obstacle>> {
        let operation = OPERATIONS.iter().find(|(file, _)| self.git_dir.join(file).exists());
        Ok(match operation {
            Some((_, name)) => Some(Obstacle::Operation(name)),
            None if self.head()? != *head => Some(Obstacle::HeadMoved),
            None if !self.is_ancestor(from, to)? => Some(Obstacle::Diverged),
            None => None,
        })
    }

    /// The tracked paths that differ from `HEAD` in the index or the work tree, with the index's entry.
    /// This also refreshes the index, as `read-tree` needs.
    fn edited(&self) -> Result<FxHashMap<Vec<u8>, Option<Object>>> {
        let mut call = self.writing("status");
        call.args([
            "--porcelain=v2",
            "-z",
            "--no-renames",
            "--untracked-files=no",
            "--ignore-submodules",
        ]);
        let status = call.env("GIT_OPTIONAL_LOCKS", "1").bytes()?;
        let entry = |record: &[u8]| {
            let fields: Vec<&[u8]> = record.splitn(9, |&byte| byte == b' ').collect();
            let [b"1", _, _, _, mode, _, _, id, path] = fields[..] else { return None };
            Some((
                path.to_vec(),
                Object::parse(str::from_utf8(mode).ok()?, str::from_utf8(id).ok()?),
            ))
        };
        Ok(records(&status).filter_map(entry).collect())
    }

    /// Whether something untracked stands where a new file or one of its folders would go. Git itself
    /// would overwrite it if it is ignored.
    fn is_taken(&self, path: &[u8], tracked: &FxHashSet<&[u8]>) -> bool {
        let is_file =
            |path: &&[u8]| self.on_disk(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
        let folders = (0..path.len()).filter(|&at| path[at] == b'/').map(|at| &path[..at]);
        if let Some(file) = folders.chain([path]).find(is_file) {
            return !tracked.contains(file);
        }
        fs::read_dir(self.on_disk(path)).into_iter().flatten().flatten().any(|entry| {
            self.is_taken(&[path, b"/", entry.file_name().as_encoded_bytes()].concat(), tracked)
        })
    }

    /// `None` where the two cannot both be kept.
    fn overlap<'a>(
        &self,
        difference: &'a Difference,
        staged: Option<&Object>,
        blobs: &Blobs,
    ) -> Result<Option<Overlap<'a>>> {
        let path = str::from_utf8(&difference.path).ok().and_then(TreePath::new);
        let (Some(path), Some(new)) = (path, &difference.new) else { return Ok(None) };
        let old = difference.old.as_ref();
        let found = self.on_disk(&difference.path).symlink_metadata();
        let is_plain = [old, staged, Some(new)].into_iter().flatten().all(Object::is_file)
            && old.is_none_or(|old| old.mode == new.mode)
            && found.as_ref().map_or(old.is_some(), fs::Metadata::is_file);
        if !is_plain {
            return Ok(None);
        }
        let failed = || GitError::io(format!("read {path}"));
        let read = |object: Option<&Object>| {
            object.map_or(Ok(Vec::new()), |o| blobs.read(&o.id)).map_err(failed())
        };
        let (base, incoming) = (read(old)?, read(Some(new))?);
        let is_removed = old.is_some() && staged.is_none();
        let index = if is_removed { None } else { Some(merge(&base, &read(staged)?, &incoming)) };
        let local = found
            .is_ok()
            .then(|| Folder::new(self.top()).read(&path))
            .transpose()
            .map_err(failed())?;
        let work = local.as_ref().map(|local| merge(&base, local, &incoming));
        let has_conflict =
            [&index, &work].iter().any(|side| side.as_ref().is_none_or(|side| side.has_conflict));
        let file = |bytes| File::new(TreeName::here(), path.clone(), bytes);
        let work = local.zip(work).filter(|(local, work)| *local != work.bytes);
        Ok(Some(Overlap {
            difference,
            staged: index.map(|index| (staged.unwrap_or(new).mode, index.bytes)),
            work: work.map(|(local, work)| Edit { old: Some(file(local)), new: file(work.bytes) }),
            has_conflict,
        }))
    }

    /// Lets Git update the files that the user has not edited, and writes the merged ones.
    fn check_out(
        &self,
        from: &Oid,
        to: &Oid,
        differences: &[Difference],
        overlaps: &[Overlap],
    ) -> Result<()> {
        let (mut target, mut entries) = (to.clone(), Vec::new());
        if !overlaps.is_empty() {
            let mut import = Import::default();
            let mut staged = Vec::new();
            for Overlap { difference, staged: entry, .. } in overlaps {
                import.put(&difference.path, difference.old.as_ref());
                staged.extend(
                    entry
                        .as_ref()
                        .map(|(mode, bytes)| (&difference.path, mode, import.blob(bytes))),
                );
            }
            let imported = import.write(self, to)?;
            for (path, mode, blob) in staged {
                entries.extend(
                    [format!("{mode:o} {}\t", imported.blobs[blob]).as_bytes(), path, b"\0"]
                        .concat(),
                );
            }
            target = imported.tree;
        }

        // Git replaces a file with a new one, which would open a private file up to the umask.
        let kept = differences.iter().filter(|d| {
            d.old
                .as_ref()
                .zip(d.new.as_ref())
                .is_some_and(|(old, new)| old.is_file() && old.mode == new.mode)
        });
        let permissions = |path: &Path| Some(path.symlink_metadata().ok()?.permissions());
        let before: Vec<_> =
            kept.map(|d| self.on_disk(&d.path)).map(|path| (permissions(&path), path)).collect();
        let read_tree = |options: &[&str]| {
            let trees = ["-m", "-u", "--no-recurse-submodules", from.as_str(), target.as_str()];
            self.writing("read-tree").args(options).args(trees).bytes()
        };
        // Git refuses an edit that its status hides, as under `assume-unchanged`. Nothing may then
        // be taken back.
        read_tree(&["--dry-run"])?;
        let moved = read_tree(&[]).inspect_err(|_| self.take_back(differences, overlaps));
        for (old, path) in before {
            if let Some(old) = old.filter(|old| permissions(&path).is_some_and(|now| now != *old)) {
                fs::set_permissions(&path, old)
                    .map_err(GitError::io(format!("restore {}", path.display())))?;
            }
        }

        moved?;

        let edits: Vec<Edit> = overlaps.iter().filter_map(|overlap| overlap.work.clone()).collect();
        if !edits.is_empty() {
            Folder::new(self.top()).write(&edits)?;
        }
        if !entries.is_empty() {
            self.writing("update-index").args(["-z", "--index-info"]).input(entries).bytes()?;
        }
        Ok(())
    }

    /// Git goes on past a file that it cannot write, and then leaves the index as it was.
    fn take_back(&self, differences: &[Difference], overlaps: &[Overlap]) {
        let edited: FxHashSet<_> = overlaps.iter().map(|one| &one.difference.path).collect();
        let mut replaced = Vec::new();
        for Difference { path, old, .. } in differences.iter().filter(|d| !edited.contains(&d.path))
        {
            match old {
                Some(_) => replaced.extend([path.as_slice(), b"\0"].concat()),
                None => _ = fs::remove_file(self.on_disk(path)),
            }
        }
        _ = self.writing("checkout-index").args(["-f", "-z", "--stdin"]).input(replaced).bytes();
    }

    /// A command that holds one of Git's lock files. Unattended, it runs apart from repin's process group,
    /// so that killing that group leaves no lock behind.
    fn writing(&self, subcommand: &str) -> Call {
        let mut call = self.git.command(subcommand);
        if !self.git.may_prompt() {
            call.unattended();
        }
        call
    }

    fn on_disk(&self, path: &[u8]) -> PathBuf {
        self.top().join(shown(path))
    }
}

fn shown(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}
