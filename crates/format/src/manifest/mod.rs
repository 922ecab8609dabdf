//! Manifests, which list data files, and manifest lists, which list manifests.

mod entry;
mod index;
mod indexed;
mod list;
mod new_manifests;

use alluvium_core::{Error, Result, UnknownField};
use alluvium_io::SpillSpace;
use bytes::Bytes;

use crate::avro_records::records::{AvroDecoder, Record};
use crate::avro_records::schemas::{INDEX_MANIFEST, KnownSchema, MANIFEST, MANIFEST_LIST};
use crate::layout::paths::MANIFESTS;
use crate::{Snapshot, TableLayout};
pub use entry::{EntryKind, ManifestEntry};
use index::IndexEntry;
pub use index::IndexFiles;
pub use indexed::{BucketOutline, IndexedManifest};
pub use list::{ManifestListRef, ManifestMeta};
pub use new_manifests::NewManifests;

/// Reads the files in a table's `manifest` directory.
#[derive(Debug, Clone, Copy)]
pub struct Manifests<'a> {
    table: &'a TableLayout,
    decoder: &'a AvroDecoder,
}

fn path_of(file_name: &str) -> String {
    format!("{MANIFESTS}/{file_name}")
}

impl TableLayout {
    /// The table's manifests, which are read anew each time.
    pub fn manifests(&self) -> Manifests<'_> {
        Manifests { table: self, decoder: self.manifest_decoder() }
    }
}

impl<'a> Manifests<'a> {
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

    /// Gives `visit` the entries of one kind that a snapshot itself has made, and holds none.
    pub fn for_each_change(
        &self,
        snapshot: &Snapshot,
        kind: EntryKind,
        mut visit: impl FnMut(ManifestEntry) -> Result<()>,
    ) -> Result<()> {
        for manifest in self.delta(snapshot)? {
            let count = match kind {
                EntryKind::Add => manifest.added_file_count,
                EntryKind::Delete => manifest.deleted_file_count,
            };
            if count > 0 {
                self.for_each_entry(&manifest, |entry| {
                    if entry.kind == kind { visit(entry) } else { Ok(()) }
                })?;
            }
        }
        Ok(())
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
        let mut entries = Vec::new();
        self.for_each_entry(manifest, |entry| {
            entries.push(entry);
            Ok(())
        })?;
        Ok(entries)
    }

    /// Gives `visit` a manifest's entries in order, and holds none of them.
    pub fn for_each_entry(
        &self,
        manifest: &ManifestMeta,
        mut visit: impl FnMut(ManifestEntry) -> Result<()>,
    ) -> Result<()> {
        let bytes = self.read_bytes(&manifest.file_name, Some(manifest.file_size_bytes))?;
        let mut count = 0;
        let read = self.decoder.read_records(&bytes, &MANIFEST, |record, unknown_fields| {
            count += 1;
            visit(ManifestEntry::from_avro(record, unknown_fields)?)
        });
        read.map_err(|error| error.context(self.location_of(&manifest.file_name)))?;
        self.check_entry_count(manifest, count)
    }

    /// A manifest by bucket. `content` spares the reading of one that this process has written.
    pub fn indexed(
        &self,
        manifest: &ManifestMeta,
        content: Option<Bytes>,
        spill_space: &SpillSpace,
    ) -> Result<IndexedManifest> {
        let bytes = match content {
            Some(bytes) => bytes,
            None => self.read_bytes(&manifest.file_name, Some(manifest.file_size_bytes))?,
        };
        let location = self.location_of(&manifest.file_name);
        let context = self.table.context();
        let indexed =
            IndexedManifest::new(&bytes, location.clone(), self.decoder, context, spill_space)
                .map_err(|error| error.context(location))?;
        self.check_entry_count(manifest, indexed.entry_count())?;
        Ok(indexed)
    }

    fn check_entry_count(&self, manifest: &ManifestMeta, count: u64) -> Result<()> {
        let recorded = manifest.added_file_count.saturating_add(manifest.deleted_file_count);
        if count == recorded {
            return Ok(());
        }
        Err(self.damaged(&manifest.file_name, format!("it has {count} entries, not {recorded}")))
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

    /// The manifests in a list that no snapshot names.
    pub fn unnamed_list(&self, file_name: &str) -> Result<Vec<ManifestMeta>> {
        self.list(file_name, None, None)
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
        Error::corrupt(cause).context(self.location_of(file_name))
    }

    fn location_of(&self, file_name: &str) -> String {
        self.table.storage().location_of(&path_of(file_name))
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
        let bytes = self.read_bytes(file_name, recorded_size_bytes)?;
        let mut records = Vec::new();
        let read = self.decoder.read_records(&bytes, known, |record, unknown_fields| {
            records.push(decode(record, unknown_fields)?);
            Ok(())
        });
        read.map_err(|error| error.context(self.location_of(file_name)))?;
        Ok(records)
    }

    fn read_bytes(&self, file_name: &str, recorded_size_bytes: Option<u64>) -> Result<Bytes> {
        let bytes = self.table.storage().read(&path_of(file_name))?;
        // Avro cut at a block's end still parses, so only the size shows the loss.
        if let Some(size) = recorded_size_bytes.filter(|&size| size != bytes.len() as u64) {
            return Err(
                self.damaged(file_name, format!("it has {} bytes, not {size}", bytes.len()))
            );
        }
        Ok(bytes)
    }
}
