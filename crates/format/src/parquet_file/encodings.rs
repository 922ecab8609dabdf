//! Chooses each column's encoding from a sample of its values.
//!
//! Trying a dictionary on every column, as Parquet writers do by default, costs more than all
//! other encoding work when most columns have too many distinct values for one.

use std::collections::HashSet;

use alluvium_core::options::{Compression, FileOptions};
use arrow::array::{Array, ArrayRef};
use arrow::row::{RowConverter, SortField};
use parquet::basic::{Compression as Codec, Encoding, Type as Physical, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnDescriptor;

pub(super) const SAMPLE_ROW_COUNT: usize = 512;
/// A reader holds one page of every column, so wide tables get smaller pages.
const PAGES_SIZE_BYTES: usize = 4 << 20;

pub(super) fn file_properties(
    options: &FileOptions,
    compression: Compression,
    leaf_count: usize,
    max_bound_size_bytes: Option<usize>,
) -> Result<WriterPropertiesBuilder> {
    let codec = match compression {
        Compression::None => Codec::UNCOMPRESSED,
        Compression::Snappy => Codec::SNAPPY,
        Compression::Gzip => Codec::GZIP(Default::default()),
        Compression::Lz4 => Codec::LZ4_RAW,
        Compression::Zstd => Codec::ZSTD(ZstdLevel::try_new(options.zstd_level)?),
    };
    let page_size_bytes = (PAGES_SIZE_BYTES / leaf_count).clamp(16 << 10, 1 << 20);
    Ok(WriterProperties::builder()
        .set_compression(codec)
        .set_dictionary_enabled(options.dictionary_encoding)
        .set_data_page_size_limit(page_size_bytes)
        .set_dictionary_page_size_limit(page_size_bytes)
        .set_statistics_truncate_length(max_bound_size_bytes))
}

/// Sets up one leaf column. Only flat columns have a `sample`: old Java readers know the delta
/// encodings for those alone.
pub(super) fn choose(
    properties: WriterPropertiesBuilder,
    column: &ColumnDescriptor,
    sample: Option<&ArrayRef>,
    options: &FileOptions,
) -> Result<WriterPropertiesBuilder> {
    let path = column.path().clone();
    if column.physical_type() == Physical::INT96 {
        // Bounds of the disguise's bytes would be wrong for timestamps.
        let properties =
            properties.set_column_statistics_enabled(path.clone(), EnabledStatistics::None);
        return Ok(properties.set_column_dictionary_enabled(path, false));
    }
    let Some(sample) = sample else { return Ok(properties) };
    let delta = match column.physical_type() {
        _ if !options.delta_encoding => None,
        Physical::INT32 | Physical::INT64 => Some(Encoding::DELTA_BINARY_PACKED),
        Physical::BYTE_ARRAY => Some(Encoding::DELTA_LENGTH_BYTE_ARRAY),
        _ => None,
    };
    // Deltas pack integers about as well as a dictionary does, and much faster.
    let use_dictionary = options.dictionary_encoding
        && delta != Some(Encoding::DELTA_BINARY_PACKED)
        && repeats_often(sample)?;
    let properties = properties.set_column_dictionary_enabled(path.clone(), use_dictionary);
    Ok(match delta {
        Some(encoding) => properties.set_column_encoding(path, encoding),
        None => properties,
    })
}

/// With an eighth of a 512-row sample repeated, a column has at most some 2,000 distinct values.
fn repeats_often(sample: &ArrayRef) -> Result<bool> {
    let converter = RowConverter::new(vec![SortField::new(sample.data_type().clone())])?;
    let rows = converter.convert_columns(std::slice::from_ref(sample))?;
    let values = (0..sample.len()).filter(|&index| sample.is_valid(index));
    let distinct_count = values.map(|index| rows.row(index)).collect::<HashSet<_>>().len();
    Ok(distinct_count * 8 <= (sample.len() - sample.null_count()) * 7)
}
