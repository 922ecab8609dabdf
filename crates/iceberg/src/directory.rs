//! The directory of a table's Iceberg metadata, and the numbered versions in it.

use alluvium_core::options::IcebergOptions;
use alluvium_core::{Error, ErrorKind, Result};
use alluvium_format::iceberg::{
    Entry, ManifestFile, ManifestFormat, TableMetadata, version_name, version_number,
};
use alluvium_io::{Storage, TrailingWrites, unless};
use bytes::Bytes;

use crate::summary::COMMIT_IDENTITY;

const HINT: &str = "version-hint.text";

#[derive(Debug)]
pub(crate) struct Directory {
    pub storage: Storage,
    pub uri: String,
    /// That of the Paimon table's directory.
    pub table_uri: String,
    pub format: ManifestFormat,
    table: Storage,
}

/// The newest version, as one look has found it.
#[derive(Debug, Default)]
pub(crate) struct Stored {
    /// 0 if there is none.
    pub number: i64,
    /// It is empty if there is none, or if its file is damaged.
    pub metadata: TableMetadata,
    pub hint: Option<i64>,
    /// The numbers of all versions, if they were listed.
    pub numbers: Vec<i64>,
}

/// A local path is spelled as Hadoop does it, since Java compares paths as text.
fn uri_of(storage: &Storage) -> String {
    let location = storage.location();
    if location.starts_with('/') { format!("file:{location}") } else { location.to_owned() }
}

/// What is left of a URI when the spellings of a local path are taken for one.
pub(crate) fn plain(uri: &str) -> &str {
    uri.trim_start_matches("file:").trim_start_matches('/')
}

/// The warehouse, the database and the name of a table in `WAREHOUSE/DATABASE.db/NAME`.
pub(crate) fn place_in_warehouse(table: &Storage) -> Option<(Storage, String, String)> {
    let (database, name) = table.parent()?;
    let (warehouse, directory) = database.parent()?;
    Some((warehouse, directory.strip_suffix(".db")?.into(), name.into()))
}

impl Directory {
    pub(crate) fn new(
        table: &Storage,
        options: &IcebergOptions,
        format: ManifestFormat,
    ) -> Result<Self> {
        let storage = if options.is_in_table {
            table.child("metadata")
        } else {
            let (warehouse, database, name) = place_in_warehouse(table).ok_or_else(|| {
                Error::invalid_argument(
                    "the table is in no directory DATABASE.db, so its Iceberg metadata has no warehouse \
                     to go to; set 'metadata.iceberg.storage-location' to table-location",
                )
            })?;
            warehouse.child(&format!("iceberg/{database}/{name}/metadata"))
        };
        Ok(Self {
            uri: uri_of(&storage),
            table_uri: uri_of(table),
            storage,
            format,
            table: table.clone(),
        })
    }

    /// The version that Iceberg's readers find by the hint. A crash or a slow job can leave that behind.
    pub(crate) fn hinted(&self) -> Result<Stored> {
        let hint = self.hint()?;
        let mut number = hint.unwrap_or(0);
        while self.storage.exists(&version_name(number + 1))? {
            number += 1;
        }
        let found = self.version(number)?;
        Ok(found
            .map(|metadata| Stored { number, metadata, hint, numbers: Vec::new() })
            .unwrap_or_default())
    }

    /// The version with the highest number.
    pub(crate) fn newest(&self) -> Result<Stored> {
        loop {
            let hint = self.hint()?;
            let names = self.storage.list_named("", "")?;
            let is_of_a_catalog =
                |name: &&String| name.ends_with(".metadata.json") && version_number(name).is_none();
            if let Some(name) = names.iter().filter(is_of_a_catalog).max() {
                let read = unless(ErrorKind::Corrupt, self.storage.read_json(name))?;
                self.check_owner(read.unwrap_or_else(|| Some(TableMetadata::default())).as_ref())?;
            }
            let mut numbers = Vec::from_iter(names.iter().filter_map(|name| version_number(name)));
            numbers.sort_unstable();
            let Some(&number) = numbers.last() else {
                return Ok(Stored { hint, ..Stored::default() });
            };
            // It is gone if another job has just moved on.
            if let Some(metadata) = self.version(number)? {
                return Ok(Stored { number, metadata, hint, numbers });
            }
        }
    }

    fn hint(&self) -> Result<Option<i64>> {
        let bytes = self.storage.read_if_exists(HINT)?.unwrap_or_default();
        Ok(String::from_utf8_lossy(&bytes).trim().parse::<u32>().ok().map(i64::from))
    }

    fn version(&self, number: i64) -> Result<Option<TableMetadata>> {
        let read = unless(
            ErrorKind::Corrupt,
            self.storage.read_json::<TableMetadata>(&version_name(number)),
        )?;
        let Some(read) = read else { return Ok(Some(TableMetadata::default())) };
        self.check_owner(read.as_ref()).map(|()| read)
    }

    /// Fails if the metadata belongs to a real Iceberg table, whose files must not be touched.
    fn check_owner(&self, read: Option<&TableMetadata>) -> Result<()> {
        let is_of_paimon = |metadata: &TableMetadata| {
            plain(&metadata.location) == plain(&self.table_uri)
                || metadata.snapshots.iter().any(|own| own.summary.contains_key(COMMIT_IDENTITY))
        };
        if read.is_none_or(is_of_paimon) {
            return Ok(());
        }
        let message = format!(
            "{} is another Iceberg table's; set 'metadata.iceberg.storage-location' to table-location",
            self.storage.location()
        );
        Err(Error::new(ErrorKind::AlreadyExists, message))
    }

    pub(crate) fn set_hint(&self, number: i64) -> Result<()> {
        let writes = TrailingWrites::default();
        writes.write_hint(&self.storage, HINT, number.to_string());
        writes.finish()
    }

    pub(crate) fn delete_versions(&self, numbers: impl IntoIterator<Item = i64>) -> Result<()> {
        self.storage.delete_all(&Vec::from_iter(numbers.into_iter().map(version_name)))
    }

    /// The URI of a file in the table's directory.
    pub(crate) fn data_uri(&self, path: &str) -> String {
        format!("{}/{path}", self.table_uri)
    }

    /// A file that the metadata names. Java's deletion vectors are the table's own index files.
    pub(crate) fn read(&self, uri: &str) -> Result<Bytes> {
        let within = |root: &str| plain(uri).strip_prefix(plain(root))?.strip_prefix('/');
        match (within(&self.uri), within(&self.table_uri)) {
            (Some(path), _) => self.storage.read(path),
            (None, Some(path)) => self.table.read(path),
            (None, None) => Err(Error::corrupt(format!("{uri} is outside the table"))),
        }
    }

    pub(crate) fn manifests(&self, list_uri: &str) -> Result<Vec<ManifestFile>> {
        self.format.decode_list(&self.read(list_uri)?).map_err(|error| error.context(list_uri))
    }

    /// A manifest's live entries.
    pub(crate) fn entries(&self, manifest: &ManifestFile) -> Result<Vec<Entry>> {
        let entries = self.format.decode(&self.read(&manifest.path)?, manifest);
        entries.map_err(|error| error.context(&manifest.path))
    }
}
