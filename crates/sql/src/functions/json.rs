//! JSON_VALUE, JSON_QUERY, JSON_EXISTS and IS JSON. Their clauses have become arguments by now.

use std::sync::Arc;

use alluvium_core::{Error, Result, excerpt};
use arrow::array::{ArrayRef, BooleanArray, StringArray};
use arrow::datatypes::DataType;
use serde_json::value::RawValue;

use super::json_path::Path;
use super::{Call, Entry, TEXT};

/// Deeper JSON counts as malformed, as printing it recurses.
const MAX_DEPTH: usize = 1_000;

pub(super) const FUNCTIONS: [Entry; 4] = [
    ("json_value", [6, 6], TEXT, value),
    ("json_query", [7, 7], TEXT, query),
    ("json_exists", [6, 6], |_| Ok(DataType::Boolean), exists),
    ("is_json", [2, 2], |_| Ok(DataType::Boolean), is_json),
];

/// What a function has to give for one document.
enum Outcome {
    Value(String),
    /// That of the clause ON EMPTY.
    Empty,
    /// That of the clause ON ERROR.
    Failed,
}

fn parsed(text: &str) -> Option<&RawValue> {
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"[{".contains(&byte)))
            .saturating_sub(b"]}".contains(&byte).into());
        Some(*depth)
    });
    serde_json::from_str(text).ok().filter(|_| depths.all(|depth| depth <= MAX_DEPTH))
}

fn is_scalar(json: &str) -> bool {
    !json.starts_with(['[', '{'])
}

/// The arguments are the document and the path, and for each of ON EMPTY and ON ERROR a word and a value.
/// `judge` gets the JSON that was found unless that is null, and whether the path is lax.
fn results(call: &Call, judge: impl Fn(String, bool) -> Outcome) -> Result<StringArray> {
    let [documents, paths, on_empty, on_error] =
        [call.texts(0)?, call.texts(1)?, call.texts(3)?, call.texts(5)?];
    let fails = [call.word(2)? == "ERROR", call.word(4)? == "ERROR"];
    let mut known = None::<(&str, Path)>;
    let mut results = Vec::new();
    for ((document, text), defaults) in
        documents.iter().zip(&paths).zip(on_empty.iter().zip(&on_error))
    {
        let (Some(document), Some(text)) = (document, text) else {
            results.push(None);
            continue;
        };
        let own = known.take().filter(|own| own.0 == text);
        let (_, path) =
            known.insert(own.map_or_else(|| Ok::<_, Error>((text, Path::parse(text)?)), Ok)?);
        let outcome = match parsed(document).and_then(|own| path.find(own)) {
            Some(json) if json != "null" => judge(json, path.is_lax),
            _ => mismatch(path.is_lax),
        };
        results.push(match outcome {
            Outcome::Value(value) => Some(value),
            Outcome::Empty if !fails[0] => defaults.0.map(Into::into),
            Outcome::Failed if !fails[1] => defaults.1.map(Into::into),
            _ => {
                let message = format!(
                    "the path {} finds no fitting value in {}",
                    excerpt(text),
                    excerpt(document)
                );
                return Err(Error::invalid_input(message));
            }
        });
    }
    Ok(results.into())
}

fn mismatch(is_lax: bool) -> Outcome {
    if is_lax { Outcome::Empty } else { Outcome::Failed }
}

fn value(call: &Call) -> Result<ArrayRef> {
    let judge = |json: String, is_lax| {
        if is_scalar(&json) {
            Outcome::Value(serde_json::from_str(&json).unwrap_or(json))
        } else {
            mismatch(is_lax)
        }
    };
    Ok(Arc::new(results(call, judge)?))
}

/// The last argument says when to wrap the result in an array.
fn query(call: &Call) -> Result<ArrayRef> {
    let wrapper = call.word(6)?;
    let judge = |json: String, is_lax| match &*wrapper {
        "CONDITIONAL" if json.starts_with('[') => Outcome::Value(json),
        "CONDITIONAL" | "UNCONDITIONAL" => Outcome::Value(format!("[{json}]")),
        _ if is_scalar(&json) => mismatch(is_lax),
        _ => Outcome::Value(json),
    };
    Ok(Arc::new(results(call, judge)?))
}

fn exists(call: &Call) -> Result<ArrayRef> {
    let found = results(call, |_, _| Outcome::Value("TRUE".into()))?;
    Ok(Arc::new(BooleanArray::from_iter(found.iter().map(|own| Some(own? == "TRUE")))))
}

/// The second argument is VALUE, SCALAR, ARRAY or OBJECT.
fn is_json(call: &Call) -> Result<ArrayRef> {
    let kind = call.word(1)?;
    let fits = |text: &str| {
        parsed(text).is_some()
            && match &*kind {
                "SCALAR" => is_scalar(text.trim_start()),
                "ARRAY" => text.trim_start().starts_with('['),
                "OBJECT" => text.trim_start().starts_with('{'),
                _ => true,
            }
    };
    Ok(Arc::new(BooleanArray::from_iter(
        call.texts(0)?.iter().map(|own| Some(own.is_some_and(fits))),
    )))
}
