//! Finds the snapshot that a version or a scan mode means.

use std::sync::Arc;

use alluvium_core::options::ScanMode;
use alluvium_core::{DataFileMeta, Error, ErrorKind, Result, Version, excerpt, wall_clock};
use alluvium_format::{CommitKind, Snapshot};
use alluvium_io::unless;
use alluvium_meta::LoadedTable;

/// The state that a scan mode starts with.
#[derive(Debug, Clone)]
pub(crate) enum State {
    /// With only the files that were made at or after an instant, if one is given.
    Latest { files_since_millis: Option<i64> },
    /// A snapshot to be read with today's columns; `None` if nothing has been committed.
    Chosen(Option<Snapshot>),
    /// A snapshot to be read with the columns of its time.
    Travelled(Snapshot),
}

impl State {
    pub(crate) fn of(table: &LoadedTable, mode: &ScanMode) -> Result<Self> {
        Ok(match mode {
            ScanMode::LatestFull | ScanMode::Latest => Self::Latest { files_since_millis: None },
            ScanMode::CompactedFull => Self::Chosen(last_compaction(table)?),
            ScanMode::Pinned(id) => {
                Self::Chosen(id.map(|id| table.snapshots().get(id)).transpose()?)
            }
            ScanMode::From(version) => Self::Travelled(snapshot_of(table, version)?),
            ScanMode::SnapshotFull(id) => Self::Travelled(table.snapshots().get(*id)?),
            &ScanMode::FileCreationTime(millis) => {
                Self::Latest { files_since_millis: Some(millis) }
            }
            &ScanMode::CreationTime(millis) => {
                match table.snapshots().around(|snapshot| snapshot.time_millis < millis)? {
                    (Some(_), Some(first)) => Self::Chosen(Some(first)),
                    _ => Self::Latest { files_since_millis: Some(millis) },
                }
            }
            ScanMode::Between(..) => {
                return Err(Error::invalid_argument("this cannot be read between two states"));
            }
        })
    }

    pub(crate) fn table(&self, current: &Arc<LoadedTable>) -> Result<Arc<LoadedTable>> {
        match self {
            Self::Travelled(snapshot) => current.with_columns_of(snapshot.schema_id),
            Self::Chosen(snapshot) => keyed_as(current, snapshot.as_ref()),
            Self::Latest { .. } => Ok(current.clone()),
        }
    }

    pub(crate) fn snapshot(&self, table: &LoadedTable) -> Result<Option<Snapshot>> {
        match self {
            Self::Latest { .. } => table.snapshots().latest(),
            Self::Chosen(snapshot) => Ok(snapshot.clone()),
            Self::Travelled(snapshot) => Ok(Some(snapshot.clone())),
        }
    }

    pub(crate) fn shows(&self, file: &DataFileMeta) -> bool {
        let Self::Latest { files_since_millis: Some(since) } = self else { return true };
        file.creation_time_millis
            .is_none_or(|wall_millis| wall_clock::to_instant(wall_millis) >= *since)
    }
}

/// The snapshot that a scan in this mode reads.
pub fn snapshot_in(table: &LoadedTable, mode: &ScanMode) -> Result<Option<Snapshot>> {
    State::of(table, mode)?.snapshot(table)
}

/// A rebuilt table gets its new key a moment before its new rows, and a reader may also have opened it
/// before both. The snapshot's own schema then says how its files merge.
pub(crate) fn keyed_as(
    table: &Arc<LoadedTable>,
    snapshot: Option<&Snapshot>,
) -> Result<Arc<LoadedTable>> {
    match snapshot {
        Some(snapshot) if table.is_keyed_unlike(snapshot)? => {
            table.with_columns_of(snapshot.schema_id)
        }
        _ => Ok(table.clone()),
    }
}

/// What a name stands for in this table; any other version as it is.
pub(crate) fn resolved(table: &LoadedTable, version: &Version) -> Result<Version> {
    let Version::Named(name) = version else { return Ok(version.clone()) };
    if unless(ErrorKind::InvalidArgument, table.tags().find(name))?.flatten().is_some() {
        return Ok(Version::Tag(name.clone()));
    }
    let watermark = || name.strip_prefix("watermark-")?.parse().ok().map(Version::Watermark);
    (name.parse().ok().map(Version::Snapshot).or_else(watermark))
        .or_else(|| wall_clock::parse_instant(name).ok().map(Version::Time))
        .ok_or_else(|| {
            Error::not_found(format!(
                "there is no tag {}, and it is no snapshot id or time",
                excerpt(name)
            ))
        })
}

pub(crate) fn snapshot_of(table: &LoadedTable, version: &Version) -> Result<Snapshot> {
    let snapshots = table.snapshots();
    match version {
        Version::Snapshot(id) => snapshots.get(*id),
        Version::Tag(name) => Ok(table.tags().get(name)?.snapshot),
        &Version::Time(millis) => {
            match snapshots.around(|snapshot| snapshot.time_millis <= millis)? {
                (Some(last), _) => Ok(last),
                (None, earliest) => Err(too_early(millis, earliest.as_ref())),
            }
        }
        &Version::Watermark(watermark) => {
            let (_, first) = snapshots.around(|snapshot| snapshot.watermark < Some(watermark))?;
            first.ok_or_else(|| Error::not_found(format!("no snapshot has reached {version}")))
        }
        _ => snapshot_of(table, &resolved(table, version)?),
    }
}

pub(crate) fn too_early(millis: i64, earliest: Option<&Snapshot>) -> Error {
    let known = earliest.map_or("nothing has been committed".into(), |earliest| {
        format!(
            "the earliest is snapshot {}, of {}",
            earliest.id,
            wall_clock::describe(earliest.time_millis)
        )
    });
    Error::not_found(format!(
        "there is no snapshot as old as {}: {known}",
        wall_clock::describe(millis)
    ))
}

/// The latest snapshot stands in where there is none.
fn last_compaction(table: &LoadedTable) -> Result<Option<Snapshot>> {
    let interval = table.options().compaction.full_interval_count;
    let is_scheduled =
        |identifier| identifier == i64::MAX || interval.is_none_or(|count| identifier % count == 0);
    let latest = table.snapshots().latest()?;
    let mut candidate = latest.clone();
    while let Some(snapshot) = &candidate {
        if snapshot.commit_kind == CommitKind::Compact && is_scheduled(snapshot.commit_identifier) {
            return Ok(candidate);
        }
        candidate = table.snapshots().find(snapshot.id - 1)?;
    }
    Ok(latest)
}
