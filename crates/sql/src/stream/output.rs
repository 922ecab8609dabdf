//! A table that a job writes, with the position that it has last committed there.

use alluvium::{Table, TableWriter};
use alluvium_connectors::QueryPosition;
use alluvium_core::{CommitOutcome, Error, Result, RowKind};
use arrow::array::RecordBatch;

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
        })
    }

    pub(super) fn write(&mut self, rows: &RecordBatch, kinds: Option<&[RowKind]>) -> Result<()> {
        self.written_count += rows.num_rows() as u64;
        match kinds {
            Some(kinds) => self.writer()?.write_changes(rows, kinds),
            None => self.writer()?.write(rows),
        }
    }

    pub(super) fn commit(&mut self, position: QueryPosition) -> Result<()> {
        let outcome = self.writer()?.commit_at(&position.to_text())?;
        self.identifier = self.writer()?.recover()?.map_or(0, |last| last.identifier);
        self.note(position, &outcome);
        Ok(())
    }

    /// Discards the rows that are not committed, because the query is to be computed anew.
    pub(super) fn abandon(&mut self, cause: &dyn std::fmt::Display) {
        tracing::info!("table {} is computed anew: {cause}", self.table.name());
        self.writer = None;
        self.written_count = 0;
    }

    /// Replaces all rows, in one commit with the position.
    pub(super) fn overwrite(
        &mut self,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        position: QueryPosition,
    ) -> Result<()> {
        self.writer = None;
        self.written_count = 0;
        let mut writer = self.recovered(self.table.overwriter_as(&self.job)?)?;
        for batch in rows {
            let batch = batch?;
            self.written_count += batch.num_rows() as u64;
            writer.write(&batch)?;
        }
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
