//! Which files a job has read, as the position that commits with their rows.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use alluvium_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::file_mark::{FileMark, path_hash};
use crate::input::Input;
use crate::{InputOptions, position};

const VERSION: u32 = 1;
const INPUT: &str = "files";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    version: u32,
    /// The marks of the files that rows came from. One that is partly read is the last.
    files: String,
    open: Option<OpenPosition>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpenPosition {
    /// For messages.
    name: String,
    row_count: u64,
    skip_line_count: u64,
}

#[derive(Debug)]
pub(crate) struct Ledger {
    position: Position,
    marks: Vec<FileMark>,
    skip_line_count: u64,
    reading: Option<(PathBuf, FileMark)>,
}

fn changed(path: &Path, advice: &str) -> Error {
    Error::invalid_input(format!("{} has changed since this job read it; {advice}", path.display()))
}

impl Ledger {
    /// Goes on from the `stored` position. Leaves in `inputs` what is still to read, with a file
    /// that is partly read first, and returns how many of its rows to pass over.
    pub(crate) fn resume(
        stored: Option<&str>,
        inputs: &mut Vec<Input>,
        options: &InputOptions,
    ) -> Result<(Self, u64)> {
        let position = match stored {
            Some(text) => position::parse(text, VERSION, INPUT)?,
            None => Position { version: VERSION, ..Position::default() },
        };
        let marks =
            FileMark::decode_all(&position.files).ok_or_else(|| position::foreign(INPUT))?;
        let mut ledger =
            Self { position, marks, skip_line_count: options.skip_line_count, reading: None };
        let is_open_given = ledger.sift(inputs, options.resumes_repaired)?;
        ledger.position.files = FileMark::encode_all(&ledger.marks);
        let open = ledger.position.open.as_ref();
        let row_count = open
            .map_or(Ok(0), |open| open.check_resumable(is_open_given, options.skip_line_count))?;
        Ok((ledger, row_count))
    }

    pub(crate) fn position(&self) -> String {
        serde_json::json!(self.position).to_string()
    }

    pub(crate) fn start_file(&mut self, input: &Input) -> Result<()> {
        let path = input.path()?;
        let mark = match self.marks.last().filter(|_| self.position.open.is_some()) {
            Some(partly_read) => *partly_read,
            None => FileMark::of(path, None)?,
        };
        self.reading = Some((path.to_owned(), mark));
        Ok(())
    }

    /// Counts rows of the open file, after making sure that they are of the content that it knows.
    pub(crate) fn add_rows(&mut self, row_count: usize) -> Result<()> {
        self.check_unchanged()?;
        let Some((path, mark)) = &self.reading else { return Ok(()) };
        let open = self.position.open.get_or_insert_with(|| {
            self.marks.push(*mark);
            self.position.files = FileMark::encode_all(&self.marks);
            OpenPosition {
                name: path.to_string_lossy().into(),
                row_count: 0,
                skip_line_count: self.skip_line_count,
            }
        });
        open.row_count += row_count as u64;
        Ok(())
    }

    pub(crate) fn finish_file(&mut self) -> Result<()> {
        self.check_unchanged()?;
        (self.reading, self.position.open) = (None, None);
        Ok(())
    }

    fn check_unchanged(&mut self) -> Result<()> {
        let Some((path, mark)) = &mut self.reading else { return Ok(()) };
        let now = FileMark::of(path, Some(mark))?;
        match std::mem::replace(mark, now).content == now.content {
            true => Ok(()),
            false => Err(changed(path, "move a file into place only when it is complete")),
        }
    }

    /// Takes the finished files out of `inputs`, and says whether the partly read one is there.
    fn sift(&mut self, inputs: &mut Vec<Input>, resumes_repaired: bool) -> Result<bool> {
        let by_path: HashMap<_, _> =
            self.marks.iter().enumerate().map(|(at, mark)| (mark.path, at)).collect();
        let paths =
            inputs.iter().map(|input| path_hash(input.path()?)).collect::<Result<Vec<_>>>()?;
        let (mut unseen, mut absent) =
            (HashSet::<_>::from_iter(paths.iter().copied()), HashMap::<_, Vec<_>>::new());
        for (at, mark) in
            self.marks.iter().enumerate().filter(|(_, mark)| !unseen.contains(&mark.path))
        {
            absent.entry(mark.content).or_default().push(at);
        }
        let open_at = self.position.open.as_ref().map(|_| self.marks.len().saturating_sub(1));
        let mut is_open_given = false;
        for (input, hash) in
            std::mem::take(inputs).into_iter().zip(paths).filter(|(_, hash)| unseen.remove(hash))
        {
            let at = match by_path.get(&hash) {
                Some(&at) => self
                    .refresh(input.path()?, at, Some(at) == open_at, resumes_repaired)
                    .map(|()| Some(at))?,
                None if absent.is_empty() => None,
                None => self.follow_move(input.path()?, &mut absent)?,
            };
            if at.is_none() {
                inputs.push(input);
            } else if at == open_at {
                is_open_given = true;
                inputs.insert(0, input);
            }
        }
        Ok(is_open_given)
    }

    fn refresh(
        &mut self,
        path: &Path,
        at: usize,
        is_open: bool,
        resumes_repaired: bool,
    ) -> Result<()> {
        let now = FileMark::of(path, Some(&self.marks[at]))?;
        match self.position.open.as_ref().filter(|_| is_open) {
            _ if now.content == self.marks[at].content => self.marks[at].modified = now.modified,
            Some(_) if resumes_repaired => self.marks[at] = now,
            Some(open) => {
                let count = open.row_count;
                return Err(changed(
                    path,
                    &format!(
                        "if its first {count} rows, which are committed, are still the same, pass --resume-repaired"
                    ),
                ));
            }
            None => return Err(changed(path, "restore it, and put new rows in a new file")),
        }
        Ok(())
    }

    /// `absent` has, by their content, the files that were read and are not among the inputs.
    fn follow_move(
        &mut self,
        path: &Path,
        absent: &mut HashMap<u64, Vec<usize>>,
    ) -> Result<Option<usize>> {
        let now = FileMark::of(path, None)?;
        let Some(twins) = absent.get_mut(&now.content) else { return Ok(None) };
        if let Some(twin) = twins.iter().position(|&at| self.marks[at].modified == now.modified) {
            tracing::warn!(
                "{path:?} counts as read: it has the content and time of a file that this job read elsewhere"
            );
            self.marks[twins[twin]] = now;
            return Ok(Some(twins.swap_remove(twin)));
        }
        match twins.iter().any(|&at| self.marks[at].name == now.name) {
            false => Ok(None),
            true => Err(Error::invalid_input(format!(
                "{} has the name and content of a file that this job read elsewhere, but another time; \
                 leave it out if it is a copy, or rename it if its rows are new",
                path.display()
            ))),
        }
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

#[cfg(test)]
mod tests {
    use alluvium_core::ErrorKind;

    use super::*;

    /// One mark, of the bytes 0 to 31.
    const STORED: &str = r#"{"version":1,"files":"AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=","open":{"name":"a.csv","rowCount":7,"skipLineCount":2}}"#;

    fn failure(stored: &str) -> Error {
        Ledger::resume(Some(stored), &mut Vec::new(), &InputOptions::default()).unwrap_err()
    }

    #[test]
    fn the_first_version_is_read_and_written_as_it_was() {
        let position: Position = position::parse(STORED, VERSION, INPUT).unwrap();
        let marks = FileMark::decode_all(&position.files).unwrap();
        let FileMark { path, content, name, modified, .. } = marks[0];
        assert_eq!((path, content), (0x0706_0504_0302_0100, 0x1716_1514_1312_1110));
        assert_eq!((name, modified), (0x1f1e_1d1c, 0x1b1a_1918));
        assert_eq!(FileMark::encode_all(&marks), position.files);
        assert_eq!(
            Ledger { position, marks, skip_line_count: 2, reading: None }.position(),
            STORED
        );
    }

    #[test]
    fn a_newer_version_is_refused_whatever_its_shape() {
        assert_eq!(failure(r#"{"version":2,"files":[]}"#).kind(), ErrorKind::Unsupported);
    }

    #[test]
    fn a_mark_that_is_cut_short_is_not_forgotten() {
        let error = failure(r#"{"version":1,"files":"AAEC","open":null}"#);
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    }
}
