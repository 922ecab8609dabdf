//! Brings held tables to the position of the running ones, by reading their events again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_runtime::{Bookmark, JournalSpec, Replay};
use parking_lot::Mutex;

use super::job::Front;
use super::state::{RunState, is_lasting};
use crate::TableState;
use crate::cdc::rules::Selection;
use crate::job::messages::{RuledRun, Span};

/// By table, the identifier of its last commit at the end of the span, or where and why it has stopped.
pub(super) type Replayed = BTreeMap<String, Result<i64, (Error, Bookmark)>>;

impl RunState {
    /// Returns the tables that are at the front now. Those that fail are stopped.
    pub(super) fn catch_up(
        &self,
        tables: &BTreeSet<String>,
        front: &Front,
    ) -> Result<BTreeSet<String>> {
        let mut by_position = BTreeMap::<_, BTreeMap<_, _>>::new();
        for group in self
            .record()
            .groups
            .iter()
            .filter(|own| tables.iter().any(|t| own.tables.contains_key(t)))
        {
            for (table, start) in
                self.job.starts(group, front)?.into_iter().filter(|own| tables.contains(&own.0))
            {
                match start {
                    Ok(Bookmark { position, identifier }) => {
                        by_position.entry(position).or_default().insert(table, identifier);
                    }
                    Err(error) if is_lasting(&error) => self.stop(&table, error)?,
                    Err(error) => return Err(error),
                }
            }
        }
        let mut arrived = BTreeSet::new();
        for (position, identifiers) in by_position {
            self.catch_up_together(position, identifiers, front, &mut arrived)?;
        }
        Ok(arrived)
    }

    /// Tables that have got equally far share one reading of the source.
    fn catch_up_together(
        &self,
        position: Option<String>,
        identifiers: BTreeMap<String, i64>,
        front: &Front,
        arrived: &mut BTreeSet<String>,
    ) -> Result<()> {
        let names = BTreeSet::from_iter(identifiers.keys().cloned());
        let span = self.job.span(front, &names)?;
        let replayed = if position == front.journal.position {
            Ok(identifiers
                .iter()
                .map(|(table, &identifier)| (table.clone(), Ok(identifier)))
                .collect())
        } else {
            self.replay(Selection::Only(names.clone()), position.clone(), identifiers.clone(), span)
        };
        let replayed = match replayed {
            Ok(replayed) => replayed,
            Err(error) if !is_lasting(&error) => return Err(error),
            Err(error) if names.len() == 1 => {
                return names.iter().try_for_each(|own| self.stop(own, error.clone()));
            }
            // The failure may be that of one table, or of one table's topic.
            Err(_) => {
                let mut first = identifiers;
                let middle = names.iter().nth(names.len() / 2).cloned().unwrap_or_default();
                let second = first.split_off(&middle);
                self.catch_up_together(position.clone(), first, front, arrived)?;
                return self.catch_up_together(position, second, front, arrived);
            }
        };
        let mut reached = Vec::new();
        for (table, outcome) in replayed {
            match outcome {
                Ok(identifier) => reached.push((table, identifier)),
                Err((error, bookmark)) => self.stop_at(&table, error, bookmark)?,
            }
        }
        self.note_arrivals(&reached, front)?;
        arrived.extend(reached.into_iter().map(|(table, _)| table));
        Ok(())
    }

    pub(super) fn note_arrivals(&self, identifiers: &[(String, i64)], front: &Front) -> Result<()> {
        self.update(|record| {
            for (table, identifier) in identifiers {
                let bookmark =
                    Bookmark { position: front.journal.position.clone(), identifier: *identifier };
                record.hold(
                    table,
                    TableState::CatchingUp,
                    bookmark,
                    &self.job.rules().routing.text,
                );
            }
        })
    }

    /// Runs a second pipeline of the job, for some tables and a span of the input.
    pub(super) fn replay(
        &self,
        selection: Selection,
        position: Option<String>,
        identifiers: BTreeMap<String, i64>,
        span: Span,
    ) -> Result<Replayed> {
        let names = Vec::from_iter(identifiers.keys().cloned());
        let replay = Replay::new(position, identifiers, span.end.clone());
        let failures = Arc::new(Mutex::new(BTreeMap::new()));
        let noted = failures.clone();
        let is_draft = matches!(selection, Selection::Draft(..));
        let pipeline = self.job.ingest()?.plan_ruled(RuledRun {
            plan: self.job.plan(selection),
            journal: JournalSpec { replay: Some(replay.clone()), ..self.job.journal_spec() },
            span: Some(span),
            on_stop: Box::new(move |table, error, bookmark| {
                noted.lock().insert(table.to_owned(), (error, bookmark));
                Ok(())
            }),
        })?;
        // A draft's commits are not its table's.
        let _watch = (!is_draft)
            .then(|| self.monitor.watch_replay(pipeline.control(), pipeline.input_progress()));
        self.stopper.run(pipeline)?;
        self.stopper.cancellation.check()?;
        let mut failures = failures.lock();
        let outcome = |table: String| {
            let outcome =
                failures.remove(&table).map_or_else(|| Ok(replay.bookmark(&table).identifier), Err);
            (table, outcome)
        };
        Ok(names.into_iter().map(outcome).collect())
    }

    /// Hands tables that are at the front back to the job's first pipeline, which must not be running.
    pub(super) fn admit(&self, tables: &BTreeSet<String>) -> Result<()> {
        let record = self.record();
        let held = record.held().filter(|(table, ..)| tables.contains(*table));
        let identifiers =
            BTreeMap::from_iter(held.map(|(table, own, _)| (table.clone(), own.identifier)));
        let Some(job) = self.job.ingest()?.job.filter(|_| !identifiers.is_empty()) else {
            return Ok(());
        };
        self.job.journal_spec().admit(&job, identifiers)?;
        self.update(|record| {
            for table in tables {
                record.release(table);
            }
        })
    }
}
