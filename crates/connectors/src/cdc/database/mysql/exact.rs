//! Starts a snapshot whose place in the log is known exactly, without a lock.
//!
//! A table without a key needs that, as a row that is both copied and logged would be there twice.
//! MariaDB tells the place. MySQL only makes its transactions visible in the order of the log, so a
//! snapshot has all up to some place in a *window* around its start:
//!
//! ```text
//! log   ──1──2──3──4──5──6──7──8──9──▶
//!         └──A──┘           └──B──┘
//! ```
//!
//! If no transaction in the window changes the table, any of its places will do. A table that is written
//! without a pause is read in two snapshots. The difference of their checksums is that of the
//! transactions between them, and if those are 3 to 8, then B is at 8.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Result};

use super::Mysql;
use super::copy::Reader;
use super::server::START_SNAPSHOT;
use crate::cdc::database::{
    self, Chunk, ChunkReader, Content, Database, LogReader, Operation, Point, Position, Shape,
    checksum_of,
};

/// How long to wait for a pause of the whole server, then for one of the table, and then to compare.
const SERVER_PATIENCE: Duration = Duration::from_millis(100);
const TABLE_PATIENCE: Duration = Duration::from_secs(2);
const COMPARISON_PATIENCE: Duration = Duration::from_secs(30);
/// Rows in the two windows then differ at least in their times.
const WINDOW_DISTANCE: Duration = Duration::from_millis(1100);

/// A snapshot has all up to `start` but for so many of its last commits, and nothing after `end`.
struct Window {
    start: Point,
    committing_count: usize,
    end: Point,
}

/// The log's transactions since some point.
struct Trail<'t> {
    log: Box<dyn LogReader>,
    tables: &'t [&'t Shape],
    places: Vec<Place>,
}

struct Place {
    position: Position,
    follows_commit: bool,
    /// What the trail has added to the checksum of the tables up to here.
    checksum: u64,
}

/// Returns a reader whose transaction is the snapshot.
pub(super) fn start(mysql: &Mysql, tables: &[&Shape]) -> Result<(Reader, Position)> {
    let mut reader = Reader::open(&mysql.connector, &mysql.charsets)?;
    reader.is_in_transaction = true;
    if reader.connection.is_mariadb {
        let point = mysql.positions().start_snapshot_in_mariadb(&mut reader.connection)?;
        return Ok((reader, point.into()));
    }
    let is_ordered = reader.connection.variable("binlog_order_commits")? == "1";
    let mut trail = None;
    let start = Instant::now();
    while start.elapsed() < TABLE_PATIENCE {
        let window = Window::open(mysql, &mut reader)?;
        if window.committing_count == 0 && window.start == window.end {
            return Ok((reader, window.end.into()));
        }
        match &mut trail {
            None if is_ordered && start.elapsed() > SERVER_PATIENCE => {
                trail = Some(Trail::start(mysql, tables)?);
            }
            None => {}
            Some(trail) => {
                trail.extend(&window.end)?;
                if let Some(position) = only(window.select(&trail.places)) {
                    return Ok((reader, position));
                }
            }
        }
    }
    while is_ordered && start.elapsed() < COMPARISON_PATIENCE {
        if let Some(position) = compare_snapshots(mysql, tables, &mut reader)? {
            return Ok((reader, position));
        }
    }
    let cause = if is_ordered { "equal rows" } else { "a server with binlog_order_commits = OFF" };
    Err(Error::unsupported(format!(
        "it has no key, and its source writes without a pause, so that with {cause} a copy cannot be \
         matched with the log; name columns that identify a row with ⟨primary-key⟩, or give the source \
         table a key"
    )))
}

/// Leaves the second snapshot to the reader, and returns its position unless that is ambiguous.
fn compare_snapshots(
    mysql: &Mysql,
    tables: &[&Shape],
    reader: &mut Reader,
) -> Result<Option<Position>> {
    // The last attempt's transaction still has its locks.
    reader.connection.run("COMMIT")?;
    let mut first_reader = Reader::open(&mysql.connector, &mysql.charsets)?;
    first_reader.is_in_transaction = true;
    let mut trail = Trail::start(mysql, tables)?;
    std::thread::sleep(SERVER_PATIENCE);
    let first = Window::open(mysql, &mut first_reader)?;
    std::thread::sleep(WINDOW_DISTANCE);
    let second = Window::open(mysql, reader)?;
    trail.extend(&second.end)?;
    let Trail { log, places, .. } = trail;
    drop(log);
    let starts = HashSet::<u64>::from_iter(first.select(&places).iter().map(|own| own.checksum));
    // Neither reader may hold a lock while the other waits behind a statement that waits for that.
    let first_checksum = checksum(&mut first_reader, tables)?;
    drop(first_reader);
    let difference = checksum(reader, tables)?.wrapping_sub(first_checksum);
    let fits = |own: &&Place| starts.contains(&own.checksum.wrapping_sub(difference));
    Ok(only(second.select(&places).iter().filter(fits)))
}

/// The last of the places, if the tables have the same rows at all of them.
fn only<'p>(places: impl IntoIterator<Item = &'p Place>) -> Option<Position> {
    let places = Vec::from_iter(places);
    let last = places.last()?;
    places.iter().all(|own| own.checksum == last.checksum).then(|| last.position.clone())
}

fn checksum(reader: &mut Reader, tables: &[&Shape]) -> Result<u64> {
    let mut sum = 0u64;
    for (index, shape) in tables.iter().enumerate() {
        reader.read(shape, &Chunk::default(), &mut |values| {
            sum = sum.wrapping_add(in_table(checksum_of(&values, shape.columns.len()), index));
            Ok(())
        })?;
    }
    Ok(sum)
}

/// Tells equal rows of two shards apart.
fn in_table(checksum: u64, index: usize) -> u64 {
    checksum.wrapping_mul(2 * index as u64 + 1)
}

impl Window {
    /// Starts a snapshot, which ends the reader's last one.
    fn open(mysql: &Mysql, reader: &mut Reader) -> Result<Self> {
        mysql.connector.cancellation.check()?;
        let connection = &mut reader.connection;
        let (start, committing_count) = mysql.positions().nearly_visible(connection)?;
        connection.run(START_SNAPSHOT)?;
        Ok(Self { start, committing_count, end: mysql.positions().end(connection)? })
    }

    /// It is empty if the places do not reach back far enough.
    fn select<'p>(&self, places: &'p [Place]) -> &'p [Place] {
        let earlier =
            &places[..places.partition_point(|own| self.start.covers(&own.position.point))];
        let mut commits = (0..earlier.len()).rev().filter(|&index| earlier[index].follows_commit);
        let last = places.partition_point(|own| !own.position.point.covers(&self.end));
        commits.nth(self.committing_count).map_or(&[], |first| &places[first..=last])
    }
}

impl<'t> Trail<'t> {
    fn start(mysql: &Mysql, tables: &'t [&'t Shape]) -> Result<Self> {
        let position = Position::from(mysql.end_of_log()?);
        let names = Vec::from_iter(tables.iter().map(|own| own.name.clone()));
        let filter = Arc::new(move |name: &_| names.contains(name));
        let log = mysql.read_log(&position, database::Reader::Other, filter)?;
        Ok(Self {
            log,
            tables,
            places: vec![Place { position, follows_commit: true, checksum: 0 }],
        })
    }

    fn extend(&mut self, end: &Point) -> Result<()> {
        while let Some(last) = self.places.last().filter(|own| !own.position.point.covers(end)) {
            let Some(transaction) = self.log.read()? else { continue };
            let checksum = last.checksum.wrapping_add(self.change_of(&transaction.content)?);
            let follows_commit = transaction.time_millis.is_some();
            self.places.push(Place { position: transaction.end, follows_commit, checksum });
        }
        Ok(())
    }

    /// A change that the rows do not tell counts as 1, so that nothing matches across it.
    fn change_of(&self, content: &Content) -> Result<u64> {
        let mut sum = 0u64;
        let is_told = content.visit_changes(self.tables, |table, operation, rows| {
            let signs = match operation {
                Operation::Insert => &[1][..],
                Operation::Update(_) => &[-1, 1],
                Operation::Delete(_) => &[-1i64],
            };
            for (row, &sign) in rows.chunks(self.tables[table].columns.len()).zip(signs) {
                let checksum = in_table(checksum_of(row, row.len()), table);
                sum = sum.wrapping_add(checksum.wrapping_mul(sign as u64));
            }
        })?;
        Ok(sum.wrapping_add(u64::from(!is_told)))
    }
}
