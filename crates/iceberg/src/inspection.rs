//! What Iceberg's readers see of a table, and whether that is right.

use std::collections::HashMap;
use std::time::Duration;

use alluvium_core::{Error, ErrorKind, Result};
use alluvium_format::iceberg::{self, ContentFile, TableMetadata, read_deletes, version_name};
use alluvium_format::{DeletionVector, DeletionVectors, Snapshot};
use alluvium_meta::{LoadedTable, Scope, TableVersion};
use serde::Serialize;

use crate::IcebergMetadata;
use crate::directory::{Directory, Stored, plain};
use crate::readability::Readability;
use crate::summary::{COMMIT_IDENTITY, POSITION_DELETES, RECORDS, SETTINGS, Tally, equals, total};

/// How long a job that has just committed is given to update the metadata.
const PATIENCE: Duration = Duration::from_secs(1);
const CATCH_UP: &str = "the next commit or `alluvium compact` updates it";
const REBUILD: &str = "set 'metadata.iceberg.storage' to disabled and back to have it written anew";

/// The state of a table that Iceberg's readers get.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IcebergView {
    /// The URI of the current metadata file, unless there is none yet.
    pub metadata_location: Option<String>,
    /// The Paimon snapshot that readers get, if any.
    pub snapshot_id: Option<i64>,
    /// When that was committed, in epoch milliseconds.
    pub time_millis: Option<i64>,
    /// Why that is not the latest snapshot, or may be wrong, with the remedy.
    pub remark: Option<String>,
}

impl IcebergView {
    /// `None` for a table without Iceberg metadata.
    #[doc(hidden)]
    pub fn of(table: &LoadedTable) -> Result<Option<Self>> {
        let Some(metadata) = IcebergMetadata::open(table.entry(), table.schema())? else {
            return Ok(None);
        };
        let stored = metadata.directory.newest()?;
        let view = stored.metadata.current();
        let remark = match table.snapshots().latest()? {
            _ if view.is_some_and(|own| !own.summary.contains_key(SETTINGS)) => Some(format!(
                "Java Paimon wrote this metadata, which `alluvium verify` can check; {CATCH_UP}"
            )),
            Some(latest) if view.is_none_or(|own| !equals(own, &latest)) => {
                let obstacle = Readability::of(table.layout(), &latest)?
                    .obstacle_in(&table.version(Some(&latest))?)?;
                Some(
                    obstacle
                        .unwrap_or_else(|| format!("the metadata is behind the table; {CATCH_UP}")),
                )
            }
            _ => None,
        };
        Ok(Some(Self {
            metadata_location: view
                .map(|_| format!("{}/{}", metadata.directory.uri, version_name(stored.number))),
            snapshot_id: view.map(|own| own.snapshot_id),
            time_millis: view.map(|own| own.timestamp_ms),
            remark,
        }))
    }
}

/// Compares the view and every tag with their Paimon snapshots, and opens the other snapshots' lists.
/// `latest` is a snapshot that the metadata should have caught up with. Returns a line for each fault.
pub fn verify(table: &LoadedTable, latest: &Snapshot) -> Result<Vec<String>> {
    let Some(mut metadata) = IcebergMetadata::open(table.entry(), table.schema())? else {
        return Ok(Vec::new());
    };
    let mut stored = metadata.directory.newest()?;
    if stored.number < latest.id || stored.hint != Some(stored.number) {
        table.context().clock().sleep(PATIENCE);
        stored = metadata.directory.newest()?;
    }
    metadata.tags.refresh(table)?;
    let directory = &metadata.directory;
    let mut faults = Vec::new();
    if stored.number > 0 && stored.metadata.current().is_none() {
        faults.push(format!("{} is damaged; {CATCH_UP}", version_name(stored.number)));
    } else if stored.number < latest.id {
        let rules = Readability::of(table.layout(), latest)?;
        if stored.number > 0 || rules.obstacle_in(&table.past_version(latest)?)?.is_none() {
            faults.push(format!("it is behind snapshot {}; {CATCH_UP}", latest.id));
        }
    }
    if stored.number > 0 && stored.hint.is_none_or(|hint| hint < latest.id.min(stored.number)) {
        faults.push(format!("its hint names an old version; {CATCH_UP}"));
    }
    faults.extend(fault_of_catalog(table, &metadata, &stored)?);
    let tagged = metadata.tags.snapshots();
    for listed in &stored.metadata.snapshots {
        let id = listed.snapshot_id;
        let snapshot = table.snapshots().find(id)?.or(tagged.get(&id).map(|&own| own.clone()));
        let is_twin =
            |own: &Snapshot| equals(listed, own) || !listed.summary.contains_key(COMMIT_IDENTITY);
        let checked = match snapshot.filter(is_twin) {
            None => Err(Error::corrupt("Paimon has no such snapshot")),
            Some(snapshot) if is_named(&stored.metadata, id) => {
                compare(table, directory, listed, &snapshot)
            }
            Some(_) => directory.manifests(&listed.manifest_list).map(drop),
        };
        match checked {
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::NotFound) => {
                // It may have expired since the metadata was read.
                if directory.newest()?.metadata.snapshot(id) == Some(listed) {
                    faults.push(format!("snapshot {id}: {error}; {REBUILD}"));
                }
            }
            checked => checked?,
        }
    }
    Ok(faults
        .iter()
        .map(|fault| format!("the Iceberg metadata in {}: {fault}", directory.storage.location()))
        .collect())
}

fn fault_of_catalog(
    table: &LoadedTable,
    metadata: &IcebergMetadata,
    stored: &Stored,
) -> Result<Option<String>> {
    let Some(catalog) = &metadata.catalog else { return Ok(None) };
    let directory = &metadata.directory;
    let is_served = || -> Result<bool> {
        let served = catalog.served_number(&directory.uri, &directory.table_uri)?;
        // Only a rollback leaves it ahead of the table.
        let latest_id = table.snapshots().latest()?.map(|own| own.id);
        Ok(stored.metadata.current_snapshot_id <= served && served <= latest_id)
    };
    if is_served()? {
        return Ok(None);
    }
    table.context().clock().sleep(PATIENCE);
    Ok((!is_served()?).then(|| format!("the catalog does not serve its view; {CATCH_UP}")))
}

fn is_named(metadata: &TableMetadata, id: i64) -> bool {
    metadata.current_snapshot_id == Some(id)
        || metadata.refs.values().any(|own| own.snapshot_id == id)
}

fn compare(
    table: &LoadedTable,
    directory: &Directory,
    listed: &iceberg::Snapshot,
    snapshot: &Snapshot,
) -> Result<()> {
    let rules = Readability::of(table.layout(), snapshot)?;
    let version = TableVersion::read(table.layout(), snapshot)?;
    if rules.obstacle_in(&version)?.is_some() {
        return Err(Error::corrupt("its files do not give its rows unless Paimon reads them"));
    }
    let mut files = ListedFiles::read(directory, listed)?;
    for id in version.buckets(Scope::All)? {
        let bucket = rules.shown(&version, &id)?;
        let vectors = DeletionVectors::read(table.layout(), &bucket.deletion_vector_files)?;
        for file in &bucket.files {
            let uri = directory.data_uri(&table.layout().file_path(&id, &file.file_name)?);
            if files.data.remove(plain(&uri)) != Some((file.row_count, file.file_size_bytes)) {
                return Err(Error::corrupt(format!("it lacks {uri}, or has other figures for it")));
            }
            let deleted = match files.deletes.remove(plain(&uri)) {
                Some(own) => read_deletes(directory.read(&own.path)?, &own)
                    .map_err(|error| error.context(&own.path))?,
                None => DeletionVector::default(),
            };
            if deleted != vectors.of(&file.file_name).cloned().unwrap_or_default() {
                return Err(Error::corrupt(format!(
                    "it deletes other rows of {uri} than Paimon does"
                )));
            }
        }
    }
    match files.data.keys().chain(files.deletes.keys()).next() {
        Some(path) => Err(Error::corrupt(format!("it has {path}, which Paimon's snapshot lacks"))),
        None => Ok(()),
    }
}

/// A snapshot's live entries, by the plain paths of their data files.
#[derive(Default)]
struct ListedFiles {
    /// Each file's rows and bytes.
    data: HashMap<String, (u64, u64)>,
    deletes: HashMap<String, ContentFile>,
}

impl ListedFiles {
    fn read(directory: &Directory, listed: &iceberg::Snapshot) -> Result<Self> {
        let mut files = Self::default();
        let mut tally = Tally::default();
        for manifest in directory.manifests(&listed.manifest_list)? {
            for iceberg::Entry { file, .. } in directory.entries(&manifest)? {
                tally.add(&file);
                let path = plain(file.subject()).to_owned();
                let is_repeated = match file.data_path {
                    None => files
                        .data
                        .insert(path.clone(), (file.record_count, file.size_bytes))
                        .is_some(),
                    Some(_) => files.deletes.insert(path.clone(), file).is_some(),
                };
                if is_repeated {
                    return Err(Error::corrupt(format!("it has {path} twice")));
                }
            }
        }
        let is_miscounted =
            [RECORDS, POSITION_DELETES].iter().any(|own| tally.of(own) != total(listed, own));
        if is_miscounted && listed.summary.contains_key(SETTINGS) {
            return Err(Error::corrupt("its summary counts other rows than its manifests"));
        }
        Ok(files)
    }
}
