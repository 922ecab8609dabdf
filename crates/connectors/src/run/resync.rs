//! Rebuilds one held table from its source, and swaps the new rows in.
//!
//! 1. A survey of its events finds the key and the types that they have at the end.
//! 2. The events are applied to a draft, up to the position of the running tables.
//! 3. The draft's rows replace the table's, in one commit that has that position.
//!
//! Until step 3 the table and its entry in the record are as they were. After a crash the request is
//! still there, and all three steps are made again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alluvium_core::{Error, Result};

use super::job::Front;
use super::requests::Request;
use super::state::{RunState, is_lasting};
use crate::cdc::rebuild;
use crate::cdc::rules::Selection;
use crate::cdc::survey::Survey;
use crate::job::messages::Span;
use crate::job_file::as_keys;
use crate::{JOB_LOG, TableState};

/// Within the job's directory.
pub(super) const DRAFTS: &str = "drafts";

impl RunState {
    /// A table that cannot be rebuilt goes on with its old rows, if it can.
    pub(super) fn resync(&self, request: &Request, front: &Front) -> Result<()> {
        let table = request.table.as_str();
        let directory = format!("{DRAFTS}/{}", self.job.catalog.context().ids().new_uuid());
        let outcome = self.rebuild(request, &directory, front);
        let deleted = self.job.storage.delete_directory(&directory);
        match outcome {
            Ok(identifier) => {
                tracing::info!(target: JOB_LOG, table, "it has been rebuilt");
                self.note_arrivals(&[(table.to_owned(), identifier)], front)?;
                request.answer(&self.job.storage, None)?;
            }
            Err(error) if is_lasting(&error) => {
                let error = as_keys(error);
                tracing::warn!(table, "it keeps its rows, as it cannot be rebuilt: {error}");
                self.update(|record| record.set_state(table, TableState::CatchingUp, None))?;
                request.answer(&self.job.storage, Some(&error))?;
            }
            Err(error) => return Err(error),
        }
        deleted
    }

    /// Returns the identifier of the commit that has swapped the rows.
    fn rebuild(&self, request: &Request, directory: &str, front: &Front) -> Result<i64> {
        let name = &request.table;
        let no_events =
            || Error::not_found("the job has read no event for it, so it would be left empty");
        let policy = self.job.policies(front).remove(name).ok_or_else(no_events)?;
        let names = BTreeSet::from([name.clone()]);
        let span = with_start(self.job.span(front, &names)?, request.start.as_deref())?;
        let cancellation = &self.stopper.cancellation;

        let plan = self.job.plan(Selection::Only(names));
        let input = self.job.ingest()?.survey_input(&plan, Some(span.clone()))?;
        let survey = Survey::run(input, self.job.catalog.context(), cancellation)?;
        let survey = survey.tables.get(name).ok_or_else(no_events)?;

        let location = self.job.catalog.location(name)?;
        let current = location.find()?;
        let (policy, redefinition) = rebuild::plan(current.as_ref(), &policy, survey)?;
        let start = current.as_ref().zip(redefinition.as_ref());
        let draft = location.start_draft(self.job.storage.child(directory), start)?;
        let selection = Selection::Draft(draft.clone(), Arc::new(policy));
        for outcome in
            self.replay(selection, None, BTreeMap::from([(name.clone(), 0)]), span)?.into_values()
        {
            outcome.map_err(|(error, _)| error)?;
        }

        self.check_owner()?;
        let draft = draft.find()?.ok_or_else(no_events)?;
        let identifier =
            location.swap_in(&draft, current.as_ref(), &self.job.file.name, cancellation)?;
        self.monitor.note_table(&location.open()?);
        Ok(identifier)
    }
}

fn with_start(span: Span, start: Option<&str>) -> Result<Span> {
    match start {
        None => Ok(span),
        #[cfg(feature = "kafka")]
        Some(start) if !span.topics.is_empty() => Ok(Span { start: Some(start.parse()?), ..span }),
        Some(_) => Err(Error::invalid_argument("⟨start⟩ is for a job that reads Kafka")),
    }
}
