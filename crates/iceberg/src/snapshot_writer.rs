//! Writes the manifests, the delete files and the list of one Iceberg snapshot.
//!
//! A manifest has few entries, so that taking a file out of it costs the same in a table of any size.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::mem::take;

use alluvium_core::options::IcebergOptions;
use alluvium_core::{BucketId, DataFileMeta, Error, Result};
use alluvium_format::iceberg::{
    self, Content, ContentFile, Entry, ManifestFile, Puffin, Status, position_deletes,
};
use alluvium_format::{CommitKind, DeletionVectors, Snapshot};
use alluvium_io::PendingWrite;
use alluvium_meta::{Scope, TableVersion};

use crate::changes::Changes;
use crate::directory::Directory;
use crate::readability::Readability;
use crate::summary::{self, COMMIT_IDENTITY, DATA_FILES, DELETE_FILES, SETTINGS, Tally};
use crate::sweep::{LIST_SUFFIX, name_prefix};

const MAX_ENTRY_COUNT: usize = 512;
/// More old entries than this do not share a manifest with new ones, which are the next to go.
const MAX_MIXED_COUNT: usize = 32;
const MAX_PUFFIN_SIZE_BYTES: usize = 8 << 20;
const MAX_PENDING_COUNT: usize = 16;

/// Which data files each manifest is about, as sorted hashes. It spares a job the reading of manifests
/// that have none of the files that go.
#[derive(Debug, Default)]
pub(crate) struct ManifestIndex {
    hasher: RandomState,
    subjects: HashMap<String, Vec<u64>>,
}

impl ManifestIndex {
    fn note(&mut self, path: &str, entries: &[Entry]) {
        let mut hashes =
            Vec::from_iter(entries.iter().map(|own| self.hasher.hash_one(own.file.subject())));
        hashes.sort_unstable();
        self.subjects.insert(path.into(), hashes);
    }

    fn may_have_any(&self, path: &str, hashes: &HashSet<u64>) -> bool {
        match self.subjects.get(path) {
            Some(own) if hashes.len() < own.len() => {
                hashes.iter().any(|hash| own.binary_search(hash).is_ok())
            }
            Some(own) => own.iter().any(|hash| hashes.contains(hash)),
            None => !hashes.is_empty(),
        }
    }
}

/// What a snapshot's manifests depend on. Only a snapshot with the same is extended.
pub(crate) fn settings(options: &IcebergOptions, rules: &Readability) -> String {
    format!("legacy-names={} hides-level-0={}", options.has_legacy_names, rules.hides_level0())
}

/// What all snapshots of one update share.
pub(crate) struct Output<'a> {
    pub directory: &'a Directory,
    pub options: &'a IcebergOptions,
    pub index: &'a mut ManifestIndex,
    /// The first row id that no snapshot has given out.
    pub next_row_id: i64,
}

pub(crate) struct SnapshotWriter<'a, 'o> {
    output: &'a mut Output<'o>,
    version: &'a TableVersion,
    snapshot: &'a Snapshot,
    rules: &'a Readability<'a>,
    name_prefix: String,
    file_count: usize,
    pending: VecDeque<PendingWrite>,
    /// The entries that await their manifest, by content.
    open: [Vec<Entry>; 2],
    puffin: Puffin,
    in_puffin: Vec<ContentFile>,
    new_manifests: Vec<ManifestFile>,
    kept_manifests: Vec<ManifestFile>,
    added: Tally,
    removed: Tally,
}

impl<'a, 'o> SnapshotWriter<'a, 'o> {
    /// No sweep takes its files before the snapshot `birth_id` has expired.
    pub(crate) fn new(
        output: &'a mut Output<'o>,
        version: &'a TableVersion,
        snapshot: &'a Snapshot,
        rules: &'a Readability<'a>,
        birth_id: i64,
    ) -> Self {
        Self {
            name_prefix: name_prefix(birth_id, version.layout().context().ids()),
            output,
            version,
            snapshot,
            rules,
            file_count: 0,
            pending: VecDeque::new(),
            open: Default::default(),
            puffin: Puffin::default(),
            in_puffin: Vec::new(),
            new_manifests: Vec::new(),
            kept_manifests: Vec::new(),
            added: Tally::default(),
            removed: Tally::default(),
        }
    }

    /// Describes every file, and shares nothing with the parent.
    pub(crate) fn build(mut self, parent: Option<&iceberg::Snapshot>) -> Result<iceberg::Snapshot> {
        for id in self.version.buckets(Scope::All)? {
            let bucket = self.rules.shown(self.version, &id)?;
            let vectors =
                DeletionVectors::read(self.version.layout(), &bucket.deletion_vector_files)?;
            for file in &bucket.files {
                self.add_data(&id, file)?;
                self.add_deletes(&id, &file.file_name, &vectors)?;
            }
        }
        self.finish(parent, None)
    }

    /// Fails as damaged if the parent lacks a file that is to go.
    pub(crate) fn extend(
        mut self,
        parent: &iceberg::Snapshot,
        changes: &Changes,
    ) -> Result<iceberg::Snapshot> {
        let mut removed = HashSet::new();
        let mut outdated = HashSet::new();
        for (bucket, own) in &changes.buckets {
            for (names, uris) in
                [(&own.removed, &mut removed), (&own.outdated_vectors, &mut outdated)]
            {
                for name in names {
                    uris.insert(self.data_uri(bucket, name)?);
                }
            }
        }
        let manifests = self.output.directory.manifests(&parent.manifest_list)?;
        let listed: HashSet<_> = manifests.iter().map(|manifest| &manifest.path).collect();
        self.output.index.subjects.retain(|path, _| listed.contains(path));
        self.carry_over(&manifests, Content::Data, &mut removed)?;
        self.carry_over(&manifests, Content::Deletes, &mut outdated)?;
        if let Some(uri) = removed.iter().next() {
            return Err(Error::corrupt(format!("snapshot {} lacks {uri}", parent.snapshot_id)));
        }
        for (bucket, own) in &changes.buckets {
            for file in &own.added {
                self.add_data(bucket, file)?;
            }
            if own.new_vectors.is_empty() {
                continue;
            }
            let vectors = own.read_vectors(self.version, bucket)?;
            // A vector may outlive its file, and readers would then count too few rows.
            for file in self.rules.shown(self.version, bucket)?.files {
                if own.new_vectors.contains(&file.file_name) {
                    self.add_deletes(bucket, &file.file_name, &vectors)?;
                }
            }
        }
        self.finish(Some(parent), Some(parent))
    }

    /// Keeps the parent's manifests of one content, but for the entries about the files in `going`. It
    /// takes each out of that set as it finds it, and young files come first.
    fn carry_over(
        &mut self,
        manifests: &[ManifestFile],
        content: Content,
        going: &mut HashSet<String>,
    ) -> Result<()> {
        let manifests =
            manifests.iter().filter(|own| own.content == content && own.file_count() > 0);
        let is_small = |manifest: &ManifestFile| manifest.file_count() < MAX_ENTRY_COUNT / 2;
        let merges = manifests.clone().filter(|own| is_small(own)).count()
            >= self.output.options.merge_count.max(2);
        let hashes =
            going.iter().map(|uri| self.output.index.hasher.hash_one(uri.as_str())).collect();
        for manifest in manifests {
            let is_merged = merges && is_small(manifest);
            let is_suspect =
                !going.is_empty() && self.output.index.may_have_any(&manifest.path, &hashes);
            let entries = if is_merged || is_suspect {
                self.output.directory.entries(manifest)?
            } else {
                Vec::new()
            };
            if !is_merged && !entries.iter().any(|entry| going.contains(entry.file.subject())) {
                if is_suspect {
                    self.output.index.note(&manifest.path, &entries);
                }
                self.kept_manifests.push(manifest.clone());
                continue;
            }
            for mut entry in entries {
                entry.status = Status::Existing;
                if going.remove(entry.file.subject()) {
                    entry.status = Status::Deleted;
                    entry.snapshot_id = self.snapshot.id;
                    self.removed.add(&entry.file);
                }
                self.push(content, entry)?;
            }
        }
        if self.open[content as usize].len() > MAX_MIXED_COUNT {
            self.close_manifest(content)?;
        }
        Ok(())
    }

    fn data_uri(&self, bucket: &BucketId, file_name: &str) -> Result<String> {
        Ok(self.output.directory.data_uri(&self.version.layout().file_path(bucket, file_name)?))
    }

    fn add_data(&mut self, bucket: &BucketId, file: &DataFileMeta) -> Result<()> {
        let written = self.version.layout().schemas().get(file.schema_id)?;
        let uri = self.data_uri(bucket, &file.file_name)?;
        let format = &self.output.directory.format;
        self.add(
            Content::Data,
            format.data_file(uri, &bucket.partition, file, [&written, &self.rules.schema])?,
        )
    }

    fn add_deletes(
        &mut self,
        bucket: &BucketId,
        file_name: &str,
        vectors: &DeletionVectors,
    ) -> Result<()> {
        let Some(vector) = vectors.of(file_name).filter(|own| own.row_count() > 0) else {
            return Ok(());
        };
        let uri = self.data_uri(bucket, file_name)?;
        let mut file = self.output.directory.format.delete_file(
            &uri,
            &bucket.partition,
            vector.row_count(),
        )?;
        if self.output.options.format_version == 2 {
            (file.path, file.size_bytes) =
                self.write("deletes.parquet", position_deletes(&uri, vector)?)?;
            return self.add(Content::Deletes, file);
        }
        file.blob = Some(self.puffin.push(&uri, vector)?);
        self.in_puffin.push(file);
        if self.puffin.size_bytes() >= MAX_PUFFIN_SIZE_BYTES
            || self.in_puffin.len() >= MAX_ENTRY_COUNT
        {
            self.close_puffin()?;
        }
        Ok(())
    }

    fn add(&mut self, content: Content, file: ContentFile) -> Result<()> {
        let id = self.snapshot.id;
        self.added.add(&file);
        self.push(
            content,
            Entry { status: Status::Added, snapshot_id: id, sequence_number: id, file },
        )
    }

    fn push(&mut self, content: Content, entry: Entry) -> Result<()> {
        let open = &mut self.open[content as usize];
        open.push(entry);
        if open.len() >= MAX_ENTRY_COUNT { self.close_manifest(content) } else { Ok(()) }
    }

    fn close_puffin(&mut self) -> Result<()> {
        if self.in_puffin.is_empty() {
            return Ok(());
        }
        let bytes = take(&mut self.puffin).finish();
        let (path, size_bytes) = self.write("deletes.puffin", bytes)?;
        for mut file in take(&mut self.in_puffin) {
            file.path.clone_from(&path);
            file.size_bytes = size_bytes;
            self.add(Content::Deletes, file)?;
        }
        Ok(())
    }

    fn close_manifest(&mut self, content: Content) -> Result<()> {
        let entries = take(&mut self.open[content as usize]);
        if entries.is_empty() {
            return Ok(());
        }
        let format = &self.output.directory.format;
        let mut manifest = ManifestFile::of(&entries, content, self.snapshot.id, format);
        let bytes = format.encode(
            entries,
            content,
            &self.rules.schema,
            self.version.layout().context().ids(),
        )?;
        (manifest.path, manifest.size_bytes) = self.write("manifest.avro", bytes)?;
        self.new_manifests.push(manifest);
        Ok(())
    }

    /// Starts storing a file, and returns its URI and its size.
    fn write(&mut self, suffix: &str, bytes: Vec<u8>) -> Result<(String, u64)> {
        if self.pending.len() >= MAX_PENDING_COUNT
            && let Some(oldest) = self.pending.pop_front()
        {
            oldest.wait()?;
        }
        self.file_count += 1;
        let name = format!("{}-{}-{suffix}", self.name_prefix, self.file_count);
        let size_bytes = bytes.len() as u64;
        self.pending.push_back(self.output.directory.storage.start_write(&name, bytes)?);
        Ok((format!("{}/{name}", self.output.directory.uri), size_bytes))
    }

    /// `base` is the parent, if the snapshot has that one's files too.
    fn finish(
        mut self,
        parent: Option<&iceberg::Snapshot>,
        base: Option<&iceberg::Snapshot>,
    ) -> Result<iceberg::Snapshot> {
        self.close_puffin()?;
        self.close_manifest(Content::Data)?;
        self.close_manifest(Content::Deletes)?;
        let first_row_id =
            (self.output.options.format_version >= 3).then_some(self.output.next_row_id);
        let mut manifests = take(&mut self.new_manifests);
        manifests.reverse();
        for manifest in manifests
            .iter_mut()
            .filter(|own| first_row_id.is_some() && own.content == Content::Data)
        {
            manifest.first_row_id = Some(self.output.next_row_id);
            self.output.next_row_id += manifest.added_row_count();
        }
        manifests.append(&mut self.kept_manifests);
        let id = self.snapshot.id;
        let list = self.output.directory.format.encode_list(
            &manifests,
            id,
            self.version.layout().context().ids(),
        )?;
        let (manifest_list, _) = self.write(LIST_SUFFIX, list)?;
        take(&mut self.pending).into_iter().try_for_each(PendingWrite::wait)?;

        let mut summary = summary::figures(base, &self.added, &self.removed);
        let operation =
            if parent.is_some() && base.is_none() { "overwrite" } else { self.operation() };
        summary.insert("operation".into(), operation.into());
        summary.insert(COMMIT_IDENTITY.into(), summary::identity_of(self.snapshot));
        summary.insert(SETTINGS.into(), settings(self.output.options, self.rules));
        Ok(iceberg::Snapshot {
            snapshot_id: id,
            sequence_number: id,
            parent_snapshot_id: parent.map(|parent| parent.snapshot_id),
            timestamp_ms: self.snapshot.time_millis,
            manifest_list,
            schema_id: self.snapshot.schema_id,
            first_row_id,
            added_rows: first_row_id.map(|first| self.output.next_row_id - first),
            summary,
        })
    }

    /// With a key, it is a compaction that shows new rows, so that is no mere `replace`.
    fn operation(&self) -> &'static str {
        let changes_deletes = self.added.of(DELETE_FILES) + self.removed.of(DELETE_FILES) > 0;
        if self.removed.of(DATA_FILES) == 0 && !changes_deletes {
            "append"
        } else if self.snapshot.commit_kind == CommitKind::Compact
            && !self.rules.has_key()
            && self.added.of(DELETE_FILES) == 0
        {
            "replace"
        } else {
            "overwrite"
        }
    }
}
