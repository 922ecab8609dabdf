//! Nested values from JSON text. Each level splits its text into its members' texts, which are
//! then converted like any other column.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, StringBuilder};
use arrow::buffer::OffsetBuffer;
use serde_json::value::RawValue;

use super::FieldNames;
use super::nested::{Entries, assemble_rows};
use super::text::{JsonObject, for_each_element, json_text};
use crate::{Error, Field, Result, TypeKind, excerpt};

pub(super) fn parse(strings: &StringArray, to: &TypeKind) -> Result<ArrayRef> {
    match to {
        TypeKind::Row(fields) => parse_rows(strings, fields, to),
        TypeKind::Array(_) => parse_entries(strings, to, 1, push_elements),
        _ => parse_entries(strings, to, 2, push_pairs),
    }
}

fn bad_value(text: &str, row: usize, to: &TypeKind, cause: impl std::fmt::Display) -> Error {
    Error::invalid_input(format!("{} is not JSON for {to}: {cause}", excerpt(text))).at_row(row)
}

fn finish(builders: Vec<StringBuilder>) -> impl Iterator<Item = ArrayRef> {
    builders.into_iter().map(|mut builder| Arc::new(builder.finish()) as ArrayRef)
}

fn parse_entries(
    strings: &StringArray,
    to: &TypeKind,
    column_count: usize,
    push: fn(&str, &mut [StringBuilder]) -> serde_json::Result<usize>,
) -> Result<ArrayRef> {
    let mut builders: Vec<_> = (0..column_count).map(|_| StringBuilder::new()).collect();
    let mut length = |(row, text): (usize, Option<&str>)| {
        text.map_or(Ok(0), |text| {
            push(text, &mut builders).map_err(|e| bad_value(text, row, to, e))
        })
    };
    let lengths = strings.iter().enumerate().map(&mut length).collect::<Result<Vec<_>>>()?;
    let entries = Entries {
        offsets: OffsetBuffer::from_lengths(lengths),
        columns: finish(builders).collect(),
        nulls: strings.nulls().cloned(),
    };
    entries.convert(None, to)
}

fn push_elements(text: &str, builders: &mut [StringBuilder]) -> serde_json::Result<usize> {
    for_each_element(text, |element| json_text(element).map(|text| builders[0].append_option(text)))
}

/// A map is an object, or a list of `[key, value]` pairs.
fn push_pairs(text: &str, builders: &mut [StringBuilder]) -> serde_json::Result<usize> {
    let pairs: Vec<_> = if text.trim_start().starts_with('[') {
        let pairs: Vec<(&RawValue, &RawValue)> = serde_json::from_str(text)?;
        let with_text_key = |(key, value)| Ok((json_text(key)?, value));
        pairs.into_iter().map(with_text_key).collect::<serde_json::Result<_>>()?
    } else {
        let JsonObject(pairs) = serde_json::from_str(text)?;
        pairs.into_iter().map(|(key, value)| (Some(key), value)).collect()
    };
    let mut seen = std::collections::HashSet::new();
    for (key, value) in &pairs {
        if !seen.insert(key) {
            return Err(serde::de::Error::custom("a key is repeated"));
        }
        builders[0].append_option(key.as_ref());
        builders[1].append_option(json_text(value)?);
    }
    Ok(pairs.len())
}

fn parse_rows(strings: &StringArray, fields: &[Field], to: &TypeKind) -> Result<ArrayRef> {
    let mut builders: Vec<_> = fields.iter().map(|_| StringBuilder::new()).collect();
    let names = FieldNames::new(fields);
    for (row, text) in strings.iter().enumerate() {
        let text = text.unwrap_or("{}");
        let JsonObject(members) =
            serde_json::from_str(text).map_err(|e| bad_value(text, row, to, e))?;
        let mut values = vec![None; fields.len()];
        for (guess, (name, value)) in members.into_iter().enumerate() {
            let index = names.position(&name, guess).ok_or_else(|| {
                bad_value(text, row, to, format!("it has no field {}", excerpt(&name)))
            })?;
            let value = json_text(value).map_err(|e| bad_value(text, row, to, e))?;
            if values[index].replace(value).is_some() {
                return Err(bad_value(text, row, to, format!("{} is repeated", excerpt(&name))));
            }
        }
        for (builder, value) in builders.iter_mut().zip(values) {
            builder.append_option(value.flatten());
        }
    }
    let members = finish(builders).map(|column| Some((column, None))).collect();
    assemble_rows(members, strings.nulls().cloned(), strings.len(), fields)
}
