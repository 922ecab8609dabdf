//! The procedures that rewrite or delete a table's files.

use std::num::NonZeroUsize;
use std::time::Duration;

use alluvium::{Alteration, Compaction, DeletionMode, Table};
use alluvium_core::options::Retention;
use alluvium_core::{Error, Result, excerpt};
use regex::Regex;

use super::{Call, check_understood, numbers, pairs, success, texts};
use crate::Rows;
use crate::environment::Environment;
use crate::environment::namespace::FullName;
use crate::named_values::NamedValues;

const DEFAULT_ORPHAN_AGE: Duration = Duration::from_secs(86_400);
/// Each argument of `expire_partitions`, with the option that it stands for.
const PARTITION_EXPIRY: [(&str, &str); 5] = [
    ("expiration_time", "partition.expiration-time"),
    ("timestamp_formatter", "partition.timestamp-formatter"),
    ("timestamp_pattern", "partition.timestamp-pattern"),
    ("expire_strategy", "partition.expiration-strategy"),
    ("max_expires", "partition.expiration-max-num"),
];

fn take_is_full(arguments: &mut NamedValues) -> Result<bool> {
    match arguments.take::<String>("compact_strategy")?.map(|own| own.to_lowercase()).as_deref() {
        None | Some("full") => Ok(true),
        Some("minor") => Ok(false),
        Some(_) => Err(Error::invalid_argument("the argument compact_strategy is full or minor")),
    }
}

fn compaction(environment: &Environment, table: &Table, is_full: bool) -> Compaction {
    let compaction = table.compaction().cancellation(environment.interrupter.cancellation());
    if is_full { compaction.full() } else { compaction }
}

pub(super) fn compact(call: &mut Call) -> Result<Rows> {
    let partitions = call.arguments.take::<String>("partitions")?;
    let is_full = take_is_full(&mut call.arguments)?;
    let mut compaction = compaction(call.environment, call.table()?, is_full);
    let partitions = partitions
        .iter()
        .flat_map(|text| text.split(';'))
        .map(pairs)
        .collect::<Result<Vec<_>>>()?;
    for partition in partitions {
        compaction = compaction.partition(partition);
    }
    compaction.run().and_then(|_| success())
}

/// A pattern of tables is matched with `database.table`.
pub(super) fn compact_database(
    environment: &Environment,
    catalog: &str,
    mut arguments: NamedValues,
) -> Result<Rows> {
    let mut pattern = |name| {
        let text = arguments.take::<String>(name)?;
        let regex = |text: String| {
            let refusal = |_| {
                Error::invalid_argument(format!(
                    "the argument {name} is a regular expression, not {}",
                    excerpt(&text)
                ))
            };
            Regex::new(&format!("^(?:{text})$")).map_err(refusal)
        };
        text.map(regex).transpose()
    };
    let [databases, included, excluded] = [
        pattern("including_databases")?,
        pattern("including_tables")?,
        pattern("excluding_tables")?,
    ];
    let options = arguments
        .take::<String>("table_options")?
        .map(|text| pairs(&text))
        .transpose()?
        .unwrap_or_default();
    let is_full = take_is_full(&mut arguments)?;
    // It says how many of Flink's sinks do the work.
    arguments.take::<String>("mode")?;
    check_understood(&arguments)?;
    let warehouse = &environment.namespace.warehouse(catalog)?.catalog;
    for database in warehouse
        .databases()?
        .iter()
        .filter(|own| databases.as_ref().is_none_or(|regex| regex.is_match(own)))
    {
        for table in warehouse.tables(database)? {
            let name = format!("{database}.{table}");
            let matches = |regex: &Regex| regex.is_match(&name);
            if included.as_ref().is_none_or(matches) && !excluded.as_ref().is_some_and(matches) {
                let table = environment.open(
                    &FullName { catalog: catalog.into(), database: database.clone(), table },
                    options.clone(),
                )?;
                compaction(environment, &table, is_full)
                    .run()
                    .map_err(|error| error.context(format!("table {name}")))?;
            }
        }
    }
    success()
}

/// The table's own `bucket` changes with it, as a writer refuses a partition that has another.
pub(super) fn rescale(call: &mut Call) -> Result<Rows> {
    let count = call.arguments.take::<NonZeroUsize>("bucket_num")?;
    let partition =
        call.arguments.take::<String>("partition")?.map(|text| pairs(&text)).transpose()?;
    // They say how many of Flink's tasks do the work.
    call.arguments.take::<usize>("scan_parallelism")?;
    call.arguments.take::<usize>("sink_parallelism")?;
    let stored_count = call.table()?.options().bucket.count;
    if stored_count < 1 {
        return Err(Error::invalid_argument("the table has no fixed number of buckets"));
    }
    if let Some(count) = count.filter(|own| own.get() != stored_count as usize) {
        if partition.is_some() {
            return Err(Error::unsupported(
                "one partition cannot have a bucket_num of its own; set the table's 'bucket' first",
            ));
        }
        call.location.alter(&Alteration::default().set("bucket", count.to_string()))?;
    }
    let mut compaction = compaction(call.environment, &call.location.open()?, false);
    if let Some(partition) = partition {
        compaction = compaction.partition(partition);
    }
    compaction.rescale().and_then(|_| success())
}

pub(super) fn expire_partitions(call: &mut Call) -> Result<Rows> {
    let mut options = Vec::new();
    for (argument, key) in PARTITION_EXPIRY {
        options.extend(call.arguments.take::<String>(argument)?.map(|value| (key, value)));
    }
    let table = call.table()?.with_options(options)?;
    if table.options().upkeep.partitions.is_none() || table.schema().partition_keys.is_empty() {
        return Err(Error::invalid_argument(
            "it needs a table with partitions, and the argument expiration_time",
        ));
    }
    let labels = table.expire_partitions()?;
    texts(labels.iter().map(|own| own.replace('/', ", ")).collect(), "No expired partitions.")
}

pub(super) fn expire_snapshots(call: &mut Call) -> Result<Rows> {
    let stored = call.table.options().upkeep.snapshots;
    let max_count =
        call.arguments.take::<NonZeroUsize>("retain_max")?.map_or(stored.max_count, usize::from);
    let retention = Retention {
        min_count: call
            .arguments
            .take::<NonZeroUsize>("retain_min")?
            .map_or(stored.min_count.min(max_count), usize::from),
        max_count,
        time: call.take_age()?.unwrap_or(stored.time),
        step_count: call.arguments.take("max_deletes")?.unwrap_or(stored.step_count),
    };
    if retention.min_count > retention.max_count {
        return Err(Error::invalid_argument("the argument retain_min is above retain_max"));
    }
    numbers([(
        "result",
        call.table()?.expire_by(retention, DeletionMode::Delete)?.snapshots.len() as i64,
    )])
}

pub(super) fn remove_orphan_files(call: &mut Call) -> Result<Rows> {
    let age = call.take_age()?.unwrap_or(DEFAULT_ORPHAN_AGE);
    if age.is_zero() {
        return Err(Error::invalid_argument(
            "the argument older_than must be in the past, as a running job's files look like orphans",
        ));
    }
    let mode = if call.arguments.take("dry_run")? == Some(true) {
        DeletionMode::DryRun
    } else {
        DeletionMode::Delete
    };
    // They say where the work is done.
    call.arguments.take::<usize>("parallelism")?;
    call.arguments.take::<String>("mode")?;
    numbers([("result", call.table()?.force_clean(age, mode)?.files.len() as i64)])
}
