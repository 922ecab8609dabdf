use std::sync::Arc;

use alluvium::{Context, Table};
use alluvium_core::cast::{find_field, match_names};
use alluvium_core::{Error, Field, Result};
use alluvium_runtime::{RowOrigin, Source, SourceBatch, SourceEvent};
use alluvium_write::RowScreen;
use arrow::array::RecordBatch;

use crate::dead_letters::DeadLetters;
use crate::input::Input;
use crate::input_queue::InputQueue;
use crate::parquet_input::{ParquetInput, open_parquet};
use crate::position::check_format;
use crate::spellings::{Conventions, Spellings};
use crate::text::{JsonValues, TextEvent, TextReader};
use crate::{Format, InputOptions, InputProgress, Inputs, printable};

/// Reads inputs one after another, for one table.
pub struct FileSource {
    target: Target,
    options: InputOptions,
    conventions: Conventions,
    dead_letters: Option<DeadLetters>,
    /// Only with dead letters.
    screen: Option<RowScreen>,
    queue: InputQueue,
    open: Option<(Arc<str>, OpenInput)>,
    /// Rows at the start of the open input that the job has committed already.
    skip_row_count: u64,
}

/// What the rows are read for.
pub(crate) struct Target {
    pub table: Arc<str>,
    pub schema_id: i64,
    pub fields: Vec<Field>,
    pub context: Context,
}

enum OpenInput {
    Parquet(Box<ParquetInput>),
    Text(Box<TextReader>, Box<Spellings>),
}

impl FileSource {
    /// Opens the file of dead letters, if there is one, and no input yet.
    pub fn new(table: &Table, inputs: Inputs) -> Result<Self> {
        let (schema, context) = (table.schema(), table.store().context().clone());
        let target = Target {
            table: table.name().into(),
            schema_id: schema.id,
            fields: schema.fields.clone(),
            context,
        };
        let mut source = Self::of_target(target, inputs);
        if let Some(path) = &source.options.dead_letter {
            source.dead_letters = Some(DeadLetters::open(path, source.progress())?);
            source.screen = Some(RowScreen::new(table.store())?);
        }
        Ok(source)
    }

    pub(crate) fn of_target(target: Target, inputs: Inputs) -> Self {
        let total_bytes = inputs.size_bytes();
        Self {
            target,
            options: inputs.options,
            conventions: inputs.conventions,
            dead_letters: None,
            screen: None,
            queue: InputQueue::new(inputs.list, InputProgress::new(total_bytes)),
            open: None,
            skip_row_count: 0,
        }
    }

    pub(crate) fn progress(&self) -> InputProgress {
        self.queue.progress.clone()
    }

    fn batch_size_bytes(&self) -> usize {
        self.target.context.memory_plan().input_batch_size_bytes
    }

    fn open(&self, input: Input) -> Result<OpenInput> {
        if input.format == Format::Parquet {
            let file = open_parquet(&input)?;
            self.check_header(
                file.schema().fields().iter().map(|field| field.name().as_str()),
                &input.name,
                "",
            )?;
            return Ok(OpenInput::Parquet(
                ParquetInput::new(&input, file, &self.target.context)?.into(),
            ));
        }
        let (name, format, fields) = (input.name.clone(), input.format, &self.target.fields);
        let bytes = self.queue.progress.counting(input.into_bytes()?);
        let reader = TextReader::new(&name, format, bytes, &self.options, JsonValues::Text)?;
        let spellings = Spellings::new(&self.options, format, fields, &self.conventions);
        Ok(OpenInput::Text(reader.for_fields(fields).into(), spellings.into()))
    }

    fn rows(&self, rows: RecordBatch, origin: RowOrigin) -> SourceEvent {
        let (table, schema_id) = (self.target.table.clone(), self.target.schema_id);
        SourceEvent::Rows(SourceBatch { table, schema_id, rows, kinds: None, gaps: None, origin })
    }

    /// Refuses unknown columns, with `advice` if none is known. A missing one gets a warning,
    /// because its nulls replace the values of updated rows.
    fn check_header<'a>(
        &self,
        names: impl Iterator<Item = &'a str> + Clone,
        place: &str,
        advice: &str,
    ) -> Result<()> {
        let fields = &self.target.fields;
        let advice =
            if names.clone().any(|name| find_field(name, fields).is_ok()) { "" } else { advice };
        let sources = match_names(names, fields)
            .map_err(|error| Error::invalid_input(format!("{place}: {error}{advice}")))?;
        let missing = fields.iter().zip(sources).filter(|(_, source)| source.is_none());
        let missing: Vec<_> = missing.map(|(field, _)| &field.name).collect();
        if !missing.is_empty() {
            tracing::warn!(
                "{}: the columns {missing:?} are missing, and will be null",
                printable(place)
            );
        }
        Ok(())
    }

    /// Enters an event in the ledger, or swallows rows that are in it already.
    fn account_for(&mut self, event: SourceEvent) -> Result<SourceEvent> {
        match &event {
            SourceEvent::Rows(batch) if self.skip_row_count > 0 => {
                self.skip_row_count -= batch.rows.num_rows() as u64;
                return Ok(SourceEvent::Idle);
            }
            SourceEvent::EndOfFile if self.skip_row_count > 0 => {
                return Err(Error::invalid_argument(
                    "the job has committed more rows of its first input than that has now; read it with the same flags",
                ));
            }
            SourceEvent::Rows(batch) => self.queue.add_records(batch.rows.num_rows())?,
            SourceEvent::EndOfFile => self.queue.finish_input()?,
            _ => {}
        }
        Ok(event)
    }

    fn next_text_event(
        &mut self,
        input: Arc<str>,
        reader: &mut TextReader,
        max_row_count: usize,
    ) -> Result<SourceEvent> {
        // Bad records among the committed rows were set aside then.
        let is_skipping = self.skip_row_count > 0;
        reader.keep_going(is_skipping || self.dead_letters.is_some());
        let event = reader.next_event(max_row_count, self.batch_size_bytes());
        // A header that does not fit the table explains more than the row that failed under it.
        let columns = reader.new_columns();
        if reader.delimiter().is_some() && !columns.is_empty() {
            let names = columns.iter().map(|(name, _)| name.as_str());
            self.check_header(
                names,
                &columns[0].1,
                "; pass --skip-lines if the header is further down",
            )?;
        }
        let bad_records = reader.take_bad_records();
        if let Some(letters) = self.dead_letters.as_mut().filter(|_| !is_skipping) {
            bad_records.into_iter().try_for_each(|record| letters.add_text(&input, record))?;
        }
        Ok(match event? {
            TextEvent::Rows(batch) => {
                self.rows(batch.rows, RowOrigin::Lines { input, lines: batch.lines })
            }
            TextEvent::Idle => SourceEvent::Idle,
            TextEvent::End => SourceEvent::EndOfFile,
        })
    }

    fn finish_rows(&mut self, batch: &mut SourceBatch, open: &mut OpenInput) -> Result<()> {
        let written = batch.rows.clone();
        if let OpenInput::Text(reader, spellings) = open {
            spellings.note_delimiter(reader.delimiter());
            batch.rows = spellings.respell(&written).map_err(|error| batch.origin.locate(error))?;
        }
        let mut sieve = self.dead_letters.iter_mut().zip(&self.screen);
        sieve.try_for_each(|(letters, screen)| letters.sift(screen, batch, &written))
    }
}

impl Source for FileSource {
    fn next_event(&mut self, max_row_count: usize) -> Result<SourceEvent> {
        let (name, mut open) = match self.open.take() {
            Some(open) => open,
            None => match self.queue.start_next()? {
                Some(input) => (input.name.clone(), self.open(input)?),
                None => return Ok(SourceEvent::End),
            },
        };
        let max_row_count =
            if self.skip_row_count > 0 { self.skip_row_count as usize } else { max_row_count };
        let event = match &mut open {
            OpenInput::Parquet(file) => {
                match file.next_rows(max_row_count, &self.queue.progress)? {
                    Some((rows, origin)) => self.rows(rows, origin),
                    None => SourceEvent::EndOfFile,
                }
            }
            OpenInput::Text(reader, _) => {
                self.next_text_event(name.clone(), reader, max_row_count)?
            }
        };
        let mut event = self.account_for(event)?;
        if let SourceEvent::Rows(batch) = &mut event {
            self.finish_rows(batch, &mut open)?;
        }
        self.dead_letters.iter_mut().try_for_each(DeadLetters::sync)?;
        match event {
            SourceEvent::EndOfFile if !self.queue.has_more() => {
                return Ok(SourceEvent::End);
            }
            SourceEvent::EndOfFile => {}
            _ => self.open = Some((name, open)),
        }
        Ok(event)
    }

    fn position(&self) -> Option<String> {
        self.queue.position()
    }

    fn resume(&mut self, position: Option<&str>) -> Result<()> {
        position.iter().try_for_each(|text| check_format(text, None))?;
        self.skip_row_count = self.queue.resume(position, &self.options)?;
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
