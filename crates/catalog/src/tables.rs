//! What the catalogs with a server have in common.

use std::collections::{BTreeSet, HashMap};

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, Result};
use alluvium_io::{Context, Storage};
use alluvium_meta::{CatalogMark, Metastore, TableId};
use parking_lot::Mutex;

/// Opens the directories that a catalog names, with one client for each bucket.
pub(crate) struct Stores {
    pub context: Context,
    options: OptionMap,
    roots: Mutex<HashMap<String, Storage>>,
}

impl Stores {
    pub(crate) fn new(context: &Context, options: OptionMap) -> Self {
        Self { context: context.clone(), options, roots: Mutex::default() }
    }

    pub(crate) fn open(&self, location: &str) -> Result<Storage> {
        let remote = location.split_once("://").filter(|(scheme, _)| *scheme != "file");
        let Some((scheme, (host, path))) =
            remote.and_then(|(scheme, rest)| Some((scheme, rest.split_once('/')?)))
        else {
            return Storage::open(&self.context, location, &self.options);
        };
        let origin = format!("{scheme}://{host}");
        let mut roots = self.roots.lock();
        if !roots.contains_key(&origin) {
            roots.insert(origin.clone(), Storage::open(&self.context, &origin, &self.options)?);
        }
        let parts = path.split('/').filter(|own| !own.is_empty());
        Ok(parts.fold(roots[&origin].clone(), |directory, part| directory.child(part)))
    }

    pub(crate) fn delete(&self, location: &str) -> Result<()> {
        let (parent, name) =
            location.trim_end_matches('/').rsplit_once('/').unwrap_or(("", location));
        self.open(&format!("{parent}/"))?.delete_directory(name)
    }
}

/// The options hold credentials.
impl std::fmt::Debug for Stores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}

/// The database and the table.
pub(crate) fn names_of(id: &TableId) -> Result<(&str, &str)> {
    match id {
        TableId::Named { database, table } => Ok((database, table)),
        TableId::Path(_) => Err(Error::internal("a catalog is asked for a path")),
    }
}

/// Sorted, and with the default database, which is made with its first table.
pub(crate) fn with_default_database(names: Vec<String>) -> Vec<String> {
    let all = BTreeSet::from_iter(names.into_iter().chain([TableId::DEFAULT_DATABASE.into()]));
    all.into_iter().collect()
}

pub(crate) fn check_no_tables(database: &str, tables: &[String]) -> Result<()> {
    let Some(table) = tables.first() else { return Ok(()) };
    Err(Error::invalid_argument(format!(
        "database {database} still has tables, such as {table}; CASCADE drops them too"
    )))
}

/// A reader may lack the right to write it, and a writer that lacks it fails at its own files.
pub(crate) fn leave_mark(mark: &CatalogMark, table: &Storage) -> Result<()> {
    match mark.leave(table) {
        Err(error) if !error.is_transient() => {
            tracing::info!("the table cannot be marked as its catalog's: {error}");
            Ok(())
        }
        other => other,
    }
}

/// Drops a database's tables with `cascade`, and otherwise fails if it has any.
pub(crate) fn empty_database(metastore: &dyn Metastore, name: &str, cascade: bool) -> Result<()> {
    let tables = metastore.tables(name)?;
    if !cascade {
        check_no_tables(name, &tables)?;
    }
    for table in tables {
        metastore.drop_table(&TableId::Named { database: name.into(), table })?;
    }
    Ok(())
}
