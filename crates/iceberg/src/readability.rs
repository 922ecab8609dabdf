//! Whether a snapshot's files, read as they are, give the rows that Paimon's readers get.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::options::{FileFormat, OptionMap, TableOptions};
use alluvium_core::{BucketId, DataFileMeta, Result, TableSchema};
use alluvium_format::{CommitKind, DataFile, Snapshot, TableLayout};
use alluvium_meta::{BucketFiles, Scope, TableVersion};

const COMPACT: &str = "⟨a full compaction⟩ brings it up to date";
const REWRITE: &str =
    "⟨a full compaction under 'compaction.force-rewrite-all-files'⟩ rewrites such files";

/// The rules of one snapshot. A method that returns an *obstacle* says why it is not readable.
pub(crate) struct Readability<'a> {
    layout: &'a TableLayout,
    pub schema: Arc<TableSchema>,
    /// As they are stored, since every job must come to the same result.
    options: TableOptions,
}

impl<'a> Readability<'a> {
    pub(crate) fn of(layout: &'a TableLayout, snapshot: &Snapshot) -> Result<Self> {
        let schema = layout.schemas().get(snapshot.schema_id)?;
        let (options, _) = TableOptions::parse_usable(&schema, &schema.options, &OptionMap::new())?;
        Ok(Self { layout, schema, options })
    }

    pub(crate) fn has_key(&self) -> bool {
        self.options.bucket.kind.has_key()
    }

    /// Whether Paimon's readers leave out level 0 too.
    pub(crate) fn hides_level0(&self) -> bool {
        self.options.reads_without_level0()
    }

    /// Whether a bucket's files may hold several records of a key.
    pub(crate) fn may_need_merging(&self) -> bool {
        self.has_key() && !self.hides_level0()
    }

    pub(crate) fn shows(&self, file: &DataFileMeta) -> bool {
        file.level > 0 || !self.hides_level0()
    }

    /// Whether the snapshot is known to be unreadable without a look at its files.
    pub(crate) fn rules_out(&self, snapshot: &Snapshot) -> bool {
        let adds_level0 =
            snapshot.commit_kind == CommitKind::Append && snapshot.delta_record_count > Some(0);
        self.may_need_merging() && adds_level0 || self.schema.iceberg_obstacle().is_some()
    }

    /// A bucket's files that readers see.
    pub(crate) fn shown(&self, version: &TableVersion, bucket: &BucketId) -> Result<BucketFiles> {
        let mut files = version.bucket(bucket)?;
        files.hide_uncompacted(&self.options);
        Ok(files)
    }

    pub(crate) fn needs_merging(&self, bucket: &BucketFiles) -> bool {
        let is_one_run = bucket.files.iter().all(|file| file.level == bucket.files[0].level);
        self.may_need_merging()
            && (bucket.has_level0() || !is_one_run && !self.options.has_one_record_per_key())
    }

    pub(crate) fn obstacle_in_file(&self, file: &DataFileMeta) -> Result<Option<String>> {
        // Old files do not count their deletes, but the top level has none.
        let is_top = file.level + 1 >= self.options.compaction.level_count;
        if self.has_key() && file.delete_row_count.map_or(!is_top, |count| count > 0) {
            return Ok(Some(format!("some files have deletes; {COMPACT}")));
        }
        if FileFormat::of_file(&file.file_name).ok() != Some(FileFormat::Parquet) {
            return Ok(Some(format!("some files are not Parquet; {REWRITE}")));
        }
        if file.external_path.is_some() {
            return Ok(Some(
                "some files lie outside the table, by 'data-file.external-paths'".into(),
            ));
        }
        if file.schema_id == self.schema.id {
            return Ok(None);
        }
        let change = self.schema.iceberg_change_since(&*self.layout.schemas().get(file.schema_id)?);
        Ok(change.map(|change| format!("{change}; {REWRITE}")))
    }

    /// Looks at every file, and opens the oldest of each schema.
    pub(crate) fn obstacle_in(&self, version: &TableVersion) -> Result<Option<String>> {
        if let Some(obstacle) = self.schema.iceberg_obstacle() {
            return Ok(Some(obstacle));
        }
        let mut oldest: HashMap<i64, (BucketId, Arc<DataFileMeta>)> = HashMap::new();
        // The last partitions are the likeliest to have new rows.
        for id in version.buckets(Scope::All)?.into_iter().rev() {
            let bucket = self.shown(version, &id)?;
            if self.needs_merging(&bucket) {
                return Ok(Some(format!("Iceberg's readers cannot merge records; {COMPACT}")));
            }
            for file in bucket.files {
                if let Some(obstacle) = self.obstacle_in_file(&file)? {
                    return Ok(Some(obstacle));
                }
                let known = oldest.get(&file.schema_id);
                if known
                    .is_none_or(|(_, known)| file.creation_time_millis < known.creation_time_millis)
                {
                    oldest.insert(file.schema_id, (id.clone(), file));
                }
            }
        }
        for (bucket, file) in oldest.values() {
            if !DataFile::has_field_ids(self.layout, bucket, file)? {
                return Ok(Some(format!(
                    "files of Paimon before 1.0 lack the ids of their columns; {REWRITE}"
                )));
            }
        }
        Ok(None)
    }
}
