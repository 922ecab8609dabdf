//! The file by which a table says that a catalog keeps it. Paimon's own files show nothing of that.
//!
//! A commit by the table's path would pass by the catalog's lock or server. Its readers would miss the
//! rows, or its writers replace them.

use alluvium_core::{Error, Result};
use alluvium_io::{Storage, Versioned};
use serde::{Deserialize, Serialize};

const PATH: &str = "alluvium/catalog";

/// It has no secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogMark {
    version: u32,
    metastore: String,
    uri: String,
    table: String,
}

impl Versioned for CatalogMark {
    const VERSION: u32 = 1;
}

impl CatalogMark {
    /// `metastore` and `uri` are the catalog's options.
    pub fn new(metastore: &str, uri: &str, table: String) -> Self {
        Self { version: Self::VERSION, metastore: metastore.into(), uri: uri.into(), table }
    }

    /// Puts it into the table's directory, unless it is there.
    pub fn leave(&self, table: &Storage) -> Result<()> {
        // Clients may know one server by several addresses.
        let is_alike = |own: Self| own.metastore == self.metastore && own.table == self.table;
        if Self::read(table, PATH)?.is_some_and(is_alike) {
            return Ok(());
        }
        table.write(PATH, serde_json::json!(self).to_string())
    }

    /// The name under which a catalog was last seen to keep the table in this directory.
    pub fn table_at(directory: &Storage) -> Result<Option<String>> {
        Ok(Self::read(directory, PATH)?.map(|own| own.table))
    }

    /// For a table that leaves its catalog and keeps its files.
    pub fn remove(table: &Storage) -> Result<()> {
        table.delete(PATH)
    }

    pub(super) fn check_absent(storage: &Storage) -> Result<()> {
        let Some(Self { metastore, uri, table, .. }) = Self::read(storage, PATH)? else {
            return Ok(());
        };
        Err(Error::invalid_argument(format!(
            "this is table {} of the {} catalog at {}, which a change by its path would pass by; use \
             that name, with the catalog's options 'metastore' and 'uri'. If the table has left that \
             catalog for good, delete {}",
            table.escape_debug(),
            metastore.escape_debug(),
            uri.escape_debug(),
            storage.location_of(PATH)
        )))
    }
}
