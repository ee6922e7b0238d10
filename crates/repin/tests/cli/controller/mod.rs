//! `repin controller` on a real API server, with the rights that the chart gives it.

mod argo;
mod credentials;
mod faults;
mod flux;
mod reported;
pub mod rig;
mod team;
mod tenants;
