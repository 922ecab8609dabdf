//! Makes, drops and shows views.

use std::sync::Arc;

use alluvium_core::{Error, ErrorKind, Field, Result, TableDefinition, quoted_name};
use alluvium_meta::ViewStore;

use super::{add_temporary, drop_table};
use crate::environment::Environment;
use crate::environment::namespace::{FullName, Place, Temporary, View};
use crate::error::already_exists;
use crate::plan::{Planner, Purpose};
use crate::syntax::{CreateView, Name, Template, quoted_text, table_named};

pub(super) fn create(environment: &mut Environment, definition: CreateView) -> Result<()> {
    let CreateView { name, columns, comment, query, text, source, is_lenient, is_temporary } =
        definition;
    let place = environment.namespace.current.clone();
    let name = place.table(&name)?;
    let view = || View {
        query: query.clone(),
        text: text.clone(),
        columns: columns.clone(),
        place: place.clone(),
        is_stored: false,
    };
    let (fields, reads) = planned(environment.clone(), view())?;
    if is_temporary || name.is_in_memory() {
        return add_temporary(environment, name, Temporary::View(view()), is_lenient);
    }
    let catalog = &environment.namespace.warehouse(&name.catalog)?.catalog;
    let store = store_of(environment, &name.place())?.ok_or_else(|| {
        Error::unsupported("a filesystem catalog stores no views; use CREATE TEMPORARY VIEW")
    })?;

    // Whoever reads the view has neither its author's temporary tables nor their current database.
    let mut elsewhere = environment.clone();
    elsewhere.namespace.temporary.clear();
    match planned(elsewhere, View { place: name.place(), is_stored: true, ..view() }) {
        Ok((_, own)) if own == reads => {}
        Err(error) if error.is_transient() || error.kind() == ErrorKind::InvalidArgument => {
            return Err(error);
        }
        _ => {
            return Err(Error::invalid_argument(format!(
                "the stored view {name} would read something else in another session; it can read no file \
                 or temporary table, and must name a table of another database with that database"
            )));
        }
    }

    let fields = TableDefinition::new(fields).into_schema(0)?.fields;
    let stored = alluvium_meta::View::new(fields, source, comment);
    let is_taken = catalog.location(&name.in_catalog()?)?.exists()?
        || store.find_view(&name.database, &name.table)?.is_some();
    let mut is_created = false;
    if !is_taken {
        catalog.provide_database(&name.database)?;
        is_created = store.create_view(&name.database, &name.table, &stored)?;
    }
    if is_created || is_lenient {
        return Ok(());
    }
    Err(already_exists(format!("the table or view {name}")))
}

/// Its columns, and what it reads.
fn planned(mut environment: Environment, view: View) -> Result<(Vec<Field>, String)> {
    // No query can have this name in mind.
    let name = vec!["the new view".to_owned()];
    let full_name = environment.namespace.current.table(&name)?;
    environment.namespace.temporary.insert(full_name, Arc::new(Temporary::View(view)));
    let planner = Planner::new(&environment, Purpose::Query)?;
    Ok((fields_of(&planner, &name)?, planner.relations.describe_reads()))
}

/// The columns of anything that can be queried.
pub(super) fn fields_of(planner: &Planner, name: &Name) -> Result<Vec<Field>> {
    let mut template = Template::default();
    let table = template.hold_table(table_named(name)?);
    let columns = planner.columns_of(template.query(&format!("SELECT * FROM {table}"))?)?;
    columns.fields().iter().map(|field| Field::from_arrow(field)).collect()
}

/// `None` if the catalog stores no views. Fails if there is no such database.
pub(super) fn store_of<'a>(
    environment: &'a Environment,
    place: &Place,
) -> Result<Option<&'a dyn ViewStore>> {
    environment.namespace.check_database(place)?;
    Ok(environment
        .namespace
        .warehouses
        .get(&place.catalog)
        .and_then(|own| own.catalog.view_store()))
}

/// A temporary view hides a stored one of its name, and so goes first.
pub(super) fn drop(environment: &mut Environment, name: &Name, is_lenient: bool) -> Result<()> {
    let full_name = environment.namespace.current.table(name)?;
    if environment.namespace.find_temporary(&full_name).is_some() {
        return drop_table(environment, name, is_lenient, true);
    }
    if environment.namespace.stored_view(&full_name)?.is_some()
        && let Some(store) = store_of(environment, &full_name.place())?
    {
        return store.drop_view(&full_name.database, &full_name.table);
    }
    if is_lenient { Ok(()) } else { Err(Error::not_found(format!("there is no view {full_name}"))) }
}

pub(super) fn create_statement(environment: &Environment, name: &FullName) -> Result<String> {
    let view = environment.namespace.stored_view(name)?;
    let view = view.ok_or_else(|| Error::not_found(format!("there is no stored view {name}")))?;
    let name = [&name.catalog, &name.database, &name.table].map(|part| quoted_name(part)).join(".");
    let columns = Vec::from_iter(view.columns.iter().map(|own| quoted_name(own))).join(", ");
    let comment = view.comment.map(|text| format!(" COMMENT {}", quoted_text(&text)));
    Ok(format!("CREATE VIEW {name} ({columns}){} AS\n{}", comment.unwrap_or_default(), view.text))
}
