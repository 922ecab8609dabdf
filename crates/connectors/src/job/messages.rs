//! Connects an input of messages to its tables: the feed, the decoder and the targets.

use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_runtime::{JournalSpec, Pipeline};

use super::ingest::{AnySource, Ingest, IngestInput, IngestJob};
#[cfg(feature = "kafka")]
use crate::cdc::Registry;
use crate::cdc::rules::{Plan, TablePolicy};
use crate::cdc::survey::SurveyInput;
use crate::cdc::{ChangeSource, Decoder, Dialect, Feed, FileFeed, OnStop, Router, Targets};
use crate::dead_letters::DeadLetters;
#[cfg(feature = "kafka")]
use crate::kafka::{KafkaFeed, KafkaInput, KafkaStart};
use crate::resume::file_log::{JOURNAL_LOG_DIRECTORY, LogDirectory};
use crate::{Destination, InputProgress, Inputs};

/// The part of its input that a job reads again, for tables that are behind.
#[derive(Debug, Clone)]
pub(crate) struct Span {
    /// A position of the job's first run.
    pub end: String,
    /// The topics that have those tables' events.
    #[cfg(feature = "kafka")]
    pub topics: Vec<String>,
    /// Where the user wants a table's history to begin. Without that, all of it is needed.
    #[cfg(feature = "kafka")]
    pub start: Option<KafkaStart>,
}

/// One run of a job file.
pub(crate) struct RuledRun {
    pub plan: Arc<Plan>,
    pub journal: JournalSpec,
    pub span: Option<Span>,
    pub on_stop: OnStop,
}

enum AnyFeed {
    Files(Box<FileFeed>),
    #[cfg(feature = "kafka")]
    Kafka(Box<KafkaFeed>),
}

impl Ingest {
    pub(super) fn plan_messages(self, dialect: Dialect) -> Result<IngestJob> {
        let journal = match &self.destination {
            Destination::Table(_) => None,
            Destination::Routed { catalog, pattern } => Some(JournalSpec::new(
                catalog.clone(),
                catalog.location(pattern)?.name().to_owned(),
            )),
        };
        let policy = TablePolicy {
            spec: self.table.clone(),
            options: self.changes.clone(),
            prefers_source_key: journal.is_some(),
            ..TablePolicy::default()
        };
        let router = Router::Flags(self.destination.clone(), policy.into());
        self.connect(dialect, router, journal, None, None)
    }

    pub(crate) fn plan_ruled(self, run: RuledRun) -> Result<IngestJob> {
        let RuledRun { plan, journal, span, on_stop } = run;
        let dialect = self.dialect_of_events()?;
        let Self { policy, parallelism, .. } = self;
        let job = self.job.clone();
        let mut planned =
            self.connect(dialect, Router::Rules(plan), Some(journal), span, Some(on_stop))?;
        planned.pipeline = planned.pipeline.parallelism(parallelism).commit_policy(policy).job(job);
        Ok(planned)
    }

    /// Without a span, it reads the input as it is now, and writes nothing.
    pub(crate) fn survey_input(self, plan: &Plan, span: Option<Span>) -> Result<SurveyInput<'_>> {
        let decoder = self.decoder(self.dialect_of_events()?)?;
        let end = span.as_ref().map(|span| span.end.clone());
        let mut feed = self.feed(span, InputProgress::default())?.boxed();
        if end.is_some() {
            feed.resume(None, end.as_deref())?;
        }
        Ok(SurveyInput { feed, decoder, plan, max_message_count: u64::MAX })
    }

    pub(crate) fn dialect_of_events(&self) -> Result<Dialect> {
        self.check_files()?;
        self.dialect()?.ok_or_else(|| {
            Error::invalid_argument(
                "a job file reads change events, so it needs ⟨format: debezium-json⟩, canal-json or \
                 maxwell-json; `alluvium ingest` loads files of rows",
            )
        })
    }

    fn connect(
        self,
        dialect: Dialect,
        router: Router,
        journal: Option<JournalSpec>,
        span: Option<Span>,
        on_stop: Option<OnStop>,
    ) -> Result<IngestJob> {
        let decoder = self.decoder(dialect)?;
        let progress = InputProgress::new(self.input.files().and_then(Inputs::size_bytes));
        let batch_size_bytes = self.context.memory_plan().input_batch_size_bytes;
        let targets = Targets::new(router, &decoder, batch_size_bytes, progress.clone())?;
        #[cfg(feature = "kafka")]
        let topics = self.topics(journal.is_some() || !targets.tables().is_empty())?;
        let pipeline = Pipeline::new(targets.tables()).journal(journal);
        let options = self.input.options();
        let letters = options.dead_letter.as_ref();
        let letters =
            letters.map(|path| DeadLetters::open(path, options, progress.clone())).transpose()?;
        let context = self.context.clone();
        let feed = self.feed(span, progress.clone())?;
        #[cfg(feature = "kafka")]
        let mirror = if let AnyFeed::Kafka(feed) = &feed { feed.mirror()? } else { None };
        let source = ChangeSource::new(feed.boxed(), decoder, targets, letters, &context);
        let source = AnySource::Messages(source.stopping_tables_alone(on_stop).into());
        #[cfg_attr(not(feature = "kafka"), expect(unused_mut, reason = "only Kafka adds to it"))]
        let mut job = IngestJob::new(pipeline, source, progress);
        #[cfg(feature = "kafka")]
        {
            job.topics = topics;
            if let Some((mirror, positions)) = mirror {
                job.pipeline = job.pipeline.reporting_positions(positions);
                job.mirror = Some(mirror);
            }
        }
        Ok(job)
    }

    #[cfg(feature = "kafka")]
    fn topics(&self, has_place_for_position: bool) -> Result<Option<KafkaInput>> {
        let IngestInput::Kafka(input, _) = &self.input else { return Ok(None) };
        if input.start == KafkaStart::Latest && self.job.is_some() && !has_place_for_position {
            return Err(Error::invalid_argument(
                "until its table exists, a job could not save where ⟨start: latest⟩ was; pass a time to ⟨start⟩",
            ));
        }
        Ok(Some(input.clone()))
    }

    fn feed(self, span: Option<Span>, progress: InputProgress) -> Result<AnyFeed> {
        let log = self.file_log()?;
        match self.input {
            IngestInput::Files(inputs) => {
                let feed = FileFeed::new(inputs, progress, log);
                match span {
                    Some(span) => feed.ending_at(&span.end).map(Box::new).map(AnyFeed::Files),
                    None => Ok(AnyFeed::Files(feed.into())),
                }
            }
            #[cfg(feature = "kafka")]
            IngestInput::Kafka(input, _) => {
                let name = self.job.as_ref().map(|job| job.name.as_str());
                let batch_size_bytes = self.context.memory_plan().input_batch_size_bytes;
                let Some(Span { end, topics, start }) = span else {
                    return KafkaFeed::new(input, name, batch_size_bytes, progress)
                        .map(Box::new)
                        .map(AnyFeed::Kafka);
                };
                let input = input.confined_to(topics, start.unwrap_or_default());
                let feed = KafkaFeed::new(input, name, batch_size_bytes, progress)?;
                feed.ending_at(&end, start.is_none()).map(Box::new).map(AnyFeed::Kafka)
            }
        }
    }

    /// Where a named job keeps its list of files.
    fn file_log(&self) -> Result<Option<LogDirectory>> {
        Ok(match (&self.destination, &self.job) {
            (_, None) => None,
            (Destination::Table(location), _) => {
                Some(LogDirectory::OfTable(location.clone().into()))
            }
            (Destination::Routed { catalog, .. }, Some(job)) => Some(LogDirectory::Known(
                catalog.job_storage(&job.name)?.child(JOURNAL_LOG_DIRECTORY),
            )),
        })
    }

    fn decoder(&self, dialect: Dialect) -> Result<Decoder> {
        let decoder = Decoder::new(dialect, &self.changes);
        #[cfg(feature = "kafka")]
        if let IngestInput::Kafka(input, _) = &self.input {
            let url = input.schema_registry.as_ref().map(|url| &*url.0);
            if url.is_some() && !dialect.is_avro() {
                let message = "⟨schema-registry⟩ needs ⟨format: debezium-avro⟩ or avro";
                return Err(Error::invalid_argument(message));
            }
            let registry =
                dialect.is_avro().then(|| Registry::new(url, &input.properties, &self.context));
            return Ok(decoder.with_registry(registry.transpose()?));
        }
        Ok(decoder)
    }
}

impl AnyFeed {
    fn boxed(self) -> Box<dyn Feed> {
        match self {
            Self::Files(feed) => feed,
            #[cfg(feature = "kafka")]
            Self::Kafka(feed) => feed,
        }
    }
}
