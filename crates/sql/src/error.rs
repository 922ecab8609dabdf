//! Between Alluvium's errors and DataFusion's, so that a kind survives the way through a plan.

use alluvium_core::{Error, ErrorKind};
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;

use crate::functions::lacking_function;

pub(crate) fn external(error: Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

pub(crate) fn own(error: DataFusionError) -> Error {
    let root = error.find_root();
    if let DataFusionError::External(cause) = root
        && let Some(own) = cause.downcast_ref::<Error>()
    {
        return own.clone();
    }
    classify(root).caused_by(error)
}

fn classify(root: &DataFusionError) -> Error {
    let message = root.message();
    if let Some(refusal) = lacking_function(&message) {
        return refusal;
    }
    match root {
        DataFusionError::NotImplemented(_) if message.contains("OuterReferenceColumn") => {
            Error::unsupported("this subquery or lateral join cannot refer to the outer row")
        }
        DataFusionError::NotImplemented(_) => {
            Error::unsupported(format!("not supported: {message}"))
        }
        DataFusionError::ResourcesExhausted(_) => Error::invalid_argument(format!(
            "the query needs more memory than its half of the budget; raise ⟨memory⟩ ({})",
            message.lines().last().unwrap_or_default()
        )),
        DataFusionError::ArrowError(cause, _) if !matches!(**cause, ArrowError::IoError(..)) => {
            Error::invalid_input(cause.to_string())
        }
        DataFusionError::Execution(_) | DataFusionError::ParquetError(_) => {
            Error::invalid_input(message)
        }
        DataFusionError::IoError(_)
        | DataFusionError::ObjectStore(_)
        | DataFusionError::ArrowError(..) => Error::io(message),
        DataFusionError::SQL(cause, _) => Error::invalid_argument(cause.to_string()),
        DataFusionError::SchemaError(..) if message.starts_with("No field named \"") => {
            let message = message.replace('\n', " ");
            Error::invalid_argument(format!("{message} If it is text, put it in single quotes"))
        }
        // DataFusion calls some mistakes in a query internal.
        _ => Error::invalid_argument(
            message
                .lines()
                .filter(|line| !line.contains("bug in DataFusion"))
                .collect::<Vec<_>>()
                .join(" "),
        ),
    }
}

pub(crate) fn is_out_of_memory(error: &Error) -> bool {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |own| own.source());
    let mut causes = causes.filter_map(|own| own.downcast_ref::<DataFusionError>());
    causes.any(|own| matches!(own.find_root(), DataFusionError::ResourcesExhausted(_)))
}

pub(crate) fn already_exists(what: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("{what} exists already"))
}

pub(crate) fn interrupted() -> Error {
    Error::new(ErrorKind::Cancelled, "the statement was interrupted")
}
