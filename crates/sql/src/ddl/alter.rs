//! ALTER TABLE.

use alluvium_core::{
    Alteration, ColumnPosition, DataType, Error, Field, Result, TableSchema, TypeKind, excerpt,
    quoted_name,
};

use crate::environment::Environment;
use crate::environment::namespace::FullName;
use crate::syntax::{Name, PartitionSpec, TableChange};
use crate::write::partition_values;

/// Paimon sets a table's comment as if it were this option.
const COMMENT: &str = "comment";

pub(super) fn table(
    environment: &Environment,
    name: &FullName,
    change: TableChange,
    is_lenient: bool,
) -> Result<()> {
    let location = environment.namespace.location(name)?;
    let mut alteration = Alteration::default();
    if is_lenient && !location.exists()? {
        return Ok(());
    }
    let path = |name: &Name| Vec::from_iter(name.iter().map(|part| quoted_name(part))).join(".");
    match change {
        TableChange::RenameTable(new_name) => return rename(environment, name, &new_name),
        TableChange::DropPartitions { partitions, is_lenient } => {
            return drop_partitions(environment, name, &partitions, is_lenient);
        }
        TableChange::Add(columns) => {
            for (field, position) in columns {
                let path = quoted_name(&field.name);
                alteration = alteration.add_column(&path, field.data_type.clone());
                alteration = placed(with_notes(alteration, &path, &field), &field, position);
            }
        }
        TableChange::Modify(columns) => {
            let table = location.open()?;
            for (field, position) in columns {
                alteration = modified(alteration, table.schema(), field.clone())?;
                alteration = placed(alteration, &field, position);
            }
        }
        TableChange::Drop(columns) => {
            for path in columns.iter().map(path) {
                alteration = alteration.drop_column(path);
            }
        }
        TableChange::RenameColumn(column, new_name) => {
            alteration = alteration.rename_column(path(&column), new_name)
        }
        TableChange::Set(options) => {
            for (key, value) in options {
                alteration = if key == COMMENT {
                    alteration.set_table_comment(Some(value))
                } else {
                    alteration.set(key, value)
                };
            }
        }
        TableChange::Reset(keys) => {
            for key in keys {
                alteration = if key == COMMENT {
                    alteration.set_table_comment(None)
                } else {
                    alteration.reset(key)
                };
            }
        }
    }
    location.alter(&alteration).map(drop)
}

fn rename(environment: &Environment, name: &FullName, new_name: &Name) -> Result<()> {
    let new_name = name.place().table(new_name)?;
    if new_name.catalog != name.catalog {
        return Err(Error::unsupported("a table cannot move to another catalog"));
    }
    environment
        .namespace
        .warehouse(&name.catalog)?
        .catalog
        .rename_table(&name.in_catalog()?, &new_name.in_catalog()?)
}

fn drop_partitions(
    environment: &Environment,
    name: &FullName,
    partitions: &[PartitionSpec],
    is_lenient: bool,
) -> Result<()> {
    let table = environment.open(name, Vec::new())?;
    let selections: Vec<_> =
        partitions.iter().map(|partition| partition_values(&table, partition)).collect();
    for values in selections.iter().filter(|_| !is_lenient) {
        if table.partitions(values)?.is_empty() {
            let pairs = values.iter().map(|(name, value)| format!("{name} = {}", excerpt(value)));
            return Err(Error::not_found(format!(
                "table {} has no partition with {}",
                table.name(),
                pairs.collect::<Vec<_>>().join(", ")
            )));
        }
    }
    table.drop_partitions(selections).map(drop)
}

fn placed(alteration: Alteration, field: &Field, position: Option<ColumnPosition>) -> Alteration {
    match position {
        Some(position) => alteration.move_column(quoted_name(&field.name), position),
        None => alteration,
    }
}

/// A comment or default that is not given stays.
fn with_notes(mut alteration: Alteration, path: &str, field: &Field) -> Alteration {
    if field.description.is_some() {
        alteration = alteration.set_comment(path, field.description.clone());
    }
    if field.default_value.is_some() {
        alteration.set_default(path, field.default_value.clone())
    } else {
        alteration
    }
}

fn modified(alteration: Alteration, schema: &TableSchema, mut field: Field) -> Result<Alteration> {
    let old = &schema.fields[schema.column_index(&field.name)?];
    let path = quoted_name(&field.name);
    field.data_type.nullable &= !schema.primary_keys.contains(&field.name);
    Ok(with_notes(retyped(alteration, &path, &old.data_type, &field.data_type), &path, &field))
}

/// A ROW's members are matched by name, so one with a new name is dropped and added.
fn retyped(mut alteration: Alteration, path: &str, old: &DataType, new: &DataType) -> Alteration {
    if old.nullable != new.nullable {
        alteration = alteration.set_nullable(path, new.nullable);
    }
    match (&old.kind, &new.kind) {
        (TypeKind::Row(old), TypeKind::Row(new)) => {
            let path_of = |member: &Field| format!("{path}.{}", quoted_name(&member.name));
            for member in new {
                let path = path_of(member);
                alteration = match old.iter().find(|old| old.name == member.name) {
                    Some(old) => retyped(alteration, &path, &old.data_type, &member.data_type),
                    None => alteration.add_column(&path, member.data_type.clone()),
                };
                alteration =
                    with_notes(alteration, &path, member).move_column(&path, ColumnPosition::Last);
            }
            let dropped = old.iter().filter(|old| new.iter().all(|member| member.name != old.name));
            for path in dropped.map(path_of) {
                alteration = alteration.drop_column(path);
            }
            alteration
        }
        (TypeKind::Array(old), TypeKind::Array(new)) => {
            retyped(alteration, &format!("{path}.element"), old, new)
        }
        (TypeKind::Map(old_key, old), TypeKind::Map(new_key, new))
            if old_key.kind == new_key.kind =>
        {
            retyped(alteration, &format!("{path}.value"), old, new)
        }
        _ => alteration.retype_column(path, new.kind.clone()),
    }
}
