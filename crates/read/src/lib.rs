//! Reads a snapshot: plans it as one split per bucket, and merges each split's files.

mod changelog_read;
mod split;
mod split_reader;
mod summary;
mod table_read;

pub use changelog_read::{ChangeBatch, ChangelogRead};
pub use split::{Split, plan, plan_latest};
pub use summary::{BucketSummary, LevelSummary, SnapshotSummary};
pub use table_read::TableRead;
