//! A fixed number of threads for compactions, which bounds the memory that they take together.

use alluvium_core::{Error, ErrorKind, Result, catch_panic};
use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

type Job = Box<dyn FnOnce() + Send>;

/// The threads end when this is dropped. The queue holds at most one job per open bucket.
#[derive(Debug)]
pub(super) struct BackgroundThreads {
    queue: Sender<Job>,
}

/// The result of background work, once it has one.
#[derive(Debug)]
pub struct BackgroundTask<T> {
    result: Receiver<Result<T>>,
}

impl BackgroundThreads {
    pub(super) fn start(thread_count: usize) -> Result<Self> {
        let (queue, jobs) = unbounded::<Job>();
        for index in 0..thread_count {
            let jobs = jobs.clone();
            std::thread::Builder::new()
                .name(format!("compact-{index}"))
                .spawn(move || jobs.iter().for_each(|job| job()))
                .map_err(Error::io)?;
        }
        Ok(Self { queue })
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> BackgroundTask<T> {
        let (sender, result) = bounded(1);
        let job = move || drop(sender.send(catch_panic(ErrorKind::Internal, work)));
        // A failed send drops the job's sender, which `wait` reports.
        let _ = self.queue.send(Box::new(job));
        BackgroundTask { result }
    }
}

impl<T> BackgroundTask<T> {
    /// Whether [`Self::wait`] would return at once.
    pub fn is_done(&self) -> bool {
        !self.result.is_empty()
    }

    /// Blocks until the work ends.
    pub fn wait(self) -> Result<T> {
        self.result.recv().map_err(|_| Error::internal("a background task was lost"))?
    }
}
