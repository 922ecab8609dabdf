//! Blocking access to a directory of a store. Whatever it writes but a hint is durable on return,
//! or once its [`PendingWrite`] has been waited for.

#[cfg(feature = "cloud")]
mod cloud;
mod creation;
mod directory;
mod download;
mod failure;
mod listing;
mod local;
mod location;
mod lock;
#[cfg(feature = "cloud")]
mod outage;
mod pending_write;
mod readable_file;
mod renewal;
mod retry;
mod together;
mod upload;
mod watch;

use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, ErrorKind, Result};
use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::Context;
use failure::store_error;
pub use failure::unless;
pub use listing::StoredFile;
pub use location::is_storage_option;
use location::{Backend, Medium};
use lock::Exclusion;
pub use lock::{Lease, Lock, ReservableLock, Reservation};
pub use pending_write::{PendingWrite, TrailingWrites};
pub use readable_file::ReadableFile;
pub use renewal::TokenSource;
pub use upload::Upload;
pub use watch::DirectoryWatch;

/// A directory. Paths are relative to it, with `/` between their parts.
#[derive(Debug, Clone)]
pub struct Storage {
    context: Context,
    backend: Arc<Backend>,
    /// The directory's path within the store: absolute, without a trailing slash.
    root: Arc<str>,
    /// The root with its scheme and host.
    location: Arc<str>,
    exclusion: Exclusion,
}

impl Storage {
    /// The directory at a local path or a URL. It need not exist.
    pub fn open(context: &Context, location: &str, options: &OptionMap) -> Result<Self> {
        let (backend, root) = location::connect(context, location, options)?;
        Ok(Self::at(context, backend, &root))
    }

    /// The root of any object store.
    pub fn of_store(
        context: &Context,
        store: Arc<dyn ObjectStore>,
        options: &OptionMap,
    ) -> Result<Self> {
        Ok(Self::at(context, Backend::new(store, Medium::Objects, "store:".into(), options)?, ""))
    }

    /// An empty directory that nothing else can see.
    pub fn in_memory(context: &Context) -> Result<Self> {
        Self::of_store(context, Arc::new(object_store::memory::InMemory::new()), &OptionMap::new())
    }

    fn at(context: &Context, backend: Backend, root: &str) -> Self {
        let root = root.trim_end_matches('/');
        let location = format!("{}{root}", backend.origin).into();
        Self {
            context: context.clone(),
            backend: Arc::new(backend),
            root: root.into(),
            location,
            exclusion: Exclusion::Store,
        }
    }

    /// A directory within this one.
    #[must_use]
    pub fn child(&self, directory: &str) -> Self {
        Self {
            root: format!("{}/{directory}", self.root).into(),
            location: self.location_of(directory).into(),
            ..self.clone()
        }
    }

    /// The directory that this one is in, and its own name there. `None` at the store's root.
    pub fn parent(&self) -> Option<(Self, &str)> {
        let (root, name) = self.root.rsplit_once('/')?;
        let location = format!("{}{root}", self.backend.origin).into();
        Some((Self { root: root.into(), location, ..self.clone() }, name))
    }

    /// Where this directory is.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// Where a file is, for messages.
    pub fn location_of(&self, path: &str) -> String {
        format!("{}/{path}", self.location)
    }

    /// Whether a write that has failed can no longer take effect. Over a network it may yet arrive.
    pub fn fails_for_certain(&self) -> bool {
        self.backend.medium == Medium::Local
    }

    /// The resources that this storage runs on.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A whole small file.
    pub fn read(&self, path: &str) -> Result<Bytes> {
        if self.backend.medium == Medium::Local {
            return self.on_local_file(path, std::fs::read).map(Bytes::from);
        }
        self.call(path, |store, path| async move { store.get(&path).await?.bytes().await })
    }

    /// A whole small file, if there is one.
    pub fn read_if_exists(&self, path: &str) -> Result<Option<Bytes>> {
        unless(ErrorKind::NotFound, self.read(path))
    }

    /// A small JSON file, if there is one.
    pub fn read_json<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let parsed =
            self.read_if_exists(path)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
        parsed.map_err(|error| {
            Error::corrupt(error).context(format!("{}: it is damaged", self.location_of(path)))
        })
    }

    /// Opens a file for reading in pieces. It fails unless the file has the size that was recorded.
    pub fn open_file(&self, path: &str, recorded_size_bytes: u64) -> Result<ReadableFile> {
        self.wait_for(path)?;
        let file = match self.backend.medium {
            Medium::Local => self.on_local_file(path, |path| {
                let file = std::fs::File::open(path)?;
                file.metadata().map(|metadata| ReadableFile::new(file, metadata.len()))
            })?,
            _ => download::open(self, path, recorded_size_bytes)?,
        };
        match file.size_bytes() {
            size_bytes if size_bytes == recorded_size_bytes => Ok(file),
            size_bytes => Err(Error::corrupt(format!(
                "{}: it has {size_bytes} bytes, but its manifest says {recorded_size_bytes}",
                self.location_of(path)
            ))),
        }
    }

    /// When the file was last written, by the store's clock, if there is one.
    pub fn modified_millis(&self, path: &str) -> Result<Option<i64>> {
        let time =
            match self.backend.medium {
                Medium::Local => self
                    .on_local_file(path, |path| std::fs::metadata(path)?.modified())
                    .map(Into::into),
                _ => self.call(path, |store, path| async move {
                    Ok(store.head(&path).await?.last_modified)
                }),
            };
        Ok(unless(ErrorKind::NotFound, time)?.map(|time| time.timestamp_millis()))
    }

    /// Whether there is a file at this path.
    pub fn exists(&self, path: &str) -> Result<bool> {
        self.modified_millis(path).map(|time| time.is_some())
    }

    /// Creates or replaces a file, atomically.
    pub fn write(&self, path: &str, bytes: impl Into<Bytes>) -> Result<()> {
        self.start_write(path, bytes)?.wait()
    }

    /// Deletes a file, if it is there.
    pub fn delete(&self, path: &str) -> Result<()> {
        // A write that has failed may have landed too.
        drop(self.wait_for(path));
        let deleted = match self.backend.medium {
            // The store would refuse the names of its own unfinished files.
            Medium::Local if path.contains('#') => self.on_local_file(path, std::fs::remove_file),
            _ => self.call(path, |store, path| async move { store.delete(&path).await }),
        };
        unless(ErrorKind::NotFound, deleted).map(drop)
    }

    /// Deletes many files, several at a time.
    pub fn delete_all(&self, paths: &[String]) -> Result<()> {
        if self.backend.medium == Medium::Local {
            return paths.iter().try_for_each(|path| self.delete(path));
        }
        let start = |path: &String| {
            let store = self.store()?;
            let object = self.object_path(path)?;
            Ok(self.context.io().spawn_transfer(async move { store.delete(&object).await }))
        };
        let tasks = paths.iter().map(start).collect::<Result<Vec<_>>>()?;
        let results: Vec<_> = tasks
            .into_iter()
            .zip(paths)
            .map(|(task, path)| task.wait()?.map_err(|error| self.store_error(path, error)))
            .collect();
        results.into_iter().try_for_each(|result| unless(ErrorKind::NotFound, result).map(drop))
    }

    /// Deletes a file that nothing refers to. A failure only leaves an orphan, so it is logged.
    pub fn discard(&self, path: &str) {
        if let Err(error) = self.delete(path) {
            tracing::warn!("an unused file remains: {error}");
        }
    }

    fn object_path(&self, path: &str) -> Result<Path> {
        // `Path::from` would encode the `%` of escaped partition directories a second time.
        Path::parse(format!("{}/{path}", self.root)).map_err(Error::invalid_argument)
    }

    /// Going through the store would wake two other threads, which takes longer than a small read.
    fn on_local_file<T>(
        &self,
        path: &str,
        operation: impl FnOnce(String) -> std::io::Result<T>,
    ) -> Result<T> {
        self.object_path(path)?;
        operation(self.location_of(path)).map_err(|error| self.local_error(path, error))
    }

    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        path: &str,
        operation: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T> {
        let future = operation(self.store()?, self.object_path(path)?);
        self.context.io().request(future)?.map_err(|error| self.store_error(path, error))
    }

    fn store_error(&self, path: &str, error: object_store::Error) -> Error {
        self.counted(store_error(self.location_of(path), error))
    }

    /// A missing file or a name that is taken is an answer, and no failure of the store.
    fn counted(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Io {
            self.context.store_health().note_error();
        }
        error
    }

    fn local_error(&self, path: &str, error: std::io::Error) -> Error {
        let kind = if error.kind() == std::io::ErrorKind::NotFound {
            ErrorKind::NotFound
        } else {
            ErrorKind::Io
        };
        let is_transient = kind == ErrorKind::Io && Error::is_transient_io(&error);
        let error = Error::io(error).with_kind(kind).with_transience(is_transient);
        self.counted(error.context(self.location_of(path)))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    fn storage() -> (tempfile::TempDir, Storage) {
        let directory = tempfile::tempdir().unwrap();
        let location = format!("file://{}/x/../a b%20c", directory.path().display());
        (
            directory,
            Storage::open(&Context::builder().build().unwrap(), &location, &OptionMap::new())
                .unwrap(),
        )
    }

    fn content() -> Vec<u8> {
        (0..12_000_000u32).map(|index| (index % 251) as u8).collect()
    }

    #[test]
    fn only_the_first_creation_wins_and_nothing_staged_remains() {
        let (directory, storage) = storage();
        assert!(storage.create_if_absent("p=a%2Fb/n-1", "first").unwrap());
        assert!(!storage.create_if_absent("p=a%2Fb/n-1", "second").unwrap());
        assert!(storage.create_if_absent("p=a%2Fb/n-2", "in a directory that exists").unwrap());
        for id in ["1", "2"] {
            TrailingWrites::default().write_hint(&storage, "p=a%2Fb/LAST", id);
        }
        assert_eq!(storage.read("p=a%2Fb/n-1").unwrap(), "first");
        assert_eq!(storage.read("p=a%2Fb/LAST").unwrap(), "2");
        assert_eq!(storage.list_numbered("p=a%2Fb", "n-").unwrap(), [1, 2]);
        assert_eq!(directory.path().join("a b%20c/p=a%2Fb").read_dir().unwrap().count(), 3);
    }

    #[test]
    fn an_upload_appears_whole_or_not_at_all() {
        let (directory, storage) = storage();
        let content = content();
        let mut uploads = ["kept", "dropped"].map(|name| Upload::new(&storage, name));
        for upload in &mut uploads {
            upload.write_all(&content).unwrap();
        }
        assert!(!storage.exists("kept").unwrap());
        let pending = uploads[0].finish().unwrap();
        assert_eq!(pending.size_bytes, content.len() as u64);
        pending.wait().unwrap();
        drop(uploads);
        assert_eq!(storage.read("kept").unwrap(), content);
        assert_eq!(directory.path().join("a b%20c").read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_remote_file_is_read_in_any_order_and_its_loss_is_no_damage() {
        let context = Context::builder().build().unwrap();
        let store = Arc::new(object_store::memory::InMemory::new());
        let storage = Storage::of_store(&context, store, &OptionMap::new()).unwrap();
        let content = content();
        storage.write("f", content.clone()).unwrap();
        let [file, late] = [(); 2].map(|()| storage.open_file("f", content.len() as u64).unwrap());
        for range in [11_999_990..12_000_000, 2_000_000..7_000_000, 0..9] {
            assert!(file.read_range(range.start as u64, range.len()).unwrap() == content[range]);
        }
        storage.delete("f").unwrap();
        late.clone().read_to_end(&mut Vec::new()).unwrap_err();
        assert_eq!(late.storage_failure().unwrap().kind(), ErrorKind::NotFound);
    }

    #[test]
    fn no_name_deletes_outside_the_directory() {
        let (directory, storage) = storage();
        let outside = directory.path().join("kept#1");
        std::fs::write(&outside, "").unwrap();
        storage.write("d/f", "").unwrap();
        std::fs::write(storage.location_of("d/f#1"), "").unwrap();

        storage.delete("d/f#1").unwrap();
        storage.delete("d/../../kept#1").unwrap_err();
        assert!(outside.exists() && !storage.exists("d/f#1").unwrap());
    }

    #[test]
    fn a_number_counts_only_under_the_name_that_it_is_read_by() {
        let (_directory, storage) = storage();
        for name in ["n-2", "n-10", "n-011", "n-+12"] {
            storage.write(&format!("d/{name}"), "").unwrap();
        }
        assert_eq!(storage.list_numbered("d", "n-").unwrap(), [2, 10]);
    }
}
