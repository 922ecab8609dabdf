//! Java's lock is a row of `paimon_distributed_locks`, which its holder inserts and deletes.
//!
//! Ours is the same row in a transaction that is never committed. Any other INSERT waits for that. So
//! nobody can delete it, it is gone as soon as our process dies, and the server itself ends the lease of
//! a holder that stalls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Result};
use alluvium_database::Engine;
use alluvium_io::{Lease, Lock};

use super::pool::{Connection, Pool};
use crate::registry::LockTiming;

/// PostgreSQL has a row's time in the zone of the JVM that wrote it, so a new row may look hours old.
/// A living holder has deleted its row by this time.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(super) struct JdbcLock {
    pub pool: Arc<Pool>,
    pub id: String,
    pub timing: LockTiming,
}

struct Held {
    pool: Arc<Pool>,
    connection: Option<Connection>,
    lease: Duration,
}

impl Lock for JdbcLock {
    fn acquire(&self) -> Result<Box<dyn Lease>> {
        let mut rival = None;
        self.timing.wait_for(&self.pool.context, &self.id, || {
            let (connection, is_inserted) = self.pool.lend(|own| self.insert(own))?;
            let held = Held {
                pool: self.pool.clone(),
                connection: Some(connection),
                lease: self.timing.lease,
            };
            if is_inserted {
                return Ok(Some(Box::new(held) as _));
            }
            drop(held);
            self.delete_if_expired(&mut rival).map(|()| None)
        })
    }
}

impl JdbcLock {
    /// Starts a transaction, and says whether the row is its own.
    fn insert(&self, connection: &mut Connection) -> Result<bool> {
        let seconds = self.timing.lease.as_secs();
        let insertion = self.pool.insertion(&format!(
            "paimon_distributed_locks (lock_id, expire_time_seconds) VALUES ({}, {seconds})",
            self.pool.literal(&self.id)
        ));
        let count = match self.pool.address.engine {
            Engine::Postgres => connection.query(&format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED;
                 SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'; {insertion} RETURNING 1"
            ))?,
            Engine::Mysql => {
                for sql in [&format!("SET SESSION wait_timeout = {seconds}"), "BEGIN", &insertion] {
                    connection.query(sql)?;
                }
                connection.query("SELECT ROW_COUNT()")?
            }
        };
        Ok(count.concat() == ["1"])
    }

    /// `rival` has the time in the row that was there before, and when that was first seen.
    fn delete_if_expired(&self, rival: &mut Option<(String, Instant)>) -> Result<()> {
        let age = match self.pool.address.engine {
            Engine::Postgres => "extract(epoch FROM localtimestamp - acquired_at)",
            Engine::Mysql => "TIMESTAMPDIFF(SECOND, acquired_at, NOW())",
        };
        let row = format!(
            "FROM paimon_distributed_locks WHERE lock_id = {}",
            self.pool.literal(&self.id)
        );
        let found = self
            .pool
            .query(&format!("SELECT acquired_at, expire_time_seconds, {age} {row}"))?
            .concat();
        let [time, lease, age] = &found[..] else { return Ok(()) };
        let [lease, age] = [lease, age].map(|own| own.parse::<f64>().unwrap_or_default());
        rival.take_if(|(known, _)| known != time);
        let watched = rival.get_or_insert((time.clone(), Instant::now())).1.elapsed();
        let is_in_doubt = self.pool.address.engine == Engine::Postgres && watched < GRACE;
        if watched.as_secs_f64() > lease || age > lease && !is_in_doubt {
            tracing::warn!("releasing the lock on {}, whose lease has ended", self.id);
            self.pool
                .query(&format!("DELETE {row} AND acquired_at = {}", self.pool.literal(time)))?;
        }
        Ok(())
    }
}

impl Lease for Held {
    fn renew(&mut self) -> Result<()> {
        let mut connection =
            self.connection.take().ok_or_else(|| Error::conflict("the lock is lost"))?;
        connection.query("SELECT 1")?;
        self.connection = Some(connection);
        Ok(())
    }

    fn renewal_interval(&self) -> Duration {
        self.lease / 4
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(mut connection) = self.connection.take()
            && connection.query("ROLLBACK").is_ok()
        {
            self.pool.take_back(connection);
        }
    }
}
