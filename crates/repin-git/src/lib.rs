//! Commits as trees, history, commit and push, on the plumbing of the `git` program.
//!
//! Everything is synchronous, works alike in a user's checkout and in a bare clone, and starts no
//! process for each file. This crate knows nothing of YAML, images or forges.

mod absorb;
mod advance;
mod authorship;
mod clone;
mod command;
mod commit;
mod config;
mod credentials;
mod error;
mod history;
mod merge;
mod names;
mod objects;
mod push;
mod remote;
mod repository;
mod signing;
mod store;

pub use advance::{Advance, Obstacle, OnConflict};
pub use authorship::{CommitKind, Identity, UPDATE_TITLE_MARK};
pub use clone::{Reference, user_cache};
pub use commit::CommitSpec;
pub use credentials::{ClientCertificate, Credentials, Fence, Login, PrivateKey};
pub use error::GitError;
pub use history::{Commit, FileChange, History};
pub use names::{Oid, check_name};
pub use objects::Blobs;
pub use push::{Pushed, RefUpdate};
pub use remote::{Branches, Remote, Tips};
pub use repository::{Head, Repository, Upstream};
