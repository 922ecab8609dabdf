//! Stand-ins for the catalogs whose commits do not rest on a store's conditional put.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use alluvium::object_store::memory::InMemory;
use alluvium::{Catalog, Error, ErrorKind, Result, TableSchema};
use alluvium_core::SnapshotIdentity;
use alluvium_format::{Snapshot, TableLayout};
use alluvium_io::{Context, Lease, Lock, ReservableLock, Storage};
use alluvium_meta::{
    ChainStatus, DirectoryMetastore, FileLog, Metastore, Placement, SnapshotFiles, SnapshotLog,
    TableEntry, TableId,
};

use crate::faulty_store::{Faults, Simulation, simulated_process};

/// What keeps two jobs from committing the same snapshot id.
#[derive(Debug, Clone, Copy)]
pub enum Arbiter {
    ConditionalPut,
    /// The store ignores the conditions of its puts.
    Lock,
    /// The catalog takes commits and rollbacks itself.
    Server,
}

/// One warehouse, as all its processes share it.
#[derive(Debug)]
pub struct SharedWarehouse {
    pub simulation: Simulation,
    arbiter: Arbiter,
    store: Arc<InMemory>,
    lock: Arc<tokio::sync::Mutex<()>>,
    server_turn: Arc<Mutex<()>>,
}

impl SharedWarehouse {
    pub fn new(arbiter: Arbiter, seed: u64) -> Self {
        Self::over(InMemory::new(), arbiter, Simulation::new(seed))
    }

    pub fn fork(&self) -> Self {
        Self::over(self.store.fork(), self.arbiter, self.simulation.fork())
    }

    fn over(store: InMemory, arbiter: Arbiter, simulation: Simulation) -> Self {
        Self {
            simulation,
            arbiter,
            store: store.into(),
            lock: Arc::default(),
            server_turn: Arc::default(),
        }
    }

    /// A catalog with threads and faults of its own, as in another process.
    pub fn process(&self) -> (Catalog, Arc<Faults>) {
        let (storage, faults) = simulated_process(&self.store, &self.simulation);
        let catalog = match self.arbiter {
            Arbiter::ConditionalPut => adapted_catalog(storage, |entry| entry),
            Arbiter::Lock => {
                faults.ignores_conditions.store(true, SeqCst);
                let lock = CatalogLock { shared: self.lock.clone(), faults: faults.clone() };
                adapted_catalog(storage.under_lock(ReservableLock::new(Arc::new(lock))), |entry| {
                    entry
                })
            }
            Arbiter::Server => {
                let (sound, _) = simulated_process(&self.store, &self.simulation);
                let server = DirectoryMetastore::new(sound);
                let turn = self.server_turn.clone();
                adapted_catalog(storage, move |entry| {
                    let log = ServerLog {
                        files: SnapshotFiles::new(entry.storage.clone()),
                        network: entry.storage.clone(),
                        server: FileLog::new(server.locate(&entry.id).unwrap().unwrap().storage),
                        turn: turn.clone(),
                    };
                    TableEntry { snapshots: Arc::new(log), ..entry }
                })
            }
        };
        (catalog, faults)
    }
}

#[derive(Debug)]
struct CatalogLock {
    shared: Arc<tokio::sync::Mutex<()>>,
    faults: Arc<Faults>,
}

struct HeldLock {
    faults: Arc<Faults>,
    _guard: tokio::sync::OwnedMutexGuard<()>,
}

impl Lock for CatalogLock {
    /// Asking for it can fail or stall like any request.
    fn acquire(&self) -> Result<Box<dyn Lease>> {
        let take = async {
            let guard = self.shared.clone().lock_owned().await;
            self.faults.holds_lock.store(true, SeqCst);
            Ok(HeldLock { faults: self.faults.clone(), _guard: guard })
        };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let held = runtime.block_on(self.faults.run(&"lock".into(), false, take));
        Ok(Box::new(held.map_err(Error::io)?))
    }
}

impl Lease for HeldLock {
    fn renew(&mut self) -> Result<()> {
        Ok(())
    }

    fn renewal_interval(&self) -> Duration {
        Duration::from_secs(3_600)
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        self.faults.holds_lock.store(false, SeqCst);
    }
}

/// Like a REST catalog, it takes a snapshot only on top of the latest, and writes its file itself.
#[derive(Debug)]
struct ServerLog {
    files: SnapshotFiles,
    /// A request and its reply each pass the client's faults as one operation here.
    network: Storage,
    server: FileLog,
    turn: Arc<Mutex<()>>,
}

impl ServerLog {
    fn request<T>(
        &self,
        work: impl FnOnce(&(dyn SnapshotLog + 'static)) -> Result<T>,
    ) -> Result<T> {
        self.network.exists("request")?;
        let turn = self.turn.lock().unwrap();
        let reply = work(&self.server);
        drop(turn);
        self.network.exists("reply")?;
        reply
    }
}

impl SnapshotLog for ServerLog {
    fn files(&self) -> &SnapshotFiles {
        &self.files
    }

    fn latest(&self) -> Result<Option<Snapshot>> {
        self.request(|server| server.latest())
    }

    fn check_publishing(&self) -> Result<()> {
        Ok(())
    }

    fn publish(
        &self,
        _: &Arc<TableLayout>,
        snapshot: &Snapshot,
        parent: Option<&SnapshotIdentity>,
    ) -> Result<bool> {
        self.request(|server| Ok(server.is_latest(parent)? && server.files().create(snapshot)?))
            .map_err(|error| error.with_kind(ErrorKind::CommitUnknown))
    }

    fn chain_status(
        &self,
        _: &Arc<TableLayout>,
        _: &Snapshot,
        _: Option<&SnapshotIdentity>,
    ) -> Result<ChainStatus> {
        Ok(ChainStatus::OnChain)
    }

    fn roll_back(&self, target: &Snapshot) -> Result<Vec<i64>> {
        self.request(|server| server.roll_back(target))
    }
}

/// The filesystem catalog, with `adapt` applied to what it says of each table.
pub fn adapted_catalog(
    warehouse: Storage,
    adapt: impl Fn(TableEntry) -> TableEntry + Send + Sync + 'static,
) -> Catalog {
    let inner = DirectoryMetastore::new(warehouse);
    Catalog::with_metastore(Arc::new(AdaptedMetastore { inner, adapt: Box::new(adapt) }))
}

struct AdaptedMetastore {
    inner: DirectoryMetastore,
    adapt: Box<dyn Fn(TableEntry) -> TableEntry + Send + Sync>,
}

impl fmt::Debug for AdaptedMetastore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl Metastore for AdaptedMetastore {
    fn locate(&self, id: &TableId) -> Result<Option<TableEntry>> {
        Ok(self.inner.locate(id)?.map(&self.adapt))
    }

    fn place(&self, id: &TableId, _: &TableSchema) -> Result<Placement> {
        Ok(Placement::Planned(self.locate(id)?.unwrap()))
    }

    fn has_fixed_locations(&self) -> bool {
        true
    }

    fn context(&self) -> &Context {
        self.inner.context()
    }

    fn location(&self) -> &str {
        self.inner.location()
    }

    fn job_root(&self) -> Result<Storage> {
        self.inner.job_root()
    }

    fn databases(&self) -> Result<Vec<String>> {
        self.inner.databases()
    }

    fn create_database(&self, name: &str) -> Result<()> {
        self.inner.create_database(name)
    }

    fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        self.inner.drop_database(name, cascade)
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.inner.tables(database)
    }

    fn has_table(&self, table: &TableEntry) -> Result<bool> {
        self.inner.has_table(table)
    }

    fn latest_schema(&self, table: &TableEntry) -> Result<Option<Arc<TableSchema>>> {
        self.inner.latest_schema(table)
    }

    fn create_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool> {
        self.inner.create_table(table, schema)
    }

    fn alter_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool> {
        self.inner.alter_table(table, schema)
    }

    fn rename_table(&self, id: &TableId, new_id: &TableId) -> Result<()> {
        self.inner.rename_table(id, new_id)
    }

    fn drop_table(&self, id: &TableId) -> Result<()> {
        self.inner.drop_table(id)
    }
}
