//! A table that one or more INSERTs keep current.

use std::sync::Arc;

use alluvium::Table;
use alluvium_connectors::{QueryPosition, fingerprint};
use alluvium_core::{Error, ErrorKind, Field, Result, SnapshotIdentity};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit};

use super::appends::write_changes;
use super::holds::{Holds, consumer_name};
use super::layers::{Layers, StateHome};
use super::lowering::lower;
use super::output::Output;
use super::plans::{self, columns, names_of, numbered, project, replacing};
use super::refresh::{Input, Refresh, Round, Version};
use super::relation::Relation;
use super::upserts::{Upserts, key_positions};
use super::{JobOptions, QueuedInsert, ownership};
use crate::error::{is_out_of_memory, own};
use crate::plan::{Planner, Purpose};
use crate::provider::Role;
use crate::write::{Mapping, assignment};
use crate::{PaimonTable, Written};

/// An INSERT's query, with the columns and types of its table.
pub(super) struct PlannedInsert {
    pub table: Table,
    plan: LogicalPlan,
    /// All that decides its rows.
    description: String,
}

#[derive(Debug)]
pub(super) struct Target {
    pub layers: Layers,
    pub output: Output,
    /// A position without snapshots.
    blank: QueryPosition,
    /// The table's own rows.
    stored: Arc<Relation>,
    upserts: Option<Upserts>,
    /// The columns that get values, from the query or as their defaults.
    written: Vec<Field>,
    /// Up to this snapshot, nobody else has changed the table. `None` if its rows are not the query's.
    checked_id: Option<i64>,
    /// The table's latest snapshot after the last refresh.
    seen: Option<SnapshotIdentity>,
    holds: Holds,
}

impl PlannedInsert {
    /// `None` if the query follows no table.
    pub(super) fn new(queued: &QueuedInsert) -> Result<Option<Self>> {
        let QueuedInsert { insert, target, environment } = queued;
        let table = environment.open(target, insert.options.clone())?;
        let planner = Planner::new(environment, Purpose::Stream)?;
        let mapping = Mapping::new(&table, insert.columns.as_deref(), &insert.partition, &planner)?;
        // The values of a list get their types from the table's columns, which only a batch INSERT does.
        if matches!(*insert.query.body, datafusion::sql::sqlparser::ast::SetExpr::Values(_)) {
            return Ok(None);
        }
        let Some(plan) = planner.plan_stream(&insert.query)? else { return Ok(None) };
        let queried = plan.schema().columns();
        mapping.check_count(queried.len())?;
        let mut values = Vec::new();
        for field in &table.schema().fields {
            let constant = mapping.constants.iter().find(|(name, _)| *name == field.name);
            let value = match (mapping.queried.iter().position(|own| own == field), constant) {
                (Some(position), _) => Expr::Column(queried[position].clone()),
                (None, Some((_, value))) => {
                    lit(ScalarValue::try_from_array(value, 0).map_err(own)?)
                }
                (None, None) => lit(ScalarValue::Null),
            };
            values.push(
                assignment(field, field.default_value.is_some(), planner.relations.zone())?
                    .call(vec![value]),
            );
        }
        let names = numbered("target", values.len());
        let plan = project(plan, values, &names).map_err(own)?;
        let reads = planner.relations.describe_reads();
        let description =
            format!("{:?} {:?} {} {reads}", insert.columns, insert.partition, insert.text);
        Ok(Some(Self { table, plan, description }))
    }
}

/// The table, what tells its query from any other, and that query. Several INSERTs are their union.
pub(super) fn plan(inserts: &[Arc<QueuedInsert>]) -> Result<(Table, String, LogicalPlan)> {
    let changed =
        || Error::conflict("a table of the query has been replaced by one that cannot be followed");
    let planned = inserts.iter().map(|own| PlannedInsert::new(own)?.ok_or_else(changed));
    let planned = planned.collect::<Result<Vec<_>>>()?;
    let query =
        fingerprint(&Vec::from_iter(planned.iter().map(|own| &*own.description)).join("\n"));
    let table = planned.first().ok_or_else(changed)?.table.clone();
    let plan =
        plans::union(planned.into_iter().map(|own| own.plan)).map_err(own)?.ok_or_else(changed)?;
    Ok((table, query, plan))
}

impl Target {
    /// The INSERTs are all into one table.
    pub(super) fn open(inserts: &[Arc<QueuedInsert>], options: &JobOptions) -> Result<Self> {
        let (table, query, plan) = plan(inserts)?;
        let environment = &inserts[0].environment;
        let job = options.name.clone().unwrap_or_else(|| format!("sql-{}", table.name()));
        let mut output = Output::open(table.clone(), &job)?;
        match &output.position {
            _ if options.rebuild => {}
            Some(last) if last.query != query => {
                return Err(Error::invalid_argument(format!(
                    "job {job:?} has written table {} with another query, view or time zone; pass ⟨rebuild⟩ to replace its rows",
                    table.name()
                )));
            }
            None if table.has_files()? => {
                return Err(Error::invalid_argument(format!(
                    "table {} has rows that job {job:?} did not write, and must hold only its query's result; pass ⟨rebuild⟩ to replace them",
                    table.name()
                )));
            }
            _ => {}
        }
        let consumer = output.position.as_ref().map(|last| last.consumer.clone());
        let consumer = consumer.unwrap_or_else(|| consumer_name(&job, &table));
        let checked_id =
            table.recorded_commit(&job)?.map(|(_, id)| id).filter(|_| !options.rebuild);

        let directory = QueryPosition::state_directory(&job);
        let states = table.subdirectory(&directory);
        let home: StateHome = &|name| {
            if options.rebuild {
                states.delete_directory(name)?;
            }
            Ok(table.inner_table(&format!("{directory}/{name}")))
        };
        let layers = Layers::new(environment, plan, &query, home)?;
        if let Some(last) = output.position.take_if(|_| options.rebuild) {
            let warehouse = environment.namespace.warehouse(&inserts[0].target.catalog)?;
            last.release_sources(&warehouse.catalog);
        }
        if output.position.is_some() && layers.states.iter().any(|own| own.lacks_arrivals()) {
            return Err(Error::invalid_argument(format!(
                "job {job:?} has lost the stored rows of a lookup join or of a ranking by PROCTIME(), which were in table {}; pass ⟨rebuild⟩ to take all rows as if they came now",
                table.name()
            )));
        }
        let is_written = |field: &&Field| {
            let is_listed = |names: &Vec<String>| names.contains(&field.name);
            let takes_it = |own: &Arc<QueuedInsert>| {
                own.insert.columns.as_ref().is_none_or(is_listed)
                    || own.insert.partition.iter().any(|(name, _)| *name == field.name)
            };
            field.default_value.is_some() || inserts.iter().any(takes_it)
        };
        Ok(Self {
            written: table.schema().fields.iter().filter(is_written).cloned().collect(),
            stored: stored_rows(&table)?,
            upserts: Upserts::of(&table),
            holds: Holds::new(consumer.clone()),
            blank: QueryPosition::new(query, consumer),
            layers,
            output,
            checked_id,
            seen: None,
        })
    }

    pub(super) fn table(&self) -> &Table {
        &self.output.table
    }

    /// Whether it must be opened anew.
    pub(super) fn is_outdated(&mut self, round: &mut Round) -> Result<bool> {
        Ok(self.layers.is_outdated(round)?
            || ownership::needs_reopening(self.table(), self.seen.as_ref())?)
    }

    /// Brings the table to the round's snapshots.
    pub(super) fn refresh(&mut self, round: &mut Round) -> Result<()> {
        loop {
            match self.attempt(round) {
                Err(error) if is_out_of_memory(&error) && self.layers.runner.shrink_batches() => {
                    self.output.discard();
                    for state in &mut self.layers.states {
                        state.rows.output.discard();
                    }
                }
                refreshed => return refreshed,
            }
        }
    }

    fn attempt(&mut self, round: &mut Round) -> Result<()> {
        let table = self.table().clone();
        let latest_id = table.latest_snapshot_id()?.unwrap_or(0);
        let is_ours = match self.checked_id {
            Some(id) => !ownership::has_changes_of_others(&table, &self.output.job, id, latest_id)?,
            None => false,
        };
        self.hold_sources(round)?;
        let has_moved = self.layers.refresh_states(round, &self.written)?;
        let recorded =
            self.output.position.as_ref().filter(|own| is_ours && own.basis == self.layers.basis);
        let refresh = Refresh::new(&self.layers.runner, &self.layers.inputs, recorded, round)?;
        if has_moved || !refresh.is_idle() {
            let position = self.layers.position(self.blank.clone(), round)?;
            let refresh = refresh.with_table(&table)?;
            let is_replaceable = self.upserts.as_ref().is_some_and(|own| own.replaces(&table));
            if is_ours || is_replaceable || !table.has_files()? {
                self.write(&refresh, position)?;
            } else {
                self.overwrite(&refresh, position)?;
            }
            round.forget(&table);
            self.layers.runner.discount_row_size();
            self.hold_sources(round)?;
        }
        if self.seen.is_none() {
            self.delete_other_states()?;
        }
        self.checked_id = Some(latest_id);
        self.seen = table.latest_snapshot()?.map(|own| own.identity());
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Written> {
        self.holds.finish()?;
        self.layers.states.into_iter().try_for_each(|state| state.finish())?;
        Ok(Written {
            table: self.output.table.name().into(),
            row_count: self.output.row_count,
            snapshot_id: self.output.finish()?,
        })
    }

    fn write(&mut self, refresh: &Arc<Refresh>, position: QueryPosition) -> Result<()> {
        if !refresh.is_idle() && !self.write_differences(refresh)? {
            return self.overwrite(refresh, position);
        }
        let has_removals = self.output.has_removals;
        match self.output.commit(position.clone()) {
            // Another job may have compacted the files of the rows that go.
            Err(error) if has_removals && error.kind() == ErrorKind::Conflict => {
                self.overwrite(refresh, position)
            }
            committed => committed,
        }
    }

    /// Says no if the table cannot take them.
    fn write_differences(&mut self, refresh: &Arc<Refresh>) -> Result<bool> {
        if let Some(relation) = self.layers.relation().filter(|_| refresh.is_incremental).cloned() {
            match self.follow(&relation, refresh) {
                Err(error) if Refresh::may_recompute_after(&error) => self.output.abandon(&error),
                followed => return followed,
            }
        }
        let wanted = self.layers.rows(refresh, Version::After).map_err(own)?;
        if !self.table().has_files()? {
            return self.append(refresh, &wanted).map(|()| true);
        }
        let stored = self.stored.rows(refresh, Version::After).map_err(own)?;
        match &self.upserts {
            Some(upserts) => upserts.write(&refresh.runner, stored, wanted, &mut self.output),
            None if self.table().kind().has_key() => Ok(false),
            None => {
                let values = columns(&names_of(&stored));
                let stored = project(stored, values, &names_of(&wanted));
                let changes = stored.and_then(|stored| replacing(stored, wanted));
                write_changes(refresh, changes.map_err(own)?, &mut self.output)
            }
        }
    }

    fn follow(&mut self, relation: &Arc<Relation>, refresh: &Arc<Refresh>) -> Result<bool> {
        let may_retract = relation.may_retract(refresh);
        let Some(upserts) = self.upserts.as_ref().filter(|_| may_retract) else {
            return match relation.changes(refresh).map_err(own)? {
                Some(changes) if may_retract => write_changes(refresh, changes, &mut self.output),
                Some(changes) => self.append(refresh, &changes).map(|()| true),
                None => Ok(true),
            };
        };
        let key = key_positions(&self.output.table)?;
        let key_of =
            |own: &Relation| Vec::from_iter(key.iter().map(|&column| ident(&own.columns[column])));
        let touched = relation.touched(refresh, key_of(relation)).map_err(own)?;
        let Some(touched) = touched else { return Ok(true) };
        let names = numbered("touched", key.len());
        let touched = plans::sorted_distinct(touched, columns(&names), &names).map_err(own)?;
        for keys in plans::chunks(&refresh.runner, &touched)? {
            let keys = keys?;
            let [stored, wanted] = [&self.stored, relation]
                .map(|own| own.rows_among(refresh, Version::After, &key_of(own), &keys));
            if !upserts.write(
                &refresh.runner,
                stored.map_err(own)?,
                wanted.map_err(own)?,
                &mut self.output,
            )? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn append(&mut self, refresh: &Refresh, rows: &LogicalPlan) -> Result<()> {
        for batch in refresh.runner.rows(rows)? {
            let batch = batch?;
            refresh.runner.measure(&batch);
            self.output.append(&batch)?;
        }
        Ok(())
    }

    fn overwrite(&mut self, refresh: &Arc<Refresh>, position: QueryPosition) -> Result<()> {
        self.output.abandon(&"it cannot take back a row");
        let rows = refresh.runner.rows(&self.layers.rows(refresh, Version::After).map_err(own)?)?;
        self.output.overwrite(rows, position)
    }

    /// Those of an earlier query or plan are needed until this one has committed.
    fn delete_other_states(&self) -> Result<()> {
        let states = self.table().subdirectory(&QueryPosition::state_directory(&self.output.job));
        for name in states.list_directories("")? {
            if self.layers.states.iter().all(|own| own.name != name) {
                states.delete_directory(&name)?;
            }
        }
        Ok(())
    }

    /// Keeps the oldest snapshot of each source that the table or a state has recorded, or is about to.
    fn hold_sources(&mut self, round: &mut Round) -> Result<()> {
        let states = self.layers.states.iter().filter_map(|own| own.position());
        let positions = Vec::from_iter(states.chain(&self.output.position));
        for Input { table, followed } in &self.layers.sources {
            // A table that is only looked up is not read at an earlier snapshot.
            let recorded = positions.iter().filter(|_| followed.is_some());
            let recorded = recorded.filter_map(|own| own.find(table.location()));
            let recorded =
                recorded.map(|own| own.snapshot.as_ref().map_or(1, |snapshot| snapshot.id));
            let id = recorded.fold(round.snapshot(table)?.map_or(1, |own| own.id), i64::min);
            self.holds.keep(table, id)?;
        }
        Ok(())
    }
}

/// With the rows that await their compaction too, as the next write lands on those.
fn stored_rows(table: &Table) -> Result<Arc<Relation>> {
    let shows_all = table
        .options()
        .deletion_vectors
        .is_enabled
        .then_some(("deletion-vectors.merge-on-read", "true"));
    let provider = PaimonTable::new(table.with_options(shows_all)?)?.in_role(Role::LookedUp);
    let source = datafusion::datasource::provider_as_source(Arc::new(provider));
    let scan = LogicalPlanBuilder::scan("stored", source, None)
        .and_then(LogicalPlanBuilder::build)
        .map_err(own)?;
    lower(&scan).map_err(|obstacle| own(obstacle.into_failure()))
}
