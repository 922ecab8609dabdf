//! SHOW, with Flink's columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use alluvium_core::{Error, Result};
use arrow::array::StringArray;
use arrow::compute::filter;
use arrow::compute::kernels::comparison::{like, nlike};

use super::describe::{create_statement, describe, texts};
use super::views;
use crate::environment::Environment;
use crate::environment::namespace::{FullName, MEMORY_CATALOG, MEMORY_DATABASE, Place, Temporary};
use crate::syntax::{Pattern, Show};
use crate::write::partition_values;
use crate::{Rows, procedures};

pub(crate) fn show(environment: &Environment, show: Show) -> Result<Rows> {
    let namespace = &environment.namespace;
    let current = &environment.namespace.current;
    let is_text = matches!(show, Show::CreateTable(_) | Show::CreateView(_));
    let (title, names, pattern): (_, Vec<String>, _) = match show {
        Show::Catalogs => {
            let names: BTreeSet<_> =
                namespace.warehouses.keys().cloned().chain([MEMORY_CATALOG.into()]).collect();
            ("catalog name", names.into_iter().collect(), None)
        }
        Show::CurrentCatalog => ("current catalog name", vec![current.catalog.clone()], None),
        Show::CurrentDatabase => ("current database name", vec![current.database.clone()], None),
        Show::Databases { catalog, pattern } => {
            match catalog.as_ref().unwrap_or(&current.catalog) {
                catalog if catalog == MEMORY_CATALOG => {
                    ("database name", vec![MEMORY_DATABASE.into()], pattern)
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
                tables(environment, &place, only_views)?,
                pattern,
            )
        }
        Show::Partitions(name, partition) => {
            let table = environment.open(&current.table(&name)?, Vec::new())?;
            ("partition name", table.partitions(&partition_values(&table, &partition))?, None)
        }
        Show::Procedures => ("procedure name", procedures::names(), None),
        Show::CreateTable(name) => {
            ("result", vec![create_statement(environment, &current.table(&name)?)?], None)
        }
        Show::CreateView(name) => {
            ("result", vec![views::create_statement(environment, &current.table(&name)?)?], None)
        }
        Show::Columns(name) => return describe(environment, &name),
        Show::Settings => {
            let settings = environment.settings.all();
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

fn tables(environment: &Environment, place: &Place, only_views: bool) -> Result<Vec<String>> {
    let namespace = &environment.namespace;
    namespace.check_database(place)?;
    let is_listed = |(name, temporary): &(&FullName, &Arc<Temporary>)| {
        name.catalog == place.catalog
            && name.database == place.database
            && (!only_views || matches!(***temporary, Temporary::View(_)))
    };
    let mut names: BTreeSet<_> =
        namespace.temporary.iter().filter(is_listed).map(|(name, _)| name.table.clone()).collect();
    if !only_views && place.catalog != MEMORY_CATALOG {
        names.extend(namespace.warehouse(&place.catalog)?.catalog.tables(&place.database)?);
    }
    if only_views && let Some(store) = views::store_of(environment, place)? {
        names.extend(store.views(&place.database)?);
    }
    Ok(names.into_iter().collect())
}
