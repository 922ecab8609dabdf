//! Requests to an Iceberg REST catalog, with its prefix and a token that is still valid.

use std::time::{Duration, Instant};

use alluvium_core::options::{IcebergOptions, OptionMap};
use alluvium_core::{Error, Result};
use alluvium_io::Context;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::rest::auth::Auth;
use crate::rest::http::{Answer, Http, Request};

/// Java's client would sign or encrypt otherwise under any of these.
const UNSUPPORTED: [&str; 3] =
    ["rest.sigv4-enabled", "rest.auth.type", "rest.client.tls.configurer-impl"];

pub(super) struct Session {
    pub http: Http,
    options: OptionMap,
    /// `ID:SECRET`, for OAuth2's client credentials.
    credential: Option<String>,
    /// When the token was issued, and how long it is used.
    lease: Option<(Instant, Duration)>,
    /// The start of every path, once the server has told it.
    root: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Config {
    defaults: OptionMap,
    overrides: OptionMap,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    expires_in: Option<u64>,
}

/// It has the credentials.
impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.http.fmt(f)
    }
}

impl Session {
    pub(super) fn new(context: &Context, options: &IcebergOptions) -> Result<Self> {
        let own = |(key, value): (&String, &String)| {
            Some((key.strip_prefix("rest.")?.into(), value.clone()))
        };
        let options: OptionMap = options.all.iter().filter_map(own).collect();
        let is_on = |value: &String| !["false", "none", "oauth2"].contains(&&*value.to_lowercase());
        if let Some(key) = UNSUPPORTED.iter().find(|key| options.get(**key).is_some_and(is_on)) {
            return Err(Error::unsupported(format!(
                "option 'metadata.iceberg.rest.{key}' is not supported; use a token or OAuth2"
            )));
        }
        let uri = options.get("uri").ok_or_else(|| {
            Error::invalid_argument(
                "'metadata.iceberg.storage' = rest-catalog needs the option 'metadata.iceberg.rest.uri'",
            )
        })?;
        // Only Java stores a secret with the table.
        let secret =
            |key: &str, variable| std::env::var(variable).ok().or(options.get(key).cloned());
        let token = secret("token", "ALLUVIUM_ICEBERG_TOKEN");
        let credential = secret("credential", "ALLUVIUM_ICEBERG_CREDENTIAL");
        let mut http = Http::new(context, uri, token.map_or(Auth::Anonymous, Auth::Bearer))?;
        http.login_remedy = "; check ALLUVIUM_ICEBERG_TOKEN or ALLUVIUM_ICEBERG_CREDENTIAL";
        for (key, value) in &options {
            http.headers.extend(
                key.strip_prefix("header.").map(|name| (name.to_lowercase(), value.clone())),
            );
        }
        Ok(Self { http, options, credential, lease: None, root: None })
    }

    /// `path` follows the catalog's prefix.
    pub(super) fn send(
        &mut self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<Answer> {
        self.log_in()?;
        let mut request = Request::new(method, self.root()?);
        request.path.extend(path.iter().map(|part| part.to_string()));
        request.body = body.map(|body| body.to_string());
        let answer = self.http.send(&request)?;
        if answer.status == 401 {
            self.lease = None;
        }
        Ok(answer)
    }

    fn root(&mut self) -> Result<Vec<String>> {
        if let Some(root) = &self.root {
            return Ok(root.clone());
        }
        let mut request = Request::new(Method::GET, vec!["v1".into(), "config".into()]);
        request.query.extend(self.options.get("warehouse").map(|name| ("warehouse", name.clone())));
        let config: Config = self.http.read(&self.http.send(&request)?)?;
        let layers = [&config.overrides, &self.options, &config.defaults];
        let prefix = layers.iter().find_map(|own| own.get("prefix")).map_or("", String::as_str);
        // The server gives the prefix as it stands in a URL.
        let parts = prefix.split('/').filter(|part| !part.is_empty());
        let decoded =
            parts.map(|part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into());
        Ok(self.root.insert(["v1".into()].into_iter().chain(decoded).collect()).clone())
    }

    fn log_in(&mut self) -> Result<()> {
        let clock = self.http.context.clock();
        let is_valid = self.lease.is_some_and(|(start, length)| clock.since(start) < length);
        let Some(credential) = self.credential.as_ref().filter(|_| !is_valid) else {
            return Ok(());
        };
        let mut form = vec![("grant_type", "client_credentials")];
        match credential.split_once(':') {
            Some((id, secret)) => form.extend([("client_id", id), ("client_secret", secret)]),
            None => form.push(("client_secret", credential)),
        }
        form.push(("scope", self.options.get("scope").map_or("catalog", String::as_str)));
        for key in ["audience", "resource"] {
            form.extend(self.options.get(key).map(|value| (key, value.as_str())));
        }
        let usual = format!("{}/v1/oauth/tokens", self.http.uri);
        let url = self.options.get("oauth2-server-uri").unwrap_or(&usual);
        let start = clock.instant();
        let grant: Grant = self.http.read(&self.http.post_form(url, &form)?)?;
        self.lease = Some((start, Duration::from_secs(grant.expires_in.unwrap_or(3600)) / 2));
        self.http.auth = Auth::Bearer(grant.access_token);
        Ok(())
    }
}
