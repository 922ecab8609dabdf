//! Manifests, which list data files, and manifest lists, which list manifests.

mod avro;
mod entry;
mod index;
mod list;
mod live_files;
mod schemas;

use alluvium_core::{Error, IndexFileMeta, Result};

pub use entry::{EntryKind, ManifestEntry};
pub use index::IndexFiles;
pub use list::{ManifestListRef, ManifestMeta};
pub use live_files::{LiveFile, LiveFiles};

use crate::{Snapshot, TableStore};
use avro::{AvroWriter, Record};

/// Reads and writes the files in a table's `manifest` directory.
#[derive(Debug, Clone, Copy)]
pub struct Manifests<'a> {
    store: &'a TableStore,
}

fn path_of(file_name: &str) -> String {
    format!("manifest/{file_name}")
}

impl<'a> Manifests<'a> {
    pub(crate) fn new(store: &'a TableStore) -> Self {
        Self { store }
    }

    /// All of a snapshot's manifests, oldest first.
    pub fn of_snapshot(&self, snapshot: &Snapshot) -> Result<Vec<ManifestMeta>> {
        let decode = ManifestMeta::from_avro;
        let mut manifests =
            self.read(&snapshot.base_manifest_list, snapshot.base_manifest_list_size, decode)?;
        manifests.extend(self.read(
            &snapshot.delta_manifest_list,
            snapshot.delta_manifest_list_size,
            decode,
        )?);
        Ok(manifests)
    }

    /// A manifest's entries, in order.
    pub fn entries(&self, manifest: &ManifestMeta) -> Result<Vec<ManifestEntry>> {
        self.read(&manifest.file_name, Some(manifest.file_size_bytes), ManifestEntry::from_avro)
    }

    /// What an index manifest lists.
    pub fn index(&self, file_name: &str) -> Result<IndexFiles> {
        let mut files = IndexFiles::default();
        for entry in self.read(file_name, None, index::entry_from_avro)? {
            match entry {
                Ok(file) => files.hash_files.push(file),
                Err(index_type) => files.other_types.push(index_type),
            }
        }
        files.hash_files.sort_by(|left, right| left.bucket.cmp(&right.bucket));
        Ok(files)
    }

    /// Writes an index manifest, and notes its name in `written`.
    pub fn write_index(
        &self,
        files: &[IndexFileMeta],
        written: &mut Vec<String>,
    ) -> Result<String> {
        let compression = self.store.options().manifest.compression;
        let mut writer = AvroWriter::new(&schemas::INDEX_MANIFEST, compression)?;
        files.iter().try_for_each(|file| writer.append(index::entry_to_avro(file)))?;
        Ok(self.write("index-manifest-", writer, written)?.0)
    }

    /// Writes entries to manifests of the target size, and notes each file's name in `written`.
    pub fn write_entries(
        &self,
        mut entries: &[ManifestEntry],
        written: &mut Vec<String>,
    ) -> Result<Vec<ManifestMeta>> {
        let options = &self.store.options().manifest;
        let mut manifests = Vec::new();
        while !entries.is_empty() {
            let mut writer = AvroWriter::new(&schemas::MANIFEST, options.compression)?;
            let mut count = 0;
            while count < entries.len()
                && (count == 0 || writer.size_bytes() < options.target_size_bytes)
            {
                writer.append(entries[count].to_avro())?;
                count += 1;
            }
            let (file_name, size_bytes) = self.write("manifest-", writer, written)?;
            let types = self.store.partitions().types();
            manifests.push(ManifestMeta::describe(
                file_name,
                size_bytes,
                &entries[..count],
                types,
            )?);
            entries = &entries[count..];
        }
        Ok(manifests)
    }

    /// Writes a manifest list, and notes its name in `written`.
    pub fn write_list(
        &self,
        manifests: &[ManifestMeta],
        written: &mut Vec<String>,
    ) -> Result<ManifestListRef> {
        let compression = self.store.options().manifest.compression;
        let mut writer = AvroWriter::new(&schemas::MANIFEST_LIST, compression)?;
        manifests.iter().try_for_each(|manifest| writer.append(manifest.to_avro()))?;
        let (file_name, file_size_bytes) = self.write("manifest-list-", writer, written)?;
        Ok(ManifestListRef { file_name, file_size_bytes })
    }

    /// Deletes manifests and lists that no snapshot names.
    pub fn discard(&self, file_names: &[String]) {
        file_names.iter().for_each(|name| self.store.storage().discard(&path_of(name)));
    }

    fn write(
        &self,
        prefix: &str,
        writer: AvroWriter,
        written: &mut Vec<String>,
    ) -> Result<(String, u64)> {
        let (file_name, bytes) = (self.store.new_file_name(prefix, ""), writer.finish()?);
        let size_bytes = bytes.len() as u64;
        written.push(file_name.clone());
        self.store.storage().write(&path_of(&file_name), bytes)?;
        Ok((file_name, size_bytes))
    }

    fn read<T>(
        &self,
        file_name: &str,
        recorded_size_bytes: Option<u64>,
        decode: impl Fn(Record) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (storage, path) = (self.store.storage(), path_of(file_name));
        let bytes = storage.read(&path)?;
        // Avro cut at a block's end still parses, so only the size shows the loss.
        match recorded_size_bytes.filter(|&size| size != bytes.len() as u64) {
            Some(size) => Err(Error::corrupt(format!("it has {} bytes, not {size}", bytes.len()))),
            None => avro::read_records(&bytes, decode),
        }
        .map_err(|error| error.context(storage.location_of(&path)))
    }
}
