//! Change events of Debezium, Canal and Maxwell, as rows of tables that follow their source.
//!
//! ```text
//! feed ─▶ chunk of messages ─▶ events ─▶ rows for each table ─▶ the pipeline
//!                                  └─▶ wishes: a table, a column, a wider type, a truncation
//! ```
//!
//! A chunk that has wishes yields no rows. It ends the pipeline's stage, the wishes are granted, and
//! the same chunk is decoded again. So the message that brings a column is never behind a position.

mod decoder;
mod destination;
mod events;
mod feed;
mod file_feed;
mod options;
mod placeholder;
mod reading;
mod rows;
mod schema_watch;
mod source;
mod source_tables;
mod target;
mod targets;
#[cfg(test)]
mod tests;
mod types;
mod wishes;

pub use destination::Destination;
pub(crate) use events::Dialect;
pub(crate) use feed::Feed;
#[cfg(feature = "kafka")]
pub(crate) use feed::{FeedState, Input, Messages};
pub(crate) use file_feed::FileFeed;
pub use options::{ChangeOptions, DecimalEncoding, OnBadValue, OnTruncate, TimeUnit};
pub(crate) use source::ChangeSource;
pub(crate) use {events::check_message, targets::Targets};
