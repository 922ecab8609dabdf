//! Changes that say little of the row before them.

use serde_json::json;

use super::{DEBEZIUM, NEW, delete, event, insert, update};
use crate::support::Shell;

#[test]
fn a_key_that_is_longer_than_the_sources_needs_whole_old_rows() {
    let shell = Shell::new();
    let command = format!(
        "ingest t e.json {DEBEZIUM} --create --primary-key id,region --partition-by region"
    );
    let row = |region| json!({"id": 1, "region": region, "v": 1});
    shell.save_events("e.json", [insert(row("eu"))]).ok(&command);
    let mut keyed_update = update(row("us"));
    keyed_update["pkNames"] = json!(["id"]);
    for change in [delete(json!({"id": 1, "region": "", "v": 0})), keyed_update] {
        shell.save_events("e.json", [change]).exits(&command, 4, &["line 1", "old \"region\""]);
    }
    let mut whole = event("u", row("eu"), row("us"));
    whole["pkNames"] = json!(["id"]);
    shell.save_events("e.json", [whole]).ok(&command);
    assert_eq!(shell.rows("t"), ["1,us,1"]);
}

#[test]
fn a_row_of_zeros_from_mysql_is_whole() {
    let (shell, row) = (Shell::new(), json!({"id": 1, "version": 0}));
    let (command, mut last) =
        (format!("ingest t e.json {NEW} -o sequence.field=version"), delete(row.clone()));
    shell.save_events("e.json", [insert(row)]).ok(&command);
    shell.save_events("e.json", [last.clone()]).exits(&command, 4, &["old values"]);
    last["source"]["connector"] = json!("mysql");
    shell.save_events("e.json", [last]).ok(&command);
    assert!(shell.rows("t").is_empty());
}

#[test]
fn a_failure_after_a_truncation_tells_of_its_snapshot() {
    let (shell, command) = (Shell::new(), format!("ingest t e.json {NEW} --on-truncate apply"));
    shell.save_events("e.json", [insert(json!({"id": 1}))]).ok(&command);
    shell.save_events("e.json", [event("t", json!(null), json!(null)), insert(json!({"id": "x"}))]);
    shell.exits(&command, 4, &["line 2", "snapshot 2"]);
}
