//! SHOW and DESCRIBE, with Flink's columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium::SystemTable;
use alluvium_core::{Error, Field, Result};
use arrow::array::{ArrayRef, BooleanArray, StringArray};
use arrow::compute::filter;
use arrow::compute::kernels::comparison::{like, nlike};

use crate::namespace::{FullName, MEMORY, Place, Temporary};
use crate::plan::{Planner, Purpose};
use crate::syntax::{
    Column, CreateTable, Name, Pattern, Show, Template, quoted_name, quoted_text, table_named,
};
use crate::write::partition_values;
use crate::{Rows, Session, procedures};

pub(crate) fn show(session: &Session, show: Show) -> Result<Rows> {
    let (namespace, current) = (&session.namespace, &session.namespace.current);
    let is_text = matches!(show, Show::CreateTable(_));
    let (title, names, pattern): (_, Vec<String>, _) = match show {
        Show::Catalogs => {
            let names: BTreeSet<_> =
                namespace.warehouses.keys().cloned().chain([MEMORY[0].into()]).collect();
            ("catalog name", names.into_iter().collect(), None)
        }
        Show::CurrentCatalog => ("current catalog name", vec![current.catalog.clone()], None),
        Show::CurrentDatabase => ("current database name", vec![current.database.clone()], None),
        Show::Databases { catalog, pattern } => {
            match catalog.as_ref().unwrap_or(&current.catalog) {
                catalog if catalog == MEMORY[0] => {
                    ("database name", vec![MEMORY[1].into()], pattern)
                }
                catalog => {
                    ("database name", namespace.warehouse(catalog)?.catalog.databases()?, pattern)
                }
            }
        }
        Show::Tables { database, pattern, only_views } => {
            let place = current.database(&database.unwrap_or_default())?;
            (
                if only_views { "view name" } else { "table name" },
                tables(session, &place, only_views)?,
                pattern,
            )
        }
        Show::Partitions(name, partition) => {
            let table = session.open(&current.table(&name)?, Vec::new())?;
            ("partition name", table.partitions(&partition_values(&table, &partition))?, None)
        }
        Show::Procedures => ("procedure name", procedures::names(), None),
        Show::CreateTable(name) => {
            ("result", vec![create_statement(session, &current.table(&name)?)?], None)
        }
        Show::Columns(name) => return describe(session, &name),
        Show::Settings => {
            let settings = session.settings.all();
            return Rows::of_columns([
                ("key", texts(settings.keys().map(Some))),
                ("value", texts(settings.values().map(Some))),
            ]);
        }
    };
    let mut names = texts(names.iter().map(Some));
    if let Some(Pattern { text, is_negated }) = pattern {
        let matches = if is_negated { nlike } else { like }(&names, &StringArray::new_scalar(text));
        names = filter(&names, &matches.map_err(Error::invalid_argument)?)?;
    }
    Ok(Rows::of_columns([(title, names)])?.into_text(is_text))
}

fn texts(values: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}

fn tables(session: &Session, place: &Place, only_views: bool) -> Result<Vec<String>> {
    let namespace = &session.namespace;
    namespace.check_database(place)?;
    let is_listed = |(name, temporary): &(&FullName, &Arc<Temporary>)| {
        name.catalog == place.catalog
            && name.database == place.database
            && (!only_views || matches!(***temporary, Temporary::View(..)))
    };
    let mut names: BTreeSet<_> =
        namespace.temporary.iter().filter(is_listed).map(|(name, _)| name.table.clone()).collect();
    if !only_views && place.catalog != MEMORY[0] {
        names.extend(namespace.warehouse(&place.catalog)?.catalog.tables(&place.database)?);
    }
    Ok(names.into_iter().collect())
}

fn describe(session: &Session, name: &Name) -> Result<Rows> {
    let (full_name, planner) =
        (session.namespace.current.table(name)?, Planner::new(session, Purpose::Query)?);
    let (fields, key) = match session.namespace.find_temporary(&full_name) {
        None if SystemTable::split_name(&full_name.table)?.1.is_some() => {
            (planner.relations.paimon_table(&full_name, Vec::new())?.fields().to_vec(), Vec::new())
        }
        None => {
            let table = session.namespace.location(&full_name)?.open()?;
            (table.schema().fields.clone(), table.schema().primary_keys.clone())
        }
        Some(_) => {
            let mut template = Template::default();
            let table = template.hold_table(table_named(name)?);
            let columns = planner.columns_of(template.query(&format!("SELECT * FROM {table}"))?)?;
            (
                columns
                    .fields()
                    .iter()
                    .map(|field| Field::from_arrow(field))
                    .collect::<Result<_>>()?,
                Vec::new(),
            )
        }
    };
    let key_text = format!("PRI({})", key.join(", "));
    Rows::of_columns([
        ("name", texts(fields.iter().map(|field| Some(&field.name)))),
        ("type", texts(fields.iter().map(|field| Some(field.data_type.kind.to_string())))),
        (
            "null",
            Arc::new(BooleanArray::from_iter(
                fields.iter().map(|field| Some(field.data_type.nullable)),
            )),
        ),
        ("key", texts(fields.iter().map(|field| key.contains(&field.name).then_some(&key_text)))),
        ("extras", texts(fields.iter().map(default_clause))),
        ("comment", texts(fields.iter().map(|field| field.description.as_ref()))),
    ])
}

fn default_clause(field: &Field) -> Option<String> {
    let text = field.default_value.as_ref()?;
    let is_bare = text.parse::<bool>().is_ok() || text.parse::<f64>().is_ok_and(f64::is_finite);
    let unquoted = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(text);
    Some(format!("DEFAULT {}", if is_bare { text.clone() } else { quoted_text(unquoted) }))
}

/// Running it makes an empty table that is otherwise the same.
fn create_statement(session: &Session, name: &FullName) -> Result<String> {
    let table = match session.namespace.find_temporary(name).map(|(_, temporary)| &**temporary) {
        Some(Temporary::Datagen(datagen)) => datagen.definition.clone(),
        _ => CreateTable::of_schema(session.namespace.location(name)?.open()?.schema()),
    };
    let list =
        |names: &[String]| Vec::from_iter(names.iter().map(|name| quoted_name(name))).join(", ");
    let comment = |comment: &Option<String>| {
        comment.as_ref().map(|text| format!("COMMENT {}", quoted_text(text)))
    };
    let column = |column: &Column| match column {
        Column::Stored(field) => {
            let start = format!("  {} {}", quoted_name(&field.name), field.data_type);
            Vec::from_iter(
                [Some(start), default_clause(field), comment(&field.description)]
                    .into_iter()
                    .flatten(),
            )
            .join(" ")
        }
        Column::Computed(name, value) => format!("  {} AS {value}", quoted_name(name)),
    };
    let key = (!table.primary_key.is_empty())
        .then(|| format!("  PRIMARY KEY ({}) NOT ENFORCED", list(&table.primary_key)));
    let options = table
        .options
        .iter()
        .filter(|(key, _)| key != "path")
        .map(|(key, value)| format!("  {} = {}", quoted_text(key), quoted_text(value)));
    let parts = [
        Some(format!(
            "CREATE {}TABLE {} (\n{}\n)",
            if table.is_temporary { "TEMPORARY " } else { "" },
            [&name.catalog, &name.database, &name.table].map(|part| quoted_name(part)).join("."),
            Vec::from_iter(table.columns.iter().map(column).chain(key)).join(",\n")
        )),
        comment(&table.comment),
        (!table.partition_keys.is_empty())
            .then(|| format!("PARTITIONED BY ({})", list(&table.partition_keys))),
        (!table.options.is_empty())
            .then(|| format!("WITH (\n{}\n)", Vec::from_iter(options).join(",\n"))),
    ];
    Ok(Vec::from_iter(parts.into_iter().flatten()).join(" "))
}
