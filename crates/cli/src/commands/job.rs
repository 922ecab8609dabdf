//! `job`: lists, shows, repairs and removes named jobs.

use std::path::Path;
use std::time::Duration;

use alluvium::{Catalog, Error, ErrorKind, Result};
use alluvium_connectors::{JobSummary, Jobs, ResyncRequest, ResyncStatus, TableState};
use alluvium_text::printable;
use indicatif::HumanCount;
use serde_json::{Value, json};

use crate::arguments::{JobCommand, ResyncCommand};
use crate::output::spelling::about_table;
use crate::output::terminal::{self, counted, grid, utc_time};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) fn run(command: &JobCommand, catalog: Catalog, shows_progress: bool) -> Result<()> {
    let jobs = Jobs(catalog);
    let is_json = command.flags().json;
    match command {
        JobCommand::List { .. } => {
            list(Vec::from_iter(jobs.list()?.into_iter().map(spelled)), is_json)
        }
        JobCommand::Show { name, .. } if is_json => {
            terminal::print(&json!(spelled(jobs.show(name)?)).to_string())
        }
        JobCommand::Show { name, .. } => terminal::print(&details(&spelled(jobs.show(name)?))),
        JobCommand::Resync(command) => resync(command, &jobs, shows_progress),
        JobCommand::Drop { name, keep_slot, .. } => {
            let job = jobs.show(name)?;
            // Without its file, a password may still be in the environment.
            let file =
                job.file.as_ref().and_then(|path| super::run::read(path, &job.directory).ok());
            if let Some(left) =
                jobs.drop(name, file.filter(|own| own.name() == name).as_ref(), *keep_slot)?
            {
                terminal::note(&left);
            }
            let tables = Vec::from_iter(job.tables.into_iter().map(|own| own.table));
            if is_json {
                return terminal::print(&json!({"job": name, "tables": tables}).to_string());
            }
            let tables = counted(tables.len() as u64, "table");
            terminal::note(&format!("Dropped job {name}; the rows of its {tables} are kept"));
            Ok(())
        }
    }
}

fn spelled(mut job: JobSummary) -> JobSummary {
    for own in &mut job.tables {
        own.reason = own.reason.take().map(|reason| about_table(&reason, &own.table));
    }
    job
}

fn list(jobs: Vec<JobSummary>, is_json: bool) -> Result<()> {
    if is_json {
        return terminal::print(&json!(jobs).to_string());
    }
    if jobs.is_empty() {
        terminal::note("There are no jobs; -w names another warehouse");
        return Ok(());
    }
    let row = |job: &JobSummary| {
        let stopped_count =
            job.tables.iter().filter(|own| own.state == TableState::Stopped).count();
        let last_commit = job.tables.iter().filter_map(|own| own.commit_time_millis).max();
        vec![
            job.name.clone(),
            running(job).to_owned(),
            job.tables.len().to_string(),
            stopped_count.to_string(),
            if job.lag.is_empty() {
                String::new()
            } else {
                HumanCount(job.lag.values().sum()).to_string()
            },
            last_commit.map(utc_time).unwrap_or_default(),
        ]
    };
    terminal::print(&grid(
        &["Job", "Running", "Tables", "Stopped", "Lag", "Last commit"],
        jobs.iter().map(row),
    ))
}

fn running(job: &JobSummary) -> &'static str {
    job.is_running.map_or("", |is_running| if is_running { "yes" } else { "no" })
}

fn details(job: &JobSummary) -> String {
    let topics = job.position["topics"].as_object();
    let facts = [
        ("Job", job.name.clone()),
        ("File", job.file.as_ref().map(|own| own.display().to_string()).unwrap_or_default()),
        ("Running", running(job).to_owned()),
        ("Last heard of", job.status_time_millis.map(utc_time).unwrap_or_default()),
        ("Source", job.position["source"].as_str().unwrap_or_default().to_owned()),
        ("Slot", job.position["slot"].as_str().unwrap_or_default().to_owned()),
        ("Position", if topics.is_some() { String::new() } else { position_text(&job.position) }),
    ];
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    let mut parts = vec![
        Vec::from_iter(known.map(|(name, value)| format!("{name:<16}{}", printable(value))))
            .join("\n"),
    ];
    if let Some(topics) = topics {
        let row = |(topic, offsets): (&String, &Value)| {
            let lag = job.lag.get(topic).map(|&count| HumanCount(count).to_string());
            vec![topic.clone(), offsets_text(offsets), lag.unwrap_or_default()]
        };
        parts.push(grid(&["Topic", "Next offsets", "Lag"], topics.iter().map(row)));
    }
    let rows = job.tables.iter().map(|own| {
        vec![
            own.table.clone(),
            own.state.name().to_owned(),
            own.snapshot.map(|id| id.to_string()).unwrap_or_default(),
            own.commit_time_millis.map(utc_time).unwrap_or_default(),
            position_text(&own.position),
        ]
    });
    parts.extend(
        (!job.tables.is_empty())
            .then(|| grid(&["Table", "State", "Snapshot", "Last commit", "Position"], rows)),
    );
    for own in &job.tables {
        parts.extend(
            own.reason
                .as_ref()
                .map(|reason| printable(&format!("{} has stopped: {reason}", own.table))),
        );
        let need = own.needs_new_copy.as_ref();
        parts.extend(need.map(|why| printable(&format!("{} needs a new copy: {why}", own.table))));
    }
    parts.join("\n\n")
}

fn position_text(position: &Value) -> String {
    if let Some(topics) = position["topics"].as_object() {
        let topics =
            topics.iter().map(|(topic, offsets)| format!("{topic} {}", offsets_text(offsets)));
        return Vec::from_iter(topics).join(", ");
    }
    if let Some(snapshots) = position["snapshots"].as_object() {
        let text = |(table, id): (&String, &Value)| match id.as_i64() {
            Some(id) => format!("{table} at snapshot {id}"),
            None => format!("{table} before its first snapshot"),
        };
        return Vec::from_iter(snapshots.iter().map(text)).join(", ");
    }
    match (position["messages"].as_u64(), position["file"].as_str()) {
        (Some(count), _) => format!("after {}", counted(count, "message")),
        (None, Some(file)) => format!("after record {} of {file}", position["records_of_file"]),
        _ if position["source"].is_string() => {
            position["log"].as_str().unwrap_or_default().to_owned()
        }
        _ if position.is_object() => "after its last file".into(),
        _ => position.as_str().unwrap_or_default().to_owned(),
    }
}

/// As `PARTITION:OFFSET`.
fn offsets_text(offsets: &Value) -> String {
    let pairs = offsets.as_object().into_iter().flatten();
    Vec::from_iter(pairs.map(|(partition, offset)| format!("{partition}:{offset}"))).join(" ")
}

fn resync(command: &ResyncCommand, jobs: &Jobs, shows_progress: bool) -> Result<()> {
    let job = jobs.show(&command.name)?;
    let request = jobs.request_resync(&job, &command.table, start(command)?)?;
    let table = request.table();
    let mut status = request.status()?;
    if status == ResyncStatus::Pending {
        terminal::note(&format!(
            "Job {} is rebuilding {table}, and goes on with that if you stop waiting",
            job.name
        ));
    }
    while status == ResyncStatus::Pending {
        std::thread::sleep(POLL_INTERVAL);
        status = request.status()?;
    }
    if status == ResyncStatus::Unattended && job.file.is_none() && command.file.is_none() {
        terminal::note(&format!(
            "Job {} is not running, and will copy {table} when it next does",
            job.name
        ));
        return Ok(());
    }
    if status == ResyncStatus::Unattended {
        status = run_for(&request, command, &job, jobs, shows_progress)
            .inspect_err(|_| _ = request.withdraw())?;
    }
    match status {
        ResyncStatus::Done if command.flags.json => {
            terminal::print(&json!({"job": job.name, "table": table}).to_string())
        }
        ResyncStatus::Done => {
            terminal::note(&format!("Rebuilt {table} from its source"));
            Ok(())
        }
        ResyncStatus::Failed(reason) => Err(Error::invalid_input(format!(
            "table {table} keeps its rows, as it cannot be rebuilt: {}",
            about_table(&reason, table)
        ))),
        ResyncStatus::Pending | ResyncStatus::Unattended => {
            request.withdraw()?;
            Err(Error::new(
                ErrorKind::Cancelled,
                format!("a signal stopped it, and table {table} keeps its rows"),
            ))
        }
    }
}

/// Runs the job here, as nobody else does.
fn run_for(
    request: &ResyncRequest,
    command: &ResyncCommand,
    job: &JobSummary,
    jobs: &Jobs,
    shows_progress: bool,
) -> Result<ResyncStatus> {
    let file = match &command.file {
        Some(path) => super::run::read(path, Path::new(""))?,
        None => super::run::read(job.file.as_deref().unwrap_or(Path::new("")), &job.directory)
            .map_err(|error| {
                error.followed_by(
                    " (the job is not running, so its file is needed; --file names it)",
                )
            })?,
    };
    if file.name() != job.name {
        return Err(Error::invalid_argument(format!(
            "the job file is that of job {:?}",
            file.name()
        )));
    }
    super::run::run_to_end(file, jobs.0.clone(), shows_progress)?;
    request.status()
}

#[cfg(feature = "kafka")]
fn start(command: &ResyncCommand) -> Result<Option<String>> {
    use alluvium_connectors::KafkaStart;
    match command.start {
        None => Ok(None),
        Some(KafkaStart::Earliest) => Ok(Some("earliest".into())),
        Some(KafkaStart::Time(millis)) => Ok(Some(millis.to_string())),
        Some(_) => Err(Error::invalid_argument("--start of a resync is earliest or a time")),
    }
}

#[cfg(not(feature = "kafka"))]
fn start(_: &ResyncCommand) -> Result<Option<String>> {
    Ok(None)
}
