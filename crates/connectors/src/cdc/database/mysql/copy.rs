//! Reads a table's rows, a range of keys at a time.
//!
//! Each range is a transaction of its own, because a long one would block ALTER TABLE and every
//! writer behind that. So the ranges are of different moments, and the log has to even that out.

use alluvium_core::{Cancellation, Error, ErrorKind, Result};
use crossbeam_channel::bounded;
use mysql::prelude::Queryable;
use mysql::{Binary, QueryResult};
use parking_lot::Mutex;

use super::charsets::Charsets;
use super::courtesy::Courtesy;
use super::ranges::{self, rows_of};
use super::server::START_SNAPSHOT;
use super::values::{Field, Moment, decimal};
use super::{Connector, Mysql, exact, identifier, qualified};
use crate::cdc::database::{
    Boundary, Chunk, ChunkReader, Codec, Position, RowSink, Shape, Snapshot, SourceTable,
};
use crate::cdc::value::Value;
use alluvium_database::cursor::utf8;
use alluvium_database::mysql::{Connection, failed};

/// Rows are handed on once they have so many bytes, as received and as decoded.
const BATCH_SIZE_BYTES: usize = 2 << 20;

pub(super) struct Start {
    connector: Connector,
    charsets: Charsets,
    position: Position,
    /// The one transaction of an exact snapshot, until it is taken.
    exact: Option<Mutex<Option<Reader>>>,
}

pub(super) struct Reader {
    pub connection: Connection,
    /// Its transaction lasts, and with it the locks of all that it has read.
    pub is_in_transaction: bool,
    courtesy: Courtesy,
    charsets: Charsets,
    cancellation: Cancellation,
}

impl Start {
    pub(super) fn new(mysql: &Mysql, exact_for: &[&Shape]) -> Result<Self> {
        let (position, exact) = if exact_for.is_empty() {
            (mysql.positions().visible(&mut mysql.connector.connect(None)?)?.into(), None)
        } else {
            let (reader, position) = exact::start(mysql, exact_for)?;
            (position, Some(Some(reader).into()))
        };
        Ok(Self {
            connector: mysql.connector.clone(),
            charsets: mysql.charsets.clone(),
            position,
            exact,
        })
    }
}

impl Snapshot for Start {
    fn position(&self) -> &Position {
        &self.position
    }

    fn is_exact(&self) -> bool {
        self.exact.is_some()
    }

    fn is_shared(&self) -> bool {
        self.exact.is_none()
    }

    fn reader(&self) -> Result<Box<dyn ChunkReader>> {
        Ok(Box::new(match &self.exact {
            Some(only) => {
                only.lock().take().ok_or_else(|| Error::internal("a snapshot has two readers"))?
            }
            None => Reader::open(&self.connector, &self.charsets)?,
        }))
    }
}

impl Reader {
    pub(super) fn open(connector: &Connector, charsets: &Charsets) -> Result<Self> {
        let mut connection = connector.connect(None)?;
        connection.run("SET character_set_results = binary")?;
        Ok(Self {
            courtesy: Courtesy::start(connector, &mut connection)?,
            is_in_transaction: false,
            connection,
            charsets: charsets.clone(),
            cancellation: connector.cancellation.clone(),
        })
    }
}

impl ChunkReader for Reader {
    fn boundary(
        &mut self,
        table: &SourceTable,
        after: Option<&Boundary>,
        row_count: u64,
    ) -> Result<Option<Boundary>> {
        ranges::boundary(&mut self.connection, &table.shape, after, row_count)
            .map_err(|error| self.courtesy.explain(error))
    }

    fn partitions(&mut self, shape: &Shape) -> Result<Vec<String>> {
        // Outside a transaction, a statement could move rows between the queries of two partitions.
        if !self.is_in_transaction {
            return Ok(Vec::new());
        }
        self.hold(shape)?;
        ranges::partitions(&mut self.connection, shape)
    }

    fn hold(&mut self, shape: &Shape) -> Result<()> {
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            self.connection.run(START_SNAPSHOT)?;
        }
        self.connection.run(&format!("SELECT 1 FROM {} LIMIT 0", qualified(&shape.name)))?;
        self.courtesy.note_lock(qualified(&shape.name));
        Ok(())
    }

    fn read(&mut self, shape: &Shape, chunk: &Chunk, sink: &mut RowSink) -> Result<()> {
        self.select(shape, chunk, sink).map_err(|error| self.courtesy.explain(error))?;
        if !self.is_in_transaction {
            self.courtesy.note_release();
        }
        Ok(())
    }
}

impl Reader {
    fn select(&mut self, shape: &Shape, chunk: &Chunk, sink: &mut RowSink) -> Result<()> {
        let fields = Vec::from_iter(shape.columns.iter().map(|own| Field::of(own, &self.charsets)));
        let selected = shape.columns.iter().map(|column| match column.codec {
            Codec::Enum(_) | Codec::Set(_) => {
                format!("CONVERT({} USING utf8mb4)", identifier(&column.name))
            }
            _ => identifier(&column.name),
        });
        let select =
            format!("SELECT {} {}", Vec::from_iter(selected).join(", "), rows_of(shape, chunk)?);
        let mut hand_on = |received: Vec<mysql::Value>| {
            self.cancellation.check()?;
            let mut values = Vec::with_capacity(received.len());
            for (own, field) in received.iter().zip(fields.iter().cycle()) {
                values.push(value(field, own).map_err(|error| field.placed(error))?);
            }
            sink(values)
        };
        // Only a prepared statement sends a FLOAT unrounded.
        let rows = self.connection.inner.exec_iter(select, ()).map_err(failed)?;
        self.courtesy.note_lock(qualified(&shape.name));
        if !chunk.is_whole() {
            return receive(rows, hand_on);
        }
        // No other connection shares this table's work, so another thread does.
        std::thread::scope(|scope| {
            let (sender, batches) = bounded(0);
            scope.spawn(move || {
                let ended = |_| Error::new(ErrorKind::Cancelled, "the reading has ended");
                if let Err(error) = receive(rows, |batch| sender.send(Ok(batch)).map_err(ended)) {
                    _ = sender.send(Err(error));
                }
            });
            batches.into_iter().try_for_each(|batch| hand_on(batch?))
        })
    }
}

/// Hands on the values of whole rows, in batches.
fn receive(
    mut rows: QueryResult<Binary>,
    mut take: impl FnMut(Vec<mysql::Value>) -> Result<()>,
) -> Result<()> {
    let mut batch = Vec::new();
    let mut size_bytes = 0;
    while let Some(row) = rows.next() {
        for own in row.map_err(failed)?.unwrap() {
            size_bytes += 2 * size_of::<Value>()
                + if let mysql::Value::Bytes(bytes) = &own { bytes.len() } else { 0 };
            batch.push(own);
        }
        if size_bytes >= BATCH_SIZE_BYTES {
            size_bytes = 0;
            let next = Vec::with_capacity(batch.len());
            if let Err(error) = take(std::mem::replace(&mut batch, next)) {
                // To drop the rows would read the rest of the table.
                std::mem::forget(rows);
                return Err(error);
            }
        }
    }
    take(batch)
}

#[inline]
fn value<'a>(field: &Field, received: &'a mysql::Value) -> Result<Value<'a>> {
    Ok(match (received, &field.codec) {
        (mysql::Value::NULL, _) => Value::Null,
        (&mysql::Value::Int(number), _) => field.integer(number.into()),
        (&mysql::Value::UInt(number), _) => field.integer(number.into()),
        (&mysql::Value::Float(number), _) => Value::Float(number),
        (&mysql::Value::Double(number), _) => Value::Double(number),
        (&mysql::Value::Date(year, month, day, hours, minutes, seconds, micros), _) => {
            let date = [year.into(), month.into(), day.into()];
            field.moment(Moment { date, time: [hours, minutes, seconds].map(u32::from), micros })
        }
        (&mysql::Value::Time(is_negative, days, hours, minutes, seconds, micros), _) => {
            let time = [days * 24 + u32::from(hours), minutes.into(), seconds.into()];
            Value::Text(
                Moment { time, micros, ..Moment::default() }
                    .time_text(is_negative, field.digit_count())
                    .into(),
            )
        }
        (mysql::Value::Bytes(text), &Codec::Decimal { precision, scale }) => {
            let digits = Vec::from_iter(text.iter().copied().filter(u8::is_ascii_digit));
            decimal(text.starts_with(b"-"), &digits, precision, scale)?
        }
        // The log has its bytes, and MariaDB shortens some addresses in a way of its own.
        (mysql::Value::Bytes(text), Codec::IpAddress(_)) => {
            match utf8(text)?.parse::<std::net::IpAddr>() {
                Ok(address) => Value::Text(address.to_string().into()),
                Err(_) => field.of_bytes(text)?,
            }
        }
        (mysql::Value::Bytes(bytes), _) => field.of_bytes(bytes)?,
    })
}
