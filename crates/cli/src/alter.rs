use alluvium::{Alteration, Catalog, Result};
use serde_json::json;

use crate::arguments::AlterCommand;
use crate::terminal;

pub(crate) fn run(command: AlterCommand, catalog: &Catalog) -> Result<()> {
    let sets_bucket = command.options.iter().any(|(key, _)| key == "bucket");
    let alteration = command.reset.into_iter().fold(Alteration::default(), Alteration::reset);
    let alteration =
        command.options.into_iter().fold(alteration, |all, (key, value)| all.set(key, value));
    let location = catalog.resolve(&command.table)?;
    let (schema, name) = (location.alter(&alteration)?, location.name());
    if command.json {
        return terminal::print(
            &json!({"table": name, "schema": schema.id, "options": schema.options}).to_string(),
        );
    }
    terminal::note(&format!("{name} is now at schema {}", schema.id));
    if sets_bucket {
        terminal::note(
            "Partitions with another number of buckets take no rows until `alluvium compact --rescale` or an overwrite",
        );
    }
    Ok(())
}
