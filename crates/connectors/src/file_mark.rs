//! What a job remembers of a file: a few hashes, so that thousands fit in every snapshot.

use std::hash::Hasher;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use alluvium_core::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use twox_hash::XxHash64;

use crate::input::read_error;

const MARK_SIZE_BYTES: usize = 32;
const READ_SIZE_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FileMark {
    /// Of the absolute path.
    pub path: u64,
    /// Of the size, times and inode. While it is the same, the content is not read again.
    stamp: u64,
    pub content: u64,
    /// Of the file's own name.
    pub name: u32,
    /// Of the time of its last change, which a move keeps.
    pub modified: u32,
}

impl FileMark {
    /// Reads the file, unless `earlier` shows that it is untouched.
    pub(crate) fn of(path: &Path, earlier: Option<&Self>) -> Result<Self> {
        let file = std::fs::metadata(path).map_err(|error| failure(path, &error))?;
        let hash = |facts: &[i64]| {
            XxHash64::oneshot(
                0,
                Vec::from_iter(facts.iter().map(|fact| fact.to_le_bytes())).as_flattened(),
            )
        };
        let stamp = hash(&[
            file.size() as i64,
            file.ino() as i64,
            file.mtime(),
            file.mtime_nsec(),
            file.ctime(),
            file.ctime_nsec(),
        ]);
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp == stamp) {
            return Ok(*earlier);
        }
        Ok(Self {
            path: path_hash(path)?,
            stamp,
            content: content_hash(path).map_err(|error| failure(path, &error))?,
            name: XxHash64::oneshot(0, path.file_name().unwrap_or_default().as_bytes()) as u32,
            modified: hash(&[file.mtime(), file.mtime_nsec()]) as u32,
        })
    }

    pub(crate) fn encode_all(marks: &[Self]) -> String {
        let words = marks.iter().flat_map(|mark| {
            [
                mark.path,
                mark.stamp,
                mark.content,
                u64::from(mark.name) << 32 | u64::from(mark.modified),
            ]
        });
        BASE64_STANDARD.encode(Vec::from_iter(words.flat_map(u64::to_le_bytes)))
    }

    pub(crate) fn decode_all(text: &str) -> Option<Vec<Self>> {
        let mark = |bytes: &[u8; MARK_SIZE_BYTES]| {
            let [path, stamp, content, rest] =
                std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
            Self { path, stamp, content, name: (rest >> 32) as u32, modified: rest as u32 }
        };
        let bytes = BASE64_STANDARD.decode(text).ok()?;
        let (marks, rest) = bytes.as_chunks();
        rest.is_empty().then(|| marks.iter().map(mark).collect())
    }
}

fn failure(path: &Path, error: &std::io::Error) -> alluvium_core::Error {
    read_error(&path.to_string_lossy(), error)
}

pub(crate) fn path_hash(path: &Path) -> Result<u64> {
    // A link to a file stays, as it may point to another each day.
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let directory = directory.canonicalize().map_err(|error| failure(path, &error))?;
    Ok(XxHash64::oneshot(
        0,
        directory.join(path.file_name().unwrap_or_default()).as_os_str().as_bytes(),
    ))
}

fn content_hash(path: &Path) -> std::io::Result<u64> {
    let (mut file, mut buffer, mut hasher) =
        (std::fs::File::open(path)?, vec![0; READ_SIZE_BYTES], XxHash64::with_seed(0));
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finish()),
            count => hasher.write(&buffer[..count]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With other hashes, a job that is resumed would not know its files.
    #[test]
    fn names_and_contents_keep_their_stored_hashes() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("a");
        std::fs::write(&path, "a").unwrap();
        let mark = FileMark::of(&path, None).unwrap();
        assert_eq!((mark.content, mark.name), (0xd24e_c4f1_a98c_6e5b, 0xa98c_6e5b));
    }
}
