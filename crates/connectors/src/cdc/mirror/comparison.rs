//! A live database as the other side of a comparison.
//!
//! The table is behind its source, and the source's rows are read over some time. So the log is read
//! too, from the table's position to the end of that time. A key that it has a change of is *lag*, and
//! only the others can be differences.

use std::sync::Arc;

use alluvium::{Catalog, Table};
use alluvium_core::{Cancellation, Error, Result, excerpt};
use arrow::array::RecordBatch;

use super::Halt;
use super::applier::{Applier, Cause, Followed, Step};
use super::columns::Projected;
use super::inspect::StoredMirror;
use super::job::MirrorJob;
use super::scan::{batch_of, chunk_row_count};
use super::survey::Routes;
use super::tables::{Stage, TableRecord};
use super::target::Target;
use crate::cdc::database::{
    self, Access, Chunk, Database, DatabaseAddress, Log, Reader, is_connection_lost,
};
use crate::cdc::rules::TablePolicy;
use crate::cdc::{Destination, Router, SourceName};
use crate::{ExpressionParser, JobFile, Jobs, OnBadValue};

/// The source tables of one table, and the job that mirrors them if there is one.
pub struct DatabaseSide {
    database: Arc<dyn Database>,
    target: Target,
    /// It is at the table's position.
    applier: Option<Applier>,
    /// Whether the job is running, and so will catch up.
    pub is_followed: bool,
    /// Why lag cannot be told from difference, if it cannot.
    pub doubt: Option<String>,
}

impl DatabaseSide {
    /// Without `patterns`, the source tables are those of the table's job, or the one of its name.
    pub fn open(
        catalog: &Catalog,
        table: &Table,
        address: DatabaseAddress,
        patterns: &[String],
        parser: Option<&dyn ExpressionParser>,
    ) -> Result<Self> {
        let job = find_job(catalog, table)?.filter(|_| patterns.is_empty());
        let unnamed = Access {
            address: address.clone(),
            slot: String::new(),
            publication: String::new(),
            server_id: None,
            has_boolean_tinyints: address.has_boolean_tinyints.unwrap_or(false),
            patterns: Vec::new(),
        };
        let mut access =
            job.as_ref().map_or(unnamed, |(_, job, _)| Access { address, ..job.record.access() });
        let own_name = [table.name().rsplit('.').next().unwrap_or_default().to_owned()];
        let sources = job.iter().flat_map(|(.., record)| &record.sources);
        access.patterns = [patterns, &own_name].concat();
        access.patterns.extend(sources.map(|own| own.shape.name.dotted()));
        let database = database::open(access, catalog.context(), &Cancellation::default())?;
        let is_source = |name: &SourceName| match &job {
            Some((.., record)) if !record.sources.is_empty() => {
                record.sources.iter().any(|own| own.shape.name == *name)
            }
            _ => {
                name.selected_from(if patterns.is_empty() { &own_name } else { patterns }).is_some()
            }
        };
        let routes =
            routes(catalog, table, job.as_ref().map(|(_, job, record)| (job, &**record)), parser)?;
        let (mut tables, _) = routes.place(database.tables(&is_source)?);
        let wanted = tables
            .remove(table.name())
            .filter(|own| job.is_some() || !patterns.is_empty() || own.inlets.len() == 1);
        let wanted = wanted.ok_or_else(|| {
            Error::not_found(format!(
                "the database has no one table for {}; name it with ⟨source-table⟩",
                table.name()
            ))
        })?;
        let target = Target::new(table, wanted.into(), false)?;
        let mut side = Self { database, target, applier: None, is_followed: false, doubt: None };
        match job {
            Some((name, job, record)) => side.follow(catalog, &name, job, &record)?,
            None => side.doubt = Some("no job of this warehouse is known to mirror it".into()),
        }
        Ok(side)
    }

    /// Opens the log before the job can let the server discard it.
    fn follow(
        &mut self,
        catalog: &Catalog,
        name: &str,
        mut job: StoredMirror,
        record: &TableRecord,
    ) -> Result<()> {
        const TRY_COUNT: usize = 3;
        self.is_followed = Jobs(catalog.clone()).is_running(name)?;
        let (Stage::Following { .. }, Some(wanted)) =
            (&record.stage, self.target.wanted.with_shapes(&record.sources))
        else {
            self.doubt = Some(format!("its state in job {name} is {}", record.state().0.name()));
            return Ok(());
        };
        for _ in 0..TRY_COUNT {
            let Some(position) = &job.position else { break };
            let start = record.joins_at(position.epoch).unwrap_or(&position.log).clone();
            let names = Vec::from_iter(wanted.shapes().map(|own| own.name.clone()));
            let verified =
                self.database.verify(&mut job.record.attachment, &start, &position.furthest);
            match verified.and_then(|()| {
                self.database.read_log(
                    &start,
                    Reader::Other,
                    Arc::new(move |own| names.contains(own)),
                )
            }) {
                Ok(reader) => {
                    let mut applier = Applier::new(start.clone());
                    applier.read(Log::start(reader, || None, catalog.context())?);
                    let mut target = Target::new(&self.target.table, wanted.into(), false)?;
                    target.logs_old_rows = false;
                    applier.add(Followed::new(target, record.sources.clone(), start.point));
                    self.applier = Some(applier);
                    self.doubt = None;
                    break;
                }
                Err(error) => self.doubt = Some(format!("the log cannot be read ({error})")),
            }
            job = StoredMirror::read(catalog, name)?.unwrap_or(job);
        }
        Ok(())
    }

    /// The names of its columns, as a table would have them.
    pub(crate) fn column_names(&self) -> Result<Vec<String>> {
        let wanted = &self.target.wanted;
        let all = wanted
            .inlets
            .iter()
            .map(|own| Projected::of(wanted, own))
            .collect::<Result<Vec<_>>>()?;
        Ok(all.into_iter().flat_map(|own| own.columns.into_keys()).collect())
    }

    /// The rows have the table's columns.
    pub(crate) fn read_rows(&self, take: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let mut reader = self.database.reader()?;
        for (index, inlet) in self.target.wanted.inlets.iter().enumerate() {
            let mut after = None;
            loop {
                let until = reader.boundary(
                    &inlet.source,
                    after.as_ref(),
                    chunk_row_count(&inlet.source, u64::MAX),
                )?;
                let chunk = Chunk { after, until, ..Chunk::default() };
                let read = reader.read(&inlet.source.shape, &chunk, &mut |values| {
                    batch_of(&self.target, index, values)?.map_or(Ok(()), |batch| take(batch.rows))
                });
                read.map_err(|mut error| {
                    if is_connection_lost(&error) {
                        error = error.followed_by("; run the comparison again");
                    }
                    error.context(format!("source table {}", excerpt(&inlet.name.dotted())))
                })?;
                after = chunk.until;
                if after.is_none() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Gives rows that have the keys of all changes from the table's position until now.
    pub(crate) fn read_lag(
        &mut self,
        take: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let Some(mut applier) = self.applier.take() else { return Ok(()) };
        let end = self.database.reachable_end_of_log()?;
        while !applier.position.point.covers(&end) {
            let halt = match applier.step(Some(&end))? {
                Step::Idle => None,
                Step::Rows(mut rows) => {
                    rows.batches.into_iter().try_for_each(|batch| take(batch.rows))?;
                    rows.halts.pop().map(|(_, halt)| halt)
                }
                Step::Obstacle { cause: Cause::Statement(_, statement), mark, .. }
                    if !statement.may_change_columns() =>
                {
                    applier.tables[0].has.add(&mark);
                    None
                }
                Step::Obstacle { cause, .. } => Some(cause.into_halt()),
            };
            self.doubt = halt.map(|halt| match halt {
                Halt::Copy(reason) => reason,
                Halt::Failure(error) => error.to_string(),
            });
            if self.doubt.is_some() {
                break;
            }
        }
        Ok(())
    }
}

fn find_job(
    catalog: &Catalog,
    table: &Table,
) -> Result<Option<(String, StoredMirror, Arc<TableRecord>)>> {
    for name in catalog.job_names()? {
        let Some(job) = StoredMirror::read(catalog, &name)? else { continue };
        if let Some(record) = job.tables.get(table.name()).filter(|own| own.is_owned).cloned() {
            return Ok(Some((name, job, record)));
        }
    }
    Ok(None)
}

/// A table with a transform is compared with its source's rows after that.
fn routes(
    catalog: &Catalog,
    table: &Table,
    job: Option<(&StoredMirror, &TableRecord)>,
    parser: Option<&dyn ExpressionParser>,
) -> Result<Arc<Routes>> {
    if let Some([path, directory]) =
        job.filter(|(_, record)| record.has_transform).and_then(|(job, _)| job.file())
    {
        let file = JobFile::read(&path, &directory, parser).map_err(|own| {
            own.followed_by(" (the table has a transform, so its job's file is needed)")
        })?;
        if let Some(job) = MirrorJob::of_file(&file, catalog)? {
            return Ok(job.routes);
        }
    }
    let mut policy = TablePolicy::default();
    policy.options.invalid_dates = OnBadValue::Null;
    policy.spec.column_types =
        table.schema().fields.iter().map(|own| (own.name.clone(), own.data_type.clone())).collect();
    let router = Router::Flags(Destination::Table(catalog.resolve(table.name())?), policy.into());
    Ok(Routes { router, accepted: Vec::new(), omits_database: false }.into())
}

impl std::fmt::Debug for DatabaseSide {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DatabaseSide").finish_non_exhaustive()
    }
}
