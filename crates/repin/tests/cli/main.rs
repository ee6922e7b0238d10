//! The `repin` program, as users run it.
#![cfg(test)]

mod support;
