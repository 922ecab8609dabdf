use alluvium::{Alteration, Error, Result, TableLocation};
use serde_json::json;

use crate::arguments::AlterCommand;
use crate::output::spelling::about_table;
use crate::output::terminal;

pub(crate) fn run(
    command: AlterCommand,
    location: &TableLocation,
    options: Vec<(String, String)>,
) -> Result<()> {
    let bucket_before =
        location.open().ok().and_then(|table| table.schema().options.get("bucket").cloned());
    let mut alteration = alteration(&command);
    for (key, value) in options {
        alteration = alteration.set(key, value);
    }

    if alteration.is_empty() {
        return Err(Error::invalid_argument(
            "nothing to change; `alluvium alter --help` lists the flags",
        ));
    }
    let schema = location.alter(&alteration)?;
    let name = location.name();
    if command.json {
        return terminal::print(
            &json!({"table": name, "schema": schema.id, "columns": schema.fields, "options": schema.options}).to_string(),
        );
    }
    terminal::note(&format!("{name} is now at schema {}", schema.id));
    if bucket_before.is_some() && schema.options.get("bucket") != bucket_before.as_ref() {
        let note = "Partitions with another number of buckets take no rows until ⟨a rescaling compaction⟩ or an overwrite";
        terminal::note(&about_table(note, name));
    }
    Ok(())
}

fn alteration(command: &AlterCommand) -> Alteration {
    let unless_empty = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let mut all = Alteration::default();
    for name in &command.drop_column {
        all = all.drop_column(name);
    }

    for (name, new_name) in &command.rename_column {
        all = all.rename_column(name, new_name);
    }

    for (name, data_type) in &command.add_column {
        all = all.add_column(name, data_type.clone());
    }

    for (name, data_type) in &command.retype_column {
        all = all.retype_column(name, data_type.kind.clone());
        if !data_type.nullable {
            all = all.set_nullable(name, false);
        }
    }
    for name in &command.allow_null {
        all = all.set_nullable(name, true);
    }

    for (name, position) in &command.move_column {
        all = all.move_column(name, position.clone());
    }

    for (name, text) in &command.comment {
        all = all.set_comment(name, unless_empty(text));
    }

    for (name, text) in &command.default {
        all = all.set_default(name, unless_empty(text));
    }

    for key in &command.reset {
        all = all.reset(key);
    }
    all
}
