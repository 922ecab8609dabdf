use serde_json::json;

use super::{insert, with_schema};
use crate::support::Shell;

#[test]
fn events_become_rows_only_on_request() {
    let (shell, row) = (Shell::new(), json!({"id": 1}));
    let maxwell = json!({"database": "d", "table": "t", "type": "insert", "data": row});
    let canal =
        json!({"database": "d", "table": "t", "type": "INSERT", "isDdl": false, "data": [row]});
    for (event, flag) in [
        (with_schema(&[("id", json!("int32"))], insert(row.clone())), "--format debezium-json"),
        (insert(row), "--format debezium-json"),
        (canal, "--format canal-json"),
        (maxwell, "--format maxwell-json"),
    ] {
        shell.save_events("e.json", [event]).exits(
            "ingest t e.json --create",
            2,
            &["e.json", flag],
        );
    }
    shell.ok("ingest t e.json --create --format jsonl");
    assert!(shell.columns("t").starts_with("database STRING, table STRING"));
}
