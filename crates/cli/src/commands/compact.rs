use std::time::Instant;

use alluvium::{Cancellation, Compaction, CompactionReport, Result, Table};
use alluvium_connectors::JOB_LOG;
use indicatif::BinaryBytes;
use serde_json::json;

use super::many_tables::Tables;
use crate::arguments::CompactCommand;
use crate::output::progress;
use crate::output::terminal::{self, counted};
use crate::signals;

pub(crate) fn run(command: &CompactCommand, tables: &Tables, shows_progress: bool) -> Result<()> {
    let cancellation = Cancellation::default();
    let signalled = cancellation.clone();
    signals::on_interrupt(move || signalled.cancel())?;
    if command.watch {
        return super::watch::run(command, tables, &cancellation);
    }
    tables.each(|table| {
        cancellation.check()?;
        let start = Instant::now();
        let compaction = compaction(command, table, &cancellation);
        let report = progress::with_bar(
            shows_progress,
            None,
            || (0, "compacting".into()),
            || if command.rescale { compaction.rescale() } else { compaction.run() },
        )?;
        print(command, table, &report, Some(start.elapsed().as_secs_f64()))
    })
}

pub(super) fn compaction(
    command: &CompactCommand,
    table: &Table,
    cancellation: &Cancellation,
) -> Compaction {
    let mut compaction = table.compaction().cancellation(cancellation.clone());
    if command.full {
        compaction = compaction.full();
    }
    for partition in &command.partitions {
        compaction = compaction.partition(partition.0.clone());
    }
    compaction
}

pub(super) fn print(
    command: &CompactCommand,
    table: &Table,
    report: &CompactionReport,
    seconds: Option<f64>,
) -> Result<()> {
    if command.json {
        let summary = json!({
            "table": table.name(),
            "buckets": report.bucket_count,
            "files_before": report.file_count_before,
            "files_after": report.file_count_after,
            "bytes_before": report.size_bytes_before,
            "bytes_after": report.size_bytes_after,
            "snapshot": report.snapshot_id,
            "seconds": seconds,
        });
        return terminal::print(&summary.to_string());
    }
    let text = match report.snapshot_id {
        None if command.rescale => format!("No partition of {} needs rescaling", table.name()),
        None if command.full => format!("{} is fully compacted already", table.name()),
        None => format!(
            "No bucket of {} needs compacting; --full does all that can be done",
            table.name()
        ),
        Some(id) => format!(
            "{} {} of {}{}: {} ({}) became {} ({}), now at snapshot {id}",
            if command.rescale { "Rescaled" } else { "Compacted" },
            counted(report.bucket_count as u64, "bucket"),
            table.name(),
            seconds.map_or(String::new(), |seconds| format!(" in {seconds:.1} s")),
            counted(report.file_count_before as u64, "file"),
            BinaryBytes(report.size_bytes_before),
            report.file_count_after,
            BinaryBytes(report.size_bytes_after),
        ),
    };
    if command.watch {
        tracing::info!(target: JOB_LOG, table = table.name(), "{text}");
    } else {
        terminal::note(&text);
    }
    Ok(())
}
