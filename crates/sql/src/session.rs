use alluvium::Catalog;
use alluvium_core::{Error, Result};

use crate::environment::Environment;
use crate::environment::namespace::{MEMORY_CATALOG, MEMORY_DATABASE, Place};
use crate::execution::executor::with_deep_stack;
use crate::plan::{Planner, Purpose};
use crate::syntax::Command;
use crate::{
    Interrupter, JobOptions, Outcome, Script, Statement, Written, ddl, procedures, stream, write,
};

/// Runs statements, and remembers their catalogs, settings and temporary tables. Calls block.
#[derive(Debug, Clone)]
pub struct Session {
    environment: Environment,
}

impl Session {
    /// The warehouse becomes the catalog `paimon`, which is current. Queries share its context's
    /// memory budget.
    pub fn new(warehouse: Catalog) -> Result<Self> {
        Ok(Self { environment: Environment::new(warehouse)? })
    }

    /// Stops whichever statement is running when it is used.
    pub fn interrupter(&self) -> Interrupter {
        self.environment.interrupter.clone()
    }

    /// Says how the INSERTs run that keep their tables current.
    pub fn set_job(&mut self, options: JobOptions) {
        self.environment.job = options;
    }

    /// Runs a script up to its first error, which names the line, and then [its job](Self::run_job).
    /// Returns the last outcome.
    pub fn run(&mut self, script: &str) -> Result<Outcome> {
        let outcome = self.run_statements(script).inspect_err(|_| self.discard_job())?;
        Ok(self.run_job()?.pop().map_or(outcome, Outcome::Written))
    }

    /// Keeps the tables of the streaming INSERTs so far current, until it is interrupted or has caught
    /// up as its options ask. Without such an INSERT it returns at once.
    pub fn run_job(&mut self) -> Result<Vec<Written>> {
        if self.environment.queued.is_empty() {
            return Ok(Vec::new());
        }
        self.environment.interrupter.start_statement();
        with_deep_stack(|| stream::run_job(&mut self.environment))
    }

    /// Forgets the streaming INSERTs that have not started, as after an error in their script.
    pub fn discard_job(&mut self) {
        self.environment.queued.clear();
    }

    fn run_statements(&mut self, script: &str) -> Result<Outcome> {
        let mut statements = Script::new(script).peekable();
        let mut outcome = Outcome::Done;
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

    /// Runs one statement. A streaming INSERT is only checked, and waits for [`Self::run_job`].
    pub fn execute(&mut self, statement: Statement) -> Result<Outcome> {
        self.environment.interrupter.start_statement();
        with_deep_stack(|| self.perform(statement.parse()?))
    }

    fn perform(&mut self, command: Command) -> Result<Outcome> {
        let environment = &mut self.environment;
        match command {
            Command::Query(query) => {
                if let Some(changes) = stream::select(environment, &query)? {
                    return Ok(Outcome::Rows(changes));
                }
                let planner = Planner::new(environment, Purpose::Query)?;
                return planner.rows(planner.plan_query(query)?).map(Outcome::Rows);
            }
            Command::Explain(explain) => {
                if let Some(text) = stream::explain(environment, &explain)? {
                    return Ok(Outcome::Rows(text.into_text(true)));
                }
                let planner = Planner::new(environment, Purpose::Query)?;
                return Ok(Outcome::Rows(
                    planner.rows(planner.plan(&explain.statement)?)?.into_text(true),
                ));
            }
            Command::Inserts(inserts) => {
                let mut outcome = Outcome::Done;
                for insert in inserts {
                    outcome = stream::insert(environment, insert)?;
                }
                return Ok(outcome);
            }
            Command::RowLevel(statement) => {
                return write::change_rows(environment, &statement).map(Outcome::Written);
            }
            Command::Define(definition) => return ddl::define(environment, definition),
            Command::Show(show) => return ddl::show(environment, show).map(Outcome::Rows),
            Command::Call { procedure, arguments } => {
                return procedures::call(environment, &procedure, arguments).map(Outcome::Rows);
            }
            Command::Set(key, value) => environment.settings.set(&key, &value)?,
            Command::Reset(key) => environment.settings.reset(key.as_deref()),
            Command::UseCatalog(catalog) => {
                let database = if catalog == MEMORY_CATALOG {
                    MEMORY_DATABASE.into()
                } else {
                    environment.namespace.warehouse(&catalog)?.default_database.clone()
                };
                environment.namespace.current = Place { catalog, database };
            }
            Command::UseDatabase(name) => {
                let place = environment.namespace.current.database(&name)?;
                environment.namespace.check_database(&place)?;
                environment.namespace.current = place;
            }
        }
        Ok(Outcome::Done)
    }
}
