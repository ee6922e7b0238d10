//! From a tree to clusters: Flux, Argo CD, Helm and plain Kustomize.
//!
//! [`Fleet::render`] finds the entry folders and follows each declaration from there. This crate
//! knows nothing of pins or policies, and does no I/O but through trees and `Outside`.

mod argo;
mod discover;
mod entry;
mod field;
mod fleet;
mod flux;
mod group;
mod helm;
mod images;
mod model;
mod overrides;
mod problems;
mod remnants;
mod role;
mod scope;
mod select;
mod survey;
mod world;

pub use argo::{Delivery, Method, SecretRef, UpdaterRule};
pub use field::{Field, Segment, each_scalar};
pub use fleet::{Fleet, Settings};
pub use model::*;
pub use overrides::{Override, Place, ValuePaths, Want, WriteBack};
pub use repin_kustomize::ObjectId;
pub(crate) use scope::Scope;
