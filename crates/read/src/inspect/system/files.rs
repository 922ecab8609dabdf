//! The system tables that are about one snapshot's files.

use std::collections::BTreeMap;

use alluvium_core::cast::{Loss, cast_stored};
use alluvium_core::{
    BinaryRow, DataFileMeta, Datum, Field, FileSource, Result, TypeKind, java_text,
};
use alluvium_format::{ManifestMeta, Snapshot};
use alluvium_meta::{BucketFiles, LoadedTable};

use super::{Rows, number, or_null, text, wall_time};

pub(super) const FILES: &str = "
    partition STRING, bucket INT NOT NULL, file_path STRING NOT NULL, file_format STRING NOT NULL,
    schema_id BIGINT NOT NULL, level INT NOT NULL, record_count BIGINT NOT NULL,
    file_size_in_bytes BIGINT NOT NULL, min_key STRING, max_key STRING,
    null_value_counts STRING NOT NULL, min_value_stats STRING NOT NULL, max_value_stats STRING NOT NULL,
    min_sequence_number BIGINT, max_sequence_number BIGINT, creation_time TIMESTAMP(3),
    deleteRowCount BIGINT, file_source STRING, first_row_id BIGINT, write_cols ARRAY<STRING>";
pub(super) const PARTITIONS: &str = "
    partition STRING, record_count BIGINT NOT NULL, file_size_in_bytes BIGINT NOT NULL,
    file_count BIGINT NOT NULL, last_update_time TIMESTAMP(3), created_at TIMESTAMP(3),
    created_by STRING, updated_by STRING, options STRING, total_buckets INT NOT NULL,
    done BOOLEAN NOT NULL, deleted_record_count BIGINT";
pub(super) const BUCKETS: &str = "
    partition STRING, bucket INT NOT NULL, record_count BIGINT NOT NULL,
    file_size_in_bytes BIGINT NOT NULL, file_count BIGINT NOT NULL, last_update_time TIMESTAMP(3)";
pub(super) const MANIFESTS: &str = "
    file_name STRING NOT NULL, file_size BIGINT NOT NULL, num_added_files BIGINT NOT NULL,
    num_deleted_files BIGINT NOT NULL, schema_id BIGINT NOT NULL, min_partition_stats STRING,
    max_partition_stats STRING, min_row_id BIGINT, max_row_id BIGINT";

pub(super) fn files(table: &LoadedTable, snapshot: Option<&Snapshot>) -> Result<Rows> {
    let all_bucket_files = table.version(snapshot)?.all_files()?;
    all_bucket_files
        .iter()
        .flat_map(|bucket_files| {
            bucket_files.files.iter().map(|file| file_row(table, bucket_files, file))
        })
        .collect()
}

pub(super) fn partitions(table: &LoadedTable, snapshot: Option<&Snapshot>) -> Result<Rows> {
    let row = |all_bucket_files: &[BucketFiles]| {
        let vectors = all_bucket_files
            .iter()
            .flat_map(|bucket_files| &bucket_files.deletion_vector_files)
            .flat_map(|file| &file.vectors);
        let deleted_count: Option<u64> = vectors.map(|vector| vector.deleted_row_count).sum();
        let label = text(table.layout().partitions().label(&all_bucket_files[0].bucket.partition)?);
        // Only a metastore knows who made a partition, and whether it is done.
        let unknown = vec![Datum::Null; 4];
        let rest = vec![
            number(all_bucket_files[0].total_buckets),
            Datum::Boolean(false),
            or_null(deleted_count, number),
        ];
        Ok([vec![label], totals(all_bucket_files), unknown, rest].concat())
    };
    table
        .version(snapshot)?
        .all_files()?
        .chunk_by(|left, right| left.bucket.partition == right.bucket.partition)
        .map(row)
        .collect()
}

pub(super) fn buckets(table: &LoadedTable, snapshot: Option<&Snapshot>) -> Result<Rows> {
    let row = |bucket_files: BucketFiles| {
        Ok([
            vec![
                partition(table, &bucket_files.bucket.partition)?,
                number(bucket_files.bucket.bucket),
            ],
            totals(&[bucket_files]),
        ]
        .concat())
    };
    table.version(snapshot)?.all_files()?.into_iter().map(row).collect()
}

pub(super) fn manifests(table: &LoadedTable, snapshot: Option<&Snapshot>) -> Result<Rows> {
    let Some(snapshot) = snapshot else { return Ok(Vec::new()) };
    let row = |manifest: ManifestMeta| {
        Ok(vec![
            text(manifest.file_name),
            number(manifest.file_size_bytes),
            number(manifest.added_file_count),
            number(manifest.deleted_file_count),
            number(manifest.schema_id),
            partition(table, &manifest.partition_stats.min_values)?,
            partition(table, &manifest.partition_stats.max_values)?,
            or_null(manifest.row_ids[0], number),
            or_null(manifest.row_ids[1], number),
        ])
    };
    table
        .layout()
        .manifests()
        .of_snapshot(snapshot)?
        .into_iter()
        .chain(table.layout().manifests().changelog(snapshot)?)
        .map(row)
        .collect()
}

fn file_row(
    table: &LoadedTable,
    bucket_files: &BucketFiles,
    file: &DataFileMeta,
) -> Result<Vec<Datum>> {
    let path = table.layout().file_path(&bucket_files.bucket, &file.file_name)?;
    let [null_counts, mins, maxes] = statistics(table, file)?;
    Ok(vec![
        partition(table, &bucket_files.bucket.partition)?,
        number(bucket_files.bucket.bucket),
        text(file.external_path.clone().unwrap_or_else(|| table.storage().location_of(&path))),
        text(file.file_name.rsplit('.').next().unwrap_or_default()),
        number(file.schema_id),
        number(file.level),
        number(file.row_count),
        number(file.file_size_bytes),
        key(table, &file.min_key)?,
        key(table, &file.max_key)?,
        null_counts,
        mins,
        maxes,
        number(file.min_sequence_number),
        number(file.max_sequence_number),
        or_null(file.creation_time_millis, wall_time),
        or_null(file.delete_row_count, number),
        or_null(file.file_source, |source| {
            text(if source == FileSource::Append { "APPEND" } else { "COMPACT" })
        }),
        or_null(file.first_row_id, number),
        // Only data evolution, which is refused, writes some of the columns.
        Datum::Null,
    ])
}

/// Records, bytes, files, and when the newest file was made.
fn totals(all_bucket_files: &[BucketFiles]) -> Vec<Datum> {
    let files = || all_bucket_files.iter().flat_map(|bucket_files| &bucket_files.files);
    vec![
        number(files().map(|file| file.row_count).sum::<u64>()),
        number(files().map(|file| file.file_size_bytes).sum::<u64>()),
        number(files().count()),
        or_null(files().filter_map(|file| file.creation_time_millis).max(), wall_time),
    ]
}

/// Spells a partition, as in `{2024-02-29, Oslo}`.
pub(super) fn partition(table: &LoadedTable, values: &BinaryRow) -> Result<Datum> {
    let types = table.layout().partitions().types();
    let texts = types
        .iter()
        .zip(values.decode(types)?)
        .map(|(kind, value)| java_text::of_value(kind, &value));
    Ok(text(format!("{{{}}}", texts.collect::<Result<Vec<_>>>()?.join(", "))))
}

/// Spells a key, as in `[7, a]`.
fn key(table: &LoadedTable, values: &BinaryRow) -> Result<Datum> {
    let types = table.layout().record_layout().key_types();
    let texts =
        types.iter().zip(values.decode(&types)?).map(|(kind, value)| stored_text(kind, &value));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    Ok(if texts.is_empty() { Datum::Null } else { text(format!("[{}]", texts.join(", "))) })
}

/// Null counts, least and greatest values of today's columns, each as in `{a=1, b=null}`.
fn statistics(table: &LoadedTable, file: &DataFileMeta) -> Result<[Datum; 3]> {
    let schema = table.layout().schemas().get(file.schema_id)?;
    let stats = &file.value_stats;
    let counted = file.counted_fields(&schema);
    let types: Vec<_> = counted.iter().map(|field| field.data_type.kind.clone()).collect();
    let bounds = [stats.min_values.decode(&types)?, stats.max_values.decode(&types)?];
    let mut by_name = BTreeMap::new();
    for Field { id, name, data_type, .. } in &table.schema().fields {
        let kind = &data_type.kind;
        let at = counted.iter().position(|field| field.id == *id);
        let null_count = match at {
            Some(at) => stats.null_counts.get(at).copied().flatten(),
            None => schema.field_by_id(*id).is_none().then_some(file.row_count as i64),
        };
        let bound = |values: &[Datum]| {
            stored_text(
                kind,
                &at.and_then(|at| retyped(&values[at], &types[at], kind)).unwrap_or(Datum::Null),
            )
        };
        let null_count = stored_text(&TypeKind::BigInt, &or_null(null_count, number))?;
        by_name.insert(name, [null_count, bound(&bounds[0])?, bound(&bounds[1])?]);
    }
    Ok([0, 1, 2].map(|which| {
        let pairs: Vec<_> =
            by_name.iter().map(|(name, texts)| format!("{name}={}", texts[which])).collect();
        text(format!("{{{}}}", pairs.join(", ")))
    }))
}

fn retyped(value: &Datum, from: &TypeKind, to: &TypeKind) -> Option<Datum> {
    if from == to {
        return Some(value.clone());
    }
    Datum::from_array(&cast_stored(&value.to_array(from).ok()?, from, to, Loss::Accepted).ok()?, 0)
        .ok()
}

/// Spells a value as Java holds it: a date is a number. Where Java prints the address of a binary,
/// this is its hex.
fn stored_text(kind: &TypeKind, value: &Datum) -> Result<String> {
    match *value {
        Datum::Integer(value) => Ok(value.to_string()),
        Datum::Timestamp { millis, nanos } => {
            java_text::date_time(millis, nanos).map(java_text::iso_timestamp)
        }
        Datum::Bytes(ref bytes) if kind.is_binary() => Ok(hex::encode(bytes)),
        _ => java_text::of_value(kind, value),
    }
}
