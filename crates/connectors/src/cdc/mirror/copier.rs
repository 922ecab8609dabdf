//! Copies a group of tables, and hands them to the follower.
//!
//! 1. Each table's rows are read, into the table itself if it is new and otherwise into a draft.
//! 2. Where those rows are of several moments, the log is applied from before the first to after the
//!    last. Changes have whole rows, so each key then has its row of that end, whichever it had before.
//! 3. The catalog must still have the shapes that the rows were read under.
//! 4. A draft is swapped in, and a new table loses its mark.
//! 5. After a long copy, the tables catch up further, so that the follower need not go far back.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use alluvium::{Alteration, Table, TableLocation};
use alluvium_core::options::{MIRROR_COPYING, MIRROR_SOURCE};
use alluvium_core::{Error, Result};
use alluvium_runtime::Pipeline;

use super::applier::Followed;
use super::check::TableCheck;
use super::chunks::ChunkSource;
use super::columns::{Columns, source_name};
use super::drift::Drift;
use super::positions::{CopyPosition, TablePosition};
use super::scan::{MarkedSnapshot, Scan};
use super::survey::{Survey, Wanted};
use super::tables::{DRAFTS, Draft, Shared, Stage, TableRecord};
use super::target::Target;
use super::{Halt, catch_up};
use crate::cdc::database::{Point, Position, ShapeChange};
use crate::{InputProgress, JOB_LOG};

/// The running tables may wait for so much of the log to be read again.
const MAX_SHORT_COPY_TIME: Duration = Duration::from_secs(30);
const MAX_PASS_COUNT: usize = 5;

pub(super) struct Copier<'c> {
    shared: &'c Shared,
    /// When the catalog had the tables' shapes.
    observed: &'c Point,
    group: &'c [Arc<Wanted>],
    /// One that serves all tables of the group, and the catalog just after its start.
    snapshot: Option<(MarkedSnapshot, Arc<Survey>)>,
}

/// A table between its first step and its last.
struct Copy {
    wanted: Arc<Wanted>,
    columns: Columns,
    /// The table or its draft.
    location: TableLocation,
    is_draft: bool,
    from: Position,
    /// Its rows are those of `from`, and of no later moment.
    is_exact: bool,
    row_count: u64,
}

impl<'c> Copier<'c> {
    pub(super) fn run(
        shared: &'c Shared,
        group: &'c [Arc<Wanted>],
        observed: &'c Point,
    ) -> Result<()> {
        let start = Instant::now();
        let mut copier = Self { shared, observed, group, snapshot: None };
        let mut copies = Vec::new();
        let mut loaded = Vec::new();
        for wanted in group {
            if let Stage::Loaded { .. } = shared.table(wanted.name()).stage {
                loaded.push(wanted.clone());
                continue;
            }
            match copier.read(wanted) {
                Ok(copy) => copies.push(copy),
                Err(halt) => copier.give_up(wanted, halt)?,
            }
        }
        copier.snapshot = None;
        let copies = copier.even_out(copies)?;
        let survey = Survey::again(
            &*shared.database,
            &shared.job.routes,
            &Vec::from_iter(copies.iter().map(|own| &*own.wanted)),
        )?;
        for copy in copies {
            match copier.check_shapes(&copy.wanted, &survey).and_then(|()| copier.finish(&copy)) {
                Ok(()) => loaded.push(copy.wanted),
                Err(halt) => shared.halt(copy.wanted.name(), halt, None)?,
            }
        }
        copier.hand_over(loaded, start.elapsed())
    }

    /// A statement on the source may be the true cause of a failure.
    fn give_up(&self, wanted: &Wanted, halt: Halt) -> Result<()> {
        let Shared { database, job, stopper, .. } = self.shared;
        stopper.cancellation.check()?;
        let survey = Survey::again(&**database, &job.routes, &[wanted])?;
        self.shared.halt(
            wanted.name(),
            self.check_shapes(wanted, &survey).err().unwrap_or(halt),
            None,
        )
    }

    fn read(&mut self, wanted: &Arc<Wanted>) -> Result<Copy, Halt> {
        let (mut copy, position, snapshot) = match self.resume(wanted)? {
            Some(resumed) => resumed,
            None => self.begin(wanted)?,
        };
        let Shared { job, database, monitor, stopper, .. } = self.shared;
        let target = Arc::new(Target::new(&copy.location.open()?, copy.wanted.clone(), false)?);
        let origin = self.shared.table(wanted.name()).start().cloned();
        let origin = origin.ok_or_else(|| Error::internal("a copy has no position"))?;
        let source = (database.clone(), snapshot);
        let scan =
            Scan::new(target.clone(), source, (origin.clone(), position), job.policy.row_count)?;
        let is_outdated = scan.is_outdated.clone();
        let name = wanted.name().to_owned();
        let expected_count = wanted.inlets.iter().map(|own| own.source.row_count).sum();
        let mut read_count = scan.stored_row_count();
        tracing::info!(target: JOB_LOG, table = name, rows = expected_count, done = read_count, "copying");
        let shown = monitor.clone();
        let on_rows = Box::new(move |count| {
            read_count += count;
            shown.note_copy(&name, read_count, expected_count);
        });
        let pipeline = Pipeline::new([target.table.clone()])
            .job(Some(job.job.clone()))
            .parallelism(job.parallelism)
            .commit_policy(job.policy);
        let source = ChunkSource::start(scan, on_rows)?;
        let _watch = (!copy.is_draft)
            .then(|| monitor.watch_replay(pipeline.control(), InputProgress::default()));
        let outcome = stopper.watch(pipeline.control(), || pipeline.run(source));
        stopper.cancellation.check()?;
        if is_outdated.load(Ordering::Relaxed) {
            return Err(Halt::Copy("rows that were copied have changed since".into()));
        }
        outcome?;
        let (position, _) = TablePosition::read(&target.table, &job.job.name)?;
        copy.row_count = position.copy.map_or(0, |own| own.counts.kept);
        if copy.columns.may_collide {
            self.check_row_count(&copy, &target.table, &origin)?;
        }
        Ok(copy)
    }

    /// Rows with one key replace each other, which nobody means.
    fn check_row_count(&self, copy: &Copy, table: &Table, origin: &Position) -> Result<()> {
        let lost_count = copy.row_count.saturating_sub(count_rows(table)?);
        if lost_count == 0 {
            return Ok(());
        }
        // A row that has left the part that was read, and arrived in the rest, was read twice.
        let mut departure_count = 0;
        let mut arrival_count = 0;
        for inlet in copy.wanted.inlets.iter().filter(|_| !copy.is_exact) {
            let drift =
                Drift::since(origin, &*self.shared.database, &inlet.source, table.context())?;
            let drift = drift.unwrap_or_default();
            departure_count += drift.departure_count;
            arrival_count += drift.arrival_count;
        }
        if lost_count <= departure_count.min(arrival_count) {
            tracing::warn!(
                target: JOB_LOG,
                table = copy.wanted.name(),
                "{lost_count} rows were read with the key of another; they may only have moved during the copy, \
                 but check that the source has no key twice"
            );
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "{lost_count} of its source's rows have the key of another; choose a key that tells them apart, \
             which for shards is one with a job file's __schema_name__ or __table_name__"
        )))
    }

    fn snapshot(&mut self, wanted: &Wanted, needs_exact: bool) -> Result<MarkedSnapshot, Halt> {
        let Shared { database, job, .. } = self.shared;
        let known =
            self.snapshot.clone().filter(|(own, _)| own.snapshot.is_exact() || !needs_exact);
        let (marked, survey) = match known {
            Some(known) => known,
            None => {
                let exact_for = Vec::from_iter(wanted.shapes().filter(|_| needs_exact));
                let snapshot = database.snapshot(&exact_for)?;
                let is_shared = snapshot.is_shared();
                let served = self.group.iter().map(|own| &**own);
                let served =
                    Vec::from_iter(served.filter(|own| is_shared || own.name() == wanted.name()));
                let survey = Arc::new(Survey::again(&**database, &job.routes, &served)?);
                let position = database.with_landmark(snapshot.position().clone())?;
                let taken = (MarkedSnapshot { snapshot, position }, survey);
                if is_shared {
                    self.snapshot = Some(taken.clone());
                }
                taken
            }
        };
        // The log would not bring the values that a new column has got before the snapshot.
        let widths = |own: &Wanted| Vec::from_iter(own.shapes().map(|own| own.columns.len()));
        if survey.tables.get(wanted.name()).is_some_and(|own| widths(own) != widths(wanted)) {
            return Err(Halt::Copy("its source was altered at the start of the copy".into()));
        }
        Ok(marked)
    }

    fn server(&self) -> String {
        self.shared.record.lock().record.attachment.server.clone()
    }

    /// `None` if no copy was cut short, or it has to start over.
    fn resume(
        &mut self,
        present: &Wanted,
    ) -> Result<Option<(Copy, CopyPosition, MarkedSnapshot)>, Halt> {
        let record = self.shared.table(present.name());
        let Stage::Copying { from, server, draft, furthest } = &record.stage else {
            return Ok(None);
        };
        let Some(wanted) = present.with_shapes(&record.sources) else { return Ok(None) };
        let location = match draft {
            Some(draft) => wanted
                .location
                .start_draft(self.shared.job.storage.child(&draft.directory), None)?,
            None => wanted.location.clone(),
        };
        let (Some(table), Some(written)) = (wanted.location.find()?, location.find()?) else {
            return Ok(None);
        };
        let columns = Columns::of(&wanted, Some(written.schema()), wanted.policy.evolution)?;
        let can_go_on = *server == self.server()
            && record.rules_hash == wanted.rules_hash()
            && draft.as_ref().is_none_or(|draft| draft.schema_id == table.schema().id)
            && columns.fit(written.schema())
            && self.have_same_rows(&wanted, present)?;
        if !can_go_on {
            return Ok(None);
        }
        let (position, _) = TablePosition::read(&written, &self.shared.job.job.name)?;
        // A table that has begun to catch up has all its chunks.
        let complete = position.log.map(|_| CopyPosition {
            source_count: wanted.inlets.len(),
            furthest: furthest.clone(),
            ..<_>::default()
        });
        let Some(position) = complete.or(position.copy) else { return Ok(None) };
        // The server may have been restored since.
        if !self.shared.database.has_landmark(position.furthest.as_ref().unwrap_or(from))? {
            return Ok(None);
        }
        let is_exact = columns.key.is_empty();
        let snapshot = self.snapshot(if is_exact { &wanted } else { present }, is_exact)?;
        let copy = Copy {
            wanted: wanted.into(),
            columns,
            location,
            is_draft: draft.is_some(),
            from: if is_exact { snapshot.position.clone() } else { from.clone() },
            is_exact,
            row_count: 0,
        };
        Ok(Some((copy, position, snapshot)))
    }

    fn begin(
        &mut self,
        wanted: &Arc<Wanted>,
    ) -> Result<(Copy, CopyPosition, MarkedSnapshot), Halt> {
        let job = &self.shared.job;
        let mut record = self.shared.table(wanted.name());
        let is_requested = self.shared.state().requested.contains(wanted.name());
        let TableCheck { table, columns } =
            TableCheck::new(job, wanted, record.is_owned, is_requested)?;
        let snapshot = self.snapshot(wanted, columns.key.is_empty())?;
        let is_exact = snapshot.snapshot.is_exact();
        let mut from = snapshot.position.clone();
        if let (Stage::Waiting { after: Some(statement) }, false) = (&record.stage, is_exact) {
            from.point.add(statement);
        }
        let is_empty = |table: &Table| {
            Ok::<_, Error>(columns.fit(table.schema()) && table.latest_snapshot_id()?.is_none())
        };
        let draft = match &table {
            Some(table) if !is_empty(table)? => {
                let directory = format!("{DRAFTS}/{}", job.catalog.context().ids().new_uuid());
                Some(Draft { directory, schema_id: table.schema().id })
            }
            _ => None,
        };
        record.adopt(wanted, self.observed);
        record.stage = Stage::Copying {
            from: from.clone(),
            server: self.server(),
            draft: draft.clone(),
            furthest: None,
        };
        let mut location = wanted.location.clone();
        // The record comes last, so that it never speaks of a table that lacks its mark.
        match (&table, &draft) {
            (None, _) => {
                location.create(columns.definition(wanted)?.option(MIRROR_COPYING, "true"))?;
                self.shared.monitor.note_created(wanted.name());
            }
            (Some(table), None) => {
                table.forget_job(&job.job.name)?;
                location.alter(
                    &Alteration::default()
                        .set(MIRROR_COPYING, "true")
                        .set(MIRROR_SOURCE, source_name(wanted)),
                )?;
            }
            (Some(table), Some(draft)) => {
                let redefinition = columns.redefinition(wanted, table.schema());
                location = location.start_draft(
                    job.storage.child(&draft.directory),
                    Some((table, &redefinition)),
                )?;
            }
        }
        self.shared.store(vec![record])?;
        let copy = Copy {
            wanted: wanted.clone(),
            columns,
            location,
            is_draft: draft.is_some(),
            from,
            is_exact,
            row_count: 0,
        };
        Ok((copy, CopyPosition::default(), snapshot))
    }

    /// Returns the copies whose rows are those of one moment.
    fn even_out(&self, mut copies: Vec<Copy>) -> Result<Vec<Copy>> {
        if copies.iter().all(|own| own.is_exact) {
            return Ok(copies);
        }
        let database = &self.shared.database;
        let end = database.with_landmark(database.reachable_end_of_log()?.into())?;
        let mut tables = Vec::new();
        let mut records = Vec::new();
        for copy in copies.iter().filter(|own| !own.is_exact && !own.from.point.covers(&end.point))
        {
            let record = records.push_mut(self.shared.table(copy.wanted.name()));
            if let Stage::Copying { furthest, .. } = &mut record.stage {
                *furthest = Some(end.clone());
            }
            let mut table = self.followed(&copy.location, &copy.wanted, &copy.from)?;
            // A row may have been deleted before its chunk was read.
            table.target.may_lack_rows = true;
            tables.push((table, copy.from.clone()));
        }
        self.shared.store(records)?;
        for (name, (position, halt)) in catch_up::run(self.shared, tables, &end.point)? {
            let Some(index) = copies.iter().position(|own| own.wanted.name() == name) else {
                continue;
            };
            match halt {
                Some(halt) => self.shared.halt(copies.remove(index).wanted.name(), halt, None)?,
                None => copies[index].from = position,
            }
        }
        Ok(copies)
    }

    fn followed(
        &self,
        location: &TableLocation,
        wanted: &Arc<Wanted>,
        from: &Position,
    ) -> Result<Followed> {
        let table = location.open()?;
        let columns = Columns::of(wanted, Some(table.schema()), wanted.policy.evolution)?;
        let target = Target::new(&table, wanted.clone(), columns.needs_whole_old_rows)?;
        Ok(Followed::new(target, self.shared.table(wanted.name()).sources, from.point.clone()))
    }

    fn check_shapes(&self, wanted: &Wanted, survey: &Survey) -> Result<(), Halt> {
        match survey.tables.get(wanted.name()) {
            Some(present) if self.have_same_rows(wanted, present)? => Ok(()),
            _ => Err(Halt::Copy("its source was altered during the copy".into())),
        }
    }

    /// Whether reading the old columns by name has given the right rows. The follower adds new ones.
    fn have_same_rows(&self, old: &Wanted, new: &Wanted) -> Result<bool> {
        for (old, new) in old.shapes().zip(new.shapes()).filter(|(old, new)| old != new) {
            let ShapeChange::Columns(places) = self.shared.database.compare(old, new, None)? else {
                return Ok(false);
            };
            // A table that is rewritten after a snapshot reads as empty in that.
            let is_rewritten = old.files.iter().any(|(own, file)| new.files.get(own) != Some(file));
            let is_kept =
                |(own, at): (_, &Option<usize>)| at.is_some_and(|at| new.columns[at].name == own);
            if is_rewritten
                || old.name != new.name
                || !old.columns.iter().map(|own| &*own.name).zip(&places).all(is_kept)
            {
                return Ok(false);
            }
        }
        Ok(old.inlets.len() == new.inlets.len())
    }

    fn finish(&self, copy: &Copy) -> Result<(), Halt> {
        let Shared { job, monitor, stopper, .. } = self.shared;
        let Copy { wanted, location, .. } = copy;
        if copy.is_draft {
            let current = wanted.location.open()?;
            let record = self.shared.table(wanted.name());
            let draft = record.draft().ok_or_else(|| Error::internal("a draft has no record"))?;
            if draft.schema_id != current.schema().id {
                return Err(Halt::Copy("it was altered during the copy".into()));
            }
            self.shared.record.lock().check_owner()?;
            wanted.location.swap_in(
                &location.open()?,
                Some(&current),
                &job.job.name,
                &stopper.cancellation,
            )?;
        } else {
            location.alter(&Alteration::default().reset(MIRROR_COPYING))?;
        }
        monitor.note_table(&wanted.location.open()?);
        tracing::info!(target: JOB_LOG, table = wanted.name(), rows = copy.row_count, "it is copied");
        let record = self.shared.table(wanted.name());
        let stage = Stage::Loaded { from: copy.from.clone() };
        Ok(self.shared.store(vec![TableRecord {
            stage,
            has_history: wanted.keeps_history(),
            ..record
        }])?)
    }

    fn hand_over(&self, loaded: Vec<Arc<Wanted>>, mut last_time: Duration) -> Result<()> {
        let shared = self.shared;
        let mut tables = Vec::new();
        for present in loaded {
            let record = shared.table(present.name());
            let from = record
                .start()
                .cloned()
                .ok_or_else(|| Error::internal("a loaded table has no position"))?;
            // The follower deals with a table whose rules or source tables have changed since.
            let wanted = present
                .with_shapes(&record.sources)
                .filter(|own| own.rules_hash() == record.rules_hash);
            tables.push((record, wanted.map(Arc::new), from));
        }
        for _ in 0..MAX_PASS_COUNT {
            if last_time < MAX_SHORT_COPY_TIME {
                break;
            }
            let start = Instant::now();
            let followed = |(_, wanted, from): &(_, Option<Arc<Wanted>>, Position)| {
                let wanted = wanted.as_ref()?;
                Some(self.followed(&wanted.location, wanted, from).map(|own| (own, from.clone())))
            };
            let end = shared.state().committed.log.point.clone();
            let mut reached = catch_up::run(
                shared,
                tables.iter().filter_map(followed).collect::<Result<_>>()?,
                &end,
            )?;
            for (record, wanted, from) in &mut tables {
                let Some((position, halt)) = reached.remove(&record.table) else { continue };
                *from = position;
                // The follower meets the same obstacle, and can do more about it.
                wanted.take_if(|_| halt.is_some());
            }
            last_time = start.elapsed();
        }
        let mut arrivals = Vec::new();
        for (record, _, from) in tables {
            let table = shared.job.catalog.location(&record.table)?.find()?;
            let last =
                table.map(|own| TablePosition::read(&own, &shared.job.job.name)).transpose()?;
            arrivals.push((record, from, last.map_or(0, |(_, identifier)| identifier)));
        }
        shared.hand_over(arrivals)
    }
}

fn count_rows(table: &Table) -> Result<u64> {
    let table = table.with_options(
        [("deletion-vectors.merge-on-read", "true")]
            .into_iter()
            .filter(|_| table.options().deletion_vectors.is_enabled),
    )?;
    let mut stored_count = 0;
    for batch in table.scan().columns(&table.schema().primary_keys).read()? {
        stored_count += batch?.num_rows() as u64;
    }
    Ok(stored_count)
}
