//! Makes a long reading give way to a statement such as ALTER TABLE.
//!
//! A reader shares its table's metadata lock. The statement waits for that, and every writer then waits
//! behind the statement. So does any new reader, which is how another connection can tell without any
//! further right.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::{Error, Result};
use alluvium_database::mysql::{Connection, failed};
use crossbeam_channel::{Sender, bounded};
use mysql::prelude::Queryable;
use parking_lot::Mutex;

use super::{Connector, PATIENCE};

const INTERVAL: Duration = Duration::from_millis(500);
const LOCK_WAIT_TIMEOUT: u16 = 1205;

pub(super) struct Courtesy {
    /// The tables whose locks the reader has, as SQL names them.
    pub tables: Arc<Mutex<BTreeSet<String>>>,
    /// Dropping it ends the watch.
    _alive: Sender<()>,
}

impl Courtesy {
    pub(super) fn start(connector: &Connector, reader: &Connection) -> Result<Self> {
        let tables = Arc::<Mutex<BTreeSet<String>>>::default();
        let (alive, has_ended) = bounded(0);
        let connector = connector.clone();
        let reader_id = reader.inner.connection_id();
        let held = tables.clone();
        let watch = move || {
            let mut probe = None;
            while has_ended.recv_timeout(INTERVAL).is_err_and(|own| own.is_timeout()) {
                let tables = held.lock().clone();
                if let Err(error) = give_way(&connector, &mut probe, &tables, reader_id) {
                    tracing::debug!("a copy cannot tell whether a statement waits for it: {error}");
                }
            }
        };
        std::thread::Builder::new().name("courtesy".into()).spawn(watch).map_err(Error::io)?;
        Ok(Self { tables, _alive: alive })
    }
}

/// Ends the reader's connection if a statement waits for one of its tables.
fn give_way(
    connector: &Connector,
    probe: &mut Option<Connection>,
    tables: &BTreeSet<String>,
    reader_id: u32,
) -> Result<()> {
    for table in tables {
        let mut connection = probe.take().map_or_else(|| connector.connect(Some(PATIENCE)), Ok)?;
        connection.run("SET SESSION lock_wait_timeout = 1")?;
        match connection.inner.query_drop(format!("SELECT 1 FROM {table} LIMIT 0")) {
            Err(mysql::Error::MySqlError(own)) if own.code == LOCK_WAIT_TIMEOUT => {
                connection.run(&format!("KILL {reader_id}"))?;
                tracing::warn!("the reading of {table} gives way to a statement that waits for it");
            }
            outcome => outcome.map_err(failed)?,
        }
        *probe = Some(connection);
    }
    Ok(())
}
