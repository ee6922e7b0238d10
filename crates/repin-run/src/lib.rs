//! One pass of the flow, from a tree to a commit or pull request.

pub mod deliver;
pub mod outside;
