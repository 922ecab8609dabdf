//! A mirror's settings: all that its parts need and never change.

use std::path::PathBuf;
use std::sync::Arc;

use alluvium::{Catalog, MissingColumns};
use alluvium_core::{Error, Result};
use alluvium_io::Storage;
use alluvium_runtime::{CommitPolicy, Job, JournalSpec};
use alluvium_text::{CsvHeader, InputOptions};
use serde::Deserialize;
use twox_hash::XxHash64;

use super::survey::Routes;
use crate::cdc::database::{Access, DatabaseAddress, Engine, Position};
use crate::cdc::rules::{Action, Evolution, Plan, Selection, TablePolicy};
use crate::cdc::{Destination, Router};
use crate::job::ingest::DEFAULT_COMMIT_INTERVAL;
use crate::{JobDescription, JobFile, TableSpec};

/// The scope in the journal of every mirror.
pub(super) const SCOPE: &str = "of a database";

/// What only a job that reads a database has.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DatabaseOptions {
    /// Patterns, with `*` and `?`, of the source tables to take although the log omits some of their
    /// changes.
    pub accept_unlogged: Vec<String>,
    /// PostgreSQL's replication slot; by default one that is named after the job.
    pub slot: Option<String>,
    /// PostgreSQL's publication; by default it has the slot's name.
    pub publication: Option<String>,
    /// Whether the job ends once it has all that was committed at its start.
    pub until_end: bool,
    /// The rest comes only from a job file.
    #[serde(skip)]
    pub(crate) of_file: FileOptions,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct FileOptions {
    pub address: Option<DatabaseAddress>,
    pub start: StartMode,
    pub server_id: Option<u32>,
    pub has_boolean_tinyints: bool,
    /// Rules name PostgreSQL's tables by schema and name alone, as in Flink CDC.
    pub omits_database: bool,
}

/// Where the tables start that a job has when it is made.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum StartMode {
    #[default]
    Copy,
    /// With a copy, after which the job ends and leaves nothing on the server.
    CopyOnly,
    /// The others make no copy.
    Latest,
    Earliest,
    At(Position),
    /// In epoch milliseconds.
    Time(i64),
}

#[derive(Debug)]
pub(crate) struct MirrorJob {
    pub(crate) job: Job,
    pub(super) catalog: Catalog,
    /// The job's own directory in the warehouse.
    pub(super) storage: Storage,
    pub(super) address: DatabaseAddress,
    pub(crate) options: DatabaseOptions,
    pub(super) routes: Arc<Routes>,
    pub(super) policy: CommitPolicy,
    pub(super) parallelism: Option<usize>,
    /// Whether it may replace the rows of tables that it has not written.
    pub(super) overwrites: bool,
    /// The job file, and the directory that its relative paths start at.
    pub(super) file: Option<[PathBuf; 2]>,
}

impl DatabaseOptions {
    /// For the flags of `ingest`.
    pub fn new(
        accept_unlogged: Vec<String>,
        [slot, publication]: [Option<String>; 2],
        until_end: bool,
    ) -> Self {
        Self { accept_unlogged, slot, publication, until_end, of_file: FileOptions::default() }
    }

    pub(crate) fn check_unused(&self) -> Result<()> {
        refuse(
            &[("⟨accept-unlogged⟩", !self.accept_unlogged.is_empty())],
            "needs a database as the input",
        )?;
        self.check_unused_by_postgres()
    }

    fn check_unused_by_postgres(&self) -> Result<()> {
        let given =
            [("⟨slot⟩", self.slot.is_some()), ("⟨publication⟩", self.publication.is_some())];
        refuse(&given, "needs a postgres:// input")
    }
}

impl MirrorJob {
    pub(crate) fn of_flags(mut description: JobDescription, catalog: Catalog) -> Result<Self> {
        let [input] = &description.inputs[..] else {
            return Err(Error::invalid_argument("a database must be the only input"));
        };
        let address: DatabaseAddress = input.to_string_lossy().parse()?;
        if address.nulls_zero_dates {
            description.changes.invalid_dates = crate::cdc::OnBadValue::Null;
        }
        // The job's records are in the warehouse, and find its tables by their names.
        catalog.location(&description.destination).map_err(|error| {
            error.followed_by(
                "; a mirror's table is named as DATABASE.TABLE, and ⟨warehouse⟩ says where",
            )
        })?;
        let destination = Destination::resolve(&catalog, &description.destination)?;
        let policy = TablePolicy {
            spec: TableSpec { extends_key: true, ..description.table.clone() },
            options: description.changes.clone(),
            evolution: Evolution::all(Action::Apply),
            prefers_source_key: matches!(destination, Destination::Routed { .. }),
            ..TablePolicy::default()
        };
        let name = description.commits.job.clone().unwrap_or_else(|| {
            let what =
                format!("{} {:?}", description.destination, description.changes.source_tables);
            let database = address.database.as_deref().unwrap_or_default();
            format!(
                "{}-{}-{:08x}",
                address.engine.name(),
                plain(database),
                XxHash64::oneshot(0, what.as_bytes()) as u32
            )
        });
        Self::new(name, description, address, Router::Flags(destination, policy.into()), catalog)
    }

    /// `None` if the file's source is no database.
    pub(crate) fn of_file(file: &JobFile, catalog: &Catalog) -> Result<Option<Self>> {
        let Some(address) = file.description.database.of_file.address.clone() else {
            return Ok(None);
        };
        let plan = Plan::new(
            file.rules.in_catalog(catalog),
            catalog.clone(),
            Selection::AllBut(<_>::default()),
        );
        let own = Self::new(
            file.name.clone(),
            file.description.clone(),
            address,
            Router::Rules(plan),
            catalog.clone(),
        )?;
        Ok(Some(Self { file: Some([file.path.clone(), file.directory.clone()]), ..own }))
    }

    fn new(
        name: String,
        description: JobDescription,
        address: DatabaseAddress,
        router: Router,
        catalog: Catalog,
    ) -> Result<Self> {
        check_flags(&description)?;
        let JobDescription { database: options, commits, parallelism, .. } = description;
        if address.engine != Engine::Postgres {
            options.check_unused_by_postgres()?;
        }
        if options.slot.as_ref().is_some_and(|slot| slot.is_empty() || *slot != plain(slot)) {
            return Err(Error::invalid_argument(
                "⟨slot⟩ has up to 63 small letters, digits and underscores",
            ));
        }
        let routes = Routes {
            router,
            accepted: options.accept_unlogged.clone(),
            omits_database: options.of_file.omits_database,
        };
        let interval = commits.interval.or(Some(DEFAULT_COMMIT_INTERVAL));
        Ok(Self {
            storage: catalog.job_storage(&name)?,
            job: Job { name, assume_committed: commits.assume_committed },
            catalog,
            address,
            options,
            routes: routes.into(),
            policy: CommitPolicy { per_file: false, row_count: commits.row_count, interval },
            parallelism,
            overwrites: commits.overwrite,
            file: None,
        })
    }

    /// Jobs of one name in two warehouses must not share a slot.
    pub(super) fn access(&self) -> Access {
        let slot = self.options.slot.clone().unwrap_or_else(|| {
            let hash = XxHash64::oneshot(0, self.storage.location().as_bytes()) as u32;
            format!("alluvium_{:.40}_{hash:08x}", plain(&self.job.name))
        });
        Access {
            address: self.address.clone(),
            publication: self.options.publication.clone().unwrap_or(slot.clone()),
            slot,
            server_id: self.options.of_file.server_id,
            has_boolean_tinyints: self
                .address
                .has_boolean_tinyints
                .unwrap_or(self.options.of_file.has_boolean_tinyints),
            patterns: match self.routes.rules() {
                Some(rules) => Vec::from_iter(rules.routing.text.tables.clone()),
                None => self.routes.router.patterns().to_vec(),
            },
        }
    }

    pub(super) fn journal_spec(&self) -> JournalSpec {
        JournalSpec::new(self.catalog.clone(), SCOPE.into())
    }
}

fn plain(name: &str) -> String {
    name.chars()
        .take(63)
        .map(|own| if own.is_ascii_alphanumeric() { own.to_ascii_lowercase() } else { '_' })
        .collect()
}

fn check_flags(description: &JobDescription) -> Result<()> {
    let JobDescription { input, changes, commits, .. } = description;
    #[cfg(feature = "kafka")]
    description.kafka.check_unused()?;
    let InputOptions { header, missing_columns, .. } = input;
    let given = [
        ("⟨format⟩", input.format.is_some()),
        ("⟨delimiter⟩", input.delimiter.is_some()),
        ("⟨header⟩", *header != CsvHeader::Expected),
        ("⟨skip-lines⟩", input.skip_line_count > 0),
        ("⟨skip-after-header⟩", input.skip_after_header_count.is_some()),
        ("⟨skip-footer⟩", input.skip_footer_count.is_some()),
        ("⟨skip-blank-rows⟩", input.skips_blank_rows),
        ("⟨escape⟩", input.has_backslash_escapes),
        ("⟨null⟩", input.null_text.is_some()),
        ("⟨encoding⟩", input.encoding.is_some()),
        ("⟨decimal-mark⟩", input.decimal_mark.is_some()),
        ("⟨date-order⟩", input.date_order.is_some()),
        ("⟨numeric-dates⟩", input.numeric_dates.is_some()),
        ("⟨missing-columns⟩", *missing_columns != MissingColumns::Refuse),
        ("⟨dead-letter⟩", input.dead_letter.is_some()),
        ("⟨assume-new⟩", input.assumes_new),
        ("⟨resume-repaired⟩", input.resumes_repaired),
        ("⟨commit-per-file⟩", commits.per_file),
        ("⟨partition⟩", !commits.partition.is_empty()),
        ("⟨flattened⟩", changes.is_flattened),
        ("⟨decimal-encoding⟩", changes.decimal_encoding.is_some()),
        ("⟨time-unit⟩", changes.time_unit.is_some()),
        ("⟨unavailable-value⟩", changes.unavailable_value.is_some()),
    ];
    refuse(&given, "is not for a database")
}

fn refuse(given: &[(&str, bool)], reason: &str) -> Result<()> {
    match given.iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => Err(Error::invalid_argument(format!("{flag} {reason}"))),
        None => Ok(()),
    }
}
