//! The model: a table as a list of rows.

use std::collections::BTreeMap;

use alluvium::arrow::array::{AsArray, RecordBatch};
use alluvium::arrow::compute::concat_batches;
use alluvium::arrow::datatypes::Int64Type;
use alluvium::{RowKind, Scan, TableDefinition, TableKind};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::batch_in;

pub(super) const KINDS: [TableKind; 5] = [
    TableKind::FixedBucket,
    TableKind::DynamicBucket,
    TableKind::CrossPartition,
    TableKind::Append,
    TableKind::Queue,
];

const CHOICES: [(&str, &[&str]); 9] = [
    ("write-only", &["false", "false", "true"]),
    ("commit.force-compact", &["false", "true"]),
    ("num-sorted-run.compaction-trigger", &["2", "3"]),
    ("compaction.min.file-num", &["2", "3"]),
    ("compaction.small-file-ratio", &["0.000001", "0.7"]),
    ("manifest.merge-min-count", &["2", "30"]),
    ("snapshot.num-retained.max", &["1", "3", "1000", "1000"]),
    ("write.sequence-number-init-mode", &["scan", "snapshot"]),
    ("file.format", &["parquet", "avro", "orc"]),
];

pub(super) struct Shape {
    pub kind: TableKind,
    pub definition: TableDefinition,
}

impl Shape {
    pub(super) fn plain(kind: TableKind) -> Self {
        let (key, bucket): (&[&str], _) = match kind {
            TableKind::FixedBucket => (&["k", "p"], "1"),
            TableKind::DynamicBucket => (&["k", "p"], "-1"),
            TableKind::CrossPartition => (&["k"], "-1"),
            TableKind::Append => (&[], "-1"),
            _ => (&[], "1"),
        };
        let options = [
            ("bucket", bucket),
            ("dynamic-bucket.target-row-num", "9"),
            (
                "dynamic-partition-overwrite",
                if kind == TableKind::CrossPartition { "false" } else { "true" },
            ),
            ("snapshot.num-retained.min", "1"),
            ("commit.min-retry-wait", "0"),
        ];
        let definition =
            TableDefinition::from_columns([("k", "BIGINT"), ("v", "STRING"), ("p", "BIGINT")])
                .unwrap();
        let definition = definition.primary_key(key.to_vec()).partition_by(["p"]);
        Self {
            kind,
            definition: options
                .into_iter()
                .fold(definition, |all, (key, value)| all.option(key, value)),
        }
    }

    pub(super) fn random(kind: TableKind, rng: &mut StdRng) -> Self {
        let options = CHOICES.map(|(key, values)| (key, *values.choose(rng).unwrap()));
        println!("{kind:?} {options:?}");
        Self {
            kind,
            definition: options
                .into_iter()
                .fold(Self::plain(kind).definition, |all, (key, value)| all.option(key, value)),
        }
    }
}

/// Partition, key and value.
pub(super) type Row = (i64, i64, String);

#[derive(Debug, Clone, Default)]
pub(super) struct State {
    /// In the order of their commits.
    rows: Vec<Row>,
    /// By job name.
    pub positions: BTreeMap<String, String>,
}

/// The rows of one commit, all in one partition. The last is an insert, so that each commit shows.
#[derive(Debug, Clone)]
pub(super) struct Change {
    partition: i64,
    keys: Vec<i64>,
    pub kinds: Vec<RowKind>,
    /// Unique in a history.
    pub value: String,
}

impl Change {
    pub(super) fn new(kind: TableKind, seed: u64, serial: usize) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (start, count) = (rng.random_range(0..3) * 5, rng.random_range(1..8));
        let is_delete =
            |rng: &mut StdRng, row| kind.has_key() && row < count && rng.random_bool(0.3);
        Self {
            partition: i64::from(rng.random_bool(0.25)),
            keys: (0..count).map(|_| start + rng.random_range(0..8)).collect(),
            kinds: (1..=count)
                .map(|row| if is_delete(rng, row) { RowKind::Delete } else { RowKind::Insert })
                .collect(),
            value: serial.to_string(),
        }
    }

    pub(super) fn batch(&self) -> RecordBatch {
        batch_in(self.partition, self.keys.clone(), &self.value)
    }
}

impl State {
    pub(super) fn apply(&mut self, kind: TableKind, change: &Change, overwrites: bool) {
        let is_in_reach =
            |partition: i64| partition == change.partition || kind == TableKind::CrossPartition;
        self.rows.retain(|row| !(overwrites && is_in_reach(row.0)));
        for (&key, &row_kind) in change.keys.iter().zip(&change.kinds) {
            self.rows.retain(|row| !(kind.has_key() && row.1 == key && is_in_reach(row.0)));
            self.rows.extend(
                (row_kind == RowKind::Insert)
                    .then(|| (change.partition, key, change.value.clone())),
            );
        }
    }

    pub(super) fn rows(&self, kind: TableKind) -> Vec<Row> {
        comparable(kind, self.rows.clone())
    }
}

pub(super) fn read(kind: TableKind, scan: Scan) -> Vec<Row> {
    let batches = scan.read().unwrap();
    let all = concat_batches(&batches.schema(), &batches.map(Result::unwrap).collect::<Vec<_>>())
        .unwrap();
    let number = |column: usize, row| all.column(column).as_primitive::<Int64Type>().value(row);
    let row = |row| {
        (number(2, row), number(0, row), all.column(1).as_string::<i32>().value(row).to_owned())
    };
    comparable(kind, (0..all.num_rows()).map(row).collect())
}

/// Only a queue promises an order.
fn comparable(kind: TableKind, mut rows: Vec<Row>) -> Vec<Row> {
    if kind == TableKind::Queue {
        rows.sort_by_key(|row| row.0)
    } else {
        rows.sort()
    }
    rows
}
