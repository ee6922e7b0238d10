//! One pass of the flow, from a tree to a commit or pull request.

pub mod deliver;
pub mod outside;
mod pass;
mod scanner;
mod workspace;

pub use pass::{Job, Pass, Planned, RunError};
pub use scanner::{Online, Scanner, gather};
pub use workspace::Workspace;
