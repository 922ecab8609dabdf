//! What a mirror needs of a database: its catalog, a copy of a table's rows, and its log.
//!
//! The clients know nothing of Paimon's tables. They give typed values, which are the same from a copy
//! and from the log.

mod checksum;
#[cfg(feature = "databases")]
pub(crate) mod fuzzing;
mod gtid_set;
mod history;
mod log;
#[cfg(feature = "databases")]
mod mysql;
mod position;
#[cfg(feature = "databases")]
mod postgres;
mod shape;

use std::sync::Arc;

use alluvium::Context;
use alluvium_core::{Cancellation, Error, Result};
use serde::{Deserialize, Serialize};

use super::SourceName;
use super::event::Statement;
use super::value::Value;
pub use alluvium_database::DatabaseAddress;
pub(crate) use alluvium_database::Engine;
pub(super) use alluvium_database::{connection_lost, is_connection_lost};
pub(super) use checksum::checksum_of;
pub(crate) use history::History;
pub(super) use log::{
    Content, Layout, Log, LogReader, Notice, OldRow, Operation, RowDecoder, Transaction,
};
pub(crate) use position::{Point, Position};
pub(super) use shape::{Shape, ShapeChange};
#[cfg(feature = "databases")]
pub(super) use {log::Affected, log::LetterCase, shape::Codec};

/// How to reach a database, and what a job may use there.
#[derive(Debug, Clone)]
pub(crate) struct Access {
    pub address: DatabaseAddress,
    /// PostgreSQL's replication slot and publication.
    pub slot: String,
    pub publication: String,
    /// The id under which the job reads MySQL's log. By default it is random.
    pub server_id: Option<u32>,
    /// Whether MySQL's `tinyint(1)` is a BOOLEAN.
    pub has_boolean_tinyints: bool,
    /// Those that select its tables. A table that looks like one of gh-ost's is taken only if they name it.
    pub patterns: Vec<String>,
}

/// A table as the catalog has it now.
#[derive(Debug, Clone, Default)]
pub(super) struct SourceTable {
    pub shape: Shape,
    /// The server's estimates.
    pub row_count: u64,
    pub size_bytes: u64,
    /// What keeps it from being mirrored, each with its remedy.
    pub problems: Vec<String>,
    /// What the log omits for good.
    pub omissions: Vec<String>,
    /// The SQL that would make the log have its whole old rows, unless it has.
    pub whole_row_statements: Vec<String>,
}

/// What a job has set up in its source, and which server that is. Jobs store it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Attachment {
    /// Changes at a failover.
    pub server: String,
    /// The job has made these, or is about to, and so removes them when it is dropped.
    pub owns_slot: bool,
    pub owns_publication: bool,
    /// Where the job began to read. `None` until all is set up.
    pub start: Option<Position>,
}

/// Who reads the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Reader {
    /// The job's running tables. Only this one confirms what it has.
    Job,
    /// A copy that catches up, or a comparison.
    Other,
}

/// The values of a key, in a text form that only its database's client reads. Jobs store it.
pub(super) type Boundary = Vec<String>;

/// A part of a table, by its key. An end that is `None` is open.
#[derive(Debug, Clone, Default)]
pub(super) struct Chunk {
    pub after: Option<Boundary>,
    pub until: Option<Boundary>,
    /// One of those that [`ChunkReader::partitions`] names.
    pub partition: Option<String>,
    /// How many of the first rows to leave out, where MySQL reads a table without ranges.
    pub offset: u64,
}

impl Chunk {
    pub(super) fn is_whole(&self) -> bool {
        self.after.is_none() && self.until.is_none()
    }
}

/// Takes whole rows, one after another, in the order of a shape's columns.
pub(super) type RowSink<'s> = dyn FnMut(Vec<Value>) -> Result<()> + 's;

pub(super) type TableFilter = Arc<dyn Fn(&SourceName) -> bool + Send + Sync>;

pub(super) trait Database: Send + Sync {
    /// The settings and rights that are missing, each with the SQL that supplies it.
    fn check_server(&self, attachment: &Attachment) -> Result<Vec<String>>;

    fn tables(&self, is_wanted: &dyn Fn(&SourceName) -> bool) -> Result<Vec<SourceTable>>;

    /// Whether the log tells of every changed table, so that the catalog need not be polled.
    fn logs_statements(&self) -> bool;

    /// Waits until the catalog shows a statement on this table that the log has.
    fn await_statement(&self, _: &Shape) -> Result<()> {
        Ok(())
    }

    /// Says whether rows that were read under the old shape hold under the new one.
    fn compare(
        &self,
        old: &Shape,
        new: &Shape,
        statement: Option<&Statement>,
    ) -> Result<ShapeChange>;

    /// The columns that decide where a reading finds a row. `None` if any update may move it.
    fn placing_columns(&self, shape: &Shape) -> Result<Option<Vec<String>>> {
        Ok(Some(shape.key.clone()).filter(|key| !key.is_empty()))
    }

    /// Says what [`Self::attach`] will make, so that it is on record before it exists.
    fn plan_attachment(&self, _: &mut Attachment) -> Result<()> {
        Ok(())
    }

    /// Makes the server keep its log from now on.
    fn attach(&self, attachment: &mut Attachment) -> Result<()>;

    /// Fails unless the server has this history, and its log from `start` on. Later connections must
    /// reach the same server.
    fn verify(
        &self,
        attachment: &mut Attachment,
        start: &Position,
        history: &History,
    ) -> Result<()>;

    /// Gives a landmark to a position that the log has reached.
    fn with_landmark(&self, position: Position) -> Result<Position>;

    /// Whether the log is still the one that a position's landmark was taken from.
    fn has_landmark(&self, position: &Position) -> Result<bool>;

    /// Makes the log have the changes of these tables. Says whether that has changed anything.
    fn publish(&self, _tables: &[&Shape], _: &Attachment) -> Result<bool> {
        Ok(false)
    }

    /// Removes what the job has made. Returns a note on anything that it has to leave.
    fn detach(&self, _: &Attachment) -> Result<Option<String>> {
        Ok(None)
    }

    /// It covers all that is committed now.
    fn end_of_log(&self) -> Result<Point>;

    /// Like [`Self::end_of_log`], for a point that a reader of the log is sure to reach soon.
    fn reachable_end_of_log(&self) -> Result<Point> {
        self.end_of_log()
    }

    /// The oldest position that a job could start at.
    fn start_of_log(&self) -> Result<Position>;

    /// The bytes of log that the server holds for a job at this position, if it tells that.
    fn retained_bytes(&self, position: &Position) -> Result<Option<u64>>;

    /// Tells the server that it may discard its log up to here, while the job is not reading it.
    fn confirm(&self, _: &Point) -> Result<()> {
        Ok(())
    }

    /// The reader may leave out the rows of tables that fail the filter.
    fn read_log(
        &self,
        from: &Position,
        reader: Reader,
        filter: TableFilter,
    ) -> Result<Box<dyn LogReader>>;

    /// With `exact_for`, the snapshot [is exact](Snapshot::is_exact) for those tables.
    fn snapshot(&self, exact_for: &[&Shape]) -> Result<Arc<dyn Snapshot>>;

    /// For reading a table without a job, which needs no position.
    fn reader(&self) -> Result<Box<dyn ChunkReader>>;
}

pub(super) trait Snapshot: Send + Sync {
    /// Its rows have every change up to here.
    fn position(&self) -> &Position;

    /// Whether its rows have no later change.
    fn is_exact(&self) -> bool;

    /// Whether it can serve any table, with any number of readers.
    fn is_shared(&self) -> bool;

    /// Which transactions it sees, if [`ChunkReader::read_since`] can later tell their rows from others.
    fn transactions(&self) -> Option<&str> {
        None
    }

    fn reader(&self) -> Result<Box<dyn ChunkReader>>;
}

/// One connection. It holds a table's lock only for one call, or gives way to a statement that waits.
pub(super) trait ChunkReader: Send {
    /// The end of a chunk of about so many rows. `None` if that is the rest of the table.
    fn boundary(
        &mut self,
        table: &SourceTable,
        after: Option<&Boundary>,
        row_count: u64,
    ) -> Result<Option<Boundary>>;

    /// The parts of a table without ranges, in each of which new rows come last. It may have none.
    fn partitions(&mut self, _: &Shape) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Makes all further calls for this table see the rows of one moment, which is now or earlier.
    fn hold(&mut self, _: &Shape) -> Result<()> {
        Ok(())
    }

    /// After a failure, the reader is of no more use.
    fn read(&mut self, shape: &Shape, chunk: &Chunk, sink: &mut RowSink) -> Result<()>;

    /// Reads the rows that an earlier snapshot with these [transactions](Snapshot::transactions) did
    /// not see. Returns the number of the others.
    fn read_since(&mut self, _: &str, _: &Shape, _: &Chunk, _: &mut RowSink) -> Result<u64> {
        Err(Error::internal("a snapshot does not know its transactions"))
    }
}

/// It connects when it is first asked something.
#[cfg(feature = "databases")]
pub(super) fn open(
    access: Access,
    context: &Context,
    cancellation: &Cancellation,
) -> Result<Arc<dyn Database>> {
    let access = Access { address: access.address.with_environment()?, ..access };
    Ok(match access.address.engine {
        Engine::Postgres => Arc::new(postgres::Postgres::new(access, context, cancellation)),
        Engine::Mysql => Arc::new(mysql::Mysql::new(access, context, cancellation)),
    })
}

#[cfg(not(feature = "databases"))]
pub(super) fn open(_: Access, _: &Context, _: &Cancellation) -> Result<Arc<dyn Database>> {
    Err(Error::unsupported("a database needs a build with the feature `databases`"))
}

/// The job cannot go on from its position.
fn gap(cause: impl std::fmt::Display) -> Error {
    Error::unsupported(format!(
        "{cause}, so changes would be lost; connect to the right server, or remove the job with \
         `alluvium job drop` and start it again, which copies its tables anew"
    ))
}
