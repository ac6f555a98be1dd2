//! The worker's side of draining.

pub mod handshake;
