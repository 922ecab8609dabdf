use serde_json::json;

use super::{DEBEZIUM, NEW, insert, with_schema};
use crate::support::{CREATE, Shell};

#[test]
fn values_add_and_widen_columns_however_they_are_chunked() {
    let text = [
        r#"{"id":1,"late":null,"never":null,"n":1}"#,
        r#"{"id":2,"late":9007199254740993,"price":12.30,"a.`b":"00123"}"#,
        r#"{"id":3,"n":0.25,"price":1.234,"w":0.1,"flag":true,"doc":{"a":[1]}}"#,
    ];
    let text = text.map(|row| format!("{{\"op\":\"c\",\"after\":{row}}}\n")).concat();
    for flags in ["", "--commit-rows 1", "--commit-rows 1 --job j"] {
        let shell = Shell::new();
        shell.save("e.json", &text).ok(&format!("ingest t e.json {NEW} {flags}"));
        assert_eq!(
            shell.columns("t"),
            "id BIGINT, late BIGINT, never STRING, n DECIMAL(21, 2), price DECIMAL(19, 3), \
             a.`b STRING, w DOUBLE, flag BOOLEAN, doc STRING"
        );
        let rows = ["1,,,1.00,,,,,", "2,9007199254740993,,,12.300,00123,,,"];
        assert_eq!(shell.rows("t")[..2], rows);
        assert_eq!(shell.rows("t")[2], r#"3,,,0.25,1.234,,0.1,true,"{""a"":[1]}""#);
    }
}

#[test]
fn a_value_that_no_wider_type_holds_names_its_column() {
    let shell = Shell::new();
    shell.create("id INT, n INT, w DOUBLE", CREATE);
    let cases = [
        (json!({"id": 1, "n": "many"}), "column \"n\": \"many\""),
        (json!({"id": 1, "w": 9007199254740993i64}), "column \"w\": \"9007199254740993\""),
        (json!({"id": 1u64 << 40}), "column \"id\""),
    ];
    for (row, part) in cases {
        shell.save_events("e.json", [insert(row)]);
        shell.exits(&format!("ingest t e.json {DEBEZIUM}"), 1, &["line 1", part]);
    }
    assert_eq!(shell.columns("t"), "id INT, n INT, w DOUBLE");
}

#[test]
fn schemas_add_and_widen_columns_and_any_other_change_is_refused() {
    let shell = Shell::new();
    let id = ("id", json!("int32"));
    let message = |columns: &[_], row| with_schema(columns, insert(row));
    let events = [
        message(&[id.clone(), ("n", json!("int16"))], json!({"id": 1, "n": 1})),
        message(
            &[id.clone(), ("n", json!("int64")), ("new", json!("float"))],
            json!({"id": 2, "n": 1u64 << 40, "new": null}),
        ),
        message(&[id.clone(), ("n", json!("int16"))], json!({"id": 3, "n": 3})),
    ];
    shell.save_events("e.json", events).ok(&format!("ingest t e.json {NEW} --commit-rows 1"));
    assert_eq!(shell.columns("t"), "id INT, n BIGINT, new FLOAT");
    assert_eq!(shell.rows("t"), ["1,1,", "2,1099511627776,", "3,3,"]);

    shell.save_events(
        "e.json",
        [message(&[id, ("n", json!("string"))], json!({"id": 3, "n": "4"}))],
    );
    let command = format!("ingest t e.json {DEBEZIUM} --dead-letter bad");
    shell.exits(&command, 1, &["line 1", "column \"n\" is BIGINT in the table and STRING"]);
    shell.ok(&format!("{command} --column n=BIGINT"));
    assert_eq!(shell.rows("t")[2], "3,4,");
}
