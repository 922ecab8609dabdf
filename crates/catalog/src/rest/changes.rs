//! Says in Paimon's schema changes how one schema becomes the next. A server takes no whole schema.

use alluvium_core::{DataType, Error, Field, Result, TableSchema, TypeKind};
use serde_json::{Value, json};

pub(super) fn between(old: &TableSchema, new: &TableSchema) -> Result<Vec<Value>> {
    let key_ids = |own: &TableSchema| {
        [&own.primary_keys, &own.partition_keys]
            .map(|names| Vec::from_iter(own.fields_named(names).iter().map(|own| own.id)))
    };
    if key_ids(old) != key_ids(new) {
        return Err(inexpressible("another primary key or other partition columns"));
    }
    let mut changes =
        Changes { all: Vec::new(), additions: Vec::new(), highest_id: old.highest_field_id };
    changes.of_fields(&[], &old.fields, &new.fields)?;
    let Changes { mut all, mut additions, .. } = changes;
    // The server numbers the new fields as they come.
    additions.sort_by_key(|(id, _)| *id);
    all.extend(additions.into_iter().map(|(_, change)| change));
    let kept = old.fields.iter().filter(|own| new.field_by_id(own.id).is_some());
    let mut added =
        Vec::from_iter(new.fields.iter().filter(|own| old.field_by_id(own.id).is_none()));
    added.sort_by_key(|own| own.id);
    let mut order = Vec::from_iter(kept.chain(added).map(|own| own.id));
    for (index, field) in new.fields.iter().enumerate() {
        if order[index] == field.id {
            continue;
        }
        order.retain(|id| *id != field.id);
        order.insert(index, field.id);
        let before = index.checked_sub(1).map(|own| &new.fields[own].name);
        let kind = if before.is_some() { "AFTER" } else { "FIRST" };
        let place = json!({"fieldName": field.name, "referenceFieldName": before, "type": kind});
        all.push(json!({"action": "updateColumnPosition", "move": place}));
    }
    for field in new.fields.iter().filter(|own| old.field_by_id(own.id).is_none()) {
        all.extend(field.default_value.as_ref().map(|_| default_change(&[&field.name], field)));
    }
    // The server renames a column within the options itself, and refuses to be told of that.
    let options = options_after_renames(old, new);
    for key in options.keys().filter(|key| !new.options.contains_key(*key)) {
        all.push(json!({"action": "removeOption", "key": key}));
    }
    for (key, value) in new.options.iter().filter(|(key, value)| options.get(*key) != Some(value)) {
        all.push(json!({"action": "setOption", "key": key, "value": value}));
    }
    if old.comment != new.comment {
        all.push(json!({"action": "updateComment", "comment": new.comment}));
    }
    Ok(all)
}

fn options_after_renames(
    old: &TableSchema,
    new: &TableSchema,
) -> alluvium_core::options::OptionMap {
    let renamed = |names: &str| {
        let new_name = |name: &str| {
            let field = old
                .fields
                .iter()
                .find(|own| own.name == name)
                .and_then(|own| new.field_by_id(own.id));
            field.map_or(name.to_owned(), |own| own.name.clone())
        };
        Vec::from_iter(names.split(',').map(new_name)).join(",")
    };
    let mut all = alluvium_core::options::OptionMap::new();
    for (key, value) in &old.options {
        let is_list =
            ["bucket-key", "sequence.field"].contains(&&**key) || key.ends_with(".sequence-group");
        let value = if is_list { renamed(value) } else { value.clone() };
        match key.strip_prefix("fields.").and_then(|own| own.rsplit_once('.')) {
            Some((names, setting)) => {
                all.insert(format!("fields.{}.{setting}", renamed(names)), value)
            }
            None => all.insert(key.clone(), value),
        };
    }
    all
}

struct Changes {
    all: Vec<Value>,
    /// Each with the new field's id.
    additions: Vec<(i32, Value)>,
    highest_id: i32,
}

impl Changes {
    fn of_fields(&mut self, parent: &[&str], old: &[Field], new: &[Field]) -> Result<()> {
        let named = |name: &str| json!([parent, &[name]].concat());
        let pairs =
            Vec::from_iter(new.iter().map(|own| (old.iter().find(|old| old.id == own.id), own)));
        for field in old.iter().filter(|old| new.iter().all(|own| own.id != old.id)) {
            self.all.push(json!({"action": "dropColumn", "fieldNames": named(&field.name)}));
        }
        let renames = pairs
            .iter()
            .filter_map(|(old, new)| old.filter(|old| old.name != new.name).map(|old| (old, new)));
        let mut second_halves = Vec::new();
        for (field, new) in renames {
            let rename = |from: &str, to: &str| json!({"action": "renameColumn", "fieldNames": named(from), "newName": to});
            if old.iter().all(|own| own.name != new.name) {
                self.all.push(rename(&field.name, &new.name));
                continue;
            }
            // Two columns may swap their names.
            let interim = format!("renamed_{}_{}", field.id, new.name);
            self.all.push(rename(&field.name, &interim));
            second_halves.push(rename(&interim, &new.name));
        }
        self.all.extend(second_halves);
        if !parent.is_empty()
            && !pairs.is_sorted_by_key(|(own, new)| {
                own.map_or((1, new.id as usize), |own| {
                    (0, old.iter().take_while(|old| old.id != own.id).count())
                })
            })
        {
            return Err(inexpressible("another order of the fields within a column"));
        }
        for (old, new) in pairs {
            let path = [parent, &[&new.name]].concat();
            match old {
                Some(old) => self.of_field(&path, old, new)?,
                None if new.id <= self.highest_id => {
                    return Err(inexpressible("a dropped column that comes back"));
                }
                None => {
                    let change = json!({
                        "action": "addColumn", "fieldNames": path, "dataType": new.data_type, "comment": new.description,
                    });
                    self.additions.push((new.id, change));
                }
            }
        }
        Ok(())
    }

    fn of_field(&mut self, path: &[&str], old: &Field, new: &Field) -> Result<()> {
        self.of_type(path, &old.data_type, &new.data_type)?;
        if old.description != new.description {
            self.all.push(json!({"action": "updateColumnComment", "fieldNames": path, "newComment": new.description}));
        }
        if old.default_value != new.default_value {
            self.all.push(default_change(path, new));
        }
        Ok(())
    }

    fn of_type(&mut self, path: &[&str], old: &DataType, new: &DataType) -> Result<()> {
        match (&old.kind, &new.kind) {
            (old, new) if old == new => {}
            (TypeKind::Row(old), TypeKind::Row(new)) => self.of_fields(path, old, new)?,
            (TypeKind::Array(old), TypeKind::Array(new)) => self.of_type(&[path, &["element"]].concat(), old, new)?,
            (TypeKind::Map(old_key, old), TypeKind::Map(key, new)) if old_key == key => {
                self.of_type(&[path, &["value"]].concat(), old, new)?;
            }
            _ => self.all.push(json!({
                "action": "updateColumnType", "fieldNames": path, "newDataType": new, "keepNullability": true,
            })),
        }
        if old.nullable != new.nullable {
            self.all.push(json!({"action": "updateColumnNullability", "fieldNames": path, "newNullability": new.nullable}));
        }
        Ok(())
    }
}

fn default_change(path: &[&str], field: &Field) -> Value {
    json!({"action": "updateColumnDefaultValue", "fieldNames": path, "newDefaultValue": field.default_value})
}

fn inexpressible(change: &str) -> Error {
    Error::unsupported(format!(
        "a REST catalog cannot give a table {change}; drop the table, and create it anew"
    ))
}
