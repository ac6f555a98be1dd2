//! The worker's side of draining: the handshake, and the commands `work` and `supervise` that are built on it.

#[cfg(unix)]
pub mod children;
pub mod duty;
pub mod handshake;
#[cfg(unix)]
mod job;
mod lease;
pub mod readiness;
mod sources;
#[cfg(unix)]
pub mod supervise;
mod trouble;
#[cfg(unix)]
pub mod work;
