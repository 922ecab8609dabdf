use std::path::PathBuf;

use alluvium::{Filter, Version};
use alluvium_core::setting::instant;
use clap::{Args, ValueEnum};

use super::Target;
use super::values::versions;

#[derive(Debug, Args)]
pub(crate) struct ReadCommand {
    #[command(flatten)]
    pub target: Target,

    #[command(flatten)]
    pub printing: Printing,

    /// Only the rows that pass a condition, as in "status IN ('paid', 'packed') AND amount > 100"
    #[arg(long = "where", visible_alias = "filter", value_name = "CONDITION")]
    pub filters: Vec<Filter>,

    /// At most N rows [default: 100 in a table on a terminal, otherwise all]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,

    #[command(flatten)]
    pub travel: TimeTravel,

    /// Print what changed after A, up to and including B. Each is a tag, a snapshot or a time
    #[arg(long, value_name = "A,B", value_parser = versions, conflicts_with = "TimeTravel", help_heading = "History")]
    pub between: Option<(Version, Version)>,

    /// What --between prints [default: diff between two tags; otherwise changelog if the table
    /// has one, and delta if not]
    #[arg(long, requires = "between", help_heading = "History")]
    pub changes: Option<Changes>,
}

#[derive(Debug, Args)]
pub(crate) struct TailCommand {
    #[command(flatten)]
    pub target: Target,

    #[command(flatten)]
    pub printing: Printing,

    /// Start with the changes of this snapshot [default: start with all current rows]
    #[arg(long, value_name = "N", group = "start")]
    pub from_snapshot: Option<i64>,

    /// Start with the changes from this time on
    #[arg(long, value_name = "TIME", value_parser = instant, group = "start")]
    pub from_time: Option<i64>,

    /// Start with the next commit
    #[arg(long, group = "start")]
    pub from_now: bool,

    /// Save the progress under this name, and resume from there next time. Snapshots do not
    /// expire until they are read
    #[arg(long, value_name = "ID")]
    pub consumer: Option<String>,

    /// Stop after the latest snapshot [default: wait for more until you stop it]
    #[arg(long)]
    pub until_end: bool,

    /// Serve Prometheus metrics there, as in 127.0.0.1:9464
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics_address: Option<String>,

    /// Publish the changes there as Debezium JSON, keyed by the primary key
    #[cfg(feature = "kafka")]
    #[arg(
        long,
        value_name = "kafka://HOST:PORT/TOPIC",
        conflicts_with = "output",
        help_heading = "Kafka"
    )]
    pub to: Option<String>,

    #[cfg(feature = "kafka")]
    #[command(flatten)]
    pub kafka: super::KafkaClient,
}

#[derive(Debug, Args)]
pub(crate) struct DiffCommand {
    #[command(flatten)]
    pub target: Target,

    /// Another table, or a file or directory of CSV, JSON Lines or Parquet, or the address of
    /// the table's database
    pub other: String,

    /// The database's tables, as in 'shop_*.orders' [default: those that the table's job mirrors, or
    /// else the one of its name]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub source_table: Vec<String>,

    /// Compare only these columns, beside the key [default: all, which both sides must have]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Option<Vec<String>>,

    /// Print at most this many keys. All are counted
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,

    /// Print each key, and then the counts, as a line of JSON
    #[arg(long)]
    pub json: bool,

    #[command(flatten)]
    pub input: super::ingest::InputFlags,
}

#[derive(Debug, Args)]
pub(crate) struct LookupCommand {
    #[command(flatten)]
    pub target: Target,

    /// A value of the primary key. Write a key of several columns as a=1,b=2
    #[arg(value_name = "KEY", required_unless_present = "key_file", allow_negative_numbers = true)]
    pub keys: Vec<String>,

    /// Read the keys from a file, or from standard input with -. A .csv, .jsonl or .parquet file
    /// has the key's columns, and any other has one key on each line
    #[arg(long = "keys", value_name = "FILE")]
    pub key_file: Option<PathBuf>,

    #[command(flatten)]
    pub printing: Printing,

    #[command(flatten)]
    pub travel: TimeTravel,
}

#[derive(Debug, Args)]
pub(crate) struct Printing {
    /// Only these columns, in this order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Option<Vec<String>>,

    /// The format [default: table on a terminal, csv in a pipe]
    #[arg(long)]
    pub output: Option<Output>,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
pub(crate) struct TimeTravel {
    /// The table as it was at this snapshot
    #[arg(long, value_name = "N", help_heading = "History")]
    snapshot: Option<i64>,

    /// The table as it was at this tag
    #[arg(long, value_name = "NAME", help_heading = "History")]
    tag: Option<String>,

    /// The table as it was at this time, such as '2026-03-02 12:00'. A time without an offset is local
    #[arg(long, value_name = "TIME", value_parser = instant, help_heading = "History")]
    as_of: Option<i64>,
}

impl TimeTravel {
    pub(crate) fn version(self) -> Option<Version> {
        self.snapshot
            .map(Version::Snapshot)
            .or(self.tag.map(Version::Tag))
            .or(self.as_of.map(Version::Time))
    }
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Changes {
    /// The rows that each commit added
    Delta,
    /// What the table's changelog-producer wrote
    Changelog,
    /// The rows that are new or different at B
    Diff,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Output {
    Table,
    Csv,
    Jsonl,
    Parquet,
    Arrow,
}
