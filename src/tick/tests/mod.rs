//! The real tick, the real Azure clients and the stand-ins, joined without sockets and run on virtual time.

mod faults;
mod promises;
mod stories;
mod wire;
