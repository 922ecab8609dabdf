//! The catalogs in which Iceberg's readers look up a table's metadata.

use std::fmt::Debug;

use alluvium_core::options::{IcebergOptions, IcebergStorage};
use alluvium_core::{Error, Result, TableSchema};
use alluvium_format::iceberg::TableMetadata;
use alluvium_io::{Context, Storage};

/// One version of a table's Iceberg metadata, which is stored already.
#[expect(missing_debug_implementations, reason = "it holds a function")]
pub struct IcebergVersion<'a> {
    /// The directory of the metadata files.
    pub directory: &'a Storage,
    /// That directory's URI.
    pub directory_uri: &'a str,
    /// The version's content.
    pub metadata: &'a TableMetadata,
    /// The schema that it makes the current one.
    pub schema: &'a TableSchema,
    /// Looks whether the table has had a commit since.
    pub is_superseded: &'a dyn Fn() -> Result<bool>,
}

/// One table's entry in such a catalog. An entry that describes another table is never changed.
pub trait IcebergCatalog: Debug + Send + Sync {
    /// Has the catalog serve this version. It creates the database and the entry if need be.
    fn publish(&self, version: &IcebergVersion) -> Result<()>;

    /// The number of the version that it serves, or of that version's current snapshot. Fails with
    /// `AlreadyExists` if the entry is not that of these two directories.
    fn served_number(&self, directory_uri: &str, table_uri: &str) -> Result<Option<i64>>;

    /// Takes the entry out, if it is that of the metadata in this directory. It deletes no file.
    fn withdraw(&self, directory_uri: &str) -> Result<()>;
}

/// The catalog that the options name, if any. It makes no request. `name` is the Paimon table's.
#[cfg_attr(not(feature = "clients"), expect(unused_variables, reason = "only clients need them"))]
pub fn open_iceberg_catalog(
    context: &Context,
    options: &IcebergOptions,
    name: Option<(&str, &str)>,
) -> Result<Option<Box<dyn IcebergCatalog>>> {
    let part = |key: &str, own: Option<&str>| {
        let given = options.all.get(key).map(String::as_str).filter(|value| !value.is_empty());
        given.or(own).map(str::to_owned).ok_or_else(|| {
            Error::invalid_argument(format!(
                "a table outside a warehouse needs the option 'metadata.iceberg.{key}'"
            ))
        })
    };
    let database = part("database", name.map(|(database, _)| database));
    let table = part("table", name.map(|(_, table)| table));
    match options.storage {
        IcebergStorage::TableLocation | IcebergStorage::HadoopCatalog => Ok(None),
        #[cfg(feature = "clients")]
        IcebergStorage::HiveCatalog => {
            crate::hive::iceberg::open(context, options, &database?, table?).map(Some)
        }
        #[cfg(feature = "clients")]
        IcebergStorage::RestCatalog => {
            crate::rest::iceberg::open(context, options, database?, table?).map(Some)
        }
        #[cfg(not(feature = "clients"))]
        IcebergStorage::HiveCatalog | IcebergStorage::RestCatalog => Err(Error::unsupported(
            "this 'metadata.iceberg.storage' needs a build with the feature `catalogs`",
        )),
    }
}

#[cfg(feature = "clients")]
pub(crate) fn name_taken(database: &str, table: &str) -> Error {
    let message = format!(
        "the Iceberg catalog has another table named {database}.{table}; set 'metadata.iceberg.table' \
         or 'metadata.iceberg.database'"
    );
    Error::new(alluvium_core::ErrorKind::AlreadyExists, message)
}
