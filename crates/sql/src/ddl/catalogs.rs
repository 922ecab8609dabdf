//! Catalogs and databases.

use alluvium::{Catalog, Context};
use alluvium_core::{Error, Result, excerpt};

use crate::environment::Environment;
use crate::environment::namespace::{MEMORY_CATALOG, Place, Warehouse};
use crate::error::already_exists;
use crate::syntax::Options;

pub(super) fn create(
    environment: &mut Environment,
    name: String,
    options: Options,
    is_lenient: bool,
) -> Result<()> {
    if name == MEMORY_CATALOG
        || environment.namespace.warehouses.get(&name).is_some_and(|own| !own.is_implicit)
    {
        return if is_lenient {
            Ok(())
        } else {
            Err(already_exists(format!("catalog {}", excerpt(&name))))
        };
    }
    let warehouse = open_warehouse(&environment.context, options)?;
    if environment.namespace.current.catalog == name {
        environment.namespace.current.database.clone_from(&warehouse.default_database);
    }
    environment.namespace.warehouses.insert(name, warehouse);
    Ok(())
}

/// Creates its default database, if that is missing.
fn open_warehouse(context: &Context, options: Options) -> Result<Warehouse> {
    let mut default_database = "default".to_owned();
    let mut catalog_options = Vec::new();
    let mut table_defaults = Vec::new();
    for (key, value) in options {
        match (key.as_str(), key.strip_prefix("table-default.")) {
            ("default-database", _) => default_database = value,
            (_, Some(option)) => table_defaults.push((option.to_owned(), value)),
            _ => catalog_options.push((key, value)),
        }
    }
    let catalog = Catalog::with_options(context, "", catalog_options)?;
    if !catalog.has_database(&default_database)? {
        catalog.create_database(&default_database)?;
    }
    Ok(Warehouse { catalog, default_database, table_defaults, is_implicit: false })
}

/// Forgets a catalog. Its tables stay in their warehouse.
pub(super) fn drop(environment: &mut Environment, name: &str, is_lenient: bool) -> Result<()> {
    let namespace = &mut environment.namespace;
    if namespace.current.catalog == name {
        return Err(Error::invalid_argument(format!("catalog {} is in use", excerpt(name))));
    }
    match namespace.warehouses.remove(name) {
        None if !is_lenient => namespace.warehouse(name).map(|_| ()),
        _ => Ok(()),
    }
}

pub(super) fn create_database(
    environment: &Environment,
    place: &Place,
    is_lenient: bool,
) -> Result<()> {
    let catalog = &environment.namespace.warehouse(&place.catalog)?.catalog;
    if is_lenient && catalog.has_database(&place.database)? {
        Ok(())
    } else {
        catalog.create_database(&place.database)
    }
}

pub(super) fn drop_database(
    environment: &Environment,
    place: &Place,
    is_lenient: bool,
    cascades: bool,
) -> Result<()> {
    let catalog = &environment.namespace.warehouse(&place.catalog)?.catalog;
    let name = &place.database;
    if is_lenient && !catalog.has_database(name)? {
        return Ok(());
    }
    if *place == environment.namespace.current || name == "default" {
        return Err(Error::invalid_argument(format!(
            "database {name} is in use or is the default, and cannot be dropped"
        )));
    }
    if cascades { catalog.drop_database_cascade(name) } else { catalog.drop_database(name) }
}
