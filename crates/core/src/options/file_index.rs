//! `file-index.*.columns`: the indexes that go with each data file.

use super::reader::OptionReader;
use crate::{Error, Result, TableSchema, TypeKind, excerpt};

const COLUMNS: &str = "file-index.bloom-filter.columns";
const BITMAP_COLUMNS: &str = "file-index.bitmap.columns";
/// Java counts a filter's bits in an `int`.
const MAX_BIT_COUNT: f64 = (i32::MAX - 8) as f64;

/// The indexes to write for each data file.
#[derive(Debug, Clone, Default)]
pub struct FileIndexOptions {
    /// The filters, in the order of their columns.
    pub bloom_filters: Vec<BloomFilterOptions>,
    /// The positions of the columns that get a bitmap index, in order.
    pub bitmap_columns: Vec<usize>,
    /// `file-index.in-manifest-threshold`: a larger index is a file of its own.
    pub max_embedded_size_bytes: u64,
}

/// One column's filter, sized by its `items` and `fpp`.
#[derive(Debug, Clone, Copy)]
pub struct BloomFilterOptions {
    /// The column's position in the table.
    pub column: usize,
    /// A multiple of eight.
    pub bit_count: u32,
    /// How many bits each value sets.
    pub hash_count: u32,
}

impl FileIndexOptions {
    /// Other kinds of index, and those on one key of a map, are not written. A reader does without.
    pub(super) fn parse(options: &OptionReader, schema: &TableSchema) -> Result<Self> {
        let listed = |key, is_fit: fn(&TypeKind) -> bool| {
            let names =
                options.text(key).into_iter().flat_map(|list| list.split(',')).map(str::trim);
            let mut columns: Vec<_> =
                names.filter_map(|name| schema.column_index(name).ok()).collect();
            columns.retain(|&column| is_fit(&schema.fields[column].data_type.kind));
            columns.sort();
            columns.dedup();
            columns
        };
        let columns = listed(COLUMNS, has_bloom_hash);
        let filter =
            |column: usize| BloomFilterOptions::parse(options, column, &schema.fields[column].name);
        Ok(Self {
            bloom_filters: columns.into_iter().map(filter).collect::<Result<_>>()?,
            bitmap_columns: listed(BITMAP_COLUMNS, has_bitmap_key),
            max_embedded_size_bytes: options
                .size("file-index.in-manifest-threshold")?
                .unwrap_or(500),
        })
    }

    /// Java stores these mistakes, and then fails to write.
    pub(super) fn check_new(options: &OptionReader, schema: &TableSchema) -> Result<()> {
        let names: Vec<_> =
            options.text(COLUMNS).iter().flat_map(|list| list.split(',')).map(str::trim).collect();
        for field in schema.fields.iter().filter(|field| names.contains(&field.name.as_str())) {
            if !has_bloom_hash(&field.data_type.kind) {
                let name = excerpt(&field.name);
                let kind = &field.data_type.kind;
                return Err(Error::invalid_argument(format!(
                    "option '{COLUMNS}': column {name} is a {kind}, which takes no bloom filter"
                )));
            }
        }
        for name in
            options.text(BITMAP_COLUMNS).iter().flat_map(|list| list.split(',')).map(str::trim)
        {
            if let Ok(column) = schema.column_index(name)
                && let kind = &schema.fields[column].data_type.kind
                && !has_bitmap_key(kind)
            {
                return Err(Error::invalid_argument(format!(
                    "option '{BITMAP_COLUMNS}': column {} is a {kind}, which takes no bitmap index",
                    excerpt(name)
                )));
            }
        }
        for key in options.keys() {
            let name =
                key.strip_prefix("file-index.bloom-filter.").and_then(|rest| rest.rsplit_once('.'));
            if let Some((name, _)) = name.filter(|(name, _)| {
                !names.iter().any(|listed| listed.split('[').next() == name.split('[').next())
            }) {
                return Err(Error::invalid_argument(format!(
                    "option '{}': {} is not in '{COLUMNS}'",
                    key.escape_debug(),
                    excerpt(name)
                )));
            }
        }
        Ok(())
    }
}

impl BloomFilterOptions {
    fn parse(options: &OptionReader, column: usize, name: &str) -> Result<Self> {
        let [items_key, fpp_key] =
            ["items", "fpp"].map(|end| format!("file-index.bloom-filter.{name}.{end}"));
        let item_count = f64::from(options.number(&items_key, 1..=i32::MAX)?.unwrap_or(1_000_000));
        let false_positive_rate = options.number(&fpp_key, 1e-30..=1.0)?.unwrap_or(0.1f64);
        let least_bit_count = -item_count * false_positive_rate.ln() / (2f64.ln() * 2f64.ln());
        if least_bit_count > MAX_BIT_COUNT {
            return Err(Error::invalid_argument(format!(
                "option '{}' asks for a filter of over 256 MiB",
                items_key.escape_debug()
            )));
        }
        let bit_count = (least_bit_count as u32 / 8 + 1) * 8;
        let hash_count = (f64::from(bit_count) / item_count * 2f64.ln()).round().max(1.0) as u32;
        Ok(Self { column, bit_count, hash_count })
    }
}

fn has_bloom_hash(kind: &TypeKind) -> bool {
    !kind.is_nested() && !matches!(kind, TypeKind::Boolean | TypeKind::Decimal { .. })
}

fn has_bitmap_key(kind: &TypeKind) -> bool {
    !kind.is_nested()
        && !matches!(kind, TypeKind::Decimal { .. } | TypeKind::Binary(_) | TypeKind::VarBinary(_))
}
