//! What statements run in: the names that they may use, their settings, their threads and memory.

pub(crate) mod namespace;
pub(crate) mod settings;

use std::sync::Arc;

use alluvium::{Catalog, Context, Table};
use alluvium_core::Result;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};

use crate::error::own;
use crate::execution::executor::Executor;
use crate::stream::QueuedInsert;
use crate::syntax::Options;
use crate::{Interrupter, JobOptions};
use namespace::{FullName, Namespace};
use settings::Settings;

#[derive(Debug, Clone)]
pub(crate) struct Environment {
    pub context: Context,
    pub namespace: Namespace,
    pub settings: Settings,
    pub executor: Executor,
    pub resources: Arc<RuntimeEnv>,
    pub interrupter: Interrupter,
    pub job: JobOptions,
    /// The INSERTs that will keep their tables current, once the script has ended.
    pub queued: Vec<Arc<QueuedInsert>>,
}

impl Environment {
    pub(crate) fn new(warehouse: Catalog) -> Result<Self> {
        let context = warehouse.context().clone();
        let resources = RuntimeEnvBuilder::new()
            .with_memory_pool(Arc::new(FairSpillPool::new(context.memory_plan().query_size_bytes)))
            .with_temp_file_path(context.temp_dir());
        Ok(Self {
            executor: Executor::new(context.thread_count())?,
            resources: resources.build_arc().map_err(own)?,
            namespace: Namespace::new(warehouse),
            settings: Settings::default(),
            interrupter: Interrupter::default(),
            job: JobOptions::default(),
            queued: Vec::new(),
            context,
        })
    }

    /// Opens a table with the options that are set for it, and then those of a hint.
    pub(crate) fn open(&self, name: &FullName, hinted: Options) -> Result<Table> {
        let options = [self.settings.table_options(name), hinted].concat();
        self.namespace.location(name)?.open()?.with_options(options)
    }
}
