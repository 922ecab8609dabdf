//! Turns a store's failures into errors that say where and what.

use std::io;

use alluvium_core::{Error, ErrorKind, Result};

/// How `object_store` introduces an HTTP status and its body.
const STATUS_PREFIX: &str = "Server returned non-2xx status code: ";
/// How it introduces an error in the body of a success, which S3 may send for a long request.
const LATE_ERROR_PREFIX: &str = "Server returned error response: ";
const MAX_DETAIL_CHAR_COUNT: usize = 500;
/// `&amp;` is last, so that what it yields is not read again.
const XML_ESCAPES: [(&str, &str); 7] = [
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&quot;", "\""),
    ("&#34;", "\""),
    ("&apos;", "'"),
    ("&#39;", "'"),
    ("&amp;", "&"),
];

pub(super) fn store_error(location: String, error: object_store::Error) -> Error {
    let kind = match error {
        object_store::Error::NotFound { .. } => ErrorKind::NotFound,
        object_store::Error::AlreadyExists { .. } => ErrorKind::AlreadyExists,
        object_store::Error::NotImplemented { .. } => ErrorKind::Unsupported,
        _ => ErrorKind::Io,
    };
    let is_transient = kind == ErrorKind::Io && !causes(&error).any(needs_a_person);
    let remedy = causes(&error).find_map(remedy).unwrap_or_default();
    Error::new(kind, describe(&error) + remedy)
        .caused_by(error)
        .with_transience(is_transient)
        .context(location)
}

/// An answer after which a request is not repeated.
#[derive(Debug)]
pub(super) struct Refusal {
    pub message: String,
    pub is_transient: bool,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// Whether the store is full or does not let us in, which waiting does not mend.
fn needs_a_person(cause: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(error) = cause.downcast_ref::<io::Error>() {
        return !Error::is_transient_io(error);
    }
    if let Some(refusal) = cause.downcast_ref::<Refusal>() {
        return !refusal.is_transient;
    }
    is_denial(cause)
}

/// Only the text has the status, as below. A listing's 403 comes without a kind of its own.
fn is_denial(cause: &(dyn std::error::Error + 'static)) -> bool {
    let text = cause.to_string();
    text.strip_prefix(STATUS_PREFIX)
        .is_some_and(|rest| rest.starts_with("401") || rest.starts_with("403"))
}

fn remedy(cause: &(dyn std::error::Error + 'static)) -> Option<&'static str> {
    if is_denial(cause) {
        return Some("; check the store's credentials, and their rights on this path");
    }
    let is_refused = cause.downcast_ref::<io::Error>()?.kind() == io::ErrorKind::ConnectionRefused;
    is_refused.then_some("; check the store's endpoint, and that the store is running")
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |cause| cause.source())
}

/// The root cause, on one line.
pub(super) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let text = causes(error).last().unwrap_or(error).to_string();
    // The client keeps the type of an HTTP answer private, so only its text has the parts.
    if let Some((status, body)) =
        text.strip_prefix(STATUS_PREFIX).and_then(|rest| rest.split_once(": "))
    {
        return describe_answer(status, body);
    }
    text.strip_prefix(LATE_ERROR_PREFIX)
        .map(|body| describe_answer("an error", body))
        .unwrap_or(text)
}

/// S3, OSS, GCS and Azure all send a `Code` and a `Message`, among much that helps nobody.
pub(super) fn describe_answer(status: &str, body: &str) -> String {
    let mut details: Vec<_> =
        ["Code", "Message"].iter().filter_map(|name| element(body, name)).collect();
    if details.is_empty() {
        details.push(body.to_owned());
    }
    let details = details.iter().map(|detail| one_line(detail)).filter(|detail| !detail.is_empty());
    details.fold(format!("the store answered {status}"), |all, detail| format!("{all}: {detail}"))
}

/// The text of the first element of this name.
fn element(xml: &str, name: &str) -> Option<String> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    let (text, _) = rest.split_once(&format!("</{name}>"))?;
    Some(
        XML_ESCAPES
            .iter()
            .fold(text.to_owned(), |text, (escape, plain)| text.replace(escape, plain)),
    )
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(MAX_DETAIL_CHAR_COUNT) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// `None` in place of an error of the expected kind.
pub fn unless<T>(expected: ErrorKind, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == expected => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(cause: &str) -> String {
        let error = object_store::Error::Generic { store: "S3", source: cause.into() };
        store_error("s3://b/f".into(), error).to_string()
    }

    #[test]
    fn an_xml_answer_becomes_its_status_code_and_message() {
        let body = "<?xml version=\"1.0\"?>\n<Error><Code>AccessDenied</Code>\
                <Message>Not for &apos;x&apos;\n  &amp; y</Message><HostId>h</HostId></Error>";
        assert_eq!(
            message(&format!("{STATUS_PREFIX}403 Forbidden: {body}")),
            "s3://b/f: the store answered 403 Forbidden: AccessDenied: Not for 'x' & y; check the \
             store's credentials, and their rights on this path"
        );
        assert_eq!(
            message(&format!("{LATE_ERROR_PREFIX}<Error><Code>SlowDown</Code></Error>")),
            "s3://b/f: the store answered an error: SlowDown"
        );
    }

    #[test]
    fn any_other_answer_is_one_short_line() {
        let answer = |body: &str| message(&format!("{STATUS_PREFIX}502 Bad Gateway: {body}"));
        assert_eq!(answer(""), "s3://b/f: the store answered 502 Bad Gateway");
        assert_eq!(
            answer("try\r\nlater\n"),
            "s3://b/f: the store answered 502 Bad Gateway: try later"
        );
        assert!(answer(&"ä".repeat(9_000)).chars().count() < 600);
        assert_eq!(message("connection refused"), "s3://b/f: connection refused");
    }
}
