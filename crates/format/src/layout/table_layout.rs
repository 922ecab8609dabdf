use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use alluvium_core::options::{
    Access, FileFormat, IcebergOptions, OptionFaults, OptionMap, ScanOptions, TableOptions,
    check_support, stored_difference, with_overrides,
};
use alluvium_core::{
    BucketId, CommitMessage, DataFileMeta, Error, PartitionNamer, Result, TableSchema, excerpt,
};
use alluvium_io::{Context, Storage};
use uuid::Uuid;

use crate::avro_records::records::AvroDecoder;
use crate::codec::interface;
use crate::{RecordLayout, SchemaStore};

/// One table at one schema: its options, the paths of its files, and how they are encoded.
#[derive(Debug)]
pub struct TableLayout {
    schemas: Arc<SchemaStore>,
    schema: Arc<TableSchema>,
    overrides: OptionMap,
    option_map: OptionMap,
    options: TableOptions,
    option_faults: OptionFaults,
    record_layout: RecordLayout,
    partitions: PartitionNamer,
    manifest_decoder: AvroDecoder,
    name_uuid: Uuid,
    name_counter: AtomicU64,
}

impl TableLayout {
    /// Opens the table at `schema`, with `overrides` on top of its options.
    pub fn open(
        schemas: Arc<SchemaStore>,
        schema: Arc<TableSchema>,
        overrides: OptionMap,
    ) -> Result<Arc<Self>> {
        let option_map = with_overrides(&schema.options, &overrides)?;
        check_support(&option_map, Access::Open)?;
        let (options, option_faults) =
            TableOptions::parse_usable(&schema, &option_map, &overrides)?;
        let partition_fields = schema.project(&schema.column_indices(&schema.partition_keys)?);
        Ok(Arc::new(Self {
            record_layout: RecordLayout::new(&schema, &options.merge, None)?,
            partitions: PartitionNamer::new(&partition_fields, &options.partition)?,
            manifest_decoder: AvroDecoder::default(),
            name_uuid: schemas.storage().context().ids().new_uuid(),
            name_counter: 0.into(),
            schemas,
            schema,
            overrides,
            option_map,
            options,
            option_faults,
        }))
    }

    /// The same table with more overrides.
    pub fn with_overrides(&self, more: OptionMap) -> Result<Arc<Self>> {
        let overrides = self.overrides.clone().into_iter().chain(more).collect();
        Self::open(self.schemas.clone(), self.schema.clone(), overrides)
    }

    /// The table as it is now, with the same overrides.
    pub fn at_latest_schema(self: &Arc<Self>) -> Result<Arc<Self>> {
        match self.schemas.latest()?.filter(|latest| latest.id != self.schema.id) {
            Some(latest) => Self::open(self.schemas.clone(), latest, self.overrides.clone()),
            None => Ok(self.clone()),
        }
    }

    /// The table under a schema that was added since, with the same overrides.
    pub fn at_newer_schema(&self, schema_id: i64) -> Result<Arc<Self>> {
        Self::open(self.schemas.clone(), self.schemas.get(schema_id)?, self.overrides.clone())
    }

    /// The table with the columns of another schema and today's options, as time travel reads it.
    pub fn with_columns_of(self: &Arc<Self>, schema_id: i64) -> Result<Arc<Self>> {
        if schema_id == self.schema.id {
            return Ok(self.clone());
        }
        let schema = self.schemas.get(schema_id)?.under_options(&self.option_map);
        Self::open(self.schemas.clone(), schema.into(), OptionMap::new())
    }

    /// The table as it was under an earlier schema, options too.
    pub fn at_schema(self: &Arc<Self>, schema_id: i64) -> Result<Arc<Self>> {
        if schema_id == self.schema.id {
            return Ok(self.clone());
        }
        Self::open(self.schemas.clone(), self.schemas.get(schema_id)?, OptionMap::new())
    }

    /// The table as it is to the partitions that are still in this many buckets.
    pub fn with_bucket_count(&self, count: i32) -> Result<Arc<Self>> {
        let mut schema = TableSchema::clone(&self.schema);
        schema.options.insert("bucket".into(), count.to_string());
        let mut overrides = self.overrides.clone();
        overrides.shift_remove("bucket");
        Self::open(self.schemas.clone(), schema.into(), overrides)
    }

    /// Fails, naming the option, if the table needs a feature that Alluvium lacks.
    pub fn check_support(&self, access: Access) -> Result<()> {
        check_support(&self.option_map, access)?;
        self.option_faults.check(access, self.options.compaction.write_only)?;
        if cfg!(not(feature = "orc")) && self.options.uses_format(FileFormat::Orc) {
            return Err(interface::built_without_orc());
        }
        if access != Access::Write {
            return Ok(());
        }
        for file in self.options.written_files() {
            file.check_writable(&self.schema)?;
        }
        IcebergOptions::check(&self.schema, &self.options)?;
        self.options.check_bucket_rules(&self.schema)
    }

    /// Fails unless files written for this schema are still right under a newer one.
    pub fn check_still_writable(&self, newer: Arc<TableSchema>) -> Result<()> {
        let changed = || format!("schema {} was added while writing", newer.id);
        let other = Self::open(self.schemas.clone(), newer.clone(), self.overrides.clone());
        let other = other.map_err(|error| error.context(changed()))?;
        other.check_support(Access::Write).map_err(|error| error.context(changed()))?;
        if newer.is_keyed_unlike(&self.schema) {
            let message = format!("{}, and changes the primary key; write again", changed());
            return Err(Error::conflict(message));
        }
        // These files have no value that an option about a new column could apply to.
        let comparable = newer.without_options_of_new_columns(&self.schema);
        if let Some(key) = stored_difference(&self.schema.options, &comparable.options) {
            return Err(Error::conflict(format!(
                "{}, and changes '{key}'; write again",
                changed()
            )));
        }
        match newer.narrowed_since(&self.schema).next() {
            Some((_, field)) => Err(Error::conflict(format!(
                "{}, and changes the type of column {}; write again",
                changed(),
                excerpt(&field.name)
            ))),
            None => Ok(()),
        }
    }

    /// The memory and threads that the table runs on.
    pub fn context(&self) -> &Context {
        self.storage().context()
    }

    /// The table's directory.
    pub fn storage(&self) -> &Storage {
        self.schemas.storage()
    }

    /// The schema that it was opened at, which need not be the latest.
    pub fn schema(&self) -> &Arc<TableSchema> {
        &self.schema
    }

    /// All versions of the schema, as older files need them.
    pub fn schemas(&self) -> &SchemaStore {
        &self.schemas
    }

    /// The schema's options, with the overrides on top.
    pub fn options(&self) -> &TableOptions {
        &self.options
    }

    /// The stored options that did not parse, and so are at their defaults in [`Self::options`].
    pub fn option_faults(&self) -> &OptionFaults {
        &self.option_faults
    }

    /// Parsed on demand, so that a wrong `scan.*` option stops only reads.
    pub fn scan_options(&self) -> Result<ScanOptions> {
        ScanOptions::parse(&self.option_map, self.record_layout.has_key())
    }

    /// The layout of records with every column.
    pub fn record_layout(&self) -> &RecordLayout {
        &self.record_layout
    }

    /// Knows the partition columns' types, and names their directories.
    pub fn partitions(&self) -> &PartitionNamer {
        &self.partitions
    }

    /// It remembers the Avro schemas of the manifests that it has met.
    pub(crate) fn manifest_decoder(&self) -> &AvroDecoder {
        &self.manifest_decoder
    }

    /// A bucket's directory, with a trailing slash.
    pub fn bucket_directory(&self, bucket: &BucketId) -> Result<String> {
        Ok(format!("{}bucket-{}/", self.partitions.directory(&bucket.partition)?, bucket.bucket))
    }

    /// The path of a data file, or of a file beside one, within the table.
    pub fn file_path(&self, bucket: &BucketId, file_name: &str) -> Result<String> {
        Ok(self.bucket_directory(bucket)? + file_name)
    }

    /// A bucket for people: `dt=2024-02-29/bucket-1`.
    pub fn bucket_label(&self, bucket: &BucketId) -> String {
        let partition = self.partitions.label(&bucket.partition).unwrap_or_else(|_| "?".into());
        let separator = if partition.is_empty() { "" } else { "/" };
        format!("{}{separator}bucket-{}", partition.escape_debug(), bucket.bucket)
    }

    /// Deletes data files that no snapshot names.
    pub fn discard_files<'a>(
        &self,
        bucket: &BucketId,
        files: impl IntoIterator<Item = &'a Arc<DataFileMeta>>,
    ) {
        // Without a directory name, no file can have been written.
        let Ok(directory) = self.bucket_directory(bucket) else { return };
        for name in
            files.into_iter().flat_map(|file| file.extra_files.iter().chain([&file.file_name]))
        {
            self.storage().discard(&format!("{directory}{name}"));
        }
    }

    /// Returns once data files that this process has written are durable.
    pub fn wait_for_files<'a>(
        &self,
        bucket: &BucketId,
        files: impl IntoIterator<Item = &'a Arc<DataFileMeta>>,
    ) -> Result<()> {
        let directory = self.bucket_directory(bucket)?;
        let wait = |file: &Arc<DataFileMeta>| {
            self.storage().wait_for(&format!("{directory}{}", file.file_name))
        };
        files.into_iter().try_for_each(wait)
    }

    /// Returns once all data files that these messages bring are durable.
    pub fn wait_for_messages(&self, messages: &[CommitMessage]) -> Result<()> {
        messages.iter().try_for_each(|message| {
            let files = message.flushed_files().chain(message.rewritten_files());
            self.wait_for_files(&message.bucket, files)
        })
    }

    /// Deletes the files that a message's compaction wrote.
    pub fn discard_compaction(&self, message: &CommitMessage) {
        self.discard_files(&message.bucket, message.rewritten_files());
        for file in message.new_deletion_vector_files.iter().flatten() {
            self.storage().discard(&file.path());
        }
    }

    /// A file name that nothing else has.
    pub(crate) fn new_file_name(&self, prefix: &str, suffix: &str) -> String {
        format!("{prefix}{}-{}{suffix}", self.name_uuid, self.next_file_number())
    }

    pub(crate) fn next_file_number(&self) -> u64 {
        self.name_counter.fetch_add(1, Relaxed)
    }
}
