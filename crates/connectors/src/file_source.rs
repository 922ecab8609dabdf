use std::io::Read;
use std::sync::Arc;

use alluvium::{Context, Table};
use alluvium_core::cast::{find_field, match_names};
use alluvium_core::{Cancellation, Error, Field, Result};
use alluvium_format::ParquetBatches;
use alluvium_runtime::{RowOrigin, Source, SourceBatch, SourceEvent};
use alluvium_write::RowScreen;
use arrow::array::RecordBatch;

use crate::dead_letters::DeadLetters;
use crate::input::{Content, Input, admit_pages, bad_parquet};
use crate::ledger::Ledger;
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
    unopened: std::vec::IntoIter<Input>,
    open: Option<(Arc<str>, OpenInput)>,
    /// Silences the open input, if it is a pipe.
    pipe_switch: Option<Cancellation>,
    is_stopped: bool,
    /// Only in a named job.
    ledger: Option<Ledger>,
    /// Rows at the start of the open input that the job has committed already.
    skip_row_count: u64,
    progress: InputProgress,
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

struct ParquetInput {
    batches: ParquetBatches,
    /// What a commit cut off the last batch.
    rest: Option<RecordBatch>,
    next_row: u64,
    bytes_per_row: f64,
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
            unopened: inputs.list.into_iter(),
            open: None,
            pipe_switch: None,
            is_stopped: false,
            ledger: None,
            skip_row_count: 0,
            progress: InputProgress::new(total_bytes),
        }
    }

    pub(crate) fn progress(&self) -> InputProgress {
        self.progress.clone()
    }

    fn batch_size_bytes(&self) -> usize {
        self.target.context.memory_plan().input_batch_size_bytes
    }

    fn open(&mut self, input: Input) -> Result<OpenInput> {
        self.pipe_switch = None;
        self.ledger.iter_mut().try_for_each(|ledger| ledger.start_file(&input))?;
        if input.format == Format::Parquet {
            let file = input.open_parquet()?;
            let bytes_per_row =
                input.size_bytes().unwrap_or(0) as f64 / file.row_count().max(1) as f64;
            self.check_header(
                file.schema().fields().iter().map(|field| field.name().as_str()),
                &input.name,
                "",
            )?;
            admit_pages(&file, &input.name, &self.target.context)?;
            let columns = 0..file.schema().fields().len();
            let batches = file.batches(columns, self.batch_size_bytes());
            let (context, batches) =
                (&self.target.context, batches.map_err(|error| bad_parquet(&input.name, error))?);
            let batches =
                batches.holding_at_most(context.memory_plan().input_reader_size_bytes, context);
            return Ok(OpenInput::Parquet(Box::new(ParquetInput {
                batches,
                rest: None,
                next_row: 1,
                bytes_per_row,
            })));
        }
        let bytes: Box<dyn Read + Send> = match input.content {
            Content::Pipe(pipe) => {
                self.pipe_switch = Some(pipe.stop_switch());
                Box::new(pipe)
            }
            _ => Box::new(input.open_file()?),
        };
        let (bytes, fields) = (self.progress.counting(bytes), &self.target.fields);
        let reader =
            TextReader::new(&input.name, input.format, bytes, &self.options, JsonValues::Text)?;
        let spellings = Spellings::new(&self.options, input.format, fields, &self.conventions);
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
        match (&mut self.ledger, &event) {
            (Some(_), SourceEvent::Rows(batch)) if self.skip_row_count > 0 => {
                self.skip_row_count -= batch.rows.num_rows() as u64;
                return Ok(SourceEvent::Idle);
            }
            (Some(_), SourceEvent::EndOfFile) if self.skip_row_count > 0 => {
                return Err(Error::invalid_argument(
                    "the job has committed more rows of its first input than that has now; read it with the same flags",
                ));
            }
            (Some(ledger), SourceEvent::Rows(batch)) => ledger.add_rows(batch.rows.num_rows())?,
            (Some(ledger), SourceEvent::EndOfFile) => ledger.finish_file()?,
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

    fn next_parquet_event(
        &self,
        input: Arc<str>,
        file: &mut ParquetInput,
        max_row_count: usize,
    ) -> Result<SourceEvent> {
        let batch =
            file.rest.take().map_or_else(|| file.batches.next_batch(), |rest| Ok(Some(rest)));
        let Some(batch) = batch.map_err(|error| bad_parquet(&input, error))? else {
            return Ok(SourceEvent::EndOfFile);
        };
        let (row_count, first_row) = (batch.num_rows().min(max_row_count), file.next_row);
        file.rest = Some(batch.slice(row_count, batch.num_rows() - row_count))
            .filter(|rest| rest.num_rows() > 0);
        file.next_row += row_count as u64;
        self.progress.add((row_count as f64 * file.bytes_per_row) as u64);
        Ok(self.rows(batch.slice(0, row_count), RowOrigin::Rows { input, first_row }))
    }
}

impl Source for FileSource {
    fn next_event(&mut self, max_row_count: usize) -> Result<SourceEvent> {
        let (name, mut open) = match self.open.take() {
            Some(open) => open,
            None => match self.unopened.next() {
                Some(input) => (input.name.clone(), self.open(input)?),
                None => return Ok(SourceEvent::End),
            },
        };
        let max_row_count =
            if self.skip_row_count > 0 { self.skip_row_count as usize } else { max_row_count };
        let event = match &mut open {
            OpenInput::Parquet(file) => {
                self.next_parquet_event(name.clone(), file, max_row_count)?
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
            SourceEvent::EndOfFile if self.is_stopped || self.unopened.len() == 0 => {
                return Ok(SourceEvent::End);
            }
            SourceEvent::EndOfFile => {}
            _ => self.open = Some((name, open)),
        }
        Ok(event)
    }

    fn position(&self) -> Option<String> {
        self.ledger.as_ref().map(Ledger::position)
    }

    fn resume(&mut self, position: Option<&str>) -> Result<()> {
        let mut inputs: Vec<_> = self.unopened.by_ref().collect();
        let (ledger, skip_row_count) = Ledger::resume(position, &mut inputs, &self.options)?;
        self.progress.leave(inputs.iter().filter_map(Input::size_bytes).sum());
        (self.ledger, self.skip_row_count, self.unopened) =
            (Some(ledger), skip_row_count, inputs.into_iter());
        Ok(())
    }

    fn stop_reading(&mut self) -> bool {
        self.is_stopped = true;
        self.pipe_switch.as_ref().inspect(|switch| switch.cancel()).is_some() && self.open.is_some()
    }
}

impl std::fmt::Debug for FileSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FileSource").field("table", &self.target.table).finish_non_exhaustive()
    }
}
