//! Tells from two readings of the catalog whether a table's rows have changed without the log.
//!
//! Any number of statements may lie between the two, and the log names a row's columns only by name
//! and type. So a mix that could hide a column behind another's name counts as a change of the rows.

use std::collections::BTreeSet;

use alluvium_core::{Result, excerpt};
use serde::Deserialize;

use super::connection::Connection;
use crate::cdc::database::shape::Column;
use crate::cdc::database::{Shape, ShapeChange};
use crate::cdc::widening::widened;

pub(super) fn compare(old: &Shape, new: &Shape) -> ShapeChange {
    let place =
        |own: &Column| new.columns.iter().position(|new| new.facts.number == own.facts.number);
    let places = Vec::from_iter(old.columns.iter().map(place));
    match cause(old, new, &places) {
        Some(cause) => ShapeChange::Rows(cause),
        None => old.change_to(new, places),
    }
}

fn cause(old: &Shape, new: &Shape, places: &[Option<usize>]) -> Option<String> {
    if old.id != new.id {
        return Some("another table has taken its name".into());
    }
    if old.membership != new.membership {
        return Some("it has been out of the publication".into());
    }
    if old.files.keys().any(|partition| !new.files.contains_key(partition)) {
        return Some("a partition has been dropped or detached".into());
    }
    let kept =
        || old.columns.iter().zip(places).filter_map(|(own, &at)| Some((own, &new.columns[at?])));
    let added = Vec::from_iter((0..new.columns.len()).filter(|&at| !places.contains(&Some(at))));
    // VACUUM FULL and TRUNCATE change no column's definition, and the log has the latter. It lacks
    // that of a partition.
    let is_rewritten = |(own, file): (&u32, &u32)| new.files[own] != *file;
    let is_redefined =
        !added.is_empty() || kept().any(|(old, new)| old.facts.revision != new.facts.revision);
    let is_partitioned = old.files.keys().any(|own| own.to_string() != old.id);
    if old.files.iter().any(is_rewritten) && (is_redefined || is_partitioned) {
        return Some("a statement has rewritten its rows".into());
    }
    let has_dropped = places.contains(&None);
    if old.slot_count + added.len() != new.slot_count || has_dropped && !added.is_empty() {
        return Some("columns have been both added and dropped".into());
    }
    if let Some(column) =
        added.iter().map(|&at| &new.columns[at]).find(|own| own.facts.has_backfill)
    {
        return Some(format!("column {} has been added with a default", excerpt(&column.name)));
    }
    let (column, _) = kept().find(|(old, new)| !keeps_values(old, new))?;
    Some(format!("the type of column {} has changed", excerpt(&column.name)))
}

fn keeps_values(old: &Column, new: &Column) -> bool {
    // `varchar` and `text` differ only in their limit.
    let is_text = |own: &Column| ["25", "1043"].contains(&&*own.facts.type_name);
    let members = BTreeSet::from_iter(&new.facts.members);
    let kind = new.codec.kind();
    (old.facts.type_name == new.facts.type_name || is_text(old) && is_text(new))
        && old.facts.members.iter().all(|own| members.contains(own))
        && widened(&old.codec.kind(), &kind) == Some(kind)
}

#[derive(Deserialize)]
struct NewPartition {
    name: String,
    /// The transaction that has both made and attached it, if one has.
    maker: Option<String>,
}

/// Whether a new partition may have had rows when it was attached. Making one every day must not cost
/// a new copy.
pub(super) fn brings_rows(connection: &mut Connection, partition: u32) -> Result<bool> {
    let found = connection.select::<NewPartition>(&format!(
        "SELECT c.oid::regclass::text AS name, CASE WHEN t.xmin = i.xmin THEN t.xmin::text END AS maker
         FROM pg_class c JOIN pg_type t ON t.oid = c.reltype JOIN pg_inherits i ON i.inhrelid = c.oid
         WHERE c.oid = {partition}"
    ))?;
    let [NewPartition { name, maker }] = &found[..] else { return Ok(true) };
    let root = format!("SELECT pg_partition_root({partition})::regclass::text");
    let root = connection.value(&root)?.unwrap_or(name.clone());
    // The user may have the right to read only the root.
    let is_readable =
        connection.value(&format!("SELECT has_table_privilege({partition}, 'SELECT')"))?;
    let source = if is_readable.as_deref() == Some("t") { name } else { &root };
    let condition =
        maker.as_ref().map_or(String::new(), |maker| format!("AND xmin::text = '{maker}'"));
    let row = format!("SELECT 1 FROM {source} WHERE tableoid = {partition} {condition} LIMIT 1");
    Ok(connection.value(&row)?.is_some())
}
