use std::time::Duration;

use alluvium_core::setting::age;
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args, Subcommand};

use super::Target;

#[derive(Debug, Clone, Copy, Args)]
pub(crate) struct DeletionFlags {
    /// List what would be deleted, and change nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Print what is deleted as JSON on standard output
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ExpireCommand {
    #[command(flatten)]
    pub target: Target,

    /// Keep the newest N snapshots [default: by the table's options, at least 10]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=i32::MAX as u64))]
    pub retain: Option<usize>,

    /// Keep what is needed to read the table as of this long ago [default: by the table's options, 1h]
    #[arg(long, value_name = "TIME", value_parser = age)]
    pub older_than: Option<Duration>,

    #[command(flatten)]
    pub flags: DeletionFlags,
}

#[derive(Debug, Args)]
pub(crate) struct CleanCommand {
    #[command(flatten)]
    pub target: Target,

    /// Delete only files of at least this age
    #[arg(long, value_name = "TIME", value_parser = age, default_value = "1d")]
    pub older_than: Duration,

    /// Allow an age under an hour. That can delete the files of a running job, which then fails
    #[arg(long)]
    pub force: bool,

    #[command(flatten)]
    pub flags: DeletionFlags,
}

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("to").required(true))]
pub(crate) struct RollbackCommand {
    #[command(flatten)]
    pub target: Target,

    /// Go back to this snapshot
    #[arg(long, value_name = "N", group = "to")]
    pub snapshot: Option<i64>,

    /// Go back to this tag, even if its snapshot has expired
    #[arg(long, value_name = "NAME", group = "to")]
    pub tag: Option<String>,

    #[command(flatten)]
    pub flags: DeletionFlags,
}

#[derive(Debug, Subcommand)]
pub(crate) enum TagCommand {
    /// Name a snapshot, and keep its files from expiring
    #[command(after_help = "Example:\n  alluvium tag create orders before-backfill --retain 30d")]
    Create {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        name: TagName,
        /// The snapshot [default: the latest]
        #[arg(long, value_name = "N")]
        snapshot: Option<i64>,
        /// Let the tag expire after this long, as in 30d
        #[arg(long, value_name = "TIME", value_parser = age)]
        retain: Option<Duration>,
        /// Print the tag as JSON on standard output
        #[arg(long)]
        json: bool,
    },
    /// Delete a tag, and the files that only it has kept
    #[command(after_help = "Example:\n  alluvium tag delete orders before-backfill")]
    Delete {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        name: TagName,
        #[command(flatten)]
        flags: DeletionFlags,
    },
    /// Show the tags
    #[command(after_help = "Example:\n  alluvium tag list orders")]
    List {
        #[command(flatten)]
        target: Target,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum ConsumerCommand {
    /// Show the consumers, and how far each has read
    #[command(after_help = "Example:\n  alluvium consumer list orders")]
    List {
        #[command(flatten)]
        target: Target,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a consumer read on from another snapshot. Stop its reader first
    #[command(after_help = "Example:\n  alluvium consumer reset orders audit --latest")]
    #[command(group = ArgGroup::new("to").required(true))]
    Reset {
        #[command(flatten)]
        target: Target,
        /// The consumer's name
        name: String,
        /// The first snapshot that it is to read
        #[arg(long, value_name = "N", group = "to")]
        snapshot: Option<i64>,
        /// Skip all that is committed now
        #[arg(long, group = "to")]
        latest: bool,
    },
    /// Forget a consumer, so that the snapshots which it has not read can expire
    #[command(after_help = "Example:\n  alluvium consumer delete orders audit")]
    Delete {
        #[command(flatten)]
        target: Target,
        /// The consumer's name
        name: String,
    },
}

#[derive(Debug, Args)]
pub(crate) struct TagName {
    /// The tag's name
    #[arg(required_unless_present = "tag")]
    name: Option<String>,

    /// The same as NAME
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    tag: Option<String>,
}

impl TagName {
    pub(crate) fn get(&self) -> &str {
        self.name.as_deref().or(self.tag.as_deref()).unwrap_or_default()
    }
}

#[derive(Debug, Args)]
pub(crate) struct VerifyCommand {
    #[command(flatten)]
    pub target: Target,

    /// The snapshot to check [default: the latest]
    #[arg(long, value_name = "N")]
    pub snapshot: Option<i64>,

    /// Print the findings as JSON on standard output
    #[arg(long)]
    pub json: bool,
}
