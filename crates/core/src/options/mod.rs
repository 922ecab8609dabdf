//! Paimon's options, parsed once into small typed groups.
//!
//! Every option is honoured, refused by name, or known not to affect results: see `registry`.

mod aggregate;
mod bucket;
mod buffer;
mod changelog;
mod combinations;
mod commit;
mod compaction;
mod comparison;
mod engine;
mod file;
mod file_format;
mod file_index;
mod iceberg;
#[cfg(test)]
mod manual_tests;
mod merge;
mod partition;
mod reader;
mod registry;
mod scan;
mod stats;
mod storable;
mod support;
mod units;
mod upkeep;
mod usable;

use indexmap::IndexMap;

use crate::{Error, Result, TableSchema};
pub use aggregate::{Aggregate, AggregateFunction, NestedUpdate, NullKeys};
pub use bucket::{BucketOptions, TableKind};
pub use buffer::BufferOptions;
pub use changelog::{ChangelogOptions, ChangelogProducer, DeletionVectorOptions};
pub use commit::{CommitOptions, ManifestOptions};
pub use compaction::{CompactionOptions, RecordExpiryOptions};
pub(crate) use comparison::{effective_value, is_same_option, shapes_merges};
pub use comparison::{stored_difference, with_overrides};
pub use engine::{ColumnRule, ColumnRules, MergeEngine, SequenceGroup};
pub use file::FileOptions;
pub use file_format::{Compression, FileFormat};
pub use file_index::{BloomFilterOptions, FileIndexOptions};
pub use iceberg::{IcebergOptions, IcebergStorage};
pub use merge::{MergeOptions, RowOptions};
pub use partition::PartitionOptions;
use reader::OptionReader;
pub use registry::check_spelling;
pub use registry::{is_known, is_known_by_name};
pub use scan::{IncrementalMode, ScanMode, ScanOptions};
pub use stats::{StatsMode, StatsOptions};
pub(crate) use storable::check_storable;
pub use support::{Access, check_support};
pub use units::{parse_duration, parse_size};
pub use upkeep::{
    AutomaticTagOptions, PartitionExpiryOptions, Retention, TagTrigger, UpkeepOptions,
};
pub use usable::OptionFaults;

const MIB: u64 = 1 << 20;
const MAX_INT: usize = i32::MAX as usize;

/// Has no effect. Alluvium 0.1.0 wrote Parquet's delta encodings in the tables that store `true`.
pub const DELTA_ENCODING: &str = "alluvium.parquet.delta-encoding";
/// What a job of change events remembers of the table's source.
pub const SOURCE_FACTS: &str = "alluvium.source";
/// Says why the table differs from its source in a way that no event will mend.
pub const NEEDS_NEW_COPY: &str = "alluvium.needs-new-copy";
/// The database's table that a mirror has made this one from.
pub const MIRROR_SOURCE: &str = "alluvium.mirror.source";
/// Marks a table whose first copy from a database is not complete.
pub const MIRROR_COPYING: &str = "alluvium.mirror.copying";

pub(crate) const ORC_LEGACY_INSTANTS: &str = "orc.timestamp-ltz.legacy.type";

/// Option keys and their values as text.
pub type OptionMap = IndexMap<String, String>;

/// All options of one table.
#[derive(Debug, Clone)]
pub struct TableOptions {
    /// `bucket*`, `dynamic-bucket.*` and `cross-partition-upsert.*`
    pub bucket: BucketOptions,
    /// The names of partition directories.
    pub partition: PartitionOptions,
    /// `rowkind.field` and `ignore-*`
    pub rows: RowOptions,
    /// `merge-engine` and `sequence.*`
    pub merge: MergeOptions,
    /// `changelog-*`
    pub changelog: ChangelogOptions,
    /// `deletion-vectors.*`
    pub deletion_vectors: DeletionVectorOptions,
    /// `write-buffer-*`
    pub buffer: BufferOptions,
    /// `file.*`, `data-file.*` and `target-file-*`
    pub file: FileOptions,
    /// `metadata.stats-*`
    pub stats: StatsOptions,
    /// `file-index.*`
    pub file_index: FileIndexOptions,
    /// `compaction.*`, `num-*`, `lookup-*` and `write-only`
    pub compaction: CompactionOptions,
    /// `manifest.*`
    pub manifest: ManifestOptions,
    /// `commit.*`, and overwrites.
    pub commit: CommitOptions,
    /// Expiry and tags.
    pub upkeep: UpkeepOptions,
    /// `sink.parallelism`
    pub sink_parallelism: Option<usize>,
}

impl TableOptions {
    /// Parses the options and checks them against the schema's columns.
    pub fn parse(schema: &TableSchema, options: &OptionMap) -> Result<Self> {
        let reader = OptionReader::new(options);
        Self::parse_beside(schema, &reader, UpkeepOptions::parse(&reader)?)
    }

    /// Parses all options but those of upkeep.
    fn parse_beside(
        schema: &TableSchema,
        reader: &OptionReader,
        upkeep: UpkeepOptions,
    ) -> Result<Self> {
        let merge = MergeOptions::parse(reader, schema)?;
        Ok(Self {
            bucket: BucketOptions::parse(reader, schema)?,
            partition: PartitionOptions::parse(reader)?,
            rows: RowOptions::parse(reader, schema)?,
            changelog: ChangelogOptions::parse(reader, schema)?,
            deletion_vectors: DeletionVectorOptions::parse(reader)?,
            buffer: BufferOptions::parse(reader)?,
            file: FileOptions::parse(reader, schema)?,
            stats: StatsOptions::parse(reader, schema)?,
            file_index: FileIndexOptions::parse(reader, schema)?,
            compaction: CompactionOptions::parse(reader, schema, &merge)?,
            merge,
            manifest: ManifestOptions::parse(reader)?,
            commit: CommitOptions::parse(reader)?,
            upkeep,
            sink_parallelism: reader.number("sink.parallelism", 1..=1024)?,
        })
    }

    /// The shapes of the table's data files, and of its changelog files if it has any.
    pub fn written_files(&self) -> impl Iterator<Item = &FileOptions> {
        let has_changelog = self.changelog.producer != ChangelogProducer::None;
        [&self.file].into_iter().chain(has_changelog.then_some(&self.changelog.file))
    }

    /// Whether any new data or changelog file may have it.
    pub fn uses_format(&self, format: FileFormat) -> bool {
        self.written_files().any(|file| file.uses(format))
    }

    /// Whether a key is live at most once above level 0, so that those levels need no merge.
    pub fn has_one_record_per_key(&self) -> bool {
        self.merge.uses_lookups && self.deletion_vectors.is_enabled
            || matches!(self.merge.engine, MergeEngine::FirstRow)
    }

    /// Whether a batch read leaves out the rows that are not compacted yet.
    pub fn reads_without_level0(&self) -> bool {
        self.has_one_record_per_key()
            && !(self.deletion_vectors.is_enabled && self.deletion_vectors.merges_on_read)
    }

    /// Whether a key that moves leaves a delete in one bucket and a row in another, neither of
    /// which readers, or streams of a lookup changelog, see before it is compacted.
    pub fn hides_moved_keys(&self) -> bool {
        self.bucket.kind == TableKind::CrossPartition
            && (self.deletion_vectors.is_enabled
                || self.changelog.producer == ChangelogProducer::Lookup)
    }

    /// Whether a file at this level awaits a compaction that readers depend on: for its changelog,
    /// or to be seen at all.
    pub fn requires_compaction(&self, level: u32) -> bool {
        match self.changelog.producer {
            ChangelogProducer::FullCompaction => level < self.compaction.level_count - 1,
            _ => self.merge.uses_lookups && level == 0,
        }
    }

    /// Fails for a table that can be read, but whose rows could not be placed rightly.
    pub fn check_bucket_rules(&self, schema: &TableSchema) -> Result<()> {
        let refusal = if self.bucket.kind == TableKind::CrossPartition
            && self.rows.ignore_delete
            && matches!(self.merge.engine, MergeEngine::Deduplicate)
        {
            "option 'ignore-delete' would keep a key that moves in its old partition too, so it needs the partition columns in the primary key"
        } else if schema
            .project(&self.bucket.key_columns)
            .iter()
            .any(|field| field.data_type.kind.is_nested())
        {
            "a table with buckets, nested columns and no primary key needs the option 'bucket-key'"
        } else {
            return Ok(());
        };
        Err(Error::unsupported(refusal))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TableDefinition;

    pub(super) fn map(pairs: &[(&str, &str)]) -> OptionMap {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    pub(super) fn schema() -> TableSchema {
        let columns = [("k", "BIGINT"), ("s", "STRING"), ("p", "INT")];
        let definition = TableDefinition::from_columns(columns).unwrap();
        definition.primary_key(["k", "p"]).partition_by(["p"]).into_schema(0).unwrap()
    }

    #[test]
    fn bad_values_name_their_option() {
        for (key, value) in [
            ("bucket", "0"),
            ("bucket", "two"),
            ("bucket-key", "s"),
            ("bucket-key", "p"),
            ("bucket-function.type", "random"),
            ("rowkind.field", "k"),
            ("sequence.field", "nothing"),
            ("write-buffer-size", "12 parsecs"),
            ("write-only", "yes"),
            ("num-levels", "1"),
            ("metadata.stats-mode", "truncate(0)"),
            ("fields.nothing.stats-mode", "none"),
            ("file.format", "csv"),
            ("file.format.per.level", "0:lance"),
        ] {
            let options = map(&[("bucket", "2"), (key, value)]);
            let error = TableOptions::parse(&schema(), &options).unwrap_err().to_string();
            assert!(error.contains(&format!("'{key}'")), "{error}");
        }
    }

    #[test]
    fn compaction_limits_derive_from_the_trigger() {
        let options = map(&[("num-sorted-run.compaction-trigger", "3")]);
        let compaction = TableOptions::parse(&schema(), &options).unwrap().compaction;
        assert_eq!((compaction.stop_run_count, compaction.level_count), (6, 4));
    }
}
