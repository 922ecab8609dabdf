//! Opens the [`Metastore`] that Paimon's catalog options describe.
//!
//! | `metastore` | Knows the tables | Decides between two commits |
//! |---|---|---|
//! | `filesystem` | The warehouse's directories | The store |
//! | `hive`, `jdbc` | A registry | The store, under the registry's lock |
//! | `rest` | A server | That server |
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

#[cfg(feature = "clients")]
mod hive;
mod iceberg;
#[cfg(feature = "clients")]
mod jdbc;
mod options;
#[cfg(feature = "clients")]
mod registry;
#[cfg(feature = "clients")]
mod rest;
#[cfg(feature = "clients")]
mod tables;

use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, Result, excerpt};
use alluvium_io::{Context, Storage};
use alluvium_meta::{DirectoryMetastore, Metastore};
pub use iceberg::{IcebergCatalog, IcebergVersion, open_iceberg_catalog};
use options::Options;
pub use options::{is_catalog_option, may_hold_secret, table_defaults};

/// An empty `warehouse` stands for the option of that name.
pub fn open(context: &Context, warehouse: &str, options: &OptionMap) -> Result<Arc<dyn Metastore>> {
    let mut options = Options::new(warehouse, options)?;
    match &*options.metastore.clone() {
        "filesystem" => {
            if options.flag("lock.enabled")? == Some(true) {
                return Err(Error::unsupported(
                    "catalog option 'lock.enabled' needs a lock; set 'metastore' to hive or jdbc",
                ));
            }
            options.refuse_rest()?;
            let warehouse = Storage::open(context, &options.warehouse()?, &options.storage)?;
            Ok(Arc::new(DirectoryMetastore::new(warehouse)))
        }
        #[cfg(feature = "clients")]
        "hive" => hive::open(context, options),
        #[cfg(feature = "clients")]
        "jdbc" => jdbc::open(context, options),
        #[cfg(feature = "clients")]
        "rest" => rest::open(context, options),
        #[cfg(not(feature = "clients"))]
        "hive" | "jdbc" | "rest" => {
            Err(Error::unsupported("this catalog needs a build with the feature `catalogs`"))
        }
        other => Err(Error::unsupported(format!(
            "the metastore {} is not supported; use filesystem, rest, hive or jdbc",
            excerpt(other)
        ))),
    }
}
