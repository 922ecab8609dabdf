//! Runs DataFusion's futures for callers that block, and stops them on request.

use std::sync::Arc;
use std::thread::{self, Builder};

use alluvium_core::{Cancellation, Error, ErrorKind, Result, catch_panic};
use alluvium_runtime::JobControl;
use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio_util::sync::CancellationToken;

/// Planning recurses as deeply as a query nests.
const STACK_SIZE_BYTES: usize = 64 << 20;

/// It waits only on threads of its own, so its callers may be inside tokio.
#[derive(Debug, Clone)]
pub(crate) struct Executor {
    handle: Handle,
    _runtime: Arc<BackgroundRuntime>,
}

#[derive(Debug)]
struct BackgroundRuntime(Option<Runtime>);

/// Stops a [`Session`](crate::Session)'s running statement from another thread.
#[derive(Debug, Clone, Default)]
pub struct Interrupter(Arc<Mutex<Running>>);

#[derive(Debug, Default)]
struct Running {
    queries: CancellationToken,
    work: Cancellation,
    /// And whether its input is endless.
    job: Option<(JobControl, bool)>,
}

impl Executor {
    pub(crate) fn new(thread_count: usize) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.worker_threads(thread_count).thread_name("sql").thread_stack_size(STACK_SIZE_BYTES);
        let runtime = builder.enable_time().build().map_err(Error::io)?;
        Ok(Self {
            handle: runtime.handle().clone(),
            _runtime: BackgroundRuntime(Some(runtime)).into(),
        })
    }

    pub(crate) fn wait<T: Send>(
        &self,
        future: impl Future<Output = Result<T>> + Send,
    ) -> Result<T> {
        with_deep_stack(|| self.handle.block_on(future))
    }

    /// `work` may block. It gets the means to wait for futures.
    pub(crate) fn start(&self, work: impl FnOnce(&Handle) + Send + 'static) -> Result<()> {
        let executor = self.clone();
        query_thread().spawn(move || work(&executor.clone().handle)).map(drop).map_err(Error::io)
    }
}

/// A panic becomes an error.
pub(crate) fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = query_thread().spawn_scoped(scope, || catch_panic(ErrorKind::Internal, work));
        worker
            .map_err(Error::io)?
            .join()
            .map_err(|_| Error::internal("a query's thread has failed"))?
    })
}

fn query_thread() -> Builder {
    Builder::new().name("query".into()).stack_size(STACK_SIZE_BYTES)
}

/// An ordinary drop would wait, which panics inside tokio.
impl Drop for BackgroundRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Interrupter {
    /// An endless INSERT commits what it has, and succeeds. Any other statement fails with
    /// [`ErrorKind::Cancelled`] and changes nothing, unless it has committed already.
    pub fn interrupt(&self) {
        let running = self.0.lock();
        match &running.job {
            Some((job, true)) => return job.stop(),
            Some((job, false)) => job.cancel(),
            None => {}
        }
        running.queries.cancel();
        running.work.cancel();
    }

    pub(crate) fn start_statement(&self) {
        *self.0.lock() = Running::default();
    }

    pub(crate) fn watch_job(&self, job: JobControl, is_endless: bool) -> Result<()> {
        let mut running = self.0.lock();
        running.job = Some((job, is_endless));
        running.work.check()
    }

    pub(crate) fn query_token(&self) -> CancellationToken {
        self.0.lock().queries.child_token()
    }

    pub(crate) fn cancellation(&self) -> Cancellation {
        self.0.lock().work.clone()
    }
}
