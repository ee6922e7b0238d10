//! What to push to a branch other than the base. It follows its base while it holds only repin's own
//! commits. Once it holds anything else, commits are only ever added on top.

use repin_git::{Commit, CommitKind, CommitSpec, GitError, Oid, RefUpdate};
use repin_source::Edit;

use super::marker::hash;
use super::parcel::Parcel;
use super::push::Destination;

/// A branch as the fetch found it.
pub(super) struct Branch {
    pub name: String,
    pub tip: Option<Oid>,
    /// The commits that the base lacks.
    ahead: Vec<Commit>,
    /// Whether replacing it would lose something that the plan does not make again.
    pub is_kept: bool,
    /// Whether that is a person's work.
    pub is_edited: bool,
    /// Whether it is an update on which the plan has no answer.
    pub is_undecided: bool,
    /// Why its tags stay, although the base would get lower ones.
    pub downgrades: Vec<String>,
    /// The base's updates that cannot be added to it, since its own rules choose otherwise.
    pub lacking: Vec<String>,
}

/// A branch's next tip, and the push that takes it there if it is not there yet.
pub(super) struct Move {
    pub tip: Oid,
    pub update: Option<RefUpdate>,
}

impl Branch {
    /// `is_decided` says whether the plan has an answer for each image that a commit may hold.
    pub fn inspect(
        destination: &Destination,
        name: &str,
        tip: Option<&Oid>,
        base: &Oid,
        is_decided: impl Fn(&Commit) -> bool,
    ) -> Result<Self, GitError> {
        let Destination { repository, remote, .. } = destination;
        let mut branch = Self {
            name: name.into(),
            tip: tip.cloned(),
            ahead: Vec::new(),
            is_kept: false,
            is_edited: false,
            is_undecided: false,
            downgrades: Vec::new(),
            lacking: Vec::new(),
        };
        let Some(tip) = tip else { return Ok(branch) };
        branch.ahead = repository.ahead(tip, base, Some(remote))?;
        let is_remade = |commit: &Commit| is_decided(commit) && is_covered(destination, commit);
        branch.is_kept =
            !branch.ahead.iter().all(is_remade) && !repository.is_absorbed(tip, base)?;
        branch.is_edited =
            branch.is_kept && branch.ahead.iter().any(|commit| commit.untouched.is_none());
        branch.is_undecided = branch.is_kept && !branch.ahead.iter().all(is_decided);
        Ok(branch)
    }

    pub fn is_ahead(&self) -> bool {
        !self.ahead.is_empty()
    }

    /// Makes the branch `base` and one commit of the parcel.
    pub fn rebuild(
        &self,
        destination: &Destination,
        base: &Oid,
        parcel: &Parcel,
    ) -> Result<Move, GitError> {
        if let [only] = &self.ahead[..]
            && only.parents == [base.clone()]
            && holds(destination, only, &parcel.edits)?
        {
            return Ok(Move { tip: only.id.clone(), update: None });
        }
        self.replace(commit(destination, base, parcel)?)
    }

    pub fn replace(&self, tip: Oid) -> Result<Move, GitError> {
        Ok(Move { update: Some(RefUpdate::replace(&self.name, self.tip.as_ref(), &tip)?), tip })
    }
}

/// Adds a commit to `tip`, of a parcel that was planned from there.
pub(super) fn extend(
    destination: &Destination,
    tip: &Oid,
    parcel: Option<&Parcel>,
) -> Result<Move, GitError> {
    let Some(parcel) = parcel else { return Ok(Move { tip: tip.clone(), update: None }) };
    let commit = commit(destination, tip, parcel)?;
    Ok(Move {
        update: Some(RefUpdate::fast_forward(&parcel.branch, Some(tip), &commit)?),
        tip: commit,
    })
}

/// Off the base, a narrowed run's commit names its scope, so that no other run takes it for its own.
fn commit(destination: &Destination, parent: &Oid, parcel: &Parcel) -> Result<Oid, GitError> {
    let mut message = parcel.commit.message.clone();
    if !destination.scope.is_empty() && parcel.branch != destination.base {
        message = format!("{}\n\n{}", message.trim_end(), scope_trailer(destination));
    }
    destination.repository.commit(
        parent,
        &parcel.edits,
        &CommitSpec { message, ..parcel.commit.clone() },
    )
}

fn scope_trailer(destination: &Destination) -> String {
    format!("Repin-Scope: {}", hash(&destination.scope))
}

/// Whether this run decides anew all that the commit did.
fn is_covered(destination: &Destination, commit: &Commit) -> bool {
    let is_whole = destination.scope.is_empty() && destination.kind == CommitKind::Update;
    commit.untouched == Some(destination.kind)
        && (is_whole || commit.message.contains(&scope_trailer(destination)))
}

/// Whether the commit made exactly these edits. Making it again to compare would cost a signature.
fn holds(destination: &Destination, commit: &Commit, edits: &[Edit]) -> Result<bool, GitError> {
    let mut files: Vec<_> = commit.files.iter().collect();
    files.sort_by_key(|file| &file.path);
    if !files.iter().map(|file| &file.path).eq(edits.iter().map(|edit| edit.new.path())) {
        return Ok(false);
    }
    let blobs = destination.repository.blobs();
    for (file, edit) in files.into_iter().zip(edits) {
        let Some(blob) = &file.new else { return Ok(false) };
        if blobs.file(blob, &file.path)?.bytes() != edit.new.bytes() {
            return Ok(false);
        }
    }
    Ok(true)
}
