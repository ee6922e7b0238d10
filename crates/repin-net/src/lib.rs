//! Registries and forges, on one HTTP client.

pub mod http;
