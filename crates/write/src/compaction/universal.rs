//! Universal compaction: which runs to merge, decided from their levels and sizes alone.
//!
//! Runs are ordered newest first, and a pick is always a prefix of them, so levels stay in order
//! of age.

use alluvium_core::options::CompactionOptions;

#[derive(Debug, Clone, Copy)]
pub(super) struct RunShape {
    pub level: u32,
    pub size_bytes: u64,
}

/// Merge the newest `run_count` runs into `output_level`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Pick {
    pub run_count: usize,
    pub output_level: u32,
}

/// What is to be compacted for other reasons than the runs' sizes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Due {
    pub full: bool,
    pub level0: bool,
}

pub(super) fn pick(
    runs: &[RunShape],
    top_level: u32,
    options: &CompactionOptions,
    due: Due,
) -> Option<Pick> {
    let (oldest, newer) = runs.split_last()?;
    let trigger = options.trigger_run_count;
    let is_triggered = runs.len() >= trigger;
    let is_amplified = total_size(newer) * 100
        > u128::from(options.max_size_amplification_percent) * u128::from(oldest.size_bytes);
    let similar_to =
        |first_count| extend_by_size_ratio(runs, first_count, options.size_ratio_percent);
    let level0_count = runs.iter().take_while(|run| run.level == 0).count();

    let run_count = if runs.len() > 1 && (due.full || is_early_full(runs, top_level, options))
        || is_triggered && is_amplified
    {
        runs.len()
    } else if is_triggered && similar_to(1) > 1 {
        similar_to(1)
    } else if runs.len() > trigger {
        similar_to(runs.len() - trigger + 1)
    } else if (due.level0 || options.force_up_level0) && level0_count > 0 {
        similar_to(level0_count)
    } else {
        return None;
    };
    Some(with_output_level(runs, run_count, top_level))
}

fn total_size<'a>(runs: impl IntoIterator<Item = &'a RunShape>) -> u128 {
    runs.into_iter().map(|run| u128::from(run.size_bytes)).sum()
}

fn is_early_full(runs: &[RunShape], top_level: u32, options: &CompactionOptions) -> bool {
    let incremental_size = total_size(runs.iter().filter(|run| run.level != top_level));
    options.full_below_size_bytes.is_some_and(|limit| total_size(runs) < limit.into())
        || options
            .full_above_incremental_size_bytes
            .is_some_and(|limit| incremental_size > limit.into())
}

/// Takes in each next run that is not much larger than those taken so far together.
fn extend_by_size_ratio(runs: &[RunShape], mut count: usize, ratio_percent: u32) -> usize {
    let mut size = total_size(&runs[..count]);
    while let Some(next) = runs.get(count).map(|run| u128::from(run.size_bytes))
        && size * (100 + u128::from(ratio_percent)) >= next * 100
    {
        size += next;
        count += 1;
    }
    count
}

/// The output goes just above the next older run. If that leaves only level 0, the pick grows
/// until it has a level of its own.
fn with_output_level(runs: &[RunShape], mut run_count: usize, top_level: u32) -> Pick {
    let mut output_level =
        runs.get(run_count).map_or(top_level, |next| next.level.saturating_sub(1));
    while output_level == 0 && run_count < runs.len() {
        output_level = runs[run_count].level;
        run_count += 1;
    }
    Pick { run_count, output_level: if run_count == runs.len() { top_level } else { output_level } }
}

#[cfg(test)]
mod tests {
    use alluvium_core::TableDefinition;
    use alluvium_core::options::TableOptions;

    use super::*;

    /// Runs are written `size@level`, newest first; the answer is `run count@output level`.
    fn picked(runs: &str, option: Option<(&str, &str)>) -> String {
        let shape = |(size, level): (&str, &str)| RunShape {
            level: level.parse().unwrap(),
            size_bytes: size.parse().unwrap(),
        };
        let runs: Vec<_> =
            runs.split(' ').filter_map(|run| run.split_once('@')).map(shape).collect();
        let mut schema =
            TableDefinition::from_columns([("k", "INT")]).unwrap().into_schema(0).unwrap();
        schema.options.extend(option.map(|(key, value)| (key.into(), value.into())));
        let options = TableOptions::parse(&schema, &schema.options).unwrap().compaction;
        pick(&runs, 5, &options, Due::default())
            .map_or("none".into(), |p| format!("{}@{}", p.run_count, p.output_level))
    }

    #[test]
    fn the_first_matching_rule_picks() {
        for (runs, expected, rule) in [
            ("", "none", "no runs"),
            ("1@0 1@0 1@0 1@0", "none", "below the trigger"),
            ("1@0 2@0 4@0 8@0 7@5", "5@5", "amplification"),
            ("1@0 1@0 2@0 50@4 99@5", "3@3", "size ratio"),
            ("1@0 2@0 4@2 8@3 99@5", "none", "at the trigger, sizes too far apart"),
            ("1@0 2@0 4@2 8@3 16@4 99@5", "2@1", "run count"),
            ("1@0 1@0 9@0 20@3 99@5", "4@3", "never into level 0"),
            ("1@0 1@0 9@1 20@3 99@5", "3@1", "never into level 0"),
            ("1@0 1@0 9@0 20@0 99@4", "5@5", "growing to everything reaches the top"),
        ] {
            assert_eq!(picked(runs, None), expected, "{rule}");
        }
    }

    #[test]
    fn options_compact_below_the_trigger() {
        let runs = "2@0 9@4 99@5";
        assert_eq!(picked(runs, Some(("compaction.force-up-level-0", "true"))), "1@3");
        assert_eq!(picked(runs, Some(("compaction.total-size-threshold", "111"))), "3@5");
        assert_eq!(picked(runs, Some(("compaction.total-size-threshold", "110"))), "none");
        assert_eq!(picked(runs, Some(("compaction.incremental-size-threshold", "10"))), "3@5");
    }
}
