//! Named jobs, which go on from where they last committed.

mod journal;
mod replay;
mod state;

use alluvium::{JobCommit, TableCommitter};
use alluvium_core::{Error, Result};

pub use journal::{JournalSpec, JournalSummary};
pub use replay::{Bookmark, Replay};
pub(crate) use state::JobState;

/// What makes a run one of a job that resumes, exactly once.
#[derive(Debug, Clone)]
pub struct Job {
    /// The commit user of its snapshots.
    pub name: String,
    /// The user's finding, should a crash and expiry hide the outcome of the job's last commit.
    pub assume_committed: Option<bool>,
}

impl Job {
    /// The job's last commit to the committer's table.
    fn recover(&self, committer: &TableCommitter) -> Result<Option<JobCommit>> {
        match self.assume_committed {
            Some(assumed) => committer.recover_assuming(assumed),
            None => committer.recover(),
        }
    }
}

fn overtaken(job: &str) -> Error {
    Error::conflict(format!("another copy of job {job:?} has committed; this copy stops"))
}
