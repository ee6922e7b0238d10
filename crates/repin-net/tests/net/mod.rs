#[cfg(feature = "cloud")]
mod clouds;
mod credentials;
mod forge;
mod guards;
mod http;
mod leaks;
mod paging;
mod scanning;
mod signatures;
pub mod support;
mod tokens;
