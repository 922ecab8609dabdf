use alluvium::{Catalog, Result};
use alluvium_text::printable;
use serde_json::json;

use crate::arguments::TablesCommand;
use crate::output::terminal;

pub(crate) fn run(command: &TablesCommand, catalog: &Catalog) -> Result<()> {
    let names = match &command.database {
        Some(database) => {
            catalog.check_database(database)?;
            catalog.tables(database)?.iter().map(|table| format!("{database}.{table}")).collect()
        }
        None => catalog.all_tables()?,
    };
    if command.json {
        return terminal::print(&json!(names).to_string());
    }
    if names.is_empty() {
        terminal::note("There are no tables; -w names another warehouse");
    }
    names.iter().try_for_each(|name| terminal::print(&printable(name)))
}
