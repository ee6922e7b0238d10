//! Getting a plan's changes into Git: a commit, a push, or pull requests.
//!
//! A plan is packed into parcels, one for each branch. What was delivered before is read from the
//! remote's branches and pull requests, so a run may be killed at any moment and the next one
//! finishes its work.

mod branch;
mod markdown;
mod marker;
mod outcome;
mod pack;
mod parcel;
mod pulls;
mod push;
mod refspec;

use repin_git::{Advance, CommitSpec, GitError, Head, Obstacle, Oid, OnConflict, Repository};
use repin_net::forge::ForgeError;
use repin_source::Edit;

pub use self::markdown::{Links, markdown};
pub use self::outcome::{Delivered, Delivery, Pull, State};
pub use self::pack::{Packing, Per};
pub use self::parcel::{Offer, Parcel, Shipment};
pub use self::pulls::PullOptions;
pub use self::push::{Destination, push};

#[derive(Debug, thiserror::Error)]
pub enum DeliveryError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Forge(#[from] ForgeError),
    #[error("{remote} has no branch {branch}; push it there first")]
    NoBase { remote: String, branch: String },
    #[error("nothing was committed, because the checkout cannot take a commit: {0}")]
    Checkout(Obstacle),
}

/// Commits the edits, which were planned from `head`, to what is checked out.
pub fn commit(
    repository: &Repository,
    head: &Head,
    parent: &Oid,
    edits: &[Edit],
    spec: &CommitSpec,
) -> Result<Delivered, DeliveryError> {
    if edits.is_empty() {
        return Ok(Delivered::default());
    }
    let commit = repository.commit(parent, edits, spec)?;
    let overridden = match repository.advance(head, &commit, OnConflict::KeepLocal)? {
        Advance::Moved { overridden } => overridden,
        Advance::Stayed(obstacle) => return Err(DeliveryError::Checkout(obstacle)),
    };
    let mut delivery =
        Delivery::new(head.branch.as_deref().unwrap_or("HEAD"), State::Committed).at(&commit);
    let note = |file| {
        format!(
            "your uncommitted edit of {file} is kept, and overrides a value that this commit sets"
        )
    };
    delivery.notes.extend(overridden.into_iter().map(note));
    Ok(Delivered { branches: vec![delivery], checkout: None })
}
