//! Keys with their digests, in temporary files by hash. A file that is too large is split again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use alluvium::Context;
use alluvium_core::{Error, Result};
use twox_hash::XxHash64;

use super::Difference;

const BUCKET_COUNT: u64 = 32;
/// What a key takes in memory beyond its bytes.
const ENTRY_SIZE_BYTES: usize = 120;
/// After so many splits, a file is large only because a few keys are.
const MAX_DEPTH: u64 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Table,
    Other,
    /// The source has changed the key since the table's position.
    Lag,
}

/// Hears of each key: how many of its rows are equal, and how many differ in which way.
pub(super) type Verdicts<'v> = dyn FnMut(&[u8], u64, Option<(Difference, u64)>) -> Result<()> + 'v;

pub(super) struct Buckets<'c> {
    context: &'c Context,
    /// How often the keys have been split. It seeds the hash.
    depth: u64,
    files: Vec<Option<BufWriter<File>>>,
}

/// One key's rows on one side.
#[derive(Clone, Copy, Default)]
struct Rows {
    count: u64,
    /// Of the last.
    digest: u64,
}

impl<'c> Buckets<'c> {
    pub(super) fn new(context: &'c Context, depth: u64) -> Self {
        Self { context, depth, files: (0..BUCKET_COUNT).map(|_| None).collect() }
    }

    pub(super) fn add(&mut self, key: &[u8], digest: u64, side: Side) -> Result<()> {
        let mut write = || {
            let file = match &mut self.files
                [(XxHash64::oneshot(self.depth, key) % BUCKET_COUNT) as usize]
            {
                Some(file) => file,
                none => {
                    none.insert(BufWriter::new(tempfile::tempfile_in(self.context.temp_dir())?))
                }
            };
            file.write_all(&((key.len() as u64) << 2 | side as u64).to_le_bytes())?;
            file.write_all(&digest.to_le_bytes())?;
            file.write_all(key)
        };
        write().map_err(|error| self.failed(error))
    }

    /// With `is_last_wins`, the other side has one row for each key, however often that comes.
    pub(super) fn compare(mut self, is_last_wins: bool, verdicts: &mut Verdicts) -> Result<()> {
        for file in std::mem::take(&mut self.files).into_iter().flatten() {
            let file = file.into_inner().map_err(|error| self.failed(error.into_error()))?;
            let Some(keys) = self.load(&file)? else {
                let mut parts = Self::new(self.context, self.depth + 1);
                self.read(&file, &mut |key, digest, side| {
                    parts.add(key, digest, side).map(|()| true)
                })?;
                drop(file);
                parts.compare(is_last_wins, verdicts)?;
                continue;
            };
            let mut keys = Vec::from_iter(keys);
            keys.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            for (key, [own, mut other, changes]) in keys {
                let unless_lag =
                    |difference| if changes.count > 0 { Difference::Lag } else { difference };
                other.count = if is_last_wins { other.count.min(1) } else { other.count };
                let shared_count = own.count.min(other.count);
                if shared_count > 0 && own.digest != other.digest {
                    verdicts(&key, 0, Some((unless_lag(Difference::Changed), 1)))?;
                    continue;
                }
                let side = if own.count > other.count {
                    Difference::OnlyInTable
                } else {
                    Difference::OnlyInOther
                };
                let surplus = own.count.abs_diff(other.count);
                verdicts(&key, shared_count, (surplus > 0).then_some((unless_lag(side), surplus)))?;
            }
        }
        Ok(())
    }

    /// `None` if the keys do not fit in memory.
    fn load(&self, file: &File) -> Result<Option<HashMap<Vec<u8>, [Rows; 3]>>> {
        let room_bytes = self.context.memory_plan().query_size_bytes;
        let mut size_bytes = 0;
        let mut keys = HashMap::<Vec<u8>, [Rows; 3]>::new();
        let fits = self.read(file, &mut |key, digest, side| {
            let sides = keys.entry(key.to_vec()).or_insert_with(|| {
                size_bytes += key.len() + 2 * ENTRY_SIZE_BYTES;
                Default::default()
            });
            sides[side as usize] = Rows { count: sides[side as usize].count + 1, digest };
            Ok(size_bytes <= room_bytes || self.depth >= MAX_DEPTH)
        })?;
        Ok(fits.then_some(keys))
    }

    /// Says whether `take` has wanted all of the file.
    fn read(
        &self,
        mut file: &File,
        take: &mut impl FnMut(&[u8], u64, Side) -> Result<bool>,
    ) -> Result<bool> {
        file.rewind().map_err(|error| self.failed(error))?;
        let mut reader = BufReader::new(file);
        let mut key = Vec::new();
        loop {
            let mut head = [[0; 8]; 2];
            match reader.read_exact(head.as_flattened_mut()) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(true),
                read => read.map_err(|error| self.failed(error))?,
            }
            let [length_and_side, digest] = head.map(u64::from_le_bytes);
            key.resize((length_and_side >> 2) as usize, 0);
            reader.read_exact(&mut key).map_err(|error| self.failed(error))?;
            let side =
                [Side::Table, Side::Other, Side::Lag, Side::Lag][length_and_side as usize & 3];
            if !take(&key, digest, side)? {
                return Ok(false);
            }
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        let place = self.context.temp_dir().display();
        Error::of_io(error).context(place).followed_by("; name another directory with ⟨temp-dir⟩")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_do_not_fit_in_memory_are_split_again() {
        let context = Context::builder().memory_bytes(64 << 20).build().unwrap();
        let mut buckets = Buckets::new(&context, 0);
        // All of these go to one file, and take twice the room.
        let key_size_bytes = context.memory_plan().query_size_bytes / 100;
        let keys =
            (0u32..).map(|number| [&number.to_le_bytes()[..], &vec![0; key_size_bytes]].concat());
        let keys =
            keys.filter(|key| XxHash64::oneshot(0, key).is_multiple_of(BUCKET_COUNT)).take(200);
        for (index, key) in (0..).zip(keys) {
            buckets.add(&key, index, Side::Table).unwrap();
            buckets.add(&key, index.max(3), Side::Other).unwrap();
        }
        buckets.files[0].as_mut().unwrap().flush().unwrap();
        assert!(buckets.load(buckets.files[0].as_ref().unwrap().get_ref()).unwrap().is_none());
        let mut counts = [0; 2];
        let mut count = |_: &[u8], equal_count, difference: Option<_>| {
            counts[0] += equal_count;
            counts[1] += u64::from(difference == Some((Difference::Changed, 1)));
            Ok(())
        };
        buckets.compare(false, &mut count).unwrap();
        assert_eq!(counts, [197, 3]);
    }
}
