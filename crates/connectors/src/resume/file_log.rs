//! The marks of all the files that a job has read, in a form that every snapshot can afford.
//!
//! A position holds only the latest few marks, and names the segments that have the rest. A segment
//! is a file that never changes, so the position of any snapshot stays good after a rollback, and
//! two copies of a job cannot spoil each other's. Eight segments of one size become a larger one:
//!
//! ```text
//! after    31 files   position: 31 marks
//! after   250 files   position: 7 segments of 32, and 26 marks
//! after 2,400 files   position: segments of 2,048, 256, 32, 32 and 32
//! ```
//!
//! A file that moves gets a later mark under its number, which outranks the earlier one.

use std::collections::BTreeSet;

use alluvium::TableLocation;
use alluvium_core::{Error, Result};
use alluvium_io::Storage;
use base64::prelude::{BASE64_STANDARD, Engine};
use twox_hash::XxHash64;

use super::file_mark::FileMark;

/// The segments' place within a table's directory. A segment is named by its content, so jobs can
/// share this.
pub(crate) const TABLE_LOG_DIRECTORY: &str = "alluvium/files";
/// The segments' place within the directory of a job of several tables.
pub(crate) const JOURNAL_LOG_DIRECTORY: &str = "files";
const MAX_INLINE_COUNT: usize = 32;
const MERGED_SEGMENT_COUNT: usize = 8;
const ENTRY_SIZE_BYTES: usize = 48;
const VERSION_1_ENTRY_SIZE_BYTES: usize = 32;

#[derive(Debug)]
pub(crate) struct FileLog {
    directory: LogDirectory,
    /// By number, in the order in which the files were read.
    marks: Vec<FileMark>,
    segments: Vec<Segment>,
    /// The numbers of the marks that are newer than the segments.
    inline: BTreeSet<u32>,
}

/// Where a job keeps its segments.
#[derive(Debug, Clone)]
pub(crate) enum LogDirectory {
    Known(Storage),
    /// A catalog may choose the table's directory only when that is created.
    OfTable(Box<TableLocation>),
}

impl LogDirectory {
    fn find(&self) -> Result<Option<Storage>> {
        match self {
            Self::Known(storage) => Ok(Some(storage.clone())),
            Self::OfTable(table) => Ok(table.storage()?.map(|own| own.child(TABLE_LOG_DIRECTORY))),
        }
    }
}

#[derive(Debug)]
struct Segment {
    name: String,
    numbers: Vec<u32>,
}

impl FileLog {
    pub(crate) fn new(directory: LogDirectory) -> Self {
        Self { directory, marks: Vec::new(), segments: Vec::new(), inline: BTreeSet::new() }
    }

    /// Takes the list of a position of version 1, which has every mark. `None` if it is damaged.
    pub(crate) fn load_version_1(&mut self, text: &str) -> Option<()> {
        let bytes = BASE64_STANDARD.decode(text).ok()?;
        let (entries, []) = bytes.as_chunks::<VERSION_1_ENTRY_SIZE_BYTES>() else { return None };
        for entry in entries {
            self.push(decode(entry).1);
        }
        Some(())
    }

    pub(crate) fn load_segment(&mut self, name: &str) -> Result<()> {
        let storage =
            self.directory.find()?.ok_or_else(|| Error::not_found("the job's table is gone"))?;
        let is_plain = name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let text = if is_plain { storage.read_json::<String>(name)? } else { None };
        let numbers = text.filter(|text| name_of(text) == name).and_then(|text| self.load(&text));
        let numbers = numbers.ok_or_else(|| {
            Error::corrupt(format!(
                "{} is missing or damaged, and lists files that the job has read; restore it, or start \
                 a job of another name with only the new files",
                storage.location_of(name)
            ))
        })?;
        self.segments.push(Segment { name: name.to_owned(), numbers });
        Ok(())
    }

    /// Comes after the segments. `None` if the text is damaged.
    pub(crate) fn load_inline(&mut self, text: &str) -> Option<()> {
        let numbers = self.load(text)?;
        self.inline.extend(numbers);
        Some(())
    }

    pub(crate) fn marks(&self) -> &[FileMark] {
        &self.marks
    }

    pub(crate) fn push(&mut self, mark: FileMark) {
        self.inline.insert(self.marks.len() as u32);
        self.marks.push(mark);
    }

    pub(crate) fn replace(&mut self, number: usize, mark: FileMark) {
        self.inline.insert(number as u32);
        self.marks[number] = mark;
    }

    /// Moves the inline marks to a segment, once they are many. It is durable before any position
    /// can name it.
    pub(crate) fn spill(&mut self) -> Result<()> {
        if self.inline.len() < MAX_INLINE_COUNT {
            return Ok(());
        }
        let Some(storage) = self.directory.find()? else { return Ok(()) };
        let mut numbers = std::mem::take(&mut self.inline);
        loop {
            let own_tier = tier(numbers.len());
            let tiers = self.segments.iter().rev().map(|segment| tier(segment.numbers.len()));
            let peers = Vec::from_iter(tiers.take_while(|&tier| tier <= own_tier));
            let smaller_count = peers.iter().filter(|&&tier| tier < own_tier).count();
            let count =
                if peers.len() + 1 >= MERGED_SEGMENT_COUNT { peers.len() } else { smaller_count };
            if count == 0 {
                break;
            }
            let merged = self.segments.split_off(self.segments.len() - count);
            numbers.extend(merged.into_iter().flat_map(|segment| segment.numbers));
        }
        let text = self.encode(&numbers);
        let name = name_of(&text);
        storage.create_if_absent(&name, serde_json::json!(text).to_string())?;
        self.segments.push(Segment { name, numbers: Vec::from_iter(numbers) });
        Ok(())
    }

    pub(crate) fn segment_names(&self) -> Vec<String> {
        self.segments.iter().map(|segment| segment.name.clone()).collect()
    }

    pub(crate) fn inline_text(&self) -> String {
        self.encode(&self.inline)
    }

    fn encode(&self, numbers: &BTreeSet<u32>) -> String {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let mut bytes = Vec::with_capacity(numbers.len() * ENTRY_SIZE_BYTES);
        for &number in numbers {
            let FileMark { path, stamp, content, name, modified, size_bytes, inode } =
                self.marks[number as usize];
            for word in
                [path, stamp, content, pair(name, modified), size_bytes, pair(inode, number)]
            {
                bytes.extend(word.to_le_bytes());
            }
        }
        BASE64_STANDARD.encode(bytes)
    }

    fn load(&mut self, text: &str) -> Option<Vec<u32>> {
        let bytes = BASE64_STANDARD.decode(text).ok()?;
        let (entries, []) = bytes.as_chunks::<ENTRY_SIZE_BYTES>() else { return None };
        let mut numbers = Vec::new();
        for (number, mark) in entries.iter().map(|entry| decode(entry)) {
            if number as usize == self.marks.len() {
                self.marks.push(mark);
            }
            *self.marks.get_mut(number as usize)? = mark;
            numbers.push(number);
        }
        Some(numbers)
    }
}

/// A number and its mark. An entry of version 1 lacks the last two words.
fn decode(entry: &[u8]) -> (u32, FileMark) {
    let word = |index| entry.as_chunks().0.get(index).copied().map_or(0, u64::from_le_bytes);
    let [path, stamp, content, times, size_bytes, last] = std::array::from_fn(word);
    let mark = FileMark {
        path,
        stamp,
        content,
        name: (times >> 32) as u32,
        modified: times as u32,
        size_bytes,
        inode: (last >> 32) as u32,
    };
    (last as u32, mark)
}

fn name_of(text: &str) -> String {
    format!("{:016x}", XxHash64::oneshot(0, text.as_bytes()))
}

fn tier(mark_count: usize) -> u32 {
    (mark_count / MAX_INLINE_COUNT).max(1).ilog(MERGED_SEGMENT_COUNT)
}
