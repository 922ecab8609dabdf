//! A job file with its warehouse: all that the parts of a run need and never change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use alluvium::Catalog;
use alluvium_core::{Error, Result, excerpt};
use alluvium_io::Storage;
use alluvium_runtime::{JournalSpec, JournalSummary};

use crate::JobFile;
use crate::cdc::rules::{Plan, Rules, Selection, TablePolicy};
use crate::cdc::{Dialect, SourceName, StreamState};
use crate::job::ingest::Ingest;
use crate::job::messages::Span;

/// The scope in the journal of every job that has a file.
pub(super) const SCOPE: &str = "that its job file names";

#[derive(Debug)]
pub(super) struct FiledJob {
    pub file: JobFile,
    pub catalog: Catalog,
    /// The job's own directory in the warehouse.
    pub storage: Storage,
    pub dialect: Dialect,
}

/// How far the job's running tables have got, and which source tables it has met.
#[derive(Debug, Default)]
pub(super) struct Front {
    pub journal: JournalSummary,
    /// Each with the topics that it has come in.
    pub sources: BTreeMap<SourceName, BTreeSet<String>>,
}

impl FiledJob {
    pub(super) fn new(mut file: JobFile, catalog: Catalog) -> Result<Self> {
        file.rules = file.rules.in_catalog(&catalog);
        let storage = catalog.job_storage(&file.name)?;
        let dialect = file.description.clone().resolve(&catalog)?.dialect_of_events()?;
        let job = Self { file, catalog, storage, dialect };
        for policy in job.rules().policies.iter().chain([&job.rules().default_policy]) {
            // `schema.change.behavior` sets this one also for formats that know no truncation.
            let options =
                crate::ChangeOptions { on_truncate: <_>::default(), ..policy.options.clone() };
            options.check_fits(Some(dialect))?;
        }
        Ok(job)
    }

    pub(super) fn rules(&self) -> &Arc<Rules> {
        &self.file.rules
    }

    /// Looks for the input's files anew.
    pub(super) fn ingest(&self) -> Result<Ingest> {
        self.file.description.clone().resolve(&self.catalog)
    }

    pub(super) fn plan(&self, selection: Selection) -> Arc<Plan> {
        Plan::new(self.rules().clone(), self.catalog.clone(), selection)
    }

    pub(super) fn journal_spec(&self) -> JournalSpec {
        JournalSpec::new(self.catalog.clone(), SCOPE.into())
    }

    pub(super) fn front(&self) -> Result<Front> {
        let Some(journal) = JournalSummary::read(&self.catalog, &self.file.name)? else {
            return Ok(Front::default());
        };
        if journal.scope != SCOPE {
            return Err(Error::invalid_argument(format!(
                "job {:?} is an ingest into {}; give the pipeline another name",
                self.file.name,
                excerpt(&journal.scope)
            )));
        }
        let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
        for position in journal.position.iter().chain(&journal.furthest) {
            for source in StreamState::of_position(position)?.sources.0 {
                sources.entry(source.name).or_default().extend(source.topic);
            }
        }
        Ok(Front { journal, sources })
    }

    /// The policy of each table that the job has met a source for.
    pub(super) fn policies(&self, front: &Front) -> BTreeMap<String, Arc<TablePolicy>> {
        let mut policies = BTreeMap::new();
        for branch in front.sources.keys().flat_map(|source| self.rules().routing.branches(source))
        {
            let policy = self.rules().policy(&branch);
            policies.entry(branch.table).or_insert(policy);
        }
        policies
    }

    /// The part of the input that has these tables' events, up to the front.
    pub(super) fn span(&self, front: &Front, tables: &BTreeSet<String>) -> Result<Span> {
        let end = front.journal.position.clone();
        let end = end.ok_or_else(|| Error::not_found("the job has read nothing yet"))?;
        #[cfg(feature = "kafka")]
        {
            let is_needed = |source: &SourceName| {
                self.rules().routing.branches(source).iter().any(|own| tables.contains(&own.table))
            };
            let needed = front.sources.iter().filter(|(source, _)| is_needed(source));
            let topics = BTreeSet::from_iter(needed.flat_map(|(_, topics)| topics.iter().cloned()));
            Ok(Span { end, topics: Vec::from_iter(topics), start: None })
        }
        #[cfg(not(feature = "kafka"))]
        {
            _ = tables;
            Ok(Span { end })
        }
    }

    /// Whether the job's first run leaves out the oldest messages of its topics.
    pub(super) fn starts_late(&self) -> bool {
        #[cfg(feature = "kafka")]
        return self.file.description.kafka.start.is_some_and(|own| own != <_>::default());
        #[cfg(not(feature = "kafka"))]
        false
    }
}
