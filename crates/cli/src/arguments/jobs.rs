use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::StoreFlags;

#[derive(Debug, Args)]
pub(crate) struct RunCommand {
    /// The job file, in the form of Flink CDC's pipeline YAML
    pub file: PathBuf,

    /// Stop once the tables have what the source has now, and fail if a table has stopped [default: wait
    /// for more until you stop it]
    #[arg(long)]
    pub until_end: bool,

    /// Print what the job would do to each table, and write nothing
    #[arg(long)]
    pub check: bool,

    /// Serve Prometheus metrics there, as in 127.0.0.1:9464
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics_address: Option<String>,

    #[command(flatten)]
    pub store: StoreFlags,

    /// Print the summary or the plan as JSON on standard output
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum JobCommand {
    /// List the warehouse's jobs
    #[command(after_help = "Example:\n  alluvium job list")]
    List {
        #[command(flatten)]
        flags: JobFlags,
    },
    /// Show a job's position and lag, and the state and last commit of each of its tables
    #[command(after_help = "Example:\n  alluvium job show shop")]
    Show {
        /// The job's name
        name: String,
        #[command(flatten)]
        flags: JobFlags,
    },
    /// Rebuild one table from its source, and swap the new rows in. If the job is not running, this
    /// runs it until the end of its input
    #[command(after_help = "Example:\n  alluvium job resync shop --table lake.orders")]
    Resync(ResyncCommand),
    /// Remove a job's records, and its replication slot and publication. Its tables keep their rows
    #[command(after_help = "Example:\n  alluvium job drop shop")]
    Drop {
        /// The job's name
        name: String,
        /// Leave the slot and the publication, as when the database is gone
        #[arg(long)]
        keep_slot: bool,
        #[command(flatten)]
        flags: JobFlags,
    },
}

#[derive(Debug, Args)]
pub(crate) struct ResyncCommand {
    /// The job's name
    pub name: String,

    /// The table, as `job show` names it
    #[arg(long, value_name = "TABLE")]
    pub table: String,

    /// Take only Kafka's messages from this time on, or with earliest all that are left [default: all,
    /// and fail if retention has deleted some]
    #[cfg(feature = "kafka")]
    #[arg(long, value_name = "WHERE")]
    pub start: Option<alluvium_connectors::KafkaStart>,

    /// The job file, for a job that is not running [default: where its last run had it]
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,

    #[command(flatten)]
    pub flags: JobFlags,
}

#[derive(Debug, Args)]
pub(crate) struct JobFlags {
    #[command(flatten)]
    pub store: StoreFlags,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl JobCommand {
    pub(crate) fn flags(&self) -> &JobFlags {
        match self {
            Self::List { flags }
            | Self::Show { flags, .. }
            | Self::Resync(ResyncCommand { flags, .. })
            | Self::Drop { flags, .. } => flags,
        }
    }
}
