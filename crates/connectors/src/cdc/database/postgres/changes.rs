//! Tells from two readings of the catalog whether a table's rows have changed without the log.
//!
//! Any number of statements may lie between the two, and the log names a row's columns only by name
//! and type. So a mix that could hide a column behind another's name counts as a change of the rows.

use std::collections::BTreeSet;

use alluvium_core::{Result, excerpt};
use serde::Deserialize;

use crate::cdc::database::shape::Column;
use crate::cdc::database::{Shape, ShapeChange};
use crate::cdc::widening::widened;
use alluvium_database::postgres::Connection;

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
    if old.attachments.iter().any(|(oid, own)| new.attachments.get(oid) != Some(own)) {
        return Some("a partition has been dropped or detached".into());
    }
    // A table's first file has its number.
    if new.files.iter().any(|(oid, file)| !old.files.contains_key(oid) && file != oid) {
        return Some("a new partition has been truncated or rewritten".into());
    }
    // Only with whole old rows can a published table be changed while it has no key.
    if old.key_id != new.key_id && old.has_whole_old_rows {
        return Some("its key has changed".into());
    }
    let kept =
        || old.columns.iter().zip(places).filter_map(|(own, &at)| Some((own, &new.columns[at?])));
    let added = Vec::from_iter((0..new.columns.len()).filter(|&at| !places.contains(&Some(at))));
    // VACUUM FULL and TRUNCATE change no column's definition, and the log has the latter. It lacks
    // that of a partition. Nor do SET UNLOGGED and SET LOGGED, which only a publication of all tables
    // allows.
    let is_redefined =
        !added.is_empty() || kept().any(|(old, new)| old.facts.revision != new.facts.revision);
    let is_partitioned = !old.attachments.is_empty();
    if old.is_rewritten_in(new) && (is_redefined || is_partitioned || new.membership == Some(0)) {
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
    /// It was made with `PARTITION OF`. To attach a table changes the row of each of its columns.
    is_native: bool,
}

/// Whether a new partition may have had rows when it was attached. Making one every day must not cost
/// a new copy.
pub(super) fn brings_rows(connection: &mut Connection, partition: u32) -> Result<bool> {
    let found = connection.select::<NewPartition>(&format!(
        "SELECT c.oid::regclass::text AS name, EXISTS (SELECT FROM pg_attribute a
           WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.attinhcount > 0 AND a.xmin = t.xmin AND a.cmin = t.cmin) AS is_native
         FROM pg_class c JOIN pg_type t ON t.oid = c.reltype WHERE c.oid = {partition}"
    ))?;
    let [NewPartition { name, is_native }] = &found[..] else { return Ok(true) };
    if *is_native {
        return Ok(false);
    }
    let root = format!("SELECT pg_partition_root({partition})::regclass::text");
    let root = connection.value(&root)?.unwrap_or(name.clone());
    // The user may have the right to read only the root.
    let is_readable =
        connection.value(&format!("SELECT has_table_privilege({partition}, 'SELECT')"))?;
    let source = if is_readable.as_deref() == Some("t") { name } else { &root };
    let tree = format!("SELECT relid FROM pg_partition_tree({partition})");
    let row = format!("SELECT 1 FROM {source} WHERE tableoid IN ({tree}) LIMIT 1");
    Ok(connection.value(&row)?.is_some())
}
