//! No result may depend on where commits fall.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use super::maxwell;
use crate::support::Shell;

const SEED_COUNT: u64 = 6;
const EVENT_COUNT: usize = 40;

type Row = Map<String, Value>;

/// A MySQL table, which logs minimal images and spells its names in any letter case.
struct Source {
    rng: StdRng,
    columns: Vec<String>,
    rows: BTreeMap<u32, Row>,
}

impl Source {
    fn step(&mut self) -> Value {
        let id = self.rng.random_range(0..8);
        if self.rng.random_bool(0.2) && !self.rows.is_empty() {
            let sql = format!("ALTER TABLE item {}", self.alter());
            return json!({"database": "shop", "table": "item", "type": "table-alter", "sql": sql});
        }
        let Some(mut row) = self.rows.remove(&id) else {
            let row = self.values(self.columns.len());
            self.rows.insert(id, row.clone());
            return maxwell("insert", self.logged(id, row), Value::Null);
        };
        if self.rng.random_bool(0.2) {
            return maxwell("delete", json!({"id": id}), Value::Null);
        }
        let changed = self.values(1);
        row.extend(changed.clone());
        let free_id = (0..12).filter(|own| !self.rows.contains_key(own)).choose(&mut self.rng);
        let new_id = free_id.filter(|_| self.rng.random_bool(0.2)).unwrap_or(id);
        self.rows.insert(new_id, row);
        let old = if new_id == id { json!({}) } else { json!({"id": id}) };
        maxwell("update", self.logged(new_id, changed), old)
    }

    fn alter(&mut self) -> String {
        let names = ["a", "b", "c", "d", "e"].map(str::to_owned);
        let free =
            names.into_iter().filter(|name| !self.columns.contains(name)).choose(&mut self.rng);
        let position = self.rng.random_range(0..self.columns.len());
        match free.filter(|_| self.columns.len() == 1 || self.rng.random_bool(0.7)) {
            Some(name) if self.rng.random_bool(0.5) => {
                let old = std::mem::replace(&mut self.columns[position], name.clone());
                for row in self.rows.values_mut() {
                    let value = row.remove(&old).unwrap();
                    row.insert(name.clone(), value);
                }
                format!("RENAME COLUMN {old} TO {name}")
            }
            Some(name) => {
                let default = [json!(7), Value::Null].choose(&mut self.rng).unwrap().clone();
                for row in self.rows.values_mut() {
                    row.insert(name.clone(), default.clone());
                }
                self.columns.push(name.clone());
                format!("ADD {name} bigint DEFAULT {default}")
            }
            None => {
                let name = self.columns.remove(position);
                for row in self.rows.values_mut() {
                    row.remove(&name);
                }
                format!("DROP {name}")
            }
        }
    }

    fn values(&mut self, count: usize) -> Row {
        let names = self.columns.iter().cloned().sample(&mut self.rng, count);
        let values = [Value::Null, json!(1), json!(22), json!(9_007_199_254_740_993i64)];
        names
            .into_iter()
            .map(|name| (name, values.choose(&mut self.rng).unwrap().clone()))
            .collect()
    }

    fn logged(&mut self, id: u32, row: Row) -> Value {
        let mut spelt =
            |name: String| if self.rng.random_bool(0.3) { name.to_uppercase() } else { name };
        let members = row.into_iter().map(|(name, value)| (spelt(name), value));
        [("id".to_owned(), json!(id))].into_iter().chain(members).collect()
    }
}

#[test]
fn a_random_history_gives_its_source_wherever_commits_fall() {
    for seed in 0..SEED_COUNT {
        let rng = StdRng::seed_from_u64(seed);
        let mut source =
            Source { rng, columns: vec!["a".into(), "b".into()], rows: BTreeMap::new() };
        let events = Vec::from_iter((0..EVENT_COUNT).map(|_| source.step()));
        let results = ["", "--commit-rows 1", "--commit-rows 7 --job j"].map(|flags| {
            let shell = Shell::new();
            shell.save_events("e.json", events.clone());
            shell
                .ok(&format!("ingest t e.json --format maxwell-json --create -o bucket=1 {flags}"));
            (shell.columns("t"), shell.ok("read t --output jsonl"))
        });
        assert!(results.iter().all(|own| *own == results[0]), "seed {seed}: {results:#?}");

        let mut found = BTreeMap::new();
        for line in results[0].1.to_lowercase().lines() {
            let mut row: Row = serde_json::from_str(line).unwrap();
            let id = row["id"].as_u64().unwrap() as u32;
            row.retain(|name, _| source.columns.contains(name));
            found.insert(id, row);
        }
        assert_eq!(found, source.rows, "seed {seed}");
    }
}
