//! The inside of the `queue-scaler` program.
//!
//! This library is internal: it exists for `main.rs` and the tests, and may change in any release.
//! The public interface is the program's settings, commands, routes and JSON fields.

mod app_files;
mod azure;
mod cli;
mod doctor;
mod fingerprint;
mod handler;
mod history;
mod lane;
mod logging;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod parsers;
mod plot;
mod report;
mod scaling;
mod settings;
mod simulator;
mod state;
mod status;
mod text;
mod tick;
mod time;
mod words;

#[doc(hidden)]
pub use cli::main;
