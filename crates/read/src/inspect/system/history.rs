//! The system tables that are about the table as a whole.

use std::time::Duration;

use alluvium_core::{Datum, Error, Field, Result, wall_clock};
use alluvium_format::Snapshot;
use alluvium_meta::{LoadedTable, Tag};
use serde::Serialize;

use super::{Rows, number, or_null, text, wall_time};

pub(super) const SNAPSHOTS: &str = "
    snapshot_id BIGINT NOT NULL, schema_id BIGINT NOT NULL, commit_user STRING NOT NULL,
    commit_identifier BIGINT NOT NULL, commit_kind STRING NOT NULL, commit_time TIMESTAMP(3) NOT NULL,
    base_manifest_list STRING NOT NULL, delta_manifest_list STRING NOT NULL,
    changelog_manifest_list STRING, total_record_count BIGINT, delta_record_count BIGINT,
    changelog_record_count BIGINT, watermark BIGINT, next_row_id BIGINT, operation STRING";
pub(super) const SCHEMAS: &str = "
    schema_id BIGINT NOT NULL, fields STRING NOT NULL, partition_keys STRING NOT NULL,
    primary_keys STRING NOT NULL, options STRING NOT NULL, comment STRING,
    update_time TIMESTAMP(3) NOT NULL";
pub(super) const OPTIONS: &str = "key STRING NOT NULL, value STRING NOT NULL";
pub(super) const TAGS: &str = "
    tag_name STRING NOT NULL, snapshot_id BIGINT NOT NULL, schema_id BIGINT NOT NULL,
    commit_time TIMESTAMP(3) NOT NULL, record_count BIGINT, create_time TIMESTAMP(3),
    time_retained STRING";
pub(super) const AGGREGATION_FIELDS: &str = "
    field_name STRING NOT NULL, field_type STRING NOT NULL, function STRING, function_options STRING,
    comment STRING";
pub(super) const CONSUMERS: &str = "consumer_id STRING NOT NULL, next_snapshot_id BIGINT NOT NULL";

pub(super) fn snapshots(table: &LoadedTable) -> Result<Rows> {
    let row = |snapshot: Snapshot| {
        vec![
            number(snapshot.id),
            number(snapshot.schema_id),
            text(snapshot.commit_user),
            number(snapshot.commit_identifier),
            text(snapshot.commit_kind),
            instant(snapshot.time_millis),
            text(snapshot.base_manifest_list),
            text(snapshot.delta_manifest_list),
            or_null(snapshot.changelog_manifest_list, text),
            or_null(snapshot.total_record_count, number),
            or_null(snapshot.delta_record_count, number),
            or_null(snapshot.changelog_record_count, number),
            or_null(snapshot.watermark, number),
            or_null(snapshot.next_row_id, number),
            or_null(snapshot.other_fields.get("operation").and_then(|value| value.as_str()), text),
        ]
    };
    let found = table
        .snapshots()
        .ids()?
        .into_iter()
        .filter_map(|id| table.snapshots().find(id).transpose());
    found.map(|snapshot| snapshot.map(row)).collect()
}

pub(super) fn schemas(table: &LoadedTable) -> Result<Rows> {
    let row = |id| {
        let schema = table.layout().schemas().get(id)?;
        Ok(vec![
            number(id),
            json(&schema.fields)?,
            json(&schema.partition_keys)?,
            json(&schema.primary_keys)?,
            json(&schema.options)?,
            or_null(schema.comment.as_ref(), text),
            instant(schema.time_millis),
        ])
    };
    table.layout().schemas().ids()?.into_iter().map(row).collect()
}

pub(super) fn options(table: &LoadedTable) -> Result<Rows> {
    let schema = table.layout().schemas().latest()?.unwrap_or_else(|| table.schema().clone());
    Ok(schema.options.iter().map(|(key, value)| vec![text(key), text(value)]).collect())
}

pub(super) fn tags(table: &LoadedTable) -> Result<Rows> {
    let row = |Tag { name, snapshot, creation_time, retention }| {
        vec![
            text(name),
            number(snapshot.id),
            number(snapshot.schema_id),
            instant(snapshot.time_millis),
            or_null(snapshot.total_record_count, number),
            or_null(creation_time, |time| wall_time(time.and_utc().timestamp_millis())),
            or_null(retention.map(iso_duration), text),
        ]
    };
    Ok(table.tags().all()?.into_iter().map(row).collect())
}

pub(super) fn consumers(table: &LoadedTable) -> Result<Rows> {
    let consumers = table.consumers().all()?.into_iter();
    let mut rows: Rows = consumers
        .map(|consumer| vec![text(consumer.id), number(consumer.next_snapshot_id)])
        .collect();
    rows.sort();
    Ok(rows)
}

fn instant(millis: i64) -> Datum {
    wall_time(wall_clock::at_instant(millis))
}

fn json(value: &impl Serialize) -> Result<Datum> {
    serde_json::to_string(value).map(text).map_err(Error::internal)
}

/// Spells a duration, as in `PT36H` and `PT1M0.5S`.
fn iso_duration(duration: Duration) -> String {
    let part = |count: u64, unit| if count > 0 { format!("{count}{unit}") } else { String::new() };
    let minutes = duration.as_secs() / 60;
    let seconds = duration.as_secs() % 60;
    let rest = Duration::new(seconds, duration.subsec_nanos());
    let rest = if rest.is_zero() && minutes > 0 {
        String::new()
    } else {
        format!("{}S", rest.as_secs_f64())
    };
    format!("PT{}{}{rest}", part(minutes / 60, 'H'), part(minutes % 60, 'M'))
}

pub(super) fn aggregation_fields(table: &LoadedTable) -> Result<Rows> {
    let schema = table.layout().schemas().latest()?.unwrap_or_else(|| table.schema().clone());
    let row = |field: &Field| {
        let prefix = format!("fields.{}.", field.name);
        let own = schema.options.iter().filter(|(key, _)| key.starts_with(&prefix));
        let (keys, values): (Vec<_>, Vec<_>) = own.map(|(key, value)| (&**key, &**value)).unzip();
        let [keys, values] = [keys, values].map(|all| text(format!("[{}]", all.join(", "))));
        vec![
            text(&field.name),
            text(&field.data_type),
            values,
            keys,
            or_null(field.description.as_ref(), text),
        ]
    };
    Ok(schema.fields.iter().map(row).collect())
}
