//! Reads the messages of `pgoutput` in version 1, which sends each transaction whole after its commit.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::Result;
use alluvium_io::SpillSpace;
use postgres_protocol::message::frontend;

use super::{identifier, literal, values};
use crate::cdc::database::history::Landmark;
use crate::cdc::database::{
    Affected, Codec, Content, Layout, LogReader, Notice, OldRow, Operation, Point, Position,
    RowDecoder, Shape, Transaction, connection_lost, gap,
};
use crate::cdc::value::Value;
use alluvium_database::cursor::{Cursor, malformed};
use alluvium_database::postgres::{Connection, error_field, server_error};

/// PostgreSQL counts time from 2000.
const EPOCH_MILLIS: i64 = 946_684_800_000;
/// A server that decodes a large transaction of other tables answers only now and then.
const MAX_SILENCE: Duration = Duration::from_secs(120);

pub(super) struct Stream {
    connection: Connection,
    assembler: Assembler,
    confirmed: u64,
    /// How long the reader has waited in vain since the last message.
    silence: Duration,
}

/// Makes transactions of messages.
pub(super) struct Assembler {
    space: SpillSpace,
    relations: HashMap<u32, Arc<dyn Layout>>,
    /// The relation that the message before has described.
    described: Option<u32>,
    open: Option<Content>,
    end: u64,
    landmark: Landmark,
}

#[derive(Debug)]
struct Relation {
    id: String,
    /// Each one's name, type and type modifier.
    columns: Vec<(String, String, i64)>,
    /// `None` if the whole row identifies it.
    key: Option<Vec<String>>,
}

struct TupleDecoder {
    codecs: Vec<Codec>,
    has_whole_old_rows: bool,
}

impl Stream {
    pub(super) fn start(
        mut connection: Connection,
        slot: &str,
        publication: &str,
        assembler: Assembler,
    ) -> Result<Self> {
        connection.query(&format!(
            "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names {})",
            identifier(slot),
            Point::Lsn(assembler.end),
            literal(&identifier(publication))
        ))?;
        Ok(Self { connection, assembler, confirmed: 0, silence: Duration::ZERO })
    }

    /// Returns once the server has taken the last status.
    pub(super) fn close(mut self) -> Result<()> {
        self.connection.send(|out| {
            frontend::copy_done(out);
            Ok(())
        })?;
        self.connection.patience = Duration::from_secs(5);
        self.connection.finish(&mut |_| Ok(()))
    }
}

impl LogReader for Stream {
    fn read(&mut self) -> Result<Option<Transaction>> {
        let start = (!self.silence.is_zero()).then(Instant::now);
        let Some((tag, body)) = self.connection.poll()? else {
            self.silence += start.map_or(Duration::from_millis(1), |start| start.elapsed());
            return if self.silence < MAX_SILENCE {
                Ok(None)
            } else {
                Err(connection_lost("the server does not answer"))
            };
        };
        self.silence = Duration::ZERO;
        match tag {
            b'd' => self.assembler.add(body),
            // The server cannot pass a character that has no form in UTF-8.
            b'E' if matches!(&*error_field(body, b'C'), "22021" | "22P05") => {
                Err(gap(server_error(body)))
            }
            b'E' => Err(server_error(body)),
            b'c' | b'C' => Err(connection_lost("the server is shutting down")),
            _ => Ok(None),
        }
    }

    fn send_status(&mut self, confirmed: Option<&Point>) -> Result<()> {
        // The server waits at its shutdown until all that it has sent is reported as flushed, or as
        // received if nothing is reported as flushed. So each position is reported only once.
        let flushed = match confirmed {
            Some(&Point::Lsn(lsn)) if lsn > self.confirmed => lsn,
            _ => 0,
        };
        self.confirmed = self.confirmed.max(flushed);
        let numbers = [self.assembler.end, flushed, flushed, 0].map(u64::to_be_bytes);
        // The last byte asks for a reply, which has the server's position.
        let status = [b"r", numbers.as_flattened(), &[1]].concat();
        self.connection.send(|out| {
            frontend::CopyData::new(&status[..])?.write(out);
            Ok(())
        })
    }
}

impl Assembler {
    /// The landmark is that of the start.
    pub(super) fn new(start: u64, landmark: Option<Landmark>, space: SpillSpace) -> Self {
        Self {
            space,
            relations: HashMap::new(),
            described: None,
            open: None,
            end: start,
            landmark: landmark.unwrap_or(Landmark::Commit { since: start, time_millis: None }),
        }
    }

    pub(super) fn add(&mut self, message: &[u8]) -> Result<Option<Transaction>> {
        let mut body = Cursor(message);
        if body.byte()? == b'k' {
            // The server has sent every transaction that commits before its position.
            let end = body.big_endian(8)?;
            return Ok((self.open.is_none() && end > self.end).then(|| self.finish(end, None)));
        }
        body.take(24)?;
        let described = self.described.take();
        match (body.byte()?, &mut self.open) {
            (b'B', None) => self.open = Some(Content::default()),
            (b'C', Some(_)) => {
                body.take(9)?;
                let end = body.big_endian(8)?;
                let time_millis = body.big_endian(8)? as i64 / 1_000 + EPOCH_MILLIS;
                return Ok(Some(self.finish(end, Some(time_millis))));
            }
            (b'R', _) => {
                let oid = body.big_endian(4)? as u32;
                self.relations.insert(oid, Arc::new(Relation::read(oid, body)?));
                self.described = Some(oid);
            }
            (kind @ (b'I' | b'U' | b'D'), Some(content)) => {
                let oid = body.big_endian(4)? as u32;
                // A partition is described before its first row, which comes under its root's name.
                if let Some(partition) = described.filter(|own| *own != oid) {
                    let root = Affected::Ids(vec![oid.to_string()]);
                    content.notices.push(Notice::Partition(root, partition));
                }
                let relation = self.relations.get(&oid);
                let relation = relation.ok_or_else(|| malformed("a row comes before its table"))?;
                content.push(relation, &[&[kind], body.0], &self.space)?;
            }
            (b'T', Some(content)) => {
                let count = body.big_endian(4)?;
                body.take(1)?;
                let ids = (0..count).map(|_| Ok(body.big_endian(4)?.to_string()));
                content.notices.push(Notice::Truncated(Affected::Ids(ids.collect::<Result<_>>()?)));
            }
            // A type's name, and a transaction's origin.
            (b'Y' | b'O', _) => {}
            _ => return Err(malformed("a message of the log is unknown or out of place")),
        }
        Ok(None)
    }

    fn finish(&mut self, end: u64, time_millis: Option<i64>) -> Transaction {
        self.end = self.end.max(end);
        if time_millis.is_some() {
            self.landmark = Landmark::Commit { since: end, time_millis };
        }
        Transaction {
            mark: Point::Lsn(end),
            end: Position { landmark: Some(self.landmark.clone()), ..Point::Lsn(self.end).into() },
            time_millis,
            content: self.open.take().unwrap_or_default(),
        }
    }
}

impl Relation {
    fn read(oid: u32, mut body: Cursor) -> Result<Self> {
        body.terminated()?;
        body.terminated()?;
        let is_full = body.byte()? == b'f';
        let mut key = Vec::new();
        let mut columns = Vec::new();
        for _ in 0..body.big_endian(2)? {
            let is_key = body.byte()? & 1 == 1;
            let name = body.terminated()?.to_owned();
            key.extend(is_key.then(|| name.clone()));
            let type_name = body.big_endian(4)?.to_string();
            columns.push((name, type_name, i64::from(body.big_endian(4)? as i32)));
        }
        Ok(Self { id: oid.to_string(), columns, key: (!is_full).then_some(key) })
    }
}

impl Layout for Relation {
    fn table_id(&self) -> &str {
        &self.id
    }

    fn decoder(&self, shape: &Shape) -> Option<Box<dyn RowDecoder>> {
        let sent = self.columns.iter().map(|(name, type_name, size)| (name, type_name, *size));
        let known =
            shape.columns.iter().map(|own| (&own.name, &own.facts.type_name, own.facts.size));
        let has_key = |key: &Vec<String>| {
            key.len() == shape.key.len() && key.iter().all(|own| shape.key.contains(own))
        };
        (sent.eq(known) && self.key.as_ref().is_none_or(has_key)).then(|| decoder(shape))
    }
}

pub(super) fn decoder(shape: &Shape) -> Box<dyn RowDecoder> {
    let codecs = shape.columns.iter().map(|column| column.codec.clone()).collect();
    Box::new(TupleDecoder { codecs, has_whole_old_rows: shape.has_whole_old_rows })
}

impl RowDecoder for TupleDecoder {
    fn decode<'a>(
        &self,
        record: &'a [u8],
        values: &mut Vec<Value<'a>>,
        operations: &mut Vec<Operation>,
    ) -> Result<()> {
        let mut record = Cursor(record);
        let kind = record.byte()?;
        let old = match record.byte()? {
            b'N' => None,
            b'O' if self.has_whole_old_rows => Some(OldRow::Whole),
            _ => Some(OldRow::Key),
        };
        self.tuple(&mut record, values)?;
        if kind == b'U' && old.is_some() {
            record.take(1)?;
            self.tuple(&mut record, values)?;
        }
        operations.push(match (kind, old) {
            (b'I', None) => Operation::Insert,
            (b'U', _) => Operation::Update(old),
            (b'D', Some(old)) => Operation::Delete(old),
            _ => return Err(malformed("a change lacks a row")),
        });
        Ok(())
    }
}

impl TupleDecoder {
    #[inline]
    fn tuple<'a>(&self, record: &mut Cursor<'a>, values: &mut Vec<Value<'a>>) -> Result<()> {
        if record.big_endian(2)? != self.codecs.len() as u64 {
            return Err(malformed("a row has other columns than its table"));
        }
        for codec in &self.codecs {
            values.push(match record.byte()? {
                b'n' => Value::Null,
                b'u' => Value::Unchanged,
                b't' => {
                    let length = record.big_endian(4)? as usize;
                    values::decode(codec, record.take(length)?)?
                }
                _ => return Err(malformed("a value is not text")),
            });
        }
        Ok(())
    }
}
