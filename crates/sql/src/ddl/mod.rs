//! The statements that make, change, drop and show things.

mod alter;
mod catalogs;
mod computed_columns;
mod create;
mod describe;
mod show;
mod views;

use std::sync::Arc;

use alluvium_core::{Error, Result};

use crate::Outcome;
use crate::environment::Environment;
use crate::environment::namespace::{FullName, Temporary};
use crate::error::already_exists;
use crate::plan::{Planner, Purpose};
use crate::sources::FileSpec;
use crate::syntax::{Definition, Name};
pub(crate) use show::show;

pub(crate) fn define(environment: &mut Environment, definition: Definition) -> Result<Outcome> {
    let place = environment.namespace.current.clone();
    match definition {
        Definition::CreateCatalog { name, options, is_lenient } => {
            catalogs::create(environment, name, options, is_lenient)?
        }
        Definition::DropCatalog { name, is_lenient } => {
            catalogs::drop(environment, &name, is_lenient)?
        }
        Definition::CreateDatabase { name, is_lenient } => {
            catalogs::create_database(environment, &place.database(&name)?, is_lenient)?
        }
        Definition::DropDatabase { name, is_lenient, cascades } => {
            catalogs::drop_database(environment, &place.database(&name)?, is_lenient, cascades)?
        }
        Definition::CreateTable(table) => return create::table(environment, *table),
        Definition::CreateView(view) => views::create(environment, *view)?,
        Definition::DropView { name, is_lenient } => views::drop(environment, &name, is_lenient)?,
        Definition::CreateFileTable { name, path, options, is_lenient } => {
            let file = FileSpec { path, options };
            Planner::new(environment, Purpose::Query)?.relations.file(&file)?;
            add_temporary(environment, place.table(&name)?, Temporary::File(file), is_lenient)?
        }
        Definition::Drop { name, is_lenient, is_temporary } => {
            drop_table(environment, &name, is_lenient, is_temporary)?
        }
        Definition::Alter { name, change, is_lenient } => {
            alter::table(environment, &place.table(&name)?, change, is_lenient)?
        }
        Definition::Truncate(name) => {
            drop(environment.open(&place.table(&name)?, Vec::new())?.truncate()?)
        }
    }
    Ok(Outcome::Done)
}

fn add_temporary(
    environment: &mut Environment,
    name: FullName,
    temporary: Temporary,
    is_lenient: bool,
) -> Result<()> {
    match environment.namespace.temporary.contains_key(&name) {
        true if !is_lenient => return Err(already_exists(format!("the temporary table {name}"))),
        true => {}
        false => drop(environment.namespace.temporary.insert(name, Arc::new(temporary))),
    }
    Ok(())
}

/// A temporary table hides a stored one of its name, and so goes first.
fn drop_table(
    environment: &mut Environment,
    name: &Name,
    is_lenient: bool,
    is_temporary: bool,
) -> Result<()> {
    let name = environment.namespace.current.table(name)?;
    let namespace = &mut environment.namespace;
    if let Some(found) = namespace.find_temporary(&name).map(|(found, _)| found.clone()) {
        namespace.temporary.remove(&found);
        return Ok(());
    }
    match (is_temporary || name.is_in_memory(), is_lenient) {
        (true, true) => Ok(()),
        (true, false) => {
            Err(Error::not_found(format!("there is no temporary table or view {name}")))
        }
        (false, _) if namespace.stored_view(&name)?.is_some() => {
            Err(Error::invalid_argument(format!("{name} is a view; use DROP VIEW")))
        }
        (false, true) if !namespace.location(&name)?.exists()? => Ok(()),
        (false, _) => namespace.warehouse(&name.catalog)?.catalog.drop_table(&name.in_catalog()?),
    }
}
