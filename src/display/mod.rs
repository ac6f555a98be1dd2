//! Turns numbers, durations and outside text into what people read. Nothing here does I/O.

pub mod format;
pub mod plot;
