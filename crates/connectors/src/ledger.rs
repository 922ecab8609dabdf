//! Which files a job has read, as the position that commits with their rows.
//!
//! A finished file takes three hashes, 32 characters in all, so that the position of a job with
//! thousands of files still fits in every snapshot.

use std::collections::{HashMap, HashSet};
use std::hash::Hasher;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use alluvium_core::{Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::input::{Input, read_error};

const VERSION: u32 = 1;
const MARK_SIZE_BYTES: usize = 24;
const READ_SIZE_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    version: u32,
    /// The marks of the finished files, one after another.
    finished: String,
    open: Option<OpenPosition>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenPosition {
    /// For messages.
    name: String,
    mark: String,
    row_count: u64,
    skip_line_count: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Mark {
    /// Of the absolute path.
    path: u64,
    /// Of the size, times and inode. While it is the same, the content is not read again.
    stamp: u64,
    /// Of the file's own name and its bytes.
    content: u64,
}

#[derive(Debug)]
pub(crate) struct Ledger {
    position: Position,
    skip_line_count: u64,
    open: Option<(PathBuf, Mark)>,
}

impl Mark {
    fn encode(self) -> String {
        BASE64_STANDARD
            .encode([self.path, self.stamp, self.content].map(u64::to_le_bytes).as_flattened())
    }

    fn decode_all(text: &str) -> Result<Vec<Self>> {
        let bytes = BASE64_STANDARD.decode(text).map_err(not_ours)?;
        let mark = |bytes: &[u8; MARK_SIZE_BYTES]| {
            let [path, stamp, content] =
                std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
            Self { path, stamp, content }
        };
        Ok(bytes.as_chunks().0.iter().map(mark).collect())
    }

    /// Takes in a new stamp, if only that has changed.
    fn check(&mut self, path: &Path) -> Result<()> {
        let stamp = stamp_of(path)?;
        if std::mem::replace(&mut self.stamp, stamp) == stamp || content_of(path)? == self.content {
            return Ok(());
        }
        Err(Error::invalid_input(format!(
            "{} has changed since this job read it; restore it, or put new rows in a new file",
            path.display()
        )))
    }
}

fn not_ours(error: impl std::fmt::Display) -> Error {
    Error::invalid_argument(format!("the job's position is not that of a job over files: {error}"))
}

fn path_hash(path: &Path) -> Result<u64> {
    // Links stay, as one of them may point to another file each day.
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let directory =
        directory.canonicalize().map_err(|error| read_error(&path.to_string_lossy(), &error))?;
    Ok(XxHash64::oneshot(
        0,
        directory.join(path.file_name().unwrap_or_default()).as_os_str().as_bytes(),
    ))
}

fn stamp_of(path: &Path) -> Result<u64> {
    let file =
        std::fs::metadata(path).map_err(|error| read_error(&path.to_string_lossy(), &error))?;
    let facts = [
        file.size() as i64,
        file.ino() as i64,
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    ];
    Ok(XxHash64::oneshot(0, facts.map(i64::to_le_bytes).as_flattened()))
}

fn content_of(path: &Path) -> Result<u64> {
    let failed = |error| read_error(&path.to_string_lossy(), &error);
    let mut hasher =
        XxHash64::with_seed(XxHash64::oneshot(0, path.file_name().unwrap_or_default().as_bytes()));
    let (mut file, mut buffer) =
        (std::fs::File::open(path).map_err(failed)?, vec![0; READ_SIZE_BYTES]);
    loop {
        match file.read(&mut buffer).map_err(failed)? {
            0 => return Ok(hasher.finish()),
            count => hasher.write(&buffer[..count]),
        }
    }
}

impl Ledger {
    /// Goes on from `position`. Leaves in `inputs` what is still to read, with a file that is partly
    /// read first, and returns how many of its rows to pass over.
    pub(crate) fn resume(
        position: Option<&str>,
        inputs: &mut Vec<Input>,
        skip_line_count: u64,
    ) -> Result<(Self, u64)> {
        let position = position
            .map_or(Ok(Position { version: VERSION, ..Position::default() }), serde_json::from_str)
            .map_err(not_ours)?;
        if position.version != VERSION {
            return Err(Error::unsupported("the job's position was written by a newer Alluvium"));
        }
        let open_marks = Mark::decode_all(position.open.as_ref().map_or("", |open| &open.mark))?;
        let known: HashMap<_, _> = Mark::decode_all(&position.finished)?
            .into_iter()
            .chain(open_marks.clone())
            .map(|mark| (mark.path, mark))
            .collect();
        let path_hashes =
            inputs.iter().map(|input| path_hash(input.path()?)).collect::<Result<Vec<_>>>()?;
        let given: HashSet<_> = path_hashes.iter().copied().collect();
        let mut absent: HashMap<_, _> = known
            .values()
            .filter(|mark| !given.contains(&mark.path))
            .map(|mark| (mark.content, *mark))
            .collect();

        let (mut unread, mut partly_read, mut seen) = (Vec::new(), None, HashSet::new());
        for (input, hash) in std::mem::take(inputs)
            .into_iter()
            .zip(path_hashes)
            .filter(|(_, hash)| seen.insert(*hash))
        {
            let mark = match known.get(&hash) {
                Some(&mark) => mark.clone().check(input.path()?).map(|()| Some(mark))?,
                None if absent.is_empty() => None,
                None => absent.remove(&content_of(input.path()?)?).inspect(|_| {
                    tracing::warn!("{:?} counts as read: it has the name and content of a file that this job read elsewhere", input.name);
                }),
            };
            match mark {
                None => unread.push(input),
                Some(mark) if open_marks.contains(&mark) => partly_read = Some(input),
                Some(_) => {}
            }
        }
        let row_count = position
            .open
            .as_ref()
            .map_or(Ok(0), |open| open.check_resumable(partly_read.is_some(), skip_line_count))?;
        inputs.extend(partly_read.into_iter().chain(unread));
        Ok((Self { position, skip_line_count, open: None }, row_count))
    }

    pub(crate) fn position(&self) -> String {
        serde_json::json!(self.position).to_string()
    }

    pub(crate) fn start_file(&mut self, input: &Input) -> Result<()> {
        let path = input.path()?;
        let mut mark = Mark { path: path_hash(path)?, stamp: stamp_of(path)?, content: 0 };
        match &self.position.open {
            Some(open) => {
                mark.content =
                    Mark::decode_all(&open.mark)?.first().map_or(0, |earlier| earlier.content)
            }
            None => mark.content = content_of(path)?,
        }
        self.open = Some((path.to_owned(), mark));
        Ok(())
    }

    /// Counts rows of the open file, after making sure that they are of the content that it knows.
    pub(crate) fn add_rows(&mut self, row_count: usize) -> Result<()> {
        let Some((path, mark)) = &mut self.open else { return Ok(()) };
        mark.check(path)?;
        let (name, skip_line_count) = (path.to_string_lossy().into(), self.skip_line_count);
        let open = self.position.open.get_or_insert_with(|| OpenPosition {
            name,
            mark: mark.encode(),
            row_count: 0,
            skip_line_count,
        });
        open.row_count += row_count as u64;
        Ok(())
    }

    pub(crate) fn finish_file(&mut self) -> Result<()> {
        let Some((path, mut mark)) = self.open.take() else { return Ok(()) };
        mark.check(&path)?;
        self.position.finished += &mark.encode();
        self.position.open = None;
        Ok(())
    }
}

impl OpenPosition {
    fn check_resumable(&self, is_given: bool, skip_line_count: u64) -> Result<u64> {
        let need = match (is_given, skip_line_count == self.skip_line_count) {
            (true, true) => return Ok(self.row_count),
            (false, _) => "that file among its inputs".to_owned(),
            (true, false) => format!("--skip-lines {} again", self.skip_line_count),
        };
        Err(Error::invalid_argument(format!(
            "the job has committed {} rows of {}, and needs {need} to go on",
            self.row_count, self.name
        )))
    }
}
