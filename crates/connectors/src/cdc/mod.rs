//! Change events, as rows of tables that follow their source.
//!
//! ```text
//! transport ──messages──▶ decode ──events──▶ apply ──rows──▶ the pipeline
//! files, Kafka            JSON, Avro           └──▶ schema changes
//! ```
//!
//! A job file adds [`rules`], which route each source table and may [`transform`] its events.
//!
//! A transport knows positions and no format. A decoder knows one format and no table. The apply step
//! knows tables, and sees only the typed events of [`event`].

mod apply;
#[cfg_attr(
    not(feature = "databases"),
    expect(dead_code, reason = "only the clients use some of it")
)]
pub(crate) mod database;
mod decode;
mod event;
mod inferred;
pub(crate) mod mirror;
mod options;
mod pass;
mod position;
mod reading;
pub(crate) mod rebuild;
pub(crate) mod rules;
mod source;
pub(crate) mod survey;
#[cfg(test)]
mod tests;
pub(crate) mod transform;
mod transport;
mod value;
mod value_text;
mod widening;

pub(crate) use apply::{Destination, Router, SourceName, Targets};
#[cfg(feature = "kafka")]
pub(crate) use decode::Registry;
pub(crate) use decode::{Decoder, Dialect, check_message};
pub use options::{ChangeOptions, DecimalEncoding, OnBadValue, OnTruncate, TimeUnit};
pub(crate) use position::StreamState;
pub(crate) use source::{ChangeSource, OnStop};
pub(crate) use transport::{Feed, FileFeed};
#[cfg(feature = "kafka")]
pub(crate) use transport::{FeedState, Input, Messages, Partition};
