//! Drives the real binary from outside, against Azurite and the strict stand-ins.

mod azurite;
mod handler;
mod identity;
mod init;
mod rig;
mod scale_set;
mod secrets;
mod state;
