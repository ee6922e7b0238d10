//! Fleets in memory, rendered through the public interface.
#![cfg(test)]

mod argo;
mod clusters;
mod flux;
mod overrides;
mod problems;
mod support;
