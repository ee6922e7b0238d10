//! What a running repin shows and hears: the page, probes, metrics, webhooks and logs.

mod grid;
mod hooks;
pub mod log;
mod metrics;
pub mod page;
mod server;

pub use hooks::secret;
pub use metrics::Metrics;
pub use server::{MoreMetrics, Site, listen};
