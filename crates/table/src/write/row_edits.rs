//! The snapshot that an UPDATE, a DELETE or a MERGE reads and then changes.

use std::cell::RefCell;
use std::sync::Arc;

use alluvium_core::options::ScanMode;
use alluvium_core::{Error, Result, RowKind, RowLevelChange, SnapshotIdentity};
use alluvium_read::ScanRequest;
use alluvium_write::{Action, EditIntent, EditOutput, FileReader, RowEditor, RowEdits, RowNumbers};
use arrow::array::{Int64Array, RecordBatch};

use crate::{Table, TableWriter};

const EDIT_BATCH_ROW_COUNT: usize = 8192;

/// One snapshot of a table, as edits need to see it.
#[derive(Debug)]
pub struct EditTarget {
    table: Table,
    /// `None` for the empty table.
    pub snapshot: Option<SnapshotIdentity>,
    /// Reads all its rows, also those that await a compaction.
    pub request: ScanRequest,
    /// How the rows of a table without a key are told apart.
    pub row_numbers: Option<Arc<RowNumbers>>,
}

impl EditTarget {
    /// The snapshot must have been the latest when the statement started.
    pub fn new(table: &Table, snapshot_id: Option<i64>) -> Result<Self> {
        let mut options = table.scan_options()?;
        if !matches!(options.mode, ScanMode::LatestFull | ScanMode::Latest) {
            return Err(Error::invalid_argument(
                "only the latest state of a table can be changed, but its 'scan.*' options choose another",
            ));
        }
        options.mode = ScanMode::Pinned(snapshot_id);
        let loaded = table.loaded();
        let snapshot = snapshot_id.map(|id| loaded.snapshots().get(id)).transpose()?;
        let row_numbers = if table.kind().has_key() {
            None
        } else {
            Some(Arc::new(RowNumbers::new(loaded.version(snapshot.as_ref())?.all_files()?)))
        };
        Ok(Self {
            table: table.clone(),
            snapshot: snapshot.map(|snapshot| snapshot.identity()),
            request: ScanRequest { is_for_row_level_change: true, ..ScanRequest::new(options) },
            row_numbers,
        })
    }

    /// Fails if the table would not take such edits as they are meant.
    pub fn editor(&self, intent: &EditIntent) -> Result<RowEditor> {
        let loaded = self.table.loaded().clone();
        let request = self.request.clone();
        let read_file: FileReader =
            Box::new(move |files| Ok(Box::new(request.plan_split(&loaded, files)?.read()?)));
        let files = self.row_numbers.clone().map(|numbers| (numbers, read_file));
        RowEditor::new(self.table.layout(), intent, files)
    }
}

impl TableWriter {
    /// Takes rows out of a table without a key, by their ascending numbers in the target. Call it
    /// before writing, and commit with `finish` or `finish_at`.
    #[doc(hidden)]
    pub fn remove_rows(
        &mut self,
        target: &EditTarget,
        mut numbers: impl Iterator<Item = u64>,
    ) -> Result<()> {
        let updated_columns = vec![false; target.table.schema().fields.len()];
        let intent = EditIntent { actions: vec![Action::Delete], updated_columns };
        let mut editor = target.editor(&intent)?;
        let output = KeptRows(RefCell::new(self));
        loop {
            let some = numbers.by_ref().take(EDIT_BATCH_ROW_COUNT).map(|own| own as i64);
            let some = Int64Array::from_iter_values(some);
            if some.is_empty() {
                break;
            }
            let actions = vec![Action::Delete; some.len()];
            let stored = RecordBatch::try_from_iter([("number", Arc::new(some) as _)])?;
            editor.apply(&RowEdits { actions, stored, new: None }, &output)?;
        }
        let removals = editor.finish(&output)?;
        self.row_level_change = Some(RowLevelChange { read: target.snapshot.clone(), removals });
        Ok(())
    }
}

/// Writes the other rows of the files that lose some.
struct KeptRows<'a>(RefCell<&'a mut TableWriter>);

impl EditOutput for KeptRows<'_> {
    fn send(&self, rows: RecordBatch, _: Option<Vec<RowKind>>) -> Result<()> {
        self.0.borrow_mut().write_stored(rows)
    }
}
