use alluvium_core::cast::text::{JsonObject, json_text};
use alluvium_core::{Error, Result};

use super::columns::TextColumns;

/// The form in which a JSON value is passed on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JsonValues {
    /// A string loses its quotes.
    Text,
    /// As written, so that `"7"` and `7` can be told apart.
    Json,
}

/// One object to a line.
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
        columns: &mut TextColumns,
    ) -> Result<()> {
        if line.trim().is_empty() {
            return Ok(());
        }
        let JsonObject(members) = serde_json::from_str(line.trim_end()).map_err(not_an_object)?;
        for (index, (name, value)) in members.into_iter().enumerate() {
            let position = columns.position(&name, index, number)?;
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

fn not_an_object(error: serde_json::Error) -> Error {
    let text = error.to_string();
    let cause = text.split(" at line ").next().unwrap_or_default();
    Error::invalid_input(format!(
        "{cause} at character {}; JSON Lines has one whole object on each line",
        error.column().max(1)
    ))
}
