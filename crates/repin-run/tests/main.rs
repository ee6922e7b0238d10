//! Runs against real repositories and servers.
#![cfg(test)]

mod deliver;
mod outside;
