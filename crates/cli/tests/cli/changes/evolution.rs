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
        shell.exits(&format!("ingest t e.json {DEBEZIUM}"), 4, &["line 1", part]);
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
    shell.exits(&command, 4, &["line 1", "column \"n\" is BIGINT in the table and STRING"]);
    shell.ok(&format!("{command} --column n=BIGINT"));
    assert_eq!(shell.rows("t")[2], "3,4,");
}

#[test]
fn a_value_that_an_inferred_type_would_change_is_refused() {
    let shell = Shell::new();
    let save =
        |row: &str| shell.save("e.json", format!(r#"{{"op":"c","after":{{"id":1,{row}}}}}"#));
    save(r#""n":7,"yes":true,"w":0.25,"large":99999999999999.99"#)
        .ok(&format!("ingest t e.json {NEW}"));
    assert_eq!(shell.rows("t"), ["1,7,true,0.25,99999999999999.99"]);
    let command = format!("ingest t e.json {DEBEZIUM}");
    for row in [r#""n":"00123""#, r#""n":"1e3""#, r#""yes":"yes""#, r#""w":9007199254740993.0"#] {
        save(row).exits(
            &command,
            4,
            &["line 1", row.split(':').next().unwrap(), "alter the column"],
        );
    }
    save(r#""n":"8","w":0.10000000000000001"#).ok(&command);
    assert_eq!(shell.rows("t"), ["1,8,,0.1,"]);
}

#[test]
fn a_wider_column_does_not_rescale_values_without_a_schema() {
    let times = [json!(1704067200000i64), json!("2024-01-01 00:00:00.123456")];
    for (kind, values) in [("DECIMAL(9,2)", [json!("BOI="), json!(1.125)]), ("TIMESTAMP(3)", times)]
    {
        let shell = Shell::new();
        shell.create(&format!("id INT, v {kind}"), CREATE);
        let events = values.map(|v| insert(json!({"id": 1, "v": v})));
        shell.save_events("e.json", events.into_iter().cycle().take(3));
        shell.exits(&format!("ingest t e.json {DEBEZIUM}"), 4, &["line 3", "\"v\"", "--column"]);
    }
}

#[test]
fn text_that_another_writer_stored_settles_an_untyped_column() {
    let shell = Shell::new();
    shell
        .save_events("e.json", [insert(json!({"id": 1, "z": null}))])
        .ok(&format!("ingest t e.json {NEW}"));
    shell.save("a.csv", "id,z\n2,00123\n").ok("ingest t a.csv");
    shell
        .save_events("e.json", [insert(json!({"id": 3, "z": 5}))])
        .ok(&format!("ingest t e.json {NEW}"));
    assert_eq!(shell.rows("t"), ["1,", "2,00123", "3,5"]);
}
