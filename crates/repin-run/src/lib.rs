//! One pass of the flow, from a tree to a commit or pull request, and the loop that repeats it.

pub mod deliver;
pub mod outside;
mod pass;
mod scanner;
pub mod watch;
mod workspace;

pub use pass::{Job, Pass, Planned, RunError};
pub use scanner::{Online, Scanner, gather};
pub use workspace::Workspace;
