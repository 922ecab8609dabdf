use serde_json::{Value, json};

use super::{DEBEZIUM, NEW, delete, event, insert, update, with_schema};
use crate::support::{CREATE, Shell};

#[test]
fn every_event_has_its_effect_in_any_commit() {
    let events = [
        event("r", Value::Null, json!({"id": 1, "v": "a"})),
        event("r", Value::Null, json!({"id": 1, "v": "again"})),
        insert(json!({"id": 2, "v": "null"})),
        insert(json!({"id": 3, "v": "c"})),
        insert(json!({"id": 4, "v": "d"})),
        update(json!({"id": 1, "v": null})),
        event("u", json!({"id": 3, "v": "c"}), json!({"id": 30, "v": "moved"})),
        delete(json!({"id": 4})),
        Value::Null,
        json!({"schema": null, "payload": null}),
        json!({"ts_ms": 1}),
        json!({"schema": {"type": "struct"}, "payload": {"ts_ms": 1}}),
        json!({"status": "BEGIN", "id": "571", "event_count": null}),
        json!({"source": {"db": "shop"}, "ddl": "ALTER TABLE x", "tableChanges": []}),
        json!({"op": "m", "source": {"db": "shop", "table": ""}, "message": {"prefix": "p"}}),
    ];
    for flags in ["", "--commit-rows 1"] {
        let shell = Shell::new();
        shell.save_events("e.json", events.clone()).ok(&format!("ingest t e.json {NEW} {flags}"));
        assert_eq!(shell.rows("t"), ["1,", "2,null", "30,moved"]);
    }
}

#[test]
fn a_schema_gives_each_logical_type_its_column() {
    let named = |physical: &str, name: &str| json!({"type": physical, "name": name});
    let time = |physical, name| named(physical, &format!("io.debezium.time.{name}"));
    let decimal = json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2", "connect.decimal.precision": "9"}});
    let bits =
        json!({"type": "bytes", "name": "io.debezium.data.Bits", "parameters": {"length": "20"}});
    let cases = [
        (json!("int64"), json!(9007199254740993i64), "BIGINT", "9007199254740993"),
        (json!("int16"), json!(-3), "SMALLINT", "-3"),
        (json!("double"), json!("NaN"), "DOUBLE", "NaN"),
        (json!("bytes"), json!("/wA="), "BYTES", "/wA="),
        (decimal.clone(), json!("BOI="), "DECIMAL(9, 2)", "12.50"),
        (decimal.clone(), json!("/2o="), "DECIMAL(9, 2)", "-1.50"),
        (decimal.clone(), json!("/w=="), "DECIMAL(9, 2)", "-0.01"),
        (decimal.clone(), json!(12.5), "DECIMAL(9, 2)", "12.50"),
        (
            named("struct", "io.debezium.data.VariableScaleDecimal"),
            json!({"scale": 2, "value": "BOI="}),
            "STRING",
            "12.50",
        ),
        (time("int32", "Date"), json!(19723), "DATE", "2024-01-01"),
        (named("int32", "org.apache.kafka.connect.data.Date"), json!(-1), "DATE", "1969-12-31"),
        (time("string", "IsoDate"), json!("2024-01-01Z"), "DATE", "2024-01-01"),
        (time("int64", "Timestamp"), json!(-1), "TIMESTAMP(3)", "1969-12-31T23:59:59.999"),
        (time("int64", "MicroTimestamp"), json!(1), "TIMESTAMP(6)", "1970-01-01T00:00:00.000001"),
        (time("int64", "NanoTimestamp"), json!(1), "TIMESTAMP(9)", "1970-01-01T00:00:00.000000001"),
        (
            time("string", "ZonedTimestamp"),
            json!("2024-01-01T02:00:00.5+02:00"),
            "TIMESTAMP(6) WITH LOCAL TIME ZONE",
            "2024-01-01T00:00:00.500Z",
        ),
        (time("int32", "Time"), json!(45296789), "TIME(3)", "12:34:56.789"),
        (time("int64", "MicroTime"), json!(45296789000i64), "TIME(3)", "12:34:56.789"),
        (time("int64", "NanoTime"), json!(1000000), "TIME(3)", "00:00:00.001"),
        (bits, json!("AQI="), "BINARY(3)", "AAIB"),
        (named("string", "io.debezium.data.Json"), json!("[1]"), "STRING", "[1]"),
        (
            json!({"type": "array", "items": decimal}),
            json!(["BOI="]),
            "ARRAY<DECIMAL(9, 2)>",
            "[12.50]",
        ),
        (
            json!({"type": "map", "keys": {"type": "int32"}, "values": time("int32", "Date")}),
            json!([[1, 0]]),
            "MAP<INT, DATE>",
            r#""{""1"":""1970-01-01""}""#,
        ),
    ];
    for (schema, value, kind, text) in cases {
        let shell = Shell::new();
        let row = insert(json!({"id": 1, "v": value}));
        shell.save_events("e.json", [with_schema(&[("id", json!("int32")), ("v", schema)], row)]);
        shell.ok(&format!("ingest t e.json {NEW}"));
        assert_eq!(shell.columns("t"), format!("id INT, v {kind}"));
        assert_eq!(shell.rows("t"), [format!("1,{text}")]);
    }
}

#[test]
fn without_a_schema_the_table_says_what_a_value_means() {
    let shell = Shell::new();
    shell.create("id INT, price DECIMAL(9,2), day DATE, at TIMESTAMP(6)", CREATE);
    let ingest = |flags: &str| format!("ingest t e.json {DEBEZIUM} {flags}");
    let rows = [
        json!({"id": 1, "price": "BOI=", "day": 19723, "at": 1}),
        json!({"id": 2, "price": "-1.5", "day": "2024-01-02", "at": "2024-01-02T03:04:05Z"}),
    ];
    shell.save_events("e.json", rows.map(insert)).ok(&ingest(""));
    assert_eq!(
        shell.rows("t"),
        ["1,12.50,2024-01-01,1970-01-01T00:00:00.000001", "2,-1.50,2024-01-02,2024-01-02T03:04:05"]
    );

    shell.save_events("e.json", [insert(json!({"id": 1, "price": "1234", "at": 1}))]);
    shell.exits(&ingest("--dead-letter bad"), 4, &["line 1", "\"price\"", "--decimal-encoding"]);
    shell.ok(&ingest("--decimal-encoding text --time-unit millis"));
    assert_eq!(shell.rows("t")[0], "1,1234.00,,1970-01-01T00:00:00.001");
    shell.ok(&ingest("--decimal-encoding base64"));
    assert!(shell.rows("t")[0].starts_with("1,-26588.24,"));

    shell.save_events("e.json", [insert(json!({"id": 1, "at": 9223372036825200000i64}))]);
    shell.exits(&ingest(""), 4, &["\"at\"", "infinity", "--invalid-dates null"]);
    shell.ok(&ingest("--invalid-dates null"));
    assert_eq!(shell.rows("t")[0], "1,,,");
}

#[test]
fn only_a_delete_may_lack_not_null_columns() {
    let shell = Shell::new();
    let columns = "id INT, v STRING NOT NULL, d DATE NOT NULL, r ROW<a INT NOT NULL> NOT NULL";
    let row = |id| insert(json!({"id": id, "v": "x", "d": 0, "r": {"a": 1}}));
    shell.create(columns, CREATE).save_events("e.json", [row(1), row(2), delete(json!({"id": 1}))]);
    shell.ok(&format!("ingest t e.json {DEBEZIUM}"));
    assert_eq!(shell.ok("read t --columns id"), "id\n2\n");
    shell.save_events("e.json", [row(1), insert(json!({"id": 3, "d": 0, "r": {"a": 1}}))]);
    shell.exits(&format!("ingest t e.json {DEBEZIUM}"), 4, &["line 2", "\"v\"", "NOT NULL"]);
}

#[test]
fn vitess_is_read_and_mongodb_is_refused_by_name() {
    let shell = Shell::new();
    let source = json!({"connector": "vitess", "db": "", "keyspace": "commerce", "table": "c"});
    shell.save_events("e.json", [json!({"op": "c", "after": {"id": 1}, "source": source})]);
    shell.ok(&format!("ingest {{database}}.{{table}} e.json {NEW}"));
    assert_eq!(shell.rows("commerce.c"), ["1"]);
    let source = json!({"connector": "mongodb", "db": "shop", "collection": "carts"});
    for (op, document) in [("c", json!("{\"_id\": 1}")), ("d", Value::Null)] {
        shell.save_events("e.json", [json!({"op": op, "after": document, "source": source})]);
        shell.exits(&format!("ingest t e.json {NEW} --dead-letter bad"), 4, &["MongoDB"]);
    }
}

#[test]
fn a_truncation_follows_its_policy() {
    let shell = Shell::new();
    let row = |id| insert(json!({"id": id}));
    shell.save_events("a.json", [row(1)]).ok(&format!("ingest t a.json {NEW}"));
    shell.save_events("e.json", [row(2), event("t", Value::Null, Value::Null), row(3)]);
    let ingest = |flags: &str| format!("ingest t e.json {DEBEZIUM} {flags}");
    shell.exits(&ingest("--dead-letter bad"), 4, &["line 2", "--on-truncate"]);
    shell.ok(&ingest("--on-truncate ignore"));
    assert_eq!(shell.rows("t"), ["1", "2", "3"]);
    for flags in ["", "--commit-rows 1", "--job j"] {
        shell.ok(&format!("ingest t a.json {DEBEZIUM}"));
        shell.ok(&ingest(&format!("--on-truncate apply {flags}")));
        assert_eq!(shell.rows("t"), ["3"]);
    }
    shell.ok(&format!("ingest t a.json {DEBEZIUM}"));
    shell.ok(&ingest("--on-truncate apply --job j"));
    assert_eq!(shell.rows("t"), ["1", "3"]);
}

#[test]
fn flattened_rows_need_their_flag() {
    let shell = Shell::new();
    let rows = [(1, "false"), (2, "false"), (1, "true")];
    shell
        .save_events("e.json", rows.map(|(id, mark)| json!({"id": id, "v": 7, "__deleted": mark})));
    shell.exits(&format!("ingest t e.json {NEW}"), 4, &["line 1", "--flattened"]);
    shell.ok(&format!("ingest t e.json {NEW} --flattened"));
    assert_eq!(shell.ok("read t"), "id,v\n2,7\n");
    shell.exits("ingest t e.json --flattened", 2, &["--flattened needs --format debezium-json"]);
    shell.exits(&format!("ingest t e.json {NEW} --overwrite"), 2, &["--overwrite"]);
}

#[test]
fn a_bad_message_is_set_aside_whole() {
    let shell = Shell::new();
    let moved = event("u", json!({"id": 1, "n": 1}), json!({"id": 2, "n": "x"}));
    let lines = [insert(json!({"id": 1, "n": 1})), moved.clone(), json!({"op": "?"}), json!(7)];
    shell.create("id INT, n INT", CREATE).save_events("e.json", lines);
    shell.exits(&format!("ingest t e.json {DEBEZIUM}"), 4, &["e.json, line 3", "not an op"]);
    let summary = shell.json(&format!("ingest t e.json {DEBEZIUM} --dead-letter bad --json"));
    assert_eq!((shell.rows("t"), &summary["dead_letters"]), (vec!["1,1".into()], &json!(3)));
    let letters = std::fs::read_to_string(shell.path("bad")).unwrap();
    let first: Value = letters.lines().next().unwrap().parse().unwrap();
    assert_eq!((&first["line"], &first["record"]), (&json!(2), &json!(moved.to_string())));
    assert!(first["reason"].as_str().unwrap().contains("column \"n\": \"x\""));
}
