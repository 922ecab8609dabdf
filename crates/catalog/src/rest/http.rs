//! Sends a request to a REST catalog, and repeats it by the protocol's rules.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_core::{Error, ErrorKind, Result};
use alluvium_io::Context;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::auth::{Auth, Headers};

const MAX_RETRY_COUNT: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(180);
const MAX_MESSAGE_LENGTH: usize = 500;

pub(super) struct Http {
    pub context: Context,
    /// Without a slash at its end.
    pub uri: String,
    /// Those of the options `header.*`.
    pub headers: Headers,
    pub auth: Auth,
    /// What to do when the server refuses the login.
    pub login_remedy: &'static str,
    client: Client,
}

pub(super) struct Request {
    pub method: Method,
    /// Its segments, as they are.
    pub path: Vec<String>,
    pub query: BTreeMap<&'static str, String>,
    pub body: Option<String>,
}

pub(super) struct Answer {
    pub status: u16,
    /// An earlier attempt may have reached the server.
    pub is_repeated: bool,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Refusal {
    message: Option<String>,
    /// Iceberg's protocol has the message in here.
    error: serde_json::Value,
    pub resource_type: Option<String>,
}

/// As Java's `URLEncoder` does it, which the signatures rely on.
pub(super) fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl Request {
    pub(super) fn new(method: Method, path: Vec<String>) -> Self {
        Self { method, path, query: BTreeMap::new(), body: None }
    }

    pub(super) fn post(path: Vec<String>, body: &serde_json::Value) -> Self {
        Self { body: Some(body.to_string()), ..Self::new(Method::POST, path) }
    }

    pub(super) fn encoded_path(&self) -> String {
        self.path.iter().map(|own| format!("/{}", encoded(own))).collect()
    }

    pub(super) fn query_text(&self, spell: impl Fn(&str) -> String) -> String {
        Vec::from_iter(self.query.iter().map(|(key, value)| format!("{key}={}", spell(value))))
            .join("&")
    }
}

impl Http {
    pub(super) fn new(context: &Context, uri: &str, auth: Auth) -> Result<Self> {
        let uri = if uri.contains("://") { uri.to_owned() } else { format!("http://{uri}") };
        let is_plain = |own: url::Url| ["http", "https"].contains(&own.scheme());
        if !url::Url::parse(&uri).is_ok_and(is_plain) || uri.contains(['@', '?', '#']) {
            return Err(Error::invalid_argument(
                "a REST catalog's 'uri' is https://HOST:PORT/PATH, without a login or parameters",
            ));
        }
        // A redirect would take the custom headers to another host.
        let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
        let builder = builder.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT);
        let client = builder.user_agent(concat!("Alluvium/", env!("CARGO_PKG_VERSION"))).build();
        Ok(Self {
            context: context.clone(),
            uri: uri.trim_end_matches('/').to_owned(),
            headers: Headers::new(),
            auth,
            login_remedy: "; check the catalog's token or key",
            client: client.map_err(|error| Error::unsupported(causes(&error)))?,
        })
    }

    /// A POST whose connection breaks is not repeated, as it may have taken effect.
    pub(super) fn send(&self, request: &Request) -> Result<Answer> {
        let mut retry_count = 0;
        loop {
            let outcome = self.exchange(self.build(request)?)?;
            let wait = FIRST_WAIT * (1 << retry_count);
            let wait = match &outcome {
                Ok(answer) => {
                    [429, 503].contains(&answer.status).then(|| answer.retry_after.unwrap_or(wait))
                }
                Err(error) => {
                    (request.method != Method::POST || error.is_connect()).then_some(wait)
                }
            };
            let Some(wait) = wait.filter(|_| retry_count < MAX_RETRY_COUNT) else {
                let answer = outcome
                    .map_err(|error| self.placed(Error::io(causes(&error.without_url()))))?;
                return Ok(Answer { is_repeated: retry_count > 0, ..answer });
            };
            tracing::warn!("the catalog at {} is busy or away; trying again in {wait:?}", self.uri);
            self.context.clock().sleep(wait.min(LONGEST_WAIT));
            retry_count += 1;
        }
    }

    /// The body at another address, which gets none of the catalog's headers.
    pub(super) fn fetch(&self, url: &str) -> Result<Vec<u8>> {
        match self.exchange(self.client.get(url))? {
            Ok(answer) if answer.status == 200 => Ok(answer.body),
            Ok(answer) => Err(Error::io(format!("{url} answers with status {}", answer.status))),
            Err(error) => Err(Error::io(causes(&error))),
        }
    }

    /// Posts a form to another address, which gets none of the catalog's headers.
    pub(super) fn post_form(&self, url: &str, pairs: &[(&str, &str)]) -> Result<Answer> {
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let request =
            self.client.post(url).header("content-type", "application/x-www-form-urlencoded");
        let answer = self.exchange(request.body(form))?;
        answer.map_err(|error| self.placed(Error::io(causes(&error.without_url()))))
    }

    fn build(&self, request: &Request) -> Result<RequestBuilder> {
        let mut all = self.headers.clone();
        all.extend(
            request.body.as_ref().map(|_| ("content-type".into(), "application/json".into())),
        );
        all.extend(self.auth.headers(self, request)?);
        let mut headers = HeaderMap::new();
        for (name, value) in all {
            let unfit = || {
                Error::invalid_argument(format!(
                    "the header {name:?} has a character that HTTP forbids"
                ))
            };
            let mut value = HeaderValue::from_str(&value).map_err(|_| unfit())?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(&name).map_err(|_| unfit())?, value);
        }
        let separator = if request.query.is_empty() { "" } else { "?" };
        let url = format!(
            "{}{}{separator}{}",
            self.uri,
            request.encoded_path(),
            request.query_text(encoded)
        );
        let builder = self.client.request(request.method.clone(), url).headers(headers);
        Ok(match &request.body {
            Some(body) => builder.body(body.clone()),
            None => builder,
        })
    }

    fn exchange(&self, request: RequestBuilder) -> Result<reqwest::Result<Answer>> {
        let now = self.context.clock().now();
        self.context.request(async move {
            let response = request.send().await?;
            let status = response.status().as_u16();
            let header = response.headers().get("retry-after").and_then(|own| own.to_str().ok());
            let retry_after = header.and_then(|text| match text.parse() {
                Ok(seconds) => Some(Duration::from_secs(seconds)),
                Err(_) => {
                    (chrono::DateTime::parse_from_rfc2822(text).ok()?.to_utc() - now).to_std().ok()
                }
            });
            Ok(Answer {
                status,
                is_repeated: false,
                retry_after,
                body: response.bytes().await?.into(),
            })
        })
    }

    /// Fails unless the answer is a success.
    pub(super) fn check(&self, answer: &Answer) -> Result<()> {
        let status = answer.status;
        let (kind, remedy) = match status {
            200..300 => return Ok(()),
            400 => (ErrorKind::InvalidArgument, ""),
            401 => (ErrorKind::Io, self.login_remedy),
            403 => (ErrorKind::Io, "; check the user's rights in the catalog"),
            404 => (ErrorKind::NotFound, ""),
            409 => (ErrorKind::AlreadyExists, ""),
            501 => (ErrorKind::Unsupported, ""),
            _ => (ErrorKind::Io, ""),
        };
        // Any other body may be a proxy's page that repeats the request's headers.
        let Refusal { message, error, .. } = answer.refusal();
        let message = message.as_deref().or(error["message"].as_str()).unwrap_or_default();
        let mut message = String::from_iter(message.chars().take(MAX_MESSAGE_LENGTH));
        if let Auth::Bearer(token) = &self.auth
            && !token.is_empty()
        {
            message = message.replace(token, "…");
        }
        let separator = if message.is_empty() { "" } else { ": " };
        let error = Error::new(kind, format!("status {status}{separator}{message}{remedy}"));
        Err(self.placed(error.with_transience(matches!(status, 408 | 429 | 500 | 502..))))
    }

    /// The body of a success.
    pub(super) fn read<T: DeserializeOwned>(&self, answer: &Answer) -> Result<T> {
        self.check(answer)?;
        // The parser's own message could quote a token.
        serde_json::from_slice(&answer.body).map_err(|_| {
            self.placed(Error::unsupported(
                "its answer is not one of this kind of catalog; check 'uri'",
            ))
        })
    }

    fn placed(&self, error: Error) -> Error {
        error.context(format!("the catalog at {}", self.uri))
    }
}

/// It has the credentials.
impl std::fmt::Debug for Http {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Http").field("uri", &self.uri).finish_non_exhaustive()
    }
}

impl Answer {
    pub(super) fn refusal(&self) -> Refusal {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let all = std::iter::successors(Some(error), |own| own.source());
    Vec::from_iter(all.map(ToString::to_string)).join(": ")
}
