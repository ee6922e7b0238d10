//! Real servers on loopback and sealed sandboxes, for tests.

pub mod cluster;
pub mod fake;
pub mod git;
pub mod gitea;
pub mod registry;
