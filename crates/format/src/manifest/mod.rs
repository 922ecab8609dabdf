//! Manifests, which list data files, and manifest lists, which list manifests.

mod avro;
mod entry;
mod index;
mod list;
mod live_files;
mod new_manifests;
mod schemas;
mod unknown_fields;

use alluvium_core::{Error, Result, UnknownField};

pub(crate) use avro::AvroDecoder;
pub use entry::{EntryKind, ManifestEntry};
pub use index::IndexFiles;
pub use list::{ManifestListRef, ManifestMeta};
pub use live_files::{LiveFile, LiveFiles, MadeSnapshot};
pub use new_manifests::NewManifests;

use crate::{Snapshot, TableStore};
use avro::Record;
use index::IndexEntry;
use schemas::{INDEX_MANIFEST, KnownSchema, MANIFEST, MANIFEST_LIST};

/// Reads the files in a table's `manifest` directory.
#[derive(Debug, Clone, Copy)]
pub struct Manifests<'a> {
    store: &'a TableStore,
    decoder: &'a AvroDecoder,
}

fn path_of(file_name: &str) -> String {
    format!("manifest/{file_name}")
}

impl<'a> Manifests<'a> {
    pub(crate) fn new(store: &'a TableStore, decoder: &'a AvroDecoder) -> Self {
        Self { store, decoder }
    }

    /// All of a snapshot's manifests, oldest first.
    pub fn of_snapshot(&self, snapshot: &Snapshot) -> Result<Vec<ManifestMeta>> {
        Ok([self.base(snapshot)?, self.delta(snapshot)?].concat())
    }

    /// The manifests of all that came before a snapshot.
    pub fn base(&self, snapshot: &Snapshot) -> Result<Vec<ManifestMeta>> {
        let record_count = snapshot
            .total_record_count
            .zip(snapshot.delta_record_count)
            .map(|(total, delta)| total.saturating_sub(delta));
        self.list(&snapshot.base_manifest_list, snapshot.base_manifest_list_size, record_count)
    }

    /// The manifests of a snapshot's changelog.
    pub fn changelog(&self, snapshot: &Snapshot) -> Result<Vec<ManifestMeta>> {
        let name = snapshot.changelog_manifest_list.as_ref();
        name.map_or(Ok(Vec::new()), |name| {
            self.list(name, snapshot.changelog_manifest_list_size, snapshot.changelog_record_count)
        })
    }

    /// What a snapshot itself added and deleted.
    pub fn delta_entries(&self, snapshot: &Snapshot) -> Result<Vec<ManifestEntry>> {
        self.entries_of_all(&self.delta(snapshot)?)
    }

    /// A snapshot's changelog files, in order.
    pub fn changelog_entries(&self, snapshot: &Snapshot) -> Result<Vec<ManifestEntry>> {
        self.entries_of_all(&self.changelog(snapshot)?)
    }

    fn entries_of_all(&self, manifests: &[ManifestMeta]) -> Result<Vec<ManifestEntry>> {
        let entries = manifests.iter().map(|manifest| self.entries(manifest));
        Ok(entries.collect::<Result<Vec<_>>>()?.concat())
    }

    /// A manifest's entries, in order.
    pub fn entries(&self, manifest: &ManifestMeta) -> Result<Vec<ManifestEntry>> {
        let entries = self.read(
            &manifest.file_name,
            Some(manifest.file_size_bytes),
            &MANIFEST,
            ManifestEntry::from_avro,
        )?;
        match manifest.added_file_count.saturating_add(manifest.deleted_file_count) {
            count if count == entries.len() as u64 => Ok(entries),
            count => Err(self.damaged(
                &manifest.file_name,
                format!("it has {} entries, not {count}", entries.len()),
            )),
        }
    }

    /// The entries of a manifest that no list names.
    pub fn unlisted_entries(&self, file_name: &str) -> Result<Vec<ManifestEntry>> {
        self.read(file_name, None, &MANIFEST, ManifestEntry::from_avro)
    }

    /// The manifests of what a snapshot itself added and deleted.
    pub fn delta(&self, snapshot: &Snapshot) -> Result<Vec<ManifestMeta>> {
        self.list(
            &snapshot.delta_manifest_list,
            snapshot.delta_manifest_list_size,
            snapshot.delta_record_count,
        )
    }

    /// Before Paimon 1.1 no size is recorded, and only the record count shows a list cut to
    /// nothing.
    fn list(
        &self,
        file_name: &str,
        size_bytes: Option<u64>,
        record_count: Option<i64>,
    ) -> Result<Vec<ManifestMeta>> {
        let manifests =
            self.read(file_name, size_bytes, &MANIFEST_LIST, ManifestMeta::from_avro)?;
        match record_count.filter(|&count| count != 0 && manifests.is_empty()) {
            None => Ok(manifests),
            Some(count) => Err(self.damaged(
                file_name,
                format!("it is empty, but its snapshot counts {count} records"),
            )),
        }
    }

    fn damaged(&self, file_name: &str, cause: String) -> Error {
        Error::corrupt(cause).context(self.store.storage().location_of(&path_of(file_name)))
    }

    /// What an index manifest lists.
    pub fn index(&self, file_name: &str) -> Result<IndexFiles> {
        let decode = |record, unknown_fields| Ok((IndexEntry::from_avro(record)?, unknown_fields));
        self.read(file_name, None, &INDEX_MANIFEST, decode).map(IndexFiles::of_entries)
    }

    fn read<T>(
        &self,
        file_name: &str,
        recorded_size_bytes: Option<u64>,
        known: &KnownSchema,
        decode: impl Fn(Record, Vec<UnknownField>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (storage, path) = (self.store.storage(), path_of(file_name));
        let bytes = storage.read(&path)?;
        // Avro cut at a block's end still parses, so only the size shows the loss.
        match recorded_size_bytes.filter(|&size| size != bytes.len() as u64) {
            Some(size) => Err(Error::corrupt(format!("it has {} bytes, not {size}", bytes.len()))),
            None => self.decoder.read_records(&bytes, known, decode),
        }
        .map_err(|error| error.context(storage.location_of(&path)))
    }
}
