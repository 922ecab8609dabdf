//! Proves a request's sender: by a bearer token, or by one of the two signatures of Alibaba's DLF.

use std::collections::BTreeMap;
use std::path::PathBuf;

use alluvium_core::{Error, Result};
use alluvium_io::Context;
use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use md5::{Digest, Md5};
use parking_lot::Mutex;
use serde::Deserialize;

use super::http::{Http, Request, encoded};
use crate::options::Options;

const ECS_METADATA_URL: &str = "http://100.100.100.200/latest/meta-data/Ram/security-credentials/";
const ALGORITHM: &str = "DLF4-HMAC-SHA256";
const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
const OPEN_API_VERSION: &str = "2026-01-18";
const JSON: &str = "application/json";
const KEY_MARGIN: TimeDelta = TimeDelta::hours(1);

/// Names in lower case.
pub(super) type Headers = BTreeMap<String, String>;

pub(super) enum Auth {
    Anonymous,
    Bearer(String),
    Dlf { signer: Signer, source: Option<KeySource>, key: Mutex<Option<Key>> },
}

pub(super) enum Signer {
    Default { region: String },
    OpenApi,
}

pub(super) enum KeySource {
    File(PathBuf),
    Ecs { url: String, role: Option<String> },
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Key {
    access_key_id: String,
    access_key_secret: String,
    security_token: Option<String>,
    expiration: Option<String>,
}

impl Auth {
    pub(super) fn read(options: &mut Options, uri: &str) -> Result<Self> {
        let provider = options.require("token.provider")?;
        match &*provider.to_lowercase() {
            "bear" => return options.require("token").map(Self::Bearer),
            "dlf" => {}
            _ => {
                return Err(Error::invalid_argument(
                    "catalog option 'token.provider' is bear or dlf",
                ));
            }
        }
        let region = options.take("dlf.region").or_else(|| region_of(uri));
        let usual = if uri.to_lowercase().contains("dlfnext") { "openapi" } else { "default" };
        let signer =
            match (options.take("dlf.signing-algorithm").as_deref().unwrap_or(usual), region) {
                ("openapi", _) => Signer::OpenApi,
                ("default", Some(region)) => Signer::Default { region },
                ("default", None) => {
                    return Err(Error::invalid_argument(
                        "this catalog needs the option 'dlf.region'",
                    ));
                }
                _ => {
                    return Err(Error::invalid_argument(
                        "catalog option 'dlf.signing-algorithm' is default or openapi",
                    ));
                }
            };
        let source = match options.take("dlf.token-loader").as_deref() {
            Some("ecs") => Some(KeySource::Ecs {
                url: options.take("dlf.token-ecs-metadata-url").unwrap_or(ECS_METADATA_URL.into()),
                role: options.take("dlf.token-ecs-role-name"),
            }),
            Some("local_file") => Some(KeySource::File(options.require("dlf.token-path")?.into())),
            None => options.take("dlf.token-path").map(|own| KeySource::File(own.into())),
            Some(_) => {
                return Err(Error::invalid_argument(
                    "catalog option 'dlf.token-loader' is ecs or local_file",
                ));
            }
        };
        let key = match source {
            Some(_) => None,
            None => Some(Key {
                access_key_id: options.require("dlf.access-key-id")?,
                access_key_secret: options.require("dlf.access-key-secret")?,
                security_token: options.take("dlf.security-token"),
                expiration: None,
            }),
        };
        Ok(Self::Dlf { signer, source, key: key.into() })
    }

    pub(super) fn headers(&self, http: &Http, request: &Request) -> Result<Headers> {
        let (signer, source, known) = match self {
            Self::Anonymous => return Ok(Headers::new()),
            Self::Bearer(token) => {
                return Ok([("authorization".into(), format!("Bearer {token}"))].into());
            }
            Self::Dlf { signer, source, key } => (signer, source, key),
        };
        let now = http.context.clock().now();
        let mut known = known.lock();
        if let Some(source) = source
            .as_ref()
            .filter(|_| known.as_ref().is_none_or(|own| own.ends_by(now + KEY_MARGIN)))
        {
            match source.load(http) {
                Ok(key) => *known = Some(key),
                // Its file may just be being replaced.
                Err(error) if known.as_ref().is_some_and(|own| !own.ends_by(now)) => {
                    tracing::info!("{error}")
                }
                Err(error) => return Err(error),
            }
        }
        let key = known.as_ref().ok_or_else(|| Error::internal("the catalog has no key"))?;
        let mut headers = Headers::new();
        if let Some(body) = &request.body {
            headers.insert("content-type".into(), JSON.into());
            headers.insert("content-md5".into(), BASE64_STANDARD.encode(Md5::digest(body)));
        }
        let signature = match signer {
            Signer::Default { region } => sign(request, &mut headers, key, region, now),
            Signer::OpenApi => sign_for_open_api(request, &mut headers, key, &http.context),
        };
        headers.insert("authorization".into(), signature);
        Ok(headers)
    }
}

/// As in `cn-hangzhou-vpc.dlf.aliyuncs.com`, and `dlf.ap-southeast-1.aliyuncs.com`.
fn region_of(uri: &str) -> Option<String> {
    let region = regex::Regex::new("[a-z]+-[a-z]+(-[0-9]+)?").ok()?;
    Some(region.find(&uri.replacen("pre-", "", 1))?.as_str().to_owned())
}

impl Key {
    fn ends_by(&self, time: DateTime<Utc>) -> bool {
        let end = self.expiration.as_deref().map(DateTime::parse_from_rfc3339);
        end.is_some_and(|end| end.ok().is_none_or(|end| end <= time))
    }
}

impl KeySource {
    fn load(&self, http: &Http) -> Result<Key> {
        let (place, bytes) = match self {
            Self::File(path) => {
                let place = path.display().to_string();
                let bytes = std::fs::read(path)
                    .map_err(|own| Error::invalid_argument(own).context(&place))?;
                (place, bytes)
            }
            Self::Ecs { url, role } => {
                let listed =
                    || Ok::<_, Error>(String::from_utf8_lossy(&http.fetch(url)?).trim().to_owned());
                let role = role.clone().map_or_else(listed, Ok)?;
                (url.clone(), http.fetch(&format!("{url}{role}"))?)
            }
        };
        // The parser's own message could quote a secret.
        serde_json::from_slice(&bytes).map_err(|_| {
            Error::invalid_argument(format!(
                "{place} has no JSON with AccessKeyId and AccessKeySecret"
            ))
        })
    }
}

fn sign(
    request: &Request,
    headers: &mut Headers,
    key: &Key,
    region: &str,
    now: DateTime<Utc>,
) -> String {
    let time = now.format("%Y%m%dT%H%M%SZ").to_string();
    headers.insert("x-dlf-date".into(), time.clone());
    headers.insert("x-dlf-content-sha256".into(), UNSIGNED_PAYLOAD.into());
    headers.insert("x-dlf-version".into(), "v1".into());
    headers.extend(key.security_token.clone().map(|own| ("x-dlf-security-token".into(), own)));
    let mut lines =
        vec![request.method.to_string(), request.encoded_path(), request.query_text(encoded)];
    lines.extend(headers.iter().map(|(name, value)| format!("{name}:{}", value.trim())));
    lines.push(UNSIGNED_PAYLOAD.into());
    let scope = [&time[..8], region, "DlfNext", "aliyun_v4_request"];
    let hash = hex::encode(digest::digest(&digest::SHA256, lines.join("\n").as_bytes()));
    let text = [ALGORITHM, &time, &scope.join("/"), &hash].join("\n");
    // Each part of the scope is signed with the last signature, and then the text.
    let mut signature = format!("aliyun_v4{}", key.access_key_secret).into_bytes();
    for part in scope.into_iter().chain([&*text]) {
        signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &signature), part.as_bytes())
            .as_ref()
            .to_vec();
    }
    format!(
        "{ALGORITHM} Credential={}/{},Signature={}",
        key.access_key_id,
        scope.join("/"),
        hex::encode(signature)
    )
}

fn sign_for_open_api(
    request: &Request,
    headers: &mut Headers,
    key: &Key,
    context: &Context,
) -> String {
    let added = [
        ("accept", JSON.into()),
        ("date", context.clock().now().format("%a, %d %b %Y %H:%M:%S GMT").to_string()),
        ("x-acs-signature-method", "HMAC-SHA1".into()),
        ("x-acs-signature-nonce", context.ids().new_uuid().to_string()),
        ("x-acs-signature-version", "1.0".into()),
        ("x-acs-version", OPEN_API_VERSION.into()),
    ];
    headers.extend(added.map(|(name, value)| (name.into(), value)));
    headers.extend(key.security_token.clone().map(|own| ("x-acs-security-token".into(), own)));
    let mut lines = vec![request.method.to_string()];
    lines.extend(
        ["accept", "content-md5", "content-type", "date"]
            .map(|own| headers.get(own).cloned().unwrap_or_default()),
    );
    let own_headers = headers.iter().filter(|(name, _)| name.starts_with("x-acs-"));
    lines.extend(own_headers.map(|(name, value)| format!("{name}:{}", value.trim())));
    let query = request.query_text(str::to_owned);
    lines.push(format!(
        "/{}{}{query}",
        request.path.join("/"),
        if query.is_empty() { "" } else { "?" }
    ));
    let secret =
        hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key.access_key_secret.as_bytes());
    let signature = BASE64_STANDARD.encode(hmac::sign(&secret, lines.join("\n").as_bytes()));
    format!("acs {}:{signature}", key.access_key_id)
}
