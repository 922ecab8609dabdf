//! Which files a job has read, as the position that commits with their rows.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use alluvium_core::{Error, Result};
use alluvium_io::Versioned;
use alluvium_text::InputOptions;
use serde::{Deserialize, Serialize};

use super::file_log::{FileLog, LogDirectory};
use super::file_mark::{FileMark, path_hash};
use super::moved_files::AbsentFiles;
use super::position;
use crate::files::input::Input;

const VERSION: u32 = 2;
const INPUT: &str = "files";
const REPAIR_IN_PLACE: &str = "some tables have its changes already, and know their place by the count of \
    messages; restore it, mend each bad message where it is or write null in its place, and pass \
    ⟨resume-repaired⟩";

/// The marks are those of the files that rows came from. One that is partly read is the last.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    version: u32,
    #[serde(default)]
    segments: Vec<String>,
    /// The marks that are newer than the segments; in version 1, all.
    files: String,
    open: Option<OpenPosition>,
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    upcoming: VecDeque<Upcoming>,
}

impl Versioned for Position {
    const VERSION: u32 = VERSION;
    const OLDEST_VERSION: u32 = 1;
}

/// A file that a job of several tables has to read again, and at its turn: tables that are ahead of the
/// others know their place by the count of messages.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Upcoming {
    path: u64,
    content: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenPosition {
    /// The file's name, for messages.
    name: String,
    row_count: u64,
    skip_line_count: u64,
    #[serde(default)]
    lacks_header: bool,
    #[serde(default)]
    skip_after_header_count: usize,
    /// They are counted whether or not they are written, so that no flag moves the position.
    #[serde(default)]
    counts_blank_rows: bool,
}

#[derive(Debug)]
pub(crate) struct IngestedFiles {
    log: FileLog,
    open: Option<OpenPosition>,
    upcoming: VecDeque<Upcoming>,
    /// Whether some table has committed more of the open file than all have.
    has_table_ahead: bool,
    options: InputOptions,
    /// By the hash of their paths, the marks of new files that have been looked at.
    unread: HashMap<u64, FileMark>,
    reading: Option<(PathBuf, FileMark)>,
}

fn changed(path: &Path, advice: &str) -> Error {
    Error::invalid_input(format!("{} has changed since this job read it; {advice}", path.display()))
}

impl IngestedFiles {
    /// Goes on from the `stored` position, whose segments are in `directory`. Leaves in `inputs` what
    /// is still to read, with a file that is partly read first, and returns how many of its rows to
    /// pass over.
    pub(crate) fn resume(
        directory: LogDirectory,
        stored: Option<&str>,
        furthest: Option<&str>,
        inputs: &mut Vec<Input>,
        options: &InputOptions,
    ) -> Result<(Self, u64)> {
        let mut ingested = Self::load(directory.clone(), stored, options)?;
        if furthest.is_some() {
            ingested.look_ahead(Self::load(directory, furthest, options)?);
        }
        let is_open_given = ingested.sift(inputs)?;
        ingested.put_upcoming_first(&mut inputs[usize::from(is_open_given)..])?;
        let row_count = match &ingested.open {
            Some(open) => open.check_resumable(is_open_given, options)?,
            None => 0,
        };
        ingested.log.spill()?;
        Ok((ingested, row_count))
    }

    fn load(directory: LogDirectory, stored: Option<&str>, options: &InputOptions) -> Result<Self> {
        let mut log = FileLog::new(directory);
        let mut open = None;
        let mut upcoming = VecDeque::new();
        if let Some(text) = stored {
            let position: Position = position::parse(text, INPUT)?;
            for name in &position.segments {
                log.load_segment(name)?;
            }
            let loaded = match position.version {
                1 => log.load_version_1(&position.files),
                _ => log.load_inline(&position.files),
            };
            loaded.ok_or_else(|| position::foreign(INPUT))?;
            open = position.open;
            upcoming = position.upcoming;
        }
        Ok(Self {
            log,
            open,
            upcoming,
            has_table_ahead: false,
            options: options.clone(),
            unread: HashMap::new(),
            reading: None,
        })
    }

    fn look_ahead(&mut self, furthest: Self) {
        let later = furthest.log.marks().iter().skip(self.log.marks().len());
        self.upcoming =
            later.map(|mark| Upcoming { path: mark.path, content: mark.content }).collect();
        self.has_table_ahead = true;
        self.upcoming.extend(furthest.upcoming);
    }

    fn put_upcoming_first(&self, inputs: &mut [Input]) -> Result<()> {
        if self.upcoming.is_empty() {
            return Ok(());
        }
        let turns = HashMap::<_, _>::from_iter(self.upcoming.iter().map(|file| file.path).zip(0..));
        let turn_of = |input: &Input| turns.get(&path_hash(input.path().ok()?).ok()?).copied();
        inputs.sort_by_cached_key(|input| turn_of(input).unwrap_or(usize::MAX));
        for (turn, file) in self.upcoming.iter().enumerate() {
            let Some(input) = inputs.get(turn).filter(|input| turn_of(input) == Some(turn)) else {
                return Err(Error::invalid_argument(
                    "the job has to read a file again for some of its tables, and that file is missing \
                     now; put the files that it has read back where they were",
                ));
            };
            let is_repaired = self.options.resumes_repaired && turn + 1 == self.upcoming.len();
            if FileMark::of(input.path()?, None)?.content != file.content && !is_repaired {
                return Err(changed(input.path()?, REPAIR_IN_PLACE));
            }
        }
        Ok(())
    }

    pub(crate) fn position(&self) -> String {
        let position = Position {
            version: VERSION,
            segments: self.log.segment_names(),
            files: self.log.inline_text(),
            open: self.open.clone(),
            upcoming: self.upcoming.clone(),
        };
        serde_json::json!(position).to_string()
    }

    pub(crate) fn counts_blank_rows(&self) -> bool {
        self.open.as_ref().is_none_or(|open| open.counts_blank_rows)
    }

    pub(crate) fn start_file(&mut self, input: &Input) -> Result<()> {
        let path = input.path()?;
        let mark = match self.log.marks().last().filter(|_| self.open.is_some()) {
            Some(partly_read) => *partly_read,
            None => FileMark::of(path, self.unread.remove(&path_hash(path)?).as_ref())?,
        };
        self.reading = Some((path.to_owned(), mark));
        Ok(())
    }

    /// Counts rows of the open file, after making sure that they are of the content that it knows.
    pub(crate) fn add_rows(&mut self, row_count: usize) -> Result<()> {
        self.check_unchanged()?;
        let Some((path, mark)) = &self.reading else { return Ok(()) };
        let open = self.open.get_or_insert_with(|| {
            self.log.push(*mark);
            self.upcoming.pop_front();
            OpenPosition {
                name: path.to_string_lossy().into(),
                row_count: 0,
                skip_line_count: self.options.skip_line_count,
                lacks_header: self.options.lacks_header(),
                skip_after_header_count: self.options.skip_after_header_count.unwrap_or(0),
                counts_blank_rows: true,
            }
        });
        open.row_count += row_count as u64;
        open.counts_blank_rows = true;
        self.log.spill()
    }

    pub(crate) fn finish_file(&mut self) -> Result<()> {
        self.check_unchanged()?;
        self.reading = None;
        self.open = None;
        Ok(())
    }

    fn check_unchanged(&mut self) -> Result<()> {
        let Some((path, mark)) = &mut self.reading else { return Ok(()) };
        let now = FileMark::of(path, Some(mark))?;
        if std::mem::replace(mark, now).content != now.content {
            return Err(changed(path, "move a file into place only when it is complete"));
        }
        Ok(())
    }

    /// Takes the finished files out of `inputs`, and says whether the partly read one is there.
    fn sift(&mut self, inputs: &mut Vec<Input>) -> Result<bool> {
        let paths =
            inputs.iter().map(|input| path_hash(input.path()?)).collect::<Result<Vec<_>>>()?;
        let mut unseen = HashSet::<_>::from_iter(paths.iter().copied());
        let mut by_path = HashMap::new();
        let mut absent = AbsentFiles::default();
        for (number, mark) in self.log.marks().iter().enumerate() {
            if unseen.contains(&mark.path) {
                by_path.insert(mark.path, number);
            } else {
                absent.add(number, *mark);
            }
        }
        let open_number = self.open.as_ref().map(|_| self.log.marks().len().saturating_sub(1));
        let mut is_open_given = false;
        for (input, hash) in
            std::mem::take(inputs).into_iter().zip(paths).filter(|(_, hash)| unseen.remove(hash))
        {
            let number = match by_path.get(&hash) {
                Some(&number) => {
                    self.refresh(input.path()?, number, Some(number) == open_number)?;
                    Some(number)
                }
                None if absent.is_empty() => None,
                None => self.follow_move(input.path()?, &mut absent)?,
            };
            if number.is_none() {
                inputs.push(input);
            } else if number == open_number {
                is_open_given = true;
                inputs.insert(0, input);
            }
        }
        Ok(is_open_given)
    }

    fn refresh(&mut self, path: &Path, number: usize, is_open: bool) -> Result<()> {
        let old = self.log.marks()[number];
        let now = FileMark::of(path, Some(&old))?;
        let is_open = is_open && self.upcoming.is_empty();
        if now.content != old.content && !(is_open && self.options.resumes_repaired) {
            let Some(OpenPosition { row_count, .. }) = self.open.as_ref().filter(|_| is_open)
            else {
                return Err(changed(path, "restore it, and put new rows in a new file"));
            };
            if self.has_table_ahead {
                return Err(changed(path, REPAIR_IN_PLACE));
            }
            let advice = format!(
                "if its first {row_count} rows, which are committed, are still the same, pass ⟨resume-repaired⟩"
            );
            return Err(changed(path, &advice));
        }
        // A new stamp or inode alone, as after each mount of some file systems, is not worth a commit.
        if (now.content, now.modified, now.size_bytes)
            != (old.content, old.modified, old.size_bytes)
        {
            self.log.replace(number, now);
        }
        Ok(())
    }

    fn follow_move(&mut self, path: &Path, absent: &mut AbsentFiles) -> Result<Option<usize>> {
        let now = FileMark::of(path, None)?;
        let number = absent.find(path, &now, self.options.assumes_new)?;
        match number {
            Some(number) => self.log.replace(number, now),
            None => _ = self.unread.insert(now.path, now),
        }
        Ok(number)
    }
}

impl OpenPosition {
    fn check_resumable(&self, is_given: bool, options: &InputOptions) -> Result<u64> {
        let need = if !is_given {
            "that file among its inputs".to_owned()
        } else if options.skip_line_count != self.skip_line_count {
            format!("⟨skip-lines: {}⟩ again", self.skip_line_count)
        } else if options.lacks_header() != self.lacks_header {
            let setting = "⟨header: false⟩";
            if self.lacks_header {
                format!("{setting} again")
            } else {
                format!("to be run without {setting}")
            }
        } else if options.skip_after_header_count.unwrap_or(0) != self.skip_after_header_count {
            format!("⟨skip-after-header: {}⟩ again", self.skip_after_header_count)
        } else {
            return Ok(self.row_count);
        };
        Err(Error::invalid_argument(format!(
            "the job has committed {} rows of {}, and needs {need} to go on",
            self.row_count, self.name
        )))
    }
}

#[cfg(test)]
mod tests {
    use alluvium_core::ErrorKind;
    use alluvium_io::Context;

    use super::*;

    /// One mark, of the bytes 0 to 31.
    const VERSION_1: &str = r#"{"version":1,"files":"AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=","open":{"name":"a.csv","rowCount":7,"skipLineCount":2}}"#;
    const VERSION_2: &str = r#"{"version":2,"segments":[],"files":"AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8AAAAAAAAAAAAAAAAAAAAA","open":{"name":"a.csv","rowCount":7,"skipLineCount":2,"lacksHeader":false,"skipAfterHeaderCount":0,"countsBlankRows":false}}"#;

    fn load(directory: &tempfile::TempDir, stored: Option<&str>) -> Result<IngestedFiles> {
        let context = Context::builder().build()?;
        let storage = alluvium_io::Storage::open(
            &context,
            directory.path().to_str().unwrap(),
            &Default::default(),
        )?;
        IngestedFiles::load(LogDirectory::Known(storage), stored, &InputOptions::default())
    }

    fn failure(stored: &str) -> ErrorKind {
        load(&tempfile::tempdir().unwrap(), Some(stored)).unwrap_err().kind()
    }

    #[test]
    fn each_version_is_read_as_it_was_written() {
        for stored in [VERSION_1, VERSION_2] {
            let ingested = load(&tempfile::tempdir().unwrap(), Some(stored)).unwrap();
            let FileMark { path, content, name, modified, .. } = ingested.log.marks()[0];
            assert_eq!((path, content), (0x0706_0504_0302_0100, 0x1716_1514_1312_1110));
            assert_eq!((name, modified), (0x1f1e_1d1c, 0x1b1a_1918));
            assert_eq!(ingested.position(), VERSION_2);
        }
    }

    #[test]
    fn a_position_stays_small_and_every_earlier_one_stays_good() {
        let directory = tempfile::tempdir().unwrap();
        let mut ingested = load(&directory, None).unwrap();
        let mark = |path| FileMark {
            path,
            stamp: 1,
            content: 2,
            name: 3,
            modified: 4,
            size_bytes: 5,
            inode: 6,
        };
        let mut earlier = Vec::new();
        for step in 0..3_000 {
            ingested.log.push(mark(step));
            // Files move one at a time, and now and then all at once.
            let moved = if step % 1_000 == 700 { 0..step } else { step / 2..step / 2 + step % 2 };
            for number in moved {
                ingested.log.replace(number as usize, mark(step << 32 | number));
            }
            ingested.log.spill().unwrap();
            assert!(ingested.position().len() < 2_600, "{step}");
            if step % 211 == 0 {
                earlier.push((ingested.position(), ingested.log.marks().to_vec()));
            }
        }
        for (position, marks) in earlier {
            assert_eq!(load(&directory, Some(&position)).unwrap().log.marks(), marks);
        }
    }

    #[test]
    fn a_newer_version_is_refused_whatever_its_shape() {
        assert_eq!(failure(r#"{"version":3,"files":[]}"#), ErrorKind::Unsupported);
    }

    #[test]
    fn marks_that_are_cut_short_or_lost_are_not_forgotten() {
        assert_eq!(
            failure(r#"{"version":1,"files":"AAEC","open":null}"#),
            ErrorKind::InvalidArgument
        );
        assert_eq!(
            failure(r#"{"version":2,"segments":["ab"],"files":"","open":null}"#),
            ErrorKind::Corrupt
        );
    }
}
