//! How `job resync` asks a running job, and how a job shows that it is running. Both go through the job's
//! directory in the warehouse, so the two need not be on one machine.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium::Catalog;
use alluvium_core::{Error, Result};
use alluvium_io::{Storage, Versioned, millis_of};
use crossbeam_channel::{RecvTimeoutError, bounded};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::Monitor;

const REQUESTS: &str = "requests";
const STATUS: &str = "status";
pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);
/// A job that has not been heard of for this long is taken to be dead.
const MAX_HEARTBEAT_AGE: Duration = Duration::from_secs(15);

/// A wish to rebuild one table. The job deletes it once it has, or writes in why it could not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    version: u32,
    /// Tells it from a later one for the same table.
    id: String,
    pub table: String,
    /// `earliest`, or a time in epoch milliseconds.
    pub start: Option<String>,
    pub failure: Option<String>,
}

/// A request that has been left for a job.
#[derive(Debug)]
pub struct ResyncRequest {
    storage: Storage,
    request: Request,
}

/// What has become of a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ResyncStatus {
    /// The table has its new rows.
    Done,
    /// The table has its old rows, for this reason.
    Failed(String),
    /// The job is running, and has yet to finish it.
    Pending,
    /// The job is not running, and will do it when it next does.
    Unattended,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Heartbeat {
    version: u32,
    pub time_millis: i64,
    /// It is false after an orderly end.
    is_running: bool,
    /// By topic.
    pub lag: BTreeMap<String, u64>,
}

impl Versioned for Request {
    const VERSION: u32 = 1;
}

impl Versioned for Heartbeat {
    const VERSION: u32 = 1;
}

impl Request {
    /// Those that are neither done nor failed.
    pub(crate) fn open_ones(storage: &Storage) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for file in storage.list_files(REQUESTS)?.iter().filter(|file| !file.is_unfinished()) {
            all.extend(Self::read(storage, &format!("{REQUESTS}/{}", file.name))?);
        }
        all.retain(|request| request.failure.is_none());
        Ok(all)
    }

    pub(crate) fn answer(&self, storage: &Storage, failure: Option<&Error>) -> Result<()> {
        if Self::read(storage, &self.path())?.is_none_or(|stored| stored.id != self.id) {
            return Ok(());
        }
        match failure {
            Some(error) => Self { failure: Some(error.to_string()), ..self.clone() }.write(storage),
            None => storage.delete(&self.path()),
        }
    }

    fn write(&self, storage: &Storage) -> Result<()> {
        storage.write(&self.path(), serde_json::json!(self).to_string())
    }

    fn path(&self) -> String {
        format!("{REQUESTS}/{:016x}", XxHash64::oneshot(0, self.table.as_bytes()))
    }
}

impl ResyncRequest {
    pub(super) fn leave(
        catalog: &Catalog,
        job: &str,
        table: &str,
        start: Option<String>,
    ) -> Result<Self> {
        let storage = catalog.job_storage_to_read(job)?;
        let id = catalog.context().ids().new_uuid().to_string();
        let request =
            Request { version: Request::VERSION, id, table: table.into(), start, failure: None };
        request.write(&storage)?;
        Ok(Self { storage, request })
    }

    /// The table's full name.
    pub fn table(&self) -> &str {
        &self.request.table
    }

    /// Asks the warehouse. A failure is told only once.
    pub fn status(&self) -> Result<ResyncStatus> {
        // Read first, as a job answers before it ends.
        let is_running =
            Heartbeat::is_of_running_job(Heartbeat::last(&self.storage)?.as_ref(), &self.storage);
        Ok(match Request::read(&self.storage, &self.request.path())? {
            None => ResyncStatus::Done,
            Some(Request { failure: Some(failure), .. }) => {
                self.withdraw()?;
                ResyncStatus::Failed(failure)
            }
            Some(_) if is_running => ResyncStatus::Pending,
            Some(_) => ResyncStatus::Unattended,
        })
    }

    /// Takes it back, so that no later run of the job acts on it.
    pub fn withdraw(&self) -> Result<()> {
        self.request.answer(&self.storage, None)
    }
}

impl Heartbeat {
    pub(super) fn last(storage: &Storage) -> Result<Option<Self>> {
        Self::read(storage, STATUS)
    }

    pub(super) fn write(
        storage: &Storage,
        is_running: bool,
        lag: BTreeMap<String, u64>,
    ) -> Result<()> {
        let time_millis = storage.context().clock().now_millis();
        let own = Self { version: Self::VERSION, time_millis, is_running, lag };
        storage.write(STATUS, serde_json::json!(own).to_string())
    }

    pub(super) fn is_of_running_job(last: Option<&Self>, storage: &Storage) -> bool {
        let oldest_millis = storage.context().clock().now_millis() - millis_of(MAX_HEARTBEAT_AGE);
        last.is_some_and(|last| last.is_running && last.time_millis >= oldest_millis)
    }
}

/// Shows the job as running while it does some work.
pub(crate) fn with_heartbeat(
    storage: &Storage,
    monitor: &Monitor,
    is_owner: impl FnOnce() -> bool,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    Heartbeat::write(storage, true, monitor.lag())?;
    let (running, has_ended) = bounded::<()>(0);
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| {
            while has_ended.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = Heartbeat::write(storage, true, monitor.lag()) {
                    tracing::debug!("the job's status is behind: {error}");
                }
            }
        });
        let _running = running;
        work()
    });
    // The status of a copy that has taken over must stay.
    if is_owner() {
        _ = Heartbeat::write(storage, false, <_>::default());
    }
    outcome
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_versions_are_read_and_written_as_they_were() {
        let request =
            r#"{"version":1,"id":"00ff","table":"d.t","start":"earliest","failure":null}"#;
        assert_eq!(
            json!(Request::from_json(request.parse().unwrap()).unwrap()).to_string(),
            request
        );
        let status = r#"{"version":1,"timeMillis":7,"isRunning":true,"lag":{"t":2}}"#;
        assert_eq!(
            json!(Heartbeat::from_json(status.parse().unwrap()).unwrap()).to_string(),
            status
        );
    }
}
