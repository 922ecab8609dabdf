use std::time::Instant;

use alluvium::{Catalog, Result};
use alluvium_core::Cancellation;
use indicatif::BinaryBytes;
use serde_json::json;

use crate::arguments::CompactCommand;
use crate::signals;
use crate::terminal::{self, counted};

pub(crate) fn run(command: CompactCommand, catalog: &Catalog, shows_progress: bool) -> Result<()> {
    let start = Instant::now();
    let table = catalog.resolve(&command.table)?.open()?.with_options(command.options)?;
    let cancellation = Cancellation::default();
    let mut compaction = table.compaction().cancellation(cancellation.clone());
    signals::on_interrupt(move || cancellation.cancel())?;
    if command.full {
        compaction = compaction.full();
    }
    let compaction = command
        .partitions
        .into_iter()
        .fold(compaction, |all, partition| all.partition(partition.0));
    let report = terminal::with_progress(
        shows_progress,
        None,
        || (0, "compacting".into()),
        || if command.rescale { compaction.rescale() } else { compaction.run() },
    )?;

    let seconds = start.elapsed().as_secs_f64();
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
    terminal::note(&match report.snapshot_id {
        None if command.rescale => format!("No partition of {} needs rescaling", table.name()),
        None if command.full => format!("{} is fully compacted already", table.name()),
        None => format!(
            "No bucket of {} needs compacting; --full does all that can be done",
            table.name()
        ),
        Some(id) => format!(
            "{} {} of {} in {seconds:.1} s: {} ({}) became {} ({}), now at snapshot {id}",
            if command.rescale { "Rescaled" } else { "Compacted" },
            counted(report.bucket_count as u64, "bucket"),
            table.name(),
            counted(report.file_count_before as u64, "file"),
            BinaryBytes(report.size_bytes_before),
            report.file_count_after,
            BinaryBytes(report.size_bytes_after),
        ),
    });
    Ok(())
}
