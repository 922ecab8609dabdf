use alluvium::{JobCommit, TableCommitter};
use alluvium_core::{Error, Result};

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
    pub(crate) fn recover(&self, committer: &TableCommitter) -> Result<Option<JobCommit>> {
        match self.assume_committed {
            Some(assumed) => committer.recover_assuming(assumed),
            None => committer.recover(),
        }
    }
}

pub(crate) fn overtaken(job: &str) -> Error {
    Error::conflict(format!("another copy of job {job:?} has committed; this copy stops"))
}
