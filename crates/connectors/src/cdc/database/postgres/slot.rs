//! The job's replication slot, and whether the server still has the history that the job has read.

use alluvium_core::{Error, Result};
use serde::Deserialize;

use super::{literal, parse_lsn};
use crate::cdc::database::{Access, Point, connection_lost, gap};
use alluvium_database::cursor::malformed;
use alluvium_database::postgres::Connection;

#[derive(Deserialize)]
pub(super) struct Slot {
    /// `None` while it is being made.
    confirmed: Option<String>,
    is_lost: Option<bool>,
    /// It is of this database, and decodes with `pgoutput`.
    pub is_usable: Option<bool>,
    pub is_active: bool,
    pub retained_bytes: Option<u64>,
}

/// Which server a replication connection has reached.
pub(super) struct Identity {
    system: String,
    timeline: String,
    end: u64,
}

impl Slot {
    pub(super) fn read(connection: &mut Connection, name: &str) -> Result<Option<Self>> {
        let mut found = connection.select(&format!(
            "SELECT confirmed_flush_lsn AS confirmed, active AS is_active,
               wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL
                 OR (to_jsonb(s) ->> 'conflicting')::bool AS is_lost,
               database = current_database() AND plugin = 'pgoutput' AS is_usable,
               greatest(0, CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()
                 ELSE pg_current_wal_lsn() END - restart_lsn)::int8 AS retained_bytes
             FROM pg_replication_slots s WHERE slot_name = {}",
            literal(name)
        ))?;
        Ok(found.pop())
    }

    /// It waits for the transactions that are running.
    pub(super) fn create(connection: &mut Connection, access: &Access, version: u32) -> Result<()> {
        // From 17 on, a standby can keep such a slot, so that it survives a failover.
        let failover = if version >= 17 { ", false, false, NOT pg_is_in_recovery()" } else { "" };
        // With this, the server notices a client that is killed meanwhile. Not every platform has it.
        _ = connection.query("SET client_connection_check_interval = 1000");
        let name = literal(&access.slot);
        let creation =
            format!("SELECT pg_create_logical_replication_slot({name}, 'pgoutput'{failover})");
        connection.make_slot(&creation, &access.address)?;
        Ok(())
    }

    pub(super) fn read_usable(connection: &mut Connection, name: &str) -> Result<Self> {
        let slot = Self::read(connection, name)?.filter(|own| own.is_usable == Some(true));
        slot.ok_or_else(|| gap(format!("the replication slot {name} is gone")))
    }

    /// The server would move a start that is too early forward without a word. Returns the slot's position.
    pub(super) fn check(connection: &mut Connection, name: &str, start: &Point) -> Result<Point> {
        let slot = Self::read_usable(connection, name)?;
        if slot.is_lost == Some(true) {
            return Err(gap(format!(
                "the server has removed log that the replication slot {name} needs"
            )));
        }
        let confirmed = slot.confirmed()?;
        if !start.covers(&confirmed) {
            return Err(gap(format!(
                "the replication slot {name} is at {confirmed}, which is past the job's position {start}"
            )));
        }
        Ok(confirmed)
    }

    pub(super) fn confirmed(&self) -> Result<Point> {
        let text = self
            .confirmed
            .as_deref()
            .ok_or_else(|| connection_lost("the replication slot is still being made"))?;
        parse_lsn(text).map(Point::Lsn)
    }
}

impl Identity {
    pub(super) fn read(connection: &mut Connection) -> Result<Self> {
        match connection.query("IDENTIFY_SYSTEM")?.pop().as_deref() {
            Some([Some(system), Some(timeline), Some(end), ..]) => Ok(Self {
                system: system.clone(),
                timeline: timeline.clone(),
                end: parse_lsn(end)?,
            }),
            _ => Err(malformed("the server does not identify itself")),
        }
    }

    pub(super) fn name(&self) -> String {
        format!("{} {}", self.system, self.timeline)
    }

    /// Fails unless this server's history has all that the known one's had up to `furthest`.
    pub(super) fn check(
        &self,
        connection: &mut Connection,
        known: &str,
        furthest: &Point,
    ) -> Result<()> {
        let (system, timeline) = known
            .split_once(' ')
            .ok_or_else(|| Error::corrupt("the job's record names no server"))?;
        if system != self.system {
            return Err(gap("this is another server than the job has read"));
        }
        let shared_end = if timeline == self.timeline {
            Some(self.end)
        } else {
            self.fork(connection, timeline)?
        };
        match shared_end.map(Point::Lsn) {
            Some(end) if end.covers(furthest) => Ok(()),
            Some(end) => Err(gap(format!(
                "the job has read up to {furthest}, and this server has that history only up to {end}, as \
                 after a failover or a restore"
            ))),
            None => {
                Err(gap(format!("this server's timeline does not stem from the job's, {timeline}")))
            }
        }
    }

    /// Where this server's history leaves a timeline.
    fn fork(&self, connection: &mut Connection, timeline: &str) -> Result<Option<u64>> {
        if self.timeline == "1" {
            return Ok(None);
        }
        let row = connection.query(&format!("TIMELINE_HISTORY {}", self.timeline))?.pop();
        let history = row.and_then(|mut row| row.pop()?).unwrap_or_default();
        let fork = history
            .lines()
            .find_map(|line| line.strip_prefix(timeline)?.strip_prefix('\t')?.split('\t').next());
        fork.map(parse_lsn).transpose()
    }
}

/// After a crash, a standby takes connections before it is back where it was.
pub(super) fn check_replayed(connection: &mut Connection, point: &Point) -> Result<()> {
    let replayed = connection.value("SELECT pg_last_wal_replay_lsn() WHERE pg_is_in_recovery()")?;
    match replayed.as_deref().map(parse_lsn).transpose()?.map(Point::Lsn) {
        Some(replayed) if !replayed.covers(point) => Err(connection_lost(format!(
            "the standby has replayed its log up to {replayed}, and the job has read it up to {point}"
        ))),
        _ => Ok(()),
    }
}
