//! Turns a store's failures into errors that say where and what.

use alluvium_core::{Error, ErrorKind, Result};

pub(super) fn store_error(location: String, error: &object_store::Error) -> Error {
    let kind = match error {
        object_store::Error::NotFound { .. } => ErrorKind::NotFound,
        object_store::Error::AlreadyExists { .. } => ErrorKind::AlreadyExists,
        object_store::Error::NotImplemented { .. } => ErrorKind::Unsupported,
        _ => ErrorKind::Io,
    };
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    Error::new(kind, causes.last().unwrap_or(error)).context(location)
}

/// `None` in place of an error of the expected kind.
pub fn unless<T>(expected: ErrorKind, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == expected => Ok(None),
        other => other.map(Some),
    }
}
