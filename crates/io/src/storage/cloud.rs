//! Clients for S3, OSS, GCS and Azure. Each starts from its usual environment variables, and takes
//! Paimon's options and `object_store`'s own (`aws_*`, `google_*`, `azure_*`) on top.

use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ClientOptions, HeaderMap, HeaderValue, ObjectStore};

use super::location::{Backend, Medium, flag, unknown_option};
use super::outage::WatchingConnector;
use super::retry::is_retry_setting;
use crate::{Context, RetryPolicy};

/// Settings of Hadoop's clients that decide only how fast they are.
const TUNING_WORDS: [&str; 10] = [
    "connection.",
    "threads.",
    "max.",
    "multipart.",
    "fast.",
    "buffer.",
    "block.",
    "readahead.",
    "experimental.",
    "impl",
];
const S3_PREFIXES: &[&str] = &["s3.", "s3a.", "fs.s3a."];
const OSS_PREFIXES: &[&str] = &["fs.oss."];
const GCS_PREFIXES: &[&str] = &["gs.", "fs.gs."];
const AZURE_PREFIXES: &[&str] = &["azure.", "fs.azure."];

pub(super) fn connect(
    context: &Context,
    scheme: &str,
    host: &str,
    options: &OptionMap,
) -> Result<Backend> {
    let origin = format!("{scheme}://{host}");
    let prefixes = match scheme {
        "s3" | "s3a" => S3_PREFIXES,
        "oss" => OSS_PREFIXES,
        "gs" => GCS_PREFIXES,
        _ => AZURE_PREFIXES,
    };
    let retries = RetryPolicy::parse(options, prefixes)?;
    let stores = context.store_health().clone();
    let connector = WatchingConnector { origin: origin.clone(), policy: retries, stores };
    // The builders have the same methods, but no trait in common.
    macro_rules! build {
        ($builder:expr) => {{
            let builder = $builder.with_retry(connector.retry_config());
            let store = builder.with_http_connector(connector.clone()).build();
            Arc::new(store.map_err(|error| Error::invalid_argument(error).context(&origin))?)
        }};
    }
    let mut refusing_store: Option<Arc<dyn ObjectStore>> = None;
    let store: Arc<dyn ObjectStore> = match scheme {
        "s3" | "s3a" => build!(s3(AmazonS3Builder::from_env(), host, options)?),
        "oss" => {
            // OSS ignores If-None-Match, and has a header of its own instead.
            let mut headers = HeaderMap::new();
            headers.insert("x-oss-forbid-overwrite", HeaderValue::from_static("true"));
            let refusing = AmazonS3Builder::new()
                .with_client_options(ClientOptions::new().with_default_headers(headers));
            refusing_store = Some(build!(oss(refusing, host, options)?));
            build!(oss(AmazonS3Builder::new(), host, options)?)
        }
        "gs" => build!(gcs(host, options)?),
        _ => build!(azure(host, options)?),
    };
    let backend = Backend::new(store, Medium::Objects, origin, options)?;
    Ok(Backend { refusing_store, retries, ..backend })
}

/// The options under one of the prefixes, without it, and without those for tuning and retries.
fn settings<'a>(
    options: &'a OptionMap,
    prefixes: &'a [&str],
) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
    options.iter().filter_map(|(key, value)| {
        let name = prefixes.iter().find_map(|prefix| key.strip_prefix(prefix))?;
        let is_tuning =
            TUNING_WORDS.iter().any(|word| name.starts_with(word)) && !name.contains(".ssl.");
        (!is_tuning && !is_retry_setting(name)).then_some((key.as_str(), name, value.as_str()))
    })
}

/// The options with `object_store`'s own names.
fn native<'a, K: std::str::FromStr>(
    options: &'a OptionMap,
    prefix: &str,
) -> Result<Vec<(K, &'a String)>> {
    let own = options.iter().filter(|(key, _)| key.starts_with(prefix));
    own.map(|(key, value)| Ok((key.parse().map_err(|_| unknown_option(key))?, value))).collect()
}

fn s3(mut builder: AmazonS3Builder, bucket: &str, options: &OptionMap) -> Result<AmazonS3Builder> {
    let mut is_path_style = None;
    let mut uses_tls = None;
    for (key, name, value) in settings(options, S3_PREFIXES) {
        match name.replace('-', ".").as_str() {
            "access.key" => builder = builder.with_access_key_id(value),
            "secret.key" => builder = builder.with_secret_access_key(value),
            "session.token" => builder = builder.with_token(value),
            "region" | "endpoint.region" => builder = builder.with_region(value),
            "endpoint" => builder = builder.with_config(S3Key::S3Endpoint, value),
            "path.style.access" => is_path_style = flag(options, key)?,
            "connection.ssl.enabled" => uses_tls = flag(options, key)?,
            _ => return Err(unknown_option(key)),
        }
    }
    builder = native(options, "aws_")?
        .into_iter()
        .fold(builder, |builder, (key, value)| builder.with_config(key, value));
    let has = |key| builder.get_config_value(&key).is_some();
    if has(S3Key::AccessKeyId) != has(S3Key::SecretAccessKey) {
        return Err(Error::invalid_argument(
            "S3 needs both halves of a key: set the options 's3.access-key' and 's3.secret-key', or \
             the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ));
    }
    let endpoint =
        [S3Key::S3Endpoint, S3Key::Endpoint].iter().find_map(|key| builder.get_config_value(key));
    if let Some(endpoint) = endpoint {
        // A signature for any other region would be refused there.
        if let Some(region) = region_of(&endpoint) {
            builder = builder.with_region(region);
        }
        let hosted_bucket = (is_path_style == Some(false)).then_some(bucket);
        builder = with_endpoint(builder, &endpoint, hosted_bucket, uses_tls.unwrap_or(true));
    }
    Ok(builder.with_bucket_name(bucket))
}

/// As in `s3.eu-west-1.amazonaws.com`, and its older, dual-stack, FIPS and private forms.
fn region_of(endpoint: &str) -> Option<&str> {
    let host = endpoint.rsplit("://").next()?.split(['/', ':']).next()?;
    let labels = host.strip_suffix(".cn").unwrap_or(host).strip_suffix(".amazonaws.com")?;
    let last = labels.strip_suffix(".vpce").unwrap_or(labels).rsplit('.').next()?;
    let region = last.strip_prefix("s3-").unwrap_or(last);
    let is_region =
        region.split('-').count() > 2 && region.ends_with(|own: char| own.is_ascii_digit());
    is_region.then_some(region)
}

fn with_endpoint(
    builder: AmazonS3Builder,
    endpoint: &str,
    hosted_bucket: Option<&str>,
    uses_tls: bool,
) -> AmazonS3Builder {
    let (scheme, host) =
        endpoint.split_once("://").unwrap_or((if uses_tls { "https" } else { "http" }, endpoint));
    let builder = builder.with_allow_http(scheme == "http");
    match hosted_bucket {
        Some(bucket) => builder
            .with_virtual_hosted_style_request(true)
            .with_config(S3Key::S3Endpoint, format!("{scheme}://{bucket}.{host}")),
        None => builder.with_config(S3Key::S3Endpoint, format!("{scheme}://{host}")),
    }
}

/// Through its S3 interface.
fn oss(mut builder: AmazonS3Builder, bucket: &str, options: &OptionMap) -> Result<AmazonS3Builder> {
    const REQUIRED: [&str; 3] = ["fs.oss.endpoint", "fs.oss.accessKeyId", "fs.oss.accessKeySecret"];
    if let Some(missing) = REQUIRED.iter().find(|key| !options.contains_key(**key)) {
        return Err(Error::invalid_argument(format!("oss:// needs the option '{missing}'")));
    }
    for (key, name, value) in settings(options, OSS_PREFIXES) {
        builder = match name {
            "endpoint" => with_endpoint(builder, value, Some(bucket), true),
            "accessKeyId" => builder.with_access_key_id(value),
            "accessKeySecret" => builder.with_secret_access_key(value),
            "securityToken" => builder.with_token(value),
            "region" => builder.with_region(value),
            _ => return Err(unknown_option(key)),
        };
    }
    Ok(builder.with_bucket_name(bucket).with_disable_bulk_delete(true))
}

fn gcs(bucket: &str, options: &OptionMap) -> Result<GoogleCloudStorageBuilder> {
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
    for (key, name, value) in settings(options, GCS_PREFIXES) {
        match (name, value) {
            ("auth.service.account.json.keyfile", _) => {
                builder = builder.with_service_account_path(value)
            }
            (
                "auth.type",
                "SERVICE_ACCOUNT_JSON_KEYFILE" | "COMPUTE_ENGINE" | "APPLICATION_DEFAULT",
            )
            | ("project.id", _) => {}
            _ => return Err(unknown_option(key)),
        }
    }
    Ok(native(options, "google_")?
        .into_iter()
        .fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}

/// `host` is `container`, or `container@account.dfs.core.windows.net`.
fn azure(host: &str, options: &OptionMap) -> Result<MicrosoftAzureBuilder> {
    let (container, account_host) = host.split_once('@').unwrap_or((host, ""));
    let account = account_host.split('.').next().unwrap_or_default();
    let mut builder = MicrosoftAzureBuilder::from_env().with_container_name(container);
    if !account.is_empty() {
        builder = builder
            .with_account(account)
            .with_endpoint(format!("https://{}", account_host.replacen(".dfs.", ".blob.", 1)));
    }
    for (key, name, value) in settings(options, AZURE_PREFIXES) {
        match name.strip_prefix("account.key").map(|rest| rest.split('.').nth(1)) {
            Some(owner) if owner.is_none_or(|owner| owner == account) => {
                builder = builder.with_access_key(value)
            }
            Some(_) => {}
            None => return Err(unknown_option(key)),
        }
    }
    Ok(native(options, "azure_")?
        .into_iter()
        .fold(builder, |builder, (key, value)| builder.with_config(key, value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &[(&str, &str)]) -> OptionMap {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn paimons_options_reach_the_clients() {
        let endpoint = |pairs: &[_]| {
            s3(AmazonS3Builder::new(), "b", &map(pairs))
                .unwrap()
                .get_config_value(&S3Key::S3Endpoint)
                .unwrap()
        };
        assert_eq!(
            endpoint(&[("s3.endpoint", "h:1"), ("s3.connection.maximum", "9")]),
            "https://h:1"
        );
        assert_eq!(
            endpoint(&[("fs.s3a.endpoint", "h"), ("s3.connection.ssl.enabled", "false")]),
            "http://h"
        );
        assert_eq!(
            endpoint(&[("s3.endpoint", "http://h"), ("s3.path.style.access", "false")]),
            "http://b.h"
        );

        let options = map(&[
            ("fs.oss.endpoint", "h"),
            ("fs.oss.accessKeyId", "i"),
            ("fs.oss.accessKeySecret", "s"),
        ]);
        assert_eq!(
            oss(AmazonS3Builder::new(), "b", &options)
                .unwrap()
                .get_config_value(&S3Key::S3Endpoint)
                .unwrap(),
            "https://b.h"
        );

        let options = map(&[
            ("fs.azure.account.key.a.blob.core.windows.net", "ours"),
            ("fs.azure.account.key.z.blob.core.windows.net", "theirs"),
        ]);
        let key = object_store::azure::AzureConfigKey::AccessKey;
        assert_eq!(
            azure("c@a.dfs.core.windows.net", &options).unwrap().get_config_value(&key).unwrap(),
            "ours"
        );
    }

    #[test]
    fn an_endpoint_of_aws_tells_the_region() {
        for (endpoint, region) in [
            ("s3.eu-west-1.amazonaws.com", "eu-west-1"),
            ("https://s3-us-gov-west-1.amazonaws.com:443/", "us-gov-west-1"),
            ("s3-fips.dualstack.us-east-2.amazonaws.com", "us-east-2"),
            ("s3.cn-north-1.amazonaws.com.cn", "cn-north-1"),
            ("bucket.vpce-1a-2b.s3.ap-south-1.vpce.amazonaws.com", "ap-south-1"),
            ("s3.amazonaws.com", "given"),
            ("s3-external-1.amazonaws.com", "given"),
            ("http://minio-eu-west-1:9000", "given"),
        ] {
            let builder = AmazonS3Builder::new().with_region("given");
            let builder = s3(builder, "b", &map(&[("s3.endpoint", endpoint)])).unwrap();
            assert_eq!(builder.get_config_value(&S3Key::Region).unwrap(), region, "{endpoint}");
        }
    }

    #[test]
    fn an_option_that_could_matter_is_refused_without_its_value() {
        let error = s3(AmazonS3Builder::new(), "b", &map(&[("s3.encryption.key", "hush")]))
            .unwrap_err()
            .to_string();
        assert!(error.contains("'s3.encryption.key'") && !error.contains("hush"), "{error}");
    }
}
