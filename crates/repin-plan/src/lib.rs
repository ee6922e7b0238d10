//! `repin.yaml`, pins, changes, proof and every finding.
//!
//! A [`Survey`] is all that the repository alone tells. A [`Draft`] of it asks for the facts that it
//! needs, and then gives a proven [`Plan`]. Nothing here touches the network, Git or a clock.

mod address;
mod check;
mod choices;
mod config;
mod draft;
mod explain;
mod finding;
mod hold;
mod init;
mod inventory;
mod markers;
mod message;
mod objects;
mod overview;
mod owners;
mod place;
mod plan;
mod prove;
mod request;
mod rules;
mod seals;
mod silence;
mod survey;
mod targets;
mod trace;
mod units;
mod verdicts;

pub use check::Report;
pub use config::{CONFIG_FILE, Config, Deliver};
pub use draft::Draft;
pub use explain::{
    Decisions, Explanation, PolicyStory, Question, Reached, Step, Tally, ValueStory,
};
pub use finding::{Code, Finding, Place, Severity, counted, listed};
pub use hold::{History, NoHistory, Revision};
pub use inventory::{Gap, Inventory, Newer, Running};
pub use markers::{Marked, Marker, Part, Written};
pub use objects::{Automation, Live, Named, PolicyReader, admits};
pub use overview::{Event, Notice, Overview, Row};
pub use owners::Owner;
pub use plan::{Change, Effect, Plan, Proof, Update};
pub use request::Request;
pub use survey::{Options, Pin, Survey};
