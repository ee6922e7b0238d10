//! Image references, and choosing a tag from facts.
//!
//! Nothing here does I/O or reads a clock. What choosing lacks, it asks for as a [`Need`].

mod facts;
mod image;
mod snapshot;
mod tags;

pub use facts::{
    Access, Answer, Fact, Facts, Need, ScanError, ScanErrorKind, Subject, Time, TimeKind,
};
pub use image::{Digest, ImageError, ImageName, Platform, Reference, is_tag};
pub use snapshot::Snapshot;
pub use tags::{TagList, TagListBuilder};
