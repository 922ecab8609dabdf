//! `expire`, `clean`, `rollback`, `tag` and `verify`.

use alluvium::{DeletionMode, Deletions, Error, Expiry, Result, RollbackTarget, Table};
use alluvium_connectors::printable;
use serde_json::json;

use crate::arguments::{
    CleanCommand, DeletionFlags, ExpireCommand, RollbackCommand, TagCommand, VerifyCommand,
};
use crate::describe::{grid, utc_time};
use crate::terminal::{self, counted};

pub(crate) fn expire(command: &ExpireCommand, table: &Table) -> Result<()> {
    let expiry = command.retain.into_iter().fold(Expiry::default(), Expiry::retain);
    let expiry = command.older_than.into_iter().fold(expiry, Expiry::older_than);
    report(table, command.flags, |mode| table.expire(expiry, mode))
}

pub(crate) fn clean(command: &CleanCommand, table: &Table) -> Result<()> {
    let clean = if command.force { Table::force_clean } else { Table::clean };
    report(table, command.flags, |mode| clean(table, command.older_than, mode))
}

pub(crate) fn rollback(command: &RollbackCommand, table: &Table) -> Result<()> {
    let by_tag = || RollbackTarget::Tag(command.tag.clone().unwrap_or_default());
    let target = command.snapshot.map_or_else(by_tag, RollbackTarget::Snapshot);
    report(table, command.flags, |mode| table.rollback(&target, mode))
}

pub(crate) fn tag(command: &TagCommand, table: &Table) -> Result<()> {
    match command {
        TagCommand::Create { name, snapshot, retain, json, .. } => {
            let tag = table.create_tag(name.get(), *snapshot, *retain)?;
            if *json {
                return terminal::print(&json!(tag).to_string());
            }
            terminal::note(&format!(
                "Tagged snapshot {} of {} as {}",
                tag.snapshot_id,
                table.name(),
                tag.name
            ));
            Ok(())
        }
        TagCommand::Delete { name, flags, .. } => {
            report(table, *flags, |mode| table.delete_tag(name.get(), mode))
        }
        TagCommand::List { json: true, .. } => terminal::print(&json!(table.tags()?).to_string()),
        TagCommand::List { .. } => {
            let tags = table.tags()?;
            if tags.is_empty() {
                terminal::note(&format!("{} has no tags", table.name()));
                return Ok(());
            }
            let rows = tags.into_iter().map(|tag| {
                vec![
                    tag.name,
                    tag.snapshot_id.to_string(),
                    utc_time(tag.time_millis),
                    tag.expiry_time.unwrap_or_default(),
                ]
            });
            terminal::print(&grid(&["Tag", "Snapshot", "Committed", "Expires"], rows))
        }
    }
}

pub(crate) fn verify(command: &VerifyCommand, table: &Table, shows_progress: bool) -> Result<()> {
    let found = terminal::with_progress(
        shows_progress,
        None,
        || (0, "verifying".into()),
        || table.verify(command.snapshot),
    )?;
    if command.json {
        terminal::print(&json!(found).to_string())?;
    } else {
        found.problems.iter().for_each(|problem| terminal::note(problem));
    }
    let Some(id) = found.snapshot_id else {
        terminal::note(&format!("{} has no snapshot yet", table.name()));
        return Ok(());
    };
    if !found.problems.is_empty() {
        return Err(Error::corrupt(format!(
            "snapshot {id} of {} has {}",
            table.name(),
            counted(found.problems.len() as u64, "problem")
        )));
    }
    terminal::note(&format!(
        "Snapshot {id} of {} is sound: {} in {}",
        table.name(),
        counted(found.record_count, "record"),
        counted(found.file_count, "file")
    ));
    Ok(())
}

/// A dry run lists each thing on standard output.
fn report(
    table: &Table,
    flags: DeletionFlags,
    delete: impl FnOnce(DeletionMode) -> Result<Deletions>,
) -> Result<()> {
    let deleted = delete(if flags.dry_run { DeletionMode::DryRun } else { DeletionMode::Delete })?;
    if flags.json {
        return terminal::print(
            &json!({"table": table.name(), "dry_run": flags.dry_run, "deleted": deleted})
                .to_string(),
        );
    }
    let snapshots: Vec<_> = deleted.snapshots.iter().map(i64::to_string).collect();
    let groups = [
        ("snapshot", &snapshots),
        ("tag", &deleted.tags),
        ("consumer", &deleted.consumers),
        ("partition", &deleted.partitions),
        ("file", &deleted.files),
    ];
    let mut counts = Vec::new();
    for (noun, names) in groups.into_iter().filter(|(_, names)| !names.is_empty()) {
        names
            .iter()
            .filter(|_| flags.dry_run)
            .try_for_each(|name| terminal::print(&format!("{noun} {}", printable(name))))?;
        counts.push(counted(names.len() as u64, noun));
    }
    terminal::note(&match (counts.is_empty(), flags.dry_run) {
        (true, _) => format!("{} has nothing to delete", table.name()),
        (false, true) => format!("Would delete {} of {}", counts.join(", "), table.name()),
        (false, false) => format!("Deleted {} of {}", counts.join(", "), table.name()),
    });
    Ok(())
}
