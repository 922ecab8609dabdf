//! Values that would not come back from an ORC file as they went in. They are refused on arrival,
//! while an error can still name their row.

use alluvium_core::cast::check_flat_values;
use alluvium_core::options::FileFormat;
use alluvium_core::{Error, Field, Result, TypeKind, excerpt};
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Int64Type};

use crate::TableStore;

/// The checks for one table; none unless some level of it is ORC.
#[derive(Debug)]
pub struct OrcValueRules {
    /// Each column that needs a look, and whether it is part of a key.
    columns: Vec<(usize, Field, bool)>,
}

impl OrcValueRules {
    pub fn new(store: &TableStore) -> Self {
        let (schema, uses_orc) = (store.schema(), store.options().file.uses(FileFormat::Orc));
        let has_limits = |kind: &TypeKind| {
            kind.is_string() && *kind != TypeKind::STRING || kind.timestamp_precision() > Some(0)
        };
        let limited = schema
            .fields
            .iter()
            .enumerate()
            .filter(|(_, field)| uses_orc && field.data_type.kind.contains(&has_limits));
        let is_key = |column: usize, name: &String| {
            schema.primary_keys.contains(name)
                || schema.partition_keys.contains(name)
                || store.options().bucket.key_columns.contains(&column)
        };
        Self {
            columns: limited
                .map(|(column, field)| (column, field.clone(), is_key(column, &field.name)))
                .collect(),
        }
    }

    pub fn check(&self, columns: &[ArrayRef]) -> Result<()> {
        self.columns.iter().try_for_each(|(column, field, is_key)| {
            check_flat_values(&columns[*column], &field.data_type.kind, &|values, kind| {
                check(values, kind, *is_key)
            })
            .map_err(|error| error.context(format!("column {}", excerpt(&field.name))))
        })
    }
}

/// How many of a timestamp column's ticks make a second.
pub(crate) fn ticks_per_second(kind: &TypeKind) -> i64 {
    1000i64.pow(kind.timestamp_precision().unwrap_or(0).div_ceil(3).max(1).into())
}

/// ORC rounds seconds toward zero, so its readers take these for the second after the epoch.
pub(crate) fn is_in_last_second_of_1969(ticks: i64, ticks_per_second: i64) -> bool {
    (ticks_per_second / 1000 - ticks_per_second..0).contains(&ticks)
}

pub(crate) fn last_second_of_1969() -> Error {
    Error::invalid_input(
        "ORC cannot store a fraction of the second 1969-12-31 23:59:59; round it, or use another 'file.format'",
    )
}

fn check(values: &ArrayRef, kind: &TypeKind, is_key: bool) -> Result<()> {
    match *kind {
        TypeKind::Char(length) | TypeKind::VarChar(length) => {
            let is_trimmed = is_key && matches!(kind, TypeKind::Char(_));
            let texts = values.as_string::<i32>().iter().enumerate();
            texts.filter_map(|(row, text)| Some((row, text?))).try_for_each(|(row, text)| {
                let cause =
                    if text.len() > length as usize && text.chars().count() > length as usize {
                        format!("is longer than {kind}, and ORC would cut it")
                    } else if is_trimmed && text.ends_with(' ') {
                        format!("is a key that ends in a space, which ORC would drop from a {kind}")
                    } else {
                        return Ok(());
                    };
                Err(Error::invalid_input(format!("{} {cause}", excerpt(text))).at_row(row))
            })
        }
        TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_) => {
            let (ticks, unit) = (cast(values, &ArrowType::Int64)?, ticks_per_second(kind));
            let ticks = ticks.as_primitive::<Int64Type>();
            let is_lost = |&row: &usize| {
                is_in_last_second_of_1969(ticks.value(row), unit) && ticks.is_valid(row)
            };
            (0..ticks.len())
                .find(is_lost)
                .map_or(Ok(()), |row| Err(last_second_of_1969().at_row(row)))
        }
        _ => Ok(()),
    }
}
