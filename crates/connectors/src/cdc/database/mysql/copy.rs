//! Reads a table's rows, a range of keys at a time.
//!
//! Each range is a transaction of its own, because a long one would block ALTER TABLE and every
//! writer behind that. So the ranges are of different moments, and the log has to even that out.

use std::time::Instant;

use alluvium_core::{Cancellation, Error, Result};
use mysql::prelude::Queryable;
use parking_lot::Mutex;

use super::charsets::{Charset, Charsets};
use super::connection::{Connection, failed};
use super::server::{COMMIT_PATIENCE, Positions};
use super::values::{Field, Moment, decimal};
use super::{Connector, identifier, literal, qualified};
use crate::cdc::database::cursor::utf8;
use crate::cdc::database::shape::Column;
use crate::cdc::database::{
    Boundary, Chunk, ChunkReader, Codec, Point, Position, RowSink, Shape, Snapshot, SourceTable,
};
use crate::cdc::value::Value;

/// Rows are handed on once they have so many bytes, as received and as decoded.
const BATCH_SIZE_BYTES: usize = 2 << 20;

pub(super) struct Start {
    connector: Connector,
    charsets: Charsets,
    position: Position,
    /// The one transaction of an exact snapshot, until its reader takes it.
    exact: Option<Mutex<Option<Connection>>>,
}

pub(super) struct Reader {
    connection: Connection,
    charsets: Charsets,
    cancellation: Cancellation,
}

impl Start {
    pub(super) fn new(
        connector: Connector,
        charsets: Charsets,
        positions: Positions,
        exact_for: &[&Shape],
    ) -> Result<Self> {
        let mut connection = connector.connect(None)?;
        if exact_for.is_empty() {
            return Ok(Self {
                connector,
                charsets,
                position: positions.visible(&mut connection)?.into(),
                exact: None,
            });
        }
        let deadline = Instant::now() + 2 * COMMIT_PATIENCE;
        let point = loop {
            match positions.try_snapshot(&mut connection, true)? {
                Some(point) => break point,
                None if Instant::now() < deadline => {}
                None => break under_lock(&connector, &mut connection, positions, exact_for)?,
            }
        };
        Ok(Self {
            connector,
            charsets,
            position: point.into(),
            exact: Some(Some(connection).into()),
        })
    }
}

/// A server that is never between two commits leaves no other way.
fn under_lock(
    connector: &Connector,
    reader: &mut Connection,
    positions: Positions,
    tables: &[&Shape],
) -> Result<Point> {
    let mut holder = connector.connect(None)?;
    let locks =
        Vec::from_iter(tables.iter().map(|shape| format!("{} READ", qualified(&shape.name))));
    holder.run("SET SESSION lock_wait_timeout = 1")?;
    holder.run(&format!("LOCK TABLES {}", locks.join(", "))).map_err(|error| {
        error.followed_by("; a busy table without a key is locked for a moment, so give it a key, or GRANT LOCK TABLES")
    })?;
    reader.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")?;
    positions.end(&mut holder)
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
        let connection = match &self.exact {
            Some(only) => {
                only.lock().take().ok_or_else(|| Error::internal("a snapshot has two readers"))?
            }
            None => self.connector.connect(None)?,
        };
        Reader::boxed(connection, &self.connector, &self.charsets)
    }
}

impl Reader {
    pub(super) fn boxed(
        mut connection: Connection,
        connector: &Connector,
        charsets: &Charsets,
    ) -> Result<Box<dyn ChunkReader>> {
        connection.run("SET character_set_results = binary")?;
        Ok(Box::new(Self {
            connection,
            charsets: charsets.clone(),
            cancellation: connector.cancellation.clone(),
        }))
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
        // A range may end at the first columns of the key. It then has all rows that start so.
        let leading = key_columns(shape).take_while(|own| {
            !own.facts.is_unsorted_in_key && key_literal(&own.codec, "").is_some()
        });
        let key = Vec::from_iter(leading.map(|own| identifier(&own.name))).join(", ");
        if key.is_empty() {
            return Ok(None);
        }
        let rows = rows_of(shape, &Chunk { after: after.cloned(), until: None })?;
        let found = self.connection.select::<mysql::Row>(&format!(
            "SELECT {key} {rows} ORDER BY {key} LIMIT 1 OFFSET {row_count}"
        ))?;
        let digits = |value| {
            if let mysql::Value::Bytes(bytes) = value { hex::encode(bytes) } else { String::new() }
        };
        Ok(found.into_iter().next().map(|row| row.unwrap().into_iter().map(digits).collect()))
    }

    fn read(&mut self, shape: &Shape, chunk: &Chunk, sink: &mut RowSink) -> Result<()> {
        let fields = Vec::from_iter(shape.columns.iter().map(|own| Field::of(own, &self.charsets)));
        let selected = shape.columns.iter().map(|column| match column.codec {
            Codec::Enum(_) | Codec::Set(_) => {
                format!("CONVERT({} USING utf8mb4)", identifier(&column.name))
            }
            _ => identifier(&column.name),
        });
        let select =
            format!("SELECT {} {}", Vec::from_iter(selected).join(", "), rows_of(shape, chunk)?);
        let mut hand_on = |received: &mut Vec<mysql::Value>| {
            self.cancellation.check()?;
            let mut values = Vec::with_capacity(received.len());
            for (own, field) in received.iter().zip(fields.iter().cycle()) {
                values.push(value(field, own).map_err(|error| field.placed(error))?);
            }
            sink(values).map(|()| received.clear())
        };
        let mut received = Vec::new();
        let mut size_bytes = 0;
        // Only a prepared statement sends a FLOAT unrounded.
        for row in self.connection.inner.exec_iter(select, ()).map_err(failed)? {
            for own in row.map_err(failed)?.unwrap() {
                size_bytes += 2 * size_of::<Value>()
                    + if let mysql::Value::Bytes(bytes) = &own { bytes.len() } else { 0 };
                received.push(own);
            }
            if size_bytes >= BATCH_SIZE_BYTES {
                size_bytes = 0;
                hand_on(&mut received)?;
            }
        }
        hand_on(&mut received)
    }
}

fn key_columns(shape: &Shape) -> impl Iterator<Item = &Column> {
    shape.key.iter().filter_map(|name| Some(&shape.columns[shape.position(name)?]))
}

/// `None` for a type that the server does not compare in the order in which it sorts it.
fn key_literal(codec: &Codec, hex_digits: &str) -> Option<String> {
    let bytes = hex::decode(hex_digits).ok()?;
    match codec {
        Codec::Text(charset) => {
            Charset::is_supported(charset).then(|| format!("_{charset} x'{hex_digits}'"))
        }
        Codec::Bytes(_) => Some(format!("x'{hex_digits}'")),
        Codec::Integer { .. } | Codec::Decimal { .. } | Codec::Boolean | Codec::Year => {
            String::from_utf8(bytes)
                .ok()
                .filter(|own| own.chars().all(|own| "-.0123456789".contains(own)))
        }
        Codec::Date | Codec::Timestamp(_) | Codec::Instant(_) | Codec::Uuid => {
            utf8(&bytes).ok().map(literal)
        }
        _ => None,
    }
}

/// MySQL uses no index to compare rows, so `(a, b) > (1, 2)` becomes `a > 1 OR a = 1 AND b > 2`.
fn rows_of(shape: &Shape, chunk: &Chunk) -> Result<String> {
    let mut sql = format!("FROM {} WHERE true", qualified(&shape.name));
    for (operators, boundary) in [([">", ">"], &chunk.after), (["<", "<="], &chunk.until)] {
        let Some(boundary) = boundary else { continue };
        let mut equal = String::new();
        let mut alternatives = Vec::new();
        for (index, (Column { name, codec, .. }, digits)) in
            key_columns(shape).zip(boundary).enumerate()
        {
            let value = key_literal(codec, digits)
                .ok_or_else(|| Error::corrupt("a copy's position is damaged"))?;
            let operator = operators[usize::from(index + 1 == boundary.len())];
            alternatives.push(format!("{equal}{} {operator} {value}", identifier(name)));
            equal += &format!("{} = {value} AND ", identifier(name));
        }
        sql += &format!(" AND ({})", alternatives.join(" OR "));
    }
    Ok(sql)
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
