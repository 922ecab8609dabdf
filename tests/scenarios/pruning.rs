//! A filtered read must give the rows of a whole read that pass, however much it skips.

use std::cmp::Ordering;

use alluvium::arrow::array::RecordBatch;
use alluvium::{
    Catalog, Comparison, Context, Filter, Pruning, Scan, ScanSplit, SystemTable, Table, Version,
};
use alluvium_core::Datum;
use alluvium_core::cast::cast_input;
use alluvium_tests::*;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::random_tables::{RandomTable, SHAPES, random_value};

/// SQL's three-valued logic on one row, apart from the library's.
type Oracle = Box<dyn Fn(&[Datum]) -> Option<bool>>;

fn random_filter(rng: &mut StdRng, table: &Table, depth: u32) -> (Filter, Oracle) {
    if depth == 0 || rng.random_bool(0.4) {
        return random_test(rng, table);
    }
    let (left, holds_left) = random_filter(rng, table, depth - 1);
    if rng.random_bool(0.2) {
        return (!left, Box::new(move |row| holds_left(row).map(|holds| !holds)));
    }
    let (right, holds_right) = random_filter(rng, table, depth - 1);
    let is_or = rng.random_bool(0.4);
    let oracle = move |row: &[Datum]| match [holds_left(row), holds_right(row)] {
        verdicts if verdicts.contains(&Some(is_or)) => Some(is_or),
        [left, right] => left.and(right),
    };
    (if is_or { left.or(right) } else { left.and(right) }, Box::new(oracle))
}

fn random_test(rng: &mut StdRng, table: &Table) -> (Filter, Oracle) {
    let at = rng.random_range(0..table.schema().fields.len());
    let field = &table.schema().fields[at];
    let center = rng.random_range(0..100);
    let texts: Vec<_> = (0..*[1, 3, 30].choose(rng).unwrap())
        .map(|_| random_value(rng, &field.name, center))
        .collect();
    let values = Datum::all_of(
        &cast_input(text_batch("v", &texts).column(0), &field.data_type.kind).unwrap(),
    )
    .unwrap();
    let unless_null = |holds: Box<dyn Fn(&Datum) -> bool>| -> Oracle {
        Box::new(move |row| (row[at] != Datum::Null).then(|| holds(&row[at])))
    };
    let comparisons = [
        (Comparison::Equal, Ordering::is_eq as fn(Ordering) -> bool),
        (Comparison::NotEqual, Ordering::is_ne),
        (Comparison::Less, Ordering::is_lt),
        (Comparison::LessOrEqual, Ordering::is_le),
        (Comparison::Greater, Ordering::is_gt),
        (Comparison::GreaterOrEqual, Ordering::is_ge),
    ];
    match rng.random_range(0..8) {
        0 => (Filter::is_null(&field.name), Box::new(move |row| Some(row[at] == Datum::Null))),
        1..=3 => (
            Filter::is_in(&field.name, texts),
            unless_null(Box::new(move |value| values.contains(value))),
        ),
        4 if field.data_type.kind.is_string() => {
            let prefix: String = texts[0].chars().take(rng.random_range(0..6)).collect();
            let filter = Filter::starts_with(&field.name, &prefix);
            (
                filter,
                unless_null(Box::new(
                    move |value| matches!(value, Datum::Bytes(text) if text.starts_with(prefix.as_bytes())),
                )),
            )
        }
        _ => {
            let (comparison, holds) = *comparisons.choose(rng).unwrap();
            (
                Filter::compare(&field.name, comparison, texts[0].as_str()),
                unless_null(Box::new(move |value| holds(value.cmp(&values[0])))),
            )
        }
    }
}

fn values_of(batch: &RecordBatch) -> Vec<Vec<Datum>> {
    let row = |row| {
        batch.columns().iter().map(|column| Datum::from_array(column, row).unwrap()).collect()
    };
    (0..batch.num_rows()).map(row).collect()
}

fn read(scan: Scan) -> (Vec<Vec<Datum>>, Pruning) {
    let mut batches = scan.read().unwrap();
    (batches.by_ref().flat_map(|batch| values_of(&batch.unwrap())).collect(), batches.pruning())
}

#[test]
fn splits_together_equal_their_scan() {
    let mut split_count = 0;
    for (seed, shape) in (0..).zip(SHAPES) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut random = RandomTable::new(rng, shape);
        for _ in 0..6 {
            random.step(rng, true);
        }
        for size in ["1b", "1gb"] {
            let table = random.table.with_options([("source.split.target-size", size)]).unwrap();
            let filtered = table.scan().filter(random_filter(rng, &table, 2).0);
            for scan in [table.scan(), table.scan().snapshot(2), filtered] {
                let (schema, splits) = scan.splits().unwrap();
                let mut found = Vec::new();
                for split in &splits {
                    assert!(
                        ScanSplit::from_bytes(br#"["0.0.1", 7]"#)
                            .unwrap_err()
                            .to_string()
                            .contains("0.0.1")
                    );
                    let sent = ScanSplit::from_bytes(&split.to_bytes()).unwrap();
                    let batches = scan.read_split(sent).unwrap();
                    assert_eq!(batches.schema(), schema);
                    found.extend(batches.flat_map(|batch| lines_of(&batch.unwrap())));
                }
                assert!(found == lines(scan), "seed {seed}");
                split_count += splits.len();
            }
        }
    }
    assert!(split_count > 100, "{split_count}");
}

#[test]
fn pruned_reads_equal_filtered_whole_reads() {
    let round_count =
        std::env::var("ALLUVIUM_PRUNING_ROUNDS").map_or(2, |count| count.parse().unwrap());
    let mut skipped = [0; 4];
    let mut passed_count = 0;
    for (seed, shape) in (0..).zip(SHAPES.into_iter().cycle().take(round_count * SHAPES.len())) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut random = RandomTable::new(rng, shape);
        for _ in 0..6 {
            random.step(rng, true);
        }
        let table = &random.table;
        let names = Vec::from_iter(random.table.schema().fields.iter().map(|field| &field.name));
        let last = Version::Snapshot(table.summary().unwrap().unwrap().id);
        let mut scans = vec![
            table.scan(),
            table.scan(),
            table.scan().system_table(SystemTable::AuditLog),
            table.scan().between(Version::Snapshot(1), last.clone()),
        ];
        scans.extend(table.kind().has_key().then(|| {
            table
                .scan()
                .between(Version::Snapshot(2), last)
                .incremental_mode(alluvium::IncrementalMode::Diff)
        }));
        for scan in scans {
            let (whole, _) = read(scan.clone().columns(names.clone()));
            for _ in 0..6 {
                let (filter, oracle) = random_filter(rng, table, 2);
                let shown = rng.random_range(0..names.len());
                let (mut found, pruning) = read(
                    scan.clone().columns([names[0], names[shown.max(1)]]).filter(filter.clone()),
                );
                let passing = whole.iter().filter(|row| oracle(row) == Some(true));
                let mut expected: Vec<_> =
                    passing.map(|row| vec![row[0].clone(), row[shown.max(1)].clone()]).collect();
                assert_eq!(found.len(), expected.len(), "seed {seed}: {filter:?}");
                found.sort();
                expected.sort();
                assert!(found == expected, "seed {seed}: {filter:?}");
                passed_count += found.len();
                let parts = [pruning.manifests, pruning.buckets, pruning.files, pruning.records];
                for (sum, part) in skipped.iter_mut().zip(parts) {
                    *sum += part.skipped;
                }
            }
        }
    }
    assert!(
        skipped.iter().all(|&count| count > 100) && passed_count > 10_000,
        "{skipped:?} {passed_count}"
    );
}

#[test]
fn a_value_filter_brings_back_no_superseded_row_and_misses_no_sum() {
    let warehouse = Warehouse::new();
    let table = warehouse.table("t", &[]);
    put(&table, [7], "old");
    put(&table, [7], "new");
    assert_eq!(lines(table.scan().filter(Filter::equals("v", "old"))), [""; 0]);
    let (_, pruning) = read(table.scan().filter(Filter::equals("v", "other")));
    assert_eq!(pruning.files.skipped, 2);

    let table = warehouse
        .table("u", &[("merge-engine", "aggregation"), ("fields.v.aggregate-function", "listagg")]);
    put(&table, [7], "a");
    put(&table, [7], "b");
    assert_eq!(lines(table.scan().filter(Filter::equals("v", "a,b"))), ["7 a,b"]);
}

#[test]
fn a_bitmap_index_finds_rows_in_files_that_overlap() {
    let warehouse = Warehouse::new();
    let table = warehouse.table("t", &[("file-index.bitmap.columns", "v"), ("write-only", "true")]);
    let value =
        |key: i64| if [5, 6, 7].contains(&key) { "m" } else { ["a", "z"][key as usize % 2] };
    let mut writer = table.writer().unwrap();
    writer.write(&alluvium_tests::batch((0..100_000).map(|key| (key, value(key))))).unwrap();
    writer.finish().unwrap();
    put(&table, [6, 99_999], "z");
    put(&table, [8], "m");
    assert_eq!(lines(table.scan().filter(Filter::equals("v", "m"))), ["5 m", "7 m", "8 m"]);
    let (_, pruning) = read(table.scan().filter(Filter::equals("v", "m")));
    assert!(pruning.records.skipped > 75_000, "{pruning:?}");
}

#[test]
fn pages_are_skipped_under_a_merge_and_under_deletion_vectors() {
    for options in [&[][..], &[("deletion-vectors.enabled", "true")]] {
        let warehouse = Warehouse::new();
        let table = warehouse.table("t", options);
        put(&table, 0..100_000, "old");
        put(&table, [50_001, 99_999], "new");
        let (rows, pruning) =
            read(table.scan().filter("k BETWEEN 50000 AND 50001 OR k = 99999".parse().unwrap()));
        let mut rows: Vec<_> =
            rows.iter().map(|row| row[1] == Datum::Bytes("new".into())).collect();
        rows.sort();
        assert_eq!(rows, [false, true, true]);
        assert!(pruning.records.skipped > 55_000, "{pruning:?}");
    }
}

#[test]
fn a_limit_opens_no_file_that_it_does_not_need() {
    let warehouse = Warehouse::new();
    let table = warehouse.table("t", &[]);
    put(&table, 0..10, "first");
    let first_files = files_under(format!("{}/bucket-0", table.location()));
    put(&table, 10..20, "second");
    let files = files_under(format!("{}/bucket-0", table.location()));
    std::fs::remove_file(files.iter().find(|file| !first_files.contains(file)).unwrap()).unwrap();
    assert_eq!(lines(table.scan().limit(10)).len(), 10);
    assert!(table.scan().limit(11).read().unwrap().last().unwrap().is_err());
}

#[test]
fn parallel_reads_keep_their_order_with_many_runs_and_beside_each_other() {
    let directory = tempfile::tempdir().unwrap();
    let context = Context::builder().memory_bytes(384 << 20).thread_count(3).build().unwrap();
    let options = [
        ("bucket", "4"),
        ("bucket-function.type", "mod"),
        ("write-only", "true"),
        ("file.compression", "none"),
    ];
    let table = Catalog::with_context(&context, directory.path())
        .unwrap()
        .create_table("t", definition(&options))
        .unwrap();
    let mut writer = table.writer().unwrap();
    for run in 0..120 {
        let keys: Vec<_> =
            if run == 0 { (0..40_000).collect() } else { (run..40_000).step_by(997).collect() };
        writer
            .write(&batch(keys.into_iter().map(|key| (key, format!("{key:0>60} {run}")))))
            .unwrap();
        writer.commit().unwrap();
    }
    let line =
        |key: i64| format!("{key} {key:0>60} {}", if key % 997 < 120 { key % 997 } else { 0 });
    let expected: Vec<_> =
        (0..4).flat_map(|bucket| (bucket..40_000).step_by(4)).map(line).collect();

    // The first takes every thread, and waits.
    let mut waiting = table.scan().read().unwrap();
    let first = lines_of(&waiting.next().unwrap().unwrap());
    assert!(lines(table.scan()) == expected);
    assert!(
        first
            .into_iter()
            .chain(waiting.flat_map(|batch| lines_of(&batch.unwrap())))
            .eq(expected.clone())
    );
    table.scan().read().unwrap().next().unwrap().unwrap();
    table.compaction().full().run().unwrap();
    assert!(lines(table.scan()) == expected);
}
