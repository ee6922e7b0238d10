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
mod pass;
mod pulls;
mod push;
mod refspec;

use repin_git::{GitError, Obstacle};
use repin_net::forge::ForgeError;

pub use self::markdown::{Links, markdown};
pub use self::outcome::{Delivered, Delivery, Pull, State};
pub use self::pack::Per;
pub use self::parcel::{Offer, Parcel, Shipment};
pub use self::pass::{Amend, Shipping};
pub use self::pulls::PullOptions;
pub use self::push::{Destination, push};

#[derive(Debug, thiserror::Error)]
pub enum DeliveryError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Forge(#[from] ForgeError),
    #[error("this branch has no commit yet; commit its files first")]
    NoCommit,
    #[error("no branch is checked out, so there is none to push to; name one with --base")]
    Detached,
    #[error("there is no remote to push to; add `origin`, or give this branch an upstream")]
    NoRemote,
    #[error("{remote} has no branch {branch}; push it there first, or name another with --base")]
    NoBase { remote: String, branch: String },
    #[error("nothing was committed, because the checkout cannot take a commit: {0}")]
    Checkout(Obstacle),
}
