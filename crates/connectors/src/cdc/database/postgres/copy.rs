//! Reads a table's rows in a snapshot that matches one place in the log exactly.

use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Cancellation, Error, Result};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{identifier, literal, parse_lsn, qualified, values};
use crate::cdc::database::{
    Boundary, Chunk, ChunkReader, DatabaseAddress, Point, Position, RowSink, Shape, Snapshot,
    SourceTable,
};
use crate::cdc::value::Value;
use alluvium_database::cursor::{Cursor, malformed};
use alluvium_database::postgres::{Connection, next_value};

/// Rows are handed on once they have so many bytes, as sent and as decoded.
const BATCH_SIZE_BYTES: usize = 2 << 20;
/// The guess for a table that the server has not analysed yet.
const PAGE_ROW_COUNT: u64 = 50;
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

struct Exported {
    address: DatabaseAddress,
    cancellation: Cancellation,
    position: Position,
    name: String,
    /// As `pg_current_snapshot` prints them.
    transactions: String,
    /// The snapshot lasts as long as this connection's transaction, which locks no table.
    _keeper: Mutex<Connection>,
}

pub(super) struct Reader {
    connection: Connection,
    /// The statements that start each chunk's transaction.
    begin: String,
}

/// A temporary slot makes the snapshot. Another connection takes that over, as the slot would hold
/// the log back and count against the server's limit.
pub(super) fn export(
    mut replication: Connection,
    slot: &str,
    address: &DatabaseAddress,
    cancellation: &Cancellation,
) -> Result<Arc<dyn Snapshot>> {
    let creation = format!("CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput");
    let row = replication.make_slot(&creation, address)?.pop();
    let Some([_, Some(lsn), Some(name), ..]) = row.as_deref() else {
        return Err(malformed("a new slot has no snapshot"));
    };
    let mut keeper = Connection::open(address, false, cancellation)?;
    let import =
        format!("{BEGIN}; SET TRANSACTION SNAPSHOT {}; SELECT pg_export_snapshot()", literal(name));
    let name = keeper.value(&import)?.ok_or_else(|| Error::internal("a snapshot has no name"))?;
    let transactions = keeper.value("SELECT pg_current_snapshot()")?.unwrap_or_default();
    replication.query(&format!("DROP_REPLICATION_SLOT {slot}"))?;
    Ok(Arc::new(Exported {
        address: address.clone(),
        cancellation: cancellation.clone(),
        position: Point::Lsn(parse_lsn(lsn)?).into(),
        name,
        transactions,
        _keeper: keeper.into(),
    }))
}

impl Snapshot for Exported {
    fn position(&self) -> &Position {
        &self.position
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn transactions(&self) -> Option<&str> {
        Some(&self.transactions)
    }

    fn reader(&self) -> Result<Box<dyn ChunkReader>> {
        let mut reader = Reader::open(&self.address, &self.cancellation)?;
        reader.begin += &format!("; SET TRANSACTION SNAPSHOT {}", literal(&self.name));
        // If the keeper's connection is lost, so is the snapshot.
        let probe = reader.connection.query(&format!("{}; COMMIT", reader.begin));
        probe.map_err(crate::cdc::database::connection_lost)?;
        Ok(Box::new(reader))
    }
}

impl Reader {
    pub(super) fn open(address: &DatabaseAddress, cancellation: &Cancellation) -> Result<Self> {
        let mut connection = Connection::open(address, false, cancellation)?;
        connection.query("SET max_parallel_workers_per_gather = 0")?;
        connection.patience = Duration::MAX;
        Ok(Self { connection, begin: BEGIN.into() })
    }

    /// The operators of a key's type may be in an extension's schema.
    fn start_chunk(&mut self, shape: &Shape) -> Result<()> {
        let statements = format!(
            "{}; SELECT set_config('search_path', concat_ws(',', 'pg_catalog',
               string_agg(o.opcnamespace::regnamespace::text, ',')), true)
             FROM pg_index i JOIN pg_opclass o ON o.oid = ANY (i.indclass)
             WHERE i.indrelid = {} AND (i.indisprimary OR i.indisreplident)",
            self.begin,
            literal(&shape.id)
        );
        self.connection.query(&statements).map(drop).map_err(crate::cdc::database::connection_lost)
    }

    /// A table without a key is read by page. A chunk has the same pages of each partition.
    fn page_boundary(
        &mut self,
        table: &SourceTable,
        after: Option<&Boundary>,
        row_count: u64,
    ) -> Result<Option<Boundary>> {
        #[derive(Deserialize)]
        struct PageCounts {
            largest: u64,
            total: u64,
        }
        let oids = Vec::from_iter(table.shape.files.keys().map(u32::to_string)).join(",");
        let found = self.connection.select(&format!(
            "SELECT coalesce(max(n), 0) AS largest, greatest(sum(n), 1)::int8 AS total FROM (SELECT
               pg_relation_size(own) / current_setting('block_size')::int AS n
               FROM unnest('{{{oids}}}'::oid[]) own) sizes"
        ))?;
        let Some(&PageCounts { largest, total }) = found.first() else { return Ok(None) };
        let known = table.row_count.checked_div(table.size_bytes / 8192);
        let page_count = row_count / known.filter(|&own| own > 0).unwrap_or(PAGE_ROW_COUNT);
        let page =
            after.and_then(|own| own.first()?.strip_prefix('(')?.strip_suffix(",0)")?.parse().ok());
        let next = page.unwrap_or(0) + (page_count * largest / total).max(1);
        Ok((next < largest).then(|| vec![format!("({next},0)")]))
    }

    /// `rows` is the query from its FROM on.
    fn select(&mut self, shape: &Shape, rows: &str, sink: &mut RowSink) -> Result<()> {
        let names = Vec::from_iter(shape.columns.iter().map(|column| identifier(&column.name)));
        let select = format!("SELECT {} {rows}; COMMIT", names.join(", "));
        let row_size_bytes = shape.columns.len() * size_of::<Value>();
        let mut bytes = Vec::new();
        let mut row_count = 0;
        self.start_chunk(shape)?;
        self.connection.stream_rows(&select, &mut |row| {
            bytes.extend_from_slice(row);
            row_count += 1;
            if bytes.len() + row_count * row_size_bytes >= BATCH_SIZE_BYTES {
                sink(decode(shape, &bytes, std::mem::take(&mut row_count))?)?;
                bytes.clear();
            }
            Ok(())
        })?;
        sink(decode(shape, &bytes, row_count)?)
    }
}

impl ChunkReader for Reader {
    fn boundary(
        &mut self,
        table: &SourceTable,
        after: Option<&Boundary>,
        row_count: u64,
    ) -> Result<Option<Boundary>> {
        let shape = &table.shape;
        if shape.key.is_empty() {
            return self.page_boundary(table, after, row_count);
        }
        let key = key_list(shape);
        let rows = rows_of(shape, &Chunk { after: after.cloned(), ..Chunk::default() });
        self.start_chunk(shape)?;
        let select =
            format!("SELECT {key} {rows} ORDER BY {key} OFFSET {row_count} LIMIT 1; COMMIT");
        Ok(self.connection.query(&select)?.pop().map(|row| row.into_iter().flatten().collect()))
    }

    fn read(&mut self, shape: &Shape, chunk: &Chunk, sink: &mut RowSink) -> Result<()> {
        self.select(shape, &rows_of(shape, chunk), sink)
    }

    fn read_since(
        &mut self,
        transactions: &str,
        shape: &Shape,
        chunk: &Chunk,
        sink: &mut RowSink,
    ) -> Result<u64> {
        let rows = rows_of(shape, chunk);
        let is_new = is_unseen_by(transactions)?;
        self.select(shape, &format!("{rows} AND {is_new}"), sink)?;
        self.start_chunk(shape)?;
        let count =
            self.connection.value(&format!("SELECT count(*) {rows} AND NOT {is_new}; COMMIT"))?;
        count.and_then(|own| own.parse().ok()).ok_or_else(|| malformed("a count is no number"))
    }
}

/// The condition for rows that a snapshot did not see. A slot's snapshot also lists the open
/// subtransactions, unlike others.
///
/// A row has only 32 bits of its transaction, so one that is billions of transactions old may pass for
/// a new one. It is then missing from the count of the old ones, and the copy starts over.
fn is_unseen_by(transactions: &str) -> Result<String> {
    let xids = transactions.split([':', ',']).filter(|own| !own.is_empty());
    let xids = xids.map(|own| own.parse::<u64>().ok().map(|own| (own as u32).to_string()));
    let xids = xids.collect::<Option<Vec<_>>>();
    let Some([_, next, open @ ..]) = xids.as_deref() else {
        return Err(Error::corrupt("a copy's position is damaged"));
    };
    let open = open.join(",");
    Ok(format!("(age(xmin) BETWEEN 0 AND age('{next}'::xid) OR xmin = ANY ('{{{open}}}'::xid[]))"))
}

fn key_list(shape: &Shape) -> String {
    if shape.key.is_empty() {
        return "ctid".into();
    }
    Vec::from_iter(shape.key.iter().map(|name| identifier(name))).join(", ")
}

fn rows_of(shape: &Shape, chunk: &Chunk) -> String {
    // The rows of tables that inherit from an ordinary one are theirs alone.
    let is_ordinary = shape.files.keys().any(|own| own.to_string() == shape.id);
    let mut sql = format!(
        "FROM {}{} WHERE true",
        if is_ordinary { "ONLY " } else { "" },
        qualified(&shape.name)
    );
    for (operator, boundary) in [(">", &chunk.after), ("<=", &chunk.until)] {
        let Some(boundary) = boundary else { continue };
        let values = Vec::from_iter(boundary.iter().map(|value| literal(value))).join(", ");
        sql += &format!(" AND ({}) {operator} ({values})", key_list(shape));
    }
    sql
}

pub(super) fn decode<'a>(
    shape: &Shape,
    bytes: &'a [u8],
    row_count: usize,
) -> Result<Vec<Value<'a>>> {
    let mut rows = Cursor(bytes);
    let mut all = Vec::with_capacity(row_count * shape.columns.len());
    for _ in 0..row_count {
        rows.take(2)?;
        for column in &shape.columns {
            let bytes = next_value(&mut rows)?;
            all.push(bytes.map_or(Ok(Value::Null), |own| values::decode(&column.codec, own))?);
        }
    }
    Ok(all)
}
