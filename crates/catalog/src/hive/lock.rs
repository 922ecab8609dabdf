//! The lock that Java takes around a commit: an exclusive one on the table, outside any transaction.
//!
//! A metastore at its default settings keeps such a lock for good when its holder dies. So ours carry
//! their owner's id, and whoever waits for one releases it:
//!
//! - at once, if the owner was on this machine, and no longer locks the file of that id;
//! - otherwise, when it has had no heartbeat for a whole lease.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Result};
use alluvium_io::{Lease, Lock};
use uuid::Uuid;

use super::client::Client;
use super::thrift::{Struct, Value};
use crate::registry::LockTiming;

const AGENT: &str = "alluvium";
const EXCLUSIVE: i32 = 3;
const TABLE_LEVEL: i32 = 2;
const ACQUIRED: i64 = 1;

#[derive(Debug)]
pub(super) struct HiveLock {
    pub client: Arc<Client>,
    pub database: String,
    pub table: String,
    pub timing: LockTiming,
}

/// A lock that is asked for or held.
struct Request {
    client: Arc<Client>,
    owner: Uuid,
    lease: Duration,
    id: Option<i64>,
    /// The system unlocks it when the process ends.
    _sign_of_life: Option<File>,
}

/// By lock, its last heartbeat, and when that was first seen. The two clocks need not agree.
type Heartbeats = HashMap<i64, (i64, Instant)>;

impl Lock for HiveLock {
    fn acquire(&self) -> Result<Box<dyn Lease>> {
        let context = &self.client.context;
        let owner = context.ids().new_uuid();
        let file = File::create_new(owner_path(&self.client, owner)).ok();
        let mut request = Request {
            client: self.client.clone(),
            owner,
            lease: self.timing.lease,
            id: None,
            _sign_of_life: file.filter(|own| own.try_lock().is_ok()),
        };
        let mut heartbeats = Heartbeats::new();
        self.timing.wait_for(context, &format!("{}.{}", self.database, self.table), || {
            let state = match request.state()? {
                Some(state) => state,
                None => self.ask(&mut request)?,
            };
            if state != ACQUIRED {
                self.release_abandoned(&request, &mut heartbeats)?;
            }
            Ok((state == ACQUIRED).then_some(()))
        })?;
        Ok(Box::new(request))
    }
}

impl HiveLock {
    /// Returns the new lock's state.
    fn ask(&self, request: &mut Request) -> Result<i64> {
        let part = Struct::of(1, EXCLUSIVE)
            .with(2, TABLE_LEVEL)
            .with(3, &*self.database)
            .with(4, &*self.table);
        let agent = format!("{AGENT} {} {}", request.owner, request.lease.as_millis());
        let host = std::env::var("HOSTNAME").unwrap_or(AGENT.into());
        let wanted =
            Struct::of(1, vec![part]).with(3, &*self.client.user).with(4, &*host).with(5, &*agent);
        let answer = self.client.call("lock", Struct::of(1, wanted)).map_err(|error| {
            error.followed_by(
                "; if no job takes this catalog's locks, set its option 'lock.enabled' to false",
            )
        })?;
        request.id = Some(answer.child(0).number(1));
        Ok(answer.child(0).number(2))
    }

    fn release_abandoned(&self, own: &Request, heartbeats: &mut Heartbeats) -> Result<()> {
        let table = Struct::of(1, &*self.database).with(2, &*self.table);
        let locks = self.client.call("show_locks", Struct::of(1, table))?.child(0);
        for lock in locks.list(1).iter().map(Value::fields) {
            let id = lock.number(1);
            let Some((owner, lease)) = owner_of(&lock.text(13)).filter(|_| Some(id) != own.id)
            else {
                continue;
            };
            let now = (lock.number(8), Instant::now());
            let last = heartbeats.entry(id).or_insert(now);
            if last.0 != now.0 {
                *last = now;
            }
            let path = owner_path(&self.client, owner);
            let has_died = File::open(&path).is_ok_and(|file| file.try_lock().is_ok());
            // One of its own owner stems from a request whose answer was lost.
            if owner == own.owner || has_died || last.1.elapsed() > lease {
                tracing::warn!(
                    "releasing lock {id} on {}.{}, which its job has left",
                    self.database,
                    self.table
                );
                unlock(&self.client, id)?;
            }
            if has_died {
                _ = std::fs::remove_file(path);
            }
        }
        Ok(())
    }
}

impl Request {
    /// `None` if there is no such lock, or no longer. Asking counts as a heartbeat.
    fn state(&self) -> Result<Option<i64>> {
        const NO_SUCH_LOCK: i16 = 3;
        let Some(id) = self.id else { return Ok(None) };
        let answer = self.client.call_unless(
            NO_SUCH_LOCK,
            "check_lock",
            Struct::of(1, Struct::of(1, id)),
        )?;
        Ok(answer.map(|own| own.child(0).number(2)))
    }
}

impl Lease for Request {
    /// `check_lock` would do too, but it waits for a mutex of the metastore, which on Derby can deadlock Hive 4.
    fn renew(&mut self) -> Result<()> {
        const NO_SUCH_LOCK: i16 = 1;
        let released = || Error::conflict("the metastore's lock has been released");
        let request = Struct::of(1, Struct::of(1, self.id.ok_or_else(released)?));
        self.client.call_unless(NO_SUCH_LOCK, "heartbeat", request)?.map(drop).ok_or_else(released)
    }

    fn renewal_interval(&self) -> Duration {
        self.lease / 4
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        match self.id.map_or(Ok(()), |id| unlock(&self.client, id)) {
            Ok(()) => _ = std::fs::remove_file(owner_path(&self.client, self.owner)),
            Err(error) => tracing::warn!("a lock stays until Alluvium next asks for it: {error}"),
        }
    }
}

fn unlock(client: &Client, id: i64) -> Result<()> {
    const NO_SUCH_LOCK: i16 = 1;
    client.call_unless(NO_SUCH_LOCK, "unlock", Struct::of(1, Struct::of(1, id))).map(drop)
}

/// The owner of one of our locks, and its lease.
fn owner_of(agent: &str) -> Option<(Uuid, Duration)> {
    let [AGENT, owner, millis] = Vec::from_iter(agent.split(' '))[..] else { return None };
    Some((owner.parse().ok()?, Duration::from_millis(millis.parse().ok()?)))
}

fn owner_path(client: &Client, owner: Uuid) -> PathBuf {
    client.context.temp_dir().join(format!("alluvium-lock-{owner}"))
}
