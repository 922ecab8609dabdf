//! Lets a bitmap index narrow the merge of files that overlap.
//!
//! A test of a value cannot go below the merge, as a record that fails it may replace one that passes.
//! But where the engine picks one record, a row passes only if one of its key's records does. So the
//! index finds those keys, and a test of the key can go below the merge.

use alluvium_core::{BucketId, DataFileMeta, Datum, Field, Predicate, Result};
use alluvium_format::{Pushdown, TableLayout};

use crate::output::layout_for;

/// With more keys than one for so many records, most pages have one.
const MIN_RECORDS_PER_KEY: u64 = 100;
const MAX_KEY_COUNT: u64 = 100_000;

/// The part of a predicate that the table's bitmap indexes can answer, if that rules out any row.
pub(crate) fn indexed_part(table: &TableLayout, predicate: &Predicate) -> Option<Predicate> {
    let schema = table.schema();
    let keys = schema.fields_named(&schema.trimmed_primary_keys());
    let has_float_key = keys.iter().any(|own| own.data_type.kind.to_arrow().is_floating());
    if table.options().merge.engine.rules().is_some() || has_float_key {
        return None;
    }
    let is_listed = |field: &Field| {
        let mut indexed = table.options().file_index.bitmap_columns.iter();
        indexed.any(|&column| schema.fields[column].id == field.id)
            && predicate.listed_values(field.id).is_some()
    };
    Some(predicate.weakened_to(&is_listed)).filter(|own| !own.passes_all())
}

/// A test of the key that each record passes whose key has one that passes `indexed`. `None` if such
/// keys are too many to be worth it.
pub(crate) fn candidate_keys(
    table: &TableLayout,
    bucket: &BucketId,
    files: &[&DataFileMeta],
    indexed: &Predicate,
) -> Result<Option<Predicate>> {
    let record_count: u64 = files.iter().map(|file| file.row_count).sum();
    let max_count = (record_count / MIN_RECORDS_PER_KEY).min(MAX_KEY_COUNT) as usize;
    let layout = layout_for(table, indexed.tests().into_iter().map(|test| &test.field))?;
    let pushdown = Pushdown { predicate: indexed.clone(), ..Pushdown::default() };
    let mut keys = vec![Vec::new(); layout.key_columns().len()];
    for file in files {
        let Some(mut reader) = pushdown.open(table, bucket, file, &layout)? else { continue };
        while let Some(records) = reader.next_batch()? {
            for (values, &column) in keys.iter_mut().zip(layout.key_columns()) {
                if values.len() + records.num_rows() > max_count {
                    return Ok(None);
                }
                for row in 0..records.num_rows() {
                    values.push(Datum::from_array(records.column(column), row)?);
                }
            }
        }
    }
    let listed = |(&column, values)| Predicate::is_in(&layout.fields()[column], values);
    Ok(Some(Predicate::All(layout.key_columns().iter().zip(keys).map(listed).collect())))
}
