use alluvium_core::cast::find_field;
use alluvium_core::cast::text::{JsonObject, json_text};
use alluvium_core::{Error, Field, Result};

use super::columns::TextColumns;
use super::json_frames::{MAX_DEPTH, Nesting};

/// The form in which a JSON value is passed on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JsonValues {
    /// A string loses its quotes.
    Text,
    /// As written, so that `"7"` and `7` can be told apart.
    Json,
}

/// Takes one object at a time.
pub(super) struct JsonLinesParser {
    values: JsonValues,
}

impl JsonLinesParser {
    pub(super) fn new(values: JsonValues) -> Self {
        Self { values }
    }

    pub(super) fn push_line(
        &self,
        line: &str,
        number: u64,
        fields: Option<&[Field]>,
        columns: &mut TextColumns,
    ) -> Result<()> {
        if line.trim().is_empty() {
            return Ok(());
        }
        let JsonObject(members) = serde_json::from_str(line.trim_end()).map_err(not_an_object)?;
        for (index, (name, value)) in members.into_iter().enumerate() {
            let position = match columns.position(&name, index) {
                Some(position) => position,
                None => {
                    fields.map(|fields| find_field(&name, fields)).transpose()?;
                    columns.add(&name, number)?
                }
            };
            check_depth(&name, value.get())?;
            match self.values {
                JsonValues::Json => columns.push(position, Some(value.get()))?,
                JsonValues::Text => {
                    let in_column =
                        |error| Error::invalid_input(format!("column {name:?}: {error}"));
                    columns.push(position, json_text(value).map_err(in_column)?.as_deref())?;
                }
            }
        }
        columns.end_row(number);
        Ok(())
    }
}

#[inline]
pub(crate) fn check_depth(column: &str, json: &str) -> Result<()> {
    let mut nesting = Nesting::default();
    if json.len() > 2 * MAX_DEPTH
        && json.starts_with(['[', '{'])
        && json.bytes().any(|byte| nesting.step(byte) > MAX_DEPTH)
    {
        let message = format!("column {column:?} is nested over {MAX_DEPTH} levels deep");
        return Err(Error::invalid_input(message));
    }
    Ok(())
}

fn not_an_object(error: serde_json::Error) -> Error {
    let text = error.to_string();
    let cause = text.split(" at line ").next().unwrap_or_default();
    Error::invalid_input(format!(
        "{cause} at character {}; JSON Lines has one whole object on each line",
        error.column().max(1)
    ))
}
