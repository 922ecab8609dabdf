use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use alluvium::arrow::array::{RecordBatch, record_batch};
use alluvium::{CommitKind, Error, ErrorKind, OverwriteScope, Result, Table};
use alluvium_commit::SOURCE_POSITION;
use alluvium_runtime::{CommitPolicy, Pipeline, RowOrigin, Source, SourceBatch, SourceEvent};
use alluvium_tests::faulty_store::{Fault, process};
use alluvium_tests::*;

const PER_FILE: CommitPolicy = CommitPolicy { per_file: true, row_count: None, interval: None };

/// Plays back events. Its position is the number that it has played.
struct Script {
    events: VecDeque<Result<SourceEvent>>,
    played_count: usize,
}

fn script(events: impl IntoIterator<Item = Result<SourceEvent>>) -> Script {
    Script { events: events.into_iter().collect(), played_count: 0 }
}

impl Source for Script {
    fn next_event(&mut self, _max_row_count: usize) -> Result<SourceEvent> {
        self.events.pop_front().inspect(|_| self.played_count += 1).unwrap_or(Ok(SourceEvent::End))
    }

    fn position(&self) -> Option<String> {
        Some(self.played_count.to_string())
    }
}

fn rows_for(table: &Table, rows: RecordBatch) -> Result<SourceEvent> {
    let origin = RowOrigin::Rows { input: "script".into(), first_row: 1 };
    Ok(SourceEvent::Rows(SourceBatch {
        unchanged: None,
        table: table.name().into(),
        schema_id: 0,
        rows,
        kinds: None,
        origin,
        source_time_millis: None,
    }))
}

fn keys_for(table: &Table, value: &str) -> Result<SourceEvent> {
    rows_for(table, batch((0..50).map(|key| (key, value))))
}

#[test]
fn a_keys_rows_keep_their_order_at_any_parallelism() {
    for (task_count, bucket) in [1, 2, 3, 16].into_iter().flat_map(|n| [(n, "5"), (n, "-1")]) {
        let warehouse = Warehouse::new();
        let table = warehouse.table(
            "t",
            &[
                ("bucket", bucket),
                ("dynamic-bucket.target-row-num", "9"),
                ("sink.parallelism", &task_count.to_string()),
            ],
        );
        let changes: Vec<_> =
            (0..6_000).map(|index| (index * 7 % 101, index.to_string())).collect();
        let events = changes.chunks(150).enumerate().flat_map(|(index, chunk)| {
            [
                Some(rows_for(&table, batch(chunk.to_vec()))),
                (index % 5 == 4).then_some(Ok(SourceEvent::EndOfFile)),
            ]
        });
        let progress = Pipeline::new([table.clone()])
            .commit_policy(PER_FILE)
            .run(script(events.flatten()))
            .unwrap();
        assert_eq!(progress.committed_row_count, 6_000);
        assert_eq!(rows(&table), changes.into_iter().collect::<BTreeMap<_, _>>());
        assert_no_file_is_lost_or_orphaned(&table);
    }
}

#[test]
fn each_table_commits_its_own_rows_with_the_sources_position() {
    let warehouse = Warehouse::new();
    let [left, right] = ["left", "right"].map(|name| warehouse.table(name, &[("bucket", "2")]));
    let events = [
        keys_for(&left, "l1"),
        keys_for(&right, "r"),
        Ok(SourceEvent::EndOfFile),
        keys_for(&left, "l2"),
    ];
    Pipeline::new([left.clone(), right.clone()])
        .commit_policy(PER_FILE)
        .run(script(events))
        .unwrap();

    assert_eq!([rows(&left)[&0].as_str(), rows(&right)[&0].as_str()], ["l2", "r"]);
    for table in [left, right] {
        let snapshots = snapshots(&table);
        let commits: Vec<_> = snapshots
            .iter()
            .map(|s| (s.commit_identifier, s.commit_kind, s.property(SOURCE_POSITION)))
            .collect();
        assert_eq!(
            commits,
            [(1, CommitKind::Append, Some("3")), (2, CommitKind::Append, Some("4"))]
        );
    }
}

#[test]
fn a_failure_in_any_task_keeps_whole_checkpoints_and_nothing_else() {
    type Failure = fn(&Table) -> Result<SourceEvent>;
    let failures: [(Failure, &str); 3] = [
        (|_| Err(Error::io("the source broke")), "the source broke"),
        (
            |t| rows_for(t, record_batch!(("k", Utf8, ["1", "x"])).unwrap()),
            "script, row 2: column \"k\"",
        ),
        (
            |t| rows_for(t, record_batch!(("k", Int64, [Some(1), None])).unwrap()),
            "script, row 2: column \"k\"",
        ),
    ];
    for (failure, message) in failures {
        let warehouse = Warehouse::new();
        let options =
            [("bucket", "4"), ("write-buffer-size", "1"), ("write-buffer-spillable", "false")];
        let table = warehouse.table("t", &options);
        let lost = || keys_for(&table, "lost");
        let events =
            [keys_for(&table, "kept"), Ok(SourceEvent::EndOfFile), lost(), lost(), failure(&table)];
        let later = (0..20).flat_map(|_| [lost(), Ok(SourceEvent::EndOfFile)]);
        let pipeline = Pipeline::new([table.clone()]).parallelism(Some(4)).commit_policy(PER_FILE);
        let error = pipeline.run(script(events.into_iter().chain(later))).unwrap_err();
        assert!(error.to_string().starts_with(message), "{error}");
        assert_eq!(rows(&table).into_values().collect::<Vec<_>>(), ["kept"; 50]);
        assert_no_file_is_lost_or_orphaned(&table);
    }
}

#[test]
fn a_storage_failure_stops_the_job_with_its_cause() {
    for blocked in ["bucket-1", "manifest"] {
        let warehouse = Warehouse::new();
        let table = warehouse.table("t", &[("bucket", "2")]);
        let obstacle = format!("{}/{blocked}", table.location());
        std::fs::write(&obstacle, "a file where a directory belongs").unwrap();
        let events = (0..20).flat_map(|_| [keys_for(&table, "lost"), Ok(SourceEvent::EndOfFile)]);
        let pipeline = Pipeline::new([table.clone()]).parallelism(Some(2)).commit_policy(PER_FILE);
        let error = pipeline.run(script(events)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io);
        assert!(error.to_string().contains(&obstacle), "{error}");
        std::fs::remove_file(obstacle).unwrap();
        assert!(snapshots(&table).is_empty());
        assert_no_file_is_lost_or_orphaned(&table);
    }
}

#[test]
fn a_panicking_source_is_an_error() {
    struct Panicking;
    impl Source for Panicking {
        fn next_event(&mut self, _max_row_count: usize) -> Result<SourceEvent> {
            panic!("a bug in the source")
        }
    }
    let warehouse = Warehouse::new();
    let error = Pipeline::new([warehouse.table("t", &[])]).run(Panicking).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string().as_str()),
        (ErrorKind::Internal, "a bug in the source")
    );
}

#[test]
fn a_failure_behind_assigners_keeps_only_whole_checkpoints() {
    for key in [&["k", "p"][..], &["k"]] {
        let warehouse = Warehouse::new();
        let table = warehouse.partitioned(key, &[("sink.parallelism", "3")]);
        let mut events =
            vec![rows_for(&table, batch_in(1, 0..50, "kept")), Ok(SourceEvent::EndOfFile)];
        events.extend((0..20).map(|_| rows_for(&table, batch_in(2, 0..90, "dropped"))));
        events.push(Err(Error::invalid_input("the source failed")));
        let error = Pipeline::new([table.clone()]).commit_policy(PER_FILE).run(script(events));
        assert_eq!(error.unwrap_err().to_string(), "the source failed");
        assert_eq!(numbers(&table, "p"), [1; 50]);
        assert_no_file_is_lost_or_orphaned(&table);
    }
}

#[test]
fn a_stopped_overwrite_commits_nothing() {
    let warehouse = Warehouse::new();
    let table = warehouse.table("t", &[]);
    put(&table, 0..3, "kept");
    let pipeline = Pipeline::new([table.clone()]).overwrite(OverwriteScope::ByOption);
    pipeline.control().stop();
    let error = pipeline.run(script([keys_for(&table, "partial")])).unwrap_err();
    assert_eq!((error.kind(), numbers(&table, "k")), (ErrorKind::Cancelled, vec![0, 1, 2]));
}

#[test]
fn a_stop_commits_the_large_row_that_waits_for_a_slow_writer() {
    struct LargeRows(Table, Arc<AtomicI64>);
    impl Source for LargeRows {
        fn next_event(&mut self, _max_row_count: usize) -> Result<SourceEvent> {
            let key = self.1.fetch_add(1, SeqCst);
            rows_for(&self.0, batch([(key, "x".repeat(3 << 20))]))
        }
    }
    let (catalog, faults) = process(&Default::default());
    let table = catalog.create_table("t", definition(&[("write-buffer-spillable", "false")]));
    let table = table.unwrap();
    *faults.of_data_files.lock().unwrap() = Some(Fault::Stall);
    let read_count = Arc::new(AtomicI64::new(0));
    let pipeline = Pipeline::new([table.clone()]);
    let control = pipeline.control();
    std::thread::scope(|scope| {
        let job = scope.spawn(|| pipeline.run(LargeRows(table.clone(), read_count.clone())));
        let mut last_count = -1;
        while std::mem::replace(&mut last_count, read_count.load(SeqCst)) != last_count {
            std::thread::sleep(Duration::from_millis(500));
        }
        control.stop();
        // Longer than a stopped job waits for a silent source.
        std::thread::sleep(Duration::from_millis(2_500));
        faults.heal();
        job.join().unwrap().unwrap();
    });
    assert_eq!(numbers(&table, "k"), Vec::from_iter(0..read_count.load(SeqCst)));
}

fn two_files(table: &Table) -> Script {
    script([keys_for(table, "first"), Ok(SourceEvent::EndOfFile), keys_for(table, "second")])
}

#[test]
fn writing_goes_on_during_an_upload_and_the_commit_waits_for_it() {
    let (catalog, faults) = process(&Arc::default());
    let table = catalog.create_table("t", definition(&[("write-only", "true")])).unwrap();
    *faults.of_data_files.lock().unwrap() = Some(Fault::Stall);
    let pipeline = Pipeline::new([table.clone()]);
    let source = two_files(&table);
    let job = std::thread::spawn(|| pipeline.commit_policy(PER_FILE).run(source));
    let is_second_file_written = (0..2_000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        faults.data_file_count.load(SeqCst) == 2
    });
    // Time enough for a commit that does not wait.
    std::thread::sleep(Duration::from_millis(200));
    let early_snapshot_count = snapshots(&table).len();
    faults.heal();
    job.join().unwrap().unwrap();
    assert!(is_second_file_written);
    assert_eq!((early_snapshot_count, snapshots(&table).len()), (0, 2));
    assert_eq!(rows(&table)[&0], "second");
}

#[test]
fn a_failed_upload_is_never_committed_or_prepared() {
    // A large file goes in parts.
    for value_size_bytes in [1, 150_000] {
        let (catalog, faults) = process(&Arc::default());
        let table = catalog.create_table("t", definition(&[("file.compression", "none")])).unwrap();
        *faults.of_data_files.lock().unwrap() = Some(Fault::Error);
        let rows =
            batch((0..50).map(|key| (key, format!("{key}{}", "x".repeat(value_size_bytes)))));
        let mut writer = table.writer().unwrap();
        writer.write(&rows).unwrap();
        let errors = [
            writer.prepare_commit(1, false).unwrap_err(),
            Pipeline::new([table.clone()]).run(script([rows_for(&table, rows)])).unwrap_err(),
        ];
        for error in errors {
            assert!(error.to_string().contains(".parquet: the store failed"), "{error}");
        }
        assert!(snapshots(&table).is_empty());
    }
}

#[test]
fn commits_go_on_while_a_hint_is_on_its_way() {
    let store = Arc::default();
    let (catalog, faults) = process(&store);
    let table = catalog.create_table("t", definition(&[])).unwrap();
    put(&table, [0], "first");
    let seen = process(&store).0.table("t").unwrap();
    *faults.stalled_path.lock().unwrap() = Some("/LATEST");
    let events = ["a", "b"].map(|value| [keys_for(&table, value), Ok(SourceEvent::EndOfFile)]);
    let pipeline = Pipeline::new([table.clone()]).commit_policy(PER_FILE);
    std::thread::scope(|scope| {
        let job = scope.spawn(|| pipeline.run(script(events.into_iter().flatten())));
        let has_committed = wait_until(|| rows(&seen)[&0] == "b");
        faults.heal();
        assert!(has_committed);
        job.join().unwrap().unwrap();
    });
    let hint = table.internals().snapshots().files().latest_hint().unwrap();
    assert_eq!(hint, table.latest_snapshot_id().unwrap());
}

#[test]
fn a_commit_checks_the_table_while_its_manifests_are_written() {
    let (catalog, faults) = process(&Arc::default());
    let table = catalog.create_table("t", definition(&[("write-only", "true")])).unwrap();
    let mut writer = table.writer().unwrap();
    for key in 0..3 {
        writer.write(&batch([(key, "v")])).unwrap();
        writer.commit().unwrap();
    }
    writer.write(&batch([(3, "v")])).unwrap();
    *faults.stalled_path.lock().unwrap() = Some("/manifest/");
    let requests = || faults.paths.lock().unwrap();
    requests().clear();
    std::thread::scope(|scope| {
        let commit = scope.spawn(|| writer.commit());
        // The data file, four looks at the snapshots, the schemas and the cleaners' marks.
        let has_checked = wait_until(|| requests().len() == 7);
        let checks = std::mem::take(&mut *requests());
        faults.heal();
        assert!(has_checked, "{checks:?}");
        commit.join().unwrap().unwrap();
    });
    let mut later = requests().clone();
    later.retain(|path| !path.contains("/manifest/"));
    let names: Vec<_> = later.iter().filter_map(|path| path.rsplit('/').next()).collect();
    assert_eq!(names, ["snapshot-4", "snapshot-3", "LATEST"]);
}

#[test]
fn the_first_bad_batch_is_reported_when_several_are_routed_at_once() {
    let warehouse = Warehouse::new();
    let context = alluvium::Context::builder().thread_count(4).build().unwrap();
    let catalog = alluvium::Catalog::with_context(&context, warehouse.directory.path()).unwrap();
    let table = catalog.create_table("t", definition(&[])).unwrap();
    let large = |last_key: &str| {
        let mut lines = vec!["1|a value that makes the batch large".to_owned(); 10_000];
        lines.push(format!("{last_key}|last"));
        rows_for(&table, text_batch("k|v", &lines))
    };
    let small = rows_for(&table, text_batch("k|v", &["second|v"]));
    let broken = Err(Error::invalid_input("third"));
    let events =
        [large("2"), Ok(SourceEvent::EndOfFile), large("3"), large("first"), small, broken];
    let error =
        Pipeline::new([table.clone()]).commit_policy(PER_FILE).run(script(events)).unwrap_err();
    assert!(error.to_string().contains("first"), "{error}");
    assert!(!rows(&table).contains_key(&3));
}
