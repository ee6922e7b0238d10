//! Registries and forges, on one HTTP client.

mod cache;
mod cosign;
mod credentials;
mod environment;
pub mod forge;
pub mod http;
pub mod jwt;
mod registry;

pub use credentials::{Login, LoginError, Provider};
pub use environment::Environment;
pub use registry::{Labels, Mirror, MirrorError, Options, Registries};
