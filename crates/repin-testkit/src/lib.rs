//! Real servers on loopback and sealed sandboxes, for tests.

pub mod git;
pub mod gitea;
