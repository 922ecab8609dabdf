//! The memory and threads that all tables of a program share.

mod background;
mod cache;
mod io_runtime;
mod memory_plan;
mod memory_pool;
mod permits;
mod store_health;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use alluvium_core::{Error, Result};
use rayon::prelude::*;

use crate::{Clock, Ids};
pub use background::BackgroundTask;
use background::BackgroundThreads;
pub use cache::CacheShare;
pub(crate) use io_runtime::{IoRuntime, IoTask};
pub use memory_plan::MemoryPlan;
pub use memory_pool::{MemoryAccount, MemoryHolder, MemoryPool};
pub use permits::Permit;
use permits::Permits;
pub use store_health::StoreHealth;

/// Below this, handing work to other threads costs more than it saves.
const MIN_PARALLEL_SIZE_BYTES: usize = 256 << 10;
/// The runtimes allocate by the number of threads, and panic if they cannot start them.
const MAX_THREAD_COUNT: usize = 4096;

/// Owns the memory budget and the threads for computing, compacting and I/O.
///
/// Clones share them. Tables opened with one context stay within one budget together.
#[derive(Debug, Clone)]
pub struct Context(Arc<Resources>);

#[derive(Debug)]
struct Resources {
    plan: MemoryPlan,
    is_budget_given: bool,
    write_buffers: Arc<MemoryPool>,
    flush_permits: Arc<Permits>,
    stream_permits: Arc<Permits>,
    backlog_permits: Arc<Permits>,
    cache_permits: Arc<Permits>,
    manifest_permits: Arc<Permits>,
    split_permits: Arc<Permits>,
    upload_permits: Arc<Permits>,
    cache: OnceLock<Arc<cache::Cache>>,
    manifest_cache: OnceLock<Arc<cache::Cache>>,
    temp_dir: PathBuf,
    /// The pool for computing, which never waits for I/O or a channel.
    compute: OnceLock<Result<rayon::ThreadPool>>,
    thread_count: usize,
    background: BackgroundThreads,
    /// Wait for I/O, but never for each other.
    readers: BackgroundThreads,
    io: IoRuntime,
    store_health: Arc<StoreHealth>,
    clock: Clock,
    ids: Ids,
}

/// Settings for a [`Context`], from [`Context::builder`].
#[derive(Debug, Clone, Default)]
pub struct ContextBuilder {
    memory_bytes: Option<u64>,
    thread_count: Option<usize>,
    temp_dir: Option<PathBuf>,
    clock: Clock,
    ids: Ids,
}

impl ContextBuilder {
    /// The budget for buffers, queues, open files and compaction. The default is 512 MiB, and
    /// the least is 64 MiB.
    #[must_use]
    pub fn memory_bytes(mut self, memory_bytes: u64) -> Self {
        self.memory_bytes = Some(memory_bytes);
        self
    }

    /// The threads that compute, up to 4096; zero counts as one. The default is one per core.
    #[must_use]
    pub fn thread_count(mut self, thread_count: usize) -> Self {
        self.thread_count = Some(thread_count.max(1));
        self
    }

    /// Where rows are spilled and remote files are copied to. The default is the system's temporary
    /// directory.
    #[must_use]
    pub fn temp_dir(mut self, temp_dir: impl Into<PathBuf>) -> Self {
        self.temp_dir = Some(temp_dir.into());
        self
    }

    /// Sets the clock and the ids, for a test that replays a history.
    #[doc(hidden)]
    #[must_use]
    pub fn simulated(self, clock: Clock, ids: Ids) -> Self {
        Self { clock, ids, ..self }
    }

    /// Fails if the budget is too small or the threads are too many. Threads start when they first
    /// have work.
    pub fn build(self) -> Result<Context> {
        if let Some(count) = self.thread_count.filter(|&count| count > MAX_THREAD_COUNT) {
            return Err(Error::invalid_argument(format!(
                "{count} threads are too many; the most is {MAX_THREAD_COUNT}"
            )));
        }
        let core_count = || std::thread::available_parallelism().map_or(1, usize::from);
        let thread_count = self.thread_count.unwrap_or_else(core_count);
        let plan = MemoryPlan::new(
            self.memory_bytes.unwrap_or(Context::DEFAULT_MEMORY_BYTES),
            thread_count,
        )?;
        Ok(Context(Arc::new(Resources {
            write_buffers: MemoryPool::new(plan.write_buffer_size_bytes),
            flush_permits: Permits::new(plan.task_count),
            stream_permits: Permits::new(plan.open_file_count),
            backlog_permits: Permits::new(plan.backlog_size_bytes),
            cache_permits: Permits::new(plan.key_cache_size_bytes),
            manifest_permits: Permits::new(plan.manifest_size_bytes),
            is_budget_given: self.memory_bytes.is_some(),
            temp_dir: self.temp_dir.unwrap_or_else(std::env::temp_dir),
            thread_count,
            compute: OnceLock::new(),
            background: BackgroundThreads::new("compact", plan.task_count),
            readers: BackgroundThreads::new("read", thread_count),
            split_permits: Permits::new(plan.task_count),
            upload_permits: Permits::new(plan.upload_size_bytes),
            cache: OnceLock::new(),
            manifest_cache: OnceLock::new(),
            io: IoRuntime::new(thread_count),
            store_health: Arc::default(),
            clock: self.clock,
            ids: self.ids,
            plan,
        })))
    }
}

impl Context {
    /// How the stores that were opened with this context are doing.
    #[doc(hidden)]
    pub fn store_health(&self) -> &Arc<StoreHealth> {
        &self.0.store_health
    }

    /// The budget unless another is set.
    pub const DEFAULT_MEMORY_BYTES: u64 = 512 << 20;

    /// Settings for a new context.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// The time that tables go by.
    #[doc(hidden)]
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The source of all that is random.
    #[doc(hidden)]
    pub fn ids(&self) -> &Ids {
        &self.0.ids
    }

    /// How the budget is divided.
    #[doc(hidden)]
    pub fn memory_plan(&self) -> &MemoryPlan {
        &self.0.plan
    }

    /// The pool that all writers' buffers count against.
    #[doc(hidden)]
    pub fn write_buffers(&self) -> &Arc<MemoryPool> {
        &self.0.write_buffers
    }

    /// Whether the budget was set, and is not the default.
    #[doc(hidden)]
    pub fn is_budget_given(&self) -> bool {
        self.0.is_budget_given
    }

    /// Waits until the budget has room for one more flush or spill, however many writer tasks
    /// there are. The room is taken until the result is dropped.
    #[doc(hidden)]
    pub fn flush_permit(&self) -> Permit {
        self.0.flush_permits.acquire(1)
    }

    /// Waits until the budget has room for a write that holds so many bytes, and is one of at most
    /// `max_count`.
    pub(crate) fn upload_permit(&self, size_bytes: usize, max_count: usize) -> Permit {
        let room_bytes = self.0.plan.upload_size_bytes;
        self.0.upload_permits.acquire(size_bytes.clamp(room_bytes / max_count, room_bytes))
    }

    /// Room for a data file that stays open while rows arrive, if any is left.
    #[doc(hidden)]
    pub fn try_stream_permit(&self) -> Option<Permit> {
        self.0.stream_permits.try_acquire(1)
    }

    /// Room for rows to wait for their buckets, if so much is left.
    #[doc(hidden)]
    pub fn try_backlog_permit(&self, size_bytes: usize) -> Option<Permit> {
        self.0.backlog_permits.try_acquire(size_bytes)
    }

    /// Room for the cached keys of one data file, if so much is left.
    #[doc(hidden)]
    pub fn try_cache_permit(&self, size_bytes: usize) -> Option<Permit> {
        self.0.cache_permits.try_acquire(size_bytes)
    }

    /// Room for a block of a manifest, if so much is left.
    #[doc(hidden)]
    pub fn try_manifest_permit(&self, size_bytes: usize) -> Option<Permit> {
        self.0.manifest_permits.try_acquire(size_bytes)
    }

    /// Where spills and copies of remote files go.
    #[doc(hidden)]
    pub fn temp_dir(&self) -> &Path {
        &self.0.temp_dir
    }

    /// Maps items that hold `size_bytes` between them, on the compute threads if that pays.
    /// `work` must not block.
    #[doc(hidden)]
    pub fn map_parallel<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        size_bytes: usize,
        work: impl Fn(T) -> Result<U> + Send + Sync,
    ) -> Result<Vec<U>> {
        if size_bytes < MIN_PARALLEL_SIZE_BYTES {
            return items.into_iter().map(work).collect();
        }
        self.compute()?.install(|| items.into_par_iter().with_max_len(1).map(work).collect())
    }

    /// Does `own` work while the compute threads do the `other`, which must not block.
    #[doc(hidden)]
    pub fn beside<T: Send>(
        &self,
        other: impl FnOnce() -> Result<T> + Send,
        own: impl FnOnce() -> Result<()>,
    ) -> Result<T> {
        let mut result = Err(Error::internal("a task was lost"));
        self.compute()?.in_place_scope(|scope| {
            scope.spawn(|_| result = other());
            own()
        })?;
        result
    }

    fn compute(&self) -> Result<&rayon::ThreadPool> {
        let start = || {
            let threads = rayon::ThreadPoolBuilder::new().num_threads(self.0.thread_count);
            threads.thread_name(|index| format!("compute-{index}")).build().map_err(Error::io)
        };
        self.0.compute.get_or_init(start).as_ref().map_err(Error::clone)
    }

    /// Queues long work that may wait for I/O.
    #[doc(hidden)]
    pub fn spawn_background<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> BackgroundTask<T> {
        self.0.background.spawn(work)
    }

    /// Queues a short piece of reading, which must not wait for another.
    #[doc(hidden)]
    pub fn spawn_read<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> BackgroundTask<T> {
        self.0.readers.spawn(work)
    }

    /// Room for a thread that reads splits ahead of their use, if any is left.
    #[doc(hidden)]
    pub fn try_split_permit(&self) -> Option<Permit> {
        self.0.split_permits.try_acquire(1)
    }

    /// A new user of the cache of point lookups.
    #[doc(hidden)]
    pub fn cache_share(&self) -> CacheShare {
        CacheShare::new(
            self.0.cache.get_or_init(|| cache::new(self.0.plan.lookup_cache_size_bytes)),
        )
    }

    /// A new user of the cache of decoded manifests.
    #[doc(hidden)]
    pub fn manifest_cache_share(&self) -> CacheShare {
        let size_bytes = self.0.plan.manifest_cache_size_bytes;
        CacheShare::new(self.0.manifest_cache.get_or_init(|| cache::new(size_bytes)))
    }

    /// How many threads compute; at least one.
    #[doc(hidden)]
    pub fn thread_count(&self) -> usize {
        self.0.thread_count
    }

    /// Runs the request of an async client on the threads for I/O, and waits for its answer.
    #[doc(hidden)]
    pub fn request<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Result<T> {
        self.io().request(future)
    }

    pub(crate) fn io(&self) -> &IoRuntime {
        &self.0.io
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_number_of_threads_is_refused() {
        let error = Context::builder().thread_count(usize::MAX).build().unwrap_err();
        assert_eq!(error.kind(), alluvium_core::ErrorKind::InvalidArgument);
    }
}
