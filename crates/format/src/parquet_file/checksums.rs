//! Gives each page a CRC-32, as Java's writer does. The Parquet crate verifies one but writes none,
//! so its pages are collected here, and their headers amended.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::varint;

/// In Thrift's compact encoding: an i32 whose field number is one above the last.
const NEXT_I32_FIELD: u8 = 0x15;
const ONE_FIELD_FURTHER: u8 = 0x10;
const DICTIONARY_HEADER_START: [u8; 2] = [NEXT_I32_FIELD, 4];

/// The pages of one row group, by leaf column.
#[derive(Debug, Default)]
pub(super) struct RowGroupPages(Mutex<Vec<Arc<Mutex<ColumnPages>>>>);

#[derive(Debug, Default)]
pub(super) struct ColumnPages {
    dictionary: Option<Page>,
    data: Vec<Page>,
}

#[derive(Debug)]
struct Page {
    header: Bytes,
    body: Bytes,
}

/// Is given each page's header, and then its body.
struct PageCollector {
    pages: Arc<Mutex<ColumnPages>>,
    header: Option<Bytes>,
    size_bytes: usize,
}

impl RowGroupPages {
    pub(super) fn take(&self) -> Vec<ColumnPages> {
        self.0.lock().drain(..).map(|pages| std::mem::take(&mut *pages.lock())).collect()
    }
}

impl PageStoreFactory for RowGroupPages {
    fn create(&self, _: &PageStoreArgs) -> Result<Box<dyn PageStore>> {
        let pages = Arc::default();
        self.0.lock().push(Arc::clone(&pages));
        Ok(Box::new(PageCollector { pages, header: None, size_bytes: 0 }))
    }
}

impl PageStore for PageCollector {
    fn put(&mut self, bytes: Bytes) -> Result<PageKey> {
        self.size_bytes += bytes.len();
        match self.header.take() {
            None => self.header = Some(bytes),
            Some(header) => {
                let page = Page { header: with_checksum(&header, &bytes)?, body: bytes };
                match header.starts_with(&DICTIONARY_HEADER_START) {
                    true => self.pages.lock().dictionary = Some(page),
                    false => self.pages.lock().data.push(page),
                }
            }
        }
        Ok(PageKey::new(0))
    }

    fn take(&mut self, _: PageKey) -> Result<Bytes> {
        Err(ParquetError::General("pages are taken by column".into()))
    }

    fn memory_size(&self) -> usize {
        self.size_bytes
    }
}

/// The checksum is field 4, after the page's type and its two sizes.
fn with_checksum(header: &[u8], body: &[u8]) -> Result<Bytes> {
    let unexpected = || ParquetError::General("a page header has an unexpected form".into());
    let mut rest = header;
    for _ in 0..3 {
        rest = rest.strip_prefix(&[NEXT_I32_FIELD]).ok_or_else(unexpected)?;
        varint::read_signed(&mut rest)?;
    }
    let (start, (next_field, rest)) =
        (&header[..header.len() - rest.len()], rest.split_first().ok_or_else(unexpected)?);
    let next_field = next_field.checked_sub(ONE_FIELD_FURTHER);
    let next_field =
        next_field.filter(|&field| field >= ONE_FIELD_FURTHER).ok_or_else(unexpected)?;
    let mut amended = [start, &[NEXT_I32_FIELD]].concat();
    varint::push_signed(&mut amended, crc32fast::hash(body).cast_signed().into());
    amended.push(next_field);
    amended.extend(rest);
    Ok(amended.into())
}

impl Page {
    fn size_bytes(&self) -> i64 {
        (self.header.len() + self.body.len()) as i64
    }
}

impl ColumnPages {
    fn in_file_order(&self) -> impl Iterator<Item = &Page> {
        self.dictionary.iter().chain(&self.data)
    }

    /// Corrects a chunk's sizes and offsets for the longer headers.
    pub(super) fn locate(&self, mut chunk: ColumnCloseResult) -> Result<ColumnCloseResult> {
        let (size_bytes, mut offset) =
            (self.len() as i64, self.dictionary.as_ref().map_or(0, Page::size_bytes));
        let plain_size_bytes =
            chunk.metadata.uncompressed_size() + size_bytes - chunk.metadata.compressed_size();
        let metadata = chunk.metadata.into_builder();
        chunk.metadata = metadata
            .set_total_compressed_size(size_bytes)
            .set_total_uncompressed_size(plain_size_bytes)
            .set_dictionary_page_offset(self.dictionary.as_ref().map(|_| 0))
            .set_data_page_offset(offset)
            .build()?;
        chunk.bytes_written = size_bytes as u64;
        let locations = chunk.offset_index.iter_mut().flat_map(|index| &mut index.page_locations);
        for (location, page) in locations.zip(&self.data) {
            (location.offset, location.compressed_page_size) = (offset, page.size_bytes() as i32);
            offset += page.size_bytes();
        }
        Ok(chunk)
    }
}

impl Length for ColumnPages {
    fn len(&self) -> u64 {
        self.in_file_order().map(Page::size_bytes).sum::<i64>() as u64
    }
}

impl ChunkReader for ColumnPages {
    type T = Pieces;

    fn get_read(&self, start: u64) -> Result<Pieces> {
        let pieces = self.in_file_order().flat_map(|page| [&page.header, &page.body]);
        let mut pieces = Pieces(pieces.cloned().collect());
        io::copy(&mut pieces.by_ref().take(start), &mut io::sink())?;
        Ok(pieces)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

pub(super) struct Pieces(VecDeque<Bytes>);

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.0.pop_front_if(|piece| piece.is_empty()).is_some() {}
        self.0.front_mut().map_or(Ok(0), |piece| piece.reader().read(buffer))
    }
}
