//! Reaches PostgreSQL and MySQL: addresses, passwords, TLS and plain queries.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod address;
pub mod cursor;
#[cfg(feature = "clients")]
pub mod mysql;
mod passwords;
#[cfg(feature = "clients")]
pub mod postgres;

pub use address::{DatabaseAddress, Engine, TlsMode};
use alluvium_core::Error;

/// The cause of an error after which a new connection may succeed.
#[derive(Debug)]
struct ConnectionLost(String);

impl std::fmt::Display for ConnectionLost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConnectionLost {}

/// An error after which a new connection may succeed.
pub fn connection_lost(cause: impl std::fmt::Display) -> Error {
    Error::io(ConnectionLost(cause.to_string()))
}

/// Whether it is one of [`connection_lost`].
pub fn is_connection_lost(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<ConnectionLost>())
}
