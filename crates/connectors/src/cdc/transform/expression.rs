//! What transforms need of a SQL engine. It is passed in, as SQL is built on this crate.

use std::fmt::Debug;
use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

/// Reads the expressions of a job file.
pub trait ExpressionParser {
    /// `time_zone` is the one in which an instant has a date. By default that is the process's.
    fn parse(&self, text: &str, time_zone: Option<&str>) -> Result<Box<dyn Expression>>;
}

/// An expression whose columns have no types yet.
pub trait Expression: Debug + Send + Sync {
    /// The names of the columns that it reads, each once.
    fn inputs(&self) -> &[String];

    /// Whether the same inputs may give another value later, as with `NOW()`.
    fn is_volatile(&self) -> bool;

    /// Prepares it for batches that have exactly those columns.
    fn bind(&self, columns: &SchemaRef) -> Result<Arc<Evaluator>>;
}

/// Gives a value for each row of a batch.
pub type Evaluator = dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync;
