//! Queries that follow their tables.
//!
//! A job keeps no operator state, because a table's old snapshot is still there to be read. Each
//! *refresh* goes from the snapshots that the target has recorded to the latest ones:
//!
//! 1. [`changes`] turns the sources' changed files into the query's changes: rows of weight 1 that come,
//!    and rows of weight -1 that go. A join finds a change's partners in the other table's snapshot.
//! 2. A GROUP BY, a deduplication or a lookup join is cut out of the query, and kept in a Paimon table of
//!    its own, its [`state`]. The rest of the query reads that like any other source.
//! 3. The [`target`] gets the new rows of the keys that have changed, in one commit with the snapshots.
//!
//! ```text
//! orders ────┐
//!            ├─ join ─ GROUP BY ─▶ state ─ select ─▶ by_city
//! customers ─┘
//! ```
//!
//! Where changes cannot be derived, or a recorded snapshot is gone, the query is computed anew. So no
//! failure leaves anything to repair.

mod aggregates;
mod appends;
mod arrivals;
mod changes;
mod exact_sum;
mod explain;
mod extraction;
mod grouping;
mod holds;
mod identity;
mod job;
mod key_groups;
mod layers;
mod lowering;
mod net_changes;
mod output;
mod ownership;
mod plans;
mod printing;
mod refresh;
mod relation;
mod restriction;
mod state;
mod state_table;
mod target;
mod top_rows;
mod upserts;
mod winners;

use std::sync::Arc;

use alluvium_connectors::Monitor;
use alluvium_core::{Error, Result};
use arrow::datatypes::SchemaRef;
use datafusion::sql::sqlparser::ast::Query;

use crate::environment::Environment;
use crate::environment::namespace::FullName;
use crate::plan::{Planner, Purpose};
use crate::syntax::Insert;
use crate::{Outcome, Rows, Written, write};
pub(crate) use explain::explain;
use job::Job;
use target::PlannedInsert;

/// How a session runs the INSERTs that keep their tables current.
#[derive(Debug, Clone, Default)]
pub struct JobOptions {
    name: Option<String>,
    until_end: bool,
    rebuild: bool,
    monitor: Option<Monitor>,
}

impl JobOptions {
    /// With a name, an INSERT follows its tables unless `execution.runtime-mode` is set to `batch`.
    #[must_use]
    pub fn name(self, name: Option<String>) -> Self {
        Self { name, ..self }
    }

    /// Ends once the tables have caught up, and not only when it is interrupted.
    #[must_use]
    pub fn until_end(self, until_end: bool) -> Self {
        Self { until_end, ..self }
    }

    /// Lets a changed or a new query replace the rows that its table has.
    #[must_use]
    pub fn rebuild(self, rebuild: bool) -> Self {
        Self { rebuild, ..self }
    }

    #[doc(hidden)]
    #[must_use]
    pub fn monitor(self, monitor: Monitor) -> Self {
        Self { monitor: Some(monitor), ..self }
    }
}

/// An INSERT that waits for its script's end, with the names and settings of its place there.
#[derive(Debug)]
pub(crate) struct QueuedInsert {
    insert: Insert,
    target: FullName,
    environment: Environment,
}

impl QueuedInsert {
    fn new(environment: &Environment, insert: Insert) -> Result<Self> {
        Ok(Self {
            target: environment.namespace.current.table(&insert.table)?,
            insert,
            environment: Environment { queued: Vec::new(), ..environment.clone() },
        })
    }
}

fn has_streaming_inserts(environment: &Environment) -> bool {
    environment.settings.is_streaming().unwrap_or(environment.job.name.is_some())
}

/// Queues an INSERT that is to follow its tables, and runs any other.
pub(crate) fn insert(environment: &mut Environment, insert: Insert) -> Result<Outcome> {
    if has_streaming_inserts(environment) {
        let queued = QueuedInsert::new(environment, insert.clone())?;
        if !insert.is_overwrite && PlannedInsert::new(&queued)?.is_some() {
            environment.queued.push(Arc::new(queued));
            return Ok(Outcome::Done);
        }
        if environment.job.name.is_some() {
            return Err(Error::invalid_argument(
                "a job takes only an INSERT INTO that follows a Paimon table, as any other would write \
                 its rows again at each start; to run it all the same, SET 'execution.runtime-mode' = 'batch' before it",
            ));
        }
    }
    write::insert(environment, insert).map(Outcome::Written)
}

/// The columns of a query that an INSERT would keep current, if it would.
pub(crate) fn followed_columns(
    environment: &Environment,
    query: &Query,
) -> Result<Option<SchemaRef>> {
    if !has_streaming_inserts(environment) {
        return Ok(None);
    }
    let plan = Planner::new(environment, Purpose::Stream)?.plan_stream(query)?;
    Ok(plan.map(|plan| plan.schema().inner().clone()))
}

/// A query's changes, if it is a streaming one. The queued INSERTs then run beside it.
pub(crate) fn select(environment: &mut Environment, query: &Query) -> Result<Option<Rows>> {
    if environment.settings.is_streaming() == Some(true)
        && let Some(rows) = printing::start(environment, query)?
    {
        return Ok(Some(rows));
    }
    // A job that ends can come first, as the script has it.
    if environment.job.until_end {
        run_job(environment)?;
    }
    Ok(None)
}

pub(crate) fn run_job(environment: &mut Environment) -> Result<Vec<Written>> {
    let mut job = Job::of_queued(environment)?;
    job.run(&environment.interrupter.query_token(), |_| Ok(()))?;
    job.finish()
}
