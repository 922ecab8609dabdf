//! The block `sink`: the warehouse, and what holds for all of its tables.

use std::collections::BTreeMap;
use std::path::PathBuf;

use alluvium::is_catalog_option;
use alluvium_core::Result;

use super::block::Block;

/// `commit.user-prefix` changes no row, and the job's name is its commit user.
const KEYS: &str = "type name catalog.properties. table.properties. partition.key commit.user-prefix \
    include.schema.changes exclude.schema.changes";

#[derive(Default)]
pub(super) struct Sink {
    pub warehouse: Option<PathBuf>,
    pub catalog_options: Vec<(String, String)>,
    pub table_options: Vec<(String, String)>,
    /// By table.
    pub partition_keys: BTreeMap<String, Vec<String>>,
}

pub(super) fn read(block: Block) -> Result<Sink> {
    block.check_keys(&[KEYS])?.require("type")?;
    block.choice("type", &[("paimon", ())])?;
    let kinds =
        [("filesystem", "filesystem"), ("rest", "rest"), ("hive", "hive"), ("jdbc", "jdbc")];
    let metastore = block.choice("catalog.properties.metastore", &kinds)?;
    let mut sink = Sink::default();
    for (key, entry) in block.under("catalog.properties.") {
        let value = entry.text()?;
        match (key, key.strip_prefix("table-default.")) {
            ("warehouse", _) if value.contains(":/") || metastore == Some("rest") => {
                sink.warehouse = Some(value.into())
            }
            ("warehouse", _) => sink.warehouse = Some(block.directory.join(value)),
            ("hive-conf-dir" | "dlf.token-path", _) => {
                let path = block.directory.join(value).to_string_lossy().into_owned();
                sink.catalog_options.push((key.to_owned(), path));
            }
            (_, Some(option)) => sink.table_options.push((option.to_owned(), value)),
            _ if is_catalog_option(key) => sink.catalog_options.push((key.to_owned(), value)),
            _ => {
                return match crate::suggestion::nearest(key, ["warehouse", "metastore"]) {
                    Some(own) => entry.refuse(&format!("did you mean `catalog.properties.{own}`?")),
                    None => entry.refuse("it is no option of a catalog or of its store"),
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
