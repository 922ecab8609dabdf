mod alter;
mod reading;
mod upkeep;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use alluvium::DataType;
use alluvium_connectors::{DateOrder, DecimalMark, InputOptions, NumericDates};
use alluvium_core::options::parse_size;
use clap::builder::RangedU64ValueParser;
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};

pub(crate) use alter::AlterCommand;
pub(crate) use reading::{Changes, LookupCommand, Output, ReadCommand, TailCommand};
pub(crate) use upkeep::{
    CleanCommand, DeletionFlags, ExpireCommand, RollbackCommand, TagCommand, VerifyCommand,
};
use values::{column_type, interval, pair, partition};

/// Write, compact and read Apache Paimon tables without a JVM.
#[derive(Debug, Parser)]
#[command(name = "alluvium", version, max_term_width = 100)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: AnyCommand,

    /// The directory that holds the databases: a path, or an s3, oss, gs, abfs or hdfs URL
    #[arg(
        short,
        long,
        global = true,
        value_name = "DIR|URL",
        env = "ALLUVIUM_WAREHOUSE",
        default_value = "./warehouse",
        help_heading = "Global options"
    )]
    pub warehouse: PathBuf,

    /// The budget for buffers, queues, open files and compaction
    #[arg(long, global = true, value_name = "SIZE", default_value = "512mb", value_parser = parse_size, help_heading = "Global options")]
    pub memory: u64,

    /// Where rows that exceed the budget are spilled [default: TMPDIR]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    pub temp_dir: Option<PathBuf>,

    /// Log each station of a write; twice for spills and closed writers too
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Global options")]
    pub verbose: u8,
}

#[derive(Debug, Subcommand)]
pub(crate) enum AnyCommand {
    #[command(flatten)]
    OfTable(Box<Command>),
    /// Run Paimon's SQL: from arguments, files, standard input or a shell
    #[cfg(feature = "sql")]
    #[command(
        after_help = "Example:\n  alluvium sql -e 'SELECT status, count(*) FROM orders GROUP BY status'"
    )]
    Sql(SqlCommand),
}

#[cfg(feature = "sql")]
#[derive(Debug, Args)]
pub(crate) struct SqlCommand {
    /// Statements to run, after those of any files
    #[arg(short = 'e', long = "execute", value_name = "SQL", allow_hyphen_values = true)]
    pub statements: Vec<String>,

    /// A script to run, or - for standard input
    #[arg(short, long = "file", value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// An option of the warehouse's store, such as s3.endpoint
    #[arg(short = 'o', long = "option", value_name = "KEY=VALUE", value_parser = pair)]
    pub options: Vec<(String, String)>,

    /// How to print rows [default: table on a terminal, otherwise csv]
    #[arg(long, value_name = "FORMAT")]
    pub output: Option<Output>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Write rows from files or standard input to a table
    #[command(
        after_help = "Example:\n  alluvium ingest orders orders.csv --create --primary-key order_id -o bucket=4"
    )]
    Ingest(Box<IngestCommand>),
    /// Print a table's rows, or those of a system table such as 'orders$files'
    #[command(
        after_help = "Example:\n  alluvium read orders --columns order_id,status --where 'amount >= 100' --output jsonl"
    )]
    Read(ReadCommand),
    /// Follow a table: print its rows and then their changes, each after its kind
    #[command(after_help = "Example:\n  alluvium tail orders --consumer audit --output jsonl")]
    Tail(TailCommand),
    /// Print the rows that have these primary keys
    #[command(after_help = "Example:\n  alluvium lookup orders 1001 1002")]
    Lookup(LookupCommand),
    /// Merge a table's files so that it reads faster
    #[command(after_help = "Example:\n  alluvium compact orders --full --partition dt=2024-02-29")]
    Compact(CompactCommand),
    /// Change a table's columns or stored options
    #[command(
        after_help = "Example:\n  alluvium alter orders --add-column note=STRING -o bucket=8 --reset write-only"
    )]
    Alter(AlterCommand),
    /// Show a table's schema, options and levels, and what needs attention
    #[command(after_help = "Example:\n  alluvium describe shop.orders")]
    Describe(DescribeCommand),
    /// Read every file of a snapshot, and check it against its manifests
    #[command(after_help = "Example:\n  alluvium verify orders")]
    Verify(VerifyCommand),
    /// Delete old snapshots, and the files that only they name
    #[command(after_help = "Example:\n  alluvium expire orders --retain 5 --dry-run")]
    Expire(ExpireCommand),
    /// Delete the files that failed jobs have left behind
    #[command(after_help = "Example:\n  alluvium clean orders --older-than 1d --dry-run")]
    Clean(CleanCommand),
    /// Create, delete or list the names that keep snapshots
    #[command(subcommand, after_help = "Example:\n  alluvium tag create orders --tag month-end")]
    Tag(TagCommand),
    /// Go back to an earlier snapshot, deleting the later ones
    #[command(after_help = "Example:\n  alluvium rollback orders --tag month-end")]
    Rollback(RollbackCommand),
}

impl Command {
    pub(crate) fn target(&mut self) -> &mut Target {
        match self {
            Self::Ingest(command) => &mut command.target,
            Self::Read(ReadCommand { target, .. })
            | Self::Tail(TailCommand { target, .. })
            | Self::Lookup(LookupCommand { target, .. })
            | Self::Compact(CompactCommand { target, .. })
            | Self::Alter(AlterCommand { target, .. })
            | Self::Describe(DescribeCommand { target, .. })
            | Self::Verify(VerifyCommand { target, .. })
            | Self::Expire(ExpireCommand { target, .. })
            | Self::Clean(CleanCommand { target, .. })
            | Self::Rollback(RollbackCommand { target, .. })
            | Self::Tag(
                TagCommand::Create { target, .. }
                | TagCommand::Delete { target, .. }
                | TagCommand::List { target, .. },
            ) => target,
        }
    }
}

/// The table that a command is about.
#[derive(Debug, Args)]
pub(crate) struct Target {
    /// NAME, DATABASE.NAME, or the path or URL of a table's directory
    pub table: String,

    /// A Paimon option: stored by --create and alter, otherwise for this run. Those of a store, such
    /// as s3.endpoint, are never stored
    #[arg(short = 'o', long = "option", value_name = "KEY=VALUE", value_parser = pair)]
    pub options: Vec<(String, String)>,
}

#[derive(Debug, Args)]
pub(crate) struct IngestCommand {
    #[command(flatten)]
    pub target: Target,

    /// Files, directories (their files in name order), or - for standard input
    #[arg(required = true, value_name = "INPUT")]
    pub inputs: Vec<PathBuf>,

    /// Create the table from the input's columns if it is missing
    #[arg(long, help_heading = "Table")]
    pub create: bool,

    /// The columns that identify a row [default: none; rows are appended]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Table")]
    pub primary_key: Vec<String>,

    /// The columns that split the table into directories
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Table")]
    pub partition_by: Vec<String>,

    /// A column's type, in place of the inferred one, as in 'amount=DECIMAL(12, 2)'
    #[arg(long = "column", value_name = "NAME=TYPE", value_parser = column_type, help_heading = "Table")]
    pub column_types: Vec<(String, DataType)>,

    /// The inputs' format [default: by extension]
    #[arg(long, help_heading = "Input")]
    pub format: Option<InputFormat>,

    /// The character between CSV fields, or 'tab' [default: from the header]
    #[arg(long, value_name = "CHAR", value_parser = InputOptions::parse_delimiter, help_heading = "Input")]
    pub delimiter: Option<u8>,

    /// Lines to pass over at the start of each text file
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Input")]
    pub skip_lines: u64,

    /// CSV text that means null, besides the empty field
    #[arg(long, value_name = "TEXT", help_heading = "Input")]
    pub null: Option<String>,

    /// The encoding of text that is neither UTF-8 nor UTF-16, as in windows-1252
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub encoding: Option<String>,

    /// point or comma, for CSV numbers such as 1,234 [default: from the column's other values]
    #[arg(long, value_name = "MARK", help_heading = "Input")]
    pub decimal_mark: Option<DecimalMark>,

    /// dmy or mdy, for dates such as 02/03/2026 [default: from the column's other values]
    #[arg(long, value_name = "ORDER", help_heading = "Input")]
    pub date_order: Option<DateOrder>,

    /// What a number means in a date column: yyyymmdd, excel, seconds, millis or micros
    #[arg(long, value_name = "UNIT", help_heading = "Input")]
    pub numeric_dates: Option<NumericDates>,

    /// Add bad records to this file, with their places and reasons, and go on
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub dead_letter: Option<PathBuf>,

    /// Resume from where this job last committed, so that each row is written exactly once
    #[arg(long, value_name = "ID", help_heading = "Commits")]
    pub job: Option<String>,

    /// Whether the job's last commit is in the table, when Alluvium says that it cannot tell
    #[arg(long, value_name = "true|false", requires = "job", help_heading = "Commits")]
    pub assume_committed: Option<bool>,

    /// Go on in the file where the job stopped, though it has changed after the committed rows
    #[arg(long, requires = "job", help_heading = "Commits")]
    pub resume_repaired: bool,

    /// Commit after each file [default: one commit at the end]
    #[arg(long, help_heading = "Commits")]
    pub commit_per_file: bool,

    /// Commit after every N rows
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..), help_heading = "Commits")]
    pub commit_rows: Option<usize>,

    /// Commit this often, as in 10s. A pipe then counts as endless: a signal commits what was read
    #[arg(long, value_name = "TIME", value_parser = interval, help_heading = "Commits")]
    pub commit_interval: Option<Duration>,

    /// Replace the partitions that the input has rows for, or a table without partitions
    #[arg(long, conflicts_with_all = ["commit_per_file", "commit_rows", "commit_interval"], help_heading = "Commits")]
    pub overwrite: bool,

    /// Overwrite exactly the partitions with these values, even if the input has no rows for them
    #[arg(long, value_name = "A=1,B=2", value_parser = partition, requires = "overwrite", help_heading = "Commits")]
    pub partition: Option<Partition>,

    /// The number of writer tasks [default: sink.parallelism, or one per core]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub parallelism: Option<usize>,

    /// Print the table's first rows afterwards
    #[arg(long, conflicts_with = "json")]
    pub show: bool,

    /// Print the summary as JSON on standard output
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct CompactCommand {
    #[command(flatten)]
    pub target: Target,

    /// Merge each bucket into one sorted run [default: only what the table's options call for]
    #[arg(long)]
    pub full: bool,

    /// Rewrite the partitions whose number of buckets is not the table's 'bucket'
    #[arg(long, conflicts_with = "full")]
    pub rescale: bool,

    /// Keep compacting and expiring as other jobs write, until a signal
    #[arg(long, conflicts_with = "rescale")]
    pub watch: bool,

    /// How often --watch looks for new files
    #[arg(long, value_name = "TIME", value_parser = interval, default_value = "1s", requires = "watch")]
    pub interval: Duration,

    /// Only the partitions with these values; repeat it for more
    #[arg(long = "partition", value_name = "A=1,B=2", value_parser = partition)]
    pub partitions: Vec<Partition>,

    /// Print the summary as JSON on standard output
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct DescribeCommand {
    #[command(flatten)]
    pub target: Target,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Partition(pub Vec<(String, String)>);

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum InputFormat {
    Parquet,
    Csv,
    Jsonl,
}
