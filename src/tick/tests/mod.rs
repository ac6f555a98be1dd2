//! The real tick, the real Azure clients and the stand-ins, joined without sockets and run on virtual time.

mod faults;
mod promises;
mod store;
mod stories;
mod story;
mod wire;
