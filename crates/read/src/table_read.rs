use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use alluvium_core::{
    Cancellation, Error, Field, Predicate, Result, RowKind, TypeKind, arrow_schema, excerpt,
    field_index,
};
use alluvium_format::{PickedRows, Pushdown, RecordLayout, TableStore};
use alluvium_mergetree::{Merger, Retracts};
use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{Int8Type, SchemaRef};

use crate::piece::{Piece, PieceRows, pieces_of};
use crate::pruning::Pruner;
use crate::read_queue::{BATCH_SIZE_BYTES, ReadQueue, Reader};
use crate::{Pruning, Split};

const ROW_KIND_ID: i32 = i32::MAX - 4;
/// Less is read before threads would have started.
const MIN_PARALLEL_SIZE_BYTES: u64 = 512 << 10;
/// Under a smaller limit, reading ahead would mostly read what nobody wants.
const MIN_PARALLEL_ROW_COUNT: usize = 100_000;
/// More lanes than threads even out columns of different cost.
const LANES_PER_THREAD: usize = 2;

/// What a read returns of its pieces' records.
#[derive(Debug, Clone)]
pub(crate) struct Output {
    /// Columns of the table, system columns of a record, or [`row_kind_field`].
    pub fields: Vec<Field>,
    pub predicate: Predicate,
    pub retracts: Retracts,
    pub limit: Option<usize>,
    pub cancellation: Cancellation,
}

/// Who does a read's work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Threads {
    /// The context's threads, if there is enough of it.
    Shared,
    /// The caller, who runs other reads beside it.
    Caller,
}

/// Batches in the order of their splits, which are read in parallel. It holds a few at a time.
pub struct TableRead {
    schema: SchemaRef,
    batches: Reader,
    remaining_row_count: usize,
    pruning: Pruning,
    skipped_row_count: Arc<AtomicU64>,
}

/// What the readers of all pieces share.
struct Setup {
    store: Arc<TableStore>,
    output: Output,
    schema: SchemaRef,
    layout: RecordLayout,
    merger: Merger,
    pushdown: Pushdown,
}

struct PieceReader {
    setup: Arc<Setup>,
    unopened: Option<Piece>,
    open: Option<PieceRows>,
    /// Picks that are gathered up to an index.
    pending: Option<(PickedRows, usize)>,
}

/// A record's kind as text, such as `+I`.
pub(crate) fn row_kind_field() -> Field {
    Field::new(ROW_KIND_ID, "rowkind", TypeKind::STRING.not_null())
}

pub(crate) fn row_kinds(codes: &ArrayRef) -> Result<Vec<RowKind>> {
    let kinds =
        codes.as_primitive::<Int8Type>().values().iter().map(|&code| RowKind::from_code(code));
    kinds.collect::<Option<_>>().ok_or_else(|| Error::corrupt("a record has an unknown row kind"))
}

/// The fields of these names, or all.
pub(crate) fn chosen_fields(fields: &[Field], names: Option<&[String]>) -> Result<Vec<Field>> {
    let Some(names) = names else { return Ok(fields.to_vec()) };
    let field = |(position, name): (usize, &String)| match names[..position].contains(name) {
        true => Err(Error::invalid_argument(format!("column {} is repeated", excerpt(name)))),
        false => Ok(fields[field_index(fields, name)?].clone()),
    };
    names.iter().enumerate().map(field).collect()
}

/// The records that have these fields, and whatever merging needs.
pub(crate) fn layout_for<'a>(
    store: &TableStore,
    fields: impl Iterator<Item = &'a Field>,
) -> Result<RecordLayout> {
    let (schema, ids): (_, Vec<_>) = (store.schema(), fields.map(|field| field.id).collect());
    let columns: Vec<_> = (0..schema.fields.len())
        .filter(|&column| ids.contains(&schema.fields[column].id))
        .collect();
    RecordLayout::new(schema, &store.options().merge, Some(&columns))
}

impl TableRead {
    /// Every column and merged row of these splits.
    pub fn of_splits(store: &Arc<TableStore>, splits: Vec<Split>) -> Result<Self> {
        let predicate = Predicate::default();
        let mut pruner = Pruner::new(store, &predicate)?;
        let pieces = pieces_of(splits, |split| pruner.merged(split))?;
        let fields = store.schema().fields.clone();
        Self::new(
            &pruner,
            pieces,
            Output {
                fields,
                predicate,
                retracts: Retracts::Drop,
                limit: None,
                cancellation: Cancellation::default(),
            },
        )
    }

    pub(crate) fn new(pruner: &Pruner, pieces: Vec<Piece>, output: Output) -> Result<Self> {
        Self::start(pruner.store(), pruner.report, pieces, output, Threads::Shared)
    }

    pub(crate) fn start(
        store: &Arc<TableStore>,
        pruning: Pruning,
        pieces: Vec<Piece>,
        output: Output,
        threads: Threads,
    ) -> Result<Self> {
        let store = store.clone();
        let tested = output.predicate.tests().into_iter().map(|test| &test.field);
        let layout = match pieces.iter().any(Piece::is_diff) {
            true => store.layout().clone(),
            false => layout_for(&store, output.fields.iter().chain(tested))?,
        };
        let size_bytes: u64 =
            pieces.iter().flat_map(Piece::files).map(|file| file.file_size_bytes).sum();
        let is_short = output.predicate.passes_all()
            && output.limit.is_some_and(|limit| limit < MIN_PARALLEL_ROW_COUNT);
        let (context, is_parallel) = (
            store.context().clone(),
            threads == Threads::Shared && size_bytes >= MIN_PARALLEL_SIZE_BYTES && !is_short,
        );
        let lane_count = if is_parallel { LANES_PER_THREAD * context.thread_count() } else { 0 };
        let (schema, pushdown) =
            (arrow_schema(&output.fields), Pushdown { lane_count, ..Pushdown::default() });
        let (remaining_row_count, skipped_row_count) =
            (output.limit.unwrap_or(usize::MAX), pushdown.skipped_row_count.clone());
        let merger = Merger::new(&store, layout.clone())?;
        let setup =
            Arc::new(Setup { schema: schema.clone(), store, output, layout, merger, pushdown });
        let readers = pieces.into_iter().map(move |piece| -> Reader {
            Box::new(PieceReader {
                setup: setup.clone(),
                unopened: Some(piece),
                open: None,
                pending: None,
            })
        });
        let batches = if is_parallel {
            ReadQueue::start(&context, readers)?
        } else {
            Box::new(readers.flatten())
        };
        Ok(Self { schema, batches, remaining_row_count, pruning, skipped_row_count })
    }

    pub(crate) fn of_batch(batch: RecordBatch) -> Self {
        Self {
            schema: batch.schema(),
            batches: Box::new((batch.num_rows() > 0).then_some(Ok(batch)).into_iter()),
            remaining_row_count: usize::MAX,
            pruning: Pruning::default(),
            skipped_row_count: Arc::default(),
        }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// What the read has passed over so far.
    pub fn pruning(&self) -> Pruning {
        let mut pruning = self.pruning;
        pruning.records.skipped = self.skipped_row_count.load(Relaxed);
        pruning
    }
}

impl Iterator for TableRead {
    type Item = Result<RecordBatch>;

    /// After an error there are no more batches: going on would skip the failed rows.
    fn next(&mut self) -> Option<Self::Item> {
        let next = (self.remaining_row_count > 0).then(|| self.batches.next()).flatten();
        let next = next.map(|batch| {
            batch.map(|batch| batch.slice(0, batch.num_rows().min(self.remaining_row_count)))
        });
        self.remaining_row_count = match &next {
            Some(Ok(batch)) => self.remaining_row_count - batch.num_rows(),
            _ => 0,
        };
        if self.remaining_row_count == 0 {
            // Frees the threads, however long the caller keeps this.
            self.batches = Box::new(std::iter::empty());
        }
        next
    }
}

impl fmt::Debug for TableRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableRead").field("schema", &self.schema).finish_non_exhaustive()
    }
}

impl PieceReader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let setup = &*self.setup;
        if let Some(piece) = self.unopened.take() {
            self.open = Some(piece.open(
                &setup.store,
                &setup.merger,
                &setup.pushdown,
                setup.output.retracts,
            )?);
        }
        loop {
            setup.output.cancellation.check()?;
            if let Some((rows, start)) =
                self.pending.as_mut().filter(|(rows, start)| *start < rows.row_count())
            {
                let end = rows.row_count().min(*start + rows.row_count_within(BATCH_SIZE_BYTES));
                return setup.gather(rows, std::mem::replace(start, end)..end).map(Some);
            }
            self.pending = None;
            let Some(rows) = self.open.as_mut().map_or(Ok(None), PieceRows::next_rows)? else {
                return Ok(None);
            };
            self.pending = Some((setup.passing(rows)?, 0));
        }
    }
}

impl Iterator for PieceReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

impl Setup {
    fn passing(&self, rows: PickedRows) -> Result<PickedRows> {
        let (predicate, row_count) = (&self.output.predicate, rows.row_count());
        if predicate.passes_all() {
            return Ok(rows);
        }
        let passes =
            predicate.evaluate(row_count, &|field| self.column(&rows, field, 0..row_count))?;
        rows.filtered(passes)
    }

    fn gather(&self, rows: &PickedRows, picks: Range<usize>) -> Result<RecordBatch> {
        let size_bytes =
            if rows.is_whole_batch() { 0 } else { picks.len() * rows.row_size_bytes() };
        let fields = self.output.fields.iter().collect();
        let columns = self
            .store
            .context()
            .map_parallel(fields, size_bytes, |field| self.column(rows, field, picks.clone()))?;
        let options = RecordBatchOptions::new().with_row_count(Some(picks.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }

    fn column(&self, rows: &PickedRows, field: &Field, picks: Range<usize>) -> Result<ArrayRef> {
        if field.id != ROW_KIND_ID {
            return rows.column(self.layout.position_of_field(field)?, picks);
        }
        let kinds = row_kinds(&rows.column(RecordLayout::KIND, picks)?)?;
        Ok(Arc::new(StringArray::from_iter_values(kinds.into_iter().map(RowKind::short_name))))
    }
}
