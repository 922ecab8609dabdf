//! The snapshots of a table whose commits the server takes. It also writes their files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, ErrorKind, Result, SnapshotIdentity};
use alluvium_format::{EntryKind, Snapshot, TableLayout};
use alluvium_io::{Backoff, RetryPolicy, Storage};
use alluvium_meta::{ChainStatus, SnapshotFiles, SnapshotLog, TagStore};
use indexmap::IndexMap;
use parking_lot::Mutex;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::http::{Http, Request};

/// For a commit whose answer is lost.
const RESENDING: RetryPolicy = RetryPolicy {
    max_retry_count: 8,
    timeout: Duration::from_secs(120),
    first_wait: Duration::from_millis(100),
    longest_wait: Duration::from_secs(5),
};

#[derive(Debug)]
pub(super) struct RestLog {
    http: Arc<Http>,
    path: Vec<String>,
    /// Another table of the same name has another.
    table_id: Option<String>,
    storage: Storage,
    files: SnapshotFiles,
    /// The latest snapshot as last seen, which the next commit probably builds on.
    last: Mutex<Option<Snapshot>>,
}

/// What a commit changes in one partition.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Statistics {
    spec: IndexMap<String, String>,
    record_count: i64,
    file_size_in_bytes: i64,
    file_count: i64,
    last_file_creation_time: i64,
    total_buckets: i32,
}

impl RestLog {
    pub(super) fn new(
        http: Arc<Http>,
        path: Vec<String>,
        table_id: Option<String>,
        storage: Storage,
    ) -> Self {
        Self {
            http,
            path,
            table_id,
            files: SnapshotFiles::new(storage.clone()),
            storage,
            last: None.into(),
        }
    }

    fn path_of(&self, resource: &str) -> Vec<String> {
        [&self.path[..], &[resource.to_owned()]].concat()
    }

    fn find(&self, identity: &SnapshotIdentity) -> Result<Option<Snapshot>> {
        let is_wanted = |own: &Snapshot| own.identity() == *identity;
        let known = self.last.lock().clone().filter(is_wanted);
        Ok(if known.is_some() { known } else { self.files.find(identity.id)?.filter(is_wanted) })
    }

    /// Whether the snapshot is in. `None` while the table is at its parent, so that it may yet get in.
    fn outcome(
        &self,
        snapshot: &Snapshot,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<Option<bool>> {
        let latest = self.latest()?;
        if latest.as_ref().map(Snapshot::identity).as_ref() == parent {
            return Ok(None);
        }
        let found = match latest {
            Some(latest) if latest.id > snapshot.id => self
                .files
                .find(snapshot.id)?
                .ok_or_else(|| Error::not_found("it has expired since").with_transience(false))?,
            Some(latest) => latest,
            None => return Ok(Some(false)),
        };
        Ok(Some(found.identity() == snapshot.identity()))
    }

    /// Sending it twice does no harm, as the server takes a snapshot only on top of its parent.
    fn commit(
        &self,
        request: &Request,
        snapshot: &Snapshot,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<bool> {
        #[derive(Deserialize)]
        struct Verdict {
            success: bool,
        }
        let unknown = |cause: Error| {
            let message = format!("snapshot {} may or may not be committed: {cause}", snapshot.id);
            Error::new(ErrorKind::CommitUnknown, message)
                .with_transience(cause.is_transient())
                .caused_by(cause)
        };
        let mut backoff = Backoff::new(&self.http.context, RESENDING);
        let mut may_be_under_way = false;
        loop {
            let answer = self.http.send(request);
            may_be_under_way |= answer.as_ref().ok().is_none_or(|own| own.is_repeated);
            let is_refused = answer.as_ref().is_ok_and(|own| matches!(own.status, 400..408 | 501));
            let failure = match answer.and_then(|own| self.http.read(&own)) {
                Ok(Verdict { success: true }) => return Ok(true),
                Ok(Verdict { success: false }) => None,
                Err(error) if is_refused && !may_be_under_way => return Err(error),
                Err(error) => Some(error),
            };
            may_be_under_way |= failure.is_some();
            // Even a plain no may answer a proxy's repetition of a request that has landed.
            match self.outcome(snapshot, parent).map_err(unknown)? {
                Some(is_in) => return Ok(is_in),
                None if !may_be_under_way => return Ok(false),
                None if !is_refused && backoff.wait() => {}
                None => {
                    return Err(unknown(
                        failure.unwrap_or(Error::io("the catalog does not take it")),
                    ));
                }
            }
        }
    }
}

impl SnapshotLog for RestLog {
    fn files(&self) -> &SnapshotFiles {
        &self.files
    }

    fn latest(&self) -> Result<Option<Snapshot>> {
        #[derive(Deserialize)]
        struct Holder<T> {
            snapshot: Option<T>,
        }
        let answer = self.http.send(&Request::new(Method::GET, self.path_of("snapshot")))?;
        if answer.status == 404 && answer.refusal().resource_type.as_deref() == Some("SNAPSHOT") {
            return Ok(None);
        }
        let found: Holder<Holder<Snapshot>> = self.http.read(&answer)?;
        let latest = found.snapshot.and_then(|own| own.snapshot);
        self.last.lock().clone_from(&latest);
        Ok(latest)
    }

    fn may_lose_compactions(&self) -> bool {
        true
    }

    fn check_publishing(&self) -> Result<()> {
        Ok(())
    }

    fn publish(
        &self,
        table: &Arc<TableLayout>,
        snapshot: &Snapshot,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<bool> {
        let base = parent.map(|own| self.find(own)).transpose()?;
        if base == Some(None) {
            return Ok(false);
        }
        let body = json!({
            "tableId": self.table_id,
            "baseSnapshotUuid": base.flatten().and_then(|own| own.uuid),
            "snapshot": snapshot,
            "statistics": statistics(table, snapshot)?,
        });
        let is_in = self.commit(&Request::post(self.path_of("commit"), &body), snapshot, parent)?;
        if is_in {
            *self.last.lock() = Some(snapshot.clone());
        }
        Ok(is_in)
    }

    fn chain_status(
        &self,
        _: &Arc<TableLayout>,
        snapshot: &Snapshot,
        _: Option<&SnapshotIdentity>,
    ) -> Result<ChainStatus> {
        let is_known = self.latest()?.is_some_and(|latest| {
            latest.id > snapshot.id || latest.identity() == snapshot.identity()
        });
        Ok(if is_known { ChainStatus::OnChain } else { ChainStatus::Unknown })
    }

    fn roll_back(&self, target: &Snapshot) -> Result<Vec<i64>> {
        // With that guard, a request that is repeated removes no later commit.
        let latest_id = self.latest()?.map(|own| own.id);
        let mut later = self.files.ids()?;
        later.retain(|&id| id > target.id);
        let instant = if self.files.has(&target.identity())? {
            json!({"type": "snapshot", "snapshotId": target.id})
        } else {
            let mut tags = TagStore::new(self.storage.clone()).all()?.into_iter();
            let tag = tags.find(|own| own.snapshot.identity() == target.identity());
            let tag = tag.ok_or_else(|| {
                Error::conflict(format!("snapshot {} has just expired", target.id))
            })?;
            json!({"type": "tag", "tagName": tag.name})
        };
        let request = Request::post(
            self.path_of("rollback"),
            &json!({"instant": instant, "fromSnapshot": latest_id}),
        );
        self.http.check(&self.http.send(&request)?).map(|()| later)
    }
}

fn statistics(table: &TableLayout, snapshot: &Snapshot) -> Result<Vec<Statistics>> {
    let mut by_partition = BTreeMap::<_, Statistics>::new();
    for entry in table.manifests().delta_entries(snapshot)? {
        let own = by_partition.entry(entry.bucket.partition).or_default();
        let sign = if entry.kind == EntryKind::Add { 1 } else { -1 };
        own.record_count += sign * entry.file.row_count as i64;
        own.file_size_in_bytes += sign * entry.file.file_size_bytes as i64;
        own.file_count += sign;
        own.last_file_creation_time = snapshot.time_millis;
        if entry.kind == EntryKind::Add || own.total_buckets == 0 {
            own.total_buckets = entry.total_buckets;
        }
    }
    let named = |(partition, own)| {
        Ok(Statistics { spec: IndexMap::from_iter(table.partitions().spec(&partition)?), ..own })
    };
    by_partition.into_iter().map(named).collect()
}
