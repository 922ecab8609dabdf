use alluvium::{Result, Table};
use serde_json::json;

use crate::arguments::ConsumerCommand;
use crate::output::terminal::{self, grid, utc_time};

pub(crate) fn run(command: &ConsumerCommand, table: &Table) -> Result<()> {
    match command {
        ConsumerCommand::List { json: true, .. } => {
            terminal::print(&json!(table.consumers()?).to_string())?
        }
        ConsumerCommand::List { .. } => list(table)?,
        ConsumerCommand::Reset { name, snapshot, .. } => {
            let id = table.reset_consumer(name, *snapshot)?;
            terminal::note(&format!(
                "Consumer {name} of {} reads on from snapshot {id}",
                table.name()
            ));
        }
        ConsumerCommand::Delete { name, .. } => {
            table.delete_consumer(name)?;
            terminal::note(&format!("Deleted consumer {name} of {}", table.name()));
        }
    }
    Ok(())
}

fn list(table: &Table) -> Result<()> {
    let consumers = table.consumers()?;
    if consumers.is_empty() {
        terminal::note(&format!("{} has no consumers", table.name()));
        return Ok(());
    }
    let after_latest = table.latest_snapshot_id()?.unwrap_or(0) + 1;
    let rows = consumers.into_iter().map(|own| {
        let unread_count = (after_latest - own.next_snapshot_id).max(0);
        vec![
            own.name,
            own.next_snapshot_id.to_string(),
            unread_count.to_string(),
            utc_time(own.time_millis),
        ]
    });
    terminal::print(&grid(&["Consumer", "Next snapshot", "Unread snapshots", "Last saved"], rows))
}
