//! `schema.change.behavior`.

use serde_json::{Value, json};

use super::{Job, RUN};
use crate::changes::{canal, event, insert};
use crate::support::Shell;

fn statement(sql: &str) -> Value {
    json!({"database": "shop", "table": "item", "type": "ALTER", "isDdl": true, "sql": sql})
}

/// The exit code, the columns and the rows.
fn outcome(job: Job, events: &[Value]) -> String {
    let shell = Shell::new();
    shell.send(events[..1].to_vec()).save_job(job).ok(RUN);
    let code = shell.send(events[1..].to_vec()).run(RUN, b"").status.code().unwrap();
    format!("{code}: {}: {}", shell.columns("shop.item"), shell.sorted_rows("shop.item"))
}

fn check(source: &str, events: &[Value], expected: &[(&str, &str)]) {
    let found = expected.iter().map(|(behavior, _)| {
        let pipeline = format!("schema.change.behavior: {behavior}");
        let pipeline = if behavior.is_empty() { "" } else { &pipeline };
        (*behavior, outcome(Job { source, pipeline, ..Job::default() }, events))
    });
    let expected = expected.iter().map(|&(behavior, own)| (behavior, own.to_owned()));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

fn canal_row(columns: Value, row: Value) -> Value {
    canal("INSERT", &columns, json!([row]), Value::Null)
}

#[test]
fn a_new_column() {
    let events = [insert(json!({"id": 1})), insert(json!({"id": 2, "v": "a"}))];
    let added = "0: id BIGINT, v STRING: 1, 2,a";
    check(
        "",
        &events,
        &[
            ("", added),
            ("lenient", added),
            ("evolve", added),
            ("try_evolve", added),
            ("ignore", "0: id BIGINT: 1 2"),
            ("exception", "4: id BIGINT: 1"),
        ],
    );
    let job = Job { sink: "exclude.schema.changes: [add]", ..Job::default() };
    assert_eq!(outcome(job, &events), "0: id BIGINT: 1 2");
}

#[test]
fn a_renamed_and_a_dropped_column() {
    let events = [
        canal_row(
            json!({"id": "int", "a": "int", "b": "int"}),
            json!({"id": "1", "a": "2", "b": "3"}),
        ),
        statement("ALTER TABLE item RENAME COLUMN a TO c, DROP COLUMN b"),
        canal_row(json!({"id": "int", "c": "int"}), json!({"id": "4", "c": "5"})),
    ];
    check(
        "format: canal-json",
        &events,
        &[
            ("", "0: id INT, c INT, b INT: 1,2,3 4,5,"),
            ("lenient", "0: id INT, a INT, b INT, c INT: 1,2,3, 4,,,5"),
            ("evolve", "0: id INT, c INT: 1,2 4,5"),
            ("ignore", "0: id INT, a INT, b INT: 1,2,3 4,,"),
            ("exception", "4: id INT, a INT, b INT: 1,2,3"),
        ],
    );
}

#[test]
fn a_type_that_widens_and_one_that_does_not() {
    let events = |kind: &str| {
        [("int", "1"), (kind, "2")].map(|(kind, id)| {
            canal_row(json!({"id": "int", "n": kind}), json!({"id": id, "n": "7"}))
        })
    };
    let [kept, stopped] = ["0: id INT, n INT: 1,7 2,7", "4: id INT, n INT: 1,7"];
    let widened = "0: id INT, n BIGINT: 1,7 2,7";
    let source = "format: canal-json";
    check(
        source,
        &events("bigint"),
        &[("", widened), ("evolve", widened), ("ignore", kept), ("exception", stopped)],
    );
    check(source, &events("text"), &[("", stopped), ("evolve", stopped), ("try_evolve", kept)]);
}

#[test]
fn a_truncation() {
    let truncation = event("t", Value::Null, Value::Null);
    let events = [insert(json!({"id": 1})), truncation, insert(json!({"id": 2}))];
    check(
        "",
        &events,
        &[
            ("", "4: id BIGINT: 1"),
            ("lenient", "0: id BIGINT: 1 2"),
            ("evolve", "0: id BIGINT: 2"),
            ("ignore", "0: id BIGINT: 1 2"),
        ],
    );
}
