//! Named jobs over change events, which fail or stall at one operation after another.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alluvium::object_store::memory::InMemory;
use alluvium::{Catalog, Result};
use alluvium_connectors::*;
use alluvium_connectors::{CommitOptions, JobDescription};
use alluvium_tests::faulty_store::{FAILURES, Fault, process};
use alluvium_tests::*;
use alluvium_text::{Format, InputOptions};

/// Trying every operation takes minutes. `ALLUVIUM_EVERY_OPERATION` asks for it.
const STRIDE: usize = 17;

/// Events, and the rows that each table has after them.
struct Stream {
    destination: &'static str,
    format: Format,
    events: String,
    options: &'static [(&'static str, &'static str)],
    tables: &'static [(&'static str, &'static [&'static str])],
}

/// A row that is lost or doubled changes a sum.
fn sums(destination: &'static str) -> Stream {
    // A source table, and a row or a truncation.
    let events = [
        ("a", Some(r#"{"k":1,"n":1}"#)),
        ("b", Some(r#"{"k":1,"n":2}"#)),
        ("a", None),
        ("a", Some(r#"{"k":1,"n":4}"#)),
        ("b", Some(r#"{"k":1,"n":8}"#)),
        ("a", Some(r#"{"k":1,"n":16,"new":1}"#)),
        ("b", Some(r#"{"k":1,"n":32}"#)),
        ("a", Some(r#"{"k":1,"n":64}"#)),
    ];
    let line = |(table, row): (&str, Option<&str>)| {
        let op = if row.is_some() { "c" } else { "t" };
        let row = row.unwrap_or("null");
        format!("{{\"op\":\"{op}\",\"after\":{row},\"source\":{{\"table\":\"{table}\"}}}}\n")
    };
    let tables: &[(&str, &[&str])] = &[("a", &["1 84 1"]), ("b", &["1 42"])];
    Stream {
        destination,
        format: Format::DebeziumJson,
        events: events.map(line).concat(),
        options: &[("merge-engine", "aggregation"), ("fields.n.aggregate-function", "sum")],
        tables: if destination == "a" { &tables[..1] } else { tables },
    }
}

/// A statement that is followed twice swaps the columns back, or fills a null that is a row's own.
fn statements() -> Stream {
    let insert = |row: &str| format!(r#"{{"table":"a","type":"insert","data":{row}}}"#);
    let alter = |clauses: &str| {
        format!(r#"{{"table":"a","type":"table-alter","sql":"ALTER TABLE a {clauses}"}}"#)
    };
    let events = [
        insert(r#"{"k":1,"x":1,"y":2}"#),
        alter("ADD n int DEFAULT 7"),
        insert(r#"{"k":2,"x":3,"y":4,"n":null}"#),
        alter("RENAME COLUMN x TO y, RENAME COLUMN y TO x"),
        insert(r#"{"k":3,"y":5,"x":6,"n":8}"#),
    ];
    Stream {
        destination: "{table}",
        format: Format::MaxwellJson,
        events: events.join("\n"),
        options: &[],
        tables: &[("a", &["1 1 2 7", "2 3 4 null", "3 5 6 8"])],
    }
}

/// `SET k = k + 1` under a deferrable key, with commits while two rows have one key.
fn shifted_keys() -> Stream {
    let event = |op: &str, side: &str, key: u32, value: u32| {
        let source = format!(r#"{{"table":"a","txId":{},"lsn":{value}}}"#, u8::from(op != "r"));
        format!(r#"{{"op":"{op}","{side}":{{"k":{key},"n":{value}}},"source":{source}}}"#)
    };
    let mut events = Vec::from_iter((1..=3).map(|key| event("r", "after", key, key)));
    for key in 1..=3 {
        events.extend([event("d", "before", key, key), event("c", "after", key + 1, key)]);
    }
    Stream {
        destination: "a",
        format: Format::DebeziumJson,
        events: events.join("\n"),
        options: &[],
        tables: &[("a", &["2 1", "3 2", "4 3"])],
    }
}

fn ingest(catalog: &Catalog, stream: &Stream, file: &Path) -> Result<()> {
    let options = InputOptions { format: Some(stream.format), ..Default::default() };
    let description = JobDescription {
        inputs: vec![file.into()],
        destination: stream.destination.into(),
        table: TableSpec {
            create: true,
            primary_key: vec!["k".into()],
            options: stream
                .options
                .iter()
                .map(|&(key, value)| (key.into(), value.into()))
                .collect(),
            ..Default::default()
        },
        input: options,
        changes: ChangeOptions {
            on_truncate: Some(OnTruncate::Apply),
            source_tables: vec![if stream.destination == "a" { "a" } else { "*" }.into()],
            ..Default::default()
        },
        commits: CommitOptions {
            job: Some("job".into()),
            row_count: Some(2),
            ..Default::default()
        },
        parallelism: Some(1),
        ..Default::default()
    };
    description.plan(catalog)?.run().map(drop)
}

/// `disturb` runs the job with a fault before an operation, and says whether the job got that far.
fn each_operation(disturb: impl Fn(&Arc<InMemory>, &Stream, &Path, usize) -> bool) {
    let is_thorough = std::env::var("ALLUVIUM_EVERY_OPERATION").is_ok();
    for stream in [sums("a"), sums("{table}"), statements(), shifted_keys()] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &stream.events).unwrap();
        for operation in (0..).step_by(if is_thorough { 1 } else { STRIDE }) {
            let place =
                format!("{}, operation {operation} of {}", stream.destination, stream.events);
            let store = Arc::new(InMemory::new());
            let has_struck = disturb(&store, &stream, file.path(), operation);
            let catalog = process(&store).0;
            ingest(&catalog, &stream, file.path()).unwrap_or_else(|e| panic!("{place}: {e}"));
            for &(table, rows) in stream.tables {
                assert_eq!(lines(catalog.table(table).unwrap().scan()), rows, "{place}");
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
    each_operation(|store, stream, file, operation| {
        let (catalog, faults) = process(store);
        let fault =
            if operation % 2 == 0 { Fault::Crash } else { FAILURES[operation / STRIDE % 5] };
        faults.plan(fault, operation);
        drop(ingest(&catalog, stream, file));
        faults.heal()
    });
}

#[test]
fn a_stalled_copy_cannot_undo_its_successor() {
    each_operation(|store, stream, file, operation| {
        let (catalog, faults) = process(store);
        faults.plan(Fault::Stall, operation);
        std::thread::scope(|scope| {
            let stalled = scope.spawn(|| drop(ingest(&catalog, stream, file)));
            while !faults.is_stalled() && !stalled.is_finished() {
                std::thread::sleep(Duration::from_millis(1));
            }
            let successor = ingest(&process(store).0, stream, file);
            let has_struck = faults.heal();
            successor.unwrap();
            has_struck
        })
    });
}
