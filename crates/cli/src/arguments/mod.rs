mod alter;
mod catalog;
mod ingest;
mod jobs;
mod reading;
mod upkeep;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use alluvium_connectors::DatabaseAddress;
use alluvium_core::options::parse_size;
use alluvium_core::setting::interval;
use clap::{ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

pub(crate) use alter::AlterCommand;
pub(crate) use catalog::CatalogFlags;
pub(crate) use ingest::IngestCommand;
#[cfg(feature = "kafka")]
pub(crate) use ingest::KafkaClient;
pub(crate) use jobs::{JobCommand, ResyncCommand, RunCommand};
pub(crate) use reading::{Changes, DiffCommand, LookupCommand, Output, ReadCommand, TailCommand};
pub(crate) use upkeep::{
    CleanCommand, ConsumerCommand, DeletionFlags, ExpireCommand, RollbackCommand, TagCommand,
    VerifyCommand,
};
use values::{pair, partition};

/// Write, compact and read Apache Paimon tables without a JVM.
#[derive(Debug, Parser)]
#[command(name = "alluvium", version, max_term_width = 100)]
#[command(after_help = "Example:
  alluvium ingest customers customers.csv --create --primary-key id --show

Alluvium is an independent implementation of Apache Paimon's format.")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub command: AnyCommand,

    #[command(flatten)]
    pub catalog: CatalogFlags,

    /// The memory budget of the process, which may peak a quarter higher. Rows that do not fit go
    /// to --temp-dir [default: 512mb]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, help_heading = "Global options")]
    pub memory: Option<u64>,

    /// A directory on disk for rows that do not fit in memory [default: TMPDIR]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    pub temp_dir: Option<PathBuf>,

    /// Log each step of a write, and what a read skips. Give it twice for more detail
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Global options")]
    pub verbose: u8,

    /// How to write logs, notes and errors on standard error
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        help_heading = "Global options"
    )]
    pub log_format: LogFormat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl Arguments {
    pub(crate) fn of_process() -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches()?;
        let mut own = Self::from_arg_matches(&matches)?;
        own.catalog.warehouse_source = matches.value_source("warehouse");
        Ok(own)
    }
}

impl AnyCommand {
    /// Whether it is meant to run as a service, whose log tells what it does.
    pub(crate) fn is_long(&self) -> bool {
        match self {
            Self::Run(command) => !command.check,
            Self::OfTable(command) => match &**command {
                Command::Ingest(own) => {
                    let is_endless = |input: &PathBuf| {
                        input.starts_with("kafka://")
                            || DatabaseAddress::is_meant(&input.to_string_lossy())
                    };
                    own.commit_interval.is_some()
                        || own.inputs.iter().any(is_endless) && !own.until_end
                }
                Command::Compact(own) => own.watch,
                _ => false,
            },
            _ => false,
        }
    }
}

#[derive(Debug, Subcommand)]
pub(crate) enum AnyCommand {
    #[command(flatten)]
    OfTable(Box<Command>),
    /// Run a job file, which keeps many tables equal to their sources
    #[command(after_help = "Example:\n  alluvium run samples/shop.yaml")]
    Run(RunCommand),
    /// List, inspect, repair or remove named jobs
    #[command(subcommand, after_help = "Example:\n  alluvium job list")]
    Job(JobCommand),
    /// List the warehouse's tables
    #[command(after_help = "Example:\n  alluvium tables")]
    Tables(TablesCommand),
    /// Run SQL from arguments, files or standard input, or open a SQL shell
    #[cfg(feature = "sql")]
    #[command(
        after_help = "Example:\n  alluvium sql -e 'SELECT status, count(*) FROM orders GROUP BY status'"
    )]
    Sql(SqlCommand),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  alluvium completions bash > alluvium.bash")]
    Completions {
        /// The shell that is to load the script
        shell: clap_complete::Shell,
    },
}

#[cfg(feature = "sql")]
#[derive(Debug, Args)]
pub(crate) struct SqlCommand {
    /// Statements to run, after those of any files
    #[arg(short = 'e', long = "execute", value_name = "SQL", allow_hyphen_values = true)]
    pub statements: Vec<String>,

    /// Statements that lack their -e, taken only to say so
    #[arg(hide = true)]
    pub stray_words: Vec<String>,

    /// A script to run, or - for standard input
    #[arg(short, long = "file", value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// Keep the tables of the INSERTs current, exactly once, as a job of this name
    #[arg(long, value_name = "NAME")]
    pub job: Option<String>,

    /// Stop once streaming queries have caught up with their tables [default: follow them until you
    /// stop it]
    #[arg(long)]
    pub until_end: bool,

    /// Let a changed or a new query replace the rows of the table that it keeps current
    #[arg(long)]
    pub rebuild: bool,

    /// Serve Prometheus metrics there, as in 127.0.0.1:9464
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics_address: Option<String>,

    #[command(flatten)]
    pub store: StoreFlags,

    /// How to print rows [default: table on a terminal, otherwise csv]
    #[arg(long, value_name = "FORMAT")]
    pub output: Option<Output>,
}

#[derive(Debug, Args)]
pub(crate) struct TablesCommand {
    /// List only the tables of this database
    pub database: Option<String>,

    #[command(flatten)]
    pub store: StoreFlags,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct StoreFlags {
    /// An option of the warehouse's store, such as s3.endpoint
    #[arg(short = 'o', long = "option", value_name = "KEY=VALUE", value_parser = pair)]
    pub options: Vec<(String, String)>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Write rows or change events from files, standard input or Kafka
    #[command(after_help = "Examples:
  alluvium ingest customers customers.csv --create --primary-key id
  alluvium ingest 'lake.{table}' 'kafka://localhost:9092/shop.public.*' \\
    --format debezium-json --create --job shop")]
    Ingest(Box<IngestCommand>),
    /// Print a table's rows, or those of a system table such as 'orders$files'
    #[command(
        after_help = "Example:\n  alluvium read orders --columns order_id,status --where 'amount >= 100' --output jsonl"
    )]
    Read(ReadCommand),
    /// Print a table's rows, and then each insert, update and delete as it is committed
    #[command(after_help = "Example:\n  alluvium tail orders --consumer audit --output jsonl")]
    Tail(TailCommand),
    /// Print the rows that have these primary keys
    #[command(after_help = "Example:\n  alluvium lookup orders 1001 1002")]
    Lookup(LookupCommand),
    /// Compare a table with another table or a file, and print the keys that differ
    #[command(after_help = "Example:\n  alluvium diff customers customers.csv")]
    Diff(DiffCommand),
    /// Merge a table's files so that it reads faster
    #[command(after_help = "Example:\n  alluvium compact orders --full")]
    Compact(CompactCommand),
    /// Change a table's columns or stored options
    #[command(
        after_help = "Example:\n  alluvium alter orders --add-column note=STRING -o bucket=8 --reset write-only"
    )]
    Alter(AlterCommand),
    /// Show a table's columns, options and size, and what needs attention
    #[command(after_help = "Example:\n  alluvium describe orders")]
    Describe(DescribeCommand),
    /// Read every file of a table, and report any that is missing or damaged
    #[command(after_help = "Example:\n  alluvium verify orders")]
    Verify(VerifyCommand),
    /// Delete old snapshots, and the files that only they use
    #[command(after_help = "Example:\n  alluvium expire orders --retain 5 --dry-run")]
    Expire(ExpireCommand),
    /// Delete the files that failed jobs have left behind
    #[command(after_help = "Example:\n  alluvium clean orders --older-than 1d --dry-run")]
    Clean(CleanCommand),
    /// Create, delete or list tags. A tag names a snapshot, and keeps it from expiring
    #[command(subcommand, after_help = "Example:\n  alluvium tag create orders month-end")]
    Tag(TagCommand),
    /// List, reset or delete the consumers that keep a table's snapshots from expiring
    #[command(subcommand, after_help = "Example:\n  alluvium consumer list orders")]
    Consumer(ConsumerCommand),
    /// Go back to an earlier snapshot, deleting the later ones
    #[command(after_help = "Example:\n  alluvium rollback orders --snapshot 3 --dry-run")]
    Rollback(RollbackCommand),
}

impl Command {
    pub(crate) fn target(&mut self) -> &mut Target {
        match self {
            Self::Ingest(command) => &mut command.target,
            Self::Read(ReadCommand { target, .. })
            | Self::Tail(TailCommand { target, .. })
            | Self::Lookup(LookupCommand { target, .. })
            | Self::Diff(DiffCommand { target, .. })
            | Self::Compact(CompactCommand { target, .. })
            | Self::Alter(AlterCommand { target, .. })
            | Self::Describe(DescribeCommand { target, .. })
            | Self::Verify(VerifyCommand { target, .. })
            | Self::Expire(ExpireCommand { target, .. })
            | Self::Clean(CleanCommand { target, .. })
            | Self::Rollback(RollbackCommand { target, .. })
            | Self::Consumer(
                ConsumerCommand::List { target, .. }
                | ConsumerCommand::Reset { target, .. }
                | ConsumerCommand::Delete { target, .. },
            )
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
    /// The table: NAME, DATABASE.NAME, or the path or URL of its directory. compact, expire, clean and
    /// verify also take a pattern, as in 'shop.*'
    pub table: String,

    /// A Paimon option, such as write-only=true. `ingest --create` and `alter` store it in the table, and
    /// other commands use it for this run. Storage options, such as s3.endpoint, are never stored
    #[arg(short = 'o', long = "option", value_name = "KEY=VALUE", value_parser = pair)]
    pub options: Vec<(String, String)>,
}

#[derive(Debug, Args)]
pub(crate) struct CompactCommand {
    #[command(flatten)]
    pub target: Target,

    /// Merge all files of each bucket [default: only those that the table's options call for]
    #[arg(long)]
    pub full: bool,

    /// Rewrite the rows into a new number of buckets, after `alter -o bucket=N`
    #[arg(long, conflicts_with = "full")]
    pub rescale: bool,

    /// Keep compacting and expiring while other jobs write, until you stop it
    #[arg(long, conflicts_with = "rescale")]
    pub watch: bool,

    /// How often --watch looks for new files
    #[arg(long, value_name = "TIME", value_parser = interval, default_value = "1s", requires = "watch")]
    pub interval: Duration,

    /// Serve Prometheus metrics there, as in 127.0.0.1:9464
    #[arg(long, value_name = "HOST:PORT", requires = "watch")]
    pub metrics_address: Option<String>,

    /// Compact only the partitions with these values. You can repeat the flag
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
