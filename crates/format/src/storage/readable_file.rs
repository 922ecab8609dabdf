use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

/// Enough for a Parquet page header.
const HEADER_READ_SIZE_BYTES: usize = 512;

/// An open file with its own read position, so that clones can read side by side.
#[derive(Debug, Clone)]
pub struct ReadableFile {
    file: Arc<File>,
    size_bytes: u64,
    position: u64,
}

impl ReadableFile {
    /// Reads `file` from its start.
    pub fn new(file: impl Into<Arc<File>>, size_bytes: u64) -> Self {
        Self { file: file.into(), size_bytes, position: 0 }
    }

    /// The size when it was opened.
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// Another reader of the same file.
    #[must_use]
    pub fn starting_at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    pub(crate) fn read_range(&self, start: u64, length: usize) -> io::Result<Bytes> {
        // A damaged length must not become a huge allocation.
        if start.saturating_add(length as u64) > self.size_bytes {
            let cause = format!("{length} bytes at {start} lie beyond the end");
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

impl Read for ReadableFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for ReadableFile {
    fn len(&self) -> u64 {
        self.size_bytes
    }
}

impl ChunkReader for ReadableFile {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(HEADER_READ_SIZE_BYTES, self.starting_at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.read_range(start, length)?)
    }
}
