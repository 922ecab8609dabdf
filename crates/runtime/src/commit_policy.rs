use std::time::Duration;

/// When to commit, besides at the end of input. Whichever comes first counts.
#[derive(Debug, Clone, Copy, Default)]
pub struct CommitPolicy {
    /// At each [`SourceEvent::EndOfFile`](crate::SourceEvent::EndOfFile).
    pub per_file: bool,
    /// Once this many rows have been read since the last commit that rows or files called for.
    pub row_count: Option<usize>,
    /// This long after the last checkpoint began.
    pub interval: Option<Duration>,
}
