//! The statements that make, change, drop and show things.

mod alter;
mod catalogs;
mod create;
mod describe;
mod show;

use std::sync::Arc;

use alluvium_core::{Error, Result};

use crate::error::already_exists;
use crate::namespace::{FullName, Temporary};
use crate::plan::{Planner, Purpose};
use crate::sources::FileSpec;
use crate::syntax::{Definition, Name};
use crate::{Outcome, Session};
pub(crate) use show::show;

pub(crate) fn define(session: &mut Session, definition: Definition) -> Result<Outcome> {
    let place = session.namespace.current.clone();
    match definition {
        Definition::CreateCatalog { name, options, is_lenient } => {
            catalogs::create(session, name, options, is_lenient)?
        }
        Definition::DropCatalog { name, is_lenient } => catalogs::drop(session, &name, is_lenient)?,
        Definition::CreateDatabase { name, is_lenient } => {
            catalogs::create_database(session, &place.database(&name)?, is_lenient)?
        }
        Definition::DropDatabase { name, is_lenient, cascades } => {
            catalogs::drop_database(session, &place.database(&name)?, is_lenient, cascades)?
        }
        Definition::CreateTable(table) => return create::table(session, *table),
        Definition::CreateView { name, query, is_lenient, is_temporary } => {
            let name = place.table(&name)?;
            if !is_temporary && !name.is_in_memory() {
                return Err(Error::unsupported(
                    "a filesystem catalog stores no views; use CREATE TEMPORARY VIEW",
                ));
            }
            Planner::new(session, Purpose::Query)?.columns_of(query.clone())?;
            add_temporary(session, name, Temporary::View(query, place), is_lenient)?
        }
        Definition::CreateFileTable { name, path, options, is_lenient } => {
            let file = FileSpec { path, options };
            Planner::new(session, Purpose::Query)?.relations.file(&file)?;
            add_temporary(session, place.table(&name)?, Temporary::File(file), is_lenient)?
        }
        Definition::Drop { name, is_lenient, is_temporary } => {
            drop_table(session, &name, is_lenient, is_temporary)?
        }
        Definition::Alter { name, change, is_lenient } => {
            alter::table(session, &place.table(&name)?, change, is_lenient)?
        }
        Definition::Truncate(name) => {
            drop(session.open(&place.table(&name)?, Vec::new())?.truncate()?)
        }
    }
    Ok(Outcome::Done)
}

fn add_temporary(
    session: &mut Session,
    name: FullName,
    temporary: Temporary,
    is_lenient: bool,
) -> Result<()> {
    match session.namespace.temporary.contains_key(&name) {
        true if !is_lenient => return Err(already_exists(format!("the temporary table {name}"))),
        true => {}
        false => drop(session.namespace.temporary.insert(name, Arc::new(temporary))),
    }
    Ok(())
}

/// A temporary table hides a stored one of its name, and so goes first.
fn drop_table(
    session: &mut Session,
    name: &Name,
    is_lenient: bool,
    is_temporary: bool,
) -> Result<()> {
    let (name, namespace) = (session.namespace.current.table(name)?, &mut session.namespace);
    if let Some(found) = namespace.find_temporary(&name).map(|(found, _)| found.clone()) {
        namespace.temporary.remove(&found);
        return Ok(());
    }
    match (is_temporary || name.is_in_memory(), is_lenient) {
        (true, true) => Ok(()),
        (true, false) => {
            Err(Error::not_found(format!("there is no temporary table or view {name}")))
        }
        (false, true) if !namespace.location(&name)?.exists()? => Ok(()),
        (false, _) => namespace.warehouse(&name.catalog)?.catalog.drop_table(&name.in_catalog()?),
    }
}
