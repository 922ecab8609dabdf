//! Makes a long reading give way to a statement such as ALTER TABLE.
//!
//! A reader shares its table's metadata lock. The statement waits for that, and every writer then waits
//! behind the statement. So does any new reader, which is how another connection can tell without any
//! further right.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use alluvium_core::{Error, Result};
use alluvium_database::connection_lost;
use alluvium_database::mysql::{Connection, failed, literal};
use crossbeam_channel::{Sender, bounded};
use mysql::prelude::Queryable;
use parking_lot::Mutex;

use super::{Connector, PATIENCE};

const INTERVAL: Duration = Duration::from_millis(500);
const LOCK_WAIT_TIMEOUT: u16 = 1205;

pub(super) struct Courtesy {
    watch: Arc<Watch>,
    /// Dropping it ends the watch.
    _alive: Sender<()>,
}

struct Watch {
    connector: Connector,
    /// The reader holds a named lock, as its id may be another client's after a restart.
    lock_name: String,
    /// The tables whose metadata locks the reader has, as SQL names them.
    tables: Mutex<BTreeSet<String>>,
    has_given_way: AtomicBool,
}

impl Courtesy {
    pub(super) fn start(connector: &Connector, reader: &mut Connection) -> Result<Self> {
        let lock_name = literal(&format!("alluvium-{}", connector.ids.new_uuid()));
        match reader.run(&format!("SELECT GET_LOCK({lock_name}, 0)")) {
            // Some clusters have no named locks.
            Err(error) if !error.is_transient() => warn(&error),
            locked => locked?,
        }
        let watch = Arc::new(Watch {
            connector: connector.clone(),
            lock_name,
            tables: Mutex::default(),
            has_given_way: false.into(),
        });
        let (alive, has_ended) = bounded(0);
        let own = watch.clone();
        let look_out = move || {
            let mut probe = None;
            let mut has_warned = false;
            while has_ended.recv_timeout(INTERVAL).is_err_and(|own| own.is_timeout()) {
                match own.give_way(&mut probe) {
                    Ok(true) => return,
                    Err(error) if !std::mem::replace(&mut has_warned, true) => warn(&error),
                    _ => {}
                }
            }
        };
        std::thread::Builder::new().name("courtesy".into()).spawn(look_out).map_err(Error::io)?;
        Ok(Self { watch, _alive: alive })
    }

    pub(super) fn note_lock(&self, table: String) {
        self.watch.tables.lock().insert(table);
    }

    pub(super) fn note_release(&self) {
        self.watch.tables.lock().clear();
    }

    /// The true cause of the reader's failure.
    pub(super) fn explain(&self, error: Error) -> Error {
        if self.watch.has_given_way.load(Ordering::Relaxed) && error.is_transient() {
            return connection_lost(
                "the reading has given way to a statement that waited for its table",
            );
        }
        error
    }
}

impl Watch {
    /// Ends the reader's connection if a statement waits for one of its tables, and says so.
    fn give_way(&self, probe: &mut Option<Connection>) -> Result<bool> {
        let tables = self.tables.lock().clone();
        for table in tables {
            let mut connection =
                probe.take().map_or_else(|| self.connector.connect(Some(PATIENCE)), Ok)?;
            connection.run("SET SESSION lock_wait_timeout = 1")?;
            let is_awaited =
                match connection.inner.query_drop(format!("SELECT 1 FROM {table} LIMIT 0")) {
                    Err(mysql::Error::MySqlError(own)) if own.code == LOCK_WAIT_TIMEOUT => true,
                    outcome => outcome.map(|()| false).map_err(failed)?,
                };
            if is_awaited && self.tables.lock().contains(&table) {
                let holder = connection
                    .select::<Option<u64>>(&format!("SELECT IS_USED_LOCK({})", self.lock_name))?;
                if let [Some(id)] = holder[..] {
                    self.has_given_way.store(true, Ordering::Relaxed);
                    connection.run(&format!("KILL {id}"))?;
                }
                return Ok(true);
            }
            *probe = Some(connection);
        }
        Ok(false)
    }
}

fn warn(error: &Error) {
    tracing::warn!(
        "a long reading could not give way to ALTER TABLE, which writers would wait behind: {error}"
    );
}
