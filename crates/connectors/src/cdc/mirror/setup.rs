//! Starts a run: checks the source, takes the job over, and attaches a new job to its source.

use std::sync::Arc;

use alluvium::Alteration;
use alluvium_core::options::MIRROR_SOURCE;
use alluvium_core::{Error, Result};

use super::check::{Opened, TableCheck};
use super::columns::source_name;
use super::job::{MirrorJob, StartMode};
use super::job_record::OwnedRecord;
use super::positions::JobPosition;
use super::survey::{Survey, Wanted};
use super::tables::{DRAFTS, Shared, State, TableRecord};
use crate::cdc::database::{Attachment, Database, Point, Position, Reader};
use crate::{Monitor, RunStopper};

/// Also returns where a job that ends does so.
pub(super) fn start(
    job: MirrorJob,
    monitor: Monitor,
    stopper: RunStopper,
) -> Result<(Shared, Option<Point>)> {
    let opened = job.open(&stopper.cancellation)?;
    check(&job, &opened)?;
    let Opened { number, mut record, known_address, tables, database, .. } = opened;
    let mut attachment = record.attachment.clone();
    let is_new = attachment.start.is_none();
    if is_new {
        database.plan_attachment(&mut attachment)?;
    }
    // `job drop` must find the slot's server, also after a start against another.
    let address = record.address.clone();
    record.address = known_address.filter(|_| !is_new).unwrap_or(record.address);
    let mut record = OwnedRecord::take_over(&job, number, record)?;
    if is_new {
        record.set_attachment(&attachment)?;
        database.attach(&mut attachment)?;
        if let (Some(start), Some(chosen)) =
            (&mut attachment.start, first_position(&job, &*database)?)
        {
            *start = Position { landmark: start.landmark.take(), ..chosen };
        }
    }
    let first = attachment.start.clone().ok_or_else(|| Error::internal("the job has no start"))?;
    let committed = JobPosition::read(&job.catalog, &job.job.name, &first)?;
    let unsurveyed = Survey {
        time: std::time::Instant::now(),
        observed: first.point.clone(),
        tables: <_>::default(),
        unplaced: Vec::new(),
    };
    let mut state = State::new(tables, unsurveyed, committed);
    database.verify(&mut attachment, &state.start(), &state.furthest())?;
    let ends = job.options.until_end || job.options.of_file.start == StartMode::CopyOnly;
    record.set_address(address)?;
    state.survey = survey(&job, &*database, &attachment)?.into();
    let end = ends.then(|| database.reachable_end_of_log()).transpose()?;
    delete_unused_drafts(&job, &state)?;
    let shared = Shared::new((job, database), record, state, monitor, stopper);
    if is_new && shared.job.options.of_file.start.skips_copy() {
        start_without_copy(&shared, &first)?;
    }
    shared.record.lock().set_attachment(&attachment)?;
    Ok((shared, end))
}

/// A job that has run with these settings starts in spite of one table's problem. It would otherwise
/// hold the source's log back for all.
fn check(job: &MirrorJob, opened: &Opened) -> Result<()> {
    let mut problems = Vec::new();
    if opened.has_new_settings {
        let plan = job.plan(opened)?;
        for warning in plan.warnings {
            tracing::warn!("{warning}");
        }
        problems.extend(plan.problem);
        problems.extend(
            plan.tables
                .into_iter()
                .filter_map(|own| Some(format!("table {}: {}", own.table, own.problem?))),
        );
    } else {
        problems = opened.database.check_server(&opened.record.attachment)?;
    }
    let cause = match &problems[..] {
        [] => return Ok(()),
        [only] => only.clone(),
        all => {
            for problem in all {
                tracing::error!("{problem}");
            }
            format!("it has the {} problems above", all.len())
        }
    };
    Err(Error::invalid_argument(format!("{} cannot be mirrored yet: {cause}", job.address)))
}

/// Looks at the catalog, and makes the log have the tables that can be mirrored.
pub(super) fn survey(
    job: &MirrorJob,
    database: &dyn Database,
    attachment: &Attachment,
) -> Result<Survey> {
    let survey = Survey::take(database, &job.routes)?;
    let sources =
        survey.tables.values().filter(|own| own.problems.is_empty()).flat_map(|own| own.shapes());
    let mut sources = Vec::from_iter(sources);
    sources.sort_by_key(|own| &own.id);
    sources.dedup_by_key(|own| &own.id);
    if database.publish(&sources, attachment)? {
        Survey::take(database, &job.routes)
    } else {
        Ok(survey)
    }
}

/// `None` if the job starts at the end of the log.
fn first_position(job: &MirrorJob, database: &dyn Database) -> Result<Option<Position>> {
    let millis = match &job.options.of_file.start {
        StartMode::Copy | StartMode::CopyOnly | StartMode::Latest => return Ok(None),
        StartMode::Earliest => return database.start_of_log().map(Some),
        StartMode::At(position) => return Ok(Some(position.clone())),
        StartMode::Time(millis) => *millis,
    };
    let end = database.reachable_end_of_log()?;
    let mut position = database.start_of_log()?;
    let mut log = database.read_log(&position, Reader::Other, Arc::new(|_| false))?;
    while !position.point.covers(&end) {
        match log.read()? {
            // The log has whole seconds.
            Some(next) if next.time_millis >= Some(millis - millis.rem_euclid(1_000)) => break,
            Some(next) => position = next.end,
            None => {}
        }
    }
    Ok(Some(position))
}

/// The tables keep the rows that they have, and get the changes from the job's start on.
fn start_without_copy(shared: &Shared, start: &Position) -> Result<()> {
    let survey = shared.state().survey.clone();
    let mut tables = Vec::new();
    for wanted in survey.tables.values() {
        prepare(&shared.job, wanted)
            .map_err(|error| error.context(format!("table {}", wanted.name())))?;
        let mut record = TableRecord::new(wanted.name());
        record.adopt(wanted, &survey.observed);
        record.has_history = wanted.keeps_history();
        tables.push((record, start.clone(), 0));
    }
    shared.hand_over(tables)
}

fn prepare(job: &MirrorJob, wanted: &Wanted) -> Result<()> {
    let TableCheck { table, columns } = TableCheck::new(job, wanted, false, false)?;
    let Some(table) = table else {
        return wanted.location.create(columns.definition(wanted)?).map(drop);
    };
    let alteration = columns
        .alteration(table.schema(), Alteration::default().set(MIRROR_SOURCE, source_name(wanted)));
    let alteration = alteration.ok_or_else(|| {
        Error::invalid_argument("its key or a type is not its source's; give the type under ⟨column⟩, or let the job copy it")
    })?;
    wanted.location.alter(&alteration).map(drop)
}

fn delete_unused_drafts(job: &MirrorJob, state: &State) -> Result<()> {
    for name in job.storage.list_directories(DRAFTS)? {
        let directory = format!("{DRAFTS}/{name}");
        if state.tables.values().filter_map(|own| own.draft()).all(|own| own.directory != directory)
        {
            job.storage.delete_directory(&directory)?;
        }
    }
    Ok(())
}
