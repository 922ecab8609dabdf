//! Finds what would keep a job or a table from being mirrored, before anything is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use alluvium::Table;
use alluvium_core::options::MIRROR_SOURCE;
use alluvium_core::{Cancellation, Error, Result};
use parking_lot::Mutex;

use super::columns::{Columns, check_options, source_name};
use super::job::{MirrorJob, SCOPE, StartMode};
use super::job_record::JobRecord;
use super::survey::Wanted;
use super::tables::{Stage, TableRecord};
use crate::TableSpec;
use crate::cdc::database::{self, Access, Database, DatabaseAddress};
use crate::cdc::rules::Effect;
use crate::job_file::as_keys;
use crate::{JobPlan, TablePlan};

/// A table that can be copied.
pub(super) struct TableCheck {
    /// `None` if it is yet to be created.
    pub table: Option<Table>,
    pub columns: Columns,
}

/// What a job has stored, and a client of its source.
pub(super) struct Opened {
    /// The stored record's number, or 0.
    pub number: i64,
    /// Under the job's present settings.
    pub record: JobRecord,
    /// The stored record's.
    pub known_address: Option<DatabaseAddress>,
    pub has_new_settings: bool,
    pub tables: BTreeMap<String, Arc<TableRecord>>,
    pub database: Arc<dyn Database>,
}

impl TableCheck {
    /// `is_requested` says that a person has asked for its rows to be replaced.
    pub(super) fn new(
        job: &MirrorJob,
        wanted: &Wanted,
        is_owned: bool,
        is_requested: bool,
    ) -> Result<Self> {
        wanted.check()?;
        let policy = &wanted.policy;
        let table = match wanted.location.find()? {
            None if !policy.spec.create => Some(TableSpec::open_existing(&wanted.location)?),
            found => found,
        };
        let evolution = if is_requested { policy.evolution.of_rebuild() } else { policy.evolution };
        let columns = Columns::of(wanted, table.as_ref().map(Table::schema), evolution)?;
        match &table {
            None => {
                let staged = wanted.location.stage(columns.definition(wanted)?)?;
                check_options(&staged.schema().options)?;
            }
            Some(table) => {
                let keeps_rows = job.options.of_file.start.skips_copy();
                if !is_owned && !is_requested && !job.overwrites && !keeps_rows {
                    check_replaceable(job, wanted, table)?;
                }
                let redefinition = columns.redefinition(wanted, table.schema());
                check_options(&table.schema().redefined(&redefinition, 0)?.options)?;
            }
        }
        Ok(Self { table, columns })
    }
}

/// A dropped job's table of the same source is taken over. Any other may be the only home of its rows.
fn check_replaceable(job: &MirrorJob, wanted: &Wanted, table: &Table) -> Result<()> {
    let is_of_source = table.schema().options.get(MIRROR_SOURCE) == Some(&source_name(wanted))
        && !wanted.keeps_history();
    let rival = table.job_names()?.into_iter().find(|own| *own != job.job.name);
    if is_of_source && rival.is_none() || !table.has_files()? {
        return Ok(());
    }
    let writer =
        rival.map_or("this job has not written".into(), |name| format!("job {name:?} has written"));
    Err(Error::invalid_argument(format!(
        "it has rows that {writer}, and a copy would replace them; pass ⟨overwrite⟩ to allow that, or choose another table"
    )))
}

impl StartMode {
    pub(super) fn skips_copy(&self) -> bool {
        !matches!(self, Self::Copy | Self::CopyOnly)
    }
}

impl MirrorJob {
    pub(super) fn open(&self, cancellation: &Cancellation) -> Result<Opened> {
        let journal = alluvium_runtime::JournalSummary::read(&self.catalog, &self.job.name)?;
        if journal.is_some_and(|own| own.scope != SCOPE) {
            return Err(Error::invalid_argument(format!(
                "job {:?} reads no database; use another name",
                self.job.name
            )));
        }
        let (number, stored) = JobRecord::read(&self.storage)?.unzip();
        let record = JobRecord::new(self, stored.as_ref())?;
        let Access { server_id, patterns, .. } = self.access();
        let access = Access { server_id, patterns, ..record.access() };
        Ok(Opened {
            number: number.unwrap_or(0),
            known_address: stored.as_ref().map(|own| own.address.clone()),
            has_new_settings: stored.is_none_or(|own| {
                own.settings_hash != record.settings_hash || own.attachment.start.is_none()
            }),
            tables: TableRecord::read_all(&self.storage)?,
            database: database::open(access, self.catalog.context(), cancellation)?,
            record,
        })
    }

    /// Says what a run would do. It writes nothing, to the warehouse or to the source.
    pub(crate) fn check(&self) -> Result<JobPlan> {
        self.plan(&self.open(&Cancellation::default())?)
    }

    pub(super) fn plan(&self, opened: &Opened) -> Result<JobPlan> {
        let mut problems = opened.database.check_server(&opened.record.attachment)?;
        let seen = Mutex::new(Vec::new());
        let found = opened.database.tables(&|name| {
            seen.lock().push(name.clone());
            self.routes.takes(name)
        })?;
        let seen = seen.into_inner();
        let (wanted, unplaced) = self.routes.place(found);
        problems.extend(unplaced);
        if wanted.is_empty() && problems.is_empty() && opened.tables.is_empty() {
            problems.push("the job selects no table that the user can see; check its patterns, and GRANT SELECT".into());
        }
        let mut tables = Vec::new();
        for table in self.storage.map_together(wanted.values().collect(), |own| {
            self.table_plan(own, opened.tables.get(own.name()))
        }) {
            tables.push(table?);
        }
        let names = Vec::from_iter(seen.iter().map(|own| self.routes.name(own)));
        let mut warnings = self
            .routes
            .rules()
            .map(|own| own.routing.unused(&Vec::from_iter(&names)))
            .unwrap_or_default();
        for (flag, patterns) in [
            ("source-table", self.routes.router.patterns()),
            ("accept-unlogged", &self.routes.accepted),
        ] {
            let unused = patterns.iter().filter(|own| {
                seen.iter().all(|name| name.selected_from(std::slice::from_ref(own)).is_none())
            });
            warnings
                .extend(unused.map(|pattern| format!("⟨{flag}⟩ {pattern:?} has matched no table that the user can see; check it, and GRANT SELECT")));
        }
        Ok(JobPlan {
            job: self.job.name.clone(),
            sampled_messages: None,
            is_partial: false,
            tables,
            left_out: seen
                .iter()
                .filter(|own| !self.routes.takes(own))
                .map(|own| self.routes.name(own).dotted())
                .collect(),
            warnings,
            problem: Some(problems.join(" And "))
                .filter(|text| !text.is_empty())
                .map(|own| self.spelled(Error::unsupported(own)).to_string()),
        })
    }

    fn table_plan(&self, wanted: &Wanted, record: Option<&Arc<TableRecord>>) -> Result<TablePlan> {
        let Effect { filter, converter, .. } =
            wanted.inlets.first().map(|own| wanted.effect(own)).unwrap_or_default();
        let mut plan = TablePlan {
            table: wanted.name().to_owned(),
            sources: wanted.inlets.iter().map(|own| own.name.dotted()).collect(),
            action: "copy",
            options: wanted
                .policy
                .spec
                .options
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect(),
            filter,
            converter: converter.map(|own| own.name()),
            ..TablePlan::default()
        };
        match TableCheck::new(self, wanted, record.is_some_and(|own| own.is_owned), false) {
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => plan.problem = Some(self.spelled(error).to_string()),
            Ok(TableCheck { table, columns }) => {
                let is_running = record.is_some_and(|own| {
                    matches!(own.stage, Stage::Following { .. })
                        && own.rules_hash == wanted.rules_hash()
                });
                let is_unchanged =
                    |table: &Table| columns.alteration(table.schema(), <_>::default()).is_some();
                plan.action = match &table {
                    None => "create",
                    Some(table) if is_running && is_unchanged(table) => "write",
                    Some(_) => "copy again",
                };
                plan.columns = columns
                    .fields
                    .iter()
                    .map(|own| format!("{} {}", own.name, own.data_type.kind))
                    .collect();
                plan.primary_key = columns.key;
                plan.partition_keys = columns.partition;
            }
        }
        Ok(plan)
    }

    pub(super) fn spelled(&self, error: Error) -> Error {
        if self.file.is_some() { as_keys(error) } else { error }
    }
}
