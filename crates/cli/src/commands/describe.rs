use std::time::Duration;

use alluvium::{
    BucketSummary, Field, Finding, FindingKind, IcebergView, LevelSummary, Result, SnapshotSummary,
    Table,
};
use alluvium_core::options::{MIRROR_COPYING, NEEDS_NEW_COPY};
use alluvium_text::printable;
use indicatif::{BinaryBytes, HumanCount, HumanDuration};
use serde_json::json;

use crate::arguments::DescribeCommand;
use crate::output::spelling::{about_table, shell_word};
use crate::output::terminal::{self, counted, grid, utc_time};

const BAR_WIDTH: u64 = 30;

pub(crate) fn run(command: &DescribeCommand, table: &Table) -> Result<()> {
    let mut summary = table.describe()?;
    for finding in summary.iter_mut().flat_map(|summary| &mut summary.findings) {
        finding.message = about_table(&finding.message, table.name());
    }
    let mut iceberg = table.iceberg_view()?;
    if let Some(remark) = iceberg.as_mut().and_then(|view| view.remark.as_mut()) {
        *remark = about_table(remark, table.name());
    }
    if command.json {
        let name = table.name();
        let location = table.location();
        let schema = table.schema();
        let json = json!({"table": name, "location": location, "kind": table.kind(), "schema": schema, "snapshot": summary, "needs_new_copy": table.need_of_new_copy(), "iceberg": iceberg});
        return terminal::print(&format!("{json:#}"));
    }
    let schema = table.schema();
    let options = schema.options.iter().map(|(key, value)| vec![key.clone(), value.clone()]);
    let mut parts = vec![
        overview(table, summary.as_ref(), iceberg.as_ref()),
        grid(&["Column", "Type", "Default", "Comment"], schema.fields.iter().map(column_row)),
        grid(&["Option", "Value"], options),
    ];
    parts.extend(summary.as_ref().map(levels));
    if schema.options.contains_key(MIRROR_COPYING) {
        parts.push("Its first copy from its database is not complete, so it lacks rows.".into());
    }
    parts.extend(table.need_of_new_copy().map(|reason| {
        format!(
            "Needs a new copy: {}. Load the source's rows again, and then run `alluvium alter {} --reset \
             {NEEDS_NEW_COPY}`.",
            printable(reason),
            printable(&shell_word(table.name()))
        )
    }));
    parts.extend(summary.iter().flat_map(|summary| &summary.findings).map(finding));
    parts.extend(
        iceberg
            .and_then(|view| view.remark)
            .map(|remark| format!("Iceberg view: {}.", printable(&remark))),
    );
    terminal::print(&parts.join("\n\n"))
}

fn overview(
    table: &Table,
    summary: Option<&SnapshotSummary>,
    iceberg: Option<&IcebergView>,
) -> String {
    let schema = table.schema();
    let mut facts = vec![
        ("Table", table.name().to_owned()),
        ("Location", table.location().to_owned()),
        ("Kind", table.kind().to_string()),
        ("Comment", schema.comment.clone().unwrap_or_default()),
        ("Primary key", schema.primary_keys.join(", ")),
        ("Partitioned by", schema.partition_keys.join(", ")),
    ];
    match summary {
        None => facts.push(("Snapshot", "none yet".into())),
        Some(summary) => {
            let kind = summary.commit_kind;
            facts.push((
                "Snapshot",
                format!("{} ({kind}, {})", summary.id, utc_time(summary.time_millis)),
            ));
            let size = BinaryBytes(summary.total(|level| level.size_bytes));
            let files = counted(summary.total(|level| level.file_count), "file");
            let records = counted(summary.total(|level| level.record_count), "record");
            let unmerged = if table.kind().has_key() { " before merging" } else { "" };
            facts.push(("Size", format!("{size} in {files}, {records}{unmerged}")));
        }
    }
    if let Some(view) = iceberg {
        facts.push(("Iceberg view", age_of(view, summary)));
        facts.push(("Iceberg file", view.metadata_location.clone().unwrap_or_default()));
    }
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    known
        .map(|(name, value)| format!("{name:<16}{}", printable(value)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn age_of(view: &IcebergView, latest: Option<&SnapshotSummary>) -> String {
    let Some((id, time_millis)) = view.snapshot_id.zip(view.time_millis) else {
        return "none yet".into();
    };
    let Some(latest) = latest.filter(|latest| latest.id > id) else {
        return format!("snapshot {id}, the latest");
    };
    let lag = HumanDuration(Duration::from_millis(latest.time_millis.abs_diff(time_millis)));
    let count = counted(latest.id.abs_diff(id), "snapshot");
    format!("snapshot {id} ({}), {count} and {lag} behind", utc_time(time_millis))
}

fn column_row(field: &Field) -> Vec<String> {
    let [default, comment] =
        [&field.default_value, &field.description].map(|text| text.clone().unwrap_or_default());
    vec![field.name.clone(), field.data_type.to_string(), default, comment]
}

/// A line for each level of each bucket. All bars are to one scale, and level 0, whose files overlap,
/// is lighter.
fn levels(summary: &SnapshotSummary) -> String {
    let all_levels = summary.buckets.iter().flat_map(|bucket| &bucket.levels);
    let largest_bytes = all_levels.map(|level| level.size_bytes).fold(1, u64::max);
    let level_cells = |level: &LevelSummary| {
        let width = (BAR_WIDTH * level.size_bytes).div_ceil(largest_bytes);
        let bar = if level.level == 0 { "▒" } else { "█" }.repeat(width as usize);
        vec![
            format!("L{} {bar}", level.level),
            level.file_count.to_string(),
            BinaryBytes(level.size_bytes).to_string(),
        ]
    };
    let lines = |bucket: &BucketSummary| {
        let record_count = bucket.levels.iter().map(|level| level.record_count).sum();
        let first = vec![
            bucket.partition.clone(),
            bucket.bucket.to_string(),
            bucket.sorted_run_count().to_string(),
            HumanCount(record_count).to_string(),
        ];
        let starts = [first].into_iter().chain(std::iter::repeat(vec![String::new(); 4]));
        Vec::from_iter(
            starts.zip(&bucket.levels).map(|(start, level)| [start, level_cells(level)].concat()),
        )
    };
    grid(
        &["Partition", "Bucket", "Runs", "Records", "Level", "Files", "Size"],
        summary.buckets.iter().flat_map(lines),
    )
}

fn finding(finding: &Finding) -> String {
    let subject = match finding.kind {
        FindingKind::Skew => "Skew",
        FindingKind::SmallFiles => "Small files",
        FindingKind::Backlog => "Compaction backlog",
        FindingKind::DeltaEncodings => "Delta encodings",
        _ => "Note",
    };
    format!("{subject}: {}.", printable(&finding.message))
}
