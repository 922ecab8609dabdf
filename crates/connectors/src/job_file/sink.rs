//! The block `sink`: the warehouse, and what holds for all of its tables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use alluvium::is_storage_option;
use alluvium_core::Result;

use super::block::Block;

/// `commit.user-prefix` changes no row, and the job's name is its commit user.
const KEYS: &str = "type name catalog.properties. table.properties. partition.key commit.user-prefix \
    include.schema.changes exclude.schema.changes";

#[derive(Default)]
pub(super) struct Sink {
    pub warehouse: Option<PathBuf>,
    pub storage_options: Vec<(String, String)>,
    pub table_options: Vec<(String, String)>,
    /// By table.
    pub partition_keys: BTreeMap<String, Vec<String>>,
}

pub(super) fn read(block: Block) -> Result<Sink> {
    block.check_keys(&[KEYS])?.require("type")?;
    block.choice("type", &[("paimon", ())])?;
    block.choice("catalog.properties.metastore", &[("filesystem", ())])?;
    let mut sink = Sink::default();
    for (key, entry) in block.under("catalog.properties.") {
        let value = entry.text()?;
        match (key, key.strip_prefix("table-default.")) {
            ("warehouse", _) if value.contains(":/") => sink.warehouse = Some(value.into()),
            ("warehouse", _) => sink.warehouse = Some(block.directory.join(value)),
            ("metastore" | "cache-enabled", _) => {}
            (_, Some(option)) => sink.table_options.push((option.to_owned(), value)),
            _ if is_storage_option(key) => sink.storage_options.push((key.to_owned(), value)),
            _ => {
                return match crate::suggestion::nearest(key, ["warehouse", "metastore"]) {
                    Some(own) => entry.refuse(&format!("did you mean `catalog.properties.{own}`?")),
                    None => entry
                        .refuse("only the warehouse and the options of its store are supported"),
                };
            }
        }
    }
    for (key, entry) in block.under("table.properties.") {
        super::tables::check_option(key).map_err(|error| entry.placed(error))?;
        sink.table_options.push((key.to_owned(), entry.text()?));
    }
    if let Some(entry) = block.get("partition.key") {
        for part in entry.text()?.split(';').filter(|part| !part.trim().is_empty()) {
            let Some((table, columns)) =
                part.split_once(':').filter(|(table, _)| table.contains('.'))
            else {
                return entry
                    .refuse("expected DATABASE.TABLE:COLUMN,COLUMN, with ; between tables");
            };
            let columns = columns.split(',').map(|name| name.trim().to_owned());
            sink.partition_keys.insert(table.trim().to_owned(), columns.collect());
        }
    }
    Ok(sink)
}
