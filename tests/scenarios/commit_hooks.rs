use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use alluvium::object_store::memory::InMemory;
use alluvium::{Alteration, Catalog, Context, DeletionMode, Error, Expiry, Result, RollbackTarget};
use alluvium_core::SnapshotIdentity;
use alluvium_io::Storage;
use alluvium_meta::{CommitHook, LoadedTable, Succession, TableEntry, TableVersion};
use alluvium_tests::catalogs::adapted_catalog;
use alluvium_tests::{definition, put};

#[derive(Debug, Default)]
struct Recorder {
    last_seen: Mutex<Option<SnapshotIdentity>>,
    heard: Mutex<Vec<String>>,
    is_down: AtomicBool,
}

impl Recorder {
    fn note(&self, prefix: &str, version: &TableVersion) -> Result<()> {
        if self.is_down.load(SeqCst) {
            return Err(Error::io("it is down"));
        }
        let snapshot = version.snapshot().unwrap();
        *self.last_seen.lock().unwrap() = Some(snapshot.identity());
        self.heard
            .lock()
            .unwrap()
            .push(format!("{prefix}{} {}", snapshot.commit_kind, snapshot.id));
        Ok(())
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

impl CommitHook for Recorder {
    fn name(&self) -> &str {
        "the recorder"
    }

    fn catch_up(&self, table: &Arc<LoadedTable>) -> Result<()> {
        let last_seen = self.last_seen.lock().unwrap().clone();
        table.replay(last_seen, |version, succession| match succession {
            Succession::Next => self.note("", version),
            Succession::Anew => self.note("anew from ", version),
        })
    }

    fn before_expiry(&self, _: &Arc<LoadedTable>, earliest_id: i64) -> Result<()> {
        self.heard.lock().unwrap().push(format!("expiry before {earliest_id}"));
        Ok(())
    }
}

/// A catalog with the hook, and one of the same warehouse without.
fn catalogs() -> (Arc<Recorder>, Catalog, Catalog) {
    let context = Context::builder().build().unwrap();
    let storage =
        Storage::of_store(&context, Arc::new(InMemory::new()), &Default::default()).unwrap();
    let recorder = Arc::<Recorder>::default();
    let hook: Arc<dyn CommitHook> = recorder.clone();
    let hooked = adapted_catalog(storage.clone(), move |entry| TableEntry {
        hooks: vec![hook.clone()],
        ..entry
    });
    (recorder, hooked, adapted_catalog(storage, |entry| entry))
}

#[test]
fn a_hook_hears_writes_compaction_rescaling_rollback_and_expiry() {
    let (recorder, catalog, _) = catalogs();
    let table = catalog.create_table("t", definition(&[])).unwrap();
    put(&table, 0..4, "a");
    put(&table, 0..4, "b");
    table.compaction().full().run().unwrap();
    let table = catalog.alter_table("t", &Alteration::default().set("bucket", "2")).unwrap();
    table.compaction().rescale().unwrap();
    assert_eq!(recorder.take(), ["APPEND 1", "APPEND 2", "COMPACT 3", "OVERWRITE 4"]);

    table.rollback(&RollbackTarget::Snapshot(3), DeletionMode::Delete).unwrap();
    table.expire(Expiry::default().retain(1), DeletionMode::Delete).unwrap();
    assert_eq!(recorder.take(), ["anew from COMPACT 3", "expiry before 3"]);
}

#[test]
fn a_hook_that_is_down_fails_no_commit_holds_expiry_back_and_catches_up() {
    let (recorder, catalog, _) = catalogs();
    let table = catalog.create_table("t", definition(&[])).unwrap();
    recorder.is_down.store(true, SeqCst);
    put(&table, [1], "a");
    put(&table, [2], "b");
    let error = table.expire(Expiry::default().retain(1), DeletionMode::Delete).unwrap_err();
    assert_eq!(error.to_string(), "the recorder: it is down");

    recorder.is_down.store(false, SeqCst);
    table.writer_as("job").unwrap().recover().unwrap();
    assert_eq!(recorder.take(), ["APPEND 1", "APPEND 2"]);
}

#[test]
fn a_hook_starts_over_where_others_have_expired_what_it_missed() {
    let (recorder, catalog, unhooked) = catalogs();
    let table = catalog.create_table("t", definition(&[])).unwrap();
    let other = unhooked.table("t").unwrap();
    put(&table, [1], "a");
    put(&other, [2], "b");
    put(&other, [3], "c");
    other.expire(Expiry::default().retain(1), DeletionMode::Delete).unwrap();
    put(&table, [4], "d");
    assert_eq!(recorder.take(), ["APPEND 1", "anew from APPEND 4"]);
}
