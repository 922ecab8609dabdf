//! What Alluvium does about each of Paimon's options.
//!
//! A `*` in a name stands for any text. The first table that matches decides.

use super::ORC_LEGACY_INSTANTS;
use super::storable::java_options;
use crate::{Error, Result};

/// What a missing feature makes impossible.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Blocks {
    Everything,
    Reads,
    Writes,
    /// The upkeep that follows a commit, which `write-only` leaves to another job.
    Upkeep,
    /// Even a `write-only` job.
    WritesAndUpkeep,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Honoured, and decides what is stored, so it cannot change for one run.
    Stored { default: Option<&'static str> },
    /// Honoured, and may change for one run.
    Tuning,
    /// Honoured as stored, whichever job updates the Iceberg metadata. It may change under a writer.
    Iceberg,
    /// Switches on a missing feature, unless it has one of the `off` values.
    Missing { blocks: Blocks, off: &'static [&'static str] },
    /// Cannot affect results.
    Inert,
}

const STORED: &[(&str, Option<&str>)] = &[
    ("bucket", Some("-1")),
    ("bucket-key", None),
    ("bucket-function.type", Some("default")),
    ("dynamic-bucket.initial-buckets", None),
    ("dynamic-bucket.max-buckets", Some("-1")),
    ("cross-partition-upsert.index-ttl", None),
    ("partition.default-name", Some("__DEFAULT_PARTITION__")),
    ("partition.legacy-name", Some("true")),
    ("rowkind.field", None),
    ("ignore-delete", Some("false")),
    ("ignore-update-before", Some("false")),
    ("sequence.field", None),
    ("sequence.field.sort-order", Some("ascending")),
    ("write.sequence-number-init-mode", Some("scan")),
    ("data-file.thin-mode", Some("false")),
    (ORC_LEGACY_INSTANTS, Some("true")),
    ("merge-engine", Some("deduplicate")),
    ("aggregation.remove-record-on-delete", Some("false")),
    ("partial-update.remove-record-on-delete", Some("false")),
    ("partial-update.remove-record-on-sequence-group", None),
    ("fields.default-aggregate-function", None),
    ("fields.*.aggregate-function", None),
    ("fields.*.sequence-group", None),
    ("fields.*.ignore-retract", Some("false")),
    ("fields.*.distinct", Some("false")),
    ("fields.*.list-agg-delimiter", Some(",")),
    ("fields.*.nested-key", None),
    ("fields.*.nested-sequence-field", None),
    ("fields.*.nested-key-null-strategy", Some("merge")),
    ("fields.*.count-limit", None),
    ("changelog-producer", Some("none")),
    ("changelog-producer.row-deduplicate", Some("false")),
    ("changelog-producer.row-deduplicate-ignore-fields", None),
    ("changelog-producer.ignore-delete", Some("false")),
    ("changelog-producer.ignore-update-before", Some("false")),
    ("deletion-vectors.enabled", Some("false")),
    ("deletion-vectors.bitmap64", Some("false")),
    ("force-lookup", Some("false")),
    ("primary-key", None),
    ("partition", None),
];

const TUNING: &str = "
    write-only write-buffer-size write-buffer-spillable write-buffer-spill.max-disk-size
    sink.parallelism scan.snapshot-id data-file.prefix target-file-size target-file-row-num
    file.block-size file.compression file.compression.zstd-level parquet.enable.dictionary
    metadata.stats-mode metadata.stats-mode.per.level metadata.stats-dense-store
    metadata.stats-keep-first-n-columns fields.*.stats-mode num-levels
    num-sorted-run.compaction-trigger num-sorted-run.stop-trigger compaction.size-ratio
    compaction.max-size-amplification-percent compaction.small-file-ratio
    compaction.force-up-level-0 compaction.force-rewrite-all-files
    compaction.optimization-interval compaction.total-size-threshold
    compaction.incremental-size-threshold manifest.compression manifest.target-file-size
    manifest.full-compaction-threshold-size manifest.merge-min-count commit.force-compact
    commit.user-prefix commit.max-retries commit.timeout commit.min-retry-wait
    commit.max-retry-wait commit.force-create-snapshot snapshot.ignore-empty-commit
    file.format file.format.per.level file.compression.per.level
    dynamic-partition-overwrite overwrite-upgrade compaction.min.file-num
    dynamic-bucket.target-row-num dynamic-bucket.assigner-parallelism
    alluvium.commit.recheck-files-after snapshot.num-retained.min snapshot.num-retained.max
    snapshot.time-retained snapshot.expire.limit consumer.expiration-time partition.expiration-time
    partition.expiration-check-interval partition.expiration-max-num partition.expiration-strategy
    partition.timestamp-pattern partition.timestamp-formatter end-input.check-partition-expire
    tag.automatic-creation tag.creation-period tag.creation-period-duration tag.creation-delay
    tag.period-formatter tag.automatic-completion tag.num-retained-max tag.default-time-retained
    tag.time-expire-enabled tag.batch.customized-name sink.process-time-zone
    sink.watermark-time-zone lookup-wait lookup-compact lookup-compact.max-interval
    full-compaction.delta-commits deletion-vectors.merge-on-read record-level.expire-time
    record-level.time-field changelog-file.prefix changelog-file.format changelog-file.compression
    changelog-file.stats-mode scan.mode scan.timestamp scan.timestamp-millis scan.watermark
    scan.file-creation-time-millis scan.creation-time-millis scan.tag-name scan.version
    scan.plan-sort-partition scan.bounded.watermark incremental-between
    incremental-between-timestamp incremental-between-scan-mode incremental-between-tag-to-snapshot
    table-read.sequence-number.enabled consumer-id consumer.ignore-progress
    streaming-read-overwrite streaming-read-append-overwrite streaming.read.snapshot.delay
    continuous.discovery-interval file-index.bloom-filter.columns file-index.bloom-filter.*.items
    file-index.bloom-filter.*.fpp file-index.bitmap.columns
    file-index.in-manifest-threshold disable-explicit-type-casting
    add-column-before-partition alter-column-null-to-not-null.disabled source.split.target-size";

const ICEBERG: &str = "
    metadata.iceberg.storage metadata.iceberg.storage-location metadata.iceberg.format-version
    metadata.iceberg.manifest-compression metadata.iceberg.manifest-legacy-version
    metadata.iceberg.compaction.min.file-num metadata.iceberg.previous-versions-max
    metadata.iceberg.delete-after-commit.enabled metadata.iceberg.table-properties.*
    metadata.iceberg.database metadata.iceberg.table metadata.iceberg.uri
    metadata.iceberg.hive-conf-dir metadata.iceberg.hive-client-class
    metadata.iceberg.hive-skip-update-stats metadata.iceberg.rest.*";

const FALSE: &[&str] = &["false"];
const NONE: &[&str] = &["none"];
const UNSET: &[&str] = &[""];

const MISSING: &[(Blocks, &[&str], &str)] = &[
    (Blocks::Everything, &["table"], "type"),
    (Blocks::Everything, &["avro"], "manifest.format"),
    (Blocks::Everything, &["main"], "branch"),
    (
        Blocks::Everything,
        FALSE,
        "sequence.snapshot-ordering data-evolution.enabled pk-clustering-override
         chain-table.enabled query-auth.enabled primary-key.nullable index-file-in-data-file-dir",
    ),
    (
        Blocks::Everything,
        UNSET,
        "data-file.path-directory fields.* blob-field blob-descriptor-field
         blob-view-field video-frame-field vector-field vector.file.format
         scan.fallback-branch scan.fallback-snapshot-branch scan.fallback-delta-branch
         scan.primary-branch",
    ),
    (
        Blocks::Writes,
        FALSE,
        "row-tracking.enabled clustering.incremental commit.discard-duplicate-files
         partition.timestamp-format.strict
         visibility-callback.enabled partition.end-input-to-done variant.inferShreddingSchema",
    ),
    (
        Blocks::Writes,
        UNSET,
        "upsert-key changelog-producer.compaction-interval pk-*.index.columns
         commit.strict-mode.last-safe-snapshot commit.last-safe-snapshot commit.callbacks
         tag.callbacks metastore.tag-to-partition partition.idle-time-to-done
         variant.shreddingSchema",
    ),
    (Blocks::WritesAndUpkeep, UNSET, "data-file.external-paths"),
    (Blocks::Upkeep, FALSE, "tag.create-success-file"),
    (
        Blocks::Upkeep,
        UNSET,
        "changelog.num-retained.min changelog.num-retained.max changelog.time-retained",
    ),
    (Blocks::Reads, NONE, "batch-scan-mode stream-scan-mode"),
    (Blocks::Reads, FALSE, "key-value.sequence_number.enabled"),
    (Blocks::Reads, UNSET, "scan.bucket scan.partitions incremental-to-auto-tag"),
];

/// Resources, layout, pruning aids, other engines' settings, and the details of features whose
/// main switch is in `MISSING`.
const INERT: &str = "
    path auto-create page-size cache-page-size async-file-write local-merge-buffer-size
    write-buffer-for-append write-max-writers-to-spill bucket-append-ordered force-lookup.*
    spill-compression spill-compression.zstd-level
    file.suffix.include.compression file-reader-async-threshold
    file-operation.thread-num read.batch-size write.batch-size write.batch-memory
    delete.force-produce-changelog schema.*
    sort-* local-sort.* local-kv-db.* lookup.* source.* sink.* scan.* streaming-read-* streaming.*
    continuous* consumer.* incremental-* compaction.* manifest.* manifest-sort.* snapshot.* tag.*
    partition.* commit.* metastore.* metadata.iceberg.*
    changelog.* data-file.external-paths.* dynamic-bucket.* cross-partition-upsert.* postpone.*
    deletion-vectors.* deletion-vector.* file-index.* parquet.* orc.* avro.* zorder.* clustering.*
    row-tracking.* data-evolution.* chain-table.* variant.* blob* vector* global-index.*
    scalar-index.* full-text-index.* format-table.* materialized-table.* visibility-callback.*
    schema.* precommit-compact unaware-bucket.* alluvium.parquet.delta-encoding
    alluvium.source alluvium.needs-new-copy alluvium.mirror.source alluvium.mirror.copying";

const OLD_NAMES: &[(&str, &str)] = &[
    ("first-row.ignore-delete", "ignore-delete"),
    ("deduplicate.ignore-delete", "ignore-delete"),
    ("partial-update.ignore-delete", "ignore-delete"),
    ("write.compaction-skip", "write-only"),
    ("changelog-producer.lookup-wait", "lookup-wait"),
    ("log.scan", "scan.mode"),
    ("log.scan.timestamp-millis", "scan.timestamp-millis"),
    ("parquet.variant.shreddingSchema", "variant.shreddingSchema"),
    ("blob.stored-descriptor-fields", "blob-descriptor-field"),
];

pub(super) fn current_name(key: &str) -> &str {
    OLD_NAMES.iter().find(|(old, _)| *old == key).map_or(key, |(_, current)| current)
}

pub(super) fn old_names(key: &str) -> impl Iterator<Item = &'static str> {
    OLD_NAMES.iter().filter(move |(_, current)| *current == key).map(|(old, _)| *old)
}

pub(super) fn patterns() -> impl Iterator<Item = (&'static str, Role)> {
    let all = |names: &'static str, role| names.split_whitespace().map(move |name| (name, role));
    (STORED.iter().map(|&(name, default)| (name, Role::Stored { default })))
        .chain(all(TUNING, Role::Tuning))
        .chain(all(ICEBERG, Role::Iceberg))
        .chain(
            MISSING
                .iter()
                .flat_map(move |&(blocks, off, names)| all(names, Role::Missing { blocks, off })),
        )
        .chain(all(INERT, Role::Inert))
}

fn find(key: &str) -> Option<(&'static str, Role)> {
    let key = current_name(key);
    patterns().find(|(pattern, _)| match pattern.split_once('*') {
        Some((start, end)) => key.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => *pattern == key,
    })
}

pub(super) fn role_of(key: &str) -> Option<Role> {
    find(key).map(|(_, role)| role)
}

/// Whether the key is one of Paimon's options or Alluvium's.
pub fn is_known(key: &str) -> bool {
    find(key).is_some()
}

/// Like [`is_known`], but it is not enough that the key starts like a family of options.
pub fn is_known_by_name(key: &str) -> bool {
    find(key).is_some_and(|(pattern, role)| {
        !pattern.ends_with('*') || role == Role::Iceberg || pattern == "schema.*"
    }) || java_options().any(|(name, _)| name == key)
}

/// Refuses a key that is a slip of the finger away from an option.
pub fn check_spelling(key: &str) -> Result<()> {
    if is_known_by_name(key) {
        return Ok(());
    }
    let column = key.rsplit('.').nth(1).unwrap_or_default();
    let max_distance = if key.len() < 8 { 1 } else { 2 };
    let loosely = |name: &str| name.to_lowercase().replace('_', "-");
    let loose_key = loosely(key);
    let nearest = patterns()
        .map(|(name, _)| name)
        .chain(java_options().map(|(name, _)| name))
        .filter(|name| !name.ends_with('*'))
        .map(|name| name.replace('*', column))
        .map(|name| (strsim::osa_distance(&loosely(&name), &loose_key), name))
        .min();
    match nearest {
        Some((distance, name)) if distance <= max_distance => Err(Error::invalid_argument(
            format!("there is no option '{}'; did you mean '{name}'?", key.escape_debug()),
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_of_javas_has_a_role() {
        let unknown: Vec<_> =
            java_options().map(|(key, _)| key).filter(|key| !is_known(key)).collect();
        assert_eq!(unknown, [""; 0]);
    }

    #[test]
    fn slips_get_a_suggestion_and_free_keys_pass() {
        for (slip, meant) in [
            ("buckets", "bucket"),
            ("Bucket", "bucket"),
            ("fields.My_n.agregate-function", "fields.My_n.aggregate-function"),
            ("sequence.feild", "sequence.field"),
            ("sink.paralelism", "sink.parallelism"),
            ("write_buffer_size", "write-buffer-size"),
        ] {
            assert!(
                check_spelling(slip).unwrap_err().to_string().ends_with(&format!("'{meant}'?"))
            );
        }
        for key in ["owner", "sink.use-managed-memory-allocator", "write.compaction-skip"] {
            check_spelling(key).unwrap();
        }
    }
}
