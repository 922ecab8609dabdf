//! The source of a statement's pipeline: a thread that turns the query's rows into the table's.

use std::sync::Arc;
use std::time::Duration;

use alluvium::Table;
use alluvium_core::{Error, ErrorKind, Result, RowKind, RowLevelChange, catch_panic};
use alluvium_runtime::{Pipeline, Progress, RowOrigin, Source, SourceBatch, SourceEvent};
use alluvium_write::EditOutput;
use arrow::array::RecordBatch;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use crate::Rows;
use crate::environment::Environment;

const IDLE_TIME: Duration = Duration::from_millis(100);

enum Message {
    Rows(RecordBatch, Option<Vec<RowKind>>),
    End(Result<Option<RowLevelChange>>),
}

pub(super) struct Outlet(Sender<Message>);

struct Feed {
    table: Arc<str>,
    schema_id: i64,
    messages: Receiver<Message>,
    row_level_change: Option<RowLevelChange>,
}

/// Runs the pipeline on what `convert` sends.
pub(super) fn run(
    environment: &Environment,
    table: &Table,
    pipeline: Pipeline,
    rows: Rows,
    convert: impl FnOnce(Rows, &Outlet) -> Result<Option<RowLevelChange>> + Send + 'static,
) -> Result<Progress> {
    environment.interrupter.watch_job(pipeline.control(), rows.is_endless())?;
    let (sender, messages) = bounded(1);
    let _stopper = rows.stopper();
    environment.executor.start(move |_| {
        let outlet = Outlet(sender);
        let end = catch_panic(ErrorKind::Internal, || convert(rows, &outlet));
        // The pipeline may have ended first.
        let _ = outlet.0.send(Message::End(end));
    })?;
    pipeline.run(Feed {
        table: table.name().into(),
        schema_id: table.schema().id,
        messages,
        row_level_change: None,
    })
}

impl EditOutput for Outlet {
    fn send(&self, rows: RecordBatch, kinds: Option<Vec<RowKind>>) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.0
            .send(Message::Rows(rows, kinds))
            .map_err(|_| Error::new(ErrorKind::Cancelled, "the write has ended"))
    }
}

impl Source for Feed {
    /// No statement commits by a number of rows, so a batch is never too long.
    fn next_event(&mut self, _: usize) -> Result<SourceEvent> {
        match self.messages.recv_timeout(IDLE_TIME) {
            Ok(Message::Rows(rows, kinds)) => {
                let table = self.table.clone();
                let schema_id = self.schema_id;
                Ok(SourceEvent::Rows(SourceBatch {
                    table,
                    schema_id,
                    rows,
                    kinds,
                    unchanged: None,
                    origin: RowOrigin::Computed,
                    source_time_millis: None,
                }))
            }
            Ok(Message::End(end)) => end
                .map(|row_level_change| self.row_level_change = row_level_change)
                .map(|()| SourceEvent::End),
            Err(RecvTimeoutError::Timeout) => Ok(SourceEvent::Idle),
            Err(RecvTimeoutError::Disconnected) => {
                Err(Error::internal("the statement's rows broke off"))
            }
        }
    }

    fn row_level_change(&mut self) -> Option<RowLevelChange> {
        self.row_level_change.take()
    }
}
