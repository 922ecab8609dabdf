//! Pulls a source, and marks the commits that depend on its rows and files.

use alluvium_core::{ErrorKind, Result, catch_panic};
use crossbeam_channel::Sender;

use crate::message::SourceMessage;
use crate::{CommitPolicy, JobControl, Source, SourceEvent};

/// An error travels behind the rows that were read before it, so their commits still happen.
pub(crate) fn run(
    mut source: impl Source,
    policy: CommitPolicy,
    output: &Sender<Result<SourceMessage>>,
    control: &JobControl,
) {
    let send = |message| output.send(Ok(message)).is_ok();
    let last = catch_panic(ErrorKind::Internal, || {
        pull(&mut source, policy, send, control)?;
        Ok(SourceMessage::End { position: source.position(), revision: source.revision() })
    });
    // The router is gone only if the job has ended already.
    let _ = output.send(last);
}

fn pull(
    source: &mut impl Source,
    policy: CommitPolicy,
    send: impl Fn(SourceMessage) -> bool,
    control: &JobControl,
) -> Result<()> {
    let commit_row_count = policy.row_count.unwrap_or(usize::MAX).max(1);
    let (mut open_row_count, mut is_draining) = (0, false);
    loop {
        if control.is_stopping()
            && !std::mem::replace(&mut is_draining, true)
            && !source.stop_reading()
        {
            return Ok(());
        }
        let is_commit_due = match source.next_event(commit_row_count - open_row_count)? {
            SourceEvent::End => return Ok(()),
            SourceEvent::Idle if is_draining => return Ok(()),
            SourceEvent::Idle => control.result().map(|()| false)?,
            SourceEvent::EndOfFile => policy.per_file,
            SourceEvent::Rows(batch) => {
                open_row_count += batch.rows.num_rows();
                if !send(SourceMessage::Rows { batch, position: source.position() }) {
                    return Ok(());
                }
                open_row_count >= commit_row_count
            }
        };
        if is_commit_due {
            open_row_count = 0;
            send(SourceMessage::Commit { position: source.position() });
        }
    }
}
