//! The `repin` program, as users run it.
#![cfg(test)]

mod argocd;
mod delivery;
mod fleets;
mod holds;
mod manual;
mod markers;
mod ownership;
mod promotion;
mod proof;
mod rules;
mod support;
