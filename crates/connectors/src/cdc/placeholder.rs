use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

const DEFAULT: &str = "__debezium_unavailable_value";
/// The name-based UUID of the default, which stands for it in an array of UUIDs.
const DEFAULT_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// The forms in which Debezium marks a large PostgreSQL value that an update has left unchanged.
#[derive(Debug)]
pub(super) struct Placeholder {
    /// Compact JSON.
    forms: Vec<String>,
    min_size_bytes: usize,
    max_size_bytes: usize,
}

impl Placeholder {
    pub(super) fn new(text: Option<&str>) -> Self {
        let text = text.unwrap_or(DEFAULT);
        let base64 = BASE64_STANDARD.encode(text);
        let hex = hex::encode(text);
        let signed_bytes: Vec<_> = text.bytes().map(|byte| byte as i8).collect();
        let map = json!({text: text});
        let mut forms = vec![json!(signed_bytes), json!(map.to_string()), map];
        for flat in [text, &base64, &hex] {
            forms.extend([json!(flat), json!([flat])]);
        }
        forms.extend((text == DEFAULT).then(|| json!([DEFAULT_UUID])));
        let forms: Vec<_> = forms.iter().map(ToString::to_string).collect();
        Self {
            min_size_bytes: forms.iter().map(String::len).min().unwrap_or(0),
            // With room for the spaces of JSON that is laid out for people.
            max_size_bytes: forms.iter().map(String::len).max().unwrap_or(0) * 8,
            forms,
        }
    }

    #[inline]
    pub(super) fn matches(&self, json: &str) -> bool {
        let is_same = |form: &String| match json.starts_with('"') {
            true => form == json,
            false => without_spaces(form).eq(without_spaces(json)),
        };
        (self.min_size_bytes..=self.max_size_bytes).contains(&json.len())
            && self.forms.iter().any(is_same)
    }
}

fn without_spaces(json: &str) -> impl Iterator<Item = u8> {
    json.bytes().filter(|byte| !byte.is_ascii_whitespace())
}
