use std::sync::Arc;

use alluvium::{Catalog, Context, Table};
use alluvium_core::{Error, Result};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::sql::sqlparser::ast;

use crate::error::own;
use crate::executor::{Executor, with_deep_stack};
use crate::namespace::{FullName, MEMORY_CATALOG, MEMORY_DATABASE, Namespace, Place};
use crate::plan::{Planner, Purpose};
use crate::settings::Settings;
use crate::syntax::{Command, Options};
use crate::{Interrupter, Rows, Script, Statement, ddl, procedures, write};

/// Runs statements, and remembers their catalogs, settings and temporary tables. Calls block.
#[derive(Debug, Clone)]
pub struct Session {
    pub(crate) context: Context,
    pub(crate) namespace: Namespace,
    pub(crate) settings: Settings,
    pub(crate) executor: Executor,
    pub(crate) resources: Arc<RuntimeEnv>,
    pub(crate) interrupter: Interrupter,
}

/// What a statement has done.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It has a result, which may still fail as it is read.
    Rows(Rows),
    /// It has written to a table.
    Written(Written),
    /// It has done what it says.
    Done,
}

/// What an INSERT, UPDATE, DELETE, MERGE or CREATE TABLE AS has committed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// `database.table`
    pub table: String,
    /// The rows that it inserted, updated or deleted.
    pub row_count: u64,
    /// The newest snapshot that it published, if any.
    pub snapshot_id: Option<i64>,
}

impl Session {
    /// The warehouse becomes the catalog `paimon`, which is current. Queries share its context's
    /// memory budget.
    pub fn new(warehouse: Catalog) -> Result<Self> {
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
            context,
        })
    }

    /// Stops whichever statement is running when it is used.
    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// Runs a script up to its first error, which names the line. Returns the last outcome.
    pub fn run(&mut self, script: &str) -> Result<Outcome> {
        let (mut statements, mut outcome) = (Script::new(script).peekable(), Outcome::Done);
        while let Some(statement) = statements.next() {
            let line = statement.line();
            let on_line = |error: Error| error.context(format!("line {line}"));
            outcome = self.execute(statement).map_err(on_line)?;
            if let (Outcome::Rows(rows), Some(_)) = (&mut outcome, statements.peek()) {
                rows.try_for_each(|batch| batch.map(drop)).map_err(on_line)?;
            }
        }
        Ok(outcome)
    }

    /// Runs one statement.
    pub fn execute(&mut self, statement: Statement) -> Result<Outcome> {
        self.interrupter.start_statement();
        with_deep_stack(|| self.perform(statement.parse()?))
    }

    /// With the options that are set for it, and then those of a hint.
    pub(crate) fn open(&self, name: &FullName, hinted: Options) -> Result<Table> {
        let options = [self.settings.table_options(name), hinted].concat();
        self.namespace.location(name)?.open()?.with_options(options)
    }

    fn perform(&mut self, command: Command) -> Result<Outcome> {
        match command {
            Command::Query(query) => {
                let planner = Planner::new(self, Purpose::Query)?;
                let is_plan = matches!(*query, ast::Statement::Explain { .. });
                return Ok(Outcome::Rows(planner.rows(planner.plan(&query)?)?.into_text(is_plan)));
            }
            Command::Insert(insert) => return write::insert(self, insert).map(Outcome::Written),
            Command::Revise(statement) => {
                return write::revise(self, &statement).map(Outcome::Written);
            }
            Command::Define(definition) => return ddl::define(self, definition),
            Command::Show(show) => return ddl::show(self, show).map(Outcome::Rows),
            Command::Call { procedure, arguments } => {
                return procedures::call(self, &procedure, arguments).map(Outcome::Rows);
            }
            Command::Set(key, value) => self.settings.set(&key, &value)?,
            Command::Reset(key) => self.settings.reset(key.as_deref()),
            Command::UseCatalog(catalog) => {
                let database = match catalog == MEMORY_CATALOG {
                    true => MEMORY_DATABASE.into(),
                    false => self.namespace.warehouse(&catalog)?.default_database.clone(),
                };
                self.namespace.current = Place { catalog, database };
            }
            Command::UseDatabase(name) => {
                let place = self.namespace.current.database(&name)?;
                self.namespace.check_database(&place)?;
                self.namespace.current = place;
            }
        }
        Ok(Outcome::Done)
    }
}
