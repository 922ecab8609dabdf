//! Converts and routes several batches at once, and hands them on in their order.

use std::collections::VecDeque;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_core::batch::batch_size_bytes;
use alluvium_io::BackgroundTask;
use alluvium_write::{BucketRouter, BucketRows, Changes};

use crate::channels::{InUse, RoutedBatch};
use crate::open_table::OpenTable;
use crate::{RowOrigin, SourceBatch};

/// A smaller batch is routed in less time than another thread takes to wake.
const MIN_SHARED_SIZE_BYTES: usize = 256 << 10;

type Routed = (Changes, Vec<BucketRows>);

/// The batches that are being routed, oldest first.
#[derive(Default)]
pub(super) struct Routing(VecDeque<PendingBatch>);

struct PendingBatch {
    table: Arc<OpenTable>,
    slot_count: u16,
    origin: RowOrigin,
    in_use: Option<InUse>,
    row_count: u64,
    work: Work,
}

enum Work {
    Done(Box<Result<Routed>>),
    Running(BackgroundTask<Routed>),
}

impl Routing {
    /// A `verbatim` batch has the table's types, and takes no defaults.
    pub(super) fn start(
        &mut self,
        (table, router): (&Arc<OpenTable>, &Arc<BucketRouter>),
        batch: SourceBatch,
        is_verbatim: bool,
        in_use: Option<InUse>,
    ) {
        let SourceBatch { rows, kinds, unchanged, origin, .. } = batch;
        let slot_count = router.slot_count();
        let row_count = rows.num_rows() as u64;
        let is_large = batch_size_bytes(&rows) >= MIN_SHARED_SIZE_BYTES;
        let router = router.clone();
        let route = move || {
            let changes = if is_verbatim {
                Changes::verbatim(rows, kinds.as_deref())
            } else {
                Changes::new(router.table(), &rows, kinds.as_deref())?
            };
            let mut changes = changes.with_unchanged(unchanged);
            router.route(&mut changes).map(|routes| (changes, routes))
        };
        let work = if is_large {
            Work::Running(table.table().context().spawn_read(route))
        } else {
            Work::Done(route().into())
        };
        let table = table.clone();
        self.0.push_back(PendingBatch { table, slot_count, origin, in_use, row_count, work });
    }

    /// Whether the oldest batch can be had at once, or must make room.
    pub(super) fn is_due(&self) -> bool {
        self.0.front().is_some_and(|oldest| match &oldest.work {
            Work::Done(_) => true,
            Work::Running(task) => {
                let max_count = oldest.table.table().context().memory_plan().task_count;
                task.is_done() || self.0.len() >= max_count
            }
        })
    }

    /// Waits for the oldest batch, and gives it with its number of rows.
    pub(super) fn take(&mut self) -> Result<Option<(RoutedBatch, u64)>> {
        let Some(oldest) = self.0.pop_front() else { return Ok(None) };
        let PendingBatch { table, slot_count, origin, in_use, row_count, work } = oldest;
        let routed = match work {
            Work::Done(routed) => *routed,
            Work::Running(task) => task.wait(),
        };
        let (changes, routes) =
            routed.map_err(|error| origin.locate(error).of_table(table.table().name()))?;
        let origin = Arc::new(origin);
        let batch = RoutedBatch { table, changes, routes, slot_count, origin, _in_use: in_use };
        Ok(Some((batch, row_count)))
    }
}
