//! `tag.automatic-creation`: the first snapshot after a period ends is tagged with the period's
//! start.

use std::sync::Arc;

use alluvium_core::options::{AutomaticTagOptions, TagTrigger};
use alluvium_core::{ErrorKind, Result};
use alluvium_format::Snapshot;
use alluvium_io::{millis_of, unless};
use alluvium_meta::{LoadedTable, Tag};
use chrono::{DateTime, Datelike, Local, NaiveDateTime, Utc};

use super::time_text::parse_time;
use super::{DeletionMode, Deletions, create_tag, delete_tag};

const BATCH_PREFIX: &str = "batch-write-";
const MAX_YEAR: i32 = 200_000;

#[derive(Debug)]
pub(super) struct AutomaticTags {
    options: AutomaticTagOptions,
    /// Read from the newest automatic tag at the first run.
    progress: Option<Progress>,
    /// Where the last run stopped, if it failed.
    pub first_untagged_id: Option<i64>,
}

#[derive(Debug, Clone, Copy)]
struct Progress {
    next_snapshot_id: i64,
    /// The start of the first period without a tag, as clock time in milliseconds.
    next_period: Option<i64>,
}

impl AutomaticTags {
    pub(super) fn new(options: AutomaticTagOptions) -> Self {
        Self { options, progress: None, first_untagged_id: None }
    }

    /// Whether a period has ended, and waits for a snapshot to tag.
    pub(super) fn is_due(&self, now_millis: i64) -> bool {
        let next_period = self.progress.and_then(|progress| progress.next_period);
        self.options.trigger == TagTrigger::ProcessTime
            && next_period.is_some()
            && self.period_to_tag(self.clock_millis(now_millis), next_period).is_some()
    }

    pub(super) fn run(
        &mut self,
        table: &Arc<LoadedTable>,
        is_end_of_input: bool,
        deleted: &mut Deletions,
    ) -> Result<()> {
        if self.options.trigger == TagTrigger::Batch {
            return if is_end_of_input { self.tag_batch(table, deleted) } else { Ok(()) };
        }
        self.first_untagged_id =
            Some(self.progress.map_or(0, |progress| progress.next_snapshot_id));
        let mut progress = self.progress.map_or_else(|| self.restore(table), Ok)?;
        let first_id = progress.next_snapshot_id;
        for id in table.snapshots().ids()?.into_iter().filter(|&id| id >= first_id) {
            self.first_untagged_id = Some(id);
            if let Some(snapshot) = table.snapshots().find(id)?
                && let Some(period) = self.period_of(&snapshot, progress.next_period)
            {
                self.tag(
                    table,
                    &time_of(period).format(self.options.name_format).to_string(),
                    &snapshot,
                    deleted,
                )?;
                progress.next_period = Some(period.saturating_add(millis_of(self.options.period)));
            }
            progress.next_snapshot_id = id + 1;
        }
        self.progress = Some(progress);
        self.first_untagged_id = None;
        Ok(())
    }

    fn restore(&self, table: &Arc<LoadedTable>) -> Result<Progress> {
        let tags = table.tags().all()?;
        let newest =
            tags.iter().filter_map(|tag| Some((self.period_named(tag)?, tag.snapshot.id))).max();
        Ok(Progress {
            next_snapshot_id: newest.map_or(0, |(_, id)| id + 1),
            next_period: newest
                .map(|(period, _)| period.saturating_add(millis_of(self.options.period))),
        })
    }

    fn period_of(&self, snapshot: &Snapshot, next_period: Option<i64>) -> Option<i64> {
        let millis = match self.options.trigger {
            TagTrigger::Watermark => snapshot
                .watermark
                .filter(|&watermark| watermark != i64::MIN && watermark != i64::MAX)?,
            _ => snapshot.time_millis,
        };
        self.period_to_tag(self.clock_millis(millis), next_period)
    }

    fn period_to_tag(&self, clock_millis: i64, next_period: Option<i64>) -> Option<i64> {
        let length = millis_of(self.options.period);
        let last_ended = (clock_millis / length * length).saturating_sub(length);
        let delayed_millis = clock_millis.saturating_sub(millis_of(self.options.delay));
        match next_period {
            None => Some(last_ended),
            Some(next) if delayed_millis < next.saturating_add(length) => None,
            Some(next) => Some(if self.options.fills_gaps { next } else { last_ended }),
        }
    }

    fn clock_millis(&self, epoch_millis: i64) -> i64 {
        // A watermark can be any number, and at the ends of the calendar a zone's offset overflows.
        let is_usable = |instant: &DateTime<Utc>| instant.year().abs() <= MAX_YEAR;
        let instant =
            DateTime::from_timestamp_millis(epoch_millis).filter(is_usable).unwrap_or_default();
        let clock = match &self.options.zone {
            Some(zone) => zone.clock_at(instant),
            None => instant.with_timezone(&Local).naive_local(),
        };
        clock.and_utc().timestamp_millis()
    }

    fn period_named(&self, tag: &Tag) -> Option<i64> {
        let time = parse_time(&tag.name, self.options.name_format)?;
        (time.format(self.options.name_format).to_string() == tag.name)
            .then(|| time.and_utc().timestamp_millis())
    }

    /// A second batch on one day takes the tag over.
    fn tag_batch(&self, table: &Arc<LoadedTable>, deleted: &mut Deletions) -> Result<()> {
        let Some(latest) = table.snapshots().latest()? else { return Ok(()) };
        let by_day =
            || format!("{BATCH_PREFIX}{}", time_of(self.clock_millis(latest.time_millis)).date());
        let name = self.options.batch_name.clone().unwrap_or_else(by_day);
        if let Some(earlier) = table.tags().find(&name)? {
            delete_tag(table, &earlier, DeletionMode::Delete, deleted)?;
        }
        self.tag(table, &name, &latest, deleted)
    }

    fn tag(
        &self,
        table: &Arc<LoadedTable>,
        name: &str,
        snapshot: &Snapshot,
        deleted: &mut Deletions,
    ) -> Result<()> {
        unless(
            ErrorKind::AlreadyExists,
            create_tag(table, name, snapshot, table.options().upkeep.tag_retention),
        )?;
        let Some(max_count) = self.options.max_count else { return Ok(()) };
        let mut automatic = table.tags().all()?;
        automatic.retain(|tag| match self.options.trigger {
            TagTrigger::Batch => tag.name.starts_with(BATCH_PREFIX),
            _ => self.period_named(tag).is_some(),
        });
        automatic
            .iter()
            .rev()
            .skip(max_count)
            .try_for_each(|tag| delete_tag(table, tag, DeletionMode::Delete, deleted))
    }
}

fn time_of(clock_millis: i64) -> NaiveDateTime {
    DateTime::from_timestamp_millis(clock_millis).unwrap_or_default().naive_utc()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use alluvium_core::TableDefinition;
    use alluvium_core::options::TableOptions;

    use super::*;

    #[test]
    fn endless_periods_and_the_calendars_end_do_not_overflow() {
        let mut schema =
            TableDefinition::from_columns([("k", "INT")]).unwrap().into_schema(0).unwrap();
        schema.options.insert("tag.automatic-creation".into(), "watermark".into());
        let options = TableOptions::parse(&schema, &schema.options).unwrap().upkeep.automatic_tags;
        let mut tags = AutomaticTags::new(options.unwrap());
        tags.options.period = Duration::MAX;
        tags.options.zone = Some("+08:00".parse().unwrap());

        assert_eq!(tags.period_to_tag(1_700_000_000_000, Some(1)), None);
        assert_eq!(tags.clock_millis(DateTime::<Utc>::MAX_UTC.timestamp_millis()), 8 * 3_600_000);
    }
}
