//! Values that a job file takes from the environment or from other files, so that it holds no secret.

use std::path::Path;

use alluvium_core::{Error, Result, excerpt};
use alluvium_text::decode_text;

use crate::files::input::read_error;

/// Replaces `${NAME}` and `${env:NAME}` by a variable, and `${file:PATH}` by a file's content without
/// its last line break. `$${` is a plain `${`. What is put in is not looked at again.
pub(super) fn substituted(text: &str, directory: &Path) -> Result<String> {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            result.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or_else(|| {
            Error::invalid_argument("${ is not closed; write $${ for those two characters")
        })?;
        result += before;
        result += &match name.strip_prefix("file:") {
            Some(path) => content(&directory.join(path))?,
            None => variable(name.strip_prefix("env:").unwrap_or(name))?,
        };
        rest = after;
    }
    Ok(result + rest)
}

fn variable(name: &str) -> Result<String> {
    // The error's own text would show a value that is not UTF-8.
    std::env::var(name).map_err(|_| {
        Error::invalid_argument(format!("the environment variable {} is not set", excerpt(name)))
    })
}

fn content(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let bytes = std::fs::read(path).map_err(|error| read_error(&name, error))?;
    let text =
        decode_text(&bytes).map_err(|_| Error::invalid_argument(format!("{name} is not text")))?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}
