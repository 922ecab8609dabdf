//! The functions of regular expressions, with Java's meaning of a pattern.

use std::sync::Arc;

use alluvium_core::{Error, Result, excerpt};
use arrow::array::{ArrayRef, StringArray};
use regex::{NoExpand, Regex};

use super::{Call, Entry, TEXT};

pub(super) const FUNCTIONS: [Entry; 2] =
    [("regexp_extract", [2, 3], TEXT, extract), ("flink_regexp_replace", [3, 3], TEXT, replace)];

/// Java's classes have only ASCII's characters.
fn with_ascii_classes(pattern: &str) -> String {
    let mut text = String::new();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        match escaped {
            Some('d') => text += "[[:digit:]]",
            Some('D') => text += "[[:^digit:]]",
            Some('s') => text += "[[:space:]]",
            Some('S') => text += "[[:^space:]]",
            Some('w') => text += "[[:word:]]",
            Some('W') => text += "[[:^word:]]",
            _ => text.extend([character].into_iter().chain(escaped)),
        }
    }
    text
}

/// The first two arguments are the text and the pattern. `result` also gets the row.
fn for_each_text(
    call: &Call,
    mut result: impl FnMut(usize, &Regex, &str) -> Option<String>,
) -> Result<ArrayRef> {
    let [texts, patterns] = [call.texts(0)?, call.texts(1)?];
    let mut known = None::<(&str, Regex)>;
    let mut results = Vec::new();
    for (row, (text, pattern)) in texts.iter().zip(&patterns).enumerate() {
        let Some((text, pattern)) = text.zip(pattern) else {
            results.push(None);
            continue;
        };
        let regex = match known.take().filter(|own| own.0 == pattern) {
            Some((_, regex)) => regex,
            None => Regex::new(&with_ascii_classes(pattern)).map_err(|error| {
                Error::invalid_argument(format!(
                    "cannot use the pattern {}: {error}",
                    excerpt(pattern)
                ))
            })?,
        };
        results.push(result(row, &regex, text));
        known = Some((pattern, regex));
    }
    Ok(Arc::new(StringArray::from(results)))
}

/// Without a group's number, it gives the whole match.
fn extract(call: &Call) -> Result<ArrayRef> {
    let groups = (call.arguments.len() > 2).then(|| call.integers(2)).transpose()?;
    let groups = groups.map(|own| Vec::from_iter(&own));
    for_each_text(call, |row, regex, text| {
        let group = groups.as_ref().map_or(Some(0), |own| own[row])?;
        Some(regex.captures(text)?.get(usize::try_from(group).ok()?)?.as_str().into())
    })
}

fn replace(call: &Call) -> Result<ArrayRef> {
    let replacements = call.texts(2)?;
    let replacements = Vec::from_iter(&replacements);
    for_each_text(call, |row, regex, text| {
        Some(regex.replace_all(text, NoExpand(replacements[row]?)).into())
    })
}
