//! Which rows are kept, and how those of one key merge.

use super::reader::OptionReader;
use crate::{Error, Result, TableSchema};

/// Where a row's kind comes from, and which kinds are dropped.
#[derive(Debug, Clone)]
pub struct RowOptions {
    /// `rowkind.field`
    pub kind_column: Option<usize>,
    pub ignore_delete: bool,
    pub ignore_update_before: bool,
}

impl RowOptions {
    pub(super) fn parse(options: &OptionReader, schema: &TableSchema) -> Result<Self> {
        let kind_column = options.parsed("rowkind.field", |name| {
            let index = schema.column_index(name)?;
            match schema.fields[index].data_type.kind.is_string() {
                true => Ok(index),
                false => Err(Error::invalid_argument("the column must be a string")),
            }
        })?;
        Ok(Self {
            kind_column,
            ignore_delete: options.flag("ignore-delete", false)?,
            ignore_update_before: options.flag("ignore-update-before", false)?,
        })
    }
}

/// `merge-engine`: what a key's records become.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeEngine {
    /// The last record wins.
    Deduplicate,
}

/// How the records of one key are ordered and merged.
#[derive(Debug, Clone)]
pub struct MergeOptions {
    pub engine: MergeEngine,
    /// `sequence.field`
    pub sequence_columns: Vec<usize>,
    pub sequence_descending: bool,
    /// `write.sequence-number-init-mode` is `snapshot`.
    pub sequence_from_snapshot: bool,
}

impl MergeOptions {
    pub(super) fn parse(options: &OptionReader, schema: &TableSchema) -> Result<Self> {
        let sequence_columns = options.parsed("sequence.field", |list| {
            if !schema.partition_keys.iter().all(|key| schema.primary_keys.contains(key)) {
                return Err(Error::invalid_argument(
                    "the primary key must contain every partition column",
                ));
            }
            let names: Vec<_> = list.split(',').map(|name| name.trim().to_owned()).collect();
            schema.flat_columns(&names)
        })?;
        let either = |key, no, yes| options.choice(key, &[(no, false), (yes, true)]);
        let descending = either("sequence.field.sort-order", "ascending", "descending")?;
        let from_snapshot = either("write.sequence-number-init-mode", "scan", "snapshot")?;
        let engine =
            options.choice("merge-engine", &[("deduplicate", MergeEngine::Deduplicate)])?;
        Ok(Self {
            engine: engine.unwrap_or(MergeEngine::Deduplicate),
            sequence_columns: sequence_columns.unwrap_or_default(),
            sequence_descending: descending.unwrap_or(false),
            sequence_from_snapshot: from_snapshot.unwrap_or(false),
        })
    }
}
