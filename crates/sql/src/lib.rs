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
//!                            └─ write ── plan ── rows ── Pipeline
//! ```

mod assignment;
mod blocking_stream;
mod ddl;
mod error;
mod executor;
mod interrupter;
mod named_values;
mod namespace;
mod plain_types;
mod plan;
mod procedures;
mod provider;
mod rows;
mod session;
mod settings;
mod sources;
mod syntax;
mod time_zone;
mod write;

pub use datafusion;
pub use interrupter::Interrupter;
pub use provider::{PaimonTable, with_lookup_joins};
pub use rows::Rows;
pub use session::{Outcome, Session, Written};
pub use syntax::{Script, Statement};
