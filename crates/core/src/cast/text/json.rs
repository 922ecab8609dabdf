//! JSON, read one level at a time so that numbers keep their digits.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// An object's members in order, with their values unparsed.
#[derive(Debug)]
pub struct JsonObject<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

/// Borrows the text unless it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A string's content, any other value's JSON, or `None` for null.
pub fn json_text(value: &RawValue) -> serde_json::Result<Option<Cow<'_, str>>> {
    match value.get() {
        "null" => Ok(None),
        quoted if quoted.starts_with('"') && !quoted.contains('\\') => {
            Ok(Some(quoted[1..quoted.len() - 1].into()))
        }
        quoted if quoted.starts_with('"') => {
            serde_json::from_str(quoted).map(|Text(text)| Some(text))
        }
        other => Ok(Some(other.into())),
    }
}

impl<'de> Deserialize<'de> for JsonObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = JsonObject<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::with_capacity(16);
        while let Some((Text(name), value)) = map.next_entry()? {
            members.push((name, value));
        }
        Ok(JsonObject(members))
    }
}

/// Visits an array's elements and counts them. A list of them could be eight times the text's size.
pub fn for_each_element<'a>(
    json: &'a str,
    visit: impl FnMut(&'a RawValue) -> serde_json::Result<()>,
) -> serde_json::Result<usize> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let count = deserializer.deserialize_seq(ArrayVisitor(visit))?;
    deserializer.end().map(|()| count)
}

struct ArrayVisitor<F>(F);

impl<'de, F: FnMut(&'de RawValue) -> serde_json::Result<()>> Visitor<'de> for ArrayVisitor<F> {
    type Value = usize;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<usize, A::Error> {
        let mut count = 0;
        while let Some(element) = elements.next_element()? {
            (self.0)(element).map_err(A::Error::custom)?;
            count += 1;
        }
        Ok(count)
    }
}
