//! Real servers on loopback and sealed sandboxes, for tests.

pub mod fake;
pub mod git;
pub mod gitea;
pub mod registry;
