use alluvium::{Alteration, Error, Result, TableLocation};
use serde_json::json;

use crate::arguments::AlterCommand;
use crate::terminal;

pub(crate) fn run(
    command: AlterCommand,
    location: &TableLocation,
    options: Vec<(String, String)>,
) -> Result<()> {
    if options.is_empty() && command.reset.is_empty() {
        return Err(Error::invalid_argument("nothing to change; pass -o KEY=VALUE or --reset KEY"));
    }
    let bucket_before =
        location.open().ok().and_then(|table| table.schema().options.get("bucket").cloned());
    let alteration = command.reset.into_iter().fold(Alteration::default(), Alteration::reset);
    let alteration = options.into_iter().fold(alteration, |all, (key, value)| all.set(key, value));
    let (schema, name) = (location.alter(&alteration)?, location.name());
    if command.json {
        return terminal::print(
            &json!({"table": name, "schema": schema.id, "options": schema.options}).to_string(),
        );
    }
    terminal::note(&format!("{name} is now at schema {}", schema.id));
    if bucket_before.is_some() && schema.options.get("bucket") != bucket_before.as_ref() {
        terminal::note(
            "Partitions with another number of buckets take no rows until `alluvium compact --rescale` or an overwrite",
        );
    }
    Ok(())
}
