//! Go's dialects, checked against the Go code that the real `helm` links.
#![cfg(test)]

mod helm;
mod patterns;
mod ranges;
mod small;
mod templates;
