//! A job file's job whose tables stop and are resynced, while its process crashes and stalls.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use alluvium::object_store::memory::InMemory;
use alluvium::{Catalog, Result, RollbackTarget, Table};
use alluvium_connectors::{JobFile, Jobs, Run, RunOutcome, TableState};
use alluvium_tests::faulty_store::{Fault, process};
use alluvium_tests::*;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

/// Table `fixed` has fixed buckets, and the others dynamic ones.
const TABLES: [&str; 3] = ["a", "b", "fixed"];
/// A row that is lost or doubled changes a sum.
const JOB: &str = "
source: {type: files, path: in, format: debezium-json, primary-key: k, commit-rows: 5, tables: 'TABLES'}
sink:
  type: paimon
  table.properties.merge-engine: aggregation
  table.properties.fields.n.aggregate-function: sum
transform:
  - {source-table: d.a, column: v=TYPE_0}
  - {source-table: d.b, column: v=TYPE_1}
  - {source-table: d.fixed, column: v=TYPE_2, table-options: bucket=2}
pipeline: {name: job}
";

/// What happens to one table before a run.
#[derive(Debug, Clone, Copy)]
enum Incident {
    /// An event has a value that no longer fits its column, so that the table needs another type.
    UnfitEvent,
    Rollback,
    /// Another writer adds a row that the source does not have.
    StaleRow,
    Resync,
    /// The job file leaves it out for this run.
    LeftOut,
}

/// The source, and what each table must hold at the end.
struct Model {
    directory: tempfile::TempDir,
    /// By table and key, the sum. There is one state for each event, so that a stopped table has one too.
    histories: [Vec<BTreeMap<i64, i64>>; 3],
    needs_resync: [bool; 3],
    /// Otherwise a later file may sort first, and the job decides the order of two that wait together.
    has_sorted_files: bool,
    /// The job file gives column `v` the type STRING, which it does from a table's first resync on.
    has_text: [bool; 3],
}

impl Model {
    fn new(has_sorted_files: bool) -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::create_dir(directory.path().join("in")).unwrap();
        Self {
            directory,
            histories: Default::default(),
            needs_resync: [false; 3],
            has_sorted_files,
            has_text: [false; 3],
        }
    }

    fn send(&mut self, round: usize, unfit: Option<usize>, rng: &mut StdRng) {
        let mut lines = Vec::new();
        let indices = Vec::from_iter((0..9).map(|_| rng.random_range(0..TABLES.len())));
        for index in (0..TABLES.len()).chain(indices) {
            let (key, amount) = (rng.random_range(0..8), rng.random_range(1..100));
            let mut sums = self.histories[index].last().cloned().unwrap_or_default();
            *sums.entry(key).or_default() += amount;
            self.histories[index].push(sums);
            let mut row = json!({"k": key, "n": amount, "v": 1});
            if unfit == Some(index) && rng.random_bool(0.5) {
                row["v"] = json!("text");
            }
            let source = json!({"db": "d", "table": TABLES[index]});
            lines.push(format!("{}\n", json!({"op": "c", "after": row, "source": source})));
        }
        let rank = if self.has_sorted_files { 0 } else { rng.random_range(0..10) };
        let name = format!("in/{rank}-{round}.json");
        std::fs::write(self.directory.path().join(name), lines.concat()).unwrap();
    }

    fn request_resync(&mut self, catalog: &Catalog, index: usize) {
        self.has_text[index] = true;
        let jobs = Jobs(catalog.clone());
        jobs.request_resync(&jobs.show("job").unwrap(), TABLES[index], None).unwrap();
    }

    fn run(&self, catalog: Catalog, left_out: Option<&str>) -> Result<RunOutcome> {
        let tables = TABLES.iter().filter(|own| Some(**own) != left_out);
        let tables = Vec::from_iter(tables.map(|own| format!("d.{own}"))).join(",");
        let directory = self.directory.path();
        let mut text = JOB.replace("TABLES", &tables);
        for (index, has_text) in self.has_text.into_iter().enumerate() {
            text = text.replace(&format!("TYPE_{index}"), if has_text { "STRING" } else { "INT" });
        }
        std::fs::write(directory.join("job.yaml"), text).unwrap();
        Run::new(JobFile::read(Path::new("job.yaml"), directory, None)?, catalog)?.run()
    }
}

fn sums_of(table: &Table) -> BTreeMap<i64, i64> {
    numbers(table, "k").into_iter().zip(numbers(table, "n")).collect()
}

#[test]
fn each_table_ends_equal_to_its_source_through_stops_resyncs_and_crashes() {
    use Incident::*;
    for seed in crate::model::asked_seeds().unwrap_or(0..4) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let store = Arc::new(InMemory::new());
        let other = process(&store).0;
        let table = |index: usize| other.table(&format!("d.{}", TABLES[index])).unwrap();
        let mut model = Model::new(seed % 2 == 0);
        model.send(0, None, rng);
        model.run(process(&store).0, None).unwrap();

        for round in 1..8 {
            let incident =
                *[UnfitEvent, Rollback, StaleRow, Resync, Resync, LeftOut].choose(rng).unwrap();
            let index = rng.random_range(0..TABLES.len());
            model.send(round, matches!(incident, UnfitEvent).then_some(index), rng);
            match incident {
                Rollback => {
                    let latest = table(index).latest_snapshot_id().unwrap().unwrap();
                    let target = RollbackTarget::Snapshot((latest - 1).max(1));
                    table(index).rollback(&target, alluvium::DeletionMode::Delete).unwrap();
                }
                StaleRow => {
                    let writer = table(index).writer().unwrap();
                    commit(writer, &text_batch("k|n", &["99|1".to_owned()])).unwrap();
                }
                Resync => model.request_resync(&other, index),
                UnfitEvent | LeftOut => {}
            }
            model.needs_resync[index] |= matches!(incident, UnfitEvent | Rollback | StaleRow);

            let operation = rng.random_range(10..900);
            println!("seed {seed}: {incident:?} of {}, crash at {operation}", TABLES[index]);
            let (catalog, faults) = process(&store);
            faults.plan(Fault::Crash, operation);
            _ = model.run(catalog, matches!(incident, LeftOut).then_some(TABLES[index]));

            // At any time, a table is as its source once was.
            for (index, history) in model.histories.iter().enumerate() {
                let mut sums = sums_of(&table(index));
                sums.remove(&99);
                let is_past_state = history.contains(&sums) || !model.has_sorted_files;
                assert!(is_past_state, "seed {seed}: {} has {sums:?}", TABLES[index]);
            }
        }

        let outcome = model.run(process(&store).0, None).unwrap();
        for (index, name) in TABLES.iter().enumerate() {
            let behind = outcome.behind.iter().find(|own| own.0 == format!("d.{name}"));
            if model.needs_resync[index] {
                assert!(behind.is_none_or(|own| own.1 == TableState::Stopped), "{behind:?}");
                model.request_resync(&other, index);
            } else {
                assert_eq!(behind, None, "seed {seed}");
            }
        }
        model.send(8, None, rng);
        assert_eq!(model.run(process(&store).0, None).unwrap().behind, [], "seed {seed}");
        for (index, history) in model.histories.iter().enumerate() {
            assert_eq!(history.last(), Some(&sums_of(&table(index))), "seed {seed}");
        }
    }
}

#[test]
fn a_conflict_stops_one_table_which_then_catches_up_once() {
    let rng = &mut StdRng::seed_from_u64(0);
    let store = Arc::new(InMemory::new());
    let other = process(&store).0;
    let mut model = Model::new(true);
    model.send(0, None, rng);
    model.run(process(&store).0, None).unwrap();
    let [a, b] = ["d.a", "d.b"].map(|name| other.table(name).unwrap());

    let earlier = sums_of(&b);
    model.send(1, None, rng);
    let (catalog, faults) = process(&store);
    *faults.stalled_path.lock().unwrap() = Some("/a/snapshot/snapshot-");
    let outcome = std::thread::scope(|scope| {
        let job = scope.spawn(|| model.run(catalog, None));
        let has_committed = wait_until(|| sums_of(&b) != earlier);
        // Two jobs cannot both add keys to dynamic buckets.
        commit(a.writer().unwrap(), &text_batch("k|n", &["99|1"])).unwrap();
        faults.heal();
        assert!(has_committed);
        job.join().unwrap().unwrap()
    });
    let behind = Vec::from_iter(outcome.behind.iter().map(|own| (own.0.as_str(), own.1)));
    assert_eq!(behind, [("d.a", TableState::Stopped)]);
    assert_eq!(model.histories[1].last(), Some(&sums_of(&b)));

    assert_eq!(model.run(process(&store).0, None).unwrap().behind, []);
    let mut sums = sums_of(&a);
    assert_eq!(sums.remove(&99), Some(1));
    assert_eq!(model.histories[0].last(), Some(&sums));
}
