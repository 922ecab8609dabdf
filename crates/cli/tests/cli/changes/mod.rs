//! Change events from files and standard input. Kafka is in the interop suite.

mod added_columns;
mod any_commit;
mod debezium;
mod disguised;
mod evolution;
mod job_files;
mod keys;
mod mysql;
mod old_rows;
mod resends;
mod routing;
mod statements;
mod times;
mod unchanged_values;

use serde_json::{Value, json};

use crate::support::Shell;

const DEBEZIUM: &str = "--format debezium-json";
const NEW: &str = "--format debezium-json --create --primary-key id -o bucket=2";

fn event(op: &str, before: Value, after: Value) -> Value {
    json!({"op": op, "before": before, "after": after, "source": {"db": "shop", "table": "item"}})
}

fn insert(row: Value) -> Value {
    event("c", Value::Null, row)
}

/// As PostgreSQL sends it by default, with no row from before.
fn update(row: Value) -> Value {
    event("u", Value::Null, row)
}

fn delete(row: Value) -> Value {
    event("d", row, Value::Null)
}

/// As Debezium itself sends an event of this transaction, whose number is also its time.
fn from_postgres(transaction: i64, mut event: Value) -> Value {
    event["source"] = json!({"connector": "postgresql", "db": "shop", "schema": "public",
        "table": "item", "txId": transaction, "ts_ms": transaction});
    event
}

fn canal(kind: &str, types: &Value, data: Value, old: Value) -> Value {
    json!({"database": "shop", "table": "item", "type": kind, "isDdl": false, "pkNames": ["id"],
        "mysqlType": types, "data": data, "old": old})
}

fn maxwell(kind: &str, data: Value, old: Value) -> Value {
    json!({"database": "shop", "table": "item", "type": kind, "primary_key_columns": ["id"],
        "data": data, "old": old})
}

/// Runs the events in one commit, in a commit each, and in a run of a job each.
fn in_any_commit(events: &[Value], flags: &str, check: impl Fn(&Shell)) {
    for policy in ["", "--commit-rows 1"] {
        let shell = Shell::new();
        shell
            .save_events("e.json", events.to_vec())
            .ok(&format!("ingest t e.json {flags} {policy}"));
        check(&shell);
    }
    let shell = Shell::new();
    for (number, event) in events.iter().enumerate() {
        shell.save_events(&format!("in/{number:03}.json"), [event.clone()]);
        shell.ok(&format!("ingest t in {flags} --job j"));
    }
    check(&shell);
}

/// Each column is a name and a schema.
fn with_schema(columns: &[(&str, Value)], payload: Value) -> Value {
    let field = |(name, schema): &(&str, Value)| {
        let mut schema = if schema.is_string() { json!({"type": schema}) } else { schema.clone() };
        schema["field"] = json!(name);
        schema
    };
    let fields: Vec<_> = columns.iter().map(field).collect();
    let image = |name| json!({"type": "struct", "field": name, "fields": fields});
    let source = json!({"type": "struct", "field": "source", "name": "io.debezium.connector.postgresql.Source"});
    let schema = json!({"type": "struct", "fields": [image("before"), image("after"), source]});
    json!({"schema": schema, "payload": payload})
}

impl Shell {
    fn save_events(&self, name: &str, events: impl IntoIterator<Item = Value>) -> &Self {
        self.save(name, events.into_iter().map(|event| format!("{event}\n")).collect::<String>())
    }

    /// Creates table `t` from `id INT, v STRING`. A comma within a type has no space after it.
    fn create(&self, columns: &str, flags: &str) -> &Self {
        let columns: Vec<_> = columns.split(", ").map(|own| own.split_once(' ').unwrap()).collect();
        self.save("header.csv", columns.iter().map(|own| own.0).collect::<Vec<_>>().join(","));
        let mut command = self.command(&format!("ingest t header.csv {flags}"));
        command.args(columns.iter().map(|(name, kind)| format!("--column={name}={kind}")));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self
    }

    /// As CSV, sorted.
    fn rows(&self, table: &str) -> Vec<String> {
        let text = self.ok(&format!("read {table}"));
        let mut rows: Vec<_> = text.lines().skip(1).map(str::to_owned).collect();
        rows.sort();
        rows
    }

    fn need_of_copy(&self) -> Option<String> {
        self.json("describe t --json")["needs_new_copy"].as_str().map(str::to_owned)
    }

    fn columns(&self, table: &str) -> String {
        let table = self.table(table);
        let fields = table.schema().fields.iter();
        fields
            .map(|own| format!("{} {}", own.name, own.data_type.kind))
            .collect::<Vec<_>>()
            .join(", ")
    }
}
