//! Named jobs over change events, which fail or stall at one operation after another.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alluvium::object_store::memory::InMemory;
use alluvium::{Catalog, Result};
use alluvium_connectors::*;
use alluvium_runtime::{CommitPolicy, Job};

use crate::faulty_store::{FAILURES, Fault, process};
use crate::support::*;

/// Trying every operation takes minutes. `ALLUVIUM_EVERY_OPERATION` asks for it.
const STRIDE: usize = 17;

/// A source table, and a row or a truncation. A row that is lost or doubled changes a sum.
const EVENTS: [(&str, Option<&str>); 8] = [
    ("a", Some(r#"{"k":1,"n":1}"#)),
    ("b", Some(r#"{"k":1,"n":2}"#)),
    ("a", None),
    ("a", Some(r#"{"k":1,"n":4}"#)),
    ("b", Some(r#"{"k":1,"n":8}"#)),
    ("a", Some(r#"{"k":1,"n":16,"new":1}"#)),
    ("b", Some(r#"{"k":1,"n":32}"#)),
    ("a", Some(r#"{"k":1,"n":64}"#)),
];

fn save_events() -> tempfile::NamedTempFile {
    let line = |(table, row): (&str, Option<&str>)| {
        let (op, row) = (if row.is_some() { "c" } else { "t" }, row.unwrap_or("null"));
        format!("{{\"op\":\"{op}\",\"after\":{row},\"source\":{{\"table\":\"{table}\"}}}}\n")
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, EVENTS.map(line).concat()).unwrap();
    file
}

fn ingest(catalog: &Catalog, name: &str, file: &Path) -> Result<()> {
    let options = InputOptions { format: Some(Format::DebeziumJson), ..Default::default() };
    let summing = [("merge-engine", "aggregation"), ("fields.n.aggregate-function", "sum")];
    let request = Ingest {
        context: catalog.context().clone(),
        destination: Destination::resolve(catalog, name)?,
        table: TableSpec {
            create: true,
            primary_key: vec!["k".into()],
            options: summing.map(|(key, value)| (key.into(), value.into())).into(),
            ..Default::default()
        },
        input: IngestInput::Files(Inputs::resolve(&[file.into()], options, catalog.context())?),
        changes: ChangeOptions {
            on_truncate: OnTruncate::Apply,
            source_tables: vec![if name == "a" { "a" } else { "*" }.into()],
            ..Default::default()
        },
        policy: CommitPolicy { row_count: Some(2), ..Default::default() },
        parallelism: Some(1),
        overwrite: None,
        job: Some(Job { name: "job".into(), assume_committed: None }),
    };
    request.plan()?.run().map(drop)
}

/// `disturb` runs the job with a fault before an operation, and says whether the job got that far.
fn each_operation(disturb: impl Fn(&Arc<InMemory>, &str, &Path, usize) -> bool) {
    let (file, is_thorough) = (save_events(), std::env::var("ALLUVIUM_EVERY_OPERATION").is_ok());
    for (name, sums) in [("a", &[("a", 84)][..]), ("{table}", &[("a", 84), ("b", 42)])] {
        for operation in (0..).step_by(if is_thorough { 1 } else { STRIDE }) {
            let store = Arc::new(InMemory::new());
            let has_struck = disturb(&store, name, file.path(), operation);
            let catalog = process(&store).0;
            ingest(&catalog, name, file.path())
                .unwrap_or_else(|e| panic!("{name}, {operation}: {e}"));
            for &(table, sum) in sums {
                assert_eq!(
                    numbers(&catalog.table(table).unwrap(), "n"),
                    [sum],
                    "{name}, {operation}"
                );
            }
            if !has_struck {
                assert!(operation > 50);
                break;
            }
        }
    }
}

#[test]
fn a_failure_anywhere_loses_and_doubles_nothing() {
    each_operation(|store, name, file, operation| {
        let (catalog, faults) = process(store);
        let fault =
            if operation % 2 == 0 { Fault::Crash } else { FAILURES[operation / STRIDE % 5] };
        faults.plan(fault, operation);
        drop(ingest(&catalog, name, file));
        faults.heal()
    });
}

#[test]
fn a_stalled_copy_cannot_undo_its_successor() {
    each_operation(|store, name, file, operation| {
        let (catalog, faults) = process(store);
        faults.plan(Fault::Stall, operation);
        std::thread::scope(|scope| {
            let stalled = scope.spawn(|| drop(ingest(&catalog, name, file)));
            while !faults.is_stalled() && !stalled.is_finished() {
                std::thread::sleep(Duration::from_millis(1));
            }
            let successor = ingest(&process(store).0, name, file);
            let has_struck = faults.heal();
            successor.unwrap();
            has_struck
        })
    });
}
