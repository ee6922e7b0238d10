//! Names, snapshots and choosing, through the crate's public interface.
#![cfg(test)]

mod digests;
mod follow;
mod guards;
mod names;
mod orders;
mod registry;
mod snapshots;
