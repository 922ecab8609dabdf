//! PostgreSQL, through a publication and a logical replication slot.

mod catalog;
mod changes;
mod check;
mod copy;
mod log;
mod slot;
mod values;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium::Context;
use alluvium_core::{Cancellation, Error, Result};
use alluvium_io::SpillSpace;
use parking_lot::Mutex;

use super::history::Landmark;
use super::{
    Access, Attachment, ChunkReader, Database, History, Log, LogReader, Point, Position, Reader,
    Shape, ShapeChange, Snapshot, SourceTable, TableFilter, connection_lost, gap,
    is_connection_lost,
};
use crate::cdc::SourceName;
use crate::cdc::event::Statement;
use alluvium_database::cursor::malformed;
use alluvium_database::postgres::{Connection, identifier, literal};
use check::Publication;
use log::{Assembler, Stream};
use slot::{Identity, Slot, check_replayed};

/// The server takes a moment to notice that a slot's reader has gone.
const SLOT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Postgres {
    access: Access,
    context: Context,
    cancellation: Cancellation,
    /// The connection for the catalog, while it works.
    control: Mutex<Option<Connection>>,
    /// The server that has been verified.
    server: Mutex<Option<String>>,
    /// Where the job began to read. An older slot cannot decode the changes from before the publication.
    first: Mutex<Point>,
    /// Why the server has refused to publish tables, by their OIDs and names.
    refusals: Mutex<HashMap<(String, String), String>>,
}

impl Postgres {
    pub(super) fn new(access: Access, context: &Context, cancellation: &Cancellation) -> Self {
        Self {
            access,
            context: context.clone(),
            cancellation: cancellation.clone(),
            control: Mutex::default(),
            server: Mutex::default(),
            first: Point::Lsn(0).into(),
            refusals: Mutex::default(),
        }
    }

    /// A client for what is left to do once the run's work is cancelled.
    fn after_run(&self) -> Self {
        let own = Self::new(self.access.clone(), &self.context, &Cancellation::default());
        own.server.lock().clone_from(&self.server.lock());
        own
    }

    fn connect(&self, is_for_replication: bool) -> Result<Connection> {
        let address = &self.access.address;
        Connection::open(address, is_for_replication, &self.cancellation)
            .map_err(|own| own.context(address))
    }

    fn ask<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        let mut control = self.control.lock();
        let mut connection = control.take().map_or_else(|| self.connect(false), Ok)?;
        let answer = work(&mut connection)?;
        *control = Some(connection);
        Ok(answer)
    }

    fn replication(&self) -> Result<Connection> {
        let mut connection = self.connect(true)?;
        let name = Identity::read(&mut connection)?.name();
        if self.server.lock().as_ref().is_some_and(|known| *known != name) {
            return Err(connection_lost("another server has taken over"));
        }
        Ok(connection)
    }

    fn temporary_slot_name(&self) -> String {
        format!("alluvium_{}", self.context.ids().new_uuid().simple())
    }

    fn publication(&self, connection: &mut Connection) -> Result<Publication> {
        Publication::read(connection, &self.access.publication)
    }

    fn free_slot(&self, connection: &mut Connection) -> Result<Option<Slot>> {
        let deadline = Instant::now() + SLOT_PATIENCE;
        loop {
            match Slot::read(connection, &self.access.slot)? {
                Some(slot) if slot.is_active && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                slot => return Ok(slot),
            }
        }
    }

    /// A replication connection, and the name of the slot that it may read.
    fn open_slot(&self, reader: Reader) -> Result<(Connection, String)> {
        let mut connection = self.replication()?;
        let mut slot = self.access.slot.clone();
        match reader {
            Reader::Job => _ = self.free_slot(&mut connection)?,
            Reader::Other => {
                let original = literal(&std::mem::replace(&mut slot, self.temporary_slot_name()));
                connection.query(&format!(
                    "SELECT pg_copy_logical_replication_slot({original}, '{slot}', true)"
                ))?;
            }
        }
        Ok((connection, slot))
    }

    fn stream(&self, opened: (Connection, String), from: &Position) -> Result<Stream> {
        let (mut connection, slot) = opened;
        let Point::Lsn(start) = from.point else {
            return Err(Error::invalid_argument("the job's position is not one of PostgreSQL"));
        };
        Slot::check(&mut connection, &slot, &from.point)?;
        let space = SpillSpace::new(&self.context);
        let assembler = Assembler::new(start, from.landmark.clone(), space);
        Stream::start(connection, &slot, &self.access.publication, assembler)
    }

    /// Reads the log from the slot's position up to a point. Returns where the last transaction ends,
    /// and its time. Without a time, there is none since the returned start.
    fn last_commit(&self, until: &Point) -> Result<(Point, Option<i64>)> {
        let (mut connection, slot) = self.open_slot(Reader::Other)?;
        let mut reached = Slot::read_usable(&mut connection, &slot)?.confirmed()?;
        reached.add(&self.first.lock());
        let mut last = (reached.shared_with(until), None);
        if !reached.covers(until) {
            let stream = self.stream((connection, slot), &reached.clone().into())?;
            let log = Log::start(Box::new(stream), || None, &self.context)?;
            while !reached.covers(until) {
                self.cancellation.check()?;
                for transaction in log.take(Duration::from_millis(5))? {
                    if transaction.time_millis.is_some() && until.covers(&transaction.mark) {
                        last = (transaction.mark, transaction.time_millis);
                    }
                    reached = transaction.end.point;
                }
            }
        }
        Ok(last)
    }

    /// The ends of what is inserted and of what is flushed.
    fn ends(&self) -> Result<[u64; 2]> {
        let row = self.ask(|own| {
            own.query(
                "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END,
                   CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END",
            )
        })?;
        match row.concat().as_slice() {
            [Some(inserted), Some(flushed)] => Ok([parse_lsn(inserted)?, parse_lsn(flushed)?]),
            _ => Err(malformed("the log has no end")),
        }
    }
}

impl Database for Postgres {
    fn check_server(&self, attachment: &Attachment) -> Result<Vec<String>> {
        self.ask(|own| check::server(own, &self.access, attachment))
    }

    fn tables(&self, is_wanted: &dyn Fn(&SourceName) -> bool) -> Result<Vec<SourceTable>> {
        let mut tables = self.ask(|own| {
            let publication = self.publication(own)?;
            catalog::tables(own, &publication, &self.access.address.user, is_wanted)
        })?;
        let refusals = self.refusals.lock();
        for table in tables.iter_mut().filter(|own| own.shape.membership.is_none()) {
            let key = (table.shape.id.clone(), qualified(&table.shape.name));
            table.problems.extend(refusals.get(&key).cloned());
        }
        Ok(tables)
    }

    fn logs_statements(&self) -> bool {
        false
    }

    fn compare(&self, old: &Shape, new: &Shape, _: Option<&Statement>) -> Result<ShapeChange> {
        let change = changes::compare(old, new);
        for partition in new.attachments.keys().filter(|own| !old.attachments.contains_key(own)) {
            if matches!(change, ShapeChange::Columns(_))
                && self.ask(|own| changes::brings_rows(own, *partition))?
            {
                return Ok(ShapeChange::Rows("a partition has been attached".into()));
            }
        }
        Ok(change)
    }

    fn plan_attachment(&self, attachment: &mut Attachment) -> Result<()> {
        self.ask(|own| {
            let slot = Slot::read(own, &self.access.slot)?;
            if slot.as_ref().is_some_and(|slot| slot.is_usable != Some(true) || slot.is_active && !attachment.owns_slot) {
                return Err(Error::invalid_argument(format!(
                    "the replication slot {} is in use, or is not one of pgoutput in this database; name \
                     another with ⟨slot⟩",
                    self.access.slot
                )));
            }
            attachment.owns_slot |= slot.is_none();
            attachment.owns_publication |= !self.publication(own)?.exists;
            Ok(())
        })
    }

    fn attach(&self, attachment: &mut Attachment) -> Result<()> {
        let mut connection = self.connect(true)?;
        let publication = self.publication(&mut connection)?;
        if !publication.exists {
            self.ask(|own| {
                own.query(&(publication.creation() + &publication.marking(&self.access.slot)))
            })?;
        }
        if self.free_slot(&mut connection)?.is_none() {
            Slot::create(&mut self.connect(false)?, &self.access, publication.version)?;
        }
        let slot = Slot::read(&mut connection, &self.access.slot)?;
        let mut start = slot.ok_or_else(|| gap("the new replication slot is gone"))?.confirmed()?;
        // An older slot cannot decode the changes from before the publication.
        start.add(&Point::Lsn(self.ends()?[1]));
        attachment.server = Identity::read(&mut connection)?.name();
        attachment.start = Some(start.into());
        Ok(())
    }

    fn verify(
        &self,
        attachment: &mut Attachment,
        start: &Position,
        history: &History,
    ) -> Result<()> {
        let mut connection = self.connect(true)?;
        let identity = Identity::read(&mut connection)?;
        if identity.name() == attachment.server {
            check_replayed(&mut connection, &history.end)?;
        }
        identity.check(&mut connection, &attachment.server, &history.end)?;
        let confirmed = Slot::check(&mut connection, &self.access.slot, &start.point)?;
        if !self.publication(&mut connection)?.exists {
            return Err(gap(format!("the publication {} is gone", self.access.publication)));
        }
        *self.server.lock() = Some(identity.name());
        if let Some(first) = &attachment.start {
            self.first.lock().clone_from(&first.point);
        }
        // A restored server's slot is as far back as its backup.
        let marked = &history.marked;
        if !confirmed.covers(&marked.point) && !self.has_landmark(marked)? {
            return Err(gap(format!(
                "the server has other transactions up to {} than the job has read, as after a restore",
                marked.point
            )));
        }
        attachment.server = identity.name();
        *self.control.lock() = None;
        Ok(())
    }

    fn with_landmark(&self, position: Position) -> Result<Position> {
        let (Point::Lsn(since), time_millis) = self.last_commit(&position.point)? else {
            return Err(Error::internal("a commit has no LSN"));
        };
        Ok(Position { landmark: Some(Landmark::Commit { since, time_millis }), ..position })
    }

    fn has_landmark(&self, position: &Position) -> Result<bool> {
        let Some(Landmark::Commit { since, time_millis }) = position.landmark else {
            return Ok(true);
        };
        self.ask(|own| check_replayed(own, &position.point))?;
        if !self.end_of_log()?.covers(&position.point) {
            return Ok(false);
        }
        let since = Point::Lsn(since);
        let (found, found_time) = self.last_commit(&position.point)?;
        Ok(match (time_millis, found_time) {
            (Some(_), Some(_)) => (found, found_time) == (since, time_millis),
            // Each reading starts where the slot then is, and knows nothing of earlier commits.
            (Some(_), None) => found.covers(&since),
            (None, Some(_)) => since.covers(&found),
            (None, None) => true,
        })
    }

    fn publish(&self, tables: &[&Shape], attachment: &Attachment) -> Result<bool> {
        self.ask(|own| {
            let publication = self.publication(own)?;
            if !publication.exists {
                return Err(gap(format!("the publication {} is gone", self.access.publication)));
            }
            let alteration = format!("ALTER PUBLICATION {}", identifier(&self.access.publication));
            let mut actions = Vec::new();
            for shape in tables.iter().filter(|shape| shape.membership.is_none()) {
                let name = qualified(&shape.name);
                let statement = format!("{alteration} ADD TABLE ONLY {name};");
                actions.push((statement, Some((shape.id.clone(), name))));
            }
            let is_wanted = |oid: &u32| tables.iter().any(|shape| shape.id == oid.to_string());
            for oid in publication
                .entries
                .keys()
                .filter(|oid| attachment.owns_publication && !is_wanted(oid))
            {
                let name =
                    own.value(&format!("SELECT oid::regclass FROM pg_class WHERE oid = {oid}"))?;
                actions.extend(
                    name.map(|name| (format!("{alteration} DROP TABLE ONLY {name};"), None)),
                );
            }
            for (statement, added) in &actions {
                let Err(error) = own.query(&format!("SET LOCAL lock_timeout = '5s'; {statement}"))
                else {
                    continue;
                };
                // A table may just have gone, or be locked. The next look at the catalog tells.
                match added.clone().filter(|_| !is_connection_lost(&error)) {
                    Some(table) => {
                        let problem =
                            format!("the job cannot publish it ({error}); run: {statement}");
                        self.refusals.lock().insert(table, problem);
                    }
                    None => tracing::warn!("{error}, at: {statement}"),
                }
            }
            Ok(!actions.is_empty())
        })
    }

    fn detach(&self, attachment: &Attachment) -> Result<Option<String>> {
        let Access { slot, publication, .. } = &self.access;
        self.after_run().ask(|own| {
            let drop_slot = format!("SELECT pg_drop_replication_slot({});", literal(slot));
            let has_slot = self.free_slot(own)?.is_some();
            if has_slot && attachment.owns_slot {
                own.query(&drop_slot)?;
            }
            if attachment.owns_publication {
                own.query(&format!("DROP PUBLICATION IF EXISTS {}", identifier(publication)))?;
            }
            Ok(match (has_slot, attachment.owns_slot) {
                (true, false) => Some(format!(
                    "The replication slot was there before the job, and holds the log back until you run: {drop_slot}"
                )),
                (false, true) if attachment.start.is_some() => Some(format!(
                    "{} does not have the job's replication slot. If another server has, run there: {drop_slot}",
                    self.access.address
                )),
                _ => None,
            })
        })
    }

    fn end_of_log(&self) -> Result<Point> {
        Ok(Point::Lsn(self.ends()?[0]))
    }

    fn reachable_end_of_log(&self) -> Result<Point> {
        let [inserted, flushed] = self.ends()?;
        // At the start of a page, the insert position is behind a header that no record has written.
        let is_after_header = flushed % 8192 == 0 && inserted - flushed <= 40;
        if inserted <= flushed || is_after_header {
            return Ok(Point::Lsn(flushed));
        }
        // The server sends only what is flushed, and this transaction's commit has that done soon.
        self.ask(|own| own.query("SELECT pg_current_xact_id()"))?;
        Ok(Point::Lsn(inserted))
    }

    fn start_of_log(&self) -> Result<Position> {
        Err(Error::unsupported("PostgreSQL cannot decode its log from before a job's start"))
    }

    fn retained_bytes(&self, _: &Position) -> Result<Option<u64>> {
        Ok(self.ask(|own| Slot::read(own, &self.access.slot))?.and_then(|slot| slot.retained_bytes))
    }

    fn confirm(&self, point: &Point) -> Result<()> {
        let own = self.after_run();
        let mut stream = own.stream(own.open_slot(Reader::Job)?, &point.clone().into())?;
        stream.send_status(Some(point))?;
        stream.close()
    }

    fn read_log(
        &self,
        from: &Position,
        reader: Reader,
        _: TableFilter,
    ) -> Result<Box<dyn LogReader>> {
        Ok(Box::new(self.stream(self.open_slot(reader)?, from)?))
    }

    fn snapshot(&self, _: &[&Shape]) -> Result<Arc<dyn Snapshot>> {
        copy::export(
            self.replication()?,
            &self.temporary_slot_name(),
            &self.access.address,
            &self.cancellation,
        )
    }

    fn reader(&self) -> Result<Box<dyn ChunkReader>> {
        Ok(Box::new(copy::Reader::open(&self.access.address, &self.cancellation)?))
    }
}

fn qualified(name: &SourceName) -> String {
    let [_, schema, table] = name.parts().map(Option::unwrap_or_default);
    format!("{}.{}", identifier(schema), identifier(table))
}

fn parse_lsn(text: &str) -> Result<u64> {
    let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
    let lsn = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
    lsn.ok_or_else(|| malformed("a position is no LSN"))
}

/// Decodes any bytes as each kind of message.
pub(super) fn check_record(record: &[u8], shape: &Shape, context: &Context) {
    _ = values::decode(&shape.columns[0].codec, record).map(|value| value.to_string());
    _ = copy::decode(shape, record, 2);
    _ = log::decoder(shape).decode(record, &mut Vec::new(), &mut Vec::new());
    let mut assembler = Assembler::new(0, None, SpillSpace::new(context));
    for message in record.split(|&byte| byte == b'\n') {
        _ = assembler.add(&[&[b'w'; 25], message].concat());
    }
}
