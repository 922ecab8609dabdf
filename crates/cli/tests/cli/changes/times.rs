//! Dates and times that Paimon's types would change.

use serde_json::{Value, json};

use super::{NEW, canal, insert, with_schema};
use crate::support::Shell;

/// An ordinary value, which is committed, and then this one.
fn after_a_commit(logical_type: &str, value: Value) -> Shell {
    let schema = json!({"type": "int64", "name": format!("io.debezium.time.{logical_type}")});
    let columns = [("id", json!("int32")), ("t", schema)];
    let shell = Shell::new();
    shell.save_events("e.json", [with_schema(&columns, insert(json!({"id": 1, "t": null})))]);
    shell.ok(&format!("ingest t e.json {NEW}"));
    shell.save_events("e.json", [with_schema(&columns, insert(json!({"id": 2, "t": value})))]);
    shell
}

#[test]
fn each_flag_that_is_advised_works() {
    let command = format!("ingest t e.json {NEW}");
    for (logical_type, value, text) in [
        ("MicroTime", json!(86_400_000_000i64), "24:00:00"),
        ("MicroTime", json!(-3_600_000_000i64), "-01:00:00"),
        ("Date", json!(2_932_897), "+10000-01-01"),
        ("Date", json!(-2_147_472_692), "infinity"),
        ("MicroTimestamp", json!(253_402_300_800_000_000i64), "+10000-01-01 00:00:00"),
        ("ZonedTimestamp", json!("+10000-01-01T00:00:00Z"), "+10000-01-01T00:00:00Z"),
    ] {
        for (flag, stored) in [("--invalid-dates null", ""), ("--column t=STRING", text)] {
            let shell = after_a_commit(logical_type, value.clone());
            shell.exits(&command, 4, &["line 1", text, flag]);
            shell.ok(&format!("{command} {flag}"));
            assert_eq!(shell.rows("t"), ["1,".to_owned(), format!("2,{stored}")]);
        }
    }
}

#[test]
fn microseconds_of_a_time_are_cut_only_on_request() {
    let command = format!("ingest t e.json {NEW}");
    for (column, stored) in [("t=TIME(3)", "2,12:34:56.789"), ("t=STRING", "2,12:34:56.789123")] {
        let shell = after_a_commit("MicroTime", json!(45_296_789_123i64));
        shell.exits(&command, 4, &["12:34:56.789123", &format!("--column '{column}'")]);
        shell.ok(&format!("{command} --column {column}"));
        assert_eq!(shell.rows("t")[1], stored);
    }
}

#[test]
fn a_local_time_enters_a_zoned_column_only_with_its_zone() {
    let shell = Shell::new();
    shell.create("id INT, at TIMESTAMP(3) WITH LOCAL TIME ZONE", "--create --primary-key id");
    let types = json!({"id": "int", "at": "timestamp"});
    let save = |at: &str| {
        shell.save_events(
            "e.json",
            [canal("INSERT", &types, json!([{"id": "1", "at": at}]), Value::Null)],
        )
    };
    let command = "ingest t e.json --format canal-json";
    save("2025-01-02 08:00:00").exits(
        &format!("{command} --dead-letter bad"),
        4,
        &["--source-time-zone"],
    );
    shell.ok(&format!("{command} --source-time-zone Asia/Shanghai"));
    assert_eq!(shell.rows("t"), ["1,2025-01-02T00:00:00Z"]);
    let in_berlin = format!("{command} --source-time-zone Europe/Berlin");
    save("2025-07-01 12:00:00.5").ok(&in_berlin);
    assert_eq!(shell.rows("t"), ["1,2025-07-01T10:00:00.500Z"]);
    save("2025-10-26 02:30:00").exits(&in_berlin, 4, &["occurs twice"]);
}
