//! Making a commit of edits alone. Neither the index, the work tree nor any branch is touched.

use std::env;

use repin_source::Edit;
use rustc_hash::FxHashMap;

use crate::authorship::{CommitKind, Identity};
use crate::command::Call;
use crate::credentials::PrivateKey;
use crate::error::{GitError, Result};
use crate::history::Difference;
use crate::names::Oid;
use crate::objects::{FILE, Import, Object, listed};
use crate::repository::Repository;
use crate::signing::Signer;

const FALLBACK_NAME: &str = "repin";
const FALLBACK_EMAIL: &str = "repin@localhost";

/// Git compares each entry with each path that it is given, so for more it is quicker to list all.
const MAX_LISTED_PATHS: usize = 50;

#[derive(Clone, Debug)]
pub struct CommitSpec {
    pub kind: CommitKind,
    /// Without repin's trailer, which is added.
    pub message: String,
    /// `None`, or an empty part, stands for Git's own identity.
    pub author: Option<Identity>,
    /// An OpenPGP or SSH key. With `None`, Git's configuration says whether and how to sign.
    pub signing_key: Option<PrivateKey>,
}

impl Repository {
    /// Writes a commit that is `parent` with these edits, byte for byte and with modes kept.
    /// Each edit must start from the file that `parent` holds.
    pub fn commit(&self, parent: &Oid, edits: &[Edit], spec: &CommitSpec) -> Result<Oid> {
        let (tree, differences) = self.write_tree(parent, edits)?;
        let mut call = self.git.command("commit-tree");
        call.args([tree.as_str(), "-p", parent.as_str()]).config("i18n.commitEncoding", "UTF-8");
        self.identify(&mut call, spec.author.as_ref())?;
        let _signer = match &spec.signing_key {
            Some(key) => Some(Signer::set_up(key, &mut call)?),
            None => None,
        };
        // Unlike `git commit`, the plumbing does not look at this setting.
        if spec.signing_key.is_none() && self.config()?.is_true("commit.gpgsign") {
            call.arg("--gpg-sign");
            if !self.git.may_prompt() {
                call.unattended().limit(Signer::LIMIT);
            }
        }
        Oid::from_output(&call.input(spec.kind.seal(&spec.message, &differences)).text()?)
    }

    fn write_tree(&self, parent: &Oid, edits: &[Edit]) -> Result<(Oid, Vec<Difference>)> {
        let mut call = self.git.command("ls-tree");
        call.args(["-r", "-z", parent.as_str()]);
        if edits.len() <= MAX_LISTED_PATHS {
            call.args(
                edits.iter().map(|edit| format!(":(literal){}{}", self.prefix, edit.new.path())),
            );
        }
        let listing = call.bytes()?;
        let stored: FxHashMap<&[u8], Object> = listed(&listing).collect();

        let mut import = Import::default();
        let mut pending = Vec::with_capacity(edits.len());
        for edit in edits {
            let path = self.locate(edit.new.path());
            let old = stored.get(path.as_slice());
            let mode = old.map_or(FILE, |old| old.mode);
            // Git has the old blob already, and only gives its id.
            let expected = edit.old.as_ref().map(|old| import.blob(old.bytes()));
            let new = import.blob(edit.new.bytes());
            import.put_blob(&path, mode, new);
            pending.push((edit, path, old, mode, expected, new));
        }
        let imported = import.write(self, parent)?;

        let mut differences = Vec::with_capacity(edits.len());
        for (edit, path, old, mode, expected, new) in pending {
            if old.map(|old| &old.id) != expected.map(|index| &imported.blobs[index]) {
                return Err(GitError::Stale(edit.new.path().clone()));
            }
            let new = Object { mode, id: imported.blobs[new].clone() };
            if old != Some(&new) {
                differences.push(Difference {
                    path,
                    source: None,
                    old: old.cloned(),
                    new: Some(new),
                });
            }
        }
        Ok((imported.tree, differences))
    }

    /// The given author beats Git's. Where Git has no committer the author stands in, and failing
    /// that, repin.
    pub(crate) fn identify(&self, call: &mut Call, author: Option<&Identity>) -> Result<()> {
        let config = self.config()?;
        let given =
            |part: fn(&Identity) -> &str| author.map(part).filter(|text| !text.trim().is_empty());
        let parts = [
            ("name", given(|author| &author.name), FALLBACK_NAME),
            ("email", given(|author| &author.email), FALLBACK_EMAIL),
        ];
        for (part, given, fallback) in parts {
            for role in ["author", "committer"] {
                let variable = format!("GIT_{role}_{part}").to_uppercase();
                let inherited = |name: &str| env::var(name).ok().filter(|_| !self.is_isolated());
                let setting =
                    |section: &str| config.get(&format!("{section}.{part}")).map(String::from);
                let mail = || inherited("EMAIL").filter(|_| part == "email");
                let own = [inherited(&variable), setting(role), setting("user"), mail()];
                let own = own.iter().flatten().find(|text| !text.is_empty()).map(String::as_str);
                let chosen = if role == "author" { given.or(own) } else { own.or(given) };
                call.env(variable, chosen.unwrap_or(fallback).replace(char::is_control, " "));
            }
        }
        Ok(())
    }
}
