//! Hides the async object store behind blocking calls.

use alluvium_core::{Error, Result};
use tokio::runtime::{Builder, Runtime};

/// A private runtime. Callers wait on a plain channel, because `block_on` would panic inside
/// their own tokio runtime.
#[derive(Debug)]
pub(crate) struct IoRuntime(Option<Runtime>);

impl IoRuntime {
    pub(super) fn start() -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("io").build();
        Ok(Self(Some(runtime.map_err(Error::io)?)))
    }

    pub(crate) fn wait<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        if let Some(runtime) = &self.0 {
            runtime.spawn(async move { drop(sender.send(future.await)) });
        }
        receiver.recv().map_err(|_| Error::internal("an I/O task was lost"))
    }
}

impl Drop for IoRuntime {
    fn drop(&mut self) {
        // A plain drop blocks, which panics in async code.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
