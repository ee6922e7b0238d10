//! What a branch comes to once it is merged into its base. A Git older than 2.38 cannot tell.

use crate::authorship::UPDATE_TITLE_MARK;
use crate::error::{GitError, Result};
use crate::names::Oid;
use crate::repository::Repository;

/// How many of the merged pull requests since a branch began are tried as its own.
const MAX_MERGES: &str = "--max-count=20";

impl Repository {
    /// Whether `base` has had all that `tip` changed, as after a squash merge.
    pub fn is_absorbed(&self, tip: &Oid, base: &Oid) -> Result<bool> {
        let Some(fork) = self.merge_base(tip, base)? else { return Ok(false) };
        if self.tree_of(tip)? == self.tree_of(&fork)? {
            return Ok(false);
        }
        // The base may have changed those lines again since.
        let mut merges = self.git.command("rev-list");
        merges.args(["--first-parent", MAX_MERGES, "--fixed-strings", "--grep", UPDATE_TITLE_MARK]);
        let merges = merges.arg(format!("{fork}..{base}")).text()?;
        for commit in std::iter::once(base.clone()).chain(merges.lines().filter_map(Oid::parse)) {
            if self.merged_tree(&commit, tip)? == Some(self.tree_of(&commit)?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A commit that no branch holds, of `tip` merged into `base`; `None` where they conflict.
    pub fn merged(&self, tip: &Oid, base: &Oid) -> Result<Option<Oid>> {
        if self.is_ancestor(base, tip)? {
            return Ok(Some(tip.clone()));
        }
        let Some(tree) = self.merged_tree(base, tip)? else { return Ok(None) };
        let mut call = self.git.command("commit-tree");
        call.args([tree.as_str(), "-p", tip.as_str(), "-p", base.as_str(), "-m", "Merge"]);
        self.identify(&mut call, None)?;
        Oid::from_output(&call.text()?).map(Some)
    }

    fn merged_tree(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>> {
        let mut call = self.git.command("merge-tree");
        let merge = call.args(["--write-tree", one.as_str(), other.as_str()]).output()?;
        let tree = String::from_utf8_lossy(&merge.stdout).lines().next().and_then(Oid::parse);
        Ok(tree.filter(|_| merge.status.success()))
    }

    fn tree_of(&self, commit: &Oid) -> Result<Oid> {
        let tree = self.git.command("rev-parse").arg(format!("{commit}^{{tree}}")).text()?;
        Oid::parse(tree.trim_end()).ok_or(GitError::Unexpected("a tree"))
    }
}
