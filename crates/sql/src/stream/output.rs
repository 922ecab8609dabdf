//! A table that a job writes, with the position that it has last committed there.

use alluvium::{EditTarget, Table, TableWriter};
use alluvium_connectors::QueryPosition;
use alluvium_core::{CommitOutcome, Error, Result, RowKind};
use arrow::array::RecordBatch;
use roaring::RoaringTreemap;

#[derive(Debug)]
pub(super) struct Output {
    pub table: Table,
    pub job: String,
    pub position: Option<QueryPosition>,
    /// The rows that this run has committed, and its newest snapshot.
    pub row_count: u64,
    pub snapshot_id: Option<i64>,
    /// That of the job's last commit. It tells of another copy of the job while there is no writer.
    identifier: i64,
    writer: Option<TableWriter>,
    written_count: u64,
    /// Whether the writer takes rows out of their files, and so ends with its commit.
    pub has_removals: bool,
}

impl Output {
    pub(super) fn open(table: Table, job: &str) -> Result<Self> {
        let mut writer = table.writer_as(job)?;
        let last = writer.recover()?;
        let mut position = None;
        if let Some(last) = &last {
            position = QueryPosition::parse(last.position.as_deref().unwrap_or_default())?;
            if position.is_none() {
                return Err(Error::invalid_argument(format!(
                    "job {job:?} has written table {} from another kind of source; choose another name",
                    table.name()
                )));
            }
        }
        Ok(Self {
            table,
            job: job.into(),
            position,
            row_count: 0,
            snapshot_id: None,
            identifier: last.map_or(0, |last| last.identifier),
            writer: Some(writer),
            written_count: 0,
            has_removals: false,
        })
    }

    pub(super) fn write(&mut self, rows: &RecordBatch, kinds: Option<&[RowKind]>) -> Result<()> {
        self.written_count += rows.num_rows() as u64;
        match kinds {
            Some(kinds) => self.writer()?.write_changes(rows, kinds),
            None => self.writer()?.write(rows),
        }
    }

    /// The first columns of the rows are the table's.
    pub(super) fn append(&mut self, rows: &RecordBatch) -> Result<()> {
        self.write(&named(&self.table, rows)?, None)
    }

    /// Takes rows out of a table without a key. It must come before the commit's other rows.
    pub(super) fn remove(&mut self, target: &EditTarget, numbers: &RoaringTreemap) -> Result<()> {
        // A compaction that is under way would take the same files.
        self.writer = None;
        self.written_count += numbers.len();
        self.has_removals = true;
        self.writer()?.remove_rows(target, numbers.iter())
    }

    pub(super) fn commit(&mut self, position: QueryPosition) -> Result<()> {
        if std::mem::take(&mut self.has_removals)
            && let Some(writer) = self.writer.take()
        {
            return self.finish_at(writer, position);
        }
        let outcome = self.writer()?.commit_at(&position.to_text())?;
        self.identifier = self.writer()?.recover()?.map_or(0, |last| last.identifier);
        self.note(position, &outcome);
        Ok(())
    }

    /// Discards the rows that are not committed, because the query is to be computed anew.
    pub(super) fn abandon(&mut self, cause: &dyn std::fmt::Display) {
        tracing::info!("table {} is computed anew: {cause}", self.table.name());
        self.discard();
    }

    pub(super) fn discard(&mut self) {
        self.writer = None;
        self.written_count = 0;
        self.has_removals = false;
    }

    /// Replaces all rows, in one commit with the position.
    pub(super) fn overwrite(
        &mut self,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        position: QueryPosition,
    ) -> Result<()> {
        self.discard();
        let mut writer = self.recovered(self.table.overwriter_as(&self.job)?)?;
        for batch in rows {
            let batch = batch?;
            self.written_count += batch.num_rows() as u64;
            writer.write(&named(&self.table, &batch)?)?;
        }
        self.finish_at(writer, position)
    }

    fn finish_at(&mut self, writer: TableWriter, position: QueryPosition) -> Result<()> {
        let outcome = writer.finish_at(&position.to_text())?;
        self.identifier =
            self.table.recorded_commit(&self.job)?.map_or(0, |(last, _)| last.identifier);
        self.note(position, &outcome);
        Ok(())
    }

    /// Commits the compactions that are under way, and returns the newest snapshot of this run.
    pub(super) fn finish(self) -> Result<Option<i64>> {
        match self.writer.filter(|_| self.written_count == 0 && self.snapshot_id.is_some()) {
            Some(writer) => Ok(writer.finish()?.snapshot_id().or(self.snapshot_id)),
            None => Ok(self.snapshot_id),
        }
    }

    fn note(&mut self, position: QueryPosition, outcome: &CommitOutcome) {
        self.position = Some(position);
        self.row_count += std::mem::take(&mut self.written_count);
        self.snapshot_id = outcome.snapshot_id().or(self.snapshot_id);
    }

    fn writer(&mut self) -> Result<&mut TableWriter> {
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => self.recovered(self.table.writer_as(&self.job)?)?,
        };
        Ok(self.writer.insert(writer))
    }

    fn recovered(&self, mut writer: TableWriter) -> Result<TableWriter> {
        if writer.recover()?.map_or(0, |last| last.identifier) == self.identifier {
            return Ok(writer);
        }
        Err(Error::conflict(format!(
            "another copy of the job has committed to {}, or it was rolled back; this copy stops",
            self.table.name()
        )))
    }
}

/// The first columns, under the table's names.
fn named(table: &Table, rows: &RecordBatch) -> Result<RecordBatch> {
    let names = table.schema().fields.iter().map(|field| &field.name);
    Ok(RecordBatch::try_from_iter(names.zip(rows.columns().to_vec()))?)
}
