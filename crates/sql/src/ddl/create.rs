//! CREATE TABLE.

use std::sync::Arc;

use alluvium::TableLocation;
use alluvium_core::{Error, ErrorKind, Field, Result, TableDefinition, excerpt};
use arrow::datatypes::Schema;

use super::add_temporary;
use super::computed_columns::store_computed_columns;
use crate::environment::Environment;
use crate::environment::namespace::Temporary;
use crate::sources::Datagen;
use crate::syntax::{Column, CreateTable, Insert, Like, Options};
use crate::write::{create_from_query, created_columns};
use crate::{Outcome, stream};

pub(super) fn table(environment: &mut Environment, mut table: CreateTable) -> Result<Outcome> {
    let name = environment.namespace.current.table(&table.name)?;
    let is_lenient = table.is_lenient;
    if let Some(like) = table.like.take() {
        copy_from(environment, &like, &mut table)?;
    }
    let connector = table
        .options
        .iter()
        .rfind(|(key, _)| key == "connector")
        .map(|(_, connector)| connector.as_str());
    match connector {
        Some("datagen") if table.query.is_none() => {
            let datagen = Temporary::Datagen(Arc::new(Datagen::new(table)?));
            return add_temporary(environment, name, datagen, is_lenient).map(|()| Outcome::Done);
        }
        None | Some("paimon") if !table.is_temporary && !name.is_in_memory() => {}
        None | Some("paimon") => {
            return Err(Error::unsupported(
                "a Paimon table cannot be temporary or in default_catalog; only 'connector' = 'datagen' can",
            ));
        }
        Some(other) => {
            let advice = if other == "filesystem" {
                "; a query reads a file as FROM 'orders.csv'"
            } else {
                ""
            };
            return Err(Error::unsupported(format!(
                "the connector {} is not supported, only 'datagen'{advice}",
                excerpt(other)
            )));
        }
    }
    let warehouse = environment.namespace.warehouse(&name.catalog)?;
    let location: TableLocation = warehouse.catalog.location(&name.in_catalog()?)?;
    warehouse.catalog.check_database(&name.database)?;
    // A stream's table is created empty, and its query is queued like that of an INSERT.
    let mut followed = None;
    if let Some((query, text)) = table.query.clone()
        && let Some(columns) = stream::followed_columns(environment, &query)?
    {
        let insert = Insert {
            table: table.name.clone(),
            options: Options::new(),
            is_overwrite: false,
            partition: Vec::new(),
            columns: Some(columns.fields().iter().map(|field| field.name().clone()).collect()),
            query,
            text,
        };
        followed = Some((created_columns(&columns), insert));
    }
    if is_lenient && location.exists()? {
        return followed
            .map_or(Ok(Outcome::Done), |(_, insert)| stream::insert(environment, insert));
    }
    if location.has_fixed_directory() && table.options.iter().any(|(key, _)| key == "path") {
        return Err(Error::unsupported(
            "option 'path' is not supported: a table's place follows from its name",
        ));
    }
    table.options.splice(..0, warehouse.table_defaults.clone());
    store_computed_columns(environment, &mut table)?;
    if let Some((columns, insert)) = followed {
        location.create(definition(table, &columns)?)?;
        return stream::insert(environment, insert);
    }
    match table.query.take() {
        Some((query, _)) => create_from_query(environment, query, |schema| {
            location.stage(definition(table, schema)?)
        })
        .map(Outcome::Written),
        None => match location.create(definition(table, &Schema::empty())?) {
            Err(error) if !is_lenient || error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(Outcome::Done),
        },
    }
}

fn copy_from(environment: &Environment, like: &Like, table: &mut CreateTable) -> Result<()> {
    let name = environment.namespace.current.table(&like.table)?;
    let model = environment.namespace.definition_of(&name)?;
    table.watermark = table.watermark.take().or(model.watermark.filter(|_| like.watermarks));
    table.columns.splice(
        ..0,
        model
            .columns
            .into_iter()
            .filter(|column| like.generated || matches!(column, Column::Stored(_))),
    );
    table
        .options
        .splice(..0, model.options.into_iter().filter(|(key, _)| like.options && key != "path"));
    for (is_copied, own, copied) in [
        (like.primary_key, &mut table.primary_key, model.primary_key),
        (like.partitions, &mut table.partition_keys, model.partition_keys),
    ] {
        if is_copied && own.is_empty() {
            *own = copied;
        }
    }
    Ok(())
}

/// Declared columns come first, or take the place of the query's column of their name.
fn definition(table: CreateTable, queried: &Schema) -> Result<TableDefinition> {
    let mut fields = queried
        .fields()
        .iter()
        .map(|field| Field::from_arrow(field))
        .collect::<Result<Vec<_>>>()?;
    let mut extra_count = 0;
    for column in table.columns {
        let Column::Stored(field) = column else { continue };
        match queried.index_of(&field.name) {
            Ok(index) => fields[extra_count + index] = field,
            Err(_) => {
                fields.insert(extra_count, field);
                extra_count += 1;
            }
        }
    }
    let mut definition = TableDefinition::new(fields)
        .primary_key(table.primary_key)
        .partition_by(table.partition_keys);
    if let Some(comment) = table.comment {
        definition = definition.comment(comment);
    }

    let options = table.options.into_iter().filter(|(key, _)| key != "connector");
    for (key, value) in options {
        definition = definition.option(key, value);
    }
    Ok(definition)
}
