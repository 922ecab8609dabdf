//! Turns a path or URL into a connected store.

use std::fmt;
use std::path::{Component, Path as LocalPath, PathBuf};
use std::sync::{Arc, OnceLock};

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, Result};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;

use super::pending_write::DetachedWrites;
use super::renewal::Renewal;
use super::retry::RETRY_TIMEOUT;
use crate::{Context, RetryPolicy};

pub(super) const SINGLE_WRITER: &str = "alluvium.storage.single-writer";

const OPTION_PREFIXES: [&str; 11] = [
    "s3.",
    "s3a.",
    "fs.",
    "dfs.",
    "gs.",
    "azure.",
    "hadoop.",
    "aws_",
    "google_",
    "azure_",
    "alluvium.storage.",
];

/// Whether an option says how to reach a store. Those belong to a catalog, and are never stored.
///
/// It goes by the key's prefix, such as `s3.`, `fs.` or `aws_`, so a store may still refuse the
/// key.
pub fn is_storage_option(key: &str) -> bool {
    OPTION_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Medium {
    Local,
    Hdfs,
    Objects,
}

pub(super) struct Backend {
    pub store: Arc<dyn ObjectStore>,
    /// For a store without conditional puts: a client whose plain puts never overwrite.
    pub refusing_store: Option<Arc<dyn ObjectStore>>,
    pub medium: Medium,
    /// The scheme and host; empty on local disk.
    pub origin: String,
    pub has_single_writer: bool,
    pub retries: RetryPolicy,
    /// What the probe has found.
    pub enforces_creation: OnceLock<bool>,
    /// With that, it has the clients of today's credentials.
    pub renewal: Option<Renewal>,
    pub detached: DetachedWrites,
}

impl Backend {
    pub(super) fn new(
        store: Arc<dyn ObjectStore>,
        medium: Medium,
        origin: String,
        options: &OptionMap,
    ) -> Result<Self> {
        let is_unknown = |key: &&String| {
            !is_storage_option(key)
                || key.starts_with("alluvium.")
                    && ![SINGLE_WRITER, RETRY_TIMEOUT].contains(&key.as_str())
        };
        if let Some(key) = options.keys().find(is_unknown) {
            return Err(unknown_option(key));
        }
        let has_single_writer = flag(options, SINGLE_WRITER)?.unwrap_or(false);
        Ok(Self {
            store,
            refusing_store: None,
            medium,
            origin,
            has_single_writer,
            retries: RetryPolicy::parse(options, &[])?,
            enforces_creation: OnceLock::new(),
            renewal: None,
            detached: DetachedWrites::default(),
        })
    }
}

/// A client would print its credentials.
impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend").field("origin", &self.origin).finish_non_exhaustive()
    }
}

pub(super) fn unknown_option(key: &str) -> Error {
    Error::invalid_argument(format!("the storage option '{}' is not supported", key.escape_debug()))
}

pub(super) fn flag(options: &OptionMap, key: &str) -> Result<Option<bool>> {
    let parsed = options.get(key).map(|value| value.to_lowercase().parse()).transpose();
    parsed.map_err(|_| Error::invalid_argument(format!("option '{key}' must be true or false")))
}

/// The store, and the location's path within it.
pub(super) fn connect(
    context: &Context,
    location: &str,
    options: &OptionMap,
) -> Result<(Backend, String)> {
    let local = location.strip_prefix("file://").or(location.strip_prefix("file:"));
    let (backend, root) = match (local, location.split_once("://")) {
        (None, Some((scheme, rest))) => {
            let (host, root) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            (remote(context, scheme, host, options)?, PathBuf::from(root))
        }
        _ => {
            let root = resolve(LocalPath::new(local.unwrap_or(location)))
                .map_err(|error| Error::invalid_argument(error).context(format!("{location:?}")))?;
            let store = Arc::new(LocalFileSystem::new().with_fsync(true));
            (Backend::new(store, Medium::Local, String::new(), options)?, root)
        }
    };
    let checked = root.to_str().filter(|root| Path::parse(root).is_ok());
    let root = checked.ok_or_else(|| {
        Error::invalid_argument(format!("{root:?} has characters that a table's path cannot"))
    })?;
    Ok((backend, root.to_owned()))
}

#[cfg_attr(not(feature = "hdfs"), expect(unused_variables, reason = "only HDFS needs them all"))]
fn remote(context: &Context, scheme: &str, host: &str, options: &OptionMap) -> Result<Backend> {
    let needs = |feature: &str| {
        Err(Error::unsupported(format!(
            "{scheme}:// needs a build of Alluvium with the feature `{feature}`"
        )))
    };
    match scheme {
        #[cfg(feature = "hdfs")]
        "hdfs" | "viewfs" => {
            let origin = format!("{scheme}://{host}");
            let settings = options.iter().map(|(key, value)| {
                (
                    key.strip_prefix("hadoop.")
                        .filter(|rest| rest.starts_with("dfs.") || rest.starts_with("fs."))
                        .unwrap_or(key),
                    value,
                )
            });
            let mut builder =
                hdfs_native_object_store::HdfsObjectStoreBuilder::new().with_config(settings);
            if !host.is_empty() {
                builder = builder.with_url(&origin);
            }
            let store = context.io().request(async move { builder.build() })?;
            let store = store.map_err(|error| Error::invalid_argument(error).context(&origin))?;
            Backend::new(Arc::new(store), Medium::Hdfs, origin, options)
        }
        _ if ["hdfs", "viewfs"].contains(&scheme) => needs("hdfs"),
        "s3" | "s3a" | "oss" | "gs" | "abfs" | "abfss" | "wasb" | "wasbs" | "az" => {
            #[cfg(feature = "cloud")]
            return super::cloud::connect(context, scheme, host, options);
            #[cfg(not(feature = "cloud"))]
            needs("cloud")
        }
        _ => Err(Error::unsupported(format!(
            "{}:// is not supported; use a local directory, s3, oss, gs, abfs or hdfs",
            scheme.escape_debug()
        ))),
    }
}

/// An absolute path without `..`, which object stores forbid. Its end need not exist.
fn resolve(path: &LocalPath) -> std::io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            resolved = resolved.canonicalize().unwrap_or(resolved);
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    Ok(resolved)
}
