//! A file of catalog options, which keeps their secrets off the command line.

use std::path::Path;

use alluvium_core::{Error, ErrorKind, Result};
use alluvium_text::decode_text;

use super::block::Block;
use super::yaml;
use crate::files::input::read_error;

/// A `.yaml` or `.yml` file is read as a job file is, and any other as Java's properties. No message
/// shows a value.
pub fn read_catalog_config(path: &Path) -> Result<Vec<(String, String)>> {
    let name = path.to_string_lossy();
    let bytes = std::fs::read(path).map_err(|error| read_error(&name, error))?;
    let is_yaml = path
        .extension()
        .is_some_and(|own| own.eq_ignore_ascii_case("yaml") || own.eq_ignore_ascii_case("yml"));
    let options = decode_text(&bytes)
        .and_then(|text| if is_yaml { of_yaml(&text) } else { of_properties(&text) });
    options.map_err(|error| error.with_kind(ErrorKind::InvalidArgument).context(name))
}

fn of_yaml(text: &str) -> Result<Vec<(String, String)>> {
    let document = yaml::parse(text)?;
    let block = Block::new("the catalog's options", &document, Path::new(""))?;
    block.under("").map(|(key, entry)| Ok((key.to_owned(), entry.text()?))).collect()
}

fn of_properties(text: &str) -> Result<Vec<(String, String)>> {
    let mut all = Vec::new();
    let mut lines =
        java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    lines.read_into(|key, value| all.push((key, value.trim_end().to_owned()))).map_err(
        |error| {
            yaml::at(
                error.line_number().unwrap_or(1),
                "expected KEY=VALUE, with any backslash doubled",
            )
        },
    )?;
    // A line without a value may be a secret that has slipped there.
    if all.iter().any(|(_, value)| value.trim_matches('=').is_empty()) {
        return Err(Error::invalid_argument("a line has no value; expected KEY=VALUE"));
    }
    let is_quoted =
        |value: &str| ['"', '\''].iter().any(|&own| value.starts_with(own) && value.ends_with(own));
    if let Some((key, _)) = all.iter().find(|(_, value)| is_quoted(value)) {
        return Err(Error::invalid_argument(format!(
            "quotes would be a part of the value of {key:?}; leave them out, or use a .yaml file"
        )));
    }
    Ok(all)
}
