//! Reads a remote file through a sparse copy on local disk.
//!
//! Decoders ask for many small pieces, from one place per column. Each block that they touch is
//! fetched once, and the next few with it, concurrently. The copy has no name, and costs no memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use alluvium_core::{Error, Result};
use object_store::ObjectStoreExt;
use parking_lot::Mutex;

use super::{ReadableFile, Storage};
use crate::context::IoTask;

const BLOCK_SIZE_BYTES: u64 = 2 << 20;
const READ_AHEAD_BLOCK_COUNT: usize = 2;

#[derive(Debug)]
pub(super) struct Download {
    storage: Storage,
    path: String,
    copy: Arc<File>,
    size_bytes: u64,
    blocks: Mutex<Vec<Block>>,
    failure: OnceLock<Error>,
}

#[derive(Debug)]
enum Block {
    Absent,
    Coming(IoTask<Result<()>>),
    Present,
}

pub(super) fn open(
    storage: &Storage,
    path: &str,
    recorded_size_bytes: u64,
) -> Result<ReadableFile> {
    if recorded_size_bytes <= BLOCK_SIZE_BYTES {
        return storage.read(path).map(ReadableFile::in_memory);
    }
    let size_bytes = storage.call(path, |store, path| async move { store.head(&path).await })?.size;
    let copy = Arc::new(tempfile::tempfile_in(storage.context().temp_dir()).map_err(copy_error)?);
    let blocks =
        Mutex::new((0..size_bytes.div_ceil(BLOCK_SIZE_BYTES)).map(|_| Block::Absent).collect());
    let download = Download {
        storage: storage.clone(),
        path: path.to_owned(),
        copy,
        size_bytes,
        blocks,
        failure: OnceLock::new(),
    };
    Ok(ReadableFile::downloading(download, size_bytes))
}

fn copy_error(error: std::io::Error) -> Error {
    Error::of_io(error)
        .context("the copy of a remote file in the temporary directory (⟨temp-dir⟩) failed")
}

impl Download {
    /// The copy, once it has this range.
    pub(super) fn with_range(&self, range: Range<u64>) -> Result<&File> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        self.fetch(range)
            .map(|()| &*self.copy)
            .inspect_err(|error| _ = self.failure.set(error.clone()))
    }

    pub(super) fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    fn fetch(&self, range: Range<u64>) -> Result<()> {
        let mut blocks = self.blocks.lock();
        let first = (range.start / BLOCK_SIZE_BYTES) as usize;
        let end = range.end.div_ceil(BLOCK_SIZE_BYTES) as usize;
        for (index, block) in
            blocks.iter_mut().enumerate().take(end + READ_AHEAD_BLOCK_COUNT).skip(first)
        {
            if matches!(block, Block::Absent) {
                *block = Block::Coming(self.start(index as u64 * BLOCK_SIZE_BYTES)?);
            }
        }
        for block in blocks.iter_mut().take(end).skip(first) {
            if let Block::Coming(task) = std::mem::replace(block, Block::Absent) {
                task.wait()??;
            }
            *block = Block::Present;
        }
        Ok(())
    }

    fn start(&self, offset: u64) -> Result<IoTask<Result<()>>> {
        let storage = self.storage.clone();
        let name = self.path.clone();
        let copy = self.copy.clone();
        let store = storage.store()?;
        let path = storage.object_path(&name)?;
        let range = offset..self.size_bytes.min(offset + BLOCK_SIZE_BYTES);
        Ok(self.storage.context().io().spawn_transfer(async move {
            let bytes = store.get_range(&path, range).await;
            let bytes = bytes.map_err(|error| storage.store_error(&name, error))?;
            let copied =
                tokio::task::spawn_blocking(move || copy.write_all_at(&bytes, offset)).await;
            copied.map_err(Error::internal)?.map_err(copy_error)
        }))
    }
}
