//! The crate against real servers on loopback, and against fakes for faults and hosted services.
#![cfg(test)]

mod net;
