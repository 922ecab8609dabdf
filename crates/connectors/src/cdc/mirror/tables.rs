//! Where each of a mirror's tables stands, in memory and in a file of its own.
//!
//! A table has one owner, who alone changes its record: the follower while it is Following or open, a
//! copier while it is claimed, and otherwise the supervisor.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alluvium::Table;
use alluvium_core::{Error, ErrorKind, Result};
use alluvium_io::{Storage, Versioned};
use alluvium_runtime::{JobListener, TableCommit};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::Halt;
use super::job::MirrorJob;
use super::job_record::OwnedRecord;
use super::positions::JobPosition;
use super::survey::{Survey, Wanted};
use crate::cdc::database::{Database, History, Point, Position, Shape};
use crate::{JOB_LOG, Monitor, RunStopper, TableState};

const DIRECTORY: &str = "tables";
pub(super) const DRAFTS: &str = "drafts";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TableRecord {
    pub version: u32,
    pub table: String,
    pub stage: Stage,
    /// The source tables as its rows have them.
    pub sources: Vec<Source>,
    /// Changes with the transforms that its rows have been through.
    pub rules_hash: u64,
    pub has_transform: bool,
    /// The job has begun to write it.
    pub is_owned: bool,
    /// It has rows that its source no longer has, which a new copy would lose.
    pub has_history: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Stage {
    Waiting {
        /// The statement that has called for the copy, which has to start after it.
        after: Option<Point>,
    },
    Copying {
        /// Its rows have all changes up to here, and some have later ones.
        from: Position,
        /// The rows of another server may be of another history.
        server: String,
        draft: Option<Draft>,
        /// Once it catches up: no row has a later change.
        furthest: Option<Position>,
    },
    Loaded {
        from: Position,
    },
    Following {
        /// It has all up to here, and up to its own position.
        from: Position,
        /// When it was handed over, and the job's last commit to it then.
        epoch: u64,
        identifier: i64,
    },
    Stopped {
        reason: String,
        /// The reason may show a row's values.
        is_about_row: bool,
    },
    Removed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Draft {
    /// Within the job's directory.
    pub directory: String,
    /// The table's schema that it was started from.
    pub schema_id: i64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Source {
    pub shape: Shape,
    /// The end of the log when the catalog had this shape.
    pub observed: Point,
    /// Those that the log may still bring rows of.
    pub earlier: Vec<EarlierShape>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct EarlierShape {
    pub shape: Shape,
    /// No later transaction has it.
    pub until: Point,
    /// Each column's place in the present shape, unless it is dropped.
    pub places: Vec<Option<usize>>,
}

/// What the threads of a run share.
pub(super) struct Shared {
    pub job: MirrorJob,
    pub database: Arc<dyn Database>,
    pub monitor: Monitor,
    pub stopper: RunStopper,
    pub record: Mutex<OwnedRecord>,
    state: Mutex<State>,
    /// Epochs must appear in order.
    handover: Mutex<()>,
}

/// It is never locked while a store or a server is asked.
pub(super) struct State {
    pub tables: BTreeMap<String, Arc<TableRecord>>,
    pub survey: Arc<Survey>,
    /// The log has told of a statement since that survey.
    pub wants_survey: bool,
    /// The journal's.
    pub committed: JobPosition,
    /// The last that has been given out.
    pub epoch: u64,
    /// The tables that the follower's pipeline writes.
    pub open: BTreeSet<String>,
    /// The tables that copiers have, each with a point that its snapshot is certain to cover.
    pub claimed: BTreeMap<String, Point>,
    /// The tables that a person wants copied again, and how that has ended for others.
    pub requested: BTreeSet<String>,
    pub answers: Vec<(String, Option<Error>)>,
}

impl Versioned for TableRecord {
    const VERSION: u32 = 1;
}

impl TableRecord {
    pub(super) fn new(table: &str) -> Self {
        Self {
            version: Self::VERSION,
            table: table.to_owned(),
            stage: Stage::Waiting { after: None },
            sources: Vec::new(),
            rules_hash: 0,
            has_transform: false,
            is_owned: false,
            has_history: false,
        }
    }

    pub(super) fn read_all(storage: &Storage) -> Result<BTreeMap<String, Arc<Self>>> {
        let files = Vec::from_iter(
            storage.list_files(DIRECTORY)?.into_iter().filter(|own| !own.is_unfinished()),
        );
        let mut all = BTreeMap::new();
        for found in storage
            .map_together(files, |file| Self::read(storage, &format!("{DIRECTORY}/{}", file.name)))
        {
            all.extend(found?.map(|own| (own.table.clone(), own.into())));
        }
        Ok(all)
    }

    /// Says that its rows are, from now on, those of these source tables and rules.
    pub(super) fn adopt(&mut self, wanted: &Wanted, observed: &Point) {
        let source = |shape: &Shape| Source {
            shape: shape.clone(),
            observed: observed.clone(),
            earlier: Vec::new(),
        };
        self.sources = wanted.shapes().map(source).collect();
        self.rules_hash = wanted.rules_hash();
        self.has_transform = wanted.inlets.iter().any(|own| wanted.transform(own).is_some());
        self.is_owned = true;
    }

    pub(super) fn state(&self) -> (TableState, Option<&str>) {
        match &self.stage {
            Stage::Waiting { .. } | Stage::Copying { .. } => (TableState::Copying, None),
            Stage::Loaded { .. } => (TableState::CatchingUp, None),
            Stage::Following { .. } => (TableState::Running, None),
            Stage::Stopped { reason, .. } => (TableState::Stopped, Some(reason)),
            Stage::Removed => (TableState::Removed, None),
        }
    }

    /// Where the follower has to go back to for it, from a position of this epoch.
    pub(super) fn joins_at(&self, known_epoch: u64) -> Option<&Position> {
        match &self.stage {
            Stage::Following { from, epoch, .. } if *epoch > known_epoch => Some(from),
            _ => None,
        }
    }

    /// Where its rows stand while it is not running.
    pub(super) fn start(&self) -> Option<&Position> {
        match &self.stage {
            Stage::Copying { from, .. } | Stage::Loaded { from } => Some(from),
            _ => None,
        }
    }

    pub(super) fn draft(&self) -> Option<&Draft> {
        match &self.stage {
            Stage::Copying { draft, .. } => draft.as_ref(),
            _ => None,
        }
    }

    fn path(&self) -> String {
        format!("{DIRECTORY}/{:016x}", XxHash64::oneshot(0, self.table.as_bytes()))
    }
}

impl State {
    pub(super) fn new(
        tables: BTreeMap<String, Arc<TableRecord>>,
        survey: Survey,
        committed: JobPosition,
    ) -> Self {
        let epoch = |own: &Arc<TableRecord>| {
            if let Stage::Following { epoch, .. } = own.stage { epoch } else { 0 }
        };
        Self {
            epoch: tables.values().map(epoch).fold(committed.epoch, u64::max),
            tables,
            survey: survey.into(),
            wants_survey: false,
            committed,
            open: BTreeSet::new(),
            claimed: BTreeMap::new(),
            requested: BTreeSet::new(),
            answers: Vec::new(),
        }
    }

    /// Where a follower has to start.
    pub(super) fn start(&self) -> Position {
        let joining = self.tables.values().filter_map(|own| own.joins_at(self.committed.epoch));
        joining.fold(self.committed.log.clone(), |earliest, own| earliest.earlier(own))
    }

    /// No table has rows from after here, but for those of a copy that is not finished.
    pub(super) fn furthest(&self) -> History {
        let mut furthest = self.committed.furthest.clone();
        for record in self.tables.values() {
            if let Stage::Loaded { from } | Stage::Following { from, .. } = &record.stage {
                furthest.add(from);
            }
        }
        furthest
    }

    /// No table needs the log up to here.
    pub(super) fn confirmed(&self) -> Point {
        let copies = self.tables.values().filter_map(|own| Some(&own.start()?.point));
        copies
            .chain(self.claimed.values())
            .fold(self.start().point, |earliest, own| earliest.shared_with(own))
    }

    /// Whether no table is on its way to a follower that has those of this epoch.
    pub(super) fn is_settled(&self, epoch: u64) -> bool {
        let is_due = |own: &Arc<TableRecord>| {
            matches!(own.state().0, TableState::Copying | TableState::CatchingUp)
        };
        epoch == self.epoch
            && self.claimed.is_empty()
            && self.requested.is_empty()
            && !self.tables.values().any(is_due)
    }

    fn answer(&mut self, table: &str, failure: Option<Error>) {
        if self.requested.remove(table) {
            self.answers.push((table.to_owned(), failure));
        }
    }
}

impl Shared {
    pub(super) fn new(
        (job, database): (MirrorJob, Arc<dyn Database>),
        record: OwnedRecord,
        state: State,
        monitor: Monitor,
        stopper: RunStopper,
    ) -> Self {
        for own in state.tables.values() {
            show(&monitor, own);
        }
        Self {
            job,
            database,
            monitor,
            stopper,
            record: record.into(),
            state: state.into(),
            handover: Mutex::default(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub(super) fn table(&self, name: &str) -> TableRecord {
        self.state()
            .tables
            .get(name)
            .map_or_else(|| TableRecord::new(name), |own| TableRecord::clone(own))
    }

    pub(super) fn store(&self, records: Vec<TableRecord>) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.record.lock().check_owner()?;
        let storage = &self.job.storage;
        let write =
            |own: &TableRecord| storage.write(&own.path(), serde_json::json!(own).to_string());
        storage
            .map_together(records.iter().collect(), write)
            .into_iter()
            .collect::<Result<()>>()?;
        let mut unused = Vec::new();
        let mut state = self.state();
        for record in records.into_iter().map(Arc::new) {
            show(&self.monitor, &record);
            if let Stage::Following { epoch, .. } = record.stage {
                state.epoch = state.epoch.max(epoch);
            }
            let earlier = state.tables.insert(record.table.clone(), record.clone());
            let draft = earlier.as_ref().and_then(|own| own.draft());
            if let Some(draft) = draft.filter(|own| record.draft() != Some(own)) {
                unused.push(draft.directory.clone());
            }
        }
        drop(state);
        unused.iter().try_for_each(|directory| storage.delete_directory(directory))
    }

    pub(super) fn set_stage(&self, table: &str, stage: Stage) -> Result<()> {
        self.store(vec![TableRecord { stage, ..self.table(table) }])
    }

    /// Gives tables to the follower, each with its position and the job's last commit to it.
    pub(super) fn hand_over(&self, tables: Vec<(TableRecord, Position, i64)>) -> Result<()> {
        let _order = self.handover.lock();
        let mut state = self.state();
        let epoch = state.epoch + 1;
        for (record, ..) in &tables {
            state.answer(&record.table, None);
        }
        drop(state);
        let following = |(record, from, identifier)| TableRecord {
            stage: Stage::Following { from, epoch, identifier },
            ..record
        };
        self.store(tables.into_iter().map(following).collect())
    }

    /// Takes a table off the log. A failure that is not the table's own is returned.
    pub(super) fn halt(&self, table: &str, halt: Halt, after: Option<Point>) -> Result<()> {
        let is_spared = self.table(table).has_history && !self.state().requested.contains(table);
        let error = match halt {
            Halt::Copy(reason) if is_spared => Error::unsupported(format!(
                "it needs a new copy, as {reason}, and that would lose the rows that only it has; save \
                 those, and run ⟨resync of {table}: {}⟩",
                self.job.job.name
            )),
            Halt::Copy(reason) => {
                tracing::warn!(table, "it is copied again, as {reason}");
                return self.set_stage(table, Stage::Waiting { after });
            }
            Halt::Failure(error) if !crate::run::is_lasting(&error) => return Err(error),
            Halt::Failure(error) => error,
        };
        let error = self.job.spelled(error);
        let is_about_row = error.kind() == ErrorKind::InvalidInput;
        self.set_stage(table, Stage::Stopped { reason: error.to_string(), is_about_row })?;
        tracing::error!(table, "it has stopped: {error}");
        self.state().answer(table, Some(error));
        Ok(())
    }

    pub(super) fn remove(&self, table: &str) -> Result<()> {
        tracing::info!(target: JOB_LOG, table, "it keeps its rows, but has no source table any more");
        self.set_stage(table, Stage::Removed)?;
        self.state().answer(table, Some(Error::not_found("it has no source table")));
        Ok(())
    }
}

fn show(monitor: &Monitor, record: &TableRecord) {
    let (state, reason) = record.state();
    let is_about_row = matches!(record.stage, Stage::Stopped { is_about_row: true, .. });
    monitor.set_state(
        &record.table,
        state,
        reason.map(|own| crate::run::public_reason(own, is_about_row)),
    );
}

/// Hears what the follower's pipeline has committed.
pub(super) struct Commits(pub Arc<Shared>);

impl JobListener for Commits {
    fn opened(&self, _: &Table) {}

    fn committed(&self, _: &Table, _: TableCommit) {}

    fn reached(&self, position: &str) {
        if let Ok(position) = JobPosition::parse(position) {
            self.0.state().committed = position;
        }
    }
}

impl std::fmt::Debug for Commits {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Commits").finish_non_exhaustive()
    }
}
