use std::sync::Arc;

use alluvium::{ColumnGuard, Context, MissingColumns, MissingColumnsAdvice, OverwriteScope, Table};
use alluvium_core::cast::{ROW_KIND, match_names};
use alluvium_core::{Error, Field, Result};
use alluvium_runtime::{Source, SourceBatch, SourceEvent};
use alluvium_text::Format;
use alluvium_write::RowScreen;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::directory::unfinished_part;
use super::input_queue::InputQueue;
use super::open_input::{InputEvent, InputRows, OpenInput, Pass};
use super::row_kinds::{take_kinds, with_kind_field};
use crate::dead_letters::DeadLetters;
use crate::resume::file_log::{LogDirectory, TABLE_LOG_DIRECTORY};
use crate::resume::position::check_format;
use crate::{InputProgress, Inputs};

const ADVICE: MissingColumnsAdvice = MissingColumnsAdvice {
    keep: "⟨missing-columns: keep⟩",
    null: "⟨missing-columns: null⟩",
};

/// Reads inputs one after another, for one table.
pub struct FileSource {
    target: Target,
    /// Without its list, which the queue has.
    settings: Inputs,
    /// `None` for a query.
    guard: Option<ColumnGuard>,
    dead_letters: Option<(DeadLetters, RowScreen)>,
    queue: InputQueue,
    open: Option<OpenInput>,
    /// Rows at the start of the open input that the job has committed already.
    skip_row_count: u64,
    /// The rows are to replace a table's, so an input that is empty by accident would lose those.
    refuses_empty_input: bool,
    has_content: bool,
    has_rows: bool,
    /// The columns of the last input that was checked for missing ones.
    warned_columns: Option<SchemaRef>,
}

/// What the rows are read for.
pub(crate) struct Target {
    pub table: Arc<str>,
    pub schema_id: i64,
    pub fields: Vec<Field>,
    /// The same fields, and any other that an input may have.
    pub input_fields: Vec<Field>,
    pub context: Context,
}

impl FileSource {
    /// Opens the file of dead letters, if there is one, and no input yet.
    pub fn new(table: &Table, inputs: Inputs) -> Result<Self> {
        Self::replacing(table, inputs, None)
    }

    /// Makes a source for rows that may replace those of a scope.
    pub(crate) fn replacing(
        table: &Table,
        inputs: Inputs,
        overwrite: Option<&OverwriteScope>,
    ) -> Result<Self> {
        let target = Target {
            table: table.name().into(),
            schema_id: table.schema().id,
            fields: table.schema().fields.clone(),
            input_fields: with_kind_field(&table.schema().fields),
            context: table.context().clone(),
        };
        let guard = ColumnGuard::new(table, inputs.options.missing_columns, overwrite, ADVICE)?;
        let log = LogDirectory::Known(table.subdirectory(TABLE_LOG_DIRECTORY));
        let mut source = Self::of_target(target, inputs, Some(log));
        source.guard = Some(guard);
        source.refuses_empty_input = overwrite == Some(&OverwriteScope::ByOption);
        if let Some(path) = &source.settings.options.dead_letter {
            let letters = DeadLetters::open(path, &source.settings.options, source.progress())?;
            source.dead_letters = Some((letters, table.row_screen()?));
        }
        Ok(source)
    }

    pub(crate) fn of_target(target: Target, mut inputs: Inputs, log: Option<LogDirectory>) -> Self {
        let progress = InputProgress::new(inputs.size_bytes());
        Self {
            target,
            queue: InputQueue::new(std::mem::take(&mut inputs.list), progress, log),
            settings: inputs,
            guard: None,
            dead_letters: None,
            open: None,
            skip_row_count: 0,
            refuses_empty_input: false,
            has_content: false,
            has_rows: false,
            warned_columns: None,
        }
    }

    pub(crate) fn progress(&self) -> InputProgress {
        self.queue.progress.clone()
    }

    fn skip_rows(&mut self, open: &mut OpenInput) -> Result<SourceEvent> {
        let pass = Pass::Skip { counts_blank_rows: self.queue.counts_blank_rows() };
        match open.next_event(
            self.skip_row_count as usize,
            pass,
            &self.target,
            &self.queue.progress,
        )? {
            InputEvent::Rows(read) => self.skip_row_count -= read.rows.num_rows() as u64,
            InputEvent::Idle => {}
            InputEvent::End => {
                return Err(Error::invalid_argument(
                    "the job has committed more rows of its first input than that has now; read it with the same flags",
                ));
            }
        }
        Ok(SourceEvent::Idle)
    }

    fn read_rows(&mut self, open: &mut OpenInput, max_row_count: usize) -> Result<SourceEvent> {
        let pass = Pass::Write(self.dead_letters.as_mut().map(|(letters, _)| letters));
        let event =
            match open.next_event(max_row_count, pass, &self.target, &self.queue.progress)? {
                InputEvent::Rows(read) => {
                    self.queue.add_records(read.rows.num_rows() + open.take_dropped_count())?;
                    SourceEvent::Rows(self.batch(read, open)?)
                }
                InputEvent::Idle => SourceEvent::Idle,
                InputEvent::End => {
                    self.queue.finish_input()?;
                    SourceEvent::EndOfFile
                }
            };
        if let Some((letters, _)) = &mut self.dead_letters {
            letters.sync()?;
        }
        Ok(event)
    }

    fn batch(&mut self, mut read: InputRows, open: &mut OpenInput) -> Result<SourceBatch> {
        let mut rows = open.complete(&mut read, &self.target.input_fields)?;
        let kind_position = rows.schema_ref().index_of(ROW_KIND).unwrap_or(0);
        let kinds =
            take_kinds(&mut rows, &self.target.fields).map_err(|own| read.origin.locate(own))?;
        if let Some(absent) = read.absent.as_mut().filter(|_| kinds.is_some()) {
            for (_, column) in absent {
                *column -= usize::from(*column > kind_position);
            }
        }
        let unchanged = match &mut self.guard {
            Some(guard) => guard.check(&rows, kinds.as_deref(), read.absent.as_deref()),
            None => Ok(None),
        };
        let unchanged = unchanged.map_err(|error| error.context(&open.name))?;
        if open.format != Format::JsonLines {
            self.warn_of_missing_columns(&rows, &open.name)?;
        }
        let Target { table, schema_id, .. } = &self.target;
        let mut batch = SourceBatch {
            table: table.clone(),
            schema_id: *schema_id,
            rows,
            kinds,
            unchanged,
            origin: read.origin,
            source_time_millis: None,
        };
        if let Some((letters, screen)) = &mut self.dead_letters {
            letters.sift(screen, &mut batch, &read.rows)?;
        }
        self.has_rows |= batch.rows.num_rows() > 0;
        Ok(batch)
    }

    /// Nothing stored is erased here, but the nulls may still surprise.
    fn warn_of_missing_columns(&mut self, rows: &RecordBatch, input: &str) -> Result<()> {
        if self.settings.options.missing_columns != MissingColumns::Refuse
            || self.guard.as_ref().is_some_and(ColumnGuard::is_merged_by_column)
            || self.warned_columns.replace(rows.schema()) == Some(rows.schema())
        {
            return Ok(());
        }
        let fields = &self.target.fields;
        let sources =
            match_names(rows.schema_ref().fields().iter().map(|own| own.name().as_str()), fields)?;
        let missing = fields.iter().zip(sources).filter(|(_, source)| source.is_none());
        let missing = Vec::from_iter(missing.map(|(field, _)| &field.name));
        if !missing.is_empty() {
            tracing::warn!(
                "{input}: the columns {missing:?} are missing, and will be null or have their defaults"
            );
        }
        Ok(())
    }

    fn check_directories(&mut self) -> Result<()> {
        if let Some(directory) = self.settings.empty_directories.first() {
            return Err(empty_overwrite(&directory.to_string_lossy()));
        }
        // Taking them searches each only once.
        for directory in std::mem::take(&mut self.settings.unmarked_directories) {
            if let Some(part) = unfinished_part(&directory)? {
                return Err(Error::invalid_input(format!(
                    "{} is unfinished or empty, as after a failed export, so ⟨overwrite⟩ is refused; \
                     export again, or delete it if the other files are all there is",
                    part.display()
                )));
            }
        }
        Ok(())
    }

    /// Spark leaves an empty part for a task without rows, but marks the export as finished.
    fn check_file_has_content(&mut self, open: &OpenInput) -> Result<()> {
        self.has_content |= open.has_content;
        let may_be_empty =
            open.is_of_finished_export && (self.has_content || self.queue.has_more());
        if self.refuses_empty_input && !open.has_content && !may_be_empty {
            return Err(empty_overwrite(&open.name));
        }
        Ok(())
    }

    fn end(&self) -> Result<SourceEvent> {
        if self.refuses_empty_input && !self.has_rows && self.queue.progress.dead_letter_count() > 0
        {
            return Err(Error::invalid_input(
                "every record is bad, so ⟨overwrite⟩ would leave no rows; mend the input",
            ));
        }
        Ok(SourceEvent::End)
    }
}

fn empty_overwrite(input: &str) -> Error {
    Error::invalid_input(format!(
        "{input} is empty, as after a failed export, so ⟨overwrite⟩ is refused; to leave no rows on \
         purpose, give a CSV header alone or the JSON [], or name what to empty with ⟨partition⟩"
    ))
}

impl Source for FileSource {
    fn next_event(&mut self, max_row_count: usize) -> Result<SourceEvent> {
        if self.refuses_empty_input {
            self.check_directories()?;
        }
        let mut open = match self.open.take() {
            Some(open) => open,
            None => match self.queue.start_next()? {
                Some(input) => {
                    OpenInput::new(input, &self.settings, &self.target, &self.queue.progress)?
                }
                None => return self.end(),
            },
        };
        let event = if self.skip_row_count > 0 {
            self.skip_rows(&mut open)?
        } else {
            self.read_rows(&mut open, max_row_count)?
        };
        if !matches!(event, SourceEvent::EndOfFile) {
            self.open = Some(open);
            return Ok(event);
        }
        self.check_file_has_content(&open)?;
        if self.queue.has_more() { Ok(event) } else { self.end() }
    }

    fn position(&self) -> Option<String> {
        self.queue.position()
    }

    fn resume(&mut self, position: Option<&str>, _furthest: Option<&str>) -> Result<()> {
        if let Some(position) = position {
            check_format(position, None)?;
            // An overwrite has one commit, and the job has made it.
            self.refuses_empty_input = false;
        }
        self.skip_row_count = self.queue.resume(position, None, &self.settings.options)?;
        Ok(())
    }

    fn stop_reading(&mut self) -> bool {
        self.queue.stop() && self.open.is_some()
    }
}

impl std::fmt::Debug for FileSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FileSource").field("table", &self.target.table).finish_non_exhaustive()
    }
}
