//! The procedures of tags, consumers and rollback.

use std::sync::Arc;
use std::time::Duration;

use alluvium::{DeletionMode, RollbackTarget, Table};
use alluvium_core::options::parse_duration;
use alluvium_core::{Error, Result};
use arrow::array::{Int64Array, StringArray};

use super::{Call, numbers, success, texts};
use crate::Rows;

fn take_retention(call: &mut Call) -> Result<Option<Duration>> {
    call.arguments.take::<String>("time_retained")?.map(|text| parse_duration(&text)).transpose()
}

pub(super) fn create_tag(call: &mut Call) -> Result<Rows> {
    let name = call.arguments.require::<String>("tag")?;
    let snapshot_id = call.arguments.take("snapshot_id")?;
    let retention = take_retention(call)?;
    call.table()?.create_tag(&name, snapshot_id, retention).and_then(|_| success())
}

pub(super) fn delete_tag(call: &mut Call) -> Result<Rows> {
    let names = call.arguments.require::<String>("tag")?;
    names.split(',').try_for_each(|name| {
        call.table()?.delete_tag(name.trim(), DeletionMode::Delete).map(drop)
    })?;
    success()
}

/// Tags the first snapshot from that time on.
pub(super) fn create_tag_from_timestamp(call: &mut Call) -> Result<Rows> {
    let name = call.arguments.require::<String>("tag")?;
    let millis = call.arguments.require("timestamp")?;
    let retention = take_retention(call)?;
    let table = call.table()?;
    let (_, first) = table.snapshots_around(|own| own.time_millis < millis)?;
    let tagged = table.tagged_snapshots()?.into_iter().map(|(_, snapshot, _)| snapshot);
    let first =
        tagged.filter(|own| own.time_millis >= millis).chain(first).min_by_key(|own| own.id);
    let first = first.ok_or_else(|| Error::not_found("no snapshot is as new as the timestamp"))?;
    table.create_tag(&name, Some(first.id), retention)?;
    let watermark = first.watermark.map_or("null".into(), |own| own.to_string());
    Rows::of_columns([
        ("tagName", Arc::new(StringArray::from(vec![name])) as _),
        ("snapshot", Arc::new(Int64Array::from(vec![first.id])) as _),
        ("commit_time", Arc::new(Int64Array::from(vec![first.time_millis])) as _),
        ("watermark", Arc::new(StringArray::from(vec![watermark])) as _),
    ])
}

/// Deletes the tags whose retention is over, and those that were made before `older_than`.
pub(super) fn expire_tags(call: &mut Call) -> Result<Rows> {
    let age = call.take_age()?;
    let table = call.table()?;
    let now_millis = table.context().clock().now_millis();
    let mut names = Vec::from_iter(
        table
            .tags()?
            .into_iter()
            .filter(|own| own.expiry_time_millis.is_some_and(|own| own < now_millis))
            .map(|own| own.name),
    );
    for (name, _, creation_millis) in table.tagged_snapshots()? {
        let is_old = age.is_some_and(|age| creation_millis < now_millis - age.as_millis() as i64);
        names.extend((is_old && !names.contains(&name)).then_some(name));
    }
    for name in &names {
        table.delete_tag(name, DeletionMode::Delete)?;
    }
    texts(names, "No expired tags.")
}

/// Without a snapshot, it deletes the consumer.
pub(super) fn reset_consumer(call: &mut Call) -> Result<Rows> {
    let name = call.arguments.require::<String>("consumer_id")?;
    let next_id = call.arguments.take("next_snapshot_id")?;
    let table = call.table()?;
    if let Some(id) = next_id
        && table.snapshot_time_millis(id)?.is_none()
    {
        return Err(Error::not_found(format!("there is no snapshot {id}")));
    }
    table.hold_snapshots(&name, next_id).and_then(|()| success())
}

pub(super) fn rollback_to(call: &mut Call) -> Result<Rows> {
    let target = match (call.arguments.take::<String>("tag")?, call.arguments.take("snapshot_id")?)
    {
        (Some(tag), None) => RollbackTarget::Tag(tag),
        (None, Some(id)) => RollbackTarget::Snapshot(id),
        _ => {
            return Err(Error::invalid_argument("it takes either the argument tag or snapshot_id"));
        }
    };
    roll_back(call.table()?, &target)
}

pub(super) fn rollback_to_timestamp(call: &mut Call) -> Result<Rows> {
    let millis = call.arguments.require("timestamp")?;
    let table = call.table()?;
    let (last, _) = table.snapshots_around(|own| own.time_millis <= millis)?;
    let last = last
        .ok_or_else(|| Error::not_found("no snapshot that is left is as old as the timestamp"))?;
    roll_back(table, &RollbackTarget::Snapshot(last.id))
}

fn roll_back(table: &Table, target: &RollbackTarget) -> Result<Rows> {
    let latest_id = || Ok::<_, Error>(table.latest_snapshot_id()?.unwrap_or(0));
    let previous_id = latest_id()?;
    table.rollback(target, DeletionMode::Delete)?;
    numbers([("previous_snapshot_id", previous_id), ("current_snapshot_id", latest_id()?)])
}
