//! The protocol's updates that turn the server's metadata into ours.

use alluvium_format::iceberg::{Reference, TableMetadata};
use serde_json::{Value, json};

/// A server takes schemas with the same columns for one. Java counts those from 1.
pub(super) fn with_distinct_schemas(metadata: &TableMetadata) -> TableMetadata {
    let mut renumbered = TableMetadata { schemas: Vec::new(), ..metadata.clone() };
    for schema in &metadata.schemas {
        if id_among(&renumbered.schemas, schema).is_none() {
            let mut schema = schema.clone();
            schema["schema-id"] = (renumbered.schemas.len() + 1).into();
            renumbered.schemas.push(schema);
        }
    }
    let new_id =
        |id| metadata.schema(id).and_then(|own| id_among(&renumbered.schemas, own)).unwrap_or(id);
    renumbered.current_schema_id = new_id(metadata.current_schema_id);
    for snapshot in &mut renumbered.snapshots {
        snapshot.schema_id = new_id(snapshot.schema_id);
    }
    renumbered
}

fn id_among(schemas: &[Value], wanted: &Value) -> Option<i64> {
    schemas.iter().find(|schema| schema["fields"] == wanted["fields"])?["schema-id"].as_i64()
}

/// `None` if no updates lead there.
pub(super) fn between(served: &TableMetadata, wanted: &TableMetadata) -> Option<Vec<Value>> {
    let is_alike = served.table_uuid == wanted.table_uuid
        && served.format_version == wanted.format_version
        && served.current_snapshot_id <= wanted.current_snapshot_id;
    if !is_alike {
        return None;
    }
    let mut updates = schema_updates(served, wanted)?;
    let mut last_sequence_number = served.last_sequence_number;
    let mut next_row_id = served.next_row_id;
    for snapshot in &wanted.snapshots {
        match served.snapshot(snapshot.snapshot_id) {
            Some(known) if known.manifest_list == snapshot.manifest_list => continue,
            // A server takes snapshots only in the order of their sequence numbers and row ids.
            None if snapshot.sequence_number > last_sequence_number
                && snapshot.first_row_id >= next_row_id => {}
            _ => return None,
        }
        last_sequence_number = snapshot.sequence_number;
        next_row_id =
            snapshot.first_row_id.zip(snapshot.added_rows).map(|(first, count)| first + count);
        updates.push(json!({"action": "add-snapshot", "snapshot": snapshot}));
    }
    for (name, reference) in &wanted.refs {
        if served.refs.get(name) != Some(reference) {
            let Reference { snapshot_id, kind } = reference;
            updates.push(json!({"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": snapshot_id}));
        }
    }
    for name in served.refs.keys().filter(|name| !wanted.refs.contains_key(*name)) {
        updates.push(json!({"action": "remove-snapshot-ref", "ref-name": name}));
    }
    // Some servers take only one id at a time.
    for snapshot in served.snapshots.iter().filter(|own| wanted.snapshot(own.snapshot_id).is_none())
    {
        updates.push(json!({"action": "remove-snapshots", "snapshot-ids": [snapshot.snapshot_id]}));
    }
    if wanted.properties.iter().any(|(key, value)| served.properties.get(key) != Some(value)) {
        updates.push(json!({"action": "set-properties", "updates": wanted.properties}));
    }
    Some(updates)
}

/// The server gives a new schema the next id, whatever it is sent.
fn schema_updates(served: &TableMetadata, wanted: &TableMetadata) -> Option<Vec<Value>> {
    let mut updates = Vec::new();
    let mut next_id = served.schemas.iter().filter_map(|own| own["schema-id"].as_i64()).max()? + 1;
    for schema in &wanted.schemas {
        let id = id_among(&served.schemas, schema).unwrap_or_else(|| {
            updates.push(json!({"action": "add-schema", "schema": schema, "last-column-id": wanted.last_column_id}));
            next_id += 1;
            next_id - 1
        });
        if schema["schema-id"] != id {
            return None;
        }
    }
    if served.current_schema_id != wanted.current_schema_id {
        updates
            .push(json!({"action": "set-current-schema", "schema-id": wanted.current_schema_id}));
    }
    Some(updates)
}
