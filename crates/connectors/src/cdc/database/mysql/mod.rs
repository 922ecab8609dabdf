//! MySQL and MariaDB, through their binary log. A job makes nothing on the server.

mod catalog;
mod charsets;
mod copy;
mod courtesy;
mod exact;
mod json;
mod landmarks;
mod log;
mod ranges;
mod rows;
mod server;
mod statement;
mod types;
mod values;

use std::sync::Arc;
use std::time::Duration;

use alluvium::Context;
use alluvium_core::{Cancellation, Error, Result};
use alluvium_io::{Ids, SpillSpace};
use mysql::{BinlogRequest, BinlogStream};
use mysql_common::packets::{GnoInterval, Sid, Tag};
use parking_lot::Mutex;

use super::gtid_set::GtidSet;
use super::history::LogFile;
use super::{
    Access, Attachment, ChunkReader, Database, DatabaseAddress, History, LetterCase, LogReader,
    Point, Position, Reader, Shape, ShapeChange, Snapshot, SourceTable, TableFilter,
    connection_lost, gap,
};
use crate::cdc::SourceName;
use crate::cdc::event::Statement;
use alluvium_database::mysql::{Connection, identifier, literal};
use charsets::Charsets;
use server::Positions;

/// How long the server may be silent while an answer, or a heartbeat of its log, is due.
const PATIENCE: Duration = Duration::from_secs(60);
const HEARTBEAT_NANOS: u64 = 200_000_000;

pub(super) struct Mysql {
    access: Access,
    context: Context,
    connector: Connector,
    charsets: Charsets,
    /// The connection for the catalog, while it works.
    control: Mutex<Option<Connection>>,
    positions: Mutex<Positions>,
    /// That of the last landmark. It takes a connection to learn a file's age.
    last_file: Mutex<Option<Arc<LogFile>>>,
}

#[derive(Clone)]
struct Connector {
    address: DatabaseAddress,
    cancellation: Cancellation,
    ids: Ids,
    /// The server that has been verified.
    server: Arc<Mutex<Option<String>>>,
}

impl Connector {
    fn connect(&self, patience: Option<Duration>) -> Result<Connection> {
        let mut connection = Connection::open(&self.address, patience)?;
        let name = server::identity(&mut connection)?;
        if self.server.lock().as_ref().is_some_and(|known| *known != name) {
            return Err(connection_lost("another server has taken over"));
        }
        Ok(connection)
    }
}

impl Mysql {
    pub(super) fn new(access: Access, context: &Context, cancellation: &Cancellation) -> Self {
        let address = access.address.clone();
        let connector = Connector {
            address,
            cancellation: cancellation.clone(),
            ids: context.ids().clone(),
            server: Arc::default(),
        };
        Self {
            access,
            context: context.clone(),
            charsets: Charsets::new(connector.clone()),
            connector,
            control: Mutex::default(),
            positions: Positions::Files.into(),
            last_file: Mutex::default(),
        }
    }

    fn ask<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut control = self.control.lock();
        let mut connection =
            control.take().map_or_else(|| self.connector.connect(Some(PATIENCE)), Ok)?;
        let answer = work(&mut connection)?;
        *control = Some(connection);
        Ok(answer)
    }

    fn positions(&self) -> Positions {
        *self.positions.lock()
    }

    fn events(
        &self,
        mut connection: Connection,
        from: &Point,
        reader: Reader,
    ) -> Result<BinlogStream> {
        connection.run(&format!(
            "SET @master_heartbeat_period = {HEARTBEAT_NANOS}, @source_heartbeat_period = {HEARTBEAT_NANOS}, \
             @mariadb_slave_capability = 4"
        ))?;
        // The server drops a reader when another comes with its id.
        let random_id = self.context.ids().new_uuid().as_u128() as u32 >> 1 | 1 << 30;
        let request = BinlogRequest::new(
            self.access.server_id.filter(|_| reader == Reader::Job).unwrap_or(random_id),
        );
        let request = match from {
            Point::File { name, offset } => {
                request.with_filename(name.as_bytes()).with_pos(*offset)
            }
            Point::Gtids(set) => request.with_use_gtid(true).with_sids(sids(set)?),
            point => {
                connection.run(&format!("SET @slave_connect_state = '{point}'"))?;
                request
            }
        };
        connection.inner.get_binlog_stream(request).map_err(log::failed)
    }
}

impl Database for Mysql {
    fn check_server(&self, _: &Attachment) -> Result<Vec<String>> {
        self.ask(|own| {
            let mut problems = server::check(own)?;
            // The catalog hides what the user has no right to.
            if let Some(database) = &self.access.address.database
                && own.texts(&format!("SELECT 1 FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = {}", literal(database)))?.is_empty()
            {
                problems.push(format!(
                    "the user sees no database of this name; if there is one, run: GRANT SELECT ON {}.* TO {};",
                    identifier(database),
                    server::account(own)?
                ));
            }
            Ok(problems)
        })
    }

    fn tables(&self, is_wanted: &dyn Fn(&SourceName) -> bool) -> Result<Vec<SourceTable>> {
        self.ask(|own| catalog::tables(own, &self.access, is_wanted))
    }

    fn logs_statements(&self) -> bool {
        true
    }

    fn placing_columns(&self, shape: &Shape) -> Result<Option<Vec<String>>> {
        self.ask(|own| ranges::placing_columns(own, shape))
    }

    fn await_statement(&self, table: &Shape) -> Result<()> {
        // The statement holds the table's lock until the catalog shows it. The table may be gone.
        self.ask(|own| {
            match own.run(&format!("SELECT 1 FROM {} LIMIT 0", qualified(&table.name))) {
                Err(error) if error.is_transient() => Err(error),
                _ => Ok(()),
            }
        })
    }

    fn compare(
        &self,
        old: &Shape,
        new: &Shape,
        statement: Option<&Statement>,
    ) -> Result<ShapeChange> {
        Ok(types::compare(old, new, statement.unwrap_or(&Statement::default())))
    }

    fn attach(&self, attachment: &mut Attachment) -> Result<()> {
        let point = self.ask(|own| {
            attachment.server = server::identity(own)?;
            *self.positions.lock() = Positions::best(own)?;
            self.positions().visible(own)
        })?;
        let landmark = Some(self.landmark(self.last_transaction(&point)?)?);
        attachment.start = Some(Position { landmark, ..point.into() });
        Ok(())
    }

    fn verify(
        &self,
        attachment: &mut Attachment,
        start: &Position,
        history: &History,
    ) -> Result<()> {
        let mut connection = Connection::open(&self.access.address, Some(PATIENCE))?;
        let name = server::identity(&mut connection)?;
        let is_same_server = name == attachment.server;
        let positions = Positions::of(&start.point)?;
        positions.verify(
            &mut connection,
            is_same_server,
            [start.start_of_reading(), &history.end],
        )?;
        *self.positions.lock() = positions;
        *self.connector.server.lock() = Some(name.clone());
        *self.control.lock() = Some(connection);
        *self.last_file.lock() = None;
        // MySQL's GTIDs name their server, and MariaDB's do not.
        if positions == Positions::Domains
            && !is_same_server
            && !self.has_transaction_of(&history.marked)?
        {
            return Err(gap("this server's log does not show that it is a replica of the job's"));
        }
        if !self.has_file_of(&history.marked)? {
            return Err(gap("the server's log has been reset, or restored from a backup"));
        }
        // The server checks the position once more, and answers with an error or with its file's head.
        let mut log = self.read_log(start, Reader::Other, Arc::new(|_| false))?;
        log.read().and_then(|_| log.read())?;
        attachment.server = name;
        Ok(())
    }

    fn with_landmark(&self, position: Position) -> Result<Position> {
        Ok(Position { landmark: Some(self.landmark(None)?), ..position })
    }

    fn has_landmark(&self, position: &Position) -> Result<bool> {
        self.has_file_of(position)
    }

    fn end_of_log(&self) -> Result<Point> {
        self.ask(|own| self.positions().end(own))
    }

    fn start_of_log(&self) -> Result<Position> {
        self.ask(|own| self.positions().oldest(own)).map(Position::from)
    }

    fn retained_bytes(&self, position: &Position) -> Result<Option<u64>> {
        let files = self.ask(server::files)?;
        let Point::File { name, offset } = position.start_of_reading() else { return Ok(None) };
        let unread =
            files.iter().skip_while(|(own, _)| own != name).map(|(_, size_bytes)| size_bytes);
        Ok(Some(unread.sum::<u64>().saturating_sub(*offset)))
    }

    fn read_log(
        &self,
        from: &Position,
        reader: Reader,
        filter: TableFilter,
    ) -> Result<Box<dyn LogReader>> {
        let mut connection = self.connector.connect(Some(PATIENCE))?;
        let letter_case = server::letter_case(&mut connection)?;
        let server = server::identity(&mut connection)?;
        connection.run("SET @slave_gtid_strict_mode = 1")?;
        let events = self.events(connection, from.start_of_reading(), reader)?;
        let space = SpillSpace::new(&self.context);
        Ok(Box::new(log::Stream::new(
            (server, events),
            from,
            filter,
            letter_case,
            self.charsets.clone(),
            space,
        )))
    }

    fn snapshot(&self, exact_for: &[&Shape]) -> Result<Arc<dyn Snapshot>> {
        Ok(Arc::new(copy::Start::new(self, exact_for)?))
    }

    fn reader(&self) -> Result<Box<dyn ChunkReader>> {
        Ok(Box::new(copy::Reader::open(&self.connector, &self.charsets)?))
    }
}

fn sids(set: &GtidSet) -> Result<Vec<Sid<'static>>> {
    let mut sids = Vec::new();
    for (origin, ranges) in &set.0 {
        let (uuid, tag) = origin.split_once(':').unwrap_or((origin, ""));
        let uuid = uuid::Uuid::parse_str(uuid)
            .map_err(|own| Error::invalid_argument(own).context("a GTID"))?;
        let intervals = ranges.iter().map(|own| GnoInterval::new(own.start, own.end));
        let sid = Sid::new(uuid.into_bytes()).with_intervals(intervals.collect());
        sids.push(match tag {
            "" => sid,
            _ => sid.with_tag(Tag::new(tag.to_owned()).map_err(Error::invalid_argument)?),
        });
    }
    Ok(sids)
}

fn qualified(name: &SourceName) -> String {
    let [database, _, table] = name.parts().map(Option::unwrap_or_default);
    table_id(database, table)
}

fn table_id(database: &str, table: &str) -> String {
    format!("{}.{}", identifier(database), identifier(table))
}

/// Decodes any bytes as rows, as JSON, as a statement and as a compressed event.
pub(super) fn check_record(record: &[u8], shape: &Shape) {
    rows::check_record(record, shape);
    _ = json::text(record);
    _ = statement::notice(&String::from_utf8_lossy(record), "", LetterCase::Ignored);
    _ = log::inflated(alluvium_database::cursor::Cursor(record), true);
}
