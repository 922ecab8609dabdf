//! The jobs of a warehouse, as seen from outside. They may be running.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use alluvium::{Catalog, Table};
use alluvium_core::{Error, Result, excerpt};
use alluvium_io::Storage;
use alluvium_runtime::JournalSummary;
use serde::Serialize;
use serde_json::{Value, json};

use super::record::Record;
use super::requests::{HEARTBEAT_INTERVAL, Heartbeat};
use crate::cdc::StreamState;
use crate::cdc::mirror::StoredMirror;
use crate::cdc::rules::Routing;
use crate::suggestion::nearest;
use crate::{JobFile, QueryPosition, ResyncRequest, TableState};

/// The named jobs of one warehouse: those of job files, and those of `ingest` and `sql`.
#[derive(Debug, Clone)]
pub struct Jobs(pub Catalog);

/// Where a job stands.
#[derive(Debug, Serialize)]
pub struct JobSummary {
    /// The job's name.
    pub name: String,
    /// Its job file, if it has one.
    pub file: Option<PathBuf>,
    /// The directory that the file's relative paths start at.
    #[serde(skip)]
    pub directory: PathBuf,
    /// Only a job that has a file or reads a database tells this.
    pub is_running: Option<bool>,
    /// When it last told that, and its lag.
    pub status_time_millis: Option<i64>,
    /// By topic, the messages that are not committed.
    pub lag: BTreeMap<String, u64>,
    /// How far its running tables have got.
    pub position: Value,
    /// By name.
    pub tables: Vec<JobTable>,
}

/// Where one table of a job stands.
#[derive(Debug, Serialize)]
pub struct JobTable {
    /// `database.table`.
    pub table: String,
    /// Whether the job writes it.
    pub state: TableState,
    /// Why it has stopped.
    pub reason: Option<String>,
    /// Why it may differ from its source for good.
    pub needs_new_copy: Option<String>,
    /// How far it has got, if that is not the job's position.
    pub position: Value,
    /// The snapshot of the job's last commit to it.
    pub snapshot: Option<i64>,
    /// The time of that, unless the snapshot has expired.
    pub commit_time_millis: Option<i64>,
}

impl Jobs {
    /// Every job, by name.
    pub fn list(&self) -> Result<Vec<JobSummary>> {
        let mut all = Vec::new();
        let with_journals = BTreeSet::from_iter(self.0.job_names()?);
        for name in &with_journals {
            all.extend(self.of_journal(name)?);
        }
        for (name, tables) in self.of_single_tables()? {
            if !with_journals.contains(&name) {
                all.extend(self.of_tables(&name, &tables)?);
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// One job.
    pub fn show(&self, name: &str) -> Result<JobSummary> {
        if let Some(summary) = self.of_journal(name)? {
            return Ok(summary);
        }
        let mut by_job = self.of_single_tables()?;
        if let Some(summary) = self.of_tables(name, &by_job.remove(name).unwrap_or_default())? {
            return Ok(summary);
        }
        let known = Vec::from_iter(self.0.job_names()?.into_iter().chain(by_job.into_keys()));
        let hint = match nearest(name, known.iter().map(String::as_str)) {
            Some(nearest) => format!("did you mean {}?", excerpt(nearest)),
            None => "`alluvium job list` lists them, and ⟨warehouse⟩ says where to look".to_owned(),
        };
        Err(Error::not_found(format!("there is no job {}; {hint}", excerpt(name))))
    }

    /// Asks a job to rebuild a table. The last part of its name will do if no other table has that.
    pub fn request_resync(
        &self,
        job: &JobSummary,
        table: &str,
        start: Option<String>,
    ) -> Result<ResyncRequest> {
        if job.is_running.is_none() {
            return Err(Error::invalid_argument(format!(
                "job {:?} has no job file and reads no database, so it cannot rebuild a table",
                job.name
            )));
        }
        let names = || job.tables.iter().map(|own| own.table.as_str());
        let is_meant = |own: &&str| own.split_once('.').is_some_and(|(_, last)| last == table);
        let found = match Vec::from_iter(names().filter(is_meant))[..] {
            [only] => Some(only),
            _ => names().find(|own| *own == table),
        };
        let Some(table) = found else {
            let hint = match nearest(table, names()) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None => "`alluvium job show` lists its tables".to_owned(),
            };
            return Err(Error::not_found(format!(
                "job {:?} writes no table {}; {hint}",
                job.name,
                excerpt(table)
            )));
        };
        ResyncRequest::leave(&self.0, &job.name, table, start)
    }

    /// Removes a job's records, and what it has made in a database unless `keeps_slot`. Its tables keep
    /// their rows. Its `file` may have the database's password. Returns a note on anything that is left.
    pub fn drop(
        &self,
        name: &str,
        file: Option<&JobFile>,
        keeps_slot: bool,
    ) -> Result<Option<String>> {
        let storage = self.0.job_storage_to_read(name)?;
        // A job that was killed a moment ago looks as if it ran, but tells that no more.
        let first = Heartbeat::last(&storage)?;
        while Heartbeat::is_of_running_job(first.as_ref(), &storage) {
            self.0.context().clock().sleep(HEARTBEAT_INTERVAL / 4);
            if Heartbeat::last(&storage)? != first {
                return Err(Error::conflict(format!("job {name:?} is running; stop it first")));
            }
        }
        let note = match StoredMirror::read(&self.0, name)? {
            Some(mirror) if keeps_slot => mirror
                .has_slot()
                .then(|| format!("The source keeps its log until you {}", mirror.removal())),
            Some(mirror) => mirror.detach(&self.0, file)?,
            None => None,
        };
        self.forget(name).map(|()| note)
    }

    pub(crate) fn forget(&self, name: &str) -> Result<()> {
        for own in &self.show(name)?.tables {
            let Some(table) = self.find(&own.table)? else { continue };
            let position = table.recorded_commit(name)?.and_then(|(last, _)| last.position);
            if let Some(position) = QueryPosition::parse(&position.unwrap_or_default())? {
                position.release(&self.0, &table, name)?;
            }
            table.forget_job(name)?;
        }
        self.0.delete_job_storage(name)
    }

    pub(crate) fn is_running(&self, name: &str) -> Result<bool> {
        let storage = self.0.job_storage_to_read(name)?;
        Ok(Heartbeat::is_of_running_job(Heartbeat::last(&storage)?.as_ref(), &storage))
    }

    fn of_mirror(&self, job: &str, mirror: &StoredMirror) -> Result<JobSummary> {
        let storage = self.0.job_storage_to_read(job)?;
        let table = |(name, (state, reason)): (&String, (TableState, Option<&str>))| {
            Ok(JobTable { state, reason: reason.map(Into::into), ..self.table(job, name)?.0 })
        };
        let tables = storage
            .map_together(mirror.states().collect(), table)
            .into_iter()
            .collect::<Result<_>>()?;
        let mut summary = JobSummary::new(job, mirror.position(), tables);
        summary.add_status(&storage)?;
        if let Some([file, directory]) = mirror.file() {
            summary.file = Some(file);
            summary.directory = directory;
        }
        Ok(summary)
    }

    /// A table that cannot be opened is shown without its commit.
    fn find(&self, table: &str) -> Result<Option<Table>> {
        match self.0.location(table).and_then(|location| location.find()) {
            Err(error) if !error.is_transient() => Ok(None),
            found => found,
        }
    }

    fn of_single_tables(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let mut by_job = BTreeMap::<_, Vec<_>>::new();
        for name in self.0.all_tables()? {
            let Some(table) = self.find(&name)? else { continue };
            for job in table.job_names()? {
                by_job.entry(job).or_default().push(name.clone());
            }
        }
        Ok(by_job)
    }

    /// Jobs of one table each may have the same name.
    fn of_tables(&self, job: &str, names: &[String]) -> Result<Option<JobSummary>> {
        let mut tables = Vec::new();
        for name in names {
            let (table, position) = self.table(job, name)?;
            if table.snapshot.is_some() {
                tables.push(JobTable { position: described(position.as_deref()), ..table });
            }
        }
        let position = match &mut tables[..] {
            [] => return Ok(None),
            [only] => only.position.take(),
            _ => Value::Null,
        };
        Ok(Some(JobSummary::new(job, position, tables)))
    }

    fn of_journal(&self, job: &str) -> Result<Option<JobSummary>> {
        if let Some(mirror) = StoredMirror::read(&self.0, job)? {
            return self.of_mirror(job, &mirror).map(Some);
        }
        let storage = self.0.job_storage_to_read(job)?;
        let record = Record::read(&storage)?;
        let journal = JournalSummary::read(&self.0, job)?;
        if record.is_none() && journal.is_none() {
            return Ok(None);
        }
        let journal = journal.unwrap_or_default();
        let mut names = BTreeSet::from_iter(journal.identifiers.into_keys());
        if let Some(record) = &record {
            names.extend(record.names());
            let state = journal.position.as_deref().map(StreamState::of_position).transpose()?;
            let sources = state.iter().flat_map(|state| &state.sources.0).map(|own| &own.name);
            names.extend(Routing::new(record.rules.clone())?.inputs(sources).into_keys());
        }
        let mut tables = Vec::new();
        for found in storage.map_together(Vec::from_iter(&names), |name| self.table(job, name)) {
            let (mut table, _) = found?;
            if let Some((held, group)) = record.as_ref().and_then(|own| own.find(&table.table)) {
                table.state = held.state;
                table.reason.clone_from(&held.reason);
                table.position = described(group.position.as_deref());
            }
            tables.push(table);
        }
        let mut summary = JobSummary::new(job, described(journal.position.as_deref()), tables);
        if let Some(record) = record {
            summary.add_status(&storage)?;
            summary.file = Some(record.file);
            summary.directory = record.directory;
        }
        Ok(Some(summary))
    }

    /// With the position that the job has last committed to it.
    fn table(&self, job: &str, name: &str) -> Result<(JobTable, Option<String>)> {
        let mut own = JobTable {
            table: name.to_owned(),
            state: TableState::Running,
            reason: None,
            needs_new_copy: None,
            position: Value::Null,
            snapshot: None,
            commit_time_millis: None,
        };
        let Some(table) = self.find(name)? else { return Ok((own, None)) };
        own.needs_new_copy = table.need_of_new_copy().map(Into::into);
        let Some((commit, snapshot_id)) = table.recorded_commit(job)? else {
            return Ok((own, None));
        };
        own.snapshot = Some(snapshot_id);
        own.commit_time_millis = table.snapshot_time_millis(snapshot_id)?;
        Ok((own, commit.position))
    }
}

impl JobSummary {
    fn add_status(&mut self, storage: &Storage) -> Result<()> {
        let heartbeat = Heartbeat::last(storage)?;
        self.is_running = Some(Heartbeat::is_of_running_job(heartbeat.as_ref(), storage));
        self.status_time_millis = heartbeat.as_ref().map(|own| own.time_millis);
        self.lag = heartbeat.unwrap_or_default().lag;
        Ok(())
    }

    fn new(name: &str, position: Value, tables: Vec<JobTable>) -> Self {
        Self {
            name: name.to_owned(),
            file: None,
            directory: PathBuf::new(),
            is_running: None,
            status_time_millis: None,
            lag: BTreeMap::new(),
            position,
            tables,
        }
    }
}

/// The parts of a position that tell a person something. A program may have stored any text.
fn described(position: Option<&str>) -> Value {
    let Some(text) = position else { return Value::Null };
    let stored: Value = serde_json::from_str(text).unwrap_or_default();
    if stored["topics"].is_object() {
        return json!({"topics": stored["topics"]});
    }
    if let Ok(Some(position)) = QueryPosition::parse(text) {
        let sources = position.sources.into_iter();
        let ids = sources.map(|own| (own.table, json!(own.snapshot.map(|snapshot| snapshot.id))));
        return json!({"snapshots": serde_json::Map::from_iter(ids)});
    }
    if !stored["files"].is_string() {
        return text.into();
    }
    let mut parts = json!({
        "messages": stored["messageCount"],
        "file": stored["open"]["name"],
        "records_of_file": stored["open"]["rowCount"],
    });
    if let Value::Object(members) = &mut parts {
        members.retain(|_, value| !value.is_null());
    }
    parts
}
