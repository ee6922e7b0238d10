//! The `repin` program, as users run it.
#![cfg(test)]

mod argocd;
mod delivery;
mod fleets;
mod support;
