//! What names mean: the catalogs, the current database, and the session's temporary tables.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use alluvium::{Catalog, TableLocation};
use alluvium_core::{Error, Result, excerpt};
use alluvium_meta::{NamedQuery, TableId};
use datafusion::sql::sqlparser::ast::Query;

use crate::sources::{Datagen, FileSpec};
use crate::syntax::{CreateTable, Options, stored_query};

const WAREHOUSE_CATALOG: &str = "paimon";
/// Flink's own catalog, which has only what the session puts there.
pub(crate) const MEMORY_CATALOG: &str = "default_catalog";
pub(crate) const MEMORY_DATABASE: &str = "default_database";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FullName {
    pub catalog: String,
    pub database: String,
    pub table: String,
}

/// Where a short name is looked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Place {
    pub catalog: String,
    pub database: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Warehouse {
    pub catalog: Catalog,
    pub default_database: String,
    /// The options that a new table gets unless it has its own.
    pub table_defaults: Options,
    /// The session began with it, and a script may define its own under the same name.
    pub is_implicit: bool,
}

#[derive(Debug)]
pub(crate) enum Temporary {
    Datagen(Arc<Datagen>),
    File(FileSpec),
    View(View),
}

/// A temporary or a stored view, ready to be planned.
#[derive(Debug)]
pub(crate) struct View {
    pub query: Box<Query>,
    /// It tells the query from any other.
    pub text: String,
    /// None if it takes the query's names.
    pub columns: Vec<String>,
    pub place: Place,
    pub is_stored: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Namespace {
    pub warehouses: BTreeMap<String, Warehouse>,
    pub current: Place,
    pub temporary: BTreeMap<FullName, Arc<Temporary>>,
}

impl Place {
    pub(crate) fn table(&self, name: &[String]) -> Result<FullName> {
        let (table, database) =
            name.split_last().ok_or_else(|| Error::internal("a name is empty"))?;
        let Self { catalog, database } = self.database(database)?;
        Ok(FullName { catalog, database, table: table.clone() })
    }

    pub(crate) fn database(&self, name: &[String]) -> Result<Self> {
        match name {
            [] => Ok(self.clone()),
            [database] => Ok(Self { database: database.clone(), ..self.clone() }),
            [catalog, database] => {
                Ok(Self { catalog: catalog.clone(), database: database.clone() })
            }
            _ => Err(Error::invalid_argument(format!(
                "{} starts a name with too many parts; the longest is catalog.database.table",
                excerpt(&name.join("."))
            ))),
        }
    }
}

impl View {
    /// As in Flink, its short names are those of its own database.
    pub(crate) fn stored(name: &FullName, stored: NamedQuery) -> Result<Self> {
        let query = stored_query(&stored.text);
        Ok(Self {
            query: query.map_err(|error| error.context(format!("view {name}")))?,
            text: stored.text,
            columns: stored.columns,
            place: name.place(),
            is_stored: true,
        })
    }
}

impl FullName {
    pub(crate) fn place(&self) -> Place {
        Place { catalog: self.catalog.clone(), database: self.database.clone() }
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        [&self.catalog, &self.database] == [MEMORY_CATALOG, MEMORY_DATABASE]
    }

    /// The name as its catalog knows it.
    pub(crate) fn in_catalog(&self) -> Result<String> {
        if self.database.contains('.') {
            Err(Error::invalid_argument(format!(
                "{} cannot name a database: it has a dot",
                excerpt(&self.database)
            )))
        } else {
            Ok(format!("{}.{}", self.database, self.table))
        }
    }
}

impl fmt::Display for FullName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.catalog, self.database, self.table)
    }
}

impl Namespace {
    pub(crate) fn new(catalog: Catalog) -> Self {
        let warehouse = Warehouse {
            catalog,
            default_database: "default".into(),
            table_defaults: Vec::new(),
            is_implicit: true,
        };
        Self {
            current: Place {
                catalog: WAREHOUSE_CATALOG.into(),
                database: warehouse.default_database.clone(),
            },
            warehouses: [(WAREHOUSE_CATALOG.into(), warehouse)].into(),
            temporary: BTreeMap::new(),
        }
    }

    pub(crate) fn warehouse(&self, catalog: &str) -> Result<&Warehouse> {
        self.warehouses.get(catalog).ok_or_else(|| if catalog == MEMORY_CATALOG { Error::not_found(format!(
                "{catalog} has only temporary tables; USE CATALOG {WAREHOUSE_CATALOG} for Paimon's"
            )) } else { Error::not_found(format!("there is no catalog {}", excerpt(catalog))) })
    }

    pub(crate) fn check_database(&self, place: &Place) -> Result<()> {
        if [&place.catalog, &place.database] == [MEMORY_CATALOG, MEMORY_DATABASE] {
            Ok(())
        } else {
            self.warehouse(&place.catalog)?.catalog.check_database(&place.database)
        }
    }

    pub(crate) fn location(&self, name: &FullName) -> Result<TableLocation> {
        if self.temporary.contains_key(name) {
            return Err(Error::unsupported(format!(
                "{name} is temporary, and can only be queried"
            )));
        }
        if name.is_in_memory() {
            return Err(Error::not_found(format!("there is no Paimon table {name}")));
        }
        self.warehouse(&name.catalog)?.catalog.location(&name.in_catalog()?)
    }

    pub(crate) fn stored_view(&self, name: &FullName) -> Result<Option<NamedQuery>> {
        let Some(Warehouse { catalog, .. }) = self.warehouses.get(&name.catalog) else {
            return Ok(None);
        };
        let is_valid = name.in_catalog().and_then(|own| TableId::parse(&own)).is_ok();
        match catalog.view_store().filter(|_| is_valid) {
            Some(store) => store.find_view(&name.database, &name.table),
            None => Ok(None),
        }
    }

    /// What CREATE TABLE would say of a stored or a `datagen` table.
    pub(crate) fn definition_of(&self, name: &FullName) -> Result<CreateTable> {
        Ok(match self.find_temporary(name).map(|(_, temporary)| &**temporary) {
            Some(Temporary::Datagen(datagen)) => datagen.definition.clone(),
            _ => CreateTable::of_schema(self.location(name)?.open()?.schema()),
        })
    }

    /// A Flink session starts in its own catalog, and this one in the warehouse. So that a script
    /// means the same in both, a temporary table of either place is also found from the other.
    pub(crate) fn find_temporary(&self, name: &FullName) -> Option<(&FullName, &Arc<Temporary>)> {
        let is_stored =
            || self.location(name).and_then(|location| location.exists()).unwrap_or(false);
        let is_first_place = |name: &FullName| name.catalog == WAREHOUSE_CATALOG;
        let is_twin = |other: &FullName| {
            other.table == name.table
                && (name.is_in_memory() && is_first_place(other)
                    || other.is_in_memory() && is_first_place(name) && !is_stored())
        };
        self.temporary
            .get_key_value(name)
            .or_else(|| self.temporary.iter().find(|(other, _)| is_twin(other)))
    }
}
