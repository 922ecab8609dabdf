use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use alluvium_core::{Result, arrow_schema};
use alluvium_format::{Pushdown, TableStore};
use alluvium_mergetree::{Merger, Retracts};
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::output::{Output, layout_for};
use crate::piece::{Piece, pieces_of};
use crate::piece_reader::{PieceReader, Setup};
use crate::pruning::Pruner;
use crate::read_queue::{ReadQueue, Reader};
use crate::{Pruning, Split};

/// Less is read before threads would have started.
const MIN_PARALLEL_SIZE_BYTES: u64 = 512 << 10;
/// Under a smaller limit, reading ahead would mostly read what nobody wants.
const MIN_PARALLEL_ROW_COUNT: usize = 100_000;
/// More lanes than threads even out columns of different cost.
const LANES_PER_THREAD: usize = 2;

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

impl TableRead {
    /// Every column and merged row of these splits.
    pub fn of_splits(store: &Arc<TableStore>, splits: Vec<Split>) -> Result<Self> {
        let output = Output::unfiltered(store.schema().fields.clone(), Retracts::Drop);
        let mut pruner = Pruner::new(store, &output.predicate)?;
        let pieces = pieces_of(splits, |split| pruner.merged(split))?;
        Self::new(&pruner, pieces, output)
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
        let is_parallel =
            threads == Threads::Shared && size_bytes >= MIN_PARALLEL_SIZE_BYTES && !is_short;
        let context = store.context().clone();
        let lane_count = if is_parallel { LANES_PER_THREAD * context.thread_count() } else { 0 };
        let (schema, pushdown) =
            (arrow_schema(&output.fields), Pushdown { lane_count, ..Pushdown::default() });
        let (remaining_row_count, skipped_row_count) =
            (output.limit.unwrap_or(usize::MAX), pushdown.skipped_row_count.clone());
        let merger = Merger::new(&store, layout.clone())?;
        let setup =
            Arc::new(Setup { schema: schema.clone(), store, output, layout, merger, pushdown });
        let readers = pieces
            .into_iter()
            .map(move |piece| -> Reader { Box::new(PieceReader::new(setup.clone(), piece)) });
        let batches = if is_parallel {
            ReadQueue::start(&context, schema.fields().len(), readers)?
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
