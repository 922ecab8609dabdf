//! `metadata.iceberg.*`: a second description of the table's data files, for Iceberg's readers.

use super::reader::{OptionReader, describe};
use super::{Compression, FileFormat, OptionMap, TableOptions};
use crate::{Error, Result, TableSchema, TypeKind, excerpt};

const PREFIX: &str = "metadata.iceberg.";
const STORAGE: &str = "metadata.iceberg.storage";
const FORMAT_VERSION: &str = "metadata.iceberg.format-version";
const DELETION_VECTORS: &str = "deletion-vectors.enabled";
/// Java keeps none, and a reader then fails if a commit comes between its first two requests.
const DEFAULT_PREVIOUS_VERSION_COUNT: i64 = 10;

/// Where Iceberg's readers find the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IcebergStorage {
    /// In the table's own directory.
    TableLocation,
    /// In a directory that is a Hadoop catalog's warehouse.
    HadoopCatalog,
    /// In a Hive metastore.
    HiveCatalog,
    /// In an Iceberg REST catalog.
    RestCatalog,
}

/// The stored options of a table that has Iceberg metadata.
#[derive(Clone, PartialEq, Eq)]
pub struct IcebergOptions {
    /// `storage`
    pub storage: IcebergStorage,
    /// The metadata lies in the table's directory, rather than in the warehouse's `iceberg`.
    pub is_in_table: bool,
    /// `format-version`
    pub format_version: u8,
    /// `manifest-compression`
    pub compression: Compression,
    /// `manifest-legacy-version`
    pub has_legacy_names: bool,
    /// `compaction.min.file-num`
    pub merge_count: usize,
    /// How many metadata files stay beside the current one. `None` is all.
    pub previous_version_count: Option<i64>,
    /// `table-properties.*`
    pub properties: OptionMap,
    /// Every option of the group without its prefix, for the catalog's client.
    pub all: OptionMap,
}

/// Java stores a catalog's credentials among the options.
impl std::fmt::Debug for IcebergOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("IcebergOptions").field("storage", &self.storage).finish_non_exhaustive()
    }
}

impl IcebergOptions {
    /// `None` for a table without Iceberg metadata.
    pub fn of(schema: &TableSchema) -> Result<Option<Self>> {
        let options = OptionReader::new(&schema.options);
        let Some(storage) = storage_of(&options)? else { return Ok(None) };
        let places = [("table-location", true), ("catalog-location", false)];
        let is_in_table = options.choice("metadata.iceberg.storage-location", &places)?;
        let codec = |name: &str| FileFormat::Avro.compression(name);
        let compression = options.parsed("metadata.iceberg.manifest-compression", codec)?;
        let merge_count = options.number("metadata.iceberg.compaction.min.file-num", 1..=10_000)?;
        let previous_count =
            options.number("metadata.iceberg.previous-versions-max", 0..=i32::MAX.into())?;
        let deletes = options.flag("metadata.iceberg.delete-after-commit.enabled", true)?;
        let all = under(&schema.options, PREFIX);
        Ok(Some(Self {
            storage,
            is_in_table: is_in_table.unwrap_or(storage == IcebergStorage::TableLocation),
            format_version: options.number(FORMAT_VERSION, 2..=3)?.unwrap_or(2),
            compression: compression.unwrap_or(Compression::Snappy),
            has_legacy_names: options.flag("metadata.iceberg.manifest-legacy-version", false)?,
            merge_count: merge_count.unwrap_or(10),
            previous_version_count: deletes
                .then_some(previous_count.unwrap_or(DEFAULT_PREVIOUS_VERSION_COUNT)),
            properties: under(&all, "table-properties."),
            all,
        }))
    }

    /// Fails if the table is to have Iceberg metadata, which could not describe its new files.
    pub fn check(schema: &TableSchema, options: &TableOptions) -> Result<()> {
        if Self::of(schema)?.is_none() {
            return Ok(());
        }
        // Iceberg's readers never see level 0 of a table with a key.
        let first_level = u32::from(options.bucket.kind.has_key());
        let mut levels = first_level..options.compaction.level_count;
        let obstacle = if levels.any(|level| options.file.format_at(level) != FileFormat::Parquet) {
            Some("Iceberg finds columns by ids that only Parquet files have; set 'file.format' to parquet".into())
        } else {
            schema.iceberg_obstacle()
        };
        match obstacle {
            Some(obstacle) => Err(refusal(schema, &obstacle)),
            None => Ok(()),
        }
    }

    /// Fails if Iceberg's readers could not read the files of `current` under `next`.
    pub(crate) fn check_change(current: &TableSchema, next: &TableSchema) -> Result<()> {
        let is_kept = matches!(Self::of(current), Ok(Some(_))) && Self::of(next)?.is_some();
        match next.iceberg_change_since(current).filter(|_| is_kept) {
            Some(change) => Err(refusal(next, &format!("{change}; add a new column instead"))),
            None => Ok(()),
        }
    }

    /// What a new table gets unless it has other values. With deletion vectors, every snapshot of a
    /// table with a key can be read without a merge.
    pub(crate) fn defaults(options: &OptionMap, has_key: bool) -> Vec<&'static str> {
        let options = OptionReader::new(options);
        let mut switches = Vec::new();
        if !matches!(storage_of(&options), Ok(Some(_))) {
            return switches;
        }
        let forbids_vectors = options.is("merge-engine", "first-row")
            || options.is("changelog-producer", "full-compaction")
            || options.is(DELETION_VECTORS, "false");
        let gets_vectors = has_key && !forbids_vectors;
        if gets_vectors {
            switches.push(DELETION_VECTORS);
        }
        // Java describes only such vectors to Iceberg.
        if options.is(FORMAT_VERSION, "3") && (gets_vectors || options.is(DELETION_VECTORS, "true"))
        {
            switches.push("deletion-vectors.bitmap64");
        }
        switches
    }
}

fn storage_of(options: &OptionReader) -> Result<Option<IcebergStorage>> {
    let choices = [
        ("disabled", None),
        ("table-location", Some(IcebergStorage::TableLocation)),
        ("hadoop-catalog", Some(IcebergStorage::HadoopCatalog)),
        ("hive-catalog", Some(IcebergStorage::HiveCatalog)),
        ("rest-catalog", Some(IcebergStorage::RestCatalog)),
    ];
    Ok(options.choice(STORAGE, &choices)?.flatten())
}

fn under(options: &OptionMap, prefix: &str) -> OptionMap {
    let own =
        |(key, value): (&String, &String)| Some((key.strip_prefix(prefix)?.into(), value.clone()));
    options.iter().filter_map(own).collect()
}

fn refusal(schema: &TableSchema, cause: &str) -> Error {
    Error::invalid_argument(cause).context(describe(STORAGE, &schema.options[STORAGE]))
}

impl TableSchema {
    /// Why Iceberg cannot hold one of the columns, with the remedy.
    #[doc(hidden)]
    pub fn iceberg_obstacle(&self) -> Option<String> {
        // Paimon stores the first as INT96, which is none of Iceberg's encodings. It stores the second in
        // milliseconds, which ClickHouse takes for Iceberg's microseconds.
        let has_nanoseconds = |kind: &TypeKind| kind.timestamp_precision() > Some(6);
        let is_time = |kind: &TypeKind| matches!(kind, TypeKind::Time(_));
        self.fields.iter().find_map(|field| {
            let obstacle = if field.data_type.kind.contains(&has_nanoseconds) {
                "timestamps above precision 6; use TIMESTAMP(6)"
            } else if field.data_type.kind.contains(&is_time) {
                "TIME; use STRING"
            } else {
                return None;
            };
            Some(format!(
                "column {}: Iceberg cannot read Paimon's {obstacle}",
                excerpt(&field.name)
            ))
        })
    }

    /// A change of type since an earlier schema that Iceberg's readers cannot make as they read.
    #[doc(hidden)]
    pub fn iceberg_change_since(&self, earlier: &Self) -> Option<String> {
        self.fields.iter().find_map(|field| {
            let from = &earlier.field_by_id(field.id)?.data_type.kind;
            let to = &field.data_type.kind;
            let name = excerpt(&field.name);
            (!from.is_promoted_by_iceberg(to))
                .then(|| format!("column {name}: Iceberg cannot read {from} as {to}"))
        })
    }
}

impl TypeKind {
    /// Whether Iceberg's readers get the same values from files of this type as Paimon's do under `to`.
    pub(crate) fn is_promoted_by_iceberg(&self, to: &Self) -> bool {
        use TypeKind::*;
        match (self, to) {
            _ if self == to => true,
            (TinyInt | SmallInt | Int, TinyInt | SmallInt | Int | BigInt) | (Float, Double) => true,
            (Char(_) | VarChar(_), VarChar(_)) | (Binary(_) | VarBinary(_), VarBinary(_)) => true,
            (Timestamp(from), Timestamp(to)) | (TimestampLtz(from), TimestampLtz(to)) => from <= to,
            (Decimal { precision, scale }, Decimal { precision: wider, scale: to_scale }) => {
                scale == to_scale && precision <= wider
            }
            (Array(from), Array(to)) => from.kind.is_promoted_by_iceberg(&to.kind),
            (Map(key, value), Map(to_key, to_value)) => {
                key.kind == to_key.kind && value.kind.is_promoted_by_iceberg(&to_value.kind)
            }
            (Row(from), Row(to)) => to.iter().all(|to| {
                let from = from.iter().find(|from| from.id == to.id);
                from.is_none_or(|own| own.data_type.kind.is_promoted_by_iceberg(&to.data_type.kind))
            }),
            _ => false,
        }
    }
}
