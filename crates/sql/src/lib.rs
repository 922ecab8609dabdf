//! The statements that Paimon users type into Flink SQL, on DataFusion.
//!
//! A [`Session`] runs scripts against a warehouse:
//!
//! ```
//! use alluvium_sql::{Outcome, Session};
//!
//! # let warehouse = tempfile::tempdir()?;
//! let mut session = Session::new(alluvium::Catalog::open(warehouse.path())?)?;
//! let outcome = session.run(
//!     "CREATE TABLE users (id BIGINT PRIMARY KEY NOT ENFORCED, name STRING);
//!      INSERT INTO users VALUES (1, 'Ada'), (2, 'Grace');
//!      DELETE FROM users WHERE id = 2;
//!      SELECT name FROM users",
//! )?;
//! let Outcome::Rows(mut rows) = outcome else { unreachable!() };
//! assert_eq!(rows.next().transpose()?.map(|batch| batch.num_rows()), Some(1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`PaimonTable`] is a table for a DataFusion context of your own.
//!
//! ```text
//! text ── syntax ── session ─┬─ ddl, procedures ── Catalog, Table
//!                            ├─ plan ── provider, sources ── rows
//!                            ├─ stream ── plan ── rows ── TableWriter
//!                            └─ write ── plan ── rows ── Pipeline
//! ```

mod ddl;
mod environment;
mod error;
mod execution;
mod functions;
mod named_values;
mod outcome;
mod plan;
mod procedures;
mod provider;
mod session;
mod sources;
mod stream;
mod syntax;
mod types;
mod write;

pub use datafusion;
pub use execution::interrupter::Interrupter;
pub use execution::rows::Rows;
pub use outcome::{Outcome, Written};
#[doc(hidden)]
pub use plan::transform::TransformExpressions;
pub use provider::{PaimonTable, with_lookup_joins};
pub use session::Session;
pub use stream::JobOptions;
pub use syntax::{Script, Statement};
