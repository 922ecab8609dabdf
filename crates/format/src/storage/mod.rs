//! Blocking access to a directory of an object store. Whatever it writes is durable on return.

mod readable_file;
mod upload;

use std::path::{Component, Path as LocalPath, PathBuf};
use std::sync::Arc;

use alluvium_core::{Error, ErrorKind, Result};
use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetResultPayload, ListResult, ObjectStore, ObjectStoreExt};
use uuid::Uuid;

pub use readable_file::ReadableFile;
pub(crate) use upload::Upload;

use crate::Context;

/// A directory. Paths are relative to it, with `/` between their parts.
#[derive(Debug, Clone)]
pub struct Storage {
    context: Context,
    store: Arc<dyn ObjectStore>,
    /// Absolute, without a trailing slash.
    root: Arc<str>,
}

impl Storage {
    /// The directory at a local path or `file:` URL. It need not exist.
    pub fn open(context: &Context, location: &str) -> Result<Self> {
        let local = location.strip_prefix("file://").or(location.strip_prefix("file:"));
        if let (None, Some((scheme, _))) = (local, location.split_once("://")) {
            return Err(Error::unsupported(format!(
                "{}:// locations are not supported; use a local directory",
                scheme.escape_debug()
            )));
        }
        let root = resolve(LocalPath::new(local.unwrap_or(location)))
            .map_err(|error| Error::invalid_argument(format!("{location:?}: {error}")))?;
        let root = root.to_str().filter(|root| Path::parse(root).is_ok()).ok_or_else(|| {
            Error::invalid_argument(format!("{root:?} has characters that a table's path cannot"))
        })?;
        Ok(Self {
            context: context.clone(),
            store: Arc::new(LocalFileSystem::new().with_fsync(true)),
            root: root.trim_end_matches('/').into(),
        })
    }

    /// A directory within this one.
    #[must_use]
    pub fn child(&self, directory: &str) -> Self {
        Self { root: self.location_of(directory).into(), ..self.clone() }
    }

    /// Where this directory is.
    pub fn location(&self) -> &str {
        &self.root
    }

    /// Where a file is, for messages.
    pub fn location_of(&self, path: &str) -> String {
        format!("{}/{path}", self.root)
    }

    /// The resources that this storage runs on.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A whole small file.
    pub fn read(&self, path: &str) -> Result<Bytes> {
        self.call(path, |store, path| async move { store.get(&path).await?.bytes().await })
    }

    /// A whole small file, if there is one.
    pub fn read_if_exists(&self, path: &str) -> Result<Option<Bytes>> {
        unless(ErrorKind::NotFound, self.read(path))
    }

    /// Opens a file for reading in pieces.
    pub fn open_file(&self, path: &str) -> Result<ReadableFile> {
        let result = self.call(path, |store, path| async move { store.get(&path).await })?;
        match result.payload {
            GetResultPayload::File(file, _) => Ok(ReadableFile::new(file, result.meta.size)),
            GetResultPayload::Stream(_) => Err(Error::internal("the store is not local")),
        }
    }

    /// Whether there is a file at this path.
    pub fn exists(&self, path: &str) -> Result<bool> {
        let head = self.call(path, |store, path| async move { store.head(&path).await });
        unless(ErrorKind::NotFound, head).map(|head| head.is_some())
    }

    /// Creates or replaces a file, atomically.
    pub fn write(&self, path: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let payload = bytes.into().into();
        self.call(path, |store, path| async move { store.put(&path, payload).await }).map(drop)
    }

    /// Creates a file atomically unless it exists, and says whether it did.
    pub fn create_if_absent(&self, path: &str, bytes: impl Into<Bytes>) -> Result<bool> {
        // The store would stage it as `snapshot-7#1`, and Java fails on such a name when it lists
        // snapshots or schemas. A hidden name is harmless even if a crash leaves it behind.
        let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        let staged = format!("{directory}.{name}.{}.tmp", Uuid::new_v4());
        self.write(&staged, bytes)?;
        let source = self.object_path(&staged)?;
        let linked =
            self.call(
                path,
                |store, path| async move { store.copy_if_not_exists(&source, &path).await },
            );
        self.discard(&staged);
        unless(ErrorKind::AlreadyExists, linked).map(|linked| linked.is_some())
    }

    /// Deletes a file that nothing refers to. A failure only leaves an orphan, so it is logged.
    pub fn discard(&self, path: &str) {
        let deleted = self.call(path, |store, path| async move { store.delete(&path).await });
        if let Err(error) = unless(ErrorKind::NotFound, deleted) {
            tracing::warn!("an unused file remains: {error}");
        }
    }

    /// The names of the directories in a directory.
    pub fn list_directories(&self, directory: &str) -> Result<Vec<String>> {
        Ok(file_names(self.list(directory)?.common_prefixes))
    }

    /// The numbers of the files that are called `prefix` and a number, in ascending order.
    pub fn list_numbered(&self, directory: &str, prefix: &str) -> Result<Vec<i64>> {
        let names = file_names(self.list(directory)?.objects.into_iter().map(|file| file.location));
        let mut numbers: Vec<i64> =
            names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn list(&self, directory: &str) -> Result<ListResult> {
        self.call(
            directory,
            |store, path| async move { store.list_with_delimiter(Some(&path)).await },
        )
    }

    fn object_path(&self, path: &str) -> Result<Path> {
        // `Path::from` would encode the `%` of escaped partition directories a second time.
        Path::parse(self.location_of(path)).map_err(Error::invalid_argument)
    }

    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        path: &str,
        operation: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T> {
        let future = operation(self.store.clone(), self.object_path(path)?);
        self.context.io().wait(future)?.map_err(|error| {
            let kind = match error {
                object_store::Error::NotFound { .. } => ErrorKind::NotFound,
                object_store::Error::AlreadyExists { .. } => ErrorKind::AlreadyExists,
                _ => ErrorKind::Io,
            };
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
            Error::new(kind, causes.last().unwrap_or(&error)).context(self.location_of(path))
        })
    }
}

fn unless<T>(expected: ErrorKind, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == expected => Ok(None),
        other => other.map(Some),
    }
}

fn file_names(paths: impl IntoIterator<Item = Path>) -> Vec<String> {
    paths.into_iter().filter_map(|path| path.filename().map(str::to_owned)).collect()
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn storage() -> (tempfile::TempDir, Storage) {
        let directory = tempfile::tempdir().unwrap();
        let location = format!("file://{}/x/../a b%20c", directory.path().display());
        (directory, Storage::open(&Context::builder().build().unwrap(), &location).unwrap())
    }

    #[test]
    fn only_the_first_creation_wins_and_nothing_staged_remains() {
        let (directory, storage) = storage();
        assert!(storage.create_if_absent("p=a%2Fb/n-1", "first").unwrap());
        assert!(!storage.create_if_absent("p=a%2Fb/n-1", "second").unwrap());
        assert_eq!(storage.read("p=a%2Fb/n-1").unwrap(), "first");
        assert_eq!(storage.list_numbered("p=a%2Fb", "n-").unwrap(), [1]);
        assert_eq!(directory.path().join("a b%20c/p=a%2Fb").read_dir().unwrap().count(), 1);
    }

    #[test]
    fn an_upload_appears_whole_or_not_at_all() {
        let (directory, storage) = storage();
        let content: Vec<u8> = (0..9_000_000u32).map(|index| (index % 251) as u8).collect();
        let mut uploads = ["kept", "dropped"].map(|name| Upload::new(&storage, name));
        uploads.iter_mut().for_each(|upload| upload.write_all(&content).unwrap());
        assert!(!storage.exists("kept").unwrap());
        assert_eq!(uploads[0].finish().unwrap(), content.len() as u64);
        drop(uploads);
        assert_eq!(storage.read("kept").unwrap(), content);
        assert_eq!(directory.path().join("a b%20c").read_dir().unwrap().count(), 1);
    }
}
