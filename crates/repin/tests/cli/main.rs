//! The `repin` program, as users run it.
#![cfg(test)]

mod adoption;
mod argocd;
mod breakage;
mod charts;
mod controller;
mod delivery;
mod fleets;
mod holds;
mod manual;
mod markers;
mod mishaps;
mod ownership;
mod promotion;
mod proof;
mod render;
mod rules;
mod saving;
mod serve;
mod support;
mod values;
