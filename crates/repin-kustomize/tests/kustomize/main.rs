//! Builds kustomizations, and has the real `kustomize` judge the result.
#![cfg(test)]

mod differential;
mod judge;
mod limits;
mod oddities;
mod origins;
mod random;
mod sharing;
