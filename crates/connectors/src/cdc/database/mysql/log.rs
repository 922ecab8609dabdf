//! Makes transactions of the events of MySQL's and MariaDB's binary log.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::Arc;

use alluvium_core::{Cancellation, Error, Result};
use alluvium_io::SpillSpace;
use mysql::BinlogStream;
use mysql_common::binlog::EventStreamReader;
use mysql_common::binlog::consts::{BinlogChecksumAlg, BinlogVersion};
use mysql_common::binlog::events::{Event, EventData, TableMapEvent, TransactionPayloadEvent};

use super::charsets::Charsets;
use super::rows::TableMap;
use super::statement;
use crate::cdc::database::gtid_set::GtidSet;
use crate::cdc::database::history::{DatedGtid, Landmark, LogFile};
use crate::cdc::database::{
    Affected, Content, Layout, LetterCase, LogReader, Notice, Point, Position, TableFilter,
    Transaction, connection_lost, gap,
};
use alluvium_database::cursor::{Cursor, malformed, utf8};

/// The server numbers its tables anew each time that it opens them.
const MAX_MAP_COUNT: usize = 10_000;
/// A server's own limit for an event.
const MAX_EVENT_SIZE_BYTES: u64 = 1 << 30;

/// The CRC-32 of any bytes that end with their own.
const CRC_RESIDUE: u32 = 0x2144_DF1C;

mod code {
    pub(super) const QUERY: u8 = 2;
    pub(super) const ROTATE: u8 = 4;
    pub(super) const FORMAT_DESCRIPTION: u8 = 15;
    pub(super) const XID: u8 = 16;
    pub(super) const LOAD_DATA: u8 = 18;
    pub(super) const TABLE_MAP: u8 = 19;
    pub(super) const INCIDENT: u8 = 26;
    pub(super) const HEARTBEATS: [u8; 2] = [27, 41];
    pub(super) const GTIDS: [u8; 3] = [33, 34, 42];
    pub(super) const XA_PREPARE: u8 = 38;
    pub(super) const PARTIAL_UPDATE: u8 = 39;
    pub(super) const PAYLOAD: u8 = 40;
    pub(super) const MARIADB_GTID: u8 = 162;
    pub(super) const COMPRESSED_QUERY: u8 = 165;
    /// An insert, an update and a delete each: in versions 1 and 2, and both again compressed.
    pub(super) const ROWS: [[u8; 3]; 4] =
        [[23, 24, 25], [30, 31, 32], [166, 167, 168], [169, 170, 171]];
    /// They annotate the log, or belong to a statement that follows them.
    pub(super) const IGNORED: [u8; 16] =
        [3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 160, 161, 163, 164];
}

pub(super) struct Stream {
    events: BinlogStream,
    space: SpillSpace,
    filter: TableFilter,
    letter_case: LetterCase,
    charsets: Charsets,
    /// The transactions that are not to be returned, though they may be read.
    known: Point,
    /// Those that have been read.
    read: Point,
    /// The file that the next format description starts.
    next_file: Option<String>,
    /// The one that is being read, once its format description has come.
    file: Option<Arc<LogFile>>,
    server: String,
    /// By the server's number.
    maps: HashMap<u64, KnownMap>,
    open: Option<Open>,
    /// XA transactions by their identifiers, each with the point before it.
    prepared: Vec<(String, Point, Content)>,
}

/// A table map's bytes, and its layout if the table is wanted.
type KnownMap = (Vec<u8>, Option<Arc<dyn Layout>>);

#[derive(Default)]
struct Open {
    gtid: Option<Point>,
    /// MariaDB's, whose time is 0 until the next event.
    dated_gtid: Option<DatedGtid>,
    /// Without a BEGIN, it ends with its first statement.
    has_begun: bool,
    xid: Option<String>,
    content: Content,
}

/// What an event does to the open transaction.
enum Step {
    Continue,
    Commit,
    Prepare,
}

impl Stream {
    pub(super) fn new(
        (server, events): (String, BinlogStream),
        from: &Position,
        filter: TableFilter,
        letter_case: LetterCase,
        charsets: Charsets,
        space: SpillSpace,
    ) -> Self {
        Self {
            events,
            space,
            filter,
            letter_case,
            charsets,
            known: from.point.clone(),
            read: from.start_of_reading().clone(),
            next_file: None,
            file: None,
            server,
            maps: HashMap::new(),
            open: None,
            prepared: Vec::new(),
        }
    }

    fn step(&mut self, event: &Event) -> Result<Step> {
        let kind = event.header().event_type_raw();
        let mut body = Cursor(event.data());
        let gtid = self.open.as_mut().and_then(|own| own.dated_gtid.as_mut());
        if let Some(gtid) = gtid.filter(|own| own.seconds == 0) {
            gtid.seconds = event.header().timestamp();
        }
        match kind {
            code::ROTATE => self.next_file = Some(self.rotated_name(event)?),
            code::FORMAT_DESCRIPTION => self.start_file(event.header().timestamp())?,
            code::MARIADB_GTID => self.begin_in_mariadb(event.header().server_id(), body)?,
            _ if code::GTIDS.contains(&kind) => self.begin(event)?,
            code::QUERY | code::COMPRESSED_QUERY => {
                return self.query(body, kind == code::COMPRESSED_QUERY);
            }
            code::XID => return Ok(Step::Commit),
            code::XA_PREPARE => {
                return Ok(if body.byte()? == 0 { Step::Prepare } else { Step::Commit });
            }
            code::TABLE_MAP => self.map(event)?,
            code::PAYLOAD => return self.unpack(event),
            code::PARTIAL_UPDATE => {
                let layout = self.layout(&mut body)?;
                self.note_unlogged(
                    layout.as_ref(),
                    "a session has logged only a part of a JSON value",
                );
            }
            code::LOAD_DATA | code::INCIDENT => {
                let open = self.open.get_or_insert_default();
                open.content
                    .notices
                    .push(Notice::Unlogged(Affected::All, "the log lacks some rows".into()));
                return Ok(if open.has_begun { Step::Continue } else { Step::Commit });
            }
            _ if code::ROWS.as_flattened().contains(&kind) => self.rows(kind, body)?,
            _ if code::IGNORED.contains(&kind) || event.header().flags_raw() & 0x80 != 0 => {}
            _ => return Err(malformed(&format!("an event of the log has the type {kind}"))),
        }
        Ok(Step::Continue)
    }

    fn rotated_name(&self, event: &Event) -> Result<String> {
        let mut body = Cursor(event.data());
        body.take(8)?;
        // The first rotation comes before the format is known, so MariaDB's still has its checksum.
        let has_checksum = self.file.is_none()
            && event.calc_checksum(BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32) == CRC_RESIDUE;
        let length = body.0.len().saturating_sub(if has_checksum { 4 } else { 0 });
        Ok(utf8(body.take(length)?)?.to_owned())
    }

    fn start_file(&mut self, seconds: u32) -> Result<()> {
        // A crash has cut it off, and the server has rolled it back.
        self.open = None;
        let next =
            self.next_file.take().ok_or_else(|| malformed("a file of the log has no name"))?;
        if let Point::File { name, offset } = &mut self.read
            && *name != next
        {
            (*name, *offset) = (next.clone(), 4);
        }
        let file = LogFile { server: self.server.clone(), name: next, created_seconds: seconds };
        self.file = Some(file.into());
        Ok(())
    }

    fn begin(&mut self, event: &Event) -> Result<()> {
        let gtid = match (&self.read, event.read_data()) {
            (Point::File { .. }, _) => None,
            (_, Ok(Some(EventData::GtidEvent(own)))) => {
                let mut origin = uuid::Uuid::from_bytes(own.sid()).to_string();
                origin.extend(own.tag().map(|tag| format!(":{}", tag.as_str())));
                let mut set = GtidSet::default();
                set.insert(&origin, own.gno()..own.gno() + 1);
                Some(Point::Gtids(set))
            }
            _ => return Err(gap("a transaction has no GTID, as gtid_mode has been turned off")),
        };
        self.open = Some(Open { gtid, ..Open::default() });
        Ok(())
    }

    fn begin_in_mariadb(&mut self, server: u32, mut body: Cursor) -> Result<()> {
        let dated = undated_gtid(server, &mut body)?;
        let gtid = Point::Domains(BTreeMap::from([(dated.domain, (dated.number, server))]));
        if self.read.covers(&gtid) {
            return Err(gap(format!(
                "GTID {gtid} is out of order, which gtid_strict_mode would prevent"
            )));
        }
        let gtid = matches!(self.read, Point::Domains(_)).then_some(gtid);
        self.open = Some(Open {
            gtid,
            dated_gtid: Some(dated),
            has_begun: body.byte()? & 1 == 0,
            ..Open::default()
        });
        Ok(())
    }

    fn query(&mut self, mut body: Cursor, is_compressed: bool) -> Result<Step> {
        body.take(8)?;
        let name_length = body.byte()?;
        body.take(2)?;
        let status_length = body.little_endian(2)?;
        body.take(status_length as usize)?;
        let database = String::from_utf8_lossy(body.take(name_length.into())?);
        body.take(1)?;
        let bytes = inflated(body, is_compressed)?;
        let sql = String::from_utf8_lossy(&bytes);
        let open = self.open.get_or_insert_default();
        let mut take_prepared = |xid: &str| {
            let index = self.prepared.iter().position(|(own, ..)| own == xid)?;
            Some(self.prepared.remove(index).2)
        };
        if sql == "BEGIN" || sql.starts_with("XA START") {
            open.has_begun = true;
        } else if sql == "COMMIT" {
            return Ok(Step::Commit);
        } else if sql.starts_with("ROLLBACK") {
            let ids = open.content.layouts.iter().map(|own| own.table_id().to_owned()).collect();
            let cause = "the log has rows that were rolled back";
            open.content.notices.push(Notice::Unlogged(Affected::Ids(ids), cause.into()));
            open.has_begun &= sql != "ROLLBACK";
        } else if let Some(xid) = sql.strip_prefix("XA END ") {
            open.xid = Some(xid.to_owned());
        } else if let Some(xid) = sql.strip_prefix("XA ROLLBACK ") {
            take_prepared(xid);
        } else if let Some(xid) = sql.strip_prefix("XA COMMIT ") {
            open.content = take_prepared(xid).unwrap_or_else(|| {
                let mut content = Content::default();
                let cause = "an XA transaction from before its copy has been committed";
                content.notices.push(Notice::Unlogged(Affected::All, cause.into()));
                content
            });
        } else {
            open.content.notices.extend(statement::notice(&sql, &database, self.letter_case));
        }
        Ok(if open.has_begun { Step::Continue } else { Step::Commit })
    }

    fn map(&mut self, event: &Event) -> Result<()> {
        let number = Cursor(event.data()).little_endian(6)?;
        if self.maps.get(&number).is_none_or(|(bytes, _)| bytes != event.data()) {
            let map: TableMapEvent =
                event.read_event().map_err(|_| malformed("a table map is damaged"))?;
            let name = [Some(map.database_name().into()), None, Some(map.table_name().into())];
            let layout = (self.filter)(&crate::cdc::SourceName(name))
                .then(|| Arc::new(TableMap::new(&map, self.charsets.clone())) as _);
            self.maps.insert(number, (event.data().to_vec(), layout));
        }
        Ok(())
    }

    fn layout(&self, body: &mut Cursor) -> Result<Option<Arc<dyn Layout>>> {
        let known = self.maps.get(&body.little_endian(6)?);
        known
            .map(|(_, layout)| layout.clone())
            .ok_or_else(|| gap("the log is read from the middle of a transaction"))
    }

    fn rows(&mut self, kind: u8, mut body: Cursor) -> Result<()> {
        let Some(layout) = self.layout(&mut body)? else { return Ok(()) };
        let index =
            code::ROWS.as_flattened().iter().position(|&own| own == kind).unwrap_or_default();
        let operation = b"IUD"[index % 3];
        body.take(2)?;
        if index / 3 % 2 == 1 {
            let length = body.little_endian(2)?;
            body.take(length.saturating_sub(2) as usize)?;
        }
        let column_count = match body.byte()? {
            252 => body.little_endian(2)? as usize,
            count => count.into(),
        };
        for _ in 0..1 + usize::from(operation == b'U') {
            let present = body.take(column_count.div_ceil(8))?;
            if (0..column_count).any(|column| present[column / 8] >> (column % 8) & 1 == 0) {
                self.note_unlogged(
                    Some(&layout),
                    "a session has logged rows without binlog_row_image = FULL",
                );
                return Ok(());
            }
        }
        let rows = inflated(body, index >= 6)?;
        self.open.get_or_insert_default().content.push(&layout, &[&[operation], &rows], &self.space)
    }

    fn note_unlogged(&mut self, layout: Option<&Arc<dyn Layout>>, cause: &str) {
        let Some(id) = layout.map(|own| own.table_id()) else { return };
        let notices = &mut self.open.get_or_insert_default().content.notices;
        if !notices
            .iter()
            .any(|own| matches!(own, Notice::Unlogged(Affected::Ids(ids), _) if ids == &[id]))
        {
            notices.push(Notice::Unlogged(Affected::Ids(vec![id.to_owned()]), cause.into()));
        }
    }

    /// One event holds a whole compressed transaction.
    fn unpack(&mut self, event: &Event) -> Result<Step> {
        let damaged = |_| malformed("a compressed transaction is damaged");
        let payload: TransactionPayloadEvent = event.read_event().map_err(damaged)?;
        let mut bytes = payload.decompressed().map_err(damaged)?;
        let mut reader = EventStreamReader::new(BinlogVersion::Version4);
        let mut last = Step::Continue;
        while let Some(inner) = reader.read_decompressed(&mut bytes).map_err(damaged)? {
            last = self.step(&inner)?;
        }
        Ok(last)
    }

    fn advance(&mut self, event: &Event) {
        let header = event.header();
        if let Point::File { offset, .. } = &mut self.read
            && self.next_file.is_none()
            && header.log_pos() != 0
            && ![code::ROTATE, code::FORMAT_DESCRIPTION].contains(&header.event_type_raw())
        {
            // An event tells only 32 bits of its end, and one transaction can make a file longer.
            *offset += u64::from(header.log_pos().wrapping_sub(*offset as u32));
        }
    }
}

impl LogReader for Stream {
    fn read(&mut self) -> Result<Option<Transaction>> {
        let event = self
            .events
            .next()
            .ok_or_else(|| connection_lost("the server has ended its log"))?
            .map_err(failed)?;
        let kind = event.header().event_type_raw();
        if code::HEARTBEATS.contains(&kind) {
            return Ok(None);
        }
        let is_checked = self.file.is_some() && kind != code::FORMAT_DESCRIPTION;
        let checksum = event.checksum().filter(|_| is_checked).map(u32::from_le_bytes);
        if checksum.is_some_and(|own| {
            own != event.calc_checksum(BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32)
        }) {
            return Err(Error::corrupt(format!(
                "an event of the server's log after {} is damaged",
                self.read
            )));
        }
        let step = self.step(&event)?;
        let is_of_files = matches!(self.read, Point::File { .. });
        if matches!(step, Step::Continue) && (self.open.is_some() || !is_of_files) {
            return Ok(None);
        }
        let Open { gtid, dated_gtid, xid, mut content, .. } = self.open.take().unwrap_or_default();
        if matches!(step, Step::Prepare) {
            self.prepared.push((
                xid.unwrap_or_default(),
                self.read.clone(),
                std::mem::take(&mut content),
            ));
        }
        if self.maps.len() > MAX_MAP_COUNT {
            self.maps.clear();
        }
        self.advance(&event);
        let mark = gtid.unwrap_or_else(|| self.read.clone());
        self.read.add(&mark);
        if self.known.covers(&mark) {
            return Ok(None);
        }
        self.known.add(&mark);
        let length = event.header().log_pos().into();
        let end = Position {
            point: self.known.clone(),
            reread_from: self.prepared.first().map(|own| own.1.clone()),
            landmark: self.file.clone().map(|file| Landmark::File {
                file,
                length,
                transaction: dated_gtid,
            }),
        };
        let time_millis =
            matches!(step, Step::Commit).then(|| i64::from(event.header().timestamp()) * 1_000);
        Ok(Some(Transaction { mark, end, time_millis, content }))
    }

    fn send_status(&mut self, _: Option<&Point>) -> Result<()> {
        Ok(())
    }
}

/// Any refusal to send the log is for good, but for one that another reader's id has caused.
pub(super) fn failed(error: mysql::Error) -> Error {
    match error {
        mysql::Error::MySqlError(own)
            if own.code == 1236 && !own.message.contains("same server_") =>
        {
            gap(format!("the server cannot send its log from the job's position ({})", own.message))
        }
        other => alluvium_database::mysql::failed(other),
    }
}

/// When the server began the file that the events start in.
pub(super) fn created_seconds(events: BinlogStream) -> Result<u32> {
    for event in events {
        let header = event.map_err(failed)?.header();
        if header.event_type_raw() == code::FORMAT_DESCRIPTION {
            return Ok(header.timestamp());
        }
    }
    Err(connection_lost("the server has ended its log"))
}

/// The first of MariaDB's transactions in a domain from this number on. `None` if the log ends before one.
pub(super) fn find_transaction(
    events: BinlogStream,
    cancellation: &Cancellation,
    domain: u32,
    number: u64,
) -> Result<Option<DatedGtid>> {
    let mut found = None;
    for event in events {
        cancellation.check()?;
        let event = event.map_err(failed)?;
        let header = event.header();
        if let Some(gtid) = found {
            return Ok(Some(DatedGtid { seconds: header.timestamp(), ..gtid }));
        }
        if code::HEARTBEATS.contains(&header.event_type_raw()) {
            return Ok(None);
        }
        if header.event_type_raw() == code::MARIADB_GTID {
            let gtid = undated_gtid(header.server_id(), &mut Cursor(event.data()))?;
            found = (gtid.domain == domain && gtid.number >= number).then_some(gtid);
        }
    }
    Err(connection_lost("the server has ended its log"))
}

fn undated_gtid(server: u32, body: &mut Cursor) -> Result<DatedGtid> {
    let number = body.little_endian(8)?;
    Ok(DatedGtid { domain: body.little_endian(4)? as u32, server, number, seconds: 0 })
}

/// MariaDB's compressed form: a byte that says how long the size is, that size, and zlib's stream.
pub(super) fn inflated(mut body: Cursor<'_>, is_compressed: bool) -> Result<Cow<'_, [u8]>> {
    if !is_compressed {
        return Ok(Cow::Borrowed(body.0));
    }
    let count = body.byte()? & 7;
    let size_bytes = body.big_endian(count.into())?.min(MAX_EVENT_SIZE_BYTES);
    let mut bytes = Vec::new();
    match flate2::read::ZlibDecoder::new(body.0).take(size_bytes).read_to_end(&mut bytes) {
        Ok(length) if length as u64 == size_bytes => Ok(Cow::Owned(bytes)),
        _ => Err(malformed("a compressed event is damaged")),
    }
}
