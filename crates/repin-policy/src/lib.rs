//! Image references, and choosing a tag from facts.
//!
//! Nothing here does I/O or reads a clock. What choosing lacks, it asks for as a [`Need`].

mod choose;
mod facts;
mod guards;
mod image;
mod outcome;
mod policy;
mod rank;
mod shape;
mod shortlist;
mod snapshot;
mod tags;

pub use choose::{Current, choose, choose_together};
pub use facts::{
    Access, Answer, Fact, Facts, Need, ScanError, ScanErrorKind, Subject, Time, TimeKind,
};
pub use image::{Digest, ImageError, ImageName, Platform, Reference, is_tag};
pub use outcome::{Choice, Dropped, KeptBack, Outcome, Story, Verdict, Why};
pub use policy::{
    DigestRule, Direction, Exclusion, Filter, Guards, Level, Order, Policy, PolicyError,
};
pub use shape::{compare_releases, compare_versions, is_version, jump};
pub use snapshot::Snapshot;
pub use tags::{TagList, TagListBuilder};
