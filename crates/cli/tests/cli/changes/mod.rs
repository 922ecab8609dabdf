//! Change events from files and standard input. Kafka is in the interop suite.

mod debezium;
mod disguised;
mod evolution;
mod mysql;
mod old_rows;
mod routing;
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

/// Each column is a name and a schema.
fn with_schema(columns: &[(&str, Value)], payload: Value) -> Value {
    let field = |(name, schema): &(&str, Value)| {
        let mut schema = if schema.is_string() { json!({"type": schema}) } else { schema.clone() };
        schema["field"] = json!(name);
        schema
    };
    let fields: Vec<_> = columns.iter().map(field).collect();
    let image = |name| json!({"type": "struct", "field": name, "fields": fields});
    json!({"schema": {"type": "struct", "fields": [image("before"), image("after")]}, "payload": payload})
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

    fn columns(&self, table: &str) -> String {
        let table = self.table(table);
        let fields = table.schema().fields.iter();
        fields
            .map(|own| format!("{} {}", own.name, own.data_type.kind))
            .collect::<Vec<_>>()
            .join(", ")
    }
}
